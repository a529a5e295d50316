"""Records as places in a transcript, and the sentences that must come along for one to be read rightly."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, tzinfo
from itertools import islice
from typing import NamedTuple

from biomem._time import from_micros
from biomem.compose._search import Found
from biomem.knowledge._beliefs import Beliefs, Place
from biomem.knowledge._gist import superseded_in
from biomem.prompt._levels import CUT
from biomem.prompt._messages import message_calls
from biomem.prompt._packing import Offer, Slot
from biomem.prompt._shorten import shorten
from biomem.prompt._tokens import Counter
from biomem.prompt._transcript import day_name, label
from biomem.recall._analysis import Mark
from biomem.store._ledger import Row
from biomem.store._schema import Form
from biomem.store._shelf import UNDATED, Shelf

SHORT_TOKENS = 16
"""A message this short reads the same at every level."""
_BARE_TERMS = 2
_COMPARED_UNITS = 40
_ROLES = ("user", "assistant", "system", "developer", "tool", "note")
_SECTIONS = {Form.DOCUMENT.value: "documents", Form.DERIVED.value: "summaries"}
_MINUTE = 60_000_000
_LONG_RESULT_TOKENS = 100
# What a shortened result gets beyond its chosen sentences: its ends and errors, and a note with its call and id.
_ENDS_TOKENS, _RESULT_NOTE_TOKENS = 40, 35
_RESULT_SHARE = 1 / 3
_CALL_CHARS, _MOST_CALLS = 80, 16


class Reading(NamedTuple):
    """What a tool's long result is shortened for."""

    question: str
    count: Counter
    budget: int


@dataclass(slots=True, eq=False, kw_only=True)
class RecordSlot(Slot):
    """A stored record's place."""

    shelf: Shelf
    row: int
    marks: Sequence[int]
    titled: bool
    superseded: dict[int, Place] = field(default_factory=dict)
    elsewhere: Collection[int] = ()
    """The units that the prompt has in another message."""
    remarks: list[str] = field(default_factory=list)
    content: Row = None

    def note(self) -> str:
        stale = self.superseded.keys() & self.chosen
        if not stale:
            return "; ".join(self.remarks)
        mostly = 2 * len(stale) >= len(self.chosen)
        return "; ".join(["superseded" if mostly else "partly superseded", *self.remarks])

    def wording(self, unit: int) -> tuple[int, bytes]:
        """The same for sentences that read the same, and known without their text."""
        shelf, (start, end) = self.shelf, self.spans[unit]
        number = int(shelf["first_unit"][self.row]) + unit
        first = shelf.unit_first_term.values[number]
        terms = shelf.postings.stream.values[first : first + shelf.units.values[number]["terms"]]
        return end - start, shelf.postings.hashes.values[terms].tobytes()

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
            self.note_tokens += 2 + len(text) // 3


@dataclass(slots=True, eq=False, kw_only=True)
class ResultSlot(RecordSlot):
    """A tool's long result. The ranker decides its room, and it is shortened to that as the live window would."""

    reading: Reading
    lead: int = 0
    """The unit that was chosen first."""
    call: str = ""

    @property
    def is_full(self) -> bool:
        return self.cost >= max(_RESULT_SHARE * self.reading.budget, _LONG_RESULT_TOKENS)

    def shown(self) -> str:
        if len(self.chosen) == len(self.spans):
            return self.text
        count, (start, end) = self.reading.count, self.spans[self.lead]
        room = count(RecordSlot.shown(self)) + _ENDS_TOKENS
        return shorten(self.text, room, count, query=f"{self.reading.question} {self.text[start:end]}")

    def note(self) -> str:
        cut = f"shortened from record {label(self.content.id)}" if len(self.chosen) < len(self.spans) else ""
        return "; ".join(filter(None, [RecordSlot.note(self), self.call, cut]))


