"""Find what sentences claim about the speaker, the speaker's people and named people."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from biomem.knowledge import _objects as read
from biomem.knowledge._attributes import CHANGE_VERB, Attribute, attribute, changed_attribute, signals_change
from biomem.knowledge._conflicts import State
from biomem.knowledge._english import FUNCTION_WORDS, Rule, lexicon, words
from biomem.knowledge._frames import BE, FRAMES, MANY, Frame
from biomem.knowledge._lexicon import (
    ACQUAINTANCES,
    COUNTED,
    EMPLOYERS,
    NOT_EMPLOYERS,
    PARTNERS,
    PEOPLE,
    PRODUCTS,
    ROLES,
    USUAL_WORD,
)
from biomem.knowledge._mood import Mood, is_passing, mood, is_long_ago
from biomem.knowledge._places import known_place
from biomem.knowledge._sentences import Sentence


@dataclass(frozen=True, slots=True)
class Claim:
    """One fact as one sentence gives it. An ended claim with an empty object ends whichever value holds.

    `single` says that this value displaces others. It is false for "I also work at Acme", and wherever the rules
    cannot tell a new value from a second one.
    """

    unit: int
    subject: str
    predicate: str
    object: str
    single: bool
    state: State = "current"
    inferred: bool = False
    owned: bool = False


_MINE = Rule(r"\b(?:i|we|my|our)(?= )")
_NAMED = Rule(
    r"\b(?<!['’-])[A-Z][a-zà-ž]++(?: [A-Z][a-zà-ž]++)?(?= (?:is|was|has|now|just|recently|still|no longer|used to|lives|"
    r"lived|works|worked|moved|relocated|joined|left|quit|started|got|turned|drives|likes|loves|hates|married)\b)",
    cased=True,
)
_NOT_NAMES = FUNCTION_WORDS | lexicon("""
    everyone everybody nobody someone somebody anyone everything nothing something one people life work today
    yesterday tomorrow things time none another family finally recently actually never always
""")
_OF_THE_NAMED = frozenset({"lives_in", "works_at", "job", "partner", "born_in", "drives", "allergic_to", "studies_at"})
_TELLS = (" lives in ", " works at ", " works for ", " works as ", " moved to ", " relocated to ", " is married to ")
_AUXILIARIES = Rule(
    r"(?:(?:am|is|are|was|were|(?:have|has|had)(?! (?:an?|\d+|two|three|four|five|to)\b)|been|do|does|did|not|never|no longer|"
    r"used to|just|finally|recently|now|currently|also|still|actually|officially|already|really|absolutely|both|all|"
    r"since|then|originally|happily|newly|mostly|once|previously|formerly|probably|maybe|apparently|basically|"
    r"totally|definitely|always|only|successfully|eventually|severely|proudly|kind of|sort of|ended up) )*+"
)
_COPULAS = frozenset({"am", "is", "are", "was", "were", "been"})
_NEEDS_COPULA = lexicon("from at with in based allergic dating employed single unemployed fired laid let hired promoted")
_PAST_FORMS = lexicon("lived resided worked studied liked loved hated")
_VERB = re.compile(r"([A-Za-z]+) ?")
_AND = Rule(r"(?:,? (?:and|but)(?: then)?|[,;]| [-–—]) ")
_OPENING = Rule(r"(?:[\w ]{2,20}[:,!] )?(?=(?:(?:just|finally|recently|officially|now|currently) )*(?:moved|relocated|started|joined|quit|got|turned|switched|living|working|based|accepted|landed|left|sold|traded) )")
_RELATIVE = Rule(r"((?:(?:older|younger|little|big|best|oldest|youngest|eldest|baby|twin|new|good|close|old) )?)([\w-]+)(?:('s) |,? )")
_SETTLED = Rule(
    r"\b(?:(?:since|after) (?:moving|relocating|(?:my|our|the) move)(?: here| back)? to (?P<moved>)|"
    r"(?:my|our) new (?:apartment|flat|house|home|place|life) (?:here )?in (?P<home>)|"
    r"(?:my (?:new )?(?:job|role|position)(?: as an? [\w ]{3,30}?)?|my first (?:day|week|month)(?: working)?) at (?P<job>)|"
    r"(?:reach|e-?mail|contact|call|text) me (?:at|on) (?P<contact>))"
)
_IS_MY = Rule(r" is (?:now |officially )?(?:(?:my|our) (?:new )?(?P<noun>favou?rite \w+|\w+)|(?P<home>home)(?= now| these))\b(?!')")
_COUNT = Rule(r"(?:got )?(\d{1,3}|two|three|four|five|six) (\w+)")
_ANY_MORE = Rule(r"[^,;]{0,30}\b(?:any ?more|any longer)\b")
_BESIDES = Rule(r"\b(?:also|too|as well|on the side|part[- ]time|second (?:job|home|car)|side (?:job|gig)|half the|(?:on|at) (?:the )?weekends|volunteer\w*|in (?:the )?summers?)\b")
_OF_HOUSING = Rule(r"\b(?:house|home|flat|apartment|city|town|village|family|wife|husband|kids|rent|neighbou?r\w*|relocated|emigrated|live|living|unpack\w*|commute|closer to)\b")
_OF_COMPUTING = Rule(r"\b(?:servers?|region|cluster|database|hosting|framework|stack|codebase|backend|frontend|data ?cent(?:er|re)|fonts?|chapter)\b")
_TOWN = Rule(r"\w{3}(?:ville|burgh?|borough|bury|field|ford|mouth|chester|ham|ton|port|stad|dorf)$|\w (?:city|falls|springs|beach|island|valley|county|bay)$")
_DEPARTURE = Rule(r"$|[.,;!]| (?:last|in (?-i:[A-Z\d])|for|and|to (?:join|work|start|become)|after|recently|back in|this (?:month|year)|\w+ (?:weeks?|months?|years?) ago|[-–—])")


def may_name_someone(text: str) -> bool:
    """A cheap test for whether a text that is not the user's is worth reading for claims."""
    return any(phrase in text for phrase in _TELLS)


