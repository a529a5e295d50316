"""Know a forgotten message when a history brings it back, under any session, and let its words be said anew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from biomem.store._schema import Form, State
from biomem.store._shelf import UNDATED, Shelf

RETRY_MICROS = 3600 * 10**6
"""The newest question is a retry if it comes again this soon. Later, the user is saying it again."""


def is_stale(shelf: Shelf, row: int, now: int) -> bool:
    at, stored_at = shelf.cells(row, "at", "stored_at")
    return bool(now - (stored_at if at == UNDATED else at) >= RETRY_MICROS)


def resent(shelf: Shelf, said: Sequence[tuple[str, int]], rows: Sequence[int | None], now: int) -> dict[int, int]:
    """The tombstone of each message that has no row and is a forgotten one. `said` has their roles and digests.

    An earlier question is known by its words. A reply, or the newest question, must also follow the same question as
    before: "Noted" and "Yes" are said many times.
    """
    unknown = {digest for (_, digest), row in zip(said, rows, strict=True) if row is None}
    erased = np.flatnonzero((shelf["state"] == State.FORGOTTEN) & (shelf["form"] == Form.MESSAGE)).tolist()
    taken = set(rows)
    if not (erased := [row for row in erased if shelf.digests[row] in unknown and row not in taken]):
        return {}
    after = _by_question(shelf, erased)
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
                if row is not None and k + 1 == len(said) and not _is_retry(shelf, row, said[k - 1][1], now):
                    row = None
            found |= {} if row is None else {k: row}
        question = digest if role == "user" else question
    return found


def _is_retry(shelf: Shelf, row: int, follows: int, now: int) -> bool:
    parent = shelf.by_id.get(shelf.parents[row] or "")
    return not is_stale(shelf, row, now) and (parent is None or shelf.digests[parent] == follows)


def _by_question(shelf: Shelf, erased: list[int]) -> dict[int, dict[int | None, int]]:
    """Tombstones by their digest, and then by that of the question before them."""
    wanted, user = set(erased), shelf.codes.get("user")
    found: dict[int, dict[int | None, int]] = defaultdict(dict)
    for session in set(shelf["session"][erased].tolist()):
        timeline, question = shelf.timelines[shelf.strings[session] or ""], None
        questions: dict[str | None, int | None] = {}
        for row, role in zip(timeline, shelf["role"][timeline].tolist(), strict=True):
            question = questions.get(shelf.parents[row], question)
            if row in wanted:
                found[shelf.digests[row]][question] = row
            question = questions[shelf.ids[row]] = shelf.digests[row] if role == user else question
    return found
