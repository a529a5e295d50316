"""The graph route: activation spreads from the best records over titles, links and the rare words that they share.

Reply order and similarity are edges too; the ranker reads those as signals of their own. Edges are found at each
question and not stored, so none goes stale when a record is forgotten.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from biomem.recall._names import Names
from biomem.recall._tuning import HOP, STOP
from biomem.recall._words import WordMatches, rarity
from biomem.store._arrays import Array, best, ranges
from biomem.store._index import MemoryIndex

MAX_HOPS, MAX_EDGES, MAX_FRONTIER = 2, 40, 8
_SEED_TERMS, _SHARED_TERMS = 400, 32


def edges(index: MemoryIndex, names: Names, row: int) -> Iterator[tuple[int, float, str]]:
    """A record's links, wiki-links and the titles that it names: each target's row, the weight and the kind."""
    for seq, weight in index.links.get(row, [])[:MAX_EDGES]:
        if seq in index.by_seq:
            yield index.by_seq[seq], weight, "link"
    for key in index.findings.get(row, {}).get("wiki", [])[:MAX_EDGES]:
        for target in names.keys.get(key, [])[-MAX_EDGES:]:
            yield target, 1.0, "wiki-link"
    if names.has_titles:
        start = index.rows.first_term[row]
        numbers = index.postings.stream.values[start : start + min(index.rows.terms[row], _SEED_TERMS)]
        for title, targets in names.titled(index.postings.hashes.values[numbers].tolist())[:MAX_EDGES]:
            weight = distinctness(index, title) / len(targets) ** 0.5
            yield from ((target, weight, "title") for target in targets[-MAX_EDGES:])


def distinctness(index: MemoryIndex, title: tuple[int, ...]) -> float:
    """From 0 to 1: how unlikely these words are to come together by chance."""
    total = max(index.size, 50)
    idf = rarity(index.postings.frequencies(index.postings.numbers(list(title))), total)
    return min(1.0, float(idf.sum() / (1.2 * np.log(total))))


def spread(index: MemoryIndex, names: Names, seeds: Array, strengths: Array, allowed: Array) -> Array:
    """The activation that reaches each row from the seeds."""
    reached = np.zeros(index.size, np.float32)
    if not (names.has_titles or names.keys or index.links):
        return reached
    frontier = {row: (strength, row) for row, strength in zip(seeds.tolist(), strengths.tolist(), strict=True)}
    for hop in range(MAX_HOPS):
        following: dict[int, tuple[float, int]] = {}
        for row, (strength, seed) in frontier.items():
            for target, weight, kind in edges(index, names, row):
                passed = strength * HOP * weight
                # A title may be named in passing, so only deliberate links carry activation a second hop.
                fresh = target not in (row, seed) and not (hop and kind == "title")
                if fresh and allowed[target] and passed > max(STOP, reached[target]):
                    reached[target] = passed
                    if kind != "title":
                        following[target] = (passed * HOP, seed)
        frontier = dict(sorted(following.items(), key=lambda entry: -entry[1][0])[:MAX_FRONTIER])
    return reached


def shared(index: MemoryIndex, words: WordMatches, seeds: Array, strengths: Array) -> Array:
    """For each row, how much it shares of the seeds' names and other rare words, leaving out the question's own."""
    postings, lengths = index.postings, np.minimum(index.rows.terms[seeds], _SEED_TERMS)
    held = postings.stream.values[ranges(index.rows.first_term[seeds], lengths)].astype(np.int64)
    pairs = np.array(sorted(set((held << 8 | np.arange(len(seeds)).repeat(lengths)).tolist())), np.int64)
    numbers, owners = pairs >> 8, pairs & 255
    frequency = postings.frequency.values[numbers]
    useful = (frequency > 1) & (frequency <= min(400, max(4, words.total // 20)))
    useful &= (numbers[:, None] != words.numbers).all(axis=1)
    numbers, owners = numbers[useful], owners[useful]
    if not len(numbers):
        return np.zeros(index.size)
    weights = rarity(frequency[useful], max(words.total, 8)) * (strengths / np.sqrt(lengths + 10))[owners]
    first = np.concatenate(([True], numbers[1:] != numbers[:-1]))
    group = first.cumsum() - 1
    totals = np.bincount(group, weights)
    # By hash, since term numbers depend on the order of loading and ties must not.
    by_hash = postings.hashes.values[numbers[first]].argsort()
    chosen = by_hash[best(totals[by_hash], _SHARED_TERMS)]
    which, places = postings.find(numbers[first][chosen])
    found = np.fromiter(
        set((index.unit_row.values[postings.unit.values[places]].astype(np.int64) << 8 | which).tolist()), np.int64
    )
    score = np.bincount(found >> 8, totals[chosen][found & 255], index.size)
    picked = np.zeros(len(totals), bool)
    picked[chosen] = True
    score[seeds] -= np.bincount(owners, weights * picked[group], len(seeds))
    rows = np.concatenate((found >> 8, seeds))
    score[rows] = np.maximum(score[rows], 0) / np.sqrt(index.rows.terms[rows] + 10)
    return score
