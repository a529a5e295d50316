"""A text's structure in terms of its units: blocks, procedures, sections, and the passages that are ranked."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from biomem.text._blocks import Layout, Shape, layout_of
from biomem.text._cuts import unpadded
from biomem.text._units import Kind, Unit, block_units, is_data, split_units

PASSAGE_BYTES, SECTION_BYTES = 600, 2400
# One paragraph of up to this size goes by sentence.
_PARAGRAPH_BYTES = 2000
_KINDS = {Shape.PARAGRAPH: Kind.PROSE, Shape.HEADING: Kind.HEADING, Shape.ITEM: Kind.ITEM, Shape.CODE: Kind.CODE}
# How strongly a text parts before a unit.
_NEVER, _SENTENCE, _BLOCK, _TOPIC, _SECTION = range(5)
_LEADS, _TITLED = 1, 2
_TITLE_CHARS, _PROCEDURE_BYTES = 50, 3500
_START = itemgetter(0)


class Outline(NamedTuple):
    """It is stored with its record, under these names."""

    blocks: Sequence[Sequence[int]] = ()
    """Each block's first unit, shape, parent, and whether it leads into the next block (1) or has a title (2).

    The last has only the count of units.
    """
    procedures: Sequence[Sequence[int]] = ()
    """Each one's first unit, and the one after its last."""
    sections: Sequence[int] = ()
    """The first unit of each section, or part of a long one. Only a document that goes by passage has any."""

    @classmethod
    def of(cls, findings: Mapping[str, Any]) -> Outline:
        return cls(findings.get("blocks", ()), findings.get("procedures", ()), findings.get("sections", ()))

    def _number(self, unit: int) -> int:
        return bisect_right(self.blocks, unit, key=_START) - 1

    def _units(self, block: int) -> range:
        return range(self.blocks[block][0], self.blocks[block + 1][0])

    def block(self, unit: int) -> range:
        return self._units(self._number(unit))

    def procedure(self, unit: int) -> range:
        """The numbered list that a unit is in, which may be empty."""
        at = bisect_right(self.procedures, unit, key=_START) - 1
        return range(*self.procedures[at]) if at >= 0 and unit < self.procedures[at][1] else range(0)

    def section(self, unit: int) -> range:
        """Without its headings."""
        at = bisect_right(self.sections, unit)
        start, end = self.sections[at - 1], self.sections[at] if at < len(self.sections) else self.blocks[-1][0]
        while self.blocks[block := self._number(start)][1] == Shape.HEADING:
            start = self.blocks[block + 1][0]
        return range(start, end)

    def headings(self, unit: int) -> list[int]:
        """The units of the headings that a unit stands under, the outermost first."""
        found, block = [], self._number(unit)
        while (block := self.blocks[block][2]) >= 0:
            found += [self.blocks[block][0]] * (self.blocks[block][1] == Shape.HEADING)
        return found[::-1]

    def needs(self, units: Iterable[int]) -> set[int]:
        """These units with their heading, an item's opening and lead-in, a row's header, and a lead-in's code."""
        found, waiting = set[int](), list(units)
        while waiting and self.blocks:
            if (unit := waiting.pop()) not in found:
                found.add(unit)
                waiting += self._needed_by(unit)
        return found.union(waiting)

    def _needed_by(self, unit: int) -> Iterator[int]:
        block = self._number(unit)
        own, (_, shape, parent, leads) = self._units(block), self.blocks[block]
        if shape in (Shape.ROW, Shape.ITEM):
            yield from own if shape == Shape.ROW else own[:1]
        # A list's or a table's first entry is no more needed than another.
        if leads & _LEADS and unit == own[-1] and self.blocks[block + 1][1] in (Shape.CODE, Shape.PARAGRAPH):
            yield own.stop
        if parent >= 0 and shape != Shape.HEADING:
            yield self._units(parent)[-1]

    def opens(self, unit: int) -> bool:
        """Whether a unit only announces what follows, as a title, a table's header or a lead-in does."""
        first, shape, _, bits = self.blocks[block := self._number(unit)]
        leads = bits & _LEADS and (shape == Shape.ROW or unit == self._units(block)[-1])
        return bool(shape == Shape.HEADING or leads or (bits & _TITLED and unit == first))

    def lacks_steps(self, chosen: Collection[int]) -> bool:
        """Whether these units have part of a procedure, and not the opening of each of its steps."""
        for steps in filter(None, set(map(self.procedure, chosen))):
            blocks = self.blocks[self._number(steps.start) : self._number(steps[-1]) + 1]
            if any(shape == Shape.ITEM and start not in chosen for start, shape, *_ in blocks):
                return True
        return False


def of_message(text: str, units: Sequence[Unit]) -> Outline:
    """Empty unless the message has a list, a table, code or a heading."""
    if len(units) < 3 or all(unit.kind in (Kind.PROSE, Kind.JSON) for unit in units) or is_data(text):
        return Outline()
    return _outline(text, units, layout_of(text, is_document=False))


