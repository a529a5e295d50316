"""Choose the older steps that stay in the prompt. They leave in blocks, with no state kept between calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count as numbers

from biomem.prompt._messages import MESSAGE_TOKENS
from biomem.prompt.window._notes import write_notes
from biomem.prompt.window._squeeze import HUGE_TOKENS, Ids, files_as_text, squeeze
from biomem.prompt.window._steps import Group, Step, costed
from biomem.text._tokens import Counter

_NOTES_SHARE = 0.4
_KEPT_SHARE = 0.5
_MAX_NOTES_TOKENS = 1500
_NOTED_MESSAGES = 64


@dataclass(frozen=True, slots=True)
class Kept:
    """Steps, newest first, and notes on those before them."""

    steps: list[Step]
    notes: str
    tokens: int


class History:
    """The steps that may leave, numbered from the newest. Each is read and counted only when it is reached."""

    def __init__(self, groups: Iterator[Group], room: int, count: Counter, ids: Ids) -> None:
        self._source = groups
        self._count = count
        self._ids = ids
        self._room = room
        self._groups: list[Group] = []
        self._whole: dict[int, Step] = {}
        self._compact: dict[int, Step] = {}
        self._notes: dict[tuple[int, int], str] = {}
        self.pinned: Step | None = None
        self.notes_room = min(int(room * _NOTES_SHARE), _MAX_NOTES_TOKENS)

    def group(self, number: int) -> Group | None:
        while number >= len(self._groups):
            if (group := next(self._source, None)) is None:
                return None
            self._groups.append(group)
        return self._groups[number]

    def whole(self, number: int) -> Step | None:
        step = self._whole.get(number)
        if step is None and (group := self.group(number)):
            step = self._whole[number] = costed(group, self._count)
        return step

    def pin(self, number: int) -> Step | None:
        """Take out a step that the caller pays for. `pinned` keeps its place, at no cost."""
        if step := self.whole(number):
            self.pinned = self._whole[number] = replace(step, tokens=0)
        return step

    def compact(self, number: int) -> Step | None:
        """The step, shortened if it would push out most others. Its form is the same on every call."""
        step = self.whole(number)
        if step is None or step.tokens <= HUGE_TOKENS or 2 * step.tokens <= self._room:
            return step
        if number not in self._compact:
            [short] = squeeze([step], self._room // 4, self._count, self._ids)
            if short.tokens > self._room * 3 // 4:
                [short] = squeeze([files_as_text(step, self._count)], self._room // 4, self._count, self._ids)
            self._compact[number] = short
        return self._compact[number]

    def everything(self, first: int, room: int) -> Kept | None:
        """All steps from number `first` back, verbatim, if they fit."""
        steps: list[Step] = []
        tokens = 0
        while tokens <= room and (step := self.whole(first + len(steps))):
            steps.append(step)
            tokens += step.tokens
        return Kept(steps, "", tokens) if tokens <= room else None

    def uses_tools(self, first: int) -> bool:
        """Whether tools were called lately."""
        return any(len(group[1]) > 1 for i in range(first, first + _NOTED_MESSAGES) if (group := self.group(i)))

    def turns_tokens(self, first: int, turns: int, limit: int) -> int:
        """What the last `turns` turns cost, counting no further than just past `limit`."""
        tokens = 0
        for number in numbers(first):
            if turns <= 0 or tokens > limit or (step := self.compact(number)) is None:
                break
            tokens += step.tokens
            turns -= step.is_user
        return tokens

    def extend(self, kept: Kept, in_turn: int, room: int) -> Kept | None:
        """`kept`, and the steps numbered 1 to `in_turn` that have followed it, if they fit together."""
        for form in (self.whole, self.compact):
            steps: list[Step] = []
            tokens = kept.tokens
            while len(steps) < in_turn and tokens <= room and (step := form(1 + len(steps))):
                steps.append(step)
                tokens += step.tokens
            if tokens <= room:
                return Kept(steps + kept.steps, kept.notes, tokens)
        return None

    def select(
        self, first: int, room: int, *, noted: bool, least: int = 0, in_turn: int = 0, most: int | None = None
    ) -> Kept:
        """The steps from number `first` back that stay in `room` tokens.

        The first `in_turn` of them follow the newest user message. `least` tokens of them stay if they can, and no
        more than `most` steps. With `noted`, those that leave are replaced by notes.
        """
        if most is None and (everything := self.everything(first, room)):
            return everything
        notes_room = self.notes_room if noted else 0
        while notes_room > max(0, room):
            notes_room = notes_room * 3 // 4
        reserved = 0
        while True:
            steps = self._block(first, room - reserved, least, most, None if noted else in_turn)
            notes = self.notes(first + len(steps), notes_room)
            if not notes and self.group(first + len(steps)):
                while len(steps) > in_turn and not steps[-1].is_user:
                    steps.pop()
            notes_tokens = MESSAGE_TOKENS + self._count(notes) if notes else 0
            tokens = notes_tokens + sum([step.tokens for step in steps])
            if tokens <= room or not steps:
                return Kept(steps, notes, tokens)
            reserved = notes_tokens

    def _block(self, first: int, room: int, least: int, most: int | None, in_turn: int | None) -> list[Step]:
        """Cut at the roundest message number that leaves the room between half full and full.

        The same number stays the roundest while the conversation grows by about half the room, so the cut rests there.
        """
        least = max(int(room * _KEPT_SHARE), least if least <= room else 0)
        steps: list[Step] = []
        cuts: list[int] = []
        tokens = kept = 0
        while len(steps) != most and (step := self.compact(first + len(steps))) and tokens + step.tokens <= room:
            steps.append(step)
            tokens += step.tokens
            if in_turn is None or len(steps) <= in_turn or step.is_user:
                cuts = [*cuts, len(steps)] if kept >= least else [len(steps)]
                kept = tokens
        beyond = self.group(first + len(steps))
        if beyond is None:
            return steps
        if not cuts:
            return []
        before, last = beyond[0][0], steps[cuts[0] - 1].origins[0]
        unit = 1 << ((before ^ last).bit_length() - 1)
        return steps[: max(cut for cut in cuts if steps[cut - 1].origins[0] >= last - last % unit)]

    def notes(self, first: int, room: int) -> str:
        """Notes on the steps from number `first` back, as far as a horizon that also moves in blocks."""
        newest = self.group(first)
        if newest is None or room <= MESSAGE_TOKENS:
            return ""
        if (first, room) not in self._notes:
            half = _NOTED_MESSAGES // 2
            horizon = (newest[0][0] - _NOTED_MESSAGES) // half * half
            groups: list[Group] = []
            while (group := self.group(first + len(groups))) and group[0][0] >= horizon:
                groups.append(group)
            left = [group for group in reversed(groups) if not self.pinned or group[0] != self.pinned.origins]
            self._notes[first, room] = write_notes(left, room - MESSAGE_TOKENS, self._count)
        return self._notes[first, room]
