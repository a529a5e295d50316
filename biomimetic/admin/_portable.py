"""One user's whole memory as a JSON Lines file, which gives the same prompts in any other store."""

from __future__ import annotations

import json
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from biomem import _arguments
from biomem._errors import InputError, LimitError
from biomem.admin import _portable_lines as lines
from biomem.admin._portable_lines import Incoming, Line
from biomem.admin._renumbering import renumbered
from biomem.engrams._rows import request_vectors
from biomem.reading._message import Message
from biomem.store._index import UNIT, MemoryIndex
from biomem.store._ledger import EVERY_SCOPE
from biomem.store._repositories import OF_FORMAT_1, SESSION_PREFIX
from biomem.store._schema import FORMAT, Form, State, to_json
from biomem.store._sqlite import FILE
from biomem.store._tables import Row, Tables, Transaction
from biomem.store._view import View
from biomem.text._decoding import Value, decoded, json_values
from biomem.write._analysis import Analysis
from biomem.write._commit import Analyses, Change, commit, row_of
from biomem.write._forget_requests import obey

VERSION = 2
MARK = "biomem_export"
_SAME_EMBEDDER = 0.9999
_UNKNOWN_SURPRISE = 0.5
_BLANK = Analysis(
    np.zeros(0, UNIT), np.zeros(0, "<u4"), [], Message("", (), personal=False), "", {}, np.zeros((0, 0), np.float16)
)


@dataclass(frozen=True, kw_only=True)
class Exported:
    """`records` leaves out the tombstones, which the file has too."""

    records: int
    sessions: int
    engrams: int


@dataclass(frozen=True, kw_only=True)
class Restored:
    """What was added, and the records that were skipped as `present` already or as `forgotten` here."""

    records: int = 0
    sessions: int = 0
    engrams: int = 0
    present: int = 0
    forgotten: int = 0


def export(view: View, path: Path) -> Exported:
    """Write this memory as it is at one instant. The file appears whole or not at all, readable by its owner only."""
    target, counts = path.resolve(), Counter[str]()
    for part in view.owned() if view.access == "full" else ():
        obey(part)
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a file. Give a file's name, such as memory.jsonl.")
    if target.name.startswith(FILE) and (target.parent / FILE).exists():
        raise InputError(f"{target} belongs to a store. Give another name, such as memory.jsonl.")
    try:
        with tempfile.TemporaryDirectory(prefix=".biomem-export-", dir=target.parent) as scratch:
            draft = Path(scratch, "export")
            draft.touch(0o600)
            # A lone surrogate is written as its JSON escape.
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
                for line in _lines(view):
                    counts[line["kind"]] += line.get("state") != "forgotten"
                    file.write(json.dumps(line, ensure_ascii=False) + "\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Can't write {target}: {error.strerror}. Choose a folder that you can write.") from error
    return Exported(records=counts["record"], sessions=counts["session"], engrams=counts["engram"])


def _lines(view: View) -> Iterator[Line]:
    ledger = view.engine.ledger
    parts = [(part.space.scope, part.number()) for part in view.owned()]
    yield {
        MARK: VERSION,
        "kind": "header",
        view.space.kind: view.space.name,
        "exported_at": lines.written_time(view.micros()),
        "index_format": FORMAT,
        "embedder": lines.parsed(ledger.setting("embedder")),
    }
    with ledger.snapshot() as connection:
        for scope, number in parts:
            yield from [{"kind": "scope", "name": scope}] * bool(scope)
            yield from _body(Tables(connection, number), view.micros())
    yield {"kind": "end"}


def _body(tables: Tables, now: int) -> Iterator[Line]:
    """Without what has expired, or quotes it."""
    stored = list(tables.rows("records", "seq id written expires"))
    listed = [row for row in stored if row.expires is None or row.expires > now]
    ids, written = {row.seq: row.id for row in listed}, {row.seq: row.written for row in listed}
    numbers = {seq: number for number, seq in enumerate(ids, 1)}
    earlier: dict[int, list[Row]] = defaultdict(list)
    for old in tables.rows("versions"):
        earlier[old.record].append(old)
    for row in (row for row in tables.rows("records") if row.seq in ids):
        yield lines.record_line(row, numbers[row.seq], earlier.get(row.seq, ()), ids)
    for row in tables.rows("sessions"):
        if state := lines.parsed(row.attention):
            state = renumbered(state, numbers, lambda seq, mark: int(written[seq] == mark))
        line = lines.session_line(row, state)
        yield {key: value for key, value in line.items() if key != "topic" or len(listed) == len(stored)}
    yield from (
        lines.engram_line(row, ids) for row in tables.rows("engrams") if row.record is None or row.record in ids
    )


