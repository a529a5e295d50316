"""The word route, BM25+, which the facts route joins: a stated fact matches the words that ask for it."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

import numpy as np

from biomem.recall._names import Names
from biomem.recall._query import Query
from biomem.recall._spelling import respelt
from biomem.store._arrays import Array, best
from biomem.store._index import MemoryIndex

K1, K3, B, DELTA = 1.2, 8.0, 0.6, 1.0
_FACTS_PER_TERM = 200
# Each term is one bit of a 64-bit word.
_MOST_TERMS = 64


def rarity(frequency: Array, total: int) -> Array:
    """BM25's inverse document frequency."""
    idf: Array = np.log1p((total - frequency + 0.5) / (frequency + 0.5))
    return idf


def _bm25(idf: Array, times: Array, relative_length: Array) -> Array:
    score: Array = idf * (times * (K1 + 1) / (times + K1 * (1 - B + B * relative_length)) + DELTA)
    return score


def _counted(keys: Array) -> tuple[Array, Array]:
    """Distinct keys in order, and how often each occurs."""
    keys = np.sort(keys)
    edges = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1], [True]))) if len(keys) else np.zeros(1, int)
    return keys[edges[:-1]], np.diff(edges)


def _most_telling(index: MemoryIndex, terms: list[int], stress: dict[int, float]) -> tuple[list[int], float]:
    """Of a long question's terms, the weightiest that are stored, and the share of the question that is."""
    if len(terms) <= _MOST_TERMS:
        return terms, 1.0
    frequency = index.postings.frequencies(index.postings.numbers(terms))
    stored = np.flatnonzero(frequency)
    if not len(stored):
        return terms[:_MOST_TERMS], 0.0
    idf = rarity(frequency, index.size) * [stress[term] for term in terms]
    return [terms[i] for i in stored[best(idf[stored], _MOST_TERMS)].tolist()], float(idf[stored].sum() / idf.sum())


class WordMatches:
    """Where a question's terms occur among the allowed rows. Arrays without a remark have a value for each row."""

    def __init__(self, index: MemoryIndex, query: Query, allowed: Array, names: Names) -> None:
        query = respelt(index, query, allowed, names)
        self._index, asked = index, query.terms
        self.speakers = [code for code, terms in names.speakers.items() if not terms.isdisjoint(asked)]
        """The codes of the speakers whom the question names."""
        # People greet each other by name, so as a word a speaker's name points at the other one's messages.
        spoken = {term for code in self.speakers for term in names.speakers[code]}
        terms = [term for term in asked if term not in spoken] or asked
        # A long message repeats the words that it is about.
        stress = {term: times * (K3 + 1) / (times + K3) for term, times in Counter(query.sequence).items()}
        terms, kept_share = _most_telling(index, terms, stress)
        self.terms, self.numbers = terms, index.postings.numbers(terms)
        which, places = index.postings.find(self.numbers)
        units = index.postings.unit.values[places].astype(np.int64)
        self.phrase = self._phrases(query, terms, which, places, units)
        """How many of the question's word pairs the row has side by side."""
        self.fact = np.zeros(index.size, np.float32)
        """Whether the row's speaker states a fact of their own that the question asks for."""
        stated = [(i, *place) for i, term in enumerate(terms) for place in names.facts.get(term, [])[-_FACTS_PER_TERM:]]
        if stated:
            fact_terms, fact_rows, offsets = np.array(stated).T
            self.fact[[row for _, row, unit in stated if (row, unit) in names.about_speaker]] = 1
            which = np.concatenate((which, fact_terms))
            units = np.concatenate((units, index.rows.first_unit[fact_rows] + offsets))
        kept = allowed[index.unit_row.values[units]]
        which, units = which[kept], units[kept]

        self._which, self._units = which, units
        self.total = int(np.count_nonzero(allowed))
        pairs, times = _counted(index.unit_row.values[units].astype(np.int64) << 6 | which)
        self.held_rows, self.held_terms = pairs >> 6, pairs & 63
        """Each pair of a row and a term that it holds."""
        frequency = np.bincount(self.held_terms, minlength=len(terms))
        idf = rarity(frequency, self.total) * [stress[term] for term in terms]
        lengths = index.rows.terms
        mean_length = max(float(lengths.sum(where=allowed)) / max(self.total, 1), 1.0)
        scores = _bm25(idf[self.held_terms], times, lengths[self.held_rows] / mean_length)
        self.score = np.bincount(self.held_rows, scores, index.size)
        self.known = kept_share * float(idf[frequency > 0].sum() / idf.sum()) if terms else 0.0
        """The share of the question, by rarity, that occurs anywhere."""
        self.shares = idf * (frequency > 0) / (idf[frequency > 0].sum() or 1)
        """For each term, its share of the part of the question that occurs."""
        self.coverage = np.bincount(self.held_rows, self.shares[self.held_terms], index.size)
        self.bits = np.zeros(index.size, np.uint64)
        """A bit for each term that the row holds."""
        np.bitwise_or.at(self.bits, self.held_rows, np.uint64(1) << self.held_terms.astype(np.uint64))
        unit_pairs, _ = _counted(units << 6 | which)
        self.units, counts = _counted(unit_pairs >> 6)
        """The units that hold a term, in order."""
        self.unit_coverage = np.bincount(np.arange(len(counts)).repeat(counts), self.shares[unit_pairs & 63])
        """For each of `units`."""

    def _phrases(self, query: Query, terms: list[int], which: Array, places: Array, units: Array) -> Array:
        index, place = self._index, {term: i for i, term in enumerate(terms)}
        following = np.full(len(terms), -2)
        for first, second in pairwise(query.sequence):
            if first in place and second in place:
                following[place[first]] = self.numbers[place[second]]
        stream = index.postings.stream.values
        paired = stream[np.minimum(places + 1, len(stream) - 1)] == following[which]
        pairs, _ = _counted(index.unit_row.values[units[paired]].astype(np.int64) << 6 | which[paired])
        return np.bincount(pairs >> 6, minlength=index.size)

    def covered(self, bits: Array) -> Array:
        """The share of the question that these sets of terms cover."""
        held = np.unpackbits(bits.astype("<u8").view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")
        coverage: Array = held[:, : len(self.shares)] @ self.shares
        return coverage

    def of_units(self, units: Array) -> Array:
        """The share of the question that each of these units covers."""
        if not len(self.units):
            return np.zeros(len(units))
        at = np.minimum(self.units.searchsorted(units), len(self.units) - 1)
        return np.where(self.units[at] == units, self.unit_coverage[at], 0.0)

    def by_piece(self, lengths: Array) -> Array:
        """Each piece's score, given each one's count of terms."""
        index = self._index
        pieces = index.rows.first_piece[index.unit_row.values[self._units]] + index.units.values["piece"][self._units]
        pairs, times = _counted(pieces.astype(np.int64) << 6 | self._which)
        idf = rarity(np.bincount(pairs & 63), len(lengths))[pairs & 63]
        return np.bincount(pairs >> 6, _bm25(idf, times, lengths[pairs >> 6] / max(lengths.mean(), 1)), len(lengths))
