"""Read again the messages that an older reader read, and parse the documents of format 1. No embedder is called."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from biomem.reading._message import Message, read, reader_name
from biomem.store._arrays import Array, normalised
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._schema import Form, Mark, to_json
from biomem.store._tables import Row
from biomem.store._view import View
from biomem.text._cuts import printable
from biomem.text._units import Kind, Unit
from biomem.write._analysis import PARSED, PERSONAL_ROLES, with_reading
from biomem.write._changes import rewriting
from biomem.write._commit import Change, analyse_draft, commit, is_asserted
from biomem.write._drafts import Draft
from biomem.write._forget_requests import obey

BATCH = 200
"""What one call reads beyond the messages that held rules. It takes a second or two."""
_BATCH_TOKENS = 200_000
_KINDS = {Mark.ITEM: Kind.ITEM, Mark.HEADING: Kind.HEADING, Mark.CODE: Kind.CODE, Mark.JSON: Kind.JSON}


class _Stored(NamedTuple):
    content: Row
    units: Array
    findings: dict[str, Any]
    vectors: Array


class _Unread:
    def __init__(self, _: MemoryIndex) -> None:
        self.seen, self.rows = 0, list[int]()


_UNREAD = PerIndex(_Unread)


def _unread(view: View, index: MemoryIndex) -> list[int]:
    """The rows to read, the most needed first: those with rules, those with facts, and then the newest."""
    known = _UNREAD.of(index)
    if known.seen < index.size:
        # What MiniLM has read is better than what words alone would make of it.
        current = (reader_name(view.engine.encoder()), reader_name(None).partition(" ")[0])
        document, *personal = [index.codes.get(role) for role in ("document", *PERSONAL_ROLES)]
        for row, role in enumerate(index.rows.role[known.seen :].tolist(), known.seen):
            found = index.findings.get(row, {})
            is_read = role in personal or "claims" in found or "facts" in found
            if (is_read and found.get("reader") not in current) or (role == document and PARSED not in found):
                known.rows.append(row)
        known.seen = index.size
    known.rows = [row for row in known.rows if index.rows.live[row] and index.rows.form.item(row) != Form.DERIVED]
    return sorted(known.rows, key=lambda row: (-_need(index, row), -row))


def _need(index: MemoryIndex, row: int) -> int:
    marks = index.rows.marks.item(row)
    return 2 if marks & Mark.DIRECTIVE else 1 if marks & Mark.CLAIM else 0


def catch_up(view: View, *, facts: bool = False) -> None:
    """Read the messages that held rules, with `facts` those that held facts too, and one batch more.

    It stores nothing new, so a read-only view does it too.
    """

    def due(index: MemoryIndex) -> int:
        return sum(_need(index, row) > (not facts) for row in _unread(view, index))

    def waiting(indexes: list[MemoryIndex]) -> tuple[bool, bool]:
        return bool(indexes[0].pending), bool(_unread(view, indexes[0]))

    writer = replace(view, access="full")
    for own in (*(() if view.is_blank else writer.parts()), *map(writer.of, view.libraries)):
        pending, unread = view.read_these([view.engine.index(own.space)], waiting)
        if pending:  # Its writer died before it had acted on them.
            obey(own)
        if unread:
            left = own.read(due)
            while left > 0 and (count := _read_batch(own)):  # Long texts make a batch smaller.
                left -= count
            _read_batch(own)


def unread_count(view: View) -> int:
    return len(view.read(lambda index: _unread(view, index)))


def batches(view: View) -> Iterator[int]:
    """Read all, and yield each batch's size. A batch is a transaction, so the work can stop and go on later."""
    while count := _read_batch(view):
        yield count


def _read_batch(view: View) -> int:
    def gather(index: MemoryIndex) -> list[_Stored]:
        rows = _unread(view, index)[:BATCH]
        rows = rows[: 1 + int(index.rows.tokens[rows].cumsum().searchsorted(_BATCH_TOKENS))]
        return [
            _Stored(
                content,
                index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]],
                index.findings.get(row, {}),
                index.vectors.take(index.rows.first_piece[row] + np.arange(index.rows.pieces[row])),
            )
            for row, content in zip(rows, index.contents(rows), strict=True)
        ]

    batch, values = [_parsed(view, stored) for stored in view.read(gather)], {}
    messages = [
        Message(printable(c.text), list(map(_unit, units)), c.role in PERSONAL_ROLES, is_asserted(Draft.of(c)))
        for (c, units, *_), _ in batch
    ]
    for (stored, columns), reading in zip(batch, read(messages, view.engine.encoder()), strict=True):
        units, findings = with_reading(stored.units, stored.findings, reading)
        key = stored.content.seq, stored.content.written
        values[key] = {**columns, "units": units.tobytes(), "findings": to_json(findings)}

    def plan(index: MemoryIndex) -> Change:
        # Another writer may have changed or forgotten a record meanwhile.
        same = [key for key in values if key[0] in index.by_seq and index.rows.written[index.by_seq[key[0]]] == key[1]]
        return rewriting({seq: values[seq, written] for seq, written in same})

    commit(view, plan)
    return len(batch)


def _unit(stored: np.void) -> Unit:
    kind = next((kind for mark, kind in _KINDS.items() if stored["marks"] & mark), Kind.PROSE)
    return Unit(int(stored["start"]), int(stored["end"]), kind)


def _parsed(view: View, old: _Stored) -> tuple[_Stored, dict[str, bytes]]:
    """A document in today's units, and its other changed columns. A passage's vector is made of those that cover it."""
    if old.content.role != "document" or PARSED in old.findings:
        return old, {}
    new = analyse_draft(Draft.of(old.content), None, view.engine.count)
    covering = old.units["piece"][(old.units["start"].searchsorted(new.units["start"], "right") - 1).clip(0)]
    vectors = np.zeros((len(new.pieces), old.vectors.shape[1]), np.float32)
    np.add.at(vectors, new.units["piece"], old.vectors[covering] * new.units["tokens"][:, None])
    columns = {"terms": new.terms.tobytes(), "vectors": normalised(vectors).astype("<f2").tobytes()}
    return old._replace(units=new.units, findings=old.findings | new.findings), columns
