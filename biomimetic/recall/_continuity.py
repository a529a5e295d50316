"""The continuity route, for questions that name no topic: "Where were we?" and "What happened on Monday?"."""

from __future__ import annotations

from itertools import islice

import numpy as np

from biomem.knowledge._statements import HOUR, Statements, earlier_rows, opens
from biomem.recall._query import Query
from biomem.recall._timing import Timing
from biomem.store._arrays import Array
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import Form, Mark

MOST_ROWS = 120
_LATELY = 7 * 24 * HOUR
_SITTING_ROWS, _PASSED_OVER = 400, 20


def continuing(index: MemoryIndex, query: Query, allowed: Array, timing: Timing) -> dict[int, float]:
    """The rows that such a question asks for, each with its worth, up to 1. Other questions get none."""
    if not query.cues & {"resume", "recap"}:
        return {}
    messages = allowed & (index.rows.form == Form.MESSAGE)
    if query.periods and (within := allowed & ((timing.within > 0) | (timing.spoken > 0))).any():
        return _period(index, within)
    if "resume" in query.cues:
        return (
            _last_thread(index, messages) if index.space.kind != "library" else {}
        )  # Its last thread was not with the one who asks.
    latest = index.rows.at.max(where=messages, initial=UNDATED + _LATELY)
    return {} if query.periods else _period(index, messages & (index.rows.at > latest - _LATELY))


def _last_thread(index: MemoryIndex, messages: Array) -> dict[int, float]:
    """How the last sitting began and how it ended, and then the rest of it, the latest first."""
    user = index.rows.role == index.codes.get("user", -1)

    def has_substance(row: int) -> bool:
        marks = index.units.values["marks"][index.rows.first_unit[row] :][: index.rows.units[row]]
        return opens(index, row) != "resume" and not (marks & Mark.FILLER).all()

    last = next(filter(has_substance, index.newest(messages & user, _PASSED_OVER).tolist()), None)
    if last is None:
        return {}
    replies, row = [], last
    while (row := index.rows.after.item(row)) >= 0 and not user[row]:
        replies.append(row)
    before = [row for row in islice(earlier_rows(index, last), _SITTING_ROWS) if messages[row]]
    worth = {row: (0.5 if user[row] else 0.15) / (1 + i / 4) for i, row in enumerate(before[:MOST_ROWS])}
    opening = next((row for row in reversed(before) if user[row] and has_substance(row)), last)
    return worth | dict.fromkeys([opening, last, *(row for row in replies[-1:] if messages[row])], 1.0)


def _period(index: MemoryIndex, within: Array) -> dict[int, float]:
    """What the user told comes before what they asked, and that before the replies."""
    by_row, worth = Statements.of(index).by_row, {}
    asking = index.rows.role != index.codes.get("assistant", -1)
    for row in np.flatnonzero(within).tolist():
        told = max((said.chance("episode", "change", "passing", "detail") for said in by_row.get(row, ())), default=0)
        opens = index.rows.before[row] < 0
        worth[row] = (0.2 + 0.1 * opens + 0.7 * told) if asking[row] else 0.02
    return dict(sorted(worth.items(), key=lambda pair: -pair[1])[:MOST_ROWS])
