"""Calendar arithmetic for date phrases. Weeks start on Monday; seasons are northern and start on the 1st."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

DAY = timedelta(days=1)
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_DAYS_IN = {"day": 1, "night": 1, "week": 7, "weekend": 7, "fortnight": 14}
_SECONDS_IN = {"minute": 60, "hour": 3600}


@dataclass(frozen=True)
class Span:
    start: datetime
    end: datetime
    relative: bool = False
    floating: bool = False  # it recurs ("June", "Friday"), so the other end of a range may place it


@dataclass(frozen=True)
class Calendar:
    """Spans as seen from `now`. A date that doesn't exist raises ValueError or OverflowError."""

    now: datetime
    tense: int = 0  # of the sentence: -1 past, 1 future, 0 unknown
    month_first: bool = False  # how 5/8 is read

    @property
    def today(self) -> datetime:
        return self.now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)

    def day(self, year: int, month: int, day: int, last: int | None = None) -> Span:
        start = datetime(year, month, day, tzinfo=self.now.tzinfo)
        return Span(start, start.replace(day=last or day) + DAY)

    def months(self, year: int, month: int, count: int = 1) -> Span:
        start = datetime(year, month, 1, tzinfo=self.now.tzinfo)
        return Span(start, start + relativedelta(months=count))

    def shifted(self, unit: str, count: int) -> datetime:
        """The start of the day `count` units away, or the very instant for hours and minutes."""
        if unit in _SECONDS_IN:
            return (self.now.astimezone(UTC) + timedelta(seconds=count * _SECONDS_IN[unit])).astimezone(self.now.tzinfo)
        if unit in _DAYS_IN:
            return self.today + count * _DAYS_IN[unit] * DAY
        return self.today + relativedelta(months=count * _MONTHS_IN[unit])

    def unit(self, unit: str, offset: int) -> Span:
        """The whole day, week, weekend, month, quarter or year that lies `offset` from the current one."""
        start = self.shifted(unit, offset)
        if unit in _MONTHS_IN:
            size = _MONTHS_IN[unit]
            span = self.months(start.year, (start.month - 1) // size * size + 1, size)
            return Span(span.start, span.end, relative=True)
        if unit == "day":
            return Span(start, start + DAY, relative=True)
        monday = start - start.weekday() * DAY
        return Span(monday + (5 if unit == "weekend" else 0) * DAY, monday + 7 * DAY, relative=True)

    def around(self, unit: str, first: int, last: int) -> Span:
        """From `first` to `last` units away. "Two weeks ago" is a rough figure, so half a unit is added each side."""
        if unit in ("year", "weekend"):
            return Span(self.unit(unit, first).start, self.unit(unit, last).end, relative=True)
        start, end = self.shifted(unit, first), self.shifted(unit, last)
        if unit in _SECONDS_IN:
            half = timedelta(seconds=_SECONDS_IN[unit] / 2)
            return Span(start.astimezone(UTC) - half, end.astimezone(UTC) + half, relative=True)
        half = (_DAYS_IN.get(unit) or 30 * _MONTHS_IN[unit]) // 2 * DAY
        return Span(start - half, end + half + DAY, relative=True)

    def rolling(self, unit: str, count: int) -> Span:
        """The last (negative) or next `count` units, today included."""
        other = self.shifted(unit, count)
        first, last = (other, self.now) if count < 0 else (self.shifted(unit, 0), other)
        if unit in _SECONDS_IN:
            # One microsecond more, so that the half-open span holds what is said at `now` itself.
            return Span(first, last.astimezone(UTC) + timedelta.resolution, relative=True)
        return Span(first, (self.today if count < 0 else last) + DAY, relative=True)

    def weekday(self, day: int, which: str | None) -> Span:
        def nth(weeks: int) -> Span:
            start = self.today + (7 * weeks + day - self.now.weekday()) * DAY
            return Span(start, start + DAY)

        span = self._choose([nth(-1), nth(0), nth(1)], which, nth(0))
        return Span(span.start, span.end, relative=True, floating=which is None)

    def weekend(self, which: str | None) -> Span:
        options = [self.unit("weekend", offset) for offset in (-1, 0, 1)]
        return self._choose(options, which, options[1])

    def yearly(self, make: Callable[[int], Span], which: str | None = None) -> Span:
        """The occurrence that is meant of something that comes once a year."""
        options = []
        for reach in (2, 8):  # February 29th can be eight years away
            for year in range(self.now.year - reach, self.now.year + reach + 1):
                try:
                    options.append(make(year))
                except ValueError:
                    continue
            if len(options) > 2:
                break
        options.sort(key=lambda span: span.start)
        current = [s for s in options if s.start <= self.now < s.end or s.start.year == self.now.year]
        span = self._choose(options, which, current[0] if current else None)
        return Span(span.start, span.end, relative=which is not None, floating=which is None)

    def _choose(self, options: list[Span], which: str | None, current: Span | None) -> Span:
        """Pick among occurrences in time order, by "last", "this" or "next", or else by the sentence's tense."""
        if which == "this" and current:
            wrong_side = (self.tense < 0 and current.start > self.now) or (self.tense > 0 and current.end <= self.now)
            if not wrong_side:
                return current
        if which == "last":
            fitting = [s for s in options if s.end <= self.now][-1:]
        elif which == "next":
            fitting = [s for s in options if s.start > self.now]
        elif self.tense > 0:
            fitting = [s for s in options if s.end > self.now]
        else:
            fitting = [s for s in options if s.start <= self.now][-1:]
        if not fitting:
            raise ValueError("no such date")
        return fitting[0]


def part(span: Span, which: str) -> Span:
    """A span's "early", "mid" or "late" third, one of its halves ("first half"), weeks or weekends ("last week")."""
    days = (span.end - span.start).days
    order, _, unit = which.partition(" ")
    nth = {"first": 0, "second": 1, "third": 2, "fourth": 3}.get(order, -1)
    if unit == "half":
        first, last = (0, days // 2) if nth == 0 else (days // 2, days)
    elif unit == "weekend":
        first = range((5 - span.start.weekday()) % 7, days, 7)[nth]
        last = first + 2
    elif unit:
        size = 7 if unit == "week" else 1
        first = days - size if nth < 0 else nth * size
        last = first + size
    else:
        third = ("early", "mid", "late").index(order)
        first, last = days * third // 3, days * (third + 1) // 3
    return Span(span.start + first * DAY, span.start + last * DAY, span.relative, span.floating)
