"""What an application said of records. Each verdict is a record with no text, which is never recalled."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from biomem.knowledge._statements import metadata_of
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._schema import Form, State
from biomem.text._hashes import hashed

FEEDBACK = "feedback"
"""The role of a verdict, and the one key of its metadata."""
_PRINTS = PerIndex(lambda _: dict[int, str]())


class Verdict(NamedTuple):
    """The last word on one record."""

    record: str
    library: str
    """Empty for a record of the user's own."""
    fingerprint: str
    useful: bool
    step: dict[str, Any]
    """What it taught, by the signals' names."""


def verdict_rows(index: MemoryIndex) -> list[int]:
    """Oldest first, and a scope's own after those from outside it."""
    if FEEDBACK not in index.codes:
        return []
    rows = index.rows
    own = (rows.role == index.codes[FEEDBACK]) & (rows.form == Form.DERIVED) & (rows.state == State.BRANCHED)
    found = np.flatnonzero(own & (rows.expires > index.now))
    return sorted(found[np.lexsort((rows.seq[found], rows.stored_at[found]))].tolist(), key=index.is_in_scope)


def verdict_at(index: MemoryIndex, row: int) -> Verdict:
    """An export may have been edited, so nothing is taken on trust."""
    given = metadata_of(index, row).get(FEEDBACK)
    record, library, fingerprint, useful, step = map((given if isinstance(given, dict) else {}).get, Verdict._fields)
    return Verdict(str(record), str(library), str(fingerprint), bool(useful), step if isinstance(step, dict) else {})


def fingerprints(index: MemoryIndex, rows: list[int]) -> list[str]:
    """A verdict is on a text, so it doesn't count while its record is hidden or says something else."""
    known = _PRINTS.of(index)
    fresh = [row for row in rows if row not in known]
    known.update((row, hashed(own.id, own.text)) for row, own in zip(fresh, index.contents(fresh), strict=True))
    return [known[row] for row in rows]
