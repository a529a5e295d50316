"""Figures about one memory and its sessions, for the command line and the inspector."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from biomem import _lookups
from biomem._changes import held
from biomem._engine import View
from biomem._filters import Filter
from biomem._results import Record
from biomem._time import from_micros
from biomem._writing import Change, commit
from biomem.compose._session import Session
from biomem.prompt._errors import InputError
from biomem.store._schema import Form, sessions, to_json
from biomem.store._shelf import UNDATED, Shelf

_GLIMPSE_CHARS = 400


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    name: str
    title: str | None
    tags: tuple[str, ...]
    messages: int
    first: datetime | None
    last: datetime | None


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """The cache's figures are this process's."""

    records: int
    messages: int
    documents: int
    notes: int
    summaries: int
    sessions: int
    tokens: int
    embedder: str
    cache_hits: int
    cache_misses: int
    cache_entries: int


@dataclass(frozen=True, kw_only=True)
class Active:
    """A record in working memory. `depth` is its basin's."""

    id: str
    pressure: float
    heat: str
    depth: float


@dataclass(frozen=True, kw_only=True)
class Turn:
    """`pressures` has the turn's top records by id. `history_tokens` is what sending everything would have taken."""

    number: int
    mode: str
    tension: float
    tokens: int
    history_tokens: int
    pressures: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Attention:
    """`open_questions` has the ids of those that are stored. `turns` has the last 50."""

    tension: float
    open_questions: tuple[str, ...]
    active: tuple[Active, ...]
    turns: tuple[Turn, ...]


@dataclass(frozen=True, kw_only=True)
class Page:
    """`total` counts the matches on all pages. `before` gets the next page, and is None on the last."""

    records: list[Record]
    total: int
    before: int | None


@dataclass(frozen=True, kw_only=True)
class Glimpse:
    """Enough of a record to know it by. `text` is its opening."""

    speaker: str
    at: datetime | None
    text: str


def statistics(view: View) -> Statistics:
    def work(shelf: Shelf) -> Statistics:
        forms, cache = (
            np.bincount(shelf["form"][shelf["live"]], minlength=len(Form)).tolist(),
            view.engine.mechanisms.cache,
        )
        return Statistics(
            records=_lookups.count(shelf),
            messages=forms[Form.MESSAGE],
            documents=forms[Form.DOCUMENT],
            notes=forms[Form.NOTE],
            summaries=forms[Form.DERIVED],
            sessions=len(_lookups.sessions(shelf)),
            tokens=int(shelf["tokens"].sum(where=shelf["live"])),
            embedder=view.engine.embedder.name,
            cache_hits=0 if cache is None else cache.hits,
            cache_misses=0 if cache is None else cache.misses,
            cache_entries=0 if cache is None else len(cache),
        )

    return view.read(work)


def session_list(view: View) -> list[SessionInfo]:
    """Those with messages, by when each began, and then those that have only asked questions."""

    def work(shelf: Shelf) -> list[SessionInfo]:
        with view.engine.ledger.reading() as connection:
            query = sa.select(sessions.c.name, sessions.c.title, sessions.c.tags).where(
                sessions.c.space == shelf.number
            )
            labels = {row.name: row for row in connection.execute(query)}
        listed = []
        for name in dict.fromkeys([*_lookups.sessions(shelf), *labels]):
            rows, label = np.array(shelf.timelines.get(name, []), np.int64), labels.get(name)
            times = shelf["at"][rows[shelf["live"][rows]]]
            dated = times[times != UNDATED]
            ends = (
                [from_micros(int(at)).astimezone(view.zone) for at in (dated.min(), dated.max())] if len(dated) else []
            )
            listed.append(
                SessionInfo(
                    name=name,
                    title=label.title if label else None,
                    tags=tuple(json.loads(label.tags)) if label and label.tags else (),
                    messages=len(times),
                    first=ends[0] if ends else None,
                    last=ends[1] if ends else None,
                )
            )
        return listed

    return view.read(work)


