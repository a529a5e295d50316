"""What a prompt gets without a search: standing instructions, and the profile's entries that could matter."""

from __future__ import annotations

from collections.abc import Container, Mapping
from itertools import islice

import numpy as np

from biomem.attention import Habituation
from biomem.compose._excerpts import Excerpts
from biomem.compose._request import Request
from biomem.compose._search import SearchResult
from biomem.knowledge._profile import Entry, Profile
from biomem.knowledge._rules import is_for_its_task
from biomem.knowledge._statements import HOUR, Place, Statements, metadata_of
from biomem.prompt._packing import Packer
from biomem.reading._heads import area_table, total
from biomem.recall._fading import freshness
from biomem.recall._names import Names
from biomem.recall._tuning import (
    ADVICE_BARS,
    BUDGET_PER_HEALTH_NEED,
    FADED,
    FOR_PERSONAL,
    LONG_ENTRY_TOKENS,
    MOST_LOOKED_UP,
    NEED_SCORE,
    PER_FURTHER_TOKEN,
    PRIORITY,
    REMARK_BAR,
    SAME_AREA,
    STALE,
    SURENESS,
    TASK_RULE_FIT,
    TASK_RULE_HOURS,
)
from biomem.store._index import MemoryIndex
from biomem.store._repositories import UNKNOWN_REPOSITORY
from biomem.text._time import to_micros

_MOST_OFFERED, _COMPARED = 100, 300
_DELEGATED_NEEDS, _MOST_MISSES = 3, 12
_RULE_NOTE = "standing instruction"
_LINE_TOKENS = 14
_OF_THE_BODY = ("health", "food", "movement")


def instructions(found: SearchResult, request: Request, hidden: Container[int] = ()) -> list[Entry]:
    """The rules in force and the pinned entries, the closest to the question first."""
    close = [
        (e.pinned, score + SURENESS * e.chance, e)
        for e, score in _entries(found, request)
        if e.pinned or (e.kind == "rule" and _applies(e, score, found.index, request))
    ]
    close.sort(key=lambda each: (*each[:2], each[2].said.when), reverse=True)
    return [entry for *_, entry in close if entry.said.row not in hidden][: 5 * _MOST_OFFERED]


def _applies(rule: Entry, fit: float, index: MemoryIndex, request: Request) -> bool:
    """One that was given for a task holds while that may be going on, and later for requests like it."""
    is_recent = to_micros(request.now) - rule.said.when[0] < TASK_RULE_HOURS * HOUR
    return is_recent or fit >= TASK_RULE_FIT or not is_for_its_task(index, rule.said)


def profile(found: SearchResult, request: Request, habituation: Habituation | None) -> list[Entry]:
    """The entries that could matter to the request, the likeliest first."""
    # An agent's task seldom sounds personal, though it is done for the user.
    fitting = sorted(_entries(found, request, _COMPARED), key=lambda each: -each[1]) if request.is_delegated else []
    needs = [entry for entry, _ in fitting if entry.kind == "need"][:_DELEGATED_NEEDS]
    return list(dict.fromkeys([*needs, *_asked_for(found, request, habituation)]))


def _asked_for(found: SearchResult, request: Request, habituation: Habituation | None) -> list[Entry]:
    intent, cues = request.question.intent, request.question.query.cues
    # A follow-up wants what its topic wanted.
    advice = max(min(2.5 * intent.chance("advice", "personal", "foreign"), 1.0), "advice" in cues)
    greeting = request.question.idle and intent.chance("greeting") > 0.5
    if "about_self" in cues:
        advice = 1.0
    elif request.question.idle and not greeting:
        return []
    is_about_others = request.speaker is None and "self" not in cues and bool(_named(found, request))
    if (intent.chance("impersonal") > 0.7 and advice < 1) or (is_about_others and intent.chance("advice") < 0.8):
        return []
    looking_up, scored = "lookup" in cues and advice < 1, []
    if looking_up and "self" not in cues:
        return []
    for entry, fit in _entries(found, request, _COMPARED):
        if entry.kind == "rule" or (looking_up and entry.kind != "identity"):
            continue
        if (fresh := _freshness(entry, request, habituation)) < FADED and entry.kind == "circumstance":
            continue
        score = fit - STALE * (1 - fresh)
        score -= PER_FURTHER_TOKEN * max(_tokens(entry, found.index) - LONG_ENTRY_TOKENS, 0)
        score += FOR_PERSONAL * min(2 * intent.chance("personal"), 1) * (entry.kind == "identity")
        bar = REMARK_BAR + min(max(advice, looking_up), 1) * (ADVICE_BARS[entry.kind] - REMARK_BAR)
        if entry.naming and (greeting or advice > 0.5):
            scored.append((1.0, entry))
        elif not greeting and (score >= bar or "about_self" in cues):
            scored.append((score + PRIORITY[entry.kind] + SURENESS * entry.chance, entry))
    scored.sort(key=lambda each: -each[0])
    # However many tastes fit better, the likeliest needs go first.
    needs = [(score, entry) for score, entry in scored if entry.kind == "need" and entry.said.chance("need") > 0.5]
    first = {entry for i, (score, entry) in enumerate(needs) if not i or score >= NEED_SCORE}
    if total(intent.areas, *_OF_THE_BODY) > 0.5:  # "Diabetes" is far from "dessert" in meaning.
        most = request.budget // BUDGET_PER_HEALTH_NEED
        first.update(islice((entry for _, entry in needs if _is_of_health(entry, found.index)), most))
    scored.sort(key=lambda each: each[1] not in first)
    return [entry for _, entry in scored[: MOST_LOOKED_UP if looking_up else _MOST_OFFERED]]


