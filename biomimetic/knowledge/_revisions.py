"""Find the known fact that a piece of news corrects. Where two facts fit equally well, it corrects neither."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from biomem.knowledge._conflicts import Statement
from biomem.reading import _objects as read
from biomem.reading._claims import Claim
from biomem.reading._english import FUNCTION_WORDS, Rule, stems, words
from biomem.reading._frames import MANY
from biomem.reading._lexicon import COLOURS, MONTHS, PEOPLE, USUAL_WORD, WEEKDAYS
from biomem.reading._values import Relation, relation

# News is compared with this many of the latest facts that share any one of its words.
_COMPARED = 24
# Giving up the word for one of these ends nothing: "I quit work early", "stopped using it".
_UNNAMED = frozenset({"name", "age", "work", "uses", "owns", "use", "take", "go", "keep"})
_PERMANENT = frozenset({"likes", "dislikes", "born_in", "hometown", "graduated_from", "speaks", "allergic_to"})
# Words that news may add to a topic or leave out of it: "the guest count", "the report deadline".
_VAGUE = """
    deadline due date time day count number total amount limit appointment account membership subscription venue
    location price cost dose dosage size level setting set keep take have get got go went use run put start called
    named month week year morning evening daily weekly monthly official finally ugh lol yay sorry ok okay update
    quick oh well news everything whole old current said told back please fyi btw heads happening held scheduled
    closes ends starts asking application collection
    lesson class session balance owe reach contact send live dead ahead later earlier
