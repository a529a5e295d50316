"""Store an application's verdict on a record, with what it teaches the user's weights."""

from __future__ import annotations

from dataclasses import replace

from biomem._errors import InputError
from biomem.compose._question import read_question
from biomem.compose._runtime import Reader
from biomem.compose._search import search
from biomem.knowledge._verdicts import FEEDBACK, Verdict, fingerprints, verdict_at
from biomem.recall._feedback import step_for
from biomem.store._index import MemoryIndex, held, required
from biomem.store._schema import Form, State
from biomem.text._hashes import hashed
from biomem.write._changes import put
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft

# Being derived, it is forgotten with the record that it links to. Without `keep_version` it would count as a redaction.
_BLANK = Draft(text="", role=FEEDBACK, form=Form.DERIVED, state=State.BRANCHED, keep_version=True)


def give(view: Reader, record_id: str, useful: bool, text: str | None) -> None:
    """A record has one verdict in each scope, so no repeat can add up."""
    view.require_writable()
    query, holder = read_question(text, view.now(), view.engine).query if text else None, view.holder(record_id)

    def judge(indexes: list[MemoryIndex]) -> tuple[Verdict, int]:
        index = next((index for index in indexes if _row(index, record_id) is not None), indexes[0])
        row = _row(index, record_id)
        if row is None or not view.where.narrow(index, index.shown)[row]:
            raise InputError(f"This memory can recall no record with the id {record_id!r}. It may be hidden or erased.")
        step = {}
        if found := search(view.engine, index, query, 1, view.where, reader=indexes[0]).ranking:
            # A document's passages aren't ranked by these weights, and so teach them nothing.
            step = step_for(found.signals, found.chance, (found.rows == row) & (found.pieces < 0), useful=useful)
        library = "" if index is indexes[0] else index.space.name
        return Verdict(record_id, library, fingerprints(index, [row])[0], useful, step), index.rows.expires.item(row)

    def plan(index: MemoryIndex) -> Change:
        name, now = hashed(FEEDBACK, verdict.library, record_id), view.micros()
        old = None if (row := held(index, name)) is None else verdict_at(index, row)
        if old and old._replace(step={}) == verdict._replace(step={}) and (old.step or not verdict.step):
            return Change()
        is_here = not verdict.library and holder.space == index.space
        links = [(index.rows.seq.item(required(index, record_id)), 1.0)] if is_here else []
        draft = replace(_BLANK, id=name, metadata={FEEDBACK: verdict._asdict()}, links=links)
        return put(index, [replace(draft, expires=min(expires, view.default_expiry(now)))], now)

    verdict, expires = view.read_all(judge)
    commit(holder if view.across else view, plan)


def _row(index: MemoryIndex, record_id: str) -> int | None:
    """In a scope, the id's first holder may be a tombstone."""
    rows = [row for row in index.rows_with([record_id]) if index.rows.live[row]]
    return max(rows, key=index.is_in_scope, default=None)
