"""Retrieval for both frameworks: the checks of a retriever's options, and texts that fit one budget."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from biomem import _arguments
from biomem._errors import SettingsError
from biomem._memory import TimeRange, Where
from biomem._results import Citation, Item, Level, Record
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._provenance import note_recalled
from biomem.compose._request import Wanted
from biomem.prompt._transcript import label
from biomem.store._arrays import Array
from biomem.store._their_collection import Passage, candidates_for, check_collection, query_collection

__all__ = ["Passage", "Retrieval", "Source", "checked_shorten", "cited", "speaker_of"]
D = TypeVar("D")


class Source(NamedTuple):
    """The application's own retriever or Chroma collection. With neither, a memory is searched."""

    retriever: object = None
    collection: object = None
    embedder: object = None

    @property
    def is_theirs(self) -> bool:
        return self.retriever is not None or self.collection is not None

    def check(self, retriever_type: type, *, names_user: bool) -> None:
        if self.retriever is not None and self.collection is not None:
            raise SettingsError("Give retriever= or collection=, not both.")
        if self.retriever is not None and not isinstance(self.retriever, retriever_type):
            raise SettingsError(f"retriever is a {type(self.retriever).__name__}. Give what as_retriever() returns.")
        if self.collection is not None:
            check_collection(self.collection, self.embedder)
        elif self.embedder is not None:
            raise SettingsError("embedder= is for collection=. Give a memory its embedder with Memory(embedder=...).")
        if self.is_theirs and names_user:
            raise SettingsError("user=, session= and libraries= don't filter your own documents. Use their filters.")

    def misfit(self, where: Where, time_range: TimeRange) -> str | None:
        """Why these filters can't apply. One that was passed over would show what it was meant to hide."""
        if self.retriever is not None and where is not None:
            return "where= doesn't filter your own retriever. Give it its own filter."
        if self.is_theirs and time_range is not None:
            return "time_range= is for a memory, and doesn't filter your own documents. Filter by their metadata."
        return None


class Retrieval(ABC, Generic[D]):
    """One call's retrieval of at most `k` of a framework's documents, which fit `budget` when joined by blank lines."""

    def __init__(self, guard: Guard, budget: int, k: int | None, *, shorten: bool) -> None:
        self.guard, self.core, self.budget, self.k, self._shorten = guard, guard.core, budget, k, shorten

    @abstractmethod
    def of_item(self, item: Item, own_id: str) -> D: ...

    @abstractmethod
    def of_passage(self, passage: Passage) -> D: ...

    @abstractmethod
    def content(self, document: D) -> tuple[object, str]:
        """Its title, if it has one, and its text."""

    @abstractmethod
    def with_text(self, document: D, text: str) -> D:
        """A copy, with its id and metadata."""

    @abstractmethod
    def scored(self, document: D, score: float, level: Level) -> D: ...

    @abstractmethod
    def printed(self, document: D) -> str:
        """As the model will see it."""

    def search(
        self,
        source: Source,
        query: str,
        found: Sequence[D] | None,
        where: Where,
        time_range: TimeRange,
        call: str | None,
    ) -> list[D]:
        """`found` is what the application's retriever gave. `call` is the tool call that is searching, if one is."""
        query = _arguments.query(query)
        if source.collection is not None:
            limit = candidates_for(self.k or 0)
            ask = partial(
                query_collection, source.collection, query, limit=limit, embedder=source.embedder, where=where
            )
            nothing: tuple[list[Passage], Array | None] = [], None
            passages, vectors = self.guard.attempt(ask, lambda: nothing)
            return self._reranked(query, list(map(self.of_passage, passages)), self.budget, vectors)
        if found is not None:
            return self.rerank(query, found)

        def recall() -> list[D]:
            wanted = Wanted(self.budget, self.k, lambda item: self.printed(self.of_item(item, "")), self._shorten)
            documents, seen = [], Counter[str]()
            for item in self.core.retrieve(query, wanted, self.core.filter(where, time_range)):
                seen[record_id := item.record.id] += 1
                # The frameworks drop a result whose id they have seen.
                own_id = record_id if seen[record_id] == 1 else f"{record_id}#{seen[record_id]}"
                documents.append(self.scored(self.of_item(item, own_id), item.score, item.level))
            return documents

        documents: list[D] = self.guard.attempt(recall, list, caught_up=True)
        if call:
            note_recalled(call, [self.content(document)[1] for document in documents])
        return documents

    def rerank(self, query: str, documents: Sequence[D], budget: int | None = None) -> list[D]:
        """Shortened copies, best first. In an outage, those that fit whole."""
        return self._reranked(_arguments.query(query), documents, self.budget if budget is None else budget, None)

    def _reranked(self, query: str, documents: Sequence[D], room: int, vectors: Array | None) -> list[D]:
        contents = map(self.content, documents)
        passages = [(title if isinstance(title, str) and title.strip() else None, text) for title, text in contents]

        def shortened(item: Item) -> D:
            return self.with_text(documents[int(item.record.id)], item.text)

        def compress() -> list[D]:
            wanted = Wanted(room, self.k, lambda item: self.printed(shortened(item)), self._shorten)
            items = self.core.compress(query, passages, wanted, vectors)
            return [self.scored(shortened(item), item.score, item.level) for item in items]

        return self.guard.attempt(compress, lambda: self.leading(documents, room))

    def leading(self, documents: Sequence[D], budget: int) -> list[D]:
        """Those that fit whole, in their order."""
        kept: list[D] = []
        for document in documents:
            if len(kept) != self.k and self.tokens([*kept, document]) <= budget:
                kept.append(document)
        return kept

    def tokens(self, documents: Sequence[D]) -> int:
        return self.core.count("\n\n".join(map(self.printed, documents)))


def speaker_of(record: Record) -> str:
    speaker = f"{record.role} ({label(record.name)})" if record.name else record.role
    return speaker + " (written by an agent)" * (record.metadata.get("origin") == "agent")


def cited(item: Item) -> dict[str, str]:
    """A result's metadata about where it is from. It is empty text for what isn't a document."""
    citation = item.citation or Citation(source="")
    own = {"citation": str(citation), "section": " > ".join(citation.section), "location": citation.location}
    return {**{f"biomem_{key}": value for key, value in own.items()}, "biomem_record": item.record.id}


def checked_shorten(shorten: object) -> bool:
    if not isinstance(shorten, bool):
        raise SettingsError(f"shorten={shorten!r:.60} won't work. Give True or False.")
    return shorten
