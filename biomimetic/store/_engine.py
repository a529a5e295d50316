"""What all the views of one `Memory` share, and what one view adds to it."""

from __future__ import annotations

import difflib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from biomem._errors import SettingsError, StoreError
from biomem._results import Record
from biomem._settings import Settings
from biomem.reading._features import Encoder
from biomem.store import _forks, _onnx
from biomem.store._arrays import Array
from biomem.store._chroma import ChromaIndex
from biomem.store._collections import log
from biomem.store._embedders import Embedder
from biomem.store._index import MemoryIndex, StaleError, held, record_of
from biomem.store._ledger import Ledger, Space
from biomem.store._model_files import DEFAULT_MODEL
from biomem.store._tables import ERASED
from biomem.text._time import When, instant, to_micros
from biomem.text._tokens import CachedCounter, Counter, load_counter

T = TypeVar("T")
_STALE_TRIES = 20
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
        any_embedder: bool = False,
    ) -> None:
        for name, given in (("token_counter", token_counter), ("clock", clock)):
            if given is not None and not callable(given):
                raise SettingsError(f"{name}={given!r} won't work. Give a function.")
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
        self._indexes: OrderedDict[Space, MemoryIndex] = OrderedDict()
        self._sizes: dict[Space, int] = {}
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

    def index(self, space: Space) -> MemoryIndex:
        """A space's index, not yet refreshed. The least recently used ones leave when the cache is full."""
        with self._lock:
            if space not in self._indexes:
                self._indexes[space] = MemoryIndex(space, self.ledger)
            self._indexes.move_to_end(space)
            return self._indexes[space]

    def account(self, index: MemoryIndex) -> None:
        """Note an index's size after it was used."""
        size = index.nbytes
        with self._lock:
            if self._indexes.get(index.space) is index:
                self._bytes += size - self._sizes.get(index.space, 0)
                self._sizes[index.space] = size
            while self._bytes > self.settings.cache_megabytes * 2**20 and len(self._indexes) > 1:
                self._bytes -= self._sizes.pop(self._indexes.popitem(last=False)[0], 0)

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


@dataclass(frozen=True)
class View:
    """Whose memory a call is about, which libraries it may read, and in which time zone."""

    engine: Engine
    space: Space
    zone: tzinfo
    libraries: tuple[Space, ...] = ()

    def now(self, given: When | None = None) -> datetime:
        moment = (
            instant(self.engine.clock(), self.zone, "clock()") if given is None else instant(given, self.zone, "now")
        )
        return moment.astimezone(self.zone)

    def number(self) -> int:
        """This memory's number in the ledger, or 0 if nothing was ever written to it."""
        return self.engine.ledger.revision(self.space)[0]

    def micros(self) -> int:
        return to_micros(self.now())

    def read(self, work: Callable[[MemoryIndex], T]) -> T:
        """Run `work` on this memory's index, fresh and locked. It may run again if another process interferes."""
        return self._read((self.space,), lambda indexes: work(indexes[0]))

    def read_all(self, work: Callable[[list[MemoryIndex]], T]) -> T:
        """As `read`, with the libraries' indexes after this memory's."""

        def checked(indexes: list[MemoryIndex]) -> T:
            for index in indexes[1:]:
                if not index.rows.live.any():
                    self.engine.warn_of_empty(index.space.name)
            return work(indexes)

        return self._read((self.space, *self.libraries), checked)

    def _read(self, spaces: tuple[Space, ...], work: Callable[[list[MemoryIndex]], T]) -> T:
        indexes = [self.engine.index(space) for space in spaces]
        with ExitStack() as stack:
            # One order of locking for all, so that two readers can't wait on each other.
            for index in sorted(indexes, key=lambda index: index.space):
                stack.enter_context(index.lock)
                stack.callback(self.engine.account, index)
            for _ in range(_STALE_TRIES):
                for index in indexes:
                    index.refresh()
                try:
                    return work(indexes)
                except StaleError:
                    continue
        raise StoreError("Other processes kept changing the records that this call was reading. Try again.")


def by_ids(view: View, ids: list[str | None]) -> list[Record]:
    """This memory's records with these ids, without those that are forgotten."""
    return view.read(lambda s: records_of(view, s, [row for i in ids if i and (row := held(s, i)) is not None]))


def records_of(view: View, index: MemoryIndex, rows: list[int]) -> list[Record]:
    return [record_of(content, view.zone) for content in index.contents(rows)]
