"""One memory's rows in the ledger's tables. The rest of biomem reads and writes them through this, with no SQL."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from biomem.store._schema import engrams, meta, records, sessions, versions

Row = Any  # A result row, read by column name.
# Set while SQLite's file may hold a copy of erased text. It overwrites a row that is deleted, but not the place that a
# row left when pages were rebalanced.
ERASED = "erased"


Table = Literal["records", "versions", "sessions", "engrams"]
_TABLES = {"records": records, "versions": versions, "sessions": sessions, "engrams": engrams}


class Head(NamedTuple):
    """Where a space's history ends. All are 0 if nothing was ever written to it."""

    number: int
    revision: int
    stamp: int
    earlier_stamp: int
    """That of the revision that the caller asked about."""

    def follows(self, old: Head) -> bool:
        """Whether the history that ended at `old`, whose revision was asked about, is part of this one."""
        return self.revision >= old.revision and (self.number, self.earlier_stamp) == (old.number, old.stamp)


# Beside a list of `seq`s. Given the bare column, SQLite walks the whole space's index instead of looking them up.
_unindexed_space = records.c.space + sa.literal_column("0")


def batches(values: Sequence[int], size: int = 900) -> Iterator[list[int]]:
    """Databases limit a statement's parameters."""
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that has `on_conflict_*`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


class Tables:
    """One space's rows, on one connection. In each `where`, a list allows any of its values."""

    def __init__(self, connection: sa.Connection, space: int) -> None:
        self.connection, self.space = connection, space

    def _conditions(self, table: sa.Table, where: Mapping[str, Any]) -> Iterator[list[sa.ColumnElement[bool]]]:
        if table is versions:
            own = sa.exists().where(records.c.seq == versions.c.record, _unindexed_space == self.space)
        else:
            own = table.c.space == self.space  # type: ignore[assignment]
        equal = [own, *(table.c[name] == value for name, value in where.items() if not isinstance(value, list))]
        listed = [[table.c[name].in_(part) for part in batches(v)] for name, v in where.items() if isinstance(v, list)]
        return ([*equal, *parts] for parts in product(*listed))

    def rows(self, name: Table, columns: str = "", /, *, after: int | None = None, **where: Any) -> Iterator[Row]:
        """In the order of their keys. `columns` are separated by spaces, and `after` is a `seq` to start beyond."""
        table = _TABLES[name]
        query = sa.select(*(table.c[column] for column in columns.split()) if columns else table.c)
        query = (query if after is None else query.where(table.c.seq > after)).order_by(*table.primary_key)
        for conditions in self._conditions(table, where):
            yield from self.connection.execute(query.where(*conditions).execution_options(yield_per=1000))

    def count(self, name: Table) -> int:
        own = next(self._conditions(_TABLES[name], {}))
        return self.connection.execute(sa.select(sa.func.count()).where(*own)).scalar() or 0


class Transaction(Tables):
    """A write to one space, which no other write to that space overlaps."""

    def __init__(self, connection: sa.Connection, head: Head) -> None:
        super().__init__(connection, head.number)
        self.revision = head.revision + 1
        self.follows = head.revision, head.stamp
        """The write before this one."""
        self.erasing = False

    def add(self, rows: Sequence[Mapping[str, Any]]) -> None:
        shared = {"space": self.space, "revision": self.revision, "written": self.revision}
        if rows:
            self.connection.execute(records.insert(), [{**row, **shared} for row in rows])

    def mark(self, seqs: Sequence[int], **values: Any) -> None:
        """Change records' state, uses or links."""
        for batch in batches(seqs):
            change = records.update().where(_unindexed_space == self.space, records.c.seq.in_(batch))
            self.connection.execute(change.values(revision=self.revision, **values))

    def rewrite(self, seqs: Sequence[int], values: Mapping[str, Any]) -> None:
        """Change what records say."""
        self.mark(seqs, written=self.revision, **values)

    def strengthen(self, seqs: Sequence[int]) -> None:
        """Count a use of each record, which slows its decay."""
        self.mark(seqs, uses=records.c.uses + 1)

    def insert(self, name: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        own = {} if name == "versions" else {"space": self.space}
        if rows:
            self.connection.execute(_TABLES[name].insert(), [{**row, **own} for row in rows])

    def delete(self, name: Table, /, **where: Any) -> None:
        for conditions in self._conditions(_TABLES[name], where):
            self.connection.execute(_TABLES[name].delete().where(*conditions))

    def clear_topics(self) -> None:
        own = sessions.update().where(sessions.c.space == self.space, sessions.c.topic.is_not(None))
        self.connection.execute(own.values(topic=None))

    def erased(self) -> None:
        """Note that text is gone for good, so that `close` clears SQLite's file of any stray copy."""
        if not self.erasing and self.connection.dialect.name == "sqlite":
            renew(self.connection, ERASED)
        self.erasing = True

    def set_session(self, name: str, **values: Any) -> None:
        statement = insert(self.connection, sessions).values(space=self.space, name=name, **values)
        self.connection.execute(statement.on_conflict_do_update(index_elements=["space", "name"], set_=values))


def put_setting(connection: sa.Connection, key: str, value: str) -> None:
    statement = insert(connection, meta).values(key=key, value=value)
    connection.execute(statement.on_conflict_do_update(index_elements=["key"], set_={"value": value}))


def renew(connection: sa.Connection, key: str) -> str:
    """Give a mark a new value."""
    put_setting(connection, key, value := uuid.uuid4().hex)
    return value
