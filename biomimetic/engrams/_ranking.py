"""Rank patterns for a request: which are trusted, what failures cost, and who wins a near tie."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from biomem.engrams._matching import Matcher, Text
from biomem.store._arrays import Array

TRUSTED_FROM = 5
NEAR_TIE = 0.01
"""Scores within this share of the best are as good as equal."""
TIE_WEIGHTS = {"surprise": 0.6, "relevance": 0.2, "success": 0.1, "recency": 0.1}
RECENCY_HALF_LIFE_MICROS = 24 * 3.6e9
DESCRIPTION_EXAMPLES = 2
"""A description weighs as much as this many examples, and so matters less as they gather."""
# Requests resemble each other more than they do a description. Without this, tools in use would crowd out new ones.
_DESCRIBED_ONLY = 1.3
# A pattern that always failed keeps this much of its score, since the right tool may only have been down.
_FAILED_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Use:
    """What ranking needs of an engram."""

    success: bool
    at: int
    record: int | None
    request: Text


@dataclass(frozen=True, slots=True)
class Pattern:
    """All the engrams of one tool, style or strategy. `served` sums its successful requests, once it is trusted."""

    uses: int = 0
    successes: int = 0
    last: float = -np.inf
    served: Text | None = None

    @classmethod
    def of(cls, entries: Collection[Use]) -> Pattern:
        served = [entry.request for entry in entries if entry.success]
        trusted = Text.total(served) if served and len(entries) >= TRUSTED_FROM else None
        return cls(len(entries), len(served), max((entry.at for entry in entries), default=-np.inf), trusted)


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


class Ranker:
    """For the patterns of one kind. Given descriptions, it suggests only what they describe."""

    def __init__(self, kind: str, known: Mapping[str, Pattern], described: Mapping[str, Text], floor: float) -> None:
        self._kind, self.described = kind, described
        self._names = sorted(described or (name for name, pattern in known.items() if pattern.served))
        patterns = [known.get(name) or Pattern() for name in self._names]
        self._uses = np.array([pattern.uses for pattern in patterns])
        self._rates = np.array([pattern.successes for pattern in patterns]) / np.maximum(self._uses, 1)
        self._last = np.array([pattern.last for pattern in patterns], np.float64)
        self._trusted = self._uses >= TRUSTED_FROM
        self._scales = np.array([1.0 if pattern.served else _DESCRIBED_ONLY for pattern in patterns])
        bits = -np.log2(np.maximum(self._uses, 1) / max(sum(pattern.uses for pattern in known.values()), 1))
        self._surprise = bits / bits[self._trusted].max(initial=1e-9)
        texts = [[pattern.served] if pattern.served else [] for pattern in patterns]
        for own, name in zip(texts, self._names if described else (), strict=False):
            own += [described[name]] * DESCRIPTION_EXAMPLES
        self._matcher = Matcher(texts, floor) if texts else None

    def rank(self, query: Text, limit: int, now: int) -> list[Suggestion]:
        if self._matcher is None:
            return []
        relevance = np.minimum(self._matcher.closeness(query) * self._scales, 1)
        scores = relevance * np.where(self._trusted, _FAILED_SHARE + (1 - _FAILED_SHARE) * self._rates, 1)
        waiting, merit = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)], self._merit(relevance, now)
        chosen: list[int] = []
        while len(waiting) and len(chosen) < limit:
            tied = waiting[scores[waiting] >= (1 - NEAR_TIE) * scores[waiting[0]]]
            chosen += tied[np.argsort(-merit[tied], kind="stable")].tolist()
            waiting = waiting[len(tied) :]
        return [
            Suggestion(
                name=self._names[i],
                score=float(scores[i]),
                kind=self._kind,
                uses=int(self._uses[i]),
                success_rate=float(self._rates[i]) if self._uses[i] else None,
            )
            for i in chosen[:limit]
        ]

    def _merit(self, relevance: Array, now: int) -> Array:
        """Surprise favours the rarer pattern, which is the more specific answer when two match alike."""
        recency = 0.5 ** (np.maximum(now - self._last, 0) / RECENCY_HALF_LIFE_MICROS)
        learned = {"surprise": self._surprise, "success": self._rates, "recency": recency}
        merit: Array = TIE_WEIGHTS["relevance"] * relevance
        for name, signal in learned.items():
            merit += TIE_WEIGHTS[name] * signal * self._trusted
        return merit
