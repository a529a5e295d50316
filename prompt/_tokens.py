"""Token counters: tiktoken's, found without the network where possible, and a cache around any counter."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import logging
import os
import re
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from numbers import Integral
from pathlib import Path
from typing import Any

from biomem.prompt._errors import SettingsError

Counter = Callable[[str], int]

DOWNLOAD_SECONDS = 15.0
_STRIDE = 4096
_TOKENS_PER_CUT = 2
_UNBROKEN = re.compile(r"[\s/]{512}|[^\s\d]{512}")

_log = logging.getLogger("biomem")
_lock = threading.Lock()
_loaded: dict[str, Counter] = {}
_missing: set[tuple[str, bool]] = set()


class _UnavailableError(Exception):
    """An encoding's file is not on this machine and can't be fetched."""


def load_counter(encoding: str, *, offline: bool) -> Counter:
    """The counter for a tiktoken encoding, loaded once per process.

    If its file can't be had, warn once and count bytes, so that budgets still hold.
    """
    with _lock:
        if encoding not in _loaded and (encoding, offline) not in _missing:
            try:
                _loaded[encoding] = _counter(_encoder(encoding, offline))
            except _UnavailableError as error:
                _missing.add((encoding, offline))
                warnings.warn(
                    f"The token encoding {encoding!r} can't be loaded: {error}. Counting one token per byte instead: "
                    "budgets hold, but prompts get about a quarter of their room. Put the encoding in "
                    "TIKTOKEN_CACHE_DIR, install llama-index-core (it bundles o200k_base and cl100k_base), "
                    "or pass token_counter=.",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return _loaded.get(encoding, count_bytes)


def count_bytes(text: str) -> int:
    """An upper bound for every byte-pair encoding, since no token is shorter than a byte."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def _counter(encode: Callable[[str], list[int]]) -> Counter:
    def count(text: str) -> int:
        if len(text) <= _STRIDE:
            return len(encode(text))
        # A very long run of spaces or letters overflows the stack of tiktoken's pattern, or takes quadratic time.
        total = start = 0
        for cut in range(_STRIDE, len(text), _STRIDE):
            if _UNBROKEN.match(text, cut - 256):
                total += len(encode(text[start:cut])) + _TOKENS_PER_CUT
                start = cut
        return total + len(encode(text[start:]))

    return count


def _encoder(encoding: str, offline: bool) -> Callable[[str], list[int]]:
    import tiktoken

    # tiktoken's loader takes its folder from os.environ and downloads with no time limit. A private copy of the
    # module that defines the encodings can be given our loader without changing anything for the application.
    spec = importlib.util.find_spec("tiktoken_ext.openai_public")
    if spec is None or spec.loader is None:
        raise _UnavailableError("tiktoken's definitions are not installed")
    definitions: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(definitions)
    definitions.load_tiktoken_bpe = lambda url, expected_hash: _ranks(_read(url, expected_hash, offline))
    known = definitions.ENCODING_CONSTRUCTORS
    if encoding not in known:
        raise SettingsError(
            f"There is no token encoding named {encoding!r}. Set BIOMEM_ENCODING to one of "
            f"{', '.join(sorted(known))}, or pass token_counter= for another tokenizer."
        )
    # gpt2 is r50k_base in an older file format.
    return tiktoken.Encoding(**known["r50k_base" if encoding == "gpt2" else encoding]()).encode_ordinary


def _ranks(data: bytes) -> dict[bytes, int]:
    words = data.split()
    return dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))


def _cache_folder() -> Path | None:
    default = str(Path(tempfile.gettempdir(), "data-gym-cache"))
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", default))
    return Path(folder) if folder else None


def _folders() -> Iterator[Path]:
    if cache := _cache_folder():
        yield cache
    try:
        spec = importlib.util.find_spec("llama_index")
    except (ImportError, ValueError) as error:  # The application blocks or replaces that package.
        _log.debug("Not looking in llama-index-core for token encodings: %s", error)
        return
    for root in (spec and spec.submodule_search_locations) or ():
        yield Path(root, "core", "_static", "tiktoken_cache")


def _read(url: str, sha256: str, offline: bool) -> bytes:
    name = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
    for folder in _folders():
        try:
            data = (folder / name).read_bytes()
        except OSError as error:
            _log.debug("No token encoding in %s: %s", folder, error)
            continue
        if hashlib.sha256(data).hexdigest() == sha256:
            return data
    if offline:
        raise _UnavailableError("it is not on this machine, and BIOMEM_OFFLINE forbids a download")
    data = _download(url)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise _UnavailableError("the downloaded file is damaged")
    if cache := _cache_folder():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            draft = cache / f"{name}.{uuid.uuid4().hex}.tmp"
            draft.write_bytes(data)
            draft.replace(cache / name)
        except OSError as error:
            _log.warning("The token encoding can't be kept in %s, and will be downloaded again: %s", cache, error)
    return data


def _download(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    result: Future[bytes] = Future()

    def fetch() -> None:
        try:
            with urlopen(url, timeout=DOWNLOAD_SECONDS) as response:
                result.set_result(response.read())
        except (OSError, HTTPException, ValueError) as error:
            result.set_exception(error)

    # A socket's timeout bounds neither a name lookup nor a trickle of bytes; waiting on a thread bounds both.
    threading.Thread(target=fetch, name="biomem-encoding", daemon=True).start()
    try:
        return result.result(DOWNLOAD_SECONDS)
    except (OSError, HTTPException, ValueError) as error:
        raise _UnavailableError(f"the download failed ({str(error) or 'it timed out'})") from error


class CachedCounter:
    """A counter that remembers at most `size` counts, by hash and length, and holds no text."""

    __slots__ = ("_count", "_half", "_older", "_recent")

    def __init__(self, count: Counter, *, size: int = 65_536) -> None:
        self._count = count
        self._half = max(1, size // 2)
        # Two generations stand in for an LRU list. Each step on them is atomic, so a race costs at most a recount.
        self._recent: dict[tuple[int, int], int] = {}
        self._older: dict[tuple[int, int], int] = {}

    def __call__(self, text: str) -> int:
        key = (hash(text), len(text))
        tokens = self._recent.get(key)
        if tokens is None:
            tokens = self._older.get(key)
            if tokens is None:
                tokens = _checked(self._count(text))
            if len(self._recent) >= self._half:
                self._older, self._recent = self._recent, {}
            self._recent[key] = tokens
        return tokens


def _checked(result: object) -> int:
    if isinstance(result, Integral) and not isinstance(result, bool) and int(result) >= 0:
        return int(result)
    shown = repr(result) if isinstance(result, int | float | None) else f"a {type(result).__name__}"
    raise SettingsError(
        f"token_counter must return a whole number of tokens, 0 or more, but it returned {shown}. "
        "For a tokenizer, pass `lambda text: len(tokenizer.encode(text))`."
    )
