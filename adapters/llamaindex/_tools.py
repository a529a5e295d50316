"""The memory tools, and a retriever that gives an agent only its likeliest tools."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from llama_index.core.objects import ObjectRetriever
from llama_index.core.schema import QueryType
from llama_index.core.tools import BaseTool, FunctionTool, ToolMetadata
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from biomem import _arguments
from biomem._asynchronous import in_thread
from biomem._errors import InputError, SettingsError, StoreError
from biomem._memory import Memory
from biomem.adapters.llamaindex._events import report
from biomem.adapters.llamaindex._history import History
from biomem.adapters.llamaindex._memory import BiomemMemory
from biomem.adapters.llamaindex._owner import Caller, Name, Owner
from biomem.adapters.shared import _tools
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import OnError
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._reach import UNNAMED, Access, Asked, Filter, Libraries
from biomem.adapters.shared._users import LEFT_OUT, Reach
from biomem.prompt._echoes import RECALL_NAME


def memory_tools(
    *,
    memory: Memory | None = None,
    user: Name = LEFT_OUT,
    session: Name = None,
    budget: int | None = None,
    scope: Name = None,
    libraries: Libraries = UNNAMED,
    where: Filter = None,
    access: Access = None,
    allow_edit: bool = True,
    allow_forget: bool = False,
    on_error: OnError = "raise",
) -> list[FunctionTool]:
    """`recall_memory`, `store_memory`, `hide_memory` and `correct_memory`. The model never chooses whose memory it is.

    In an agent that runs with a `BiomemMemory`, they use its store, user and reach, and need no options.

    Args:
        session: with no user, the session whose private memory they use.
        budget: the most tokens in one result. The default is `BIOMEM_CONTEXT_BUDGET`, or less to suit the agent's.
        allow_edit: with False, give only the first two.
        allow_forget: also give `forget_memory`, with which the model erases a record for good.
        on_error: an agent shows the model any tool's error. With "degrade", that of an outage gives no details.
    """
    budget = None if budget is None else _arguments.whole("budget", budget, 1)
    if not isinstance(allow_forget, bool):
        raise SettingsError(f"allow_forget={allow_forget!r:.60} won't work. Give True or False.")
    owner = Owner.of(memory, user, session, Reach(scope, libraries, where, access), on_error, lazy=True)
    finder = _Finder(owner, own_store=memory is not None)

    def recall(found: Memory, caller: Caller, **arguments: Any) -> str:
        chat, most = caller.agent_memory, budget
        if most is None and isinstance(chat, BiomemMemory):
            most = _tools.result_budget(found, chat.budget - chat.reserve)
        return _tools.recall_memory(found, **arguments, budget=most)

    def write(function: Callable[..., str], found: Memory, _: Caller, /, **arguments: Any) -> str:
        return function(found, **arguments)

    recalling = _schema(RECALL_NAME, _tools.RECALL_FIELDS, _tools.RECALL_ARGUMENTS)
    return [
        _tool(finder, recalling, _tools.RECALL_DESCRIPTION, recall),
        *(
            _tool(finder, _schema(name, tool.fields, tool.arguments), tool.description, partial(write, tool.function))
            for name, tool in _tools.writing_tools(allow_forget).items()
        ),
    ][: None if allow_edit or allow_forget else 2]


class _Finder:
    """Whose memory a tool serves: as its options say, and otherwise as the running agent's memory does."""

    def __init__(self, owner: Owner, *, own_store: bool) -> None:
        self.owner, self._own_store = owner, own_store

    def view(self, caller: Caller) -> Memory:
        if self._own_store or not isinstance(caller.agent_memory, BiomemMemory):
            return self.owner.view(caller)
        if (reach := caller.notes.reach) and reach.libraries:
            shared = Asked("libraries", "The agent's libraries", reach.libraries)
            caller = replace(caller, returned=[shared, *caller.returned])
        return replace(self.owner, memory=caller.agent_memory._owner.memory).view(caller)


def _schema(name: str, fields: Mapping[str, tuple[Any, Any]], helps: Mapping[str, str]) -> type[BaseModel]:
    described: dict[str, Any] = {k: (kind, Field(value, description=helps[k])) for k, (kind, value) in fields.items()}
    return create_model(name, __config__=ConfigDict(extra="forbid"), **described)


