"""Arrays that grow, and the few array idioms that the index leans on."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


class Growing:
    """An array with cheap appends. `values` is a view, which an append replaces."""

    def __init__(self, dtype: DTypeLike, *width: int) -> None:
        self._room: Array = np.zeros((0, *width), dtype)
        self.values: Array = self._room

    def extend(self, more: ArrayLike) -> None:
        more = np.asarray(more, self._room.dtype)
        used, needed = len(self.values), len(self.values) + len(more)
        if needed > len(self._room):
            self._room = np.empty((needed + needed // 4 + 8, *self._room.shape[1:]), self._room.dtype)
            self._room[:used] = self.values
        if len(more):
            self._room[used:needed] = more
        self.values = self._room[:needed]

    @property
    def nbytes(self) -> int:
        return self._room.nbytes


def starts_of(counts: Array) -> Array:
    """Where each run begins when runs of these lengths lie end to end."""
    starts: Array = counts.cumsum(dtype=np.int64) - counts
    return starts


def ranges(starts: Array, counts: Array) -> Array:
    """The concatenation of `range(start, start + count)` for each pair."""
    shift = (starts - starts_of(counts)).repeat(counts)
    indexes: Array = shift + np.arange(len(shift))
    return indexes


def best(scores: Array, count: int) -> Array:
    """The indexes of the highest scores, best first. The lower index wins a tie."""
    if len(scores) > 4 * count > 0:
        bounding, groups = scores, 4 * count + 500
        if len(scores) > 8 * groups:
            # The maxima of groups give a cut that is a little too low, for a fraction of the cost.
            bounding = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
        near = np.flatnonzero(scores >= np.partition(bounding, -count)[-count])
        return near[np.argsort(-scores[near], kind="stable")[:count]]
    return np.argsort(-scores, kind="stable")[:count]


def normalised(vectors: Array) -> Array:
    """Each row at length 1. A row of zeros stays one."""
    unit: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit
