"""Dates in text: the periods that a message or a question speaks of, and the API's `time_range`."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, tzinfo

from biomem._errors import InputError
from biomem.text._calendar import Calendar, Span
from biomem.text._date_phrases import ANCHOR_WORDS, CJK_ANCHORS, CJK_RULES, RULES, Phrase, Rule, is_quantity
from biomem.text._time import instant

MAX_PERIODS = 8
# The open ends of a range: beyond any time that can be stored, and still valid in every zone.
EARLIEST = datetime(1, 1, 3, tzinfo=UTC)
LATEST = datetime(9999, 12, 29, tzinfo=UTC)
_REACH = 40  # characters from a phrase's start to its anchor, at most
_SENTENCE_REACH = 160
_MAX_TRIES = 2000  # phrases looked at closely, so that a log full of near misses can't stall a write


def _any_of(rules: list[Rule]) -> re.Pattern[str]:
    patterns = (re.sub(r"\(\?P<\w+>", "(?:", pattern.pattern).replace("(?P=s)", "[-/.]") for pattern, _ in rules)
    return re.compile("|".join(patterns), re.ASCII)


_ANY_RULE, _ANY_CJK_RULE = _any_of(RULES), _any_of(CJK_RULES)
_ANCHOR_BYTES = frozenset(word.encode() for word in ANCHOR_WORDS)
_LETTERS_ONLY = bytes(byte if chr(byte) in string.ascii_lowercase else 32 for byte in range(256))
_DAY_AND_MONTH = re.compile(r"\d(?:/\d|[-.]\d\d?[-.])", re.ASCII)
_DIGITS = re.compile(rf"[12]\d\d\d|{_DAY_AND_MONTH.pattern}", re.ASCII)
_CJK_ANCHOR = re.compile(f"[{CJK_ANCHORS}]")
_ANCHOR = re.compile(
    rf"\b(?:{'|'.join(sorted(ANCHOR_WORDS))}|[12]\d\d\d)\b|{_DAY_AND_MONTH.pattern}|[{CJK_ANCHORS}]", re.ASCII
)
# A phrase starts at a word, but not within a number, a price, a path or a name such as model-2024-08-06.
_START = re.compile(
    r"(?<![\w$€£¥#/=@.-])(?<!\d[:,])[a-z0-9]|(?<=[a-z][.-])[a-z]|(?<![0-9０-９一二三四五六七八九十])[^\x00-\u2fff]",
    re.ASCII,
)
_JOINED = re.compile(r"\s(and|to|until|till|through)\s|\s?[-–—~到至]\s?|から")
_FUTURE = re.compile(
    r"\b(?:will|won't|shall|gonna|going to|plan(?:s|ning)?|upcoming|due|deadline|scheduled|looking forward"
    r"|can't wait|remind me|hop(?:e|ing) to)\b|['’]ll\b|打算|计划|将|予定"
)
_PAST = re.compile(
    r"\b(?:was|were|did|didn't|had|went|got|took|made|saw|met|came|said|told|ran|wrote|read|bought|built|left|lost"
    r"|won(?!['’])|(?!scheduled|booked|planned|excited|expected|supposed)[a-z]{2,20}[^e\W]ed)\b"
)
_SENTENCE_END = re.compile(r"[.!?;]\s|[\n。！？]")
_SIDE = re.compile(r"(since|from|after|before|until|till|through|up to|in|on|during|over|within|for)\s")
_EXAMPLES = (
    "Give two times, such as ('2024-03-01', '2024-03-31') or (start, None), or words such as 'yesterday', "
    "'last week', 'last 7 days', 'May 2023', 'since March' or 'before 2024'."
)


@dataclass(frozen=True)
class Period:
    """From `start` up to but not including `end`. A `relative` one was worded from its own day, as "last week" is."""

    start: datetime
    end: datetime
    relative: bool


def find_periods(text: str, now: datetime) -> list[Period]:
    """The first eight distinct periods that `text` names or implies, seen from `now` and in its zone.

    A date with no year is the latest that has begun, unless its sentence is about the future. 5/8/2023 is both
    in May and in August.
    """
    lower = _lowered(text)
    if not _may_hold_a_date(lower):
        return []
    reader = _Reader(text, lower, now)
    periods: list[Period] = []
    for span in reader.spans():
        period = _period(span, now.tzinfo)
        if period and period not in periods:
            periods.append(period)
            if len(periods) == MAX_PERIODS:
                break
    return periods


def _lowered(text: str) -> str:
    # İ is the one letter that grows when lowered, which would shift every position after it.
    return text.replace("İ", "I").lower()


def _may_hold_a_date(lower: str) -> bool:
    words = lower.encode("ascii", "replace").translate(_LETTERS_ONLY).split()
    return not _ANCHOR_BYTES.isdisjoint(words) or bool(
        _DIGITS.search(lower) or (not lower.isascii() and _CJK_ANCHOR.search(lower))
    )


def _period(span: Span, local: tzinfo | None) -> Period | None:
    """The span with real clock times: a midnight or a whole day may be skipped when clocks change."""
    try:
        start, end = span.start.astimezone(UTC), span.end.astimezone(UTC)
        return Period(start.astimezone(local), end.astimezone(local), span.relative) if start < end else None
    except OverflowError:
        return None


@dataclass(frozen=True)
class _Reader:
    text: str
    lower: str
    now: datetime

    def spans(self) -> Iterator[Span]:
        """Each phrase in turn. Only the words shortly before an anchor are tried, each of them once."""
        position = tries = 0
        for anchor in _ANCHOR.finditer(self.lower):
            for word in _START.finditer(self.lower, max(position, anchor.start() - _REACH), anchor.start() + 1):
                start = word.start()
                if start >= position and (_ANY_RULE.match(self.lower, start) or _ANY_CJK_RULE.match(self.lower, start)):
                    for span, end in self.readings(start, start, self._tense(start), sure=False):
                        position = max(position, end)
                        if span:
                            yield span
                    if (tries := tries + 1) == _MAX_TRIES:
                        return
            position = max(position, anchor.start() + 1)

    def readings(self, start: int, alone: int, tense: int, *, sure: bool) -> list[tuple[Span | None, int]]:
        """The range at `start` or else the phrase at `alone`, with the day first and with the month first."""
        orders = (False, True) if _DAY_AND_MONTH.search(self.lower, start, start + _REACH) else (False,)
        calendars = [Calendar(self.now, tense, month_first) for month_first in orders]
        ranges: list[tuple[Span | None, int]] = [
            found for calendar in calendars if (found := self.range_at(start, calendar, sure=sure))
        ]
        return ranges or [self.phrase_at(alone, calendar, sure=sure) for calendar in calendars]

    def _tense(self, position: int) -> int:
        before = _SENTENCE_END.split(self.lower[max(0, position - _SENTENCE_REACH) : position])[-1]
        after = _SENTENCE_END.split(self.lower[position : position + _SENTENCE_REACH], maxsplit=1)[0]
        # The last cue before the date governs it ("I was told that it will open in May"), or else the first after.
        cues = [(m.start(), tense) for tense, cue in ((1, _FUTURE), (-1, _PAST)) for m in cue.finditer(before + after)]
        earlier = [cue for cue in cues if cue[0] < len(before)]
        tense = max(earlier)[1] if earlier else min(cues, default=(0, 0))[1]
        # "What did I plan in May?" asks about the past, whatever follows the "did".
        return -1 if re.search(r"\b(?:did|since)\b", before) else tense

    def phrase_at(self, start: int, calendar: Calendar, *, sure: bool) -> tuple[Span | None, int]:
        """The phrase that starts here, and where it ends. A date that doesn't exist is passed over whole."""
        for pattern, meaning in (*RULES, *CJK_RULES):
            if match := pattern.match(self.lower, start):
                try:
                    span = meaning(Phrase(match, self.text, calendar, sure))
                except (ValueError, OverflowError, IndexError):
                    return None, match.end()
                if span:
                    return span, match.end()
        return None, start

    def range_at(self, start: int, calendar: Calendar, *, sure: bool = False) -> tuple[Span, int] | None:
        """A range ("between X and Y", "X - Y") with X at `start`. An end with no year takes it from the other."""
        opener = self.lower[max(0, start - 8) : start]
        between = opener == "between "
        opened = sure or between or opener.endswith(("from ", "从"))
        first, middle = self.phrase_at(start, calendar, sure=opened)
        joined = _JOINED.match(self.lower, middle)
        if not first or not joined or (joined[1] == "and") != between or (joined[1] == "to" and not opened):
            return None  # with no "from", "X to Y" may be a change of date
        last, end = self.phrase_at(joined.end(), calendar, sure=True)
        if last and last.floating:
            last = self.phrase_at(joined.end(), replace(calendar, now=first.start, tense=1), sure=True)[0]
        elif last and first.floating:
            first = self.phrase_at(start, replace(calendar, now=last.end - datetime.resolution, tense=-1), sure=True)[0]
        if not first or not last or (not sure and is_quantity(self.lower, start, end) and end - joined.end() == 4):
            return None
        if first.start >= last.end and not sure:
            return None
        return Span(first.start, last.end, first.relative or last.relative), end


