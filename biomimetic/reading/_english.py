"""What all the English rules share: patterns compiled on first use, words, stems and a language check."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from functools import cached_property

import Stemmer

# Stands for the marks and spaces of a quotation. It is a letter, so the quotation is one word that no rule matches.
QUOTED = "ǂ"


class Rule:
    """A regular expression that is compiled when first used, since compiling all of them would slow the import."""

    def __init__(self, source: str, *, cased: bool = False) -> None:
        self._source, self._flags = source, re.NOFLAG if cased else re.IGNORECASE

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self._source, self._flags)

    @cached_property
    def match(self) -> Callable[..., re.Match[str] | None]:
        return self.pattern.match

    @cached_property
    def search(self) -> Callable[..., re.Match[str] | None]:
        return self.pattern.search

    @cached_property
    def finditer(self) -> Callable[..., Iterator[re.Match[str]]]:
        return self.pattern.finditer

    def skip(self, text: str, start: int = 0) -> int:
        """Where a match at `start` ends, or `start` if there is none."""
        found = self.match(text, start)
        return found.end() if found else start


def either(*patterns: str) -> str:
    """A pattern that matches any one of `patterns`."""
    return f"(?:{'|'.join(patterns)})"


def lexicon(entries: str) -> frozenset[str]:
    """The set of the words in `entries`."""
    return frozenset(entries.split())


FUNCTION_WORDS = lexicon("""
    a about after again all also am an and any are as at be because been before being both but by can could did do
    does doing each even every for from had has have he her here him his how i if in into is it its just me might
    more most much must my myself no nor not now of off on once only onto or other our out over own please really s
    shall she should so some such than that the their them then there these they this those to too up us very was we
    were what when where which while who why will with would you your yours yourself
""")
# The commonest words of other languages in Latin script, less those that are also English.
_FOREIGN = lexicon("""
    el los las una es y que por para con del mi yo siempre nunca pero muy estoy vivo soy le les des une et est je tu
    vous nous dans pour avec pas toujours suis mon sur du au der das und ist ich nicht ein eine mit auf immer bitte
    mein meine zu sie wir il di che sono sempre della io ho gli um uma não você eu em meu minha het een ik niet van
    voor och är jag att på og jeg ikke det nie się jest że na w z bir bu için ben yang dan saya di tidak de la en
    ja ei olen minä és az egy și să este je se tôi và là của ang ng ako
""")
_WORD = re.compile(r"[^\W_ǂ]+")
_INNER_NAME = re.compile(r"(?<=\w )[A-Z]\w*")
_LATIN = re.compile(r"[a-z]+")
_local = threading.local()


def words(text: str) -> list[str]:
    """The lower-case words of `text`."""
    return _WORD.findall(text.lower())


def stems(tokens: list[str]) -> list[str]:
    """Snowball stems. A stemmer keeps state, so each thread has its own."""
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    stemmed: list[str] = _local.stemmer.stemWords(tokens)
    return stemmed


def is_english(sample: str) -> bool:
    """False where another script or another language's function words prevail."""
    tokens = words(sample)
    if not sample.isascii() and 2 * sum(map(len, _LATIN.findall(sample.lower()))) < sum(map(len, tokens)):
        return False
    if _FOREIGN.isdisjoint(tokens):
        return True
    # Within a sentence, a word with a capital is a name: "call me Ben", "moved to Los Angeles".
    foreign = sum(token in _FOREIGN for token in words(_INNER_NAME.sub("", sample)))
    return foreign < 2 or foreign < sum(token in FUNCTION_WORDS for token in tokens)


_SHORT_FORM = Rule(
    r"\b(?:(?:can|won|shan|let|it|that|here|there|what|he|she|who|name)'[st]|[a-z]{2,6}n't|"
    r"(?:i|we|you|they)'(?:m|re|ve|ll|d)|(?:it|that)'(?:d|ll)|im|ive|dont|cant|cannot|pls|plz|gonna|wanna|"
    r"nevr|alway|alwys|alwasy|wont|ur|u|youre|thats|alwyas|allways)\b"
)
_IRREGULAR = {
    "can't": "can not", "cant": "can not", "cannot": "can not", "won't": "will not", "shan't": "shall not",
    "let's": "let us", "im": "I am", "ive": "I have", "dont": "do not", "pls": "please", "plz": "please",
    "nevr": "never", "alway": "always", "alwys": "always", "alwasy": "always", "wont": "will not",
    "ur": "your", "u": "you", "youre": "you are", "thats": "that is", "alwyas": "always", "allways": "always",
    "gonna": "going to", "wanna": "want to",
}  # fmt: skip
# "The party's at eight", but not "at Luca's on Friday".
_NOUN_IS = Rule(
    r"(^[A-Z][a-z]{3,20}|\b(?:[Tt]he|[Mm]y|[Oo]ur) [a-z]{2,20})'s(?= (?:at|on|in|now|set|called|due|the|an?)\b)",
    cased=True,
)
_ENDINGS = {"m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would", "s": "is", "t": "not"}


def _long_form(short: re.Match[str]) -> str:
    if long := _IRREGULAR.get(short[0].lower()):
        return long
    head, _, ending = short[0].partition("'")
    return f"{head[:-1] if ending in 'tT' else head} {_ENDINGS.get(ending.lower(), ending)}"


_UNMARKED = frozenset(form for word in _IRREGULAR if "'" not in word for form in (word, word.title(), f"{word},")) - {
    "U"
}


def spelled_out(text: str) -> str:
    """`text` with single spaces and without contractions or bold marks, so that a rule needs only one spelling."""
    text = text.replace("’", "'").replace("**", "")
    parts = (_NOUN_IS.pattern.sub(r"\1 is", text) if "'s " in text else text).split()
    expand = _SHORT_FORM.pattern.sub
    return " ".join([expand(_long_form, part) if "'" in part or part in _UNMARKED else part for part in parts])
