"""The sentences that people meant for themselves, in one memory: not pasted, played, or written by an agent."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from biomem.knowledge._conflicts import VERACITY, Source
from biomem.reading._features import DIMENSIONS
from biomem.reading._heads import area_table, head, total
from biomem.reading._kinds import RULES
from biomem.reading._message import Statement, unpacked
from biomem.store._arrays import Array, Growing, best
from biomem.store._index import MemoryIndex
from biomem.store._per_index import IndexState, PerIndex
from biomem.store._schema import Form
from biomem.store._vectors import VectorTable

Place = tuple[int, int]
"""A row, and the number of a unit within it."""

HOUR = 3_600_000_000
SITTING = 6 * HOUR
"""After a pause this long, a session's next message starts afresh."""
EVERY_SENTENCE = "*"
# One question compares many statements with the others, so a shortlist pays off sooner than for the question itself.
EXACT_STATEMENTS = 2048
_ANNOUNCES = ("paste", "play", "persona")
_READ_AS = {"circumstance": "passing"}
_SURE_NEED, _MAYBE_RULE, _SHORT_UNITS = 0.7, 0.05, 2


@dataclass(frozen=True, eq=False, slots=True)
class Said:
    number: int
    """Its place in the arrays of `Statements`."""
    row: int
    statement: Statement
    speaker: int
    """The code of the message's name."""
    when: tuple[int, int, int]
    """Orders what was said, and starts with its time."""
    edits: Mapping[str, Any]
    """What the application has made of it in the profile."""

    @property
    def place(self) -> Place:
        return self.row, self.statement.unit

    def chance(self, *kinds: str) -> float:
        return total(self.statement.kinds, *kinds)


def metadata_of(index: MemoryIndex, row: int) -> dict[str, Any]:
    metadata: dict[str, Any] = index.labels.get(row, {}).get("metadata", {})
    return metadata


def edits_of(index: MemoryIndex, row: int) -> dict[str, dict[str, Any]]:
    """The application's edits of a record's sentences, by their keys. It may use the same name for data of its own."""
    edits = metadata_of(index, row).get("profile")
    return {key: own for key, own in edits.items() if isinstance(own, dict)} if isinstance(edits, dict) else {}


def opens(index: MemoryIndex, row: int) -> str:
    """What the reader found that a message leads into."""
    return str(index.findings.get(row, {}).get("opens", ""))


def source_of(index: MemoryIndex, row: int) -> Source:
    """Whose word a record is. Only the user's own is "stated"."""
    role = index.strings[index.rows.role[row]]
    if role in ("tool", "function"):
        return "tool"
    default: Source = "stated" if role in ("user", "note") else "imported" if role == "document" else "inferred"
    if (origin := metadata_of(index, row).get("origin")) == "agent":
        return "inferred"
    lower = (source for source in VERACITY if source == origin and VERACITY[source] < VERACITY[default])
    return next(lower, default) if origin else default


def said_at(index: MemoryIndex, row: int) -> int:
    """Nothing is said after it is stored. A wrong clock's date would otherwise beat every later correction."""
    return int(min(index.rows.at.item(row), index.rows.stored_at.item(row)))


def earlier_rows(index: MemoryIndex, row: int) -> Iterator[int]:
    """The messages before one in its sitting, the nearest first."""
    while (before := index.rows.before.item(row)) >= 0 and index.rows.at.item(row) - index.rows.at.item(
        before
    ) < SITTING:
        yield (row := before)


def later_rows(index: MemoryIndex, row: int) -> Iterator[int]:
    """The messages after one in its sitting."""
    at = index.rows.at
    while (after := index.rows.after.item(row)) >= 0 and at.item(after) - at.item(row) < SITTING:
        yield (row := after)


def same_speaker(index: MemoryIndex, row: int, other: int) -> bool:
    return bool(index.rows.role[row] == index.rows.role[other] and index.rows.name[row] == index.rows.name[other])


def text_at(index: MemoryIndex, place: Place) -> str:
    span = index.units.values[index.rows.first_unit[place[0]] + place[1]]
    text: str = index.contents([place[0]])[0].text
    return text[span["start"] : span["end"]]


def terms_at(index: MemoryIndex, place: Place) -> tuple[int, ...]:
    """A sentence's terms, in their order."""
    unit = index.rows.first_unit.item(place[0]) + place[1]
    start = index.unit_first_term.values[unit]
    numbers = index.postings.stream.values[start : start + index.units.values["terms"][unit]]
    return tuple(index.postings.hashes.values[numbers].tolist())


