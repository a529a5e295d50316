"""The parts of a message that the heads read: its sentences, and the wider and narrower stretches that explain them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from biomem.reading._features import seen
from biomem.reading._heads import classify, total
from biomem.text._units import Kind, Unit

# A long text is mostly pasted, and where the paste began can't be known without reading it all.
MOST_SENTENCES, MOST_NAMED = 96, 16
SHORT_UNITS, _SHORT_CHARS = 3, 200
_RUN_ON_WORDS, _CLAUSE_WORDS, _MOST_CLAUSES, _QUOTED_WORDS = 12, 4, 4, 6
_MAYBE_FACT = 0.25
_QUOTATION = re.compile(r'(?<!\w)"[^"]*+"|[“„][^“”„]*+[”“]|«[^«»]*+»|`[^`\n]*+`|<([a-z_]{3,20})>[^<]*+</\1>')
_BORROWED_LINE = re.compile(r"[ \t]*[>|]")
_SPEAKER = re.compile(r"^[A-Z][\w.-]{1,20}(?: [A-Z]\w{1,20})?: ", re.MULTILINE)
_CLAUSE_END = re.compile(r"[,;] (?:(?:and|but|so) )?| [-–—] ")
FIRST_PERSON = re.compile(r"\b(?:i|im|me|my|we|our)\b", re.IGNORECASE)
_LATIN, _LETTER = re.compile(r"[a-zA-Z]"), re.compile(r"[^\W\d_]")
_NAMED = re.compile(r"(?!The |This |It |You |I |We )[A-Z][a-z]")


class Message(NamedTuple):
    text: str
    units: Sequence[Unit]
    personal: bool
    """A person wrote it about themselves. Any other text gives only facts about people whom it names."""
    asserted: bool = False
    """The application put it in the profile, so each sentence is a statement, whatever it looks like."""

    def unit_text(self, unit: int) -> str:
        return self.text[self.units[unit].start : self.units[unit].end]


class Part(NamedTuple):
    """A lead is what stands before a colon, a clause part of a run-on sentence, and the whole a short message."""

    role: Literal["sentence", "lead", "clause", "whole"]
    unit: int
    text: str


def parts_of(message: Message) -> Iterator[Part]:
    sentences = own_text(message)
    for unit, text in sentences.items():
        yield Part("sentence", unit, text)
        if " " in (lead := text.partition(": ")[0]) != text:
            yield Part("lead", unit, lead)
        if message.personal and text.count(" ") >= _RUN_ON_WORDS and len(clauses := _CLAUSE_END.split(text)) > 1:
            own = (
                clause for clause in clauses if clause.count(" ") >= _CLAUSE_WORDS - 1 and FIRST_PERSON.search(clause)
            )
            yield from (Part("clause", unit, clause) for clause in islice(own, _MOST_CLAUSES))
    if message.personal and 1 < len(sentences) <= SHORT_UNITS and len(message.text) <= _SHORT_CHARS:
        yield Part("whole", -1, " ".join(sentences.values()))


def is_latin(text: str) -> bool:
    return 2 * len(_LATIN.findall(text)) >= len(_LETTER.findall(text))


def own_text(message: Message) -> dict[int, str]:
    """By their units, the sentences worth the encoder's time: no code, quotation or other script."""
    text, units = message.text, message.units
    if message.asserted:
        return {unit: message.unit_text(unit) for unit in range(len(units))}
    prose = [i for i, unit in enumerate(units) if unit.kind in (Kind.PROSE, Kind.ITEM)][:MOST_SENTENCES]
    if not message.personal:
        prose = [i for i in prose if _NAMED.match(text, units[i].start)][:MOST_NAMED]
    text = _QUOTATION.sub(_blanked, text) if prose else ""
    # Two labelled lines start a transcript or an email's header.
    labelled = [label.start() for label in islice(_SPEAKER.finditer(text), 2)]
    found = {}
    for i in prose:
        start, end, _ = units[i]
        own, line = text[start:end].strip(), text.rfind("\n", max(start - 2000, 0), start) + 1
        is_borrowed = _BORROWED_LINE.match(text, line) or (len(labelled) > 1 and start >= labelled[0])
        if any(map(str.isalnum, own)) and is_latin(own) and not is_borrowed:
            found[i] = own
    if message.personal:
        return found
    by_words = zip(found.items(), seen(list(found.values()), None), strict=True)
    return dict(pair for pair, own in by_words if total(classify("kind", own), "detail", "change") > _MAYBE_FACT)


def _blanked(quotation: re.Match[str]) -> str:
    """A short phrase within a line is part of the sentence: Never say "at the end of the day"."""
    quoted, start = quotation[0], quotation.start()
    is_within = quotation.string[max(start - 2, 0) : start].rstrip(" ").isalpha()
    is_sentence = ". " in quoted or (quoted[1].isupper() and quoted[-2] in ".!" and quoted.count(" ") > 1)
    return quoted if is_within and quoted.count(" ") < _QUOTED_WORDS and not is_sentence else " " * len(quoted)
