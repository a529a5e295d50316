"""Rank patterns for a request: which are trusted, what failures cost, and who wins a near tie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from biomem.knowledge._engram_matching import Matcher, Text
from biomem.store._arrays import Array

TRUSTED_FROM = 5
NEAR_TIE = 0.01
"""Scores within this share of each other are as good as equal."""
TIE_WEIGHTS = {"surprise": 0.6, "relevance": 0.2, "success": 0.1, "recency": 0.1}
RECENCY_HALF_LIFE_MICROS = 24 * 3.6e9
# A pattern that always failed keeps this much of its score, since the right tool may only have been down.
_FAILED_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Entry:
    """What ranking needs of an engram."""

    kind: str
    pattern: str
    success: bool
    at: int
    record: int | None
    request: Text


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    """A tool, a style of reply, or a strategy's steps joined by " > ".

    `score`, from 0 to 1, is how closely the request matches, lowered by failures. `uses` counts the recorded examples,
    and `success_rate` is None if there are none.
    """

    name: str
    score: float
    kind: str = "tool"
    uses: int = 0
    success_rate: float | None = None


class Patterns:
    """The patterns of one kind. With descriptions, those are the only candidates."""

    def __init__(self, entries: Sequence[Entry], described: Mapping[str, Text]) -> None:
        self._described = described
        self._names = sorted({entry.pattern for entry in entries}.union(described))
        number, count = {name: i for i, name in enumerate(self._names)}, len(self._names)
        owners = np.array([number[entry.pattern] for entry in entries], np.int64)
        worked = np.array([entry.success for entry in entries], np.bool_)
        self._uses, self._successes = np.bincount(owners, minlength=count), np.bincount(owners[worked], minlength=count)
        self._last = np.full(count, -np.inf)
        np.maximum.at(self._last, owners, [float(entry.at) for entry in entries])
        trusted = self._uses[owners] >= TRUSTED_FROM
        taught = np.flatnonzero(trusted & worked)
        texts = [*(entries[i].request for i in taught.tolist()), *described.values()]
        told = np.array([number[name] for name in described], np.int64)
        self._candidates = np.unique(told if described else owners[taught])
        self._matcher = Matcher(texts, np.concatenate((owners[taught], told)), count) if texts else None

    def has_descriptions(self, described: Mapping[str, Text]) -> bool:
        return described is self._described or not (described or self._described)

    def rank(self, query: Text, kind: str, limit: int, now: int) -> list[Suggestion]:
        if self._matcher is None:
            return []
        relevance = self._matcher.closeness(query).clip(0, 1)
        rate = self._successes / np.maximum(self._uses, 1)
        scores = relevance * np.where(self._uses >= TRUSTED_FROM, _FAILED_SHARE + (1 - _FAILED_SHARE) * rate, 1)
        waiting = [i for i in self._candidates[np.argsort(-scores[self._candidates], kind="stable")] if scores[i] > 0]
        merit, chosen = self._merit(relevance, rate, now), list[int]()
        while waiting and len(chosen) < limit:
            tied = [i for i in waiting if scores[i] >= (1 - NEAR_TIE) * scores[waiting[0]]]
            chosen += sorted(tied, key=lambda i: -merit[i])
            waiting = waiting[len(tied) :]
        return [
            Suggestion(
                name=self._names[i],
                score=float(scores[i]),
                kind=kind,
                uses=int(self._uses[i]),
                success_rate=float(rate[i]) if self._uses[i] else None,
            )
            for i in chosen[:limit]
        ]

    def _merit(self, relevance: Array, rate: Array, now: int) -> Array:
        """Surprise favours the rarer pattern, which is the more specific answer when two match alike."""
        bits = -np.log2(np.maximum(self._uses, 1) / max(self._uses.sum(), 1))
        signals = {
            "surprise": bits / max(bits[self._candidates].max(), 1e-9),
            "relevance": relevance,
            "success": rate,
            "recency": 0.5 ** (np.maximum(now - self._last, 0) / RECENCY_HALF_LIFE_MICROS),
        }
        # What isn't trusted yet has only its description to go by.
        known = self._uses >= TRUSTED_FROM
        return np.sum([TIE_WEIGHTS[n] * (s if n == "relevance" else s * known) for n, s in signals.items()], axis=0)  # type: ignore[no-any-return]
