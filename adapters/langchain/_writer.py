"""One model call's prompt and reply, for the middleware and the Runnables alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig

from biomem import _arguments
from biomem._errors import SettingsError
from biomem._memory import Memory
from biomem._results import Prompt
from biomem.adapters.langchain._events import Event, fault_events, is_heard, prompt_event
from biomem.adapters.langchain._graph import Graph, conversations
from biomem.adapters.langchain._marks import Marks, identity, withheld
from biomem.adapters.langchain._messages import to_dict
from biomem.adapters.langchain._owner import Owner, tasks_of, thread_of, tool_call_of, written_scope
from biomem.adapters.langchain._replies import input_tokens
from biomem.adapters.langchain._schemas import layers
from biomem.adapters.shared._calibration import Calibration
from biomem.adapters.shared._core import Core, Reach, unstored
from biomem.adapters.shared._options import OnError, User, checked_on_error
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._provenance import as_agents, without_recalled
from biomem.prompt._messages import Message, tools_tokens
from biomem.text._hashes import hashed

Schemas = Sequence[Mapping[str, Any]]

_MODEL_NAMES = ("model_name", "model", "model_id")
_REUSED = "Give each user's conversation a thread_id of its own."


@dataclass(frozen=True, kw_only=True)
class Run:
    """Where a run's messages go. `session` is None with no thread id."""

    core: Core
    guard: Guard
    session: str | None
    is_users: Callable[[BaseMessage], bool]
    graph: Graph | None
    marks: Marks
    config: RunnableConfig

    def convert(self, messages: Iterable[BaseMessage]) -> list[Message]:
        given, loops = list(messages), self.graph.loops if self.graph else []
        state = [listed for loop in loops[-1:] for _, listed in conversations(loop)]
        # A tool may hand a worker its caller's own conversation, of which a copy would outlive a `forget`.
        callers = {identity(m) for listed in state for m in listed} if loops[1:] and tool_call_of(self.config) else ()
        barred = withheld(given, written_scope(self.core), state, self._has_hidden)
        return [
            unstored(self._converted(message))
            if is_barred or identity(message) in callers
            else self._converted(message)
            for message, is_barred in zip(given, barred, strict=True)
        ]

    def _has_hidden(self) -> bool:
        """Whether anything of this conversation is hidden, in any scope. With no thread id, anything at all."""
        whole = self.core.other(self.core.kind, self.core.name, Reach("*"))
        where = None if self.session is None else {"session": self.session}
        return self.core.access == "full" and self.guard.attempt(
            lambda: bool(whole.records(where=where, hidden=True, limit=1).records), lambda: True
        )

    def _converted(self, message: BaseMessage) -> Message:
        converted = to_dict(message)
        if converted["role"] == "tool":
            return without_recalled(converted, converted.get("tool_call_id", ""))
        return as_agents(converted) if converted["role"] == "user" and not self.is_users(message) else converted


class Written(NamedTuple):
    prompt: Prompt
    events: list[Event]
    answered: Callable[[object], None]
    """Takes the model's reply, to learn how the model counts."""


