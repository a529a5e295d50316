"""How closely a request matches each of several patterns, from their examples and descriptions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biomem.store._arrays import Array

WORD_SHARE = 0.3


class Text(NamedTuple):
    """A request or a description. The vector has no dimensions with the embedder "none"."""

    vector: Array
    terms: Array

    @classmethod
    def of(cls, vector: Array, terms: Sequence[int]) -> Text:
        return cls(vector, np.array(sorted(set(terms)), np.uint32))


class Matcher:
    """Fitted to texts, each of which belongs to one of `count` patterns."""

    def __init__(self, texts: Sequence[Text], owners: Array, count: int) -> None:
        self._count = count
        self._centroids = np.zeros((count, len(texts[0].vector)), np.float32)
        np.add.at(self._centroids, owners, np.array([text.vector for text in texts], np.float32))
        self._centroids /= np.maximum(np.linalg.norm(self._centroids, axis=1, keepdims=True), 1e-9)
        self._terms = np.concatenate([text.terms for text in texts])
        self._owners = owners.repeat([len(text.terms) for text in texts])

    def closeness(self, query: Text) -> Array:
        shared = np.bincount(self._owners[np.isin(self._terms, query.terms)], minlength=self._count)
        words = shared / np.maximum(np.bincount(self._owners, minlength=self._count), 1)
        mixed: Array = (1 - WORD_SHARE) * (self._centroids @ query.vector) + WORD_SHARE * words
        return mixed
