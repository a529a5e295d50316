"""Which of a session's records a framework holds as its chat history.

By default that is all of them. Replacing or clearing the history changes only this list, never what can be recalled.
The ledger keeps it as `kept` (ids, and whole system messages, which are not memories) and every record `after` one.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from biomem import _changes, _lookups
from biomem._alignment import align
from biomem._conversation import is_blank
from biomem._drafts import Draft, checked, from_message, new_id
from biomem._engine import View
from biomem._results import Context
from biomem._tombstones import is_stale, resent
from biomem._writing import Change, commit
from biomem.compose._answering import topic_of
from biomem.compose._background import Background
from biomem.compose._context import Composition, Request
from biomem.compose._question import read_question
from biomem.compose._session import Session
from biomem.prompt._echoes import holds_recalled
from biomem.prompt._errors import BiomemError, LimitError
from biomem.prompt._levels import CUT
from biomem.prompt._messages import MESSAGE_TOKENS, SYSTEM_ROLES, Message, content_text, message_calls, message_text
from biomem.store._schema import State
from biomem.store._shelf import Shelf

Entry = int | Message
"""A row of the shelf, or a system message."""

_RESULT_ROLES = ("tool", "function")
# Old turns leave a prompt at round message numbers, so what is loaded starts at one, well before any that can be shown.
_BLOCK_MESSAGES, _NOTED_MESSAGES = 256, 96
_STAND_IN_CHARS = 10_000
_HELD_LOOKUPS = 256


@dataclass
class _List:
    """One session's history, as the ledger has it now."""

    entries: list[Entry]
    dropped: list[int] = field(default_factory=list)
    """The turn that was last cut off the end. The caller may be about to ask it again."""

    @property
    def rows(self) -> list[int]:
        return [entry for entry in self.entries if isinstance(entry, int)]


