"""Keep imported documents in step with the files that they came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from biomem.store._index import MemoryIndex, held
from biomem.store._schema import Form
from biomem.store._view import View
from biomem.text._time import to_micros
from biomem.write import _changes
from biomem.write._commit import commit
from biomem.write._drafts import Draft
from biomem.write._edits import put_documents


def store_documents(view: View, batch: Sequence[tuple[Draft, datetime | None]]) -> tuple[int, int]:
    """Store drafts, each with its file's time. Returns how many were new, and how many had changed."""

    def dated(index: MemoryIndex, draft: Draft, modified: datetime | None) -> Draft:
        row = held(index, draft.id or "")
        # Saving or copying a file changes its time, and a text that is the same keeps its own.
        same = row is not None and index.contents([row])[0].text == draft.text
        return draft if same or draft.at is not None or modified is None else replace(draft, at=to_micros(modified))

    return put_documents(view, lambda index: [dated(index, *entry) for entry in batch])


def imported_files(view: View) -> dict[str, list[str]]:
    """The path of each file that documents came from, with their ids."""

    def work(index: MemoryIndex) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for row, file in _imported(index):
            files.setdefault(file, []).append(index.ids[row])
        return files

    return view.read(work)


def remove_documents(view: View, gone: Callable[[str, str], bool]) -> int:
    """Forget the imported documents that `gone` picks, given a file's path and a record's id."""

    def picked(index: MemoryIndex) -> list[int]:
        return [row for row, file in _imported(index) if gone(file, index.ids[row])]

    return len(commit(view, lambda index: _changes.forget(index, picked(index))).forget)


def _imported(index: MemoryIndex) -> Iterator[tuple[int, str]]:
    for row, labels in index.labels.items():
        metadata = labels.get("metadata", {})
        file = metadata.get("file") if metadata.get("imported") is True else None
        if isinstance(file, str) and index.rows.form[row] == Form.DOCUMENT:
            yield row, file
