"""Reads that need no ranking: records, sessions, facts, instructions, versions and links."""

from __future__ import annotations

from datetime import datetime

import numpy as np

from biomem._results import Fact, Hit, Instruction, ProfileEntry, Record, Version
from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._conflicts import Resolved
from biomem.knowledge._profile import Profile, entry_id
from biomem.knowledge._statements import Place
from biomem.recall._graph import edges
from biomem.recall._names import Names
from biomem.store._engine import View, records_of
from biomem.store._index import MemoryIndex, held, required
from biomem.store._schema import Form
from biomem.store._tables import Row
from biomem.text._time import from_micros, to_micros

SIMILAR_COSINE, SIMILAR_COUNT = 0.6, 3


def get(view: View, record_id: str) -> Record | None:
    def work(indexes: list[MemoryIndex]) -> Record | None:
        places = ((index, row) for index in indexes if (row := held(index, record_id)) is not None)
        return next((records_of(view, index, [row])[0] for index, row in places), None)

    return view.read_all(work)


def history(view: View, session: str) -> list[Record]:
    return view.read(lambda s: records_of(view, s, [row for row in s.timelines.get(session, []) if s.rows.live[row]]))


def count(index: MemoryIndex) -> int:
    return int(np.count_nonzero(index.rows.live & (index.rows.form != Form.DERIVED)))


def sessions(index: MemoryIndex) -> list[str]:
    """By when each began."""
    firsts = {name: index.rows.seq[rows].min() for name, rows in index.timelines.items() if index.rows.live[rows].any()}
    return sorted(firsts, key=firsts.__getitem__)


def facts(view: View, subject: str | None, at: datetime | None, superseded: bool) -> list[Fact]:
    moment = None if at is None else to_micros(at)

    def local(micros: int | None) -> datetime | None:
        return None if micros is None else from_micros(micros).astimezone(view.zone)

    def holds(span: Resolved) -> bool:
        if moment is None:
            return span.current or superseded
        begun = span.since is None or span.since <= moment
        return begun and (superseded or span.current or (span.until is not None and moment < span.until))

    def work(index: MemoryIndex) -> list[Fact]:
        beliefs, found = Beliefs.of(index), []
        for key, mentions in beliefs.mentions.items():
            if subject is None or key[0] == subject.casefold():
                found += [
                    Fact(
                        subject=mentions[0].subject,
                        predicate=key[1],
                        object=span.object,
                        since=local(span.since),
                        until=local(span.until),
                        current=span.current,
                        veracity=span.veracity,
                        confidence=span.confidence,
                        records=tuple(dict.fromkeys(index.ids[beliefs.places[k][0]] for k in span.keys)),
                        superseded_by=None
                        if (new := span.superseded_by) is None
                        else index.ids[beliefs.places[new][0]],
                    )
                    for span in beliefs.resolved(key)
                    if holds(span)
                ]
        return sorted(found, key=lambda fact: (fact.subject.casefold(), fact.predicate))

    return view.read(work)


def instructions(view: View) -> list[Instruction]:
    def work(index: MemoryIndex) -> list[Instruction]:
        beliefs = Beliefs.of(index)
        kinds = dict.fromkeys(beliefs.preferences, "preference") | dict.fromkeys(beliefs.rules, "instruction")
        listed = sorted(kinds, key=lambda said: said.when)
        records = records_of(view, index, [said.row for said in listed])
        return [
            Instruction(text=sentence(index, said.place, record), kind=kinds[said], record=record)
            for said, record in zip(listed, records, strict=True)
        ]

    return view.read(work)


def profile(view: View, speaker: str | None) -> list[ProfileEntry]:
    def work(index: MemoryIndex) -> list[ProfileEntry]:
        listed = [e for e in Profile.of(index).entries if speaker is None or index.strings[e.said.speaker] == speaker]
        return [
            ProfileEntry(
                id=entry_id(index, entry),
                text=sentence(index, entry.said.place, record),
                kind=entry.kind,
                pinned=entry.pinned,
                record=record,
            )
            for entry, record in zip(listed, records_of(view, index, [e.said.row for e in listed]), strict=True)
        ]

    return view.read(work)


def sentence(index: MemoryIndex, place: Place, record: Record) -> str:
    span = index.units.values[index.rows.first_unit[place[0]] + place[1]]
    return record.text[span["start"] : span["end"]]


def earlier_texts(view: View, record_id: str) -> list[Version]:
    def work(index: MemoryIndex) -> list[Row]:
        row = held(index, record_id)
        return [] if row is None else view.engine.ledger.rows(index.number, "versions", record=index.rows.seq.item(row))

    return [Version(text=r.text, replaced_at=from_micros(r.replaced_at).astimezone(view.zone)) for r in view.read(work)]


def neighbors(view: View, record_id: str) -> list[Hit]:
    def work(index: MemoryIndex) -> list[Hit]:
        row, weights = required(index, record_id), dict[int, float]()
        seq = index.rows.seq[row]
        joined = [(target, weight) for target, weight, _ in edges(index, Names.of(index), row)]
        joined += [(other, w) for other, links in index.links.items() for target, w in links if target == seq]
        joined += [(near, 0.5) for near in (index.rows.before.item(row), index.rows.after.item(row)) if near >= 0]
        for target, weight in [*joined, *_similar(index, row)]:
            if target != row and index.rows.live[target]:
                weights[target] = min(max(weight, weights.get(target, 0.0)), 1.0)
        rows = sorted(weights, key=lambda target: -weights[target])
        return [
            Hit(record=record, score=weights[r]) for r, record in zip(rows, records_of(view, index, rows), strict=True)
        ]

    return view.read(work)


def _similar(index: MemoryIndex, row: int) -> list[tuple[int, float]]:
    table, (first, pieces) = index.vectors, (index.rows.first_piece.item(row), index.rows.pieces.item(row))
    if not pieces or not table.dimensions:
        return []
    vector = table.take(slice(first, first + 1))[0]
    near = np.arange(len(table)) if table.small else table.shortlist(vector, None)
    owners = index.piece_row.values[near]
    cosines = table.take(near) @ vector * (index.rows.live[owners] & (owners != row))
    best = np.argsort(-cosines)[:SIMILAR_COUNT].tolist()
    return [(int(owners[i]), float(cosines[i])) for i in best if cosines[i] >= SIMILAR_COSINE]


def last_said(view: View, session: str) -> tuple[str, str] | None:
    """The role and text of a session's last message."""
    rows = view.read(lambda index: index.contents(index.timelines.get(session, [])[-1:]))
    return (rows[0].role, rows[0].text) if rows else None


def positions(view: View, ids: list[str]) -> dict[str, float]:
    """Each record's place in its session."""
    return view.read(lambda index: {i: index.positions[index.by_id[i]] for i in ids if i in index.by_id})
