"""One user's or library's records as arrays in the process, kept in step with the ledger."""

from __future__ import annotations

import functools
import json
import math
import threading
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from biomem.prompt._errors import StoreError
from biomem.store._arrays import Array, Growing, starts_of
from biomem.store._ledger import Ledger, Row, Space
from biomem.store._postings import Postings
from biomem.store._schema import Form, State
from biomem.store._vectors import VectorTable

# How a record's units are stored.
UNIT = np.dtype(
    [("start", "<u4"), ("end", "<u4"), ("piece", "<u4"), ("tokens", "<u2"), ("terms", "<u2"), ("marks", "<u2")]
)
UNDATED = np.iinfo(np.int64).min
REPLACED = 9  # The state of a row whose record now stands in a later row.
CACHED_BYTES = 4_000_000
_MESSAGE = Form.MESSAGE.value  # Looking up a member is slow in a loop over every row.

_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("seq", "written", "revision", "at", "stored_at"), np.int64),
    **dict.fromkeys(("session", "role", "name", "type", "uses", "tokens", "before", "after"), np.int32),
    **dict.fromkeys(("first_unit", "units", "first_term", "terms", "first_piece", "pieces"), np.int32),
    **dict.fromkeys(("surprise", "importance"), np.float32),
    **dict.fromkeys(("state", "form"), np.int8),
    "marks": np.uint16,
    "live": np.bool_,
}


