"""Sentence embeddings from an ONNX export, with no PyTorch."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biomem.prompt._errors import SettingsError

WINDOW_TOKENS = 256
# Larger batches are no faster on a CPU, and ONNX Runtime keeps their memory.
BATCH_TOKENS = 1024
_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_POOLING_FILE = "1_Pooling/config.json"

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
            _loaded[name] = OnnxModel(*_locate(name, offline))
        return _loaded[name]


def _locate(name: str, offline: bool) -> tuple[Path, Path]:
    """The tokenizer's file and the model's."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        models = [folder / file for file in _MODEL_FILES if (folder / file).is_file()]
        if not models or not (folder / "tokenizer.json").is_file():
            raise SettingsError(f"The embedder folder {folder} must hold tokenizer.json and model.onnx.")
        return folder / "tokenizer.json", models[0]
    return _fetch(name, "tokenizer.json", offline), _fetch(name, _MODEL_FILES[0], offline)


def _fetch(repository: str, file: str, offline: bool) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    advice = "Set BIOMEM_EMBEDDER to a folder with tokenizer.json and model.onnx, or to 'none' for words alone."
    try:
        # The cache comes first, so that only the first use touches the network.
        cached = try_to_load_from_cache(repository, file)
        if isinstance(cached, str) or not offline:
            return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except Exception as error:  # Its HTTP errors differ between versions and share no base.
        reason = str(error).strip().partition("\n")[0]
        raise SettingsError(
            f"Can't download {file} of the embedder {repository!r}: {reason} Check the name and the network. {advice}"
        ) from error
    raise SettingsError(f"The embedder {repository!r} isn't downloaded, and BIOMEM_OFFLINE forbids that. {advice}")


class OnnxModel:
    """A transformer whose token vectors are pooled into one vector for a text."""

    def __init__(self, tokenizer_file: Path, model_file: Path) -> None:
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
            self._session = onnxruntime.InferenceSession(str(model_file), options, providers=["CPUExecutionProvider"])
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
        pooling = tokenizer_file.parent / _POOLING_FILE
        self._first_token = pooling.is_file() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")

    def abandon(self) -> None:
        """Never free the session, even at exit: its threads stayed behind in the parent process."""
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One vector for each text. A text longer than the window is the mean of its windows."""
        rows: list[tuple[int, list[int]]] = []
        for owner, text in enumerate(texts):
            ids = list(self._tokenizer.encode(text).ids)
            body, step = ids[1:-1], WINDOW_TOKENS - 2
            rows += [(owner, ids[:1] + body[i : i + step] + ids[-1:]) for i in range(0, len(body) or 1, step)]
        rows.sort(key=lambda row: -len(row[1]))
        total: NDArray[np.float32] | None = None
        start = 0
        while start < len(rows):
            batch = rows[start : start + max(1, BATCH_TOKENS // len(rows[start][1]))]
            pooled = self._run([ids for _, ids in batch])
            if total is None:
                total = np.zeros((len(texts), pooled.shape[1]), np.float32)
            for (owner, ids), vector in zip(batch, pooled, strict=True):
                total[owner] += vector * len(ids)
            start += len(batch)
        return np.zeros((0, 0), np.float32) if total is None else total

    def _run(self, batch: list[list[int]]) -> NDArray[np.float32]:
        ids = np.zeros((len(batch), len(batch[0])), np.int64)
        mask = np.zeros_like(ids)
        for i, row in enumerate(batch):
            ids[i, : len(row)], mask[i, : len(row)] = row, 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states: NDArray[np.float32] = self._session.run(None, {k: v for k, v in feed.items() if k in self._inputs})[0]
        if states.ndim == 2:
            return states
        if self._first_token:
            return states[:, 0]
        weights = (mask / mask.sum(axis=1, keepdims=True)).astype(np.float32)
        pooled: NDArray[np.float32] = (weights[:, None, :] @ states)[:, 0]
        return pooled
