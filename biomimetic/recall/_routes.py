"""Run the routes over one index, and pool what they propose."""

from __future__ import annotations

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.recall import _graph
from biomem.recall._continuity import continuing
from biomem.recall._names import Names
from biomem.recall._nearness import Nearness
from biomem.recall._query import Query
from biomem.recall._timing import Timing
from biomem.recall._tuning import ECHO_COSINE, SEEDS
from biomem.recall._words import WordMatches
from biomem.store._arrays import Array, Growing, best
from biomem.store._chroma import ChromaIndex
from biomem.store._index import MemoryIndex, PerIndex
from biomem.store._schema import Mark

MOST_COPIES = 12
_PENALTIES = PerIndex(lambda _: Growing(np.float64))


def _length_penalties(index: MemoryIndex) -> Array:
    """A row's length never changes, so each is worked out once."""
    known = _PENALTIES.of(index)
    known.extend(0.1 * np.log1p(index.rows.tokens[len(known.values) :] / 100))
    return known.values


def _without_copies(index: MemoryIndex, rows: list[int]) -> list[int]:
    """Copies of one message would otherwise take every place."""
    copies, kept = dict[int, int](), []
    for row in rows:
        digest = index.digests[row] or -row
        copies[digest] = copies.get(digest, 0) + 1
        if copies[digest] <= MOST_COPIES:
            kept.append(row)
    return kept


class Routes:
    """`rows` are the candidates. The other arrays have a value for each row of the index."""

    def __init__(
        self, index: MemoryIndex, query: Query, allowed: Array, *, floor: float, chroma: ChromaIndex | None, width: int
    ) -> None:
        self.index, self.query, self.allowed = index, query, allowed
        names = Names.of(index)
        self.words = words = WordMatches(index, query, allowed, names)
        self.near = near = Nearness(index, query.vector, allowed, floor, chroma)
        self.timing = Timing(index, query.periods, allowed, names)
        self.titled = np.zeros(index.size, np.float32)
        """Whether the question names the row's title."""
        for title, rows in names.titled(query.sequence):
            self.titled[rows] = _graph.distinctness(index, title) / len(rows) ** 0.5
        self.triggered = [row for pattern, row in names.triggers if allowed[row] and pattern.search(query.text)]
        self.continuing = {} if words.speakers else continuing(index, query, allowed, self.timing)
        self.named = np.isin(index.rows.name, words.speakers) if words.speakers else np.zeros(index.size, bool)
        timely = np.maximum(self.timing.near, self.timing.spoken)
        if near.path != "exact scan":
            hint = words.score / (words.score.max() or 1) + 0.3 * timely + self.titled
            near.score(self._with_neighbours(self._best(hint, width, above=0)))
        self.echoes = self._tame_echoes()
        self.lexical = words.score / (words.score.max() or 1)
        self.z = (near.rows - near.mean) / near.spread
        self.fused = np.where(allowed, self.z / 5 + 0.8 * self.lexical, 0.0)
        """Both main routes in one score, which neighbours and sessions lend to each other."""
        self.fused /= max(float(self.fused.max()), 0.5)

        own = self.fused + 0.3 * timely + 0.5 * self.titled + 0.15 * self.named
        own[self.echoes] = -1
        self.seeds = self._best(own, SEEDS)
        self.strengths = np.exp(3 * (own[self.seeds] - own[self.seeds[0]]))
        self.linked = _graph.spread(index, names, self.seeds, self.strengths, allowed)
        self.shared = _graph.shared(index, words, self.seeds, self.strengths)
        self.shared /= self.shared.max(where=allowed, initial=0) or 1
        self.rows = self._pool(own, width)
        near.score(self.rows)
        self.z[self.rows] = (near.rows[self.rows] - near.mean) / near.spread

    def _best(self, scores: Array, count: int, above: float = -np.inf) -> Array:
        if above == -np.inf and self.allowed.all():
            return best(scores, count)
        usable = np.flatnonzero(self.allowed & (scores > above))
        chosen: Array = usable[best(scores[usable], count)]
        return chosen

    def _with_neighbours(self, rows: Array) -> Array:
        around = np.concatenate((rows, self.index.rows.before[rows[:40]], self.index.rows.after[rows[:40]]))
        return around[around >= 0]

    def _tame_echoes(self) -> Array:
        """The same question, asked before, is no answer, and must not set the scale for the rest.

        It stays as good as the best other record, since the reply that followed it is of interest.
        """
        index, near, words = self.index, self.near, self.words
        same = near.rows > ECHO_COSINE
        if len(self.query.sequence) > 1:
            same |= (words.coverage * words.known > 0.99) & (index.rows.terms == len(self.query.sequence))
        alike = np.flatnonzero(same & self.allowed)
        echoes: Array = alike[(index.rows.marks[alike] & Mark.QUESTION > 0) & (index.rows.units[alike] == 1)]
        if len(echoes):
            others = self.allowed.copy()
            others[echoes] = False
            if others.any():
                for values in (near.rows, words.score):
                    values[echoes] = values[others].max()
        return echoes

    def _pool(self, own: Array, width: int) -> Array:
        index = self.index
        lent = np.append(self.fused, 0)  # A missing neighbour is -1, which finds the 0.
        session_best = np.zeros(len(index.strings))
        sessions = index.rows.session.astype(np.intp)
        np.maximum.at(session_best, sessions, self.fused)
        self.session_best = session_best.take(sessions)
        np.copyto(self.session_best, self.fused, where=sessions == 0)
        pooled = (
            own + 0.3 * np.maximum(lent.take(index.rows.before), lent.take(index.rows.after)) + 0.3 * self.session_best
        )
        pooled += self.linked + 0.2 * self.shared + 0.1 * (index.rows.marks & Mark.FIRST_PERSON > 0)
        # Long replies match everything a little, and would crowd out what the user said.
        pooled -= _length_penalties(index)
        pooled[[*self.triggered, *self.continuing]] += 10
        kept = self._best(pooled, width).tolist()
        if len({index.digests[row] or -row for row in kept}) <= len(kept) - MOST_COPIES:
            kept = _without_copies(index, self._best(pooled, 3 * width).tolist())[:width]
        if successors := Beliefs.of(index).successors:
            chosen = set(kept)
            kept += sorted(
                {new for (old, _), (new, _) in successors.items() if old in chosen and self.allowed[new]} - chosen
            )
        return np.array(kept, np.int64)
