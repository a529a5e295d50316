"""Compare two values of one predicate. Only values that cannot both hold are DIFFERENT."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import Literal

from biomem.reading._english import FUNCTION_WORDS, lexicon, stems
from biomem.reading._lexicon import COLOURS, MONTHS, NUMBERS, ORDINALS, WEEKDAYS
from biomem.reading._places import is_region, known_place, surroundings

State = Literal["current", "past", "ended"]


class Relation(Enum):
    """How one value stands to another."""

    SAME = auto()
    NARROWER = auto()
    """The first implies the second: Brooklyn and New York."""
    COMPATIBLE = auto()
    DIFFERENT = auto()


_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")
_NOISE = (FUNCTION_WORDS - {"am", "own", "myself"}) | lexicon(
    "inc ltd llc corp corporation gmbh co plc st nd rd th dr mr mrs ms around"
)
_SYNONYMS = {
    **dict.fromkeys(("developer", "programmer", "coder", "dev", "swe"), "engineer"),
    **dict.fromkeys(("physician", "gp"), "doctor"),
    **dict.fromkeys(("attorney", "solicitor", "barrister"), "lawyer"),
    **{"educator": "teacher", "lecturer": "professor", "author": "writer", "rn": "nurse", "cook": "chef"},
    **{
        "facebook": "meta",
        "alphabet": "google",
        "aws": "amazon",
        "grey": "gray",
        "own": "alone",
        "myself": "alone",
        "vw": "volkswagen",
    },
    **{"est": "eastern", "edt": "eastern", "pst": "pacific", "pdt": "pacific", "cst": "central", "gmt": "utc"},
    **{month[:3]: month for month in MONTHS},
    **{word: str(number) for word, number in (NUMBERS | ORDINALS).items()},
}
_ONE_SORT = lexicon("works_at job drives name partner address phone_model laptop household")
_AMOUNTS = lexicon("salary rent mortgage weight")
_UNITS = {
    **dict.fromkeys(("kg", "kilo", "kilogram"), "kg"),
    **dict.fromkeys(("lb", "lbs", "pound"), "lb"),
    **{unit: unit for unit in ("stone", "cm", "km", "mile", "hour", "day", "week", "month", "year")},
}


@lru_cache(maxsize=4096)
def _tokens(value: str) -> frozenset[str]:
    value = re.sub(r"(?<=\d),(?=\d{3})|:00\b|\.00?\b|'s\b", "", value.lower())
    value = re.sub(r"(\d+(?:\.\d+)?)k\b", lambda found: f"{float(found[1]) * 1000:.0f}", value)
    tokens = _TOKEN.findall(value)
    return frozenset(stems([_SYNONYMS.get(token, token) for token in tokens if token not in _NOISE] or tokens))


@lru_cache(maxsize=4096)
def _sorts(tokens: frozenset[str]) -> set[str]:
    """What a value speaks of. "On Friday" and "at 3 pm" do not contradict each other, nor do kilos and pounds."""
    sorts = {_UNITS[token] for token in tokens if token in _UNITS}
    for sort, members in (
        ("weekday", WEEKDAYS),
        ("date", MONTHS),
        ("clock", ("am", "pm", "noon")),
        ("colour", COLOURS),
    ):
        if not tokens.isdisjoint(stems(list(members))):
            sorts.add(sort)
    return sorts or {"number" if any(token[0].isdigit() for token in tokens) else "word"}


def _places(first: str, second: str) -> Relation:
    a, b = ([known_place(part) or part.lower() for part in re.split(r",? in |, ", value)] for value in (first, second))
    around_a, around_b = ({*parts[1:], *surroundings(parts[-1])} for parts in (a, b))
    if a[0] == b[0]:
        namesakes = len(a) > 1 and len(b) > 1 and a[1] not in around_b and b[1] not in around_a
        return Relation.DIFFERENT if namesakes else Relation.SAME
    if b[0] in around_a or b[0] in surroundings(a[0]):
        return Relation.NARROWER
    if a[0] in around_b or a[0] in surroundings(b[0]):
        return Relation.COMPATIBLE
    for one, other in ((a, b), (b, a)):
        if not known_place(one[-1]) and known_place(other[0]) and is_region(other[0]):
            return Relation.COMPATIBLE
    return Relation.COMPATIBLE if _tokens(a[0]) & _tokens(b[0]) and not known_place(a[0]) else Relation.DIFFERENT


def _initials(value: str) -> str:
    return "".join(word[0] for word in value.split() if word.lower() not in FUNCTION_WORDS).lower()


@lru_cache(maxsize=4096)
def relation(predicate: str, first: str, second: str) -> Relation:
    """How `first` stands to `second`."""
    if predicate in ("lives_in", "hometown", "born_in") and first and second:
        return _places(first, second)
    if "@" in first + second:
        return Relation.SAME if first.lower() == second.lower() else Relation.DIFFERENT
    if predicate == "phone":
        x, y = (re.sub(r"\D", "", value).lstrip("0") for value in (first, second))
        return Relation.SAME if x.endswith(y) or y.endswith(x) else Relation.DIFFERENT
    a, b = _tokens(first), _tokens(second)
    if a == b or (first.isupper() and a == {_initials(second)}) or (second.isupper() and b == {_initials(first)}):
        return Relation.SAME
    if a > b:
        return Relation.NARROWER
    if a < b or _may_be_one(predicate, first, second):
        return Relation.COMPATIBLE
    if predicate.startswith("favorite") or predicate in _ONE_SORT:
        return Relation.DIFFERENT
    sorts_a, sorts_b = _sorts(a), _sorts(b)
    bare_number = {"number"} in (sorts_a, sorts_b) and ("clock" in sorts_a | sorts_b or predicate in _AMOUNTS)
    return Relation.DIFFERENT if sorts_a & sorts_b or bare_number else Relation.COMPATIBLE


def _may_be_one(predicate: str, first: str, second: str) -> bool:
    """Two ways to speak of one thing: "Acme" and "a startup", "Sam" and "Samuel", two kinds of nurse."""
    a, b = _tokens(first), _tokens(second)
    if predicate in ("works_at", "studies_at"):
        return first.startswith(("a ", "an ", "the ")) != second.startswith(("a ", "an ", "the ")) and (
            first.islower() or second.islower()
        )
    if predicate in ("name", "partner"):
        return first[:3].lower() == second[:3].lower() and " " not in first and " " not in second
    if predicate == "job":
        ranks = frozenset(stems(["junior", "senior", "lead", "principal", "staff", "head", "chief", "assistant"]))
        return _tokens(first.rpartition(" ")[2]) == _tokens(second.rpartition(" ")[2]) and not (a ^ b) & ranks
    return False
