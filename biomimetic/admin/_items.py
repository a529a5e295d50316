"""Values that an application keeps under keys, as in LangGraph's store. Each is in a record's metadata."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from biomem import _arguments
from biomem.knowledge._statements import metadata_of
from biomem.store._arrays import Array
from biomem.store._index import MemoryIndex, held
from biomem.store._schema import Form, State
from biomem.store._view import View
from biomem.text._hashes import hashed
from biomem.text._terms import terms_of
from biomem.write import _changes
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft
from biomem.write._parts import ITEM

Address = tuple[str, ...]
"""A namespace, and then a key."""


class Stored(NamedTuple):
    """An item. Its times are in microseconds, and its `value` must not be changed."""

    address: Address
    value: dict[str, Any]
    created: int
    updated: int
    score: float | None = None


def get_item(view: View, address: Address) -> Stored | None:
    return view.read(lambda index: _stored(index, held(index, hashed(ITEM, *address))))


def find_items(view: View, wanted: Callable[[Stored], bool], query: str | None = None) -> list[Stored]:
    """The best for `query` first, or else the oldest."""
    vector = view.engine.embedder.query(_arguments.query(query)) if query else None

    def work(index: MemoryIndex) -> list[Stored]:
        found = {row: item for row in index.labels if (item := _stored(index, row)) and wanted(item)}
        scores = {} if query is None or vector is None else _scores(index, list(found), query, vector)
        rows = sorted(found, key=lambda r: (r not in scores, -scores.get(r, 0), found[r].created, index.rows.seq[r]))
        return [found[row]._replace(score=scores.get(row)) for row in rows]

    return view.read(work)


def put_items(
    view: View,
    items: Mapping[Address, tuple[dict[str, Any], str] | None],
    *,
    recallable: bool,
    ttls: Mapping[Address, timedelta] | None = None,
) -> None:
    """Store each value with the text that it is searched by, or with None erase it. All or none are written."""
    # A record off the main line is kept, exported and erased like any other, but is never recalled.
    blank = Draft(text="", role="document", form=Form.DOCUMENT, state=State.LIVE if recallable else State.BRANCHED)

    def plan(index: MemoryIndex) -> Change:
        now, drafts, gone = view.micros(), [], []
        for address, given in items.items():
            row = held(index, record_id := hashed(ITEM, *address))
            if given is not None:
                created = old.created if (old := _stored(index, row)) else now
                own = {"namespace": list(address[:-1]), "key": address[-1], "value": given[0], "created": created}
                source = "/".join(address)
                ttl = (ttls or {}).get(address)
                own |= {} if ttl is None else {"ttl": ttl.total_seconds()}
                draft = replace(blank, text=given[1], id=record_id, source=source, at=now, metadata={ITEM: own})
                drafts.append(replace(draft, expires=view.expiry(ttl) or view.default_expiry(now)))
            elif row is not None:
                gone.append(row)
        change = _changes.forget(index, gone)
        # A store has no earlier values, so none may outlast a `put` that was meant to remove them.
        change.drafts = [replace(draft, keep_version=False) for draft in _changes.put(index, drafts, now).drafts]
        return change

    commit(view, plan)


def refresh_items(view: View, addresses: Sequence[Address]) -> None:
    """Start again the lifetimes of those that were given one."""

    def plan(index: MemoryIndex) -> Change:
        rows = [row for address in addresses if (row := held(index, hashed(ITEM, *address))) is not None]
        ttls = {index.rows.seq.item(row): ttl for row in rows if (ttl := metadata_of(index, row)[ITEM].get("ttl"))}
        return _changes.rewriting({seq: {"expires": view.expiry(timedelta(seconds=ttl))} for seq, ttl in ttls.items()})

    if view.access == "full":
        commit(view, plan)


def _stored(index: MemoryIndex, row: int | None) -> Stored | None:
    """A changed or forgotten row has no labels."""
    if row is None or index.is_gone(row) or not (own := index.labels.get(row, {}).get("metadata", {}).get(ITEM)):
        return None
    return Stored((*own["namespace"], own["key"]), own["value"], own["created"], index.rows.at.item(row))


def _scores(index: MemoryIndex, rows: Sequence[int], query: str, vector: Array) -> dict[int, float]:
    """The cosine of each item's best piece, or with no embedder, the share of the query's words that it has."""
    indexed = [row for row in rows if index.rows.units[row]]
    if not len(vector):
        wanted = set(terms_of(query))
        texts = zip(indexed, index.contents(indexed), strict=True)
        return {row: len(wanted.intersection(terms_of(content.text))) / (len(wanted) or 1) for row, content in texts}
    spans = {row: (index.rows.first_piece.item(row), index.rows.pieces.item(row)) for row in indexed}
    return {row: float((index.vectors.take(slice(at, at + n)) @ vector).max()) for row, (at, n) in spans.items()}
