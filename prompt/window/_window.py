"""Fit a conversation, standing instructions and recalled context into one token budget."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Literal, NamedTuple

from biomem._errors import BudgetError, InputError
from biomem.prompt._messages import REPLY_TOKENS, SYSTEM_ROLES, Message, message_tokens, tools_tokens
from biomem.prompt.window._joins import Placed, alternating
from biomem.prompt.window._layout import Layout, Window, shown_in
from biomem.prompt.window._squeeze import Ids
from biomem.prompt.window._steps import Step, groups_from_end, sendable
from biomem.text._tokens import Counter


@dataclass(frozen=True, kw_only=True, slots=True)
class Fitted:
    """A prompt that fits."""

    messages: list[Message]
    origins: tuple[int | None, ...]
    """For each message, the index of the input message that it came from, or None if it was added."""
    tokens: int
    """What the messages and the tools cost."""
    recalled: str
    """The recalled text that the prompt holds."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a prompt must keep to: at most `budget - reserve` tokens, with the tools' schemas."""

    budget: int
    count: Counter
    tools: Sequence[Mapping[str, Any]] | None = None
    reserve: int = 0
    context_budget: int = 0
    """The most recalled text."""
    history_limit: int
    """How many recent turns come before recalled text."""
    standing: bool = False
    """Whether to add standing instructions."""


class Need(NamedTuple):
    """Fenced text that a window needs in order to go on, in at most `limit` tokens. It may be empty."""

    kind: Literal["standing", "recall"]
    limit: int
    shown: frozenset[int]
    """The numbers of the messages that the prompt shows in full."""


@dataclass(frozen=True, kw_only=True)
class WindowPlan:
    """A conversation, measured and ready to be fitted."""

    limits: Limits
    systems: list[tuple[int, Message]]
    fixed: int
    """The tokens of the system messages and the tools."""
    window: Window
    task: tuple[Step, Window] | None
    """The message that started a long run, and the window of all the others."""


def plan(messages: Sequence[Message], limits: Limits, ids: Ids = ()) -> WindowPlan:
    """`ids` has the record of each checked message, to be named where that is shortened."""
    count = limits.count
    systems = [(i, sendable(message)) for i, message in enumerate(messages) if message["role"] in SYSTEM_ROLES]
    fixed = tools_tokens(limits.tools, count) + sum(message_tokens(message, count) for _, message in systems)
    fixed += REPLY_TOKENS if messages else 0
    check_sendable(messages)
    window, task = Window(messages, limits.budget - limits.reserve - fixed, count, ids), None
    if step := window.task(messages):
        # The others are arranged as if it weren't there. A message with no blocks is passed over.
        others = [{**m, "content": []} if i == step.origins[0] else m for i, m in enumerate(messages)]
        task = step, Window(others, window.room - step.tokens, count, ids)
    return WindowPlan(limits=limits, systems=systems, fixed=fixed, window=window, task=task)


def finish(planned: WindowPlan, texts: Mapping[Need, str]) -> Fitted | Need:
    """The prompt, or else the next text that it needs. Add that to `texts`, and call again.

    Raises:
        BudgetError: the system messages, the tools, the newest user message and the last step can't fit even shortened.
    """
    limits, room, slack = planned.limits, planned.window.room, 0
    while True:
        try:
            layout = _arranged(planned, texts, slack)
        except _MissingError as missing:
            return missing.need
        placed = alternating(_in_order(planned.systems, layout))
        tokens = planned.fixed + sum(
            message_tokens(m, limits.count) for _, m in placed if m["role"] not in SYSTEM_ROLES
        )
        if (over := tokens + limits.reserve - limits.budget) <= 0:
            origins, sent = tuple([origin for origin, _ in placed]), [message for _, message in placed]
            return Fitted(messages=sent, origins=origins, tokens=tokens, recalled=layout.recalled)
        if layout.tokens > room - slack:
            present = (planned.systems, limits.tools, planned.window.required, limits.reserve)
            parts = compress(("system message", "tools", "newest messages", "reserve"), present)
            raise BudgetError(tokens + limits.reserve, limits.budget, f"What must be sent ({', '.join(parts)})")
        slack = room - layout.tokens + over  # Mending the order of roles cost more than was left.


class _MissingError(Exception):
    def __init__(self, need: Need) -> None:
        self.need = need


def _arranged(planned: WindowPlan, texts: Mapping[Need, str], slack: int) -> Layout:
    limits = planned.limits

    def arrange(window: Window, beside: frozenset[int]) -> Layout:
        def given(kind: Literal["standing", "recall"], limit: int, shown: frozenset[int]) -> str:
            if (need := Need(kind, limit, shown | beside)) not in texts:
                raise _MissingError(need)
            return texts[need]

        standing, recall = partial(given, "standing") if limits.standing else None, partial(given, "recall")
        return window.arrange(standing, recall, slack, limits.context_budget, limits.history_limit, bool(limits.tools))

    if planned.task:
        step, others = planned.task
        if (layout := _with_step(arrange(others, shown_in([step])), step)).tokens <= planned.window.room - slack:
            return layout
    return arrange(planned.window, frozenset())


def check_sendable(messages: Sequence[Message]) -> None:
    if messages and not any(groups_from_end(messages)) and not any(m["role"] in SYSTEM_ROLES for m in messages):
        raise InputError("No message can be sent: each is empty, or a tool call or result without its other half.")


def _with_step(layout: Layout, step: Step) -> Layout:
    place = sum(other.origins[0] < step.origins[0] for other in layout.steps)
    steps = [*layout.steps[:place], step, *layout.steps[place:]]
    return replace(layout, steps=steps, tokens=layout.tokens + step.tokens)


def _in_order(systems: list[tuple[int, Message]], layout: Layout) -> list[Placed]:
    """Put each system message back in its place, but never between a call and its result."""
    placed: list[Placed] = []
    added: list[Placed] = [(None, {"role": "user", "content": text}) for text in layout.added]
    waiting = systems[::-1]
    for step in layout.steps:
        while waiting and waiting[-1][0] < step.origins[0]:
            placed.append(waiting.pop())
        placed += added
        added = []
        placed += zip(step.origins, step.messages, strict=True)
    return [*placed, *reversed(waiting), *added]
