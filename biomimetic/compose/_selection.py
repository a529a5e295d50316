"""Offer the candidates' sentences to the packer: the focus first, and then by expected value per token."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from biomem._results import Item, Level
from biomem.attention import Mode
from biomem.compose._background_entries import BackgroundEntry
from biomem.compose._excerpts import Excerpts
from biomem.compose._overleaf import Steps, across_pages, at_edges, tokens_of
from biomem.compose._request import Request
from biomem.compose._scoring import Scored
from biomem.compose._shown import DocumentExcerpt, RecordExcerpt, ResultExcerpt
from biomem.prompt._packing import Excerpt, Offer, Packer
from biomem.recall._tuning import (
    BROAD_FURTHER,
    CHUNK_SHARE,
    DRAFT_SHARE,
    EVEN_SHARE,
    FOCUS_SHARE,
    LEEWAY,
    PASSAGE_TOKENS,
    PROCEDURE_TOKENS,
)
from biomem.store._arrays import Array
from biomem.store._schema import Mark

# What a message's first sentence costs beyond itself, in speaker and date, and what a later one does.
OPENING_TOKENS, JOINING_TOKENS = 8, 2
_STEPS = {Level.DROPPED: 0, Level.SUMMARY: 1, Level.CHUNKS: 2, Level.FULL: 3}
_CODE = Mark.CODE | Mark.JSON


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What fits the budget: the text, and the item of each excerpt in it, best first."""

    text: str = ""
    tokens: int = 0
    items: Mapping[RecordExcerpt, Item] = field(default_factory=dict)
    focus: Sequence[int] = ()
    """The candidates in the spotlight."""
    wanted: Sequence[tuple[int, int]] = ()
    """Each unit that would be shown if there were room, as a candidate and a unit's number."""
    added: Mapping[RecordExcerpt, str] = field(default_factory=dict)
    """Why each record is in, of those that their score didn't bring."""
    background: Sequence[BackgroundEntry] = ()


