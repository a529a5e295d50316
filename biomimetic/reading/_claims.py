"""The facts that a sentence states. One head marks its words, and another names each value's predicate."""

from __future__ import annotations

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np

from biomem.reading._features import Seen
from biomem.reading._heads import Chances, head, total
from biomem.reading._kinds import FACTUAL
from biomem.reading._parts import FIRST_PERSON
from biomem.text._terms import terms_of

SURE_WORDS, SURE_PREDICATE, SURE_CLAIM, SURE_TO_DISPLACE = 0.5, 0.6, 0.5, 0.8
_ONE_AT_A_TIME = frozenset(
    """lives_in hometown born_in address works_at job name nickname pronouns age partner manager studies_at drives
    email phone""".split()  # noqa: SIM905
)
_BESIDES = re.compile(r"\b(?:also|too|as well|another|second|other|part[- ]time|on the side|weekends)\b", re.IGNORECASE)
_MOST_VALUE_WORDS = 8
# The words that ask for a predicate, besides its own. "Where do I live?" shares none with "we moved to Oslo".
_ASKED_BY = {
    "lives_in": "home address city town based reside",
    "works_at": "job employer company",
    "job": "work profession occupation role title",
    "name": "called",
    "age": "old",
    "partner": "married dating spouse",
    "drives": "car vehicle",
    "allergic_to": "allergy",
}


def asking_terms(predicate: str) -> list[int]:
    return terms_of(f"{predicate} {_ASKED_BY.get(predicate, '')}")


class Claim(NamedTuple):
    """One fact, as one sentence gives it. With no predicate, it is the right value for what was just said."""

    unit: int
    subject: str
    """Empty for the speaker."""
    owned: bool
    """The subject is the speaker's, as in "my brother"."""
    predicate: str
    object: str
    ended: bool
    single: bool
    """It displaces other values."""
    wide: bool
    """It is a country or a state, which a town doesn't contradict."""
    news: bool
    """The sentence tells of a change."""


def find_claims(unit: int, sentence: Seen, kinds: Chances) -> list[Claim]:
    news, claims = total(kinds, "change", "fix") > 0.5, []
    subject, owned, topic = "", False, ""
    for role, span, sure in _spans(sentence):
        text = sentence.text[sentence.places[span.start][0] : sentence.places[span.stop - 1][1]]
        if role in ("owner", "name"):  # Even a doubtful one: the fact must not pass for the speaker's own.
            subject, owned = (text.lower(), True) if role == "owner" else (text, False)
        elif role == "topic":
            topic = "_".join(text.lower().replace("favourite", "favorite").replace("colour", "color").split())
        elif sure >= SURE_WORDS and len(span) <= _MOST_VALUE_WORDS and any(map(str.isalnum, text)):
            chances = head("predicate").chances(sentence.span_states(span), sentence.span_hashes(span))
            predicate, chance = next(iter(chances.items()))
            if predicate in ("lives_in", "country"):
                chance = total(chances, "lives_in", "country")
            if topic and chance < SURE_PREDICATE:  # The speaker's own word for it will do.
                predicate, chance = "is", sure
            if predicate == "is":
                # "My code is 4417" leaves no room for another value, as "my friend is Bob" does.
                named, single = topic, news or topic.startswith("favorite") or any(map(str.isdigit, text))
            else:
                named = "lives_in" if predicate == "country" else predicate
                single = named in _ONE_AT_A_TIME or (named == "diet" and news)
            # With nobody named, a place or a firm is more often just talked about.
            is_owned = subject or topic or news or FIRST_PERSON.search(sentence.text)
            if (
                chance >= SURE_PREDICATE
                and sure * chance * total(kinds, *FACTUAL) >= (SURE_CLAIM if is_owned else SURE_TO_DISPLACE)
                and (named or kinds.get("fix", 0) > 0.5)
            ):
                single = single and total(kinds, *FACTUAL) >= SURE_TO_DISPLACE and not _BESIDES.search(sentence.text)
                ended, wide = role == "ended", predicate == "country"
                claims.append(Claim(unit, subject, owned, named, text, ended, single, wide, news))
    return claims


def _spans(sentence: Seen) -> list[tuple[str, range, float]]:
    """Each run of marked words, with its role and how sure the head is that they have one."""
    tagger, count = head("role"), len(sentence.words)
    states = sentence.word_states if len(sentence.states) else [sentence.states] * count
    logits = np.array([tagger.logits(states[i], sentence.word_hashes(i)) for i in range(count)])
    chances = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    none, found = tagger.labels.index("none"), []
    marked, chances[:, none] = 1 - chances[:, none], 0
    # A value and an ended one are told apart for the run as a whole.
    roles = [tagger.labels[best].replace("ended", "value") for best in chances.argmax(axis=1)]
    for role, run in groupby(range(count), lambda i: roles[i] if marked[i] > 0.4 else None):
        if role and (own := list(run)):
            whole = tagger.labels[int(chances[own].sum(axis=0).argmax())]
            found.append((whole, range(own[0], own[-1] + 1), float(marked[own].mean())))
    return found
