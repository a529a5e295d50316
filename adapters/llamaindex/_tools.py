"""The tools `recall_memory` and `store_memory`, and a retriever that gives an agent only its likeliest tools."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from llama_index.core.objects import ObjectRetriever
from llama_index.core.schema import QueryType
from llama_index.core.tools import BaseTool, FunctionTool, ToolMetadata
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from biomem import _checks
from biomem._memory import Memory
from biomem._recent import Recent
from biomem.adapters import _tools
from biomem.adapters._shared import Guard, OnError
from biomem.adapters.llamaindex._events import report
from biomem.adapters.llamaindex._memory import BiomemMemory
from biomem.adapters.llamaindex._owner import Caller, Name, Owner, user_of
from biomem.knowledge._engram_tools import OWN_TOOLS, _clues, _merged
from biomem.knowledge._engram_turns import is_request
from biomem.prompt._errors import InputError, SettingsError, StoreError

_RECALL_FIELDS: dict[str, tuple[Any, Any]] = {
    **dict.fromkeys(("query", "time_range", "session", "speaker"), (str, "")),
    "surrounding": (int, 0),
    "id": (str, ""),
    "offset": (int, 0),
}
_STORE_FIELDS: dict[str, tuple[Any, Any]] = {"text": (str, ...), "tags": (list[str], [])}
_OPEN_TURNS = 1024


def memory_tools(
    *,
    memory: Memory | None = None,
    user: Name = None,
    session: Name = None,
    budget: int | None = None,
    libraries: Iterable[str] = (),
    on_error: OnError = "raise",
) -> list[FunctionTool]:
    """The tools `recall_memory` and `store_memory`. The model never chooses whose memory they use.

    In an agent that runs with a `BiomemMemory`, they use its store, user and libraries, and need no options.

    Args:
        session: with no user, the session whose private memory they use.
        budget: the most tokens in one result. The default is `BIOMEM_CONTEXT_BUDGET`.
        on_error: an agent shows the model any tool's error. With "degrade", that of an outage gives no details.
    """
    budget = None if budget is None else _checks.whole("budget", budget, 1)
    finder = _Finder(Owner.of(memory, user, session, libraries, on_error, lazy=True), own_store=memory is not None)

    def recall(found: Memory, **arguments: Any) -> str:
        return _tools.recall_memory(found, **arguments, budget=budget)

    recalling = _schema(_tools.RECALL_NAME, _RECALL_FIELDS, _tools.RECALL_ARGUMENTS)
    storing = _schema(_tools.STORE_NAME, _STORE_FIELDS, _tools.STORE_ARGUMENTS)
    return [
        _tool(finder, recalling, _tools.RECALL_DESCRIPTION, recall),
        _tool(finder, storing, _tools.STORE_DESCRIPTION, _tools.store_memory),
    ]


class _Finder:
    """Whose memory a tool serves: as its options say, and otherwise as the running agent's memory does."""

    def __init__(self, owner: Owner, *, own_store: bool) -> None:
        self.owner, self._own_store = owner, own_store

    def view(self, caller: Caller) -> Memory:
        owner = self.owner
        if isinstance(caller.agent_memory, BiomemMemory) and not self._own_store:
            theirs = caller.agent_memory._owner
            owner = replace(owner, memory=theirs.memory, libraries=(*theirs.libraries, *owner.libraries))
        return owner.view(caller)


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
        guard = Guard(memory._view, finder.owner.on_error)

        def unavailable() -> str:
            report("tool", guard, user=user_of(memory._view))
            raise StoreError("Memory can't be reached just now. Go on without it.")

        return guard.attempt(lambda: work(memory, **checked), unavailable)

    def call(*given: Any, **named: Any) -> str:
        return run(finder.owner.caller(), given, named)

    async def acall(*given: Any, **named: Any) -> str:
        return await asyncio.to_thread(run, await finder.owner.acaller(), given, named)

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
        user: Name = None,
        session: Name = None,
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
        self._turns: OrderedDict[str | None, frozenset[str]] = OrderedDict()
        self._k = _checks.whole("k", k, 1)
        self._finder = _Finder(Owner.of(memory, user, session, (), on_error, lazy=True), own_store=memory is not None)
        self._node_postprocessors = []

    def retrieve(self, str_or_query_bundle: QueryType) -> list[BaseTool]:
        return self._choose(self._finder.owner.caller(), str_or_query_bundle)

    async def aretrieve(self, str_or_query_bundle: QueryType) -> list[BaseTool]:
        return await asyncio.to_thread(self._choose, await self._finder.owner.acaller(), str_or_query_bundle)

    def _choose(self, caller: Caller, query: QueryType) -> list[BaseTool]:
        request = _checks.query(getattr(query, "query_str", query))
        if request in self._tools:  # To run a call, an agent asks for the tool by its name.
            return [self._tools[request]]
        memory = self._finder.view(caller)
        guard = Guard(memory._view, self._finder.owner.on_error)
        # What a loop teaches must not change its tools, or the provider's prompt cache would miss.
        turn = caller.turn[0] if caller.turn else None
        names = self._turns.get(turn) or guard.attempt(
            lambda: self._likeliest(memory, caller, request), lambda: frozenset(self._tools)
        )
        if turn:
            self._turns[turn] = names
            if len(self._turns) > _OPEN_TURNS:
                self._turns.popitem(last=False)
        if guard.faults:
            report("tool", guard, user=user_of(memory._view))
        return [tool for name, tool in self._tools.items() if name in names or name in OWN_TOOLS]

    def _likeliest(self, memory: Memory, caller: Caller, request: str) -> frozenset[str]:
        """The turns before a request say what "yes, do that" is about."""
        talk = Recent(memory._view, caller.session).messages(0, caller.turn[:1]) if caller.turn else []
        clues = _clues(talk) if talk and is_request(talk[-1]) else [(request, 1.0)]
        schemas = {name: schema for name, schema in self._schemas.items() if name not in OWN_TOOLS}
        rankings = [(memory.suggest_tools(text, tools=[*schemas.values()], limit=self._k), w) for text, w in clues]
        return _merged(rankings, list(schemas), self._k)
