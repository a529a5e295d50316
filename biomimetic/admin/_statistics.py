"""Figures about one memory and its sessions, for the command line and the inspector."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from biomem._errors import InputError
from biomem._results import Record
from biomem.compose._runtime import Reader
from biomem.compose._session import load_session
from biomem.recall import _lookups
from biomem.store._filters import Filter
from biomem.store._index import UNDATED, MemoryIndex, held
from biomem.store._schema import Form, State, to_json
from biomem.store._view import View, records_of
from biomem.text._time import from_micros
from biomem.write._commit import Change, commit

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


def statistics(view: Reader) -> Statistics:
    def work(index: MemoryIndex) -> Statistics:
        forms, cache = (
            np.bincount(index.rows.form[index.rows.live], minlength=len(Form)).tolist(),
            view.engine.mechanisms.cache,
        )
        return Statistics(
            records=_lookups.count(index),
            messages=forms[Form.MESSAGE],
            documents=forms[Form.DOCUMENT],
            notes=forms[Form.NOTE],
            summaries=forms[Form.DERIVED],
            sessions=len(_lookups.sessions(index)),
            tokens=int(index.rows.tokens.sum(where=index.rows.live)),
            embedder=view.engine.embedder.name,
            cache_hits=0 if cache is None else cache.hits,
            cache_misses=0 if cache is None else cache.misses,
            cache_entries=0 if cache is None else len(cache),
        )

    return view.read(work)


def session_list(view: View) -> list[SessionInfo]:
    """Those with messages, by when each began, and then those that have only asked questions."""

    def work(index: MemoryIndex) -> list[SessionInfo]:
        labels = {row.name: row for row in view.engine.ledger.rows(index.number, "sessions", "name title tags")}
        listed = []
        for name in dict.fromkeys([*_lookups.sessions(index), *labels]):
            rows, label = np.array(index.timelines.get(name, []), np.int64), labels.get(name)
            times = index.rows.at[rows[index.rows.live[rows]]]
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

    def plan(index: MemoryIndex) -> Change:
        if name not in index.timelines and view.engine.ledger.session(index.number, name) is None:
            raise InputError(f"This memory has no session named {name!r}.")
        return Change(also=(lambda transaction: transaction.set_session(name, **values)) if values else None)

    commit(view, plan)


def attention(view: Reader, name: str) -> Attention:
    session = load_session(view, name)
    working = session.working
    pressures = working.history() if working else {}
    # Working memory counts only the turns for which it was switched on.
    shift = (working.turn if working else 0) - (session.log[-1][0] if session.log else 0)

    def work(indexes: list[MemoryIndex]) -> Attention:
        def known(seq: int) -> str | None:
            return next((s.ids[s.by_seq[seq]] for s in indexes if seq in s.by_seq and s.rows.live[s.by_seq[seq]]), None)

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
    rows = view.engine.ledger.rows(view.number(), "sessions", "name attention")
    return sorted(row.name for row in rows if row.attention)


def page(view: View, where: Filter, limit: int, before: int | None) -> Page:
    """Records, the last stored first. Writes between two pages make none repeat or go missing."""

    def work(index: MemoryIndex) -> Page:
        # As in `recall`, biomem's own summaries are listed only when a filter asks for them.
        matching = where.narrow(index, index.rows.live & ((index.rows.form != Form.DERIVED) | bool(where.fields)))
        rows = np.flatnonzero(matching if before is None else matching & (index.rows.seq < before))
        listed = rows[np.argsort(-index.rows.seq[rows])[:limit]].tolist()
        return Page(
            records=records_of(view, index, listed),
            total=int(matching.sum()),
            before=int(index.rows.seq[listed[-1]]) if len(rows) > limit else None,
        )

    return view.read(work)


def glimpses(view: View, ids: Iterable[str]) -> list[tuple[str, Glimpse]]:
    """Each id with its record's glimpse, from this memory or its libraries. Unknown ids are left out."""
    wanted = list(dict.fromkeys(ids))

    def work(indexes: list[MemoryIndex]) -> list[tuple[str, Glimpse]]:
        found: dict[str, Glimpse] = {}
        for index in indexes:
            rows = [row for i in wanted if i not in found and (row := held(index, i)) is not None]
            for record in records_of(view, index, rows):
                speaker = record.name or record.title or record.role
                text = record.text[:_GLIMPSE_CHARS] + "…" * (len(record.text) > _GLIMPSE_CHARS)
                found[record.id] = Glimpse(speaker=speaker, at=record.at, text=text)
        return list(found.items())

    return view.read_all(work)


@dataclass(frozen=True)
class LinkedRecord:
    record: Record
    form: str
    """"message", "document", "note" or "derived"."""
    links: list[str]


def linked_records(view: View) -> list[LinkedRecord]:
    """The notes, documents and summaries, and the messages of each session that one links to."""
    return view.read(lambda index: _linked_records(view, index))


def _linked_records(view: View, index: MemoryIndex) -> list[LinkedRecord]:
    def linked(row: int) -> list[int]:
        targets = (index.by_seq.get(seq) for seq, _ in index.links.get(row, ()))
        return [target for target in targets if target is not None and index.rows.live[target]]

    rows = np.flatnonzero(index.rows.live & (index.rows.form != Form.MESSAGE)).tolist()
    rows.sort(key=lambda row: int(index.rows.seq[row]))
    messages = (target for row in rows for target in linked(row) if index.rows.form[target] == Form.MESSAGE)
    for session in dict.fromkeys(index.strings[index.rows.session[row]] or "" for row in list(messages)):
        rows += [row for row in index.timelines[session] if index.rows.live[row]]
    return [
        LinkedRecord(record, Form(index.rows.form[row]).name.lower(), [index.ids[target] for target in linked(row)])
        for row, record in zip(rows, records_of(view, index, rows), strict=True)
    ]


def matching_ids(view: View, where: Filter) -> list[str]:
    """The records that a `forget` with this filter would erase, apart from those of nested sessions."""

    def work(index: MemoryIndex) -> list[str]:
        rows = np.flatnonzero(where.narrow(index, index.rows.state < State.FORGOTTEN, by_storing=True))
        return [index.ids[row] for row in rows]

    return view.read(work)
