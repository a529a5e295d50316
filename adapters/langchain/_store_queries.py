"""The meaning of a LangGraph store's filters and namespace patterns."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from langgraph.store.base import ListNamespacesOp, MatchCondition

from biomem._errors import InputError
from biomem.adapters.shared._core import Filter

Test = Callable[[Any], bool]
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def matcher(wanted: Any, field: str | None = None) -> Test:
    """A dict matches in the keys that it names, and a list entry by entry. A wrong filter is refused at once."""
    if isinstance(wanted, Mapping):
        tests = [_condition(key, inner, field) for key, inner in wanted.items()]
        return lambda value: all(test(value) for test in tests) if tests else isinstance(value, Mapping)
    if isinstance(wanted, list | tuple):
        tests = [matcher(entry, field) for entry in wanted]
        return lambda value: (
            isinstance(value, list) and len(value) == len(tests) and all(map(operator.call, tests, value))
        )
    return lambda value: bool(value == wanted)


def _condition(key: object, wanted: Any, field: str | None) -> Test:
    if key in ("$and", "$or"):
        if not isinstance(wanted, list | tuple) or not wanted or not all(isinstance(w, Mapping) and w for w in wanted):
            raise InputError(f"A filter has {wanted!r:.60} for {key}. Give a list of filters, none of them empty.")
        tests, combine = [matcher(each, field) for each in wanted], all if key == "$and" else any
        return lambda value: combine(test(value) for test in tests)
    if not str(key).startswith("$"):
        test = matcher(wanted, str(key))
        return lambda value: isinstance(value, Mapping) and test(value.get(key))
    if field is None:
        raise InputError(f"A filter has the key {key!r}. Use a field's name, '$and' or '$or'.")
    return _operator(field, str(key), wanted)


def _operator(field: str, sign: str, operand: Any) -> Test:
    """As in `where`, and beyond that as in LangGraph, which compares whole lists and reads numbers in strings."""
    if sign in ("$eq", "$ne") and isinstance(operand, list | Mapping):
        return lambda value: bool(value == operand) == (sign == "$eq")
    try:
        [clause] = Filter.of({f"metadata.{field}": {sign: operand}}, None, datetime.now(UTC)).clauses
    except InputError as error:
        raise InputError(str(error).replace("where['metadata.", "filter['")) from error

    def test(value: Any) -> bool:
        if sign in _ORDERINGS:
            with suppress(TypeError, ValueError):  # They aren't both numbers.
                return bool(_ORDERINGS[sign](float(value), float(operand)))
        return clause.names(value) != (clause.operator == "$nin")

    return test


def namespaces(known: Iterable[tuple[str, ...]], op: ListNamespacesOp) -> list[tuple[str, ...]]:
    fitting = (name for name in known if all(_fits(name, condition) for condition in op.match_conditions or ()))
    return sorted({name[: op.max_depth] for name in fitting})[op.offset : op.offset + op.limit]


def _fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise InputError(f"match_type={condition.match_type!r} won't work. Give 'prefix' or 'suffix'.")
    spare = len(namespace) - len(condition.path)
    part = namespace[spare:] if condition.match_type == "suffix" else namespace
    return spare >= 0 and all(wanted in ("*", label) for label, wanted in zip(part, condition.path, strict=False))
