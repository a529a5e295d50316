"""Checks of arguments, and the types of a score, that the mechanisms share."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from biomem._errors import InputError

Scores: TypeAlias = NDArray[np.float64]
Values: TypeAlias = float | NDArray[Any]


def number(name: str, value: object, *, most: float = math.inf, positive: bool = False) -> float:
    """`value`, if it is a finite number from 0 to `most`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and 0 <= result <= most and (result or not positive):
            return result
    wanted = "above 0" if positive else "of 0 or more" if most == math.inf else f"from 0 to {most:g}"
    raise InputError(f"{name} is {value!r}; use a finite number {wanted}.")


def count(name: str, value: object, *, least: int = 0) -> int:
    """`value`, if it is a whole number of `least` or more."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} is {value!r}; use a whole number of {least} or more.")


def floats(name: str, values: ArrayLike) -> Scores:
    """`values` as an array of floats, with no axis for a single number."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} is {values!r:.80}; use a number or an array of numbers.")
    return array.astype(np.float64, copy=False)


def unit(name: str, values: ArrayLike) -> Scores:
    """`values` held to 0..1. NaN becomes 0, as `fmax` ignores it."""
    held: Scores = np.minimum(np.fmax(floats(name, values), 0.0), 1.0)
    return held


def same_shape(**arrays: NDArray[Any]) -> None:
    """Raise unless the arrays, single numbers aside, have one shape."""
    if len({array.shape for array in arrays.values() if array.ndim}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
        raise InputError(f"The arrays differ in shape: {shapes}. Give one value for each item, or a single number.")
