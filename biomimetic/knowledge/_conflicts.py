"""Work out from all the statements about one subject and predicate what was true when."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from biomem.reading._values import Relation, State, relation

Source = Literal["stated", "unknown", "inferred", "imported", "tool"]

VERACITY: dict[Source, float] = {"stated": 1.0, "unknown": 0.8, "inferred": 0.7, "imported": 0.6, "tool": 0.5}
# A value is compared in full with this many of the latest, so that a long list of likes stays linear.
_COMPARED = 24


@dataclass(frozen=True, slots=True)
class Statement:
    """One mention of a value. Statements with equal `at` and `order` were made together, and never conflict."""

    key: int
    subject: str
    predicate: str
    object: str
    single: bool
    state: State
    at: int | None
    order: int
    source: Source


@dataclass(frozen=True, slots=True)
class Resolved:
    """One value over one span of time. `since` and `until` are None where unknown or open, so read `current`.

    A value that lost to a more trusted one never held: its `since` equals its `until`.
    """

    keys: tuple[int, ...]
    object: str
    since: int | None
    until: int | None
    current: bool
    veracity: float
    confidence: float
    superseded_by: int | None


@dataclass(eq=False)
class _Span:
    object: str
    since: int | None = None
    until: int | None = None
    current: bool = False
    superseded_by: int | None = None
    veracity: float = 0.0
    statements: list[Statement] = field(default_factory=list)

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        self.veracity = max(self.veracity, VERACITY[statement.source])

    @property
    def confidence(self) -> float:
        return self.veracity * (1 - 0.7 ** len(self.statements))

    def yields_to(self, statement: Statement, confidence: float) -> bool:
        return VERACITY[statement.source] >= self.veracity or confidence > self.confidence

    def precedes(self, statement: Statement) -> bool:
        last = self.statements[-1]
        return statement.at is not None and (last.at, last.order) != (statement.at, statement.order)


class _Spans:
    """Spans in the order of their arrival, found by their value."""

    def __init__(self) -> None:
        self._by_value: dict[str, _Span] = {}

    def add(self, span: _Span) -> None:
        self.discard(span)
        self._by_value[span.object.casefold()] = span

    def discard(self, span: _Span) -> None:
        self._by_value.pop(span.object.casefold(), None)

    def near(self, statement: Statement) -> list[_Span]:
        """The latest spans, newest first, after any with the statement's very words."""
        latest = list(islice(reversed(self._by_value.values()), _COMPARED))
        exact = self._by_value.get(statement.object.casefold())
        return [exact, *(span for span in latest if span is not exact)] if exact else latest

    def find(self, statement: Statement) -> _Span | None:
        return next((span for span in self.near(statement) if _relation(span, statement) is Relation.SAME), None)


def _relation(span: _Span, statement: Statement) -> Relation:
    return relation(statement.predicate, span.object, statement.object)


def moment(statement: Statement) -> tuple[bool, int, int, bool, int]:
    """The order in which statements count. Undated ones are the oldest, and supersede nothing.

    Within one message what ended comes first, so that "I left Acme and joined Globex" leaves Globex standing.
    """
    return statement.at is not None, statement.at or 0, statement.order, statement.state == "current", statement.key


class Timeline:
    """The values of one subject and predicate. Give it statements in the order of `moment`."""

    def __init__(self, statements: Iterable[Statement] = ()) -> None:
        self._spans: list[_Span] = []
        self._known, self._open = _Spans(), _Spans()
        # Values that lost to an open one. More mentions may yet give them the higher confidence.
        self._challengers = _Spans()
        self.upsets = 0
        """Goes up whenever a value is superseded."""
        for statement in sorted(statements, key=moment):
            self.add(statement)

    def add(self, statement: Statement) -> None:
        if statement.state == "current":
            self._affirm(statement)
        else:
            self._end(statement)

    def _affirm(self, statement: Statement) -> None:
        span = self._open.find(statement) or self._challengers.find(statement) or self._new(statement)
        span.add(statement)
        rivals = self._rivals(span, statement) if statement.single else []
        stronger = [rival for rival in rivals if not rival.yields_to(statement, span.confidence)]
        if stronger and not span.current:
            span.since = span.until = statement.at
            span.superseded_by = stronger[0].statements[-1].key
            self._challengers.add(span)
            self.upsets += 1
            return
        if not span.current:
            self.upsets += span.superseded_by is not None
            span.since, span.until, span.current, span.superseded_by = statement.at, None, True, None
            self._open.add(span)
            self._challengers.discard(span)
        for rival in rivals:
            if rival not in stronger:
                self._close(rival, statement)

    def _rivals(self, span: _Span, statement: Statement) -> list[_Span]:
        rivals = [
            other
            for other in self._open.near(statement)
            if other.precedes(statement) and _relation(other, statement) is Relation.DIFFERENT
        ]
        single = [rival for rival in rivals if rival.statements[-1].single]
        # Restating what holds leaves a second job alone, and "the meeting moved" can't say which of several did.
        unclear = len(rivals) - len(single) > 1 and statement.predicate != "lives_in"
        return single if span.current or unclear else rivals

    def _end(self, statement: Statement) -> None:
        named = [span for span in self._open.near(statement) if _is_ended(span, statement)]
        # "I lived in Paris as a child" is no news of a move, but "I used to live in Paris" is.
        for span in named if statement.state == "ended" else ():
            if span.precedes(statement) and span.yields_to(statement, 0.3 * VERACITY[statement.source]):
                self._close(span, statement)
        if named or not statement.object:
            return
        if not (former := self._known.find(statement)):
            former = self._new(statement)
            former.until = statement.at
        former.add(statement)

    def _new(self, statement: Statement) -> _Span:
        self._spans.append(span := _Span(statement.object))
        self._known.add(span)
        return span

    def _close(self, span: _Span, by: Statement) -> None:
        span.until, span.current, span.superseded_by = by.at, False, by.key
        self._open.discard(span)
        self._challengers = _Spans()
        self.upsets += 1

    def resolved(self) -> list[Resolved]:
        """The spans, oldest first."""
        return [
            Resolved(
                keys=tuple(statement.key for statement in span.statements),
                object=span.object,
                since=span.since,
                until=span.until,
                current=span.current,
                veracity=span.veracity,
                confidence=span.confidence,
                superseded_by=span.superseded_by,
            )
            for span in self._spans
        ]


def _is_ended(span: _Span, statement: Statement) -> bool:
    if not statement.object:  # "I quit my job" ends whichever single value holds.
        return span.statements[-1].single
    found = _relation(span, statement)
    return found is Relation.SAME or (found is Relation.NARROWER and statement.state == "ended")