def find_claims(sentences: Sequence[Sentence], *, first_person: bool) -> tuple[Claim, ...]:
    """The claims in `sentences`. Unless `first_person`, only those about named people."""
    found: dict[tuple[str, str, str, State], Claim] = {}
    for sentence in sentences:
        if first_person or may_name_someone(sentence.text):
            for claim in _claims(sentence, first_person):
                found.setdefault((claim.subject, claim.predicate, claim.object, claim.state), claim)
    return tuple(found.values())


def _claims(sentence: Sentence, first_person: bool) -> Iterator[Claim]:
    text = sentence.text
    speaker = Claim(sentence.unit, "", "", "", single=True)
    candidates: list[tuple[int, list[Claim]]] = []
    if first_person:
        for found in _MINE.finditer(text):
            owns = found[0].lower() in ("my", "our")
            claims = _possessed(speaker, text, found.end() + 1) if owns else _predicates(speaker, text, found.end() + 1)
            if found[0].lower() == "we":
                claims = (c for c in claims if c.predicate not in ("job", "age", "likes") and " based " not in text)
            candidates.append((found.start(), list(claims)))
        if (opening := _OPENING.match(text)) and not _GERUND_SUBJECT.match(text, opening.end()):
            candidates.append((opening.end(), list(_predicates(speaker, text, opening.end()))))
        candidates.extend((found.start(), list(_implied(speaker, text, found))) for found in _SETTLED.finditer(text))
    for found in _NAMED.finditer(text):
        candidates.append((found.start(), list(_named(speaker, text, found, first_person))))
    for start, claims in candidates:
        if claims and (stance := mood(text, start, presupposed=bool(_SETTLED.match(text, start)))) is not Mood.UNREAL:
            yield from (replace(claim, inferred=True) if stance is Mood.HEDGED else claim for claim in claims)


_GERUND_SUBJECT = Rule(r"(?:living|working|based)\b(?!.{0,40}\b(?:now|these days)\b)|.{0,60}\b(?:would|must|sounds|seems)\b")


def _named(speaker: Claim, text: str, found: re.Match[str], first_person: bool) -> Iterator[Claim]:
    name = " ".join(word for word in found[0].split() if word.lower() not in _NOT_NAMES)
    if not name or not found[0].endswith(name):
        return
    if first_person and (mine := _IS_MY.match(text, found.end())):
        inverted = f"{mine['noun'] or 'home'} is {name}"
        if (held := attribute(inverted, text)) and (held.single or mine["home"]):
            yield from _attributed(speaker, held._replace(tail=text[mine.end() :]))
    elif name.lower() in PEOPLE:
        if first_person:
            yield from _predicates(_relative(speaker, name.lower()), text, found.end() + 1)
    elif not known_place(name) or name.lower() in ("sofia", "victoria", "charlotte", "jordan", "georgia", "madison"):
        claims = _predicates(replace(speaker, subject=name), text, found.end() + 1)
        yield from (claim for claim in claims if claim.predicate in _OF_THE_NAMED)


