"""One model call's prompt and reply, for the middleware and the Runnables alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from biomem import _checks
from biomem._drafts import hashed
from biomem._engine import View
from biomem._memory import Memory
from biomem._results import Prompt
from biomem.adapters._shared import Guard, OnError, User, checked_on_error
from biomem.adapters.langchain._events import Event, fault_events, is_heard, prompt_event
from biomem.adapters.langchain._messages import to_dict
from biomem.adapters.langchain._owner import Owner, calling_tool, thread_of
from biomem.compose._assembly import Limits
from biomem.prompt._errors import SettingsError
from biomem.prompt._messages import Message, tools_tokens

Schemas = Sequence[Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Run:
    """Where a run's messages go. `session` is None with no thread id. `relayed` input comes from a parent agent."""

    view: View
    guard: Guard
    session: str | None
    relayed: bool
    config: RunnableConfig

    def convert(self, messages: Iterable[BaseMessage]) -> list[Message]:
        return [to_dict(message, relayed=self.relayed) for message in messages]


class Writer:
    """The options that the middleware and the Runnables share, checked."""

    def __init__(
        self,
        memory: Memory | None,
        user: User,
        budget: int | None,
        reserve: int,
        libraries: Iterable[str],
        on_error: OnError,
    ) -> None:
        self.on_error = checked_on_error(on_error)
        self.reserve = _checks.whole("reserve", reserve)
        given = None if budget is None else _checks.whole("budget", budget, 1)
        self.owner = Owner(memory, user, libraries)
        self.budget = given or self.owner.memory.settings.prompt_budget
        if self.reserve >= self.budget:
            raise SettingsError(f"reserve={reserve} leaves nothing of the budget, {self.budget}. Make it smaller.")

    def run(self, config: RunnableConfig) -> Run:
        thread, tool = thread_of(config), calling_tool(config)
        # A nested agent inherits its parent's thread id, but holds another conversation.
        session = thread if tool is None else f"{(thread or 'agent')[:400]}/{hashed(tool)[:12]}"
        view = self.owner.view(config)._view
        return Run(view=view, guard=Guard(view, self.on_error), session=session, relayed=bool(tool), config=config)

    def prompt(
        self, run: Run, messages: Sequence[Message], tools: Schemas = (), fixed: Schemas = ()
    ) -> tuple[Prompt, list[Event]]:
        """`Prompt.tools` says which of `tools` to send. The `fixed` schemas are sent whatever it says."""
        engine, extra = run.view.engine, 0
        if engine.settings.tool_limit:
            extra = tools_tokens(fixed, engine.count)
        else:
            tools = [*tools, *fixed]
        limits = Limits.of(engine.settings, self.budget, tools, self.reserve + extra)
        prompt = run.guard.assemble(messages, run.session, limits)
        events = fault_events(run.guard)
        if is_heard(run.config):
            events.append(prompt_event(prompt, run.guard, budget=self.budget, extra_tokens=extra, given=len(messages)))
        return prompt, events

    def store(self, run: Run, messages: Sequence[Message]) -> list[Event]:
        run.guard.store(messages, run.session)
        return fault_events(run.guard)
