"""Reads that need no ranking: records, sessions, facts, instructions, versions and links."""

from __future__ import annotations

from datetime import datetime

import numpy as np
import sqlalchemy as sa

from biomem._changes import held, required
from biomem._engine import View
from biomem._results import Fact, Hit, Instruction, Record, Version, record_of
from biomem._time import from_micros, to_micros
from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._conflicts import Resolved
from biomem.recall._graph import edges
from biomem.recall._names import Names
from biomem.store._schema import Form, versions
from biomem.store._shelf import Shelf

SIMILAR_COSINE, SIMILAR_COUNT = 0.6, 3


def records(view: View, shelf: Shelf, rows: list[int]) -> list[Record]:
    return [record_of(content, view.zone) for content in shelf.contents(rows)]


def by_ids(view: View, ids: list[str | None]) -> list[Record]:
    """This memory's records with these ids, without those that are forgotten."""
    return view.read(lambda s: records(view, s, [row for i in ids if i and (row := held(s, i)) is not None]))


def get(view: View, record_id: str) -> Record | None:
    def work(shelves: list[Shelf]) -> Record | None:
        places = ((shelf, row) for shelf in shelves if (row := held(shelf, record_id)) is not None)
        return next((records(view, shelf, [row])[0] for shelf, row in places), None)

    return view.read_all(work)


def history(view: View, session: str) -> list[Record]:
    return view.read(lambda s: records(view, s, [row for row in s.timelines.get(session, []) if s["live"][row]]))


def count(shelf: Shelf) -> int:
    return int(np.count_nonzero(shelf["live"] & (shelf["form"] != Form.DERIVED)))


def sessions(shelf: Shelf) -> list[str]:
    """By when each began."""
    firsts = {name: shelf["seq"][rows].min() for name, rows in shelf.timelines.items() if shelf["live"][rows].any()}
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

    def work(shelf: Shelf) -> list[Fact]:
        beliefs, found = Beliefs.of(shelf), []
        for key, statements in beliefs.statements.items():
            if subject is None or key[0] == subject.casefold():
                found += [
                    Fact(
                        subject=statements[0].subject,
                        predicate=key[1],
                        object=span.object,
                        since=local(span.since),
                        until=local(span.until),
                        current=span.current,
                        veracity=span.veracity,
                        confidence=span.confidence,
                        records=tuple(dict.fromkeys(shelf.ids[beliefs.places[k][0]] for k in span.keys)),
                        superseded_by=None
                        if (new := span.superseded_by) is None
                        else shelf.ids[beliefs.places[new][0]],
                    )
                    for span in beliefs.resolved(key)
                    if holds(span)
                ]
        return sorted(found, key=lambda fact: (fact.subject.casefold(), fact.predicate))

    return view.read(work)


def instructions(view: View) -> list[Instruction]:
    def work(shelf: Shelf) -> list[Instruction]:
        standing, found = Beliefs.of(shelf).standing, []
        for ((row, unit), directive), record in zip(
            standing, records(view, shelf, [p[0] for p, _ in standing]), strict=True
        ):
            span = shelf.units.values[shelf["first_unit"][row] + unit]
            found.append(Instruction(text=record.text[span["start"] : span["end"]], kind=directive.kind, record=record))
        return found

    return view.read(work)


def earlier_texts(view: View, record_id: str) -> list[Version]:
    seq = view.read(lambda shelf: None if (row := held(shelf, record_id)) is None else int(shelf["seq"][row]))
    with view.engine.ledger.reading() as connection:
        rows = connection.execute(sa.select(versions).where(versions.c.record == seq).order_by(versions.c.revision))
        return [Version(text=row.text, replaced_at=from_micros(row.replaced_at).astimezone(view.zone)) for row in rows]


def neighbors(view: View, record_id: str) -> list[Hit]:
    def work(shelf: Shelf) -> list[Hit]:
        row, weights = required(shelf, record_id), dict[int, float]()
        seq = shelf["seq"][row]
        joined = [(target, weight) for target, weight, _ in edges(shelf, Names.of(shelf), row)]
        joined += [(other, w) for other, links in shelf.links.items() for target, w in links if target == seq]
        joined += [(near, 0.5) for near in shelf.cells(row, "before", "after") if near >= 0]
        for target, weight in [*joined, *_similar(shelf, row)]:
            if target != row and shelf["live"][target]:
                weights[target] = min(max(weight, weights.get(target, 0.0)), 1.0)
        rows = sorted(weights, key=lambda target: -weights[target])
        return [
            Hit(record=record, score=weights[r]) for r, record in zip(rows, records(view, shelf, rows), strict=True)
        ]

    return view.read(work)


def _similar(shelf: Shelf, row: int) -> list[tuple[int, float]]:
    table, (first, pieces) = shelf.vectors, shelf.cells(row, "first_piece", "pieces")
    if not pieces or not table.dimensions:
        return []
    vector = table.take(slice(first, first + 1))[0]
    near = np.arange(len(table)) if table.small else table.shortlist(vector, None)
    owners = shelf.piece_row.values[near]
    cosines = table.take(near) @ vector * (shelf["live"][owners] & (owners != row))
    best = np.argsort(-cosines)[:SIMILAR_COUNT].tolist()
    return [(int(owners[i]), float(cosines[i])) for i in best if cosines[i] >= SIMILAR_COSINE]
