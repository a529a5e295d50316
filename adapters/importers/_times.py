"""Times as exports and people write them. An ambiguous one is an error, never a guess."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, tzinfo

from dateutil import parser

from biomem._errors import InputError
from biomem.text._time import instant

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE]\+?\d+)?")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{6})?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_IDEOGRAPHS = re.compile(r"(\d{4}) ?[年년] ?(\d{1,2}) ?[月월] ?(\d{1,2}) ?[日일]")
# JavaScript writes "GMT+0200 (Central European Summer Time)". dateutil would read that sign the other way round.
_PREFIXED_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)|\s*\([^()]*\)$|\[[\w/+-]+\]$")
# Only the abbreviations that have one meaning: CST, IST and BST have several.
_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
_HOURS |= {"EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_LATEST_SECONDS = 1e11  # The year 5138, so a greater number counts milliseconds or finer.
_EARLIEST_SECONDS = 1e8  # 1973. A smaller number is a spreadsheet's day, a duration or a counter.
_MONTHS = 12


class Times:
    """Reads one file's times. `day_first` settles 01/02/2024 where the file's other dates don't."""

    def __init__(self, local: tzinfo, day_first: bool | None, values: Iterable[object] = ()) -> None:
        self._local, self._day_first = local, day_first
        dates = (_YEAR_LAST.search(value) for value in values if isinstance(value, str))
        orders = {int(d[1]) > _MONTHS for d in dates if d and max(int(d[1]), int(d[3])) > _MONTHS}
        if day_first is None and len(orders) == 1:
            self._day_first = orders.pop()

    def read(self, value: object) -> datetime | None:
        """None where there is no time."""
        if isinstance(value, str):
            value = " ".join(value.split())
            if _NUMBER.fullmatch(value) and not _COMPACT.fullmatch(value):
                value = float(value)
        if value is None or value in ("", 0):
            return None
        try:
            if isinstance(value, str):
                return instant(self._written(value), self._local)
            if isinstance(value, int | float) and value >= _EARLIEST_SECONDS:
                return instant(next(s for s in (value / 1000**k for k in range(4)) if s < _LATEST_SECONDS), self._local)
            raise ValueError("not Unix time")
        except _AmbiguousError:
            raise
        except (ValueError, OverflowError, StopIteration) as error:
            raise InputError(f"{value!r:.60} is not a time. Write it like 2024-03-02T09:30:00+01:00.") from error

    def _written(self, text: str) -> datetime:
        text = _PREFIXED_OFFSET.sub("", _IDEOGRAPHS.sub(r"\1-\2-\3 ", text[:100]))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            text = _YEAR_LAST.sub(self._year_first, text)
        # dateutil fills missing parts from its default, so two defaults show whether the date was whole.
        defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
        first, second = (parser.parse(text, default=default, tzinfos=_offset) for default in defaults)
        if first != second:
            raise ValueError("it lacks a day, month or year")
        return first

    def _year_first(self, date: re.Match[str]) -> str:
        first, second, year = int(date[1]), int(date[3]), date[4] if len(date[4]) == 4 else f"20{date[4]}"
        day_first = first > _MONTHS if max(first, second) > _MONTHS or first == second else self._day_first
        if day_first is None and date[2] != ".":  # Wherever dates have dots, the day comes first.
            raise _AmbiguousError(f"{date[0]!r} could be day or month first. Give --day-first or --month-first.")
        month, day = (first, second) if day_first is False else (second, first)
        return f"{year}-{month:02}-{day:02}"


class _AmbiguousError(InputError):
    """A time that has more than one reading."""


def _offset(name: str | None, seconds: int | None) -> int | None:
    if seconds is not None or name is None:
        return seconds
    if name not in _HOURS:
        raise _AmbiguousError(f"The time zone {name!r} is unknown or has several meanings. Write it like +01:00.")
    return 3600 * _HOURS[name]
