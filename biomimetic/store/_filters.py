"""`where` and `time_range`, as a mask over an index's rows."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from biomem import _arguments
from biomem._arguments import shown
from biomem._errors import InputError
from biomem.store._arrays import Array
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import Form
from biomem.text._dates import parse_range
from biomem.text._time import to_micros

_CODED = ("session", "role", "name", "type")
_LABELS = ("source", "title", "tags")
_LISTS = (list, tuple, set, frozenset)
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
# A list matches if one of its entries does, so Chroma's `$contains` is `$eq`.
_OF_ONE = {"$eq": "$in", "$contains": "$in", "$ne": "$nin", "$not_contains": "$nin"}
_KINDS = {str: "text", int: "number", float: "number", bool: "boolean", type(None): "null"}


class Clause(NamedTuple):
    """`operator` is "$in", "$nin" or an order. Each value has its kind, since to Python True equals 1."""

    field: str
    operator: str
    values: frozenset[tuple[str | None, Any]]

    @classmethod
    def among(cls, field: str, values: Any, operator: str = "$in") -> Clause:
        return cls(field, operator, frozenset((_kind(value), value) for value in values))

    @property
    def listed(self) -> list[Any]:
        return [value for _, value in self.values]

    def names(self, found: Any) -> bool:
        """Whether a field's value, or an entry of it, is one of those listed, or within the bound."""
        entries = [(kind, entry) for entry in (found if isinstance(found, list) else [found]) if (kind := _kind(entry))]
        if self.operator not in _ORDERS:
            return not self.values.isdisjoint(entries)
        [(wanted, bound)] = self.values
        return any(kind == wanted and _ORDERS[self.operator](entry, bound) for kind, entry in entries)


@dataclass(frozen=True)
class Filter:
    """A record must meet every clause, one filter of each choice, and lie in a half-open span of time."""

    clauses: tuple[Clause, ...] = ()
    choices: tuple[tuple[Filter, ...], ...] = ()
    span: tuple[int, int] | None = None

    @classmethod
    def of(cls, where: Mapping[str, Any] | None, time_range: object, now: datetime) -> Filter:
        parsed = cls() if where is None else _parse(where, 1)
        if time_range is None:
            return parsed
        start, end = parse_range(time_range, now)
        return cls(parsed.clauses, parsed.choices, (to_micros(start), to_micros(end)))

    def __bool__(self) -> bool:
        return bool(self.clauses or self.choices or self.span)

    def __and__(self, other: Filter) -> Filter:
        """At most one of the two has a span."""
        return Filter(self.clauses + other.clauses, self.choices + other.choices, self.span or other.span)

    @property
    def fields(self) -> list[str]:
        return [clause.field for clause in self.all_clauses()]

    def all_clauses(self) -> Iterator[Clause]:
        yield from self.clauses
        yield from (clause for choice in self.choices for option in choice for clause in option.all_clauses())

    def narrow(self, index: MemoryIndex, among: Array, *, by_storing: bool = False) -> Array:
        """A new mask: the rows of `among` that match. With `by_storing`, an undated row has the time it was stored."""
        mask = among.copy()
        if self.span:
            at = (
                np.where(index.rows.at == UNDATED, index.rows.stored_at, index.rows.at) if by_storing else index.rows.at
            )
            mask &= (at >= self.span[0]) & (at < self.span[1]) & (at != UNDATED)
        for clause in self.clauses:
            named = _named(index, clause)
            mask &= ~with_summaries(index, named) if clause.operator == "$nin" else named
        for choice in self.choices:
            mask = np.logical_or.reduce([option.narrow(index, mask) for option in choice])
        return mask


def _kind(value: object) -> str | None:
    return _KINDS.get(type(value)) or next((name for kind, name in _KINDS.items() if isinstance(value, kind)), None)


