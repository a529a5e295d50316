"""Rank a document's passages in place of the document."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from biomem.recall._routes import Routes
from biomem.recall._tuning import DOCUMENT_WEIGHT, PASSAGE_CONTRAST, PASSAGE_WORDS, SECTION_WEIGHT
from biomem.store._arrays import Array, Growing, best, ranges, starts_of
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex

_PIECE = np.dtype([("first_unit", "i8"), ("units", "i8"), ("terms", "i8"), ("section", "i8")])
_PIECES = PerIndex(lambda _: Growing(_PIECE))


@dataclass(frozen=True)
class Candidates:
    """Records and passages. `owner` is each one's place in `Routes.rows`, and `piece` is -1 for a whole record."""

    owner: Array
    piece: Array
    chance: Array


def pieces_of(index: MemoryIndex) -> Array:
    """Each piece's units and terms, and its section's first unit, which is -1 unless it is a passage."""
    known = _PIECES.of(index)
    if (done := len(known.values)) < len(index.piece_row.values):
        rows = index.piece_row.values[done:]
        first = index.rows.first_unit[rows[0]]
        units = index.units.values[first:]
        own = index.rows.first_piece[index.unit_row.values[first:]] + units["piece"] - done
        fresh = np.zeros(len(rows), _PIECE)
        fresh["units"], fresh["terms"] = np.bincount(own), np.bincount(own, units["terms"])
        fresh["first_unit"], fresh["section"] = first + starts_of(fresh["units"]), -1
        for row in np.unique(rows).tolist():
            if sections := index.findings.get(row, {}).get("sections"):
                starts = index.rows.first_unit[row] + np.array(sections)
                its = fresh[index.rows.first_piece[row] - done :][: index.rows.pieces[row]]
                its["section"] = starts[starts.searchsorted(its["first_unit"], "right") - 1]
        known.extend(fresh)
    return known.values


def candidates(routes: Routes, chance: Array, most: int, shifts: Array | None = None) -> Candidates:
    """The documents that have sections keep their joint chance, and their `most` best passages share it out.

    `shifts` has the logits that feedback adds to each record, and so to each of its passages.
    """
    index, rows, table = routes.index, routes.rows, pieces_of(routes.index)
    is_parted = table["section"][index.rows.first_piece[rows]] >= 0
    whole, parted = np.flatnonzero(~is_parted), np.flatnonzero(is_parted)
    if not len(parted):
        return Candidates(whole, np.full(len(whole), -1), chance)
    counts = index.rows.pieces[rows[parted]]
    pieces, owners = ranges(index.rows.first_piece[rows[parted]], counts), parted.repeat(counts)
    words = routes.words.by_piece(table["terms"])[pieces]
    # Where no sentence has much of the question, the best match by words is a chance one.
    trust = routes.words.known * routes.words.unit_coverage.max(initial=0)
    own = routes.near.pieces[pieces] + PASSAGE_WORDS * trust * words / (words.max() or 1)
    # An answer often goes on nearby, in other words.
    starts = np.flatnonzero(np.diff(table["section"][pieces], prepend=-1))
    section = np.maximum.reduceat(own, starts).repeat(np.diff(starts, append=len(own)))
    score = (
        own + SECTION_WEIGHT * section + DOCUMENT_WEIGHT * np.maximum.reduceat(own, starts_of(counts)).repeat(counts)
    )
    if shifts is not None:
        score = score + shifts[owners] / PASSAGE_CONTRAST
    kept = best(score, most)
    odds = np.exp(PASSAGE_CONTRAST * (score[kept] - score.max()))
    return Candidates(
        np.concatenate((whole, owners[kept])),
        np.concatenate((np.full(len(whole), -1), pieces[kept])),
        np.concatenate((chance[whole], chance[parted].sum() * odds / odds.sum())),
    )
