"""Going on with a project: its state is the assistant's latest draft, and what was said of that afterwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from biomem.knowledge._statements import earlier_rows
from biomem.store._arrays import Array, best
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, Mark

_LISTED_TOKENS, _PROSE_TOKENS = 40, 80
# A revision keeps this share of the earlier draft's words, and doesn't drown them in new ones.
_KEPT, _LEAST_OF_NEW = 0.6, 0.3
_BEFORE, _AFTER = 4, 8
# These bound the work.
_COMPARED, _NEAREST, _MOST_VERSIONS = 2000, 6, 30


@dataclass(frozen=True)
class Project:
    """Rows. `draft` is -1 if there is none."""

    draft: int = -1
    earlier: list[int] = field(default_factory=list)
    """The versions that it has replaced."""
    since: list[int] = field(default_factory=list)
    """The messages after it, which may change a part."""

    @property
    def rows(self) -> list[int]:
        return [self.draft, *self.since] if self.draft >= 0 else []


def project_at(index: MemoryIndex, messages: Sequence[int], allowed: Array) -> Project:
    """The latest version of the draft that one of these messages is, asks for or speaks of. The first goes first."""
    if not messages or "assistant" not in index.codes:
        return Project()
    rows = index.rows
    listed = rows.marks & (Mark.ITEM | Mark.CODE) > 0
    is_draft = allowed & (rows.role == index.codes["assistant"]) & (rows.form == Form.MESSAGE)
    is_draft &= rows.tokens >= np.where(listed, _LISTED_TOKENS, _PROSE_TOKENS)
    around = ((row, *islice(_following(index, row), 3), *islice(earlier_rows(index, row), _BEFORE)) for row in messages)
    if (first := next((each for own in around for each in own if is_draft[each]), None)) is None:
        return Project()
    drafts, versions = np.flatnonzero(is_draft)[-_COMPARED:], [first]
    vectors = index.vectors.take(rows.first_piece[drafts])
    while len(versions) < _MOST_VERSIONS and (later := _revision(index, versions[-1], drafts, vectors)) is not None:
        versions.append(later)
    older = (each for each in islice(earlier_rows(index, versions[-1]), 2 * _MOST_VERSIONS) if is_draft[each])
    replaced = {*versions[:-1], *(each for each in older if _revises(index, versions[-1], each))}
    since = [each for each in islice(_following(index, versions[-1]), _AFTER) if allowed[each]]
    return Project(versions[-1], sorted(replaced), since)


def _following(index: MemoryIndex, row: int) -> Iterator[int]:
    while (row := index.rows.after.item(row)) >= 0:
        yield row


def _revision(index: MemoryIndex, draft: int, drafts: Array, vectors: Array) -> int | None:
    """The last of the few nearest later drafts that is a version of this one. Without vectors, the next are nearest."""
    at, seq = index.rows.at, index.rows.seq
    later = np.flatnonzero(np.where(at[drafts] == at[draft], seq[drafts] > seq[draft], at[drafts] > at[draft]))
    cosines = np.vecdot(vectors[later], index.vectors.take(index.rows.first_piece[[draft]])[0])
    found = (row for row in drafts[later[best(cosines, _NEAREST)]].tolist() if _revises(index, row, draft))
    return max(found, key=lambda row: (at[row], seq[row]), default=None)


def _revises(index: MemoryIndex, new: int, old: int) -> bool:
    ours, theirs = (
        set(index.postings.stream.values[index.rows.first_term[row] :][: index.rows.terms[row]].tolist())
        for row in (new, old)
    )
    return len(ours & theirs) >= max(_KEPT * len(theirs), _LEAST_OF_NEW * len(ours), 1)
