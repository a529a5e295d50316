"""Weigh the backgrounds for one turn. Each is shown less as the session gets used to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biomem._results import Level
from biomem.attention import Habituation, Mode
from biomem.compose._background import Background
from biomem.compose._excerpts import Excerpts
from biomem.compose._request import Request
from biomem.compose._shown import RecordExcerpt
from biomem.knowledge._profile import LIKELY_NEED
from biomem.prompt._packing import Packer
from biomem.prompt._transcript import label
from biomem.reading._message import Statement
from biomem.recall._ranking import Ranking
from biomem.recall._tuning import ASKED_MARGIN, ASKED_MATCH, MOST_ASKED
from biomem.store._schema import Mark
from biomem.text._hashes import hashed


@dataclass(frozen=True, eq=False)
class BackgroundEntry:
    """A persona or an FAQ entry in one turn. `units` are best first, and the first `needed` are never left out."""

    key: str
    excerpt: RecordExcerpt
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


def entries_of(request: Request, habituation: Habituation | None) -> list[BackgroundEntry]:
    """Personas first."""
    excerpts, entries = Excerpts((), request.view.zone, bare=True), []
    for place, loaded in enumerate(request.background):
        section, index = loaded.section, loaded.index
        asked = _asked(loaded.ranking) if section.kind == "faq" else []
        for row in [*asked, *(row for row in range(index.size) if row not in asked and index.rows.units[row])]:
            excerpt, key = excerpts.get(index, row), hashed(section.name, str(row))
            excerpt.heading, excerpt.order = f"[{section.kind}: {label(section.name)}]", (0, place, row)
            excerpt.capped, units = False, range(len(excerpt.tokens))
            excerpts.load([excerpt])
            whole = BackgroundEntry(key, excerpt, 1.0, Level.FULL, units, len(units), "", asked=True)
            entries.append(whole if row in asked else _weighed(whole, loaded, request, habituation))
    return sorted(entries, key=lambda entry: entry.excerpt.content.role != "persona")


def _weighed(
    whole: BackgroundEntry, loaded: Background, request: Request, habituation: Habituation | None
) -> BackgroundEntry:
    """An entry that wasn't asked for."""
    mechanisms, key, excerpt = request.view.engine.mechanisms, whole.key, whole.excerpt
    weight = habituation.weight(key, excerpt.text) if habituation else 1.0
    # Between the habituation threshold and the gradient's lowest, an entry stays at its shortest.
    cap = mechanisms.gradient.level(weight)
    cap = Level.DROPPED if habituation and habituation.skipped(key, excerpt.text) else cap.at_least(Level.SUMMARY)
    reason = "" if cap == Level.FULL else f"habituation: it was shown before, and weighs {weight:.2f}"
    if loaded.section.kind == "persona":
        needed = dict.fromkeys([_first_sentence(excerpt), *_needs(excerpt), *_bearing(loaded.ranking)])
        units = list(needed | dict.fromkeys(whole.units))
        return BackgroundEntry(key, excerpt, weight, cap.at_least(Level.SUMMARY), units, len(needed), reason)
    if request.question.mode == Mode.CONVERSATIONAL and mechanisms.settings.processing_modes_enabled:
        cap, reason = Level.DROPPED, "in conversation, an FAQ entry is shown only when it is asked for"
    return BackgroundEntry(key, excerpt, weight, cap, whole.units, 0, reason)


def _first_sentence(excerpt: RecordExcerpt) -> int:
    """A heading, or a label such as "Persona:", says nothing by itself."""
    units = enumerate(zip(excerpt.marks, excerpt.spans, strict=True))
    return next(
        (unit for unit, (mark, (_, end)) in units if not mark & Mark.HEADING and excerpt.text[end - 1] != ":"), 0
    )


def _needs(persona: RecordExcerpt) -> list[int]:
    """A health or safety need never fades."""
    said = map(Statement._make, persona.index.findings.get(persona.row, {}).get("said", ()))
    return [statement.unit for statement in said if statement.kinds.get("need", 0) >= LIKELY_NEED]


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


def offer_entry(packer: Packer, entry: BackgroundEntry, units: Sequence[int], *, keep: int = 0) -> None:
    """All of the units, or else the first that fit."""
    if units and not packer.offer([(entry.excerpt, units)], keep=keep):
        for unit in units:
            if not packer.offer([(entry.excerpt, (unit,))], keep=keep):
                break
