"""Chroma as an index of the ledger. It holds vectors under numbers, and no text; recall never depends on it.

A thread feeds it, so that no write waits for it. `search` gives None wherever a scan must do, or does better.
"""

from __future__ import annotations

import math
import queue
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock, Timeout

from biomem._errors import StoreError
from biomem.store import _forks, _rekeying
from biomem.store._arrays import Array
from biomem.store._chroma_embedded import EmbeddedChroma
from biomem.store._chroma_host import FOLDER, LOCK, SEAL, read_seal
from biomem.store._chroma_sync import ChromaSync, current_label
from biomem.store._collections import BusyError, ChromaError, Collections, log
from biomem.store._index import MemoryIndex
from biomem.store._ledger import Ledger

if TYPE_CHECKING:
    from biomem._settings import Settings

INTERVAL_SECONDS = 10.0
"""Changes wait this long, so that a short-lived process doesn't start Chroma for them."""
MAX_UNFED = 2048
"""A search also scores the rows that Chroma hasn't been given. With more than this, a scan is quicker."""
_RETRY_SECONDS, _DOUBLINGS = 1.0, 8
_POLL_SECONDS, _CLOSING_SECONDS = 0.05, 3.0


@dataclass
class Report:
    vectors: int | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class ChromaIndex:
    def __init__(self, folder: Path, ledger: Ledger, settings: Settings) -> None:
        self._folder, self._ledger, self._settings = folder, ledger, settings
        self._shared = settings.chroma_url is not None
        self._closing = self._closed = False
        self.after_fork()
        _forks.watch(self)

    @property
    def _mode(self) -> str:
        """Chroma can't encrypt its files, so an encrypted store never starts it."""
        return "scan" if self._ledger.key else self._settings.search

    def after_fork(self) -> None:
        """A forked child starts with nothing of its parent's Chroma."""
        self._working = threading.Lock()  # Held while Chroma is opened, fed or closed.
        self._noting = threading.Lock()
        self._wake = queue.SimpleQueue[None]()  # Unlike an event, it is safe in a finalizer.
        self._thread: threading.Thread | None = None
        self._sync: ChromaSync | None = None
        self._wanted: set[int] = set()
        """The spaces to look at in the next sweep."""
        self._searched: set[int] = set()
        """Those of them whose collections should be loaded."""
        self._behind = False
        self._broken: tuple[ChromaSync, ChromaError] | None = None
        self._failures, self._retry_at = 0, 0.0

    def feed(self, index: MemoryIndex) -> None:
        """Note that an index's records changed. Embedded Chroma takes 100 MB, so it waits until it could be asked."""
        # Once it has files, they may hold a vector that is to be forgotten.
        is_used = self._shared or self._mode == "chroma" or not index.vectors.small or (self._folder / FOLDER).exists()
        if is_used and self._mode != "scan" and index.vectors.dimensions:
            self._want(index.number)

    def _want(self, space: int, *, searched: bool = False, now: bool = False) -> None:
        with self._noting:
            self._wanted.add(space)
            if searched:
                self._searched.add(space)
        self._keep_working()
        if now and self._wake.empty():
            self._wake.put(None)

    def _keep_working(self) -> None:
        with self._noting:
            if self._thread is None and not self._closing:
                thread = threading.Thread(target=self._work, name="biomem-chroma", daemon=True)
                # It can't start once the interpreter is ending. The write stands, and the next process feeds it.
                with suppress(RuntimeError):
                    thread.start()
                    self._thread = thread

    def search(self, index: MemoryIndex, vector: Array, allowed: Array, count: int) -> Array | None:
        """The allowed rows near the vector, with those not yet fed."""
        forced = self._mode == "chroma"
        if not index.number or not (forced or (self._mode == "auto" and not index.vectors.small)):
            return None
        # Chroma's filters are slow, and its nearest rows may all be ones that this filter rejects.
        if 2 * np.count_nonzero(allowed) < np.count_nonzero(index.rows.live):
            return None
        if (ready := self._ready(index)) is None:
            held = self._sync
            self._want(index.number, searched=True, now=held is not None and index.number in held.fed)
            if not (forced and self._attempt(lambda: True, patient=self._shared) and (ready := self._ready(index))):
                return None
        sync, unfed = ready
        try:
            names = sync.chroma.nearest(sync.name(index.number), vector, count, wait=forced)
        except BusyError:
            return None
        except ChromaError as error:
            self._broken = sync, error
            self._warn(error)
            self._want(index.number, searched=True, now=True)
            return None
        found = np.array([index.by_seq.get(int(name.partition(":")[0]), -1) for name in names], np.int64)
        rows = np.concatenate((found[found >= 0], unfed))
        nearest: Array = rows[allowed[rows]]
        if len(unfed):  # Another process may have written them.
            self._want(index.number)
        return nearest

    def _ready(self, index: MemoryIndex) -> tuple[ChromaSync, Array] | None:
        """Chroma and the rows that it lacks, if it can answer for this index at once."""
        sync = self._sync
        if sync is None or self._broken or index.number not in sync.loaded:
            return None
        if (progress := sync.fed.get(index.number)) is None:
            return None
        if (progress.latest, progress.stamp) != (index.revision, index.stamp) and not progress.fits(
            self._ledger, index.number
        ):
            return None
        unfed = np.flatnonzero(index.rows.written > progress.complete)
        return (sync, unfed) if len(unfed) <= MAX_UNFED else None

    def _work(self) -> None:
        wake = self._wake
        while not self._closing:
            pause = self._retry_at - time.monotonic() if self._failures else INTERVAL_SECONDS
            with suppress(queue.Empty):
                wake.get(timeout=min(max(pause, _POLL_SECONDS), INTERVAL_SECONDS))
            # The holder of embedded Chroma also feeds what the other processes write.
            holding = self._sync is not None and not self._shared
            if not self._closing and (self._wanted or self._behind or holding):
                self._attempt(lambda: not self._closing)
        if self._thread is None:
            with self._working:
                self._release()

    def _attempt(self, proceed: Callable[[], bool], *, patient: bool = False) -> bool:
        """A sweep whose failure is only a warning. True if Chroma caught up. If `patient`, it waits for its turn."""
        deadline = time.monotonic() + self._settings.chroma_timeout * patient
        while True:
            try:
                return self._attempt_once(proceed)
            except BusyError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)

    def _attempt_once(self, proceed: Callable[[], bool]) -> bool:
        with self._working:
            if self._ledger.key or time.monotonic() < self._retry_at:
                return False
            try:
                return self._sweep(proceed)
            except (ChromaError, StoreError) as error:
                self._warn(error)
                pause = _RETRY_SECONDS * 2 ** min(self._failures - 1, _DOUBLINGS)
                self._retry_at = time.monotonic() + pause
                return False

    def _warn(self, error: Exception) -> None:
        self._failures += 1
        if self._failures == 1:
            log.warning("Chroma can't be used: %s. Recall scans the ledger until it is back; nothing is lost.", error)

    def _connect(self, label: str) -> Collections:
        settings = self._settings
        if settings.chroma_url is None:
            return EmbeddedChroma(self._folder, label, settings.chroma_timeout)
        from biomem.store._chroma_server import ChromaServer

        token = settings.chroma_token.get_secret_value() if settings.chroma_token else None
        return ChromaServer(settings.chroma_url.get_secret_value(), token, settings.chroma_timeout)

    def _open(self) -> ChromaSync:
        if self._closed:
            raise StoreError("This Memory is closed. Open a new one.")
        if self._ledger.key:
            raise StoreError("The store has just been encrypted, and no longer uses Chroma.")
        label = current_label(self._ledger)
        broken, self._broken = self._broken, None
        if broken and broken[0] is self._sync:
            self._release(failed=True)
        if self._sync is not None and self._sync.label != label:
            self._release()
        if self._sync is None:
            cap = 0 if self._mode == "scan" else self._settings.chroma_collections
            self._sync = ChromaSync(self._ledger, self._connect(label), label, cap, shared=self._shared)
        return self._sync

    def _sweep(self, proceed: Callable[[], bool], *, everyone: bool = False) -> bool:
        self._behind = True
        sync = self._open()
        self._keep_working()  # Whoever holds Chroma must feed it what others write, and obey their purges.
        with self._noting:
            wanted, searched, self._wanted, self._searched = self._wanted, self._searched, set(), set()
        try:
            if sync.sweep(sync.every_space() if everyone else wanted, searched, proceed):
                self._behind, self._failures = False, 0
        except ChromaError:
            self._release(failed=True)
            raise
        finally:
            if self._behind:
                with self._noting:
                    self._wanted |= wanted
                    self._searched |= searched
        return not self._behind

    def _release(self, *, failed: bool = False) -> None:
        sync, self._sync = self._sync, None
        if sync is not None:
            sync.chroma.close(failed=failed)

    def catch_up(self, enough: Callable[[], bool] = lambda: False) -> ChromaSync | None:
        """Feed everything now. None if `enough` says to stop waiting for another process that has Chroma.

        Raises:
            StoreError: Chroma failed, or stayed in other hands for too long.
        """
        deadline, retried = time.monotonic() + self._settings.database_timeout + INTERVAL_SECONDS, self._shared
        while True:
            try:
                with self._working:
                    if self._sweep(lambda: True, everyone=True):
                        self._retry_at = 0.0
                        return self._sync
            except BusyError:
                if enough():
                    return None
                if time.monotonic() > deadline:
                    raise StoreError(
                        "Another process holds Chroma and hasn't rebuilt it yet. Try again, or stop that process."
                    ) from None
                time.sleep(_POLL_SECONDS)
            except ChromaError as error:
                if retried:
                    raise StoreError(f"Chroma can't be used: {error}.") from error
                self._warn(error)
                retried = True  # The embedded index that failed has been given up, so the next try starts afresh.

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """No process runs embedded Chroma in this folder meanwhile."""
        with self._working:
            self._release()
            lock = FileLock(self._folder / LOCK)
            try:
                lock.acquire(timeout=min(self._settings.database_timeout, _rekeying.WAIT_SECONDS))
            except Timeout:
                raise _rekeying.in_use(self._folder) from None
            try:
                yield
            finally:
                lock.release()

    def remove(self) -> None:
        """Delete embedded Chroma's files, which no process may be using."""
        for seal in self._folder.glob(f"{SEAL}*"):
            seal.unlink()
        if (folder := self._folder / FOLDER).exists():
            shutil.rmtree(folder.resolve())
        folder.unlink(missing_ok=True)  # It was a link.

    def rebuild(self) -> int | None:
        """Remove every collection, with its files, and build them again. Returns the vectors, if this process did."""
        self._ledger.renew("index")
        if self._ledger.key:
            with self._ledger.guarded():
                self.remove()
        if self._mode == "scan" and not self._shared and not (self._folder / FOLDER).exists():
            return None
        sync = self.catch_up(
            lambda: not self._shared and read_seal(self._folder).get("label") == current_label(self._ledger)
        )
        return None if sync is None or self._mode == "scan" else sum(p.vectors for p in sync.fed.values())

    def examine(self) -> Report:
        """Catch up, then compare each collection with the ledger."""
        if self._ledger.key and (folder := self._folder / FOLDER).exists():
            return Report(problems=[f"The store is encrypted, but {folder} holds readable vectors. Run purge."])
        if self._ledger.key:
            return Report(notes=["The store is encrypted, so it doesn't use Chroma."])
        if self._mode == "scan":
            return Report(notes=["Chroma is switched off by BIOMEM_SEARCH=scan."])
        try:
            if (sync := self.catch_up(lambda: not self._shared)) is None:
                return Report(notes=["Another process holds embedded Chroma, so its index wasn't compared."])
            with self._working:
                wrong = sum(_patiently(sync, space, self._settings.database_timeout) for space in sync.fed)
        except ChromaError as error:
            return Report(problems=[f"Chroma can't be used: {error}. Run reindex."])
        except StoreError as error:
            return Report(problems=[str(error)])
        problems = [f"Chroma differs from the ledger in {wrong:,} vector(s). Run reindex."] if wrong else []
        return Report(sum(progress.vectors for progress in sync.fed.values()), problems)

    def abandon(self) -> None:
        """For a store that was dropped without `close`. It takes no lock, since the garbage collector calls it."""
        self._closing, self._thread = True, None
        self._wake.put(None)

    def close(self) -> None:
        """Feed what this process wrote, unless Chroma would have to be started for it."""
        self._closing = True
        self._wake.put(None)
        if (thread := self._thread) is not None:
            thread.join()
        deadline = time.monotonic() + _CLOSING_SECONDS  # What is left waits in the ledger for the next process.
        try:
            if (self._wanted or self._behind) and not self._failures and (self._shared or self._sync):
                self._attempt(lambda: time.monotonic() < deadline)
        finally:
            with self._working:
                self._closed = True
                self._release(failed=self._broken is not None)


def _patiently(sync: ChromaSync, space: int, seconds: float) -> int:
    for _ in range(math.ceil(seconds / _POLL_SECONDS)):
        try:
            return sync.differences(space)
        except BusyError:
            time.sleep(_POLL_SECONDS)
    raise StoreError("Other processes kept Chroma too busy to compare. Check again later.")
