"""Select for a transcript: backgrounds, standing instructions and recalled records, in one budget."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo

from biomem._results import Level
from biomem.compose import _standing
from biomem.compose._background_entries import BackgroundEntry, entries_of, offer_entry
from biomem.compose._excerpts import timed_since
from biomem.compose._request import Request
from biomem.compose._scoring import Scored
from biomem.compose._search import SearchResult
from biomem.compose._selection import Filler, Selection
from biomem.compose._session import Session, Shown, attend
from biomem.compose._shown import RecordExcerpt
from biomem.compose._threads import threaded
from biomem.knowledge._profile import Entry
from biomem.prompt._packing import Excerpt
from biomem.prompt._transcript import opening
from biomem.recall._tuning import (
    LEAST_INSTRUCTION_TOKENS,
    LEAST_PROFILE_TOKENS,
    LOOKUP_PROFILE_SHARE,
    MOST_PROFILE_SHARE,
    OPEN_QUESTION_SHARE,
    PERSONA_SHARE,
    STRONG_MATCH,
)
from biomem.store._index import MemoryIndex
from biomem.store._schema import Mark


def select_transcript(scored: Scored, request: Request, session: Session | None) -> tuple[Selection, Session | None]:
    """Fill the budget, the most needed first, and pass the session's turn on what was chosen."""
    since, order = timed_since(request), scored.best_first()
    timed = since is not None and any(scored.indexes[i].rows.at[scored.rows[i]] >= since for i in order)
    filler = Filler(scored, request, opening(request.now, timed=timed))
    packer, entries = filler.packer, entries_of(request, session.habituation if session else None)
    personas = [entry for entry in entries if entry.excerpt.content.role == "persona"]
    for entry in personas:
        offer_entry(packer, entry, entry.units[:1])
    own, settings = scored.results[0], request.view.engine.settings
    rules = (
        _standing.instructions(own, request) if settings.instructions_enabled and settings.instructions_share else []
    )
    profile = _standing.profile(own, request, session.habituation if session else None)
    rules_room = max(settings.instructions_share * request.budget, LEAST_INSTRUCTION_TOKENS)
    added = _pin(filler, own, rules if request.pinned is None else [], rules_room)
    added |= _pin(filler, own, profile, _profile_room(request, scored))
    added |= _pin_open_question(filler, scored, request, session)
    for entry in entries:
        offer_entry(packer, entry, entry.units[: entry.needed])
    keep = max(packer.left - int(PERSONA_SHARE * request.budget), 0) if order else 0
    for entry in personas:
        offer_entry(packer, entry, entry.allowed, keep=keep)
    selection = filler.fill()
    added |= _pin(filler, own, [rule for rule in rules if rule.said.place not in (request.pinned or ())], packer.left)
    for entry in entries:
        if entry in personas:
            offer_entry(packer, entry, entry.allowed)
        elif entry.allowed:
            packer.offer([(entry.excerpt, entry.allowed)])
    if session:
        session, resurfaced = _pass_turn(filler, scored, request, session, entries)
        added |= resurfaced
        for taste in (each for each in profile if each.kind in ("taste", "habit")):
            if session.habituation and filler.excerpts.get(scored.results[0].index, taste.said.row).chosen:
                session.habituation.show(_standing.habituation_key(taste), "")
    return _written(filler, scored, replace(selection, added=added, background=entries), request.view.zone), session


def _profile_room(request: Request, scored: Scored) -> float:
    share, budget = request.view.engine.settings.profile_share, request.budget
    if share and "about_self" in (cues := request.question.query.cues):
        return budget
    if share and "lookup" in cues and "advice" not in cues:  # Its answer is what the ranker finds.
        return min(share, LOOKUP_PROFILE_SHARE) * budget
    if not share or (scored.strength or 0) >= STRONG_MATCH:
        return share * budget
    return max(share * budget, min(LEAST_PROFILE_TOKENS, MOST_PROFILE_SHARE * budget))