def of_document(text: str) -> tuple[list[Unit], Outline, list[int]]:
    """Its units, its outline, and the number of each unit's passage. A lone paragraph has no outline or passages."""
    layout = Layout([], []) if is_data(text) else layout_of(text, is_document=True)
    if layout.blocks:
        ends = [*(block.start for block in layout.blocks[1:]), len(text)]
        spans = zip(layout.blocks, ends, strict=True)
        units = [unit for block, end in spans for unit in block_units(text, block.start, end, _KINDS.get(block.shape))]
        outline = _outline(text, units, layout)
    else:
        units = split_units(text)
        outline = Outline([*([i, Shape.CODE, -1, 0] for i in range(len(units))), [len(units)]])
    sizes = [0, *accumulate(len(unpadded(text[start:end]).encode()) + 1 for start, end, _ in units)]
    if len(units) < 2 or (len(outline.blocks) <= 2 and sizes[-1] <= _PARAGRAPH_BYTES):
        return units, Outline(), []
    breaks = _breaks(outline, sizes)
    sections = list(_cuts(range(len(units)), _SECTION, _TOPIC, breaks, sizes, SECTION_BYTES))
    for unit in sections:
        breaks[unit] = _SECTION
    starts = set(_cuts(range(len(units)), _SECTION, _SENTENCE, breaks, sizes, PASSAGE_BYTES))
    passages = list(accumulate((unit in starts for unit in range(1, len(units))), initial=0))
    return units, outline._replace(sections=sections), passages


def _outline(text: str, units: Sequence[Unit], layout: Layout) -> Outline:
    firsts = [*(bisect_left(units, block.start, key=_START) for block in layout.blocks), len(units)]
    blocks: list[list[int]] = []
    numbers: list[int] = []  # A block that has no unit of its own stands for its parent.
    for i, (_, shape, parent) in enumerate(layout.blocks):
        above = numbers[parent] if parent >= 0 else -1
        if firsts[i] == firsts[i + 1]:
            numbers.append(above)
            continue
        has_body = i + 1 < len(layout.blocks) and layout.blocks[i + 1].parent == i and firsts[i + 1] < firsts[i + 2]
        opening, mark = units[firsts[i]], text[units[firsts[i + 1] - 1].end - 1]
        # A sentence may go on in a list with no colon.
        leads = has_body and shape != Shape.HEADING and (mark == ":" or mark.isalpha() or shape == Shape.ROW)
        is_numbered = shape in (Shape.ITEM, Shape.PARAGRAPH) and text[opening.start].isdigit()
        titled = is_numbered and firsts[i + 1] - firsts[i] > 1 and _is_title(text[opening.start : opening.end])
        bits = _LEADS * leads | _TITLED * titled
        numbers.append(len(blocks))
        # A heading over nothing would be in no citation, so it is text.
        blocks.append([firsts[i], Shape.PARAGRAPH if shape == Shape.HEADING and not has_body else shape, above, bits])
    procedures = [[firsts[first], firsts[end]] for first, end in layout.procedures]
    return Outline([*([int(n) for n in block] for block in blocks), [len(units)]] if blocks else [], procedures)


def _is_title(sentence: str) -> bool:
    return len(sentence) <= _TITLE_CHARS and not any(word.islower() for word in sentence.split() if len(word) > 4)


def _breaks(outline: Outline, sizes: Sequence[int]) -> list[int]:
    blocks, breaks = outline.blocks, [_SENTENCE] * outline.blocks[-1][0]
    # For each block, the earliest lead-in that it or any later block needs.
    leads = [len(blocks) if p < 0 or blocks[p][1] == Shape.HEADING else p for _, _, p, _ in blocks[:-1]]
    under, needed = -1, list(accumulate(reversed(leads), min))[::-1]
    for i, (unit, shape, parent, bits) in enumerate(blocks[:-1]):
        steps = outline.procedure(unit)
        is_free = needed[i] >= i
        if i and blocks[i - 1][1] == Shape.HEADING:
            breaks[unit] = _NEVER
        elif shape == Shape.HEADING or (is_free and parent != under):
            breaks[unit] = _SECTION
        elif not is_free:
            breaks[unit] = _BLOCK
        elif sizes[steps.stop] - sizes[steps.start] > _PROCEDURE_BYTES:  # These are a contract's clauses.
            breaks[unit] = _SECTION if bits & _TITLED else _TOPIC
        else:
            breaks[unit] = _BLOCK if unit in steps[1:] else _TOPIC
        if bits & _TITLED:
            breaks[unit + 1] = _NEVER
        under = parent if is_free else under
    return breaks


def _cuts(units: range, level: int, weakest: int, breaks: list[int], sizes: list[int], limit: int) -> Iterator[int]:
    """Where each stretch starts, if they are as long as `limit` allows and part at the strongest breaks."""
    start = units.start
    for first, end in pairwise([start, *(unit for unit in units[1:] if breaks[unit] >= level), units.stop]):
        if first > start and (level == _SECTION or sizes[end] - sizes[start] > limit):
            yield start
            start = first
        if sizes[end] - sizes[first] > limit and level > weakest:
            yield from _cuts(range(first, end), level - 1, weakest, breaks, sizes, limit)
            start = end
    if start < units.stop:
        yield start


def trail(title: str | None, headings: Iterable[str]) -> list[str]:
    """A title and the headings under it, without their markup, and each once."""
    plain = (max(heading.split("\n"), key=lambda line: any(map(str.isalnum, line))) for heading in headings)
    names = [title or "", *(name.strip("#=* \t\r\f") for name in plain)]
    return list({name.casefold(): name for name in names if name}.values())
