"""Act on "forget what I told you about…": hide what it names, the request itself, and the replies to both."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from biomem.knowledge._statements import Statements, earlier_rows, metadata_of, opens
from biomem.reading._claims import Claim, asking_terms
from biomem.reading._features import seen
from biomem.reading._forgetting import Forget, forget_request
from biomem.reading._parts import FIRST_PERSON
from biomem.store._arrays import Array, best
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, Mark, State
from biomem.store._view import View
from biomem.text._terms import terms_of
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft, new_id
from biomem.write._hiding import Marks, all_units, put_aside, reach_of, widened

# Cosines of the reader's vectors. "My address" shares no word with "I live at 12 Elm Street".
_MEANT, _MEANT_BESIDE = 0.22, 0.35
# Where some sentences have the subject's words: how far below the best they may be, and what any other needs.
_AMONG_WORDED, _BESIDE_WORDED = 0.2, 0.55
# A sentence goes with a hidden one if it is this like it: in the same message, or with a word in common in a
# reply, or in another of the user's messages.
_BESIDE, _REPEATED, _SAID_AGAIN = 0.42, 0.45, 0.66
_NEAREST, _MOST_COMPARED = 30, 400
AFTER_GAP = "unstored"
"""The parent of a message that follows one that wasn't stored. Its "that" is not the record before it."""


class _Sentence(NamedTuple):
    key: tuple[int, int]
    """Its record's `seq`, and its unit."""
    text: str
    terms: frozenset[int]
    asked_by: frozenset[int]
    """The terms that name the facts in it."""
    is_own: bool
    """The one who asks said it, or it is in a note."""


def obey(view: View) -> None:
    """Deal with its own space's pending messages. One stays pending until that is done, so a crash loses nothing."""
    for seq in view.read(lambda index: sorted(index.rows.seq[list(index.pending)].tolist())):
        _settle(reach_of(view), seq)

        def done(index: MemoryIndex, seq: int = seq) -> Change:
            waits = index.by_seq[seq] in index.pending
            return Change(also=(lambda transaction: transaction.mark([seq], pending=None)) if waits else None)

        commit(view, done)


def _settle(view: View, seq: int) -> None:
    def load(index: MemoryIndex) -> tuple[Draft, Draft | None] | None:
        if (row := index.by_seq[seq]) not in index.pending or not index.rows.live[row]:
            return None
        asked = next((r for r in chain([row], earlier_rows(index, row)) if _is_users(index, r)), row)
        own, request = map(Draft.of, index.contents([row, asked]))
        is_borrowed = row in Statements.of(index).borrowed or opens(index, row) in ("play", "persona")
        return None if is_borrowed else (own, request if asked != row else None)

    if (found := view.read_seen(load)) is None:
        return
    draft, answered = found
    if answered is None:
        request, by = forget_request(draft.text, view.engine.encoder()), new_id()
        keys = _targets(view, seq, request) if request else []
    elif answered.hidden:
        words = frozenset(terms_of(answered.hidden.text)).difference(terms_of(answered.text))
        by = answered.hidden.by
        said = view.read_seen(lambda index: list(_sentences(index, [index.by_seq[seq]], -1)))
        keys = [s.key for s in said if not answered.text or s.terms & words]
    else:
        return
    if keys:
        put_aside(view, view.read_seen(lambda index: widened(index, _with_replies(index, keys))), by)


def _is_users(index: MemoryIndex, row: int) -> bool:
    return bool(index.strings[index.rows.role[row]] == "user")


def _with_replies(index: MemoryIndex, keys: Sequence[tuple[int, int]]) -> Marks:
    """By row. What answered a message that is wholly hidden is about the same thing."""
    rows: Marks = defaultdict(set)
    for seq, unit in keys:
        rows[index.by_seq[seq]].add(unit)
    for row, units in list(rows.items()):
        if _is_users(index, row) and units == all_units(index, row):
            while (row := index.rows.after.item(row)) >= 0 and not _is_users(index, row):
                rows[row] = all_units(index, row)
    return rows


