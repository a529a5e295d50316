"""Fill a budget with units of text, in the order offered, and make sure that the rendered whole fits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from biomem._results import Level
from biomem.prompt._transcript import fenced, inert
from biomem.text._cuts import join_spans
from biomem.text._tokens import Counter


@dataclass(slots=True, eq=False, kw_only=True)
class Excerpt:
    """One text's place in the transcript, and which of its units are in."""

    heading: str
    speaker: str
    order: tuple[Any, ...]
    spans: Sequence[tuple[int, int]]
    tokens: Sequence[int]
    """Each unit's size. An estimate will do."""
    text: str = ""
    """Needed only once something is chosen."""
    note_tokens: int = 0
    capped: bool = True
    """Whether the caps on full and shortened text apply."""
    chosen: set[int] = field(default_factory=set)
    cost: int = 0

    @property
    def level(self) -> Level:
        if len(self.chosen) == len(self.spans):
            return Level.FULL
        return (Level.DROPPED, Level.SUMMARY, Level.CHUNKS)[min(len(self.chosen), 2)]

    def note(self) -> str:
        """What follows the speaker, in parentheses. It may depend on what is chosen."""
        return ""

    def shown(self) -> str:
        if len(self.chosen) == len(self.spans):
            return self.text
        return join_spans(self.text, [self.spans[i] for i in sorted(self.chosen)])


Offer = Sequence[tuple[Excerpt, Iterable[int]]]
"""Units that go in together or not at all, with each excerpt named once."""
Arrange = Callable[[Sequence[Excerpt]], Iterable[tuple[Excerpt, str]]]
"""Gives the excerpts in the transcript's order, each with any line that stands before it."""


def in_order(excerpts: Sequence[Excerpt]) -> list[tuple[Excerpt, str]]:
    return [(excerpt, "") for excerpt in sorted(excerpts, key=lambda excerpt: excerpt.order)]


class Packer:
    """`scale` converts the units' estimates to the counter's tokens. `caps` are for full and for shortened text."""

    def __init__(self, budget: int, count: Counter, first_line: str, *, caps: tuple[int, int], scale: float) -> None:
        self._budget, self._count, self._first_line, self._caps, self._scale = budget, count, first_line, caps, scale
        self.left = budget - (count(f"{first_line}\n</memory>") if first_line else 0)
        self._used = [0, 0]
        self._headings: set[str] = set()
        self._history: list[tuple[int, list[tuple[Excerpt, set[int]]]]] = []

    def offer(self, parts: Offer, *, keep: int = 0) -> bool:
        """Take the units if they fit and leave `keep` tokens over."""
        price, used, headings, plans = 0, self._used.copy(), set(), []
        for excerpt, units in parts:
            chosen = excerpt.chosen.union(units)
            if len(chosen) == len(excerpt.chosen):
                continue
            cost = self._cost(excerpt, chosen)
            price += cost - excerpt.cost
            if excerpt.capped:
                used[len(excerpt.chosen) < len(excerpt.spans)] -= excerpt.cost
                used[len(chosen) < len(excerpt.spans)] += cost
            if excerpt.heading and excerpt.heading not in self._headings and excerpt.heading not in headings:
                headings.add(excerpt.heading)
                price += self._count(f"{excerpt.heading}\n")
            plans.append((excerpt, chosen, cost))
        if not plans:
            return True
        if price > self.left - keep or used[0] > self._caps[0] or used[1] > self._caps[1]:
            return False
        self._history.append((price, [(excerpt, excerpt.chosen) for excerpt, _, _ in plans]))
        for excerpt, chosen, cost in plans:
            excerpt.chosen, excerpt.cost = chosen, cost
        self.left, self._used = self.left - price, used
        self._headings |= headings
        return True

    def could_take(self, excerpt: Excerpt, unit: int, *, keep: int) -> bool:
        """False if a unit is too much even by itself. That is quicker to find than what it brings along."""
        return unit in excerpt.chosen or self._cost(excerpt, {*excerpt.chosen, unit}) - excerpt.cost <= self.left - keep

    def _cost(self, excerpt: Excerpt, chosen: set[int]) -> int:
        tokens, last = excerpt.tokens, len(excerpt.spans) - 1
        text = sum([tokens[i] + (i < last and i + 1 not in chosen) for i in chosen]) + (0 not in chosen)
        return round((text + excerpt.note_tokens) * self._scale) + self._count(f"{excerpt.speaker}:")

    def excerpts(self) -> list[Excerpt]:
        """Those with something in, by when they got it."""
        return list(dict.fromkeys(excerpt for _, changes in self._history for excerpt, _ in changes))

    def render(self, arrange: Arrange = in_order) -> tuple[str, int, dict[Excerpt, str]]:
        """The text, its exact tokens, and what each excerpt shows."""
        shown: dict[Excerpt, str] = {}

        def transcript(excerpts: Sequence[Excerpt]) -> str:
            speakers = {excerpt.speaker for excerpt in excerpts if excerpt.speaker}
            shown.clear()
            shown.update({excerpt: inert(excerpt.shown(), speakers) for excerpt in excerpts})
            lines = (
                (excerpt.heading, (mark and f"{mark}\n") + _line(excerpt, shown[excerpt]))
                for excerpt, mark in arrange(excerpts)
            )
            return fenced(self._first_line, lines)

        return *self.settle(transcript), shown

    def settle(self, write: Callable[[Sequence[Excerpt]], str]) -> tuple[str, int]:
        """What `write` makes of the excerpts, and its tokens. The last offers are undone until that fits."""
        while True:
            text = write(self.excerpts())
            tokens = self._count(text) if text else 0
            if tokens <= self._budget:
                return text, tokens
            excess = tokens - self._budget
            while excess > 0 and self._history:
                price, changes = self._history.pop()
                excess -= max(price, 1)
                for excerpt, before in changes:
                    excerpt.chosen = before


def _line(excerpt: Excerpt, text: str) -> str:
    if not excerpt.speaker:
        return f" {text}" if text.startswith("[") else text
    note = excerpt.note()
    speaker = f"{excerpt.speaker} ({note})" if note else excerpt.speaker
    return f"{speaker}:\n{text}" if text.startswith(("```", "~~~")) else f"{speaker}: {text}"
