"""A retriever and a node postprocessor that keep to a token budget."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from llama_index.core.callbacks import CallbackManager
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle
from pydantic import PrivateAttr

from biomem import _checks
from biomem._engine import View
from biomem._filters import Filter
from biomem._memory import Memory, TimeRange
from biomem.adapters._collections import candidates_for, check_collection, query_collection
from biomem.adapters._provenance import note_recalled
from biomem.adapters._shared import Guard, OnError, checked_on_error, context_budget_of, memory_or_default
from biomem.adapters._users import LEFT_OUT
from biomem.adapters.llamaindex import _nodes
from biomem.adapters.llamaindex._engines import keep_engine_asking
from biomem.adapters.llamaindex._events import report
from biomem.adapters.llamaindex._owner import Caller, Name, Owner, user_of
from biomem.adapters.llamaindex._run import running_call
from biomem.prompt._errors import BudgetError, InputError, SettingsError


class BiomemRetriever(BaseRetriever):
    """The best nodes for a query, shortened to fit one token budget together, with the metadata that the model sees.

    They come from a user's memory and `libraries`, or from your own `retriever` or Chroma `collection`, which is only
    read.

    Args:
        memory: the store, whose embedder also reranks. The default is built from the environment and `.env`.
        user: as for `BiomemMemory`. Your own retriever or collection needs none.
        session: with no user, the session whose private memory is read. To filter, use `where`.
        k: the most nodes.
        budget: tokens for all of them, joined by blank lines. The default is `BIOMEM_CONTEXT_BUDGET`.
        where: a field's value, or a list of allowed values. For a collection, also any Chroma filter.
        time_range: words such as "last week", or two times.
        embedder: the one that filled `collection`, unless the collection has it.
        if_empty: the text of a node to give when nothing is found. With no node, a query engine doesn't call the model,
            and answers "Empty Response".
        on_error: with "degrade", an outage of the memory gives no nodes, or your own in their order, as many as fit.
    """

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: Name = LEFT_OUT,
        session: Name = None,
        k: int = 10,
        budget: int | None = None,
        libraries: Iterable[str] = (),
        where: Mapping[str, Any] | None = None,
        time_range: TimeRange = None,
        retriever: BaseRetriever | None = None,
        collection: Any = None,
        embedder: Any = None,
        if_empty: str | None = None,
        on_error: OnError = "raise",
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        _check_source(retriever, collection, embedder)
        self._owner = owner = Owner.of(memory, user, session, libraries, on_error, may_share=True)
        self._retriever, self._collection, self._embedder = retriever, collection, embedder
        self._is_wrapper = retriever is not None or collection is not None
        self._k, self._budget = _checks.whole("k", k), context_budget_of(budget, owner.memory())
        self._where, self._time_range = where, time_range
        self._if_empty = None if if_empty is None else _checks.string("if_empty", if_empty, _checks.MAX_TEXT_CHARS)
        view = owner.memory()._view
        if self._if_empty and (needed := view.engine.count(self._if_empty)) > self._budget:
            raise BudgetError(needed, self._budget, "if_empty")
        if not self._is_wrapper:
            Filter.of(where, time_range, view.now())
        elif owner.user is not None or session is not None or owner.libraries or time_range is not None:
            raise SettingsError(
                "user=, session=, libraries= and time_range= don't filter your own retriever or collection. "
                "Use its filters."
            )
        elif retriever is not None and where is not None:
            raise SettingsError("where= doesn't filter your own retriever. Give it its own filters.")

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        keep_engine_asking()
        found = None if self._retriever is None else self._retriever.retrieve(query_bundle)
        return self._search(self._owner.caller(), query_bundle.query_str, found)

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        keep_engine_asking()
        found = None if self._retriever is None else await self._retriever.aretrieve(query_bundle)
        return await asyncio.to_thread(self._search, await self._owner.acaller(), query_bundle.query_str, found)

    def _search(self, caller: Caller, query: str, found: Sequence[NodeWithScore] | None) -> list[NodeWithScore]:
        query, k, budget = _checks.query(query), self._k, self._budget
        view = (self._owner.memory() if self._is_wrapper else self._owner.view(caller))._view
        guard = Guard(view, self._owner.on_error)
        if self._collection is not None:
            options = {"limit": candidates_for(k), "embedder": self._embedder, "where": self._where}
            found = [_nodes.of_passage(passage) for passage in query_collection(self._collection, query, **options)]
        if found is None:
            where = Filter.of(self._where, self._time_range, view.now())
            nodes: list[NodeWithScore] = guard.attempt(
                lambda: _nodes.recalled(view, query, where, budget=budget, k=k), list
            )
        else:
            nodes = _reranked(view, guard, query, found, budget, k)
        user = None if self._is_wrapper else user_of(view)
        if not self._is_wrapper and (call := running_call()):
            note_recalled(call, [node.get_content() for node in nodes])
        report("retriever", guard, user=user, budget=budget, tokens=_nodes.tokens(nodes, view.engine.count))
        return nodes if nodes or not self._if_empty else [_nodes.placeholder(self._if_empty)]


class BiomemPostprocessor(BaseNodePostprocessor):
    """Reranks any retriever's nodes, and shortens them to fit one token budget together. Nothing is stored.

    The options are `BiomemRetriever`'s. Without `k`, the budget alone decides how many stay.
    """

    budget: int
    k: int | None
    on_error: OnError
    _memory: Memory = PrivateAttr()

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        budget: int | None = None,
        k: int | None = None,
        on_error: OnError = "raise",
    ) -> None:
        options = {"k": None if k is None else _checks.whole("k", k), "on_error": checked_on_error(on_error)}
        memory = memory_or_default(memory)
        super().__init__(**{**options, "budget": context_budget_of(budget, memory)})  # type: ignore[arg-type]
        self._memory = memory

    @classmethod
    def class_name(cls) -> str:
        return "BiomemPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise InputError("BiomemPostprocessor needs the query. Give query_str= or query_bundle=.")
        view = self._memory._view
        guard = Guard(view, self.on_error)
        kept = _reranked(view, guard, _checks.query(query_bundle.query_str), nodes, self.budget, self.k)
        report("postprocessor", guard, budget=self.budget, tokens=_nodes.tokens(kept, view.engine.count))
        return kept

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> BiomemPostprocessor:
        """The store is shared, not copied."""
        return self.__copy__()


def _reranked(
    view: View, guard: Guard, query: str, nodes: Sequence[NodeWithScore], budget: int, k: int | None
) -> list[NodeWithScore]:
    if odd := [type(node).__name__ for node in nodes if not isinstance(node, NodeWithScore)]:
        raise InputError(f"A {odd[0]} was given in place of a NodeWithScore. Give what a retriever returns.")
    return guard.attempt(
        lambda: _nodes.compressed(view, query, nodes, budget=budget, k=k),
        lambda: _nodes.leading(nodes, view.engine.count, budget=budget, k=k),
    )


def _check_source(retriever: object, collection: object, embedder: object) -> None:
    if retriever is not None and collection is not None:
        raise SettingsError("Give retriever= or collection=, not both.")
    if retriever is not None and not isinstance(retriever, BaseRetriever):
        raise SettingsError(f"retriever is a {type(retriever).__name__}. Give index.as_retriever() or the like.")
    if collection is not None:
        check_collection(collection, embedder)
    elif embedder is not None:
        raise SettingsError("embedder= is for collection=. Give a memory its embedder with Memory(embedder=...).")
