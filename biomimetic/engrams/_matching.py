"""How closely a request matches each of several patterns, by meaning and by stemmed words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from biomem.store._arrays import Array, normalised, ranges

# Chosen on the tuning half of `benchmarks/tools.py`. Nearest examples, whitening and a ridge fit added nothing there.
WORD_SHARE = 0.45


class Text(NamedTuple):
    """A request, a description, or a sum of them. The vector has no dimensions with the embedder "none"."""

    vector: Array
    terms: Array
    counts: Array
    """For each term, how many of the summed texts have it."""

    @classmethod
    def of(cls, vector: Array, terms: Iterable[int]) -> Text:
        distinct = np.array(sorted(set(terms)), np.uint32)
        return cls(vector, distinct, np.ones(len(distinct), np.float32))

    @classmethod
    def total(cls, texts: Sequence[Text]) -> Text:
        terms, which = np.unique(np.concatenate([text.terms for text in texts]), return_inverse=True)
        counts = np.bincount(which, np.concatenate([text.counts for text in texts]), len(terms))
        return cls(np.array([text.vector for text in texts], np.float32).sum(axis=0), terms, counts)


class Matcher:
    """Compares a request with each pattern's centroid, and with its words, weighed by how few patterns have them."""

    def __init__(self, patterns: Sequence[Sequence[Text]], floor: float) -> None:
        """A pattern is the sum of its few texts. `floor` is the embedder's cosine of unrelated texts."""
        self._count, self._floor = len(patterns), floor
        sums = np.array([sum(text.vector.astype(np.float32) for text in texts) for texts in patterns])
        self._centroids = normalised(sums)
        texts = [text for own in patterns for text in own]
        owners = np.arange(self._count).repeat([sum(len(text.terms) for text in own) for own in patterns])
        # Pairs of a term and a pattern, in the terms' order, so that a request's terms are found by bisection.
        keys = np.concatenate([text.terms for text in texts]).astype(np.int64) * self._count + owners
        pairs, which = np.unique(keys, return_inverse=True)
        self._terms, self._owners = np.divmod(pairs, self._count)
        spread = np.unique(self._terms, return_counts=True)[1]
        weights = np.bincount(which, np.concatenate([t.counts for t in texts])) * self._rarity(spread).repeat(spread)
        self._weights = weights / np.sqrt(np.bincount(self._owners, weights**2, self._count))[self._owners]

    def _rarity(self, spread: Array) -> Array:
        rarity: Array = np.log1p(self._count / np.maximum(spread, 1))
        return rarity

    def closeness(self, query: Text) -> Array:
        """From 0 to 1, for each pattern."""
        first, last = self._terms.searchsorted(query.terms), self._terms.searchsorted(query.terms, "right")
        rarity, places = self._rarity(last - first), ranges(first, last - first)
        shared = self._weights[places] * (rarity / max(float(np.linalg.norm(rarity)), 1e-9)).repeat(last - first)
        words: Array = np.bincount(self._owners[places], shared, self._count)
        if not len(query.vector):
            return words
        meaning = ((self._centroids @ query.vector - self._floor) / (1 - self._floor)).clip(0, 1)
        mixed: Array = (1 - WORD_SHARE) * meaning + WORD_SHARE * words
        return mixed
