"""Read what a verb phrase claims about its subject."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from biomem.reading import _objects as read
from biomem.reading._attributes import CHANGE_VERB, Attribute, changed_attribute, signals_change
from biomem.reading._english import Rule, lexicon, words
from biomem.reading._frames import BE, FRAMES, MANY, Frame
from biomem.reading._lexicon import (
    ARRANGEMENTS,
    COUNTED,
    EMPLOYERS,
    NOT_EMPLOYERS,
    PARTNERS,
    PRODUCTS,
    ROLES,
    SHOPS,
    USUAL_WORD,
)
from biomem.reading._mood import is_long_ago, is_passing
from biomem.reading._places import known_place
from biomem.reading._values import State


@dataclass(frozen=True, slots=True)
class Claim:
    """One fact as one sentence gives it. An ended claim with an empty object ends whichever value holds.

    `single` says that this value displaces others. It is false for "I also work at Acme", and wherever the rules
    cannot tell a new value from a second one. A claim with no predicate is news of a change to whichever known fact
    its `terms` fit.
    """

    unit: int
    subject: str
    predicate: str
    object: str
    single: bool
    state: State = "current"
    inferred: bool = False
    owned: bool = False
    terms: tuple[str, ...] = ()


_AUXILIARIES = Rule(
    r"(?:(?:am|is|are|was|were|(?:have|has|had)(?! (?:an?|\d+|two|three|four|five|to)\b)|been|do|does|did|not|never|"
    r"no longer|used to|just|finally|recently|now|currently|also|still|actually|officially|already|really|absolutely|"
    r"both|all|since|then|originally|happily|newly|mostly|once|previously|formerly|probably|maybe|apparently|"
    r"basically|totally|definitely|always|only|successfully|eventually|legally|fully|completely|permanently|severely|"
    r"proudly|kind of|sort of|ended up) )*+"
)
_COPULAS = frozenset({"am", "is", "are", "was", "were", "been"})
_NEEDS_COPULA = lexicon(
    "from at with in on up down based allergic dating employed single unemployed fired laid let hired promoted"
)
_PAST_FORMS = lexicon("lived resided worked studied liked loved hated")
_VERB = re.compile(r"([A-Za-z]+) ?")
_AND = Rule(r"(?:,? (?:and|but)(?: then)?|[,;]| [-–—]) ")
_NEW_PERSON = Rule(
    r"(?:have|got|have got) a new (\w+)(?: now)?(?:[,:]| [-–—]| named| called)(?: (?:his|her) name is)? "
)
_COUNT = Rule(r"(?:got )?(\d{1,3}|two|three|four|five|six) (\w+)")
_ANY_MORE = Rule(r"[^,;]{0,30}\b(?:any ?more|any longer)\b")
_BESIDES = Rule(
    r"\b(?:also|too|as well|on the side|part[- ]time|second (?:job|home|car)|side (?:job|gig)|half the|"
    r"(?:on|at) (?:the )?weekends|volunteer\w*|in (?:the )?summers?)\b"
)
_OF_HOUSING = Rule(
    r"\b(?:house|home|flat|apartment|city|town|village|family|wife|husband|kids|rent|neighbou?r\w*|relocated|"
    r"emigrated|live|living|unpack\w*|commute|closer to)\b"
)
_OF_COMPUTING = Rule(
    r"\b(?:servers?|region|cluster|database|hosting|framework|stack|codebase|backend|frontend|data ?cent(?:er|re)|"
    r"fonts?|chapter)\b"
)
_TOWN = Rule(
    r"\w{3}(?:ville|burgh?|borough|bury|field|ford|mouth|chester|ham|ton|port|stad|dorf)$|"
    r"\w (?:city|falls|springs|beach|island|valley|county|bay)$"
)
_DEPARTURE = Rule(
    r"$|[.,;!]| (?:last|in (?-i:[A-Z\d])|for|and|to (?:join|work|start|become)|after|recently|back in|"
    r"this (?:month|year)|\w+ (?:weeks?|months?|years?) ago|[-–—])"
)
_UNREAL_VERBS = lexicon(
    "will would could should might may can must want hope plan wish going need think dreamt dreamed"
)
_ANOTHER_SUBJECT = Rule(
    r"\b(?:i|he|she|they|we|you|it|who|that|which|to (?:move|get|go|be))\b|"
    r"(?:and|but|,) (?:my|the|his|her|(?-i:[A-Z])\w+ [a-z]+(?:ed|s))\b"
)
_WHOLE_COUNT = Rule(r"$|[.,!;:]| (?:now|and|named|called|these|at home)\b")
_JOINED = Rule(
    r"$|[.,;!]| (?:as|last|this|in (?-i:[A-Z\d])|on (?-i:[A-Z])|and|after|recently|yesterday|today|full|\w+ \w+ ago|"
    r"[-–—])"
)
_OF_WORK = Rule(r"\b(?:jobs?|quit|no longer|employer|companies|these days|work(?:ed)?)\b")
_NOUN_FOLLOWS = Rule(r" (?:time|hours|office|team|branch|campus|project|account|style)\b")
_DURATION = Rule(r"^[^,;]{0,30}\b(?:for|since|all my)\b(?!.*\b(?:before|past)\b)")


def role_of(noun: str) -> str:
    """The predicate for a place in the speaker's life that one person fills, or an empty string."""
    return "partner" if noun in PARTNERS else USUAL_WORD.get(noun, noun) if noun in ROLES else ""


