"""Find what can't be paraphrased or guessed: ids, codes, dates, addresses and paths."""

from __future__ import annotations

import re
from typing import NamedTuple

from biomem.text._caches import Recently

_MAX_CHARS = 120
_CACHED_PER_TEXT = 256

# An escape such as \n inside a JSON string is skipped, so that its letter doesn't join the word after it.
_WORD = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)|([-#/]?[A-Za-z0-9_]++(?:(?:://|[-./@:+=?&%~#])[A-Za-z0-9_]++)*+)")
_CODE = re.compile(
    r"[A-Z][A-Z_-]{2,}$|\d{4}-\d\d-\d\d$|#\d\d|(?=.*[A-Za-z])(?=.*\d)(?!\d{4}-\d\d-\d\dT)(?!\d+[a-z]{1,3}$)"
)
_DETAIL = re.compile(r"-?\d{4}|.+@.+\.|.*/.+[/.]|\w\w+\.[a-z]{2,4}$")
_KEY = re.compile(r'"[^"\\\n]{1,40}": ?\[?"?$')
_SHOUTED = re.compile(r"(?<=[A-Z]{2} )|[A-Z]++(?:[':]| [A-Z]{2,}\b(?!\d))")
_SERIAL = re.compile(r"\d{3}")


class Identifier(NamedTuple):
    """The span `text[start:end]`. Its JSON key starts at `label`, which equals `start` if it has none."""

    start: int
    end: int
    label: int
    is_code: bool
    """A code names one thing. The others (amounts, times, addresses, paths) more often describe one."""


_found = Recently[tuple[int, int], tuple[Identifier, ...]](1024)


def find_identifiers(text: str) -> list[Identifier]:
    """Every identifier in `text`, in order."""
    found = []
    for match in _WORD.finditer(text):
        word = match[1]
        if not word or not 3 <= len(word) <= _MAX_CHARS or (word.isalpha() and not word.isupper()):
            continue
        start, end = match.span()
        if word.isalpha() and _SHOUTED.match(text, start):
            continue  # Capitals for emphasis, not a code.
        is_code = _CODE.match(word) is not None and "@" not in word and "/" not in word
        if not (is_code or _DETAIL.match(word)) or (text.startswith('":', end) and not _SERIAL.search(word)):
            continue  # A key is part of the format, unless it is itself an id.
        key = _KEY.search(text, max(0, start - 48), start)
        found.append(Identifier(start, end, key.start() if key else start, is_code))
    return found


def distinct_identifiers(text: str) -> tuple[Identifier, ...]:
    """The first mention of each of a text's leading identifiers. Remembered by hash and length, holding no text."""
    key = (hash(text), len(text))
    found = _found.get(key)
    if found is None:
        first: dict[str, Identifier] = {}
        for identifier in find_identifiers(text):
            first.setdefault(text[identifier.start : identifier.end], identifier)
        found = _found[key] = tuple(first.values())[:_CACHED_PER_TEXT]
    return found