def _relative(speaker: Claim, noun: str, which: str = "") -> Claim:
    distinct = which if which.strip() not in ("new", "good", "close", "old") else ""
    single = noun not in ACQUAINTANCES or distinct == "best "
    return replace(speaker, subject=distinct + USUAL_WORD.get(noun, noun), owned=True, single=single)


def _possessed(speaker: Claim, text: str, start: int) -> Iterator[Claim]:
    """Claims from the text after "my"."""
    found = _RELATIVE.match(text, start)
    if found and (noun := found[2].lower()) in PEOPLE:
        relative, rest = _relative(speaker, noun, found[1].lower()), text[found.end() :]
        role = "partner" if noun in PARTNERS else USUAL_WORD.get(noun, noun) if noun in ROLES else ""
        if found[3]:
            held = attribute(rest, text)
            if held and held.predicate == "name":
                # A second dog's name does not rename the first.
                yield from _attributed(speaker if role else relative, held._replace(predicate=role or "name", single=bool(role)))
            elif held:
                yield from _attributed(relative, held)
            return
        if name := read.person(rest):
            if role and found[1].lower() != "old ":
                yield replace(speaker, predicate=role, object=name, single=role == "partner" or signals_change(text))
            elif not role:
                yield replace(relative, predicate="name", object=name, single=False)
            after = found.end() + len(name)
            yield from _predicates(replace(speaker, subject=name), text, after + 1 + text.startswith(",", after))
            return
        for claim in _predicates(relative, text, found.end()):
            yield replace(claim, single=False) if claim.predicate == "name" else claim
    if held := attribute(text[start : start + 240], text):
        yield from _attributed(speaker, held)


def _attributed(who: Claim, held: Attribute) -> Iterator[Claim]:
    if not is_passing(held.tail, dated=True):
        state: State = "past" if held.past else "current"
        single = who.single and held.single and not _BESIDES.search(held.tail, 0, 24)
        yield replace(who, predicate=held.predicate, object=read.plain(held.value), single=single, state=state)


def _implied(speaker: Claim, text: str, found: re.Match[str]) -> Iterator[Claim]:
    """Claims that a sentence takes for granted: "since moving to Oslo", "my new job at Acme"."""
    rest = text[found.end() :]
    if found.lastgroup == "contact":
        predicate, value = ("email", read.email(rest)) if read.email(rest) else ("phone", read.telephone(rest))
    elif found.lastgroup == "job":
        predicate, value = "works_at", read.organisation(rest)
    else:
        predicate, value = "lives_in", read.place(rest)
        mine = found.lastgroup == "home" or _FIRST_PERSON.search(text)
        value = value if mine and known_place(value.partition(",")[0]) else ""
    if value and not is_passing(rest[len(value) :]) and not _NOT_YET_OR_NO_MORE.search(text):
        single = signals_change(text) or found.lastgroup == "moved" or "first" in found[0]
        yield replace(speaker, predicate=predicate, object=read.plain(value), single=single, inferred=is_long_ago(text))


_FIRST_PERSON = Rule(r"\b(?:i|we)\b(?!.*\b(?:he|she|they)\b)")
_NOT_YET_OR_NO_MORE = Rule(r"\b(?:will|would|start|starts|starting|next|upcoming|soon|before|quit|left|leav\w+|lost|miss|remember|(?:am|are) moving|going to|prepar\w+)\b")


def _predicates(who: Claim, text: str, start: int) -> Iterator[Claim]:
    """Claims from the verb phrase at `start`, and from those joined to it: "I quit Acme and joined Globex"."""
    yield from _predicate(who, text, start, joined=False)
    opening = text[start : _AUXILIARIES.skip(text, start) + 12].lower().split()
    if _UNREAL_VERBS.isdisjoint(opening):
        for joint in _AND.finditer(text, start, start + 200):
            if _ANOTHER_SUBJECT.search(text, start, joint.start()):
                break
            yield from _predicate(who, text, joint.end(), joined=True)


_UNREAL_VERBS = lexicon("will would could should might may can must want hope plan wish going need think dreamt dreamed")
_ANOTHER_SUBJECT = Rule(r"\b(?:i|he|she|they|we|you|it|who|that|which|to (?:move|get|go|be))\b|(?:and|but|,) (?:my|the|his|her|(?-i:[A-Z])\w+ [a-z]+(?:ed|s))\b")


