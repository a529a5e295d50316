"""Memory for `create_agent`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import Runtime

from biomem._asynchronous import in_thread
from biomem._errors import SettingsError
from biomem._memory import Memory
from biomem._results import Prompt
from biomem.adapters.langchain._cache_marks import is_anthropic, marked
from biomem.adapters.langchain._events import Event, asend, send
from biomem.adapters.langchain._messages import to_dict, to_send
from biomem.adapters.langchain._owner import tasks_of, thread_of
from biomem.adapters.langchain._replies import Ending, Streamed
from biomem.adapters.langchain._schemas import format_schemas, is_forced, tool_schema
from biomem.adapters.langchain._tools import tools_of
from biomem.adapters.langchain._writer import Run, Writer, Written, unchained
from biomem.adapters.shared._options import OnError, User
from biomem.adapters.shared._provenance import as_agents
from biomem.adapters.shared._reach import UNNAMED, Access, Filter, Libraries, Scope
from biomem.adapters.shared._tools import result_budget
from biomem.adapters.shared._users import LEFT_OUT, Reach
from biomem.prompt._echoes import OWN_TOOLS
from biomem.prompt._messages import Message, message_tokens
from biomem.text._caches import Recently

_KEPT_TURNS = 3
_Key = tuple[object, ...]


@dataclass(frozen=True, kw_only=True)
class _Call:
    run: Run
    request: ModelRequest[Any]
    written: Written
    key: _Key
    seen: list[Message]


class BiomemMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Stores an agent's conversation, and writes each model call's prompt within a token budget.

    The agent's saved messages keep their content. List it after any middleware that adds to the prompt.

    `scope`, `libraries`, `where` and `access` are those of `Memory.for_user`. Each may be a function, as `user` may. A
    run can narrow them, with a key of the same name in its config or context.

    Args:
        memory: the store. The default is built from the environment and `.env`.
        user: a name, or a function that gives one on each call, and may take the run's config. Without it, `user_id` in
            the run's config or context is used, and without that, memory is private to the thread.
        budget: tokens for the whole prompt, with the system message, the tools and the response format.
        reserve: tokens of the budget to leave unused, for what is added later.
        on_error: with "degrade", an outage sends the recent turns alone, and the missed messages are stored later.
        tools: give the model the tools that recall, store, hide and correct.
        allow_forget: also give it `forget_memory`, which erases for good.
        cache_marks: on Anthropic's models, mark where the prompt's stable part ends.
    """

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: User = LEFT_OUT,
        budget: int | None = None,
        reserve: int = 0,
        scope: Scope = None,
        libraries: Libraries = UNNAMED,
        where: Filter = None,
        access: Access = None,
        on_error: OnError = "raise",
        tools: bool = False,
        allow_forget: bool = False,
        cache_marks: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(tools, bool):
            raise SettingsError("tools= is True or False, for biomem's own. Give your tools to create_agent.")
        if allow_forget and not tools:
            raise SettingsError("allow_forget=True adds to the memory tools. Give tools=True as well.")
        self._writer = writer = Writer(memory, user, Reach(scope, libraries, where, access), budget, reserve, on_error)
        self._biomem_owner = writer.owner  # For the agent's other tools and retrievers.
        self._cache_marks = cache_marks
        share = result_budget(writer.owner.memory, writer.budget - writer.reserve)
        self.tools = tools_of(writer.owner, share, writer.on_error, allow_forget) if tools else []
        # Runs that were interrupted or abandoned never end, so this is bounded.
        self._open = Recently[_Key, tuple[str | None, list[Message]]](4096)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        config = ensure_config()
        call = self._prepare(request, config)
        send(call.written.events, config)
        response = handler(call.request)
        self._before_the_client(call, None)
        self._answered(call, response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        config = ensure_config()
        call = await in_thread(self._prepare, request, config)
        await asend(call.written.events, config)
        streamed = Streamed()
        token = var_child_runnable_config.set(streamed.listening(config))
        try:
            response = await handler(call.request)
        except asyncio.CancelledError:  # The client has stopped reading.
            self._before_the_client(call, streamed)
            raise
        finally:
            var_child_runnable_config.reset(token)
        self._before_the_client(call, streamed)
        self._answered(call, response)
        return response

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        config = ensure_config()
        send(self._finish(state, config), config)

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        config = ensure_config()
        await asend(await in_thread(self._finish, state, config), config)

    def _prepare(self, request: ModelRequest[Any], config: RunnableConfig) -> _Call:
        run = self._writer.run(config, request.messages, is_agent=True)
        system: list[BaseMessage] = [request.system_message] if request.system_message else []
        given = [*system, *request.messages]
        whole = [*system, *_uncleared(request)]
        converted = _converted(run, whole, request)
        schemas = [tool_schema(tool) for tool in request.tools]
        optional = [s for tool, s in zip(request.tools, schemas, strict=True) if _is_optional(tool, request)]
        fixed = [s for tool, s in zip(request.tools, schemas, strict=True) if not _is_optional(tool, request)]
        formats = format_schemas(request.response_format)
        written = self._writer.prompt(run, request.model, converted, optional, fixed + formats)
        prompt = written.prompt
        sent = unchained(_cleared_again(run, prompt, to_send(prompt, whole, converted), given, whole))
        tools = [t for t, s in zip(request.tools, schemas, strict=True) if s in fixed or s in prompt.tools]
        # With memory files, deepagents adds all the four marks that Anthropic allows, after us.
        if self._cache_marks and is_anthropic(request.model) and "memory_contents" not in request.state:
            sent = marked(sent, request.model_settings, [getattr(tool, "extras", tool) for tool in tools])
        changes: dict[str, Any] = {"messages": sent[len(system) :], "tools": tools}
        changes |= {"system_message": sent[0]} if system else {}
        saved = request.state["messages"]
        key = (*_place(run.core.key, config), saved[-1].id if saved else None)
        return _Call(
            run=run, request=request.override(**changes), written=written, key=key, seen=_last_turns(converted)
        )

    def _before_the_client(self, call: _Call, streamed: Streamed | None) -> None:
        """Store the reply as the model's step ends. A run that is read no further never gets to `after_agent`."""

        def store(messages: list[BaseMessage]) -> None:
            known = {message.id for message in call.request.state["messages"]}
            reply = [message for message in messages if isinstance(message, AIMessage) and message.id not in known][-1:]
            if reply and reply[0].text:
                self._writer.store(call.run, [*call.seen, *call.run.convert(reply)])

        if (graph := call.run.graph) and not graph.has_guardrail(self.name):
            graph.when_node_ends(Ending(store, streamed))

    def _answered(self, call: _Call, response: ModelResponse[Any]) -> None:
        """The run's end stores the reply as guardrails have left it. Until then, keep what it follows."""
        call.written.answered(next(iter(response.result), None))
        self._open[call.key] = call.run.session, call.seen

    def _finish(self, state: AgentState[Any], config: RunnableConfig) -> list[Event]:
        """Store what followed the last model call. Input that never reached a model may never have been redacted."""
        run, saved = self._writer.run(config, (), is_agent=True), state["messages"]
        place = _place(run.core.key, config)
        found = [(m.id, waiting) for m in saved if (waiting := self._open.pop((*place, m.id)))]
        if not found:
            return []
        last, (session, seen) = found[-1]

        def store(messages: Sequence[BaseMessage]) -> list[Event]:
            start = max((i + 1 for i, message in enumerate(messages) if message.id == last), default=len(messages))
            replies = takewhile(lambda message: not isinstance(message, HumanMessage), messages[start:])
            return self._writer.store(replace(run, session=session), [*seen, *run.convert(replies)])

        if run.graph and run.graph.has_later_hook(self.name):
            run.graph.when_graph_ends(Ending(store))
            return []
        return store(saved)


def _place(space: object, config: RunnableConfig) -> _Key:
    return space, thread_of(config), *tasks_of(config)[:-1]


def _converted(run: Run, messages: list[BaseMessage], request: ModelRequest[Any]) -> list[Message]:
    """What the request has beyond the agent's state was put in by other middleware, not by the user."""
    saved, converted = request.state["messages"], run.convert(messages)
    if len(request.messages) <= len(saved):
        return converted
    ids = {message.id for message in saved}
    return [message if message.get("id") in ids else as_agents(message) for message in converted]


def _is_optional(tool: Any, request: ModelRequest[Any]) -> bool:
    """Whether `BIOMEM_TOOL_LIMIT` may leave it out."""
    if isinstance(tool, dict) or tool.name in OWN_TOOLS:
        return False
    return not is_forced(request.tool_choice)


def _uncleared(request: ModelRequest[Any]) -> list[BaseMessage]:
    """`ContextEditingMiddleware` blanks old results under their own ids, which would read as a redaction."""
    edited = {message.id for message in request.messages if "context_editing" in message.response_metadata}
    saved = {message.id: message for message in request.state["messages"] if message.id in edited} if edited else {}
    return [saved.get(message.id, message) for message in request.messages]


def _cleared_again(
    run: Run, prompt: Prompt, sent: list[BaseMessage], given: list[BaseMessage], whole: list[BaseMessage]
) -> list[BaseMessage]:
    """Send the blanked message after all, where that costs no more and breaks no pair of call and result."""
    count = run.core.count
    for i, (origin, message) in enumerate(zip(prompt.origins, prompt.messages, strict=True)):
        if origin is not None and given[origin] is not whole[origin]:
            if isinstance(given[origin], AIMessage) and message["content"] != given[origin].content:
                continue  # The prompt has left out its thinking.
            blanked = to_dict(given[origin])
            if _call_ids(blanked) == _call_ids(message) and message_tokens(blanked, count) <= message_tokens(
                message, count
            ):
                sent[i] = given[origin]
    return sent


def _call_ids(message: Message) -> list[str | None]:
    return [message.get("tool_call_id"), *(call["id"] for call in message.get("tool_calls", ()))]


def _last_turns(messages: list[Message]) -> list[Message]:
    """Enough to find the conversation's place in its session again."""
    asked = [i for i, message in enumerate(messages) if message["role"] == "user"]
    return messages[asked[-_KEPT_TURNS] :] if len(asked) > _KEPT_TURNS else messages