class Filler:
    """Offers the candidates' units to a packer. `overhead` gives the tokens that an excerpt costs beside its text."""

    def __init__(
        self, scored: Scored, request: Request, first_line: str, overhead: Callable[[RecordExcerpt], int] | None = None
    ) -> None:
        self._scored, self._request, self._overhead = scored, request, overhead
        self.excerpts = Excerpts.of(scored.results, request)
        self.offered: dict[Excerpt, int] = {}
        """Each excerpt that was offered, and its candidate."""
        self._followed: set[tuple[RecordExcerpt, tuple[int, ...]]] = set()
        self._overleaf: list[tuple[int, Mapping[RecordExcerpt, list[int]]]] = []
        """The procedures that wait to be offered whole, each with the candidate that has a step of it."""
        for i, remark in scored.remarks.items():
            self._excerpt(i).remark(remark)
        engine, best = request.view.engine, scored.best_first()[:1]
        self._ratio = scale = self._scale(self._excerpt(best[0])) if best else 1.0
        caps = engine.mechanisms.caps(request.budget)
        self.packer = Packer(request.budget, engine.count, first_line, caps=caps, scale=scale)

    def _excerpt(self, i: int) -> RecordExcerpt:
        return self._counted(self.excerpts.get(*self._scored.place(i)), i)

    def _counted(self, excerpt: RecordExcerpt, i: int) -> RecordExcerpt:
        if excerpt not in self.offered:
            self.offered[excerpt] = i
            if self._overhead:
                self.excerpts.load([excerpt])
                excerpt.note_tokens += self._overhead(excerpt)
        return excerpt

    def _scale(self, excerpt: RecordExcerpt) -> float:
        """How today's counter compares with the one that measured the record when it was written."""
        self.excerpts.load([excerpt])
        unit = max(range(len(excerpt.tokens)), key=excerpt.tokens.__getitem__)
        return self._request.view.engine.count(f" {excerpt.stored_text(unit)}") / max(excerpt.tokens[unit], 1)

    def offer(self, excerpt: RecordExcerpt, units: Iterable[int] | None = None, *, keep: int = 0) -> bool:
        """Offer these units, or else all, with what they depend on."""
        if units is None and len(excerpt.tokens) > self._request.budget:
            return False
        wanted = range(len(excerpt.tokens)) if units is None else units
        if not self._take(self.excerpts.with_dependencies(excerpt, wanted), keep):
            return False
        for steps in at_edges(excerpt.index, excerpt.row) if isinstance(excerpt, DocumentExcerpt) else ():
            is_shown = any(excerpt.first + unit in steps.units for unit in excerpt.chosen)
            if is_shown and (excerpt, steps.openings) not in self._followed:
                self._followed.add((excerpt, steps.openings))
                self._follow(excerpt, across_pages(excerpt.index, steps))
        return True

    def _take(self, parts: Offer, keep: int) -> bool:
        """Another page's steps are a result too, so they count toward the limit."""
        limit = self._request.limit
        is_over = limit is not None and len({*self.packer.excerpts(), *(excerpt for excerpt, _ in parts)}) > limit
        return not is_over and self.packer.offer(parts, keep=keep)

    def _follow(self, excerpt: RecordExcerpt, parts: list[Steps]) -> None:
        """A step brings the rest of its procedure from the other pages, or else says that some are missing."""
        if len(parts) == 1:
            return
        index, i, wanted = excerpt.index, self.offered.get(excerpt), defaultdict[RecordExcerpt, list[int]](list)

        def at(row: int, unit: int) -> tuple[RecordExcerpt, int]:
            """A heading is shown with its section's first unit."""
            return (own := self.excerpts.get(index, row, unit)), max(unit - own.first, 0)

        for own, unit in (at(part.row, unit) for part in parts for unit in part.units):
            wanted[own].append(unit)
        steps = [at(part.row, unit) for part in parts for unit in part.openings]
        for own in wanted:
            own.steps = list(dict.fromkeys([*own.steps, *steps]))
        if tokens_of(index, parts) > PROCEDURE_TOKENS:
            self._followed.update((at(part.row, part.openings[0])[0], part.openings) for part in parts)
        elif i is not None and self._scored.caps[i] == Level.FULL and all(map(self.excerpts.allows, wanted)):
            self._overleaf.append((i, wanted))
        # A contract's clauses are numbered too, so unless steps are asked for, the other results go first.
        if "steps" in self._request.question.query.cues:
            self._offer_overleaf()

    def _offer_overleaf(self) -> None:
        while self._overleaf:
            i, wanted = self._overleaf.pop(0)
            offers = (self.excerpts.with_dependencies(self._counted(own, i), units) for own, units in wanted.items())
            self._take(list(dict(chain.from_iterable(offers)).items()), 0)

    def fill(self) -> Selection:
        """Offer the focus whole, and then the rest by value per token. The result has no text yet."""
        scored, mechanisms, focus = self._scored, self._request.view.engine.mechanisms, list[int]()
        if mechanisms.spotlight and scored.caps:
            floor = mechanisms.settings.gradient_threshold_chunks
            focus = mechanisms.spotlight.focus(scored.score * (_steps(scored) > 0), floor=floor)
        wanted, limits = _by_density(scored, self._request.question.mode, self.packer.left / self._ratio)
        total = scored.value.sum()
        for i in scored.drafts:
            self.offer(self._excerpt(i), keep=max(self.packer.left - int(DRAFT_SHARE * self._request.budget), 0))
        best_units = dict(reversed(wanted))
        for i in filter(best_units.__contains__, focus):
            excerpt = self._excerpt(i)
            if i in scored.passages:
                self._offer_stretch(i, best_units[i], Level.FULL)
            elif scored.caps[i] == Level.FULL:
                # The more others are as likely to be needed, the less of the budget one may take.
                room = int(min(FOCUS_SHARE, scored.value[i] / total) * self._request.budget)
                if sum(excerpt.tokens) > room or not self.offer(excerpt):
                    self.offer(excerpt, (best_units[i],), keep=max(self.packer.left - 2 * room, 0))
        self._offer_units(wanted, limits)
        self._offer_overleaf()
        return Selection(focus=focus, wanted=wanted)

    def fill_uncut(self) -> Selection:
        """Offer each record or section whole, or else its passage, the best first."""
        for i in self._scored.best_first():
            excerpt = self._excerpt(i)
            excerpt.capped = False
            # A section may be a whole table. Another retriever's document is never parted.
            if not self.offer(excerpt) and i in self._scored.passages and self._request.prior is None:
                self._offer_passage(i, self._scored.passages[i])
        self._offer_overleaf()
        return Selection()

    def _offer_units(self, wanted: Sequence[tuple[int, int]], limits: Sequence[float]) -> None:
        """A unit that brings so much along that it passes its limit waits until the others have had their turn."""
        misses, mode, queue = 0, self._request.question.mode, list(zip(wanted, limits, strict=True))
        for (i, unit), limit in queue:
            excerpt, keep = self._excerpt(i), int(max(self.packer.left - limit * self._ratio, 0))
            if i in self._scored.passages:
                if unit - excerpt.first not in excerpt.chosen:
                    # Outside its focus, a creative request gets more sections in less detail.
                    cap = Level.SUMMARY if mode == Mode.CREATIVE else self._scored.caps[i]
                    misses += not self._offer_stretch(i, unit, cap)
            elif unit in excerpt.chosen or (isinstance(excerpt, ResultExcerpt) and excerpt.is_full):
                continue
            elif mode == Mode.ANALYTICAL and excerpt.marks[unit] & _CODE and self.offer(excerpt, _block(excerpt, unit)):
                pass
            elif not self.offer(excerpt, (unit,), keep=keep):
                queue += [((i, unit), math.inf)] * bool(keep)
                misses += not keep
            # Each miss makes it less likely that anything still fits.
            if self.packer.left < OPENING_TOKENS + 2 * misses:
                return
        # All that bears on the question is in. A long text may have had units that were never scored.
        for i in list(self.offered.values()):
            excerpt = self._excerpt(i)
            if self._scored.caps[i] == Level.FULL and 0 < len(excerpt.chosen) < len(excerpt.tokens):
                self.offer(excerpt)

    def _offer_stretch(self, i: int, unit: int, cap: Level) -> bool:
        """The widest that fits and that `cap` allows: the passage, the unit's block, or the unit."""
        outline = self._excerpt(i).outline
        while outline.opens(unit):
            unit += 1
        stretches = self._scored.passages[i], outline.block(unit), range(unit, unit + 1)
        return any(self._offer_passage(i, units) for units in stretches[_STEPS[Level.FULL] - _STEPS[cap] :])

    def _offer_passage(self, i: int, units: range) -> bool:
        """A step brings its whole procedure, if there is room."""
        excerpt = self._excerpt(i)
        if sum(excerpt.tokens[u] for u in excerpt.own(units) - excerpt.chosen) * self._ratio > self.packer.left:
            return False
        ends = map(excerpt.outline.procedure, (units[0], units[-1]) if self._scored.caps[i] == Level.FULL else ())
        steps = [own for own in ends if sum(excerpt.tokens[u] for u in excerpt.own(own)) <= PROCEDURE_TOKENS]
        while len(units) > 1 and (
            excerpt.outline.opens(units[-1]) or excerpt.marks[units[-1] - excerpt.first] & Mark.FILLER
        ):
            units = units[:-1]
        wider = excerpt.own(chain(units, *steps))
        return self.offer(excerpt, wider) or (any(steps) and self.offer(excerpt, excerpt.own(units)))