def _predicate(who: Claim, text: str, start: int, *, joined: bool) -> Iterator[Claim]:
    position = _AUXILIARIES.skip(text, start)
    before = frozenset(text[start:position].lower().split())
    copula = not _COPULAS.isdisjoint(before)
    options: list[tuple[Frame, int, str]] = [(frame, position, "") for frame in FRAMES[BE]] if copula else []
    if found := _VERB.match(text, position):
        verb = found[1].lower()
        if verb in _NEEDS_COPULA and not copula and not (joined and verb in ("based", "allergic")):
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
        rest = read.skip_dwelling(rest) if frame.reader is read.place else rest
        value = frame.reader(rest) if frame.reader else ""
        if frame.reader and not (value and _fits(frame, verb, value, rest[len(value) :], text, link)):
            continue
        if claim := _claim(who, frame, verb, before, value, rest[len(value) :], text):
            yield claim


def _counted_or_changed(who: Claim, text: str, verb: re.Match[str]) -> Iterator[Claim]:
    if change := CHANGE_VERB.match(text, verb.start()):
        if held := changed_attribute(text[change.end() : change.end() + 200]):
            yield from _attributed(who, held)
    elif verb[1] == "have" and (count := _COUNT.match(text, verb.end())) and count[2] in COUNTED:
        noun = "children" if count[2] == "kids" else count[2]
        if _WHOLE_COUNT.match(text, count.end()):
            yield replace(who, predicate=f"number_of_{noun}", object=count[1])


_WHOLE_COUNT = Rule(r"$|[.,!;:]| (?:now|and|named|called|these|at home)\b")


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
    if verb == "joined":
        return said.isdisjoint(NOT_EMPLOYERS) and not value.islower() and bool(_JOINED.match(tail)) and "'" not in value or bool(said & EMPLOYERS) and bool(_JOINED.match(tail))
    if verb in ("left", "quit", "stopped") and "job" not in link[0] and "work" not in link[0]:
        known = bool(_DEPARTURE.match(tail)) or verb == "quit" or frame.aspect == "start"
        return known and said.isdisjoint(NOT_EMPLOYERS) and verb != "stopped" and not value.islower()
    return True


_JOINED = Rule(r"$|[.,;!]| (?:as|last|this|in (?-i:[A-Z\d])|on (?-i:[A-Z])|and|after|recently|yesterday|today|full|\w+ \w+ ago|[-–—])")
_NOUN_FOLLOWS = Rule(r" (?:time|hours|office|team|branch|campus|project|account|style)\b")


def _state(frame: Frame, verb: str, before: frozenset[str], tail: str) -> State | None:
    if "longer" in before or ("not" in before and _ANY_MORE.match(tail)):
        return "ended" if frame.aspect == "state" else None
    if "not" in before or "never" in before:
        return None
    if frame.aspect != "state":
        return None if "had" in before else "ended" if frame.aspect == "end" else "current"
    if "used" in before:
        return None if before & _COPULAS else "past"
    perfect = not before.isdisjoint(("have", "has"))
    if before & {"was", "were", "had", "once", "previously", "formerly"} or (verb in _PAST_FORMS and not perfect):
        return "past" if frame.predicate in ("lives_in", "works_at", "job", "studies_at", "partner") else None
    # "I have lived in Rome" is experience, and "I have lived in Rome for years" is where I live.
    return "current" if verb not in _PAST_FORMS or "always" in before or _DURATION.search(tail) else None


_DURATION = Rule(r"^[^,;]{0,30}\b(?:for|since|all my)\b(?!.*\b(?:before|past)\b)")


def _claim(who: Claim, frame: Frame, verb: str, before: frozenset[str], value: str, tail: str, text: str) -> Claim | None:
    predicate, state = frame.predicate, _state(frame, verb, before, tail)
    if predicate == "likes" and state is None and {"do", "not"} <= before:
        predicate, state = "dislikes", "current"
    event = frame.aspect != "state"
    if state is None or is_passing(tail, dated=event or predicate == "age", lasting="been" in before or verb in _PAST_FORMS):
        return None
    single = who.single and predicate not in MANY and "also" not in before and not _BESIDES.search(tail, 0, 40)
    if predicate == "uses":
        predicate = read.product_sort(value)
        single = who.single and predicate != "uses" and "also" not in before and (event or "now" in before or tail.startswith(" now"))
    elif predicate == "lives_in" and not event and not known_place(value.rpartition(", ")[2]):
        # An unlisted name may be a district of the known city.
        single = single and (signals_change(text) or bool(known_place(re.split(r",| in ", value)[0])))
    inferred = not before.isdisjoint(("probably", "maybe", "apparently", "basically", "kind", "sort"))
    if event and predicate not in ("born_in", "hometown", "graduated_from"):
        inferred = inferred or is_long_ago(text)
    return replace(who, predicate=predicate, object=read.plain(value), single=single, state=state, inferred=inferred)