def note_of(entry: Entry) -> str:
    return _RULE_NOTE if entry.kind == "rule" else "profile"


def habituation_key(entry: Entry) -> str:
    return "profile {1} {2}".format(*entry.said.when)


def _freshness(entry: Entry, request: Request, habituation: Habituation | None) -> float:
    """A passing circumstance decays, and a taste habituates. A need does neither."""
    if entry.kind == "circumstance" and request.view.engine.mechanisms.decay:
        return freshness(entry.said, request.now)
    if entry.kind in ("taste", "habit") and habituation:
        return habituation.weight(habituation_key(entry), "")
    return 1.0


def _is_of_health(entry: Entry, index: MemoryIndex) -> bool:
    """A long sentence is mostly about something else."""
    bodily = total(entry.said.statement.areas, *_OF_THE_BODY, "self")
    return bodily > 0.5 and _tokens(entry, index) <= LONG_ENTRY_TOKENS


def _tokens(entry: Entry, index: MemoryIndex) -> int:
    return int(index.units.values["tokens"][index.rows.first_unit[entry.said.row] + entry.said.statement.unit])


def _named(found: SearchResult, request: Request) -> set[int]:
    """The speakers whom the question names."""
    asked = request.question.query.sequence
    return {code for code, terms in Names.of(found.index).speakers.items() if not terms.isdisjoint(asked)}


def _entries(found: SearchResult, request: Request, further: int = 0) -> list[tuple[Entry, float]]:
    """The foremost entries and the nearest `further` needs and others, oldest first, each with its fit.

    They are those of the one who asks, and of anybody whom the question names.
    """
    index, known, intent = found.index, Profile.of(found.index), request.question.intent
    speakers, is_scoped = _named(found, request), bool(request.view.space.scope)
    own, areas = {0, index.codes.get(request.speaker, 0)}, SAME_AREA * area_table([intent.areas])[0]

    def is_theirs(entry: Entry) -> bool:
        said = entry.said
        if not found.allowed[said.row] or (is_scoped and metadata_of(index, said.row).get(UNKNOWN_REPOSITORY)):
            return False
        return request.speaker is None or said.speaker in own or (said.speaker in speakers and entry.kind != "rule")

    kinds = known.nearest(intent.vector, areas) if further else ()
    nearest = [entry for own in kinds for entry in islice(filter(is_theirs, own), further)]
    entries = sorted([*filter(is_theirs, known.foremost()), *nearest], key=lambda entry: entry.said.when)
    statements, numbers = Statements.of(index), np.array([entry.said.number for entry in entries], int)
    fits = np.vecdot(statements.vectors.take(numbers), intent.vector) + statements.areas.values[numbers] @ areas
    return list(zip(entries, fits.tolist(), strict=True))


def pin(index: MemoryIndex, notes: Mapping[Place, str], excerpts: Excerpts, packer: Packer, keep: int) -> list[Place]:
    """Put in as many of the sentences as fit and leave `keep` tokens over, each with its note."""
    keep, floor, pinned, misses = max(keep, 0), max(keep, 0) // 2, [], 0
    for (row, unit), note in notes.items():
        if misses > _MOST_MISSES:
            break
        excerpt = excerpts.get(index, row)
        fresh = bool(note) and note not in excerpt.remarks
        before = excerpt.note_tokens
        if fresh:
            excerpt.remark(note)
        excerpt.capped = False
        if unit in excerpt.elsewhere or packer.could_take(excerpt, unit, keep=keep):
            parts = excerpts.with_dependencies(excerpt, (unit,))
            # What may have withdrawn a rule must not crowd the rule out of its share.
            beside = sum(_LINE_TOKENS + sum(o.tokens[u] for u in units) for o, units in parts[1:] if not o.chosen)
            least = max(keep - beside, floor) if note == _RULE_NOTE else keep
            if packer.offer(parts, keep=least):
                pinned.append((row, unit))
                keep = least
                continue
        misses += note != _RULE_NOTE
        if not excerpt.chosen:
            excerpt.capped, excerpt.note_tokens = True, before
            del excerpt.remarks[len(excerpt.remarks) - fresh :]
    return pinned
