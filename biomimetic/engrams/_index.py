"""One memory's engrams in the process, kept in step with the ledger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from biomem.engrams._matching import Text
from biomem.engrams._ranking import Pattern, Ranker, Use
from biomem.engrams._rows import FORGOTTEN, MATCHED_CHARS, is_withheld
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._tables import Tables
from biomem.store._view import View
from biomem.text._terms import terms_of

Key = tuple[str, str]
"""A kind and a pattern's name."""
_LOADED = "seq kind pattern success at record request vector"


class EngramIndex:
    """Get one from `EngramIndex.of`, while holding the index's lock. A write costs only the patterns it touches."""

    def __init__(self) -> None:
        self._revision = 0
        self._keys: dict[int, dict[int, Key]] = defaultdict(dict)
        """By space, and then by `seq`."""
        self._entries: dict[Key, dict[int, Use]] = defaultdict(dict)
        self._patterns: dict[Key, Pattern] = {}
        self._rankers: dict[str, Ranker] = {}

    @classmethod
    def of(cls, view: View, index: MemoryIndex) -> EngramIndex:
        known = _ENGRAMS.of(index, until_erasure=True)
        if known._revision != index.revision:
            with view.engine.ledger.snapshot() as connection:
                for number in index.numbers:
                    known._refresh(Tables(connection, number), index)
            known._revision = index.revision
        return known

    def _refresh(self, tables: Tables, index: MemoryIndex) -> None:
        """Rows never change and their numbers only rise, so the new ones and a count tell all."""
        keys = self._keys[tables.space]
        for row in tables.rows("engrams", _LOADED, after=next(reversed(keys), 0)):
            request = Text.of(np.frombuffer(row.vector, "<f2"), terms_of(row.request[:MATCHED_CHARS]))
            keys[row.seq] = key = (FORGOTTEN, "") if is_withheld(index, row) else (row.kind, row.pattern)
            self._changing(key)[row.seq] = Use(row.success, row.at, row.record, request)
        if tables.count("engrams") != len(keys):
            for seq in keys.keys() - {row.seq for row in tables.rows("engrams", "seq")}:
                key = keys.pop(seq)
                del self._changing(key)[seq]
                if not self._entries[key]:
                    del self._entries[key]

    def _changing(self, key: Key) -> dict[int, Use]:
        self._patterns.pop(key, None)
        self._rankers.pop(key[0], None)
        return self._entries[key]

    def ranker(self, kind: str, described: Mapping[str, Text], floor: float, without: int | None = None) -> Ranker:
        """`without` is a request's record, whose own engrams are then left out."""
        fewer = {
            name: Pattern.of([entry for entry in entries.values() if entry.record != without])
            for (of_kind, name), entries in (self._entries.items() if without is not None else ())
            if of_kind == kind and any(entry.record == without for entry in entries.values())
        }
        ranker = None if fewer else self._rankers.get(kind)
        if ranker is None or not (ranker.described is described or not (ranker.described or described)):
            known = {key[1]: self._pattern(key) for key in self._entries if key[0] == kind}
            ranker = Ranker(kind, known | fewer, described, floor)
            if not fewer:
                self._rankers[kind] = ranker
        return ranker

    def _pattern(self, key: Key) -> Pattern:
        if key not in self._patterns:
            self._patterns[key] = Pattern.of(self._entries[key].values())
        return self._patterns[key]


_ENGRAMS = PerIndex(lambda _: EngramIndex())
