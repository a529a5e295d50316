"""An index of texts that aren't stored, so that they can be ranked and shortened as records are."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from biomem.compose._runtime import Reader
from biomem.store._arrays import Array
from biomem.store._index import MemoryIndex
from biomem.store._ledger import Space
from biomem.store._schema import RECORD_COLUMNS
from biomem.text._hashes import hashed
from biomem.write._analysis import Analysis
from biomem.write._commit import analyse_draft, embed, row_of
from biomem.write._drafts import Draft

_Row = namedtuple("_Row", [*RECORD_COLUMNS, "scope"])  # type: ignore[misc]
_SURPRISE, _CACHED_UNITS = 0.6, 200


def temporary_index(drafts: Sequence[Draft], analyses: Sequence[Analysis]) -> MemoryIndex:
    """Row i is draft i."""
    index = MemoryIndex(Space("loose", ""), None)
    stamp = {"space": 0, "revision": 0, "written": 0, "uses": 0, "scope": None}
    rows = [
        _Row(**row_of(draft, analysis, _SURPRISE, 0), **stamp, seq=-1 - i)  # type: ignore[call-arg]
        for i, (draft, analysis) in enumerate(zip(drafts, analyses, strict=True))
    ]
    index.take(rows)
    for i, row in enumerate(rows):
        index.keep(i, row)
    return index


def analysed(view: Reader, drafts: Sequence[Draft], vectors: Array | None) -> list[Analysis]:
    """Another retriever's documents, through a cache that holds no text. With their `vectors`, nothing is embedded."""
    engine = view.engine
    embedder = engine.embedder if vectors is None else None
    keys = [(hashed(draft.title or "", draft.text), embedder) for draft in drafts]
    known = {key: analysis for key in keys if (analysis := engine.analyses.get(key))}
    fresh = {
        key: analyse_draft(draft, None, engine.count)
        for key, draft in zip(keys, drafts, strict=True)
        if key not in known
    }
    if embedder and fresh:
        embed(embedder, list(fresh.values()))
    for key, analysis in fresh.items():
        known[key] = replace(analysis, pieces=[], message=analysis.message._replace(text="", units=()))
        if len(analysis.units) <= _CACHED_UNITS:
            engine.analyses[key] = known[key]
    if vectors is None:
        return [known[key] for key in keys]
    return [
        replace(known[key], vectors=np.tile(vector.astype("<f2"), (len(np.unique(known[key].units["piece"])), 1)))
        for key, vector in zip(keys, vectors, strict=True)
    ]
