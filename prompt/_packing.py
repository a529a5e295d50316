"""Fill a budget with units of text, in the order offered, and make sure that the rendered whole fits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from biomem.prompt._levels import Level, excerpt
from biomem.prompt._tokens import Counter
from biomem.prompt._transcript import fenced, inert


@dataclass(slots=True, eq=False, kw_only=True)
class Slot:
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
        return excerpt(self.text, [self.spans[i] for i in sorted(self.chosen)])


Offer = Sequence[tuple[Slot, Iterable[int]]]
"""Units that go in together or not at all, with each slot named once."""
Arrange = Callable[[Sequence[Slot]], Iterable[tuple[Slot, str]]]
"""Gives the slots in the transcript's order, each with any line that stands before it."""


def in_order(slots: Sequence[Slot]) -> list[tuple[Slot, str]]:
    return [(slot, "") for slot in sorted(slots, key=lambda slot: slot.order)]


class Packer:
    """`scale` converts the units' estimates to the counter's tokens. `caps` are for full and for shortened text."""

    def __init__(self, budget: int, count: Counter, first_line: str, *, caps: tuple[int, int], scale: float) -> None:
        self._budget, self._count, self._first_line, self._caps, self._scale = budget, count, first_line, caps, scale
        self.left = budget - (count(f"{first_line}\n</memory>") if first_line else 0)
        self._used = [0, 0]
        self._headings: set[str] = set()
        self._history: list[tuple[int, list[tuple[Slot, set[int]]]]] = []

    def offer(self, parts: Offer, *, keep: int = 0) -> bool:
        """Take the units if they fit and leave `keep` tokens over."""
        price, used, headings, plans = 0, self._used.copy(), set(), []
        for slot, units in parts:
            chosen = slot.chosen.union(units)
            if len(chosen) == len(slot.chosen):
                continue
            cost = self._cost(slot, chosen)
            price += cost - slot.cost
            if slot.capped:
                used[len(slot.chosen) < len(slot.spans)] -= slot.cost
                used[len(chosen) < len(slot.spans)] += cost
            if slot.heading and slot.heading not in self._headings and slot.heading not in headings:
                headings.add(slot.heading)
                price += self._count(f"{slot.heading}\n")
            plans.append((slot, chosen, cost))
        if not plans:
            return True
        if price > self.left - keep or used[0] > self._caps[0] or used[1] > self._caps[1]:
            return False
        self._history.append((price, [(slot, slot.chosen) for slot, _, _ in plans]))
        for slot, chosen, cost in plans:
            slot.chosen, slot.cost = chosen, cost
        self.left, self._used = self.left - price, used
        self._headings |= headings
        return True

    def _cost(self, slot: Slot, chosen: set[int]) -> int:
        tokens, last = slot.tokens, len(slot.spans) - 1
        text = sum([tokens[i] + (i < last and i + 1 not in chosen) for i in chosen]) + (0 not in chosen)
        return round((text + slot.note_tokens) * self._scale) + self._count(f"{slot.speaker}:")

    def slots(self) -> list[Slot]:
        """Those with something in, by when they got it."""
        return list(dict.fromkeys(slot for _, changes in self._history for slot, _ in changes))

    def render(self, arrange: Arrange = in_order) -> tuple[str, int, dict[Slot, str]]:
        """The text, its exact tokens, and what each slot shows."""
        shown: dict[Slot, str] = {}

        def transcript(slots: Sequence[Slot]) -> str:
            speakers = {slot.speaker for slot in slots if slot.speaker}
            shown.clear()
            shown.update({slot: inert(slot.shown(), speakers) for slot in slots})
            lines = ((slot.heading, (mark and f"{mark}\n") + _line(slot, shown[slot])) for slot, mark in arrange(slots))
            return fenced(self._first_line, lines)

        return *self.settle(transcript), shown

    def settle(self, write: Callable[[Sequence[Slot]], str]) -> tuple[str, int]:
        """What `write` makes of the slots, and its tokens. The last offers are undone until that fits."""
        while True:
            text = write(self.slots())
            tokens = self._count(text) if text else 0
            if tokens <= self._budget:
                return text, tokens
            excess = tokens - self._budget
            while excess > 0 and self._history:
                price, changes = self._history.pop()
                excess -= max(price, 1)
                for slot, before in changes:
                    slot.chosen = before


def _line(slot: Slot, text: str) -> str:
    if not slot.speaker:
        return f" {text}" if text.startswith("[") else text
    note = slot.note()
    speaker = f"{slot.speaker} ({note})" if note else slot.speaker
    return f"{speaker}:\n{text}" if text.startswith(("```", "~~~")) else f"{speaker}: {text}"
