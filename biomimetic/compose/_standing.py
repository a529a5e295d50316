"""Standing instructions, and the preferences that bear on a request, within their share of the budget."""

from __future__ import annotations

from collections.abc import Container

from biomem.compose._search import Found
from biomem.compose._slots import RecordSlot, Slots
from biomem.knowledge._beliefs import Beliefs, Place
from biomem.prompt._packing import Packer
from biomem.recall._query import Query
from biomem.store._shelf import Shelf

NOTE = "standing instruction"
PREFERENCE_COSINE = 0.13
MOST_PREFERENCES = 4
_MOST_WEIGHED = 500


def instructions(found: Found, query: Query, hidden: Container[int] = ()) -> list[Place]:
    """Those in force, the closest to the question first. The transcript puts them back in time order."""
    places = _in_force(found, "instruction", hidden)
    return sorted(places, key=lambda place: -_closeness(found.shelf, place, query)) if len(places) > 1 else places


def preferences(found: Found, query: Query, floor: float) -> list[Place]:
    """Those that a request for advice should heed, though it doesn't ask for them."""
    if "advice" not in query.cues or "past" in query.cues:
        return []
    least = floor + PREFERENCE_COSINE * (1 - floor)
    scored = [(_closeness(found.shelf, place, query), place) for place in _in_force(found, "preference", ())]
    return [place for closeness, place in sorted(scored, reverse=True)[:MOST_PREFERENCES] if closeness >= least]


def pin(
    shelf: Shelf, places: list[Place], slots: Slots, packer: Packer, limit: int, note: str = ""
) -> list[RecordSlot]:
    """Put in as many as fit in `limit` tokens."""
    keep, pinned = max(packer.left - limit, 0), []
    for row, unit in places:
        slot = slots.get(shelf, row)
        fresh = bool(note) and note not in slot.remarks
        before = slot.note_tokens
        if fresh:
            slot.remark(note)
        slot.capped = False
        if packer.offer(slots.with_company(slot, (unit,)), keep=keep):
            pinned.append(slot)
        elif not slot.chosen:
            slot.capped, slot.note_tokens = True, before
            del slot.remarks[len(slot.remarks) - fresh :]
    return pinned


def _in_force(found: Found, kind: str, hidden: Container[int]) -> list[Place]:
    """The newest first, so that a tie goes to it."""
    standing = Beliefs.of(found.shelf).standing
    own = [place for place, directive in reversed(standing) if directive.kind == kind]
    return [place for place in own if found.allowed[place[0]] and place[0] not in hidden][:_MOST_WEIGHED]


def _closeness(shelf: Shelf, place: Place, query: Query) -> float:
    first_unit, first_piece = shelf.cells(place[0], "first_unit", "first_piece")
    unit, start = shelf.units.values[first_unit + place[1]], shelf.unit_first_term.values[first_unit + place[1]]
    terms = shelf.postings.hashes.values[shelf.postings.stream.values[start : start + unit["terms"]]].tolist()
    shared = 0.05 * len(set(terms).intersection(query.sequence))
    if not len(query.vector):
        return 4 * shared
    piece = first_piece + int(unit["piece"])
    return float(shelf.vectors.take(slice(piece, piece + 1))[0] @ query.vector) + shared
