"""Read the plain facts that no frame knows: "the timeout is 30 seconds", "I take 50mg of sertraline"."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from biomem.reading import _objects as read
from biomem.reading._claims import Claim
from biomem.reading._english import FUNCTION_WORDS, QUOTED, Rule, either, lexicon, words
from biomem.reading._lexicon import (
    ARRANGEMENTS,
    COLOURS,
    MONTHS,
    NUMBERS,
    ORDINALS,
    PEOPLE,
    ROLES,
    USUAL_WORD,
    WEEKDAYS,
)
from biomem.reading._mood import is_doubtful

# In a longer sentence, a topic and a value may well belong to different clauses.
_DETAIL_WORDS = 15

_MONTH = either(*sorted(MONTHS - {"may"}), "(?-i:May)", "jan|feb|apr|aug|sept?|oct|nov|dec")
_AMOUNT = (
    rf"(?:[$€£]?\d+(?:[,.:/-]\d+)*\w*%?|{either(*(word for word in NUMBERS if word != 'one'))}\b|once|twice)"
    r"(?: ?(?:[ap]\.?m|kg|kilos?|lbs?|pounds|[kc]m|miles?|mg|ml|[gt]b|percent|degrees|dollars|euros|grand|times|"
    r"(?:second|minute|min|hour|day|week|month|year|night)s?)\b)?"
    r"(?: (?:a|an|per|each|every) (?:day|week|month|year|hour))?"
)
_PIECE = either(_AMOUNT, rf"{either(*sorted(WEEKDAYS))}s?\b", rf"{_MONTH}\b", r"noon|midnight")
VALUE = Rule(
    r"(?<![\w'$€£])"
    + either(
        r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
        r"(?-i:\d+ (?:[A-Z][a-z]+ ){1,2}(?:St|Street|Rd|Road|Ave|Avenue|Lane|Close|Drive|Way|Court|Place))\b",
        rf"{_PIECE}(?: (?:at |on |of |the )*{_PIECE}){{0,3}}",
        rf"{either(*sorted(COLOURS))}\b",
        rf"{either(*ORDINALS)}(?= (?:year|grade|floor|semester|term|trimester|class)\b)",
        rf"(?-i:(?<=[\w,:] )(?!I\b){read.NAME}(?: \d+(?:\.\d+)?\b)?)",
    )
)
_LEAD = r"(?:(?:so|and|oh|ok|okay|well|also|btw|fyi|by the way|right now|currently|for context|note),? )*"
_DOES = (
    r"runs?|costs?|starts?|begins?|ends?|leaves?|opens?|closes?|meets?|takes?|ha(?:s|ve)|uses?|go(?:es)?|weighs?|"
    r"lasts?|arrives?|expires?|lands?|attends?|plays?|wears?|eats?|sleeps?|charges?|comes?|lives?|sits?"
)
_OF_A_THING = Rule(
    rf"{_LEAD}(?P<whose>my |our |the )?(?P<noun>(?:[\w'-]+ ){{1,3}}?)(?P<verb>is|are|{_DOES}) (?P<rest>.+)"
)
_HABITS = lexicon("""
    commute work live drink smoke play take use wear ride train sleep eat rent study teach coach subscribe shop park
    keep run cycle walk swim pay charge go host store buy volunteer practice practise
