"""What `on_error` means: with "degrade", a call goes on without memory, and what it missed is stored later."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, TypeVar

from biomem._errors import BudgetError, InputError, LimitError, StoreError
from biomem._results import Prompt
from biomem.adapters.shared._core import Core, Reach
from biomem.adapters.shared._options import OnError
from biomem.prompt.window._window import Limits

Messages = Sequence[Mapping[str, Any]]
Edit = Literal["store", "append", "replace", "clear"]
"""To store what is new in a whole conversation, or to change a session's chat history."""
T = TypeVar("T")

MAX_MISSED = 1000
"""How many conversations of one store wait in the process for an outage to end."""
_TRIES = 3
_log = logging.getLogger("biomem")


@dataclass(eq=False)
class Missed:
    owner: Hashable
    user: str | None
    scope: str | None
    session: str | None
    edit: Edit
    messages: Messages
    at: datetime
    refusals: int = 0
    """How often it failed while the embedder took other texts."""

    @property
    def conversation(self) -> Hashable:
        return self if self.edit == "store" else (self.owner, self.session)


@dataclass
class _Backlog:
    entries: list[Missed] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)


_backlogs: dict[str, _Backlog] = {}
"""By where the store is, so that a backlog outlasts the `Memory` that was open at the time."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_backlogs.clear)  # The parent will store them.


class Guard:
    """One call's work on a memory, under `on_error`. Each fault that isn't raised is logged, and kept in `faults`.

    A message that can't be stored is such a fault in both modes: it would come back with every later turn.
    """

    def __init__(self, core: Core, on_error: OnError) -> None:
        self.core, self.on_error = core, on_error
        self.faults: list[Exception] = []
        self.degraded = False

    def attempt(self, work: Callable[[], T], fallback: Callable[[], T], *, caught_up: bool = False) -> T:
        """`work()`, or in an outage `fallback()`. With `caught_up`, what this memory missed is stored first."""
        try:
            if caught_up and self.core.access == "full":  # Any other would store nothing, and so lose it.
                self._catch_up()
            return work()
        except (BudgetError, InputError, LimitError):  # The caller's own mistakes.
            raise
        except Exception as error:  # An embedder, a loader or a database driver may raise anything.
            if self.on_error == "raise":
                raise
            _log.warning("Going on without memory: %s: %s", type(error).__name__, error, exc_info=error)
            self.faults.append(error)
            self.degraded = True
        return fallback()

    def assemble(self, messages: Messages, session: str | None, limits: Limits) -> Prompt:
        """The prompt. In an outage it is the recent window, and the messages are stored by a later call."""

        def window() -> Prompt:
            prompt = self.core.window_alone(messages, session, limits)
            self._miss("store", messages, session)
            return prompt

        return self.attempt(
            lambda: self.core.assemble(messages, session, limits, on_unstorable=self._unstorable),
            window,
            caught_up=True,
        )

    def write(self, edit: Edit, messages: Messages, session: str | None) -> Sequence[str | None]:
        """Returns the ids of what was stored or appended. In an outage a later call does it, and there are none."""
        return self.attempt(
            lambda: self._apply(edit, messages, session), lambda: self._miss(edit, messages, session), caught_up=True
        )

    def history(self, session: str, budget: int) -> Messages:
        """A session's stored messages. In an outage, the conversation that waits to be stored there, if any."""
        return self.attempt(
            lambda: self.core.stored_history(session, budget),
            lambda: missed[-1].messages if (missed := self.missed(session)) else [],
            caught_up=True,
        )

    def missed(self, session: str) -> list[Missed]:
        """What waits to be stored in a session, oldest first, less what has been forgotten since."""
        waiting = [] if self.core.access == "none" else self._waiting()
        own = [m for m in waiting if (m.owner, m.session) == (self.core.key, session)]
        return self.attempt(lambda: [replace(m, messages=self._unforgotten(m)) for m in own], lambda: own)

    def refuse_anothers(self, thread: str, kept: Messages, new: Messages, advice: str) -> None:
        """Raise if a thread's history is another user's, though that user's messages may still be waiting."""
        said = [message.get("content") for message in kept]
        for missed in self._waiting():
            theirs = [message.get("content") for message in missed.messages if message.get("role") == "user"]
            if missed.user not in (None, self.core.user) and missed.session == thread and theirs and theirs[-1] in said:
                other = Guard(Core(self.core.other("user", missed.user, Reach(missed.scope))), "degrade")
                other.attempt(other._catch_up, lambda: None)
                if other.degraded:
                    raise InputError(f"The history of {thread!r} holds another user's messages. {advice}")
        self.attempt(
            lambda: self.core.refuse_anothers(thread, list(map(dict, kept)), list(map(dict, new)), advice), lambda: None
        )

    def _waiting(self) -> list[Missed]:
        return backlog.entries if (backlog := _backlogs.get(self.core.location)) else []

    def _unforgotten(self, missed: Missed) -> Messages:
        return self.core.unforgotten(missed.session, missed.messages, missed.at)

    def _apply(self, edit: Edit, messages: Messages, session: str | None) -> Sequence[str | None]:
        if edit == "store" or session is None:
            return self.core.store(messages, session, self._unstorable)
        history, given = self.core.chat_history(session, self._unstorable), [dict(message) for message in messages]
        if edit == "append":
            return history.append(given)
        history.replace(given) if edit == "replace" else history.clear()
        return []

    def _unstorable(self, error: Exception) -> None:
        _log.warning("A message was sent, but not stored whole: %s", error)
        self.faults.append(error)

    def _miss(self, edit: Edit, messages: Messages, session: str | None) -> list[str | None]:
        """Keep a write for later, with the time of its newest turn."""
        if self.core.access != "full":
            return []
        turn = max((i for i, message in enumerate(messages) if message.get("role") == "user"), default=0)
        first, now = {"store": turn, "append": 0}.get(edit, len(messages)), self.core.now()
        dated = [{"at": now, **message} if i >= first else dict(message) for i, message in enumerate(messages)]
        backlog = _backlogs.setdefault(self.core.location, _Backlog())
        with backlog.lock:
            last = next(
                (m for m in reversed(backlog.entries) if (m.owner, m.session) == (self.core.key, session)), None
            )
            if last and last.edit == edit == "store" and _continues(dated, last.messages):
                for new, old in zip(dated, last.messages, strict=False):
                    new.update({"at": old["at"]} if "at" in old else {})
            else:
                last = None
            entries = [
                *(m for m in backlog.entries if m is not last),
                Missed(self.core.key, self.core.user, self.core.scope, session, edit, dated, now),
            ]
            is_full = len({m.conversation for m in entries}) > MAX_MISSED
            backlog.entries = [m for m in entries if not is_full or m.conversation != entries[0].conversation]
        if is_full:
            lost = f"Over {MAX_MISSED} conversations await the store. The oldest is stored only if it is sent again."
            _log.error(lost)
            self.faults.append(StoreError(lost))
        return []

    def _catch_up(self) -> None:
        for missed in [m for m in self._waiting() if m.owner == self.core.key]:
            backlog = _backlogs[self.core.location]
            with backlog.lock:  # A history's edits must be made once, and in order.
                if missed not in backlog.entries:
                    continue
                try:
                    self._store_late(missed)
                except (InputError, LimitError) as error:
                    self._unstorable(error)
                except StoreError:
                    raise
                except Exception as error:
                    # An embedder may refuse one text for good. That must not hold up all that comes after it.
                    self.core.probe()
                    missed.refusals += 1
                    if missed.refusals < _TRIES:
                        raise
                    self._unstorable(error)
                backlog.entries = [other for other in backlog.entries if other is not missed]

    def _store_late(self, missed: Missed) -> None:
        if missed.edit == "replace":
            self._apply("replace", self._unforgotten(missed), missed.session)
            return
        ids = self._apply(missed.edit, missed.messages, missed.session)
        ids = ids if missed.edit == "store" else [message.get("id") for message in missed.messages]
        times = [message.get("at") for message in missed.messages]
        self.core.forget_if_erased(missed.session, list(zip(ids, times, strict=True)))


def _continues(messages: Messages, earlier: Messages) -> bool:
    return len(messages) >= len(earlier) and all(
        {**new, "at": None} == {**old, "at": None} for new, old in zip(messages, earlier, strict=False)
    )
