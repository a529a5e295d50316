"""The sentences that people meant for themselves, in one memory: not pasted, played, or written by an agent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from biomem.knowledge._conflicts import VERACITY, Source
from biomem.reading._heads import total
from biomem.reading._kinds import RULES
from biomem.reading._message import Statement
from biomem.store._arrays import Array
from biomem.store._index import IndexState, MemoryIndex, PerIndex
from biomem.store._schema import Form

Place = tuple[int, int]
"""A row, and the number of a unit within it."""

HOUR = 3_600_000_000
SITTING = 6 * HOUR
"""After a pause this long, a session's next message starts afresh."""
EVERY_SENTENCE = "*"
_READ_AS = {"circumstance": "passing"}
_SURE_NEED, _MAYBE_RULE, _SHORT_UNITS = 0.7, 0.05, 2


@dataclass(frozen=True, eq=False, slots=True)
class Said:
    row: int
    statement: Statement
    speaker: int
    """The code of the message's name."""
    when: tuple[int, int, int]
    """Orders what was said, and starts with its time."""
    vector: Array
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
    return next((source for source in VERACITY if source == origin and VERACITY[source] < VERACITY[default]), default)


def said_at(index: MemoryIndex, row: int) -> int:
    """Nothing is said after it is stored. A wrong clock's date would otherwise beat every later correction."""
    return int(min(index.rows.at.item(row), index.rows.stored_at.item(row)))


def earlier_rows(index: MemoryIndex, row: int) -> Iterator[int]:
    """The messages before one in its sitting, the nearest first."""
    while (before := index.rows.before.item(row)) >= 0 and index.rows.at.item(row) - index.rows.at.item(
        before
    ) < SITTING:
        yield (row := before)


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
    """Get one from `Statements.of`, while holding the index's lock. Its lists only grow."""

    def __init__(self, index: MemoryIndex) -> None:
        super().__init__(index)
        self._seen = 0
        self._playing: dict[int, int] = {}
        self.borrowed: dict[int, int] = {}
        """Each record that is pasted or played, and the earlier one that announced it."""
        self.rows: list[int] = []
        """The recallable records that state something, in the order of their storing."""
        self.said: list[Said] = []
        self.vetoed: list[Place] = []
        """The rules that the application doesn't allow. No prompt shows them."""
        self.by_row: dict[int, list[Said]] = {}

    @classmethod
    def of(cls, index: MemoryIndex) -> Statements:
        known = _STATEMENTS.of(index, until_erasure=True)
        if known._seen < index.size:
            fresh = (row for row in range(known._seen, index.size) if "reader" in index.findings.get(row, ()))
            # An updated record has a later row, but keeps its place in `seq`.
            try:
                for row in sorted(fresh, key=index.rows.seq.item):
                    if index.rows.live[row] and index.rows.form[row] != Form.DERIVED:
                        known._take(row)
            except BaseException:
                index.erasures += 1  # The application's `allow_rule` may raise, and half a list must not be kept.
                raise
            known._seen = index.size
        return known

    def _take(self, row: int) -> None:
        index = self._index
        stated, edits = list(map(Statement._make, index.findings[row].get("said", ()))), edits_of(index, row)
        if edits.get(EVERY_SENTENCE, {}).get("borrowed"):
            return
        if (opener := self._opener(row, stated)) is not None:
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
            for own in stated:
                given = edits.get(own.key, edits.get(EVERY_SENTENCE, {}))
                kind = given.get("kind")
                statement = own._replace(kinds={_READ_AS.get(kind, kind): 1.0}) if isinstance(kind, str) else own
                self.by_row[row].append(
                    Said(row, statement, speaker, (*when, own.unit), own.vector().astype("f2"), given)
                )
            self.said += self.by_row[row]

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


_STATEMENTS = PerIndex(Statements)
