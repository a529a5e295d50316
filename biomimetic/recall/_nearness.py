"""The vector route: an exact scan of a small memory; Chroma or sign bits for a large one, and then exact cosines."""

from __future__ import annotations

import numpy as np

from biomem.store._arrays import Array, best, ranges
from biomem.store._chroma import ChromaIndex
from biomem.store._index import MemoryIndex

NEAREST = 300
_SAMPLE = 256
# A few records say little about the spread of cosines, so it starts from that of ordinary text.
_PRIOR_COUNT, _PRIOR_MEAN, _PRIOR_SPREAD = 20, 0.12, 0.1


class Nearness:
    """Cosines with the question, rescaled so that unrelated text is near 0 with any embedder.

    A row's is that of its best piece. On a large index, a row that was never scored has the mean.
    """

    def __init__(
        self, index: MemoryIndex, vector: Array, allowed: Array, floor: float, chroma: ChromaIndex | None
    ) -> None:
        self._index, self._vector, self._floor = index, vector, floor
        self.rows = np.full(index.size, -1, np.float32)
        self.pieces = np.zeros(len(index.vectors), np.float32)
        self._scored = np.zeros(index.size, bool)
        self.path, self.mean, self.spread = "words alone", 0.0, 1.0
        if not len(vector):
            self.rows[:], self._scored[:] = 0, True
            return
        nearest = chroma.search(index, vector, allowed, NEAREST) if chroma else None
        if nearest is None and index.vectors.small:
            self.path, self._scored[:] = "exact scan", True
            self.pieces = self._cosines(slice(None))
            np.maximum.at(self.rows, index.piece_row.values, self.pieces)
            self._measure(self.rows[allowed])
            return
        self.path = "sign-bit scan" if nearest is None else "chroma"
        if nearest is None:
            shortlist = index.vectors.shortlist(vector, allowed[index.piece_row.values])
            nearest = index.piece_row.values[shortlist[best(self._cosines(shortlist), NEAREST)]]
        usable = np.flatnonzero(allowed)
        sample = usable[:: max(1, len(usable) // _SAMPLE)]
        self.score(np.concatenate((nearest, sample)))
        self._measure(self.rows[sample])
        self.rows[~self._scored] = self.mean

    def score(self, rows: Array) -> None:
        """Make these rows' cosines exact."""
        rows = rows[~self._scored[rows]]
        if len(rows):
            rows = np.fromiter(set(rows.tolist()), np.int64)
            pieces = ranges(self._index.rows.first_piece[rows], self._index.rows.pieces[rows])
            self.pieces[pieces] = cosines = self._cosines(pieces)
            self.rows[rows], self._scored[rows] = -1, True
            np.maximum.at(self.rows, self._index.piece_row.values[pieces], cosines)

    def best_pieces(self, rows: Array) -> Array:
        """Each row's piece that is nearest the question."""
        counts = self._index.rows.pieces[rows]
        pieces = ranges(self._index.rows.first_piece[rows], counts)
        if len(pieces) == len(rows):
            return pieces
        owners = np.arange(len(rows)).repeat(counts)
        chosen, top = self._index.rows.first_piece[rows].copy(), self.pieces[pieces] >= self.rows[rows][owners]
        chosen[owners[top]] = pieces[top]
        return chosen

    def _cosines(self, pieces: Array | slice) -> Array:
        # vecdot stays on one thread. A matrix product would start its own, to fight the embedder's for the cores.
        raw = np.vecdot(self._index.vectors.take(pieces), self._vector)
        cosines: Array = (raw - np.float32(self._floor)) / np.float32(1 - self._floor)
        return cosines

    def _measure(self, cosines: Array) -> None:
        weight = len(cosines) + _PRIOR_COUNT
        self.mean = (float(cosines.sum()) + _PRIOR_COUNT * _PRIOR_MEAN) / weight
        squares = float(np.square(cosines - self.mean).sum()) + _PRIOR_COUNT * _PRIOR_SPREAD**2
        self.spread = (squares / weight) ** 0.5
