"""Score the ranked records: each one's importance, its score, and the most detail that it may get."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from biomem._results import Level
from biomem._settings import Settings
from biomem.attention import Heat, Mode, Tier
from biomem.compose._question import Question
from biomem.compose._request import Request
from biomem.compose._search import SearchResult
from biomem.compose._session import Session
from biomem.reading._kinds import TIERS
from biomem.recall._fading import is_over
from biomem.recall._passages import pieces_of
from biomem.recall._ranking import Ranking
from biomem.recall._tuning import (
    HELD_VALUE,
    INDEX_CONTRAST,
    LITERAL_LEAD,
    RECORD_HABITUATION_FLOOR,
    REMARK_RECORDS,
    SPANS,
)
from biomem.store._arrays import Array
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import Form
from biomem.text._time import to_micros

_DROPPED = Level.DROPPED
_MICROS_AN_HOUR = 3.6e9
_MODE_SHIFTS = {
    Mode.ANALYTICAL: (Level.SUMMARY, Level.CHUNKS, ""),
    Mode.CREATIVE: (Level.CHUNKS, Level.SUMMARY, "a creative request gets more items in less detail"),
    Mode.CONVERSATIONAL: (Level.SUMMARY, _DROPPED, "a remark in conversation gets only what bears closely on it"),
}
_nothing = partial(np.zeros, 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scored:
    """The candidates of all indexes, one index after another. A candidate is known by its number here."""

    results: Sequence[SearchResult]
    indexes: Sequence[MemoryIndex] = ()
    rows: Sequence[int] = ()
    passages: Mapping[int, range] = field(default_factory=dict)
    """The units of each candidate that is one passage of a document."""
    strength: float | None = None
    """How far the best candidate cleared the gate."""
    broad: bool = False
    signals: Mapping[str, Array] = field(default_factory=dict)
    bears: Array = field(default_factory=_nothing)
    """Whether anything ties it to the question."""
    value: Array = field(default_factory=_nothing)
    """What showing it is worth, as a share of the best."""
    own_value: Array = field(default_factory=_nothing)
    """The value that the question alone gives, so that working memory doesn't feed on itself."""
    score: Array = field(default_factory=_nothing)
    """The value on the gradient's scale."""
    caps: Sequence[Level] = ()
    """The most detail that it may get."""
    reasons: Mapping[int, str] = field(default_factory=dict)
    """Why it gets less than its score alone would give it."""
    groups: Mapping[int, str] = field(default_factory=dict)
    """The topic of the candidates that it resembles."""
    remarks: Mapping[int, str] = field(default_factory=dict)
    """What the prompt says of it, such as how often it was said."""

    @property
    def ranked(self) -> list[tuple[MemoryIndex, Ranking]]:
        return [(result.index, result.ranking) for result in self.results if result.ranking is not None]

    @property
    def drafts(self) -> list[int]:
        """The candidates that the request goes on with."""
        wanted = {(index, ranking.draft) for index, ranking in self.ranked if ranking.draft >= 0}
        places = enumerate(zip(self.indexes, self.rows, strict=True)) if wanted else ()
        return [i for i, place in places if place in wanted and self.caps[i] is not _DROPPED]

    def best_first(self) -> list[int]:
        """Those that aren't dropped."""
        return [i for i in np.argsort(-self.value, kind="stable").tolist() if self.caps[i] is not _DROPPED]

    def place(self, i: int) -> tuple[MemoryIndex, int, int | None]:
        """A candidate's index and row, and the last unit of its passage."""
        return self.indexes[i], self.rows[i], self.passages[i][-1] if i in self.passages else None

    def without(self, reasons: Mapping[int, str]) -> Scored:
        """With these candidates dropped, each for its reason."""
        caps = [_DROPPED if i in reasons else cap for i, cap in enumerate(self.caps)] if reasons else self.caps
        return replace(self, caps=caps, reasons={**self.reasons, **reasons})


