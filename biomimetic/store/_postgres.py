"""The ledger's database for several machines: PostgreSQL."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, OperationalError

from biomem._errors import SettingsError, StoreError
from biomem.store import _forks
from biomem.store._migrations import drop_statistics, samples
from biomem.store._schema import meta, spaces, tables

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError as error:
    raise SettingsError(
        "BIOMEM_DATABASE_URL needs psycopg. In biomem's source folder, run: pip install '.[postgres]'"
    ) from error

CONNECT_SECONDS = 10
MAINTENANCE_SECONDS = 6 * 3600.0
# Advisory locks. The second number is the schema's, so that stores in one database don't wait for each other.
_SCHEMA_LOCK, _FEEDER_LOCK = 0x62696F31, 0x62696F32
_LOCK = "SELECT {}({}, hashtext(coalesce(current_schema(), '')))"

_HOSTS = re.compile(r"^([^/]*//(?:[^@]*@)?)([^@/?]*,[^@/?]*)(?=[/?]|$)")
# Whoever could still need the rows that were replaced before a transaction began. Standbys have no database.
_OLDER = sa.text("""
    SELECT EXISTS (
        SELECT FROM pg_stat_activity, age(CAST(CAST(CAST(:began AS bigint) % 4294967296 AS text) AS xid)) AS since
        WHERE pid <> pg_backend_pid() AND usesysid IS NOT NULL AND (
            age(backend_xid) > since
            OR age(backend_xmin) >= since AND coalesce(datname, current_database()) = current_database()
        )
    )
""")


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


def _open(timeout: float, dialect: object, record: object, arguments: Any, options: Any) -> _Limited:
    # A pooler may give each transaction another session, which wouldn't know a prepared statement.
    connection = _Limited.connect(*arguments, **options, prepare_threshold=None)
    connection.seconds = timeout
    return connection


def _parse(text: str) -> tuple[sa.URL, str]:
    """The URL for SQLAlchemy, which takes a list of hosts only as parameters, and the one to show."""
    several = _HOSTS.match(text)
    try:
        url = sa.make_url(_HOSTS.sub(r"\1", text))
        hosts = conninfo_to_dict(f"postgresql://{several[2]}") if several else {}
        ports = [str(int(port or 5432)) for port in str(hosts.get("port", "")).split(",")]
    except (ArgumentError, ValueError, psycopg.ProgrammingError):  # Their messages may quote the password.
        url = None
    if url is None or "@" in f"{url.host}{url.database}":
        raise SettingsError(
            "BIOMEM_DATABASE_URL can't be read. Write postgresql://user:password@host:port/database, with any @ in the "
            "password as %40."
        )
    shown = str(sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database))
    if several:
        url = url.update_query_dict({"host": str(hosts.get("host", "")), "port": ",".join(ports)})
        shown = shown.replace("//", f"//{several[2]}", 1)
    return url.set(drivername="postgresql+psycopg"), shown


class Postgres:
    """Nothing here outlasts its transaction on the server, so that it works behind a pooler."""

    def __init__(self, url: str, timeout: float) -> None:
        parsed, self.where = _parse(url)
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
        # SQLAlchemy keeps its listeners for ever, so a method would keep this object's connections open.
        sa.event.listen(self._engine, "do_connect", partial(_open, timeout))
        _forks.watch(self)

    def establish(self, fill: Callable[[sa.Connection], object]) -> None:
        """Create the ledger with `fill`, unless it exists."""
        with self.connect() as connection:
            if not sa.inspect(connection).has_table(meta.name):
                connection.exec_driver_sql(_LOCK.format("pg_advisory_xact_lock", _SCHEMA_LOCK))
                if not sa.inspect(connection).has_table(meta.name):
                    fill(connection)
                    connection.commit()

    def connect(self) -> sa.Connection:
        return self._engine.connect()

    @contextmanager
    def patience(self, connection: sa.Connection) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        before, driver.seconds = driver.seconds, max(self._timeout, MAINTENANCE_SECONDS)
        try:
            yield
        finally:
            driver.seconds = before

    def turn(self) -> AbstractContextManager[None]:
        """Writers to one memory queue on its row."""
        return nullcontext()

    def freeze(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def exclude(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"LOCK TABLE {spaces.name} IN EXCLUSIVE MODE")

    @contextmanager
    def lease(self, connection: sa.Connection) -> Iterator[bool]:
        yield bool(connection.exec_driver_sql(_LOCK.format("pg_try_advisory_xact_lock", _FEEDER_LOCK)).scalar())

    def scrub(self, seconds: float) -> bool:
        """The server's log is the server's to recycle."""
        return True

    def compact(self) -> None:
        with self.connect() as connection:
            began = connection.exec_driver_sql("SELECT txid_current()").scalar()
        # A rewrite would copy the erased rows that an older transaction can still see.
        self._persist(lambda connection: not connection.scalar(_OLDER, {"began": began}))
        for table in tables.sorted_tables:
            self._persist(partial(self._rewrite, table))

    def _persist(self, attempt: Callable[[sa.Connection], bool]) -> None:
        deadline = time.monotonic() + self._timeout
        while True:
            with self.connect() as connection, self.patience(connection):
                if attempt(connection):
                    return
            if time.monotonic() > deadline:
                raise StoreError(f"A long transaction keeps erased rows in {self.where}. Purge later.")
            time.sleep(0.1)

    def _rewrite(self, table: sa.Table, connection: sa.Connection) -> bool:
        # Readers queue behind whoever waits for a table's lock.
        connection.exec_driver_sql("SET LOCAL lock_timeout = 100")
        try:
            # It does what VACUUM FULL does, but inside a transaction, which the setting ends with.
            key = sa.inspect(connection).get_pk_constraint(table.name)["name"]
            connection.exec_driver_sql(f'CLUSTER {table.name} USING "{key}"')
            drop_statistics(connection, [table])
            connection.exec_driver_sql(f"ANALYZE {table.name}")
        except OperationalError as error:
            if isinstance(error.orig, psycopg.errors.LockNotAvailable):
                return False
            raise
        kept = ", ".join(samples(connection, table))
        connection.commit()
        if kept:
            raise StoreError(
                f"A view or policy on {table.name} in {self.where} keeps old samples of {kept} in pg_stats. Drop it, "
                "purge, and create it again."
            )
        return True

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
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return f"{reason}. Grant that right. An upgrade or a purge needs the database user who owns the tables."
        return f"{reason}. Check that the server is up, and BIOMEM_DATABASE_URL."

    def after_fork(self) -> None:
        self._engine.dispose(close=False)

    def close(self) -> None:
        self._engine.dispose()
