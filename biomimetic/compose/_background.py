"""Background sections: a persona or an FAQ that the app supplies, shown less as the session gets used to it."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from biomem import _checks
from biomem._drafts import Draft, hashed
from biomem._engine import View
from biomem._filters import Filter
from biomem.attention import Habituation, Mode
from biomem.compose._loose import loose_shelf
from biomem.compose._question import Question
from biomem.compose._search import search
from biomem.compose._slots import RecordSlot, Slots
from biomem.prompt._errors import InputError, SettingsError
from biomem.prompt._levels import Level
from biomem.prompt._packing import Packer
from biomem.prompt._transcript import label
from biomem.prompt._units import FENCE
from biomem.recall._analysis import Mark
from biomem.recall._ranking import Ranking
from biomem.store._schema import Form
from biomem.store._shelf import Shelf

Kind = Literal["persona", "faq"]
# An FAQ entry is asked for when its match with the question is this high, and this near the best.
ASKED_MATCH, ASKED_MARGIN, MOST_ASKED = 0.35, 0.15, 3
_ENTRY = re.compile(r"^(?=[ \t]*(?:[-*] |\d+[.)] )?\**(?:Q|Question)\d*\**[:.)]|#{1,6} )", re.MULTILINE)
_ASKING_LINE = re.compile(r"^(?=[^\n.]{3,200}[?？](?:\s|$))", re.MULTILINE)
_PARAGRAPH = re.compile(r"(?<=\n)[ \t\r]*\n")
_LINE = re.compile(r"\n")
_HEADINGS = re.compile(r"(?:\s*+#{1,6} [^\n]*+)*+\s*+")


class Section:
    """A named text, or the function that loads it."""

    def __init__(self, name: str, source: str | Callable[[], str], kind: Kind) -> None:
        if kind not in ("persona", "faq"):
            raise InputError(f"kind={kind!r} won't work. Use 'persona' or 'faq'.")
        if not callable(source):
            _checks.string("A background's text", source, _checks.MAX_TEXT_CHARS, empty=True)
        self.name, self.kind, self._source = name, kind, source
        self._built: tuple[str, Shelf] | None = None

    def load(self, view: View) -> Shelf:
        """A row for a persona, or for each entry of an FAQ. The text is analysed again only when it has changed."""
        # A loader may read who is signed in, so one user's text never serves another.
        key = (self, view.space if callable(self._source) else None)
        return view.engine.mechanisms.cached(self.kind, key, lambda: self._shelf(view))

    def _shelf(self, view: View) -> Shelf:
        text, built = self._text(), self._built
        if built is None or built[0] != text:
            entries = [entry.strip() for entry in (_entries(text) if self.kind == "faq" else [text]) if entry.strip()]
            drafts = [
                Draft(text=entry, role=self.kind, form=Form.DOCUMENT, id=f"{self.name}:{i}", source=self.name)
                for i, entry in enumerate(entries)
            ]
            built = self._built = text, loose_shelf(view, drafts)
        return built[1]

    def _text(self) -> str:
        if not callable(self._source):
            return self._source
        try:
            text = self._source()
        except Exception as error:
            raise SettingsError(f"The loader of the background {self.name!r} raised {error!r}.") from error
        return _checks.string(f"What the loader of {self.name!r} returned", text, _checks.MAX_TEXT_CHARS, empty=True)


def _entries(text: str) -> list[str]:
    """No cut parts a question from its answer, a heading from what it heads, or a block of code."""
    text = text.strip()
    fences = [fence.start() for fence in FENCE.finditer(text)]

    def cuts(pattern: re.Pattern[str]) -> list[int]:
        return [at.start() for at in pattern.finditer(text) if bisect_left(fences, at.start()) % 2 == 0]

    marked, asking = cuts(_ENTRY), cuts(_ASKING_LINE)
    questions = [at for at in marked if text[at] != "#"]
    found = marked if len(marked) > 1 else asking if len(asking) > 1 else questions or asking
    entries, start = [], 0
    for end in [*(found or cuts(_PARAGRAPH) or marked or cuts(_LINE)), len(text)]:
        if not _HEADINGS.fullmatch(text, start, end) or end == len(text):
            entries.append(text[start:end])
            start = end
    return entries


@dataclass(eq=False)
class Entry:
    """A persona or an FAQ entry in one turn. `units` are best first, and the first `needed` are never left out."""

    key: str
    slot: RecordSlot
    weight: float
    cap: Level
    units: Sequence[int]
    needed: int
    reason: str
    asked: bool = False

    @property
    def allowed(self) -> Sequence[int]:
        most = {Level.FULL: len(self.units), Level.CHUNKS: (len(self.units) + 1) // 2, Level.SUMMARY: 1}
        return self.units[: max(most.get(self.cap, 0), self.needed)]


class Background:
    """A view's sections for one question. Loaders run here, outside the store's locks."""

    def __init__(self, view: View, question: Question) -> None:
        self._view, self._question = view, question
        sections = view.engine.backgrounds.get(None, {}) | view.engine.backgrounds.get(view.space, {})
        self.loaded = [(section, section.load(view)) for section in sections.values()]
        self._rankings = []
        for _, shelf in self.loaded:
            query = None if question.idle or not question.text else question.query
            with shelf.lock:
                self._rankings.append(search(view.engine, shelf, query, shelf.size, Filter()).ranking)

    def entries(self, habituation: Habituation | None) -> list[Entry]:
        """Personas first."""
        slots, entries = Slots((), self._view.zone, bare=True), []
        for place, ((section, shelf), ranking) in enumerate(zip(self.loaded, self._rankings, strict=True)):
            asked = _asked(ranking) if section.kind == "faq" else []
            for row in [*asked, *(row for row in range(shelf.size) if row not in asked and shelf["units"][row])]:
                slot = slots.get(shelf, row)
                slot.heading, slot.order = f"[{section.kind}: {label(section.name)}]", (0, place, row)
                slot.capped = False
                slots.load([slot])
                key = hashed(section.name, str(row))
                entries.append(self._weigh(key, slot, section.kind, ranking, row in asked, habituation))
        return sorted(entries, key=lambda entry: entry.slot.content.role != "persona")

    def _weigh(
        self,
        key: str,
        slot: RecordSlot,
        kind: Kind,
        ranking: Ranking | None,
        asked: bool,
        habituation: Habituation | None,
    ) -> Entry:
        mechanisms, units = self._view.engine.mechanisms, list(range(len(slot.tokens)))
        if asked:
            return Entry(key, slot, 1.0, Level.FULL, units, len(units), "", asked=True)
        weight = habituation.weight(key, slot.text) if habituation else 1.0
        # Between the habituation threshold and the gradient's lowest, an entry stays at its shortest.
        cap = mechanisms.gradient.level(weight)
        cap = Level.DROPPED if habituation and habituation.skipped(key, slot.text) else cap.at_least(Level.SUMMARY)
        reason = "" if cap == Level.FULL else f"habituation: it was shown before, and weighs {weight:.2f}"
        if kind == "persona":
            needed = dict.fromkeys([_first_sentence(slot), *_bearing(ranking)])
            units = list(needed | dict.fromkeys(units))
            return Entry(key, slot, weight, cap.at_least(Level.SUMMARY), units, len(needed), reason)
        if self._question.mode == Mode.CONVERSATIONAL and mechanisms.settings.processing_modes_enabled:
            cap, reason = Level.DROPPED, "in conversation, an FAQ entry is shown only when it is asked for"
        return Entry(key, slot, weight, cap, units, 0, reason)


def _first_sentence(slot: RecordSlot) -> int:
    """A heading, or a label such as "Persona:", says nothing by itself."""
    units = enumerate(zip(slot.marks, slot.spans, strict=True))
    return next((unit for unit, (mark, (_, end)) in units if not mark & Mark.HEADING and slot.text[end - 1] != ":"), 0)


def _asked(ranking: Ranking | None) -> list[int]:
    if ranking is None:
        return []
    match = ranking.match
    if not ranking.vectors.size:
        match = match * 3  # Words alone give 0.3 at most.
    best = np.argsort(-match, kind="stable")[:MOST_ASKED]
    rows: list[int] = ranking.rows[best[match[best] >= max(ASKED_MATCH, match.max() - ASKED_MARGIN)]].tolist()
    return rows


def _bearing(ranking: Ranking | None) -> list[int]:
    """The sentences of a persona that have the question's words."""
    if ranking is None:
        return []
    best = np.argsort(-ranking.unit_coverage, kind="stable")[:MOST_ASKED]
    units: list[int] = ranking.units[best[ranking.unit_coverage[best] >= 0.3]].tolist()
    return units


def offer(packer: Packer, entry: Entry, units: Sequence[int], *, keep: int = 0) -> None:
    """All of the units, or else the first that fit."""
    if units and not packer.offer([(entry.slot, units)], keep=keep):
        for unit in units:
            if not packer.offer([(entry.slot, (unit,))], keep=keep):
                break
