"""Ebbinghaus decay, by tier, importance and use."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from biomem._errors import InputError
from biomem.attention._checks import Scores, Values, floats, number, same_shape, unit


class Tier(IntEnum):
    """The kind of memory, which sets its half-life: by default 168, 48, 72, 336 and 720 hours."""

    NONE = 0
    WORKING = 1
    EPISODIC = 2
    SEMANTIC = 3
    PROCEDURAL = 4


_RELATIVE_HALF_LIFE = np.array([168, 48, 72, 336, 720]) / 168
_MOST_USES = 1e18


class Decay:
    """How much of a memory's strength is left after a time.

    `half_life_hours` is that of `Tier.NONE`, and scales the other tiers with it.

    Raises:
        InputError: the half-life is not above 0.
    """

    def __init__(self, *, half_life_hours: float = 168) -> None:
        self._half_life = number("half_life_hours", half_life_hours, positive=True)

    @overload
    def retention(self, age_hours: float, *, tier: int = ..., importance: float = 0, uses: float = 0) -> float: ...
    @overload
    def retention(
        self, age_hours: NDArray[Any], *, tier: int | NDArray[Any] = ..., importance: Values = 0, uses: Values = 0
    ) -> Scores: ...
    def retention(
        self, age_hours: Values, *, tier: int | NDArray[Any] = Tier.NONE, importance: Values = 0, uses: Values = 0
    ) -> float | Scores:
        """`0.5 ^ (age / (half_life * (1 + importance) * (1 + 0.1 * ln(1 + uses))))`, from 0 to 1.

        Any argument may be an array. An age that is negative (a future time) or NaN (an unknown one) retains 1.
        """
        age = np.fmax(floats("age_hours", age_hours), 0.0)
        used = np.minimum(np.fmax(floats("uses", uses), 0.0), _MOST_USES)
        weight, tiers = unit("importance", importance), np.asarray(tier)
        same_shape(age_hours=age, tier=tiers, importance=weight, uses=used)
        if tiers.size and (tiers.dtype.kind not in "iu" or tiers.min() < 0 or tiers.max() > Tier.PROCEDURAL):
            raise InputError(f"tier is {tier!r:.80}; use a Tier, or an array of their whole numbers.")
        stretch = _RELATIVE_HALF_LIFE[tiers.astype(np.intp)] * (1 + weight) * (1 + 0.1 * np.log1p(used))
        with np.errstate(over="ignore", under="ignore"):
            kept: Scores = np.exp2(-age / self._half_life / stretch)
        return kept if kept.ndim else float(kept)
