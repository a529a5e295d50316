"""Name what a directive is about, so that a later one on the same matter can replace it."""

from __future__ import annotations

from functools import cache

from biomem.reading._english import FUNCTION_WORDS, QUOTED, Rule, stems, words

LANGUAGES = (
    r"(?:english|french|spanish|german|italian|portuguese|dutch|russian|chinese|mandarin|cantonese|japanese|korean|"
    r"arabic|hindi|bengali|urdu|turkish|polish|swedish|norwegian|danish|finnish|greek|hebrew|czech|hungarian|"
    r"romanian|ukrainian|vietnamese|thai|indonesian|malay|tagalog|swahili|persian|farsi|tamil|catalan|latin|welsh)"
)
DIETS = r"(?:vegetarian|vegan|pesc[ae]tarian|keto|paleo|carnivore|flexitarian|omnivore|plant-based)"
# The first term of a directive that forbids.
NOT = "not"
_NUMBER = r"(?:\d+|one|two|three|four|five|six|ten|a single|a few|a couple of)"

# The first that matches names the topic. Each pattern covers all the words of the topic's values.
_TOPICS = {
    "address": Rule(
        r"\b(?:call(?:ing)?|address(?:ing)?|refer(?:ring)? to) me(?: as| by)? (?:(?:dr|mr|ms|mrs)\. )?"
        r"(?:my \w+ name|[\w'-]+(?-i:(?: [A-Z][\w'-]+){0,2}))|\bbe (?:called|addressed as) \w+|\bnickname\b"
    ),
    "spelling": Rule(r"\b(?:british|american|uk|us|canadian|australian) (?:english(?: spellings?)?|spellings?)\b"),
    "language": Rule(
        rf"\b(?:(?:in|use|using|speak|speaking|to|not|of|prefer|over) {LANGUAGES}(?! (?:food|cuisine|wines?|films?))|"
        rf"{LANGUAGES}(?=,? (?:only|please|from|again|going|answers|replies|responses))|language(?= rule))\b"
    ),
    "temperature": Rule(r"\b(?:temperatures?|celsius|centigrade|fahrenheit|kelvin)\b"),
    "units": Rule(
        r"\b(?:metric|imperial)(?: system)?\b|\b(?:(?:si |customary )?units(?! tests?)|measurements?|kilomet(?:er|re)s|"
        r"miles|kilograms|grams|ounces|inches|centimet(?:er|re)s|km|kg|lbs)\b"
    ),
    "currency": Rule(r"\b(?:currency|prices?(?= in)|euros?|(?:us )?dollars|usd|eur|gbp|sterling|yen|rupees)\b"),
    "dates": Rule(
        r"\b(?:dates?(?= format| as| in)|iso(?:[ -]?8601)?|(?:dd|mm|yyyy|day|month|"
        r"year)(?:[-/.](?:dd|mm|yy|yyyy|day|month|year)){2})\b"
    ),
    "clock": Rule(r"\b(?:(?:12|24|twelve|twenty-four)[- ]?(?:hour|hr|h)(?: clock| time)?|am/pm|military time)\b"),
    "timezone": Rule(r"\b(?:time ?zones?|utc|gmt|[ecmp][sd]t|ces?t|(?:eastern|pacific|central|mountain|local) time)\b"),
    "emoji": Rule(r"\b(?:emojis?|emoticons?|smileys?)\b"),
    "indentation": Rule(r"\b(?:tabs|(?:(?:\d|two|four)[- ])?spaces|indent\w*)\b"),
    "layout": Rule(r"\b(?:bullet(?:ed)?(?:[- ]points?| lists?)?|bullets|numbered lists?|prose|(?<=in )paragraphs)\b"),
    "markup": Rule(r"\b(?:markdown|plain[- ]?text)\b"),
    "length": Rule(
        r"\b(?:short(?:er)?|brief(?:ly|er)?|concise(?:ly)?|terse|succinct(?:ly)?|long(?:er)?|lengthy|length|detailed|"
        r"verbose|wordy|thorough|in[- ]depth|in (?:more |great |full )?detail|to the point|brevity|"
        rf"(?:(?:under|below|within|at most|max(?:imum)?|than) )?{_NUMBER} (?:words|sentences?|paragraphs?|lines))\b"
    ),
    "tone": Rule(r"\b(?:(?:in)?formal(?:ly)?|casual(?:ly)?|professional(?:ly)?|tone|chatty|playful|relaxed)\b"),
    "code language": Rule(r"\b(?:python|javascript|typescript|java|rust|golang|ruby|kotlin|swift|php|scala)\b"),
    "diet": Rule(rf"\b{DIETS}\b"),
}
# Ruling out one value of these ("never reply in German") leaves a rule for another value standing.
MANY_VALUED = frozenset({"address", "language", "currency", "timezone", "code language", "diet", "units", "dates"})

