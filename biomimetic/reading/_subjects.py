"""Find whom a sentence is about: the speaker, one of the speaker's people, or a named person."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from biomem.reading import _objects as read
from biomem.reading._attributes import Attribute, attribute, signals_change
from biomem.reading._claims import Claim, attributed, predicates, role_of
from biomem.reading._details import details
from biomem.reading._english import FUNCTION_WORDS, Rule, lexicon
from biomem.reading._lexicon import ACQUAINTANCES, ARRANGEMENTS, PEOPLE, USUAL_WORD
from biomem.reading._mood import Mood, is_long_ago, is_passing, mood
from biomem.reading._news import news
from biomem.reading._places import known_place
from biomem.reading._sentences import Sentence
from biomem.reading._values import State

_MINE = Rule(r"\b(?:i|we|my|our)(?= )")
_NAMED = Rule(
    r"\b(?<!['’-])[A-Z][a-zà-ž]++(?: [A-Z][a-zà-ž]++)?(?= (?:is|was|has|hired|and I|now|just|recently|still|"
    r"no longer|used to|lives|lived|works|worked|moved|relocated|joined|left|quit|started|got|turned|drives|likes|"
    r"loves|hates|married)\b)",
    cased=True,
)
_NOT_NAMES = FUNCTION_WORDS | lexicon("""
    everyone everybody nobody someone somebody anyone everything nothing something one people life work today
    yesterday tomorrow things time none another family finally recently actually never always
""")
_OF_THE_NAMED = frozenset({"lives_in", "works_at", "job", "partner", "born_in", "drives", "allergic_to", "studies_at"})
_TELLS = (" lives in ", " works at ", " works for ", " works as ", " moved to ", " relocated to ", " is married to ")
_OPENING = Rule(
    r"(?:[\w ]{2,20}[:,!] )?(?=(?:(?:just|finally|recently|officially|now|currently) )*(?:moved|relocated|started|"
    r"joined|quit|got|turned|switched|living|working|based|accepted|landed|left|sold|traded|changed|upgraded|bought|"
    r"at|signed|became) )"
)
_RELATIVE = Rule(
    r"((?:(?:older|younger|little|big|best|oldest|youngest|eldest|baby|twin|new|good|close|old) )?)([\w-]+)(?:('s) |"
    r",? )"
)
_SETTLED = Rule(
    r"\b(?:(?:since|after) (?:moving|relocating|(?:my|our|the) move)(?: here| back)? to (?P<moved>)|"
    r"(?:my|our) new (?:apartment|flat|house|home|place|life) (?:here )?in (?P<home>)|"
    r"(?:my (?:new )?(?:job|role|position)(?: as an? [\w ]{3,30}?)?|(?:my |^)first (?:day|week|"
    r"month)(?: working)?) at (?P<job>)|(?:reach|e-?mail|contact|call|text) me (?:at|on) (?P<contact>)|"
    r"home (?:for me )?is (?:now )?(?P<base>))"
)
_IS_MY = Rule(
    r" (?:is|has become|has been) (?:now |officially )?(?:(?:my|our) (?:new )?(?P<noun>favou?rite \w+|\w+)|"
    r"(?:my |our )?(?P<home>home)(?= now| these| since| for))\b(?!')"
)
_WITH_ME = Rule(
    r" (?:(?P<hired>(?:just )?hired me\b)|and I (?:have |just |finally )*(?:broke(?:n)? up|split up|"
    r"(?:got |are )divorced)(?! the)|and I (?:just |finally )*(?:got|are|are now) (?P<status>married|engaged)\b)"
)
_ARRANGED = Rule(
    r"(?:[\w ]{2,20}[:,!] )?(?P<the>the )?(?=(?:[\w-]+ ){0,2}?(?P<noun>[\w-]+) (?:is|was|has|got|moved|went)\b)"
)
_CALLS_ME = Rule(r"(?:everyone|everybody|people|most people) calls? me (?-i:([A-Z]\w+))")
_DIVORCED = Rule(r"divorce (?:was|is|got|has been) (?:now |finally )?final")
_GERUND_SUBJECT = Rule(
    r"(?:living|working|based)\b(?!.{0,40}\b(?:now|these days|at last)\b)|.{0,60}\b(?:would|must|sounds|seems)\b"
)
_FIRST_PERSON = Rule(r"\b(?:i|we)\b(?!.*\b(?:he|she|they)\b)")
_NOT_YET_OR_NO_MORE = Rule(
    r"\b(?:will|would|start|starts|starting|next|upcoming|soon|before|quit|left|leav\w+|lost|miss|remember|"
    r"(?:am|are) moving|going to|prepar\w+)\b"
)


def may_name_someone(text: str) -> bool:
    """A cheap test for whether a text that is not the user's is worth reading for claims."""
    return any(phrase in text for phrase in _TELLS)


