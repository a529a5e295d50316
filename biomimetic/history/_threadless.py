"""Find the session of a conversation that came with no thread id, from what it has in common with stored ones.

An edit can't be told from a second conversation that began alike. So a history that parts from a stored one goes on in
a new session, and shares the records that they have in common. Nothing is hidden, and nothing is stored twice.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from biomem.history._elsewhere import without_other_scopes
from biomem.prompt._echoes import message_digest
from biomem.prompt._messages import SYSTEM_ROLES, Message, is_blank, speaker
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._schema import State
from biomem.store._view import View
from biomem.write._drafts import checked, new_id

PREFIX = "chat-"
_TRIES = 64
_LOCKS = PerIndex(lambda _: threading.Lock())


@contextmanager
def placed(view: View, messages: object, session: str | None) -> Iterator[tuple[list[Message], str]]:
    """The checked messages, with the ids of any that are stored, and their session. Store the rest in the block."""
    conversation = checked(messages)
    if session is not None:
        yield without_other_scopes(view, conversation, session), session
        return
    # Two calls that go on from one place at once must not both take its session.
    with view.read(_LOCKS.of):
        ids, name = view.read(lambda index: _Matcher(index, conversation).place())
        known = [{**m, "id": ids[i]} if i in ids else m for i, m in enumerate(conversation)]
        name = name or PREFIX + new_id()
        yield without_other_scopes(view, known, name), name


class _Matcher:
    def __init__(self, index: MemoryIndex, messages: list[Message]) -> None:
        self._index = index
        self._indexes = [i for i, m in enumerate(messages) if m["role"] not in SYSTEM_ROLES and not is_blank(m)]
        self._said = [messages[i] for i in self._indexes]
        self._digests = [message_digest(message) for message in self._said]
        self._turn = max((k for k, message in enumerate(self._said) if speaker(message) == "user"), default=0)
        self._rows: dict[int, list[int]] = {}
        self._taken: set[int] = set()
        for row in np.flatnonzero(np.isin(np.array(index.digests, np.int64), self._digests)).tolist():
            if self._timeline(row) and index.rows.state.item(row) <= State.FORGOTTEN:
                self._rows.setdefault(index.digests[row], []).append(row)

    def _timeline(self, row: int) -> list[int]:
        name = self._index.strings[self._index.rows.session[row]] or ""
        return self._index.timelines.get(name, []) if name.startswith(PREFIX) else []

    def place(self) -> tuple[dict[int, str], str | None]:
        """The record id of each known message, by its index, and the session that the conversation continues."""
        index, rows = self._index, list[int | None]()
        while len(rows) < len(self._said):
            run = self._run(len(rows))
            self._taken.update(run)
            rows += run or [None]
        ids = {self._indexes[k]: index.ids[row] for k, row in enumerate(rows) if row is not None}
        last = next((row for row in reversed(rows) if row is not None), None)
        if last is None or self._timeline(last)[-1:] != [last]:
            return ids, None
        return ids, index.strings[index.rows.session[last]]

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
            retry = ends and k == self._turn and self._index.rows.state[row] != State.FORGOTTEN
            if (k < self._turn or retry) and (len(run), ends) > merit:
                best, merit = run, (len(run), ends)
        return best

    def _by_id(self, k: int) -> int | None:
        row = self._index.by_id.get(self._said[k].get("id") or "")
        return None if row is None or row in self._taken or self._index.digests[row] != self._digests[k] else row

    def _from(self, k: int, row: int) -> list[int]:
        timeline, run = self._timeline(row), list[int]()
        for i, stored in zip(range(k, len(self._said)), timeline[timeline.index(row) :], strict=False):
            same = self._index.digests[stored] == self._digests[i] and self._by_id(i) in (None, stored)
            if not same or stored in self._taken:
                break
            run.append(stored)
        return run
