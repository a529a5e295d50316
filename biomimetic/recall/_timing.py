"""The time route: what was said in the periods that a question names, and what spoke of them."""

from __future__ import annotations

import numpy as np

from biomem.recall._names import Names
from biomem.recall._tuning import FADE_DAYS
from biomem.store._arrays import Array, Growing
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._per_index import PerIndex

DAY = 86_400_000_000
_SITTINGS = PerIndex(lambda _: (Growing(np.intp), dict[tuple[int, int], int]()))


def sittings_of(index: MemoryIndex) -> Array:
    """For each row, the first row of its session and day, since a session may go on for months. Without one, itself."""
    known, first = _SITTINGS.of(index)
    start = len(known.values)
    keys = enumerate(
        zip(index.rows.session[start:].tolist(), (index.rows.at[start:] // DAY).tolist(), strict=True), start
    )
    known.extend([first.setdefault(key, row) if key[0] else row for row, key in keys])
    return known.values


class Timing:
    """For each row, from 0 to 1. A narrow period says more than a wide one, so each is scaled by how few it holds."""

    def __init__(self, index: MemoryIndex, periods: tuple[tuple[int, int], ...], allowed: Array, names: Names) -> None:
        self.within, self.near, self.spoken = (np.zeros(index.size, np.float32) for _ in range(3))
        if not periods:
            return
        at, dated = index.rows.at.astype(np.float64), allowed & (index.rows.at != UNDATED)
        spoken = names.periods.values.reshape(-1, 3)
        for start, end in periods:
            days_off = np.maximum(np.maximum(3 * (start - at), at - end + 1), 0) / DAY
            inside = dated & (days_off == 0)
            weight = np.float32(1 - np.count_nonzero(inside) / (np.count_nonzero(dated) + 1))
            np.maximum(self.within, inside * weight, out=self.within)
            np.maximum(self.near, dated * weight / np.square(1 + days_off / FADE_DAYS), out=self.near)
            overlap = np.minimum(spoken[:, 1], end) - np.maximum(spoken[:, 0], start)
            met = spoken[overlap > 0]
            fit = overlap[overlap > 0] / (met[:, 1] - met[:, 0])
            np.maximum.at(self.spoken, met[:, 2], (weight * np.sqrt(fit)).astype(np.float32))
