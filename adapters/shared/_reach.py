"""The one rule for a call's `scope`, `libraries`, `where` and `access`: a run can only narrow its adapter's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from biomem import _arguments
from biomem._errors import InputError, LimitError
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


class _Unnamed(tuple[str, ...]):
    __slots__ = ()

    def __reduce__(self) -> str:
        return "UNNAMED"


UNNAMED = _Unnamed()
"""The default of `libraries=`. Unlike any other empty list, it lets a run name its own."""


class Asked(NamedTuple):
    option: str
    place: str
    value: Any
    source: str = ""
    """The part of a run that has it as a key."""


def checked_libraries(libraries: Any) -> Any:
    return libraries if libraries is UNNAMED or callable(libraries) else _arguments.names("libraries", libraries)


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


def narrowed(memory: Memory, reach: Reach, own: Sequence[Asked], asked: Sequence[Asked]) -> Memory:
    """A named memory, with what the `own` functions of an adapter's `reach` gave, and within what runs have `asked`."""
    has_libraries = (
        bool(Core(memory).libraries) or reach.libraries is not UNNAMED or any(e.option == "libraries" for e in own)
    )
    for each in given(own, Core(memory).scope):
        memory = limited(memory, each.option, each.value)
    for each in given(asked, Core(memory).scope):
        with _blaming(each):
            if each.option == "libraries":
                memory, has_libraries = _choosing(Core(memory), each, among_own=has_libraries), True
            else:
                memory = limited(memory, each.option, each.value)
    return memory


def given(asked: Sequence[Asked], scope: str | None = None) -> list[Asked]:
    """None is refused, since it would lift the limit that a lookup was meant to set. `scope` is the one so far."""
    has_scope = any(name not in (None, "*") for name in (scope, *(a.value for a in asked if a.option == "scope")))
    found = []
    for each in asked:
        option, place, value, _ = each
        with _blaming(each):
            if value is not None:
                found.append(each._replace(value=as_name(place, value)) if option == "scope" else each)
            elif not (option == "scope" and has_scope):
                raise InputError(
                    f"{place} is None, as after a failed lookup. Give {_INSTEAD[option]}, or leave it out."
                )
    return found


@contextmanager
def _blaming(asked: Asked) -> Iterator[None]:
    """An application may have a key of the same name, and not know that biomem reads it."""
    try:
        yield
    except (InputError, LimitError) as error:
        if asked.source:
            error.args = (
                f"{error} The value came from the key {asked.option!r} in the run's {asked.source}, "
                "which biomem reads. If that key is your application's own, rename it.",
            )
        raise


def limited(memory: Memory, option: str, value: Any) -> Memory:
    return resolve_user(memory, {}, thread=None, how="", reach=Reach(**{option: value}), may_share=True)


def _choosing(core: Core, asked: Asked, *, among_own: bool) -> Memory:
    names = _arguments.names(asked.place, asked.value)
    if among_own and (others := [name for name in names if name not in core.libraries]):
        raise InputError(
            f"{asked.place} has {others[0]!r}, but this call may read only {core.libraries}. "
            "A run can choose among an adapter's libraries, or name its own if the adapter was given no libraries=."
        )
    return core.with_reach(core.reach._replace(libraries=names))
