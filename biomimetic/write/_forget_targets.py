"""Find the stored sentences that a request to forget names. In doubt, it names nothing."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from biomem.knowledge._statements import Statements, metadata_of
from biomem.reading._claims import Claim, asking_terms
from biomem.reading._features import seen
from biomem.reading._heads import Chances, classify
from biomem.reading._kinds import RULES
from biomem.reading._parts import FIRST_PERSON
from biomem.store._arrays import Array, best
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, Mark, State
from biomem.store._view import View
from biomem.text._cuts import CUT
from biomem.text._terms import terms_of
from biomem.text._units import split_units
from biomem.write._drafts import Draft
from biomem.write._hiding import Marks

# Cosines of the reader's vectors, for a sentence that lacks the subject's words. The best one needs the first, or the
# second if it is costly to lose or names itself as something else. Any other needs the third.
_MEANT, _LIKELY_MEANT, _SURELY_MEANT, _NEAR_THE_BEST = 0.3, 0.47, 0.58, 0.2
# A sentence goes with a hidden one if it is this like it: in the same message, or with a word in common in a reply, or
# in another of the user's messages.
_BESIDE, _REPEATED, _SAID_AGAIN = 0.42, 0.45, 0.66
_NEAREST, _MOST_COMPARED, _MOST_READ = 30, 400, 5000
_NAMES_ITSELF = re.compile(r"(?i)(?:my|our|the) (?:[\w'-]+ ){1,3}(?:is|are)\b")
_NEXT_CLAUSE = re.compile(r"(?i),? (?:and|but|also) (?=(?:i|im|my|we|our)\b)")


class _Sentence(NamedTuple):
    key: tuple[int, int]
    """Its record's `seq`, and its unit."""
    text: str
    terms: frozenset[int]
    asked_by: frozenset[int] = frozenset()
    """The terms that name the facts in it."""
    is_own: bool = False
    is_costly: bool = False
    """It states a need or a rule."""
    leans: bool = False
    area: str = ""
    """The part of life that such a one is about."""


def is_users(index: MemoryIndex, row: int) -> bool:
    return bool(index.strings[index.rows.role[row]] == "user")


def is_own(index: MemoryIndex, row: int, asking: int) -> bool:
    """Whether the one who asks said it, or it is a note."""
    if index.rows.form[row] != Form.MESSAGE:
        return bool(index.rows.name[row] in (0, index.rows.name[asking]))
    is_agents = metadata_of(index, row).get("origin") == "agent"
    return is_users(index, row) and index.rows.name[row] == index.rows.name[asking] and not is_agents


def hideable(index: MemoryIndex, asking: int) -> Array:
    """No document, no other person's message, and nothing later. A branch that was left may be taken up again."""
    rows = index.rows
    others = (rows.name > 0) & (rows.name != rows.name[asking]) & (rows.role == rows.role[asking])
    mask: Array = (rows.state < State.FORGOTTEN) & (rows.form != Form.DOCUMENT) & (rows.seq <= rows.seq[asking])
    mask &= ~others
    return mask


