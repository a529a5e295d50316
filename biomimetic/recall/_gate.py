"""The gate: does anything stored bear on the question at all? Past it, scores are relative to the best."""

from __future__ import annotations

import math

import numpy as np

from biomem.recall._routes import Routes
from biomem.recall._tuning import (
    BAR_OF_ONE,
    BAR_PER_TENFOLD,
    FAINT_COSINE,
    HIGHEST_BAR,
    IMPERSONAL_BAR,
    LONG_ALLOWANCE,
    LOOKUP_BAR,
    PERSONAL_BAR,
    RELATED_TIE,
    WORD_WEIGHT,
    WORDS_ALONE_BAR,
)
from biomem.store._arrays import Array
from biomem.store._schema import Form, Mark

_OPEN_ENDED_TERMS = 3


def match(routes: Routes) -> Array:
    """How closely each candidate fits the question, on a scale that doesn't depend on the others."""
    rows, words = routes.rows, routes.words
    fit: Array = routes.near.rows[rows] + WORD_WEIGHT * np.maximum(
        words.coverage[rows] * words.known, routes.related[rows]
    )
    return fit


def strength(routes: Routes) -> float:
    """How far the best candidate clears the bar. The gate is shut below 0."""
    rows, words, query = routes.rows, routes.words, routes.query
    matched = words.coverage[rows] * words.known
    # Among few records every word is common, and one that never occurs outweighs any that does.
    by_count = int(np.bitwise_count(words.bits[rows]).max()) / max(len(words.numbers), 1)
    if len(query.vector):
        bar = min(BAR_OF_ONE + BAR_PER_TENFOLD * math.log10(words.total), _highest_bar(routes))
        if "impersonal" in query.cues and matched.max() < 0.5 and (routes.index.rows.form[rows] == Form.MESSAGE).all():
            bar = max(bar, IMPERSONAL_BAR)
        margin = float(match(routes).max()) - bar + LONG_ALLOWANCE * query.lengthiness
    else:
        covered = max(float(matched.max()), by_count - 0.4)
        margin = WORD_WEIGHT * (covered - WORDS_ALONE_BAR * min(1.0, words.total / 100) - 1e-6)
    goes_on = "resume" in query.cues and routes.project.draft >= 0
    if "resume" in query.cues and not (routes.continuing or routes.triggered or matched.max() or goes_on):
        return min(margin, -WORDS_ALONE_BAR)  # There is no thread to go on with, and no topic.
    is_named = matched.max() > 0.95 or ("own_past" in query.cues and by_count >= 0.5)
    is_named |= margin < 0 and matched.max() >= 0.5 and _is_respelt(routes)
    if routes.triggered or routes.continuing or goes_on or is_named or is_open_ended(routes):
        return max(margin, 0.0)
    return margin


def _is_respelt(routes: Routes) -> bool:
    """Whether the words were matched with another name than was written, which the question's vector lacks."""
    return not set(routes.words.numbers.tolist()) <= set(routes.index.postings.numbers(routes.query.terms).tolist())


def _highest_bar(routes: Routes) -> float:
    cues = routes.query.cues
    if "lookup" in cues and (cues & {"self", "assistant"} or routes.words.speakers or len(routes.query.terms) < 4):
        return LOOKUP_BAR
    return PERSONAL_BAR if routes.words.speakers or ("self" in cues and "impersonal" not in cues) else HIGHEST_BAR


def is_open_ended(routes: Routes) -> bool:
    """Whether it asks for the past with no topic: "What did I do yesterday?", "What do you know about me?"."""
    query, timing = routes.query, routes.timing
    if query.periods:
        dated = bool(timing.within[routes.rows].any() or timing.spoken[routes.rows].any())
        return dated and "self" in query.cues and len(query.terms) <= _OPEN_ENDED_TERMS + 2
    if "about_self" in query.cues:
        return True
    general = "self" in query.cues and ("overview" in query.cues or ("own_past" in query.cues and len(query.terms) < 2))
    return general and len(query.terms) <= _OPEN_ENDED_TERMS


def supported(routes: Routes) -> Array:
    """Which candidates something ties to the question. A small memory's other records are candidates by default."""
    rows, index = routes.rows, routes.index
    if is_open_ended(routes) and not routes.query.periods:
        return np.ones(len(rows), bool)
    cosines = routes.near.rows
    direct = (routes.words.score > 0) | (routes.linked > 0)
    is_related = routes.related > max(RELATED_TIE, routes.related.max() / 2)
    direct |= is_related & (cosines > FAINT_COSINE) if len(routes.query.vector) else is_related
    if routes.query.periods:
        direct |= (routes.timing.near > 0.4) | (routes.timing.spoken > 0)
    if len(routes.query.vector):
        direct |= cosines >= min(0.25, 0.55 * float(cosines[rows].max()))
    direct[routes.triggered] = True
    strong = np.append(direct & (routes.fused > 0.4), False)
    before, after = index.rows.before[rows], index.rows.after[rows]
    named = index.rows.name[rows] > 0
    # A reply belongs to what it answers, and a person's next message often goes on with the same thought.
    # Unnamed messages in a row are more often a list of separate facts.
    replies = (index.rows.role[before] != index.rows.role[rows]) | named | (index.rows.marks[rows] & Mark.LEANS > 0)
    asks = index.rows.role[after] != index.rows.role[rows]
    near = named & (strong[after] | strong[index.rows.before[before]] | strong[index.rows.after[after]])
    tied: Array = (
        direct[rows] | (strong[before] & replies) | near | (strong[after] & asks & (cosines[rows] > FAINT_COSINE))
    )
    # A tool's result is the answer to its call.
    tied |= (index.rows.role[rows] == index.codes.get("tool", -1)) & np.isin(before, rows[tied])
    if "impersonal" in routes.query.cues and "self" not in routes.query.cues:
        close = np.zeros(index.size + 1, bool)
        fit, only_asks = match(routes), (index.rows.marks[rows] & Mark.QUESTION > 0) & (index.rows.units[rows] == 1)
        best = fit.max(where=~only_asks | only_asks.all(), initial=0)  # A question like this one answers nothing.
        close[rows] = (fit >= min(HIGHEST_BAR, 0.7 * best)) | (index.rows.form[rows] != Form.MESSAGE)
        tied &= close[rows] | close[before]
    return tied
