"""One user's or library's records as arrays in the process, kept in step with the ledger."""

from __future__ import annotations

import functools
import json
import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import tzinfo
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from biomem._errors import InputError, StoreError
from biomem._results import Record
from biomem.store._arrays import Array, Growing, starts_of
from biomem.store._ledger import Ledger, Space
from biomem.store._postings import Postings
from biomem.store._schema import NEVER, Form, State
from biomem.store._tables import Head, Row
from biomem.store._vectors import VectorTable
from biomem.text._time import from_micros

# How a record's units are stored.
UNIT = np.dtype(
    [("start", "<u4"), ("end", "<u4"), ("piece", "<u4"), ("tokens", "<u2"), ("terms", "<u2"), ("marks", "<u2")]
)
UNDATED = np.iinfo(np.int64).min
REPLACED = 9  # The state of a row whose record now stands in a later row.
CACHED_BYTES = 4_000_000
_UNWRITTEN = Head(0, 0, 0, 0)
_MESSAGE = Form.MESSAGE.value  # Looking up a member is slow in a loop over every row.

Int64s = NDArray[np.int64]
Int32s = NDArray[np.int32]
Float32s = NDArray[np.float32]


class Rows(NamedTuple):
    """The index's columns, each with a value for every row."""

    seq: Int64s
    """The record's number in the ledger."""
    written: Int64s
    """The revision that last changed its text. `revision` also counts changes of state, uses and links."""
    revision: Int64s
    at: Int64s
    stored_at: Int64s
    expires: Int64s
    session: Int32s
    """This and the next three are numbers in `MemoryIndex.strings`, with 0 for None."""
    role: Int32s
    name: Int32s
    type: Int32s
    before: Int32s
    """The row of the recallable message before it in its session, or -1. Likewise `after`."""
    after: Int32s
    first_unit: Int32s
    units: Int32s
    first_term: Int32s
    terms: Int32s
    first_piece: Int32s
    pieces: Int32s
    tokens: Int32s
    uses: Int32s
    surprise: Float32s
    importance: Float32s
    state: NDArray[np.int8]
    form: NDArray[np.int8]
    marks: NDArray[np.uint16]
    live: NDArray[np.bool_]
    """Whether it can be recalled."""
    hidden: NDArray[np.bool_]
    """Whether all or part of its text is set aside. The other columns are of the rest."""


_DTYPES = [get_args(get_args(hint)[1])[0] for hint in get_type_hints(Rows).values()]


