"""Read the object of a claim from the text that follows its verb."""

from __future__ import annotations

import re
from collections.abc import Callable

from biomem.reading._english import FUNCTION_WORDS, QUOTED, Rule, lexicon, words
from biomem.reading._lexicon import (
    BELONGINGS,
    CARS,
    EMPLOYERS,
    MAKERS,
    MONTHS,
    NOT_A_POST,
    NUMBERS,
    OCCUPATIONS,
    PRODUCTS,
    WEEKDAYS,
    WORKPLACES,
)
from biomem.reading._places import known_place

# Each returns the start of its text that is an object of its sort, or an empty string.
Reader = Callable[[str], str]

_CAPITAL = (
    r"(?:(?:St|Dr|Mr|Mrs|Ms|Mt|Prof)\. |(?:[A-Z]\.){2,3}|"
    r"[A-ZÀ-ÞĀ-Žǂ][\w&+-]*+(?:'\w+|\.[a-z]{2,3}\b)?|[ie][A-Z]\w+)"
)
NAME = rf"{_CAPITAL}(?:(?:(?<= )| | (?:of|de|del|da|van|von|upon|&) )(?!I\b){_CAPITAL}){{0,4}}"
_NAME = Rule(f"(?:the )?{NAME}", cased=True)
_PHRASE = Rule(
    r"(?:(?!(?:and|but|so|because|since|which|who|that|when|while|if|though|although|as|now|nowadays|these|any ?more|"
    r"currently|instead|too|again|last|this|today|yesterday|recently|after|before|until|at|in|on|for|with|from|by|to|"
    r"is|are|was|i|you|can|not|ago|lately|here|there|actually|anyway|over|than|more|very|a lot)\b)"
    r"[\w$€£#@][\w'&+/@%$-]*+(?:[.,:]\w[\w@/-]*+)*+ ?){1,7}"
)
_NUMBER = rf"(?:\d{{1,3}}|(?:{'|'.join(NUMBERS)})(?:-\w+)?)"
_AGE = Rule(
    rf"{_NUMBER}(?=[ -]years?[ -]old| ?y/?o\b|[.!,;]?$|[,;] | (?:now|and|today|yesterday|last|this|on|in|but)\b)"
)
_QUANTITY = Rule(
    rf"(?:(?:about|around|roughly) )?[$€£]?(?:\d[\d,.]*(?<![,.])|{_NUMBER})k?"
    r"(?: ?(?:kg|kilos|kilograms|lbs?|pounds|stone|dollars|euros))?(?: (?:a|an|per) (?:year|month|week|hour))?"
)
_CLOCK = Rule(r"\d{1,2}(?::\d\d)?(?: ?[ap]\.?m\b)?")
_STREET = Rule(r"\d+\w? (?:[A-Z0-9][\w'-]* ?){1,4}", cased=True)
_DWELLING = Rule(
    r"(?:an?|the|our|my) (?:[\w-]+ ){0,3}?(?:apartment|flat|house|home|condo|studio|place|town|village|city|suburbs?|"
    r"cottage|loft|farm|heart|cent(?:er|re)|outskirts|north|south) (?:in|of) |"
    r"(?:sunny|beautiful|rural|downtown|central|north|south|east|west)(?:ern)? (?=(?-i:[A-Z]))"
)
_WITHIN = Rule(r",? in |, ")
_CALENDAR = MONTHS | WEEKDAYS | {"christmas", "easter", "i"}


def plain(value: str) -> str:
    """A value with the spaces of its quotations restored."""
    return " ".join(value.replace(QUOTED, " ").split())


def name(text: str) -> str:
    found = _NAME.match(text)
    if not found or found[0].lower() in _CALENDAR - {"april", "may", "june"} or found[0].lower() in FUNCTION_WORDS:
        return ""
    return found[0].rstrip()


def person(text: str) -> str:
    found = name(text)
    return "" if found.endswith("'s") or found.startswith("the ") or found.lower() in _NATIONALITIES else found


_NATIONALITIES = lexicon("""
    american british english french german italian spanish irish indian chinese japanese korean canadian mexican
    dutch swedish polish russian greek australian brazilian jewish muslim catholic christian ok
""")


def phrase(text: str) -> str:
    found = _PHRASE.match(text)
    return found[0].rstrip() if found and not FUNCTION_WORDS.issuperset(words(found[0])) else ""


def thing(text: str) -> str:
    """A phrase that means the same outside this conversation: not "that idea" or "your plan"."""
    found = phrase(text)
    pointing = (
        "the ",
        "your ",
        "those ",
        "how ",
        "what ",
        "it ",
        "them ",
        "all ",
        "both ",
        "having ",
        "being ",
        "where ",
    )
    return "" if found.lower().startswith(pointing) and not name(text) else found


def taste(text: str) -> str:
    """A thing that can be liked on its own: "pottery", but not "holding them" or the "going" of "going on trips"."""
    found = thing(text)
    said = found.lower().split()
    unfinished = 0 < len(said) <= 2 and said[0] in _LIGHT_GERUNDS and _GOES_ON.match(text, len(found))
    return "" if unfinished or not _POINTING.isdisjoint(found.split()) else found


_LIGHT_GERUNDS = lexicon("""
    starting beginning ending going coming making getting taking doing spending playing talking looking working using
    seeing curling escaping
""")
_GOES_ON = Rule(r" (?:with|on|to|in|at|for|from|by|this|that)\b")
_POINTING = lexicon("it its him his her them their those your")


