"""The related-words route: "sports" finds "tennis". `benchmarks/word_vectors.py` writes the table."""

from __future__ import annotations

import functools
from importlib import resources

import numpy as np

from biomem.recall._words import WordMatches, rarity
from biomem.store._arrays import Array, Growing, best, normalised
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex

# Cosines between words: from the first they count for something, and from the second as the same word.
_UNRELATED, _SAME = 0.25, 0.85
# These bound the work. A word that very many records hold tells them apart too little to be missed.
_MOST_ASKED, _MOST_FOUND, _MOST_HOLDERS = 12, 300, 400
_PLACES = PerIndex(lambda _: Growing(np.int32))


@functools.cache
def _table() -> tuple[Array, Array]:
    with resources.files(__package__).joinpath("words.npz").open("rb") as file, np.load(file) as arrays:
        return arrays["hashes"], normalised(arrays["vectors"].astype(np.float32))


def _places(terms: Array) -> Array:
    """Each term's place in the table, or -1."""
    hashes = _table()[0]
    at = hashes.searchsorted(terms).clip(max=len(hashes) - 1)
    return np.where(hashes[at] == terms, at, -1)


@functools.lru_cache(maxsize=256)
def _closeness(place: int) -> Array:
    """From 0 to 255 for each word of the table, and a last 0 for the place -1."""
    vectors = _table()[1]
    scaled = (np.vecdot(vectors, vectors[place]) - _UNRELATED) / (_SAME - _UNRELATED)
    return np.append(255 * scaled.clip(0, 1), 0).astype(np.uint8)


def related(index: MemoryIndex, words: WordMatches, allowed: Array) -> Array:
    """For each row, the share of the question that it covers, where a related word counts as part of the word."""
    postings, known = index.postings, _PLACES.of(index)
    known.extend(_places(postings.hashes.values[len(known.values) :]))
    weights = rarity(postings.frequencies(words.numbers).clip(1), max(index.size, 50))
    weights /= weights.sum() or 1
    places = _places(np.array(words.terms, np.uint32))
    asked = [i for i in best(weights * (places >= 0), _MOST_ASKED).tolist() if places[i] >= 0]
    terms, rows, closeness = words.held_terms, words.held_rows, np.full(len(words.held_rows), 255)
    if asked:
        near = np.array([_closeness(places.item(i)).take(known.values) for i in asked])
        near[:, postings.frequency.values > _MOST_HOLDERS] = 0
        near[:, words.numbers[words.numbers >= 0]] = 0
        # Each stored word stands for the one word of the question that it does most for.
        worth = near * weights[asked, None]
        top = worth.max(axis=0)
        # By hash, since term numbers depend on the order of loading and ties must not.
        usable = np.flatnonzero(top * postings.frequency.values)
        usable = usable[postings.hashes.values[usable].argsort()]
        numbers = usable[best(top[usable], _MOST_FOUND)]
        standing_for = worth[:, numbers].argmax(axis=0)
        which, found = postings.find(numbers)
        rows = np.concatenate((rows, index.unit_row.values[postings.unit.values[found]]))
        terms = np.concatenate((terms, np.array(asked)[standing_for][which]))
        closeness = np.concatenate((closeness, near[standing_for, numbers][which]))
    # Sorted, the last of each row and term has the closest word.
    keys = np.sort((rows.astype(np.int64) << 6 | terms) << 8 | closeness)
    keys = keys[np.diff(keys >> 8, append=-1) != 0]
    covered: Array = np.bincount(keys >> 14, (keys & 255) / 255 * weights[keys >> 8 & 63], index.size) * allowed
    return covered
