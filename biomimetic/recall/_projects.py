"""Going on with a project: its state is the assistant's latest draft, and what was said of that afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from biomem.knowledge._statements import earlier_rows, later_rows
from biomem.recall._words import WordMatches
from biomem.store._arrays import Array, best
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, Mark
from biomem.text._terms import terms_of

_LISTED_TOKENS, _PROSE_TOKENS = 40, 80
# A revision keeps this share of the earlier draft's words, and doesn't drown them in new ones.
_KEPT, _LEAST_OF_NEW = 0.6, 0.3
_BEFORE, _AFTER, _USERS_AFTER = 4, 8, 24
_OF_VERSIONS = frozenset(terms_of("version original"))
# These bound the work.
_COMPARED, _NEAREST, _MOST_VERSIONS = 2000, 6, 30


@dataclass(frozen=True)
class Project:
    """Rows. `draft` is -1 if there is none."""

    draft: int = -1
    earlier: list[int] = field(default_factory=list)
    """The versions that it has replaced."""
    since: list[int] = field(default_factory=list)
    """The messages after it in its sitting, which may change a part."""
    looks_back: bool = False
    """The request or one of those speaks of versions, so an earlier one may be wanted."""

    @property
    def rows(self) -> list[int]:
        return [self.draft, *self.since, *self.earlier] if self.draft >= 0 else []


def project_at(index: MemoryIndex, messages: Sequence[int], allowed: Array, words: WordMatches) -> Project:
    """The latest version of the draft that one of these messages is, asks for or speaks of. The first goes first."""
    if not messages or "assistant" not in index.codes:
        return Project()
    rows = index.rows
    is_reply = rows.role == index.codes["assistant"]
    least = np.where(rows.marks & (Mark.ITEM | Mark.CODE) > 0, _LISTED_TOKENS, _PROSE_TOKENS)
    is_draft = allowed & is_reply & (rows.form == Form.MESSAGE) & (rows.tokens >= least)
    around = ((row, *islice(later_rows(index, row), 3), *islice(earlier_rows(index, row), _BEFORE)) for row in messages)
    if (first := next((each for own in around for each in own if is_draft[each]), None)) is None:
        return Project()
    drafts, versions = np.flatnonzero(is_draft)[-_COMPARED:], [first]
    vectors = index.vectors.take(rows.first_piece[drafts])

    def nearest(draft: int, count: int, *, later: bool) -> list[int]:
        """Without vectors, the first are nearest."""
        at, seq = rows.at[drafts], rows.seq[drafts]
        follows = np.where(at == rows.at[draft], seq > rows.seq[draft], at > rows.at[draft])
        own = np.flatnonzero((follows == later) & (drafts != draft))
        cosines = np.vecdot(vectors[own], index.vectors.take(rows.first_piece[[draft]])[0])
        return list(drafts[own[best(cosines, count)]].tolist())

    while len(versions) < _MOST_VERSIONS:
        revisions = [
            row for row in nearest(versions[-1], _NEAREST, later=True) if _revises(index, words, row, versions[-1])
        ]
        if not revisions:
            break
        versions.append(max(revisions, key=lambda row: (rows.at[row], rows.seq[row])))
    draft = versions.pop()
    replaced = {
        *versions,
        *(row for row in nearest(draft, _MOST_VERSIONS, later=False) if _revises(index, words, draft, row)),
    }
    after = enumerate(islice(later_rows(index, draft), _USERS_AFTER))
    since = [row for i, row in after if allowed[row] and (i < _AFTER or not is_reply[row])]
    said = [number for row in since if not is_reply[row] for number in _terms(index, row)]
    looks_back = not _OF_VERSIONS.isdisjoint([*words.terms, *index.postings.hashes.values[said].tolist()])
    return Project(draft, sorted(replaced), since, looks_back)


def _terms(index: MemoryIndex, row: int) -> set[int]:
    return set(index.postings.stream.values[index.rows.first_term[row] :][: index.rows.terms[row]].tolist())


def _revises(index: MemoryIndex, words: WordMatches, new: int, old: int) -> bool:
    """Two plans may share a layout. What the question names of the old one's subject must be the new one's too."""
    ordered_old, ordered_new = (words.bits[row] * (row >= 0) for row in index.rows.before[[old, new]])
    if words.bits[old] & ordered_old & ~(words.bits[new] | ordered_new):
        return False
    ours, theirs = _terms(index, new), _terms(index, old)
    return len(ours & theirs) >= max(_KEPT * len(theirs), _LEAST_OF_NEW * len(ours), 1)
