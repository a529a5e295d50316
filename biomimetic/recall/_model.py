"""The fitted weights, and the arithmetic that applies them. `benchmarks/fit.py` writes the file."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

import numpy as np

from biomem.store._arrays import Array


class Model:
    """A weighted sum of named signals, plus a few hidden units for what depends on two signals at once."""

    def __init__(self, fitted: Mapping[str, Any]) -> None:
        self.names = list(fitted["weights"])
        hidden = fitted["hidden"]
        rows = [fitted["weights"], *(unit["weights"] for unit in hidden)]
        self._weights = np.array([[row[name] for name in self.names] for row in rows], np.float32)
        self._biases = np.array([[unit["bias"]] for unit in hidden], np.float32).reshape(-1, 1)
        self._outputs = np.array([unit["output"] for unit in hidden], np.float32)

    def __call__(self, signals: Mapping[str, Array]) -> Array:
        """A log-odds for each item, which means something only beside the others'."""
        sums = self._weights @ np.array([signals[name] for name in self.names], np.float32)
        logits: Array = sums[0] + self._outputs @ np.tanh(sums[1:] + self._biases)
        return logits


@functools.cache
def fitted() -> dict[str, Model]:
    """The "message" model and the "sentence" model."""
    data = json.loads(resources.files(__package__).joinpath("weights.json").read_bytes())
    return {name: Model(data[name]) for name in ("message", "sentence")}
