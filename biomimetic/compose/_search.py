"""Rank each shelf that a view can read, through the context cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biomem._engine import Engine
from biomem._filters import Filter
from biomem.recall._close_reading import read_closely
from biomem.recall._query import Query
from biomem.recall._ranking import Ranking, by_time, rank
from biomem.recall._routes import CANDIDATES, Routes
from biomem.store._arrays import Array
from biomem.store._schema import Form, State
from biomem.store._shelf import Shelf

_MOST_CANDIDATES = 2000


@dataclass(frozen=True)
class Found:
    """`allowed` has the rows that may be shown. `ranking` is None if there are none, or nothing was asked."""

    shelf: Shelf
    allowed: Array
    ranking: Ranking | None


def search(
    engine: Engine, shelf: Shelf, query: Query | None, wanted: int, where: Filter, hidden: Sequence[int] = ()
) -> Found:
    """Rank at least `wanted` records in detail, leaving out the `hidden` rows."""
    allowed = where.narrow(shelf, shelf["live"] & (shelf["units"] > 0))
    allowed[list(hidden)] = False
    if query is None:
        return Found(shelf, allowed, None)
    if not query.cues & {"overview", "own_past"} and not where.fields:
        # A summary only repeats what a pointed question finds anyway. An archived one stands for deleted messages.
        allowed &= (shelf["form"] != Form.DERIVED) | (shelf["state"] == State.ARCHIVED)
    if not allowed.any():
        return Found(shelf, allowed, None)
    if not query.text and not query.sequence:
        return Found(shelf, allowed, by_time(shelf, allowed, wanted))

    def ranked() -> Ranking:
        width = min(max(CANDIDATES, wanted), _MOST_CANDIDATES)
        index = engine.index if shelf.number else None
        routes = Routes(shelf, query, allowed, floor=engine.embedder.floor, index=index, width=width)
        ranking = rank(routes, detailed=wanted)
        read_closely(routes, ranking, engine.embedder.texts)
        return ranking

    if not shelf.number:
        return Found(shelf, allowed, ranked())
    key = (shelf.space, query.key, wanted, where, np.array(hidden).tobytes())
    return Found(shelf, allowed, engine.mechanisms.cached("memory", key, ranked, version=(shelf.token, shelf.version)))


def wanted_for(budget: int) -> int:
    """How many records could have a place in a budget."""
    return 30 + budget // 16
