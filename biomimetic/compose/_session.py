"""A session's attention, which the ledger keeps between turns."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from biomem._results import Mode
from biomem.attention import Habituation, WorkingMemory
from biomem.attention._topic import Crystal
from biomem.compose._crystals import note_of
from biomem.compose._request import Request
from biomem.compose._runtime import Reader
from biomem.recall._query import Query
from biomem.recall._tuning import ACTIVATED, IMPORTANT, TENSE
from biomem.store._index import MemoryIndex, held
from biomem.store._schema import State, to_json
from biomem.store._tables import Transaction
from biomem.text._cues import is_question, is_resolution, is_thanks
from biomem.write._commit import Change, commit

LOGGED_TURNS = 50
_ASKED_CHARS = 240


@dataclass(frozen=True)
class Shown:
    """A record that a turn's prompt has, with its value and whether the question names it."""

    index: MemoryIndex
    row: int
    value: float
    named: bool


@dataclass(frozen=True, kw_only=True)
class Session:
    """A session's attention between two turns."""

    name: str
    revision: int
    """That of the memory when the session was loaded."""
    had_topic: bool
    topic: Mapping[str, Any]
    turn_key: str | None
    """The user message that the last turn answered."""
    log: list[list[Any]]
    """For each recent turn: its number, mode, tension, tokens sent, and tokens of the whole history."""
    limits: Sequence[int] = ()
    """The last prompt's budget, what its system messages, tools and reserve took of that, and how many tools it had."""
    habituation: Habituation | None
    working: WorkingMemory | None
    crystal: tuple[Crystal, str] | None = None
    """The topic that this turn has ended, and its question."""
    used: Sequence[int] = ()
    """The records that this turn has strengthened."""

    @property
    def last_query(self) -> Query | None:
        return Query.from_state(self.topic["query"]) if self.topic and self.working else None

    @property
    def unsettled(self) -> int | None:
        """The message that opened the topic, while it is an open question and tension is high."""
        source: int | None = self.topic.get("source")
        tense = self.working and self.working.tension >= TENSE and source in self.working.open_questions
        return source if tense else None


def load_session(view: Reader, name: str) -> Session:
    engine = view.engine
    number, revision = (0, 0) if view.is_blank else engine.ledger.revision(view.space)
    row = engine.ledger.session(number, name)
    state = json.loads(row.attention) if row and row.attention else {}
    working = WorkingMemory.from_state(state["working"]) if state.get("working") else WorkingMemory()
    return Session(
        name=name,
        revision=revision,
        had_topic=bool(row and row.topic),
        topic=json.loads(row.topic) if row and row.topic else {},
        turn_key=state.get("key"),
        log=state.get("log", []),
        limits=state.get("limits", ()),
        habituation=engine.mechanisms.habituation(state.get("habituation", ())),
        working=working if engine.settings.working_memory_enabled else None,
    )


def attend(session: Session, request: Request, own: MemoryIndex, shown: Sequence[Shown]) -> Session:
    """The session after a turn that showed these records, best first. It shares nothing with the old one."""
    question, keys = request.question, [each.index.rows.seq.item(each.row) for each in shown]
    habituation = session.habituation and request.view.engine.mechanisms.habituation(session.habituation.state())
    for key, each in zip(keys, shown, strict=True):
        if habituation:
            habituation.show(key, each.index.rows.written.item(each.row))
    used = [key for key, each in zip(keys[:3], shown, strict=False) if each.index is own]
    if session.working is None:
        return replace(session, habituation=habituation, used=used)
    working, topic = WorkingMemory.from_state(session.working.state()), session.topic
    top, source = list(zip(keys[:ACTIVATED], shown, strict=False)), request.source
    source = None if source is None else own.rows.seq.item(source)
    changed, asks = bool(topic) and not question.continues and not question.idle, is_question(question.text)
    settles = is_resolution(question.text) or (working.tension > 0 and is_thanks(question.text))
    # Few people say that an answer will do. They just go on to something else.
    left_answered = changed and any(_is_answered(own, seq) for seq in working.open_questions[-1:])
    crystal = working.advance(
        {key: each.value**0.25 for key, each in top},
        mentioned=[key for key, each in top if each.named],
        links={key: _links(each.index, each.row) for key, each in top[:3]},
        important=[key for key, each in top if _is_important(each.index, each.row)],
        source=-working.turn - 1 if source is None else source,
        question=asks,
        resolved=settles or left_answered,
        topic_changed=changed,
    )
    ended = (crystal, topic.get("asked", "")) if crystal else None
    if not question.idle and question.text and (asks or not settles):
        opening = {"asked": question.text[:_ASKED_CHARS], "source": source}
        topic = {**opening, **(topic if question.continues else {}), "query": question.query.state()}
    return replace(session, habituation=habituation, used=used, working=working, topic=topic, crystal=ended)


