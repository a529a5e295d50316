"""The pages and chunks that a source is stored as, and their ids."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from biomem.store._index import MemoryIndex
from biomem.store._per_index import IndexState, PerIndex
from biomem.store._schema import Form
from biomem.text._hashes import hashed

Position = tuple[str, ...]
"""A part's page, offset and row. It is empty for a whole document, and for a chunk that doesn't say where it is."""
PARENT = "ref_doc_id"
"""The key of the metadata that ties together the parts of a document that has no source."""
ITEM = "langgraph_item"
"""The key of the metadata that marks an item of LangGraph's store, whose source is only its address."""


def position_of(metadata: Mapping[str, Any]) -> Position:
    page = metadata.get("page_label") if metadata.get("page") is None else metadata["page"]
    given = page, metadata.get("start_index"), metadata.get("row")
    return () if given == (None, None, None) else tuple("" if value is None else str(value) for value in given)


def owner_of(source: str | None, metadata: Mapping[str, Any]) -> str | None:
    """What a part is a part of."""
    return source or (str(metadata[PARENT]) if metadata.get(PARENT) else None)


def first_id(source: str, position: Position = ()) -> str:
    return hashed("document", source, *position)


def ids_from(first: str) -> Iterator[str]:
    """Parts may share a position, and one that moves keeps its id, so the first may be taken."""
    yield first
    yield from (hashed(first, str(number)) for number in count(1))


class Parts(IndexState):
    """The rows of each source's documents by position, so that a write needn't go through the whole index."""

    def __init__(self, index: MemoryIndex) -> None:
        super().__init__(index)
        self._seen = 0
        self._rows: dict[str, dict[Position, list[int]]] = defaultdict(dict)

    @staticmethod
    def of(index: MemoryIndex) -> Parts:
        parts = _PARTS.of(index)
        for row in range(parts._seen, index.size):
            labels = index.labels.get(row, {})
            metadata = labels.get("metadata", {})
            owner = owner_of(labels.get("source"), metadata)
            if owner and index.rows.form[row] == Form.DOCUMENT and ITEM not in metadata:
                parts._rows[owner].setdefault(position_of(metadata), []).append(row)
        parts._seen = index.size
        return parts

    def at(self, owner: str, position: Position) -> list[int]:
        live = self._index.rows.live
        return [row for row in self._rows.get(owner, {}).get(position, ()) if live[row]]

    def all(self, owner: str) -> list[int]:
        return [row for position in self._rows.get(owner, {}) for row in self.at(owner, position)]


_PARTS = PerIndex(Parts)
