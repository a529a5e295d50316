"""LangGraph's long-term store, kept in a user's memory."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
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
    TTLConfig,
    get_text_at_path,
)

from biomem import _arguments
from biomem._asynchronous import in_thread
from biomem._errors import InputError, LimitError, SettingsError
from biomem._memory import Memory
from biomem.adapters.langchain._owner import Owner
from biomem.adapters.langchain._store_queries import matcher, namespaces
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import User
from biomem.adapters.shared._reach import Access, Scope
from biomem.adapters.shared._users import LEFT_OUT, Reach
from biomem.admin._items import Stored
from biomem.text._time import from_micros

_MOST_MINUTES = 365_000 * 24 * 60
_Found = list[tuple[Core, Stored]]


class BiomemStore(BaseStore):
    """A LangGraph `BaseStore` that lasts, and searches by meaning with no set-up. Values are JSON.

    Each user has items of their own, whatever the namespace, and `forget_all` erases them too. For items that all
    users share, give `memory=memory.library(name)`.

    Args:
        memory: the store. The default is built from the environment and `.env`.
        user: as for `BiomemMiddleware`. Outside a run, this or `memory.for_user(...)` must name the user.
        scope: as for `BiomemMiddleware`, like `access`. A scope's item stands before one outside any with its key.
        fields: the paths in a value that a query searches, unless `put` names others. The default is all of it.
        recallable: let the items that this object puts be recalled into prompts, as documents are.
        ttl: LangGraph's `default_ttl`, in minutes, and `refresh_on_read`. What has expired is never returned.
    """

    supports_ttl = True

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: User = LEFT_OUT,
        scope: Scope = None,
        access: Access = None,
        fields: Iterable[str] = (),
        recallable: bool = False,
        ttl: TTLConfig | None = None,
    ) -> None:
        self._fields = _arguments.names("fields", fields)
        self._recallable = recallable
        self._owner = Owner(memory, user, Reach(scope, access=access), may_share=True, heeded=("scope", "access"))
        self.ttl_config = _checked_ttl(ttl)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """The reads see the store as it was before the batch. The writes happen together, or not at all."""
        return self._batch(list(ops), ensure_config())

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await in_thread(self._batch, list(ops), ensure_config())

    def _batch(self, ops: list[Op], config: RunnableConfig) -> list[Result]:
        own, *others = parts = _parts(Core(self._owner.view(config)))
        writes = {(*op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        puts = {address: self._checked(op) for address, op in writes.items()}
        ttls = {address: _lifetime("ttl", op.ttl) for address, op in writes.items() if op.ttl is not None}
        answers = [_answer(parts, op) for op in ops]
        for part in parts:
            if read := [item.address for _, found in answers for holder, item in found if holder is part]:
                part.refresh_items(read)
        if puts:
            own.put_items(puts, recallable=self._recallable, ttls=ttls)
        for part in others if None in puts.values() else ():  # Or else the key would still have a value.
            part.put_items({address: None for address, put in puts.items() if put is None}, recallable=False)
        return [result for result, _ in answers]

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


def _lifetime(name: str, minutes: object) -> timedelta:
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not 0 < minutes <= _MOST_MINUTES:
        raise InputError(f"{name}={minutes!r:.60} won't work. Give a positive number of minutes, or None.")
    return timedelta(minutes=minutes)


def _checked_ttl(ttl: TTLConfig | None) -> TTLConfig | None:
    if ttl is not None and (not isinstance(ttl, dict) or not ttl.keys() <= TTLConfig.__optional_keys__):
        raise SettingsError(f"ttl={ttl!r:.60} won't work. Give a TTLConfig, such as {{'default_ttl': 60}}.")
    if ttl and (minutes := ttl.get("default_ttl")) is not None:
        _lifetime("default_ttl", minutes)
    return ttl


def _parts(core: Core) -> list[Core]:
    """The scopes whose items it reads, starting with the one that it writes to."""
    if core.scope is None:
        return [core]
    scopes = [None, *core.memory.scopes()] if core.scope == "*" else [core.scope, None]
    return [Core(core.other(core.kind, core.name, Reach(scope, access=core.access))) for scope in scopes]


def _find(parts: list[Core], wanted: Callable[[Stored], bool], query: str | None = None) -> _Found:
    """The best first, or else the oldest. An item that doesn't match still stands before a later part's."""
    found: _Found = []
    for i, part in enumerate(parts):
        taken = {item.address for earlier in parts[:i] for item in earlier.find_items(bool)}
        found += [(part, item) for item in part.find_items(wanted, query) if item.address not in taken]
    return sorted(found, key=lambda each: (each[1].score is None, -(each[1].score or 0), each[1].created))


def _answer(parts: list[Core], op: Op) -> tuple[Result, _Found]:
    """The result, and the items whose lifetimes start again."""
    if isinstance(op, PutOp):
        return None, []
    if isinstance(op, GetOp):
        found = [(part, item) for part in parts if (item := part.get_item((*op.namespace, op.key)))][:1]
        return Item(**_fields(found[0][1])) if found else None, found if op.refresh_ttl else []
    if isinstance(op, ListNamespacesOp):
        return namespaces({item.address[:-1] for _, item in _find(parts, bool)}, op), []
    if not isinstance(op, SearchOp):
        raise InputError(f"A {type(op).__name__} is not an operation of a store.")
    prefix, matches = tuple(op.namespace_prefix), matcher(op.filter or {})

    def wanted(item: Stored) -> bool:
        return item.address[:-1][: len(prefix)] == prefix and matches(item.value)

    found = _find(parts, wanted, op.query)[op.offset : op.offset + op.limit]
    return [SearchItem(**_fields(item), score=item.score) for _, item in found], found if op.refresh_ttl else []


def _fields(item: Stored) -> dict[str, Any]:
    times = {"created_at": from_micros(item.created), "updated_at": from_micros(item.updated)}
    return {"namespace": item.address[:-1], "key": item.address[-1], "value": copy.deepcopy(item.value), **times}
