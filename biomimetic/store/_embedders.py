"""One interface over every kind of embedder, and the check that a store is opened with its own."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biomem.prompt._errors import SettingsError, StoreError
from biomem.store import _onnx
from biomem.store._ledger import Ledger

Vectors = NDArray[np.float32]
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH_TEXTS = 512
# Their vectors tell one embedder from another, and show how alike it finds unrelated texts. Stores keep them.
_PROBES = (
    "The ferry leaves the harbour at dawn.",
    "Please rename that variable before merging.",
    "My aunt bakes rye bread on Sundays.",
    "Interest rates rose for a third quarter.",
    "Which guitar strings last the longest?",
    "A sprained ankle needs ice and rest.",
)


class Embedder:
    """Unit vectors from a model's name or folder, a callable, or a LangChain or LlamaIndex embedding.

    With "none", vectors have no dimensions and recall goes by words alone.
    """

    def __init__(self, source: Any, *, offline: bool) -> None:
        self.dimensions = 0
        self.floor = 0.0
        """The cosine of unrelated texts."""
        self._ledger: Ledger | None = None
        self._last: tuple[str, Vectors] | None = None
        """The text that was stored last. A turn asks its question next, and needn't embed it twice."""
        self._query: Callable[[str], Any] | None = None
        self._texts: Callable[[list[str]], Any]
        self._named = isinstance(source, str | os.PathLike)
        if self._named:
            self.name = "none" if os.fspath(source).lower() == "none" else os.fspath(source)
            self._texts = lambda texts: _onnx.load(self.name, offline=offline)(texts)
            return
        self.name = getattr(source, "__qualname__", type(source).__qualname__)
        if hasattr(source, "embed_documents"):
            self._texts, self._query = source.embed_documents, source.embed_query
        elif hasattr(source, "get_text_embedding_batch"):
            self._texts, self._query = source.get_text_embedding_batch, source.get_query_embedding
        elif callable(source):
            self._texts = source
        else:
            raise SettingsError(
                f"embedder={source!r} won't work. Give a model's name or folder, 'none', a function from a list of "
                "texts to their vectors, or a LangChain or LlamaIndex embedding."
            )

    @property
    def enabled(self) -> bool:
        return not (self._named and self.name == "none")

    def bind(self, ledger: Ledger) -> None:
        """Refuse a store that another embedder wrote. A new store takes this one at its first use."""
        self._ledger = ledger
        if stored := ledger.setting("embedder"):
            self._accept(stored, None)

    def adopt(self) -> str:
        """Become ready for a store that is being converted to this embedder. Returns what it should record."""
        self._accept(identity := self.identity(), identity)
        return identity

    @staticmethod
    def recorded(ledger: Ledger) -> str | None:
        """The name of a store's embedder, unless nothing was ever embedded."""
        stored = ledger.setting("embedder")
        return str(json.loads(stored)["name"]) if stored else None

    def ready(self) -> None:
        """Make sure that the store has recorded this embedder."""
        if (ledger := self._ledger) is not None:
            identity = self.identity()
            self._accept(ledger.setting("embedder") or ledger.settle("embedder", identity), identity)

    def identity(self) -> str:
        """What a store records of its embedder."""
        probes = self._unit(self._texts(list(_PROBES)), len(_PROBES)) if self.enabled else np.zeros((2, 0))
        floor = (probes @ probes.T)[np.triu_indices(len(probes), 1)].mean()
        probe = [round(float(x), 4) for x in probes[0]]
        return json.dumps({"name": self.name, "floor": round(min(float(floor), 0.95), 3), "probe": probe})

    def _accept(self, stored: str, identity: str | None) -> None:
        theirs = json.loads(stored)
        # A hub model's name identifies it, which saves loading the model to open a store.
        if not (self._named and theirs["name"] == self.name and not os.path.isdir(self.name)):  # noqa: PTH112
            ours = json.loads(identity or self.identity())["probe"]
            if len(ours) != len(theirs["probe"]) or (ours and np.dot(ours, theirs["probe"]) < 0.98):
                raise StoreError(
                    f"This store was written with the embedder {theirs['name']!r}, and {self.name!r} gives other "
                    "vectors. Open it with the first, or convert it with `biomem reindex --embedder NAME` or "
                    "`memory.admin.reindex(embedder=...)`."
                )
        self.dimensions, self.floor, self._ledger = len(theirs["probe"]), theirs["floor"], None

    def texts(self, texts: Sequence[str]) -> Vectors:
        self.ready()
        if not texts or not self.enabled:
            return np.zeros((len(texts), self.dimensions), np.float32)
        parts = [list(texts[i : i + BATCH_TEXTS]) for i in range(0, len(texts), BATCH_TEXTS)]
        vectors = np.concatenate([self._unit(self._texts(part), len(part)) for part in parts])
        self._last = (texts[0], vectors[0].copy()) if len(texts) == 1 else None
        return vectors

    def query(self, text: str) -> Vectors:
        self.ready()
        if self._query is None and (last := self._last) is not None and last[0] == text:
            return last[1].copy()
        if not self.enabled:
            return np.zeros(0, np.float32)
        vector: Vectors = self._unit(self._texts([text]) if self._query is None else [self._query(text)], 1)[0]
        return vector

    def _unit(self, result: Any, count: int) -> Vectors:
        advice = "It must return one vector of finite numbers for each text, all of one size."
        try:
            vectors = np.asarray(result, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise SettingsError(f"The embedder {self.name} returned no vectors ({error}). {advice}") from error
        size = self.dimensions or (vectors.shape[-1] if vectors.ndim else 0)
        if not size or vectors.shape != (count, size) or not np.isfinite(vectors).all():
            raise SettingsError(f"The embedder {self.name} gave shape {vectors.shape} for {count} texts. {advice}")
        unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit
