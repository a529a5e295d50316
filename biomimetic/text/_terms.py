"""The terms that text is indexed and searched by: stemmed words, and character n-grams where there are no spaces."""

from __future__ import annotations

import functools
import re
import threading
import unicodedata
import zlib

import Stemmer

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Korean has spaces, but glues its particles on.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_RUN = re.compile(f"[{_UNSPACED}]+")
# \w leaves out the vowel signs of Indic scripts.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff]){1,48}")
_PLAIN_WORD = re.compile(r"[a-z0-9]{1,48}")
_CLITIC = re.compile(r"(?<=[a-z])['’](?:s|m|d|t|re|ve|ll)\b")
_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")

_STOPWORDS = frozenset(
    """a about after again all also am an and any are aren as at be because been before being both but by can could
    couldn did didn do does doesn doing don during each for from had hadn has hasn have haven having he her here hers
    herself him himself his how i if in into is isn it its itself just me more most my myself no nor not of off on or
    other our ours ourselves out over own same shall she should shouldn so some such than that the their theirs them
    themselves then there these they this those through to too until up us very was wasn we were weren what when where
    which while who whom whose why will with would wouldn you your yours yourself""".split()  # noqa: SIM905
)
# A question asks "did you buy", and the answer said "bought". No stemmer joins those.
_IRREGULAR = dict(
    pair.split(":")
    for pair in """ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break
    brought:bring built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw
    drew:draw driven:drive drove:drive fed:feed feet:foot fell:fall felt:feel flew:fly flown:fly forgot:forget
    fought:fight found:find gave:give given:give gone:go got:get gotten:get grew:grow grown:grow heard:hear held:hold
    kept:keep knew:know known:know led:lead left:leave lent:lend lost:lose made:make meant:mean men:man met:meet
    paid:pay ran:run rode:ride said:say sang:sing sat:sit saw:see seen:see sent:send shot:shoot slept:sleep sold:sell
    spent:spend spoke:speak spoken:speak stole:steal stolen:steal swam:swim taken:take taught:teach teeth:tooth
    thought:think threw:throw told:tell took:take went:go woke:wake women:woman won:win wore:wear written:write
    wrote:write""".split()  # noqa: SIM905
)
_local = threading.local()  # A stemmer isn't safe to share between threads.


@functools.lru_cache(maxsize=65_536)
def _term(word: str) -> int:
    return terms_of_words([word])[0]


def terms_of_words(words: list[str]) -> list[int]:
    """A term for each word in lower case. Nothing is cached, so guesses at a spelling don't push real words out."""
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english", 0)
    return list(map(zlib.crc32, map(str.encode, _local.stemmer.stemWords(map(_IRREGULAR.get, words, words)))))


def terms_of(text: str, *, characters: bool = True) -> list[int]:
    """The text's terms in order, as 32-bit hashes. Stores keep them, so a change here needs a migration.

    `characters` adds each Han character beside the pairs, since one alone can be a word.
    """
    if text.isascii():
        return [_term(word) for word in _PLAIN_WORD.findall(_CLITIC.sub("", text.lower())) if word not in _STOPWORDS]
    text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))
    words = _WORD.findall(_RUN.sub(" ", _CLITIC.sub("", text)))
    terms = [_term(word) for word in words if word not in _STOPWORDS]
    for run in _RUN.findall(text):
        grams = [run[i : i + 2] for i in range(len(run) - 1)]
        grams += [character for character in run if (characters and "\u3400" <= character <= "\u9fff") or len(run) == 1]
        terms += [zlib.crc32(gram.encode()) for gram in grams]
    return terms


def key_of(name: str) -> int:
    """A hash under which a title, a file's name and a wiki-link to it all meet."""
    return zlib.crc32(re.sub(r"[\W_]+", " ", name.casefold()).strip().encode(errors="replace"))