class Writer:
    """The options that the middleware and the Runnables share, checked."""

    def __init__(
        self,
        memory: Memory | None,
        user: User,
        reach: Reach,
        budget: int | None,
        reserve: int,
        on_error: OnError,
    ) -> None:
        self.on_error = checked_on_error(on_error)
        self.reserve = _arguments.whole("reserve", reserve)
        given = None if budget is None else _arguments.whole("budget", budget, 1)
        self.owner = Owner(memory, user, reach)
        self.budget = given or self.owner.memory.settings.prompt_budget
        if self.reserve >= self.budget:
            raise SettingsError(f"reserve={reserve} leaves nothing of the budget, {self.budget}. Make it smaller.")

    def run(self, config: RunnableConfig, messages: Sequence[BaseMessage], *, is_agent: bool = False) -> Run:
        """An agent is a graph itself, so its own step is the innermost task."""
        session, tool, tasks, graph = thread_of(config), tool_call_of(config), tasks_of(config), Graph.of(config)
        marks = Marks.of(graph, is_agent=is_agent)
        core = Core(self.owner.view(config))
        guard = Guard(core, self.on_error)
        if graph and session is not None:
            thread, (kept, new) = session, ([*map(to_dict, said)] for said in graph.checkpointed())
            guard.refuse_anothers(thread, kept, new, _REUSED)
            if messages and core.access == "full":
                marks.trace(thread, partial(_unstored, guard))
        marks.join([written_scope(core)] if core.access == "full" else [], messages)
        inside = graph and (not is_agent or ((len(graph.loops) > 1 or graph.is_detached) and not graph.is_handed_on()))

        def is_users(message: BaseMessage) -> bool:
            if message.additional_kwargs.get("origin") == "user":
                return True
            return tool is None and (not graph or not inside or graph.is_users(message))

        # Delegated work inherits its parent's thread id, but is another conversation.
        said = [message for message in messages if isinstance(message, HumanMessage)]
        if tool is not None:  # Models reuse call ids, so the task that ran the call is named too.
            session = _under(session, [*(tasks[:-1] or tasks), tool])
        elif graph and not graph.is_detached and said and not any(map(is_users, said)):
            # A chat model in a node keeps its history from one run to the next.
            session = _under(session, tasks[:-1] if is_agent else [task.partition(":")[0] for task in tasks])
        return Run(core=core, guard=guard, session=session, is_users=is_users, graph=graph, marks=marks, config=config)

    def calibration(self, run: Run, model: object) -> Calibration:
        names = (getattr(layer, "__dict__", {}).get(key) for layer in layers(model) for key in _MODEL_NAMES)
        return Calibration(run.core, next((name for name in names if isinstance(name, str)), ""), self.budget)

    def prompt(
        self, run: Run, model: object, messages: Sequence[Message], tools: Schemas = (), fixed: Schemas = ()
    ) -> Written:
        """`Prompt.tools` says which of `tools` to send. The `fixed` schemas are sent whatever it says."""
        core, extra, calibration = run.core, 0, self.calibration(run, model)
        if core.settings.tool_limit:
            extra = tools_tokens(fixed, core.count)
        else:
            tools = [*tools, *fixed]

        def write(spare: int) -> Prompt:
            limits = core.limits(self.budget, tools, spare + extra)
            return run.guard.assemble(messages, run.session, limits)

        prompt = calibration.fit(self.reserve, write)
        events = fault_events(run.guard)
        if is_heard(run.config):
            events.append(prompt_event(prompt, run.guard, budget=self.budget, extra_tokens=extra, given=len(messages)))
        counted = prompt.tokens + extra
        return Written(prompt, events, lambda reply: calibration.observe(counted, input_tokens(reply)))

    def store(self, run: Run, messages: Sequence[Message]) -> list[Event]:
        run.guard.write("store", messages, run.session)
        return fault_events(run.guard)


def _unstored(guard: Guard, messages: list[BaseMessage]) -> list[BaseMessage]:
    """Only an id shows that one is stored: the same words may be said again, off the record."""
    ids = [message.id for message in messages if message.id and not guard.degraded]
    stored = guard.attempt(lambda: guard.core.stored_ids(ids), set[str]) if ids else set()
    return [message for message in messages if message.id not in stored]


def _under(thread: str | None, parts: Sequence[str]) -> str:
    return f"{(thread or 'agent')[:400]}/{hashed('|'.join(parts))[:12]}"


def unchained(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """With `use_previous_response_id`, OpenAI's client would send only what follows a reply that has a response id.

    The server's own copy of the rest has no new rule, keeps what was forgotten, and grows past the budget.
    """

    def without_id(message: BaseMessage) -> BaseMessage:
        rest = {key: value for key, value in message.response_metadata.items() if key != "id"}
        return message.model_copy(update={"response_metadata": rest})

    return [without_id(m) if str(m.response_metadata.get("id")).startswith("resp_") else m for m in messages]
