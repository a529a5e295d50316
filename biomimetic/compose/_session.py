"""A session's attention, which the ledger keeps between turns, and the note that a finished topic leaves."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from biomem._changes import held
from biomem._drafts import Draft, hashed
from biomem._engine import View
from biomem._writing import Change, commit, strengthen
from biomem.attention import WorkingMemory
from biomem.attention._cues import is_question, is_resolution, is_thanks
from biomem.attention._topic import Crystal
from biomem.compose._question import Question
from biomem.compose._slots import RecordSlot
from biomem.recall._analysis import Mark
from biomem.recall._query import Query, gist_of
from biomem.store._ledger import Transaction
from biomem.store._schema import Form, State, to_json
from biomem.store._shelf import Shelf

IMPORTANT = 0.75
ACTIVATED = 12
LOGGED_TURNS = 50
# Two unresolved questions.
TENSE = 0.3
_SEARCHED_FOR_ASKER = 200
_QUOTED_ITEMS, _QUOTED_CHARS = 4, 240


class Session:
    """The state as the last turn left it. Changes last only if `save` is called."""

    def __init__(self, view: View, name: str) -> None:
        self._view, self.name = view, name
        engine = view.engine
        number, self._revision = engine.ledger.revision(view.space)
        row = engine.ledger.session(number, name)
        self._had_topic = bool(row and row.topic)
        self._state = state = json.loads(row.attention) if row and row.attention else {}
        self._topic: dict[str, Any] = json.loads(row.topic) if row and row.topic else {}
        self.turn_key: str | None = state.get("key")
        """The user message that the last turn answered."""
        self.log: list[list[Any]] = state.get("log", [])
        """For each recent turn: its number, mode, tension, tokens sent, and tokens of the whole history."""
        self.habituation = engine.mechanisms.habituation(state.get("habituation", ()))
        self.working: WorkingMemory | None = None
        if engine.settings.working_memory_enabled:
            self.working = WorkingMemory.from_state(state["working"]) if state.get("working") else WorkingMemory()
        self._crystal: tuple[Crystal, str] | None = None
        self._used: list[int] = []

    def copy(self) -> Session:
        """One whose turn can be passed on trial."""
        other = copy.copy(self)
        other.habituation = self._view.engine.mechanisms.habituation(self._state.get("habituation", ()))
        if self.working:
            other.working = WorkingMemory.from_state(self.working.state())
        return other

    @property
    def topic(self) -> Query | None:
        return Query.from_state(self._topic["query"]) if self._topic and self.working else None

    @property
    def unsettled(self) -> int | None:
        """The message that opened the topic, while it is an open question and tension is high."""
        source: int | None = self._topic.get("source")
        tense = self.working and self.working.tension >= TENSE and source in self.working.open_questions
        return source if tense else None

    def attend(
        self, own: Shelf, question: Question, shown: Sequence[tuple[RecordSlot, float, bool]], source: int | None
    ) -> None:
        """Pass a turn in working memory. `shown` has slots, best first, with their value and whether each is named."""
        keys = [int(slot.shelf["seq"][slot.row]) for slot, _, _ in shown]
        self._used = [
            key for key, (slot, _, _) in zip(keys[:3], shown, strict=False) if slot.shelf.space == self._view.space
        ]
        if self.working is None:
            return
        top = list(zip(keys[:ACTIVATED], shown, strict=False))
        changed = bool(self._topic) and not question.continues and not question.idle
        asks = is_question(question.text)
        settles = is_resolution(question.text) or (self.working.tension > 0 and is_thanks(question.text))
        # Few people say that an answer will do. They just go on to something else.
        left_answered = changed and any(_is_answered(own, seq) for seq in self.working.open_questions[-1:])
        crystal = self.working.advance(
            {key: value**0.25 for key, (_, value, _) in top},
            mentioned=[key for key, (_, _, named) in top if named],
            links={key: _links(slot) for key, (slot, _, _) in top[:3]},
            important=[key for key, (slot, _, _) in top if _is_important(slot.shelf, slot.row)],
            source=-self.working.turn - 1 if source is None else source,
            question=asks,
            resolved=settles or left_answered,
            topic_changed=changed,
        )
        if crystal:
            self._crystal = crystal, self._topic.get("asked", "")
        if not question.idle and question.text and (asks or not settles):
            opening = {"asked": question.text[:_QUOTED_CHARS], "source": source}
            self._topic = opening | (self._topic if question.continues else {}) | {"query": question.query.state()}

    def save(self, turn_key: str | None, question: Question, sent: int, whole: int) -> None:
        """`sent` and `whole` are the tokens of the prompt, and of the history that it stands for."""
        turn = self.log[-1][0] + 1 if self.log else 1
        entry = [turn, question.mode.value, self.working.tension if self.working else 0.0, sent, whole]
        state = {
            "key": turn_key,
            "log": [*self.log[1 - LOGGED_TURNS :], entry],
            "habituation": self.habituation.state() if self.habituation else [],
            "working": self.working and self.working.state(),
        }

        def write(transaction: Transaction) -> None:
            transaction.set_session(self.name, attention=to_json(state), topic=to_json(self._topic))
            strengthen(transaction, self._used)

        def plan(shelf: Shelf) -> Change:
            if shelf.revision != self._revision and self._overtaken(shelf):
                self._topic, self._crystal = {}, None
            if turn_key and held(shelf, turn_key) is None:  # Its session may be gone too, and must not come back.
                return Change()
            note = self._crystal and self._note(
                shelf, self._crystal[0].items, self._crystal[0].sources, self._crystal[1]
            )
            return Change(drafts=[note] if note else [], also=write)

        commit(self._view, plan)

    def _overtaken(self, shelf: Shelf) -> bool:
        """Whether text was forgotten or replaced during this turn. The topic may quote it."""
        asking = shelf["seq"] == (self._topic.get("source") or -1)
        if ((shelf["written"] > self._revision) & (asking | (shelf["state"] == State.FORGOTTEN))).any():
            return True
        row = self._view.engine.ledger.session(shelf.number, self.name)
        return self._had_topic and not (row and row.topic)

    def crystallize(self) -> str | None:
        """Write the note now, from what is active. Returns its id."""
        items = list(self.working.active()) if self.working else []
        sources = self.working.open_questions if self.working else ()

        def plan(shelf: Shelf) -> Change:
            note = self._note(shelf, items, sources, self._topic.get("asked", ""), again=True)
            return Change(drafts=[note] if note and note.id not in shelf.by_id else [], ids=[note.id if note else None])

        return commit(self._view, plan).ids[0]

    def _note(
        self, shelf: Shelf, items: Sequence[int], sources: Sequence[int], asked: str, *, again: bool = False
    ) -> Draft | None:
        """It quotes the records' own sentences, and is forgotten with any of them."""

        def live(seqs: Sequence[int]) -> list[int]:
            rows = [shelf.by_seq[seq] for seq in seqs if seq in shelf.by_seq]
            return [row for row in rows if shelf["live"][row] and shelf["form"][row] != Form.DERIVED]

        quoted, questions, askers = live(items)[:_QUOTED_ITEMS], live(sources), _askers(shelf, self.name, asked)
        note_id = hashed("crystal", self.name, asked, *sorted(shelf.ids[row] for row in quoted))
        if not quoted or (note_id in shelf.by_id and not (again and shelf["live"][shelf.by_id[note_id]])):
            return None
        settled = [
            f"- {c.name or c.role}: {_telling(shelf, r, c.text)}"
            for r, c in zip(quoted, shelf.contents(quoted), strict=True)
        ]
        return Draft(
            id=note_id,
            # A question that no record holds could never be forgotten.
            text="\n".join([*([f"Asked: {' '.join(asked.split())}"] if askers else []), "Settled on:", *settled]),
            role="summary",
            form=Form.DERIVED,
            session=self.name,
            at=self._view.micros(),
            tags=("crystal",),
            links=[(int(shelf["seq"][row]), 1.0) for row in dict.fromkeys([*quoted, *questions, *askers])],
        )