class Recent:
    """A session's chat history. With `on_unstorable`, a message too large to store is reported to it, and cut."""

    def __init__(self, view: View, session: str, on_unstorable: Callable[[BiomemError], None] | None = None) -> None:
        self._view, self._session, self._on_unstorable = view, session, on_unstorable

    def messages(self, budget: int | None = None, turn: Sequence[str] = ()) -> list[Message]:
        """The history with its ids, or as much of its end as a prompt of `budget` tokens could show.

        With the ids of a `turn`, it ends in those records, whatever others were added to the session meanwhile.
        """

        def work(shelf: Shelf) -> list[Message]:
            entries = self._load(shelf).entries
            if own := _live(shelf, turn):
                before = entries[: entries.index(own[0])] if own[0] in entries else _systems(entries)
                entries = [*before, *own]
            start = 0 if budget is None else _reach(shelf, entries, budget)
            entries = [*_systems(entries[:start]), *entries[start:]]
            records = iter(_lookups.records(self._view, shelf, _List(entries).rows))
            held, found = _held_lookups(shelf), []
            for entry in entries:
                if isinstance(entry, int):
                    record = next(records)
                    entry = {**(record.message or {}), **held.get(record.id, {}), "id": record.id}
                    entry |= {"metadata": record.metadata} if record.metadata else {}
                found.append(entry)
            return found

        return self._view.read(work)

    def append(self, messages: Sequence[Message]) -> list[str]:
        """Add messages at the end. Returns the ids of the records that stand for them.

        A question that still waits for its reply is the same question when it comes again, and the ids of the tool
        rounds that followed it are returned too. A reply that takes the place of another retires that one.
        """
        given = self._drafts(messages)

        def plan(shelf: Shelf) -> Change:
            history, pending = self._load(shelf), list(given)
            known = _waiting_turn(shelf, history.rows, pending[0][1]) if pending else []
            pending = pending[bool(known) :]
            resumed, retired = _regenerated(shelf, history.dropped, pending)
            pending = pending[len(resumed) :]
            drafts = [draft for _, draft in pending if draft]
            change = _changes.append(shelf, drafts, self._view.micros())
            change.states = {int(shelf["seq"][row]): State.BRANCHED for row in retired}
            if history.dropped or len(drafts) < len(pending):
                kept = [*history.entries, *resumed, *(draft.id if draft else message for message, draft in pending)]
                self._save(shelf, change, kept, [] if drafts else history.dropped[len(resumed) :])
            change.ids = [*(shelf.ids[row] for row in [*known, *resumed]), *change.ids]
            return change

        ids = [record_id for record_id in commit(self._view, plan).ids if record_id]
        self._hold(given)
        return ids

    def replace(self, messages: Sequence[Message]) -> None:
        """Make these the history, storing those that the session hasn't seen. Only an unanswered turn is dated now."""
        given = self._drafts(messages)
        drafts = [draft for _, draft in given if draft]
        asked = max((i for i, draft in enumerate(drafts) if draft.role == "user"), default=len(drafts))
        if drafts and drafts[-1].role != "assistant":
            drafts[asked:] = [replace(draft, at=draft.at or self._view.micros()) for draft in drafts[asked:]]

        def plan(shelf: Shelf) -> Change:
            old = self._load(shelf)
            rows = self._matched(shelf, old.rows, drafts)
            change = _changes.append(shelf, [d for d, row in zip(drafts, rows, strict=True) if row is None], None)
            found = iter(rows)
            kept = [message if not d else d.id if (row := next(found)) is None else row for message, d in given]
            if kept != old.entries:
                self._save(shelf, change, kept, _cut_turn(shelf, old.rows, rows))
            return change

        commit(self._view, plan)
        self._hold(given)

    def clear(self) -> None:
        """Start with an empty history."""

        def plan(shelf: Shelf) -> Change:
            change, history = Change(), self._load(shelf)
            if history.entries or history.dropped:
                self._save(shelf, change, [], [])
            return change

        commit(self._view, plan)

    def _load(self, shelf: Shelf) -> _List:
        stored = self._view.engine.ledger.session(shelf.number, self._session)
        state = json.loads(stored.recent) if stored and stored.recent else {}
        timeline = shelf.timelines.get(self._session, [])
        if (mark := shelf.by_id.get(state.get("after", ""))) in timeline:
            timeline = timeline[timeline.index(mark) + 1 :]
        later = np.array(timeline, np.int64)
        tail: list[int] = later[shelf["live"][later]].tolist()
        live = shelf["live"]
        named = [shelf.by_id.get(entry) if isinstance(entry, str) else entry for entry in state.get("kept", ())]
        kept: list[Any] = [entry for entry in named if isinstance(entry, dict) or (entry is not None and live[entry])]
        return _List([*kept, *tail], [] if tail else _live(shelf, state.get("dropped", ())))

    def _save(self, shelf: Shelf, change: Change, kept: Sequence[Entry | str | None], dropped: list[int]) -> None:
        """`kept` names the change's new records by their ids."""
        last = [shelf.ids[row] for row in shelf.timelines.get(self._session, [])[-1:]]
        last += [draft.id for draft in change.drafts if draft.id and draft.seq is None]
        state = {
            "kept": [shelf.ids[entry] if isinstance(entry, int) else entry for entry in kept],
            "after": last[-1] if last else "",
            "dropped": [shelf.ids[row] for row in dropped],
        }
        change.also = lambda transaction: transaction.set_session(self._session, recent=json.dumps(state))

    def _matched(self, shelf: Shelf, history: list[int], drafts: list[Draft]) -> list[int | None]:
        """Each draft's row, if the session has it. A forgotten message matches its tombstone, and so stays out."""
        rows = [shelf.by_id.get(draft.id or "") for draft in drafts]
        # An id that has been used for other words names the record only if it is unique.
        for i, (row, draft) in enumerate(zip(rows, drafts, strict=True)):
            if (
                row is not None
                and shelf.digests[row] != draft.digest
                and not (shelf["live"][row] and _changes.is_unique(draft.id or ""))
            ):
                rows[i] = None
        for i, (row, draft) in enumerate(zip(history, drafts, strict=False)):
            if shelf.digests[row] != draft.digest:
                break
            rows[i] = row
        if None not in rows:
            return rows
        state = shelf["state"]
        line = [row for row in shelf.timelines.get(self._session, []) if state[row] != State.BRANCHED]
        place = {row: i for i, row in enumerate(line)}
        anchors = [None if row is None else place.get(row) for row in rows]
        matches = align([shelf.digests[row] for row in line], [draft.digest for draft in drafts], anchors)
        rows = [None if i is None else line[i] for i in matches]
        if drafts[-1].role == "user" and (row := rows[-1]) is not None and state[row] == State.FORGOTTEN:
            rows[-1] = None if len(rows) == 1 or is_stale(shelf, row, self._view.micros()) else row
        erased = resent(shelf, [(draft.role, draft.digest) for draft in drafts], rows, self._view.micros())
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
                draft = from_message(message, position, self._session, self._view.zone)
            except LimitError as error:
                if self._on_unstorable is None:
                    raise
                self._on_unstorable(error)
                draft = from_message(message := _stand_in(message), position, self._session, self._view.zone)
            given.append((message, replace(draft, id=draft.id or new_id())))
        return given

    def _hold(self, given: list[tuple[Message, Draft | None]]) -> None:
        """What a tool recalled is never stored again, but the model that asked for it must see it."""
        lookups = {d.id: {"content": m["content"]} for m, d in given if d and d.id and holds_recalled(m)}

        def keep(shelf: Shelf) -> None:
            held = _held_lookups(shelf)
            held.update(lookups)
            while len(held) > _HELD_LOOKUPS:
                held.popitem(last=False)

        if lookups:
            self._view.read(keep)


