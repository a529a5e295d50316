"""One call's work on a session's chat history, which goes on in the process while the store is out of reach."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from biomem._drafts import checked, new_id
from biomem._edits import forget_if_erased
from biomem._engine import Engine, View
from biomem._recent import Recent
from biomem._results import Prompt
from biomem.adapters._shared import MAX_MISSED, Guard, OnError
from biomem.compose import _assembly
from biomem.prompt._errors import BiomemError, StoreError
from biomem.prompt._messages import Message, message_calls
from biomem.store._ledger import Space

Edit = Literal["append", "replace", "clear"]

_REMEMBERED_WINDOWS = 256
_log = logging.getLogger("biomem")


@dataclass
class _Standby:
    """A session's history as last read, and the edits that the store has missed since."""

    seen: list[Message] = field(default_factory=list)
    missed: list[tuple[Edit, list[Message]]] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def note(self, edit: Edit, messages: list[Message]) -> None:
        self.seen = [*self.seen, *messages] if edit == "append" else list(messages)


_lock = threading.Lock()
_standbys: weakref.WeakKeyDictionary[Engine, OrderedDict[tuple[Space, str], _Standby]] = weakref.WeakKeyDictionary()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _standbys.clear()  # The parent will store what was missed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class History:
    def __init__(self, view: View, session: str, on_error: OnError) -> None:
        self.view, self.session, self.guard = view, session, Guard(view, on_error)
        self._recent = Recent(view, session, self._cut)
        self._standby = self._enlisted() if on_error == "degrade" else _Standby()

    def _enlisted(self) -> _Standby:
        """Idle sessions give way, and those that await the store only when there are very many."""
        key = (self.view.space, self.session)
        with _lock:
            table = _standbys.setdefault(self.view.engine, OrderedDict())
            table[key] = standby = table.pop(key, None) or _Standby()
            if len(table) > _REMEMBERED_WINDOWS:
                if idle := next((k for k, other in table.items() if not other.missed and k != key), None):
                    del table[idle]
                elif len(table) > MAX_MISSED:
                    table.popitem(last=False)
                    lost = f"Over {MAX_MISSED} conversations await the store. The oldest one's messages are lost."
                    _log.error(lost)
                    self.guard.faults.append(StoreError(lost))
        return standby

    def _cut(self, error: BiomemError) -> None:
        _log.warning("Only the two ends of a message were stored: %s", error)
        self.guard.faults.append(error)

    def _catch_up(self) -> None:
        """Store what this user's sessions missed, oldest first."""
        with _lock:
            table = _standbys.get(self.view.engine) or OrderedDict()
            waiting = [(key[1], other) for key, other in table.items() if other.missed and key[0] == self.view.space]
        for session, standby in waiting:
            with standby.lock:
                while standby.missed:
                    edit, messages = standby.missed[0]
                    self._apply(session, edit, messages)
                    forget_if_erased(self.view, session, [(m["id"], m.get("at")) for m in messages])
                    del standby.missed[0]

    def _apply(self, session: str, edit: Edit, messages: list[Message]) -> list[str]:
        recent = Recent(self.view, session, self._cut)
        if edit == "append":
            return recent.append(messages)
        if edit == "replace":
            recent.replace(messages)
        else:
            recent.clear()
        return []

    def edit(self, edit: Edit, messages: Sequence[Message] = ()) -> list[str]:
        """Returns the ids of what was appended, or none in an outage."""
        # With ids, a write whose acknowledgement was lost stores nothing twice when it is repeated.
        given = [{"id": new_id(), **message} for message in checked(messages)]

        def now() -> list[str]:
            self._catch_up()
            return self._apply(self.session, edit, given)

        def later() -> list[str]:
            dated = [{"at": self.view.now(), **message} for message in given] if edit == "append" else given
            with self._standby.lock:
                self._standby.missed.append((edit, dated))
            return []

        ids = self.guard.attempt(now, later)
        with self._standby.lock:
            self._standby.note(edit, given)
        return ids

    def messages(self, budget: int | None = None, turn: Sequence[str] = ()) -> list[Message]:
        def stored() -> list[Message]:
            self._catch_up()
            return self._recent.messages(budget, turn)

        def patched() -> list[Message]:
            """When only the embedder is down, or the disk is full, the stored history can still be read."""
            with standby.lock:
                copy = _Standby(self._recent.messages(budget))
                for missed in standby.missed:
                    copy.note(*missed)
            return copy.seen

        standby, attempt = self._standby, self.guard.attempt
        found = attempt(stored, lambda: attempt(patched, lambda: list(standby.seen)))
        with standby.lock:
            if not self.guard.degraded and not standby.missed:
                standby.seen = list(found)
        return found

    def prompt(self, messages: list[Message], limits: _assembly.Limits, *, advance: bool) -> Prompt:
        """The prompt for messages that `messages` gave, or in an outage their recent window."""
        view = self.view

        def window() -> Prompt:
            return _assembly.window_alone(view, messages, self.session, limits)

        if self.guard.degraded:
            return window()
        return self.guard.attempt(
            lambda: _assembly.assemble(view, messages, self.session, limits, advance=advance), window
        )

    def learn(self, turn: Sequence[str]) -> None:
        """Show the core the turn that has just ended, and the one before, so that it learns engrams from them."""

        def work() -> None:
            messages = self._recent.messages(0, turn)
            asked = [i for i, message in enumerate(messages) if message["role"] == "user"]
            _assembly.store(self.view, messages[asked[-2:][0] if asked else 0 :], self.session)

        if not self.guard.degraded:
            self.guard.attempt(work, lambda: None)


def is_reply(message: Message) -> bool:
    """Whether it ends a turn."""
    return message["role"] == "assistant" and not message_calls(message)
