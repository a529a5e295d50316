"""Follow numbered steps from page to page, where a loader has given each page as a document of its own."""

from __future__ import annotations

import re
from typing import NamedTuple

from biomem.knowledge._statements import metadata_of
from biomem.recall._tuning import PROCEDURE_TOKENS
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._schema import Mark
from biomem.text._outline import Outline
from biomem.write._parts import Parts, owner_of, position_of

_NUMBER = re.compile(r"(?i)[#* ]*step (\d{1,3})\b|\(?(\d{1,3})[.)]\s")
# A colon that ends its page, but for a footer with the page's number.
_LEAD_IN = re.compile(r":\s*(?:\n(?:.{0,50}\s)?\d{1,3}\W*)?$")
# A header or a footer has this many units at most. It, a footnote or a step's own list may be numbered too.
_MARGIN_UNITS, _EDGE_LISTS = 2, 3
_LISTS = PerIndex(lambda _: dict[int, list["Steps"]]())


class Steps(NamedTuple):
    """One page's part of a numbered list. A lead-in that ends its page is step 0."""

    row: int
    first: int
    openings: tuple[int, ...]
    """The unit that each step starts with."""
    units: range

    @property
    def following(self) -> int:
        return self.first + len(self.openings)


def at_edges(index: MemoryIndex, row: int) -> list[Steps]:
    """A page's lists that could go on from the page before, or on the next."""
    lists = _lists(index, row) if _page(index, row, 0) is not None else []
    return lists[:_EDGE_LISTS] + lists[_EDGE_LISTS:][-_EDGE_LISTS:]


def across_pages(index: MemoryIndex, steps: Steps) -> list[Steps]:
    """All the parts of a list, each with what lies between its steps and the page's edge. A long one is cut short."""
    parts = [steps]
    while len(parts) == 1 or tokens_of(index, parts) <= PROCEDURE_TOKENS:
        if above := _before(index, parts[0]):
            parts.insert(0, above)
        elif below := _after(index, parts[-1]):
            parts.append(below)
        else:
            break
    for i in range(1, len(parts)):
        end, start = parts[i - 1], parts[i]
        parts[i - 1] = end._replace(units=range(end.units.start, index.rows.units[end.row]))
        parts[i] = start._replace(units=range(start.units.stop))
    return parts


def tokens_of(index: MemoryIndex, parts: list[Steps]) -> int:
    tokens, first = index.units.values["tokens"], index.rows.first_unit
    return sum(int(tokens[first[part.row] :][part.units.start : part.units.stop].sum()) for part in parts)


def _page(index: MemoryIndex, row: int, shift: int) -> int | None:
    """The row of the page that is so far from this one."""
    metadata = metadata_of(index, row)
    page, *within = position_of(metadata) or [""]
    if not page.isdecimal() or any(within) or not (owner := owner_of(index.labels[row].get("source"), metadata)):
        return None
    rows = Parts.of(index).at(owner, (str(int(page) + shift), *within))
    return rows[0] if len(rows) == 1 else None


def _beside(index: MemoryIndex, row: int, way: int) -> list[Steps]:
    """The lists of the next page that way, or of the one beyond it, since a figure may come between."""
    pages = (_page(index, row, way * distance) for distance in (1, 2))
    return next(filter(None, (_lists(index, page) for page in pages if page is not None)), [])


def _before(index: MemoryIndex, steps: Steps) -> Steps | None:
    return next((end for end in _beside(index, steps.row, -1)[-_EDGE_LISTS:] if _joins(index, end, steps)), None)


def _after(index: MemoryIndex, steps: Steps) -> Steps | None:
    found = next((start for start in _beside(index, steps.row, 1)[:_EDGE_LISTS] if _joins(index, steps, start)), None)
    row, ends_page = _page(index, steps.row, 1), steps.first and steps.units.stop == index.rows.units[steps.row]
    if not found and ends_page and row is not None and index.contents([row])[0].text[:1].islower():
        return Steps(row, 0, (0,), range(1))  # The rest of the last step's sentence.
    return found


def _joins(index: MemoryIndex, end: Steps, start: Steps) -> bool:
    """The numbers go on, and no section starts between them."""
    if start.first != end.following or (not end.first and start.units.start > _MARGIN_UNITS):
        return False
    above, below = (index.units.values["marks"][index.rows.first_unit[own.row] :] for own in (end, start))
    foot = above[end.units.stop : max(index.rows.units[end.row] - _MARGIN_UNITS, 0)]
    return not any((marks & Mark.HEADING).any() for marks in (foot, below[_MARGIN_UNITS : start.units.start]))


def _lists(index: MemoryIndex, row: int) -> list[Steps]:
    if row in (known := _LISTS.of(index)):
        return known[row]
    text, outline = index.contents([row])[0].text, Outline.of(index.findings.get(row, {}))
    units, lists = index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]], list[Steps]()
    for unit, (start, *_, marks) in enumerate(units.tolist()):
        if not (found := _NUMBER.match(text, start)) or marks & (Mark.CODE if found[1] else Mark.CODE | Mark.HEADING):
            continue
        body, number = min(unit + bool(marks & Mark.HEADING), len(units) - 1), int(found[1] or found[2])
        stop = max(outline.procedure(unit).stop, outline.block(body).stop) if outline.blocks else len(units)
        # The last list may be one within a step of the list before it.
        if at := next((k for k in (-1, -2)[: len(lists)] if lists[k].following == number), 0):
            old = lists[at]
            lists[at:] = [Steps(row, old.first, (*old.openings, unit), range(old.units.start, stop))]
        else:
            lists.append(Steps(row, number, (unit,), range(unit, stop)))
    if len(units) and (colon := _LEAD_IN.search(text, max(len(text) - 100, 0))):
        unit = int(units["start"].searchsorted(colon.start(), "right")) - 1
        lists += [Steps(row, 0, (unit,), range(unit, unit + 1))] if not lists or unit >= lists[-1].units.stop else []
    return known.setdefault(row, lists)
