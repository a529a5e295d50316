"""The attentional spotlight: a few items in focus, the rest in the periphery."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from biomem._errors import InputError
from biomem.attention._checks import count, floats, number


class Spotlight:
    """Picks the items that are shortened last, and caps the tokens of full and of shortened text.

    Raises:
        InputError: an argument is not a whole number of 0 or more.
    """

    def __init__(self, *, focus_count: int = 3, token_budget: int = 4000, periphery_token_budget: int = 2000) -> None:
        self._focus_count = count("focus_count", focus_count)
        self._full = count("token_budget", token_budget)
        self._shortened = count("periphery_token_budget", periphery_token_budget)

    def focus(self, scores: ArrayLike, *, floor: float = 0) -> list[int]:
        """The indexes of the best scores, best first; a tie goes to the earlier.

        A score of 0, NaN, or one under `floor` is not relevant, and never in focus.
        """
        values, least = floats("scores", scores), number("floor", floor)
        if values.ndim != 1:
            raise InputError(f"scores has the shape {values.shape}; give one score for each item.")
        best = np.argsort(-values, kind="stable")[: self._focus_count]
        return [i for i in best.tolist() if values[i] > 0 and values[i] >= least]

    def caps(self, budget: int) -> tuple[int, int]:
        """The most tokens for full text, and for shortened text. Each is within `budget`, which the two share."""
        budget = count("budget", budget)
        return min(self._full, budget), min(self._shortened, budget)
