"""Find the sentence that matched, when a long text was found by its meaning and shares no words with the question."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from biomem.recall._ranking import Ranking
from biomem.recall._routes import Routes
from biomem.store._arrays import Array
from biomem.text._cuts import printable

# Embedding at question time is slow, so only the best text gets it, and only its nearest piece.
LONG_TOKENS, MOST_SENTENCES = 100, 24
_FEW_WORDS = 0.2
_CONTRAST, _WEIGHT = 20, 0.8


def read_closely(routes: Routes, ranking: Ranking, embed: Callable[[Sequence[str]], Array]) -> Ranking:
    """The ranking, with most of the best text's `unit_share` moved to its sentences that are nearest the question."""
    index, vector, row = routes.index, routes.query.vector, int(ranking.rows[0])
    if not len(vector) or ranking.strength < 0 or ranking.pieces[0] >= 0 or index.rows.tokens[row] < LONG_TOKENS:
        return ranking
    own = np.flatnonzero(ranking.unit_owner == 0)
    if ranking.unit_coverage[own].max() * routes.words.known >= _FEW_WORDS:
        return ranking
    units = index.units.values[ranking.units[own]]
    piece = routes.near.best_pieces(ranking.rows[:1])[0] - index.rows.first_piece[row]
    read = np.flatnonzero(units["piece"] == piece)[:MOST_SENTENCES]
    if not len(read):
        return ranking
    text = index.contents([row])[0].text
    cosines = embed([printable(text[start:end]) for start, end in units[read][["start", "end"]].tolist()]) @ vector
    odds = np.exp(_CONTRAST * (cosines - cosines.max()))
    share = ranking.unit_share.copy()
    share[own] *= 1 - _WEIGHT
    share[own[read]] += _WEIGHT * odds / odds.sum()
    return replace(ranking, unit_share=share)
