"""The `scope`, `libraries`, `where` and `access` that a run asks for. It can only narrow an adapter's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from llama_index.core.workflow import Context

from biomem import _arguments
from biomem._errors import InputError
from biomem._memory import Memory
from biomem.adapters.llamaindex._listeners import enclosing_contexts
from biomem.adapters.llamaindex._run import Notes, step_context
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._users import LEFT_OUT, Reach, as_name, resolve_user

Libraries = Iterable[str] | Callable[[], Iterable[str]]
Filter = Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None
Access = str | Callable[[], str] | None

_INSTEAD = {"scope": "a scope's name", "libraries": "a list", "where": "a filter, or {}", "access": "'full', say"}


class Asked(NamedTuple):
    option: str
    place: str
    value: Any


async def asked_by_runs(*, own_agent: bool = True) -> list[Asked]:
    """What the running workflow asks for, after those that it is part of.

    That is each one's store keys, and the limits of its agent's memory, which for the innermost takes `own_agent`.
    """
    asked: list[Asked] = []
    for context in enclosing_contexts():
        stored = {key: await context.store.get(key, default=LEFT_OUT) for key in Reach._fields}
        asked += [Asked(key, f"{key} in the Context", value) for key, value in stored.items() if value is not LEFT_OUT]
        if own_agent or context is not step_context():
            asked += await _agents_limits(context)
    return asked


async def _agents_limits(context: Context[Any]) -> list[Asked]:
    reach = ((await Notes.of(context)).reach or Reach())._replace(libraries=None)
    return [Asked(key, f"The agent's {key}", value) for key, value in reach._asdict().items() if value is not None]


def narrowed(memory: Memory, own: Sequence[Asked], asked: Sequence[Asked]) -> Memory:
    """A named memory, with what the adapter's `own` functions gave, and within what its runs have `asked`."""
    has_libraries = bool(Core(memory).libraries) or any(each.option == "libraries" for each in own)
    for each in _given(own, Core(memory).scope):
        memory = _with(memory, each)
    for each in _given(asked, Core(memory).scope):
        if each.option == "libraries":
            memory, has_libraries = _choosing(Core(memory), each.place, each.value, among_own=has_libraries), True
        else:
            memory = _with(memory, each)
    return memory


def _given(asked: Sequence[Asked], scope: str | None) -> list[Asked]:
    scopes = [scope, *(each.value for each in asked if each.option == "scope")]
    has_scope = any(scope not in (None, "*") for scope in scopes)
    return [found(each) for each in asked if not (has_scope and each.option == "scope" and each.value is None)]


def found(asked: Asked) -> Asked:
    """None would lift the limit that a lookup was meant to set."""
    option, place, value = asked
    if value is None:
        raise InputError(f"{place} is None, as after a failed lookup. Give {_INSTEAD[option]}, or leave it out.")
    return Asked(option, place, as_name(place, value)) if option == "scope" else asked


def _with(memory: Memory, asked: Asked) -> Memory:
    return resolve_user(memory, {}, thread=None, how="", reach=Reach(**{asked.option: asked.value}), may_share=True)


def _choosing(core: Core, place: str, libraries: Any, *, among_own: bool) -> Memory:
    names = _arguments.names(place, libraries)
    if among_own and (others := [name for name in names if name not in core.libraries]):
        raise InputError(
            f"{place} has {others[0]!r}, but this call may read only {core.libraries}. "
            "A run can choose among an adapter's libraries, or name its own if the adapter has none."
        )
    return core.other(core.kind, core.name, core.reach._replace(libraries=names))
