"""The one rule for a call's `scope`, `libraries`, `where` and `access`: a run can only narrow its adapter's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from biomem import _arguments
from biomem._errors import InputError
from biomem._memory import Memory
from biomem.adapters.shared._core import Core, Reach
from biomem.adapters.shared._users import as_name, resolve_user

Scope = str | Callable[..., str] | None
Libraries = Iterable[str] | Callable[..., Iterable[str]]
Filter = Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None
Access = str | Callable[..., str] | None

_INSTEAD = {
    "scope": "a scope's name",
    "libraries": "a list",
    "where": "a filter, or {}",
    "access": "'full', 'read' or 'none'",
}


class Asked(NamedTuple):
    option: str
    place: str
    value: Any


def fixed(reach: Reach) -> Reach:
    """The options that an adapter was given as values, not as functions."""
    return Reach(**{option: value for option, value in reach._asdict().items() if not callable(value)})


def returned(reach: Reach, call: Callable[[Any], Any]) -> list[Asked]:
    """What the others give now."""
    functions = ((option, value) for option, value in reach._asdict().items() if callable(value))
    return [Asked(option, f"What {option}= returned", call(function)) for option, function in functions]


def check_reach(memory: Memory, reach: Reach) -> None:
    """Refuse a wrong value when an adapter is made, and not at its first run."""
    Core(memory).other("thread", "any", Core(memory).narrowed(fixed(reach)))


def narrowed(memory: Memory, own: Sequence[Asked], asked: Sequence[Asked]) -> Memory:
    """A named memory, with what the adapter's `own` functions gave, and within what its runs have `asked`."""
    has_libraries = bool(Core(memory).libraries) or any(each.option == "libraries" for each in own)
    for each in given(own, Core(memory).scope):
        memory = limited(memory, each.option, each.value)
    for each in given(asked, Core(memory).scope):
        if each.option == "libraries":
            memory, has_libraries = _choosing(Core(memory), each, among_own=has_libraries), True
        else:
            memory = limited(memory, each.option, each.value)
    return memory


def given(asked: Sequence[Asked], scope: str | None = None) -> list[Asked]:
    """None is refused, since it would lift the limit that a lookup was meant to set. `scope` is the one so far."""
    has_scope = any(name not in (None, "*") for name in (scope, *(a.value for a in asked if a.option == "scope")))
    for option, place, value in asked:
        if value is None and not (option == "scope" and has_scope):
            raise InputError(f"{place} is None, as after a failed lookup. Give {_INSTEAD[option]}, or leave it out.")
    named = (each for each in asked if each.value is not None)
    return [each._replace(value=as_name(each.place, each.value)) if each.option == "scope" else each for each in named]


def limited(memory: Memory, option: str, value: Any) -> Memory:
    return resolve_user(memory, {}, thread=None, how="", reach=Reach(**{option: value}), may_share=True)


def _choosing(core: Core, asked: Asked, *, among_own: bool) -> Memory:
    names = _arguments.names(asked.place, asked.value)
    if among_own and (others := [name for name in names if name not in core.libraries]):
        raise InputError(
            f"{asked.place} has {others[0]!r}, but this call may read only {core.libraries}. "
            "A run can choose among an adapter's libraries, or name its own if the adapter has none."
        )
    return core.other(core.kind, core.name, core.reach._replace(libraries=names))