def _earlier(index: MemoryIndex, seq: int) -> Array:
    """What a request may hide: no document, and no other person's message. A branch may be taken up again."""
    stored = (index.rows.state < State.FORGOTTEN) & (index.rows.units > 0) & (index.rows.form != Form.DOCUMENT)
    name = index.rows.name[index.by_seq[seq]]
    others = (index.rows.name > 0) & (index.rows.name != name) & (index.rows.role == index.rows.role[index.by_seq[seq]])
    mask: Array = stored & ~others & (index.rows.seq <= seq)
    return mask


def _is_own(index: MemoryIndex, row: int, asking: int) -> bool:
    if index.rows.form[row] != Form.MESSAGE:
        return bool(index.rows.name[row] in (0, index.rows.name[asking]))
    is_agents = metadata_of(index, row).get("origin") == "agent"
    return _is_users(index, row) and index.rows.name[row] == index.rows.name[asking] and not is_agents


def _sentences(index: MemoryIndex, rows: Sequence[int], asking: int) -> Iterator[_Sentence]:
    for row, content in zip(rows, index.contents(rows), strict=True):
        is_own = asking >= 0 and _is_own(index, row, asking)
        claims = list(map(Claim._make, index.findings.get(row, {}).get("facts", ())))
        for unit, span in enumerate(index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]]):
            text = content.text[span["start"] : span["end"]]
            stated = (asking_terms(claim.predicate) for claim in claims if claim.unit == unit and not claim.subject)
            yield _Sentence((content.seq, unit), text, frozenset(terms_of(text)), frozenset(chain(*stated)), is_own)


def _targets(view: View, seq: int, request: Forget) -> list[tuple[int, int]]:
    """The sentences to hide, with those of the request."""

    def whole(index: MemoryIndex) -> list[tuple[int, int]]:
        asking = index.by_seq[seq]
        if index.parents[asking] == AFTER_GAP and not request.everything:
            return []
        among = np.flatnonzero(_earlier(index, seq)).tolist() if request.everything else earlier_rows(index, asking)
        rows = islice((row for row in among if _is_own(index, row, asking)), None if request.everything else 1)
        return [(index.rows.seq.item(row), unit) for row in rows for unit in all_units(index, row)]

    found = [key for subject in request.subjects for key in _named(view, seq, subject)]
    found = found or [key for subject in request.beside for key in _named(view, seq, subject, is_beside=True)]
    if not request.subjects and (request.everything or not found):
        found = view.read_seen(whole)
    # "Forget that I have debts" tells of them, even if nothing else did.
    return [*found, *((seq, unit) for unit in request.units)]


def _openings(text: str) -> set[str]:
    """The stemmer doesn't join "diagnosis" and "diagnosed"."""
    return set(re.findall(r"\b\w{6}", text.lower()))


def _vectors(view: View, texts: Sequence[str]) -> Array:
    return np.array([own.vector() for own in seen(texts, view.engine.encoder())], np.float32)


def _holding(index: MemoryIndex, terms: frozenset[int], least: int, among: Array) -> list[int]:
    """The rows that have at least so many of the terms, those with the most first."""
    which, places = index.postings.find(index.postings.numbers(list(terms)))
    pairs = np.unique(np.stack([index.unit_row.values[index.postings.unit.values[places]], which]), axis=1)
    counts = np.bincount(pairs[0], minlength=index.size) * among
    rows: list[int] = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= max(least, 1))].tolist()
    return rows


