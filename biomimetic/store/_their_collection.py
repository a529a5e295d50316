"""Search a Chroma collection that the application already has. Nothing is written to it, or copied from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from biomem._errors import InputError, SettingsError, StoreError
from biomem.store._arrays import Array, normalised

_LEAST_CANDIDATES = 20
_CANDIDATES_PER_RESULT = 2


@dataclass(frozen=True, kw_only=True)
class Passage:
    id: str
    text: str
    metadata: dict[str, Any]


def unwrapped(store: Any, embedder: Any) -> tuple[Any, Any]:
    """The collection and the embedder of LangChain's `Chroma`, or of LlamaIndex's Chroma store or an index over it."""
    inner = getattr(store, "vector_store", store)
    if not hasattr(inner, "_collection"):
        return store, embedder
    own = (embedder, getattr(store, "embeddings", None), getattr(store, "_embed_model", None))
    found = next((each for each in own if each is not None), None)
    if found is None and not hasattr(store, "embeddings"):
        raise SettingsError(f"A {type(store).__name__} doesn't know its embedder. Give embedder=, or give the index.")
    return inner._collection, found


def check_collection(collection: object, embedder: object) -> None:
    """Raise a `SettingsError` unless the two can be given to `query_collection`."""
    collection, embedder = unwrapped(collection, embedder)
    if not (callable(getattr(collection, "query", None)) and callable(getattr(collection, "count", None))):
        raise SettingsError(
            f"collection is a {type(collection).__name__}. Give a Chroma vector store, or client.get_collection(name)."
        )
    known = hasattr(embedder, "embed_query") or hasattr(embedder, "get_query_embedding") or callable(embedder)
    if embedder is not None and not known:
        raise SettingsError(
            f"embedder={embedder!r:.60} won't work. Give the one that filled the collection: a LangChain, LlamaIndex "
            "or Chroma embedding, or a function from a list of texts to their vectors."
        )


def candidates_for(k: int) -> int:
    """How many passages to fetch, so that reranking them to `k` has a choice."""
    return max(_LEAST_CANDIDATES, _CANDIDATES_PER_RESULT * k)


def query_collection(
    collection: Any, query: str, *, limit: int, embedder: Any = None, where: Mapping[str, Any] | None = None
) -> tuple[list[Passage], Array | None]:
    """The nearest `limit` entries that have text, nearest first, and the query's vector followed by theirs.

    Without `embedder`, the collection's own embedding function is used. `where` is a Chroma filter, or a dict of field
    to value or to a list of allowed values. Its key "$document" holds Chroma's `where_document`.
    """
    from chromadb.errors import ChromaError, InvalidArgumentError

    if where is not None and not isinstance(where, Mapping):
        raise InputError(f"where must be a dict such as {{'topic': 'travel'}}, not {type(where).__name__}.")
    fields = dict(where or {})
    in_text = fields.pop("$document", None)
    if not limit or any(isinstance(value, list | tuple | set) and not value for value in fields.values()):
        return [], None
    collection, embedder = unwrapped(collection, embedder)
    vector = None if embedder is None else _vector(embedder, query)
    try:
        # Chroma has no public way to the vector that it makes of a query.
        vector = collection._embed(input=[query], is_query=True)[0] if vector is None else vector
        found = collection.query(
            query_embeddings=[vector],
            n_results=limit,
            where=_chroma_filter(fields),
            where_document=in_text,
            include=["documents", "metadatas", "embeddings"],
        )
    except (InvalidArgumentError, ValueError) as error:
        raise InputError(
            f"The collection refused the query: {error} Check where=, and give its own embedder as embedder=."
        ) from error
    except ChromaError as error:
        raise StoreError(f"The collection can't be searched: {error}") from error
    rows = zip(found["ids"][0], found["documents"][0], found["metadatas"][0], strict=True)
    passages = [Passage(id=key, text=text, metadata=dict(metadata or {})) for key, text, metadata in rows if text]
    vectors = np.array([vector, *compress(found["embeddings"][0], found["documents"][0])], np.float32)
    return passages, normalised(vectors)


def _vector(embedder: Any, query: str) -> list[float]:
    """Not normalised: the collection's distance may depend on the length."""
    if hasattr(embedder, "get_query_embedding"):
        vector = embedder.get_query_embedding(query)
    elif hasattr(embedder, "embed_documents"):
        vector = embedder.embed_query(query)
    else:  # Chroma's embedding functions take a list, also in their `embed_query`.
        vector = getattr(embedder, "embed_query", embedder)([query])[0]
    return [float(number) for number in vector]


def _chroma_filter(fields: dict[str, Any]) -> dict[str, Any] | None:
    """Chroma refuses an empty filter, two keys in one, and an `$and` of one clause."""
    clauses = [
        {key: {"$in": list(value)} if isinstance(value, list | tuple | set) and not key.startswith("$") else value}
        for key, value in fields.items()
    ]
    return {"$and": clauses} if len(clauses) > 1 else next(iter(clauses), None)