def restore(view: View, path: Path) -> Restored:
    """Add an export to this memory, each scope wholly or not at all. What the memory has, or has forgotten, stays."""
    try:
        text = decoded(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Give the path of an export.") from error
    return restore_values(view, json_values(text, str(path)), str(path))


def is_header(value: object) -> bool:
    return isinstance(value, dict) and MARK in value


def restore_values(view: View, values: Iterable[Value], name: str) -> Restored:
    """As `restore`, from a file that is already being read."""
    parts = {scope: own for scope, own in _read(values, name).items() if own.records or own.sessions or own.engrams}
    if view.space.scope and len(parts) > 1:
        raise InputError(f"{name} holds several scopes, which one scope would mix. Import it outside any.")
    views = {scope: view.of(view.space._replace(scope=view.space.scope or scope)) for scope in parts}
    total = Counter[str]()
    for scope, restoring in [(scope, _Restoring(views[scope], contents)) for scope, contents in parts.items()]:
        commit(views[scope], restoring.plan)
        total.update(asdict(restoring.result))
    return Restored(**total)


@dataclass
class _Contents:
    header: Line
    records: dict[str, Incoming] = field(default_factory=dict)
    sessions: dict[str, Line] = field(default_factory=dict)
    engrams: dict[str, Line] = field(default_factory=dict)

    def take(self, line: Line) -> None:
        match line["kind"]:
            case "record":
                record = lines.read_record(line)
                self.records[record.id] = record
            case "session":
                session = lines.read_session(line)
                renumbered(session["attention"] or {}, {}, lambda _, mark: mark)  # A fault shows here, with its line.
                self.sessions[session["name"]] = session
            case "engram":
                engram = lines.read_engram(line)
                self.engrams[engram["id"]] = engram
            case other:
                raise InputError(f"The kind {other!r:.60} is unknown. Use record, session, engram or scope.")


def _read(values: Iterable[Value], name: str) -> dict[str, _Contents]:
    """By scope. What is outside any is under ""."""
    remaining = iter(values)
    first = next(remaining, None)
    if first is None or not is_header(first.data):
        raise InputError(f"{name} is not a biomem export: its first line lacks {MARK!r}. Try `biomem import`.")
    if first.data[MARK] not in range(1, VERSION + 1):
        raise InputError(
            f"{name} has version {first.data[MARK]!r:.20}, and this biomem reads up to {VERSION}. Upgrade it."
        )
    parts, scope, number = defaultdict[str, _Contents](lambda: _Contents(first.data)), "", first.line
    for line, number, _ in remaining:
        try:
            if line["kind"] == "end":
                if after := next(remaining, None):
                    raise InputError(f"The export ends here, but line {after.line} goes on. Keep one in each file.")
                return parts
            if line["kind"] != "scope":
                parts[scope].take(line)
            elif (scope := _arguments.name("A scope's name", line["name"])) == EVERY_SCOPE:
                raise InputError(f"No scope can be named {scope!r}.")
        except (InputError, LimitError) as error:
            raise type(error)(f"{name}, line {number}: {error}") from error
        except KeyError as error:
            raise InputError(f"{name}, line {number}: the key {error} is missing. Export it again.") from error
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{name}, line {number}: a value has the wrong shape ({error}).") from error
    raise InputError(f"{name} is cut short after line {number}: it has no end line. Export or copy it again.")


class _Restoring:
    """Stored indexes and vectors are reused where they are still right, and made again where not."""

    def __init__(self, view: View, contents: _Contents) -> None:
        self._view, self._contents = view, contents
        self.result = Restored()
        if contents.header[MARK] == 1 and not view.space.scope:  # As when a store of that format is opened.
            for draft in (record.draft for record in contents.records.values()):
                if (draft.session or "").startswith(SESSION_PREFIX) and draft.state != State.FORGOTTEN:
                    draft.metadata |= OF_FORMAT_1
        view.engine.embedder.ready()
        self._same = _same_embedder(contents.header.get("embedder"), view.engine.ledger.setting("embedder"))
        known = view.read(lambda index: set(index.by_id))
        self._rows = self._analysed([record for record in contents.records.values() if record.id not in known])
        embedder, learned = view.engine.embedder, [engram for engram in contents.engrams.values() if engram["request"]]
        stale = [engram for engram in learned if not self._same or len(engram["vector"]) != 2 * embedder.dimensions]
        vectors = request_vectors(embedder, (engram["request"] for engram in stale))
        for engram, vector in zip(stale, vectors, strict=True):
            engram["vector"] = vector

    def _analysed(self, incoming: list[Incoming]) -> dict[str, dict[str, Any]]:
        reusable = self._same and self._contents.header.get("index_format") == FORMAT
        stale = [r for r in incoming if r.draft.state != State.FORGOTTEN and not (reusable and r.index)]
        analyses = dict(zip((r.id for r in stale), Analyses(self._view).of([r.draft for r in stale]), strict=True))
        rows, now = {}, self._view.micros()
        for record in incoming:
            row = row_of(record.draft, analyses.get(record.id, _BLANK), _UNKNOWN_SURPRISE, now)
            if record.id not in analyses:
                row |= {"type": None, **(record.index or {})}
            rows[record.id] = {**row, "importance": record.draft.importance, **record.columns}
        return rows

    def plan(self, index: MemoryIndex) -> Change:
        contents, state = self._contents, index.rows.state
        erased = {i for i in contents.records if i in index.by_id and state[index.by_id[i]] == State.FORGOTTEN}
        lost = {i for i in erased if contents.records[i].draft.state != State.FORGOTTEN}
        # A summary quotes its sources, so it would bring their text back.
        lost |= {
            record.id
            for record in contents.records.values()
            if record.draft.form == Form.DERIVED and any(target in erased for target, _ in record.links)
        }
        new = [record for record in contents.records.values() if record.id not in index.by_id and record.id not in lost]
        emptied = {name for name, rows in index.timelines.items() if (state[rows] == State.FORGOTTEN).all()}
        emptied &= {contents.records[i].draft.session for i in lost}
        names = {row.name for row in self._view.engine.ledger.rows(index.number, "sessions", "name")}
        learned = {row.id for row in self._view.engine.ledger.rows(index.number, "engrams", "id")}
        new_sessions = [s for name, s in contents.sessions.items() if name not in names and name not in emptied]
        new_engrams = [
            engram
            for key, engram in contents.engrams.items()
            if key not in learned and engram["record"] not in erased and engram["session"] not in emptied
        ]
        held = sum(record.draft.state != State.FORGOTTEN for record in contents.records.values())
        added = sum(record.draft.state != State.FORGOTTEN for record in new)
        self.result = Restored(
            records=added,
            sessions=len(new_sessions),
            engrams=len(new_engrams),
            present=held - added - len(lost),
            forgotten=len(lost),
        )
        shifts = self._shifts(index)

        def write(transaction: Transaction) -> None:
            stored = self._add_records(transaction, new, shifts)
            # A session's topic holds a question's words and its vector, so it can't always be kept.
            self._add_sessions(transaction, new_sessions, stored, topics=self._same and not lost)
            seqs = {record_id: row.seq for record_id, row in stored.items()}
            transaction.insert("engrams", [{**e, "record": seqs.get(e["record"])} for e in new_engrams])

        return Change(also=write if new or new_sessions or new_engrams else None)

    def _shifts(self, index: MemoryIndex) -> dict[str | None, float]:
        """Where a session here shares only its name with one in the file, the file's messages follow its own."""
        firsts: dict[str | None, float] = {}
        for draft in (record.draft for record in self._contents.records.values()):
            firsts[draft.session] = min(draft.position, firsts.get(draft.session, draft.position))
        shared = {record.draft.session for record in self._contents.records.values() if record.id in index.by_id}
        return {
            name: index.positions[timeline[-1]] + 1 - firsts[name]
            for name, timeline in index.timelines.items()
            if timeline and name in firsts and name not in shared
        }

    def _add_records(
        self, transaction: Transaction, new: list[Incoming], shifts: dict[str | None, float]
    ) -> dict[str, Row]:
        """Returns the `seq` and `written` of every record of the memory, by id."""
        self._rows |= self._analysed([record for record in new if record.id not in self._rows])
        transaction.add(
            [{**self._rows[r.id], "position": r.draft.position + shifts.get(r.draft.session, 0.0)} for r in new]
        )
        stored = {row.id: row for row in transaction.rows("records", "id seq written")}
        for record in new:
            seq = stored[record.id].seq
            if links := [(stored[target].seq, weight) for target, weight in record.links if target in stored]:
                transaction.mark([seq], links=to_json(links))
            # Below this revision, so that they sort before any version that is kept later.
            numbered = enumerate(record.versions, transaction.revision - len(record.versions))
            transaction.insert("versions", [{**old, "record": seq, "revision": revision} for revision, old in numbered])
        return stored

    def _add_sessions(self, transaction: Transaction, new: list[Line], stored: dict[str, Row], *, topics: bool) -> None:
        incoming = self._contents.records.values()
        rows = {r.number: stored[r.id] for r in incoming if r.number is not None and r.id in stored}
        seqs = {number: row.seq for number, row in rows.items()}
        for session in new:
            state = renumbered(session["attention"] or {}, seqs, lambda n, same: rows[n].written if same else 0)
            transaction.set_session(
                session["name"],
                title=session["title"],
                tags=to_json(session["tags"]),
                attention=to_json(state),
                topic=to_json(session["topic"]) if topics else None,
                recent=None if session["recent"] is None else json.dumps(session["recent"]),
            )


def _same_embedder(theirs: Any, ours: str | None) -> bool:
    probe, other = (lines.parsed(ours) or {}).get("probe"), theirs.get("probe") if isinstance(theirs, dict) else None
    if not isinstance(other, list) or probe is None or len(probe) != len(other):
        return False
    numeric = all(isinstance(value, int | float) for value in other)
    return numeric and (probe == other or float(np.dot(probe, other)) >= _SAME_EMBEDDER * float(np.dot(probe, probe)))
