"""Write one context: background, standing instructions and recalled records, in one budget."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from biomem._engine import View
from biomem._filters import Filter
from biomem._results import Context, Item, record_of
from biomem._time import to_micros
from biomem.compose import _background, _standing
from biomem.compose._background import Background
from biomem.compose._candidates import Candidates
from biomem.compose._explaining import Outcome
from biomem.compose._question import Question
from biomem.compose._search import search, wanted_for
from biomem.compose._selection import Selection
from biomem.compose._session import Session
from biomem.compose._slots import Reading, RecordSlot, Slots
from biomem.compose._threads import threaded
from biomem.knowledge._beliefs import Place
from biomem.prompt._levels import Level
from biomem.prompt._packing import Packer, Slot
from biomem.prompt._tokens import Counter
from biomem.prompt._transcript import opening
from biomem.recall._analysis import Mark
from biomem.store._shelf import UNDATED, Shelf

# While there is something to recall, personas get no more than this share of the budget ahead of it.
PERSONA_SHARE = 0.3
OPEN_QUESTION_SHARE = 0.15
_LATELY = timedelta(hours=36)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a context is written for."""

    view: View
    question: Question
    now: datetime
    background: Background
    where: Filter = field(default_factory=Filter)


class Composition:
    """One packing of a budget. Make it and finish it while holding the shelves' locks."""

    def __init__(
        self,
        request: Request,
        shelves: Sequence[Shelf],
        budget: int,
        session: Session | None,
        *,
        shown: Sequence[int] = (),
        pinned: Collection[Place] | None = None,
    ) -> None:
        """`shown` has the rows that the prompt has elsewhere, and `pinned` the instructions, if it has those."""
        view, question = request.view, request.question
        engine, query = view.engine, None if question.idle else question.query
        self._request, self._budget, self._session, self._shelves = request, budget, session, shelves
        self.found = [
            search(engine, shelf, query, wanted_for(budget), request.where, shown if shelf is shelves[0] else ())
            for shelf in shelves
        ]
        self.candidates = Candidates(self.found, question, engine.mechanisms, to_micros(request.now), session)
        timed = _timed_since(request)
        reading = Reading(question.query.text, engine.count, budget)
        self._slots = Slots(self.found, view.zone, elsewhere=pinned or (), reading=reading, timed_since=timed)
        self._hide(shelves[0], shown, pinned or ())
        self.selection = Selection(self.candidates, self._slots, engine.mechanisms, question.mode)
        self.selection.group(view.zone)
        self.entries = request.background.entries(session.habituation if session else None)
        self.added: dict[RecordSlot, str] = {}
        """The records that are in for a reason other than their score."""
        order = self.candidates.best_first()
        scale = scale_of(self.selection.slot(order[0]), self._slots, engine.count) if order else 1.0
        times = (self.candidates.shelves[i]["at"][self.candidates.rows[i]] for i in order)
        first_line = opening(request.now, timed=timed is not None and any(at >= timed for at in times))
        self._packer = Packer(budget, engine.count, first_line, caps=engine.mechanisms.caps(budget), scale=scale)
        self._pack(recalls=bool(order), instructions=pinned is None)

    def _hide(self, shelf: Shelf, shown: Sequence[int], pinned: Collection[Place]) -> None:
        digests = {shelf.digests[row] for row in shown} - {0}
        if not digests and not pinned:
            return
        instructing = {row for row, _ in pinned if all((row, unit) in pinned for unit in range(shelf["units"][row]))}
        for i, row in enumerate(self.candidates.rows):
            if self.candidates.shelves[i] is shelf and (shelf.digests[row] in digests or row in instructing):
                self.candidates.drop(i, "the prompt already has it")

    def _pack(self, *, recalls: bool, instructions: bool) -> None:
        packer, budget, engine = self._packer, self._budget, self._request.view.engine
        personas = [entry for entry in self.entries if entry.slot.content.role == "persona"]
        for entry in personas:
            _background.offer(packer, entry, entry.units[:1])
        if engine.settings.instructions_enabled:
            self._pin(instructions)
        self._keep_open_question()
        for entry in self.entries:
            _background.offer(packer, entry, entry.units[: entry.needed])
        keep = max(packer.left - int(PERSONA_SHARE * budget), 0) if recalls else 0
        for entry in personas:
            _background.offer(packer, entry, entry.allowed, keep=keep)
        self.selection.offer_focus(packer, budget)
        self.selection.offer_rest(packer)
        for entry in self.entries:
            if entry in personas:
                _background.offer(packer, entry, entry.allowed)
            elif entry.allowed:
                packer.offer([(entry.slot, entry.allowed)])

    def _pin(self, instructions: bool) -> None:
        own, question, engine = self.found[0], self._request.question, self._request.view.engine
        # In a small budget the share would hold no instruction at all.
        limit = max(
            int(engine.settings.instructions_share * self._budget), 40 * bool(engine.settings.instructions_share)
        )
        left = self._packer.left
        if instructions:
            places = _standing.instructions(own, question.query)
            pinned = _standing.pin(own.shelf, places, self._slots, self._packer, limit, _standing.NOTE)
            self.added |= dict.fromkeys(pinned, "a standing instruction")
        if not question.idle:
            places = _standing.preferences(own, question.query, engine.embedder.floor)
            pinned = _standing.pin(own.shelf, places, self._slots, self._packer, limit - (left - self._packer.left))
            self.added |= dict.fromkeys(pinned, "a preference that bears on the request")

    def _keep_open_question(self) -> None:
        """While a topic drags on unresolved, what was first asked stays in the prompt."""
        own, seq = self.found[0], self._session.unsettled if self._session else None
        row = None if seq is None else own.shelf.by_seq.get(seq)
        if row is None or not own.allowed[row] or not self._request.question.continues:
            return
        marks = self._slots.get(own.shelf, row).marks
        places = [(row, unit) for unit, mark in enumerate(marks) if mark & Mark.QUESTION] or [(row, 0)]
        limit = int(OPEN_QUESTION_SHARE * self._budget)
        pinned = _standing.pin(own.shelf, places, self._slots, self._packer, limit, "open question")
        self.added |= dict.fromkeys(pinned, "tension: it opened the topic, which is unresolved")

    def attend(self, source: int | None) -> None:
        """Pass the session's turn, in this process only, and let an important record resurface if there is room."""
        if (session := self._session) is None:
            return
        candidates, offered = self.candidates, self.selection.offered
        inside = sorted((offered[slot], slot) for slot in offered if slot.chosen)
        named = {(shelf, row) for shelf, ranking in candidates.ranked for row in ranking.named}
        shown = [(slot, float(candidates.own_value[i]), (slot.shelf, slot.row) in named) for i, slot in inside]
        session.attend(self._shelves[0], self._request.question, sorted(shown, key=lambda entry: -entry[1]), source)
        if session.working and shown:
            session.working.lighthouse(self._resurface)
        if session.habituation:
            for slot, _, _ in shown:
                session.habituation.show(*slot.shelf.cells(slot.row, "seq", "written"))
            for entry in self.entries:
                if entry.slot.chosen or entry.reason.startswith("habituation"):
                    session.habituation.show(entry.key, entry.slot.text)

    def _resurface(self, seq: int) -> bool:
        for found in self.found:
            if (row := found.shelf.by_seq.get(seq)) is not None and found.allowed[row]:
                slot = self._slots.get(found.shelf, row)
                if not slot.chosen and self._packer.offer(self._slots.with_company(slot, range(len(slot.tokens)))):
                    self.added[slot] = "lighthouse: it is important, and had sunk from mind"
                    return True
        return False

    def context(self) -> Context:
        self._slots.load(self._packer.slots())
        text, tokens, texts = self._packer.render(threaded)
        request, candidates = self._request, self.candidates
        judged = {entry.slot: (entry.cap, entry.weight) for entry in self.entries}
        judged |= {slot: (candidates.caps[i], float(candidates.score[i])) for slot, i in self.selection.offered.items()}
        items = {}
        for slot, shown in texts.items():
            assert isinstance(slot, RecordSlot)
            cap, score = judged.get(slot, (Level.FULL, 0.0))
            record = record_of(slot.content, request.view.zone)
            level = level_of(slot, Level.FULL if slot in self.added else cap)
            items[slot] = Item(record=record, level=level, text=shown, score=score)
        outcome = Outcome(
            request.view, request.question, self.selection, self.entries, self.added, items, self._budget, tokens
        )
        ordered = tuple(sorted(items.values(), key=lambda item: -item.score))
        return Context(text=text, tokens=tokens, items=ordered, mode=request.question.mode, _explain=outcome.explain)


def _timed_since(request: Request) -> int | None:
    """From when on messages show their time of day. It costs tokens, so only a question about time gets it."""
    cues = request.question.query.cues
    if "clock" in cues:
        return UNDATED + 1
    return to_micros(request.now - _LATELY) if cues & {"time", "latest"} else None


def level_of(slot: Slot, cap: Level) -> Level:
    """A short message is whole at every level, so its score names the level."""
    return cap.at_least(Level.SUMMARY) if slot.level == Level.FULL else slot.level


def scale_of(slot: RecordSlot, slots: Slots, count: Counter) -> float:
    """How today's counter compares with the one that measured the record when it was written."""
    slots.load([slot])
    unit = max(range(len(slot.tokens)), key=slot.tokens.__getitem__)
    start, end = slot.spans[unit]
    return count(f" {slot.text[start:end]}") / max(slot.tokens[unit], 1)