class Targets:
    """For the message with this `seq`. The model runs between reads, with no lock held."""

    def __init__(self, view: View, seq: int) -> None:
        self._view, self._seq = view, seq

    def named(self, subject: str, *, only_older: bool = False, is_beside: bool = False) -> Marks:
        """First the user's own sentences that the subject names, and then any that say the same thing."""
        [read] = seen([subject], self._view.engine.encoder())
        terms, vector, area = terms_of(subject), read.vector(), _area(classify("area", read))
        sentences, hidden = self._candidates(subject, vector)
        worded = {sentence for sentence in sentences if _has_words(sentence, subject)}
        if not (own := sorted((s for s in sentences if s.is_own), key=lambda s: s not in worded)[:_MOST_COMPARED]):
            return {}
        cosines = dict(zip([*own, *hidden], self._vectors([s.text for s in (*own, *hidden)]) @ vector, strict=True))
        # "My job" is not the cron job, but a name is the same one in any sentence.
        is_vague, top = len(terms) == 1 and bool(FIRST_PERSON.search(subject)), max(cosines.values())
        near = {s for s in own if cosines[s] >= top - _NEAR_THE_BEST}
        seeds = [s for s in own if s in worded and (not is_vague or s in near or s.asked_by.intersection(terms))]
        # What is hidden already may be the very thing that is asked for again.
        is_known = bool(seeds) or any(_has_words(s, subject) or cosines[s] == top for s in hidden)
        others = [s for s in own if s in near and s not in seeds]
        seeds += [
            s for s in others if cosines[s] >= _bar(s, subject, area, top, is_known=is_known, is_beside=is_beside)
        ]
        newest = max((s.key[0] for s in seeds), default=0)
        if only_older and (older := [s for s in seeds if s.key[0] < newest]):
            return dict.fromkeys((s.key for s in older), "")
        quoting = [s.key for s in worded if not s.is_own and not is_vague and not is_beside]
        found = dict.fromkeys([*quoting, *self._spread(seeds)], "") if seeds else {}
        return found | {seed.key: self._other_clauses(seed.text, vector) for seed in seeds if seed.is_costly}

    def repeating(self, told: str, left: str) -> Marks:
        """The message's own sentences that repeat what was hidden of `told`."""
        seeds = _hidden_sentences(told, left)
        words = frozenset[int]().union(*(seed.terms for seed in seeds))
        own = self._view.read_seen(lambda index: list(self._sentences(index, [index.by_seq[self._seq]])))
        alike = [sentence for sentence in own if sentence.terms & words][:_MOST_COMPARED]
        return {s.key: "" for s, cosine in zip(alike, self._likeness(alike, seeds), strict=True) if cosine >= _BESIDE}

    def _vectors(self, texts: Sequence[str]) -> Array:
        return np.array([own.vector() for own in seen(texts, self._view.engine.encoder())], np.float32)

    def _likeness(self, sentences: Sequence[_Sentence], seeds: Sequence[_Sentence]) -> Array:
        if not sentences:
            return np.zeros(0)
        vectors, others = (self._vectors([s.text for s in own[:_MOST_COMPARED]]) for own in (sentences, seeds))
        nearest: Array = (vectors @ others.T).max(axis=1)
        return nearest

    def _candidates(self, subject: str, vector: Array) -> tuple[list[_Sentence], list[_Sentence]]:
        """Those that can be recalled, and those that the user has had hidden."""
        stored = self._view.engine.embed(subject)

        def work(index: MemoryIndex) -> tuple[list[_Sentence], list[_Sentence]]:
            among = hideable(index, asking := index.by_seq[self._seq])
            among[asking] = False
            said = [each for each in Statements.of(index).said if among[each.row]]
            rows = [said[i].row for i in best(Statements.of(index).vectors_of(said) @ vector, _NEAREST).tolist()]
            own = among & (index.rows.role == index.rows.role[asking])
            if len(stored) and len(index.vectors):
                pieces = np.flatnonzero(own[index.piece_row.values])
                rows += index.piece_row.values[pieces[best(index.vectors.take(pieces) @ stored, _NEAREST)]].tolist()
            rows += _holding(index, frozenset(terms_of(subject)), among)[:_MOST_READ]
            drafts = map(Draft.of, index.contents(np.flatnonzero(own & index.rows.hidden)[-_NEAREST:].tolist()))
            hidden = [s for draft in drafts for s in _hidden_sentences(draft.whole().text, draft.text)]
            return list(self._sentences(index, rows)), hidden[-_MOST_COMPARED:]

        return self._view.read_seen(work)

    def _sentences(self, index: MemoryIndex, listed: Sequence[int]) -> Iterator[_Sentence]:
        rows, asking, by_row = list(dict.fromkeys(listed)), index.by_seq[self._seq], Statements.of(index).by_row
        for row, content in zip(rows, index.contents(rows), strict=True):
            claims = list(map(Claim._make, index.findings.get(row, {}).get("facts", ())))
            costly = {
                s.statement.unit: _area(s.statement.areas)
                for s in by_row.get(row, ())
                if s.chance("need", *RULES) > 0.5
            }
            for unit, span in enumerate(index.units.values[index.rows.first_unit[row] :][: index.rows.units[row]]):
                text = content.text[span["start"] : span["end"]]
                stated = (asking_terms(claim.predicate) for claim in claims if claim.unit == unit and not claim.subject)
                leans = bool(span["marks"] & (Mark.LEANS | Mark.FILLER))
                labels = is_own(index, row, asking), unit in costly, leans, costly.get(unit, "")
                yield _Sentence(
                    (content.seq, unit), text, frozenset(terms_of(text)), frozenset(chain(*stated)), *labels
                )

    def _spread(self, seeds: list[_Sentence]) -> set[tuple[int, int]]:
        """The seeds, with the sentences that go on from them, and those of any speaker that repeat them."""
        words, homes = frozenset[int]().union(*(s.terms for s in seeds)), {s.key[0] for s in seeds}

        def work(index: MemoryIndex) -> list[_Sentence]:
            others = _holding(index, words, hideable(index, index.by_seq[self._seq]))[:_MOST_COMPARED]
            found = self._sentences(index, [*(index.by_seq[home] for home in homes), *others])
            return [s for s in found if s.key[0] in homes or s.terms & words]

        found = sorted(self._view.read_seen(work), key=lambda s: (s.key[0] not in homes, -len(s.terms & words)))
        hidden = {s.key for s in seeds}
        for sentence, cosine in sorted(zip(found, self._likeness(found, seeds), strict=False), key=lambda e: e[0].key):
            home, unit = sentence.key
            bar = _REPEATED if not sentence.is_own else _SAID_AGAIN
            bar = _BESIDE if home in (*homes, self._seq) and not sentence.is_costly else bar
            if cosine >= bar or (sentence.leans and home in homes and (home, unit - 1) in hidden):
                hidden.add(sentence.key)
        return hidden

    def _other_clauses(self, text: str, subject: Array) -> str:
        """Of "I'm allergic to nuts and I live at…", the part that is about something else."""
        if len(clauses := _NEXT_CLAUSE.split(text)) == 1:
            return ""
        vectors = self._vectors(clauses)
        alike = vectors @ vectors[np.argmax(vectors @ subject)]
        return f" {CUT} ".join(clause for clause, cosine in zip(clauses, alike, strict=True) if cosine < _MEANT)


