"""One memory's engrams in the process, kept in step with the ledger."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import sqlalchemy as sa

from biomem._engine import View
from biomem.knowledge._engram_matching import Text
from biomem.knowledge._engram_ranking import Entry, Patterns
from biomem.knowledge._engram_rows import MATCHED_CHARS
from biomem.recall._terms import terms_of
from biomem.store._schema import engrams
from biomem.store._shelf import Shelf

_LOADED = [engrams.c[name] for name in ("seq", "kind", "pattern", "success", "at", "record", "request", "vector")]


class EngramIndex:
    """Get one from `EngramIndex.of`, while holding the shelf's lock."""

    def __init__(self) -> None:
        self._revision = 0
        self._entries: dict[int, Entry] = {}
        self._fitted: dict[str, Patterns] = {}

    @classmethod
    def of(cls, view: View, shelf: Shelf) -> EngramIndex:
        index: EngramIndex = shelf.derived.get("engrams") or shelf.derived.setdefault("engrams", cls())
        if index._revision != shelf.revision:
            with view.engine.ledger.reading() as connection:
                index._refresh(connection, shelf.number)
            index._revision = shelf.revision
        return index

    def _refresh(self, connection: sa.Connection, space: int) -> None:
        """Rows never change and their numbers only rise, so the new ones and a count tell all."""
        own, newest = engrams.c.space == space, next(reversed(self._entries), 0)
        for row in connection.execute(sa.select(*_LOADED).where(own, engrams.c.seq > newest).order_by(engrams.c.seq)):
            request = Text.of(np.frombuffer(row.vector, "<f2"), terms_of(row.request[:MATCHED_CHARS]))
            self._entries[row.seq] = Entry(row.kind, row.pattern, row.success, row.at, row.record, request)
            self._fitted.pop(row.kind, None)
        known = own & (engrams.c.seq <= next(reversed(self._entries), 0))
        if connection.execute(sa.select(sa.func.count()).where(known)).scalar() != len(self._entries):
            for seq in self._entries.keys() - connection.execute(sa.select(engrams.c.seq).where(known)).scalars():
                self._fitted.pop(self._entries.pop(seq).kind, None)

    def patterns(self, kind: str, described: Mapping[str, Text], without: int | None = None) -> Patterns:
        """Those of a kind. `without` is a request's record, whose own engrams are then left out."""
        if without is not None and any(entry.record == without for entry in self._entries.values()):
            return Patterns([e for e in self._entries.values() if e.kind == kind and e.record != without], described)
        fitted = self._fitted.get(kind)
        if fitted is None or not fitted.has_descriptions(described):
            fitted = self._fitted[kind] = Patterns([e for e in self._entries.values() if e.kind == kind], described)
        return fitted