def label_session(view: View, name: str, *, title: str | None = None, tags: tuple[str, ...] | None = None) -> None:
    """None leaves a label as it is."""
    values = {**({} if title is None else {"title": title}), **({} if tags is None else {"tags": to_json(tags)})}

    def plan(shelf: Shelf) -> Change:
        if name not in shelf.timelines and view.engine.ledger.session(shelf.number, name) is None:
            raise InputError(f"This memory has no session named {name!r}.")
        return Change(also=(lambda transaction: transaction.set_session(name, **values)) if values else None)

    commit(view, plan)


def attention(view: View, name: str) -> Attention:
    session = Session(view, name)
    working = session.working
    pressures = working.history() if working else {}
    # Working memory counts only the turns for which it was switched on.
    shift = (working.turn if working else 0) - (session.log[-1][0] if session.log else 0)

    def work(shelves: list[Shelf]) -> Attention:
        def known(seq: int) -> str | None:
            return next((s.ids[s.by_seq[seq]] for s in shelves if seq in s.by_seq and s["live"][s.by_seq[seq]]), None)

        turns = [
            Turn(
                number=number,
                mode=mode,
                tension=tension,
                tokens=sent,
                history_tokens=whole,
                pressures={i: p for seq, p in pressures.get(number + shift, {}).items() if (i := known(seq))},
            )
            for number, mode, tension, sent, whole in session.log
        ]
        if working is None:
            return Attention(tension=0.0, open_questions=(), active=(), turns=tuple(turns))
        return Attention(
            tension=working.tension,
            open_questions=tuple(i for seq in working.open_questions if (i := known(seq))),
            active=tuple(
                Active(id=i, pressure=pressure, heat=working.heat(seq).value, depth=working.depth(seq))
                for seq, pressure in working.active().items()
                if (i := known(seq))
            ),
            turns=tuple(turns),
        )

    return view.read_all(work)


def attended_sessions(view: View) -> list[str]:
    """The sessions that have passed a turn."""
    number = view.engine.ledger.revision(view.space)[0]
    with view.engine.ledger.reading() as connection:
        query = sa.select(sessions.c.name).where(sessions.c.space == number, sessions.c.attention.is_not(None))
        return sorted(connection.execute(query).scalars())


def page(view: View, where: Filter, limit: int, before: int | None) -> Page:
    """Records, the last stored first. Writes between two pages make none repeat or go missing."""

    def work(shelf: Shelf) -> Page:
        # As in `recall`, biomem's own summaries are listed only when a filter asks for them.
        matching = where.narrow(shelf, shelf["live"] & ((shelf["form"] != Form.DERIVED) | bool(where.fields)))
        rows = np.flatnonzero(matching if before is None else matching & (shelf["seq"] < before))
        listed = rows[np.argsort(-shelf["seq"][rows])[:limit]].tolist()
        return Page(
            records=_lookups.records(view, shelf, listed),
            total=int(matching.sum()),
            before=int(shelf["seq"][listed[-1]]) if len(rows) > limit else None,
        )

    return view.read(work)


def glimpses(view: View, ids: Iterable[str]) -> list[tuple[str, Glimpse]]:
    """Each id with its record's glimpse, from this memory or its libraries. Unknown ids are left out."""
    wanted = list(dict.fromkeys(ids))

    def work(shelves: list[Shelf]) -> list[tuple[str, Glimpse]]:
        found: dict[str, Glimpse] = {}
        for shelf in shelves:
            rows = [row for i in wanted if i not in found and (row := held(shelf, i)) is not None]
            for record in _lookups.records(view, shelf, rows):
                speaker = record.name or record.title or record.role
                text = record.text[:_GLIMPSE_CHARS] + "…" * (len(record.text) > _GLIMPSE_CHARS)
                found[record.id] = Glimpse(speaker=speaker, at=record.at, text=text)
        return list(found.items())

    return view.read_all(work)
