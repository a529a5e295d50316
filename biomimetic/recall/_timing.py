"""The time route: what was said in the periods that a question names, and what spoke of them."""

from __future__ import annotations

import numpy as np

from biomem.recall._names import Names
from biomem.store._arrays import Array
from biomem.store._shelf import UNDATED, Shelf

DAY = 86_400_000_000
# People tell of a thing for some days after it.
_FADE_DAYS = 5


class Timing:
    """For each row, from 0 to 1. A narrow period says more than a wide one, so each is scaled by how few it holds."""

    def __init__(self, shelf: Shelf, periods: tuple[tuple[int, int], ...], allowed: Array, names: Names) -> None:
        self.within, self.near, self.spoken = (np.zeros(shelf.size, np.float32) for _ in range(3))
        if not periods:
            return
        at, dated = shelf["at"].astype(np.float64), allowed & (shelf["at"] != UNDATED)
        if len(spoken := shelf.derived.get("periods", ())) != len(names.periods) or not len(spoken):
            spoken = shelf.derived["periods"] = np.array(names.periods, np.int64).reshape(-1, 3)
        for start, end in periods:
            days_off = np.maximum(np.maximum(3 * (start - at), at - end + 1), 0) / DAY
            inside = dated & (days_off == 0)
            weight = np.float32(1 - np.count_nonzero(inside) / (np.count_nonzero(dated) + 1))
            np.maximum(self.within, inside * weight, out=self.within)
            np.maximum(self.near, dated * weight / np.square(1 + days_off / _FADE_DAYS), out=self.near)
            overlap = np.minimum(spoken[:, 1], end) - np.maximum(spoken[:, 0], start)
            met = spoken[overlap > 0]
            fit = overlap[overlap > 0] / (met[:, 1] - met[:, 0])
            np.maximum.at(self.spoken, met[:, 2], (weight * np.sqrt(fit)).astype(np.float32))
