"""Which of a session's records a framework holds as its chat history.

By default that is all of them. Replacing or clearing the history changes only this list, never what can be recalled.
The ledger keeps it as `kept` (ids, and whole system messages, which are not memories) and every record `after` one.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from biomem._errors import BiomemError, LimitError
from biomem._results import Record
from biomem.history._alignment import align
from biomem.history._tombstones import is_stale, resent
from biomem.prompt._echoes import holds_recalled
from biomem.prompt._messages import (
    MESSAGE_TOKENS,
    RESULT_ROLES,
    SYSTEM_ROLES,
    Message,
    is_blank,
    message_calls,
    message_text,
)
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._schema import State
from biomem.store._view import View, records_of
from biomem.text._cuts import CUT
from biomem.write import _changes
from biomem.write._arrivals import UNSTORED, commit_messages
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft, checked, from_message, new_id

_Kept = int | Message
"""A row of the index, or a system message."""

# Old turns leave a prompt at round message numbers, so what is loaded starts at one, well before any that can be shown.
_BLOCK_MESSAGES, _NOTED_MESSAGES = 256, 96
_STAND_IN_CHARS = 10_000


class _Lookup(NamedTuple):
    """A result that wasn't stored. It may quote any record, so later turns see it only while `stamp` holds."""

    content: Any
    stamp: object


_LOOKUPS = PerIndex(lambda _: LRUCache[str, _Lookup](256))


@dataclass
class _List:
    """One session's history, as the ledger has it now."""

    entries: list[_Kept]
    dropped: list[int] = field(default_factory=list)
    """The turn that was last cut off the end. The caller may be about to ask it again."""

    @property
    def rows(self) -> list[int]:
        return [entry for entry in self.entries if isinstance(entry, int)]