def _is_answered(shelf: Shelf, seq: int) -> bool:
    reply = int(shelf["after"][shelf.by_seq[seq]]) if seq in shelf.by_seq else -1
    return reply >= 0 and shelf.strings[shelf["role"][reply]] == "assistant"


def _askers(shelf: Shelf, session: str, asked: str) -> list[int]:
    """The recent messages that have the quoted question. An app may store it apart from asking it."""
    said = (shelf["role"] == shelf.codes.get("user", -1)) & (shelf["state"] < State.FORGOTTEN)
    own = said & (shelf["session"] == shelf.codes.get(session, -1))
    recent = (np.flatnonzero(among)[-_SEARCHED_FOR_ASKER:] for among in (said, own))
    rows = np.union1d(*recent).tolist() if asked else []
    return [row for row, content in zip(rows, shelf.contents(rows), strict=True) if asked in gist_of(content.text)]


def _telling(shelf: Shelf, row: int, text: str) -> str:
    first, count = shelf.cells(row, "first_unit", "units")
    units = shelf.units.values[first : first + count]
    unit = units[(units["terms"].clip(0, 12) * (units["marks"] & (Mark.QUESTION | Mark.FILLER) == 0)).argmax()]
    sentence = " ".join(text[unit["start"] : unit["end"]].split())
    return f"{sentence} …" if count > 1 else sentence


def _links(slot: RecordSlot) -> dict[int, float]:
    shelf = slot.shelf
    beside = {int(shelf["seq"][row]): 1.0 for row in shelf.cells(slot.row, "before", "after") if row >= 0}
    return beside | dict(shelf.links.get(slot.row, [])[:8])


def _is_important(shelf: Shelf, row: int) -> bool:
    return bool(shelf["importance"][row] >= IMPORTANT)