def _pin(filler: Filler, own: SearchResult, entries: list[Entry], room: float) -> dict[RecordExcerpt, str]:
    notes = {entry.said.place: _standing.note_of(entry) for entry in entries}
    pinned = set(_standing.pin(own.index, notes, filler.excerpts, filler.packer, filler.packer.left - int(room)))
    return {
        filler.excerpts.get(own.index, e.said.row): "a standing instruction"
        if e.kind == "rule"
        else f"the profile: {e.kind}"
        for e in entries
        if e.said.place in pinned
    }


def _pin_open_question(
    filler: Filler, scored: Scored, request: Request, session: Session | None
) -> dict[RecordExcerpt, str]:
    """While a topic drags on unresolved, what was first asked stays in the prompt."""
    own, seq = scored.results[0], session.unsettled if session else None
    row = None if seq is None else own.index.by_seq.get(seq)
    if row is None or not own.allowed[row] or not request.question.continues:
        return {}
    marks = filler.excerpts.get(own.index, row).marks
    places = [(row, unit) for unit, mark in enumerate(marks) if mark & Mark.QUESTION] or [(row, 0)]
    keep = filler.packer.left - int(OPEN_QUESTION_SHARE * request.budget)
    pinned = _standing.pin(own.index, dict.fromkeys(places, "open question"), filler.excerpts, filler.packer, keep)
    return {filler.excerpts.get(own.index, row): "tension: it opened the topic, which is unresolved"} if pinned else {}


def _pass_turn(
    filler: Filler, scored: Scored, request: Request, before: Session, entries: Sequence[BackgroundEntry]
) -> tuple[Session, dict[RecordExcerpt, str]]:
    """The session after this turn, and any important record that resurfaces because there is room."""
    named = {(index, row) for index, ranking in scored.ranked for row in ranking.named}
    chosen = sorted(
        (i for excerpt, i in filler.offered.items() if excerpt.chosen), key=lambda i: (-scored.own_value[i], i)
    )
    values: dict[tuple[MemoryIndex, int], float] = {}
    for i in chosen:
        values.setdefault((scored.indexes[i], scored.rows[i]), float(scored.own_value[i]))
    shown = [Shown(*place, value, place in named) for place, value in values.items()]
    session, added = attend(before, request, scored.results[0].index, shown), dict[RecordExcerpt, str]()

    def resurface(seq: int) -> bool:
        for result in scored.results:
            if (row := result.index.by_seq.get(seq)) is not None and result.allowed[row]:
                excerpt = filler.excerpts.get(result.index, row)
                if not excerpt.chosen and not excerpt.outline.sections and filler.offer(excerpt):
                    added[excerpt] = "lighthouse: it is important, and had sunk from mind"
                    return True
        return False

    if session.working and shown:
        session.working.lighthouse(resurface)
    for entry in entries:
        if session.habituation and (entry.excerpt.chosen or entry.reason.startswith("habituation")):
            session.habituation.show(entry.key, entry.excerpt.text)
    return session, added


def _written(filler: Filler, scored: Scored, selection: Selection, zone: tzinfo) -> Selection:
    filler.excerpts.load(filler.packer.excerpts())
    text, tokens, texts = filler.packer.render(threaded)
    judged: Mapping[Excerpt, tuple[Level, float]] = {
        **{entry.excerpt: (entry.cap, entry.weight) for entry in selection.background},
        **{excerpt: (scored.caps[i], float(scored.score[i])) for excerpt, i in filler.offered.items()},
    }
    items = {}
    for excerpt, shown in texts.items():
        assert isinstance(excerpt, RecordExcerpt)
        cap, score = judged.get(excerpt, (Level.FULL, 0.0))
        items[excerpt] = excerpt.item(shown, Level.FULL if excerpt in selection.added else cap, score, zone)
    return replace(selection, text=text, tokens=tokens, items=dict(sorted(items.items(), key=lambda e: -e[1].score)))
