"""Store imported conversations, a batch to a transaction, so that an interrupted import keeps what it did."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from biomem.admin.imports._ids import identify
from biomem.admin.imports._report import FORGOTTEN, PRESENT, DraftedChat, Tally
from biomem.knowledge._rules import SURE_RULE
from biomem.knowledge._statements import Statements
from biomem.prompt._echoes import message_digest
from biomem.reading._kinds import RULES
from biomem.store._index import MemoryIndex
from biomem.store._schema import State, to_json
from biomem.store._tables import Transaction
from biomem.store._view import View
from biomem.text._credentials import mask_data, masked
from biomem.write import _changes
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft, batched, spread


@dataclass(frozen=True)
class ChatImport:
    """`advance` is told how many characters of messages each batch dealt with."""

    view: View
    tally: Tally
    keep_instructions: bool
    advance: Callable[[int], None]

    def store(self, conversations: Sequence[DraftedChat]) -> None:
        names = self.view.read(lambda index: identify(index, [(c.name, c.chat) for c in conversations]))
        for conversation, (session, ids) in zip(conversations, names, strict=True):
            conversation.chat.session, conversation.chat.messages = session, []
            for place, draft in conversation.placed.items():
                draft.id, draft.session = ids[place], draft.session or session
            self.tally.formats[conversation.chat.format] = None
            for reason, count in Counter(conversation.chat.skipped).items():
                self.tally.skip("message", reason, count=count)
            self.view.read(partial(_place, conversation=conversation))
            if conversation.chat.hooked:
                self._agree_with_hook(conversation)
        titles = {c.chat.session: c.chat.title for c in conversations}
        for batch in batched((draft for c in conversations for draft in c.drafts), lambda draft: len(draft.text)):
            self._store_batch(batch, titles)
            self.advance(sum(len(draft.text) for draft in batch))
        self.tally.updated += len(commit(self.view, lambda index: _branches(index, conversations)).states)

    def _agree_with_hook(self, conversation: DraftedChat) -> None:
        """The hook or an earlier import may have stored some of it in another scope, or outside any."""
        view, placed = self.view, conversation.placed
        for part in replace(view.of(view.space._replace(scope="")), across=True).parts():
            for place in part.read(partial(_held_by, conversation=conversation)) if part.space != view.space else ():
                del placed[place]
                self.tally.skip("message", PRESENT)
        if view.engine.settings.mask_credentials:
            placed.update({place: _masked(draft) for place, draft in placed.items()})
            conversation.chat.title = masked(conversation.chat.title or "")

    def _store_batch(self, batch: list[Draft], titles: dict[str | None, str | None]) -> None:
        places = {(draft.id, draft.session): draft.position for draft in batch if draft.position}
        labels = {"imported": True} | ({} if self.keep_instructions else {"standing": False})
        labelled = [replace(draft, metadata={**draft.metadata, **labels}) for draft in batch]

        def plan(index: MemoryIndex) -> Change:
            # The first of two with one id wins: ChatGPT repeats the custom instructions in every conversation.
            unique = {(draft.id, draft.session): draft for draft in reversed(labelled)}
            change = _changes.append(index, [d for d in labelled if unique[d.id, d.session] is d], None)
            for draft in (draft for draft in change.drafts if draft.seq is None):
                draft.position = places.get((draft.id, draft.session), draft.position)
            change.also = finish if change.drafts else None
            return change

        def finish(transaction: Transaction) -> None:
            for session in {draft.session for draft in batch}:
                if session and (title := titles.get(session)):
                    _entitle(transaction, session, title)

        change = commit(self.view, plan)
        added, forgotten = sum(draft.seq is None for draft in change.drafts), change.ids.count(None)
        if not self.keep_instructions:
            self.tally.instructions += self.view.read(lambda index: _instructing(index, change.drafts))
        self.tally.added += added
        self.tally.scopes.update([self.view.space.scope] * bool(added))
        self.tally.updated += len(change.drafts) - added
        self.tally.sessions |= {(self.view.space.name, draft.session) for draft in change.drafts if draft.session}
        self.tally.skip("message", FORGOTTEN, count=forgotten)
        self.tally.skip("message", PRESENT, count=len(batch) - len(change.drafts) - forgotten)


def _masked(draft: Draft) -> Draft:
    stored = json.loads(draft.message) if draft.message else {"role": draft.role, "content": draft.text}
    before, message = to_json(stored), mask_data(stored)
    if (after := to_json(message)) == before:
        return draft
    return replace(draft, text=masked(draft.text), message=draft.message and after, digest=message_digest(message))


def _entitle(transaction: Transaction, session: str, title: str) -> None:
    """A title that the user has given stays."""
    if not any(row.title is not None for row in transaction.rows("sessions", "title", name=session)):
        transaction.set_session(session, title=title)


def _instructing(index: MemoryIndex, drafts: Iterable[Draft]) -> int:
    rows, statements = (index.by_id.get(draft.id or "", -1) for draft in drafts), Statements.of(index).by_row
    return sum(any(said.chance(*RULES) >= SURE_RULE for said in statements.get(row, ())) for row in rows)


def _branches(index: MemoryIndex, conversations: Sequence[DraftedChat]) -> Change:
    """Since an earlier export, the user may have gone over to another branch."""
    left = {key for conversation in conversations for key in conversation.chat.left}
    kept = {draft.id or "" for c in conversations if c.chat.left for draft in c.drafts}
    change = Change()
    for key, row in index.by_id.items() if left else ():
        if key in kept and index.rows.state[row] == State.BRANCHED:
            change.states[int(index.rows.seq[row])] = State.LIVE
        elif key not in kept and (key in left or key.rpartition(":")[0] in left) and index.rows.live[row]:
            change.states[int(index.rows.seq[row])] = State.BRANCHED
    return change


def _held_by(index: MemoryIndex, conversation: DraftedChat) -> list[int]:
    """The places of the messages that a space has, or has forgotten."""
    timeline = index.timelines.get(conversation.chat.session or "", ())
    unclaimed, found = _unclaimed(index, timeline, conversation.drafts), []
    for place, draft in conversation.placed.items():
        row = index.by_id.get(draft.id or "")
        is_known = row is not None and (_changes.is_unique(draft.id or "") or row in timeline)
        if is_known or _claim(unclaimed, draft) is not None:
            found.append(place)
    return found


def _unclaimed(index: MemoryIndex, timeline: Sequence[int], drafts: Iterable[Draft]) -> dict[int, list[int]]:
    """By their digests, the rows that no draft's id names, the last first."""
    known, unclaimed = {draft.id for draft in drafts}, defaultdict(list)
    for row in reversed(timeline):
        if index.ids[row] not in known:
            unclaimed[index.digests[row]].append(row)
    return unclaimed


def _claim(unclaimed: dict[int, list[int]], draft: Draft) -> int | None:
    """Whether the hook masked the words depends on its version and its settings."""
    same = (unclaimed.get(draft.digest) or unclaimed.get(_masked(draft).digest)) if unclaimed else None
    return same.pop() if same else None


def _place(index: MemoryIndex, conversation: DraftedChat) -> None:
    """Put what a stored session lacks between what it has. What the hook stored is known by its words."""
    drafts = [draft for draft in conversation.drafts if draft.session == conversation.chat.session]
    if not (timeline := index.timelines.get(conversation.chat.session or "")):
        return
    unclaimed = _unclaimed(index, timeline if conversation.chat.hooked else (), drafts)
    rows = {index.ids[row]: row for row in timeline}
    low, pending = index.positions[timeline[0]] - 1, list[Draft]()
    for draft in drafts:
        if draft.id not in index.by_id and (same := _claim(unclaimed, draft)) is not None:
            draft.id = index.ids[same]
        if (found := rows.get(draft.id or "")) is None:
            pending.append(draft)
            continue
        spread(pending, low, index.positions[found])
        low, pending = index.positions[found], []