class ChatHistory:
    """A session's chat history. With `on_unstorable`, a message too large to store is reported to it, and cut."""

    def __init__(self, view: View, session: str, on_unstorable: Callable[[BiomemError], None] | None = None) -> None:
        self._view, self._session, self._on_unstorable = view, session, on_unstorable

    def messages(self, budget: int | None = None, turn: Sequence[str] = ()) -> list[Message]:
        """The history with its ids, or as much of its end as a prompt of `budget` tokens could show.

        With the ids of a `turn`, it ends in those records, whatever others were added to the session meanwhile.
        With a budget, what is hidden is left out, other than in the turn under way.
        """

        def work(index: MemoryIndex) -> tuple[list[Message], int, dict[str, _Lookup]]:
            entries = self._load(index).entries
            if own := _live(index, turn):
                before = entries[: entries.index(own[0])] if own[0] in entries else _systems(entries)
                entries = [*before, *own]
            start = 0 if budget is None else _reach(index, entries, budget)
            entries = [*_systems(entries[:start]), *entries[start:]]
            rows = _List(entries).rows
            records = dict(zip(rows, records_of(self._view, index, rows), strict=True))
            messages = [_message(records[entry]) if isinstance(entry, int) else entry for entry in entries]
            current = len(entries) - len(own) if own else _open_turn(messages)
            if budget is not None:
                messages[:current] = (past := _unhidden(self._view, index, messages[:current]))
                current = len(past)
            held = _LOOKUPS.of(index, until_erasure=True)
            return messages, current, {r.id: held[r.id] for r in records.values() if r.id in held}

        messages, current, held = self._view.read(work)
        stamp = self._stamp() if held else None
        for i, message in enumerate(messages):
            if (lookup := held.get(message.get("id", ""))) and (i >= current or lookup.stamp == stamp):
                messages[i] = {**message, "content": lookup.content}
        return messages

    def append(self, messages: Sequence[Message]) -> list[str]:
        """Add messages at the end. Returns the ids of the records that stand for them.

        A question that still waits for its reply is the same question when it comes again, and the ids of the tool
        rounds that followed it are returned too. A reply that takes the place of another retires that one.
        """
        given = self._drafts(messages)

        def plan(index: MemoryIndex) -> Change:
            history, pending = self._load(index), list(given)
            known = _waiting_turn(index, history.rows, pending[0][1]) if pending else []
            pending = pending[bool(known) :]
            resumed, retired = _regenerated(index, history.dropped, pending)
            pending = pending[len(resumed) :]
            drafts = [draft for _, draft in pending if draft]
            change = _changes.append(index, drafts, self._view.micros())
            change.states = {int(index.rows.seq[row]): State.BRANCHED for row in retired}
            if history.dropped or len(drafts) < len(pending):
                kept = [*history.entries, *resumed, *(draft.id if draft else message for message, draft in pending)]
                self._save(index, change, kept, [] if drafts else history.dropped[len(resumed) :])
            change.ids = [*(index.ids[row] for row in [*known, *resumed]), *change.ids]
            return change

        change = commit_messages(self._view, plan)
        self._hold(given, change)
        return [record_id for record_id in change.ids if record_id]

    def replace(self, messages: Sequence[Message]) -> None:
        """Make these the history, storing those that the session hasn't seen. Only an unanswered turn is dated now."""
        given = self._drafts(messages)
        drafts = [draft for _, draft in given if draft]
        asked = max((i for i, draft in enumerate(drafts) if draft.role == "user"), default=len(drafts))
        if drafts and drafts[-1].role != "assistant":
            drafts[asked:] = [replace(draft, at=draft.at or self._view.micros()) for draft in drafts[asked:]]

        def plan(index: MemoryIndex) -> Change:
            old = self._load(index)
            rows = self._matched(index, old.rows, drafts)
            change = _changes.append(index, [d for d, row in zip(drafts, rows, strict=True) if row is None], None)
            found = iter(rows)
            kept = [message if not d else d.id if (row := next(found)) is None else row for message, d in given]
            if kept != old.entries:
                self._save(index, change, kept, _cut_turn(index, old.rows, rows))
            return change

        self._hold(given, commit_messages(self._view, plan))

    def clear(self) -> None:
        """Start with an empty history."""

        def plan(index: MemoryIndex) -> Change:
            change, history = Change(), self._load(index)
            if history.entries or history.dropped:
                self._save(index, change, [], [])
            return change

        commit(self._view, plan)

    def _load(self, index: MemoryIndex) -> _List:
        stored = self._view.engine.ledger.session(index.number, self._session)
        state = json.loads(stored.recent) if stored and stored.recent else {}
        timeline = index.timelines.get(self._session, [])
        if (mark := index.by_id.get(state.get("after", ""))) in timeline:
            timeline = timeline[timeline.index(mark) + 1 :]
        later = np.array(timeline, np.int64)
        tail: list[int] = later[index.rows.live[later]].tolist()
        live = index.rows.live
        named = [index.by_id.get(entry) if isinstance(entry, str) else entry for entry in state.get("kept", ())]
        kept: list[Any] = [entry for entry in named if isinstance(entry, dict) or (entry is not None and live[entry])]
        return _List([*kept, *tail], [] if tail else _live(index, state.get("dropped", ())))

    def _save(self, index: MemoryIndex, change: Change, kept: Sequence[_Kept | str | None], dropped: list[int]) -> None:
        """`kept` names the change's new records by their ids."""
        last = [index.ids[row] for row in index.timelines.get(self._session, [])[-1:]]
        last += [draft.id for draft in change.drafts if draft.id and draft.seq is None]
        state = {
            "kept": [index.ids[entry] if isinstance(entry, int) else entry for entry in kept],
            "after": last[-1] if last else "",
            "dropped": [index.ids[row] for row in dropped],
        }
        change.also = lambda transaction: transaction.set_session(self._session, recent=json.dumps(state))

    def _matched(self, index: MemoryIndex, history: list[int], drafts: list[Draft]) -> list[int | None]:
        """Each draft's row, if the session has it. A forgotten message matches its tombstone, and so stays out."""
        rows = [index.by_id.get(draft.id or "") for draft in drafts]
        # An id that has been used for other words names the record only if it is unique.
        for i, (row, draft) in enumerate(zip(rows, drafts, strict=True)):
            if row is not None and index.digests[row] != draft.digest:
                rows[i] = row if index.rows.live[row] and _changes.is_unique(draft.id or "") else None
        for i, (row, draft) in enumerate(zip(history, drafts, strict=False)):
            if index.digests[row] != draft.digest:
                break
            rows[i] = row
        if None not in rows:
            return rows
        state = index.rows.state
        line = [row for row in index.timelines.get(self._session, []) if state.item(row) != State.BRANCHED]
        place = {row: i for i, row in enumerate(line)}
        anchors = [None if row is None else place.get(row) for row in rows]
        matches = align([index.digests[row] for row in line], [draft.digest for draft in drafts], anchors)
        rows = [None if i is None else line[i] for i in matches]
        if drafts[-1].role == "user" and (row := rows[-1]) is not None and state[row] == State.FORGOTTEN:
            rows[-1] = None if len(rows) == 1 or is_stale(index, row, self._view.micros()) else row
        erased = resent(index, [(draft.role, draft.digest) for draft in drafts], rows, self._view.micros())
        return [erased.get(i, row) for i, row in enumerate(rows)]

    def _drafts(self, messages: Sequence[Message]) -> list[tuple[Message, Draft | None]]:
        """Each message that says something, with its draft unless it is a system message."""
        given: list[tuple[Message, Draft | None]] = []
        for position, message in enumerate(checked(messages)):
            if is_blank(message):
                continue
            if message["role"] in SYSTEM_ROLES:
                given.append(({key: value for key, value in message.items() if key not in ("id", "at")}, None))
                continue
            try:
                draft = from_message(message, position, self._session, self._view.zone, self._view.expiry)
            except LimitError as error:
                if self._on_unstorable is None:
                    raise
                self._on_unstorable(error)
                message = _stand_in(message)
                draft = from_message(message, position, self._session, self._view.zone, self._view.expiry)
            given.append((message, replace(draft, id=draft.id or new_id())))
        return given

    def _hold(self, given: list[tuple[Message, Draft | None]], change: Change) -> None:
        """What a tool recalled, or an unstored one returned, is not stored. The model that asked must still see it."""
        unstored = {draft.id for draft in change.drafts if draft.metadata.get(UNSTORED)}
        lookups = {d.id: m["content"] for m, d in given if d and d.id and (d.id in unstored or holds_recalled(m))}
        if lookups:
            stamp = self._stamp()
            held = {record_id: _Lookup(content, stamp) for record_id, content in lookups.items()}
            self._view.read(lambda index: _LOOKUPS.of(index, until_erasure=True).update(held))

    def _stamp(self) -> object:
        """It changes when anything that this view could recall is hidden or forgotten, or expires."""

        def withdrawn(index: MemoryIndex) -> tuple[object, ...]:
            return index.space, int((~index.rows.live).sum()), int(index.rows.written[index.rows.hidden].sum())

        return self._view.where, self._view.read_all(lambda indexes: list(map(withdrawn, indexes)))


