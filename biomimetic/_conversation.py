"""Plan the storing of a conversation that the caller resends: only what the session hasn't seen is new."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import tzinfo

import numpy as np

from biomem._alignment import abandoned, align
from biomem._changes import locate, redaction
from biomem._drafts import Draft, from_message, message_digest, new_id
from biomem._writing import Change
from biomem.prompt._echoes import is_shortened, names_its_record
from biomem.prompt._errors import BiomemError, InputError, LimitError
from biomem.prompt._levels import CUT
from biomem.prompt._messages import SYSTEM_ROLES, Message, message_calls, message_text, speaker
from biomem.store._schema import State
from biomem.store._shelf import UNDATED, Shelf

_RESULT_ROLES = ("tool", "function")
_MOST_COMPARED = 200
# An opening question that comes again so soon, and is more than a "yes", asks for another reply.
_RETRY_MICROS, _RETRY_WORDS = 3600 * 10**6, 4

Rows = list[int | None]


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
        self._size, self._session, self._zone, self._now = len(messages), session, zone, now
        self._indexes = [i for i, m in enumerate(messages) if m["role"] not in SYSTEM_ROLES and not is_blank(m)]
        self._messages = [messages[i] for i in self._indexes]
        self._digests = [message_digest(message) for message in self._messages]

    def plan(self, shelf: Shelf) -> Change:
        """`ids` has each message's record id, or None for one that isn't stored."""
        change = Change(ids=[None] * self._size)
        rows = self._by_id(shelf, change)
        self._by_order(shelf, rows, change)
        if None in rows:
            self._add_new(shelf, rows, change)
        erased = set(self._forgotten(shelf, [row for row in rows if row is not None]))
        for index, row in zip(self._indexes, rows, strict=True):
            if row is not None:
                change.ids[index] = None if row in erased else shelf.ids[row]
        return change

    @staticmethod
    def _forgotten(shelf: Shelf, rows: list[int]) -> list[int]:
        among = np.array(rows, np.int64)
        found: list[int] = among[shelf["state"][among] == State.FORGOTTEN].tolist()
        return found

    def _draft(self, k: int) -> Draft | None:
        try:
            draft = from_message(self._messages[k], self._indexes[k], self._session, self._zone)
        except (InputError, LimitError) as error:
            if self._on_unstorable is None:
                raise
            if k not in self._reported:
                self._reported.add(k)
                self._on_unstorable(error)
            return None
        draft.session = self._session
        return draft

    def _by_id(self, shelf: Shelf, change: Change) -> Rows:
        rows: Rows = [None] * len(self._messages)
        claimed: set[str] = set()
        own = set(shelf.timelines.get(self._session, ()))
        for k, message in enumerate(self._messages):
            given = message.get("id")
            if not isinstance(given, str) or given in claimed:
                continue
            claimed.add(given)
            row = shelf.by_id.get(given)
            if row is None or row not in own or shelf.digests[row] != self._digests[k]:
                change.ids[self._indexes[k]], row = locate(shelf, given, self._session, self._digests[k])
            rows[k] = row
            if row is None or shelf.digests[row] == self._digests[k] or shelf["state"][row] == State.FORGOTTEN:
                continue
            if not names_its_record(message_text(message)) and (draft := self._draft(k)):
                change.drafts.append(redaction(shelf, row, draft))
        return rows

    def _by_order(self, shelf: Shelf, rows: Rows, change: Change) -> None:
        timeline = np.array(shelf.timelines.get(self._session, []), np.int64)
        for role in SYSTEM_ROLES:  # `add_messages` stores them, and nothing here is compared with them.
            if role in shelf.codes:
                timeline = timeline[shelf["role"][timeline] != shelf.codes[role]]
        branched = shelf["state"][timeline] == State.BRANCHED
        # A branch that the caller has gone back to is recalled again, and the one that it left is not.
        returned = set(timeline[branched].tolist()).intersection(rows)
        trunk: list[int] = timeline[~branched | np.isin(timeline, list(returned)) if returned else ~branched].tolist()
        left = self._aligned(shelf, trunk, rows) if None in rows else []
        if returned:
            sent = set(rows)
            first = next(i for i, row in enumerate(trunk) if row in returned)
            fork = max((i for i in range(first) if trunk[i] in sent), default=first - 1)
            left += [row for row in trunk[fork + 1 :] if row not in sent]
        for wanted, changed in ((State.BRANCHED, left), (State.LIVE, list(returned))):
            change.states |= {int(shelf["seq"][r]): wanted for r in changed if shelf["state"][r] != State.FORGOTTEN}

    def _aligned(self, shelf: Shelf, trunk: list[int], rows: Rows) -> list[int]:
        """Fill in the rows that their order shows. Returns those that the conversation has abandoned."""
        # A tombstone that wasn't resent may be of a branch left long ago, and then it would only break up a run.
        sent, digests = set(rows), set(self._digests)
        stale = {r for r in self._forgotten(shelf, trunk[:-1]) if r not in sent and shelf.digests[r] not in digests}
        line = [row for row in trunk if row not in stale] if stale else trunk
        place = _places(line)
        own = [k for k, row in enumerate(rows) if row is None or row in place]
        stored, incoming = [shelf.digests[row] for row in line], [self._digests[k] for k in own]
        anchors: Rows = [0] if self._asks_again(shelf, line) else [place.get(rows[k]) for k in own]
        matches = align(stored, incoming, anchors)
        if wholes := self._wholes(shelf, line, own, matches):
            matches = align(stored, [wholes.get(k, self._digests[k]) for k in own], anchors)
        for k, match in zip(own, matches, strict=True):
            rows[k] = None if match is None else line[match]
        left = self._abandoned(shelf, line, own, matches)
        if stale:
            place = _places(trunk)
            left += self._abandoned(shelf, trunk, own, [place.get(rows[k]) for k in own])
        return left

    def _abandoned(self, shelf: Shelf, line: list[int], own: list[int], matches: Rows) -> list[int]:
        kinds = (lambda i: _stored_kind(shelf, line, i)), (lambda i: _kind(self._messages[own[i]]))
        return [line[i] for i in abandoned(matches, len(line), *kinds)]

    def _asks_again(self, shelf: Shelf, trunk: list[int]) -> bool:
        """Whether this is the session's first and only question, sent again for a new reply."""
        if len(self._messages) != 1 or not trunk or "id" in self._messages[0]:
            return False
        return (
            shelf.digests[trunk[0]] == self._digests[0]
            and 0 <= self._now - int(shelf["at"][trunk[0]]) < _RETRY_MICROS
            and shelf.codes.get("user") not in shelf["role"][trunk[1:]].tolist()
            and len(message_text(self._messages[0]).split()) >= _RETRY_WORDS
        )

    def _wholes(self, shelf: Shelf, trunk: list[int], own: list[int], matches: Rows) -> dict[int, int]:
        """An app may send back a prompt that we wrote. For each message that it shortened, the original's digest."""
        unknown = [k for k, match in zip(own, matches, strict=True) if match is None]
        cut = {k: text for k in unknown if CUT in (text := message_text(self._messages[k]))}
        if not cut:
            return {}
        taken = set(matches)
        free = [row for i, row in enumerate(trunk) if i not in taken][-_MOST_COMPARED:]
        originals = list(zip(free, shelf.contents(free), strict=True))
        return {
            k: shelf.digests[row]
            for k, text in cut.items()
            for row, whole in originals
            if whole.role == speaker(self._messages[k]) and is_shortened(text, whole.text)
        }

    def _add_new(self, shelf: Shelf, rows: Rows, change: Change) -> None:
        timeline = shelf.timelines.get(self._session, [])
        turn = next((k for k in reversed(range(len(rows))) if speaker(self._messages[k]) == "user"), 0)
        erased = {shelf.digests[row]: row for row in self._forgotten(shelf, timeline)}
        pending: list[Draft] = []
        for k in range(rows.index(None), len(rows)):
            row, index = rows[k], self._indexes[k]
            if row is None and k < turn and self._digests[k] in erased:
                rows[k] = erased[self._digests[k]]
            elif row is None and (draft := self._draft(k)):
                draft.id = change.ids[index] = change.ids[index] or new_id()
                if draft.at is None:
                    draft.at = self._now if k >= turn else self._answered_at(shelf, rows, k)
                pending.append(draft)
                change.drafts.append(draft)
            elif row is None:
                change.ids[index] = None
            elif pending and row in timeline:
                place, high = timeline.index(row), shelf.positions[row]
                _spread(pending, shelf.positions[timeline[place - 1]] if place else high - 1, high)
                pending = []
        end = shelf.positions[timeline[-1]] if timeline else 0.0
        _spread(pending, end, end + len(pending) + 1)

    def _answered_at(self, shelf: Shelf, rows: Rows, k: int) -> int | None:
        """A reply that arrives with a later question has the time of its own turn. Any other old message has none."""
        for before in range(k, -1, -1):
            if (row := rows[before]) is not None:
                return None if shelf["at"][row] == UNDATED else int(shelf["at"][row])
            if speaker(self._messages[before]) == "user":
                break
        return None


def _places(line: list[int]) -> dict[int | None, int]:
    return dict(zip(line, range(len(line)), strict=True))


def _spread(drafts: list[Draft], low: float, high: float) -> None:
    for step, draft in enumerate(drafts, 1):
        draft.position = low + (high - low) * step / (len(drafts) + 1)


def _kind(message: Message) -> str:
    role = speaker(message)
    return "tool" if role in _RESULT_ROLES else "call" if message_calls(message) else role


def _stored_kind(shelf: Shelf, trunk: list[int], i: int) -> str:
    role, *after = (shelf.strings[shelf["role"][row]] or "" for row in trunk[i : i + 2])
    if role in _RESULT_ROLES:
        return "tool"
    return "call" if role == "assistant" and after and after[0] in _RESULT_ROLES else role


def is_blank(message: Message) -> bool:
    """Whether a message says nothing and belongs to no tool round."""
    said = message.get("content") or message.get("tool_calls") or message.get("function_call")
    return not said and message["role"] not in _RESULT_ROLES
