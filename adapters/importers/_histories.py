"""Store imported conversations, a batch to a transaction, so that an interrupted import keeps what it did."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from biomem import _changes
from biomem._drafts import Draft
from biomem._engine import View
from biomem._writing import Change, commit
from biomem.adapters.importers._formats import Conversation
from biomem.adapters.importers._identity import identify
from biomem.adapters.importers._report import FORGOTTEN, PRESENT, Tally
from biomem.adapters.importers._transcripts import FORMAT as TRANSCRIPT
from biomem.store._ledger import Transaction
from biomem.store._schema import State, sessions
from biomem.store._shelf import Shelf

T = TypeVar("T")
BATCH_RECORDS, BATCH_CHARS = 256, 30_000


def batched(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Batches of a few seconds' work."""
    batch, chars = list[T](), 0
    for item in items:
        batch.append(item)
        chars += size(item)
        if len(batch) >= BATCH_RECORDS or chars >= BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch


@dataclass(frozen=True)
class Histories:
    """`advance` is told how many characters of messages each batch dealt with."""

    view: View
    tally: Tally
    keep_instructions: bool
    advance: Callable[[int], None]

    def store(self, conversations: Sequence[Conversation]) -> None:
        names = self.view.read(lambda shelf: identify(shelf, [(c.name, c.chat) for c in conversations]))
        for conversation, (session, ids) in zip(conversations, names, strict=True):
            conversation.chat.session, conversation.chat.messages = session, []
            for place, draft in conversation.placed.items():
                draft.id, draft.session = ids[place], draft.session or session
            self.tally.formats[conversation.chat.format] = None
            for reason, count in Counter(conversation.chat.skipped).items():
                self.tally.skip("message", reason, count=count)
            self.view.read(partial(_place, conversation=conversation))
        titles = {c.chat.session: c.chat.title for c in conversations}
        for batch in batched((draft for c in conversations for draft in c.drafts), lambda draft: len(draft.text)):
            self._store_batch(batch, titles)
            self.advance(sum(len(draft.text) for draft in batch))
        self.tally.updated += len(commit(self.view, lambda shelf: _branches(shelf, conversations)).states)

    def _store_batch(self, batch: list[Draft], titles: dict[str | None, str | None]) -> None:
        places = {(draft.id, draft.session): draft.position for draft in batch if draft.position}
        labels = {"imported": True} | ({} if self.keep_instructions else {"standing": False})
        labelled = [replace(draft, metadata={**draft.metadata, **labels}) for draft in batch]

        def plan(shelf: Shelf) -> Change:
            # The first of two with one id wins: ChatGPT repeats the custom instructions in every conversation.
            unique = {(draft.id, draft.session): draft for draft in reversed(labelled)}
            change = _changes.append(shelf, [d for d in labelled if unique[d.id, d.session] is d], None)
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
            self.tally.instructions += self.view.read(lambda shelf: _instructing(shelf, change.drafts))
        self.tally.added += added
        self.tally.updated += len(change.drafts) - added
        self.tally.sessions |= {(self.view.space.name, draft.session) for draft in change.drafts if draft.session}
        self.tally.skip("message", FORGOTTEN, count=forgotten)
        self.tally.skip("message", PRESENT, count=len(batch) - len(change.drafts) - forgotten)


def _entitle(transaction: Transaction, session: str, title: str) -> None:
    """A title that the user has given stays."""
    own = sa.select(sessions.c.title).where(sessions.c.space == transaction.space, sessions.c.name == session)
    if transaction.connection.execute(own).scalar() is None:
        transaction.set_session(session, title=title)


def _instructing(shelf: Shelf, drafts: Iterable[Draft]) -> int:
    findings = (shelf.findings.get(shelf.by_id.get(draft.id or "", -1), {}) for draft in drafts)
    return sum(any(kind == "instruction" for _, kind, *_ in found.get("directives", ())) for found in findings)


def _branches(shelf: Shelf, conversations: Sequence[Conversation]) -> Change:
    """Since an earlier export, the user may have gone over to another branch."""
    left = {key for conversation in conversations for key in conversation.chat.left}
    kept = {draft.id or "" for c in conversations if c.chat.left for draft in c.drafts}
    change = Change()
    for key, row in shelf.by_id.items() if left else ():
        if key in kept and shelf["state"][row] == State.BRANCHED:
            change.states[int(shelf["seq"][row])] = State.LIVE
        elif key not in kept and (key in left or key.rpartition(":")[0] in left) and shelf["live"][row]:
            change.states[int(shelf["seq"][row])] = State.BRANCHED
    return change


def _place(shelf: Shelf, conversation: Conversation) -> None:
    """Put what a stored session lacks between what it has. What the hook stored is known by its words."""
    drafts = [draft for draft in conversation.drafts if draft.session == conversation.chat.session]
    if not (timeline := shelf.timelines.get(conversation.chat.session or "")):
        return
    known = {draft.id for draft in drafts}
    unclaimed: dict[int, list[int]] = defaultdict(list)
    for row in reversed(timeline if conversation.chat.format == TRANSCRIPT else ()):
        if shelf.ids[row] not in known:
            unclaimed[shelf.digests[row]].append(row)
    rows = {shelf.ids[row]: row for row in timeline}
    low, pending = shelf.positions[timeline[0]] - 1, list[Draft]()
    for draft in drafts:
        if draft.id not in shelf.by_id and unclaimed.get(draft.digest):
            draft.id = shelf.ids[unclaimed[draft.digest].pop()]
        if (found := rows.get(draft.id or "")) is None:
            pending.append(draft)
            continue
        high = shelf.positions[found]
        for step, between in enumerate(pending, 1):
            between.position = low + (high - low) * step / (len(pending) + 1)
        low, pending = high, []
