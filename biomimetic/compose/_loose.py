"""A shelf of texts that aren't stored, so that they can be ranked and shortened as records are."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Sequence

from biomem._drafts import Draft
from biomem._engine import View
from biomem._writing import Analyses, row_of
from biomem.store._ledger import Space
from biomem.store._schema import records
from biomem.store._shelf import Shelf

_Row = namedtuple("_Row", [column.name for column in records.c])  # type: ignore[misc]
_SURPRISE = 0.6


def loose_shelf(view: View, drafts: Sequence[Draft]) -> Shelf:
    """Row i is draft i."""
    shelf = Shelf(Space("loose", ""), None)
    stamp = {"space": 0, "revision": 0, "written": 0, "uses": 0}
    rows = [
        _Row(**row_of(draft, analysis, _SURPRISE, 0), **stamp, seq=-1 - i)  # type: ignore[call-arg]
        for i, (draft, analysis) in enumerate(zip(drafts, Analyses(view).of(drafts), strict=True))
    ]
    shelf.take(rows)
    for i, row in enumerate(rows):
        shelf.keep(i, row)
    return shelf
