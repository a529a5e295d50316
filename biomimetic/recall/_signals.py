"""The named signals that the ranker reads: some of each candidate message, some of each of its sentences."""

from __future__ import annotations

import numpy as np

from biomem.knowledge._statements import Statements
from biomem.reading._heads import area_table
from biomem.recall._model import Signals
from biomem.recall._passages import pieces_of
from biomem.recall._query import Query
from biomem.recall._routes import Routes
from biomem.recall._words import rarity
from biomem.store._arrays import Array, ranges, starts_of
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, Mark

# Past this many units, a long document offers only those nearest the question.
MAX_UNITS = 4000
# How far a run of one speaker's messages is followed each way.
_RUN = 3
_REPLY_TERMS = 200


def message_signals(routes: Routes) -> tuple[Signals, Array]:
    """A value for each candidate under each name, and each candidate's vector."""
    vectors = routes.index.vectors.take(routes.near.best_pieces(routes.rows))
    signals = {name: values[routes.rows] for name, values in routes.signals.items()}
    # What the candidates share says nothing, such as a speaker's name or the subject of a whole memory.
    centred = vectors - (centre := vectors.mean(axis=0))
    cosine = np.vecdot(centred, routes.query.vector - centre) / (np.sqrt(np.vecdot(centred, centred)) + 1e-6)
    signals["cosine"] = (cosine - cosine.mean()) / (cosine.std() + 0.02)
    return signals | _wording(routes) | _exchange(routes) | _read(routes), vectors


def _wording(routes: Routes) -> Signals:
    rows, words, index = routes.rows, routes.words, routes.index
    best_unit = np.zeros(index.size)
    np.maximum.at(best_unit, index.unit_row.values[words.units], words.unit_coverage)
    document = index.rows.form[rows] == Form.DOCUMENT
    person = (index.rows.role[rows] != index.codes.get("assistant", -1)) & ~document
    lacking = ~words.bits[rows[routes.fused[rows].argmax()]]
    return {
        "sentence_coverage": best_unit[rows],
        "phrases": np.log1p(words.phrase[rows]),
        "completes_best": words.covered(words.bits[rows] & lacking) * document,
        "short": np.log(20 / index.rows.tokens[rows].clip(2, 20)),
        "long": np.log(index.rows.tokens[rows].clip(20, 100) / 20) * person,
        "form_wanted": _has_form(index.rows.marks[rows], routes.query) & person,
    }


def _has_form(marks: Array, query: Query) -> Array:
    """Whether there is a time where the question asks when, or a number where it asks how much."""
    found: Array = marks & (Mark.TIME * ("time" in query.cues) | Mark.NUMBER * ("number" in query.cues)) > 0
    return found


def _is_other(index: MemoryIndex, rows: Array, others: Array) -> Array:
    role, name = index.rows.role, index.rows.name
    differs: Array = (others >= 0) & ((role[others] != role[rows]) | (name[others] != name[rows]))
    return differs


def _run(index: MemoryIndex, rows: Array, links: Array, lent: Array) -> tuple[Array, Array]:
    """From each row along `links`, while its speaker goes on: the best score, and the row that follows."""
    top, beyond = lent[rows], np.where(rows < 0, -1, links[rows])
    for _ in range(_RUN):
        if not (same := (beyond >= 0) & ~_is_other(index, rows, beyond)).any():
            break
        top, beyond = np.maximum(top, lent[beyond] * same), np.where(same, links[beyond], beyond)
    return top, beyond


