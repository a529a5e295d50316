"""Work out from all the statements about one subject and predicate what was true when."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from biomem.knowledge._values import Relation, relation

Source = Literal["stated", "unknown", "inferred", "imported", "tool"]
State = Literal["current", "past", "ended"]

VERACITY: dict[Source, float] = {"stated": 1.0, "unknown": 0.8, "inferred": 0.7, "imported": 0.6, "tool": 0.5}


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
    mentions: int
    veracity: float
    confidence: float
    superseded_by: int | None


@dataclass(eq=False)
class _Span:
    object: str
    since: int | None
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


class _Timeline:
    def __init__(self) -> None:
        self.spans: list[_Span] = []
        self._open: list[_Span] = []
        # Values that lost to an open one. More mentions may yet give them the higher confidence.
        self._challengers: list[_Span] = []

    def affirm(self, statement: Statement) -> None:
        span = _find(self._open, statement) or _find(self._challengers, statement) or self._new(statement, statement.at)
        span.add(statement)
        rivals = [
            other
            for other in (self._open if statement.single else ())
            # Restating what already holds is no news, and leaves a second job or home alone.
            if (other.statements[-1].single or not span.current)
            and other.precedes(statement)
            and relation(statement.predicate, other.object, statement.object) is Relation.DIFFERENT
        ]
        stronger = [rival for rival in rivals if not rival.yields_to(statement, span.confidence)]
        if stronger and not span.current:
            span.since = span.until = statement.at
            span.superseded_by = stronger[-1].statements[-1].key
            if span not in self._challengers:
                self._challengers.append(span)
            return
        if not span.current:
            span.since, span.until, span.current, span.superseded_by = statement.at, None, True, None
            self._open.append(span)
            if span in self._challengers:
                self._challengers.remove(span)
        for rival in rivals:
            if rival not in stronger:
                self._close(rival, statement)

    def end(self, statement: Statement) -> None:
        """An empty object ("I quit my job") ends whichever single value holds."""
        named = [span for span in self._open if _is_ended(span, statement)]
        for span in named:
            if span.precedes(statement) and span.yields_to(statement, 0.3 * VERACITY[statement.source]):
                self._close(span, statement)
        if named or not statement.object:
            return
        if known := _find(self.spans, statement):
            known.add(statement)
        else:
            former = self._new(statement, None)
            former.add(statement)
            former.until = statement.at

    def _new(self, statement: Statement, since: int | None) -> _Span:
        self.spans.append(_Span(statement.object, since))
        return self.spans[-1]

    def _close(self, span: _Span, by: Statement) -> None:
        span.until, span.current, span.superseded_by = by.at, False, by.key
        self._open.remove(span)
        self._challengers.clear()


def _find(spans: list[_Span], statement: Statement) -> _Span | None:
    same = (s for s in reversed(spans) if relation(statement.predicate, s.object, statement.object) is Relation.SAME)
    return next(same, None)


def _is_ended(span: _Span, statement: Statement) -> bool:
    if not statement.object:
        return span.statements[-1].single
    found = relation(statement.predicate, span.object, statement.object)
    return found is Relation.SAME or (found is Relation.NARROWER and statement.state == "ended")


def resolve(statements: Iterable[Statement]) -> list[Resolved]:
    """The spans of one subject and predicate, oldest first, whatever the order of `statements`.

    Undated statements count as the oldest: a dated one may supersede them, and they supersede nothing.
    """
    timeline = _Timeline()
    # Within one message what ended comes first, so that "I left Acme and joined Globex" leaves Globex standing.
    for statement in sorted(statements, key=lambda s: (s.at is not None, s.at, s.order, s.state == "current", s.key)):
        if statement.state == "current":
            timeline.affirm(statement)
        else:
            timeline.end(statement)
    return [
        Resolved(
            keys=tuple(statement.key for statement in span.statements),
            object=span.object,
            since=span.since,
            until=span.until,
            current=span.current,
            mentions=len(span.statements),
            veracity=span.veracity,
            confidence=span.confidence,
            superseded_by=span.superseded_by,
        )
        for span in timeline.spans
    ]
