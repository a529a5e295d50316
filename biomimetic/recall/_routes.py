"""Run the routes over one index, and pool what they propose."""

from __future__ import annotations

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.recall import _graph, _model
from biomem.recall._continuity import continuing
from biomem.recall._names import Names
from biomem.recall._nearness import Nearness
from biomem.recall._projects import Project, project_at
from biomem.recall._query import Query
from biomem.recall._related import related
from biomem.recall._timing import Timing, sittings_of
from biomem.recall._tuning import AS_WELL, ECHO_COSINE, NAMED_THREAD, PROJECT_MATCH, SEEDS, WORD_WEIGHT
from biomem.recall._words import WordMatches
from biomem.store._arrays import Array, best
from biomem.store._chroma import ChromaIndex
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, Mark

MOST_COPIES = 12
_LENDERS = 400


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
        self.related = related(index, words, allowed)
        timely = np.maximum(self.timing.near, self.timing.spoken)
        if near.path != "exact scan":
            hint = words.score / (words.score.max() or 1) + self.related + 0.3 * timely + self.titled
            near.score(self._with_neighbours(self._best(hint, width, above=0)))
        self.echoes = self._tame_echoes()
        self.lexical = words.score / (words.score.max() or 1)
        z = (near.rows - near.mean) / near.spread
        self.fused = np.where(allowed, z / 5 + 0.8 * self.lexical, 0.0)
        """Both main routes in one score, which neighbours and sessions lend to each other."""
        self.fused /= max(float(self.fused.max()), 0.5)
        self.signals = {"match": self.fused, "related_words": self.related, "timely": timely, **self._speakers()}
        """The ranker's signals that are cheap to have for every row. They choose the candidates."""

        own = self.fused + 0.3 * timely + 0.5 * self.titled - 0.15 * self.signals["other_speaker"]
        own[self.echoes] = -1
        seeds = self._best(own, SEEDS)
        self.continuing, self.project = self._going_on(seeds)
        strengths = np.exp(3 * (own[seeds] - own[seeds[0]]))
        self.linked = _graph.spread(index, names, seeds, strengths, allowed)
        shared = _graph.shared(index, words, seeds, strengths)
        self.signals |= {"linked": self.linked, "shared_words": shared / (shared.max(where=allowed, initial=0) or 1)}
        self.signals |= {"title_named": self.titled, **self._surroundings()}
        # These stand in for the signals that only the candidates get.
        rough = {"turn_match": self.fused, "sentence_coverage": words.coverage, "cosine": z}
        self.rows = self._pool(_model.logits("message", self.signals | rough), width)
        near.score(self.rows)

    def _going_on(self, nearest: Array) -> tuple[dict[int, float], Project]:
        """The thread or period that a question with no topic asks for, and the project that a request goes on with."""
        index, query, cues = self.index, self.query, self.query.cues
        resumes = "resume" in cues and not query.periods
        fit = self.near.rows[nearest] + (WORD_WEIGHT if len(query.vector) else 1) * self.related[nearest]
        named = [] if "topicless" in cues else nearest[fit >= (NAMED_THREAD if resumes else PROJECT_MATCH)].tolist()
        if resumes and named and not query.broad:
            # Of the threads that fit about as well, the latest is the one in hand.
            named = sorted(nearest[fit >= fit.max() - AS_WELL].tolist(), key=lambda row: -index.rows.at.item(row))
            if (project := project_at(index, named, self.allowed, self.words)).draft >= 0 or self.words.speakers:
                return {}, project
            thread = index.rows.session == index.rows.session[named[0]]
            return continuing(index, query, self.allowed & thread, self.timing), project
        rows = {} if self.words.speakers else continuing(index, query, self.allowed, self.timing)
        if rows and resumes and "topicless" in cues:
            named = [max(rows, key=index.rows.seq.item)]
        return rows, Project() if query.broad else project_at(index, named[:1], self.allowed, self.words)

    def _speakers(self) -> _model.Signals:
        rows, named = self.index.rows, self.words.speakers
        assistant, is_said = rows.role == self.index.codes.get("assistant", -1), rows.form != Form.DOCUMENT
        other = is_said & (rows.name != named[0]) if len(named) == 1 else assistant & (not self.query.wants_replies)
        own = (rows.marks & Mark.FIRST_PERSON > 0) & is_said & ~assistant
        return {"other_speaker": other, "first_hand": own | (rows.role == self.index.codes.get("tool", -1))}

    def _surroundings(self) -> _model.Signals:
        rows, lent = self.index.rows, np.append(self.fused.clip(0), 0)  # A missing neighbour is -1, which finds the 0.
        sittings, leading = sittings_of(self.index), best(self.fused, _LENDERS)
        is_chat, top = rows.session > 0, np.full(self.index.size, -np.inf)
        np.maximum.at(top, sittings[leading], self.fused[leading])
        return {
            "beside": np.maximum(lent.take(rows.before), lent.take(rows.after)),
            "session_best": np.maximum(top.take(sittings), self.fused),
            "opens_session": is_chat & ((rows.before < 0) | (sittings.take(rows.before) != sittings)),
        }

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

    def _pool(self, pooled: Array, width: int) -> Array:
        index = self.index
        pooled[[*self.triggered, *self.continuing, *self.project.rows]] += 100
        kept = self._best(pooled, width).tolist()
        if len({index.digests[row] or -row for row in kept}) <= len(kept) - MOST_COPIES:
            kept = _without_copies(index, self._best(pooled, 3 * width).tolist())[:width]
        successors = Beliefs.of(index).successors_by_row
        newer = {new for old in successors.keys() & kept for new, _ in successors[old].values() if self.allowed[new]}
        kept += sorted(newer.difference(kept))
        return np.array(kept, np.int64)
