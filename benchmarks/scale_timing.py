"""Time several sides in turns, and write a table's row for two of them."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from biomem.store import _onnx
from biomem.text._caches import Recently

BUDGET = 1000
WARM_UP = 5
HEADER = ["Work", "biomem (p50 / p95)", "Against", "Its figure", "Ratio"]
Rows = Iterable[Sequence[str]]
Times = list[float]


def in_turns(
    inputs: Sequence[Any], *sides: Callable[[Any], object], warm_up: int = WARM_UP, before: Callable[[], object] = list
) -> list[Times]:
    """Each side's milliseconds for each input. They rotate, so that a busy machine or a warm cache favours none."""
    times: list[Times] = [[] for _ in sides]
    for turn, given in enumerate(inputs):
        before()
        for side in ((turn + offset) % len(sides) for offset in range(len(sides))):
            for model in _onnx._loaded.values():  # Or the side that goes second would get its embedding free.
                model._recent = Recently(_onnx.REMEMBERED)
            start = time.perf_counter()
            sides[side](given)
            times[side].append(1000 * (time.perf_counter() - start))
    return [sorted(own[warm_up:]) for own in times]


def compared(work: str, ours: Times, against: str, theirs: Times, percentile: int = 50) -> list[str]:
    def at(times: Times, percentile: int) -> float:
        return float(np.percentile(times, percentile))

    def show(times: Times) -> str:
        if len(times) < 20 or percentile == 100:
            return f"{at(times, percentile) / 1000:.2f} s"
        return f"{at(times, 50):.1f} / {at(times, 95):.1f} ms"

    return [work, show(ours), against, show(theirs), f"{at(ours, percentile) / at(theirs, percentile):.2f}"]


@contextmanager
def copy_of(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        yield Path(shutil.copytree(folder, Path(scratch, "copy")))
