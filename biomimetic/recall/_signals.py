"""The named signals that the ranker reads: some of each candidate message, some of each of its sentences."""

from __future__ import annotations

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.recall._passages import pieces_of
from biomem.recall._routes import Routes
from biomem.recall._words import rarity
from biomem.store._arrays import Array, ranges, starts_of
from biomem.store._index import UNDATED
from biomem.store._schema import Form, Mark

Signals = dict[str, Array]
# Past this many units, a long document offers only those nearest the question.
MAX_UNITS = 4000


def message_signals(routes: Routes) -> tuple[Signals, Array]:
    """A value for each candidate under each name, and each candidate's vector."""
    vectors = routes.index.vectors.take(routes.near.best_pieces(routes.rows))
    signals = {**_match(routes), **_surroundings(routes), **_kind(routes), **_likeness(routes, vectors)}
    return signals, vectors


def _match(routes: Routes) -> Signals:
    rows, words, index = routes.rows, routes.words, routes.index
    cosine = routes.near.rows[rows]
    best_unit = np.zeros(index.size)
    np.maximum.at(best_unit, index.unit_row.values[words.units], words.unit_coverage)
    return {
        "cosine_z": np.minimum(routes.z[rows], 8),
        "cosine_gap": cosine - cosine.max(),
        "cosine_rank": np.log1p(np.searchsorted(np.sort(-cosine), -cosine)),
        "bm25": routes.lexical[rows],
        "coverage": words.coverage[rows],
        "sentence_coverage": best_unit[rows],
        "phrases": np.log1p(words.phrase[rows]),
        "title_named": routes.titled[rows],
        "linked": routes.linked[rows],
        "shared_words": routes.shared[rows],
        "in_period": routes.timing.within[rows],
        "near_period": routes.timing.near[rows],
        "spoke_of_period": routes.timing.spoken[rows],
    }


def _surroundings(routes: Routes) -> Signals:
    rows, words, index = routes.rows, routes.words, routes.index
    before, after = index.rows.before[rows], index.rows.after[rows]
    earlier = np.where(before < 0, -1, index.rows.before[before])
    later = np.where(after < 0, -1, index.rows.after[after])
    fused = np.append(np.maximum(routes.fused, 0), 0)
    bits = np.append(words.bits, np.uint64(0))
    asked = (before >= 0) & (index.rows.marks[before] & Mark.QUESTION > 0)
    sessions = index.rows.session[rows]
    by_session = words.by_session()
    by_session[0] = 0
    mass = np.bincount(sessions, np.exp(5 * (routes.fused[rows] - 1)))
    chat = sessions > 0
    own = words.coverage[rows]
    same_before = (
        (before >= 0)
        & (index.rows.name[before] == index.rows.name[rows])
        & (index.rows.role[before] == index.rows.role[rows])
    )
    same_after = (
        (after >= 0)
        & (index.rows.name[after] == index.rows.name[rows])
        & (index.rows.role[after] == index.rows.role[rows])
    )
    # A speaker's consecutive messages are one thought, so each counts as the reply to what came before them all.
    previous = np.where(same_before, np.maximum(fused[before], fused[earlier]), fused[before])
    following = np.where(same_after, np.maximum(fused[after], fused[later]), fused[after])
    return {
        "previous": previous,
        "previous_asked": fused[before] * asked,
        "next": following,
        "two_back": fused[earlier],
        "two_ahead": fused[later],
        "previous_adds": words.covered(bits[rows] | bits[before]) - own,
        "nearby_adds": words.covered(bits[rows] | bits[before] | bits[after] | bits[earlier] | bits[later]) - own,
        "session_best": routes.session_best[rows],
        "session_bm25": np.where(chat, by_session[sessions] / (by_session.max() or 1), routes.lexical[rows]),
        "session_mass": np.where(chat, np.sqrt(mass[sessions] / mass.sum()), 0),
        "opens_session": chat & (before < 0),
    }


def _kind(routes: Routes) -> Signals:
    rows, index, cues = routes.rows, routes.index, routes.query.cues
    marks, at = index.rows.marks[rows], index.rows.at[rows]
    assistant = index.rows.role[rows] == index.codes.get("assistant", -1)
    document = index.rows.form[rows] == Form.DOCUMENT
    person = ~assistant & ~document
    dated = at[at != UNDATED]
    first, last = (dated.min(), dated.max()) if len(dated) else (0, 0)
    recency = (
        np.where(at == UNDATED, 0, (np.maximum(at, first) - first) / (last - first)) if last > first else at * 0 + 0.5
    )
    length = np.log(np.clip(index.rows.tokens[rows], 2, 600) / 40)
    preferring = {said.row for said in Beliefs.of(index).preferences}
    preference = np.array([row in preferring for row in rows.tolist()]) if preferring else np.zeros(len(rows), bool)
    broad = routes.query.broad
    lone = len(routes.words.speakers) == 1

    def has(mark: int) -> Array:
        found: Array = marks & mark > 0
        return found

    return {
        "length": length * ~document,
        "short": np.minimum(length + 0.7, 0),
        "assistant": assistant,
        "assistant_asked_for": assistant * ("assistant" in cues),
        "assistant_overview": assistant * ("overview" in cues),
        "speaker_named": routes.named[rows] * lone,
        "first_person": has(Mark.FIRST_PERSON) & person,
        "second_person": has(Mark.SECOND_PERSON) & person,
        "past_tense": has(Mark.PAST) & person,
        "asks": has(Mark.QUESTION) & person,
        "has_name": has(Mark.NAME) & person,
        "has_time": has(Mark.TIME) & person,
        "has_number": has(Mark.NUMBER) & person,
        "has_code": has(Mark.CODE),
        "time_wanted": (has(Mark.TIME) & person) * ("time" in cues),
        "number_wanted": (has(Mark.NUMBER) & person) * ("number" in cues),
        "preference": preference,
        "preference_wanted": preference * ("past" not in cues and "self" in cues),
        "claim": has(Mark.CLAIM) & person,
        # Age counts only where the question makes it count, so that an old statement never beats a new one by it.
        "recency_broad": recency * broad,
        "recency_wanted": recency * ("latest" in cues),
        # These are the same for every candidate. They let the hidden units weigh the others by the kind of question.
        "broad_question": np.full(len(rows), broad),
        "advice_question": np.full(len(rows), "advice" in cues),
    }