def _exchange(routes: Routes) -> Signals:
    """People split one thought over several messages, so a speaker's run of them counts as one turn."""
    rows, index, lent = routes.rows, routes.index, np.append(routes.fused.clip(0), 0)
    (earlier, before), (later, after) = (
        _run(index, rows, links, lent) for links in (index.rows.before, index.rows.after)
    )
    is_turn = _is_other(index, rows, before) | _is_other(index, rows, after)
    asked = np.where(index.rows.marks[before] & Mark.QUESTION > 0, before, -1)
    # A reply is on the subject of the message that it answers.
    is_reply = (index.rows.role[rows] == index.codes.get("assistant", -1)) & (before >= 0)
    chain = [np.where(is_reply, before, rows)]
    for _ in range(2):
        chain.append(np.where(chain[-1] < 0, -1, index.rows.before[chain[-1]]))
    said = np.array(chain)
    usable = (said >= 0) & routes.allowed[said]
    own, *last = index.vectors.take(index.rows.first_piece[said] * usable) * usable[..., None]
    return {
        # With nobody else in between, the messages are more likely a list of separate facts.
        "turn_match": np.where(is_turn, np.maximum(earlier, later), lent[rows]),
        "answers_match": _run(index, asked, index.rows.before, lent)[0],
        # What brings a subject up says more of it than the to and fro that follows.
        "goes_on": np.vecdot(own, np.array(last)).max(axis=0) * max(routes.query.asks_anew, routes.query.broad),
    }


def _read(routes: Routes) -> Signals:
    """What the reader found in the candidates' own statements, beside what it found in the question."""
    statements, query, found = Statements.of(routes.index), routes.query, np.zeros((len(routes.rows), 3))
    stated = [(i, said.number) for i, row in enumerate(routes.rows.tolist()) for said in statements.by_row.get(row, ())]
    if stated:
        owners, numbers = np.array(stated).T
        cosines = np.vecdot(statements.vectors.take(numbers), query.meaning)
        areas = statements.areas.values[numbers] @ area_table([query.areas])[0]
        tastes = statements.table.values["taste"][numbers] * ("advice" in query.cues)
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        found[owners[starts]] = np.maximum.reduceat(np.column_stack((cosines, areas, tastes)), starts).clip(0)
    found[:, 0] = np.maximum(found[:, 0], routes.near.rows[routes.rows])
    return dict(zip(("sentence_cosine", "same_area", "taste_wanted"), found.T, strict=True))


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
    index, words = routes.index, routes.words
    owners, starts = rows.repeat(counts), starts_of(counts)
    stored = index.units.values[units]
    marks, terms = stored["marks"], stored["terms"].astype(np.int64)
    place = units - index.rows.first_unit[owners]
    coverage = words.of_units(units)
    held = index.postings.stream.values[ranges(index.unit_first_term.values[units], terms)]
    idf = rarity(index.postings.frequency.values[held].astype(np.float32), index.size) / np.log(index.size + 2)
    holder, replies = np.arange(len(units)).repeat(terms), index.rows.after[rows]
    lengths = np.where(replies < 0, 0, index.rows.terms[replies].clip(max=_REPLY_TERMS))
    replied = index.postings.stream.values[ranges(index.rows.first_term[replies], lengths)]
    echoed = np.isin(
        owners.repeat(terms).astype(np.int64) << 32 | held, rows.repeat(lengths).astype(np.int64) << 32 | replied
    )
    document = index.rows.form[owners] == Form.DOCUMENT
    assistant = index.rows.role[owners] == index.codes.get("assistant", -1)
    piece = routes.near.pieces[index.rows.first_piece[owners] + stored["piece"]]

    def has(mark: int) -> Array:
        found: Array = marks & mark > 0
        return found

    return {
        "length": np.log(np.clip(stored["tokens"], 1, 60) / 20) * ~document,
        "position": np.log1p(place),
        "position_in_document": np.log1p(place) * document,
        "opens_reply": assistant & (place == 0),
        "closes": place == index.rows.units[owners] - 1,
        "coverage": coverage,
        "coverage_share": coverage / (np.maximum.reduceat(coverage, starts).repeat(counts) + 0.05),
        "after_match": np.where(place > 0, np.roll(coverage, 1), 0),
        "piece_cosine": (piece - routes.near.rows[owners]) / routes.near.spread,
        "rarity": np.bincount(holder, idf, len(units)) / (terms + 1),
        "taken_up": np.log1p(np.bincount(holder, idf * echoed, len(units))),
        "first_person": has(Mark.FIRST_PERSON) & ~assistant,
        "has_name": has(Mark.NAME),
        "form_wanted": _has_form(marks, routes.query),
        "code": has(Mark.CODE | Mark.JSON),
        "filler": has(Mark.FILLER),
        "states": has(Mark.DIRECTIVE | Mark.CLAIM),
    }
