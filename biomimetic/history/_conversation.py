"""Plan the storing of a conversation that the caller resends: only what the session hasn't seen is new."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np

from biomem._errors import BiomemError, InputError, LimitError
from biomem.history._alignment import align
from biomem.history._branches import abandoned, asked, lineage
from biomem.history._tombstones import is_stale, resent
from biomem.prompt._echoes import is_shortened, message_digest, names_its_record
from biomem.prompt._messages import SYSTEM_ROLES, Message, is_blank, message_text, speaker
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import State
from biomem.store._view import View
from biomem.text._cuts import CUT
from biomem.write._arrivals import UNSTORED
from biomem.write._changes import is_unique, locate, masks, redaction, reused
from biomem.write._commit import Change
from biomem.write._drafts import Draft, from_message, new_id, spread
from biomem.write._forget_requests import AFTER_GAP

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
        view: View,
        now: int,
        on_unstorable: Callable[[BiomemError], None] | None = None,
    ) -> None:
        self._on_unstorable = on_unstorable
        self._reported: set[int] = set()
        self._size, self._session, self._view, self._now = len(messages), session, view, now
        self._positions = [i for i, m in enumerate(messages) if m["role"] not in SYSTEM_ROLES and not is_blank(m)]
        self._messages = [messages[i] for i in self._positions]
        self._digests = [message_digest(message) for message in self._messages]

    def plan(self, index: MemoryIndex) -> Change:
        """`ids` has each message's record id, or None for one that isn't stored."""
        change = Change(ids=[None] * self._size)
        rows = self._by_id(index, change)
        timeline = np.array(index.timelines.get(self._session, []), np.int64)
        for role in SYSTEM_ROLES:  # `add_messages` stores them, and nothing here is compared with them.
            if role in index.codes:
                timeline = timeline[index.rows.role[timeline] != index.codes[role]]
        sure = {row for k, row in enumerate(rows) if row is not None and is_unique(self._messages[k]["id"])}
        branched = index.rows.state[timeline] == State.BRANCHED
        # A branch that the caller has gone back to is recalled again.
        returned = set(timeline[branched].tolist()).intersection(rows)
        trunk: list[int] = timeline[~branched | np.isin(timeline, list(returned)) if returned else ~branched].tolist()
        if trunk and not sure.issuperset(rows):
            self._by_order(index, trunk, rows, sure)
        returned.intersection_update(rows)
        if returned or None in rows:
            left = abandoned(index, timeline.tolist(), self._messages, rows, sure)
            for wanted, changed in ((State.BRANCHED, left), (State.LIVE, returned)):
                change.states |= {
                    int(index.rows.seq[r]): wanted for r in changed if index.rows.state[r] != State.FORGOTTEN
                }
        if None in rows:
            self._add_new(index, rows, change)
        erased = set(self._forgotten(index, [row for row in rows if row is not None]))
        for position, row in zip(self._positions, rows, strict=True):
            if row is not None:
                change.ids[position] = None if row in erased else index.ids[row]
        return change

    @staticmethod
    def _forgotten(index: MemoryIndex, rows: list[int]) -> list[int]:
        among = np.array(rows, np.int64)
        found: list[int] = among[index.is_gone(among)].tolist()
        return found

    def _draft(self, k: int) -> Draft | None:
        expiry = partial(self._view.expiry, past=True)
        try:
            draft = from_message(self._messages[k], self._positions[k], self._session, self._view.zone, expiry)
        except (InputError, LimitError) as error:
            if self._on_unstorable is None:
                raise
            if k not in self._reported:
                self._reported.add(k)
                self._on_unstorable(error)
            return None
        draft.session = self._session
        return None if draft.metadata.get(UNSTORED) else draft

    def _by_id(self, index: MemoryIndex, change: Change) -> Rows:
        rows: Rows = [None] * len(self._messages)
        claimed: set[str] = set()
        own, renumbered = set(index.timelines.get(self._session, ())), False
        for k, message in enumerate(self._messages):
            given, digest, position = message.get("id"), self._digests[k], self._positions[k]
            if not isinstance(given, str) or given in claimed:
                continue
            claimed.add(given)
            row = index.by_id.get(given)
            if row is None or row not in own or index.digests[row] != digest:
                change.ids[position], row = locate(index, given, self._session, digest)
            if row is None or index.digests[row] == digest:
                # Once the ids have started again, the same number and words are a coincidence.
                rows[k] = None if renumbered and not is_unique(given) else row
            elif names_its_record(text := message_text(message)) or _is_left_of(index, row, text):
                rows[k] = row
            elif (other := reused(given, self._session, digest)) in index.by_id:
                follows = index.by_id.get(index.parents[index.by_id[other]] or "", -1) == rows[k - 1]
                rows[k], renumbered = index.by_id[other] if follows or not renumbered else None, True
            elif self._replaces(index, k, row, rows, renumbered):
                rows[k] = row
                change.drafts += [redaction(index, row, draft)] if (draft := self._draft(k)) else []
            else:
                change.ids[position], renumbered = other, True
        return rows

    def _replaces(self, index: MemoryIndex, k: int, row: int, rows: Rows, renumbered: bool) -> bool:
        """Whether message `k` is the record with its id, reworded. Otherwise a new chat has used the id again."""
        message = self._messages[k]
        if index.is_gone(row):
            return False
        if is_unique(message["id"]) or masks(message_text(message), index, row):
            return True
        if renumbered:
            return False
        timeline, before = index.timelines[self._session], rows[k - 1] if k else None
        if speaker(message) != "user" and row == timeline[-1] and before is not None:
            return index.parents[row] == index.ids[before]
        # The conversation goes on as it did, up to the question that the session heard last.
        last = next((r for r in reversed(timeline) if asked(index, r)), row)
        later = zip(self._messages[k + 1 :], self._digests[k + 1 :], strict=True)
        return any(
            digest == index.digests[last] and "id" in m and locate(index, m["id"], self._session, digest)[1] == last
            for m, digest in later
        )

    def _by_order(self, index: MemoryIndex, trunk: list[int], rows: Rows, sure: set[int]) -> None:
        """Fill in the rows that their order shows."""
        # The newest chat is tried before the rest, since an older one may have opened with the same words.
        newest = lineage(index, trunk[-1], len(rows))
        starts = [i for i, row in enumerate(newest) if index.digests[row] == self._digests[0]][:_TRIES]
        ends = (newest[i:] for i in starts if i + 1 < len(newest) or index.parents[newest[i]] is None)
        for line in chain([trunk], ends):
            if len(line) <= len(rows) and all(
                row == old
                or (row not in sure and index.digests[old] == digest and index.rows.state.item(old) != State.BRANCHED)
                for old, row, digest in zip(line, rows, self._digests, strict=False)
            ):
                taken = set(line)
                rows[:] = [*line, *(None if row in taken else row for row in rows[len(line) :])]
                break
        retry = self._asks_again(index, trunk)
        if retry:
            rows[0] = trunk[0]
        elif None in rows:
            self._align(index, trunk, rows)
            self._by_parent(index, trunk, rows)
        if not retry and rows[-1] not in sure and self._opens_anew(index, trunk, rows):
            rows[-1] = None

    def _align(self, index: MemoryIndex, trunk: list[int], rows: Rows) -> None:
        # A tombstone that wasn't resent may be of a branch left long ago, and then it would only break up a run.
        sent, digests = set(rows), set(self._digests)
        stale = {r for r in self._forgotten(index, trunk[:-1]) if r not in sent and index.digests[r] not in digests}
        line = [row for row in trunk if row not in stale] if stale else trunk
        place: dict[int | None, int] = dict(zip(line, range(len(line)), strict=True))
        own = [k for k, row in enumerate(rows) if row is None or row in place]
        stored, incoming = [index.digests[row] for row in line], [self._digests[k] for k in own]
        anchors: Rows = [place.get(rows[k]) for k in own]
        matches = align(stored, incoming, anchors)
        if wholes := self._wholes(index, line, own, matches):
            matches = align(stored, [wholes.get(k, self._digests[k]) for k in own], anchors)
        for k, match in zip(own, matches, strict=True):
            rows[k] = None if match is None else line[match]

    def _by_parent(self, index: MemoryIndex, trunk: list[int], rows: Rows) -> None:
        """Other chats may lie between a message and the one that it followed, where they break up a run."""
        sent = set(rows)
        children = {(index.parents[row], index.digests[row]): row for row in trunk if row not in sent}
        for k in range(1, len(rows)):
            if rows[k] is None and (before := rows[k - 1]) is not None:
                rows[k] = children.get((index.ids[before], self._digests[k]))

    def _asks_again(self, index: MemoryIndex, trunk: list[int]) -> bool:
        """Whether this is the session's first and only question, sent again for a new reply."""
        return (
            len(self._messages) == 1
            and "id" not in self._messages[0]
            and index.digests[trunk[0]] == self._digests[0]
            and index.rows.at[trunk[0]] != UNDATED
            and not is_stale(index, trunk[0], self._now)
            and index.codes.get("user") not in index.rows.role[trunk[1:]].tolist()
            and len(message_text(self._messages[0]).split()) >= _RETRY_WORDS
        )

    def _opens_anew(self, index: MemoryIndex, trunk: list[int], rows: Rows) -> bool:
        """Whether the last message is a new chat's first question, in words that an old chat's had."""
        *before, row = rows
        if row not in trunk or speaker(self._messages[-1]) != "user":
            return False
        if not asked(index, row) and index.rows.state[row] != State.FORGOTTEN:
            return False
        follows_question = any(earlier is not None and asked(index, earlier) for earlier in before)
        if follows_question or not (draft := self._draft(len(before))):
            return False
        if draft.at is not None:
            return is_stale(index, row, draft.at)
        return is_stale(index, row, self._now) or any(asked(index, later) for later in trunk[trunk.index(row) + 1 :])

    def _wholes(self, index: MemoryIndex, trunk: list[int], own: list[int], matches: Rows) -> dict[int, int]:
        """An app may send back a prompt that we wrote. For each message that it shortened, the original's digest."""
        unknown = [k for k, match in zip(own, matches, strict=True) if match is None]
        cut = {k: text for k in unknown if CUT in (text := message_text(self._messages[k]))}
        if not cut:
            return {}
        taken = set(matches)
        free = [row for i, row in enumerate(trunk) if i not in taken][-_MOST_COMPARED:]
        originals = list(zip(free, index.contents(free), strict=True))
        return {
            k: index.digests[row]
            for k, text in cut.items()
            for row, whole in originals
            if whole.role == speaker(self._messages[k]) and is_shortened(text, whole.text)
        }

    def _add_new(self, index: MemoryIndex, rows: Rows, change: Change) -> None:
        timeline = index.timelines.get(self._session, [])
        turn = next((k for k in reversed(range(len(rows))) if speaker(self._messages[k]) == "user"), 0)
        said = [(speaker(message), digest) for message, digest in zip(self._messages, self._digests, strict=True)]
        erased = resent(index, said, rows, self._now)
        pending: list[Draft] = []
        first = rows.index(None)
        parent = None if not first or (row := rows[first - 1]) is None else index.ids[row]
        for k in range(first, len(rows)):
            row, position = rows[k], self._positions[k]
            if row is None and k in erased:
                rows[k] = erased[k]
            elif row is None and (draft := self._draft(k)):
                given = change.ids[position]
                draft.id = change.ids[position] = given if given and given not in index.by_id else new_id()
                draft.parent, parent = parent, draft.id
                if draft.at is None:
                    draft.at = self._now if k >= turn else self._answered_at(index, rows, k)
                pending.append(draft)
                change.drafts.append(draft)
            elif row is None:
                change.ids[position], parent = None, AFTER_GAP
            elif pending and row in timeline:
                place, high = timeline.index(row), index.positions[row]
                spread(pending, index.positions[timeline[place - 1]] if place else high - 1, high)
                pending = []
            parent = parent if (row := rows[k]) is None else index.ids[row]
        end = index.positions[timeline[-1]] if timeline else 0.0
        spread(pending, end, end + len(pending) + 1)

    def _answered_at(self, index: MemoryIndex, rows: Rows, k: int) -> int | None:
        """A reply that arrives with a later question has the time of its own turn. Any other old message has none."""
        for before in range(k, -1, -1):
            if (row := rows[before]) is not None:
                return None if index.rows.at[row] == UNDATED else int(index.rows.at[row])
            if speaker(self._messages[before]) == "user":
                break
        return None


def _is_left_of(index: MemoryIndex, row: int, text: str) -> bool:
    """Whether it is what isn't hidden of a record. As a rewording, it would erase the rest."""
    return bool(index.rows.hidden[row]) and index.contents([row])[0].text == text
