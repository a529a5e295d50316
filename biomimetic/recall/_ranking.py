"""Rank one index for a question: how likely each message is to be needed, and which of its sentences."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.recall import _gate, _literals, _model
from biomem.recall._feedback import Leaning
from biomem.recall._model import Signals
from biomem.recall._names import Names
from biomem.recall._passages import candidates
from biomem.recall._routes import Routes
from biomem.recall._signals import message_signals, unit_signals, units_of
from biomem.recall._tuning import (
    BESIDE_TOPIC,
    DERIVED_KEEPS,
    DRAFT_KEEPS,
    ECHO_KEEPS,
    FACT_LOGITS,
    FAINT_MATCH,
    SUPERSEDED_KEEPS,
    TOPIC_MATCH,
)
from biomem.store._arrays import Array, ranges, starts_of
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranking:
    """Candidates, best first. Each array has a value for each, but those that begin with `unit`."""

    path: str
    strength: float
    """The gate is open from 0."""
    rows: Array
    """A document is here once for each of its passages that is a candidate."""
    pieces: Array
    """Which passage, or -1 for a whole record."""
    chance: Array
    """Its share of the likelihood of being needed."""
    supported: Array
    leads: Array
    """Whether it is the best of the few that hold a literal of the question, such as an id."""
    match: Array
    relevance: Array
    surprise: Array
    vectors: Array
    signals: Signals
    draft: int = -1
    """The row of the draft that the request goes on with, if any."""
    named: list[int]
    """The rows that the question names, by their title or a trigger."""
    units: Array
    unit_owner: Array
    unit_share: Array
    """Its share of the likelihood of being the sentence that its message is needed for."""
    unit_coverage: Array


def rank(routes: Routes, *, detailed: int, leaning: Leaning | None = None) -> Ranking:
    """Only the best `detailed` candidates have their units scored."""
    index = routes.index
    signals, vectors = message_signals(routes)
    logits = _model.logits("message", signals)
    signals["fact"] = _answering_facts(routes)
    logits = logits + FACT_LOGITS * signals["fact"] + (leaning.apply(routes.rows, signals) if leaning else 0.0)
    chance = np.exp(logits - logits.max()).astype(np.float64)
    chance[index.rows.form[routes.rows] == Form.DERIVED] *= DERIVED_KEEPS
    match = _gate.match(routes)
    supported, surprise = _gate.supported(routes), index.rows.surprise[routes.rows]
    place = {row: i for i, row in enumerate(routes.rows.tolist())}
    topicless = "topicless" in routes.query.cues
    if routes.continuing and (topicless or "resume" in routes.query.cues):  # Beside those rows, it takes a match.
        supported &= match >= (TOPIC_MATCH if topicless else FAINT_MATCH)
    if supported.any():
        chance /= chance[supported].max()
    for row in routes.continuing.keys() & place.keys():
        i = place[row]
        chance[i], supported[i] = (
            max(chance[i] * supported[i], routes.continuing[row] * (1 if topicless else BESIDE_TOPIC)),
            True,
        )
    chance[[place[row] for row in routes.echoes.tolist() if row in place]] *= ECHO_KEEPS
    chance[[place[row] for row in routes.triggered if row in place]] = 1
    _prefer_current(routes, place, chance, supported, surprise)
    draft = _prefer_latest_draft(routes, place, chance, supported, match)
    leads, strength = np.zeros(len(chance), bool), _gate.strength(routes)
    for holding in _literals.holders(routes, gate_open=strength >= 0):
        leads[np.argmax(chance * holding)] |= holding.any()
    supported |= leads
    found = candidates(routes, chance / (chance.sum(where=supported) or 1), detailed, signals.get("feedback"))
    # Of a document that holds a literal, only the best passage leads.
    leading = leads[found.owner] & np.isin(np.arange(len(found.owner)), np.unique(found.owner, return_index=True)[1])
    places = np.lexsort((index.rows.seq[routes.rows[found.owner]], -found.chance, ~supported[found.owner], ~leading))
    order, pieces = found.owner[places], found.piece[places]
    rows = routes.rows[order]
    relevance = routes.near.rows[rows] if len(routes.query.vector) else routes.lexical[rows]
    units, counts = units_of(routes, rows[:detailed], pieces[:detailed])
    of_units = unit_signals(routes, rows[:detailed], units, counts)
    unit_logits, starts = _model.logits("sentence", of_units), starts_of(counts)
    odds = np.exp(unit_logits - np.maximum.reduceat(unit_logits, starts).repeat(counts))
    return Ranking(
        path=routes.near.path,
        strength=strength,
        rows=rows,
        pieces=pieces,
        chance=found.chance[places],
        supported=supported[order],
        leads=leading[places],
        match=match[order],
        relevance=np.clip(np.where(pieces < 0, relevance, relevance.max(where=pieces >= 0, initial=0)), 0, 1),
        surprise=np.where(pieces < 0, surprise[order], 1),
        vectors=vectors[order[:detailed]],
        signals={name: values[order] for name, values in signals.items()},
        draft=draft,
        named=[*routes.triggered, *rows[routes.titled[rows] > 0.5].tolist()],
        units=units,
        unit_owner=np.arange(len(counts)).repeat(counts),
        unit_share=odds / np.add.reduceat(odds, starts).repeat(counts),
        unit_coverage=of_units["coverage"],
    )


def _answering_facts(routes: Routes) -> Array:
    """Which candidates state the very fact about the user that is asked for, or any if no topic is named."""
    rows, words, query = routes.rows, routes.words, routes.query
    if "self" not in query.cues or "advice" in query.cues:
        return np.zeros(len(rows))
    if _gate.is_open_ended(routes) and not query.periods and "about_self" in query.cues:
        stating = {row for row, _ in Names.of(routes.index).about_speaker}
        return np.array([2.0 * (row in stating) for row in rows.tolist()])
    answering: Array = words.fact[rows] * (words.coverage[rows] * words.known > 0.9)
    return answering


def by_time(index: MemoryIndex, allowed: Array, count: int) -> Ranking:
    """For an empty query: the newest first."""
    rows = index.newest(allowed, count)
    counts, ones = index.rows.units[rows], np.ones(len(rows))
    units, owner = ranges(index.rows.first_unit[rows], counts), np.arange(len(rows)).repeat(counts)
    return Ranking(
        path="by time",
        strength=0.0,
        rows=rows,
        pieces=np.full(len(rows), -1),
        chance=1 / np.arange(4, len(rows) + 4),
        supported=ones > 0,
        leads=ones < 0,
        match=ones,
        relevance=ones,
        surprise=ones,
        vectors=index.vectors.take(index.rows.first_piece[rows]),
        signals={},
        named=[],
        units=units,
        unit_owner=owner,
        unit_share=1 / counts[owner],
        unit_coverage=np.zeros(len(units)),
    )


def _prefer_current(routes: Routes, place: dict[int, int], chance: Array, supported: Array, surprise: Array) -> None:
    """What holds now leads what it replaced, and is fully surprising however alike the two are."""
    original, first_unit = chance.copy(), routes.index.rows.first_unit
    successors = Beliefs.of(routes.index).successors_by_row
    for old, unit in sorted((row, own) for row in successors.keys() & place.keys() for own in successors[row]):
        if (new := successors[old][unit][0]) not in place:
            continue
        i, k = place[old], place[new]
        surprise[k] = 1
        # A long message may be needed for another of its sentences.
        about_it = routes.index.rows.units[old] <= 2 or routes.words.of_units(np.array([first_unit[old] + unit]))[0] > 0
        if supported[i] and about_it:
            chance[k], supported[k] = max(chance[k], original[i]), True
            chance[i] = original[i] * (0.9 if "past" in routes.query.cues else SUPERSEDED_KEEPS)


def _prefer_latest_draft(routes: Routes, place: dict[int, int], chance: Array, supported: Array, match: Array) -> int:
    """A draft stands for its earlier versions. If the request goes on with it, it leads, and this returns its row."""
    project, cues = routes.project, routes.query.cues
    if project.draft not in place:
        return -1
    i, earlier = place[project.draft], [place[row] for row in project.earlier if row in place]
    chance[i], supported[i] = chance[[i, *earlier]].max(), supported[[i, *earlier]].any()
    if match[i] >= TOPIC_MATCH:  # What the user asked for outranks the reply, but the reply has the content.
        chance[i] = max(chance[i], DRAFT_KEEPS * chance.max(where=supported, initial=0))
    if "resume" not in cues and not (project.earlier and ("past" not in cues or "latest" in cues)):
        return -1
    if "resume" in cues and not routes.continuing:  # Of other threads, only a close match counts.
        sessions = routes.index.rows.session
        supported &= (sessions[routes.rows] == sessions[project.draft]) | (match >= TOPIC_MATCH)
    since = [place[row] for row in project.since if row in place and routes.index.rows.terms[row] > 1]
    chance[since], chance[i] = np.maximum(chance[since], BESIDE_TOPIC), chance.max(where=supported, initial=1)
    supported[[i, *since]], supported[earlier] = True, project.looks_back and "latest" not in cues
    chance[earlier] = np.maximum(chance[earlier], BESIDE_TOPIC * chance[i])
    return project.draft
