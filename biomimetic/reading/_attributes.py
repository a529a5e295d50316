"""Read "my X is Y" in its several forms."""

from __future__ import annotations

import re
from typing import NamedTuple

from biomem.reading import _objects as read
from biomem.reading._english import FUNCTION_WORDS, Rule, words
from biomem.reading._lexicon import (
    ATTRIBUTES,
    COLOURS,
    MEASURES,
    MONTHS,
    NUMBERS,
    PARTNERS,
    PEOPLE,
    ROLES,
    SEVERAL,
    SINGULAR_EVENTS,
    USUAL_WORD,
    WEEKDAYS,
)


class Attribute(NamedTuple):
    """A predicate and its value, and the text after the value."""

    predicate: str
    value: str
    single: bool
    past: bool
    tail: str


_NOUN = r"(?P<noun>(?:[\w-]+ ){0,3}?[\w-]+?)(?P<scope> (?:for|with|at|to|on) (?:[\w'.-]+ ){0,2}?[\w'-]+?)?"
_CHANGED = (
    r"(?:changed|moved|rescheduled|postponed|pushed|extended|updated|increased|decreased|raised|reduced|cut|bumped|"
    r"dropped|rose|risen|went|gone|switched|shifted|brought|grew|grown|lowered|jumped)"
)
_TO = r"(?: (?:up|down|back|forward|out))?(?: from (?:\S+ ){1,3}?| )(?:to|until) "
_IS = Rule(
    rf"{_NOUN}(?: (?:now|these days|nowadays|currently|actually))?(?: (?P<be>is|are|was|"
    rf"used to be)(?: (?:now|currently|actually|still|definitely))* (?!{_CHANGED})|"
    rf"(?: (?:has|have|was|is|got|been|just|now|recently))* (?P<changed>{_CHANGED}){_TO}|"
    r"(?: has)? (?P<also>changed)[,:;] it is (?:now )?|: )"
)
CHANGE_VERB = Rule(rf"(?:{_CHANGED}|replaced) (?:my|our|(?P<the>the)) ")
_SET = Rule(rf"{_NOUN}(?:{_TO}|(?<=phone) with |(?<=laptop) with |(?<=car) with )")
_FILLER = Rule(
    r"(?:(?:on|at|in|due|set|scheduled|for|called|named|probably|about|around|up to|down to|now|only|just) )*"
)
_AGE_WORDS = frozenset(
    ("new", "current", "old", "former", "previous", "all-time", "absolute", "own", "updated", "main")
)
_OTHER = frozenset(("other", "second", "next", "last", "first", "backup", "dream", "ideal", "only", "biggest"))
_CHANGE = Rule(r"\b(?:now|new|these days|nowadays|actually|correction|changed?|updated?|instead|switched)\b")
_CONCRETE = MONTHS | WEEKDAYS | COLOURS | NUMBERS.keys() - {"one"} | {"noon", "midnight"}
_WHEN = Rule(
    r"(?:\S+ ){0,3}?\S+?(?=$|[.!?;]$|[,;]? (?:and|but|so|now|because|which|as of|from|just|only|instead|not|i|can|"
    r"this|after|since)\b|[,;] )"
)
_TITLE = Rule(r"(?:[A-Z][\w'-]*)(?: (?:(?:of|the|and|in|a|to|for|on) )*(?!I\b)[A-Z0-9][\w'-]*)+", cased=True)
_COPULA = Rule(r"(?:\b(?:is|are|now|currently|actually|still)|:) $")
_ARTICLE = re.compile(r"^(?:as )?an? ")
_READERS: dict[str, read.Reader] = {
    "email": read.email,
    "phone": read.telephone,
    "name": read.person,
    "surname": read.person,
    "age": read.age,
    "drives": lambda text: read.vehicle(_ARTICLE.sub("", text)),
    "lives_in": read.listed_place,
    "works_at": read.organisation,
    "job": lambda text: read.occupation(_ARTICLE.sub("", text)),
    "phone_model": lambda text: read.device(_ARTICLE.sub("", text)),
    "laptop": lambda text: read.device(_ARTICLE.sub("", text)),
    "address": lambda text: read.street(text) or read.email(text),
}


def signals_change(text: str) -> bool:
    """Whether a sentence presents its value as a new one."""
    return bool(_CHANGE.search(text))


def attribute(text: str, sentence: str) -> Attribute | None:
    """Read the text after "my" or "my sister's"."""
    if not (found := _IS.match(text)):
        return None
    changed = bool(found["changed"] or found["also"]) or signals_change(sentence)
    past = found["be"] in ("was", "used to be")
    return _attribute(found, text[found.end() :], changed=changed, past=past)


def changed_attribute(text: str) -> Attribute | None:
    """Read the text after "I changed my"."""
    found = _SET.match(text)
    return _attribute(found, text[found.end() :], changed=True, past=False) if found else None


def _attribute(found: re.Match[str], rest: str, *, changed: bool, past: bool) -> Attribute | None:
    said = found["noun"].lower().replace("last name", "surname").replace("first name", "name").split()
    said = said[1:] if said[0] == "team" and said[1:] else said
    nouns = [USUAL_WORD.get(word, word) for word in said if word not in _AGE_WORDS]
    if not nouns or not FUNCTION_WORDS.isdisjoint(nouns) or not _OTHER.isdisjoint(nouns):
        return None
    scope = [word for word in words(found["scope"] or "") if word not in FUNCTION_WORDS]
    key = "_".join(words(" ".join([*nouns, *scope])))
    rest = rest[_FILLER.skip(rest) :]
    if key in PEOPLE and changed and "changed" not in found[0] and not _COPULA.search(found[0]):
        return None  # "My manager moved to Berlin".
    predicate, value, single = _valued(key, nouns, rest)
    if not value or (past and not single):
        return None
    former = not {"old", "former", "previous"}.isdisjoint(said)
    return Attribute(predicate, value, single or changed, past or former, rest[rest.find(value) + len(value) :])


def _valued(key: str, nouns: list[str], rest: str) -> tuple[str, str, bool]:
    """The predicate, the value if there is a fit one, and whether the attribute is known to have just one."""
    if key in PARTNERS or key in ROLES:
        return "partner" if key in PARTNERS else key, read.person(rest), True
    if nouns[-1] in PEOPLE:
        return key, "", False
    if key == "phone" and read.telephone(rest):
        return "phone", read.telephone(rest), True
    predicate = ATTRIBUTES.get(key, key)
    if predicate in _READERS:
        return predicate, _READERS[predicate](rest), True
    title = _TITLE.match(rest)
    if nouns[0] in ("favorite", "preferred") or predicate in ("major", "pronouns", "diet", "username", "blood_type"):
        value = title[0] if title else read.thing(rest)
        vague = len(nouns) == 1 or nouns[-1] in ("part", "thing", "one", "bit", "memory", "moment")
        return (
            predicate,
            "" if vague and nouns[0] == "favorite" else value,
            not nouns[-1].endswith("s") or len(nouns) == 1,
        )
    single = key in ATTRIBUTES or key in SINGULAR_EVENTS or (key != nouns[-1] and nouns[-1] in MEASURES)
    single = single and SEVERAL.isdisjoint(nouns)
    if value := read.email(rest) or read.telephone(rest):
        return predicate, value, single
    first = (words(rest[:24].removeprefix("the ")) or [""])[0]
    if (first[:1].isdigit() or first in _CONCRETE) and (when := _WHEN.match(rest)):
        return predicate, "" if when[0].endswith(" old") else when[0], single  # A thing's age is not its value.
    return predicate, read.person(_ARTICLE.sub("", rest)), single
