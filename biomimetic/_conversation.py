"""Plan the storing of a conversation that the caller resends: only what the session hasn't seen is new."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import tzinfo
from itertools import chain

import numpy as np

from biomem._alignment import align
from biomem._branches import abandoned, asked, lineage
from biomem._changes import is_unique, locate, masks, redaction, reused
from biomem._drafts import Draft, from_message, message_digest, new_id
from biomem._tombstones import is_stale, resent
from biomem._writing import Change
from biomem.prompt._echoes import is_shortened, names_its_record
from biomem.prompt._errors import BiomemError, InputError, LimitError
from biomem.prompt._levels import CUT
from biomem.prompt._messages import SYSTEM_ROLES, Message, message_text, speaker
from biomem.store._schema import State
from biomem.store._shelf import UNDATED, Shelf

_RESULT_ROLES = ("tool", "function")
_MOST_COMPARED, _TRIES = 200, 16
# An opening question that comes again so soon, and is more than a "yes", asks for another reply.
_RETRY_WORDS = 4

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
        timeline = np.array(shelf.timelines.get(self._session, []), np.int64)
        for role in SYSTEM_ROLES:  # `add_messages` stores them, and nothing here is compared with them.
            if role in shelf.codes:
                timeline = timeline[shelf["role"][timeline] != shelf.codes[role]]
        sure = {row for k, row in enumerate(rows) if row is not None and is_unique(self._messages[k]["id"])}
        branched = shelf["state"][timeline] == State.BRANCHED
        # A branch that the caller has gone back to is recalled again.
        returned = set(timeline[branched].tolist()).intersection(rows)
        trunk: list[int] = timeline[~branched | np.isin(timeline, list(returned)) if returned else ~branched].tolist()
        if trunk and not sure.issuperset(rows):
            self._by_order(shelf, trunk, rows, sure)
        returned.intersection_update(rows)
        if returned or None in rows:
            left = abandoned(shelf, timeline.tolist(), self._messages, rows, sure)
            for wanted, changed in ((State.BRANCHED, left), (State.LIVE, returned)):
                change.states |= {int(shelf["seq"][r]): wanted for r in changed if shelf["state"][r] != State.FORGOTTEN}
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
        own, renumbered = set(shelf.timelines.get(self._session, ())), False
        for k, message in enumerate(self._messages):
            given, digest, index = message.get("id"), self._digests[k], self._indexes[k]
            if not isinstance(given, str) or given in claimed:
                continue
            claimed.add(given)
            row = shelf.by_id.get(given)
            if row is None or row not in own or shelf.digests[row] != digest:
                change.ids[index], row = locate(shelf, given, self._session, digest)
            if row is None or shelf.digests[row] == digest:
                # Once the ids have started again, the same number and words are a coincidence.
                rows[k] = None if renumbered and not is_unique(given) else row
            elif names_its_record(message_text(message)):
                rows[k] = row
            elif (other := reused(given, self._session, digest)) in shelf.by_id:
                follows = shelf.by_id.get(shelf.parents[shelf.by_id[other]] or "", -1) == rows[k - 1]
                rows[k], renumbered = shelf.by_id[other] if follows or not renumbered else None, True
            elif self._replaces(shelf, k, row, rows, renumbered):
                rows[k] = row
                change.drafts += [redaction(shelf, row, draft)] if (draft := self._draft(k)) else []
            else:
                change.ids[index], renumbered = other, True
        return rows

    def _replaces(self, shelf: Shelf, k: int, row: int, rows: Rows, renumbered: bool) -> bool:
        """Whether message `k` is the record with its id, reworded. Otherwise a new chat has used the id again."""
        message = self._messages[k]
        if shelf["state"][row] == State.FORGOTTEN:
            return False
        if is_unique(message["id"]) or masks(message_text(message), shelf, row):
            return True
        if renumbered:
            return False
        timeline, before = shelf.timelines[self._session], rows[k - 1] if k else None
        if speaker(message) != "user" and row == timeline[-1] and before is not None:
            return shelf.parents[row] == shelf.ids[before]
        # The conversation goes on as it did, up to the question that the session heard last.
        last = next((r for r in reversed(timeline) if asked(shelf, r)), row)
        later = zip(self._messages[k + 1 :], self._digests[k + 1 :], strict=True)
        return any(
            digest == shelf.digests[last] and "id" in m and locate(shelf, m["id"], self._session, digest)[1] == last
            for m, digest in later
        )

    def _by_order(self, shelf: Shelf, trunk: list[int], rows: Rows, sure: set[int]) -> None:
        """Fill in the rows that their order shows."""
        # The newest chat is tried before the rest, since an older one may have opened with the same words.
        newest = lineage(shelf, trunk[-1], len(rows))
        starts = [i for i, row in enumerate(newest) if shelf.digests[row] == self._digests[0]][:_TRIES]
        ends = (newest[i:] for i in starts if i + 1 < len(newest) or shelf.parents[newest[i]] is None)
        for line in chain([trunk], ends):
            if len(line) <= len(rows) and all(
                row == old
                or (row not in sure and shelf.digests[old] == digest and shelf["state"][old] != State.BRANCHED)
                for old, row, digest in zip(line, rows, self._digests, strict=False)
            ):
                taken = set(line)
                rows[:] = [*line, *(None if row in taken else row for row in rows[len(line) :])]
                break
        retry = self._asks_again(shelf, trunk)
        if retry:
            rows[0] = trunk[0]
        elif None in rows:
            self._align(shelf, trunk, rows)
            self._by_parent(shelf, trunk, rows)
        if not retry and rows[-1] not in sure and self._opens_anew(shelf, trunk, rows):
            rows[-1] = None

    def _align(self, shelf: Shelf, trunk: list[int], rows: Rows) -> None:
        # A tombstone that wasn't resent may be of a branch left long ago, and then it would only break up a run.
        sent, digests = set(rows), set(self._digests)
        stale = {r for r in self._forgotten(shelf, trunk[:-1]) if r not in sent and shelf.digests[r] not in digests}
        line = [row for row in trunk if row not in stale] if stale else trunk
        place: dict[int | None, int] = dict(zip(line, range(len(line)), strict=True))
        own = [k for k, row in enumerate(rows) if row is None or row in place]
        stored, incoming = [shelf.digests[row] for row in line], [self._digests[k] for k in own]
        anchors: Rows = [place.get(rows[k]) for k in own]
        matches = align(stored, incoming, anchors)
        if wholes := self._wholes(shelf, line, own, matches):
            matches = align(stored, [wholes.get(k, self._digests[k]) for k in own], anchors)
        for k, match in zip(own, matches, strict=True):
            rows[k] = None if match is None else line[match]

    def _by_parent(self, shelf: Shelf, trunk: list[int], rows: Rows) -> None:
        """Other chats may lie between a message and the one that it followed, where they break up a run."""
        sent = set(rows)
        children = {(shelf.parents[row], shelf.digests[row]): row for row in trunk if row not in sent}
        for k in range(1, len(rows)):
            if rows[k] is None and (before := rows[k - 1]) is not None:
                rows[k] = children.get((shelf.ids[before], self._digests[k]))

    def _asks_again(self, shelf: Shelf, trunk: list[int]) -> bool:
        """Whether this is the session's first and only question, sent again for a new reply."""
        return (
            len(self._messages) == 1
            and "id" not in self._messages[0]
            and shelf.digests[trunk[0]] == self._digests[0]
            and shelf["at"][trunk[0]] != UNDATED
            and not is_stale(shelf, trunk[0], self._now)
            and shelf.codes.get("user") not in shelf["role"][trunk[1:]].tolist()
            and len(message_text(self._messages[0]).split()) >= _RETRY_WORDS
        )

    def _opens_anew(self, shelf: Shelf, trunk: list[int], rows: Rows) -> bool:
        """Whether the last message is a new chat's first question, in words that an old chat's had."""
        *before, row = rows
        if row not in trunk or speaker(self._messages[-1]) != "user":
            return False
        if not asked(shelf, row) and shelf["state"][row] != State.FORGOTTEN:
            return False
        if any(earlier is not None and asked(shelf, earlier) for earlier in before) or not (
            draft := self._draft(len(before))
        ):
            return False
        if draft.at is not None:
            return is_stale(shelf, row, draft.at)
        return is_stale(shelf, row, self._now) or any(asked(shelf, later) for later in trunk[trunk.index(row) + 1 :])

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
        said = [(speaker(message), digest) for message, digest in zip(self._messages, self._digests, strict=True)]
        erased = resent(shelf, said, rows, self._now)
        pending: list[Draft] = []
        first = rows.index(None)
        parent = None if not first or (row := rows[first - 1]) is None else shelf.ids[row]
        for k in range(first, len(rows)):
            row, index = rows[k], self._indexes[k]
            if row is None and k in erased:
                rows[k] = erased[k]
            elif row is None and (draft := self._draft(k)):
                given = change.ids[index]
                draft.id = change.ids[index] = given if given and given not in shelf.by_id else new_id()
                draft.parent, parent = parent, draft.id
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
            parent = parent if (row := rows[k]) is None else shelf.ids[row]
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


def _spread(drafts: list[Draft], low: float, high: float) -> None:
    for step, draft in enumerate(drafts, 1):
        draft.position = low + (high - low) * step / (len(drafts) + 1)


def is_blank(message: Message) -> bool:
    """Whether a message says nothing and belongs to no tool round."""
    said = message.get("content") or message.get("tool_calls") or message.get("function_call")
    return not said and message["role"] not in _RESULT_ROLES