def _tool(finder: _Finder, schema: type[BaseModel], description: str, work: Callable[..., str]) -> FunctionTool:
    def run(caller: Caller, given: tuple[Any, ...], named: dict[str, Any]) -> str:
        # LlamaIndex checks no arguments, and passes a lone one without its name.
        arguments = {**dict(zip(schema.model_fields, given, strict=False)), **named}
        try:
            checked = schema(**{key: value for key, value in arguments.items() if value is not None}).model_dump()
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise InputError(f"{faults}. The arguments are {', '.join(schema.model_fields)}.") from error
        memory = finder.view(caller)
        guard = Guard(Core(memory), finder.owner.on_error)

        def unavailable() -> str:
            report("tool", guard, user=guard.core.user)
            raise StoreError("Memory can't be reached just now. Go on without it.")

        return guard.attempt(lambda: work(memory, caller, **checked), unavailable)

    def call(*given: Any, **named: Any) -> str:
        return run(finder.owner.caller(), given, named)

    async def acall(*given: Any, **named: Any) -> str:
        return await in_thread(run, await finder.owner.acaller(), given, named)

    metadata = ToolMetadata(name=schema.__name__, description=description, fn_schema=schema)
    return FunctionTool(fn=call, async_fn=acall, metadata=metadata)


class BiomemToolRetriever(ObjectRetriever[BaseTool]):
    """An agent's `tool_retriever`: of many tools, it sends the model the `k` that are likeliest to serve the request.

    It goes by their descriptions, and by the requests that each has served for this user. The other options are those
    of `memory_tools`, whose tools are always sent. With on_error="degrade", an outage sends all the tools.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        k: int = 5,
        memory: Memory | None = None,
        user: Name = LEFT_OUT,
        session: Name = None,
        scope: Name = None,
        access: Access = None,
        on_error: OnError = "raise",
    ) -> None:
        if not isinstance(tools, list | tuple) or not all(isinstance(t, BaseTool) or callable(t) for t in tools):
            raise SettingsError("tools must be a list of LlamaIndex tools or functions.")
        made = [tool if isinstance(tool, BaseTool) else FunctionTool.from_defaults(tool) for tool in tools]
        self._tools = {tool.metadata.get_name(): tool for tool in made}
        if len(self._tools) < len(made):
            raise SettingsError("Two tools have the same name. Give each its own.")
        self._schemas = {name: t.metadata.to_openai_tool(skip_length_check=True) for name, t in self._tools.items()}
        for name, schema in self._schemas.items():
            schema["function"]["name"] = name  # Engrams know a tool by the name that the agent calls.
        self._k = _arguments.whole("k", k, 1)
        owner = Owner.of(memory, user, session, Reach(scope, access=access), on_error, lazy=True)
        self._finder = _Finder(owner, own_store=memory is not None)
        self._node_postprocessors = []

    def retrieve(self, str_or_query_bundle: QueryType) -> list[BaseTool]:
        return self._choose(self._finder.owner.caller(), str_or_query_bundle)

    async def aretrieve(self, str_or_query_bundle: QueryType) -> list[BaseTool]:
        return await in_thread(self._choose, await self._finder.owner.acaller(), str_or_query_bundle)

    def _choose(self, caller: Caller, query: QueryType) -> list[BaseTool]:
        request = _arguments.query(getattr(query, "query_str", query))
        if request in self._tools:  # To run a call, an agent asks for the tool by its name.
            return [self._tools[request]]
        memory = self._finder.view(caller)
        guard = Guard(Core(memory), self._finder.owner.on_error)
        names = guard.attempt(lambda: self._likeliest(memory, caller, request), lambda: list(self._tools))
        if guard.faults:
            report("tool", guard, user=guard.core.user)
        return [self._tools[name] for name in names]

    def _likeliest(self, memory: Memory, caller: Caller, request: str) -> list[str]:
        """The turns before a request say what "yes, do that" is about."""
        core, asked = Core(memory), caller.notes.turn[:1]
        talk = History(core, caller.session, "raise").messages(0, asked) if asked else []
        if not talk or talk[-1].get("id") != asked[0]:
            talk = [{"role": "user", "content": request or "…"}]
        chosen = core.likeliest_tools([*self._schemas.values()], talk, [m.get("id") for m in talk], self._k)
        return [schema["function"]["name"] for schema in chosen or ()]
