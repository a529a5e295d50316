"""Work out from all the mentions about one subject and predicate what was true when."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Literal

from biomem.reading._claims import Claim
from biomem.text._terms import terms_of

Source = Literal["stated", "unknown", "inferred", "imported", "tool"]

VERACITY: dict[Source, float] = {"stated": 1.0, "unknown": 0.8, "inferred": 0.7, "imported": 0.6, "tool": 0.5}
# A value is compared in full with this many of the latest, so that a long list of likes stays linear.
_COMPARED = 24


@dataclass(frozen=True, slots=True)
class Mention:
    """One mention of a value. Mentions with equal `at` and `order` were made together, and never conflict."""

    key: int
    subject: str
    claim: Claim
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
    mentions: list[Mention] = field(default_factory=list)

    def add(self, mention: Mention) -> None:
        self.mentions.append(mention)
        self.veracity = max(self.veracity, VERACITY[mention.source])

    @property
    def confidence(self) -> float:
        return self.veracity * (1 - 0.7 ** len(self.mentions))

    def yields_to(self, mention: Mention, confidence: float) -> bool:
        return VERACITY[mention.source] >= self.veracity or confidence > self.confidence

    def precedes(self, mention: Mention) -> bool:
        last = self.mentions[-1]
        return mention.at is not None and (last.at, last.order) != (mention.at, mention.order)


class _Spans:
    """Spans in the order of their arrival, found by their value."""

    def __init__(self) -> None:
        self._by_value: dict[str, _Span] = {}

    def add(self, span: _Span) -> None:
        self.discard(span)
        self._by_value[span.object.casefold()] = span

    def discard(self, span: _Span) -> None:
        self._by_value.pop(span.object.casefold(), None)

    def near(self, mention: Mention) -> list[_Span]:
        """The latest spans, newest first, after any with the mention's very words."""
        latest = list(islice(reversed(self._by_value.values()), _COMPARED))
        exact = self._by_value.get(mention.claim.object.casefold())
        return [exact, *(span for span in latest if span is not exact)] if exact else latest

    def find(self, mention: Mention) -> _Span | None:
        return next((span for span in self.near(mention) if _relation(span, mention) == "same"), None)


def _relation(span: _Span, mention: Mention) -> Literal["same", "compatible", "different"]:
    """Only values that can't both hold are different. "Sam" may be "Sam Reed", and "Friday" may be "at 3"."""
    old, new = _terms(span.object), _terms(mention.claim.object)
    if old == new:
        return "same"
    is_number = any(map(str.isdigit, span.object)), any(map(str.isdigit, mention.claim.object))
    return (
        "compatible" if old < new or new < old or (len(set(is_number)) > 1 and not mention.claim.news) else "different"
    )


@lru_cache(maxsize=4096)
def _terms(value: str) -> frozenset[int | str]:
    plain = re.sub(r"(?<=\d),(?=\d{3})|:00\b|\.00?\b", "", value.casefold())
    return frozenset[int | str](terms_of(plain)) or frozenset([plain])


def moment(mention: Mention) -> tuple[bool, int, int, bool, int]:
    """The order in which mentions count. Undated ones are the oldest, and supersede nothing.

    Within one message what ended comes first, so that "I left Acme and joined Globex" leaves Globex standing.
    """
    return mention.at is not None, mention.at or 0, mention.order, not mention.claim.ended, mention.key


class Timeline:
    """The values of one subject and predicate. Give it mentions in the order of `moment`."""

    def __init__(self, mentions: Iterable[Mention] = ()) -> None:
        self._spans: list[_Span] = []
        self._known, self._open = _Spans(), _Spans()
        # Values that lost to an open one. More mentions may yet give them the higher confidence.
        self._challengers = _Spans()
        self.upsets = 0
        """Goes up whenever a value is superseded."""
        for mention in sorted(mentions, key=moment):
            self.add(mention)

    def add(self, mention: Mention) -> None:
        if not mention.claim.ended:
            self._affirm(mention)
        else:
            self._end(mention)

    def _affirm(self, mention: Mention) -> None:
        span = self._open.find(mention) or self._challengers.find(mention) or self._new(mention)
        span.add(mention)
        rivals = self._rivals(span, mention) if mention.claim.single else []
        stronger = [rival for rival in rivals if not rival.yields_to(mention, span.confidence)]
        if stronger and not span.current:
            span.since = span.until = mention.at
            span.superseded_by = stronger[0].mentions[-1].key
            self._challengers.add(span)
            self.upsets += 1
            return
        if not span.current:
            self.upsets += span.superseded_by is not None
            span.since, span.until, span.current, span.superseded_by = mention.at, None, True, None
            self._open.add(span)
            self._challengers.discard(span)
        for rival in rivals:
            if rival not in stronger:
                self._close(rival, mention)

    def _rivals(self, span: _Span, mention: Mention) -> list[_Span]:
        claim = mention.claim
        rivals = [
            other
            for other in self._open.near(mention)
            if other.precedes(mention) and _relation(other, mention) == "different"
            # A town may lie in the country that was named before. Only a move abroad says that it doesn't.
            if other.mentions[-1].claim.wide == claim.wide or (claim.wide and claim.news)
        ]
        # Restating what holds leaves a second job alone, and news can't say which of several values it replaces.
        replaces_any = claim.news and len(rivals) == 1 and not span.current
        return [rival for rival in rivals if replaces_any or rival.mentions[-1].claim.single]

    def _end(self, mention: Mention) -> None:
        ended = _terms(mention.claim.object)
        named = [span for span in self._open.near(mention) if ended <= _terms(span.object)]
        for span in named:
            if span.precedes(mention) and span.yields_to(mention, 0.3 * VERACITY[mention.source]):
                self._close(span, mention)
        if named:
            return
        if not (former := self._known.find(mention)):
            former = self._new(mention)
            former.until = mention.at
        former.add(mention)

    def _new(self, mention: Mention) -> _Span:
        self._spans.append(span := _Span(mention.claim.object))
        self._known.add(span)
        return span

    def _close(self, span: _Span, by: Mention) -> None:
        span.until, span.current, span.superseded_by = by.at, False, by.key
        self._open.discard(span)
        self._challengers = _Spans()
        self.upsets += 1

    def resolved(self) -> list[Resolved]:
        """The spans, oldest first."""
        return [
            Resolved(
                keys=tuple(mention.key for mention in span.mentions),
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
