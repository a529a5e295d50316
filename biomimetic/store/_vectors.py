"""One memory's vectors in the process: exact cosines for a small memory, a sign-bit shortlist for a large one."""

from __future__ import annotations

import numpy as np

from biomem.store._arrays import Array, Growing, best

# Up to here an exact scan is faster than a Chroma query.
EXACT_LIMIT = 16_384
SHORTLIST = 1500
_DENSE: tuple[np.ufunc, np.ufunc] = np.bitwise_xor, np.subtract


def _signs(vectors: Array) -> Array:
    # A half-precision number is positive when its bits are, and numpy compares those far faster.
    bits = np.packbits((vectors.view(np.int16) if vectors.dtype == np.float16 else vectors) > 0, axis=1)
    words = np.zeros((len(bits), -(-bits.shape[1] // 8)), np.uint64)
    words.view(np.uint8)[:, : bits.shape[1]] = bits
    return words


class VectorTable:
    """A vector for each piece. The values are the ledger's half-precision ones on every path."""

    def __init__(self, dimensions: int, exact_limit: int | None = None) -> None:
        self.dimensions, self._exact_limit = dimensions, exact_limit or EXACT_LIMIT
        self._table = Growing(np.float32, dimensions)
        self._signs: list[Growing] = []

    def __len__(self) -> int:
        return len(self._table.values)

    @property
    def small(self) -> bool:
        return not self._signs

    def extend(self, vectors: Array) -> None:
        if self.small and self.dimensions and len(self) + len(vectors) > self._exact_limit:
            vectors = np.concatenate((self._table.values.astype(np.float16), vectors))
            self._table = Growing(np.float16, self.dimensions)
            self._signs = [Growing(np.uint64) for _ in range(-(-self.dimensions // 64))]
        self._table.extend(vectors)
        if not self.small:
            for column, word in zip(self._signs, _signs(vectors).T, strict=True):
                column.extend(word)

    def take(self, pieces: Array | slice) -> Array:
        vectors: Array = self._table.values[pieces]
        if self.small:
            return vectors
        # numpy converts half precision one value at a time; moving the bits is several times faster.
        wide = vectors.view(np.int16).astype(np.int32)
        wide <<= 13
        wide &= np.int32(-0x70000001)
        exact: Array = wide.view(np.float32)
        exact *= np.float32(2.0**112)
        return exact

    def shortlist(self, vector: Array, allowed: Array | None, count: int = SHORTLIST) -> Array:
        """The pieces whose signs agree most with the vector's, among those allowed."""
        agreeing = np.full(len(self), self.dimensions + 1, np.int16)  # So that only a barred piece has 0.
        differing, counts = np.empty(len(self), np.uint64), np.empty(len(self), np.uint8)
        # Where most numbers are 0, as in vectors of words alone, only the shared positive ones tell anything.
        compare, tally = (np.bitwise_and, np.add) if 2 * np.count_nonzero(vector) < len(vector) else _DENSE
        for column, word in zip(self._signs, _signs(vector[None])[0], strict=True):
            tally(agreeing, np.bitwise_count(compare(column.values, word, out=differing), out=counts), out=agreeing)
        if allowed is None:
            return best(agreeing, count)
        chosen: Array = best(np.multiply(agreeing, allowed, out=agreeing), min(count, int(np.count_nonzero(allowed))))
        return chosen

    def near(self, vector: Array, allowed: Array | None, count: int) -> tuple[Array, Array]:
        """The allowed pieces, or of a large table a shortlist of `count`, and their cosines."""
        if self.small:
            pieces = np.arange(len(self)) if allowed is None else np.flatnonzero(allowed)
            return pieces, np.vecdot(self._table.values, vector)[pieces]
        pieces = self.shortlist(vector, allowed, count)
        return pieces, np.vecdot(self.take(pieces), vector)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + sum(column.nbytes for column in self._signs)
