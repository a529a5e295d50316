"""Checks of the caller's arguments, and the limits on their size."""

from __future__ import annotations

import json
import math
import numbers
from collections.abc import Iterable, Mapping, Sized
from itertools import islice
from typing import Any, TypeVar

from biomem._errors import InputError, LimitError

T = TypeVar("T")
MAX_TEXT_CHARS = 5_000_000
MAX_MESSAGE_CHARS = 50_000_000
MAX_QUERY_CHARS = 1_000_000
MAX_NAME_CHARS = 512
MAX_SOURCE_CHARS = 4096
MAX_METADATA_CHARS = 1_000_000
MAX_METADATA_DEPTH = 32
# Python refuses to write a number of more than 4,300 digits.
MAX_NUMBER_BITS = 14_000
MAX_TAGS = 256
MAX_BATCH = 200_000


def shown(value: object) -> str:
    """A value as an error quotes it. `repr` itself fails on a huge number or a deep list."""
    try:
        return f"{value!r:.60}"
    except (ValueError, RecursionError):
        return f"a huge {type(value).__name__}"


def within(what: str, size: int, limit: int, unit: str = "characters") -> None:
    if size > limit:
        raise LimitError(f"{what} has {size:,} {unit}, and the limit is {limit:,}. Split it or shorten it.")


def listed(what: str, values: Iterable[T], limit: int) -> list[T]:
    """An endless generator is refused too, since no more than the limit is read."""
    if isinstance(values, Sized):
        within(what, len(values), limit, "entries")
    entries = list(islice(values, limit + 1))
    within(what, len(entries), limit, "entries or more")
    return entries


def string(what: str, value: object, limit: int, *, empty: bool = False) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}.")
    within(what, len(value), limit)
    if not empty and (not value or value.isspace()):
        raise InputError(f"{what} is empty. Give it some text.")
    return value


def name(what: str, value: object) -> str:
    """A user, session, id or speaker. Names are compared exactly."""
    return string(what, value, MAX_NAME_CHARS)


def query(value: object) -> str:
    return string("query", value, MAX_QUERY_CHARS, empty=True)


def whole(what: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{what}={shown(value)} won't work. Give a whole number, {least} or more.")
    within(what, int(value).bit_length(), 63, "bits")
    return int(value)


def share(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= value <= 1:  # type: ignore[operator]
        raise InputError(f"{what}={shown(value)} won't work. Give a number from 0 to 1.")
    return float(value)


def names(what: str, values: object) -> tuple[str, ...]:
    """Tags or the like. One string is one of them, never its letters."""
    if isinstance(values, str):
        values = (values,)
    if not isinstance(values, Iterable) or isinstance(values, Mapping):
        raise InputError(f"{what} must be a list of strings, not {type(values).__name__}.")
    checked = tuple(dict.fromkeys(name(f"Each of {what}", value) for value in listed(what, values, MAX_BATCH)))
    within(what, len(checked), MAX_TAGS, "entries")
    return checked


def metadata(value: object) -> dict[str, Any]:
    """A copy that JSON gives back unchanged."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"metadata must be a dict, not {type(value).__name__}.")
    copy: dict[str, Any] = _plain(value, "metadata", 1)
    within("metadata", len(json.dumps(copy, ensure_ascii=False)), MAX_METADATA_CHARS)
    for key in ("importance", "prediction_error"):
        if key in copy:
            share(f"metadata[{key!r}]", copy[key])
    return copy


def _plain(value: object, path: str, depth: int) -> Any:
    within("metadata", depth, MAX_METADATA_DEPTH, "levels or more")
    if isinstance(value, Mapping):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise InputError(f"{path} has the key {odd[0]!r}. Keys must be strings.")
        return {key: _plain(inner, f"{path}[{key!r}]", depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, f"{path}[{i}]", depth + 1) for i, inner in enumerate(value)]
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, numbers.Integral):
        within(f"The number in {path}", int(value).bit_length(), MAX_NUMBER_BITS, "bits")
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    raise InputError(f"{path} is {shown(value)}. Use strings, finite numbers, booleans, None, lists and dicts.")