def attributed(who: Claim, held: Attribute) -> Iterator[Claim]:
    if not is_passing(held.tail, dated=True):
        state: State = "past" if held.past else "current"
        single = who.single and held.single and not _BESIDES.search(held.tail, 0, 24)
        yield replace(who, predicate=held.predicate, object=read.plain(held.value), single=single, state=state)


def predicates(who: Claim, text: str, start: int) -> Iterator[Claim]:
    """Claims from the verb phrase at `start`, and from those joined to it: "I quit Acme and joined Globex"."""
    yield from _predicate(who, text, start, joined=False)
    opening = text[start : _AUXILIARIES.skip(text, start) + 12].lower().split()
    if _UNREAL_VERBS.isdisjoint(opening):
        for joint in _AND.finditer(text, start, start + 200):
            if _ANOTHER_SUBJECT.search(text, start, joint.start()):
                break
            yield from _predicate(who, text, joint.end(), joined=True)


def _predicate(who: Claim, text: str, start: int, *, joined: bool) -> Iterator[Claim]:
    position = _AUXILIARIES.skip(text, start)
    before = frozenset(text[start:position].lower().split())
    copula = not _COPULAS.isdisjoint(before)
    options: list[tuple[Frame, int, str]] = [(frame, position, "") for frame in FRAMES[BE]] if copula else []
    if found := _VERB.match(text, position):
        verb = found[1].lower()
        elided = (joined and verb in ("based", "allergic")) or (verb == "at" and "now" in before)
        if verb in _NEEDS_COPULA and not copula and not elided:
            return
        if verb != BE:
            options += [(frame, found.end(), verb) for frame in FRAMES.get(verb, ())]
        elif "used" in before:
            options += [(frame, found.end(), "") for frame in FRAMES[BE]]
        if not who.subject and before.isdisjoint(("not", "never", "had")):
            yield from _counted_or_changed(who, text, found)
    for frame, at, verb in options:
        link = frame.link.match(text, at)
        if not link or (frame.needs and not frame.needs.search(text)):
            continue
        rest = text[link.end() : link.end() + 200]
        rest = read.skip_dwelling(rest) if frame.predicate == "lives_in" else rest
        value = frame.reader(rest) if frame.reader else ""
        if frame.reader and not (value and _fits(frame, verb, value, rest[len(value) :], text, link)):
            continue
        if joined and not before and verb in ("like", "love") and not _is_liked(text, start, value):
            continue
        if claim := _claim(who, frame, verb, before, value, rest[len(value) :], text):
            yield claim


def _is_liked(text: str, start: int, value: str) -> bool:
    """With no subject beside it, the word may be no verb: "keepsakes, like my bowl", "a peace and love theme"."""
    general = value[:1].isupper() or value.endswith("s") or value.partition(" ")[0].endswith("ing")
    return general and text.endswith(("and ", "but "), 0, start)


def _counted_or_changed(who: Claim, text: str, verb: re.Match[str]) -> Iterator[Claim]:
    if change := CHANGE_VERB.match(text, verb.start()):
        held = changed_attribute(text[change.end() : change.end() + 200])
        if held and not (change["the"] and ARRANGEMENTS.isdisjoint(held.predicate.split("_"))):
            yield from attributed(who, held)
    elif (new := _NEW_PERSON.match(text, verb.start())) and new[1] in ROLES | PARTNERS:
        if name := read.person(text[new.end() :]):
            yield replace(who, predicate=role_of(new[1]), object=name)
    elif verb[1] == "have" and (count := _COUNT.match(text, verb.end())) and count[2] in COUNTED:
        noun = "children" if count[2] == "kids" else count[2]
        if _WHOLE_COUNT.match(text, count.end()):
            yield replace(who, predicate=f"number_of_{noun}", object=count[1])


