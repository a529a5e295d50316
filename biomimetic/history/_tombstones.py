"""Know a forgotten message when a history brings it back, under any session, and let its words be said anew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import Form, State

RETRY_MICROS = 3600 * 10**6
"""The newest question is a retry if it comes again this soon. Later, the user is saying it again."""


def is_stale(index: MemoryIndex, row: int, now: int) -> bool:
    at, stored_at = index.rows.at.item(row), index.rows.stored_at.item(row)
    return bool(now - (stored_at if at == UNDATED else at) >= RETRY_MICROS)


def resent(index: MemoryIndex, said: Sequence[tuple[str, int]], rows: Sequence[int | None], now: int) -> dict[int, int]:
    """The tombstone of each message that has no row and is a forgotten one. `said` has their roles and digests.

    An earlier question is known by its words. A reply, or the newest question, must also follow the same question as
    before: "Noted" and "Yes" are said many times.
    """
    unknown = {digest for (_, digest), row in zip(said, rows, strict=True) if row is None}
    erased = np.flatnonzero((index.rows.state == State.FORGOTTEN) & (index.rows.form == Form.MESSAGE)).tolist()
    taken = set(rows)
    if not (erased := [row for row in erased if index.digests[row] in unknown and row not in taken]):
        return {}
    after = _by_question(index, erased)
    turn = max((k for k, (role, _) in enumerate(said) if role == "user"), default=0)
    found, question = dict[int, int](), None
    row: int | None
    for k, (role, digest) in enumerate(said):
        if rows[k] is None and (copies := after.get(digest)):
            any_copy = next(iter(copies.values()))
            if role != "user":
                row = any_copy if question is None else copies.get(question)
            elif k < turn or (k + 1 < len(said) and digest in after.get(said[k + 1][1], ())):
                row = any_copy
            else:
                row = None if question is None else copies.get(question)
                if row is not None and k + 1 == len(said) and not _is_retry(index, row, said[k - 1][1], now):
                    row = None
            found |= {} if row is None else {k: row}
        question = digest if role == "user" else question
    return found


def _is_retry(index: MemoryIndex, row: int, follows: int, now: int) -> bool:
    parent = index.by_id.get(index.parents[row] or "")
    return not is_stale(index, row, now) and (parent is None or index.digests[parent] == follows)


def _by_question(index: MemoryIndex, erased: list[int]) -> dict[int, dict[int | None, int]]:
    """Tombstones by their digest, and then by that of the question before them."""
    wanted, user = set(erased), index.codes.get("user")
    found: dict[int, dict[int | None, int]] = defaultdict(dict)
    for session in set(index.rows.session[erased].tolist()):
        timeline, question = index.timelines[index.strings[session] or ""], None
        questions: dict[str | None, int | None] = {}
        for row, role in zip(timeline, index.rows.role[timeline].tolist(), strict=True):
            question = questions.get(index.parents[row], question)
            if row in wanted:
                found[index.digests[row]][question] = row
            question = questions[index.ids[row]] = index.digests[row] if role == user else question
    return found
