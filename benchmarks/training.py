"""Fit a ranking model: a weighted sum of signals, by a softmax over each list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize


@dataclass(frozen=True)
class Example:
    """One list to rank. `signals` has a row for each name. `offset` is added to the logits and isn't fitted."""

    signals: np.ndarray
    labels: np.ndarray
    offset: np.ndarray
    data: str
    conversation: str
    weight: float = 1.0


def fit(
    examples: Sequence[Example], names: Sequence[str], shares: dict[str, float], *, penalty: float
) -> dict[str, float]:
    """Each signal's weight. Each data set counts by its share, however many examples it has."""
    examples = [example for example in examples if example.labels.any() and not example.labels.all()]
    totals = {data: sum(e.weight for e in examples if e.data == data) for data in {e.data for e in examples}}
    weights = np.array([e.weight * shares[e.data] / totals[e.data] for e in examples])
    raw = np.concatenate([example.signals for example in examples], axis=1).astype(np.float32)
    mean, spread = raw.mean(axis=1), np.maximum(raw.std(axis=1), 0.15)
    objective = _Objective(examples, (raw - mean[:, None]) / spread[:, None], weights / weights.sum(), penalty)
    found = minimize(objective, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return {name: round(float(weight), 3) for name, weight in zip(names, found / spread, strict=True)}


class _Objective:
    """Each relevant item competes with the irrelevant ones of its list, never with another relevant one."""

    def __init__(self, examples: Sequence[Example], signals: np.ndarray, weights: np.ndarray, penalty: float) -> None:
        self._signals, self._penalty = signals, penalty
        sizes = np.array([len(example.labels) for example in examples])
        self._starts, self._owner = sizes.cumsum() - sizes, np.arange(len(examples)).repeat(sizes)
        self._offset = np.concatenate([example.offset for example in examples]).astype(np.float32)
        self._relevant = np.flatnonzero(np.concatenate([example.labels for example in examples]))
        self._lists = self._owner[self._relevant]
        self._weights = (weights / np.bincount(self._lists))[self._lists]

    def __call__(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = flat.astype(np.float32) @ self._signals + self._offset
        odds = np.exp(logits - np.maximum.reduceat(logits, self._starts)[self._owner]).astype(np.float64) + 1e-30
        own = odds[self._relevant]
        odds[self._relevant] = 0
        total = np.add.reduceat(odds, self._starts)[self._lists] + own
        loss = float(self._weights @ np.log(total / own))
        slope = (odds * np.bincount(self._lists, self._weights / total)[self._owner]).astype(np.float32)
        slope[self._relevant] = self._weights * (own / total - 1)
        return loss + self._penalty * float(flat @ flat), self._signals @ slope + 2 * self._penalty * flat
