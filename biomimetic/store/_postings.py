"""The word index of one memory: where each term occurs, and in how many records."""

from __future__ import annotations

import numpy as np

from biomem.store._arrays import Array, Growing, ranges

MIN_TAIL = 2048


class Postings:
    """All the records' terms as one stream. Its head is sorted for lookup, and its short tail is scanned."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self.stream = Growing(np.int32)
        """Each occurrence's term number."""
        self.unit = Growing(np.int32)
        """Each occurrence's unit."""
        self.frequency = Growing(np.int32)
        """For each term number, the recallable records that hold it."""
        self.hashes = Growing(np.uint32)
        """For each term number, its hash."""
        self._order: Array = np.zeros(0, np.int32)
        self._bounds: Array = np.zeros(1, np.int64)

    def extend(self, hashes: Array, units: Array) -> None:
        distinct, inverse = np.unique(hashes, return_inverse=True)
        known = self._numbers
        numbers = np.array([known.setdefault(term, len(known)) for term in distinct.tolist()], np.int32)
        self.hashes.extend(distinct[numbers >= len(self.hashes.values)])
        self.frequency.extend(np.zeros(len(known) - len(self.frequency.values)))
        self.stream.extend(numbers[inverse])
        self.unit.extend(units)

    def count(self, starts: Array, lengths: Array, change: int) -> None:
        """Add the records at these stretches of the stream to the frequencies, or take them out."""
        owner = np.arange(len(starts), dtype=np.int64).repeat(lengths)
        pairs = np.sort(owner << 32 | self.stream.values[ranges(starts, lengths)])
        if len(pairs):
            distinct = pairs[np.concatenate(([True], pairs[1:] != pairs[:-1]))]
            np.add.at(self.frequency.values, distinct & 0xFFFFFFFF, np.int32(change))

    def numbers(self, hashes: list[int]) -> Array:
        """Each term's number, or -1 if it was never stored."""
        return np.array([self._numbers.get(term, -1) for term in hashes], np.int64)

    def frequencies(self, numbers: Array) -> Array:
        if not len(self.frequency.values):
            return np.zeros(len(numbers), np.int32)
        return np.where(numbers >= 0, self.frequency.values[numbers], 0)

    def find(self, numbers: Array) -> tuple[Array, Array]:
        """Every occurrence of some distinct terms: which of them it is, and its place in the stream."""
        stream = self.stream.values
        if len(stream) - len(self._order) > max(MIN_TAIL, len(stream) // 32):
            self._order = np.argsort(stream, kind="stable").astype(np.int32)
            self._bounds = np.concatenate(([0], np.bincount(stream).cumsum()))
        which = np.flatnonzero((numbers >= 0) & (numbers < len(self._bounds) - 1))
        starts = self._bounds[numbers[which]]
        lengths = self._bounds[numbers[which] + 1] - starts
        terms, places = which.repeat(lengths), self._order[ranges(starts, lengths)].astype(np.int64)
        if len(stream) == len(self._order):
            return terms, places
        lookup = np.full(len(self._numbers) + 1, -1, np.int16)
        lookup[numbers] = np.arange(len(numbers))
        tail = lookup[stream[len(self._order) :]]
        found = np.flatnonzero(tail >= 0)
        return np.concatenate((terms, tail[found])), np.concatenate((places, found + len(self._order)))

    @property
    def nbytes(self) -> int:
        return self.stream.nbytes + self.unit.nbytes + self._order.nbytes + 110 * len(self._numbers)
