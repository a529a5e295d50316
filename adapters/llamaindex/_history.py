"""One call's work on a session's chat history, which goes on in the process while the store is out of reach."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence

from biomem._results import Prompt
from biomem.adapters.llamaindex._off_record import Thread, is_reply, recordable, resume_record
from biomem.adapters.shared._core import Core, Reach, checked, new_id
from biomem.adapters.shared._options import OnError
from biomem.adapters.shared._outages import Edit, Guard, Messages
from biomem.prompt._messages import SYSTEM_ROLES, Message
from biomem.prompt.window._window import Limits
from biomem.text._caches import Recently

# Each session's history as it was last read or written, for when the ledger can't be read.
_seen: weakref.WeakKeyDictionary[object, Recently[Hashable, list[Message]]] = weakref.WeakKeyDictionary()
_REMEMBERED_SESSIONS = 256


def _edited(history: Sequence[Message], edit: Edit, messages: Messages) -> list[Message]:
    return [*(history if edit == "append" else ()), *map(dict, messages)]


class History:
    def __init__(self, core: Core, session: str, on_error: OnError) -> None:
        self.core, self.session, self.guard = core, session, Guard(core, on_error)
        self._stored = core.chat_history(session)
        self._off_record = None if core.access == "full" else Thread.of(core, session)

    def _remember(self, messages: list[Message]) -> list[Message]:
        if self.guard.on_error == "degrade":
            sessions = _seen.get(self.core.engine) or _seen.setdefault(self.core.engine, Recently(_REMEMBERED_SESSIONS))
            sessions[self.core.key, self.session] = messages
        return list(messages)

    def _last_seen(self) -> list[Message]:
        sessions = _seen.get(self.core.engine)
        return list((sessions and sessions.get((self.core.key, self.session))) or ())

    def edit(self, edit: Edit, messages: Sequence[Message] = ()) -> list[str]:
        """Returns the ids of what was appended, or none in an outage."""
        # With ids, a write whose acknowledgement was lost stores nothing twice when it is repeated.
        given = [{"id": new_id(), **message} for message in checked(messages)]
        if self._off_record:
            for part in [[message] for message in given] if edit == "append" else [given]:
                recordable(self.core, self.session, part)
            return self._off_record.edit(
                edit, [{"at": self.core.now(), **m} for m in given] if edit == "append" else given
            )
        resume_record(self.core, self.session)
        given = self._of_this_scope(recordable(self.core, self.session, given)) if edit == "replace" else given
        ids = self.guard.write(edit, given, self.session)
        self._remember(_edited(self._last_seen(), edit, given))
        return list(filter(None, ids))

    def _of_this_scope(self, messages: list[Message]) -> list[Message]:
        """Without the turns that another scope has."""
        # The core takes the last turn for the one under way, so a finished one needs another after it.
        upcoming = [{"role": "user", "content": "?"}] if messages and is_reply(messages[-1]) else []
        flagged = self.guard.attempt(
            lambda: self.core.without_other_scopes([*messages, *upcoming], self.session), lambda: messages
        )
        return [m for m, same in zip(messages, flagged, strict=False) if m is same or m["role"] in SYSTEM_ROLES]

    def messages(self, budget: int | None = None, turn: Sequence[str] = ()) -> list[Message]:
        if not (thread := self._off_record):
            return self._recorded(budget, turn)
        follows = self.core.access == "read" and (thread.follows_stored or (thread.is_over and not turn))
        own = thread.until(turn)
        taken = {message["id"] for message in own}
        return [*(m for m in (self._recorded(budget, ()) if follows else ()) if m.get("id") not in taken), *own]

    def _recorded(self, budget: int | None, turn: Sequence[str]) -> list[Message]:
        def patched() -> list[Message]:
            """When only the embedder is down, or the disk is full, the stored history can still be read."""
            history = self._stored.messages(budget)
            for missed in self.guard.missed(self.session):
                history = _edited(history, missed.edit, missed.messages)
            return history

        if self._off_record:  # It can't store what was missed, so it reads that from where it waits.
            return self.guard.attempt(patched, self._last_seen)
        return self.guard.attempt(
            lambda: self._remember(self._stored.messages(budget, turn)),
            lambda: self.guard.attempt(patched, self._last_seen),
            caught_up=True,
        )

    def take_over(self, before: Reach, turn: Sequence[str]) -> list[str]:
        """Go on off the record with a turn that began with wider access. Returns its ids."""
        wider = Core(self.core.other(self.core.kind, self.core.name, before))
        messages = History(wider, self.session, self.guard.on_error).messages(0, turn)
        return self.edit("append", [message for message in messages if message.get("id") in turn])

    def prompt(self, messages: list[Message], limits: Limits, *, advance: bool) -> Prompt:
        """The prompt for messages that `messages` gave, or in an outage their recent window."""

        def window() -> Prompt:
            return self.core.window_alone(messages, self.session, limits)

        if self.guard.degraded:
            return window()
        # Off the record nothing is to be stored, so it is no fault that a message is too large for that.
        passing = (lambda _: None) if self._off_record else None
        return self.guard.attempt(
            lambda: self.core.assemble(messages, self.session, limits, advance=advance, on_unstorable=passing), window
        )

    def learn(self, turn: Sequence[str]) -> None:
        """Show the core the turn that has just ended, and the one before, so that it learns engrams from them."""

        def work() -> None:
            messages = self._stored.messages(0, turn)
            asked = [i for i, message in enumerate(messages) if message["role"] == "user"]
            self.core.store(messages[asked[-2:][0] if asked else 0 :], self.session)

        if not (self.guard.degraded or self._off_record):
            self.guard.attempt(work, lambda: None)
