"""Sentence embeddings from an ONNX export, with no PyTorch."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biomem._errors import SettingsError
from biomem.store._model_files import DEFAULT_MODEL, Recipe, locate, read_recipe, refusal
from biomem.text._caches import Recently, cached_property
from biomem.text._pacing import paced

WINDOW_TOKENS = 256
# Larger batches are no faster on a CPU, and ONNX Runtime keeps their memory.
BATCH_TOKENS = 1024
# Starting a run costs about as much as this many tokens, so a batch has no more padding.
_RUN_TOKENS = 20
REMEMBERED = 8
_POOLED = "sentence_embedding"
# The final layer keeps a sentence's topic. Its mood, person and tense are clearer in the second and the fourth.
_MIDDLE = [f"/encoder/layer.{number}/output/LayerNorm/Add_1_output_0" for number in (1, 3)]

_loaded: dict[str, OnnxModel] = {}
_loading = threading.Lock()
# Destroying a session inherited through fork hangs, so a child keeps these alive and loads its own.
_inherited: list[OnnxModel] = []


def _after_fork() -> None:
    global _loading
    _loading = threading.Lock()
    for model in _loaded.values():
        model.abandon()
        _inherited.append(model)
    _loaded.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def load(name: str, *, offline: bool) -> OnnxModel:
    """The model in this folder or Hugging Face repository, loaded once in a process."""
    with _loading:
        if name not in _loaded:
            _loaded[name] = OnnxModel(name, offline)
        return _loaded[name]


def _outputs(names: Sequence[str]) -> bytes:
    """What to append to an ONNX file to make these nodes outputs. Protobuf merges it into the graph."""

    def field(tag: bytes, body: bytes) -> bytes:
        return tag + bytes([len(body)]) + body

    return b"".join(field(b"\x3a", field(b"\x62", field(b"\x0a", name.encode()))) for name in names)


class OnnxModel:
    """A transformer whose token vectors are pooled into one vector for a text."""

    def __init__(self, name: str, offline: bool) -> None:
        tokenizer_file, model_file = locate(name, offline)
        # Read at import. ONNX Runtime would otherwise start a thread that reports to Microsoft, and that also hangs a
        # forked child when it exits.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Threads that spin while they wait make every process many times slower once the cores are shared.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer: Any = Tokenizer.from_file(str(tokenizer_file))
            graph = model_file.read_bytes() + _outputs(_MIDDLE) if name == DEFAULT_MODEL else str(model_file)
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
            self._session._model_bytes = None  # It would keep a second copy of the weights.
        except Exception as error:  # Both libraries raise a bare Exception for a damaged file.
            raise SettingsError(
                f"Can't load the embedder in {tokenizer_file.parent}: {error}. Delete it and download it again."
            ) from error
        if hasattr(tokenizer, "compile"):  # tokenizers 1.x
            tokenizer.padding = tokenizer.truncation = None
            tokenizer = tokenizer.compile()
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._inputs = {node.name for node in self._session.get_inputs()}
        self._outputs = [node.name for node in self._session.get_outputs()]
        self._recent = Recently[tuple[int, ...], NDArray[np.float32]](REMEMBERED)
        """The last short texts' states. A message is read, embedded and asked, all in one pass."""
        self._name, self._folder, self._offline = name, tokenizer_file.parent, offline

    @cached_property
    def recipe(self) -> Recipe:
        """The model's own. Only a new store needs it, so an old one opens without the files that state it."""
        pooled = _POOLED in self._outputs
        if not pooled and self._outputs[0].endswith("logits"):
            raise refusal(self._name, "it gives logits, as a classifier or a language model does")
        return read_recipe(self._name, self._folder, pooled=pooled, offline=self._offline)

    def abandon(self) -> None:
        """Never free the session, even at exit: its threads stayed behind in the parent process."""
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))

    def __call__(
        self, texts: Sequence[str], recipe: Recipe | None = None, *, query: bool = False
    ) -> NDArray[np.float32]:
        """One vector for each text. A text longer than the window is the mean of its windows."""
        recipe = recipe or self.recipe
        prefix = recipe.query_prefix if query else recipe.text_prefix
        # Each window repeats the opening token, the prefix and the closing token.
        head = min(len(self._tokenizer.encode(prefix).ids) - 1, WINDOW_TOKENS // 2) if prefix else 1
        rows: list[tuple[int, list[int]]] = []
        for owner, text in paced(enumerate(texts)):
            ids = list(self._tokenizer.encode(prefix + text).ids)
            body, step = ids[head:-1], WINDOW_TOKENS - head - 1
            windows = [ids[:head] + body[i : i + step] + ids[-1:] for i in range(0, len(body), step)]
            rows += [(owner, window) for window in windows or [ids]]
        if len(rows) == 1 and self._name == DEFAULT_MODEL and recipe.pooling == "mean":
            final: NDArray[np.float32] = self._layers([rows[0][1]])[0].reshape(-1, len(_MIDDLE) + 1, 384)[:, -1]
            return np.asarray(final.sum(axis=0, keepdims=True))
        total: NDArray[np.float32] | None = None
        for numbers in paced(self._batches({i: len(ids) for i, (_, ids) in enumerate(rows)})):
            pooled = self._run([rows[i][1] for i in numbers], recipe)
            if total is None:
                total = np.zeros((len(texts), pooled.shape[1]), np.float32)
            for i, vector in zip(numbers, pooled, strict=True):
                total[rows[i][0]] += vector * len(rows[i][1])
        return np.zeros((0, 0), np.float32) if total is None else total

    def states(self, sentences: Sequence[Sequence[str]]) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        """For each sentence's words, the default model's three layers: their mean, and at the start of each word."""
        opening, closing = self._tokenizer.encode("").ids
        pieces = [[self._tokenizer.encode(word).ids[1:-1][:12] for word in words] for words in paced(sentences)]
        rows = [[opening, *[i for word in own for i in word][: WINDOW_TOKENS - 2], closing] for own in pieces]
        starts = [np.cumsum([1, *map(len, own)])[:-1] for own in pieces]
        return [
            (layers.mean(axis=0), layers[np.minimum(own, len(layers) - 1)])
            for layers, own in zip(self._layers(rows), starts, strict=True)
        ]

    def _layers(self, rows: list[list[int]]) -> list[NDArray[np.float32]]:
        keys = list(map(tuple, rows)) if len(rows) <= REMEMBERED else []
        found = {i: known for i, key in enumerate(keys) if (known := self._recent.get(key)) is not None}
        for numbers in paced(self._batches({i: len(row) for i, row in enumerate(rows) if i not in found})):
            outputs = self._session.run([*_MIDDLE, self._outputs[0]], self._feed([rows[i] for i in numbers])[0])
            found |= {i: own[: len(rows[i])] for i, own in zip(numbers, np.concatenate(outputs, 2), strict=True)}
        for i, key in enumerate(keys):
            self._recent[key] = found[i]
        return [found[i] for i in range(len(rows))]

    def _batches(self, lengths: dict[int, int]) -> Iterator[list[int]]:
        """The rows' numbers, in groups of a like length."""
        # A graph with no mask would read the padding.
        room, batch, padding = BATCH_TOKENS if "attention_mask" in self._inputs else 0, list[int](), 0
        for i in sorted(lengths, key=lambda i: -lengths[i]):
            longest = lengths[batch[0] if batch else i]
            padding += longest - lengths[i]
            if batch and (longest * (len(batch) + 1) > room or padding > _RUN_TOKENS):
                yield batch
                batch, padding = [], 0
            batch.append(i)
        if batch:
            yield batch

    def _feed(self, batch: list[list[int]]) -> tuple[dict[str, NDArray[np.int64]], NDArray[np.int64]]:
        """The graph's inputs, and the mask."""
        ids = np.zeros((len(batch), len(batch[0])), np.int64)
        mask = np.zeros_like(ids)
        for i, row in enumerate(batch):
            ids[i, : len(row)], mask[i, : len(row)] = row, 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        feed["position_ids"] = mask.cumsum(axis=1) - 1
        return {name: feed[name] for name in feed.keys() & self._inputs}, mask

    def _run(self, batch: list[list[int]], recipe: Recipe) -> NDArray[np.float32]:
        feed, mask = self._feed(batch)
        output = _POOLED if recipe.pooled and _POOLED in self._outputs else self._outputs[0]
        try:
            states: NDArray[np.float32] = self._session.run([output], feed)[0]
        except Exception as error:  # ONNX Runtime's errors share no base.
            raise refusal(self._name, f"its graph failed ({error})") from error
        if states.ndim == 2:
            return states
        if states.shape[:-1] != mask.shape:
            raise refusal(self._name, f"its output {output} has no vector for each text or token")
        if recipe.pooling in ("cls", "lasttoken"):
            return np.asarray(states[np.arange(len(mask)), 0 if recipe.pooling == "cls" else mask.sum(axis=1) - 1])
        if recipe.pooling == "max":
            return np.asarray(states.max(axis=1, where=mask[..., None] > 0, initial=-np.inf))
        weights = (mask / mask.sum(axis=1, keepdims=True)).astype(np.float32)
        pooled: NDArray[np.float32] = (weights[:, None, :] @ states)[:, 0]
        return pooled
