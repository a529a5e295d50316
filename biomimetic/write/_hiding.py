"""Hide records, or sentences of them, from recall. The text is set aside in its row, so nothing is lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from biomem._errors import InputError
from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._statements import Place, Statements
from biomem.store._index import MemoryIndex, held
from biomem.store._schema import Form, State
from biomem.store._view import View
from biomem.text._cuts import CUT
from biomem.write._changes import with_rewordings
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft, Hidden, new_id

Marks = dict[int, set[int]]
"""For each row, the units to hide."""
_Stored = Mapping[tuple[int, int], Collection[int]]
"""The same by `seq` and `written`, which outlast a lock."""


def all_units(index: MemoryIndex, row: int) -> set[int]:
    return set(range(index.rows.units[row]))


def hide(view: View, record_id: str) -> int:
    """Returns how many records that changed."""
    holder = view.holder(record_id)

    def seq_of(index: MemoryIndex) -> int:
        if (row := held(index, record_id)) is None:
            raise InputError(f"This memory has no record with the id {record_id!r}.")
        return int(index.rows.seq[row])

    seq = holder.read(seq_of)
    reach = reach_of(holder)
    marked = reach.read_seen(lambda index: widened(index, {index.by_seq[seq]: all_units(index, index.by_seq[seq])}))
    return put_aside(reach, marked, new_id())


def reach_of(view: View) -> View:
    """What is said outside any scope may be repeated or corrected in each of them."""
    return replace(view, across=not view.space.scope, libraries=())


def widened(index: MemoryIndex, marks: Marks) -> _Stored:
    """With the summaries that quote them, and the older values that they replaced, which must not come back."""
    wanted: Marks = defaultdict(set, {row: set(units) for row, units in marks.items()})
    beliefs = Beliefs.of(index)
    # A request to forget reads as a withdrawal, but it replaces nothing.
    places: list[Place] = [(row, unit) for row in marks.keys() - index.pending for unit in marks[row]]
    for row, unit in beliefs.replaced_by(places):
        wanted[row].add(unit)
    for row in set(with_rewordings(index, list(wanted))) - wanted.keys():
        wanted[row] = all_units(index, row)
    # Without the message that announced it, what was pasted or played would pass for the user's own word.
    for row, opener in Statements.of(index).borrowed.items():
        if opener in marks:
            wanted[row] = all_units(index, row)
    seqs = {index.rows.seq.item(row) for row in wanted}
    for row in np.flatnonzero((index.rows.form == Form.DERIVED) & index.shown).tolist():
        if any(seq in seqs for seq, _ in index.links.get(row, ())):
            wanted[row] = all_units(index, row)
    return {(index.rows.seq.item(row), index.rows.written.item(row)): units for row, units in wanted.items()}


def put_aside(view: View, marked: _Stored, by: str) -> int:
    """The view's own space goes last, since a request that is still `pending` there would do the rest again."""

    def plan(index: MemoryIndex) -> Change:
        rows = {row: (key, units) for key, units in marked.items() if (row := index.by_seq.get(key[0])) is not None}
        drafts = []
        for row, content in zip(rows, index.contents(list(rows)), strict=True):
            (_, written), units = rows[row]
            # If another writer has changed it meanwhile, its units are others.
            units = units if index.rows.written[row] == written else all_units(index, row)
            if units and not index.is_gone(row):
                drafts.append(_without(index, row, Draft.of(content), units, by))
        return Change(drafts=drafts, also=(lambda transaction: transaction.clear_topics()) if drafts else None)

    return sum(len(commit(part, plan).drafts) for part in reversed(view.parts()))


def _without(index: MemoryIndex, row: int, draft: Draft, units: Collection[int], by: str) -> Draft:
    spans = index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]]
    text, whole = draft.text if len(units) < len(spans) else "", draft.whole()
    for unit in sorted(units, reverse=True) if text else ():
        if unit + 1 in units:
            text = text[: spans[unit]["start"]] + text[spans[unit + 1]["start"] :]
        else:
            text = text[: spans[unit]["start"]] + CUT + text[spans[unit]["end"] :]
    hidden = Hidden(draft.hidden.by if draft.hidden else by, whole.text, whole.message)
    # The message's calls and attachments may hold the same thing, so they go too.
    return replace(draft, text=text, message=None, hidden=hidden, keep_version=True, pending=False)


def unhide(view: View, record_id: str) -> int:
    """Bring back a record, and those that were hidden with it. Returns how many."""

    def hidden_by(index: MemoryIndex) -> str | None:
        if (row := held(index, record_id)) is None:
            raise InputError(f"This memory has no record with the id {record_id!r}.")
        return (hidden := Draft.of(index.contents([row])[0]).hidden) and hidden.by

    def plan(index: MemoryIndex) -> Change:
        rows = np.flatnonzero(index.rows.hidden & (index.rows.state < State.FORGOTTEN)).tolist()
        own = (draft for draft in map(Draft.of, index.contents(rows)) if draft.hidden and draft.hidden.by == by)
        return Change(drafts=[replace(draft.whole(), keep_version=True) for draft in own])

    by, user = view.holder(record_id).read(hidden_by), view.of(view.space._replace(scope=""))
    return sum(len(commit(part, plan).drafts) for part in user.owned()) if by else 0
