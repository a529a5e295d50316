"""Offer the candidates' sentences to the packer: the focus first, and then by expected value per token."""

from __future__ import annotations

from collections.abc import Callable
from datetime import tzinfo

import numpy as np

from biomem._mechanisms import Mechanisms
from biomem._time import from_micros
from biomem.attention import Mode
from biomem.attention._chunking import Group
from biomem.compose._candidates import Candidates
from biomem.compose._slots import RecordSlot, ResultSlot, Slots
from biomem.prompt._levels import Level
from biomem.prompt._packing import Packer
from biomem.recall._analysis import Mark
from biomem.store._arrays import Array
from biomem.store._shelf import UNDATED

# One item in focus is shown whole if it takes no more than this share of the budget.
FOCUS_SHARE = 0.25
# A sentence bears on the question if it is this likely beside its message's best.
CHUNK_SHARE = 0.12
# What a message's first sentence costs beyond itself, in speaker and date, and what a later one does.
OPENING_TOKENS, JOINING_TOKENS = 8, 2
# Any sentence may matter for a reason that the ranker can't see.
EVEN_SHARE = {Mode.CONVERSATIONAL: 0.05, Mode.ANALYTICAL: 0.2, Mode.CREATIVE: 0.0}
# Each further member of a group is worth this much of the one before, so that other points get a place.
GROUP_KEEPS = {Mode.CONVERSATIONAL: 0.9, Mode.ANALYTICAL: 0.9, Mode.CREATIVE: 0.4}
# For a broad question, another message is worth more than another sentence of the same one.
BROAD_FURTHER = 0.3
# And one more version of a point that better candidates make is worth little.
RETOLD_COSINE = 0.92
_GROUPED = 48
_LISTED_DATES = 4
_STEPS = {Level.DROPPED: 0, Level.SUMMARY: 1, Level.CHUNKS: 2, Level.FULL: 3}
_CODE = Mark.CODE | Mark.JSON


