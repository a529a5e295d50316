"""Act on "forget what I told you about…": hide what it names, the request itself, and the replies to both."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from biomem.knowledge._statements import Statements, metadata_of
from biomem.reading._features import seen
from biomem.reading._forgetting import Forget, forget_requests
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
_MEANT, _SURELY_MEANT, _NEAR_THE_BEST = 0.3, 0.42, 0.08
# A sentence goes with a hidden one if it is this like it: in the same message, or with a word in common elsewhere.
_BESIDE, _ELSEWHERE = 0.3, 0.5
_NEAREST, _MOST_COMPARED, _SHORT_UNITS = 30, 400, 6
_SEVERAL = re.compile(r",? (?:and|or) (?=(?:my|our|that|where)\b)|(?<=^my \w{4}) and ", re.IGNORECASE)
_VAGUE = frozenset(terms_of("thing stuff situation detail info information issue problem fact whole got ever"))


class _Sentence(NamedTuple):
    key: tuple[int, int]
    """Its record's `seq`, and its unit."""
    text: str
    terms: frozenset[int]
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
        asked = next((r for r in (row, *_before(index, row)) if _is_users(index, r)), row)
        own, request = map(Draft.of, index.contents([row, asked]))
        return None if row in Statements.of(index).borrowed else (own, request if asked != row else None)

    if (found := view.read_seen(load)) is None:
        return
    draft, answered = found
    if answered is None:
        requests, by = forget_requests(draft.text), new_id()
        marks = _merged([_targets(view, seq, request) for request in requests])
    elif answered.hidden:
        words = frozenset(terms_of(answered.hidden.text)).difference(terms_of(answered.text))
        by = answered.hidden.by
        said = view.read_seen(lambda index: list(_sentences(index, [index.by_seq[seq]], -1)))
        marks = _merged([[s.key for s in said if not answered.text or s.terms & words]])
    else:
        return
    if marks:
        put_aside(view, view.read_seen(lambda index: widened(index, _with_replies(index, marks))), by)


def _merged(found: Sequence[Sequence[tuple[int, int]]]) -> dict[int, set[int]]:
    marks = defaultdict(set)
    for seq, unit in (key for keys in found for key in keys):
        marks[seq].add(unit)
    return marks


def _is_users(index: MemoryIndex, row: int) -> bool:
    return bool(index.strings[index.rows.role[row]] == "user")


def _before(index: MemoryIndex, row: int) -> Iterator[int]:
    while (row := index.rows.before.item(row)) >= 0:
        yield row


def _with_replies(index: MemoryIndex, marks: dict[int, set[int]]) -> Marks:
    """By row. What answered a message that is wholly hidden is about the same thing."""
    rows = {index.by_seq[seq]: units for seq, units in marks.items()}
    for row, units in list(rows.items()):
        if _is_users(index, row) and units == all_units(index, row):
            while (row := index.rows.after.item(row)) >= 0 and not _is_users(index, row):
                rows[row] = all_units(index, row)
    return rows


def _earlier(index: MemoryIndex, seq: int) -> Array:
    """A document is the application's, so a chat can't hide it. A branch that was left may be taken up again."""
    stored = (index.rows.state < State.FORGOTTEN) & (index.rows.units > 0) & (index.rows.form != Form.DOCUMENT)
    mask: Array = stored & (index.rows.seq <= seq)
    return mask


def _is_own(index: MemoryIndex, row: int, asking: int) -> bool:
    if index.rows.form[row] != Form.MESSAGE:
        return bool(index.rows.name[row] in (0, index.rows.name[asking]))
    is_agents = metadata_of(index, row).get("origin") == "agent"
    return _is_users(index, row) and index.rows.name[row] == index.rows.name[asking] and not is_agents