class Slots:
    """Makes each record's slot once. Hold the shelves' locks while using it."""

    def __init__(
        self,
        found: Sequence[Found],
        zone: tzinfo,
        *,
        bare: bool = False,
        elsewhere: Collection[Place] = (),
        reading: Reading | None = None,
        timed_since: int | None = None,
    ) -> None:
        """`bare` slots have no date or speaker, and bring no other record along.

        The first shelf is the reader's own, and its sentences that are `elsewhere` in the prompt are left out.
        """
        self._allowed = {f.shelf: f.allowed for f in found}
        self._libraries = {f.shelf for f in found[1:]}
        self._elsewhere: dict[tuple[Shelf, int], set[int]] = {}
        for row, unit in elsewhere:
            self._elsewhere.setdefault((found[0].shelf, row), set()).add(unit)
        self._openings: dict[tuple[str, int, int], list[tuple[RecordSlot, int]]] = {}
        self._zone, self._bare, self._reading, self._timed_since = zone, bare, reading, timed_since
        self._slots: dict[tuple[Shelf, int], RecordSlot] = {}
        self._superseded: dict[Shelf, dict[int, dict[int, Place]]] = {}

    def get(self, shelf: Shelf, row: int) -> RecordSlot:
        if (slot := self._slots.get((shelf, row))) is None:
            slot = self._slots[shelf, row] = self._make(shelf, row)
        return slot

    def _make(self, shelf: Shelf, row: int) -> RecordSlot:
        first, count, at, form, role, name, session = shelf.cells(
            row, "first_unit", "units", "at", "form", "role", "name", "session"
        )
        starts, ends, _, tokens, _, marks = zip(*shelf.units.values[first : first + count].tolist(), strict=True)
        labels = shelf.labels.get(row, {})
        day, heading = _heading(None if at == UNDATED else at // _MINUTE, self._zone, _SECTIONS.get(form))
        timeline = shelf.timelines.get(shelf.strings[session] or "")
        role, name = shelf.strings[role], shelf.strings[name]
        # Only a person or the assistant speaks under a name alone, so that nothing else can pass for one.
        speaker = name if name and role in ("user", "assistant") else role
        if form == Form.DOCUMENT:
            speaker = labels.get("title") or labels.get("source") or role
        if speaker != role and speaker.lower().startswith(_ROLES) and speaker.lower().split()[0].strip(":(") in _ROLES:
            speaker = f"{role} {speaker}" if speaker.lower() != role else speaker
        successors = self._successors(shelf)
        is_result = self._reading and role in ("tool", "function") and sum(tokens) > _LONG_RESULT_TOKENS
        kind = functools.partial(ResultSlot, reading=self._reading) if self._reading and is_result else RecordSlot
        slot = kind(
            heading="" if self._bare else heading,
            speaker="" if self._bare else label(speaker),
            order=(1, day, heading, at, shelf.ids[timeline[0]] if timeline else "", shelf.positions[row], row),
            spans=list(zip(starts, ends, strict=True)),
            tokens=tokens,
            shelf=shelf,
            row=row,
            marks=marks,
            titled="title" in labels,
            elsewhere=self._elsewhere.get((shelf, row), ()),
            superseded=superseded_in(shelf, row, successors) if form == Form.DERIVED else successors.get(row, {}),
        )
        slot.note_tokens = 4 * bool(slot.superseded) + (_ENDS_TOKENS + _RESULT_NOTE_TOKENS if is_result else 0)
        if self._bare and form != Form.DOCUMENT:  # The retriever says who spoke.
            return slot
        # Midnight stands for a day that was given with no time.
        timed = self._timed_since is not None and form == Form.MESSAGE and at >= self._timed_since
        if timed and (clock := f"{from_micros(at).astimezone(self._zone):%H:%M}") != "00:00":
            slot.remark(clock)
        if name and speaker == role != name:
            slot.remark(label(name).replace("(", "").replace(")", ""))
        if labels.get("metadata", {}).get("origin") == "agent":
            slot.remark("written by an agent")
        if shelf in self._libraries and form != Form.DOCUMENT:  # Or it would pass for the reader's own word.
            slot.remark("from a shared library")
        return slot

    def _successors(self, shelf: Shelf) -> dict[int, dict[int, Place]]:
        if shelf not in self._superseded:
            table = self._superseded[shelf] = {}
            for (row, unit), new in Beliefs.of(shelf).successors.items() if shelf.number else ():
                table.setdefault(row, {})[unit] = new
        return self._superseded[shelf]

    def with_company(self, slot: RecordSlot, units: Iterable[int]) -> Offer:
        """These units, with what a pronoun points to, the question that was answered, and what has replaced them."""
        own = set(range(len(slot.tokens)) if sum(slot.tokens) <= SHORT_TOKENS else units)
        if isinstance(slot, ResultSlot) and not slot.chosen:
            slot.lead = min(own, default=0)
        if not slot.titled:
            own.update([u - 1 for u in own if u and slot.marks[u] & Mark.LEANS and not slot.marks[u - 1] & Mark.FILLER])
        own.difference_update(slot.elsewhere)
        parts = {slot: own}
        if own and not slot.chosen and len(own) < len(slot.tokens):
            self._tell_apart(slot, parts)
        if self._bare:
            return list(parts.items())
        if 0 in own and 0 not in slot.chosen and (before := self._antecedent(slot)):
            parts.setdefault(before[0], set()).add(before[1])
        allowed = self._allowed[slot.shelf]
        for source, chosen in list(parts.items()):
            for row, unit in [source.superseded[u] for u in chosen if u in source.superseded]:
                if allowed[row]:
                    successor = self.get(slot.shelf, row)
                    whole = sum(successor.tokens) <= SHORT_TOKENS
                    parts.setdefault(successor, set()).update(range(len(successor.tokens)) if whole else [unit])
        return [(part, chosen.difference(part.elsewhere)) for part, chosen in parts.items()]

    def _tell_apart(self, slot: RecordSlot, parts: dict[RecordSlot, set[int]]) -> None:
        """Two records that would be cut to the same line each bring a sentence in which they differ."""
        unit = max(parts[slot], key=slot.tokens.__getitem__)
        start, end = slot.spans[unit]
        alike = self._openings.setdefault((slot.speaker, end - start, slot.tokens[unit]), [])
        for twin, its in alike:
            if its in twin.chosen and twin.wording(its) == slot.wording(unit):
                parts[slot].update(_difference(slot, twin, parts[slot]))
                parts[twin] = _difference(twin, slot, twin.chosen)
                break
        alike.append((slot, unit))

    def _antecedent(self, slot: RecordSlot) -> tuple[RecordSlot, int] | None:
        shelf, opening = slot.shelf, slot.marks[0]
        terms, row = shelf.cells(slot.row, "terms", "before")
        if (
            not (opening & (Mark.LEANS | Mark.ANSWER) or terms <= _BARE_TERMS)
            or row < 0
            or not self._allowed[shelf][row]
        ):
            return None
        before = self.get(shelf, row)
        said = [u for u, marks in enumerate(before.marks) if not marks & Mark.FILLER]
        asked = [u for u in said[-3:] if before.marks[u] & Mark.QUESTION]
        if asked or (said and opening & Mark.LEANS):
            return before, (asked or said)[-1]
        return None

    def load(self, slots: Iterable[Slot]) -> None:
        """Fetch the text of those that are records."""
        by_shelf: dict[Shelf, list[RecordSlot]] = {}
        for slot in slots:
            if isinstance(slot, RecordSlot) and slot.content is None:
                by_shelf.setdefault(slot.shelf, []).append(slot)
        for shelf, own in by_shelf.items():
            for slot, content in zip(own, shelf.contents([slot.row for slot in own]), strict=True):
                slot.content, slot.text = content, content.text
                if isinstance(slot, ResultSlot):
                    slot.call = _call_of(slot)


def _call_of(slot: RecordSlot) -> str:
    """The arguments of the call that a result answers, after the tool's name if the result has none."""
    shelf, row = slot.shelf, slot.row
    for _ in range(_MOST_CALLS):
        if (row := int(shelf["before"][row])) < 0 or shelf["role"][row] != shelf["role"][slot.row]:
            break
    reply = json.loads(shelf.contents([row])[0].message or "{}") if row >= 0 else {}
    answered = slot.content.message or ""
    calls = [call for call in message_calls(reply) if not call.id or json.dumps(call.id) in answered] if reply else []
    if not calls:
        return ""
    text = f"{'' if slot.content.name else calls[0].name} {calls[0].arguments}"
    return label(text if len(text) <= _CALL_CHARS else text[:_CALL_CHARS] + CUT).replace("(", "").replace(")", "")


def _difference(slot: RecordSlot, other: RecordSlot, shown: Collection[int]) -> set[int]:
    """The first unit that `other` doesn't have, unless one such is shown already."""
    theirs = {other.wording(unit) for unit in range(min(len(other.spans), _COMPARED_UNITS))}
    units = [*shown, *range(min(len(slot.spans), _COMPARED_UNITS))]
    own = (unit for unit in units if not slot.marks[unit] & Mark.FILLER and slot.wording(unit) not in theirs)
    return set(islice(own, 1))


@functools.lru_cache(maxsize=8192)
def _heading(minute: int | None, zone: tzinfo, section: str | None) -> tuple[date, str]:
    day = date.min if minute is None else from_micros(minute * _MINUTE).astimezone(zone).date()
    name = "undated" if minute is None else day_name(day)
    return day, f"[{name}, {section}]" if section else f"[{name}]"
