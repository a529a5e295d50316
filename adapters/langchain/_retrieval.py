"""A retriever and a document compressor that keep to a token budget."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun, Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.prompts import BasePromptTemplate, PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config, patch_config
from pydantic import ConfigDict, Field, PrivateAttr

from biomem import _arguments
from biomem._asynchronous import in_thread
from biomem._errors import InputError, SettingsError
from biomem._memory import Memory, TimeRange
from biomem.adapters.langchain._documents import Documents, Template
from biomem.adapters.langchain._events import Event, asend, fault_events, retrieval_event, send
from biomem.adapters.langchain._owner import Owner, called, tool_call_of
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import OnError, User, checked_on_error, context_budget_of, memory_or_default
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._reach import UNNAMED, Access, Asked, Filter, Libraries, Scope, given
from biomem.adapters.shared._retrieval import Source, checked_shorten
from biomem.adapters.shared._users import LEFT_OUT, Reach

_PER_CALL = ("k", "budget", "where", "time_range")


class BiomemRetriever(BaseRetriever):
    """The best documents for a query, shortened to fit one token budget together.

    They come from a user's memory and `libraries`, or from your own `retriever` or Chroma `collection`, which is only
    read. `k`, `budget`, `where` and `time_range` can also be given to `invoke`.

    Args:
        memory: the store, whose embedder also reranks. The default is built from the environment and `.env`.
        user: as for `BiomemMiddleware`, like `scope`, `libraries` and `access`. Your own documents take none.
        k: the most documents.
        budget: tokens for all of them, joined by blank lines. The default is `BIOMEM_CONTEXT_BUDGET`.
        shorten: False reranks without cutting: each result is a whole record, section or document of yours.
        where: a filter, or a function that gives one. That of a call or a run must hold as well.
        time_range: words such as "last week", or two times.
        embedder: the one that filled `collection`, unless the collection has it.
        document_prompt: how your chain prints a document, such as "{title}: {page_content}", so that it is counted.
        on_error: with "degrade", an outage gives no documents, or your own in their order, as many as fit.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    memory: Any = Field(default=None, exclude=True)
    user: Any = LEFT_OUT
    k: Any = 10
    budget: Any = None
    scope: Any = None
    libraries: Any = UNNAMED
    where: Any = None
    access: Any = None
    time_range: Any = None
    retriever: Any = None
    collection: Any = Field(default=None, exclude=True)
    embedder: Any = Field(default=None, exclude=True)
    document_prompt: Any = None
    shorten: Any = True
    on_error: Any = "raise"
    _owner: Owner = PrivateAttr()

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: User = LEFT_OUT,
        k: int = 10,
        budget: int | None = None,
        scope: Scope = None,
        libraries: Libraries = UNNAMED,
        where: Filter = None,
        access: Access = None,
        time_range: TimeRange = None,
        retriever: Runnable[str, list[Document]] | None = None,
        collection: Any = None,
        embedder: Any = None,
        document_prompt: str | Template = None,
        shorten: bool = True,
        on_error: OnError = "raise",
        **langchain_options: Any,
    ) -> None:
        # The fields are checked below and not by pydantic, which would wrap biomem's errors in its own.
        options = {"memory": memory, "user": user, "scope": scope, "libraries": libraries, "access": access}
        theirs = {"retriever": retriever, "collection": collection, "embedder": embedder}
        call = {"k": k, "budget": budget, "where": where, "time_range": time_range, "shorten": checked_shorten(shorten)}
        fields: dict[str, Any] = {**options, **theirs, **call, "document_prompt": document_prompt, "on_error": on_error}
        super().__init__(**fields, **langchain_options)
        checked_on_error(self.on_error)
        _template(self.document_prompt)
        self._source.check(Runnable, names_user=user is not LEFT_OUT or bool(libraries))
        if self._source.is_theirs and (scope is not None or access is not None):
            raise SettingsError("scope= and access= are for a memory, and don't limit your own documents.")
        self._owner = Owner(memory, user, Reach(scope, libraries, access=access), may_share=True, inherits=True)
        self._options({}, None)

    @property
    def _source(self) -> Source:
        return Source(self.retriever, self.collection, self.embedder)

    # LangChain doesn't hand a retriever its config, and the user is named there.
    def invoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:  # noqa: A002
        return super().invoke(input, config, run_config=ensure_config(config), **kwargs)

    async def ainvoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:  # noqa: A002
        return await super().ainvoke(input, config, run_config=ensure_config(config), **kwargs)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        config = patch_config(kwargs.pop("run_config", None), callbacks=run_manager.get_child())
        options, theirs = self._options(kwargs, config)
        found = None if self.retriever is None else self.retriever.invoke(query, config, **theirs)
        documents, events = self._search(query, found, options, config)
        send(events, config)
        return documents

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        config = patch_config(kwargs.pop("run_config", None), callbacks=run_manager.get_child())
        options, theirs = self._options(kwargs, config)
        found = None if self.retriever is None else await self.retriever.ainvoke(query, config, **theirs)
        documents, events = await in_thread(self._search, query, found, options, config)
        await asend(events, config)
        return documents

    def _options(self, given: dict[str, Any], config: RunnableConfig | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """This call's options, and the other arguments, which are the wrapped retriever's."""
        options = {name: given.get(name, getattr(self, name)) for name in _PER_CALL}
        theirs = {name: value for name, value in given.items() if name not in (*_PER_CALL, "verbose")}
        if theirs and self.retriever is None:  # A filter that was passed over would show what it was meant to hide.
            raise InputError(f"{next(iter(theirs))}= is not an option of a call. Use {', '.join(_PER_CALL)}.")
        options["where"] = _both(self._own_filter(config), given.get("where"))
        options["k"] = _arguments.whole("k", options["k"])
        options["budget"] = context_budget_of(options["budget"], self._owner.memory)
        if misfit := self._source.misfit(options["where"], options["time_range"]):
            raise InputError(misfit)
        if not self._source.is_theirs:
            Core(self._owner.memory).filter(options["where"], options["time_range"])
        return options, theirs

    def _own_filter(self, config: RunnableConfig | None) -> Any:
        if not callable(self.where):
            return self.where
        if config is None:
            return {}
        return given([Asked("where", "What where= returned", called(self.where, config))])[0].value

    def _search(
        self, query: str, found: Sequence[Document] | None, options: dict[str, Any], config: RunnableConfig
    ) -> tuple[list[Document], list[Event]]:
        guard = Guard(Core(self._owner.memory if self._source.is_theirs else self._owner.view(config)), self.on_error)
        retrieval = Documents(
            guard, options["budget"], options["k"], _template(self.document_prompt), shorten=self.shorten
        )
        kept = retrieval.search(
            self._source, query, found, options["where"], options["time_range"], tool_call_of(config)
        )
        return kept, [*fault_events(guard), retrieval_event(kept, guard.core.count, options["budget"])]


class BiomemCompressor(BaseDocumentCompressor):
    """Reranks any retriever's documents, and shortens them to fit one token budget together. Nothing is stored.

    The options are `BiomemRetriever`'s. Without `k`, the budget alone decides how many stay.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    memory: Any = Field(default=None, exclude=True)
    budget: Any = None
    k: Any = None
    shorten: Any = True
    document_prompt: Any = None

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        budget: int | None = None,
        k: int | None = None,
        document_prompt: str | Template = None,
        shorten: bool = True,
    ) -> None:
        super().__init__()
        self.shorten = checked_shorten(shorten)
        self.document_prompt = _template(document_prompt)
        self.k = None if k is None else _arguments.whole("k", k)
        self.memory = memory_or_default(memory)
        self.budget = context_budget_of(budget, self.memory)

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        guard = Guard(Core(self.memory), "raise")
        kept = Documents(guard, self.budget, self.k, self.document_prompt, shorten=self.shorten).rerank(
            query, list(documents)
        )
        send([retrieval_event(kept, guard.core.count, self.budget)], {"callbacks": callbacks})
        return kept

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        kept = await in_thread(self.compress_documents, documents, query)
        await asend([retrieval_event(kept, Core(self.memory).count, self.budget)], {"callbacks": callbacks})
        return kept


def _both(own: Any, given: Any) -> Any:
    """A call's filter can't lift the retriever's. Chroma takes "$document" apart from the rest."""
    if not own or not given or not isinstance(own, Mapping) or not isinstance(given, Mapping):
        return own if given is None or given == {} else given
    texts = [where["$document"] for where in (own, given) if "$document" in where]
    fields = [
        {key: {"$in": list(value)} if isinstance(value, list | tuple | set) and key not in ("$and", "$or") else value}
        for where in (own, given)
        for key, value in where.items()
        if key != "$document"
    ]
    return _all(fields) | ({"$document": _all(texts)} if texts else {})


def _all(filters: list[Any]) -> dict[str, Any]:
    return {"$and": filters} if filters[1:] else dict(*filters)


def _template(given: object) -> Template:
    template = PromptTemplate.from_template(given) if isinstance(given, str) else given
    if template is None or (isinstance(template, BasePromptTemplate) and "page_content" in template.input_variables):
        return template
    raise SettingsError(f"document_prompt={given!r:.60} won't work. Give a template that has {{page_content}} in it.")
