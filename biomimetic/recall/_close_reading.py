"""Find the sentence that matched, when a long text was found by its meaning and shares no words with the question."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from biomem.prompt._transcript import printable
from biomem.recall._ranking import Ranking
from biomem.recall._routes import Routes
from biomem.store._arrays import Array

# Embedding at question time is slow, so only the best text gets it, and only its nearest piece.
LONG_TOKENS, MOST_SENTENCES = 100, 24
_FEW_WORDS = 0.2
_CONTRAST, _WEIGHT = 20, 0.8


def read_closely(routes: Routes, ranking: Ranking, embed: Callable[[Sequence[str]], Array]) -> None:
    """Move most of the best text's `unit_share` to its sentences that are nearest the question."""
    shelf, vector, row = routes.shelf, routes.query.vector, int(ranking.rows[0])
    if not len(vector) or ranking.strength < 0 or shelf["tokens"][row] < LONG_TOKENS:
        return
    own = np.flatnonzero(ranking.unit_owner == 0)
    if ranking.unit_coverage[own].max() * routes.words.known >= _FEW_WORDS:
        return
    units = shelf.units.values[ranking.units[own]]
    piece = routes.near.best_pieces(ranking.rows[:1])[0] - shelf["first_piece"][row]
    read = np.flatnonzero(units["piece"] == piece)[:MOST_SENTENCES]
    if not len(read):
        return
    text = shelf.contents([row])[0].text
    cosines = embed([printable(text[start:end]) for start, end in units[read][["start", "end"]].tolist()]) @ vector
    odds = np.exp(_CONTRAST * (cosines - cosines.max()))
    ranking.unit_share[own] *= 1 - _WEIGHT
    ranking.unit_share[own[read]] += _WEIGHT * odds / odds.sum()