class MemoryIndex:
    """One memory's records as arrays, with a row for each. Hold `lock` while reading it.

    A changed record gets a new row, so that the arrays only ever grow.
    """

    def __init__(
        self,
        space: Space,
        ledger: Ledger | None,
        allow_rule: Callable[[str], object] | None = None,
        masks: bool = False,
    ) -> None:
        self.space, self.allow_rule = space, allow_rule
        self.masks = masks
        """Whether credentials are masked in what is recalled from it. Texts that aren't stored are the caller's own."""
        self.lock = threading.RLock()
        self._ledger = ledger
        self._generation = ledger and ledger.generation
        self.token = object()
        """Tells this index from one that had its place before, without keeping either alive."""
        self.version = 0
        """Goes up whenever a ranking could change."""
        self.erasures = 0
        """Goes up whenever a row stops being recallable, or becomes so again."""
        self.loads = 0
        """Goes up whenever the rows are numbered anew."""
        self.clear()

    def clear(self) -> None:
        """Drop what was loaded. The next `refresh` loads it again."""
        self.number = self.revision = self.stamp = 0
        self._heads: dict[Space, Head] = {}
        self.now = 0
        """The time by which records have expired."""
        self.has_lifetimes = False
        self.pending: set[int] = set()
        """The messages that may ask to forget something, or answer such a request, and wait to be looked at."""
        self.aliases: dict[str | None, str] = {}
        """The true name of each session that has another one here."""
        self.version += 1
        self.erasures += 1
        self.loads += 1
        self._columns = [Growing(dtype) for dtype in _DTYPES]
        self.rows = Rows(*(column.values for column in self._columns))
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
        self._contents: dict[int, Row] = {}
        self._cached_bytes = self._label_bytes = self._replaced = 0

    def newest(self, allowed: Array, count: int) -> Array:
        rows = np.flatnonzero(allowed)
        chosen: Array = rows[np.lexsort((self.rows.seq[rows], self.rows.at[rows]))[: -count - 1 : -1]]
        return chosen

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def nbytes(self) -> int:
        arrays = (self.units, self.unit_row, self.unit_first_term, self.piece_row, self.postings, self.vectors)
        return 20_000 + 550 * self.size + sum(a.nbytes for a in arrays) + self._cached_bytes + 6 * self._label_bytes

    @property
    def numbers(self) -> list[int]:
        """Those of its spaces in the ledger."""
        return [head.number for head in self._heads.values() if head.number]

    def _spaces(self) -> list[Space]:
        return [self.space]

    def refresh(self) -> None:
        """Take in what any process has written since the last call."""
        if (ledger := self._ledger) is None:
            return
        known = self._heads
        heads = {space: ledger.head(space, known.get(space, _UNWRITTEN).revision) for space in self._spaces()}
        # What was loaded may be no part of the ledger any more, as after a restore.
        undone = any(old.revision and not heads.get(space, _UNWRITTEN).follows(old) for space, old in known.items())
        if undone or self._generation != ledger.generation or self._replaced > 1000 + self.size // 2:
            self._generation = ledger.generation
            self.clear()
        since = [(head, self._heads.get(space, _UNWRITTEN).revision) for space, head in heads.items()]
        self._heads = heads
        if not (moved := [(head, revision) for head, revision in since if head.revision != revision]):
            return
        try:
            for rows in self._changes(moved):
                self.take(rows)
        except BaseException as error:
            self.clear()  # Half of a change is worse than none.
            if isinstance(error, ValueError | IndexError | TypeError):
                raise StoreError(f"The store in {ledger.where} has a damaged record. Run `biomem check`.") from error
            raise
        # Several spaces have no number of their own, and so no Chroma collection.
        self.number, _, self.stamp, _ = (-1, 0, 0, 0) if len(heads) > 1 else moved[0][0]
        self.revision = sum(head.revision for head in heads.values())

    def _changes(self, moved: Sequence[tuple[Head, int]]) -> Iterator[Sequence[Row]]:
        assert self._ledger is not None
        for head, revision in moved:
            with closing(self._ledger.changes(head.number, revision)) as changes:
                yield from changes

    def expire(self, now: int) -> None:
        """Let only the records that haven't expired by `now` be recalled. The time may go back."""
        before, self.now = self.now, now
        rows = np.flatnonzero((self.rows.expires > before) != (self.rows.expires > now)).tolist()
        for row in rows:
            self._set_state(row, self.rows.state.item(row))
        self._relink(rows)

    def is_gone(self, rows: Any) -> Any:
        """Whether a row, or each of several, is forgotten or has expired."""
        return (self.rows.state[rows] == State.FORGOTTEN) | (self.rows.expires[rows] <= self.now)

    def is_in_scope(self, row: int) -> bool:
        """Whether it is a scope's own, in an index that also has what is outside that scope."""
        return False

    def rows_with(self, ids: Iterable[str]) -> list[int]:
        return [self.by_id[record_id] for record_id in ids if record_id in self.by_id]

    @property
    def shown(self) -> Array:
        """The recallable rows that aren't wholly hidden."""
        mask: Array = self.rows.live & ~(self.rows.hidden & (self.rows.units == 0))
        return mask

    def take(self, changes: Sequence[Row]) -> None:
        """Apply changed ledger rows, given in the order of their `seq`."""
        fresh, moved = [], []
        for change in changes:
            row = self.by_seq.get(change.seq)
            if row is not None and self.rows.written[row] == change.written:
                self.rows.uses[row], self.rows.revision[row] = change.uses, change.revision
                self._set_links(row, change.links)
                if not change.pending:
                    self.pending.discard(row)
                if self.rows.state[row] != change.state:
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
        live = state <= State.ARCHIVED and self.rows.expires[row] > self.now
        if live != self.rows.live[row]:
            self.postings.count(self.rows.first_term[row : row + 1], self.rows.terms[row : row + 1], 1 if live else -1)
            self.erasures += 1
        self.rows.state[row], self.rows.live[row] = state, live
        self.version += 1

    def _retire(self, row: int) -> None:
        self._set_state(row, REPLACED)
        self._replaced += 1
        self.pending.discard(row)
        for table in (self.labels, self.findings, self.links, self._contents):
            table.pop(row, None)
        if self.rows.form[row] == Form.MESSAGE:
            timeline = self.timelines[self.strings[self.rows.session[row]] or ""]
            del timeline[bisect_left(timeline, self._order(row), key=self._order)]

    def _order(self, row: int) -> tuple[float, int]:
        return self.positions[row], self.rows.seq[row]

    def _code(self, string: str | None) -> int:
        if string not in self.codes:
            self.codes[string] = len(self.strings)
            self.strings.append(string)
        return self.codes[string]

    def _append(self, changes: Sequence[Row]) -> list[int]:
        first = self.size
        rows = range(first, first + len(changes))
        given = dict(zip(changes[0]._fields, zip(*changes, strict=True), strict=True))
        self._name(given, rows)
        expires = np.array([NEVER if at is None else at for at in given["expires"]])
        self.has_lifetimes |= bool(expires.min() < NEVER)
        self.pending.update(row for row, pending in zip(rows, given["pending"], strict=True) if pending)
        values: dict[str, Any] = {
            "expires": expires,
            "hidden": given["hidden"],
            **{name: given[name] for name in ("seq", "written", "revision", "stored_at", "uses", "surprise")},
            **{name: [self._code(string) for string in given[name]] for name in ("session", "role", "name", "type")},
            "state": given["state"],
            "form": given["form"],
            "at": [UNDATED if at is None else at for at in given["at"]],
            "importance": [np.nan if value is None else value for value in given["importance"]],
            "live": (np.array(given["state"]) <= State.ARCHIVED) & (expires > self.now),
            "before": np.full(len(rows), -1),
            "after": np.full(len(rows), -1),
            **self._append_text(given, np.array(rows)),
        }
        for name, column in zip(Rows._fields, self._columns, strict=True):
            column.extend(values[name])
        self.rows = Rows(*(column.values for column in self._columns))
        self.postings.count(values["first_term"][values["live"]], values["terms"][values["live"]], 1)
        self.ids += given["id"]
        self.digests += given["digest"]
        self.positions += given["position"]
        self.parents += given["parent"]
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

    def _name(self, given: dict[str, Any], rows: range) -> None:
        self.by_id.update(zip(given["id"], rows, strict=True))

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
        for row, form, session in zip(
            rows, self.rows.form[rows].tolist(), self.rows.session[rows].tolist(), strict=True
        ):
            if form == _MESSAGE and self.positions[row] < earliest.get(session, math.inf):
                earliest[session] = self.positions[row]
        live = self.rows.live
        for session, position in earliest.items():
            timeline = self.timelines[self.strings[session] or ""]
            start = max(bisect_left(timeline, position, key=self.positions.__getitem__) - 1, 0)
            while start and not live[timeline[start]]:
                start -= 1
            chain = np.array(timeline[start:])
            chain = chain[live[chain]]
            if len(chain):
                self.rows.before[chain[1:]], self.rows.after[chain[:-1]] = chain[:-1], chain[1:]
                self.rows.after[chain[-1]] = -1
                if not start:
                    self.rows.before[chain[0]] = -1

    def contents(self, rows: Sequence[int]) -> list[Row]:
        """These rows' text and labels, from the ledger.

        Raises:
            StaleError: another process changed one of them since the last refresh.
        """
        found = {row: self._contents[row] for row in rows if row in self._contents}
        if self._ledger is not None and (missing := [int(self.rows.seq[row]) for row in rows if row not in found]):
            for content in self._ledger.contents(self.numbers, missing):
                row = self.by_seq[content.seq]
                if content.written != self.rows.written[row]:
                    raise StaleError
                if content.id == self.ids[row]:
                    found[row] = content
                    self.keep(row, content)
            if found.keys() != set(rows):  # Only a restore takes a row away.
                self.clear()
                raise StaleError
        return [found[row] for row in rows]

    def keep(self, row: int, content: Row) -> None:
        """Cache a row's contents. An index with no ledger has no other copy."""
        size = 900 + len(content.text) + len(content.message or content.hidden or "")
        if self._ledger is not None and self._cached_bytes + size > CACHED_BYTES:
            self._contents, self._cached_bytes = {}, 0
        self._contents[row] = content
        self._cached_bytes += size


