"""One interface over every kind of embedder, and the check that a store is opened with its own."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biomem._errors import SettingsError, StoreError
from biomem.store import _onnx
from biomem.store._arrays import normalised
from biomem.store._ledger import Ledger
from biomem.store._model_files import Recipe, refusal
from biomem.text._pacing import waiting

Vectors = NDArray[np.float32]
BATCH_TEXTS = 512
_SAME_COSINE = 0.98
# A store that records no recipe was written with one of these. Its probe tells which.
_UNRECORDED = (Recipe("mean"), Recipe("cls"))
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
        self._offline = offline
        self._stored: dict[str, Any] | None = None
        self._recipe: Recipe | None = None
        self._named = isinstance(source, str | os.PathLike)
        if self._named:
            self.name = "none" if os.fspath(source).lower() == "none" else os.fspath(source)
            self._texts = self._run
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
            self._accept(stored)

    def adopt(self) -> str:
        """Become ready for a store that is being converted to this embedder. Returns what it should record."""
        self._accept(identity := self.identity())
        return identity

    @staticmethod
    def recorded(ledger: Ledger) -> str | None:
        """The name of a store's embedder, unless nothing was ever embedded."""
        stored = ledger.setting("embedder")
        return str(json.loads(stored)["name"]) if stored else None

    def ready(self) -> None:
        """Make sure that the store has recorded this embedder."""
        if (ledger := self._ledger) is not None:
            self._accept(ledger.setting("embedder") or ledger.settle("embedder", self.identity()))

    def identity(self) -> str:
        """What a store records of its embedder."""
        probes = _unit(self.name, self._texts(list(_PROBES)), len(_PROBES)) if self.enabled else np.zeros((2, 0))
        floor = float((probes @ probes.T)[np.triu_indices(len(probes), 1)].mean())
        if self._named and floor > 0.9999:
            raise refusal(self.name, "it gives every text the same vector")
        probe = [round(float(x), 4) for x in probes[0]]
        model = _onnx.load(self.name, offline=self._offline) if self._named and self.enabled else None
        recipe = {"recipe": model.recipe._asdict()} if model else {}
        return json.dumps({"name": self.name, "floor": round(min(floor, 0.95), 3), "probe": probe, **recipe})

    def _accept(self, stored: str) -> None:
        self._stored = theirs = json.loads(stored)
        if not self._named or not self.enabled:
            self._match(theirs, self._texts(list(_PROBES[:1])) if self.enabled else None)
        elif theirs["name"] != self.name or os.path.isdir(self.name):  # noqa: PTH112
            self._run([])  # A hub model of the same name is checked at first use, so opening a store needn't load it.
        self.dimensions, self.floor, self._ledger = len(theirs["probe"]), theirs["floor"], None

    def _match(self, theirs: dict[str, Any], *results: Any) -> int:
        """Which of these embeddings of the first probe is the store's."""
        probe = theirs["probe"]
        vectors = [np.zeros(0) if result is None else _unit(self.name, result, 1)[0] for result in results]
        cosines = [(ours @ probe if probe else 1) if len(ours) == len(probe) else 0 for ours in vectors]
        if max(cosines) < _SAME_COSINE:
            raise StoreError(
                f"This store was written with the embedder {theirs['name']!r}, and {self.name!r} gives other "
                "vectors. Open it with the first, as it was then, or convert it with `biomem reindex --embedder NAME` "
                "or `memory.admin.reindex(embedder=...)`."
            )
        return int(np.argmax(cosines))

    def _run(self, texts: list[str], *, query: bool = False) -> Vectors:
        """Run a named model as the store was written, whatever its files say by now."""
        model, theirs = _onnx.load(self.name, offline=self._offline), self._stored
        if self._recipe is None and theirs:
            recipes = [Recipe(**theirs["recipe"])] if "recipe" in theirs else _UNRECORDED
            self._recipe = recipes[self._match(theirs, *(model(_PROBES[:1], recipe) for recipe in recipes))]
        return model(texts, self._recipe, query=query)

    def texts(self, texts: Sequence[str]) -> Vectors:
        """A blank text gets zeros and no call, since hosted embedders refuse it."""
        self.ready()
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        worded = [i for i, text in enumerate(texts) if text.strip()] if self.enabled else []
        for start in range(0, len(worded), BATCH_TEXTS):
            part = worded[start : start + BATCH_TEXTS]
            with nullcontext() if self._named else waiting():
                vectors[part] = _unit(self.name, self._texts([texts[i] for i in part]), len(part), self.dimensions)
        if worded:
            self._last = (texts[0], vectors[0].copy()) if len(texts) == 1 else None
        return vectors

    def query(self, text: str) -> Vectors:
        self.ready()
        if not self.enabled or not text.strip():
            return np.zeros(self.dimensions, np.float32)
        recipe = self._recipe or Recipe()
        alike = self._query is None and recipe.query_prefix == recipe.text_prefix
        if alike and (last := self._last) is not None and last[0] == text:
            return last[1].copy()
        if self._named:
            result: Any = self._run([text], query=True)
        else:
            with waiting():
                result = [self._query(text)] if self._query else self._texts([text])
        vector: Vectors = _unit(self.name, result, 1, self.dimensions)[0]
        return vector


def _unit(name: str, result: Any, count: int, dimensions: int = 0) -> Vectors:
    advice = "It must return one vector of finite numbers for each text, all of one size."
    try:
        vectors = np.asarray(result, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"The embedder {name} returned no vectors ({error}). {advice}") from error
    size = dimensions or (vectors.shape[-1] if vectors.ndim else 0)
    if not size or vectors.shape != (count, size) or not np.isfinite(vectors).all():
        raise SettingsError(f"The embedder {name} gave shape {vectors.shape} for {count} texts. {advice}")
    return normalised(vectors)
