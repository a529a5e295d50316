"""Reads that need no ranking: records, sessions, facts, instructions, versions and links."""

from __future__ import annotations

from datetime import datetime

import numpy as np

from biomem._arguments import shown
from biomem._errors import InputError
from biomem._results import Fact, Hit, Instruction, Page, ProfileEntry, Record, Version
from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._conflicts import Resolved
from biomem.knowledge._masking import covered_text, fact_words, recalled
from biomem.knowledge._profile import Profile, entry_id
from biomem.knowledge._statements import Place
from biomem.recall._graph import edges
from biomem.recall._names import Names
from biomem.store._filters import Filter
from biomem.store._index import MemoryIndex, held, record_of, required
from biomem.store._schema import Form
from biomem.store._tables import Row
from biomem.store._view import View, by_ids, records_of
from biomem.text._credentials import marked
from biomem.text._time import from_micros, to_micros

SIMILAR_COSINE, SIMILAR_COUNT = 0.6, 3


def get(view: View, record_id: str) -> Record | None:
    views = (*view.parts(), *map(view.of, view.libraries))
    return next((record for own in views for record in by_ids(own, [record_id])), None)


def history(view: View, session: str) -> list[Record]:
    def work(index: MemoryIndex) -> list[Record]:
        return records_of(view, index, [row for row in index.timelines.get(session, []) if index.rows.live[row]])

    return [record for part in (view.parts() if view.across else [view]) for record in part.read(work)]


def page(view: View, where: Filter, hidden: bool | None, limit: int, after: str | None) -> Page:
    """In the order of their storing, so that writes between two pages skip and repeat nothing."""
    if after is not None and not (isinstance(after, str) and after.isascii() and after.isdecimal() and len(after) < 19):
        raise InputError(f"after={shown(after)} won't work. Give the `next` of the page before.")

    def work(index: MemoryIndex) -> Page:
        listed = index.rows.live & (index.rows.seq > int(after or 0))
        listed &= (index.rows.form != Form.DERIVED) | bool(where.fields or hidden)
        listed &= hidden is None or index.rows.hidden == bool(hidden)
        rows = np.flatnonzero((where & view.where).narrow(index, listed))
        rows = rows[np.argsort(index.rows.seq[rows])[: limit + 1]].tolist()
        last = str(index.rows.seq[rows[-2]]) if len(rows) > limit else None
        return Page(records=tuple(records_of(view, index, rows[:limit])), next=last)

    return view.read_seen(work)


def count(index: MemoryIndex) -> int:
    return int(np.count_nonzero(index.shown & (index.rows.form != Form.DERIVED)))


def sessions(index: MemoryIndex) -> list[str]:
    """By when each began."""
    lines = index.timelines.items()
    firsts = sorted((index.rows.seq[rows].min(), name) for name, rows in lines if index.rows.live[rows].any())
    return list(dict.fromkeys(index.aliases.get(name, name) for _, name in firsts))


def facts(view: View, subject: str | None, at: datetime | None, superseded: bool) -> list[Fact]:
    moment = None if at is None else to_micros(at)

    def holds(span: Resolved) -> bool:
        if moment is None:
            return span.current or superseded
        begun = span.since is None or span.since <= moment
        return begun and (superseded or span.current or (span.until is not None and moment < span.until))

    def work(index: MemoryIndex) -> list[Fact]:
        beliefs, found, allowed = Beliefs.of(index), [], view.where.narrow(index, index.rows.live)
        shown = fact_words(index)
        for key, mentions in beliefs.mentions.items():
            if subject is None or key[0] == subject.casefold():
                found += [
                    Fact(
                        subject=shown(mentions[0].subject, [mentions[0].key]),
                        predicate=key[1],
                        object=shown(span.object, span.keys),
                        since=view.local(span.since),
                        until=view.local(span.until),
                        current=span.current,
                        veracity=span.veracity,
                        confidence=span.confidence,
                        records=tuple(dict.fromkeys(index.ids[beliefs.places[k][0]] for k in span.keys)),
                        superseded_by=None
                        if (new := span.superseded_by) is None
                        else index.ids[beliefs.places[new][0]],
                    )
                    for span in beliefs.resolved(key)
                    if holds(span) and any(allowed[beliefs.places[k][0]] for k in span.keys)
                ]
        return sorted(found, key=lambda fact: (fact.subject.casefold(), fact.predicate))

    return view.read_seen(work)