def parse_range(value: object, now: datetime) -> tuple[datetime, datetime]:
    """A `time_range` as a half-open pair of aware times, with EARLIEST or LATEST for an open end.

    It is words, a date, or a pair. An end that names a day or a month includes all of it.
    """
    if isinstance(value, tuple | list) and len(value) == 2:
        start = EARLIEST if value[0] is None else _bounds(value[0], now, value)[0]
        last, end = (LATEST, LATEST) if value[1] is None else _bounds(value[1], now, value)
        if last < end == start:  # the second names the day before the first
            end = last
    elif isinstance(value, str):
        start, end = _worded(value, now)
    elif isinstance(value, date) and not isinstance(value, datetime):
        start, end = _bounds(value, now, value)
    else:
        raise InputError(f"time_range={value!r:.200} is not a range of time. {_EXAMPLES}")
    if start.astimezone(UTC) > end.astimezone(UTC):
        raise InputError(f"time_range={value!r:.200} ends before it starts. Put the earlier time first. {_EXAMPLES}")
    return start, end


def _worded(value: str, now: datetime) -> tuple[datetime, datetime]:
    words = " ".join(value.split()).rstrip(".")
    if found := _whole(words, now):
        return found
    side = _SIDE.match(_lowered(words))
    start, end = _bounds(words[side.end() :] if side else words, now, value)
    match side[1] if side else "":
        case "since" | "from":
            return start, LATEST
        case "after":
            return end, LATEST
        case "before":
            return EARLIEST, start
        case "until" | "till" | "through" | "up to":
            return EARLIEST, end
    if start == end:
        raise InputError(f"time_range={value!r:.200} is one instant, not a range of time. {_EXAMPLES}")
    return start, end


