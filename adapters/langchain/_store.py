"""LangGraph's long-term store, kept in a user's memory."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Iterable, Iterator, Mapping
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

from biomem import _arguments
from biomem._errors import InputError, LimitError
from biomem._memory import Memory
from biomem.adapters.langchain._owner import Owner
from biomem.adapters.langchain._store_queries import check_filter, matches, namespaces
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import User
from biomem.adapters.shared._users import LEFT_OUT
from biomem.admin._items import Stored
from biomem.text._time import from_micros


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
        self._fields = _arguments.names("fields", fields)
        self._recallable = recallable
        self._owner = Owner(memory, user, may_share=True)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """The reads see the store as it was before the batch. The writes happen together, or not at all."""
        return self._batch(list(ops), ensure_config())

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self._batch, list(ops), ensure_config())

    def _batch(self, ops: list[Op], config: RunnableConfig) -> list[Result]:
        core = Core(self._owner.view(config))
        for op in ops:
            check_filter(op.filter if isinstance(op, SearchOp) else None)
        puts = {(*op.namespace, op.key): self._checked(op) for op in ops if isinstance(op, PutOp)}
        results = [_answer(core, op) for op in ops]
        if puts:
            core.put_items(puts, recallable=self._recallable)
        return results

    def _checked(self, op: PutOp) -> tuple[dict[str, Any], str] | None:
        """The value, and the text that it is searched by."""
        if op.value is None:
            return None
        if not isinstance(op.value, Mapping):
            raise InputError(f"The value of {op.key!r} is a {type(op.value).__name__}. Give a dict.")
        try:
            value = _arguments.metadata({"value": op.value})["value"]
        except (InputError, LimitError) as error:
            cause = str(error).replace("metadata['value']", "value").replace("metadata", "value")
            raise type(error)(f"The item {op.key!r} can't be stored: {cause}") from error
        paths = self._fields if op.index is None else op.index or ()
        texts = _lines(value) if op.index is None and not paths else (t for p in paths for t in _texts_at(value, p))
        return value, "\n".join(texts)


def _texts_at(value: dict[str, Any], path: str) -> Iterable[str]:
    return _lines(value) if path == "$" else get_text_at_path(value, path)


def _lines(value: Any, name: str = "") -> Iterator[str]:
    """A line for each leaf, which embeds and reads better than JSON."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else ((name, inner) for inner in value):
            yield from _lines(inner, key)
    elif value is not None:
        yield f"{name}: {value}"


def _answer(core: Core, op: Op) -> Result:
    if isinstance(op, PutOp):
        return None
    if isinstance(op, GetOp):
        return Item(**_fields(item)) if (item := core.get_item((*op.namespace, op.key))) else None
    if isinstance(op, ListNamespacesOp):
        return namespaces({item.address[:-1] for item in core.find_items(bool)}, op)
    if not isinstance(op, SearchOp):
        raise InputError(f"A {type(op).__name__} is not an operation of a store.")
    prefix, conditions = tuple(op.namespace_prefix), (op.filter or {}).items()

    def wanted(item: Stored) -> bool:
        within = item.address[:-1][: len(prefix)] == prefix
        return within and all(matches(item.value.get(key), value) for key, value in conditions)

    found = core.find_items(wanted, op.query)[op.offset : op.offset + op.limit]
    return [SearchItem(**_fields(item), score=item.score) for item in found]


def _fields(item: Stored) -> dict[str, Any]:
    times = {"created_at": from_micros(item.created), "updated_at": from_micros(item.updated)}
    return {"namespace": item.address[:-1], "key": item.address[-1], "value": copy.deepcopy(item.value), **times}