def save_session(view: Reader, session: Session, turn_key: str | None, mode: Mode, sent: int, whole: int) -> None:
    """`sent` and `whole` are the tokens of the prompt, and of the history that it stands for."""
    working, turn = session.working, session.log[-1][0] + 1 if session.log else 1
    state = {
        "key": turn_key,
        "log": [*session.log[1 - LOGGED_TURNS :], [turn, mode.value, working.tension if working else 0.0, sent, whole]],
        "limits": session.limits,
        "habituation": session.habituation.state() if session.habituation else [],
        "working": working and working.state(),
    }

    def plan(index: MemoryIndex) -> Change:
        if turn_key and held(index, turn_key) is None:  # Its session may be gone too, and must not come back.
            return Change()
        overtaken = index.revision != session.revision and _is_overtaken(view, session, index)
        topic, note = {} if overtaken else session.topic, None
        if session.crystal and not overtaken:
            crystal, asked = session.crystal
            note = note_of(index, session.name, crystal.items, crystal.sources, asked, view.micros())

        def write(transaction: Transaction) -> None:
            transaction.set_session(session.name, attention=to_json(state), topic=to_json(topic))
            transaction.strengthen(session.used)

        return Change(drafts=[note] if note else [], also=write)

    commit(view, plan)


def crystallize(view: Reader, name: str) -> str | None:
    """Write the note now, from what is active. Returns its id."""
    session = load_session(view, name)
    items, sources = (list(working.active()), working.open_questions) if (working := session.working) else ([], ())

    def plan(index: MemoryIndex) -> Change:
        note = note_of(index, name, items, sources, session.topic.get("asked", ""), view.micros(), again=True)
        return Change(drafts=[note] if note and note.id not in index.by_id else [], ids=[note.id if note else None])

    return commit(view, plan).ids[0]


def _is_overtaken(view: Reader, session: Session, index: MemoryIndex) -> bool:
    """Whether text was forgotten or replaced during this turn. The topic may quote it."""
    asking = index.rows.seq == (session.topic.get("source") or -1)
    if ((index.rows.written > session.revision) & (asking | (index.rows.state == State.FORGOTTEN))).any():
        return True
    row = view.engine.ledger.session(index.number, session.name)
    return session.had_topic and not (row and row.topic)


def _is_answered(index: MemoryIndex, seq: int) -> bool:
    reply = int(index.rows.after[index.by_seq[seq]]) if seq in index.by_seq else -1
    return reply >= 0 and index.strings[index.rows.role[reply]] == "assistant"


def _links(index: MemoryIndex, row: int) -> dict[int, float]:
    beside = (index.rows.before.item(row), index.rows.after.item(row))
    return {index.rows.seq.item(near): 1.0 for near in beside if near >= 0} | dict(index.links.get(row, [])[:8])


def _is_important(index: MemoryIndex, row: int) -> bool:
    return bool(index.rows.importance[row] >= IMPORTANT)