def score(results: Sequence[SearchResult], request: Request, session: Session | None) -> Scored:
    """Weigh each ranked record by importance and by what the session has in mind."""
    question, mechanisms, ranked = request.question, request.view.engine.mechanisms, Scored(results=results).ranked
    if not ranked:
        return Scored(results=results)
    strength, by_importance = max(r.strength for _, r in ranked), mechanisms.settings.ranking == "importance"
    parts = [_signals(index, ranking, strength, request, session) for index, ranking in ranked]
    signals = parts[0] if len(parts) == 1 else {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
    rows = [row for _, ranking in ranked for row in ranking.rows.tolist()]
    bears, broad = signals.pop("bears") | (request.prior is not None), question.query.broad and not by_importance
    worth = signals["importance"] if by_importance else signals["needed"] * np.maximum(signals["importance"], 0.01)
    worth = worth * bears * (1 if request.prior is None else request.prior[rows])
    if not by_importance:
        leads = np.concatenate([ranking.leads for _, ranking in ranked])
        worth[leads] = np.maximum(worth[leads], LITERAL_LEAD * worth.max(where=~leads, initial=0))
    value = own_value = worth / (worth.max() or 1)
    heats: dict[int, Heat] = {}
    working = session.working if session and question.continues and bears.any() else None
    if working and (active := dict(working.active())):
        keys = [key for index, ranking in ranked for key in index.rows.seq[ranking.rows].tolist()]
        # A document is held in mind by its best passage.
        signals["pressure"] = pressure = np.array([active.pop(key, 0.0) for key in keys])
        value = np.maximum(value, HELD_VALUE * pressure)
        heats = {i: working.heat(keys[i]) for i in np.flatnonzero(pressure).tolist()}
    with np.errstate(divide="ignore"):
        scores = worth if by_importance else np.maximum(1 + np.log(value) / SPANS[question.mode], 0)
    worn: dict[int, str] = {}
    if session and not by_importance and not question.continues:
        scores, worn = _habituated(scores, signals["habituation"], mechanisms.settings)
    caps, by_mode = _caps(mechanisms.gradient.level(scores), value, heats, question)
    scored = Scored(
        results=results,
        indexes=[index for index, ranking in ranked for _ in range(len(ranking.rows))],
        rows=rows,
        passages=_passages(ranked),
        strength=strength,
        broad=broad,
        signals=signals,
        bears=bears,
        value=value,
        own_value=own_value,
        score=scores,
        caps=caps,
        reasons=worn | by_mode,
    )
    if question.narrow and not question.query.lengthiness and question.intent.chance("remark") > 0.5:
        further = (i for i in scored.best_first()[REMARK_RECORDS:] if i not in heats)
        scored = scored.without(dict.fromkeys(further, "a remark in conversation gets only what bears most on it"))
    if mechanisms.decay and question.is_about_now and not request.is_search:
        over = (i for i in scored.best_first() if is_over(scored.indexes[i], rows[i], request.now))
        scored = scored.without(dict.fromkeys(over, "decay: a passing circumstance that is long over"))
    return scored


def _passages(ranked: Sequence[tuple[MemoryIndex, Ranking]]) -> dict[int, range]:
    found, start = {}, 0
    for index, ranking in ranked:
        pieces = pieces_of(index)
        for k in np.flatnonzero(ranking.pieces >= 0).tolist():
            first, count, *_ = pieces[ranking.pieces[k]].item()
            first -= index.rows.first_unit.item(ranking.rows[k])
            found[start + k] = range(first, first + count)
        start += len(ranking.rows)
    return found


def _signals(
    index: MemoryIndex, ranking: Ranking, strength: float, request: Request, session: Session | None
) -> dict[str, Array]:
    rows, mechanisms = ranking.rows, request.view.engine.mechanisms
    own, form = index.rows.importance[rows], index.rows.form[rows]
    noted = form == Form.NOTE
    surprise = np.where(noted & (own >= 0), own, ranking.surprise)
    decay, habituation = np.ones(len(rows)), np.ones(len(rows))
    if mechanisms.decay:
        at = np.where(index.rows.at[rows] == UNDATED, index.rows.stored_at[rows], index.rows.at[rows])
        decay = mechanisms.decay.retention(
            np.where(noted | (ranking.pieces >= 0), 0, (to_micros(request.now) - at) / _MICROS_AN_HOUR),
            tier=_tiers(index, index.rows.type[rows]),
            importance=np.where(own >= 0, own, surprise),
            uses=index.rows.uses[rows],
        )
    if session and session.habituation:
        keys, versions = index.rows.seq[rows].tolist(), index.rows.written[rows].tolist()
        habituation = session.habituation.weights(keys, versions, floor=RECORD_HABITUATION_FLOOR)
    signals = {"surprise": surprise, "relevance": ranking.relevance, "decay": decay, "habituation": habituation}
    # The gate is for what a chat gets unasked. One who searches documents wants the best that there are.
    is_shelf = session is None and not index.timelines and bool((form == Form.DOCUMENT).all())
    is_searched = (is_shelf and not request.view.libraries) or (request.is_search and index.space.kind == "library")
    is_open = is_searched or ranking.strength >= 0 or (request.render is not None) & (form == Form.DOCUMENT)
    return {
        "needed": ranking.chance * np.exp(INDEX_CONTRAST * (ranking.strength - strength)),
        "importance": mechanisms.importance(**signals),
        **signals,
        "bears": ranking.supported & is_open | ranking.leads,
    }


def _habituated(scores: Array, weights: Array, settings: Settings) -> tuple[Array, dict[int, str]]:
    """The long shots that come up for every question fade. What is asked for keeps its score."""
    faded = np.where(scores < settings.gradient_threshold_chunks, scores * weights, scores)
    skipped = (scores >= settings.gradient_threshold_summary) & (faded < settings.gradient_threshold_summary)
    return faded, dict.fromkeys(np.flatnonzero(skipped).tolist(), "habituation: a weak match that was shown before")


def _caps(
    levels: Sequence[Level], value: Array, heats: Mapping[int, Heat], question: Question
) -> tuple[list[Level], dict[int, str]]:
    """The gradient's levels, as the mode shifts them and as working memory holds them up, with the mode's reasons."""
    caps = [level if worth else _DROPPED for level, worth in zip(levels, value.tolist(), strict=True)]
    old, new, reason = _MODE_SHIFTS[question.mode]
    shifts = question.mode != Mode.CONVERSATIONAL or (question.narrow and not question.query.lengthiness)
    shifted = [i for i, cap in enumerate(caps) if cap is old] if shifts else []
    for i in shifted:
        caps[i] = new
    for i, heat in heats.items():
        if heat == Heat.HOT or caps[i] == _DROPPED:
            caps[i] = Level.FULL if heat == Heat.HOT else Level.SUMMARY
    return caps, dict.fromkeys(shifted if reason else (), reason)


def _tiers(index: MemoryIndex, types: Array) -> Array:
    table = np.zeros(int(types.max()) + 1, np.int8)
    for code in set(types.tolist()):
        table[code] = Tier[(TIERS.get(index.strings[code] or "") or "none").upper()]
    tiers: Array = table[types]
    return tiers
