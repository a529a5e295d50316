"""The ledger's database on one machine: a SQLite file in the store's folder."""

from __future__ import annotations

import os
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa
from filelock import FileLock, Timeout

from biomem._errors import StoreError
from biomem.store import _forks

FILE = "ledger.sqlite3"
_RESTORE = "Its ledger is damaged: restore a backup, or move the folder away to start an empty store."
_ADVICE = {
    "SQLITE_BUSY": "Another writer held it for longer than BIOMEM_DATABASE_TIMEOUT. Try again.",
    "SQLITE_CORRUPT": _RESTORE,
    "SQLITE_NOTADB": _RESTORE,
}
# SQLite keeps its lock table in the process. A child that inherits an open file thinks that it holds the parent's
# locks, and what it writes can be lost.
_inherited: set[tuple[int, int]] = set()


def make_private(folder: Path) -> list[Path]:
    """Create a folder that only its owner can read. Returns the folders that are new, deepest first."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return new


def remove_empty(folders: list[Path]) -> None:
    with suppress(OSError):  # Another process has put something there.
        for folder in folders:
            folder.rmdir()


def sync(path: Path) -> None:
    """Make a folder's entries outlast a power cut, where the system can."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def create(folder: Path, fill: Callable[[sa.Connection], object], timeout: float) -> bool:
    """Make a ledger that appears whole or not at all, so that an empty file is always damage. False if one exists."""
    new, draft = make_private(folder), folder / f"{FILE}.{uuid.uuid4().hex}.new"
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(draft)), poolclass=sa.NullPool, hide_parameters=True)
    try:
        draft.touch(mode=0o600)
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=MEMORY")
            connection.exec_driver_sql("BEGIN")
            fill(connection)
            connection.commit()
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with _forks.postponed(), FileLock(folder / "ledger.lock", timeout=timeout):
            if (folder / FILE).exists():
                return False
            if (folder / f"{FILE}-wal").exists():
                raise StoreError(f"The store in {folder} has lost {FILE}. {_RESTORE}")
            draft.rename(folder / FILE)
        if new:
            (folder / ".gitignore").write_text("*\n", encoding="ascii")
        sync(folder)
        return True
    finally:
        for leftover in folder.glob(f"{draft.name}*"):
            leftover.unlink()
        remove_empty(new)


class Sqlite:
    def __init__(self, folder: Path, timeout: float) -> None:
        self.where = str(folder)
        self._folder, self._file, self._timeout = folder, folder / FILE, timeout
        self._identity: tuple[int, int] | None = None
        self._writer = threading.Lock()
        self._in_use: list[None] = []
        self._engine = sa.create_engine(
            "sqlite://",
            creator=self._open,
            poolclass=sa.QueuePool,
            pool_size=8,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        _forks.watch(self)

    def _open(self) -> sqlite3.Connection:
        if self._identity in _inherited:
            raise StoreError(
                f"This process was forked in the middle of a call to the store in {self.where}, so it can't use that "
                "store safely. Fork between calls, or start workers with the 'spawn' method."
            )
        # mode=rw: a deleted ledger must not come back as an empty one. Slashes are quoted too, since SQLite refuses the
        # host in the URI of a Windows share.
        uri = f"file:{quote(os.fsencode(self._file), safe='')}?mode=rw"
        connection = sqlite3.connect(uri, timeout=self._timeout, check_same_thread=False, uri=True)
        try:
            connection.execute("PRAGMA synchronous=FULL")
            connection.execute("PRAGMA secure_delete=ON")
            connection.execute("PRAGMA journal_size_limit=8388608")
        except BaseException:
            connection.close()
            raise
        return connection

    def _verify(self) -> None:
        """SQLite would go on reading and writing a file that has been deleted."""
        with suppress(FileNotFoundError):
            status = self._file.stat()
            if (status.st_dev, status.st_ino) == self._identity:
                return
        raise StoreError(f"The store in {self.where} was deleted or replaced while it was open. Open a new Memory.")

    def establish(self, fill: Callable[[sa.Connection], object]) -> None:
        """Create the ledger with `fill`, unless it exists."""
        if not self._file.exists():
            create(self._folder, fill, self._timeout)
        status = self._file.stat()
        if not status.st_size:
            raise StoreError(f"{self._file} is empty. {_RESTORE}")
        self._identity = status.st_dev, status.st_ino

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        self._verify()
        with _forks.postponed():
            self._in_use.append(None)  # A counter that needs no lock.
            try:
                with self._engine.connect() as connection:
                    yield connection
            finally:
                self._in_use.pop()

    def patience(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Statements have no time limit."""
        return nullcontext()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Threads queue here, which is quicker than SQLite's sleeping and trying again."""
        writer = self._writer
        if not writer.acquire(timeout=self._timeout):
            raise StoreError(f"The store in {self.where} is locked. {_ADVICE['SQLITE_BUSY']}")
        try:
            yield
        finally:
            writer.release()

    def freeze(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def exclude(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def lease(self, connection: sa.Connection) -> Iterator[bool]:
        lock = FileLock(self._folder / "feeder.lock")
        with suppress(Timeout):
            lock.acquire(timeout=0)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def scrub(self, seconds: float) -> bool:
        """Empty the write-ahead log, which holds old pages. False if another connection still reads them."""
        with self.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={min(seconds, self._timeout) * 1000:.0f}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={self._timeout * 1000:.0f}")

    def compact(self) -> None:
        with self.turn(), self.connect() as connection:
            connection.exec_driver_sql("VACUUM")

    def damage(self, connection: sa.Connection) -> list[str]:
        return [line for line in connection.exec_driver_sql("PRAGMA integrity_check(5)").scalars() if line != "ok"]

    def size(self) -> int:
        """Bytes outside the store's folder."""
        return 0

    def explain(self, error: BaseException) -> str:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        advice = _ADVICE.get(
            code, "Check its disk space and permissions, or set path= or BIOMEM_PATH to another folder."
        )
        return f"{error}. {advice}"

    def before_fork(self) -> None:
        self._engine.dispose()

    def after_fork(self) -> None:
        self._writer = threading.Lock()
        if self._in_use and self._identity:
            _inherited.add(self._identity)

    def close(self) -> None:
        self._engine.dispose()
