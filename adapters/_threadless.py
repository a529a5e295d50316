"""Find the session of a conversation that came with no thread id, from what it has in common with stored ones.

An edit can't be told from a second conversation that began alike. So a history that parts from a stored one goes on in
a new session, and shares the records that they have in common. Nothing is hidden, and nothing is stored twice.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from biomem._conversation import is_blank
from biomem._drafts import checked, message_digest, new_id
from biomem._engine import View
from biomem.prompt._messages import SYSTEM_ROLES, Message, speaker
from biomem.store._schema import State
from biomem.store._shelf import Shelf

PREFIX = "chat-"
_TRIES = 64
Messages = Sequence[Mapping[str, Any]]


@contextmanager
def placed(view: View, messages: Messages, session: str | None) -> Iterator[tuple[Messages, str]]:
    """The messages, with the ids of the records that they already are, and their session. Store them in the block."""
    if session is not None:
        yield messages, session
        return
    conversation = checked(messages)
    # Two calls that go on from one place at once must not both take its session.
    with view.read(lambda shelf: shelf.derived.setdefault("threadless", threading.Lock())):
        ids, name = view.read(lambda shelf: _Matcher(shelf, conversation).place())
        yield [{**m, "id": ids[i]} if i in ids else m for i, m in enumerate(messages)], name or PREFIX + new_id()


class _Matcher:
    def __init__(self, shelf: Shelf, messages: list[Message]) -> None:
        self._shelf = shelf
        self._indexes = [i for i, m in enumerate(messages) if m["role"] not in SYSTEM_ROLES and not is_blank(m)]
        self._said = [messages[i] for i in self._indexes]
        self._digests = [message_digest(message) for message in self._said]
        self._turn = max((k for k, message in enumerate(self._said) if speaker(message) == "user"), default=0)
        self._rows: dict[int, list[int]] = {}
        self._taken: set[int] = set()
        for row in np.flatnonzero(np.isin(np.array(shelf.digests, np.int64), self._digests)).tolist():
            if self._timeline(row) and shelf["state"][row] <= State.FORGOTTEN:
                self._rows.setdefault(shelf.digests[row], []).append(row)

    def _timeline(self, row: int) -> list[int]:
        name = self._shelf.strings[self._shelf["session"][row]] or ""
        return self._shelf.timelines.get(name, []) if name.startswith(PREFIX) else []

    def place(self) -> tuple[dict[int, str], str | None]:
        """The record id of each known message, by its index, and the session that the conversation continues."""
        shelf, rows = self._shelf, list[int | None]()
        while len(rows) < len(self._said):
            run = self._run(len(rows))
            self._taken.update(run)
            rows += run or [None]
        ids = {self._indexes[k]: shelf.ids[row] for k, row in enumerate(rows) if row is not None}
        last = next((row for row in reversed(rows) if row is not None), None)
        if last is None or self._timeline(last)[-1:] != [last]:
            return ids, None
        return ids, shelf.strings[shelf["session"][last]]

    def _run(self, k: int) -> list[int]:
        """The stored messages that those from `k` on repeat: the longest run, then one that ends its session."""
        if (own := self._by_id(k)) is not None:
            return self._from(k, own) if self._timeline(own) else [own]
        best, merit = list[int](), (0, False)
        free = [row for row in self._rows.get(self._digests[k], ()) if row not in self._taken]
        for row in reversed(free if len(free) <= 2 * _TRIES else free[:_TRIES] + free[-_TRIES:]):
            run = self._from(k, row)
            ends = run[-1] == self._timeline(row)[-1]
            # The newest words are said anew, unless they are a retry: the last that their session heard.
            retry = ends and k == self._turn and self._shelf["state"][row] != State.FORGOTTEN
            if (k < self._turn or retry) and (len(run), ends) > merit:
                best, merit = run, (len(run), ends)
        return best

    def _by_id(self, k: int) -> int | None:
        row = self._shelf.by_id.get(self._said[k].get("id") or "")
        return None if row is None or row in self._taken or self._shelf.digests[row] != self._digests[k] else row

    def _from(self, k: int, row: int) -> list[int]:
        timeline, run = self._timeline(row), list[int]()
        for i, stored in zip(range(k, len(self._said)), timeline[timeline.index(row) :], strict=False):
            same = self._shelf.digests[stored] == self._digests[i] and self._by_id(i) in (None, stored)
            if not same or stored in self._taken:
                break
            run.append(stored)
        return run