def _message(record: Record) -> Message:
    return {**(record.message or {}), "id": record.id, **({"metadata": record.metadata} if record.metadata else {})}


def _open_turn(messages: list[Message]) -> int:
    """Where the last turn starts, unless it has its reply."""
    if messages and messages[-1].get("role") == "assistant" and not message_calls(messages[-1]):
        return len(messages)
    return max((i for i, message in enumerate(messages) if message.get("role") == "user"), default=len(messages))


def _unhidden(view: View, index: MemoryIndex, messages: list[Message]) -> list[Message]:
    """A model refuses half of a round, and a turn with no request. So what is hidden takes the rest of those along."""
    rows = [row for row in index.rows_with(m.get("id", "") for m in messages) if index.rows.hidden[row]]
    left = {record.id: record for record in records_of(view, index, rows, whole=False)}
    found, lost_call, lost_turn = list[Message](), False, False
    for message in messages:
        record = left.get(message.get("id", ""))
        if message.get("role") == "user":
            lost_turn = bool(record and not record.text)
        if lost_turn and message.get("role") not in SYSTEM_ROLES:
            continue
        if message.get("role") in RESULT_ROLES:
            found += [] if lost_call else [{**message, "content": record.text} if record else message]
            continue
        lost_call = bool(record and message_calls(message))
        found += [message] if not record else [_message(record)] if record.text and not lost_call else []
    return found