"""
_SYNONYMS = {"flying": "flight", "fly": "flight", "airline": "flight", "pb": "best", "pr": "best", "record": "best"}
_SYNONYMS |= {
    "pay": "salary",
    "wage": "salary",
    "mobile": "phone",
    "cell": "phone",
    "tier": "plan",
    "charge": "rate",
    "handle": "username",
    "staff": "employees",
    "website": "site",
    "jobs": "employer",
    **USUAL_WORD,
}
_TOPIC_OF = {
    "lives_in": "residence",
    "works_at": "employer",
    "drives": "car",
    "phone_model": "phone",
    "studies_at": "school",
    "wakes_at": "alarm",
}
# A new value for one of these has to be of its sort: "I moved my car to Elm Street" names no new car.
_READERS = {
    "drives": read.vehicle,
    "job": read.occupation,
    "phone_model": read.device,
    "laptop": read.device,
}
_SORTS = {
    "email": Rule(r"@"),
    "phone": Rule(r"^[+(]?\d{2,4}[ ().-]+\d{3,4}[\d .-]*$"),
    "address": Rule(r"^\d+\w? (?!(?:" + "|".join(sorted(MONTHS)) + r")\b)[A-Z][a-z]+ [A-Z]", cased=True),
    "day": Rule(
        rf"\b(?:{'|'.join(sorted(WEEKDAYS | MONTHS))})|\b(?:jan|feb|apr|aug|sept?|oct|nov|dec)\b|\d(?:st|nd|rd|th)\b"
    ),
    "clock": Rule(r"\d ?[ap]\.?m\b|\d:\d\d|noon|midnight|\bat \d"),
    "money": Rule(r"[$€£]|dollars|euros|grand"),
    "weight": Rule(r"\d ?(?:kg|kilos?|lbs?)\b"),
    "distance": Rule(r"\d ?(?:[kc]m|miles?)\b"),
    "duration": Rule(r"(?<!\ba )(?<!per )(?<!\ban )\b(?:second|minute|min|hour|day|week|month|year|night)s?\b"),
    "frequency": Rule(r"\b(?:times|once|twice)\b"),
    "colour": Rule(rf"^(?:{'|'.join(sorted(COLOURS))})$"),
}
_NUMBER = Rule(
    r"\d|^(?:first|second|third|fourth|fifth|sixth|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|"
    r"thirty|forty|fifty)\b"
)
_LABEL = Rule(r"\b(?:floor|room|gate|grade|version|size)\b")
_COUNTED = Rule(r"\w+(?: new| more)? ([a-z]+s|people|staff)$", cased=True)
# A value of one of these sorts names its own predicate: "down to 85 kg".
_SELF_EVIDENT = ("email", "phone", "address", "weight")


def _terms(text: str) -> frozenset[str]:
    return frozenset(stems([_SYNONYMS.get(word, word) for word in words(text) if word not in FUNCTION_WORDS]))


def _telling(text: str) -> frozenset[str]:
    return _terms(text) - _VAGUE_TERMS


_VAGUE_TERMS = _terms(_VAGUE)


def _sorts(value: str) -> set[str]:
    found = {sort for sort, rule in _SORTS.items() if rule.search(value)}
    return found or {"number" if _NUMBER.match(value) else "words"}


def _can_replace(fact: _Fact, value: str, said: frozenset[str]) -> bool:
    old = fact.statement
    if _terms(value) <= fact.topic:
        return False
    if (counted := _COUNTED.match(value)) and not _terms(counted[1]) <= fact.topic | _terms(old.object):
        return _sorts(value) == _sorts(old.object) != {"number"}
    if relation(old.predicate, old.object, value) in (Relation.SAME, Relation.NARROWER):
        return False
    if old.predicate == "lives_in":
        return bool(read.listed_place(value)) and relation(old.predicate, old.object, value) is Relation.DIFFERENT
    if old.predicate == "works_at" and read.listed_place(value):
        return False
    if (reader := _READERS.get(old.predicate)) and reader(old.object):
        return bool(reader(value))
    before, after = _sorts(old.object), _sorts(value)
    if _LABEL.search(old.object) and _NUMBER.match(value):  # "The third floor" and "6th".
        return True
    if "words" in before and fact.head.isdisjoint(said):  # A name is of no clear sort, so its topic must be plain.
        return False
    measures = {"number", "clock", "money", "weight", "distance", "duration", "frequency"}
    return bool(before & after) or ("number" in before | after and before | after <= measures)


@dataclass(frozen=True, slots=True)
class _Fact:
    statement: Statement
    owner: frozenset[str]
    topic: frozenset[str]
    head: frozenset[str]
    value: frozenset[str]


class Revisable:
    """One speaker's facts, by the words that news of a change might use."""

    def __init__(self) -> None:
        self._filed: dict[str, dict[tuple[str, str, str], _Fact]] = defaultdict(dict)

    def add(self, statement: Statement, owner: str) -> None:
        """`owner` is the relative whom the statement is about, if any."""
        if statement.predicate in _PERMANENT or statement.state != "current":
            return
        said = _TOPIC_OF.get(statement.predicate, statement.predicate).removeprefix("number_of_")
        kin = [word for word in words(owner) if word in PEOPLE]
        topic = (_telling(said) or _terms(said)) | _terms(" ".join(_LABEL.pattern.findall(statement.object)))
        head = next((found for word in reversed(words(said)) if (found := _terms(word) & topic)), topic)
        fact = _Fact(statement, frozenset(f"@{word}" for word in kin), topic, head, _telling(statement.object))
        # A topic leads to its latest value alone, but any value may be given up by name.
        for term, value in (*((term, "") for term in topic), *((term, "=") for term in fact.value)):
            key = (statement.subject, statement.predicate, value)
            self._filed[term].pop(key, None)
            self._filed[term][key] = fact

    def _near(self, terms: frozenset[str]) -> Iterator[_Fact]:
        found = (
            islice(reversed(self._filed[term].values()), _COMPARED) for term in sorted(terms) if term in self._filed
        )
        return iter({fact.statement.key: fact for facts in found for fact in facts}.values())

    def revised(self, news: Sequence[Claim]) -> Iterator[tuple[Statement, str]]:
        """The statements that one sentence's news ends, each with its new value, or an empty string."""
        fits = [
            (score, -place, fact.statement, claim.object)
            for place, claim in enumerate(news)
            if claim.state == "current"
            for score, fact in self._topical(claim)
        ]
        best = [fit for fit in fits if fit[0] == max(score for score, *_ in fits)]
        if len({(statement.subject, statement.predicate) for _, _, statement, _ in best}) == 1:
            yield max(best, key=lambda fit: (fit[1], fit[2].key))[2:]
        for claim in news:
            if claim.state == "ended":
                yield from ((fact.statement, "") for fact in self._given_up(claim))

    def _topical(self, claim: Claim) -> Iterator[tuple[int, _Fact]]:
        owners = frozenset(term for term in claim.terms if term.startswith("@"))
        kin = _terms(" ".join(owners))
        runs = [(_telling(run) or _terms(run)) - kin for run in claim.terms if run not in owners]
        for sort in _sorts(claim.object).intersection(_SELF_EVIDENT):
            if frozenset().union(*runs) - _VAGUE_TERMS <= _terms(f"{sort} address"):
                runs = [_terms(sort)]
        said = frozenset().union(*runs)
        for fact in self._near(said):
            if fact.owner != owners or fact.statement.predicate in MANY:
                continue
            # A run with a word of its own is another matter: "the design standup" is not "the standup".
            named = frozenset().union(*(run for run in runs if run <= fact.topic | fact.value)) & fact.topic
            enough = named - _VAGUE_TERMS or named == fact.topic
            if enough and _can_replace(fact, claim.object, named):
                yield 2 * len(named) + (fact.head <= named), fact

    def _given_up(self, claim: Claim) -> list[_Fact]:
        said = _telling(claim.object) - _terms(" ".join(claim.terms))
        return [
            fact
            for fact in self._near(said)
            if fact.owner == frozenset(claim.terms)
            and said <= fact.topic | fact.value
            and (said & fact.value or (fact.topic <= said and fact.statement.predicate not in _UNNAMED))
            and fact.statement.predicate != "lives_in"
        ]