""")
_OF_THE_SPEAKER = Rule(
    rf"{_LEAD}(?:i|we) (?:(?:usually|currently|normally|always|only|still|just) )?(?:(?P<be>am|are) (?:currently )?)?"
    r"(?P<verb>[a-z]+)(?: (?P<rest>.+))?"
)
_WITH_A_VALUE = _HABITS | lexicon(
    "have owe start finish leave meet fly spend save earn bill lift own manage expect stay"
)
_UNDER_WAY = {"flying": "fly", "leaving": "leave", "staying": "stay", "expecting": "expect", "paying": "pay"}
_UNDER_WAY |= {"taking": "take", "charging": "charge", "running": "run", "meeting": "meet", "learning": "learn"}
_HAS = Rule(rf"(?:got )?(?:(?:about |only )?{_AMOUNT} |an? (?:[\w-]+ ){{1,2}}(?:on|at|with) )")
# "I am a blue belt", "in my second year", "on Python 3.9".
_AT_A_LEVEL = Rule(r"(?:an?|in(?: my| the)?|on(?: the)?|with)(?: size)? (.+)")
_SUBSCRIBES = Rule(rf"an? (?-i:({read.NAME})) (subscription|membership|account)$")
_BEFORE_VALUE = Rule(
    r"(?:(?:due|[a-z]+ed|set|held|kept|number|size|over|her|his|my|about|around|only|usually|currently|still|every|"
    r"the|an?|at|in|on|with|called|named|to|for|under|by) )*"
)
_PLACED = Rule(r"(?:at|in|on|with|called|named|to|under) ")
_ON_A = Rule(r"the (?P<value>[\w-]+) (?P<noun>plan|tier|shift|floor|package|schedule|diet|project|account|rota)\b")
_LIGHT = lexicon("""
    keep take have has get got go goes going do set due coming use uses run runs usually currently every per called
    meet meets cost costs new named around about just now right still morning evening day week month year night
""")
_MODIFIER = Rule(r"\w{3,}(?:[^e]ed|ly)$")
_WEARS = Rule(r"(?:braces|glasses|a (?:beard|cast|mortgage|lodger|landline)|(?:long|short) hair)$")
_JUDGES = Rule(r"\w(?:ed|ly|ing)\b|\b(?:too|so|very|wrong|broken|fine|great|bad|good|weak|secure|ugly)$")
_SITED = lexicon("office desk studio shop store dinner lunch reception ceremony club practice storage")
_STATES = lexicon("pregnant unemployed retired")
_SETTINGS = lexicon(
    "theme font handle password mode format language size status style shell framework codename setting contact"
)
_CLAUSE_END = Rule(r"[.!]+$|[,;] .*| (?:and|but|so|because|which|since|[-–—]) .*")
_ANOTHER = lexicon("""
    something everything nothing other second next last first old former previous dream ideal only answer result
    problem error
