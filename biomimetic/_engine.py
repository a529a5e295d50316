"""What all the views of one `Memory` share, and what one view adds to it."""

from __future__ import annotations

import difflib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from biomem._mechanisms import Mechanisms
from biomem._settings import Settings
from biomem._time import When, instant, to_micros
from biomem.prompt._errors import SettingsError, StoreError
from biomem.prompt._tokens import CachedCounter, Counter, load_counter
from biomem.store import _forks
from biomem.store._chroma import ChromaIndex
from biomem.store._collections import log
from biomem.store._embedders import Embedder
from biomem.store._ledger import ERASED, Ledger, Space
from biomem.store._shelf import Shelf, StaleError

if TYPE_CHECKING:
    from biomem.compose._background import Section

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
        self._token_counter = token_counter
        self.embedder = Embedder(settings.embedder if embedder is None else embedder, offline=settings.offline)
        self.backgrounds: dict[Space | None, dict[str, Section]] = {}
        """Each user's sections, and under None those of every user."""
        self._warned: set[str] = set()
        self.ledger = Ledger(path, settings)
        try:
            if not any_embedder:
                self.embedder.bind(self.ledger)
        except BaseException:
            self.ledger.close()
            raise
        self.index = ChromaIndex(path, self.ledger, settings)
        self._start()
        _forks.watch(self)
        weakref.finalize(self, self.index.abandon)
        # At exit, other handlers may still be using the store.
        weakref.finalize(self, self.ledger.database.close).atexit = False

    def after_fork(self) -> None:
        """Another thread's lock would stay held for ever in the child."""
        self._start()

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._shelves: OrderedDict[Space, Shelf] = OrderedDict()
        self._sizes: dict[Space, int] = {}
        self._bytes = 0
        self.mechanisms = Mechanisms(self.settings, self.embedder, lambda: instant(self.clock(), UTC).timestamp())

    @cached_property
    def count(self) -> Counter:
        """The configured token counter, which remembers what it has counted."""
        given = self._token_counter
        return CachedCounter(given or load_counter(self.settings.encoding, offline=self.settings.offline))

    def shelf(self, space: Space) -> Shelf:
        """A space's shelf, not yet refreshed. The least recently used ones leave when the cache is full."""
        with self._lock:
            if space not in self._shelves:
                self._shelves[space] = Shelf(space, self.ledger)
            self._shelves.move_to_end(space)
            return self._shelves[space]

    def account(self, shelf: Shelf) -> None:
        """Note a shelf's size after it was used."""
        size = shelf.nbytes
        with self._lock:
            if self._shelves.get(shelf.space) is shelf:
                self._bytes += size - self._sizes.get(shelf.space, 0)
                self._sizes[shelf.space] = size
            while self._bytes > self.settings.cache_megabytes * 2**20 and len(self._shelves) > 1:
                self._bytes -= self._sizes.pop(self._shelves.popitem(last=False)[0], 0)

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
            self.index.close()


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

    def micros(self) -> int:
        return to_micros(self.now())

    def read(self, work: Callable[[Shelf], T]) -> T:
        """Run `work` on this memory's shelf, fresh and locked. It may run again if another process interferes."""
        return self._read((self.space,), lambda shelves: work(shelves[0]))

    def read_all(self, work: Callable[[list[Shelf]], T]) -> T:
        """As `read`, with the libraries' shelves after this memory's."""

        def checked(shelves: list[Shelf]) -> T:
            for shelf in shelves[1:]:
                if not shelf["live"].any():
                    self.engine.warn_of_empty(shelf.space.name)
            return work(shelves)

        return self._read((self.space, *self.libraries), checked)

    def _read(self, spaces: tuple[Space, ...], work: Callable[[list[Shelf]], T]) -> T:
        shelves = [self.engine.shelf(space) for space in spaces]
        with ExitStack() as stack:
            # One order of locking for all, so that two readers can't wait on each other.
            for shelf in sorted(shelves, key=lambda shelf: shelf.space):
                stack.enter_context(shelf.lock)
                stack.callback(self.engine.account, shelf)
            for _ in range(_STALE_TRIES):
                for shelf in shelves:
                    shelf.refresh()
                try:
                    return work(shelves)
                except StaleError:
                    continue
        raise StoreError("Other processes kept changing the records that this call was reading. Try again.")
