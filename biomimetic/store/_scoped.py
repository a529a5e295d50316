"""The index that a scope reads: its own records, and those that its user has outside any scope."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from biomem.store._index import MemoryIndex
from biomem.store._ledger import EVERY_SCOPE, Space
from biomem.store._schema import State
from biomem.store._tables import Head, Row

HIDES = "hides"
"""In a hidden record's metadata, the ids of the records outside its scope that the scope no longer sees."""


class ScopedIndex(MemoryIndex):
    """Several spaces as one, so that a statement in one can supersede a statement in another.

    It is only read: a write is planned on its own space's index. The spaces may use the same ids and session names,
    so `by_id` prefers the first space's records, and the others' sessions have aliases.
    """

    def _spaces(self) -> list[Space]:
        assert self._ledger is not None
        return self._ledger.reach(self.space)

    def _changes(self, moved: Sequence[tuple[Head, int]]) -> Iterator[Sequence[Row]]:
        """In the order of their storing, so that the rows don't depend on when the index was loaded."""
        if rows := [row for batch in super()._changes(moved) for row in batch]:
            yield sorted(rows, key=lambda row: row.seq)

    def _name(self, given: dict[str, Any], rows: range) -> None:
        own = self._heads[self.space._replace(scope="") if self.space.scope == EVERY_SCOPE else self.space].number
        sessions = given["session"] = list(given["session"])
        for i, (space, record_id, row) in enumerate(zip(given["space"], given["id"], rows, strict=True)):
            holder = self.by_id.get(record_id)
            if space == own or holder is None or holder not in self._own:
                self.by_id[record_id] = row
            if space == own:
                self._own.add(row)
            elif (name := sessions[i]) is not None:
                sessions[i] = f"{name}\0{space}"
                self.aliases[sessions[i]] = name

    def clear(self) -> None:
        super().clear()
        self._own: set[int] = set()
        self._unseen: dict[int, int] = {}
        """The rows that `HIDES` names, with their true states."""

    def is_in_scope(self, row: int) -> bool:
        return self.space.scope != EVERY_SCOPE and row in self._own

    def take(self, changes: Sequence[Row]) -> None:
        before = self._unseen
        for row, state in before.items():
            self._set_state(row, state)
        super().take(changes)
        hiding = [row for row in np.flatnonzero(self.rows.hidden).tolist() if self.is_in_scope(row)]
        ids = [i for row in hiding for i in self.labels.get(row, {}).get("metadata", {}).get(HIDES, ())]
        rows = (row for row in self.rows_with(ids) if row not in self._own and self.rows.state[row] <= State.ARCHIVED)
        self._unseen = {row: self.rows.state.item(row) for row in rows}
        for row in self._unseen:
            self._set_state(row, State.BRANCHED)
        self._relink([*before, *self._unseen])

    def rows_with(self, ids: Iterable[str]) -> list[int]:
        wanted = set(ids)
        return [row for row, record_id in enumerate(self.ids) if record_id in wanted] if wanted else []
