"""What all the views of one `Memory` share."""

from __future__ import annotations

import difflib
import inspect
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from biomem._errors import SettingsError, StoreError
from biomem._settings import Settings
from biomem.reading._features import Encoder
from biomem.store import _forks, _onnx
from biomem.store._arrays import Array
from biomem.store._chroma import ChromaIndex
from biomem.store._collections import log
from biomem.store._embedders import Embedder
from biomem.store._index import MemoryIndex
from biomem.store._ledger import Ledger, Space
from biomem.store._model_files import DEFAULT_MODEL
from biomem.store._tables import ERASED
from biomem.text._caches import cached_property
from biomem.text._tokens import CachedCounter, Counter, load_counter

_SCRUB_SECONDS = 0.2


class Engine:
    """One store's connections, model and caches."""

    def __init__(
        self,
        settings: Settings,
        *,
        path: Path,
        embedder: Any,
        token_counter: Counter | None,
        clock: Callable[[], datetime] | None,
        allow_rule: Callable[[str], object] | None = None,
        any_embedder: bool = False,
    ) -> None:
        for name, given in (("token_counter", token_counter), ("clock", clock), ("allow_rule", allow_rule)):
            if given is not None and not callable(given):
                raise SettingsError(f"{name}={given!r} won't work. Give a function.")
        if inspect.iscoroutinefunction(allow_rule):  # What it returns would always count as true.
            raise SettingsError("allow_rule= is async. Give a plain function from a sentence to True or False.")
        self._allow_rule = allow_rule and lru_cache(4096)(allow_rule)
        self.settings = settings
        self.path = path
        self.clock = clock or (lambda: datetime.now(UTC))
        self._token_counter, self._any_embedder = token_counter, any_embedder
        self.embedder = Embedder(settings.embedder if embedder is None else embedder, offline=settings.offline)
        self._warned: set[str] = set()
        self.ledger = Ledger(path, settings)
        try:
            if not any_embedder:
                self.embedder.bind(self.ledger)
        except BaseException:
            self.ledger.close()
            raise
        self.chroma = ChromaIndex(path, self.ledger, settings)
        self._start()
        _forks.watch(self)
        weakref.finalize(self, self.chroma.abandon)
        # At exit, other handlers may still be using the store.
        weakref.finalize(self, self.ledger.database.close).atexit = False

    def after_fork(self) -> None:
        """Another thread's lock would stay held for ever in the child."""
        self._start()

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._indexes: OrderedDict[tuple[Space, type], MemoryIndex] = OrderedDict()
        self._sizes: dict[tuple[Space, type], int] = {}
        self._bytes = 0
        remembered = self.settings.context_cache_enabled and self.settings.context_cache_memory_ttl
        cached = lru_cache(self.settings.context_cache_max_size if remembered else 0)
        self.embed = cached(self.embedder.query)

    @cached_property
    def count(self) -> Counter:
        """The configured token counter, which remembers what it has counted."""
        given = self._token_counter
        return CachedCounter(given or load_counter(self.settings.encoding, offline=self.settings.offline))

    def encoder(self, embedder: Embedder | None = None) -> Encoder | None:
        """MiniLM for the reader, beside any embedder but "none". None if the reader must go by words alone."""
        is_none = not embedder.enabled if embedder else self._is_wordy
        return self._states if self.settings.reader == "auto" and not is_none and self._has_model else None

    @property
    def _is_wordy(self) -> bool:
        return Embedder.recorded(self.ledger) == "none" if self._any_embedder else not self.embedder.enabled

    @cached_property
    def _has_model(self) -> bool:
        try:
            _onnx.load(DEFAULT_MODEL, offline=self.settings.offline)
        except SettingsError as error:
            if self.embedder.name == DEFAULT_MODEL:
                raise
            log.warning("Messages are read by their words alone, which misses more rules and facts. %s", error)
            return False
        return True

    def _states(self, sentences: Sequence[Sequence[str]]) -> list[tuple[Array, Array]]:
        return _onnx.load(DEFAULT_MODEL, offline=self.settings.offline).states(sentences)

    def index(self, space: Space, kind: type[MemoryIndex] = MemoryIndex) -> MemoryIndex:
        """A space's index, not yet refreshed. The least recently used ones leave when the cache is full."""
        with self._lock:
            if (key := (space, kind)) not in self._indexes:
                self._indexes[key] = kind(space, self.ledger, self._allow_rule, self.settings.mask_credentials)
            self._indexes.move_to_end(key)
            return self._indexes[key]

    def account(self, used: Sequence[MemoryIndex], reach: Container[Space]) -> None:
        """Note the sizes of the indexes that a call used. Those in its `reach` stay, or each call would load them."""
        sizes = {(index.space, type(index)): (index, index.nbytes) for index in used}
        with self._lock:
            for key, (index, size) in sizes.items():
                if self._indexes.get(key) is index:
                    self._bytes += size - self._sizes.get(key, 0)
                    self._sizes[key] = size
            while self._bytes > self.settings.cache_megabytes * 2**20:
                oldest = next((key for key in self._indexes if key not in sizes and key[0] not in reach), None)
                if oldest is None:
                    return
                del self._indexes[oldest]
                self._bytes -= self._sizes.pop(oldest, 0)

    def warn_of_empty(self, library: str) -> None:
        """Once for each name. It is no error, since the library may be filled later."""
        if library not in self._warned:
            self._warned.add(library)
            nearest = difflib.get_close_matches(library, self.ledger.names("library"), n=1, cutoff=0)
            advice = f"Did you mean {nearest[0]!r}?" if nearest else "The store has no library yet."
            log.warning("The library %r holds nothing. %s", library, advice)

    def convert(self, embedder: Embedder, generation: str) -> None:
        """Go on with the embedder that the store has just been converted to."""
        self.embedder = embedder
        self._start()
        self.ledger.generation = generation

    def scrub(self, *, thorough: bool = False) -> None:
        """Clear old rows out of SQLite's log, and if `thorough` out of its file. A failure undoes no write."""
        ledger = self.ledger
        if ledger.wrote and not self.settings.database_url:
            try:
                if thorough and ledger.setting(ERASED):
                    ledger.compact()
                else:
                    ledger.scrub(_SCRUB_SECONDS)
            except StoreError as error:
                log.warning("Forgotten text may stay in the store's files until the next close or purge. %s", error)

    def close(self) -> None:
        if self.ledger.closed:
            return
        with ExitStack() as stack:
            stack.callback(self._start)
            stack.callback(self.ledger.close)
            stack.callback(self.scrub, thorough=True)
            self.chroma.close()
