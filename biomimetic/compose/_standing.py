"""Standing instructions, and the preferences that bear on a request, within their share of the budget."""

from __future__ import annotations

from collections.abc import Container

from biomem.compose._excerpts import Excerpts, RecordExcerpt
from biomem.compose._search import SearchResult
from biomem.knowledge._beliefs import Beliefs, Place
from biomem.prompt._packing import Packer
from biomem.recall._query import Query
from biomem.store._index import MemoryIndex

NOTE = "standing instruction"
PREFERENCE_COSINE = 0.13
MOST_PREFERENCES = 4
_MOST_WEIGHED = 500


def instructions(found: SearchResult, query: Query, hidden: Container[int] = ()) -> list[Place]:
    """Those in force, the closest to the question first. The transcript puts them back in time order."""
    places = _in_force(found, "instruction", hidden)
    return sorted(places, key=lambda place: -_closeness(found.index, place, query)) if len(places) > 1 else places


def preferences(found: SearchResult, query: Query, floor: float) -> list[Place]:
    """Those that a request for advice should heed, though it doesn't ask for them."""
    if "advice" not in query.cues or "past" in query.cues:
        return []
    least = floor + PREFERENCE_COSINE * (1 - floor)
    scored = [(_closeness(found.index, place, query), place) for place in _in_force(found, "preference", ())]
    return [place for closeness, place in sorted(scored, reverse=True)[:MOST_PREFERENCES] if closeness >= least]


def pin(
    index: MemoryIndex, places: list[Place], excerpts: Excerpts, packer: Packer, keep: int, note: str = ""
) -> list[RecordExcerpt]:
    """Put in as many as fit and leave `keep` tokens over."""
    keep, pinned = max(keep, 0), []
    for row, unit in places:
        excerpt = excerpts.get(index, row)
        fresh = bool(note) and note not in excerpt.remarks
        before = excerpt.note_tokens
        if fresh:
            excerpt.remark(note)
        excerpt.capped = False
        if packer.offer(excerpts.with_dependencies(excerpt, (unit,)), keep=keep):
            pinned.append(excerpt)
        elif not excerpt.chosen:
            excerpt.capped, excerpt.note_tokens = True, before
            del excerpt.remarks[len(excerpt.remarks) - fresh :]
    return pinned


def _in_force(found: SearchResult, kind: str, hidden: Container[int]) -> list[Place]:
    """The newest first, so that a tie goes to it."""
    standing = Beliefs.of(found.index).standing
    own = [place for place, directive in reversed(standing) if directive.kind == kind]
    return [place for place in own if found.allowed[place[0]] and place[0] not in hidden][:_MOST_WEIGHED]


def _closeness(index: MemoryIndex, place: Place, query: Query) -> float:
    first_unit, first_piece = (index.rows.first_unit.item(place[0]), index.rows.first_piece.item(place[0]))
    unit, start = index.units.values[first_unit + place[1]], index.unit_first_term.values[first_unit + place[1]]
    terms = index.postings.hashes.values[index.postings.stream.values[start : start + unit["terms"]]].tolist()
    shared = 0.05 * len(set(terms).intersection(query.sequence))
    if not len(query.vector):
        return 4 * shared
    piece = first_piece + int(unit["piece"])
    return float(index.vectors.take(slice(piece, piece + 1))[0] @ query.vector) + shared
