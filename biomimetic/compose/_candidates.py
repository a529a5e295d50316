"""Attention over the rankings: each candidate's importance, its score, and the most detail that it may get."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from biomem._mechanisms import Mechanisms
from biomem.attention import Heat, Mode, Tier
from biomem.compose._question import Question
from biomem.compose._search import Found
from biomem.knowledge._types import tier_of
from biomem.prompt._levels import Level
from biomem.recall._ranking import Ranking
from biomem.store._arrays import Array
from biomem.store._schema import Form
from biomem.store._shelf import UNDATED, Shelf

if TYPE_CHECKING:
    from biomem.compose._session import Session

# A score is 1 + ln(value / best value) / span. At the default thresholds, 1/3,000 of the best value is the least
# that is shown, which costs almost no evidence.
SPANS = {Mode.CONVERSATIONAL: 10.0, Mode.ANALYTICAL: 9.3, Mode.CREATIVE: 11.0}
# The ranker is surer among documents, so an answer's second source lies further below its first.
DOCUMENT_SPAN = 1.3
RECORD_HABITUATION_FLOOR = 0.35
# While the topic stays, an item in working memory is worth this share of the best, times its pressure.
_HELD_VALUE = 0.03
# A broad question needs many messages, so the best of them count for less against the rest.
BROAD_POWER = 0.6
# The record with the id that is asked for is worth at least this many times any other.
LITERAL_LEAD = 1.25
_SHELF_CONTRAST = 12
_DROPPED = Level.DROPPED
_MICROS_AN_HOUR = 3.6e9


class Candidates:
    """The candidates of all shelves, one after another. Each array and list has an entry for each."""

    def __init__(
        self,
        found: Sequence[Found],
        question: Question,
        mechanisms: Mechanisms,
        now: int,
        session: Session | None = None,
        *,
        gated: bool = True,
        prior: Array | None = None,
    ) -> None:
        """`prior` is a factor for each row of the first shelf."""
        self.found, self._mechanisms = found, mechanisms
        self.ranked = [(f.shelf, f.ranking) for f in found if f.ranking is not None]
        self.shelves = [shelf for shelf, ranking in self.ranked for _ in range(len(ranking.rows))]
        self.rows: list[int] = [row for _, ranking in self.ranked for row in ranking.rows.tolist()]
        self.reasons: dict[int, str] = {}
        """Why a candidate gets less than its score alone would give it."""
        self.signals: dict[str, Array] = {}
        self.value = self.score = self.own_value = np.zeros(0)
        """`own_value` is what the question alone gives, so that working memory doesn't feed on itself."""
        self.caps: list[Level] = []
        self.broad = False
        if not self.ranked:
            return
        self.strength = max(ranking.strength for _, ranking in self.ranked)
        parts = [self._weigh(shelf, ranking, now, session) for shelf, ranking in self.ranked]
        self.signals = parts[0] if len(parts) == 1 else {n: np.concatenate([p[n] for p in parts]) for n in parts[0]}
        bears = self.signals.pop("bears") if gated else np.ones_like(self.signals.pop("bears"))
        importance, by_importance = self.signals["importance"], mechanisms.settings.ranking == "importance"
        value = (importance if by_importance else self.signals["needed"] * np.maximum(importance, 0.01)) * bears
        if prior is not None:
            value = value * prior[self.rows]
        self.broad = question.query.broad and not by_importance
        if self.broad:
            value = value**BROAD_POWER
        if not by_importance:
            leads = np.concatenate([ranking.leads for _, ranking in self.ranked])
            value[leads] = np.maximum(value[leads], LITERAL_LEAD * value.max(where=~leads, initial=0))
        self.own_value = value / (value.max() or 1)
        self.value = self.own_value.copy()
        self.bears = bears
        held = self._hold(session) if session and question.continues and bears.any() else {}
        forms = np.concatenate([shelf["form"][ranking.rows] for shelf, ranking in self.ranked])
        spans = SPANS[question.mode] * np.where(forms == Form.DOCUMENT, DOCUMENT_SPAN, 1)
        with np.errstate(divide="ignore"):
            self.score = value if by_importance else np.maximum(1 + np.log(self.value) / spans, 0)
        if session and not by_importance and not question.continues:
            self._habituate()
        self.caps = mechanisms.gradient.level(self.score)
        for i in np.flatnonzero(self.value == 0).tolist():
            self.caps[i] = _DROPPED
        self._apply_mode(question)
        for i, heat in held.items():
            if heat == Heat.HOT or self.caps[i] == Level.DROPPED:
                self.caps[i] = Level.FULL if heat == Heat.HOT else Level.SUMMARY

    def _weigh(self, shelf: Shelf, ranking: Ranking, now: int, session: Session | None) -> dict[str, Array]:
        rows, mechanisms = ranking.rows, self._mechanisms
        own, noted = shelf["importance"][rows], shelf["form"][rows] == Form.NOTE
        surprise = np.where(noted & (own >= 0), own, ranking.surprise)
        decay, habituation = np.ones(len(rows)), np.ones(len(rows))
        if mechanisms.decay:
            at = np.where(shelf["at"][rows] == UNDATED, shelf["stored_at"][rows], shelf["at"][rows])
            decay = mechanisms.decay.retention(
                np.where(noted, 0, (now - at) / _MICROS_AN_HOUR),
                tier=_tiers(shelf, shelf["type"][rows]),
                importance=np.where(own >= 0, own, surprise),
                uses=shelf["uses"][rows],
            )
        if session and session.habituation:
            keys, versions = shelf["seq"][rows].tolist(), shelf["written"][rows].tolist()
            habituation = session.habituation.weights(keys, versions, floor=RECORD_HABITUATION_FLOOR)
        signals = {"surprise": surprise, "relevance": ranking.relevance, "decay": decay, "habituation": habituation}
        return {
            "needed": ranking.chance * np.exp(_SHELF_CONTRAST * (ranking.strength - self.strength)),
            "importance": mechanisms.importance(**signals),
            **signals,
            "bears": ranking.supported & (ranking.strength >= 0) | ranking.leads,
        }

    def _hold(self, session: Session) -> dict[int, Heat]:
        """Keep what the session has in mind from sinking."""
        if session.working is None or not (active := session.working.active()):
            return {}
        keys = [key for shelf, ranking in self.ranked for key in shelf["seq"][ranking.rows].tolist()]
        self.signals["pressure"] = pressure = np.array([active.get(key, 0.0) for key in keys])
        self.value = np.maximum(self.value, _HELD_VALUE * pressure)
        return {i: session.working.heat(keys[i]) for i in np.flatnonzero(pressure).tolist()}

    def _habituate(self) -> None:
        """The long shots that come up for every question are background too. What is asked for keeps its score."""
        settings, weights = self._mechanisms.settings, self.signals["habituation"]
        worn = np.flatnonzero((self.score < settings.gradient_threshold_chunks) & (weights < 1))
        before, self.score[worn] = self.score[worn], self.score[worn] * weights[worn]
        skipped = (before >= settings.gradient_threshold_summary) & (
            self.score[worn] < settings.gradient_threshold_summary
        )
        self.reasons |= dict.fromkeys(worn[skipped].tolist(), "habituation: a weak match that was shown before")

    def _apply_mode(self, question: Question) -> None:
        changes = {
            Mode.ANALYTICAL: {Level.SUMMARY: Level.CHUNKS},
            Mode.CREATIVE: {Level.CHUNKS: Level.SUMMARY},
            Mode.CONVERSATIONAL: {Level.SUMMARY: Level.DROPPED}
            if question.narrow and not question.query.lengthiness
            else {},
        }[question.mode]
        for i, cap in enumerate(self.caps if changes else ()):
            if cap in changes:
                self.caps[i] = changes[cap]
                if question.mode == Mode.CREATIVE:
                    self.reasons[i] = "a creative request gets more items in less detail"
                elif question.mode == Mode.CONVERSATIONAL:
                    self.reasons[i] = "a remark in conversation gets only what bears closely on it"

    def drop(self, i: int, reason: str) -> None:
        self.caps[i], self.reasons[i] = Level.DROPPED, reason

    def best_first(self) -> list[int]:
        """Those that aren't dropped."""
        return [i for i in np.argsort(-self.value, kind="stable").tolist() if self.caps[i] is not _DROPPED]


def _tiers(shelf: Shelf, types: Array) -> Array:
    table = np.zeros(int(types.max()) + 1, np.int8)
    for code in set(types.tolist()):
        table[code] = Tier[(tier_of(shelf.strings[code] or "") or "none").upper()]
    tiers: Array = table[types]
    return tiers
