"""LangGraph's long-term store, kept in a user's memory."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
)

from biomem import _changes, _checks
from biomem._drafts import Draft, hashed
from biomem._engine import View
from biomem._memory import Memory
from biomem._time import from_micros
from biomem._writing import Change, commit
from biomem.adapters._shared import User
from biomem.adapters._users import LEFT_OUT
from biomem.adapters.langchain._owner import Owner
from biomem.adapters.langchain._store_queries import check_filter, matches, namespaces
from biomem.prompt._errors import InputError, LimitError
from biomem.recall._terms import terms_of
from biomem.store._arrays import Array
from biomem.store._schema import Form, State
from biomem.store._shelf import Shelf

_KEY = "langgraph_item"
Entry = Mapping[str, Any]


class BiomemStore(BaseStore):
    """A LangGraph `BaseStore` that lasts, and searches by meaning with no set-up. Values are JSON.

    Each user has items of their own, whatever the namespace, and `forget_all` erases them too. For items that all
    users share, give `memory=memory.library(name)`.

    Args:
        memory: the store. The default is built from the environment and `.env`.
        user: as for `BiomemMiddleware`. Outside a run, this or `memory.for_user(...)` must name the user.
        fields: the paths in a value that a query searches, unless `put` names others. The default is all of it.
        recallable: let the items that this object puts be recalled into prompts, as documents are.
    """

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: User = LEFT_OUT,
        fields: Iterable[str] = (),
        recallable: bool = False,
    ) -> None:
        self._fields = _checks.names("fields", fields)
        # A record off the main line is kept, exported and erased like any other, but is never recalled.
        self._state = State.LIVE if recallable else State.BRANCHED
        self._owner = Owner(memory, user, may_share=True)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """The reads see the store as it was before the batch. The writes happen together, or not at all."""
        return self._batch(list(ops), ensure_config())

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self._batch, list(ops), ensure_config())

    def _batch(self, ops: list[Op], config: RunnableConfig) -> list[Result]:
        view = self._owner.view(config)._view
        for op in ops:
            check_filter(op.filter if isinstance(op, SearchOp) else None)
        puts = {_record_id(op): self._draft(op) for op in ops if isinstance(op, PutOp)}
        queries = {op.query for op in ops if isinstance(op, SearchOp) and op.query}
        vectors = {query: view.engine.embedder.query(_checks.query(query)) for query in queries}
        results = view.read(lambda shelf: [_answer(shelf, op, vectors) for op in ops])
        if puts:
            commit(view, lambda shelf: _written(view, shelf, puts))
        return results

    def _draft(self, op: PutOp) -> Draft | None:
        if op.value is None:
            return None
        if not isinstance(op.value, Mapping):
            raise InputError(f"The value of {op.key!r} is a {type(op.value).__name__}. Give a dict.")
        try:
            value = _checks.metadata({"value": op.value})["value"]
        except (InputError, LimitError) as error:
            cause = str(error).replace("metadata['value']", "value").replace("metadata", "value")
            raise type(error)(f"The item {op.key!r} can't be stored: {cause}") from error
        paths = self._fields if op.index is None else op.index or ()
        texts = _lines(value) if op.index is None and not paths else (t for p in paths for t in _texts_at(value, p))
        return Draft(
            text="\n".join(texts),
            role="document",
            form=Form.DOCUMENT,
            id=_record_id(op),
            source="/".join((*op.namespace, op.key)),
            state=self._state,
            metadata={_KEY: {"namespace": list(op.namespace), "key": op.key, "value": value}},
        )


def _record_id(op: GetOp | PutOp) -> str:
    return hashed(_KEY, *op.namespace, op.key)


def _texts_at(value: dict[str, Any], path: str) -> Iterable[str]:
    return _lines(value) if path == "$" else get_text_at_path(value, path)


def _lines(value: Any, name: str = "") -> Iterator[str]:
    """A line for each leaf, which embeds and reads better than JSON."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else ((name, inner) for inner in value):
            yield from _lines(inner, key)
    elif value is not None:
        yield f"{name}: {value}"


def _entry(shelf: Shelf, row: int | None) -> Entry | None:
    entry: Entry | None = None if row is None else shelf.labels.get(row, {}).get("metadata", {}).get(_KEY)
    return entry


def _entries(shelf: Shelf) -> list[tuple[int, Entry]]:
    """Oldest first. A changed or forgotten row has no labels."""
    found = [(row, entry) for row in shelf.labels if (entry := _entry(shelf, row))]
    return sorted(found, key=lambda pair: (pair[1]["created"], shelf["seq"][pair[0]]))


def _written(view: View, shelf: Shelf, puts: Mapping[str, Draft | None]) -> Change:
    now, drafts, gone = view.micros(), [], []
    for record_id, draft in puts.items():
        row = _changes.held(shelf, record_id)
        if draft is not None:
            created = old["created"] if (old := _entry(shelf, row)) else now
            metadata = {**draft.metadata, _KEY: {**draft.metadata[_KEY], "created": created}}
            drafts.append(replace(draft, at=now, metadata=metadata))
        elif row is not None:
            gone.append(row)
    change = _changes.forget(shelf, gone)
    # A store has no earlier values, so none may outlast a `put` that was meant to remove them.
    change.drafts = [replace(draft, keep_version=False) for draft in _changes.put(shelf, drafts, now).drafts]
    return change


def _answer(shelf: Shelf, op: Op, vectors: Mapping[str, Array]) -> Result:
    if isinstance(op, PutOp):
        return None
    if isinstance(op, GetOp):
        row = _changes.held(shelf, _record_id(op))
        return None if row is None or not (entry := _entry(shelf, row)) else Item(**_fields(shelf, row, entry))
    if isinstance(op, ListNamespacesOp):
        return namespaces({tuple(entry["namespace"]) for _, entry in _entries(shelf)}, op)
    if not isinstance(op, SearchOp):
        raise InputError(f"A {type(op).__name__} is not an operation of a store.")
    prefix = list(op.namespace_prefix)
    found = {
        row: entry
        for row, entry in _entries(shelf)
        if entry["namespace"][: len(prefix)] == prefix
        and all(matches(entry["value"].get(key), wanted) for key, wanted in (op.filter or {}).items())
    }
    scores = _scores(shelf, list(found), op.query, vectors[op.query]) if op.query else {}
    rows = sorted(found, key=lambda row: (row not in scores, -scores.get(row, 0.0)))[op.offset : op.offset + op.limit]
    return [SearchItem(**_fields(shelf, row, found[row]), score=scores.get(row)) for row in rows]


def _scores(shelf: Shelf, rows: Sequence[int], query: str, vector: Array) -> dict[int, float]:
    """The cosine of each item's best piece, or with no embedder, the share of the query's words that it has."""
    indexed = [row for row in rows if shelf["units"][row]]
    if not len(vector):
        wanted = set(terms_of(query))
        texts = zip(indexed, shelf.contents(indexed), strict=True)
        return {row: len(wanted.intersection(terms_of(content.text))) / (len(wanted) or 1) for row, content in texts}
    spans = {row: shelf.cells(row, "first_piece", "pieces") for row in indexed}
    return {row: float((shelf.vectors.take(slice(at, at + n)) @ vector).max()) for row, (at, n) in spans.items()}


def _fields(shelf: Shelf, row: int, entry: Entry) -> dict[str, Any]:
    return {
        "namespace": tuple(entry["namespace"]),
        "key": entry["key"],
        "value": copy.deepcopy(entry["value"]),
        "created_at": from_micros(entry["created"]),
        "updated_at": from_micros(int(shelf["at"][row])),
    }