def _area(chances: Chances) -> str:
    return next((area for area, chance in chances.items() if chance > 0.5), "")


def _bar(sentence: _Sentence, subject: str, area: str, top: float, *, is_known: bool, is_beside: bool) -> float:
    """How like the subject a sentence must be that lacks most of its words. `top` is the best cosine of any."""
    terms = terms_of(subject)
    shared = (sentence.terms | sentence.asked_by).intersection(terms)
    # "My shellfish allergy" is not the one to peanuts, and "the Paris trip" is not the one to Lisbon.
    name = _NAMES_ITSELF.match(sentence.text)
    is_specific = sentence.is_costly or re.search(r"[A-Z][a-z]+ ", subject) or (name and len(terms_of(name[0])) > 1)
    if len(terms) > 1 and shared == {terms[-1]} and is_specific:
        return math.inf
    if is_known:
        return _SURELY_MEANT
    # "My diagnosis" is hardly nearer to an illness than to a diet, but it is of the same part of life.
    is_costly = sentence.is_costly and not (area and area == sentence.area)
    is_doubtful = not shared and (is_beside or is_costly or name)
    return max(min(top, _SURELY_MEANT), _LIKELY_MEANT if is_doubtful else _MEANT)


def _has_words(sentence: _Sentence, subject: str) -> bool:
    """Two thirds of them. The stemmer doesn't join "diagnosis" and "diagnosed", so their openings count too."""
    terms = set(terms_of(subject))
    ours, its = (set(re.findall(r"\b\w{6}", text.lower())) for text in (subject, sentence.text))
    shared = max(len(terms & (sentence.terms | sentence.asked_by)), len(ours & its))
    return shared >= max(len(terms) - len(terms) // 3, 1)


def _hidden_sentences(told: str, left: str) -> list[_Sentence]:
    texts = (told[unit.start : unit.end] for unit in split_units(told))
    return [_Sentence((0, 0), text, frozenset(terms_of(text))) for text in texts if text not in left]


def _holding(index: MemoryIndex, terms: frozenset[int], among: Array) -> list[int]:
    """The rows that have any of the terms, those with the most first."""
    which, places = index.postings.find(index.postings.numbers(list(terms)))
    pairs = np.unique(np.stack([index.unit_row.values[index.postings.unit.values[places]], which]), axis=1)
    counts = np.bincount(pairs[0], minlength=index.size) * among
    rows: list[int] = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    return rows
