"""Tighten a budget for a model that counts more tokens than biomem does, from the input tokens that it reports."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from biomem._errors import BudgetError
from biomem.adapters.shared._core import Core

T = TypeVar("T")

# A change of budget moves the window, and so costs the provider's cache.
_STEPS = 16
_MARGIN = 1.02
_KEPT_REPLIES = 32
# A provider's fixed additions, such as its preamble for tools, make a small prompt's ratio look larger than it is.
_MOST_RATIO_SMALL, _MOST_RATIO = 2.0, 4.0

_replies: weakref.WeakKeyDictionary[object, dict[tuple[str, int], deque[tuple[int, float]]]] = (
    weakref.WeakKeyDictionary()
)
"""For each model and budget, recent prompts' sizes by biomem's count, and the model's count as a multiple of it."""


class Calibration:
    """What this process has learned of one model's count. `model` is its name, or "" where that isn't known."""

    def __init__(self, core: Core, model: str, budget: int) -> None:
        self.budget, self.count = budget, core.count
        self._seen = _replies.setdefault(core.engine, {}).setdefault((model, budget), deque(maxlen=_KEPT_REPLIES))

    def _room(self) -> tuple[int, int]:
        """The tightened budget, and the size below which a prompt says too little about a full one."""
        seen = list(self._seen)
        least = max((size for size, _ in seen), default=0) // 2
        ratio = max((ratio for size, ratio in seen if size >= least), default=1.0)
        room = self.budget if ratio <= 1 else self.budget * int(_STEPS / ratio / _MARGIN) // _STEPS
        return room, min(least, room // 2)

    def observe(self, counted: int, reported: int) -> None:
        """`reported` is what the model says that it read, with cached tokens, of a prompt of `counted` tokens."""
        if reported > 0 and counted >= max(1, self._room()[1]):
            most = _MOST_RATIO if reported >= self.budget // 2 else _MOST_RATIO_SMALL
            self._seen.append((counted, min(reported / counted, most)))

    def fit(self, reserve: int, write: Callable[[int], T]) -> T:
        """`write(n)` leaves `n` tokens of the budget unused: `reserve`, or more if the model's count needs it."""
        spare = max(reserve, self.budget - self._room()[0])
        try:
            return write(spare)
        except BudgetError as error:
            if spare == reserve:
                raise
            # The ratio is an estimate, so it never refuses a prompt that the stated budget holds.
            return write(max(reserve, spare - (error.needed - self.budget)))
