"""The kinds of excerpt, and how each is shown: of a message or note, of a document, and of a tool's long result."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import PurePosixPath

from biomem._results import Citation, Item, Level
from biomem.compose._citations import distinct_name, location, source_name
from biomem.compose._request import Request
from biomem.knowledge._beliefs import Place
from biomem.knowledge._masking import covered_text, recalled
from biomem.prompt._messages import message_calls
from biomem.prompt._packing import Excerpt
from biomem.prompt._shorten import shorten
from biomem.prompt._transcript import label
from biomem.store._index import MemoryIndex
from biomem.store._schema import Mark
from biomem.store._tables import Row
from biomem.text._credentials import marked, mask_data
from biomem.text._cuts import CUT, join_blocks
from biomem.text._outline import Outline, trail

LONG_RESULT_TOKENS = 100
# What a shortened result gets beyond its chosen sentences: its ends and errors, and a note with its call and id.
ENDS_TOKENS, RESULT_NOTE_TOKENS = 40, 35
_RESULT_SHARE = 1 / 3
_LACKING, _LOCATION_TOKENS = "some numbered steps or items are missing", 7
_CALL_CHARS, _MOST_CALLS = 80, 16


@dataclass(slots=True, eq=False, kw_only=True)
class RecordExcerpt(Excerpt):
    """The part of a stored record that is shown. Its `text` has the credentials covered."""

    index: MemoryIndex
    row: int
    marks: Sequence[int]
    titled: bool
    superseded: dict[int, Place] = field(default_factory=dict)
    elsewhere: Collection[int] = ()
    """The units that the prompt has in another message."""
    remarks: list[str] = field(default_factory=list)
    content: Row = None
    outline: Outline
    first: int = 0
    """The number in its record of its first unit."""
    steps: Sequence[tuple[RecordExcerpt, int]] = ()
    """Where each step starts, of the lists that it shows some of and that go on on another page."""

    def note(self) -> str:
        stale, lacking = self.superseded.keys() & self.chosen, []
        if any(unit not in other.chosen for other, unit in self.steps) or (
            self.outline.procedures and self.outline.lacks_steps({self.first + unit for unit in self.chosen})
        ):
            lacking = [_LACKING]
        state = ["superseded" if 2 * len(stale) >= len(self.chosen) else "partly superseded"] if stale else []
        return "; ".join([*state, *self.remarks, *lacking])

    def shown(self) -> str:
        return marked(Excerpt.shown(self))

    def item(self, text: str, cap: Level, score: float, zone: tzinfo) -> Item:
        """A short message is whole at every level, so its cap names the level."""
        level = cap.at_least(Level.SUMMARY) if self.level == Level.FULL else self.level
        record = recalled(self.index, self.content, zone)
        return Item(record=record, level=level, text=text, score=score, citation=self.citation())

    def citation(self) -> Citation | None:
        return None

    def own(self, units: Iterable[int]) -> set[int]:
        """Those of its record's units that it has, by its own numbers."""
        return {unit - self.first for unit in units if 0 <= unit - self.first < len(self.spans)}

    @property
    def is_pinned_otherwise(self) -> bool:
        """Whether all that it leaves out is among the standing instructions."""
        return bool(self.elsewhere) and len(self.chosen) + len(self.elsewhere) == len(self.spans)

    def unit_text(self, unit: int) -> str:
        return marked(self.text[slice(*self.spans[unit])])

    def stored_text(self, unit: int) -> str:
        """What the unit's tokens were counted of."""
        start, end = self.index.units.values[self.index.rows.first_unit[self.row] + self.first + unit].item()[:2]
        return str(self.content.text[start:end])

    def wording(self, unit: int) -> tuple[int, bytes]:
        """The same for sentences that read the same, and known without their text."""
        index, (start, end) = self.index, self.spans[unit]
        number = int(index.rows.first_unit[self.row]) + self.first + unit
        first = index.unit_first_term.values[number]
        terms = index.postings.stream.values[first : first + index.units.values[number]["terms"]]
        return end - start, index.postings.hashes.values[terms].tobytes()

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
            self.note_tokens += 2 + len(text) // 3


