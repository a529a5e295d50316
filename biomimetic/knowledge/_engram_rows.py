"""Engrams as the ledger keeps them: a row for each example, with its earlier versions inside it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from biomem._engine import View
from biomem.store._ledger import Row, Transaction
from biomem.store._schema import engrams, to_json

FORGOTTEN = "forgotten"
"""The kind of a tombstone, which keeps a resent conversation from teaching an engram again."""
MATCHED_CHARS = 2000
STEP = " > "
_IDS_AT_ONCE = 900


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
        return (row.kind, row.pattern, row.success, row.request) != (
            self.kind,
            self.pattern,
            self.success,
            self.request,
        )


def stored(view: View, space: int, ids: Iterable[str]) -> dict[str, Row]:
    """The rows with these ids, tombstones included."""
    with view.engine.ledger.reading() as connection:
        return _stored(connection, space, list(ids))


def _stored(connection: sa.Connection, space: int, ids: list[str]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for start in range(0, len(ids), _IDS_AT_ONCE):
        own = (engrams.c.space == space) & engrams.c.id.in_(ids[start : start + _IDS_AT_ONCE])
        found |= {row.id: row for row in connection.execute(sa.select(engrams).where(own))}
    return found


def write(view: View, transaction: Transaction, examples: Sequence[tuple[Example, bytes]]) -> None:
    """Store examples with their vectors. A changed one gets a new row, which is how other processes notice."""
    execute, now = transaction.connection.execute, view.micros()
    known = _stored(transaction.connection, transaction.space, [example.id for example, _ in examples])
    depth = view.engine.settings.version_depth_engrams
    for example, vector in examples:
        earlier: list[dict[str, Any]] = []
        if (old := known.get(example.id)) is not None:
            execute(engrams.delete().where(engrams.c.seq == old.seq))
            earlier = json.loads(old.earlier or "[]")
            if old.kind != FORGOTTEN and example.revises(old):
                earlier.append({name: getattr(old, name) for name in ("kind", "pattern", "success", "request", "at")})
        values = {name: getattr(example, name) for name in ("id", "kind", "pattern", "success", "request", "session")}
        values |= {"space": transaction.space, "record": example.record, "at": now, "vector": vector}
        values |= {"example": to_json(example.example), "earlier": to_json(earlier[-depth:] if depth else None)}
        execute(engrams.insert(), values)


def erase(transaction: Transaction, row: Row) -> None:
    transaction.erased()
    transaction.connection.execute(engrams.delete().where(engrams.c.seq == row.seq))
    if row.record is not None:
        kept = {name: getattr(row, name) for name in ("space", "id", "record", "session", "at")}
        blank = {"kind": FORGOTTEN, "pattern": "", "success": False, "request": "", "vector": b""}
        transaction.connection.execute(engrams.insert(), kept | blank)
