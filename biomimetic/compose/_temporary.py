"""An index of texts that aren't stored, so that they can be ranked and shortened as records are."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Sequence

from biomem.store._engine import View
from biomem.store._index import MemoryIndex
from biomem.store._ledger import Space
from biomem.store._schema import RECORD_COLUMNS
from biomem.write._commit import Analyses, row_of
from biomem.write._drafts import Draft

_Row = namedtuple("_Row", RECORD_COLUMNS)  # type: ignore[misc]
_SURPRISE = 0.6


def temporary_index(view: View, drafts: Sequence[Draft]) -> MemoryIndex:
    """Row i is draft i."""
    index = MemoryIndex(Space("loose", ""), None)
    stamp = {"space": 0, "revision": 0, "written": 0, "uses": 0}
    rows = [
        _Row(**row_of(draft, analysis, _SURPRISE, 0), **stamp, seq=-1 - i)  # type: ignore[call-arg]
        for i, (draft, analysis) in enumerate(zip(drafts, Analyses(view).of(drafts), strict=True))
    ]
    index.take(rows)
    for i, row in enumerate(rows):
        index.keep(i, row)
    return index
