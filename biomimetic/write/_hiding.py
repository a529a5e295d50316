"""Hide records, or sentences of them, from recall. The text is set aside in its row, so nothing is lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._statements import Statements
from biomem.store._index import MemoryIndex, required
from biomem.store._schema import Form, State
from biomem.store._scoped import HIDES
from biomem.store._view import View
from biomem.text._cuts import CUT
from biomem.write._changes import with_rewordings
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft, Hidden, new_id

Marks = dict[tuple[int, int], str]
"""Each sentence to hide, by its record's `seq` and its unit, with any clause of it that stays."""


class _Going(NamedTuple):
    written: int
    units: Mapping[int, str]
    hides: list[str]
    """The ids of the records outside its scope that it replaced. They go only from that scope's sight."""


def whole(index: MemoryIndex, rows: Iterable[int]) -> Marks:
    return {(index.rows.seq.item(row), unit): "" for row in rows for unit in range(index.rows.units[row])}


def hide(view: View, record_id: str) -> int:
    """Returns how many records that changed."""
    holder = view.holder(record_id)
    return put_aside(reach_of(holder), holder.read(lambda index: whole(index, [required(index, record_id)])), new_id())


def reach_of(view: View) -> View:
    """What is said outside any scope may be repeated or corrected in each of them."""
    return replace(view, across=not view.space.scope, libraries=())


def put_aside(view: View, marks: Marks, by: str) -> int:
    """The view's own space goes last, since a request that is still `pending` there would do the rest again."""

    def plan(index: MemoryIndex) -> Change:
        rows = [row for seq in going if (row := index.by_seq.get(seq)) is not None and not index.is_gone(row)]
        stored = zip(rows, map(Draft.of, index.contents(rows)), strict=True)
        drafts = [_without(index, row, draft, going[draft.seq or 0], by) for row, draft in stored]
        return Change(drafts=drafts, also=(lambda transaction: transaction.clear_topics()) if drafts else None)

    going = view.read_seen(lambda index: _widened(index, marks))
    return sum(len(commit(part, plan).drafts) for part in reversed(view.parts()))


def _widened(index: MemoryIndex, marks: Marks) -> dict[int, _Going]:
    """With the summaries that quote them, and the older values that they replaced, which must not come back."""
    wanted, beliefs = dict(marks), Beliefs.of(index)
    # A request to forget reads as a withdrawal, but it replaces nothing.
    places = [(row, unit) for seq, unit in marks if (row := index.by_seq[seq]) not in index.pending]
    inner = beliefs.replaced_by([place for place in places if index.is_in_scope(place[0])])
    older = beliefs.replaced_by([place for place in places if not index.is_in_scope(place[0])])
    older |= {place for place in inner if index.is_in_scope(place[0])}
    outside = sorted({index.ids[row] for row, _ in inner - older})
    wanted |= {(index.rows.seq.item(row), unit): "" for row, unit in older}
    rows = {index.by_seq[seq] for seq, _ in wanted}
    # Without the message that announced it, what was pasted or played would pass for the user's own word.
    borrowed = [row for row, opener in Statements.of(index).borrowed.items() if opener in rows]
    wanted |= whole(index, {*with_rewordings(index, list(rows)), *borrowed} - rows)
    seqs, summaries = {seq for seq, _ in wanted}, np.flatnonzero((index.rows.form == Form.DERIVED) & index.shown)
    wanted |= whole(index, (r for r in summaries.tolist() if any(seq in seqs for seq, _ in index.links.get(r, ()))))
    units: dict[int, dict[int, str]] = defaultdict(dict)
    for (seq, unit), left in wanted.items():
        units[index.by_seq[seq]][unit] = left
    return {
        index.rows.seq.item(row): _Going(index.rows.written.item(row), own, outside * index.is_in_scope(row))
        for row, own in units.items()
    }


def _without(index: MemoryIndex, row: int, draft: Draft, going: _Going, by: str) -> Draft:
    spans, units = index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]], going.units
    # If another writer has changed it meanwhile, its units are others, so all of it goes.
    is_partial = index.rows.written[row] == going.written and (len(units) < len(spans) or any(units.values()))
    text = draft.text * bool(is_partial)
    for unit in sorted(units, reverse=True) if text else ():
        start, end = spans[unit]["start"], spans[unit]["end"]
        if not units[unit] and units.get(unit + 1) == "":  # One mark stands for both.
            text = text[:start] + text[spans[unit + 1]["start"] :]
        else:
            text = text[:start] + f"{units[unit]} {CUT}".lstrip() + text[end:]
    text = text if text.strip(f"{CUT} \n") else ""
    groups, original = [*(draft.hidden.by.split() if draft.hidden else ()), by], draft.whole()
    hides = {HIDES: [*draft.metadata.get(HIDES, ()), *going.hides]} if going.hides else {}
    hidden = Hidden(" ".join(dict.fromkeys(groups)), original.text, original.message)
    # The message's calls and attachments may hold the same thing, so they go too.
    return replace(
        draft, text=text, message=None, hidden=hidden, metadata=draft.metadata | hides, keep_version=True, pending=False
    )


def unhide(view: View, record_id: str) -> int:
    """Bring back a record, and those that were hidden with it. Returns how many."""

    def groups_of(index: MemoryIndex) -> set[str]:
        hidden = Draft.stored(index, required(index, record_id)).hidden
        return set(hidden.by.split()) if hidden else set()

    plan, user = partial(_unhiding, view.holder(record_id).read(groups_of)), view.of(view.space._replace(scope=""))
    return sum(not draft.hidden for part in user.owned() for draft in commit(part, plan).drafts)


def _unhiding(groups: set[str], index: MemoryIndex) -> Change:
    """What another request hid too stays as it is, until that one is undone."""
    change, rows = Change(), np.flatnonzero(index.rows.hidden & (index.rows.state < State.FORGOTTEN)).tolist()
    for draft in map(Draft.of, index.contents(rows if groups else [])):
        if draft.hidden and groups.intersection(own := draft.hidden.by.split()):
            if others := " ".join(group for group in own if group not in groups):
                draft.hidden = draft.hidden._replace(by=others)
            else:
                draft = replace(draft.whole(), metadata={k: v for k, v in draft.metadata.items() if k != HIDES})
            change.drafts.append(replace(draft, keep_version=True))
    return change