def find_claims(sentences: Sequence[Sentence], *, first_person: bool) -> tuple[Claim, ...]:
    """The claims in `sentences`. Unless `first_person`, only those about named people."""
    found: dict[tuple[str, str, str, State], Claim] = {}
    for before, sentence in zip((None, *sentences), sentences, strict=False):
        claims = list(_claims(sentence, first_person)) if first_person or may_name_someone(sentence.text) else []
        if first_person:
            speaker = Claim(sentence.unit, "", "", "", single=True)
            # An exclamation may name the topic of what follows: "New number! 555-0187".
            brief = before and before.text.count(" ") < 3 and before.unit + 1 == sentence.unit
            if not any(claim.object for claim in claims):
                claims += details(speaker, sentence.text)
            claims += news(speaker, f"{before.text} {sentence.text}" if before and brief else sentence.text)
        for claim in claims:
            found.setdefault((claim.subject, claim.predicate, claim.object, claim.state), claim)
    return tuple(found.values())


def _claims(sentence: Sentence, first_person: bool) -> Iterator[Claim]:
    text, speaker = sentence.text, Claim(sentence.unit, "", "", "", single=True)
    candidates = list(_of_the_speaker(speaker, text)) if first_person else []
    candidates += [(found.start(), _named(speaker, text, found, first_person)) for found in _NAMED.finditer(text)]
    for start, reading in candidates:
        if claims := list(reading):
            stance = mood(text, start, presupposed=bool(_SETTLED.match(text, start)))
            if stance is not Mood.UNREAL:
                yield from (replace(claim, inferred=True) if stance is Mood.HEDGED else claim for claim in claims)


def _of_the_speaker(speaker: Claim, text: str) -> Iterator[tuple[int, Iterator[Claim]]]:
    """Each place where a claim about the speaker may begin, with the claims that begin there."""
    for found in _MINE.finditer(text):
        word, start = found[0].lower(), found.end() + 1
        claims = _possessed(speaker, text, start) if word in ("my", "our") else predicates(speaker, text, start)
        if word == "we":  # Often a firm, whose seat is not the speaker's home.
            claims = (c for c in claims if c.predicate not in ("job", "age", "likes") and " based " not in text)
        yield found.start(), claims
    if (opening := _OPENING.match(text)) and not _GERUND_SUBJECT.match(text, opening.end()):
        yield opening.end(), predicates(speaker, text, opening.end())
    if (arranged := _ARRANGED.match(text)) and (held := _arrangement(text, arranged)):
        yield arranged.start("the") if arranged["the"] else arranged.end(), attributed(speaker, held)
    if called := _CALLS_ME.match(text):
        yield 0, iter([replace(speaker, predicate="nickname", object=called[1])])
    for found in _SETTLED.finditer(text):
        yield found.start(), _implied(speaker, text, found)


def _arrangement(text: str, found: re.Match[str]) -> Attribute | None:
    """Read "the deadline is March 3" and "rent went up to $900"."""
    held = attribute(text[found.end() :], text) if found["noun"].lower() in ARRANGEMENTS else None
    return held if held and "'" not in text[: found.end("noun")] else None


