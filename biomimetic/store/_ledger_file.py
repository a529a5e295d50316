"""Open the ledger's file without upsetting the locks of those who have it open, or who are replacing it."""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from biomem._errors import StoreError
from biomem.store import _forks
from biomem.store._encryption import HEADER_BYTES, Cipher

Identity = tuple[int, int]
_POLL_SECONDS = 0.02


class Seen(NamedTuple):
    """A file and its first bytes, which never change."""

    identity: Identity
    header: bytes


# Closing any descriptor of a file drops all of this process's locks on it, and another process may then delete the log
# that we write to. So a file is read only while no connection here has it open.
_open: dict[object, Seen] = {}
_looking = threading.Lock()


def identity(file: Path) -> Identity:
    status = file.stat()
    return status.st_dev, status.st_ino


def _opened(which: Identity) -> Seen | None:
    return next((seen for seen in _open.copy().values() if seen.identity == which), None)


def look(file: Path) -> Seen:
    """Call it with the folder `held`."""
    with _looking:
        if seen := _opened(which := identity(file)):
            return seen
        with file.open("rb") as stream:
            return Seen(which, stream.read(HEADER_BYTES))


def is_open(file: Path) -> bool:
    """In this process, where SQLite and SQLCipher can't see each other's locks."""
    return _opened(identity(file)) is not None


@cache
def _connection_type(driver: Any) -> type:
    class Connection(driver.Connection):  # type: ignore[misc]
        def close(self) -> None:
            super().close()
            _open.pop(self.token, None)

    return Connection


def connect(file: Path, cipher: Cipher, timeout: float) -> sqlite3.Connection:
    # mode=rw: a deleted ledger must not come back as an empty one. Slashes are quoted too, since SQLite refuses the
    # host in the URI of a Windows share.
    uri, factory = f"file:{quote(os.fsencode(file), safe='')}?mode=rw", _connection_type(cipher.driver)
    connection = cipher.driver.connect(uri, timeout=timeout, check_same_thread=False, uri=True, factory=factory)
    weakref.finalize(connection, _open.pop, token := object(), None).atexit = False
    connection.token = token
    try:
        with _looking:
            _open[token] = Seen(identity(file), cipher.header)
        cipher.unlock(connection)
        connection.execute("PRAGMA synchronous=FULL")  # This reads the file, so it tries the key and takes a lock.
        connection.execute("PRAGMA secure_delete=ON")
        connection.execute("PRAGMA journal_size_limit=8388608")
    except BaseException:
        connection.close()
        raise
    return connection  # type: ignore[no-any-return]


def within(seconds: float, done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


@contextmanager
def held(folder: Path, timeout: float, *, alone: bool = False) -> Iterator[None]:
    """Those who open the ledger share this lock, and one who replaces it holds it `alone`.

    Otherwise a connection to the old file could take the new one's log for its own.
    """
    if sys.platform == "win32":  # There, an open file can't be replaced.
        yield
        return
    import fcntl

    def taken() -> bool:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    with _forks.postponed():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            if not within(timeout, taken):
                raise StoreError(f"The store in {folder} is locked while its key is changed. Try again.")
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
            os.close(descriptor)


def sync(path: Path) -> None:
    """Make a folder's entries outlast a power cut, where the system can."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
