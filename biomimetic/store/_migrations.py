"""Bring a ledger of an older format up to date, in place."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from biomem.store._repositories import OF_FORMAT_1, SESSION_PREFIX, repository_of
from biomem.store._schema import State, records, stamps, tables, to_json

# A column that a view or a policy depends on can't be given a type.
_SAMPLED = sa.text("""
    SELECT a.attname, NOT EXISTS (
        SELECT FROM pg_depend d WHERE d.refobjid = a.attrelid AND d.refobjsubid = a.attnum
        AND d.classid NOT IN (to_regclass('pg_class'), to_regclass('pg_constraint'), to_regclass('pg_attrdef'))
    )
    FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_stats s ON (s.schemaname, s.tablename, s.attname) = (n.nspname, c.relname, a.attname)
    WHERE c.oid = to_regclass(:name)
""")


def add_missing(connection: sa.Connection) -> None:
    """Create the tables, columns and indexes that the schema has gained. A new column is nullable."""
    tables.create_all(connection)
    for table in tables.sorted_tables:
        present = {column["name"] for column in sa.inspect(connection).get_columns(table.name)}
        for column in (column for column in table.c if column.name not in present):
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD {CreateColumn(column).compile(connection)}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)


def drop_stamps(connection: sa.Connection) -> None:
    """`pg_restore --clean` of an older dump leaves the tables that it doesn't know."""
    connection.execute(stamps.delete())


def suspend_hook_rules(connection: sa.Connection) -> None:
    """The hook's records named no repository, so their rules would hold in all. A repository's own store keeps them."""
    if connection.dialect.name == "sqlite":
        file = connection.exec_driver_sql("SELECT file FROM pragma_database_list WHERE name = 'main'").scalar_one()
        if repository_of(Path(file).parent):
            return
    hooked = records.c.session.startswith(SESSION_PREFIX) & (records.c.state != State.FORGOTTEN.value)
    marked = [
        {"own": seq, "metadata": to_json(json.loads(metadata or "{}") | OF_FORMAT_1)}
        for seq, metadata in connection.execute(sa.select(records.c.seq, records.c.metadata).where(hooked))
    ]
    if marked:
        connection.execute(records.update().where(records.c.seq == sa.bindparam("own")), marked)


def _private(table: sa.Table) -> list[sa.Column[object]]:
    """The columns that hold what users wrote, or its terms and vectors."""
    return [c for c in table.c if isinstance(getattr(c.type, "impl", c.type), sa.Text | sa.LargeBinary)]


def drop_statistics(connection: sa.Connection, chosen: Sequence[sa.Table] = ()) -> None:
    """PostgreSQL's planner keeps sample values of each column, which would outlive their rows."""
    for table in chosen or tables.sorted_tables if connection.dialect.name == "postgresql" else ():
        sampled, columns = samples(connection, table), _private(table)
        changes = [f'ALTER "{c.name}" SET STATISTICS 0' for c in columns]
        # That leaves the samples that were taken. Giving a column its own type again removes them, and moves no row.
        changes += [
            f'ALTER "{c.name}" TYPE {c.type.compile(connection.dialect)}' for c in columns if sampled.get(c.name)
        ]
        if changes:
            connection.exec_driver_sql(f"ALTER TABLE {table.name} {', '.join(changes)}")


def samples(connection: sa.Connection, table: sa.Table) -> dict[str, bool]:
    """The private columns that PostgreSQL has samples of, and whether those can be removed."""
    private = {column.name for column in _private(table)}
    return {name: free for name, free in connection.execute(_SAMPLED, {"name": table.name}) if name in private}


# The steps of MIGRATIONS[n] turn format n into n + 1, inside the transaction that then records the new number.
MIGRATIONS: dict[int, list[Callable[[sa.Connection], None]]] = {
    1: [add_missing, drop_stamps, drop_statistics, suspend_hook_rules],
}