class Shelf:
    """A row for each record. Hold `lock` while reading it.

    Each name in `_COLUMNS` is an array: `shelf["at"]`. Strings are numbered through `codes`, with 0 for None.
    A changed record gets a new row, so that the other arrays only ever grow.
    """

    def __init__(self, space: Space, ledger: Ledger | None) -> None:
        self.space = space
        self.lock = threading.RLock()
        self._ledger = ledger
        self._generation = ledger and ledger.generation
        self.token = object()
        """Tells this shelf from one that had its place before, without keeping either alive."""
        self.version = 0
        """Goes up whenever a ranking could change."""
        self.erasures = 0
        """Goes up whenever a row stops being recallable, or becomes so again."""
        self.clear()

    def clear(self) -> None:
        """Drop what was loaded. The next `refresh` loads it again."""
        self.number = self.revision = self.stamp = 0
        self.version += 1
        self.erasures += 1
        self._columns = {name: Growing(dtype) for name, dtype in _COLUMNS.items()}
        self.units = Growing(UNIT)
        self.unit_row = Growing(np.int32)
        self.unit_first_term = Growing(np.int32)
        self.piece_row = Growing(np.int32)
        self.postings = Postings()
        self.vectors = VectorTable(0)
        self.codes: dict[str | None, int] = {None: 0}
        self.strings: list[str | None] = [None]
        self.ids: list[str] = []
        self.digests: list[int] = []
        self.positions: list[float] = []
        self.parents: list[str | None] = []
        self.by_id: dict[str, int] = {}
        self.by_seq: dict[int, int] = {}
        self.timelines: dict[str, list[int]] = {}
        """Each session's messages in order, with its tombstones and abandoned branches."""
        self.labels: dict[int, dict[str, Any]] = {}
        """The source, title, tags, triggers and metadata of the rows that have any."""
        self.findings: dict[int, dict[str, Any]] = {}
        self.links: dict[int, list[tuple[int, float]]] = {}
        self.derived: dict[str, Any] = {}
        """What other modules work out from the rows and keep up to date themselves."""
        self._contents: dict[int, Row] = {}
        self._cached_bytes = self._label_bytes = self._replaced = 0

    def __getitem__(self, column: str) -> Array:
        return self._columns[column].values

    def cells(self, row: int, *columns: str) -> list[Any]:
        """One row's values, as plain numbers."""
        return [self._columns[column].values.item(row) for column in columns]

    def newest(self, allowed: Array, count: int) -> Array:
        rows = np.flatnonzero(allowed)
        chosen: Array = rows[np.lexsort((self["seq"][rows], self["at"][rows]))[: -count - 1 : -1]]
        return chosen

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def nbytes(self) -> int:
        arrays = (self.units, self.unit_row, self.unit_first_term, self.piece_row, self.postings, self.vectors)
        return 20_000 + 550 * self.size + sum(a.nbytes for a in arrays) + self._cached_bytes + 6 * self._label_bytes

    def refresh(self) -> None:
        """Take in what any process has written since the last call."""
        if self._ledger is None:
            return
        number, revision, stamp, ours = self._ledger.head(self.space, self.revision)
        # What was loaded may be no part of the ledger any more, as after a restore.
        undone = self.revision and (revision < self.revision or (number, ours) != (self.number, self.stamp))
        if undone or self._generation != self._ledger.generation:
            self._generation = self._ledger.generation
            self.clear()
        if revision == self.revision:
            return
        if self._replaced > 1000 + self.size // 2:
            self.clear()
        try:
            with closing(self._ledger.changes(number, self.revision)) as changes:
                for rows in changes:
                    self.take(rows)
        except BaseException as error:
            self.clear()  # Half of a change is worse than none.
            if isinstance(error, ValueError | IndexError | TypeError):
                raise StoreError(
                    f"The store in {self._ledger.where} has a damaged record. Run `biomem check`."
                ) from error
            raise
        self.number, self.revision, self.stamp = number, revision, stamp

    def take(self, changes: Sequence[Row]) -> None:
        """Apply changed ledger rows, given in the order of their `seq`."""
        fresh, moved = [], []
        for change in changes:
            row = self.by_seq.get(change.seq)
            if row is not None and self["written"][row] == change.written:
                self["uses"][row], self["revision"][row] = change.uses, change.revision
                self._set_links(row, change.links)
                if self["state"][row] != change.state:
                    self._set_state(row, change.state)
                    moved.append(row)
                continue
            if row is not None:
                self._retire(row)
            fresh.append(change)
        if fresh:
            moved += self._append(fresh)
        self._relink(moved)

    def _set_links(self, row: int, links: str | None) -> None:
        parsed = [(seq, weight) for seq, weight in json.loads(links)] if links else None
        if parsed != self.links.get(row):
            self.version += 1
            self.links[row] = parsed or []

    def _set_state(self, row: int, state: int) -> None:
        live = state <= State.ARCHIVED
        if live != self["live"][row]:
            self.postings.count(self["first_term"][row : row + 1], self["terms"][row : row + 1], 1 if live else -1)
            self.erasures += 1
        self["state"][row], self["live"][row] = state, live
        self.version += 1

    def _retire(self, row: int) -> None:
        self._set_state(row, REPLACED)
        self._replaced += 1
        for table in (self.labels, self.findings, self.links, self._contents):
            table.pop(row, None)
        if self["form"][row] == Form.MESSAGE:
            timeline = self.timelines[self.strings[self["session"][row]] or ""]
            del timeline[bisect_left(timeline, self._order(row), key=self._order)]

    def _order(self, row: int) -> tuple[float, int]:
        return self.positions[row], self["seq"][row]

    def _code(self, string: str | None) -> int:
        if string not in self.codes:
            self.codes[string] = len(self.strings)
            self.strings.append(string)
        return self.codes[string]

    def _append(self, changes: Sequence[Row]) -> list[int]:
        first = self.size
        rows = range(first, first + len(changes))
        given = dict(zip(changes[0]._fields, zip(*changes, strict=True), strict=True))
        values: dict[str, Any] = {
            **{name: given[name] for name in ("seq", "written", "revision", "stored_at", "uses", "surprise")},
            **{name: [self._code(string) for string in given[name]] for name in ("session", "role", "name", "type")},
            "state": given["state"],
            "form": given["form"],
            "at": [UNDATED if at is None else at for at in given["at"]],
            "importance": [np.nan if value is None else value for value in given["importance"]],
            "live": np.array(given["state"]) <= State.ARCHIVED,
            "before": np.full(len(rows), -1),
            "after": np.full(len(rows), -1),
            **self._append_text(given, np.array(rows)),
        }
        for name, column in self._columns.items():
            column.extend(values[name])
        self.postings.count(values["first_term"][values["live"]], values["terms"][values["live"]], 1)
        self.ids += given["id"]
        self.digests += given["digest"]
        self.positions += given["position"]
        self.parents += given["parent"]
        self.by_id.update(zip(given["id"], rows, strict=True))
        self.by_seq.update(zip(given["seq"], rows, strict=True))
        self._append_labels(given, rows)
        for row, form, session in zip(rows, given["form"], given["session"], strict=True):
            if form == _MESSAGE:
                timeline = self.timelines.setdefault(session or "", [])
                if not timeline or self.positions[timeline[-1]] < self.positions[row]:
                    timeline.append(row)
                else:
                    timeline.insert(bisect_left(timeline, self._order(row), key=self._order), row)
        self.version += 1
        return list(rows)

    def _append_text(self, given: dict[str, Any], rows: Array) -> dict[str, Array]:
        units = np.frombuffer(b"".join(given["units"]), UNIT)
        counts = np.array([len(blob) // UNIT.itemsize for blob in given["units"]])
        terms = np.array([len(blob) // 4 for blob in given["terms"]])
        if units["terms"].sum() != terms.sum():
            raise ValueError("the units don't match the terms")
        owner, held = np.arange(len(rows)).repeat(counts), counts > 0
        pieces, marks = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.uint16)
        if len(units):
            pieces[held] = units["piece"][counts.cumsum()[held] - 1] + 1
            marks[held] = np.bitwise_or.reduceat(units["marks"], starts_of(counts)[held])
        values = {
            "first_unit": len(self.units.values) + starts_of(counts),
            "units": counts,
            "first_term": len(self.postings.stream.values) + starts_of(terms),
            "terms": terms,
            "first_piece": len(self.vectors) + starts_of(pieces),
            "pieces": pieces,
            "tokens": np.bincount(owner, units["tokens"], len(rows)),
            "marks": marks,
        }
        if len(units):
            vectors = np.frombuffer(b"".join(given["vectors"]), "<f2")
            vectors = vectors.reshape(pieces.sum(), len(vectors) // pieces.sum())
            if not len(self.vectors):
                self.vectors = VectorTable(vectors.shape[1])
            self.vectors.extend(vectors)
        self.unit_first_term.extend(len(self.postings.stream.values) + starts_of(units["terms"].astype(np.int64)))
        numbers = len(self.units.values) + np.arange(len(units))
        self.postings.extend(np.frombuffer(b"".join(given["terms"]), "<u4"), numbers.repeat(units["terms"]))
        self.units.extend(units)
        self.unit_row.extend(rows[owner])
        self.piece_row.extend(rows.repeat(pieces))
        return values

    def _append_labels(self, given: dict[str, Any], rows: range) -> None:
        read_findings = functools.cache(json.loads)  # Most rows have one of a few, and nothing changes them.
        for name in ("source", "title", "tags", "triggers", "metadata", "findings", "links"):
            for row, value in zip(rows, given[name], strict=True):
                if value is None:
                    continue
                self._label_bytes += len(value)
                if name == "links":
                    self._set_links(row, value)
                elif name == "findings":
                    self.findings[row] = read_findings(value)
                else:
                    self.labels.setdefault(row, {})[name] = value if name in ("source", "title") else json.loads(value)

    def _relink(self, rows: list[int]) -> None:
        """Point each recallable message at its neighbours, from the earliest changed place in each session."""
        earliest: dict[int, float] = {}
        for row, form, session in zip(rows, self["form"][rows].tolist(), self["session"][rows].tolist(), strict=True):
            if form == _MESSAGE and self.positions[row] < earliest.get(session, math.inf):
                earliest[session] = self.positions[row]
        live = self["live"]
        for session, position in earliest.items():
            timeline = self.timelines[self.strings[session] or ""]
            start = max(bisect_left(timeline, position, key=self.positions.__getitem__) - 1, 0)
            while start and not live[timeline[start]]:
                start -= 1
            chain = np.array(timeline[start:])
            chain = chain[live[chain]]
            if len(chain):
                self["before"][chain[1:]], self["after"][chain[:-1]] = chain[:-1], chain[1:]
                self["after"][chain[-1]] = -1
                if not start:
                    self["before"][chain[0]] = -1

    def contents(self, rows: Sequence[int]) -> list[Row]:
        """These rows' text and labels, from the ledger.

        Raises:
            StaleError: another process changed one of them since the last refresh.
        """
        found = {row: self._contents[row] for row in rows if row in self._contents}
        if self._ledger is not None and (missing := [int(self["seq"][row]) for row in rows if row not in found]):
            for content in self._ledger.contents(self.number, missing):
                row = self.by_seq[content.seq]
                if content.written != self["written"][row]:
                    raise StaleError
                if content.id == self.ids[row]:
                    found[row] = content
                    self.keep(row, content)
            if found.keys() != set(rows):  # Only a restore takes a row away.
                self.stamp = -1
                raise StaleError
        return [found[row] for row in rows]

    def keep(self, row: int, content: Row) -> None:
        """Cache a row's contents. A shelf with no ledger has no other copy."""
        size = 900 + len(content.text) + len(content.message or "")
        if self._ledger is not None and self._cached_bytes + size > CACHED_BYTES:
            self._contents, self._cached_bytes = {}, 0
        self._contents[row] = content
        self._cached_bytes += size


class StaleError(Exception):
    """A record changed under a reader, which refreshes and reads again."""
