"""Copy every table of a live ledger, as it is at one instant, to a folder or to another database."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from biomem._errors import InputError, StoreError
from biomem.store import _sqlite
from biomem.store._ledger import MARKS, Ledger, initialise
from biomem.store._schema import State, meta, records, spaces, tables
from biomem.store._tables import ERASED, put_setting, renew

_ROWS = 500
_LOCK_SECONDS = 60


def to_folder(source: Ledger, folder: Path) -> tuple[int, int]:
    """Returns the numbers of memories and records. The copy has the store's key. A failure leaves nothing behind."""
    counts = []

    def fill(target: sa.Connection) -> None:
        initialise(target)
        counts.append(_copy(source, target))

    try:
        taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
        if taken or not _sqlite.create(folder, fill, _LOCK_SECONDS, source.key):
            raise InputError(f"{folder} already holds something. Give a new or empty folder for the backup.")
    except (OSError, SQLAlchemyError) as error:
        reason = getattr(error, "orig", None) or error
        raise StoreError(f"Can't write the backup in {folder}: {reason}. Check its space and permissions.") from error
    return counts[0]


def to_ledger(source: Ledger, target: Ledger) -> tuple[int, int]:
    """The same, in one transaction of a ledger that has never been written to."""
    with target.exclusive() as connection:
        if connection.execute(sa.select(spaces.c.id).limit(1)).first():
            raise InputError(f"{target.where} already holds a biomem store. Give an empty database.")
        connection.execute(meta.delete().where(meta.c.key.not_in(MARKS)))
        counts = _copy(source, connection)
        generation = renew(connection, "generation")
        for table in tables.sorted_tables:
            if connection.dialect.name == "postgresql" and (key := table.autoincrement_column) is not None:
                counter = sa.func.pg_get_serial_sequence(table.name, key.name)
                connection.execute(sa.select(sa.func.setval(counter, sa.func.max(key))))
    target.generation = generation
    return counts


def _copy(source: Ledger, target: sa.Connection) -> tuple[int, int]:
    """The copy keeps its own marks, so that it never shares the original's Chroma collections."""
    with closing(_rows(source)) as batches:
        for table, rows in batches:
            if table is meta:
                for row in (row for row in rows if row["key"] not in (*MARKS, ERASED)):
                    put_setting(target, row["key"], row["value"])
            else:
                target.execute(table.insert(), rows)
    held = sa.select(sa.func.count(records.c.space.distinct()), sa.func.count())
    memories, count = target.execute(held.where(records.c.state != State.FORGOTTEN.value)).one()
    return memories, count


def _rows(source: Ledger) -> Generator[tuple[sa.Table, list[dict[str, Any]]], None, None]:
    """A generator, so that the target's failures aren't taken for the source's."""
    with source.snapshot() as connection:
        for table in tables.sorted_tables:
            with connection.execute(sa.select(table), execution_options={"stream_results": True}) as result:
                for rows in result.mappings().partitions(_ROWS):
                    yield table, [dict(row) for row in rows]
