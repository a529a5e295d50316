"""The meaning of a LangGraph store's filters and namespace patterns."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langgraph.store.base import ListNamespacesOp, MatchCondition

from biomem._errors import InputError

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)


def check_filter(wanted: Any, *, of_field: bool = False) -> None:
    """Refuse what `matches` can't read, whether or not an item would get that far."""
    if isinstance(wanted, list | tuple):
        for entry in wanted:
            check_filter(entry, of_field=True)
    elif isinstance(wanted, Mapping) and any(str(key).startswith("$") for key in wanted):
        if odd := [key for key in wanted if (key not in _OPERATORS if of_field else str(key).startswith("$"))]:
            raise InputError(
                f"A filter has the operator {odd[0]!r}. Give each field a value, or one of {', '.join(_OPERATORS)}."
            )
    elif isinstance(wanted, Mapping):
        check_filter(list(wanted.values()))


def matches(value: Any, wanted: Any) -> bool:
    """A dict matches in the keys that it names, and a list entry by entry."""
    if isinstance(wanted, Mapping):
        if any(str(key).startswith("$") for key in wanted):
            return all(_holds(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, Mapping) and all(matches(value.get(key), inner) for key, inner in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(matches, value, wanted))
    return bool(value == wanted)


def _holds(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    try:
        return _ORDERINGS[name](float(value), float(operand))
    except (TypeError, ValueError):  # Such as ISO dates. An item that lacks the field doesn't match.
        return isinstance(value, str) and isinstance(operand, str) and _ORDERINGS[name](value, operand)


def namespaces(known: Iterable[tuple[str, ...]], op: ListNamespacesOp) -> list[tuple[str, ...]]:
    fitting = (name for name in known if all(_fits(name, condition) for condition in op.match_conditions or ()))
    return sorted({name[: op.max_depth] for name in fitting})[op.offset : op.offset + op.limit]


def _fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise InputError(f"match_type={condition.match_type!r} won't work. Give 'prefix' or 'suffix'.")
    spare = len(namespace) - len(condition.path)
    part = namespace[spare:] if condition.match_type == "suffix" else namespace
    return spare >= 0 and all(wanted in ("*", label) for label, wanted in zip(part, condition.path, strict=False))
