"""The ledger's database on one machine: a SQLite file in the store's folder."""

from __future__ import annotations

import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from filelock import FileLock, Timeout

from biomem._errors import SettingsError, StoreError
from biomem.store import _encryption, _forks, _ledger_file, _rekeying
from biomem.store._encryption import Cipher
from biomem.store._ledger_file import Identity, Seen, held, sync

if TYPE_CHECKING:
    from pydantic import SecretStr

FILE = "ledger.sqlite3"
_RESTORE = "Its ledger is damaged: restore a backup, or move the folder away to start an empty store."
_ADVICE = {
    "SQLITE_BUSY": "Another writer held it for longer than BIOMEM_DATABASE_TIMEOUT. Try again.",
    "SQLITE_CORRUPT": _RESTORE,
    "SQLITE_NOTADB": _RESTORE,
}
# SQLite keeps its lock table in the process. A child that inherits an open file thinks that it holds the parent's
# locks, and what it writes can be lost.
_inherited: set[Identity] = set()


def _code(error: BaseException | None) -> str:
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def make_private(folder: Path) -> list[Path]:
    """Create a folder that only its owner can read. Returns the folders that are new, deepest first."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return new


def remove_empty(folders: list[Path]) -> None:
    with suppress(OSError):  # Another process has put something there.
        for folder in folders:
            folder.rmdir()


def create(folder: Path, fill: Callable[[sa.Connection], object], timeout: float, key: SecretStr | None) -> bool:
    """Make a ledger that appears whole or not at all, so that an empty file is always damage. False if one exists."""
    cipher = Cipher(key)
    new, draft = make_private(folder), folder / f"{FILE}.{uuid.uuid4().hex}.new"
    opener = partial(_ledger_file.connect, draft, cipher, timeout)
    engine = sa.create_engine(
        "sqlite://", module=cipher.driver, creator=opener, poolclass=sa.NullPool, hide_parameters=True
    )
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


def is_encrypted(folder: Path, timeout: float) -> bool:
    with held(folder, timeout):
        return _encryption.is_encrypted(_ledger_file.look(folder / FILE).header)


class Sqlite:
    def __init__(self, folder: Path, timeout: float, key: SecretStr | None) -> None:
        self.where, self.key = str(folder), key
        self._folder, self._file, self._timeout = folder, folder / FILE, timeout
        self._seen = Seen((0, 0), b"")
        self._writer, self._gate = threading.Lock(), threading.Lock()
        self._in_use: list[None] = []
        self._engine = self._new_engine()
        _forks.watch(self)

    def _new_engine(self) -> sa.Engine:
        return sa.create_engine(
            "sqlite://",
            module=_encryption.driver(encrypted=bool(self.key)),
            creator=self._open,
            poolclass=sa.QueuePool,
            pool_size=8,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )

    def _open(self) -> sqlite3.Connection:
        if self._seen.identity in _inherited:
            raise StoreError(
                f"This process was forked in the middle of a call to the store in {self.where}, so it can't use that "
                "store safely. Fork between calls, or start workers with the 'spawn' method."
            )
        with held(self._folder, self._timeout):
            if _ledger_file.look(self._file) != self._seen:
                raise self._replaced()
            return _ledger_file.connect(self._file, self._cipher, self._timeout)

    def _verify(self) -> None:
        """SQLite would go on reading and writing a file that has been deleted."""
        with suppress(FileNotFoundError):
            if _ledger_file.identity(self._file) == self._seen.identity:
                return
        raise self._replaced()

    def _replaced(self) -> StoreError:
        return StoreError(
            f"The store in {self.where} was deleted or replaced while it was open, or its key was changed. "
            "Open a new Memory."
        )

    def establish(self, fill: Callable[[sa.Connection], object]) -> None:
        """Create the ledger with `fill`, unless it exists, and try the key."""
        if not self._file.exists():
            create(self._folder, fill, self._timeout, self.key)
        with held(self._folder, self._timeout):
            self._seen = _ledger_file.look(self._file)
            if not (header := self._seen.header):
                raise StoreError(f"{self._file} is empty. {_RESTORE}")
            _encryption.expect(self.key, header, self._folder)
            self._cipher = Cipher(self.key, header)
            try:
                self._engine.connect().close()
            except sa.exc.DatabaseError as error:
                if _encryption.is_encrypted(header) and _code(error.orig) == "SQLITE_NOTADB":
                    raise SettingsError(
                        f"BIOMEM_ENCRYPTION_KEY is not the key of the store in {self.where}. "
                        "Set the key that the store was last given. If this is that key, restore a backup."
                    ) from None
                raise
            _rekeying.remove_drafts(self._file)

    def rekey(self, key: SecretStr | None, when_ready: Callable[[], None]) -> None:
        """Other threads wait meanwhile, and then go on with the new file."""
        new, seconds = Cipher(key), min(self._timeout, _rekeying.WAIT_SECONDS)
        with _forks.postponed(), self._gate:
            if not _ledger_file.within(seconds, lambda: not self._in_use):
                raise _rekeying.in_use(self._folder)
            self._engine.dispose()
            with held(self._folder, self._timeout, alone=True), self._counted():
                if _ledger_file.look(self._file) != self._seen:
                    raise self._replaced()
                try:
                    _rekeying.rewrite(self._file, self._cipher, new, seconds, when_ready)
                finally:  # Ctrl-C may come just after the rename.
                    if (identity := _ledger_file.identity(self._file)) != self._seen.identity:
                        self.key, self._cipher, self._seen = key, new, Seen(identity, new.header)
                        self._engine = self._new_engine()

    @contextmanager
    def _counted(self) -> Iterator[None]:
        self._in_use.append(None)  # A counter that needs no lock.
        try:
            yield
        finally:
            self._in_use.pop()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with _forks.postponed(), ExitStack() as stack:
            with self._gate:
                stack.enter_context(self._counted())
            self._verify()
            yield stack.enter_context(self._engine.connect())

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
        advice = _ADVICE.get(
            _code(error), "Check its disk space and permissions, or set path= or BIOMEM_PATH to another folder."
        )
        return f"{error}. {advice}"

    def before_fork(self) -> None:
        self._engine.dispose()

    def after_fork(self) -> None:
        self._writer, self._gate = threading.Lock(), threading.Lock()
        if self._in_use:
            _inherited.add(self._seen.identity)

    def close(self) -> None:
        self._engine.dispose()
