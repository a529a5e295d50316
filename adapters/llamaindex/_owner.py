"""The options that say whose memory an adapter serves, and their answer for one call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from llama_index.core.async_utils import asyncio_run

from biomem import _arguments
from biomem._errors import InputError, SettingsError
from biomem._memory import Memory
from biomem.adapters.llamaindex._listeners import enclosing_contexts
from biomem.adapters.llamaindex._reach import asked_by_runs
from biomem.adapters.llamaindex._run import Notes, step_context
from biomem.adapters.shared._options import OnError, checked_on_error, memory_or_default
from biomem.adapters.shared._reach import Asked, check_reach, checked_libraries, fixed, narrowed, returned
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
    notes: Notes = field(default_factory=Notes)
    """Of that agent's turn."""
    returned: Sequence[Asked] = ()
    """What the adapter's own functions gave."""
    asked: Sequence[Asked] = ()
    """What the running workflows ask for."""

    @property
    def session(self) -> str:
        return self.thread or _DEFAULT_SESSION


@dataclass(frozen=True, kw_only=True, eq=False)
class Owner:
    memory: Callable[[], Memory]
    user: Name
    session: Name
    reach: Reach
    """Each of these is a value or a function."""
    on_error: OnError
    may_share: bool = False

    @classmethod
    def of(
        cls,
        memory: Memory | None,
        user: Name,
        session: Name,
        reach: Reach,
        on_error: str,
        *,
        lazy: bool = False,
        may_share: bool = False,
    ) -> Owner:
        """Checked options. With `lazy`, the default memory is opened only when a call needs it."""
        user, session = _checked("user", signed_in("user=", user)), _checked("session", session)
        reach = Reach(
            scope=_checked("scope", reach.scope),
            libraries=_function("libraries", reach.libraries) or checked_libraries(reach.libraries),
            where=_function("where", reach.where) or reach.where,
            access=_function("access", reach.access) or reach.access,
        )
        on, opened = checked_on_error(on_error), None if lazy and memory is None else memory_or_default(memory)
        owner = cls(
            memory=lambda: memory_or_default(opened),
            user=user,
            session=session,
            reach=reach,
            on_error=on,
            may_share=may_share,
        )
        if opened is not None:
            check_options(opened, user, may_share=may_share)
            check_reach(opened, reach)
        return owner

    def _own(self, thread: str | None, asked: Sequence[Asked]) -> Caller:
        return Caller(
            claims={"user=": _value("user", self.user)},
            thread=_value("session", self.session) or thread,
            returned=returned(self.reach, lambda function: function()),
            asked=asked,
        )

    def caller(self, *, thread: str | None = None) -> Caller:
        """A tool that isn't async is part of its run all the same, and a `Context` can only be read with `await`."""
        return self._own(thread, asyncio_run(asked_by_runs()) if enclosing_contexts() else ())

    async def acaller(self, *, thread: str | None = None, joins: bool = True, own_agent: bool = True) -> Caller:
        """Also with the user of the running workflow's `Context`. With `joins`, its session serves if none was given.

        The running agent's memory sets that agent's limits, so it asks without `own_agent`.
        """
        own = self._own(thread, await asked_by_runs(own_agent=own_agent))
        if (context := step_context()) is None:
            return own
        notes = await Notes.of(context)
        stored = await context.store.get("user_id", default=None)
        return replace(
            own,
            claims={**own.claims, "user_id in the Context": stored, "the user whom the Context served": notes.user},
            thread=own.thread or (notes.session if joins else None),
            agent_memory=await context.store.get("memory", default=None),
            notes=notes,
        )

    def view(self, caller: Caller) -> Memory:
        memory = resolve_user(
            self.memory(),
            caller.claims,
            thread=caller.thread,
            how=_HOW,
            reach=fixed(self.reach),
            may_share=self.may_share,
        )
        return narrowed(memory, self.reach, caller.returned, caller.asked)


def _function(option: str, value: Any) -> Callable[[], Any] | None:
    if not callable(value):
        return None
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


def _checked(option: str, value: Any) -> Name:
    return None if value is None else _function(option, value) or _arguments.name(option, as_name(f"{option}=", value))


def _value(option: str, given: Name) -> str | None:
    if not callable(given):
        return given
    if (value := given()) is None:
        if option == "session":
            raise InputError("session= returned None. Return the conversation's name.")
        signed_in("What user= returned", value)
    return _arguments.name(option, as_name(f"What {option}= returned", value))
