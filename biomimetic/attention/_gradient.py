"""The gradient: from a score to a level of detail."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from biomem._errors import InputError
from biomem._results import Level
from biomem.attention._checks import Values, number, unit

_RISING = np.array([Level.DROPPED, Level.SUMMARY, Level.CHUNKS, Level.FULL], dtype=object)


class Gradient:
    """Gives a score the highest level whose threshold it reaches.

    Raises:
        InputError: a threshold is outside 0..1, or they are out of order.
    """

    def __init__(self, *, full: float = 0.75, chunks: float = 0.5, summary: float = 0.2) -> None:
        given = {"summary": summary, "chunks": chunks, "full": full}
        self._thresholds = np.array([number(f"The {name} threshold", value, most=1) for name, value in given.items()])
        if not full >= chunks >= summary:
            raise InputError(
                f"The thresholds full={full}, chunks={chunks} and summary={summary} are out of order; "
                "use full >= chunks >= summary."
            )

    @overload
    def level(self, score: float) -> Level: ...
    @overload
    def level(self, score: NDArray[Any]) -> list[Level]: ...
    def level(self, score: Values) -> Level | list[Level]:
        """The level for a score, or a list of levels for an array. A score is held to 0..1, and NaN is 0."""
        steps = self._thresholds.searchsorted(unit("score", score), side="right")
        levels: Level | list[Level] = _RISING[steps, ...].tolist()
        return levels
