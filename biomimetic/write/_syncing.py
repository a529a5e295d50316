"""Bring each source's stored parts into step with those that one call gives."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import replace

from biomem._errors import InputError
from biomem._results import Synced
from biomem.store._index import MemoryIndex
from biomem.store._view import View
from biomem.text._hashes import hashed
from biomem.write import _changes
from biomem.write._commit import commit
from biomem.write._drafts import Draft, batched
from biomem.write._edits import put_documents
from biomem.write._loaded import drafts_of
from biomem.write._parts import Parts, first_id, ids_from, owner_of, position_of

log = logging.getLogger("biomem")
Progress = Callable[[int, int | None], object]


def add_documents(view: View, documents: object, progress: Progress | None, expires: int | None) -> Synced:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of (done, total), not {type(progress).__name__}.")
    sync = _Sync(view, progress, len(documents) if isinstance(documents, Sized) else None)
    for batch in batched(drafts_of(documents), lambda draft: len(draft.text)):
        sync.take([replace(draft, expires=expires) for draft in batch])
    return sync.finish()


class _Sync:
    """A part whose text is stored keeps that record, wherever it has moved to, and so is not embedded again.

    A changed part waits for the end of the input, since the text that it would overwrite may still come.
    """

    def __init__(self, view: View, progress: Progress | None, total: int | None) -> None:
        self._view, self._progress, self._total = view, progress, total
        self._stored: dict[str, dict[tuple[str, bool], deque[str]]] = {}
        """For each source, the ids that no part has claimed yet, by text and by whether they have a position."""
        self._claimed: set[str] = set()
        self._unused: dict[str, Iterator[str]] = {}
        self._waiting: list[Draft] = []
        self._has_text: dict[str, bool] = {}
        self._counts = Counter[str]()

    def take(self, batch: Sequence[Draft]) -> None:
        owners = [owner_of(draft.source, draft.metadata) for draft in batch]
        if unseen := {owner for owner in owners if owner and owner not in self._stored}:
            self._stored |= self._view.read(lambda index: {owner: _by_text(index, owner) for owner in unseen})
        ready = []
        for draft, owner in zip(batch, owners, strict=True):
            if draft.source:
                self._has_text[draft.source] = self._has_text.get(draft.source, False) or bool(draft.text)
            if not draft.text:
                self._counts["blank"] += 1
            elif not (stored := self._stored.get(owner or "")):
                ready.append(self._named(draft))
            elif same := stored.get((hashed(draft.text), bool(position_of(draft.metadata)))):
                self._claimed.add(same[0])
                ready.append(replace(draft, id=same.popleft()))
            else:
                self._waiting.append(draft)
        self._store(ready)

    def finish(self) -> Synced:
        self._total = self._counts.total() + len(self._waiting)
        for batch in batched(self._waiting, lambda draft: len(draft.text)):
            self._store([self._named(draft) for draft in batch])

        def gone(index: MemoryIndex) -> list[int]:
            parts = Parts.of(index)
            return [row for owner in self._stored for row in parts.all(owner) if index.ids[row] not in self._claimed]

        removed = len(commit(self._view, lambda index: _changes.forget(index, gone(index))).forget)
        self._report()
        textless = tuple(source for source, has_text in self._has_text.items() if not has_text)
        for source in textless:
            log.warning("%s has no text, so nothing of it is stored. If it is a scan, run OCR on it first.", source)
        counts = {name: self._counts[name] for name in ("added", "updated", "unchanged", "blank")}
        return Synced(**counts, removed=removed, textless=textless)

    def _named(self, draft: Draft) -> Draft:
        name = first = draft.id or ""
        while name in self._claimed:
            name = next(self._unused.setdefault(first, ids_from(first)))
        self._claimed.add(name)
        return replace(draft, id=name)

    def _store(self, drafts: Sequence[Draft]) -> None:
        added, updated = put_documents(self._view, lambda _: drafts)
        self._counts.update(added=added, updated=updated, unchanged=len(drafts) - added - updated)
        self._report()

    def _report(self) -> None:
        if self._progress:
            self._progress(self._counts.total(), self._total)


def _by_text(index: MemoryIndex, owner: str) -> dict[tuple[str, bool], deque[str]]:
    rows, whole = Parts.of(index).all(owner), first_id(owner)
    found: dict[tuple[str, bool], deque[str]] = defaultdict(deque)
    for row, content in zip(rows, index.contents(rows), strict=True):
        # The id of the whole never goes to a page.
        placed = content.id != whole and bool(position_of(index.labels[row].get("metadata", {})))
        found[hashed(Draft.of(content).whole().text if content.hidden else content.text), placed].append(content.id)
    return found
