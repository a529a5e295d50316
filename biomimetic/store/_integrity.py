"""Read a whole ledger, and say what in it doesn't fit together."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa

from biomem._errors import StoreError
from biomem.store._index import UNIT
from biomem.store._ledger import Ledger
from biomem.store._schema import Form, State, engrams, meta, records, spaces, versions
from biomem.store._tables import Row

_REEMBED = "Run reindex with the store's embedder."
_JSON_COLUMNS = ("tags", "triggers", "metadata", "links", "findings", "message", "hidden")


@dataclass
class Findings:
    memories: set[int] = field(default_factory=set)
    records: int = 0
    vectors: int = 0
    problems: list[str] = field(default_factory=list)


def examine(ledger: Ledger) -> Findings:
    """Damage that stops the reading is a finding too. A ledger that can't be reached at all is an error."""
    found, reached = Findings(), False
    try:
        with ledger.snapshot() as connection:
            reached = True
            if damage := ledger.database.damage(connection):
                found.problems.append(f"The database's file is damaged ({damage[0]}). Restore a backup.")
            else:
                _read(connection, found)
    except StoreError as error:
        if not reached:
            raise
        found.problems.append(str(error))
    return found


def _read(connection: sa.Connection, found: Findings) -> None:
    embedder = connection.execute(sa.select(meta.c.value).where(meta.c.key == "embedder")).scalar()
    dimensions = len(json.loads(embedder)["probe"]) if embedder else 0
    faulty: dict[str, list[str]] = defaultdict(list)
    joined = records.outerjoin(spaces, spaces.c.id == records.c.space)
    query = sa.select(records, spaces.c.revision.label("latest")).select_from(joined)
    with connection.execute(query, execution_options={"yield_per": 500}) as rows:
        for row in rows:
            if fault := _fault(row, dimensions):
                faulty[fault].append(row.id)
            if row.state != State.FORGOTTEN:
                found.memories.add(row.space)
                found.records += 1
                found.vectors += len(row.vectors) // (2 * dimensions) if dimensions else 0
    found.problems += [f"{len(ids)} record(s), such as {ids[0]!r}, {fault}" for fault, ids in faulty.items()]
    kept = sa.select(records.c.seq).where(records.c.state != State.FORGOTTEN.value)
    for name, column in (("version", versions.c.record), ("engram", engrams.c.record)):
        orphaned = sa.select(sa.func.count()).where(column.is_not(None), ~kept.where(records.c.seq == column).exists())
        if count := connection.execute(orphaned.select_from(column.table)).scalar():
            found.problems.append(f"{count} {name}(s) outlived their record. Delete them from {column.table.name}.")


def _fault(row: Row, dimensions: int) -> str | None:
    if row.latest is None or not 0 < row.written <= row.revision <= row.latest:
        return "are newer than their memory, or have none. Restore a backup."
    if row.state not in tuple(State) or row.form not in tuple(Form):
        return "have an unknown state or form. Restore a backup."
    if row.state == State.FORGOTTEN:
        left = row.text or row.vectors or row.terms or any(getattr(row, name) for name in _JSON_COLUMNS)
        return "were forgotten but still have content. Restore a backup." if left else None
    try:
        for name in _JSON_COLUMNS:
            json.loads(getattr(row, name) or "null")
    except ValueError:
        return "have labels that aren't JSON. Restore a backup."
    if len(row.units) % UNIT.itemsize:
        return f"have a damaged word index. {_REEMBED}"
    units = np.frombuffer(row.units, UNIT)
    if 4 * int(units["terms"].sum()) != len(row.terms) or (len(units) and units["end"][-1] > len(row.text)):
        return f"have a damaged word index. {_REEMBED}"
    pieces = int(units["piece"][-1]) + 1 if len(units) else 0
    if len(row.vectors) != 2 * dimensions * pieces or not np.isfinite(np.frombuffer(row.vectors, "<f2")).all():
        return f"have damaged vectors. {_REEMBED}"
    return None
