"""For retrievers: shortened texts that fit one budget, with no transcript around them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from biomem import _checks
from biomem._drafts import Draft
from biomem._engine import View
from biomem._filters import Filter
from biomem._results import Item, Record, record_of
from biomem.compose._candidates import Candidates
from biomem.compose._context import level_of, scale_of
from biomem.compose._loose import loose_shelf
from biomem.compose._question import Question, read_question
from biomem.compose._search import Found, search, wanted_for
from biomem.compose._selection import Selection
from biomem.compose._slots import RecordSlot, Slots
from biomem.prompt._levels import Level
from biomem.prompt._packing import Packer, Slot
from biomem.store._arrays import Array
from biomem.store._schema import Form
from biomem.store._shelf import Shelf

Render = Callable[[Record, str], str]
"""How the framework will print a record with this text. That is what counts toward the budget."""
_SEPARATOR = "\n\n"


def retrieve(view: View, text: str, *, budget: int, limit: int | None, where: Filter, render: Render) -> list[Item]:
    """At most `limit` stored records, best first. A superseded one starts with "(superseded)".

    Unless what replaced it is among the results, it ends with that, in "(later: …)".
    """
    question = read_question(text, view.now(), view.engine.mechanisms).as_search()
    return view.read_all(lambda shelves: _fit(view, shelves, question, budget, limit, where, render, None))


def compress(
    view: View, text: str, passages: Sequence[tuple[str | None, str]], *, budget: int, limit: int | None, render: Render
) -> list[Item]:
    """Rerank and shorten another retriever's titles and texts. Each item's `record.id` is its index, as a string."""
    drafts = [
        Draft(
            text=_checks.string(f"Document {i}", body, _checks.MAX_TEXT_CHARS, empty=True),
            title=title,
            role="document",
            form=Form.DOCUMENT,
            id=str(i),
        )
        for i, (title, body) in enumerate(passages)
    ]
    question = read_question(text, view.now(), view.engine.mechanisms).as_search(idle=False)
    # The other retriever's order is evidence too: its embedder may suit the texts better than ours.
    prior = 1 / (3 + np.arange(len(drafts)))
    return _fit(view, [loose_shelf(view, drafts)], question, budget, limit, Filter(), render, prior) if drafts else []


def _fit(
    view: View,
    shelves: list[Shelf],
    question: Question,
    budget: int,
    limit: int | None,
    where: Filter,
    render: Render,
    prior: Array | None,
) -> list[Item]:
    engine, count, records = view.engine, view.engine.count, dict[Slot, Record]()
    query = None if question.idle else question.query
    found = [search(engine, shelf, query, max(wanted_for(budget), limit or 0), where) for shelf in shelves]
    candidates = Candidates(found, question, engine.mechanisms, view.micros(), gated=prior is None, prior=prior)
    slots = Slots(found, view.zone, bare=True)

    def prepare(slot: RecordSlot) -> None:
        slots.load([slot])
        records[slot] = record_of(slot.content, view.zone)
        slot.note_tokens += count(render(records[slot], ""))

    def texts(chosen: Sequence[Slot]) -> dict[Slot, str]:
        marked = {slot: f"({note}) {slot.shown()}" if (note := slot.note()) else slot.shown() for slot in chosen}
        return {slot: text + _sequel(slot, slots, found) for slot, text in marked.items()}

    def whole(chosen: Sequence[Slot]) -> str:
        ordered = sorted(chosen, key=lambda slot: -candidates.value[offered[slot]])
        return _SEPARATOR.join(render(records[slot], text) for slot, text in texts(ordered).items())

    selection = Selection(candidates, slots, engine.mechanisms, question.mode, prepare)
    offered: dict[Slot, int] = selection.offered  # type: ignore[assignment]
    if prior is None:
        selection.group(view.zone)
    if not (order := candidates.best_first()):
        return []
    for i in order[limit:] if limit is not None else ():
        candidates.drop(i, "over the limit")
    for i in order[:limit] if limit is not None else ():
        candidates.caps[i] = candidates.caps[i].at_least(Level.SUMMARY)
    scale = scale_of(selection.slot(order[0]), slots, count)
    packer = Packer(budget, count, "", caps=engine.mechanisms.caps(budget), scale=scale)
    selection.offer_focus(packer, budget)
    selection.offer_rest(packer)
    packer.settle(whole)
    chosen = sorted(packer.slots(), key=lambda slot: -candidates.value[offered[slot]])
    return [
        Item(
            record=records[slot],
            level=level_of(slot, candidates.caps[offered[slot]]),
            text=text,
            score=float(candidates.score[offered[slot]]),
        )
        for slot, text in texts(chosen).items()
    ]


def _sequel(slot: Slot, slots: Slots, found: Sequence[Found]) -> str:
    """What replaced a passage's sentences, where no other passage shows it."""
    assert isinstance(slot, RecordSlot)
    allowed, later = next(f.allowed for f in found if f.shelf is slot.shelf), []
    for row, unit in sorted({slot.superseded[old] for old in slot.superseded.keys() & slot.chosen}):
        if allowed[row] and unit not in (successor := slots.get(slot.shelf, row)).chosen:
            slots.load([successor])
            later.append(successor.text[slice(*successor.spans[unit])])
    return f" (later: {' '.join(later)})" if later else ""
