"""Rank each index that a view can read, through the context cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biomem.compose._runtime import Runtime
from biomem.knowledge._statements import Statements
from biomem.knowledge._verdicts import FEEDBACK
from biomem.recall._close_reading import read_closely
from biomem.recall._feedback import leaning
from biomem.recall._query import Query
from biomem.recall._ranking import Ranking, by_time, rank
from biomem.recall._routes import Routes
from biomem.recall._tuning import CANDIDATES
from biomem.store._arrays import Array
from biomem.store._filters import Filter, with_summaries
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, State

_MOST_CANDIDATES = 2000


@dataclass(frozen=True)
class SearchResult:
    """One index's ranking. `allowed` has the rows that may be shown. With none, or no query, `ranking` is None."""

    index: MemoryIndex
    allowed: Array
    ranking: Ranking | None


def search(
    engine: Runtime,
    index: MemoryIndex,
    query: Query | None,
    wanted: int,
    where: Filter,
    hidden: Sequence[int] = (),
    *,
    is_theirs: bool = False,
    reader: MemoryIndex | None = None,
) -> SearchResult:
    """Rank at least `wanted` records in detail, leaving out the `hidden` rows. The feedback in `reader` counts."""
    allowed = where.narrow(index, index.rows.live & (index.rows.units > 0))
    allowed[list(hidden)] = False
    if index.allow_rule and (vetoed := [row for row, _ in Statements.of(index).vetoed]):
        allowed &= ~with_summaries(index, np.isin(np.arange(index.size), vetoed)) | (index.rows.form != Form.DERIVED)
    if query is None:
        return SearchResult(index, allowed, None)
    if not query.cues & {"overview", "own_past", "recap"} and not where.fields:
        # A summary only repeats what a pointed question finds anyway. An archived one stands for deleted messages.
        allowed &= (index.rows.form != Form.DERIVED) | (index.rows.state == State.ARCHIVED)
    if not allowed.any():
        return SearchResult(index, allowed, None)
    if not query.text and not query.sequence:
        return SearchResult(index, allowed, by_time(index, allowed, wanted))

    moved = leaning(reader, index) if reader and FEEDBACK in reader.codes else None

    def ranked() -> Ranking:
        width = min(max(CANDIDATES, wanted), _MOST_CANDIDATES)
        chroma = engine.chroma if index.number > 0 else None
        # Another retriever's vectors may be of another embedder than ours.
        floor = 0.0 if is_theirs else engine.embedder.floor
        routes = Routes(index, query, allowed, floor=floor, chroma=chroma, width=width)
        ranking = rank(routes, detailed=wanted, leaning=moved)
        return ranking if is_theirs else read_closely(routes, ranking, engine.embedded)

    if not index.number:
        return SearchResult(index, allowed, ranked())
    key = (index.space, query.key, wanted, where, np.array(hidden).tobytes(), moved)
    return SearchResult(
        index, allowed, engine.mechanisms.cached("memory", key, ranked, version=(index.token, index.version))
    )
