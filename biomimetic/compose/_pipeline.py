"""The read pipeline. `context`, `assemble`, the retrievers and the compressors all go through `read`."""

from __future__ import annotations

from collections.abc import Sequence

from biomem._results import Context
from biomem.compose._explaining import explainer
from biomem.compose._grouping import grouped, limited, without_shown
from biomem.compose._passages import select_passages
from biomem.compose._request import Request
from biomem.compose._scoring import Scored, score
from biomem.compose._search import search
from biomem.compose._session import Session
from biomem.compose._transcript import select_transcript
from biomem.store._index import MemoryIndex


def read(
    request: Request, indexes: Sequence[MemoryIndex], session: Session | None = None
) -> tuple[Context, Session | None]:
    """The best text for a request, and the session as it is after this turn.

    Hold the indexes' locks. The reader's own comes first. No stage changes what it is given.
    """
    could_fit = max(30 + request.budget // 16, request.limit or 0)
    scored = rank(request, indexes, could_fit, session)
    scored = without_shown(scored, request)
    scored = grouped(scored, request)
    scored = limited(scored, request.limit)
    if request.render:
        selection = select_passages(scored, request, request.render)
    else:
        selection, session = select_transcript(scored, request, session)
    context = Context(
        text=selection.text,
        tokens=selection.tokens,
        items=tuple(selection.items.values()),
        mode=request.question.mode,
        _explain=explainer(request, scored, selection),
    )
    return context, session


def rank(request: Request, indexes: Sequence[MemoryIndex], wanted: int, session: Session | None = None) -> Scored:
    """Search each index for at least `wanted` records, and score them all on one scale."""
    engine, query = request.view.engine, None if request.question.idle else request.question.query
    results = [
        search(
            engine,
            index,
            query,
            wanted,
            request.where if request.prior is not None else request.where & request.view.where,
            request.shown if index is indexes[0] else (),
            is_theirs=request.prior is not None,
            reader=indexes[0],
        )
        for index in indexes
    ]
    return score(results, request, session)
