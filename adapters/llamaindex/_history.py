"""One call's work on a session's chat history, which goes on in the process while the store is out of reach."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence

from biomem._results import Prompt
from biomem.adapters.shared._core import Core, checked, new_id
from biomem.adapters.shared._options import OnError
from biomem.adapters.shared._outages import Edit, Guard, Messages
from biomem.prompt._messages import Message, message_calls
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
        ids = self.guard.write(edit, given, self.session)
        self._remember(_edited(self._last_seen(), edit, given))
        return list(filter(None, ids))

    def messages(self, budget: int | None = None, turn: Sequence[str] = ()) -> list[Message]:
        def patched() -> list[Message]:
            """When only the embedder is down, or the disk is full, the stored history can still be read."""
            history = self._stored.messages(budget)
            for missed in self.guard.missed(self.session):
                history = _edited(history, missed.edit, missed.messages)
            return history

        return self.guard.attempt(
            lambda: self._remember(self._stored.messages(budget, turn)),
            lambda: self.guard.attempt(patched, self._last_seen),
            caught_up=True,
        )

    def prompt(self, messages: list[Message], limits: Limits, *, advance: bool) -> Prompt:
        """The prompt for messages that `messages` gave, or in an outage their recent window."""

        def window() -> Prompt:
            return self.core.window_alone(messages, self.session, limits)

        if self.guard.degraded:
            return window()
        return self.guard.attempt(lambda: self.core.assemble(messages, self.session, limits, advance=advance), window)

    def learn(self, turn: Sequence[str]) -> None:
        """Show the core the turn that has just ended, and the one before, so that it learns engrams from them."""

        def work() -> None:
            messages = self._stored.messages(0, turn)
            asked = [i for i, message in enumerate(messages) if message["role"] == "user"]
            self.core.store(messages[asked[-2:][0] if asked else 0 :], self.session)

        if not self.guard.degraded:
            self.guard.attempt(work, lambda: None)


def is_reply(message: Message) -> bool:
    """Whether it ends a turn."""
    return message["role"] == "assistant" and not message_calls(message)