def _named(view: View, seq: int, subject: str, *, is_beside: bool = False) -> list[tuple[int, int]]:
    """First the user's own sentences that the subject names, and then any that say the same thing."""
    terms, [vector] = frozenset(terms_of(subject)), _vectors(view, [subject])
    least, stored = len(terms) - len(terms) // 3, view.engine.embed(subject)

    def candidates(index: MemoryIndex) -> list[_Sentence]:
        asking, among = index.by_seq[seq], _earlier(index, seq)
        among[asking] = False
        said = [each for each in Statements.of(index).said if among[each.row]]
        rows = [said[i].row for i in best(np.array([each.vector @ vector for each in said]), _NEAREST).tolist()]
        if len(stored) and len(index.vectors):
            pieces = np.flatnonzero((among & (index.rows.role == index.rows.role[asking]))[index.piece_row.values])
            rows += index.piece_row.values[pieces[best(index.vectors.take(pieces) @ stored, _NEAREST)]].tolist()
        return list(_sentences(index, list(dict.fromkeys([*rows, *_holding(index, terms, least, among)])), asking))

    sentences = view.read_seen(candidates)
    openings = _openings(subject)
    shared = ((s, max(len((s.terms | s.asked_by) & terms), len(_openings(s.text) & openings))) for s in sentences)
    worded = {s for s, count in shared if count >= max(least, 1)}
    if not (own := sorted((s for s in sentences if s.is_own), key=lambda s: s not in worded)[:_MOST_COMPARED]):
        return []
    cosines = dict(zip(own, (_vectors(view, [s.text for s in own]) @ vector).tolist(), strict=True))
    # "My job" is not the cron job, but a name is the same one in any sentence.
    is_vague, top = len(terms) == 1 and bool(FIRST_PERSON.search(subject)), max(cosines.values())
    seeds = [
        s for s in own if s in worded and (not is_vague or terms & s.asked_by or cosines[s] >= top - _AMONG_WORDED)
    ]
    bar = _BESIDE_WORDED if seeds else max(min(top, _BESIDE_WORDED), _MEANT_BESIDE if is_beside else _MEANT)
    seeds += [s for s in own if cosines[s] >= max(bar, top - _AMONG_WORDED) and s not in seeds]
    others = [s.key for s in worded if not s.is_own and not is_vague and not is_beside]
    return [*others, *_spread(view, seq, seeds)] if seeds else []


def _spread(view: View, seq: int, seeds: list[_Sentence]) -> list[tuple[int, int]]:
    """The seeds, with the sentences that go on from them, and those of any speaker that repeat them."""
    words, homes = frozenset[int]().union(*(s.terms for s in seeds)), {s.key[0] for s in seeds}

    def candidates(index: MemoryIndex) -> tuple[list[_Sentence], set[tuple[int, int]]]:
        rows = [index.by_seq[home] for home in homes]
        others = _holding(index, words, 1, _earlier(index, seq))[:_MOST_COMPARED]
        found = _sentences(index, list(dict.fromkeys([*rows, *others])), index.by_seq[seq])
        leaning = {
            (index.rows.seq.item(row), unit)
            for row in rows
            for unit in all_units(index, row)
            if index.units.values["marks"][index.rows.first_unit[row] + unit] & (Mark.LEANS | Mark.FILLER)
        }
        return [s for s in found if s.key[0] in homes or s.terms & words], leaning

    sentences, leaning = view.read_seen(candidates)
    sentences = sorted(sentences, key=lambda s: (s.key[0] not in homes, -len(s.terms & words)))[:_MOST_COMPARED]
    cosines = (
        _vectors(view, [s.text for s in sentences]) @ _vectors(view, [s.text for s in seeds[:_MOST_COMPARED]]).T
    ).max(axis=1)
    hidden = {s.key for s in seeds}
    for sentence, cosine in sorted(zip(sentences, cosines.tolist(), strict=True), key=lambda each: each[0].key):
        home, unit = sentence.key
        follows = sentence.key in leaning and (home, unit - 1) in hidden
        if follows or cosine >= (
            _BESIDE if home in homes or home == seq else _SAID_AGAIN if sentence.is_own else _REPEATED
        ):
            hidden.add(sentence.key)
    return list(hidden)
