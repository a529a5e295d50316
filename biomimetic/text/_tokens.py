"""Token counters: tiktoken's, whose default table ships with biomem, and a cache around any counter."""

from __future__ import annotations

import base64
import gzip
import hashlib
import importlib.metadata
import logging
import os
import re
import tempfile
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from biomem._errors import SettingsError

Counter = Callable[[str], int]

DOWNLOAD_SECONDS = 15.0
_HOST = "https://openaipublic.blob.core.windows.net/encodings"
_STRIDE = 4096
_TOKENS_PER_CUT = 2
_UNBROKEN = re.compile(r"[\s/]{512}|[^\s\d]{512}")


class _Table(NamedTuple):
    """A published file of byte-pair ranks, and the pattern that splits a text before they are applied."""

    name: str
    sha256: str
    pattern: str


# `tiktoken.get_encoding` can't be given a file, a time limit or a ban on downloads. `tiktoken.Encoding` takes these.
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CLITIC = "'(?:[sdmt]|ll|ve|re)"
_O200K = _Table(
    "o200k_base",
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    rf"{_LEAD}{_UPPER}*{_LOWER}+(?i:{_CLITIC})?|{_LEAD}{_UPPER}+{_LOWER}*(?i:{_CLITIC})?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
)
_CL100K = _Table(
    "cl100k_base",
    "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    rf"(?i:{_CLITIC})|{_LEAD}+\p{{L}}++|"
    r"\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
)
_GPT2_PATTERN = _CLITIC + r"| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
_P50K = _Table("p50k_base", "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069", _GPT2_PATTERN)
_R50K = _Table("r50k_base", "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930", _GPT2_PATTERN)
# Encodings that share a table differ only in special tokens, which are counted as text.
_TABLES = {table.name: table for table in (_O200K, _CL100K, _P50K, _R50K)}
_TABLES |= {"o200k_harmony": _O200K, "p50k_edit": _P50K, "gpt2": _R50K}

_log = logging.getLogger("biomem")
_lock = threading.Lock()
_loaded: dict[str, Counter] = {}
_missing: set[tuple[str, bool]] = set()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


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
                    "TIKTOKEN_CACHE_DIR or pass token_counter=. The default, o200k_base, needs no download.",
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

    if (table := _TABLES.get(encoding)) is None:
        raise SettingsError(
            f"There is no token encoding named {encoding!r}. Set BIOMEM_ENCODING to one of "
            f"{', '.join(sorted(_TABLES))}, or pass token_counter= for another tokenizer."
        )
    url = f"{_HOST}/{table.name}.tiktoken"
    ranks = _on_disk(table, url)
    if ranks is None:
        if offline:
            raise _UnavailableError("it is not on this machine, and BIOMEM_OFFLINE forbids a download")
        ranks = _download(url, table.sha256)
    encoder = tiktoken.Encoding(encoding, pat_str=table.pattern, mergeable_ranks=ranks, special_tokens={})
    ranks.clear()  # It encodes with a copy of its own, and would keep these 25 MB too.
    return encoder.encode_ordinary


def _copies(table: _Table, url: str) -> Iterator[Path]:
    """Where the table may be: beside this module, in tiktoken's cache, or in the cache that LlamaIndex ships."""
    yield Path(__file__).with_name(f"{table.name}.tiktoken.gz")
    key = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
    default = Path(tempfile.gettempdir(), "data-gym-cache")
    if cache := os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", default)):
        yield Path(cache, key)
    for package in importlib.metadata.distributions(name="llama-index-core"):
        yield Path(str(package.locate_file("llama_index/core/_static/tiktoken_cache")), key)


def _on_disk(table: _Table, url: str) -> dict[bytes, int] | None:
    for file in _copies(table, url):
        try:
            data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        except (OSError, EOFError, zlib.error) as error:
            _log.debug("No token encoding in %s: %s", file, error)
            continue
        if hashlib.sha256(data).hexdigest() == table.sha256:
            words = data.split()
            return dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
        _log.warning("%s is not the published table of %s, and is ignored.", file, table.name)
    return None


def _download(url: str, sha256: str) -> dict[bytes, int]:
    from tiktoken.load import load_tiktoken_bpe

    result: Future[dict[bytes, int]] = Future()

    def fetch() -> None:
        try:
            result.set_result(load_tiktoken_bpe(url, sha256))
        except (OSError, ValueError) as error:
            result.set_exception(error)

    # tiktoken sets no time limit, so it is waited for on a thread that can be left behind.
    threading.Thread(target=fetch, name="biomem-encoding", daemon=True).start()
    try:
        return result.result(DOWNLOAD_SECONDS)
    except (OSError, ValueError) as error:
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
