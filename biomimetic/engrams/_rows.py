"""Engrams as the ledger keeps them: a row for each example, with its earlier versions inside it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from biomem.store._embedders import Embedder
from biomem.store._index import MemoryIndex
from biomem.store._schema import to_json
from biomem.store._tables import Row, Transaction
from biomem.store._view import View
from biomem.text._cuts import printable

FORGOTTEN = "forgotten"
"""The kind of a tombstone, which keeps a resent conversation from teaching an engram again."""
MATCHED_CHARS = 2000
STEP = " > "
_VERSIONED = ("kind", "pattern", "success", "request")


@dataclass(frozen=True, kw_only=True)
class Example:
    """An engram to write.

    A learned one copies only its request. Its `example` names the record that settled it, and the export reads the turn
    from the records, so that no reply or result outlives its own record here.
    """

    id: str
    kind: str
    pattern: str
    success: bool
    request: str
    example: dict[str, Any] = field(default_factory=dict)
    session: str | None = None
    record: int | None = None

    def is_stored_as(self, row: Row | None) -> bool:
        return (
            row is not None
            and not self.revises(row)
            and (row.example, row.session) == (to_json(self.example), self.session)
        )

    def revises(self, row: Row) -> bool:
        return any(getattr(row, name) != getattr(self, name) for name in _VERSIONED)


def request_vectors(embedder: Embedder, requests: Iterable[str]) -> list[bytes]:
    """Each request's vector, as the ledger keeps it."""
    vectors = embedder.texts([printable(request[:MATCHED_CHARS]) for request in requests])
    return [vector.astype("<f2").tobytes() for vector in vectors]


def is_withheld(index: MemoryIndex, engram: Row) -> bool:
    """Whether the request that it quotes is hidden or has expired."""
    row = index.by_seq.get(engram.record)
    return row is not None and bool(index.rows.hidden[row] or index.is_gone(row))


def stored(view: View, space: int, ids: Iterable[str]) -> dict[str, Row]:
    """The rows with these ids, tombstones included."""
    return {row.id: row for row in view.engine.ledger.rows(space, "engrams", id=list(ids))}


def write(view: View, transaction: Transaction, examples: Sequence[tuple[Example, bytes]]) -> None:
    """Store examples with their vectors. A changed one gets a new row, which is how other processes notice."""
    now = view.micros()
    known = {row.id: row for row in transaction.rows("engrams", id=[example.id for example, _ in examples])}
    depth = view.engine.settings.version_depth_engrams
    for example, vector in examples:
        earlier: list[dict[str, Any]] = []
        if (old := known.get(example.id)) is not None:
            transaction.delete("engrams", seq=old.seq)
            earlier = json.loads(old.earlier or "[]")
            if old.kind != FORGOTTEN and example.revises(old):
                earlier.append({name: getattr(old, name) for name in (*_VERSIONED, "at")})
        values = {name: getattr(example, name) for name in ("id", *_VERSIONED, "session", "record")}
        values |= {"at": now, "vector": vector}
        values |= {"example": to_json(example.example), "earlier": to_json(earlier[-depth:] if depth else None)}
        transaction.insert("engrams", [values])


def erase(transaction: Transaction, row: Row) -> None:
    transaction.erased()
    transaction.delete("engrams", seq=row.seq)
    if row.record is not None:
        kept = {name: getattr(row, name) for name in ("id", "record", "session", "at")}
        blank = {"kind": FORGOTTEN, "pattern": "", "success": False, "request": "", "vector": b""}
        transaction.insert("engrams", [kept | blank])