class StaleError(Exception):
    """A record changed under a reader, which refreshes and reads again."""


class UnpreparedError(Exception):
    """A reader needs something slow. It lets go of its locks, calls `prepare`, and reads again."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        self.prepare = prepare


def record_of(row: Any, local: tzinfo, *, whole: bool = False) -> Record:
    """A record from a ledger row, with `whole` also what is hidden of it. A caller may change its dicts."""
    text, original = row.text, row.message
    if whole and row.hidden:
        _, text, original = json.loads(row.hidden)
    if original:
        message = json.loads(original)
    else:
        message = None if row.form else {"role": row.role, "content": text, **({"name": row.name} if row.name else {})}
    return Record(
        id=row.id,
        text=text,
        role=row.role,
        name=row.name,
        session=row.session,
        at=None if row.at is None else from_micros(row.at).astimezone(local),
        source=row.source,
        title=row.title,
        type=row.type,
        tags=tuple(json.loads(row.tags)) if row.tags else (),
        metadata=json.loads(row.metadata) if row.metadata else {},
        message=message,
        scope=row.scope,
        expires=None if row.expires is None else from_micros(row.expires).astimezone(local),
        hidden=bool(row.hidden),
    )


def held(index: MemoryIndex, record_id: str) -> int | None:
    """A record's row, unless it is unknown, forgotten or expired."""
    row = index.by_id.get(record_id)
    return None if row is None or index.is_gone(row) else row


def required(index: MemoryIndex, record_id: str) -> int:
    if (row := held(index, record_id)) is None:
        raise InputError(f"This memory has no record with the id {record_id!r}.")
    return row