def _whole(words: str, now: datetime) -> tuple[datetime, datetime] | None:
    """The bounds of `words`, if all of it is one phrase or one range."""
    lower = _lowered(words)
    if re.search(r"\dt\d", lower):
        return None  # a time of day is exact, and must not be widened to its day
    opener = re.match(r"between |from |从", lower)
    start = opener.end() if opener else 0
    readings = _Reader(words, lower, now).readings(start, start if lower.startswith("between ") else 0, 0, sure=True)
    spans = {span for span, end in readings if span and end == len(lower)}
    if len(spans) != 1:
        return None  # 5/8/2023 is two days, and no one range
    [span] = spans
    if span.start >= span.end:
        return span.start, span.end - datetime.resolution  # reversed, which the caller reports
    period = _period(span, now.tzinfo)
    return (period.start, period.end) if period else None


def _bounds(value: object, now: datetime, given: object) -> tuple[datetime, datetime]:
    """Where one end of a range starts and ends. The two are equal for an instant."""
    if isinstance(value, date) and not isinstance(value, datetime):
        value = value.isoformat()
    if isinstance(value, str) and (found := _whole(value.strip(), now)):
        return found
    problem = f"time_range={given!r:.200} was not understood. {_EXAMPLES}"
    if not isinstance(value, datetime | str | int | float):
        raise InputError(problem)
    try:
        moment = instant(value, now.tzinfo or UTC, "time_range").astimezone(now.tzinfo)
    except InputError as error:
        raise InputError(problem) from error
    return moment, moment
