"""A retriever and a node postprocessor that keep to a token budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llama_index.core.callbacks import CallbackManager
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle
from pydantic import PrivateAttr

from biomem import _arguments
from biomem._asynchronous import in_thread
from biomem._errors import BudgetError, InputError, SettingsError
from biomem._memory import Memory, TimeRange, Where
from biomem.adapters.llamaindex._engines import keep_engine_asking
from biomem.adapters.llamaindex._events import report
from biomem.adapters.llamaindex._nodes import Nodes, placeholder
from biomem.adapters.llamaindex._owner import Caller, Name, Owner
from biomem.adapters.llamaindex._run import running_call
from biomem.adapters.shared import _reach
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import OnError, checked_on_error, context_budget_of, memory_or_default
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._reach import UNNAMED, Access, Filter, Libraries
from biomem.adapters.shared._retrieval import Source, checked_shorten
from biomem.adapters.shared._users import LEFT_OUT, Reach


class BiomemRetriever(BaseRetriever):
    """The best nodes for a query, shortened to fit one token budget together, with the metadata that the model sees.

    They come from a user's memory and `libraries`, or from your own `retriever` or Chroma `collection`, which is only
    read.

    Args:
        memory: the store, whose embedder also reranks. The default is built from the environment and `.env`.
        user: as for `BiomemMemory`, like `scope`, `libraries` and `access`. Your own documents take none.
        session: with no user, the session whose private memory is read. To filter, use `where`.
        k: the most nodes.
        budget: tokens for all of them, joined by blank lines. The default is `BIOMEM_CONTEXT_BUDGET`.
        shorten: False reranks without cutting: each result is a whole record, section or node of yours.
        where: a filter, or a function that gives one. For a collection, any Chroma filter.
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
        scope: Name = None,
        libraries: Libraries = UNNAMED,
        where: Filter = None,
        access: Access = None,
        time_range: TimeRange = None,
        retriever: BaseRetriever | None = None,
        collection: Any = None,
        embedder: Any = None,
        if_empty: str | None = None,
        shorten: bool = True,
        on_error: OnError = "raise",
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self._retriever, self._source = retriever, Source(retriever, collection, embedder)
        # A collection's filter is Chroma's to check.
        self._where = where if self._source.is_theirs and not callable(where) else None
        reach = Reach(scope, libraries, where if self._where is None else None, access)
        self._owner = owner = Owner.of(memory, user, session, reach, on_error, may_share=True)
        self._source.check(BaseRetriever, names_user=bool(owner.user or owner.session or owner.reach.libraries))
        if self._source.is_theirs and (scope is not None or access is not None):
            raise SettingsError("scope= and access= are for a memory, and don't limit your own documents.")
        self._k, self._budget = _arguments.whole("k", k), context_budget_of(budget, owner.memory())
        self._time_range, self._shorten = time_range, checked_shorten(shorten)
        self._if_empty = (
            None if if_empty is None else _arguments.string("if_empty", if_empty, _arguments.MAX_TEXT_CHARS)
        )
        core = Core(owner.memory())
        if self._if_empty and (needed := core.count(self._if_empty)) > self._budget:
            raise BudgetError(needed, self._budget, "if_empty")
        if misfit := self._source.misfit({} if callable(where) else where, time_range):
            raise SettingsError(misfit)
        if not self._source.is_theirs:
            core.filter(None, time_range)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        keep_engine_asking()
        given = None if self._retriever is None else self._retriever.retrieve(query_bundle)
        return self._search(self._owner.caller(), query_bundle.query_str, given)

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        keep_engine_asking()
        given = None if self._retriever is None else await self._retriever.aretrieve(query_bundle)
        return await in_thread(self._search, await self._owner.acaller(), query_bundle.query_str, given)

    def _search(self, caller: Caller, query: str, given: Sequence[NodeWithScore] | None) -> list[NodeWithScore]:
        theirs = self._source.is_theirs
        guard = Guard(Core(self._owner.memory() if theirs else self._owner.view(caller)), self._owner.on_error)
        retrieval = Nodes(guard, self._budget, self._k, shorten=self._shorten)
        where: Where = next((each.value for each in _reach.given(caller.returned)), self._where) if theirs else None
        nodes = retrieval.search(self._source, query, given, where, self._time_range, running_call())
        report(
            "retriever",
            guard,
            user=None if theirs else guard.core.user,
            budget=self._budget,
            tokens=retrieval.tokens(nodes),
        )
        return nodes if nodes or not self._if_empty else [placeholder(self._if_empty)]


class BiomemPostprocessor(BaseNodePostprocessor):
    """Reranks any retriever's nodes, and shortens them to fit one token budget together. Nothing is stored.

    The options are `BiomemRetriever`'s. Without `k`, the budget alone decides how many stay.
    """

    budget: int
    k: int | None
    shorten: bool
    on_error: OnError
    _memory: Memory = PrivateAttr()

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        budget: int | None = None,
        k: int | None = None,
        shorten: bool = True,
        on_error: OnError = "raise",
    ) -> None:
        options = {"k": None if k is None else _arguments.whole("k", k), "on_error": checked_on_error(on_error)}
        memory = memory_or_default(memory)
        options |= {"shorten": checked_shorten(shorten), "budget": context_budget_of(budget, memory)}
        super().__init__(**options)  # type: ignore[arg-type]
        self._memory = memory

    @classmethod
    def class_name(cls) -> str:
        return "BiomemPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise InputError("BiomemPostprocessor needs the query. Give query_str= or query_bundle=.")
        retrieval = Nodes(Guard(Core(self._memory), self.on_error), self.budget, self.k, shorten=self.shorten)
        kept = retrieval.rerank(query_bundle.query_str, nodes)
        report("postprocessor", retrieval.guard, budget=self.budget, tokens=retrieval.tokens(kept))
        return kept

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> BiomemPostprocessor:
        """The store is shared, not copied."""
        return self.__copy__()
