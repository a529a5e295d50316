"""Read a name that nobody has used as the stored one that it misspells: "Jonh" as John, "Katherine" as Catherine."""

from __future__ import annotations

import re
import string
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from biomem.recall._names import Names
from biomem.recall._query import Query
from biomem.store._arrays import Array
from biomem.store._index import MemoryIndex
from biomem.store._schema import Mark
from biomem.text._terms import terms_of, terms_of_words
from biomem.text._tokens import load_counter

# A word of its own, and no part of an id, an address or a path.
_WORD = re.compile(r"(?<![\w@/#.-])[^\W\d_]{3,20}(?![\w@/]|[-.]\w)")
_MID_SENTENCE = re.compile(r"[\w,;&] $")
_SURNAME = re.compile(r" [A-Z][a-z]+")
_SAME_SOUND = (("c", "k"), ("c", "ck"), ("k", "ck"), ("s", "z"), ("i", "y"), ("ie", "y"), ("f", "ph"), ("v", "ph"))
_SWAPS = (*_SAME_SOUND, *(pair[::-1] for pair in _SAME_SOUND))
# Bounds on the work: the words that are tried, the records that may repeat a slip, and the sentences that are read.
_MOST_WORDS, _MOST_REPEATS, _MOST_READ = 4, 4, 3


def respelt(index: MemoryIndex, query: Query, allowed: Array, names: Names) -> Query:
    """The question, with the terms of the names that it most likely means."""
    postings, text, terms = index.postings, query.text, query.terms
    speakers = {term: index.strings[code] or "" for code, own in names.speakers.items() for term in own}
    frequencies = postings.frequencies(postings.numbers(terms)).tolist()
    rare = {term for term, count in zip(terms, frequencies, strict=True) if count <= _MOST_REPEATS} - speakers.keys()
    used, units = _uses(index, list(rare), allowed)
    # A question proves no spelling: it may be this one, asked before. Its word is kept beside the name.
    unknown = rare - set(used[index.units.values["marks"][units] & Mark.QUESTION == 0].tolist())
    if not unknown:
        return query
    found = [(match, own[0]) for match in _WORD.finditer(text) if (own := terms_of(match[0])) and own[0] in unknown]
    meant = {}
    for match, term in sorted(found, key=lambda pair: not _is_capitalised(pair[0]))[:_MOST_WORDS]:
        surname = _SURNAME.match(text, match.end())
        if surname and _is_capitalised(match) and not unknown.isdisjoint(terms_of(surname[0])):
            continue  # Katherine Hepburn is somebody else.
        if name := _name_for(match, index, allowed, speakers):
            meant[term] = [term] * (term in used) + terms_of_words([name])
    return replace(query, sequence=tuple(new for term in query.sequence for new in meant.get(term, [term])))


def _uses(index: MemoryIndex, terms: list[int], allowed: Array) -> tuple[Array, Array]:
    """The term and the unit of each use of these terms."""
    which, places = index.postings.find(index.postings.numbers(terms))
    units = index.postings.unit.values[places]
    kept = allowed[index.unit_row.values[units]]
    return np.array(terms, np.int64)[which[kept]], units[kept]


def _name_for(asked: re.Match[str], index: MemoryIndex, allowed: Array, speakers: dict[int, str]) -> str | None:
    """The stored name that is one slip from this word. Speakers come first, and then the names that sound the same."""
    word, capitalised = _folded(asked[0]), _is_capitalised(asked)
    alike = _sounding_like(word)
    spellings = [*alike, *_slips(word, string.ascii_lowercase if capitalised else "aeiou")]
    terms = terms_of_words(spellings)
    stored = np.flatnonzero(index.postings.numbers(terms) >= 0).tolist()
    spoken = [i for i, term in enumerate(terms) if term in speakers]
    for name, term in dict.fromkeys((spellings[i], terms[i]) for i in spoken + stored):
        uses = [use for use in _written(index, term, allowed, speakers) if _folded(use[0]) == name]
        if name == word or not any(capitalised or use[0].istitle() or term in speakers for use in uses):
            continue
        is_name = term in speakers or any(map(_is_capitalised, uses)) or not _is_common(name)
        # A name in its own right is not another one mistyped: Malta isn't Marta, though Martha may be.
        is_slip = name in alike or not (_is_common(word) or _is_common(word.title()))
        if is_name and is_slip and (capitalised or not _is_common(word)):
            return name
    return None


def _written(index: MemoryIndex, term: int, allowed: Array, speakers: dict[int, str]) -> Iterator[re.Match[str]]:
    """The words of a few sentences that hold a term, since its hash shows neither spelling nor capitals."""
    if term in speakers:
        yield from _WORD.finditer(speakers[term])
        return
    for unit in _uses(index, [term], allowed)[1][-_MOST_READ:].tolist():
        start, end = index.units.values[unit][["start", "end"]].item()
        yield from _WORD.finditer(index.contents([index.unit_row.values.item(unit)])[0].text[start:end])


def _sounding_like(word: str) -> list[str]:
    """With other letters for one sound, a letter doubled or undoubled, or a silent h put in or left out."""
    found = [
        word[:i] + new + word[i + len(old) :]
        for old, new in _SWAPS
        for i in range(len(word))
        if word.startswith(old, i)
    ]
    for i in range(1, len(word)):
        found += [word[: i + 1] + word[i:]] + [word[: i + 1] + "h" + word[i + 1 :]] * (word[i] not in "csp")
        if word[i] == word[i - 1] or (word[i] == "h" and word[i - 1] not in "csp"):
            found.append(word[:i] + word[i + 1 :])
    return found


def _slips(word: str, letters: str) -> list[str]:
    """One edit away, or with the wrong letter doubled. Too much is that near a word of three letters.

    Another first letter is seldom a slip, and often another name.
    """
    cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)] if len(word) > 3 else []
    single = re.sub(r"(.)\1", r"\1", word)
    return [
        *(head + tail[1::-1] + tail[2:] for head, tail in cuts[:-2]),
        *(head + tail[1:] for head, tail in cuts[:-1]),
        *(
            head + letter + rest
            for head, tail in cuts[1:]
            for rest in dict.fromkeys((tail, tail[1:]))
            for letter in letters
        ),
        *(single[: i + 1] + single[i:] for i in range(len(single)) if single != word),
    ]


def _is_capitalised(word: re.Match[str]) -> bool:
    """Whether it has a capital that the start of a sentence doesn't explain."""
    return word[0].istitle() and bool(_MID_SENTENCE.search(word.string, max(word.start() - 2, 0), word.start()))


def _is_common(word: str) -> bool:
    """The token table that ships with biomem serves as a dictionary: a word in wide use is one token."""
    return load_counter("o200k_base", offline=True)(f" {word}") == 1


def _folded(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", word).casefold() if not unicodedata.combining(c))
