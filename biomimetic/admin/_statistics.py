"""Figures about one memory and its sessions, for the command line and the inspector."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

import numpy as np

from biomem._errors import InputError
from biomem._results import Record
from biomem.attention import WorkingMemory
from biomem.compose._runtime import Reader
from biomem.compose._session import load_session
from biomem.recall import _lookups
from biomem.store._filters import Filter
from biomem.store._index import UNDATED, MemoryIndex, held
from biomem.store._schema import Form, to_json
from biomem.store._view import View, records_of
from biomem.text._time import from_micros
from biomem.write._commit import Change, commit

V = TypeVar("V", bound=View)
_GLIMPSE_CHARS, _AROUND_CHARS = 400, 60


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    name: str
    title: str | None
    tags: tuple[str, ...]
    messages: int
    first: datetime | None
    last: datetime | None
    scope: str | None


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
    """`open_questions` has the ids of those that are stored. `turns` has the last 50.

    `limits` has the last prompt's budget, the part of it that the application's own text took, and how many tools.
    """

    tension: float
    open_questions: tuple[str, ...]
    active: tuple[Active, ...]
    turns: tuple[Turn, ...]
    limits: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Page:
    """`total` counts the matches on all pages. `before` gets the next page, and is None on the last."""

    records: list[Record]
    total: int
    before: int | None


@dataclass(frozen=True, kw_only=True)
class Glimpse:
    """Enough of a record to know it by. `text` is its opening, and `found` the place of words that were sought."""

    speaker: str
    at: datetime | None
    text: str
    found: str | None
    scope: str | None
    expires: datetime | None
    hidden: bool


def _with_sessions(view: V) -> list[V]:
    """A scope has sessions of its own, so only a view across all scopes has those of several spaces."""
    return view.parts() if view.across else [view]


def statistics(view: Reader) -> Statistics:
    sessions = sum(len(part.read(_lookups.sessions)) for part in _with_sessions(view))

    def work(index: MemoryIndex) -> Statistics:
        forms = np.bincount(index.rows.form[index.shown], minlength=len(Form)).tolist()
        cache = view.engine.mechanisms.cache
        return Statistics(
            records=_lookups.count(index),
            messages=forms[Form.MESSAGE],
            documents=forms[Form.DOCUMENT],
            notes=forms[Form.NOTE],
            summaries=forms[Form.DERIVED],
            sessions=sessions,
            tokens=int(index.rows.tokens.sum(where=index.rows.live)),
            embedder=view.engine.embedder.name,
            cache_hits=0 if cache is None else cache.hits,
            cache_misses=0 if cache is None else cache.misses,
            cache_entries=0 if cache is None else len(cache),
        )

    return view.read_seen(work)


def session_list(view: View) -> list[SessionInfo]:
    """Scope by scope: those with messages, by when each began, and then those that have only asked questions."""
    return [session for part in _with_sessions(view) for session in _own_sessions(part)]


def _own_sessions(view: View) -> list[SessionInfo]:
    def work(index: MemoryIndex) -> list[SessionInfo]:
        labels = {row.name: row for row in view.engine.ledger.rows(index.number, "sessions", "name title tags")}
        listed = []
        for name in dict.fromkeys([*_lookups.sessions(index), *labels]):
            rows, label = np.array(index.timelines.get(name, []), np.int64), labels.get(name)
            times = index.rows.at[rows[index.rows.live[rows]]]
            dated = times[times != UNDATED]
            listed.append(
                SessionInfo(
                    name=name,
                    title=label.title if label else None,
                    tags=tuple(json.loads(label.tags)) if label and label.tags else (),
                    messages=len(times),
                    first=from_micros(int(dated.min())).astimezone(view.zone) if len(dated) else None,
                    last=from_micros(int(dated.max())).astimezone(view.zone) if len(dated) else None,
                    scope=view.space.scope or None,
                )
            )
        return listed

    return view.read(work)


def _holder(view: V, name: str) -> V:
    """The part that has a session, or else this view."""

    def has(index: MemoryIndex) -> bool:
        return name in _lookups.sessions(index) or view.engine.ledger.session(index.number, name) is not None

    found = [part for part in view.parts() if part.read(has)] if view.across else []
    if len(found) > 1:
        scopes = " and ".join(repr(part.space.scope or None) for part in found[:2])
        raise InputError(f"The scopes {scopes} each have a session named {name!r}. Choose a scope.")
    return found[0] if found else view


def label_session(view: View, name: str, *, title: str | None = None, tags: tuple[str, ...] | None = None) -> None:
    """None leaves a label as it is."""
    values = {**({} if title is None else {"title": title}), **({} if tags is None else {"tags": to_json(tags)})}

    def plan(index: MemoryIndex) -> Change:
        if name not in index.timelines and view.engine.ledger.session(index.number, name) is None:
            raise InputError(f"This memory has no session named {name!r}.")
        return Change(also=(lambda transaction: transaction.set_session(name, **values)) if values else None)

    commit(_holder(view, name), plan)


def attention(view: Reader, name: str) -> Attention:
    session = load_session(_holder(view, name), name)
    working = session.working or WorkingMemory()
    pressures = working.history()
    # Working memory counts only the turns for which it was switched on.
    shift = working.turn - (session.log[-1][0] if session.log else 0)

    def work(indexes: list[MemoryIndex]) -> Attention:
        def known(seq: int) -> str | None:
            rows = ((index, index.by_seq[seq]) for index in indexes if seq in index.by_seq)
            return next((index.ids[row] for index, row in rows if index.rows.live[row]), None)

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
        return Attention(
            tension=working.tension,
            open_questions=tuple(i for seq in working.open_questions if (i := known(seq))),
            active=tuple(
                Active(id=i, pressure=pressure, heat=working.heat(seq).value, depth=working.depth(seq))
                for seq, pressure in working.active().items()
                if (i := known(seq))
            ),
            turns=tuple(turns),
            limits=tuple(session.limits),
        )

    return view.read_all(work)


def attended_sessions(view: View) -> list[str]:
    """The sessions that have passed a turn."""
    ledger, parts = view.engine.ledger, _with_sessions(view)
    rows = (row for part in parts for row in ledger.rows(part.number(), "sessions", "name attention"))
    return sorted({row.name for row in rows if row.attention})


def page(view: View, where: Filter, limit: int, before: int | None, hidden: bool | None = None) -> Page:
    """Records, the last stored first. Writes between two pages make none repeat or go missing."""

    def work(index: MemoryIndex) -> Page:
        # As in `records`, biomem's own summaries are listed only when they are asked for.
        among = index.rows.live & ((index.rows.form != Form.DERIVED) | bool(where.fields or hidden))
        matching = (where & view.where).narrow(index, among & (hidden is None or index.rows.hidden == hidden))
        rows = np.flatnonzero(matching if before is None else matching & (index.rows.seq < before))
        listed = rows[np.argsort(-index.rows.seq[rows])[:limit]].tolist()
        return Page(
            records=records_of(view, index, listed),
            total=int(matching.sum()),
            before=int(index.rows.seq[listed[-1]]) if len(rows) > limit else None,
        )

    return view.read_seen(work)


def glimpses(view: View, ids: Iterable[str], words: Sequence[str] = ()) -> list[tuple[str, Glimpse]]:
    """Each id with its record's glimpse, from this memory or its libraries. Unknown ids are left out."""
    wanted = list(dict.fromkeys(ids))

    def work(indexes: list[MemoryIndex]) -> list[tuple[str, Glimpse]]:
        found: dict[str, Glimpse] = {}
        for index in indexes:
            rows = [row for i in wanted if i not in found and (row := held(index, i)) is not None]
            for record in records_of(view, index, rows, whole=False):
                speaker = record.name or record.title or record.role
                text = record.text[:_GLIMPSE_CHARS] + "…" * (len(record.text) > _GLIMPSE_CHARS)
                found[record.id] = Glimpse(
                    speaker=speaker,
                    at=record.at,
                    text=text,
                    found=_passage(record.text, words),
                    scope=record.scope,
                    expires=record.expires,
                    hidden=record.hidden,
                )
        return list(found.items())

    return view.read_all(work)


def _passage(text: str, words: Sequence[str]) -> str | None:
    """The text around the first of these lower-case words, if it has them all."""
    if not words or min(places := list(map(text.lower().find, words))) < 0:
        return None
    start, end = max(places[0] - _AROUND_CHARS, 0), places[0] + len(words[0]) + _AROUND_CHARS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


@dataclass(frozen=True)
class LinkedRecord:
    record: Record
    form: str
    """"message", "document", "note" or "derived"."""
    links: list[str]


def linked_records(view: View) -> list[LinkedRecord]:
    """The notes, documents and summaries, and the messages of each session that one links to."""
    return [each for part in view.owned() for each in part.read(lambda index: _linked_records(view, index))]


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
