"""Time zones and instants. The store keeps instants as whole microseconds since 1970, in UTC."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from biomem._arguments import shown
from biomem._errors import InputError, SettingsError

When = datetime | date | str | int | float
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def zone(name: str | tzinfo) -> tzinfo:
    """The time zone with this IANA name."""
    if isinstance(name, tzinfo):
        return name
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, AttributeError) as error:
        raise SettingsError(f"Unknown time zone {name!r}. Use an IANA name, such as 'Europe/Oslo'.") from error


def instant(value: When, local: tzinfo, what: str = "at") -> datetime:
    """An aware time from a datetime, a date, a written date or Unix seconds. One with no zone is in `local`."""
    try:
        if isinstance(value, str):
            value = _parse(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            value = _EPOCH + timedelta(seconds=value)
        elif isinstance(value, date) and not isinstance(value, datetime):
            value = datetime.combine(value, time())
        if not isinstance(value, datetime):
            raise ValueError(f"it is a {type(value).__name__}")
        if not 100 <= value.year <= 9000:
            raise ValueError("the year must be from 100 to 9000")
        return (value if value.utcoffset() is not None else value.replace(tzinfo=local)).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        advice = "Give a datetime, '2024-03-02T09:30' or Unix seconds."
        raise InputError(f"{what}={shown(value)} is not a time ({error!s:.120}). {advice}") from error


def _parse(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        # dateutil fills missing parts from its default, so two defaults show whether the date was whole.
        defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)  # noqa: DTZ001
        first, second = (parser.parse(text[:100], default=default, tzinfos=_offset) for default in defaults)
        if first != second:
            raise ValueError("it lacks a day, month or year") from None
        return first


def _offset(name: str | None, seconds: int | None) -> int | None:
    """Left to itself, dateutil reads "CST" by this machine's zone, or ignores it."""
    if name and seconds is None:
        raise ValueError(f"the zone {name} is ambiguous, so write its offset, such as -05:00")
    return seconds


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)
