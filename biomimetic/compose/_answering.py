"""`recall` and `context`: one question in, records or text out."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from biomem._drafts import digest_of
from biomem._engine import View
from biomem._filters import Filter
from biomem._results import Context, Hit, record_of
from biomem._time import to_micros
from biomem.compose._background import Background
from biomem.compose._candidates import Candidates
from biomem.compose._context import Composition, Request
from biomem.compose._question import last_topic, read_question
from biomem.compose._search import search
from biomem.compose._session import Session
from biomem.recall._query import Query
from biomem.store._ledger import Row
from biomem.store._schema import Form
from biomem.store._shelf import Shelf

LOOKED_BACK = 10


def recall(view: View, text: str, limit: int, where: Filter, window: int, now: datetime) -> list[Hit]:
    """The best records, each followed by its neighbours."""
    question = read_question(text, now, view.engine.mechanisms).as_search()

    def work(shelves: list[Shelf]) -> list[Hit]:
        if not question.text:
            best = _newest(shelves, where, limit)
        else:
            query = None if question.idle else question.query
            found = [search(view.engine, shelf, query, max(limit, 10), where) for shelf in shelves]
            ranked = Candidates(found, question, view.engine.mechanisms, to_micros(now))
            best = {(ranked.shelves[i], ranked.rows[i]): float(ranked.score[i]) for i in ranked.best_first()[:limit]}
        places = {}
        for (shelf, row), score in best.items():
            places[shelf, row] = score
            places |= {(shelf, near): 0.0 for near in _around(shelf, row, window) if (shelf, near) not in best}
        contents: dict[tuple[Shelf, int], Row] = {}
        for shelf in shelves:
            rows = [row for owner, row in places if owner is shelf]
            contents |= {(shelf, row): content for row, content in zip(rows, shelf.contents(rows), strict=True)}
        return [Hit(record=record_of(contents[place], view.zone), score=score) for place, score in places.items()]

    return view.read_all(work) if limit else []


def _newest(shelves: list[Shelf], where: Filter, limit: int) -> dict[tuple[Shelf, int], float]:
    listed = []
    for shelf in shelves:
        allowed = where.narrow(shelf, shelf["live"] & ((shelf["form"] != Form.DERIVED) | bool(where.fields)))
        listed += [(shelf.cells(row, "at", "seq"), shelf, row) for row in shelf.newest(allowed, limit).tolist()]
    listed.sort(key=lambda entry: entry[0], reverse=True)
    return {(shelf, row): 1.0 for _, shelf, row in listed[:limit]}


def _around(shelf: Shelf, row: int, window: int) -> list[int]:
    sides: dict[str, list[int]] = {"before": [], "after": []}
    for side, rows in sides.items():
        near = row
        while len(rows) < window and (near := int(shelf[side][near])) >= 0:
            rows.append(near)
    return [*reversed(sides["before"]), *sides["after"]]


def context(
    view: View, text: str, budget: int, name: str | None, advance: bool, where: Filter, now: datetime
) -> Context:
    session = None if name is None else Session(view, name)
    question = read_question(text, now, view.engine.mechanisms, topic_of(view, session, now) if session else None)
    request = Request(view=view, question=question, now=now, background=Background(view, question), where=where)

    def work(shelves: list[Shelf]) -> tuple[Context, Session | None, int]:
        attention = session and session.copy()
        composition = Composition(request, shelves, budget, attention)
        composition.attend(_just_said(shelves[0], name, text))
        return (
            composition.context(),
            attention,
            int(shelves[0]["tokens"].sum(where=shelves[0]["live"])) if session else 0,
        )

    result, attention, whole = view.read_all(work)
    if attention and advance:
        attention.save(None, question, result.tokens, whole)
    return result


def _just_said(shelf: Shelf, session: str | None, text: str) -> int | None:
    """The session's last message, if the app stored the question before asking it."""
    last = shelf.timelines.get(session or "", [])[-1:]
    return next((int(shelf["seq"][row]) for row in last if shelf.digests[row] == digest_of("user", text)), None)


def topic_of(view: View, session: Session, now: datetime) -> Callable[[bool], Query | None]:
    """The session's last question, or if it has asked none, the last thing that its user said."""

    def said(shelf: Shelf) -> list[str]:
        rows = shelf.timelines.get(session.name, [])[-4 * LOOKED_BACK :]
        own = [row for row in reversed(rows) if shelf["live"][row] and shelf["role"][row] == shelf.codes.get("user")]
        return [content.text for content in shelf.contents(own[:LOOKED_BACK])]

    def topic(needed: bool) -> Query | None:
        if session.topic is None and needed and session.working:
            return last_topic(view.read(said), now, view.engine.mechanisms)
        return session.topic

    return topic