def context_beside(
    view: View,
    messages: Sequence[Message],
    ids: Sequence[str | None],
    name: str,
    budget: int,
    *,
    advance: bool,
    in_loop: bool,
) -> Context:
    """What bears on the newest question of a history that a framework sends itself, and isn't in that history.

    `in_loop` repeats the turn's first answer, to which a provider may have bound the model's thinking.
    """
    asked = max(i for i, message in enumerate(messages) if message["role"] == "user")
    now, session = view.now(), Session(view, name)
    text = content_text(messages[asked]["content"])
    question = read_question(text, now, view.engine.mechanisms, topic_of(view, session, now))
    question = replace(question, idle=question.idle or not question.text)
    request = Request(view=view, question=question, now=now, background=Background(view, question))

    def work(shelves: list[Shelf]) -> tuple[Context, Session, int]:
        own, attention = shelves[0], session.copy()
        shown = sorted(_live(own, [record_id for record_id in ids if record_id]))
        composition = Composition(request, shelves, budget, attention, shown=shown)
        composition.attend(next((int(own["seq"][row]) for row in _live(own, [ids[asked] or ""])), None))
        held, key = _held_lookups(own), f"\0{budget} {name}"
        stamp = (ids[asked], [(shelf.token, shelf.erasures) for shelf in shelves])
        if not in_loop or held.get(key, {}).get("stamp") != stamp:
            held[key] = {"stamp": stamp, "context": composition.context()}
        return held[key]["context"], attention, int(own["tokens"][own.timelines.get(name, [])].sum())

    context, attention, whole = view.read_all(work)
    if advance and ids[asked] and ids[asked] != session.turn_key:  # The calls of one tool loop are one turn.
        attention.save(ids[asked], question, context.tokens, whole)
    return context


def _held_lookups(shelf: Shelf) -> OrderedDict[str, dict[str, Any]]:
    """They may quote any record, so they go when one is forgotten."""
    if shelf.derived.get("lookups", (None,))[0] != shelf.erasures:
        shelf.derived["lookups"] = (shelf.erasures, OrderedDict())
    held: OrderedDict[str, dict[str, Any]] = shelf.derived["lookups"][1]
    return held


def _live(shelf: Shelf, ids: Sequence[str]) -> list[int]:
    return [row for row in map(shelf.by_id.get, ids) if row is not None and shelf["live"][row]]


def _role(shelf: Shelf, row: int) -> str | None:
    role: str | None = shelf.strings[shelf["role"][row]]
    return role


def _systems(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not isinstance(entry, int)]


def _reach(shelf: Shelf, entries: list[Entry], budget: int) -> int:
    """Where to start loading. A huge message counts as a small part of the budget, since it can be shortened."""
    tokens, asked = 0, False
    for start in range(len(entries) - 1, -1, -1):
        if isinstance(row := entries[start], int):
            tokens += MESSAGE_TOKENS + min(int(shelf["tokens"][row]), budget // 16)
            asked = asked or _role(shelf, row) == "user"
        if asked and tokens > 2 * budget:
            return max(0, start - _NOTED_MESSAGES) // _BLOCK_MESSAGES * _BLOCK_MESSAGES
    return 0


def _waiting_turn(shelf: Shelf, rows: list[int], draft: Draft | None) -> list[int]:
    """The history's last turn, if it has no reply and `draft` repeats its question."""
    if not (draft and rows) or draft.role != "user" or _role(shelf, rows[-1]) not in ("user", *_RESULT_ROLES):
        return []
    asked = next((i for i in reversed(range(len(rows))) if _role(shelf, rows[i]) == "user"), None)
    return rows[asked:] if asked is not None and shelf.digests[rows[asked]] == draft.digest else []


def _regenerated(
    shelf: Shelf, dropped: list[int], given: list[tuple[Message, Draft | None]]
) -> tuple[list[int], list[int]]:
    """Of the turn that was cut off: the rows that `given` says again, and those that it answers anew."""
    for i, (row, (message, draft)) in enumerate(zip(dropped, given, strict=False)):
        # A call has a new id each time, which its result names, so a round is never reused.
        if draft and shelf.digests[row] == draft.digest and not message_calls(message):
            continue
        answers_anew = draft and draft.role == _role(shelf, row) == "assistant"
        return dropped[:i], dropped[i:] if answers_anew else []
    return dropped[: len(given)], []


def _cut_turn(shelf: Shelf, old: list[int], new: list[int | None]) -> list[int]:
    """The turn, or the rest of one, that followed the new history's end in the old."""
    if new and new[-1] not in old:
        return []
    rest = old[old.index(new[-1]) + 1 :] if new and new[-1] is not None else old
    end = next((i for i, row in enumerate(rest) if i and _role(shelf, row) == "user"), len(rest))
    return rest[:end]


def _stand_in(message: Message) -> Message:
    """The two ends of a message's text, so that its turn can go on."""
    text = message_text(message)
    if len(text) > 2 * _STAND_IN_CHARS:
        text = f"{text[:_STAND_IN_CHARS]} {CUT} {text[-_STAND_IN_CHARS:]}"
    same: Message = {key: message[key] for key in ("role", "tool_call_id", "id", "at", "metadata") if key in message}
    return {**same, "content": f"{text}\n[the rest was too large to store]".lstrip()}
