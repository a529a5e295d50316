"""The ledger's database for several machines: PostgreSQL."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, OperationalError

from biomem.prompt._errors import SettingsError, StoreError
from biomem.store import _forks
from biomem.store._schema import meta, spaces, tables

try:
    import psycopg
except ImportError as error:
    raise SettingsError(
        "BIOMEM_DATABASE_URL needs psycopg. In biomem's source folder, run: pip install '.[postgres]'"
    ) from error

CONNECT_SECONDS = 10
MAINTENANCE_SECONDS = 6 * 3600.0
# Advisory locks. The second number is the schema's, so that stores in one database don't wait for each other.
_SCHEMA_LOCK, _FEEDER_LOCK = 0x62696F31, 0x62696F32
_LOCK = "SELECT {}({}, hashtext(coalesce(current_schema(), '')))"


class _Limited(psycopg.Connection[Any]):
    """Gives up on a server that has stopped answering, which no setting of the server's or libpq's does."""

    seconds = float(CONNECT_SECONDS)

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._timed(gen), *args, **kwargs)

    def _timed(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline = time.monotonic() + self.seconds
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if ready:
                    deadline = time.monotonic() + self.seconds
                elif time.monotonic() > deadline:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer in {self.seconds:g} s (BIOMEM_DATABASE_TIMEOUT)")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):  # Their messages may quote the password.
        url = None
    if url is None or "@" in f"{url.host}{url.database}":
        raise SettingsError(
            "BIOMEM_DATABASE_URL can't be read. Write postgresql://user:password@host:port/database, with any @ in the "
            "password as %40."
        )
    return url.set(drivername="postgresql+psycopg")


class Postgres:
    def __init__(self, url: str, timeout: float) -> None:
        parsed = _parse(url)
        self.where = str(sa.URL.create("postgresql", host=parsed.host, port=parsed.port, database=parsed.database))
        self._timeout = timeout
        defaults = {"connect_timeout": str(math.ceil(min(timeout, CONNECT_SECONDS))), "application_name": "biomem"}
        self._engine = sa.create_engine(
            parsed.set(query={**defaults, **parsed.query, "client_encoding": "utf8"}),
            # A writer must see what the one before it committed, whatever the server's default.
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_use_lifo=True,
            max_overflow=-1,
            hide_parameters=True,
        )
        sa.event.listen(self._engine, "do_connect", self._open)
        _forks.watch(self)

    def _open(self, dialect: object, record: object, arguments: Any, options: Any) -> _Limited:
        connection = _Limited.connect(*arguments, **options)
        connection.seconds = self._timeout
        return connection

    def establish(self, fill: Callable[[sa.Connection], object]) -> None:
        """Create the ledger with `fill`, unless it exists."""
        with self.connect() as connection:
            if not sa.inspect(connection).has_table(meta.name):
                connection.exec_driver_sql(_LOCK.format("pg_advisory_xact_lock", _SCHEMA_LOCK))
                if not sa.inspect(connection).has_table(meta.name):
                    fill(connection)
                    connection.commit()

    @contextmanager
    def connect(self, *, patient: bool = False) -> Iterator[sa.Connection]:
        with self._engine.connect() as connection:
            driver: Any = connection.connection.driver_connection
            driver.seconds = max(self._timeout, MAINTENANCE_SECONDS if patient else 0)
            try:
                yield connection
            finally:
                driver.seconds = self._timeout

    def turn(self) -> AbstractContextManager[None]:
        """Writers to one memory queue on its row."""
        return nullcontext()

    def freeze(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def exclude(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"LOCK TABLE {spaces.name} IN EXCLUSIVE MODE")

    @contextmanager
    def lease(self) -> Iterator[bool]:
        with self.connect() as connection:
            yield bool(connection.exec_driver_sql(_LOCK.format("pg_try_advisory_xact_lock", _FEEDER_LOCK)).scalar())

    def scrub(self, seconds: float) -> bool:
        """The server's log is the server's to recycle."""
        return True

    def compact(self) -> None:
        with self.connect(patient=True) as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            # Readers queue behind a waiting VACUUM, and a writer that it waits for may need one of them.
            connection.exec_driver_sql("SET lock_timeout = 100")
            try:
                for name in tables.tables:
                    self._rewrite(connection, name)
            finally:
                connection.invalidate()  # The setting goes with the connection.

    def _rewrite(self, connection: sa.Connection, table: str) -> None:
        which_file, deadline = f"SELECT pg_relation_filenode('{table}')", time.monotonic() + self._timeout
        before = connection.exec_driver_sql(which_file).scalar()
        while True:
            try:
                # ANALYZE replaces the planner's statistics, which quote sample values.
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table}")
                break
            except OperationalError as error:
                if not isinstance(error.orig, psycopg.errors.LockNotAvailable):
                    raise
                if time.monotonic() > deadline:
                    raise StoreError(f"A long transaction keeps {table} in {self.where} busy. Purge later.") from error
                time.sleep(0.1)
        if connection.exec_driver_sql(which_file).scalar() == before:  # The server only warns.
            raise StoreError(f"Only its owner may rewrite {table} in {self.where}. Purge as that database user.")

    def damage(self, connection: sa.Connection) -> list[str]:
        return []

    def size(self) -> int:
        """Bytes outside the store's folder."""
        with self.connect() as connection:
            query = sa.text("SELECT pg_total_relation_size(CAST(:name AS regclass))")
            return sum(connection.execute(query, {"name": name}).scalar_one() for name in tables.tables)

    def explain(self, error: BaseException) -> str:
        # Later lines may quote a row.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        return f"{reason}. Check that the server is up, and BIOMEM_DATABASE_URL."

    def after_fork(self) -> None:
        self._engine.dispose(close=False)

    def close(self) -> None:
        self._engine.dispose()