def instructions(view: View) -> list[Instruction]:
    def work(index: MemoryIndex) -> list[Instruction]:
        beliefs = Beliefs.of(index)
        kinds = dict.fromkeys(beliefs.preferences, "preference") | dict.fromkeys(beliefs.rules, "instruction")
        allowed = view.where.narrow(index, index.rows.live)
        listed = sorted((said for said in kinds if allowed[said.row]), key=lambda said: said.when)
        records = _recalled(view, index, [said.row for said in listed])
        return [
            Instruction(text=sentence(index, said.place), kind=kinds[said], record=record)
            for said, record in zip(listed, records, strict=True)
        ]

    return view.read_seen(work)


def profile(view: View, speaker: str | None) -> list[ProfileEntry]:
    def work(index: MemoryIndex) -> list[ProfileEntry]:
        allowed = view.where.narrow(index, index.rows.live)
        listed = [
            e
            for e in Profile.of(index).entries
            if allowed[e.said.row] and speaker in (None, index.strings[e.said.speaker])
        ]
        return [
            ProfileEntry(
                id=entry_id(index, entry),
                text=sentence(index, entry.said.place),
                kind=entry.kind,
                pinned=entry.pinned,
                record=record,
            )
            for entry, record in zip(listed, _recalled(view, index, [e.said.row for e in listed]), strict=True)
        ]

    return view.read_seen(work)


def _recalled(view: View, index: MemoryIndex, rows: list[int]) -> list[Record]:
    return [recalled(index, content, view.zone) for content in index.contents(rows)]


def sentence(index: MemoryIndex, place: Place) -> str:
    span = index.units.values[index.rows.first_unit[place[0]] + place[1]]
    return marked(covered_text(index.contents([place[0]])[0], index.masks)[span["start"] : span["end"]])


def earlier_texts(view: View, record_id: str) -> list[Version]:
    def work(index: MemoryIndex) -> list[Row]:
        row = held(index, record_id)
        return [] if row is None else view.engine.ledger.rows(index.number, "versions", record=index.rows.seq.item(row))

    return [
        Version(text=r.text, replaced_at=from_micros(r.replaced_at).astimezone(view.zone))
        for r in view.holder(record_id).read(work)
    ]


def neighbors(view: View, record_id: str) -> list[Hit]:
    def work(index: MemoryIndex) -> list[Hit]:
        row, weights = required(index, record_id), dict[int, float]()
        seq, recallable = index.rows.seq[row], view.where.narrow(index, index.shown)
        joined = [(target, weight) for target, weight, _ in edges(index, Names.of(index), row)]
        joined += [(other, w) for other, links in index.links.items() for target, w in links if target == seq]
        joined += [(near, 0.5) for near in (index.rows.before.item(row), index.rows.after.item(row)) if near >= 0]
        for target, weight in [*joined, *_similar(index, row)]:
            if target != row and recallable[target]:
                weights[target] = min(max(weight, weights.get(target, 0.0)), 1.0)
        rows = sorted(weights, key=lambda target: -weights[target])
        return [
            Hit(record=record, score=weights[r]) for r, record in zip(rows, _recalled(view, index, rows), strict=True)
        ]

    return view.read_seen(work)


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
    return (rows[0].role, record_of(rows[0], view.zone, whole=True).text) if rows else None


def positions(view: View, ids: list[str]) -> dict[str, float]:
    """Each record's place in its session."""
    return view.read_seen(lambda index: {i: index.positions[index.by_id[i]] for i in ids if i in index.by_id})