""")
_POINTS = Rule(r"\b(?:it|that|this|these|those|them|you|your|not|what|how|too|so|hard|well|lot)\b")
_WHEN = Rule(rf"\b(?:at |[$€£])?\d|[$€£]\d|{either(*sorted(WEEKDAYS))}|\b{_MONTH}\b|noon|midnight")
BRIEF = Rule(
    r"\b(?:(?<!as of )(?<!from )(?<!starting )(?<!started )(?<!off )(?:today|tonight|"
    r"this (?:once|time|week|weekend))|temporar\w+|for now|while|just for|"
    r"for (?:the|a|one) (?:day|night|week|weekend|summer|bit|change)|sometimes|briefly)\b"
)
CHANGED = (
    r"(?:had|decided|agreed) to (?:postpone|move|push|change|reschedule|switch|cut|raise|lower|extend|drop)|"
    r"(?:just )?(?:hit|reached)|(?:got|been) (?:bumped|promoted)|renewed|reset|rearranged|tweaked|capped|changed|"
    r"moved|pushed|bumped|upped|raised|lowered|cut|dropped|increased|decreased|reduced|rescheduled|postponed|"
    r"extended|switched|swapped|renamed|replaced|upgraded|downgraded|transferred|relocated|ported|migrated|shifted|"
    r"shortened|doubled|halved|hiked|slashed|trimmed|delayed|slipped|rebooked|revised|updated|adjusted|reassigned|"
    r"jumped|rose|risen|fell|fallen|grew|grown|shrank|climbed|dyed|repainted|(?<!is )(?<!are )painted|converted|"
    r"promoted|rebranded|took over|taken over|taking over|(?:went|gone|going|put|brought|pulled|turned|"
    r"scaled) (?:\w+ ){0,3}?(?:up|down|back|forward)"
)
_HAS_CHANGED = Rule(rf"\b(?:{CHANGED}|(?:up|down) to)\b")


def details(speaker: Claim, text: str) -> Iterator[Claim]:
    """The one plain fact of a short sentence. It displaces nothing, as there may be many meetings and budgets."""
    if text.count(" ") >= _DETAIL_WORDS or QUOTED in text:
        return
    found = _OF_THE_SPEAKER.match(text) or _OF_A_THING.match(text)
    if not found or _HAS_CHANGED.search(text) or is_doubtful(text) or BRIEF.search(text):
        return
    rest = _CLAUSE_END.pattern.sub("", found["rest"] or "")
    topic, held = (_speakers if found.re is _OF_THE_SPEAKER.pattern else _things)(found, rest)
    owner = topic.pop(0) if topic and topic[0] in PEOPLE - ROLES else ""
    if held and 0 < len(topic) <= 3 and "not" not in words(rest):
        who = replace(speaker, subject=USUAL_WORD.get(owner, owner), owned=bool(owner), single=False)
        yield replace(who, predicate="_".join(topic), object=held.strip())


def _content(text: str) -> list[str]:
    return [
        word for word in words(text) if word not in FUNCTION_WORDS and word not in _LIGHT and not _MODIFIER.match(word)
    ]


def _speakers(found: re.Match[str], rest: str) -> tuple[list[str], str]:
    """The topic and the value of "I take 50mg of sertraline"."""
    verb = found["verb"].lower()
    if found["be"]:
        if verb == "on" and (on := _ON_A.match(rest)):
            return [on["noun"]], on["value"]
        if verb in _STATES:
            return ["status"], verb
        if (level := _AT_A_LEVEL.match(f"{verb} {rest}")) and (value := VALUE.match(f"is {level[1]}", 3)):
            after = level[1][len(value[0]) :]
            if not is_name(value[0]):
                return words(after)[:1] + _content(" ".join(words(after)[1:])), value[0]
            return [] if after or verb not in ("on", "with") else [verb], value[0]
        verb = _UNDER_WAY.get(verb, "")
    if verb == "have" and _WEARS.match(rest):
        return ["have"], rest
    if verb == "have" and (held := _SUBSCRIBES.match(rest)):
        return [held[2]], held[1]
    if (verb == "have" and (not _HAS.match(rest) or _POINTS.search(rest))) or rest.count(" ") > 7:
        return [], ""
    value = VALUE.search(f"is {rest}")
    if value and (verb in _WITH_A_VALUE or verb == "learn") and (not is_name(value[0]) or rest.endswith(value[0])):
        return _content(f"{verb} {rest.replace(value[0], '')}") or [verb], value[0]
    habit = verb in _HABITS and not (found["be"] or value) and rest.count(" ") < 4 and not _POINTS.search(rest)
    return [verb], (rest or "yes") if habit else ""


def _things(found: re.Match[str], rest: str) -> tuple[list[str], str]:
    """The topic and the value of "the report is due on March 3"."""
    nouns = [noun for noun in words(found["noun"].replace("'s", "")) if noun != "new"]
    whose, verb = (found["whose"] or "").strip().lower(), found["verb"].lower()
    if not nouns or not FUNCTION_WORDS.isdisjoint(nouns) or not _ANOTHER.isdisjoint(nouns):
        return [], ""
    if rest.endswith(" old") and PEOPLE.isdisjoint(nouns):
        return [], ""
    start, placed = _BEFORE_VALUE.skip(rest), _PLACED.match(rest)
    if not (value := VALUE.match(f"is {rest}", start + 3)):
        if whose in ("my", "our") and nouns[-1] in _SETTINGS and rest.count(" ") < 2 and not _JUDGES.search(rest):
            return nouns, rest
        located = whose and placed and nouns[-1] in ARRANGEMENTS | _SITED and rest.count(" ") < 4
        return nouns, rest[placed.end() :] if placed and located and not _POINTS.search(rest) else ""
    # "Paris is in France" and "the capital is Paris" tell nothing of the speaker's own affairs.
    if (not whose and not _WHEN.search(value[0])) or (
        whose == "the" and is_name(value[0]) and verb == "is" and not placed
    ):
        return [], ""
    topic = nouns + _content(f"{verb} {rest[start + len(value[0]) :]}")
    return topic + [verb] * (len(topic) == 1 and topic[0] in PEOPLE and verb != "is"), value[0]


def is_name(value: str) -> bool:
    return value[0].isupper() and not _WHEN.search(value)