@dataclass(slots=True, eq=False, kw_only=True)
class DocumentExcerpt(RecordExcerpt):
    """A stored document, or one section of it. `text` starts at `offset` in the record's."""

    trail: Sequence[str] = ()
    above: str = ""
    offset: int = 0

    def citation(self) -> Citation:
        labels = self.index.labels[self.row]
        runs = [(self.offset + self.spans[u][0], self.offset + self.spans[u][1]) for u in sorted(self.chosen)]
        where = location(self.content.text, runs, labels.get("metadata", {}))
        return Citation(source=distinct_name(self.index, self.row), section=tuple(self.trail), location=where)

    def shown(self) -> str:
        """Its headings stand above it, since a chain may print nothing but the text."""
        if not self.outline.sections:
            return RecordExcerpt.shown(self)
        spans = [(*self.spans[u], bool(self.marks[u] & (Mark.CODE | Mark.JSON))) for u in sorted(self.chosen)]
        return f"{self.above}\n" * bool(self.above) + marked(join_blocks(self.text, spans))

    def note(self) -> str:
        if not self.speaker:  # A retriever gives the citation apart.
            return RecordExcerpt.note(self)
        cited = self.citation()
        where = ", ".join(filter(None, [cited.source * (label(cited.source) not in self.speaker), cited.location]))
        return "; ".join(filter(None, [label(where), RecordExcerpt.note(self)]))


@dataclass(slots=True, eq=False, kw_only=True)
class ResultExcerpt(RecordExcerpt):
    """A tool's long result. The ranker decides its room, and it is shortened to that as the live window would."""

    request: Request
    lead: int = 0
    """The unit that was chosen first."""
    call: str = ""

    @property
    def is_full(self) -> bool:
        return self.cost >= max(_RESULT_SHARE * self.request.budget, LONG_RESULT_TOKENS)

    def shown(self) -> str:
        if len(self.chosen) == len(self.spans):
            return marked(self.text)
        count, query = self.request.view.engine.count, f"{self.request.question.query.text} {self.unit_text(self.lead)}"
        room = count(RecordExcerpt.shown(self)) + ENDS_TOKENS
        return shorten(marked(self.text), room, count, query=query)

    def note(self) -> str:
        cut = f"shortened from record {label(self.content.id)}" if len(self.chosen) < len(self.spans) else ""
        return "; ".join(filter(None, [RecordExcerpt.note(self), self.call, cut]))


def cite(excerpt: DocumentExcerpt, *, is_section: bool) -> None:
    """Give it its text, its headings and their cost."""
    index, row, outline = excerpt.index, excerpt.row, excerpt.outline
    [excerpt.content] = index.contents([row])
    text, title = covered_text(excerpt.content, index.masks), source_name(excerpt.content.title or "")
    units = index.units.values[index.rows.first_unit[row] :]
    headings = [text[slice(*units[unit].item()[:2])] for unit in outline.headings(excerpt.first)] if is_section else []
    # A title that is only the file's name says nothing new.
    is_new = not (is_section and PurePosixPath(excerpt.content.source or "").stem == title)
    excerpt.trail = [label(name) for name in trail(title * is_new, map(marked, headings))]
    start, end = (excerpt.spans[0][0], excerpt.spans[-1][1]) if is_section else (0, len(text))
    excerpt.text, excerpt.offset = text[start:end], start
    excerpt.spans = [(a - start, b - start) for a, b in excerpt.spans]
    excerpt.above = " > ".join(excerpt.trail) if headings or (is_section and excerpt.speaker) else ""
    located = _LOCATION_TOKENS * bool(is_section and excerpt.speaker)
    excerpt.note_tokens += located + len(excerpt.above) // 4 + len(excerpt.note()) // 3


def call_of(excerpt: RecordExcerpt) -> str:
    """The arguments of the call that a result answers, after the tool's name if the result has none."""
    index, row = excerpt.index, excerpt.row
    for _ in range(_MOST_CALLS):
        if (row := int(index.rows.before[row])) < 0 or index.rows.role[row] != index.rows.role[excerpt.row]:
            break
    reply = json.loads(index.contents([row])[0].message or "{}") if row >= 0 else {}
    reply = mask_data(reply) if index.masks else reply
    answered = excerpt.content.message or ""
    calls = [call for call in message_calls(reply) if not call.id or json.dumps(call.id) in answered] if reply else []
    if not calls:
        return ""
    text = f"{'' if excerpt.content.name else calls[0].name} {calls[0].arguments}"
    return label(text if len(text) <= _CALL_CHARS else text[:_CALL_CHARS] + CUT).replace("(", "").replace(")", "")
