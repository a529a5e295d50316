"""Follow numbered steps from page to page, where a loader has given each page as a document of its own."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from biomem.knowledge._statements import metadata_of
from biomem.recall._tuning import PROCEDURE_TOKENS
from biomem.store._index import MemoryIndex
from biomem.store._schema import Mark
from biomem.text._outline import Outline
from biomem.write._parts import Parts, owner_of, position_of

_NUMBER = re.compile(r"(?:Step )?(\d{1,3})[.):]\s")
# A page may end in a footer, and start with a header of a unit or two.
_LEAD_IN, _HEADER_UNITS = re.compile(r":\s*(?:\n[^\n]{1,60}\s*)?$"), 2


class Steps(NamedTuple):
    """One page's part of a numbered list. A lead-in that ends its page is step 0."""

    row: int
    first: int
    openings: list[int]
    """The unit that each step starts with."""
    units: range

    @property
    def following(self) -> int:
        return self.first + len(self.openings)


def across_pages(index: MemoryIndex, row: int, chosen: Collection[int]) -> list[list[Steps]]:
    """Each list that has one of a page's `chosen` units and runs over a page break. A long one is cut short."""
    found, lists = [], _lists(index, row) if _page(index, row, -1) or _page(index, row, 1) else []
    for steps in lists[:1] + lists[1:][-1:]:
        parts = [steps]
        while len(parts) == 1 or tokens_of(index, parts) <= PROCEDURE_TOKENS:
            if pair := _joined(index, _page(index, parts[0].row, -1), [parts[0].row], parts[0]):
                parts[:1] = [pair[0], parts[0]._replace(units=range(parts[0].units.stop))]
            elif pair := _joined(index, [parts[-1].row], _page(index, parts[-1].row, 1), parts[-1]):
                parts[-1:] = [parts[-1]._replace(units=range(parts[-1].units.start, pair[0].units.stop)), pair[1]]
            else:
                break
        if len(parts) > 1 and any(unit in part.units for part in parts if part.row == row for unit in chosen):
            found.append(parts)
    return found


def tokens_of(index: MemoryIndex, parts: list[Steps]) -> int:
    tokens, first = index.units.values["tokens"], index.rows.first_unit
    return sum(int(tokens[first[part.row] :][part.units.start : part.units.stop].sum()) for part in parts)


def _page(index: MemoryIndex, row: int, shift: int) -> list[int]:
    """The rows of the page that is so far from this one."""
    metadata = metadata_of(index, row)
    page, *within = position_of(metadata) or [""]
    if not page.isdecimal() or any(within) or not (owner := owner_of(index.labels[row].get("source"), metadata)):
        return []
    return Parts.of(index).at(owner, (str(int(page) + shift), *within))


def _joined(index: MemoryIndex, above: list[int], below: list[int], own: Steps) -> tuple[Steps, Steps] | None:
    """The two sides of a page break, if `own` is one of them. All that lies between two steps belongs to them."""
    if not (above and below and (ends := _lists(index, above[-1])) and (starts := _lists(index, below[0]))):
        return None
    end, start = ends[-1], starts[0]
    is_own = any((side.row, side.openings) == (own.row, own.openings) for side in (end, start))
    if not is_own or start.first != end.following or (not end.first and start.units.start > _HEADER_UNITS):
        return None
    to_the_foot = range(end.units.start, index.rows.units[end.row])
    return end._replace(units=to_the_foot), start._replace(units=range(start.units.stop))


def _lists(index: MemoryIndex, row: int) -> list[Steps]:
    text, outline = index.contents([row])[0].text, Outline.of(index.findings.get(row, {}))
    units, lists = index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]], list[Steps]()
    for unit, (start, *_, marks) in enumerate(units.tolist()):
        if (number := _NUMBER.match(text, start)) and not marks & (Mark.HEADING | Mark.CODE):
            stop = max(outline.procedure(unit).stop, outline.block(unit).stop) if outline.blocks else len(units)
            # The last list may be one within a step of the list before it.
            if at := next((k for k in (-1, -2)[: len(lists)] if lists[k].following == int(number[1])), 0):
                old = lists[at]
                lists[at:] = [Steps(row, old.first, [*old.openings, unit], range(old.units.start, stop))]
            else:
                lists.append(Steps(row, int(number[1]), [unit], range(unit, stop)))
    if len(units) and (colon := _LEAD_IN.search(text, max(len(text) - 100, 0))):
        unit = int(units["start"].searchsorted(colon.start(), "right")) - 1
        lists += [Steps(row, 0, [unit], range(unit, unit + 1))] if not lists or unit >= lists[-1].units.stop else []
    return lists