def _parse(where: object, depth: int) -> Filter:
    if not isinstance(where, Mapping):
        raise InputError(f"where must be a dict such as {{'session': 's1'}}, not {type(where).__name__}.")
    _arguments.within("where", depth, _arguments.MAX_METADATA_DEPTH, "levels or more")
    flat, clauses, choices = dict(where), list[Clause](), list[tuple[Filter, ...]]()
    if isinstance(flat.get("metadata"), Mapping):
        flat |= {f"metadata.{key}": value for key, value in flat.pop("metadata").items()}
    for field, wanted in flat.items():
        if field in ("$and", "$or"):
            # An empty one would match everything, which a forget would then erase.
            parts = [_parse(part, depth + 1) for part in wanted] if isinstance(wanted, list | tuple) else []
            if not parts or not all(parts):
                raise InputError(f"where[{field!r}] is {shown(wanted)}. Give a list of filters, none of them empty.")
            choices += [tuple(parts)] if field == "$or" else [choice for part in parts for choice in part.choices]
            clauses += [clause for part in parts for clause in part.clauses if field == "$and"]
        elif not isinstance(field, str) or field.startswith("$"):
            raise InputError(f"where has the key {shown(field)}. Use a field's name, '$and' or '$or'.")
        elif field in ("at", "text"):
            raise InputError(f"where can't match {field!r}. Use time_range= for times, and the query for text.")
        elif isinstance(wanted, Mapping) and wanted:
            clauses += [_clause(field, sign, value) for sign, value in wanted.items()]
        else:
            clauses.append(_clause(field, "$in" if isinstance(wanted, _LISTS) else "$eq", wanted))
    return Filter(tuple(clauses), tuple(choices))


def _clause(field: str, sign: str, value: Any) -> Clause:
    if sign not in (known := [*_OF_ONE, "$in", "$nin", *_ORDERS]):
        raise InputError(f"where[{field!r}] has the operator {shown(sign)}. Use one of {', '.join(known)}.")
    is_listed, is_own = sign in ("$in", "$nin"), field in (*_CODED, *_LABELS, "id")
    kinds = {"text"} if is_own else {"text", "number"} if sign in _ORDERS else {"text", "number", "boolean"}
    kinds |= set() if sign in _ORDERS else {"null"}
    values = value if isinstance(value, _LISTS) else [value]
    if isinstance(value, _LISTS) != is_listed or not all(_kind(each) in kinds and each == each for each in values):
        wanted = "a string" if is_own else "a number or a string" if sign in _ORDERS else "a value"
        advice = f"a list, each of whose entries is {wanted}" if is_listed else wanted
        raise InputError(f"where[{field!r}] is {shown(value)} for {sign}. Give {advice}.")
    return Clause.among(field, values, _OF_ONE.get(sign, sign))


def _named(index: MemoryIndex, clause: Clause) -> Array:
    """Any field that isn't biomem's own is a key of the metadata."""
    field = clause.field
    if field in _CODED:
        table = np.array([clause.names(index.aliases.get(string, string)) for string in index.strings])
        coded: Array = table[getattr(index.rows, field)]
        return coded
    mask = np.full(index.size, field != "id" and clause.names(None))
    if field == "id" and clause.operator not in _ORDERS:
        mask[index.rows_with(clause.listed)] = True
    elif field == "id":
        mask[:] = [clause.names(record_id) for record_id in index.ids]
    else:
        key = field.removeprefix("metadata.")
        found = (
            own.get(field) if field in _LABELS else own.get("metadata", {}).get(key) for own in index.labels.values()
        )
        mask[list(index.labels)] = list(map(clause.names, found))
    return mask


def with_summaries(index: MemoryIndex, mask: Array) -> Array:
    """A summary has none of its sources' labels, and must not bring in what a filter leaves out."""
    for row in np.flatnonzero(index.rows.form == Form.DERIVED).tolist():
        mask[row] |= any(mask[index.by_seq[seq]] for seq, _ in index.links.get(row, ()) if seq in index.by_seq)
    return mask
