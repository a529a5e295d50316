"""Importance: the weighted mean of four signals."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from biomem._errors import InputError
from biomem.attention._checks import Scores, Values, number, same_shape, unit


class Importance:
    """Weighs surprise, relevance, decay and habituation into one score from 0 to 1.

    The arguments are the weights. Only their proportions matter.

    Raises:
        InputError: a weight is negative, or all are 0.
    """

    def __init__(
        self, *, surprise: float = 0.6, relevance: float = 0.2, decay: float = 0.1, habituation: float = 0.1
    ) -> None:
        given = {"surprise": surprise, "relevance": relevance, "decay": decay, "habituation": habituation}
        weights = [number(f"The {name} weight", weight) for name, weight in given.items()]
        if not any(weights):
            raise InputError("The four importance weights are all 0; make at least one positive.")
        # Scaled by the largest, so that their sum can't overflow.
        self._weights = [weight / max(weights) for weight in weights]

    @overload
    def __call__(self, *, surprise: float, relevance: float, decay: float = 1, habituation: float = 1) -> float: ...
    @overload
    def __call__(
        self, *, surprise: NDArray[Any], relevance: Values, decay: Values = 1, habituation: Values = 1
    ) -> Scores: ...
    @overload
    def __call__(
        self, *, surprise: Values, relevance: Values, decay: Values = 1, habituation: Values = 1
    ) -> float | Scores: ...
    def __call__(
        self, *, surprise: Values, relevance: Values, decay: Values = 1, habituation: Values = 1
    ) -> float | Scores:
        """The importance of one item, or of many if a signal is an array.

        `decay` is a retention and `habituation` a weight: 1 means fresh. Each signal is held to 0..1, and NaN is 0.
        """
        given = {"surprise": surprise, "relevance": relevance, "decay": decay, "habituation": habituation}
        signals = {name: unit(name, signal) for name, signal in given.items()}
        same_shape(**signals)
        total = sum(weight * signal for weight, signal in zip(self._weights, signals.values(), strict=True))
        mean: Scores = np.minimum(total / sum(self._weights), 1.0)
        return mean if mean.ndim else float(mean)
