"""The SQL ledger: the record of everything stored. A write is acknowledged when it commits here."""

from __future__ import annotations

import json
import secrets
import threading
from collections import namedtuple
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from biomem._errors import StoreError
from biomem.store import _forks, _migrations, _schema
from biomem.store._schema import meta, records, sessions, spaces, stamps
from biomem.store._sqlite import Sqlite
from biomem.store._tables import (
    ERASED,
    Head,
    Row,
    Table,
    Tables,
    Transaction,
    _unindexed_space,
    batches,
    insert,
    put_setting,
    renew,
)
from biomem.text._hashes import hashed

if TYPE_CHECKING:
    from pydantic import SecretStr

    from biomem._settings import Settings
    from biomem.store._postgres import Postgres

# Random marks in the meta table. "store" names the ledger, "generation" changes with its embedder or format, and
# "index" changes whenever Chroma is to be built anew.
MARKS = ("store", "generation", "index")


EVERY_SCOPE = "*"


class Space(NamedTuple):
    """Whose memory: `kind` is "user", "library" or "thread". `scope` is empty outside any."""

    kind: str
    name: str
    scope: str = ""

    @property
    def stored_kind(self) -> str:
        """A scope's name may be too long for the index that keeps spaces apart."""
        return f"{self.kind} {hashed(self.scope)}" if self.scope else self.kind


def _stamp_at(revision: sa.ColumnElement[int]) -> sa.ScalarSelect[int]:
    return (
        sa.select(stamps.c.stamp).where(stamps.c.space == spaces.c.id, stamps.c.revision == revision).scalar_subquery()
    )


_RANDOM_BITS = 52  # JSON carries this many exactly.
_IS_SPACE = (spaces.c.kind == sa.bindparam("of_kind")) & (spaces.c.name == sa.bindparam("of_name"))
_SETTING = sa.select(meta.c.value).where(meta.c.key == sa.bindparam("key"))
_HEAD = (
    sa.select(
        meta.c.value, spaces.c.id, spaces.c.revision, *map(_stamp_at, (spaces.c.revision, sa.bindparam("earlier")))
    )
    .select_from(meta.outerjoin(spaces, _IS_SPACE))
    .where(meta.c.key == "generation")
)
_STAMP = sa.select(_stamp_at(sa.bindparam("revision"))).where(
    spaces.c.id == sa.bindparam("space"), spaces.c.revision >= sa.bindparam("revision")
)
_ADVANCE = spaces.update().where(_IS_SPACE).values(revision=spaces.c.revision + sa.bindparam("step"))
# The subquery spares the database from sorting whole rows.
_CHANGED = sa.select(records.c.seq).where(
    records.c.space == sa.bindparam("space"), records.c.revision > sa.bindparam("after")
)
_CHANGES = (
    sa.select(*(column for column in records.c if column.name not in ("text", "message", "hidden")))
    .add_columns(records.c.hidden.is_not(None).label("hidden"))
    .where(records.c.seq.in_(_CHANGED.correlate(None)))
    .order_by(records.c.seq)
)
_CONTENTS = sa.select(
    *(column for column in records.c if column.name not in ("units", "terms", "vectors", "findings")),
    sa.select(spaces.c.scope).where(spaces.c.id == records.c.space).scalar_subquery().label("scope"),
).where(
    _unindexed_space.in_(sa.bindparam("spaces", expanding=True)),
    records.c.seq.in_(sa.bindparam("seqs", expanding=True)),
)
# These are cached and read often, and a plain tuple's fields are several times quicker to read than a result row's.
_Content = namedtuple("_Content", _CONTENTS.selected_columns.keys())  # type: ignore[misc]
_SESSION = sa.select(sessions).where(sessions.c.space == sa.bindparam("space"), sessions.c.name == sa.bindparam("name"))


_HOLDS = sa.exists().where(records.c.space == spaces.c.id, records.c.state != _schema.State.FORGOTTEN.value)


