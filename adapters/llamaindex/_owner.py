"""The options that say whose memory an adapter serves, and their answer for one call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from biomem import _arguments
from biomem._errors import InputError, SettingsError
from biomem._memory import Memory
from biomem.adapters.llamaindex._run import Notes, step_context
from biomem.adapters.shared._options import OnError, checked_on_error, memory_or_default
from biomem.adapters.shared._users import Reach, as_name, check_options, resolve_user, signed_in

Name = str | Callable[[], Any] | None

_HOW = 'Give user="alice", or a function that returns the user, or session="…" for a memory private to that session.'
_DEFAULT_SESSION = "default"


@dataclass(frozen=True, kw_only=True)
class Caller:
    """What is known of one call. It is gathered in the caller's thread, where `user=` can see its request."""

    claims: Mapping[str, object] = field(default_factory=dict)
    thread: str | None = None
    agent_memory: Any = None
    """The memory of the agent that is running."""
    turn: tuple[str, ...] = ()
    """The records of that agent's turn."""

    @property
    def session(self) -> str:
        return self.thread or _DEFAULT_SESSION


@dataclass(frozen=True, kw_only=True, eq=False)
class Owner:
    memory: Callable[[], Memory]
    user: Name
    session: Name
    libraries: tuple[str, ...]
    on_error: OnError
    may_share: bool = False

    @classmethod
    def of(
        cls,
        memory: Memory | None,
        user: Name,
        session: Name,
        libraries: Iterable[str],
        on_error: str,
        *,
        lazy: bool = False,
        may_share: bool = False,
    ) -> Owner:
        """Checked options. With `lazy`, the default memory is opened only when a call needs it."""
        named, on = (
            (_checked("user", signed_in("user=", user)), _checked("session", session)),
            checked_on_error(on_error),
        )
        shared = _arguments.names("libraries", libraries)
        opened = None if lazy and memory is None else memory_or_default(memory)
        if opened is not None:
            check_options(opened, named[0], may_share=may_share)
        return cls(
            memory=lambda: memory_or_default(opened),
            user=named[0],
            session=named[1],
            libraries=shared,
            on_error=on,
            may_share=may_share,
        )

    def caller(self, *, thread: str | None = None) -> Caller:
        return Caller(claims={"user=": _value("user", self.user)}, thread=_value("session", self.session) or thread)

    async def acaller(self, *, thread: str | None = None, joins: bool = True) -> Caller:
        """Also with what the running workflow's `Context` says. With `joins`, its session serves if none was given."""
        own = self.caller(thread=thread)
        if (context := step_context()) is None:
            return own
        notes = await Notes.of(context)
        stored = await context.store.get("user_id", default=None)
        return Caller(
            claims={**own.claims, "user_id in the Context": stored, "the user whom the Context served": notes.user},
            thread=own.thread or (notes.session if joins else None),
            agent_memory=await context.store.get("memory", default=None),
            turn=notes.turn,
        )

    def view(self, caller: Caller) -> Memory:
        return resolve_user(
            self.memory(),
            caller.claims,
            thread=caller.thread,
            how=_HOW,
            reach=Reach(libraries=self.libraries),
            may_share=self.may_share,
        )


def _checked(option: str, value: Any) -> Name:
    if value is None:
        return None
    if not callable(value):
        return _arguments.name(option, as_name(f"{option}=", value))
    advice = f"{option}= is called with no arguments, and returns the {option} at once. Read it from a ContextVar."
    if inspect.iscoroutinefunction(value):
        raise SettingsError(f"{option}= is async. {advice}")
    try:
        inspect.signature(value).bind()
    except TypeError as error:
        raise SettingsError(f"{option}= needs arguments. {advice}") from error
    except ValueError:  # A built-in, such as ContextVar.get, has no signature to check.
        pass
    function: Callable[[], Any] = value
    return function


def _value(option: str, given: Name) -> str | None:
    if not callable(given):
        return given
    if (value := given()) is None:
        if option == "session":
            raise InputError("session= returned None. Return the conversation's name.")
        signed_in("What user= returned", value)
    return _arguments.name(option, as_name(f"What {option}= returned", value))