class Selection:
    """`prepare` sees each slot before anything of it is offered."""

    def __init__(
        self,
        candidates: Candidates,
        slots: Slots,
        mechanisms: Mechanisms,
        mode: Mode,
        prepare: Callable[[RecordSlot], None] | None = None,
    ) -> None:
        self.candidates, self._slots, self._mechanisms, self._mode = candidates, slots, mechanisms, mode
        self._prepare = prepare
        self.groups: dict[int, Group] = {}
        self.focus: list[int] = []
        self._wanted: list[tuple[int, int]] = []
        self.offered: dict[RecordSlot, int] = {}
        """Each slot that was offered, and its candidate."""

    def slot(self, i: int) -> RecordSlot:
        slot = self._slots.get(self.candidates.shelves[i], self.candidates.rows[i])
        if slot not in self.offered:
            self.offered[slot] = i
            if self._prepare:
                self._prepare(slot)
        return slot

    def group(self, zone: tzinfo) -> None:
        """Show a repeat once, and let the members of a group take turns with other points."""
        chunker, candidates, start = self._mechanisms.chunker, self.candidates, 0
        for shelf, ranking in candidates.ranked if chunker else ():
            vectors = ranking.vectors[:_GROUPED]
            near = np.arange(len(vectors))
            if vectors.size:
                threshold = self._mechanisms.settings.chunk_similarity_threshold - 1e-3
                cosines = np.vecdot(vectors[:, None], vectors)
                near = np.flatnonzero((cosines >= threshold).sum(axis=1) > 1)
                if candidates.broad:
                    retold = np.tril(cosines >= max(threshold, RETOLD_COSINE), -1).sum(axis=1)
                    candidates.value[start : start + len(vectors)] /= (1 + retold) ** 2
            kept = [k for k in near.tolist() if candidates.caps[start + k] != Level.DROPPED]
            if chunker and len(kept) > 1:
                texts = [content.text for content in shelf.contents(ranking.rows[kept].tolist())]
                for group in chunker.group(texts, vectors[kept] if vectors.size else None):
                    for same in group.repeats:
                        self._collapse([start + kept[k] for k in same], zone)
                    members = [start + kept[k] for k in group.members]
                    self.groups |= dict.fromkeys(members, group)
                    for place, i in enumerate(i for i in members if candidates.caps[i] != Level.DROPPED):
                        candidates.value[i] *= GROUP_KEEPS[self._mode] ** place
            start += len(ranking.rows)

    def _collapse(self, same: list[int], zone: tzinfo) -> None:
        candidates, by_speaker = self.candidates, dict[tuple[str, ...], list[int]]()
        for i in same:
            slot = self.slot(i)
            # "Yes" answers another question each time.
            if not slot.marks[0] & Mark.ANSWER and slot.shelf["terms"][slot.row] > 1:
                by_speaker.setdefault((slot.speaker, *slot.remarks), []).append(i)
        for copies in by_speaker.values():
            if len(copies) < 2:
                continue
            best, latest = copies[0], max(copies, key=lambda i: self.slot(i).order)
            for values in (candidates.value, candidates.score, candidates.caps):
                values[latest] = values[best]
            shelf = candidates.shelves[latest]
            rows = self._copies(copies)
            times = sorted(at for at in shelf["at"][rows].tolist() if at != UNDATED)
            days = list(dict.fromkeys(f"{from_micros(at).astimezone(zone):%Y-%m-%d}" for at in times))
            listed = ", ".join(days) if len(days) <= _LISTED_DATES else f"{days[0]} to {days[-1]}"
            self.slot(latest).remark(f"said {len(rows)} times{', ' * bool(days)}{listed}")
            for i in copies:
                if i != latest:
                    candidates.drop(i, f"it repeats {shelf.ids[candidates.rows[latest]]}")

    def _copies(self, known: list[int]) -> list[int]:
        """The rows of these candidates, and of every identical message, which the routes don't all propose."""
        candidates = self.candidates
        shelf, rows = candidates.shelves[known[0]], [candidates.rows[i] for i in known]
        allowed = next(found.allowed for found in candidates.found if found.shelf is shelf)
        alike = allowed & np.isin(shelf["tokens"], shelf["tokens"][rows]) & (shelf["name"] == shelf["name"][rows[0]])
        digests = {shelf.digests[row] for row in rows} - {0}
        found = {*rows, *(row for row in np.flatnonzero(alike).tolist() if shelf.digests[row] in digests)}
        for i, row in enumerate(candidates.rows):
            if row in found and candidates.shelves[i] is shelf and i not in known:
                candidates.drop(i, f"it repeats {shelf.ids[rows[0]]}")
        return sorted(found)

    def offer_focus(self, packer: Packer, budget: int) -> None:
        """The few best are the last to be shortened."""
        candidates, spotlight = self.candidates, self._mechanisms.spotlight
        if spotlight is None or not candidates.caps:
            return
        scores = candidates.score * (self._steps() > 0)
        self.focus = spotlight.focus(scores, floor=self._mechanisms.settings.gradient_threshold_chunks)
        for i in self.focus:
            slot = self.slot(i)
            if candidates.caps[i] == Level.FULL and sum(slot.tokens) <= FOCUS_SHARE * budget:
                packer.offer(self._slots.with_company(slot, range(len(slot.tokens))))

    def offer_rest(self, packer: Packer) -> None:
        misses = 0
        self._wanted = self._by_density()
        for i, unit in self._wanted:
            slot = self.slot(i)
            if unit in slot.chosen or (isinstance(slot, ResultSlot) and slot.is_full):
                continue
            block = self._mode == Mode.ANALYTICAL and slot.marks[unit] & _CODE
            if not (block and packer.offer(self._slots.with_company(slot, _block(slot, unit)))):
                misses += not packer.offer(self._slots.with_company(slot, (unit,)))
            # Each miss makes it less likely that anything still fits.
            if packer.left < OPENING_TOKENS + 2 * misses:
                return
        # All that bears on the question is in. A long text may have had units that were never scored.
        for slot, i in list(self.offered.items()):
            if self.candidates.caps[i] == Level.FULL and 0 < len(slot.chosen) < len(slot.tokens):
                packer.offer(self._slots.with_company(slot, range(len(slot.tokens))))

    def short_of_room(self) -> set[int]:
        """The candidates that didn't get all that their level allows."""
        chosen = {i: slot.chosen for slot, i in self.offered.items()}
        return {i for i, unit in self._wanted if unit not in chosen.get(i, ())}

    def _steps(self) -> Array:
        return np.array([*map(_STEPS.__getitem__, self.candidates.caps)])

    def _by_density(self) -> list[tuple[int, int]]:
        """Each unit that its candidate's level allows, as a candidate and a unit's number, the best buy first."""
        candidates = self.candidates
        if not candidates.caps:
            return []
        caps = self._steps()
        parts, start, further = [], 0, BROAD_FURTHER if candidates.broad else 0.999
        for shelf, ranking in candidates.ranked:
            owner, stored = ranking.unit_owner, shelf.units.values[ranking.units]
            tokens, marks = stored["tokens"].astype(np.float64), stored["marks"]
            filler = (marks & (Mark.FILLER | Mark.ANSWER)) == Mark.FILLER
            share = np.where(filler, 0, ranking.unit_share)
            starts = np.flatnonzero(np.diff(owner, prepend=-1))
            top = np.maximum.reduceat(share, starts)[owner]
            best = _first_of_each(share == top, owner) & ~filler
            cap = caps[start + owner]
            bears = (share >= CHUNK_SHARE * top) | (ranking.unit_coverage > 0.3)
            open_ = (best & (cap > 0)) | (bears & ~filler & (cap > 1)) | ((cap > 2) & (top > 0))
            even = EVEN_SHARE[self._mode] * tokens / np.add.reduceat(tokens, starts)[owner].clip(1)
            number = ranking.units - shelf["first_unit"][ranking.rows][owner]
            leaning = np.where((marks & Mark.LEANS > 0) & (number > 0), np.roll(tokens, 1) / 2, 0)
            cost = tokens + leaning + np.where(best, OPENING_TOKENS, JOINING_TOKENS)
            density = candidates.value[start + owner] * (share + even * np.where(filler, 0.1, 1)) / cost
            # A message's best sentence is the one that stands for it, so no other goes in before it.
            lead = np.maximum.reduceat(density * best, starts)[owner]
            density = np.where(best, density, np.minimum(density, lead) * further)
            parts.append(np.stack((density, start + owner, number))[:, open_])
            start += len(ranking.rows)
        table = np.concatenate(parts, axis=1)
        _, owners, numbers = table[:, np.argsort(-table[0], kind="stable")].astype(np.int64).tolist()
        return list(zip(owners, numbers, strict=True))


def _first_of_each(flags: Array, owner: Array) -> Array:
    at = np.flatnonzero(flags)
    first = np.zeros(len(flags), bool)
    first[at[np.diff(owner[at], prepend=-1) > 0]] = True
    return first


def _block(slot: RecordSlot, unit: int) -> range:
    """The run of code that a unit is part of."""
    start, end = unit, unit + 1
    while start and slot.marks[start - 1] & _CODE:
        start -= 1
    while end < len(slot.marks) and slot.marks[end] & _CODE:
        end += 1
    return range(start, end)