def _steps(scored: Scored) -> Array:
    return np.array([*map(_STEPS.__getitem__, scored.caps)])


def _by_density(scored: Scored, mode: Mode, room: float) -> tuple[list[tuple[int, int]], list[float]]:
    """Each unit that its candidate's level allows, as a candidate and a unit's number, the best buy first.

    Also each one's limit: the tokens at which it would be no better a buy than the first that has no `room`.
    """
    if not scored.caps:
        return [], []
    caps = _steps(scored)
    parts, start, further = [], 0, BROAD_FURTHER if scored.broad else 0.999
    for index, ranking in scored.ranked:
        owner, stored = ranking.unit_owner, index.units.values[ranking.units]
        tokens, marks = stored["tokens"].astype(np.float64), stored["marks"]
        filler = (marks & (Mark.FILLER | Mark.ANSWER)) == Mark.FILLER
        in_passage = ranking.pieces[owner] >= 0
        share = np.where(filler, 0, ranking.unit_share)
        starts = np.flatnonzero(np.diff(owner, prepend=-1))
        top = np.maximum.reduceat(share, starts)[owner]
        best = _first_of_each(share == top, owner) & ~filler
        cap = caps[start + owner]
        bears = (share >= CHUNK_SHARE * top) | (ranking.unit_coverage > 0.3)
        open_ = (best & (cap > 0)) | (bears & ~filler & (cap > 1)) | ((cap > 2) & (top > 0))
        even = EVEN_SHARE[mode] * tokens / np.add.reduceat(tokens, starts)[owner].clip(1)
        number = ranking.units - index.rows.first_unit[ranking.rows][owner]
        leaning = np.where((marks & Mark.LEANS > 0) & (number > 0), np.roll(tokens, 1) / 2, 0)
        cost = tokens + leaning + np.where(best, OPENING_TOKENS, JOINING_TOKENS)
        density = scored.value[start + owner] * (share + even * np.where(filler, 0.1, 1)) / cost
        density = np.where(in_passage & best, scored.value[start + owner] / PASSAGE_TOKENS, density)
        # A message's best sentence is the one that stands for it, so no other goes in before it.
        lead = np.maximum.reduceat(density * best, starts)[owner]
        density = np.where(best, density, np.minimum(density, lead) * further)
        parts.append(np.stack((density, cost, start + owner, number))[:, open_])
        start += len(ranking.rows)
    table = np.concatenate(parts, axis=1)
    table = table[:, np.argsort(-table[0], kind="stable")]
    (density, cost), (owners, numbers) = table[:2], table[2:].astype(np.int64).tolist()
    left_out = density[cost.cumsum() > room].max(initial=1e-12)
    return list(zip(owners, numbers, strict=True)), (LEEWAY + cost * np.maximum(density / left_out, 1)).tolist()


def _first_of_each(flags: Array, owner: Array) -> Array:
    at = np.flatnonzero(flags)
    first = np.zeros(len(flags), bool)
    first[at[np.diff(owner[at], prepend=-1) > 0]] = True
    return first


def _block(excerpt: RecordExcerpt, unit: int) -> range:
    """The run of code that a unit is part of."""
    start, end = unit, unit + 1
    while start and excerpt.marks[start - 1] & _CODE:
        start -= 1
    while end < len(excerpt.marks) and excerpt.marks[end] & _CODE:
        end += 1
    return range(start, end)
