"""Answer one question: with records, a context, or a retriever's passages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

import numpy as np
from cachetools import LRUCache

from biomem import _arguments
from biomem._results import Context, Hit, Item
from biomem.compose._background import load_background
from biomem.compose._pipeline import rank, read
from biomem.compose._question import burst_of, last_topic, plain_question, read_question
from biomem.compose._request import Request, Wanted
from biomem.compose._runtime import Reader
from biomem.compose._scoring import Scored
from biomem.compose._session import Session, load_session, save_session
from biomem.compose._temporary import analysed, temporary_index
from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._masking import recalled
from biomem.prompt._messages import Message, content_text
from biomem.reading._parts import MOST_SENTENCES
from biomem.recall._query import Query
from biomem.store._arrays import Array
from biomem.store._filters import Filter
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._schema import Form
from biomem.store._tables import Row
from biomem.text._hashes import digest_of
from biomem.text._pacing import urgent
from biomem.write._drafts import Draft
from biomem.write._rereading import catch_up

LOOKED_BACK = 10
_OPEN_TURNS = PerIndex(lambda _: LRUCache[tuple[str, int], tuple[object, Context]](64))


@urgent()
def recall(view: Reader, text: str, limit: int, where: Filter, window: int, now: datetime) -> list[Hit]:
    """The best records, each followed by its neighbours."""
    catch_up(view)
    question = read_question(text, now, view.engine).as_search()
    request = Request(view=view, question=question, now=now, budget=0, where=where, is_search=True)

    def work(indexes: list[MemoryIndex]) -> list[Hit]:
        if question.text:
            scored = rank(request, indexes, max(limit, 10))
            best = dict(islice(_with_later_words(scored, limit).items(), limit))
        else:
            best = _newest(indexes, where & view.where, limit)
        places, allowed = {}, {i: view.where.narrow(i, i.shown) for i in indexes if window}
        for (index, row), score in best.items():
            places[index, row] = score
            places |= {
                (index, near): 0.0
                for near in _around(index, row, window)
                if (index, near) not in best and allowed[index][near]
            }
        contents: dict[tuple[MemoryIndex, int], Row] = {}
        for index in indexes:
            rows = [row for owner, row in places if owner is index]
            contents |= {(index, row): content for row, content in zip(rows, index.contents(rows), strict=True)}
        return [
            Hit(record=recalled(place[0], contents[place], view.zone), score=score) for place, score in places.items()
        ]

    return view.read_all(work) if limit else []


def _with_later_words(scored: Scored, limit: int) -> dict[tuple[MemoryIndex, int], float]:
    """The best records and their scores, each followed by those that fixed or changed it."""
    best: dict[tuple[MemoryIndex, int], float] = {}
    allowed = {result.index: result.allowed for result in scored.results}
    for i in scored.best_first():
        if len(best) >= limit:
            break
        index, row, rows = scored.indexes[i], scored.rows[i], [scored.rows[i]]
        if index.rows.form[row] in (Form.MESSAGE, Form.NOTE):
            units = range(min(index.rows.units[row], MOST_SENTENCES))
            rows += [later for later, _ in Beliefs.of(index).later_words(row, units)]
        for each in rows:
            if allowed[index][each]:
                best.setdefault((index, each), float(scored.score[i]))
    return best


def _newest(indexes: list[MemoryIndex], where: Filter, limit: int) -> dict[tuple[MemoryIndex, int], float]:
    listed = []
    for index in indexes:
        allowed = where.narrow(index, index.shown & ((index.rows.form != Form.DERIVED) | bool(where.fields)))
        listed += [
            ((index.rows.at.item(row), index.rows.seq.item(row)), index, row)
            for row in index.newest(allowed, limit).tolist()
        ]
    listed.sort(key=lambda entry: entry[0], reverse=True)
    return {(index, row): 1.0 for _, index, row in listed[:limit]}


def _around(index: MemoryIndex, row: int, window: int) -> list[int]:
    sides: dict[str, list[int]] = {"before": [], "after": []}
    for side, rows in sides.items():
        near = row
        while len(rows) < window and (near := int(getattr(index.rows, side)[near])) >= 0:
            rows.append(near)
    return [*reversed(sides["before"]), *sides["after"]]


@urgent()
def context(
    view: Reader, text: str, budget: int, name: str | None, advance: bool, where: Filter, now: datetime
) -> Context:
    catch_up(view)
    session = None if name is None else load_session(view, name)
    question = read_question(text, now, view.engine, topic_of(view, session, now) if session else None)
    background = load_background(view, question)
    request = Request(view=view, question=question, now=now, budget=budget, where=where, background=background)

    def work(indexes: list[MemoryIndex]) -> tuple[Context, Session | None, int]:
        own, asked = indexes[0], digest_of("user", text)
        # The app may have stored the question before asking it.
        source = next((row for row in own.timelines.get(name or "", [])[-1:] if own.digests[row] == asked), None)
        whole = int(own.rows.tokens.sum(where=own.rows.live)) if session else 0
        return *read(replace(request, source=source), indexes, session), whole

    result, after, whole = view.read_all(work)
    if after and advance and view.access == "full":
        save_session(view, after, None, question.mode, result.tokens, whole)
    return result


@urgent()
def context_beside(
    view: Reader,
    messages: Sequence[Message],
    ids: Sequence[str | None],
    name: str,
    budget: int,
    advance: bool,
    in_loop: bool,
) -> Context:
    """What bears on the newest question of a history that a framework sends itself, and isn't in that history.

    `in_loop` repeats the turn's first answer, to which a provider may have bound the model's thinking.
    """
    catch_up(view)
    burst = burst_of(messages, [i for i, message in enumerate(messages) if message["role"] == "user"])
    now, session, key = view.now(), load_session(view, name), ids[burst[-1]]
    turn = [content_text(messages[i]["content"]) for i in burst if ids[i] or i == burst[-1]]
    question = read_question(turn, now, view.engine, topic_of(view, session, now))
    question = replace(question, idle=question.idle or not question.text)
    request = Request(view=view, question=question, now=now, budget=budget, background=load_background(view, question))

    def work(indexes: list[MemoryIndex]) -> tuple[Context, Session | None, int, int]:
        own, stamp = indexes[0], (key, view.where, [(index.token, index.erasures) for index in indexes])
        shown = sorted(row for row in (own.by_id.get(i or "") for i in ids) if row is not None and own.rows.live[row])
        source = row if (row := own.by_id.get(key or "")) in shown else None
        result, after = read(
            replace(request, shown=shown, source=source, speaker=messages[burst[-1]].get("name")), indexes, session
        )
        turns = _OPEN_TURNS.of(own, until_erasure=True)
        if not in_loop or turns.get((name, budget), (None,))[0] != stamp:
            turns[name, budget] = stamp, result
        beside, whole = (int(own.rows.tokens[rows].sum()) for rows in (shown, own.timelines.get(name, [])))
        return turns[name, budget][1], after, beside, whole

    result, after, beside, whole = view.read_all(work)
    # The calls of one tool loop are one turn.
    if after and advance and view.access == "full" and key and key != session.turn_key:
        save_session(view, after, key, question.mode, result.tokens + beside, whole)
    return result


@urgent()
def retrieve(view: Reader, text: str, wanted: Wanted, where: Filter) -> list[Item]:
    """Stored records and sections of documents, best first."""
    catch_up(view)
    question = read_question(text, now := view.now(), view.engine).as_search()
    request = Request(view=view, question=question, now=now, where=where, is_search=True, **wanted._asdict())
    return list(view.read_all(lambda indexes: read(request, indexes))[0].items)


@urgent()
def compress(
    view: Reader, text: str, passages: Sequence[tuple[str | None, str]], wanted: Wanted, vectors: Array | None = None
) -> list[Item]:
    """Rerank and shorten another retriever's titles and texts. Each item's `record.id` is its place, as a string.

    `vectors` are that retriever's own: the question's, and then each passage's.
    """
    bodies = [
        _arguments.string(f"Document {i}", body, _arguments.MAX_TEXT_CHARS, empty=True)
        for i, (_, body) in enumerate(passages)
    ]
    drafts = [
        Draft(text=body, title=passages[i][0], role="document", form=Form.DOCUMENT, id=str(i))
        for i, body in enumerate(bodies)
    ]
    if not drafts:
        return []
    index = temporary_index(drafts, analysed(view, drafts, None if vectors is None else vectors[1:]))
    question = plain_question(text, now := view.now(), view.engine.embed if vectors is None else lambda _: vectors[0])
    # The other retriever's order is evidence too: its embedder may suit the texts better than ours.
    prior = (3 + np.arange(len(drafts))) ** -0.5
    request = Request(view=view, question=question, now=now, prior=prior, **wanted._asdict())
    return list(read(request, [index])[0].items)


def topic_of(view: Reader, session: Session, now: datetime) -> Callable[[bool], Query | None]:
    """The session's last question, or if it has asked none, the last thing that its user said."""

    def said(index: MemoryIndex) -> list[str]:
        rows = index.timelines.get(session.name, [])[-4 * LOOKED_BACK :]
        own = [
            row for row in reversed(rows) if index.rows.live[row] and index.rows.role[row] == index.codes.get("user")
        ]
        return [content.text for content in index.contents(own[:LOOKED_BACK])]

    def topic(needed: bool) -> Query | None:
        if session.last_query is None and needed and session.working:
            return last_topic(view.read(said), now, view.engine)
        return session.last_query

    return topic