def _likeness(routes: Routes, vectors: Array) -> Signals:
    """How a candidate stands to the others in meaning: like the best, like them all, or a repeat of a better one."""
    cosine = routes.near.rows[routes.rows]
    centre = vectors.mean(axis=0)
    query = routes.query.vector
    top = min(len(vectors), 12)
    weights = np.exp(4 * (routes.fused[routes.rows[:top]] - 1)).astype(np.float32)
    centred = vectors - centre
    sizes = np.sqrt(np.vecdot(centred, centred)) + np.float32(1e-6)
    among = np.vecdot(centred[:, None], centred[:top]) / sizes[:, None] / sizes[:top]
    np.fill_diagonal(among, 0)
    distinct = np.vecdot(centred, query - centre) / sizes
    return {
        "cosine_distinct": (distinct - distinct.mean()) / (distinct.std() + 0.02),
        "like_the_best": among @ weights / weights.sum(),
        "like_a_better": np.tril(among, -1).max(axis=1),
        "like_an_earlier": (among * (routes.rows[:top] < routes.rows[:, None])).max(axis=1) * routes.query.broad,
        "overview_cosine": (cosine - cosine.max()) * ("overview" in routes.query.cues),
    }


def units_of(routes: Routes, rows: Array, passages: Array) -> tuple[Array, Array]:
    """The units that these rows offer, or where it isn't -1 one passage of each, and how many each has among them."""
    index, table = routes.index, pieces_of(routes.index)[passages]
    counts = np.where(passages < 0, index.rows.units[rows], table["units"])
    units = ranges(np.where(passages < 0, index.rows.first_unit[rows], table["first_unit"]), counts)
    if len(units) <= MAX_UNITS:
        return units, counts
    owners = np.arange(len(rows)).repeat(counts)
    pieces = index.rows.first_piece[rows][owners] + index.units.values["piece"][units]
    merit = routes.near.pieces[pieces] + routes.words.of_units(units)
    order = np.lexsort((-merit, owners))
    each = max(24, MAX_UNITS // int(np.count_nonzero(counts > 24) or 1))
    kept = np.sort(order[np.arange(len(units)) - starts_of(counts)[owners] < each])
    return units[kept], np.minimum(counts, each)


def unit_signals(routes: Routes, rows: Array, units: Array, counts: Array) -> Signals:
    """A value for each unit under each name. They are compared only within one message."""
    index, words, cues = routes.index, routes.words, routes.query.cues
    owners, starts = rows.repeat(counts), starts_of(counts)
    stored = index.units.values[units]
    marks, terms = stored["marks"], stored["terms"].astype(np.int64)
    place = units - index.rows.first_unit[owners]
    coverage = words.of_units(units)
    held = index.postings.stream.values[ranges(index.unit_first_term.values[units], terms)]
    idf = rarity(index.postings.frequency.values[held].astype(np.float32), index.size) / np.log(index.size + 2)
    information = np.bincount(np.arange(len(units)).repeat(terms), idf, len(units))
    document = index.rows.form[owners] == Form.DOCUMENT
    assistant = index.rows.role[owners] == index.codes.get("assistant", -1)
    piece = routes.near.pieces[index.rows.first_piece[owners] + stored["piece"]]

    def has(mark: int) -> Array:
        found: Array = marks & mark > 0
        return found

    return {
        "length": np.log(np.clip(stored["tokens"], 1, 60)),
        "position": np.log1p(place),
        "opens_document": document & (place == 0),
        "opens_reply": assistant & (place == 0),
        "closes": place == index.rows.units[owners] - 1,
        "coverage": coverage,
        "coverage_share": coverage / (np.maximum.reduceat(coverage, starts).repeat(counts) + 0.05),
        "after_match": np.where(place > 0, np.roll(coverage, 1), 0),
        "piece_cosine": (piece - routes.near.rows[owners]) / routes.near.spread,
        "information": np.log1p(information),
        "rarity": information / (terms + 1),
        "first_person": has(Mark.FIRST_PERSON) & ~assistant,
        "second_person": has(Mark.SECOND_PERSON) & ~assistant,
        "question": has(Mark.QUESTION),
        "past_tense": has(Mark.PAST),
        "has_name": has(Mark.NAME),
        "has_number": has(Mark.NUMBER),
        "has_time": has(Mark.TIME),
        "time_wanted": has(Mark.TIME) * ("time" in cues),
        "number_wanted": has(Mark.NUMBER) * bool(cues & {"number", "time"}),
        "list_item": has(Mark.ITEM),
        "heading": has(Mark.HEADING),
        "code": has(Mark.CODE | Mark.JSON),
        "filler": has(Mark.FILLER),
        "states": has(Mark.DIRECTIVE | Mark.CLAIM),
    }
