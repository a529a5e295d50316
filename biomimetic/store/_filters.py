"""`where` and `time_range`, as a mask over an index's rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from biomem._arguments import shown
from biomem._errors import InputError
from biomem.store._arrays import Array
from biomem.store._index import UNDATED, MemoryIndex
from biomem.text._dates import parse_range
from biomem.text._time import to_micros

_CODED = ("session", "role", "name", "type")
_LABELS = ("source", "title", "tags")
_SCALAR = (str, int, float, bool, type(None))


@dataclass(frozen=True)
class Filter:
    """Each field with the values that it may have, and a half-open span of time."""

    fields: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    span: tuple[int, int] | None = None

    @classmethod
    def of(cls, where: Mapping[str, Any] | None, time_range: object, now: datetime) -> Filter:
        if where is not None and not isinstance(where, Mapping):
            raise InputError(f"where must be a dict such as {{'session': 's1'}}, not {type(where).__name__}.")
        flat = dict(where or {})
        if isinstance(flat.get("metadata"), Mapping):
            flat |= {f"metadata.{key}": value for key, value in flat.pop("metadata").items()}
        fields = []
        for field, wanted in flat.items():
            values = tuple(wanted) if isinstance(wanted, list | tuple | set | frozenset) else (wanted,)
            if not isinstance(field, str) or not all(isinstance(value, _SCALAR) for value in values):
                raise InputError(f"where[{field!r}] is {shown(wanted)}. Give a value, or a list of allowed values.")
            if field in ("at", "text"):
                raise InputError(f"where can't match {field!r}. Use time_range= for times, and the query for text.")
            if field in (*_CODED, *_LABELS, "id") and not all(isinstance(value, str | None) for value in values):
                raise InputError(f"where[{field!r}] is {shown(wanted)}. Give a string, or a list of strings.")
            fields.append((field, values))
        if time_range is None:
            return cls(tuple(fields))
        start, end = parse_range(time_range, now)
        return cls(tuple(fields), (to_micros(start), to_micros(end)))

    def __bool__(self) -> bool:
        return bool(self.fields or self.span)

    def narrow(self, index: MemoryIndex, among: Array, *, by_storing: bool = False) -> Array:
        """A new mask: the rows of `among` that match. With `by_storing`, an undated row has the time it was stored."""
        mask = among.copy()
        if self.span:
            at = (
                np.where(index.rows.at == UNDATED, index.rows.stored_at, index.rows.at) if by_storing else index.rows.at
            )
            mask &= (at >= self.span[0]) & (at < self.span[1]) & (at != UNDATED)
        for field, values in self.fields:
            if field in _CODED:
                mask &= np.isin(
                    getattr(index.rows, field), [index.codes[value] for value in values if value in index.codes]
                )
                continue
            if field == "id":
                rows = [index.by_id[value] for value in values if value in index.by_id]
            else:
                possible = np.flatnonzero(mask).tolist() if None in values else index.labels
                rows = [row for row in possible if _has(index.labels.get(row, {}), field, values)]
            matched = np.zeros_like(mask)
            matched[rows] = True
            mask &= matched
        return mask


def _has(labels: dict[str, Any], field: str, values: tuple[Any, ...]) -> bool:
    """Any other field is a key of the metadata. A list matches if one of its entries does."""
    found = labels.get(field) if field in _LABELS else labels.get("metadata", {}).get(field.removeprefix("metadata."))
    entries = found if isinstance(found, list) else [found]
    # To Python True equals 1, and to JSON it doesn't.
    return any(
        entry == value and (type(entry) is bool) == (type(value) is bool) for entry in entries for value in values
    )