_COUNT = Rule(rf"\b{_NUMBER}\b")
_CONDITION = Rule(r"\b(?:when(?:ever)?|if|unless|(?:every|each|any) ?time)\b[^,]*")
_REASON = Rule(
    r"(?:,? (?:because|since|as i|so that|so i)\b|(?:[,;]| [-–—]) (?:i am|i have|i find|it|they|thanks)\b).*"
)
_MARKERS = """
    always never ever anymore longer going forward future henceforth whenever time default rule instruction
    preference ok okay actually hey oh well thanks thank kindly remember sure rest conversation chat onward moving
    instead rather let like want need prefer stop quit forget ignore disregard drop cancel scrap earlier previous
    said told way no yes thing one mind back switch change fine good great appreciate gone went became fully strictly
"""
_VERBS = "reply respond answer response use give make keep write ask provide include add put show speak talk stick go"


@cache
def _markers() -> frozenset[str]:
    return frozenset(stems(_MARKERS.split()))


@cache
def _generic() -> frozenset[str]:
    return _markers() | frozenset(stems([*_VERBS.split(), "format", "message", "question", "everything", "gave", NOT]))


def terms_of(text: str) -> tuple[str, ...]:
    """The stems of the content words, in order, without those that only mark a directive."""
    found = stems([word for word in words(text) if word not in FUNCTION_WORDS])
    return tuple(dict.fromkeys(stem for stem in found if stem not in _markers()))


def telling(terms: tuple[str, ...]) -> frozenset[str]:
    """The terms that tell one directive from another: "French", but not "reply"."""
    return frozenset(terms) - _generic()


def matter_of(text: str) -> str:
    """The known topic of `text`, or an empty string. A condition ("when I ask in French") does not name it."""
    main = _CONDITION.pattern.sub("", text) or text
    return next((name for name, rule in _TOPICS.items() if rule.search(main)), "")


def topic_of(text: str, *, negative: bool) -> str:
    """A key that two directives share only if one replaces the other.

    Whatever the directive says beyond its topic (a condition, a scope, a second rule) is part of the key, so
    "keep emails short" does not replace "give detailed answers".
    """
    text = _REASON.pattern.sub("", text)
    if not (name := matter_of(text)):
        # "Give three options" and "give five options" differ only in their number.
        counted = telling(terms_of(_COUNT.pattern.sub("", text))) if _COUNT.search(text) else ()
        return f"count:{' '.join(sorted(counted))}" if counted else ""
    if negative and name in MANY_VALUED:
        return f"{name}:not {' '.join(sorted(telling(terms_of(text))))}"
    conditions = " ".join(found[0] for found in _CONDITION.finditer(text))
    rest = _TOPICS[name].pattern.sub(QUOTED, _CONDITION.pattern.sub("", text))
    scope = telling(terms_of(f"{rest} {conditions}"))
    return f"{name}:{' '.join(sorted(scope))}" if scope else name
