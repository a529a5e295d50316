"""Make the excerpts of records, and find the sentences that must come along for one to be understood."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, timedelta, tzinfo
from itertools import islice

from biomem.compose._citations import distinct_name, source_name
from biomem.compose._request import Request
from biomem.compose._search import SearchResult
from biomem.compose._shown import (
    ENDS_TOKENS,
    LONG_RESULT_TOKENS,
    RESULT_NOTE_TOKENS,
    DocumentExcerpt,
    RecordExcerpt,
    ResultExcerpt,
    call_of,
    cite,
)
from biomem.knowledge._beliefs import CORRECTS, Beliefs
from biomem.knowledge._gist import superseded_in
from biomem.knowledge._masking import covered_text
from biomem.knowledge._statements import Statements
from biomem.prompt._packing import Excerpt, Offer
from biomem.prompt._transcript import day_name, label
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import Form, Mark
from biomem.text._outline import Outline
from biomem.text._time import from_micros, to_micros

SHORT_TOKENS = 16
"""A message this short reads the same at every level."""
# A rule or a change may be spread over a message's sentences, so one this short comes whole.
RULE_TOKENS, LATER_TOKENS = 24, 30
_BARE_TERMS = 2
_COMPARED_UNITS = 40
_ROLES = ("user", "assistant", "system", "developer", "tool", "note")
_SECTIONS = {Form.DOCUMENT.value: "documents", Form.DERIVED.value: "summaries"}
_SAID = (Form.MESSAGE.value, Form.NOTE.value)
_MINUTE = 60_000_000
_LATELY = timedelta(hours=36)


class Excerpts:
    """Makes each record's excerpt once. Hold the indexes' locks while using it."""

    def __init__(self, found: Sequence[SearchResult], zone: tzinfo, *, bare: bool = False) -> None:
        """The first index is the reader's own. `bare` excerpts have no date or speaker, and bring no record along."""
        self._allowed = {f.index: f.allowed for f in found}
        self._libraries = {f.index for f in found[1:]}
        self._elsewhere: dict[tuple[MemoryIndex, int], set[int]] = {}
        for each in found:
            for row, unit in Statements.of(each.index).vetoed if each.index.allow_rule else ():
                self._elsewhere.setdefault((each.index, row), set()).add(unit)
        self._openings: dict[tuple[str, int, int], list[tuple[RecordExcerpt, int]]] = {}
        self._zone, self._bare = zone, bare
        self._request: Request | None = None
        self._timed_since: int | None = None
        self._excerpts: dict[tuple[MemoryIndex, int, range | None], RecordExcerpt] = {}
        self._beliefs = functools.cache(Beliefs.of)

    @classmethod
    def of(cls, found: Sequence[SearchResult], request: Request) -> Excerpts:
        made = cls(found, request.view.zone, bare=request.render is not None)
        if request.render is None:
            made._request, made._timed_since = request, timed_since(request)
        for row, unit in request.pinned or ():
            made._elsewhere.setdefault((found[0].index, row), set()).add(unit)
        return made

    def get(self, index: MemoryIndex, row: int, unit: int | None = None) -> RecordExcerpt:
        """With a unit of a stored document, the excerpt of its section."""
        key = index, row, section_of(index, row, unit)
        if (excerpt := self._excerpts.get(key)) is None:
            excerpt = self._excerpts[key] = self._make(*key)
        return excerpt

    def allows(self, excerpt: RecordExcerpt) -> bool:
        return bool(self._allowed[excerpt.index][excerpt.row])

    def _make(self, index: MemoryIndex, row: int, section: range | None) -> RecordExcerpt:
        rows = index.rows
        first, count, at, form = (column.item(row) for column in (rows.first_unit, rows.units, rows.at, rows.form))
        role, name, session = (index.strings[column.item(row)] or "" for column in (rows.role, rows.name, rows.session))
        own = section or range(count)
        starts, ends, _, tokens, _, marks = zip(
            *index.units.values[first + own.start : first + own.stop].tolist(), strict=True
        )
        labels = index.labels.get(row, {})
        day, heading = _heading(None if at == UNDATED else at // _MINUTE, self._zone, _SECTIONS.get(form))
        timeline = index.timelines.get(session)
        # Only a person or the assistant speaks under a name alone, so that nothing else can pass for one.
        speaker = name if name and role in ("user", "assistant") else role
        outline = Outline.of(index.findings.get(row, {}))
        if form == Form.DOCUMENT:
            title, source = source_name(labels.get("title", "")), distinct_name(index, row)
            speaker = (source if section else title) or source or title or role
        if speaker != role and speaker.lower().startswith(_ROLES) and speaker.lower().split()[0].strip(":(") in _ROLES:
            speaker = f"{role} {speaker}" if speaker.lower() != role else speaker
        successors = self._beliefs(index).successors_by_row if index.number else {}
        is_result = self._request and role in ("tool", "function") and sum(tokens) > LONG_RESULT_TOKENS
        kind = functools.partial(ResultExcerpt, request=self._request) if self._request and is_result else RecordExcerpt
        superseded = superseded_in(index, row, successors) if form == Form.DERIVED else successors.get(row, {})
        excerpt = (DocumentExcerpt if form == Form.DOCUMENT and index.number else kind)(
            heading="" if self._bare else heading,
            speaker="" if self._bare else label(speaker),
            order=(
                1,
                day,
                heading,
                at,
                rows.seq.item(timeline[0]) if timeline else 0,
                index.positions[row],
                row,
                own.start,
            ),
            spans=list(zip(starts, ends, strict=True)),
            tokens=tokens,
            index=index,
            row=row,
            marks=marks,
            titled="title" in labels,
            elsewhere=self._elsewhere.get((index, row), ()),
            superseded={unit - own.start: new for unit, new in superseded.items() if unit in own},
            outline=outline,
            first=own.start,
        )
        excerpt.note_tokens = 4 * bool(excerpt.superseded) + (ENDS_TOKENS + RESULT_NOTE_TOKENS if is_result else 0)
        if isinstance(excerpt, DocumentExcerpt):
            cite(excerpt, is_section=section is not None)
        if self._bare and form != Form.DOCUMENT:  # The retriever says who spoke.
            return excerpt
        # Midnight stands for a day that was given with no time.
        timed = self._timed_since is not None and form == Form.MESSAGE and at >= self._timed_since
        if timed and (clock := f"{from_micros(at).astimezone(self._zone):%H:%M}") != "00:00":
            excerpt.remark(clock)
        if name and speaker == role != name:
            excerpt.remark(label(name).replace("(", "").replace(")", ""))
        if labels.get("metadata", {}).get("origin") == "agent":
            excerpt.remark("written by an agent")
        if CORRECTS in labels.get("metadata", {}):
            excerpt.remark("a correction")
        if index in self._libraries and form != Form.DOCUMENT:  # Or it would pass for the reader's own word.
            excerpt.remark("from a shared library")
        return excerpt

    def with_dependencies(self, excerpt: RecordExcerpt, units: Iterable[int]) -> Offer:
        """These units, with what a pronoun points to, the question that was answered, and what has replaced them."""
        is_rule = len(excerpt.marks) == 2 and excerpt.index.rows.marks[excerpt.row] & Mark.DIRECTIVE
        short = RULE_TOKENS if is_rule else SHORT_TOKENS
        own = set(range(len(excerpt.tokens)) if sum(excerpt.tokens) <= short else units)
        if isinstance(excerpt, ResultExcerpt) and not excerpt.chosen:
            excerpt.lead = min(own, default=0)
        if not excerpt.titled or excerpt.outline.sections:
            own.update(
                [u - 1 for u in own if u and excerpt.marks[u] & Mark.LEANS and not excerpt.marks[u - 1] & Mark.FILLER]
            )
        own = excerpt.own(excerpt.outline.needs(excerpt.first + unit for unit in own)).difference(excerpt.elsewhere)
        parts = {excerpt: own}
        if own and not excerpt.chosen and len(own) < len(excerpt.tokens) and not excerpt.outline.sections:
            self._tell_apart(excerpt, parts)
        if self._bare:
            return list(parts.items())
        if 0 in own and 0 not in excerpt.chosen and (before := self._antecedent(excerpt)):
            parts.setdefault(before[0], set()).add(before[1])
        for source, chosen in list(parts.items()):
            for later, units in self.later_words(source, chosen):
                parts.setdefault(later, set()).update(units)
        return [(part, chosen.difference(part.elsewhere)) for part, chosen in parts.items()]

    def later_words(
        self, excerpt: RecordExcerpt, units: Collection[int]
    ) -> Iterator[tuple[RecordExcerpt, Iterable[int]]]:
        """What has fixed, changed or withdrawn these units. A short message comes whole, since it may be oblique."""
        index, places = excerpt.index, [excerpt.superseded[unit] for unit in units if unit in excerpt.superseded]
        if index.number and index.rows.form.item(excerpt.row) in _SAID:
            places += self._beliefs(index).later_words(excerpt.row, units)
        for row, unit in dict.fromkeys(places):
            if self._allowed[index][row]:
                later = self.get(index, row, unit)
                is_short = sum(later.tokens) <= LATER_TOKENS and later is not excerpt
                yield later, range(len(later.tokens)) if is_short else later.own([unit])

    def _tell_apart(self, excerpt: RecordExcerpt, parts: dict[RecordExcerpt, set[int]]) -> None:
        """Two records that would be cut to the same line each bring a sentence in which they differ."""
        unit = max(parts[excerpt], key=excerpt.tokens.__getitem__)
        start, end = excerpt.spans[unit]
        alike = self._openings.setdefault((excerpt.speaker, end - start, excerpt.tokens[unit]), [])
        for twin, its in alike:
            if its in twin.chosen and twin.wording(its) == excerpt.wording(unit):
                parts[excerpt].update(_difference(excerpt, twin, parts[excerpt]))
                parts[twin] = _difference(twin, excerpt, twin.chosen)
                break
        alike.append((excerpt, unit))

    def _antecedent(self, excerpt: RecordExcerpt) -> tuple[RecordExcerpt, int] | None:
        index, opening = excerpt.index, excerpt.marks[0]
        terms, row = (index.rows.terms.item(excerpt.row), index.rows.before.item(excerpt.row))
        if (
            not (opening & (Mark.LEANS | Mark.ANSWER) or terms <= _BARE_TERMS)
            or row < 0
            or not self._allowed[index][row]
        ):
            return None
        before = self.get(index, row)
        said = [u for u, marks in enumerate(before.marks) if not marks & Mark.FILLER]
        asked = [u for u in said[-3:] if before.marks[u] & Mark.QUESTION]
        if asked or (said and opening & Mark.LEANS):
            return before, (asked or said)[-1]
        return None

    def load(self, excerpts: Iterable[Excerpt]) -> None:
        """Fetch the text of those that are records."""
        by_index: dict[MemoryIndex, list[RecordExcerpt]] = {}
        for excerpt in excerpts:
            if isinstance(excerpt, RecordExcerpt) and excerpt.content is None:
                by_index.setdefault(excerpt.index, []).append(excerpt)
        for index, own in by_index.items():
            for excerpt, content in zip(own, index.contents([excerpt.row for excerpt in own]), strict=True):
                excerpt.content, excerpt.text = content, covered_text(content, index.masks)
                if isinstance(excerpt, ResultExcerpt):
                    excerpt.call = call_of(excerpt)


def section_of(index: MemoryIndex, row: int, unit: int | None) -> range | None:
    """Another retriever's document stays one result, so it has no sections."""
    findings = index.findings.get(row, {})
    return Outline.of(findings).section(unit) if unit is not None and "sections" in findings and index.number else None


def timed_since(request: Request) -> int | None:
    """From when on messages show their time of day. It costs tokens, so only a question about time gets it."""
    cues = request.question.query.cues
    if "clock" in cues:
        return UNDATED + 1
    return to_micros(request.now - _LATELY) if cues & {"time", "latest"} else None


def _difference(excerpt: RecordExcerpt, other: RecordExcerpt, shown: Collection[int]) -> set[int]:
    """The first unit that `other` doesn't have, unless one such is shown already."""
    theirs = {other.wording(unit) for unit in range(min(len(other.spans), _COMPARED_UNITS))}
    units = [*shown, *range(min(len(excerpt.spans), _COMPARED_UNITS))]
    own = (unit for unit in units if not excerpt.marks[unit] & Mark.FILLER and excerpt.wording(unit) not in theirs)
    return set(islice(own, 1))


@functools.lru_cache(maxsize=8192)
def _heading(minute: int | None, zone: tzinfo, section: str | None) -> tuple[date, str]:
    day = date.min if minute is None else from_micros(minute * _MINUTE).astimezone(zone).date()
    name = "undated" if minute is None else day_name(day)
    return day, f"[{name}, {section}]" if section else f"[{name}]"
