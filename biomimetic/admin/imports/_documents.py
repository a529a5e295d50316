"""Keep imported documents in step with the files that they came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from biomem.store._engine import View
from biomem.store._index import MemoryIndex, held
from biomem.store._schema import Form
from biomem.text._time import to_micros
from biomem.write import _changes
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft


def store_documents(view: View, batch: Sequence[tuple[Draft, datetime | None]]) -> tuple[int, int]:
    """Store drafts, each with its file's time. Returns how many were new, and how many were written in all."""
    fresh = 0

    def plan(index: MemoryIndex) -> Change:
        nonlocal fresh
        drafts, fresh = [], 0
        for draft, modified in batch:
            row = held(index, draft.id or "")
            fresh += row is None
            # Saving or copying a file changes its time, and a text that is the same keeps its own.
            same = row is not None and index.contents([row])[0].text == draft.text
            dated = same or draft.at is not None
            drafts.append(draft if dated or modified is None else replace(draft, at=to_micros(modified)))
        return _changes.put(index, drafts, view.micros())

    written = len(commit(view, plan).drafts)
    return fresh, written


def remove_documents(view: View, root: str, gone: Callable[[str, str], bool]) -> int:
    """Forget the documents from files at or under `root` that `gone` picks, given a file's path and a record's id."""

    def plan(index: MemoryIndex) -> Change:
        rows = []
        for row, labels in index.labels.items():
            metadata = labels.get("metadata", {})
            file = metadata.get("file") if metadata.get("imported") is True else None
            under = isinstance(file, str) and f"{file}/".startswith(f"{root.rstrip('/')}/")
            if under and index.rows.form[row] == Form.DOCUMENT and gone(str(file), index.ids[row]):
                rows.append(row)
        return _changes.forget(index, rows)

    return len(commit(view, plan).forget)
