"""Read the news that something has changed, where no frame says what.

News seldom repeats the wording of what it corrects ("we bumped the timeout to 60s"), so it is kept as a claim with
no predicate. `_revisions` later finds the known fact that it is about, if there is one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from biomem.reading import _objects as read
from biomem.reading._claims import Claim
from biomem.reading._details import BRIEF, CHANGED, VALUE, is_name
from biomem.reading._english import FUNCTION_WORDS, QUOTED, Rule, either, words
from biomem.reading._lexicon import NUMBERS, PEOPLE, ROLES, USUAL_WORD
from biomem.reading._mood import is_doubtful, is_long_ago

_NEWS_WORDS = 28

_MARKERS = (
    r"now|nowadays|these days|as of|new|instead|correction|actually|change of|scratch that|make that|turns out|"
    r"from here on|(?:up|down) (?:to|from)|no longer|any ?more|after all|wiped|(?<=old )(?:one|address|number)|"
    r"i meant|my mistake|make it|got my|started today|officially|upgrade|permanently|for good"
)
_GAVE_UP = (
    r"ditched|quit|dropped(?=.* and (?:took|picked) up)|gave up(?: on)?|given up|sold|cancell?ed|replaced|swapped|"
    r"traded(?: in)?|renamed|got rid of|dumped|abandoned|moved off|uninstalled|no longer(?: \w+)?|done with|"
    r"retired from|laid off (?:by|from)|took over from|taken over from|stopped(?= \w+ing)|closed(?=.*\baccount)|"
    r"scrapped|called off|finished with|handed in my \w+ at|(?:good)?bye(?: to)?|no more|came off|dropped out of|"
    r"(?:switched|moved|changed|migrated|transferred)(?: \w+){0,3}? from"
)
_IS_GONE = (
    r"retired|resigned|died|came off|left the (?:company|firm|practice|team)|moved out|closed down|shut down|"
    r"did not stick|fell through|(?:is|are|was|got|has been) (?:off\b(?! \w)|cancell?ed|called off|dead|gone|history|"
    r"no more|scrapped)"
)
_PHRASE = (
    r"(?:(?!(?:and|but|so|is|was|for|to|with|as|now|last|this|in|after|because|any ?more|yesterday)\b)[\w'&-]+ ?){1,5}"
)
_DROPPED = Rule(
    either(
        r"(?:^|(?<=[,;:] )|(?<=\band )|\b(?:i|we) )(?:(?:have|am|are|got|just|finally|"
        rf"was) )*(?:{_GAVE_UP}) (?P<a>{_PHRASE})",
        rf"(?:^|(?<=[,;:] ))(?P<b>(?:[\w'.-]+ ){{1,4}}?)(?:has )?(?:{_IS_GONE})\b",
        r"^(?P<f>\w+)'s (?:history|gone|no more)\b",
        r"\b(?:took over from|taken over from|replace[sd]|overt(?:aken|ook)|divorce from|split (?:up )?(?:from|with))"
        rf" (?P<c>{_PHRASE})",
        rf"\b(?:i|we) (?:do|am|are) not (?P<d>{_PHRASE})any ?more",
        rf"\b(?:now|these days|nowadays)\b.*?\b(?:instead of|rather than) (?P<e>{_PHRASE})",
    )
)
# Events that end a state without naming it.
_OUTGROWN = {
    "single": r"(?:have|got) (?:got )?an? (?:new )?(?:boy|girl)friend|(?:am|started) (?:dating|seeing someone)",
    "student": r"graduated(?! from high)|finished (?:my degree|university|college)",
    "pregnant": r"gave birth|had (?:the|my|our) baby",
    "unemployed": r"(?:got|landed|found|started) (?:an?|my|the) (?:new )?job|got hired|started working",
}
_OUTGROWS = Rule(
    r"(?:^|\b(?:i|we) )(?:(?:have|just|finally) )*?"
    + either(*(f"(?P<{state}>{event})" for state, event in _OUTGROWN.items()))
)
# Occasions that imply their topic, each with the form of its new value.
_NAME_AFTER = rf" (?:an? )?(?-i:({read.NAME}))"
_OCCASIONS = (
    (
        "residence",
        Rule(
            r"(?:after|since) (?:the|my|our) move|settl(?:ed|ing) in|unpack|"
            r"(?:my|our|the) new (?:place|flat|apartment|house|home|city)|moved (?:in|house)\b|(?:into|new) life in|"
            r"signed (?:a|the) lease"
        ),
        Rule(rf"\b(?:in|into|to){_NAME_AFTER}"),
    ),
    (
        "employer",
        Rule(
            r"new (?:job|gig|role|employer)|(?:changed|switched) (?:jobs|companies)|jumped ship|poached|onboarding|"
            r"handed in my"
        ),
        Rule(rf"\b(?:at|to|by|(?:job|gig|role|now|am) with){_NAME_AFTER}"),
    ),
    (
        "car",
        Rule(r"new (?:car|ride|wheels)|\btraded|exchanged|totall?ed|wr(?:ote|itten) off"),
        Rule(rf"\b(?:an?|is){_NAME_AFTER}"),
    ),
    (
        "plan",
        Rule(r"(?:up|down)graded"),
        Rule(r"\bto (?:the )?(pro|premium|plus|basic|free|business|enterprise|paid)\b"),
    ),
    ("carrier", Rule(r"ported my"), Rule(rf"\bto{_NAME_AFTER}")),
)
_NOT_SETTLED = Rule(
    r"\b(?:appl(?:y|ied)|interview|offer|saw|look|search|hunt|posted|hotel|hostel|airbnb|rent(?:al|ed)|visit|"
    r"start(?:s|ing)?\b)|(?:'s|s') new"
)
_SOMEONE_ELSE = Rule(
    r"(?!(?:I|We|It|Just|Finally|Life|Today|Three|Two)\b)[A-Z][a-z]+(?:'s| is| has| just| got| was| [a-z]+(?:ed|s))\b",
    cased=True,
)
_NEWS = Rule(
    rf"\b(?:{CHANGED}|{_MARKERS}|{_GAVE_UP}|{_IS_GONE}|settl(?:ed|ing)|unpack\w*|the move|life in|lease|"
    r"history|overt(?:aken|ook)|divorce|split|jumped|"
    r"poached|onboarding|totall?ed)\b"
)
_SIGNALS = Rule(rf"\b(?:{CHANGED}|{_MARKERS})\b")
# The old value and the time of the change, neither of which is the new value.
_ASIDE = Rule(
    r"\b(?:(?:from|not|instead of|rather than|used to be|(?<=[,(] )was) (?:(?!to\b|as\b)[^\s,;]+ ?){1,3}|"
    r"(?:as of|since|starting|last|this) \w+|\w+ \w+ ago|yesterday|by [$€£]?\d\S*)"
)
_NO_NEWS = Rule(
    r"\b(?:also|too|as well|another|extra|additional|(?:a|my|our) (?:second|other)|same|still|unchanged|he|she|"
    r"his(?! name)|her(?! name)|their|your|you|(?<!do )(?<!am )(?<!are )(?<!did )(?<!, )not(?! .* any ?more)|never|"
    r"nobody|no one)\b|\b(?:did|do|am|are) not (?!stick|.* any ?more)"
)
_TARGET = Rule(
    r"(?:\b(?:to|for|with|is|are|be|on|at|in|as|now|called|named|put|installed|using|see|until|through|that)|"
    r"[,:!])(?: an?| the)? $"
)
_PLAIN_TARGET = Rule(
    rf"\b(?:(?:{CHANGED})\b[^,;]*? to|is (?:now )?(?:at|in|on|over)|now (?:at|in|on|over)|"
    r"is now) (?P<value>(?:an? |the |my |our )?[a-z][\w-]+(?: [\w-]+)?)"
)
_ANOTHERS = Rule(r"\b[A-Z]\w+'s (?!history|gone|no more|been|done|got|changed|moved|instead|now|from)[a-z]", cased=True)
_SUCCESSOR = Rule(rf"({read.NAME}) (?:has |is )?(?:took over|taken over|taking over|replaced|replaces)", cased=True)
_CALLED_NEW = Rule(r"(?:^|[,:] |\b(?:my|our|the|a) )new ((?:[\w-]+ ?){1,3})")
_NEXT_WORD = Rule(r"(?: new| more)? ([a-z]+s|people|staff)\b", cased=True)
_AGENT = Rule(rf"\b{either(*sorted(ROLES))} (?!is\b|now\b|has changed)\w")
_BETWEEN_TOPICS = Rule(rf"\b(?:{CHANGED}|{_MARKERS})\b|\b(?:got|next|through|until|\w{{3,}}ed)\b|[,;:.!(){QUOTED}]")
_JOINS = Rule(r"'s\b| (?:for|of) (?:the |my |our )?")


def news(speaker: Claim, text: str) -> Iterator[Claim]:
    """Each value that the sentence may be giving as new, and each thing that it gives up."""
    if text.count(" ") >= _NEWS_WORDS:
        return
    outgrown = _OUTGROWS.search(text)
    if not (outgrown or _NEWS.search(text)) or is_doubtful(text) or is_long_ago(text) or BRIEF.search(text):
        return
    if outgrown:
        yield replace(speaker, object=outgrown.lastgroup or "", state="ended")
    if _NO_NEWS.search(text):
        return
    text = text.replace(QUOTED, "")
    owners = tuple(f"@{USUAL_WORD.get(word, word)}" for word in words(text) if word in PEOPLE and word not in ROLES)
    owners += ("@",) * bool(_ANOTHERS.search(text))
    for found in _DROPPED.finditer(text):
        if not FUNCTION_WORDS.issuperset(words(dropped := found[found.lastgroup or 0].strip())):
            yield replace(speaker, object=dropped, state="ended", terms=owners)
    kept = _ASIDE.pattern.sub(", ", text)
    if not (_SOMEONE_ELSE.match(text) or _NOT_SETTLED.search(text)):
        for topic, cue, value in _OCCASIONS:
            if cue.search(text):
                yield from (replace(speaker, object=found[1], terms=(*owners, topic)) for found in value.finditer(kept))
    if _SIGNALS.search(text):
        offered, topics = _offered(text, kept)
        yield from (replace(speaker, object=value, terms=(*owners, *topics)) for value in offered[:4])


def _offered(text: str, kept: str) -> tuple[list[str], list[str]]:
    """The possible new values, likeliest first, and the possible topics. `kept` is `text` without its asides."""
    values = [found for found in VALUE.finditer(kept) if not is_name(found[0]) or _is_new_name(kept, found)]
    offered = [_with_its_noun(kept, found) for found in values] + [found[1] for found in _SUCCESSOR.finditer(text)]
    if not offered and not _AGENT.search(kept):
        offered = [found["value"] for found in _PLAIN_TARGET.finditer(kept)][:1]
    rest = kept
    for found in values:
        rest = rest.replace(found[0], ",")
    if any(signal[0].lower() != "new" for signal in _SIGNALS.finditer(text)):
        return offered, list(_topics(rest))
    # Only what is called new has changed.
    called_new = [found[1] for part in (kept, rest) for found in _CALLED_NEW.finditer(part)]
    topics = [topic for phrase in called_new for topic in islice(_topics(phrase), 1)]
    return offered if topics else [], topics


def _with_its_noun(text: str, value: re.Match[str]) -> str:
    """A bare number counts the noun after it, and "12 attendees" is no new time for a meeting."""
    noun = _NEXT_WORD.match(text, value.end())
    counts = noun and (value[0].isdigit() or value[0] in NUMBERS) and noun[1] not in FUNCTION_WORDS
    return f"{value[0]}{noun[0]}" if noun and counts and not _NEWS.match(noun[1]) else value[0].strip()


def _is_new_name(text: str, name: re.Match[str]) -> bool:
    """In "my manager moved to Berlin" the manager is the one who acts, and Berlin is no new manager."""
    before = text[: name.start()]
    return bool(_TARGET.search(before)) and not (_AGENT.search(before) and "new" not in before.lower())


def _topics(text: str) -> Iterator[str]:
    """The runs of content words. "The budget for the trip" is one, so it can't be taken for any other budget."""
    for part in _BETWEEN_TOPICS.pattern.split(_JOINS.pattern.sub(" ", text)):
        run: list[str] = []
        for word in (*words(part), "the"):
            if word not in FUNCTION_WORDS:
                run.append(word)
            elif run:
                yield " ".join(run)
                run = []
