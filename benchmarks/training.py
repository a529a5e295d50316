"""Fit a small ranking model: a weighted sum of signals and a few hidden units, by a softmax over each list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
    examples: Sequence[Example],
    names: Sequence[str],
    shares: dict[str, float],
    *,
    hidden: int,
    penalty: float,
    steps: int = 70,
    seed: int = 0,
) -> dict[str, Any]:
    """The model in the form of `weights.json`. Each data set counts by its share, however many examples it has."""
    examples = [example for example in examples if example.labels.any() and not example.labels.all()]
    totals = {data: sum(e.weight for e in examples if e.data == data) for data in {e.data for e in examples}}
    weights = np.array([e.weight * shares[e.data] / totals[e.data] for e in examples])
    raw = np.concatenate([example.signals for example in examples], axis=1).astype(np.float32)
    mean, spread = raw.mean(axis=1), np.maximum(raw.std(axis=1), 0.15)
    objective = _Objective(examples, (raw - mean[:, None]) / spread[:, None], weights / weights.sum(), hidden, penalty)
    start = np.random.default_rng(seed).normal(0, 0.1, (hidden + 1) * len(names) + 2 * hidden)
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": steps}).x
    matrix, biases, outputs = objective.split(found)
    matrix = matrix / spread
    biases = biases - matrix[1:] @ mean

    def named(row: np.ndarray) -> dict[str, float]:
        return {name: round(float(weight), 3) for name, weight in zip(names, row, strict=True)}

    units = [
        {"output": round(float(output), 3), "bias": round(float(bias), 3), "weights": named(row)}
        for row, bias, output in zip(matrix[1:], biases, outputs, strict=True)
    ]
    return {"weights": named(matrix[0]), "hidden": [unit for unit in units if abs(unit["output"]) >= 0.02]}


class _Objective:
    """Each relevant item competes with the irrelevant ones of its list, never with another relevant one."""

    def __init__(
        self, examples: Sequence[Example], signals: np.ndarray, weights: np.ndarray, hidden: int, penalty: float
    ) -> None:
        self._signals, self._hidden, self._penalty = signals, hidden, penalty
        sizes = np.array([len(example.labels) for example in examples])
        self._starts, self._owner = sizes.cumsum() - sizes, np.arange(len(examples)).repeat(sizes)
        self._offset = np.concatenate([example.offset for example in examples]).astype(np.float32)
        self._relevant = np.flatnonzero(np.concatenate([example.labels for example in examples]))
        self._lists = self._owner[self._relevant]
        self._weights = (weights / np.bincount(self._lists))[self._lists]

    def split(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cut = len(flat) - 2 * self._hidden
        return flat[:cut].reshape(self._hidden + 1, -1), flat[cut : cut + self._hidden], flat[cut + self._hidden :]

    def __call__(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix, biases, outputs = self.split(flat.astype(np.float32))
        sums = matrix @ self._signals
        units = np.tanh(sums[1:] + biases[:, None])
        logits = sums[0] + outputs @ units + self._offset
        odds = np.exp(logits - np.maximum.reduceat(logits, self._starts)[self._owner]).astype(np.float64) + 1e-30
        own = odds[self._relevant]
        odds[self._relevant] = 0
        total = np.add.reduceat(odds, self._starts)[self._lists] + own
        loss = float(self._weights @ np.log(total / own))
        slope = (odds * np.bincount(self._lists, self._weights / total)[self._owner]).astype(np.float32)
        slope[self._relevant] = self._weights * (own / total - 1)
        inner = outputs[:, None] * (1 - units * units) * slope
        gradient = np.concatenate(
            ((np.vstack((slope, inner)) @ self._signals.T).ravel(), inner.sum(axis=1), units @ slope)
        )
        return loss + self._penalty * float(flat @ flat), gradient + 2 * self._penalty * flat