def _sentences(index: MemoryIndex, rows: Sequence[int], asking: int) -> Iterator[_Sentence]:
    for row, content in zip(rows, index.contents(rows), strict=True):
        is_own = asking >= 0 and _is_own(index, row, asking)
        for unit, span in enumerate(index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]]):
            text = content.text[span["start"] : span["end"]]
            yield _Sentence((content.seq, unit), text, frozenset(terms_of(text)), is_own)


def _targets(view: View, seq: int, request: Forget) -> list[tuple[int, int]]:
    """The sentences to hide, with that of the request. None, if it was probably no request."""

    def whole(index: MemoryIndex) -> list[tuple[int, int]]:
        asking = index.by_seq[seq]
        among = np.flatnonzero(_earlier(index, seq)).tolist() if request.subject else _before(index, asking)
        own = (row for row in among if _is_own(index, row, asking))
        rows = own if request.subject else islice(own, 1)
        return [(index.rows.seq.item(row), unit) for row in rows for unit in all_units(index, row)]

    if request.subject in ("", "me"):
        found = view.read_seen(whole)
    else:
        found = [key for subject in _SEVERAL.split(request.subject) for key in _named(view, seq, subject, request.sure)]
    return [*found, (seq, request.unit)] if found or request.sure else []


def _vectors(view: View, texts: Sequence[str]) -> Array:
    return np.array([own.vector() for own in seen(texts, view.engine.encoder())], np.float32)


def _holding(index: MemoryIndex, terms: frozenset[int], least: int, among: Array) -> list[int]:
    """The rows that have at least so many of the terms, those with the most first."""
    which, places = index.postings.find(index.postings.numbers(list(terms)))
    pairs = np.unique(np.stack([index.unit_row.values[index.postings.unit.values[places]], which]), axis=1)
    counts = np.bincount(pairs[0], minlength=index.size) * among
    rows: list[int] = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= max(least, 1))].tolist()
    return rows


def _named(view: View, seq: int, subject: str, sure: bool) -> list[tuple[int, int]]:
    """First the user's own sentences that the subject names, and then any that say the same thing."""
    terms, [vector] = frozenset(terms_of(subject)) - _VAGUE, _vectors(view, [subject])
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
    # "My job" is not the cron job, but a name is the same one in any sentence.
    is_personal = bool(FIRST_PERSON.search(subject))
    worded = [s for s in sentences if terms and len(s.terms & terms) >= least]
    seeds = [s for s in worded if s.is_own and (not is_personal or len(terms) > 1 or FIRST_PERSON.search(s.text))]
    own = [s for s in sentences if s.is_own and (not is_personal or FIRST_PERSON.search(s.text))][:_MOST_COMPARED]
    if own:
        cosines = _vectors(view, [s.text for s in own]) @ vector
        bar = max(cosines.max() - _NEAR_THE_BEST, _MEANT if sure and not seeds else _SURELY_MEANT)
        seeds += [s for s, cosine in zip(own, cosines.tolist(), strict=True) if cosine >= bar and s not in seeds]
    if not seeds:
        return []
    named = [s.key for s in worded if not s.is_own and (not is_personal or len(terms) > 1)]
    return [*named, *_spread(view, seq, seeds)]


def _spread(view: View, seq: int, seeds: list[_Sentence]) -> list[tuple[int, int]]:
    """The seeds, with the sentences that go on from them, and those of any speaker that repeat them."""
    words, homes = frozenset[int]().union(*(s.terms for s in seeds)), {s.key[0] for s in seeds}

    def candidates(index: MemoryIndex) -> tuple[list[_Sentence], set[tuple[int, int]]]:
        rows = [index.by_seq[home] for home in homes]
        others = _holding(index, words, 1, _earlier(index, seq))[:_MOST_COMPARED]
        found = _sentences(index, list(dict.fromkeys([*rows, *others])), -1)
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
        if follows or cosine >= (_BESIDE if home in homes else _ELSEWHERE):
            hidden.add(sentence.key)
    return list(hidden)
