"""The one rule by which every adapter and tool decides whose memory a call is about."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping

from biomem._memory import Memory
from biomem.prompt._errors import InputError, SettingsError


def whose(
    memory: Memory,
    claims: Mapping[str, object],
    *,
    thread: str | None,
    how: str,
    libraries: Iterable[str] = (),
    may_share: bool = False,
) -> Memory:
    """The view for one call.

    Args:
        memory: the adapter's. A user that it was explicitly given is one more claim.
        claims: each place where a user can be named, with what it says now, or None.
        thread: the conversation, to which memory is private if no user is named.
        how: the adapter's own advice on giving a user or a thread.
        libraries: read in addition to those of `memory`.
        may_share: the adapter stores nothing that is said, so `memory` may be a library, whoever the user is.
    """
    check_options(memory, None, may_share=may_share)
    named = {place: as_name(place, user) for place, user in claims.items() if user is not None}
    if memory._named:
        if memory._view.space.kind != "user":
            return memory._as(memory._view.space, libraries)
        named["the user of memory="] = memory._view.space.name
    if len(set(named.values())) > 1:
        listed = " and ".join(f"{place} is {user!r}" for place, user in named.items())
        raise InputError(f"This call names two users: {listed}. Give one, or make them agree.")
    if named:
        return memory._as(memory._space("user", next(iter(named.values()))), libraries)
    if thread is None:
        alone = (
            " To read one library and no user's memory, give memory=memory.library(name)."
            if may_share and libraries
            else ""
        )
        raise InputError(f"biomem doesn't know whose memory this is. {how}{alone}")
    return memory._as(memory._space("thread", thread), libraries)


def check_options(memory: Memory, user: object, *, may_share: bool) -> None:
    """Raise when an adapter is made, if every call of it would."""
    if (space := memory._view.space).kind == "library" and not may_share:
        raise SettingsError(
            "memory= is a library, in which every user would recall what the others say. "
            f"Give the store itself, and libraries=[{space.name!r}]."
        )
    if isinstance(user, str):
        whose(memory, {"user=": user}, thread=None, how="", may_share=may_share)


def as_name(place: str, value: object) -> str:
    """Apps often keep a user's or a thread's id as a number or a UUID."""
    if isinstance(value, bool) or not isinstance(value, str | int | uuid.UUID):
        raise InputError(f"{place} is a {type(value).__name__}. Give a string.")
    return str(value)
