"""The one rule by which every adapter and tool decides whose memory a call is about."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import Any, TypeVar

from biomem._errors import InputError, SettingsError
from biomem._memory import Memory
from biomem.adapters.shared._core import Core, Reach

__all__ = ["LEFT_OUT", "Reach", "as_name", "check_options", "resolve_user", "signed_in"]
T = TypeVar("T")


def resolve_user(
    memory: Memory,
    claims: Mapping[str, object],
    *,
    thread: str | None,
    how: str,
    reach: Reach = Reach(),  # noqa: B008
    may_share: bool = False,
) -> Memory:
    """The view for one call.

    Args:
        memory: the adapter's. A user that it was explicitly given is one more claim.
        claims: each place where a user can be named, with what it says now, or None.
        thread: the conversation, to which memory is private if no user is named.
        how: the adapter's own advice on giving a user or a thread.
        reach: this run's scope, libraries, filter and access, beside those of `memory`.
        may_share: the adapter stores nothing that is said, so `memory` may be a library, whoever the user is.
    """
    check_options(memory, None, may_share=may_share)
    core, named = Core(memory), {place: as_name(place, user) for place, user in claims.items() if user is not None}
    reach = core.narrowed(reach)
    if core.is_named:
        if core.user is None:  # A library is the same in every scope.
            return core.with_reach(reach._replace(scope=None) if core.kind == "library" else reach)
        named["the user of memory="] = core.user
    if len(set(named.values())) > 1:
        listed = " and ".join(f"{place} is {user!r}" for place, user in named.items())
        raise InputError(f"This call names two users: {listed}. Give one, or make them agree.")
    if named:
        return core.other("user", next(iter(named.values())), reach)
    if thread is None:
        alone = (
            " To read one library and no user's memory, give memory=memory.library(name)."
            if may_share and reach.libraries
            else ""
        )
        raise InputError(f"biomem doesn't know whose memory this is. {how}{alone}")
    return core.other("thread", thread, reach)


def check_options(memory: Memory, user: object, *, may_share: bool) -> None:
    """Raise when an adapter is made, if every call of it would."""
    if (core := Core(memory)).kind == "library" and not may_share:
        raise SettingsError(
            "memory= is a library, in which every user would recall what the others say. "
            f"Give the store itself, and libraries=[{core.name!r}]."
        )
    if isinstance(user, str):
        resolve_user(memory, {"user=": user}, thread=None, how="", may_share=may_share)


def as_name(place: str, value: object) -> str:
    """Apps often keep a user's or a thread's id as a number or a UUID."""
    if isinstance(value, bool) or not isinstance(value, str | int | uuid.UUID):
        raise InputError(f"{place} is a {type(value).__name__}. Give a string.")
    return str(value)


class _LeftOut:
    def __repr__(self) -> str:
        return "LEFT_OUT"

    def __reduce__(self) -> str:
        return "LEFT_OUT"


LEFT_OUT: Any = _LeftOut()


def signed_in(place: str, user: T) -> T | None:
    """None if it was left out. Everybody whose login failed would share one memory, so None itself is refused."""
    if user is None:
        raise InputError(f"{place} is None, as after a failed login. Give the user's name, or leave it out.")
    return None if user is LEFT_OUT else user
