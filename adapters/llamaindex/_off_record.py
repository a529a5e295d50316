"""Turns with access "read" or "none": their history, which only the process has, and how they are kept out later."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from biomem.adapters.shared._core import Core
from biomem.adapters.shared._outages import Edit
from biomem.prompt._echoes import message_digest
from biomem.prompt._messages import SYSTEM_ROLES, Message, is_blank, message_calls
from biomem.text._caches import Recently

_THREADS = 1024


@dataclass
class Thread:
    """What has been said off the record in one session."""

    messages: list[Message] = field(default_factory=list)
    follows_stored: bool = True
    is_over: bool = False
    """The session has gone back on the record, so the next question starts from there."""
    earlier: list[Message] = field(default_factory=list)
    """What it held before that, for a run that is still going."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(cls, core: Core, session: str) -> Thread:
        return _threads.setdefault((core.key, session, core.access), cls())

    def edit(self, edit: Edit, messages: Sequence[Message]) -> list[str]:
        """As the stored history does, it takes a repeat of a question that has no reply for the same one."""
        given = [message for message in messages if not is_blank(message)]
        with self.lock:
            if edit != "append" or (self.is_over and given and given[0]["role"] == "user"):
                self.earlier, self.messages = self.messages if edit == "append" else [], []
                self.follows_stored, self.is_over = edit == "append", False
            waiting = self.messages[max(_questions(self.messages), default=len(self.messages)) :]
            if not (given and waiting) or is_reply(waiting[-1]) or not _is_same(waiting[0], given[0]):
                waiting = []
            self.messages = [*self.messages, *(given := given[bool(waiting) :])]
        return [message["id"] for message in (*waiting, *given)]

    def until(self, turn: Sequence[str]) -> list[Message]:
        """Its messages. With the ids of a turn, they end in that turn, whatever other runs have added."""
        with self.lock:
            messages, known = self.messages, {m["id"]: m for m in (*self.earlier, *self.messages)}
        if not turn:
            return [] if self.is_over else messages
        start = next((i for i, message in enumerate(messages) if message["id"] == turn[0]), 0)
        return [*messages[:start], *(known[message_id] for message_id in turn if message_id in known)]


_threads = Recently[Hashable, Thread](_THREADS)
# Hashes, and no text. None is ever dropped, since its turn could then be stored.
_marks: dict[Hashable, dict[int, bool]] = {}


def resume_record(core: Core, session: str) -> None:
    for access in ("read", "none"):
        if thread := _threads.get((core.key, session, access)):
            thread.is_over = True


def recordable(core: Core, session: str, messages: Sequence[Message], *, is_current: bool = True) -> list[Message]:
    """A history that the caller keeps, without its turns that were off the record. Off the record, it notes those.

    A turn is known by its question. The same words may be asked again on the record, and then by all that came before.
    With `is_current`, the messages end in this run's own turn.
    """
    key, starts = (core.location, core.kind, core.name, session), _questions(messages)
    if core.access == "full" and key not in _marks:
        return list(messages)
    marks, digests = _marks.setdefault(key, {}), [message_digest(message) for message in messages]
    places = {start: hash(tuple(digests[: start + 1])) for start in starts}
    if core.access != "full":
        answered = max((i for i, message in enumerate(messages[:-1]) if is_reply(message)), default=-1)
        own = [start for start in starts if start > answered and is_current]
        marks |= {mark: True for start in own for mark in (digests[start], places[start])}
        return list(messages)
    if is_current and starts[-1:] == [len(messages) - 1] and digests[-1] in marks:
        marks.setdefault(places[starts[-1]], False)
    turns = (
        turn for turn in pairwise([*starts, len(messages)]) if marks.get(places[turn[0]], digests[turn[0]] in marks)
    )
    left_out = {i for turn in turns for i in range(*turn)}
    return [m for i, m in enumerate(messages) if i not in left_out or m["role"] in SYSTEM_ROLES]


def is_reply(message: Message) -> bool:
    """Whether it ends a turn."""
    return message["role"] == "assistant" and not message_calls(message)


def _questions(messages: Sequence[Message]) -> list[int]:
    return [i for i, message in enumerate(messages) if message["role"] == "user"]


def _is_same(one: Message, other: Message) -> bool:
    return message_digest(one) == message_digest(other)