def _named(speaker: Claim, text: str, found: re.Match[str], first_person: bool) -> Iterator[Claim]:
    name = " ".join(word for word in found[0].split() if word == "Will" or word.lower() not in _NOT_NAMES)
    if not name or not found[0].endswith(name):
        return
    if first_person and (event := _WITH_ME.match(text, found.end())):
        if event["hired"]:
            yield replace(speaker, predicate="works_at", object=name, inferred=is_long_ago(text))
        elif event["status"]:
            yield replace(speaker, predicate="marital_status", object=event["status"], inferred=is_long_ago(text))
        else:
            yield replace(speaker, predicate="partner", object=name, state="ended")
    elif first_person and (mine := _IS_MY.match(text, found.end())):
        inverted = f"{mine['noun'] or 'home'} is {name}"
        if (held := attribute(inverted, text)) and (held.single or mine["home"]):
            yield from attributed(speaker, held._replace(tail=text[mine.end() :]))
    elif name.lower() in PEOPLE:
        if first_person:
            yield from predicates(_relative(speaker, name.lower()), text, found.end() + 1)
    elif not known_place(name) or name.lower() in ("sofia", "victoria", "charlotte", "jordan", "georgia", "madison"):
        claims = predicates(replace(speaker, subject=name), text, found.end() + 1)
        yield from (claim for claim in claims if claim.predicate in _OF_THE_NAMED)


def _relative(speaker: Claim, noun: str, which: str = "") -> Claim:
    distinct = which if which.strip() not in ("new", "good", "close", "old") else ""
    single = noun not in ACQUAINTANCES or distinct == "best "
    return replace(speaker, subject=distinct + USUAL_WORD.get(noun, noun), owned=True, single=single)


def _possessed(speaker: Claim, text: str, start: int) -> Iterator[Claim]:
    """Claims from the text after "my"."""
    if _DIVORCED.match(text, start):
        yield replace(speaker, predicate="marital_status", object="divorced")
    found = _RELATIVE.match(text, start)
    if found and (noun := found[2].lower()) in PEOPLE:
        relative, rest = _relative(speaker, noun, found[1].lower()), text[found.end() :]
        role = role_of(noun)
        if found[3]:
            held = attribute(rest, text)
            if held and held.predicate == "name":
                # A second dog's name does not rename the first.
                yield from attributed(
                    speaker if role else relative, held._replace(predicate=role or "name", single=bool(role))
                )
            elif held:
                yield from attributed(relative, held)
            return
        if name := read.person(rest):
            if role and found[1].lower() != "old ":
                yield replace(speaker, predicate=role, object=name, single=role == "partner" or signals_change(text))
            elif not role:
                yield replace(relative, predicate="name", object=name, single=False)
            after = found.end() + len(name)
            yield from predicates(replace(speaker, subject=name), text, after + 1 + text.startswith(",", after))
            return
        for claim in predicates(relative, text, found.end()):
            yield replace(claim, single=False) if claim.predicate == "name" else claim
    if held := attribute(text[start : start + 240], text):
        yield from attributed(speaker, held)


def _implied(speaker: Claim, text: str, found: re.Match[str]) -> Iterator[Claim]:
    """Claims that a sentence takes for granted: "since moving to Oslo", "my new job at Acme"."""
    rest = text[found.end() :]
    if found.lastgroup == "contact":
        predicate, value = ("email", read.email(rest)) if read.email(rest) else ("phone", read.telephone(rest))
    elif found.lastgroup == "job":
        predicate, value = "works_at", read.organisation(rest)
    else:
        predicate, value = "lives_in", read.place(rest)
        mine = found.lastgroup in ("home", "base") or _FIRST_PERSON.search(text)
        value = value if mine and known_place(value.partition(",")[0]) else ""
    if value and not is_passing(rest[len(value) :]) and not _NOT_YET_OR_NO_MORE.search(text):
        single = signals_change(text) or found.lastgroup == "moved" or "first" in found[0].lower()
        yield replace(speaker, predicate=predicate, object=read.plain(value), single=single, inferred=is_long_ago(text))
