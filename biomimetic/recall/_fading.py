"""Passing circumstances, such as a cold or a week away, fade."""

from __future__ import annotations

from datetime import datetime

from biomem.knowledge._statements import HOUR, Said, Statements
from biomem.recall._tuning import CIRCUMSTANCE_HALF_LIFE_DAYS, FADED
from biomem.store._index import UNDATED, MemoryIndex
from biomem.text._time import to_micros


def freshness(said: Said, now: datetime) -> float:
    """From 1 to 0. News of a change may hold for good, so it fades more slowly."""
    days = 0 if said.when[0] == UNDATED else max(to_micros(now) - said.when[0], 0) / (24 * HOUR)
    return float(0.5 ** (days * max(said.chance("passing"), 0.5) / CIRCUMSTANCE_HALF_LIFE_DAYS))


def is_over(index: MemoryIndex, row: int, now: datetime) -> bool:
    """Whether a short message tells of nothing but circumstances that have faded."""
    stated = Statements.of(index).by_row.get(row, ()) if index.rows.units[row] <= 2 else ()
    return bool(stated) and all(said.chance("passing") > 0.45 and freshness(said, now) < FADED for said in stated)