class Statements(IndexState):
    """Get one from `Statements.of`, while holding the index's lock.

    Its lists and arrays only grow, and keep what can no longer be recalled. `by_row` and `said` don't.
    """

    def __init__(self, index: MemoryIndex) -> None:
        super().__init__(index)
        self._start()

    def _start(self) -> None:
        self._live, self._erasures = Growing(bool), self._index.erasures
        self._playing: dict[int, int] = {}
        self._announcing: set[int] = set()
        """The sessions in which one message may make another borrowed."""
        self.borrowed: dict[int, int] = {}
        """Each record that is pasted or played, and the earlier one that announced it."""
        self.rows: list[int] = []
        """The records that state something, in the order of their storing."""
        self.gone: list[int] = []
        """The records that could be recalled, and no longer can."""
        self.vetoed: list[Place] = []
        """The rules that the application doesn't allow. No prompt shows them."""
        self.by_row: dict[int, list[Said]] = {}
        self.numbered: list[Said] = []
        self.speakers: set[int] = set()
        self.vectors = VectorTable(DIMENSIONS, EXACT_STATEMENTS)
        self.areas = Growing(np.float32, len(head("area").labels))
        self.table = Growing([("row", int), ("speaker", int), ("at", int), ("seq", int), ("taste", "f4")])
        self.followers: dict[type[Follower], Follower] = {}

    @property
    def said(self) -> list[Said]:
        return [said for own in self.by_row.values() for said in own]

    @classmethod
    def of(cls, index: MemoryIndex) -> Statements:
        known = _STATEMENTS.of(index)
        if (known._erasures != index.erasures and not known._drop()) or known._is_announced_late():
            known._start()
        if (seen := len(known._live.values)) < index.size:
            fresh = [row for row in range(seen, index.size) if "reader" in index.findings.get(row, ())]
            is_stating = (index.rows.live[seen:] & (index.rows.form[seen:] != Form.DERIVED)).tolist()
            known._announcing.update(index.rows.session.item(row) for row in fresh if opens(index, row) in _ANNOUNCES)
            # An updated record has a later row, but keeps its place in `seq`.
            try:
                for row in sorted(fresh, key=index.rows.seq.item):
                    if is_stating[row - seen]:
                        known._take(row)
            except BaseException:
                known._start()  # The application's `allow_rule` may raise, and half a list must not be kept.
                raise
            known._live.extend(index.rows.live[seen:])
            if new := known.numbered[len(known.vectors) :]:
                known.vectors.extend(unpacked([said.statement for said in new]))
                known.areas.extend(area_table([said.statement.areas for said in new]))
                known.table.extend([(said.row, said.speaker, *said.when[:2], said.chance("taste")) for said in new])
        return known

    def vectors_of(self, said: Iterable[Said]) -> Array:
        return self.vectors.take(np.array([each.number for each in said], int))

    def order(self, said: Said, table: Array) -> Array:
        """For these rows of `table`, 1 if its speaker said it after this one, -1 if before, and otherwise 0."""
        at, seq, _ = said.when
        order = np.where(table["at"] == at, np.sign(table["seq"] - seq), np.where(table["at"] > at, 1, -1))
        own: Array = order * ((table["speaker"] == said.speaker) & self._index.rows.live[table["row"]])
        return own

    def nearest_before(self, said: Said, count: int) -> tuple[Array, Array]:
        """The numbers and cosines of its speaker's earlier statements that are most like this one."""
        table, (at, seq, _) = self.table.values, said.when
        allowed, together = table["at"] < at, np.flatnonzero(table["at"] == at)
        allowed[together] = table["seq"][together] < seq
        if len(self.speakers) > 1 or self.gone:
            allowed &= (table["speaker"] == said.speaker) & self._index.rows.live.take(table["row"])
        numbers, cosines = self.vectors.near(self.vectors_of([said])[0], allowed, max(count, 128))
        return numbers[chosen := best(cosines, count)], cosines[chosen]

    def _is_announced_late(self) -> bool:
        """Whether an edit has put an announcement before messages that were taken as their speaker's own."""
        index, seen = self._index, len(self._live.values)
        openers = (row for row in range(seen or index.size, index.size) if opens(index, row) in _ANNOUNCES)
        return any(later < seen for row in openers for later in later_rows(index, row))

    def _drop(self) -> bool:
        """Take out the records that have gone, unless more than that has to be worked out again."""
        rows, was_live = self._index.rows, self._live.values
        seen = len(was_live)
        gone = np.flatnonzero(was_live != rows.live[:seen])
        is_rewritten = (rows.live[seen:] & (rows.seq[seen:] <= rows.seq[:seen].max(initial=0))).any()
        if is_rewritten or rows.live[gone].any() or not self._announcing.isdisjoint(rows.session[gone].tolist()):
            return False
        was_live[gone], self._erasures = False, self._index.erasures
        for row in gone.tolist():
            self.by_row.pop(row, None)
            self.gone.append(row)
        self.vetoed = [place for place in self.vetoed if rows.live[place[0]]]
        return True

    def _take(self, row: int) -> None:
        index = self._index
        stated, edits = list(map(Statement._make, index.findings[row].get("said", ()))), edits_of(index, row)
        if edits.get(EVERY_SENTENCE, {}).get("borrowed"):
            return
        if index.rows.session.item(row) in self._announcing and (opener := self._opener(row, stated)) is not None:
            # Unless the speaker has a part, a need that is told by itself is too likely to be real to pass over.
            may_be_own = opens(index, opener) != "play" and index.rows.units[row] <= _SHORT_UNITS
            if not (stated := [own for own in stated if may_be_own and total(own.kinds, "need") >= _SURE_NEED]):
                self.borrowed[row] = opener
                return
        self.rows.append(row)
        # An agent's note sets no rule, but a user can ask for one that reads as if it did.
        for own in [own for own in stated if index.allow_rule and total(own.kinds, *RULES) >= _MAYBE_RULE]:
            if index.allow_rule and not index.allow_rule(text_at(index, (row, own.unit))):
                self.vetoed.append((row, own.unit))
                stated.remove(own)
        if source_of(index, row) == "stated":
            when, speaker = (said_at(index, row), index.rows.seq.item(row)), index.rows.name.item(row)
            self.by_row[row] = []
            self.speakers.add(speaker)
            for own in stated:
                given = edits.get(own.key, edits.get(EVERY_SENTENCE, {}))
                kind = given.get("kind")
                statement = own._replace(kinds={_READ_AS.get(kind, kind): 1.0}) if isinstance(kind, str) else own
                self.numbered.append(Said(len(self.numbered), row, statement, speaker, (*when, own.unit), given))
                self.by_row[row].append(self.numbered[-1])

    def _opener(self, row: int, stated: list[Statement]) -> int | None:
        """The message in which its speaker announced it as somebody else's, or began the role-play that it is in."""
        index = self._index
        own = (other for other in islice(earlier_rows(index, row), 12) if same_speaker(index, row, other))
        before = next(own, -1)
        opener = None if any(each.aspect == "play" for each in stated) else self._playing.get(before)
        if opens(index, row) == "play" or (opener is None and opens(index, row) == "persona"):
            self._playing[row] = row
        elif opener is not None:
            self._playing[row] = opener
        return before if opener is None and opens(index, before) == "paste" else opener


class Follower(IndexState, ABC):
    """What is worked out from the statements, and kept in step with them. Get one from `of`, under the index's lock."""

    def __init__(self, index: MemoryIndex, statements: Statements) -> None:
        super().__init__(index)
        self._statements: Statements = weakref.proxy(statements)
        self._taken, self._dropped = 0, len(statements.gone)

    @classmethod
    def of(cls, index: MemoryIndex) -> Self:
        statements = Statements.of(index)
        # It is out of the table meanwhile, so that an error leaves nothing half done.
        known = statements.followers.pop(cls, None)
        if not isinstance(known, cls) or ((gone := statements.gone[known._dropped :]) and not known._drop(gone)):
            known = cls(index, statements)
        if known._taken < len(statements.rows):
            known._take([row for row in statements.rows[known._taken :] if index.rows.live[row]])
        known._taken, known._dropped = len(statements.rows), len(statements.gone)
        statements.followers[cls] = known
        return known

    @abstractmethod
    def _take(self, rows: list[int]) -> None:
        """Take in these new records, each of which states something."""

    @abstractmethod
    def _drop(self, rows: list[int]) -> bool:
        """Take out these records, or return False to be made anew."""


_STATEMENTS = PerIndex(Statements)
