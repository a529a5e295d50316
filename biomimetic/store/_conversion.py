"""Convert a store to another embedder, wholly or not at all, while others go on writing to it."""

from __future__ import annotations

import io
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import sqlalchemy as sa

from biomem.store._embedders import Embedder
from biomem.store._engine import Engine
from biomem.store._schema import State, engrams, records, sessions, spaces
from biomem.store._tables import Row, batches, put_setting, renew

_ROWS = 256
Values = dict[str, Any]
Converter = Callable[[Sequence[Row]], list[Values]]
"""Gives the new columns of each row."""
# A row's table and number, and when its text was written. An engram's row never changes.
Key = tuple[sa.Table, int, int]


class _Stage:
    """New columns wait in a nameless file, so that the slow work holds no lock and little memory."""

    def __init__(self, converters: tuple[Converter, Converter], file: IO[bytes]) -> None:
        self._converters, self._file = converters, file
        self._places: dict[Key, int] = {}

    def missing(self, keys: Sequence[Key]) -> Iterator[tuple[sa.Table, list[int]]]:
        for table in (records, engrams):
            for batch in batches([key[1] for key in keys if key[0] is table and key not in self._places], _ROWS):
                yield table, batch

    def add(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for row, values in zip(rows, self._converters[table is engrams](rows), strict=True):
            self._places[table, row.seq, row.written if table is records else 0] = self._file.seek(0, 2)
            pickle.dump(values, self._file)

    def __getitem__(self, key: Key) -> Values:
        self._file.seek(self._places[key])
        return {"number": key[1], **pickle.load(self._file)}


def _keys(connection: sa.Connection) -> list[Key]:
    held = sa.select(records.c.seq, records.c.written).where(records.c.state != State.FORGOTTEN.value)
    learned = sa.select(engrams.c.seq).where(engrams.c.request != "")
    return [
        *((records, seq, written) for seq, written in connection.execute(held.order_by(records.c.seq))),
        *((engrams, seq, 0) for seq in connection.execute(learned).scalars()),
    ]


def _rows(connection: sa.Connection, table: sa.Table, seqs: list[int]) -> Sequence[Row]:
    return connection.execute(sa.select(table).where(table.c.seq.in_(seqs))).all()


def reembed(
    engine: Engine,
    embedder: Embedder,
    converters: tuple[Converter, Converter],
    progress: Callable[[int, int], object] | None,
) -> int:
    """`converters` are for records and for engrams. Returns how many records there were.

    The engine then has the new embedder."""
    ledger, identity = engine.ledger, embedder.adopt()
    # The system's temporary folder is often in memory, and shared.
    folder = engine.path if engine.path.is_dir() else None
    with ledger.guarded():
        # An encrypted store's terms and vectors never reach a disk in the clear.
        file = io.BytesIO() if ledger.key else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    with file:
        stage = _Stage(converters, file)
        for first in (True, False):  # The second pass takes in what was written during the first.
            with ledger.reading(patient=True) as connection:
                keys = _keys(connection)
            done, total = 0, sum(1 for key in keys if key[0] is records)
            for table, seqs in stage.missing(keys):
                with ledger.reading() as connection:
                    rows = _rows(connection, table, seqs)
                stage.add(table, rows)
                if progress and first and table is records:
                    progress(done := done + len(seqs), total)
        with ledger.exclusive() as connection:
            ledger.confirm(connection)
            count = _swap(connection, stage)
            put_setting(connection, "embedder", identity)
            renew(connection, "index")
            generation = renew(connection, "generation")
    engine.convert(embedder, generation)
    return count


def _swap(connection: sa.Connection, stage: _Stage) -> int:
    keys = _keys(connection)
    for table, seqs in stage.missing(keys):
        stage.add(table, _rows(connection, table, seqs))
    for table in (records, engrams):
        own, update = (
            [key for key in keys if key[0] is table],
            table.update().where(table.c.seq == sa.bindparam("number")),
        )
        for start in range(0, len(own), _ROWS):
            connection.execute(update, [stage[key] for key in own[start : start + _ROWS]])
    connection.execute(sessions.update().values(topic=None))  # It holds a vector.
    connection.execute(spaces.update().values(revision=spaces.c.revision + 1))
    return sum(1 for key in keys if key[0] is records)
