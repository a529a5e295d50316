"""Whether two texts say the same thing. A wrong yes would hide a fact, so any doubt is a no."""

from __future__ import annotations

import functools
import re
import unicodedata

# Punctuation inside a token (3.5, 10:30, a.py) belongs to it. Other symbols (-, $, <, ?) are tokens of their own.
_TOKEN = re.compile(r"\w+(?:['.,:]\w+)*|[.,](?=\d)|!(?=[=\w])|[^\w\s.,;:!\"“”…。，！]")
_CODE = re.compile(r"`|~~~|[{}=]|^(?:\t| {2})", re.MULTILINE)
_PREAMBLE = re.compile(
    r"(?:(?:oh|well|so|also|again|anyway|ok|okay|hey|remember|note)[,:!]\s*"
    r"|(?:btw|fyi|by the way|(?:as|like) i (?:said|mentioned)|just so you know|remember that|note that)\b[,:]?\s*)+",
    re.IGNORECASE,
)
_FILLERS = frozenset({"the", "please", "really", "actually", "basically", "honestly", "um", "uh"})
_WHOLE = {"an": "a", "can't": "can not", "cannot": "can not", "won't": "will not", "shan't": "shall not"} | {
    f"{word}'s": f"{word} is" for word in ("it", "he", "she", "that", "there", "here", "what", "who", "where")
}
_REMEMBERED_CHARS = 1000
_ENDINGS = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will"}


def signature(text: str) -> tuple[str, ...]:
    """What a text says, less its manner: its words in order, without fillers, contractions or plain punctuation.

    Order and word forms stay, because "Ann owes Bo" isn't "Bo owes Ann", and "I lived" isn't "I live".
    """
    return _remembered(text) if len(text) <= _REMEMBERED_CHARS else _signature(text)


def _signature(text: str) -> tuple[str, ...]:
    text = text.strip()
    if _CODE.search(text):
        return (text,)
    plain = unicodedata.normalize("NFC", text).replace("’", "'")
    preamble = _PREAMBLE.match(plain)
    words: list[str] = []
    for token in _TOKEN.findall(plain, preamble.end() if preamble else 0):
        # Capitals past the first letter carry meaning: US, MB, userId.
        word = token.lower() if token.istitle() else token
        if word in _WHOLE:
            words += _WHOLE[word].split()
        elif "'" in word:
            words += _expanded(word[0].lower() + word[1:])
        elif word not in _FILLERS:
            words.append(word)
    return tuple(words) or (text,)


_remembered = functools.lru_cache(maxsize=1024)(_signature)


def _expanded(word: str) -> list[str]:
    if word in _WHOLE:
        return _WHOLE[word].split()
    for ending, full in _ENDINGS.items():
        if word.endswith(ending):
            return [word.removesuffix(ending), full]
    return [word]
