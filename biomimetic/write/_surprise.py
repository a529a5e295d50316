"""Surprise: how far a new text is from everything that its user has stored, and how rare its words are."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from biomem.store._arrays import Array
from biomem.store._index import MemoryIndex
from biomem.write._analysis import Analysis

DISTANCE_WEIGHT = 0.6
_BLOCK = 256
# A bulk write compares each text with this many earlier pieces at most, to stay linear.
_HORIZON = 8192
_FEW_PIECES = 16
_WORDLIKE = re.compile(r"\W{0,3}(?:\d{1,4}|(?=[^\W\d_]*[aeiouyAEIOUY])[a-zA-Z'’-]{1,16}|\S*[^\x00-\x7f]\S*)\W{0,3}")
_MASHED = re.compile(r"[b-df-hj-np-tv-xz]{5}|([a-z])\1\1")


def surprises(index: MemoryIndex, texts: Sequence[str], analyses: Sequence[Analysis], floor: float) -> list[float]:
    """From 0 to 1 for each text, which also counts as stored for those after it."""
    nearest = _nearest(index, np.concatenate([a.vectors for a in analyses]).astype(np.float32))
    stored, seen = int(np.count_nonzero(index.rows.live)), Counter[int]()
    result, piece = [], 0
    for earlier, (text, analysis) in enumerate(zip(texts, analyses, strict=True), start=stored):
        terms = list(set(analysis.terms.tolist()))
        known = index.postings.frequencies(index.postings.numbers(terms)) + [seen[term] for term in terms]
        rarity = 1 - float(np.log1p(known).mean()) / math.log(earlier + 2) if terms else 0.0
        seen.update(terms)
        distance = rarity
        if analysis.vectors.size:
            cosine = float(nearest[piece : piece + len(analysis.vectors)].mean())
            distance = min(1.0, max(0.0, 1 - cosine) / (1 - floor) / 0.7)
        piece += len(analysis.vectors)
        result.append(round((DISTANCE_WEIGHT * distance + (1 - DISTANCE_WEIGHT) * rarity) * _sense(text), 3))
    return result


def _sense(text: str) -> float:
    """Gibberish and logs are unlike anything, and say little. This scales them down, to a fifth at the least."""
    tokens = text[:1500].split()
    share = sum(1 for t in tokens if _WORDLIKE.fullmatch(t) and not _MASHED.search(t)) / max(len(tokens), 1)
    return min(1.0, max(0.2, (share - 0.3) / 0.5))


def _nearest(index: MemoryIndex, new: Array) -> Array:
    """For each new piece, its highest cosine with a stored piece or an earlier new one."""
    nearest = np.zeros(len(new), np.float32)
    if not new.size:
        return nearest
    table, live = index.vectors, index.rows.live
    if len(table) and len(new) <= _FEW_PIECES and not table.small:
        for i, vector in enumerate(new):
            pieces = table.shortlist(vector, None, 64)
            nearest[i] = (table.take(pieces) @ vector * live[index.piece_row.values[pieces]]).max()
    elif len(table) and len(new) == 1:  # einsum starts no threads to fight the embedder's.
        nearest[0] = (np.einsum("ij,j->i", table.take(slice(None)), new[0]) * live[index.piece_row.values]).max()
    elif len(table):
        recent = slice(0 if table.small else -_HORIZON, None)
        old, held = table.take(recent), live[index.piece_row.values[recent]]
        for start in range(0, min(len(new), _HORIZON), _BLOCK):
            nearest[start : start + _BLOCK] = (new[start : start + _BLOCK] @ old.T * held).max(axis=1)
    for start in range(0, len(new), _BLOCK):
        block, first = slice(start, start + _BLOCK), max(0, start - _HORIZON)
        cosines = new[block] @ new[first : start + _BLOCK].T
        cosines[:, start - first :] = np.tril(cosines[:, start - first :], -1)
        nearest[block] = np.maximum(nearest[block], cosines.max(axis=1))
    return nearest
