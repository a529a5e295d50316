"""Bring a ledger of an older format up to date, in place."""

from __future__ import annotations

from collections.abc import Callable

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from biomem.store._schema import tables

# A column that a view or a policy depends on can't be given a type.
_SAMPLED = sa.text("""
    SELECT a.attname FROM pg_attribute a JOIN pg_stats s ON s.attname = a.attname
    WHERE a.attrelid = to_regclass(format('%I.%I', s.schemaname, s.tablename)) AND a.attrelid = to_regclass(:name)
    AND NOT EXISTS (
        SELECT FROM pg_depend d WHERE d.refobjid = a.attrelid AND d.refobjsubid = a.attnum
        AND d.classid NOT IN (to_regclass('pg_class'), to_regclass('pg_constraint'), to_regclass('pg_attrdef'))
    )
""")


def add_missing(connection: sa.Connection) -> None:
    """Create the tables and columns that the schema has gained. A new column is nullable, or has a `server_default`."""
    tables.create_all(connection)
    for table in tables.sorted_tables:
        present = {column["name"] for column in sa.inspect(connection).get_columns(table.name)}
        for column in (column for column in table.c if column.name not in present):
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD {CreateColumn(column).compile(connection)}")


def unsampled(table: sa.Table) -> list[sa.Column[object]]:
    """The columns that hold what users wrote, or its terms and vectors."""
    return [c for c in table.c if isinstance(getattr(c.type, "impl", c.type), sa.Text | sa.LargeBinary)]


def drop_statistics(connection: sa.Connection) -> None:
    """PostgreSQL's planner keeps sample values of each column, which would outlive their rows."""
    for table in tables.sorted_tables if connection.dialect.name == "postgresql" else ():
        sampled, columns = set(connection.scalars(_SAMPLED, {"name": table.name})), unsampled(table)
        changes = [f'ALTER "{c.name}" SET STATISTICS 0' for c in columns]
        # That leaves the samples that were taken. Giving a column its own type again removes them, and moves no row.
        changes += [f'ALTER "{c.name}" TYPE {c.type.compile(connection.dialect)}' for c in columns if c.name in sampled]
        if changes:
            connection.exec_driver_sql(f"ALTER TABLE {table.name} {', '.join(changes)}")


# The steps of MIGRATIONS[n] turn format n into n + 1, inside the transaction that then records the new number.
MIGRATIONS: dict[int, list[Callable[[sa.Connection], None]]] = {
    1: [add_missing, drop_statistics],
}
