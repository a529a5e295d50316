"""The fitted weights, and the sum that applies them. `benchmarks/fit.py` writes the file."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from importlib import resources

import numpy as np

from biomem.store._arrays import Array

Signals = dict[str, Array]


@functools.cache
def fitted() -> dict[str, dict[str, float]]:
    """The weight of each signal of a "message" and of a "sentence"."""
    weights: dict[str, dict[str, float]] = json.loads(
        resources.files(__package__).joinpath("weights.json").read_bytes()
    )
    return weights


def logits(model: str, signals: Mapping[str, Array]) -> Array:
    """What these signals add to each item's log-odds, which mean something only beside the others'."""
    weights = fitted()[model]
    total: Array = sum(np.float32(weights[name]) * values for name, values in signals.items())  # type: ignore[assignment]
    return total