def skip_dwelling(text: str) -> str:
    """The text after "a small flat in"."""
    return text[_DWELLING.skip(text) :]


def _one_place(text: str) -> str:
    if found := name(text):
        return "" if "'" in found or found.lower() in _CALENDAR else found
    tokens = phrase(text).split()
    spans = (" ".join(tokens[:length]) for length in range(len(tokens), 0, -1))
    # In lower case only a listed place that is the whole phrase will do, and none that is also a common word.
    found = next(spans, "")
    return found if len(found) > 2 and known_place(found) and found not in _COMMON else ""


_COMMON = frozenset(("reading", "bath", "the bath", "nice", "mission", "the mission", "turkey", "cork", "states"))


def place(text: str) -> str:
    """A place with those that hold it: "Kreuzberg, Berlin"."""
    end = len(_one_place(text))
    while end and (joint := _WITHIN.match(text, end)):
        outer = _one_place(text[joint.end() :])
        after = text[joint.end() + len(outer) :]
        if not (known_place(outer) or (len(outer) == 2 and outer.isupper())) or after.startswith((" is", " was")):
            break
        end = joint.end() + len(outer)
    return text[:end]


def listed_place(text: str) -> str:
    found = place(text)
    return found if known_place(found.partition(",")[0]) or known_place(found.rpartition(", ")[2]) else ""


def organisation(text: str) -> str:
    if found := name(text):
        return "" if found.lower() in _CALENDAR or found.lower().rstrip("s") in WEEKDAYS else found
    found = phrase(text)
    tokens = found.lower().split()
    if tokens and (found in EMPLOYERS or (tokens[0] in ("a", "an") and tokens[-1] in WORKPLACES)):
        return "" if "coffee" in tokens else found
    return ""


def occupation(text: str) -> str:
    found = phrase(text)
    tokens = found.lower().split()
    headed = tokens and (tokens[-1] in OCCUPATIONS or tokens[:2] in (["head", "of"], ["director", "of"], ["vp", "of"]))
    return found if headed and NOT_A_POST.isdisjoint(tokens) and ("of" not in tokens or tokens[1] == "of") else ""


def _headed_by(nouns: frozenset[str], text: str) -> str:
    found = phrase(text)
    tokens = found.lower().split()
    return found if not nouns.isdisjoint(tokens) and not any(t.endswith("'s") or t == "rental" for t in tokens) else ""


def vehicle(text: str) -> str:
    return _headed_by(CARS, text)


def belonging(text: str) -> str:
    found = phrase(text)
    return found if found.lower().rpartition(" ")[2] in BELONGINGS else ""


def product(text: str) -> str:
    found = name(text) if text[:1].isupper() and not text[:3].isupper() else _headed_by(_PRODUCT_NAMES, text)
    model = _MODEL.match(text, len(found)) if found else None
    return "" if _ACCESSORY.search(found) else text[: model.end()] if model else found


_PRODUCT_NAMES = frozenset(PRODUCTS)
_MODEL = Rule(r" \d{1,2}[a-z]?\b(?![.,:]\d| (?:days|weeks|months|years|times))")
_ACCESSORY = Rule(r"^my |\b(?:buds|watch|case|charger|devtools|tv|extension)\b")


def device(text: str) -> str:
    found = product(text)
    return found if product_sort(found) in ("laptop", "phone_model") or found.split(" ")[0].lower() in MAKERS else ""


def product_sort(value: str) -> str:
    """The predicate for using this product."""
    return next((PRODUCTS[token] for token in value.lower().split() if token in PRODUCTS), "uses")


def _matching(rule: Rule) -> Reader:
    def reader(text: str) -> str:
        found: re.Match[str] | None = rule.match(text)
        return found[0].rstrip() if found else ""

    return reader


age, quantity, clock, street = map(_matching, (_AGE, _QUANTITY, _CLOCK, _STREET))
telephone = _matching(Rule(r"[+(]?\d[\d ().-]{5,18}\d"))
email = _matching(Rule(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"))
status = _matching(
    Rule(
        r"(?:single|married|engaged|divorced|widowed|separated)(?=$|[.,!;]|"
        r" (?:now|again|and|to|last|in (?-i:[A-Z\d])|for|since|with|this|on|but|any|yesterday))"
    )
)
subject = _matching(
    Rule(
        r"(?:(?:computer|political|data|environmental) science|(?:\w+al |civil |software )?engineering|biology|"
        r"chemistry|physics|history|economics|philosophy|psychology|law|medicine|nursing|architecture|business|"
        r"sociology|mathematics|linguistics|marketing|finance|accounting)(?=$|[.,!;]| (?:at|now|instead|and|in)\b)"
    )
)
team = _matching(
    Rule(r"(?!(?:same|other|new|right|wrong|winning|best|a)\b)[\w-]+(?: [\w-]+)?(?= (?:team|department)\b)")
)
household = _matching(Rule(r"alone\b|on my own|by myself|with (?:my|two|three|an?|some) [\w-]+|with (?-i:[A-Z])\w+"))
zone = _matching(Rule(r"(?:eastern|pacific|central|mountain)(?= (?:standard )?time)|(?:utc|gmt|[ecmp][sd]t|cet)\b"))
diet = _matching(Rule(r"(?:vegetarian|vegan|pesc[ae]tarian|keto|paleo|carnivore|omnivore)\b"))
