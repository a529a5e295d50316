"""A user who was left out, and one that is None, as a failed login gives."""

from __future__ import annotations

from typing import Any, TypeVar

from biomem.prompt._errors import InputError

T = TypeVar("T")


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