def _live(index: MemoryIndex, ids: Sequence[str]) -> list[int]:
    return [row for row in map(index.by_id.get, ids) if row is not None and index.rows.live[row]]


def _role(index: MemoryIndex, row: int) -> str | None:
    role: str | None = index.strings[index.rows.role[row]]
    return role


def _systems(entries: list[_Kept]) -> list[_Kept]:
    return [entry for entry in entries if not isinstance(entry, int)]


def _reach(index: MemoryIndex, entries: list[_Kept], budget: int) -> int:
    """Where to start loading. A huge message counts as a small part of the budget, since it can be shortened."""
    tokens, asked = 0, False
    for start in range(len(entries) - 1, -1, -1):
        if isinstance(row := entries[start], int):
            tokens += MESSAGE_TOKENS + min(int(index.rows.tokens[row]), budget // 16)
            asked = asked or _role(index, row) == "user"
        if asked and tokens > 2 * budget:
            return max(0, start - _NOTED_MESSAGES) // _BLOCK_MESSAGES * _BLOCK_MESSAGES
    return 0


def _waiting_turn(index: MemoryIndex, rows: list[int], draft: Draft | None) -> list[int]:
    """The history's last turn, if it has no reply and `draft` repeats its question."""
    if not (draft and rows) or draft.role != "user" or _role(index, rows[-1]) not in ("user", *RESULT_ROLES):
        return []
    asked = next((i for i in reversed(range(len(rows))) if _role(index, rows[i]) == "user"), None)
    return rows[asked:] if asked is not None and index.digests[rows[asked]] == draft.digest else []


def _regenerated(
    index: MemoryIndex, dropped: list[int], given: list[tuple[Message, Draft | None]]
) -> tuple[list[int], list[int]]:
    """Of the turn that was cut off: the rows that `given` says again, and those that it answers anew."""
    for i, (row, (message, draft)) in enumerate(zip(dropped, given, strict=False)):
        # A call has a new id each time, which its result names, so a round is never reused.
        if draft and index.digests[row] == draft.digest and not message_calls(message):
            continue
        answers_anew = draft and draft.role == _role(index, row) == "assistant"
        return dropped[:i], dropped[i:] if answers_anew else []
    return dropped[: len(given)], []


def _cut_turn(index: MemoryIndex, old: list[int], new: list[int | None]) -> list[int]:
    """The turn, or the rest of one, that followed the new history's end in the old."""
    if new and new[-1] not in old:
        return []
    rest = old[old.index(new[-1]) + 1 :] if new and new[-1] is not None else old
    end = next((i for i, row in enumerate(rest) if i and _role(index, row) == "user"), len(rest))
    return rest[:end]


def _stand_in(message: Message) -> Message:
    """The two ends of a message's text, so that its turn can go on."""
    text = message_text(message)
    if len(text) > 2 * _STAND_IN_CHARS:
        text = f"{text[:_STAND_IN_CHARS]} {CUT} {text[-_STAND_IN_CHARS:]}"
    kept = ("role", "tool_call_id", "id", "at", "metadata", "expires")
    same: Message = {key: message[key] for key in kept if key in message}
    return {**same, "content": f"{text}\n[the rest was too large to store]".lstrip()}


def stored_history(view: View, session: str, budget: int) -> list[Message]:
    """The session's newest messages: at least as many as `budget` tokens could hold."""

    def work(index: MemoryIndex) -> list[Message]:
        rows = [row for row in index.timelines.get(session, []) if index.rows.live[row]]
        start = max(0, len(rows) - budget // MESSAGE_TOKENS) // _BLOCK_MESSAGES * _BLOCK_MESSAGES
        messages = [_message(record) for record in records_of(view, index, rows[start:]) if record.message]
        current = _open_turn(messages)
        return [*_unhidden(view, index, messages[:current]), *messages[current:]]

    return view.read(work)