def _fits(frame: Frame, verb: str, value: str, tail: str, text: str, link: re.Match[str]) -> bool:
    """Whether an object of the right form is also of the right sort: Oslo, but not React."""
    said = set(words(value))
    place = known_place(re.split(r",| in ", value)[0]) or known_place(value.rpartition(", ")[2])
    if frame.predicate == "lives_in":
        if _NOUN_FOLLOWS.match(tail) or (frame.aspect != "state" and _OF_COMPUTING.search(text)):
            return False
        if place or not (said.isdisjoint(PRODUCTS) and said.isdisjoint(EMPLOYERS | NOT_EMPLOYERS)):
            return bool(place)
        return frame.aspect == "state" or bool(_OF_HOUSING.search(text) or _TOWN.search(value) or "," in value)
    if frame.predicate != "works_at":
        return not (frame.predicate == "partner" and tail.startswith((" off", " a ", " the ")))
    if place or (not verb and not read.occupation(link[0].partition(" ")[2])):
        return False
    if verb in ("at", "with"):
        return (
            bool(said & (EMPLOYERS - SHOPS) or _OF_WORK.search(text)) and " was " not in text and " were " not in text
        )
    if verb == "joined":
        firm = said.isdisjoint(NOT_EMPLOYERS) and not value.islower() and "'" not in value
        return bool(_JOINED.match(tail) and (firm or said & EMPLOYERS))
    if verb in ("left", "quit", "stopped") and "job" not in link[0] and "work" not in link[0]:
        known = bool(_DEPARTURE.match(tail)) or verb == "quit" or frame.aspect == "start"
        return known and said.isdisjoint(NOT_EMPLOYERS) and verb != "stopped" and not value.islower()
    return True


def _state(frame: Frame, verb: str, before: frozenset[str], tail: str) -> State | None:
    if "longer" in before or ("not" in before and _ANY_MORE.match(tail)):
        return "ended" if frame.aspect == "state" else None
    if "not" in before or "never" in before:
        return None
    if frame.aspect != "state":
        return None if "had" in before else "ended" if frame.aspect == "end" else "current"
    if "used" in before:
        return None if before & _COPULAS else "ended"
    perfect = not before.isdisjoint(("have", "has"))
    if before & {"was", "were", "had", "once", "previously", "formerly"} or (verb in _PAST_FORMS and not perfect):
        return "past" if frame.predicate in ("lives_in", "works_at", "job", "studies_at", "partner") else None
    # "I have lived in Rome" is experience, and "I have lived in Rome for years" is where I live.
    return "current" if verb not in _PAST_FORMS or "always" in before or _DURATION.search(tail) else None


def _claim(
    who: Claim, frame: Frame, verb: str, before: frozenset[str], value: str, tail: str, text: str
) -> Claim | None:
    predicate, state = frame.predicate, _state(frame, verb, before, tail)
    if predicate == "likes" and state is None and {"do", "not"} <= before:
        predicate, state = "dislikes", "current"
    event = frame.aspect != "state"
    if state is None or is_passing(
        tail, dated=event or predicate == "age", lasting="been" in before or verb in _PAST_FORMS
    ):
        return None
    single = who.single and predicate not in MANY and "also" not in before and not _BESIDES.search(tail, 0, 40)
    if predicate == "uses":
        predicate = read.product_sort(value)
        single = (
            who.single
            and predicate != "uses"
            and "also" not in before
            and (event or "now" in before or tail.startswith(" now"))
        )
    elif predicate == "household":  # One may live with a wife and with a dog.
        single = single and (event or not value.startswith("with") or signals_change(text))
    elif predicate == "lives_in" and not event and not known_place(value.rpartition(", ")[2]):
        # An unlisted name may be a district of the known city.
        single = single and (signals_change(text) or bool(known_place(re.split(r",| in ", value)[0])))
    inferred = not before.isdisjoint(("probably", "maybe", "apparently", "basically", "kind", "sort"))
    if event and predicate not in ("born_in", "hometown", "graduated_from"):
        inferred = inferred or is_long_ago(text)
    return replace(who, predicate=predicate, object=read.plain(value), single=single, state=state, inferred=inferred)
