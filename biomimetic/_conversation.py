"""Plan the storing of a conversation that the caller resends: only what the session hasn't seen is new."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import tzinfo

import numpy as np

from biomem._alignment import align
from biomem._changes import locate, redaction
from biomem._drafts import Draft, from_message, message_digest, new_id
from biomem._writing import Change
from biomem.prompt._errors import BiomemError, InputError, LimitError
from biomem.prompt._messages import Message, message_text
from biomem.store._schema import Form, State
from biomem.store._shelf import Shelf

_NOT_STORED = ("system", "developer")


class Conversation:
    """Checked messages, as the caller has them now."""

    def __init__(
        self,
        messages: Sequence[Message],
        session: str,
        zone: tzinfo,
        now: int,
        on_unstorable: Callable[[BiomemError], None] | None = None,
    ) -> None:
        self._on_unstorable = on_unstorable
        self._reported: set[int] = set()
        self._messages, self._session, self._zone, self._now = messages, session, zone, now
        self._indexes = [i for i, m in enumerate(messages) if m["role"] not in _NOT_STORED and not is_blank(m)]
        self._digests = [message_digest(messages[i], message_text(messages[i])) for i in self._indexes]

    def plan(self, shelf: Shelf) -> Change:
        """`ids` has each message's record id, or None for one that isn't stored."""
        change = Change(ids=[None] * len(self._messages))
        rows = self._by_id(shelf, change)
        self._by_order(shelf, rows, change)
        timeline = shelf.timelines.get(self._session, [])
        if None in rows:
            self._add_new(shelf, timeline, rows, change)
        known = {index: row for index, row in zip(self._indexes, rows, strict=True) if row is not None}
        erased = (shelf["state"][list(known.values())] == State.FORGOTTEN).tolist()
        for (index, row), gone in zip(known.items(), erased, strict=True):
            change.ids[index] = None if gone else shelf.ids[row]
        return change

    def _draft(self, k: int) -> Draft | None:
        try:
            draft = from_message(self._messages[self._indexes[k]], self._indexes[k], self._session, self._zone)
        except (InputError, LimitError) as error:
            if self._on_unstorable is None:
                raise
            if k not in self._reported:
                self._reported.add(k)
                self._on_unstorable(error)
            return None
        draft.session = self._session
        return draft

    def _by_id(self, shelf: Shelf, change: Change) -> list[int | None]:
        rows: list[int | None] = [None] * len(self._indexes)
        claimed: set[str] = set()
        for k, index in enumerate(self._indexes):
            given = self._messages[index].get("id")
            if not isinstance(given, str) or given in claimed:
                continue
            claimed.add(given)
            row = shelf.by_id.get(given)
            if row is None or shelf.digests[row] != self._digests[k]:
                change.ids[index], row = locate(shelf, given, self._session, self._digests[k])
                edited = row is not None and shelf.digests[row] != self._digests[k]
                if row is not None and edited and shelf["state"][row] != State.FORGOTTEN and (draft := self._draft(k)):
                    change.drafts.append(redaction(shelf, row, draft))
            rows[k] = row
        return rows

    def _by_order(self, shelf: Shelf, rows: list[int | None], change: Change) -> None:
        timeline = np.array(shelf.timelines.get(self._session, []), np.int64)
        branched = shelf["state"][timeline] == State.BRANCHED
        # A branch that the caller has gone back to is recalled again, and the one that it left is not.
        returned = sorted(set(timeline[branched].tolist()).intersection(rows))
        trunk = timeline[~branched | np.isin(timeline, returned)] if branched.any() else timeline
        place = {row: i for i, row in enumerate(trunk.tolist())}
        own = [k for k, row in enumerate(rows) if row is None or row in place]
        found = align(
            [shelf.digests[row] for row in place],
            shelf["role"][trunk].tolist(),
            [self._digests[k] for k in own],
            [shelf.codes.get(self._messages[self._indexes[k]]["role"]) for k in own],
            [place.get(rows[k]) for k in own],
        )
        stored = list(place)
        for k, match in zip(own, found.matches, strict=True):
            rows[k] = None if match is None else stored[match]
        left = [stored[i] for i in found.abandoned]
        if returned:
            sent = set(rows)
            fork = max((place[row] for row in stored[: place[returned[0]]] if row in sent), default=-1)
            left += [row for row in stored[fork + 1 :] if row not in sent]
        for wanted, changed in ((State.BRANCHED, left), (State.LIVE, returned)):
            change.states |= {int(shelf["seq"][r]): wanted for r in changed if shelf["state"][r] != State.FORGOTTEN}

    def _add_new(self, shelf: Shelf, timeline: list[int], rows: list[int | None], change: Change) -> None:
        asked = [k for k, index in enumerate(self._indexes) if self._messages[index]["role"] == "user"]
        turn = asked[-1] if asked else 0
        # The last turn's reply is fresh too if its question is known. Anything else is old, and its time unknown.
        fresh = asked[-2] if len(asked) > 1 and rows[asked[-2]] is not None else turn
        line = np.array(timeline, np.int64)
        erased = {shelf.digests[row]: row for row in line[shelf["state"][line] == State.FORGOTTEN].tolist()}
        code = shelf.codes.get(self._session, -1)
        pending: list[Draft] = []
        for k, row in enumerate(rows):
            if row is None and k < turn and self._digests[k] in erased:
                rows[k] = erased[self._digests[k]]
            elif row is None:
                draft, index = self._draft(k), self._indexes[k]
                if draft is None:
                    change.ids[index] = None
                    continue
                draft.id = change.ids[index] = change.ids[index] or new_id()
                draft.at = self._now if draft.at is None and k >= fresh else draft.at
                pending.append(draft)
                change.drafts.append(draft)
            elif pending and shelf["session"][row] == code and shelf["form"][row] == Form.MESSAGE:
                high = shelf.positions[row]
                before = next(
                    (p for r in reversed(rows[:k]) if r is not None and (p := shelf.positions[r]) < high), None
                )
                low = high - 1 if before is None else before
                for step, draft in enumerate(pending, 1):
                    draft.position = low + (high - low) * step / (len(pending) + 1)
                pending = []
        end = shelf.positions[timeline[-1]] if timeline else 0.0
        for step, draft in enumerate(pending, 1):
            draft.position = end + step


def is_blank(message: Message) -> bool:
    """Whether a message says nothing and belongs to no tool round."""
    said = message.get("content") or message.get("tool_calls") or message.get("function_call")
    return not said and message["role"] not in ("tool", "function")
