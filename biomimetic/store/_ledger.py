"""The SQL ledger: the record of everything stored. A write is acknowledged when it commits here."""

from __future__ import annotations

import os
import sqlite3
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from biomem.prompt._errors import StoreError
from biomem.store import _schema
from biomem.store._schema import meta, records, sessions, spaces

FILE = "ledger.sqlite3"
WAIT_SECONDS = 60
Row = Any  # A result row, read by column name.


class Space(NamedTuple):
    """Whose memory: `kind` is "user", "library" or "thread"."""

    kind: str
    name: str


_IS_SPACE = (spaces.c.kind == sa.bindparam("of_kind")) & (spaces.c.name == sa.bindparam("of_name"))
_REVISION = sa.select(spaces.c.id, spaces.c.revision).where(_IS_SPACE)
_ADVANCE = (
    spaces.update().where(_IS_SPACE).values(revision=spaces.c.revision + 1).returning(spaces.c.id, spaces.c.revision)
)
_CHANGES = (
    sa.select(*(column for column in records.c if column.name not in ("text", "message")))
    .where(records.c.space == sa.bindparam("space"), records.c.revision > sa.bindparam("after"))
    .order_by(records.c.seq)
)
_CONTENTS = sa.select(
    *(column for column in records.c if column.name not in ("units", "terms", "vectors", "findings"))
).where(records.c.space == sa.bindparam("space"), records.c.seq.in_(sa.bindparam("seqs", expanding=True)))
_SESSION = sa.select(sessions).where(sessions.c.space == sa.bindparam("space"), sessions.c.name == sa.bindparam("name"))


def batches(values: Sequence[int], size: int = 900) -> Iterator[list[int]]:
    """Databases limit a statement's parameters."""
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that has `on_conflict_*`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


class Transaction:
    """A write to one space, which no other write to that space overlaps."""

    def __init__(self, connection: sa.Connection, space: int, revision: int) -> None:
        self.connection = connection
        self.space = space
        self.revision = revision

    def add(self, rows: Sequence[Mapping[str, Any]]) -> None:
        stamp = {"space": self.space, "revision": self.revision, "written": self.revision}
        if rows:
            self.connection.execute(records.insert(), [{**row, **stamp} for row in rows])

    def mark(self, seqs: Sequence[int], **values: Any) -> None:
        """Change records' state, uses or links."""
        for batch in batches(seqs):
            change = records.update().where(records.c.space == self.space, records.c.seq.in_(batch))
            self.connection.execute(change.values(revision=self.revision, **values))

    def rewrite(self, seqs: Sequence[int], values: Mapping[str, Any]) -> None:
        """Change what records say."""
        self.mark(seqs, written=self.revision, **values)

    def set_session(self, name: str, **values: Any) -> None:
        statement = insert(self.connection, sessions).values(space=self.space, name=name, **values)
        self.connection.execute(statement.on_conflict_do_update(index_elements=["space", "name"], set_=values))


class Ledger:
    """SQLite in a folder. Every failure is a `StoreError`, so that a broken store never looks empty."""

    def __init__(self, folder: Path) -> None:
        self.where = str(folder)
        self.closed = False
        self._pid = os.getpid()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._engine = sa.create_engine(
                sa.URL.create("sqlite", database=str(folder / FILE)),
                connect_args={"timeout": WAIT_SECONDS},
                hide_parameters=True,
                max_overflow=-1,
            )
            sa.event.listen(self._engine, "connect", _configure)
            with FileLock(folder / "ledger.lock", timeout=WAIT_SECONDS):
                self._prepare()
        except OSError as error:
            raise StoreError(
                f"Can't open the store in {folder}: {error}. Set path= or BIOMEM_PATH to a folder that you can write."
            ) from error

    def _prepare(self) -> None:
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            if sa.inspect(connection).has_table(meta.name) and self._format(connection) == _schema.FORMAT:
                return
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            if not sa.inspect(connection).has_table(meta.name):
                _schema.tables.create_all(connection)
                first = {"format": str(_schema.FORMAT), "store": uuid.uuid4().hex}
                connection.execute(meta.insert(), [{"key": key, "value": value} for key, value in first.items()])
            for version in range(self._format(connection), _schema.FORMAT):
                _schema.MIGRATIONS[version](connection)
                connection.execute(meta.update().where(meta.c.key == "format").values(value=str(version + 1)))
            connection.commit()

    def _format(self, connection: sa.Connection) -> int:
        found = int(connection.execute(sa.select(meta.c.value).where(meta.c.key == "format")).scalar_one())
        if found > _schema.FORMAT:
            raise StoreError(
                f"The store in {self.where} has format {found}, and this biomem reads up to {_schema.FORMAT}. "
                "Upgrade biomem."
            )
        return found

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A connection. Whatever isn't committed is rolled back."""
        if self.closed:
            raise StoreError("This Memory is closed. Open a new one.")
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._engine.dispose(close=False)
        try:
            with self._engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            reason = getattr(error, "orig", None) or error
            raise StoreError(
                f"The store in {self.where} failed: {reason}. Check its disk space and permissions."
            ) from error

    @contextmanager
    def writing(self, space: Space) -> Iterator[Transaction]:
        """A transaction that commits if the block ends well."""
        which = {"of_kind": space.kind, "of_name": space.name}
        with self.reading() as connection:
            found = connection.execute(_ADVANCE, which).first()
            if found is None:
                create = insert(connection, spaces).values(kind=space.kind, name=space.name, revision=0)
                connection.execute(create.on_conflict_do_nothing())
                found = connection.execute(_ADVANCE, which).one()
            yield Transaction(connection, found.id, found.revision)
            connection.commit()

    def revision(self, space: Space) -> tuple[int, int]:
        """The space's number and revision, both 0 if nothing was ever written to it."""
        with self.reading() as connection:
            found = connection.execute(_REVISION, {"of_kind": space.kind, "of_name": space.name}).first()
        return (found.id, found.revision) if found else (0, 0)

    def changes(self, space: int, after: int) -> Iterator[Sequence[Row]]:
        """Batches of the records changed since a revision, without their text."""
        with self.reading() as connection:
            yield from connection.execute(_CHANGES, {"space": space, "after": after}).partitions(10_000)

    def contents(self, space: int, seqs: Sequence[int]) -> list[Row]:
        """Records with their text, in no order."""
        with self.reading() as connection:
            return [row for b in batches(seqs) for row in connection.execute(_CONTENTS, {"space": space, "seqs": b})]

    def session(self, space: int, name: str) -> Row | None:
        with self.reading() as connection:
            return connection.execute(_SESSION, {"space": space, "name": name}).first()

    def names(self, kind: str) -> list[str]:
        """The users, libraries or threads that have a record."""
        held = sa.exists().where(records.c.space == spaces.c.id, records.c.state != _schema.State.FORGOTTEN.value)
        with self.reading() as connection:
            return sorted(connection.execute(sa.select(spaces.c.name).where(spaces.c.kind == kind, held)).scalars())

    def setting(self, key: str) -> str | None:
        with self.reading() as connection:
            return connection.execute(sa.select(meta.c.value).where(meta.c.key == key)).scalar()

    def settle(self, key: str, value: str) -> str:
        """Record a value unless another process just did, and return the one that holds."""
        with self.reading() as connection:
            connection.execute(insert(connection, meta).values(key=key, value=value).on_conflict_do_nothing())
            connection.commit()
        return self.setting(key) or value

    def scrub(self) -> None:
        """Empty the write-ahead log, which still holds the pages of forgotten text."""
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.closed = True
        self._engine.dispose(close=self._pid == os.getpid())


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA secure_delete=ON")