def _of_kind(kind: str) -> sa.ColumnElement[bool]:
    return spaces.c.kind.startswith(kind)


def initialise(connection: sa.Connection) -> None:
    """The tables of an empty store."""
    _schema.tables.create_all(connection, checkfirst=False)
    _migrations.drop_statistics(connection)
    put_setting(connection, "format", str(_schema.FORMAT))
    for key in MARKS:
        renew(connection, key)


class Ledger:
    """SQLite in a folder, or PostgreSQL. Every failure is a `StoreError`, so that a broken store never looks empty."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.database: Sqlite | Postgres
        if settings.database_url:
            from biomem.store import _postgres

            self.database = _postgres.Postgres(settings.database_url.get_secret_value(), settings.database_timeout)
        else:
            self.database = Sqlite(folder, settings.database_timeout, settings.encryption_key)
        self.where, self.closed, self.wrote = self.database.where, False, False
        self._folder, self._timeout = folder, settings.database_timeout
        self.after_fork()
        _forks.watch(self)
        try:
            with self.guarded():
                self.database.establish(initialise)
            self._migrate()
            self.generation = self.mark("generation")
        except BaseException:
            self.close()
            raise

    @property
    def key(self) -> SecretStr | None:
        """What the store is encrypted with."""
        return self.database.key if isinstance(self.database, Sqlite) else None

    def after_fork(self) -> None:
        self._held = threading.local()

    def _migrate(self) -> None:
        with self.reading() as connection:
            if self._format(connection) == _schema.FORMAT:
                return
        with self.exclusive() as connection:
            for version in range(self._format(connection), _schema.FORMAT):
                for step in _migrations.MIGRATIONS[version]:
                    step(connection)
                put_setting(connection, "format", str(version + 1))
                renew(connection, "generation")  # This stops the processes that still run the older version.

    def _format(self, connection: sa.Connection) -> int:
        found = sa.inspect(connection).has_table(meta.name) and connection.execute(_SETTING, {"key": "format"}).scalar()
        if not found or not found.isdecimal() or not int(found):
            raise StoreError(
                f"The database in {self.where} is not a biomem store. Choose another, or restore a backup."
            )
        if int(found) > _schema.FORMAT:
            raise StoreError(
                f"The store in {self.where} has format {found}, and this biomem reads up to {_schema.FORMAT}. "
                "Upgrade biomem."
            )
        return int(found)

    def _failure(self, error: BaseException) -> StoreError:
        reason = self.database.explain(getattr(error, "orig", None) or error)
        return StoreError(f"The store in {self.where} failed: {reason}")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn the database's and the system's errors into `StoreError`."""
        if self.closed:
            raise StoreError("This Memory is closed. Open a new one.")
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            raise self._failure(error) from error

    @contextmanager
    def reading(self, *, patient: bool = False) -> Iterator[sa.Connection]:
        """A connection. Whatever isn't committed is rolled back. `patient` is for statements that take minutes."""
        held = getattr(self._held, "connection", None)
        with (
            self.guarded(),
            nullcontext(held) if held else self.database.connect() as connection,
            self.database.patience(connection) if patient else nullcontext(),
        ):
            yield connection

    @contextmanager
    def _holding(self, connection: sa.Connection) -> Iterator[None]:
        """This thread's reads use the connection meanwhile.

        Behind a pooler, those who wait for its lock may have taken all the others.
        """
        held = self._held
        before, held.connection = getattr(held, "connection", None), connection
        try:
            yield
        finally:
            held.connection = before

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection that sees the store as it is now, whatever is written meanwhile."""
        with self.reading(patient=True) as connection:
            self.database.freeze(connection)
            yield connection

    @contextmanager
    def lease(self) -> Iterator[bool]:
        """Whether this is the one process that may feed a Chroma server for now."""
        with self.reading() as connection, self._holding(connection), self.database.lease(connection) as ours:
            yield ours

    @contextmanager
    def _committing(self, *, patient: bool = False) -> Iterator[sa.Connection]:
        with (
            self.guarded(),
            self.database.turn(),
            self.database.connect() as connection,
            self._holding(connection),
            self.reading(patient=patient),
        ):
            self.wrote = True
            yield connection
            connection.commit()

    @contextmanager
    def exclusive(self) -> Iterator[sa.Connection]:
        """A transaction that no write to any space overlaps. It commits if the block ends well."""
        with self._committing(patient=True) as connection:
            self.database.exclude(connection)
            yield connection

    @contextmanager
    def writing(self, space: Space) -> Iterator[Transaction]:
        """A transaction that commits if the block ends well."""
        which = {"of_kind": space.stored_kind, "of_name": space.name}
        with self._committing() as connection:
            # This only locks the row, so that a read inside the block doesn't see a revision that is half written.
            if not connection.execute(_ADVANCE, {**which, "step": 0}).rowcount:
                new = {"id": secrets.randbits(_RANDOM_BITS) + 1, "revision": 0, "scope": space.scope or None}
                new |= {"kind": space.stored_kind, "name": space.name}
                connection.execute(insert(connection, spaces).values(new).on_conflict_do_nothing())
                connection.execute(_ADVANCE, {**which, "step": 0})
            yield (transaction := Transaction(connection, self.head(space)))
            connection.execute(_ADVANCE, {**which, "step": 1})
            written = {"space": transaction.space, "revision": transaction.revision}
            connection.execute(stamps.insert(), {**written, "stamp": secrets.randbits(_RANDOM_BITS)})

    def confirm(self, connection: sa.Connection) -> None:
        """Refuse to go on if the store's vectors are no longer this process's embedder's."""
        self._expect(connection.execute(_SETTING, {"key": "generation"}).scalar())

    def _expect(self, generation: str | None) -> None:
        if generation != self.generation:
            raise StoreError(
                f"The store in {self.where} was replaced, upgraded or converted to another embedder while it was open. "
                "Open a new Memory, with the store's embedder."
            )

    def head(self, space: Space, earlier: int = 0) -> Head:
        with self.reading() as connection:
            found = connection.execute(
                _HEAD, {"of_kind": space.stored_kind, "of_name": space.name, "earlier": earlier}
            ).first()
        generation, *values = found or (None,)
        self._expect(generation)
        return Head(*(value or 0 for value in values))

    def revision(self, space: Space) -> tuple[int, int]:
        """The space's number and revision, both 0 if nothing was ever written to it."""
        return self.head(space)[:2]

    def stamp(self, space: int, revision: int) -> int | None:
        """None if the space hasn't reached that revision, and 0 for one that an upgrade or a conversion left."""
        with self.reading() as connection:
            found = connection.execute(_STAMP, {"space": space, "revision": revision}).first()
        return None if found is None else found[0] or 0

    def changes(self, space: int, after: int) -> Generator[Sequence[Row], None, None]:
        """Batches of the records changed since a revision, without their text."""
        with self.reading() as connection:
            options = {"stream_results": not after}
            with connection.execute(_CHANGES, {"space": space, "after": after}, execution_options=options) as result:
                yield from result.partitions(10_000)

    def contents(self, numbers: Sequence[int], seqs: Sequence[int]) -> list[Row]:
        """Records of these spaces with their text, in no order."""
        with self.reading() as connection:
            found = (connection.execute(_CONTENTS, {"spaces": numbers, "seqs": batch}) for batch in batches(seqs))
            return [_Content._make(row) for rows in found for row in rows]

    def session(self, space: int, name: str) -> Row | None:
        with self.reading() as connection:
            return connection.execute(_SESSION, {"space": space, "name": name}).first()

    def rows(self, space: int, name: Table, columns: str = "", /, **where: Any) -> list[Row]:
        """As `Tables.rows`."""
        with self.reading() as connection:
            return list(Tables(connection, space).rows(name, columns, **where))

    def holders(self, ids: Sequence[str], session: str, other_than: str, most: int) -> list[list[Space]]:
        """The other users' spaces that have a record with one of these ids, and those with a session of this name."""
        by_id = sa.exists().where(records.c.space == spaces.c.id, records.c.id.in_(ids))
        by_name = sa.exists().where(sessions.c.space == spaces.c.id, sessions.c.name == session)
        return [self._spaces(_of_kind("user"), spaces.c.name != other_than, by, most=most) for by in (by_id, by_name)]

    def names(self, kind: str) -> list[str]:
        """The users, libraries or threads that have a record."""
        return sorted({space.name for space in self._spaces(_of_kind(kind), _HOLDS)})

    def scopes(self, space: Space, *, empty: bool = False) -> list[Space]:
        """The scopes of its user or thread that have a record, and with `empty` those that had one."""
        own = _of_kind(space.kind), spaces.c.name == space.name, spaces.c.scope.is_not(None)
        return self._spaces(*own, *[_HOLDS] * (not empty))

    def reach(self, space: Space) -> list[Space]:
        """The spaces that a memory reads, with the one that it writes first."""
        if space.scope == EVERY_SCOPE:
            return [space._replace(scope=""), *self.scopes(space, empty=True)]
        return [space, space._replace(scope="")] if space.scope else [space]

    def all_spaces(self, *, expired_by: int | None = None) -> list[Space]:
        """Those that have a record, or one that has expired by a time."""
        return self._spaces(_HOLDS if expired_by is None else _HOLDS.where(records.c.expires <= expired_by))

    def _spaces(self, *conditions: sa.ColumnElement[bool], most: int | None = None) -> list[Space]:
        query = sa.select(spaces.c.kind, spaces.c.name, spaces.c.scope).where(*conditions).limit(most)
        with self.reading() as connection:
            return sorted(Space(kind.split()[0], name, scope or "") for kind, name, scope in connection.execute(query))

    def setting(self, key: str) -> str | None:
        with self.reading() as connection:
            return connection.execute(_SETTING, {"key": key}).scalar()

    def settle(self, key: str, value: str) -> str:
        """Record a value unless another process just did, and return the one that holds."""
        with self._committing() as connection:
            connection.execute(insert(connection, meta).values(key=key, value=value).on_conflict_do_nothing())
        return self.setting(key) or value

    def dimensions(self) -> int:
        """The size of the store's vectors."""
        embedder = self.setting("embedder")
        return len(json.loads(embedder)["probe"]) if embedder else 0

    def mark(self, key: str) -> str:
        """The value of one of `MARKS`."""
        if (value := self.setting(key)) is None:
            raise StoreError(
                f"The store in {self.where} is incomplete. Wait for its restore to end, or restore it again."
            )
        return value

    def renew(self, key: str) -> None:
        with self._committing() as connection:
            renew(connection, key)

    def scrub(self, seconds: float) -> bool:
        """Clear old copies of rows out of the database's log. False if a reader kept that from happening in time."""
        with self.guarded():
            return self.database.scrub(seconds)

    def compact(self) -> None:
        """Write the tables anew, without the space that erased rows took."""
        erased = self.setting(ERASED)
        with self.guarded():
            self.database.compact()
        if not self.scrub(self._timeout):
            raise StoreError(f"A long read of the store in {self.where} keeps old pages in its log. Purge it later.")
        with self._committing() as connection:
            connection.execute(meta.delete().where(meta.c.key == ERASED, meta.c.value == erased))

    def size(self) -> int:
        """Bytes in the store's folder and on its database server."""
        with self.guarded():
            return self.database.size() + sum(map(_file_size, self._folder.rglob("*")))

    def close(self) -> None:
        self.closed = True
        self.database.close()


def _file_size(path: Path) -> int:
    try:
        return path.stat().st_size if path.is_file() else 0
    except FileNotFoundError:  # Logs come and go.
        return 0
