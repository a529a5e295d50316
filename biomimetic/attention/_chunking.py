"""Semantic chunking: items that resemble each other form a group, and repeats are recognised."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from biomem._errors import InputError
from biomem.attention._checks import count, number
from biomem.attention._repeats import signature
from biomem.text._caches import cached_property
from biomem.text._words import FUNCTION_WORDS, words

_TOPIC_WORDS = 3
# Rounding must not keep identical items apart at a threshold of 1.
_ROUNDING = 1e-5


@dataclass(frozen=True, kw_only=True)
class Group:
    """Two or more items that resemble each other."""

    members: tuple[int, ...]
    """Their indexes, rising."""
    repeats: tuple[tuple[int, ...], ...]
    """Each set of two or more members that say the same thing."""
    _texts: tuple[str, ...] = field(repr=False)

    @cached_property
    def topic(self) -> str:
        """Up to three of the members' own words: those that most of them share, in their first order."""
        shared = Counter(word for text in self._texts for word in _content(text))
        common = [word for word, members in shared.most_common(_TOPIC_WORDS) if members > 1]
        chosen = common or list(shared)[:_TOPIC_WORDS]
        return " ".join(word for word in shared if word in chosen)


class SemanticChunker:
    """Groups items whose cosine to the group's first is `similarity_threshold` or more.

    A group holds up to `max_size` different items; repeats count as one.

    Raises:
        InputError: the threshold is outside 0..1, or `max_size` is under 1.
    """

    def __init__(self, *, similarity_threshold: float = 0.8, max_size: int = 5) -> None:
        self._threshold = number("similarity_threshold", similarity_threshold, most=1) - _ROUNDING
        self._max_size = count("max_size", max_size, least=1)

    def group(self, texts: Sequence[str], vectors: ArrayLike | None = None) -> list[Group]:
        """The groups among `texts`; an item that resembles no other is in none.

        Earlier items found groups first, so put the best first. `vectors` has a row for each text, of any length.
        Without it, the texts are compared by their words.
        """
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InputError("texts must be a list of strings.")
        if not len(texts):
            return []
        similarity = _word_cosines(texts) if vectors is None else _cosines(vectors, len(texts))
        near = similarity >= self._threshold
        np.fill_diagonal(near, False)
        if not near.any():
            return []
        involved: list[int] = np.flatnonzero(near.any(axis=1)).tolist()
        # Each statement under its first item, with all the items that make it.
        statements: dict[tuple[str, ...], list[int]] = {}
        for i in involved:
            statements.setdefault(signature(texts[i]), []).append(i)
        free = {same[0]: same for same in statements.values()}
        groups = []
        for first in list(free):
            if first not in free:
                continue
            sets = [free.pop(first)]
            nearest = [i for i in np.flatnonzero(near[first]).tolist() if i in free]
            nearest.sort(key=lambda i: -similarity[first, i])
            sets += [free.pop(i) for i in nearest[: self._max_size - 1]]
            members = tuple(sorted(i for same in sets for i in same))
            if len(members) > 1:
                repeats = tuple(sorted(tuple(same) for same in sets if len(same) > 1))
                groups.append(Group(members=members, repeats=repeats, _texts=tuple(texts[i] for i in members)))
        return groups

    @staticmethod
    def is_repeat(a: str, b: str) -> bool:
        """Whether two texts differ only in manner: capitals, punctuation, contractions and fillers.

        Another number, name, date, negation, content word or word order makes another statement. Code must be equal.
        """
        if not isinstance(a, str) or not isinstance(b, str):
            raise InputError(f"is_repeat compares two strings, not {type(a).__name__} and {type(b).__name__}.")
        return a == b or signature(a) == signature(b)


def _content(text: str) -> dict[str, None]:
    return dict.fromkeys(word for word in words(text) if word not in FUNCTION_WORDS)


def _cosines(vectors: ArrayLike, rows: int) -> NDArray[np.float32]:
    try:
        matrix = np.asarray(vectors, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"vectors must be rows of numbers, all of one length: {error}") from error
    if matrix.ndim != 2 or len(matrix) != rows:
        raise InputError(f"vectors has the shape {matrix.shape}; give one row for each of the {rows} texts.")
    # A row of zeros or with a NaN gets NaN cosines, and so resembles nothing.
    with np.errstate(all="ignore"):
        products: NDArray[np.float32] = matrix @ matrix.T
        scale = 1 / np.sqrt(products.diagonal())
        products *= scale
        products *= scale[:, None]
    return products


def _word_cosines(texts: Sequence[str]) -> NDArray[np.float32]:
    """Cosines of the texts' sets of content words."""
    holders: dict[str, list[int]] = {}
    sizes = np.empty(len(texts), np.float32)
    for i, text in enumerate(texts):
        content = _content(text) or dict.fromkeys(words(text) or [text])
        sizes[i] = len(content)
        for word in content:
            holders.setdefault(word, []).append(i)
    shared = [rows for rows in holders.values() if len(rows) > 1]
    matrix = np.zeros((len(texts), len(shared)), np.float32)
    matrix[[i for rows in shared for i in rows], [column for column, rows in enumerate(shared) for _ in rows]] = 1
    cosines: NDArray[np.float32] = matrix @ matrix.T / np.sqrt(sizes * sizes[:, None])
    return cosines
