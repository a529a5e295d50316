"""Read a text once, when it is written: its units, their terms and marks, and what it claims and asks for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from biomem.reading._features import Encoder
from biomem.reading._heads import total
from biomem.reading._kinds import RULES
from biomem.reading._message import Message, Reading, read
from biomem.store._arrays import Array
from biomem.store._index import UNIT
from biomem.store._schema import Mark
from biomem.text import _outline, _pieces
from biomem.text._cues import is_small_talk
from biomem.text._cuts import printable, unpadded
from biomem.text._dates import find_periods
from biomem.text._terms import key_of, terms_of
from biomem.text._time import to_micros
from biomem.text._tokens import Counter
from biomem.text._units import Kind, Unit, split_units

# Tool output is long and mostly found by its words, so only this many of its pieces get a vector of their own.
TOOL_PIECES = 12
MAX_WIKI_LINKS = 200
PARSED = "parsed"
"""The finding that tells a document from one of format 1, whose units are its lines."""
PROFILE_TAG = "profile"
PERSONAL_ROLES = ("user", "note", "persona")


_KINDS = {Kind.PROSE: 0, Kind.ITEM: Mark.ITEM, Kind.HEADING: Mark.HEADING, Kind.CODE: Mark.CODE, Kind.JSON: Mark.JSON}
_WORD_MARKS = {
    word: mark
    for mark, words in {
        Mark.FIRST_PERSON: "i me my mine we us our myself im ive",
        Mark.SECOND_PERSON: "you your yours u",
        Mark.NUMBER: "two three four five six seven eight nine ten eleven twelve twenty thirty hundred thousand twice",
        Mark.TIME: """yesterday today tonight tomorrow ago recently lately week weeks weekend month months year years
            morning night monday tuesday wednesday thursday friday saturday sunday january february march april june
            july august september october november december summer winter autumn""",
        Mark.PAST: "was were went had did got took made came saw met bought found gave left ran won wrote began been",
    }.items()
    for word in words.split()
}
_OPENING_MARKS = {
    **dict.fromkeys(("it", "its", "he", "she", "they", "his", "her", "their", "that", "those", "these"), Mark.LEANS),
    **dict.fromkeys(("yes", "yeah", "yep", "yup", "no", "nope", "nah", "sure", "definitely", "never"), Mark.ANSWER),
}
_LETTERS = re.compile(r"[a-z]+")
_DIGIT = re.compile(r"\d")
_INNER_CAPITAL = re.compile(r"[a-z,] [\"“']?[A-Z][A-Za-z]")
_WIKI_LINK = re.compile(r"\[\[([^][|#\n]{1,200})")
_LINK_TARGET = re.compile(r"\[[^]^]{1,200}\]: [^\s]*[./#][^\s]*(?: [\"']|$)", re.MULTILINE)
# It says nothing, and would fill the embedder's window.
_MARKUP = re.compile(r"\]\([^()\s]*\)|[-=~_]{3,}|[][|`*#]")
_QUALIFIES = re.compile(r"(?:But|However|Otherwise|Instead|Such|In that case)\b")
_FILLER_WORDS = 8


@dataclass(slots=True)
class Analysis:
    """`vectors` and the reader's part are filled in afterwards, so that many texts share the models' batches."""

    units: Array
    terms: Array
    pieces: list[str]
    message: Message
    type: str
    findings: dict[str, Any]
    vectors: Array


def analyse(
    text: str,
    *,
    role: str,
    heading: str | None,
    labels: Sequence[str],
    at: datetime | None,
    count: Counter,
    asserted: bool = False,
) -> Analysis:
    """`heading` is embedded with each piece, and `labels` are searchable as if the text began with them."""
    text = printable(text)
    is_result, heading = role in ("tool", "function"), printable(heading or "")
    if role == "document":
        units, outline, numbers = _outline.of_document(text)
    else:
        units, numbers = split_units(text), []
        outline = _outline.Outline() if is_result else _outline.of_message(text, units)
    numbers = numbers or _pieces.group(text, units)
    above = {}
    for i in (i for i in range(len(units)) if not i or numbers[i] != numbers[i - 1]):
        path = outline.headings(i) if outline.sections else ()  # Each passage is found by its headings too.
        above[i] = " > ".join(_outline.trail(heading, (text[units[u].start : units[u].end] for u in path)))
    pieces = _pieces.texts(text, units, above)
    if outline.sections:
        pieces = [" ".join(_MARKUP.sub(" ", piece).split()) for piece in pieces]
    if is_result and len(pieces) > TOOL_PIECES:
        scale = (TOOL_PIECES - 1) / (len(pieces) - 1)
        numbers, pieces = [round(n * scale) for n in numbers], [pieces[round(k / scale)] for k in range(TOOL_PIECES)]
    rows, stream = [], []
    for i, unit in enumerate(units):
        words = text[unit.start : unit.end]
        before = labels if not i else [above[i]] if outline.sections and i in above else ()
        terms = terms_of(" ".join((*before, words)))[-60_000:]
        tokens = min(count(f" {unpadded(words) if outline.sections and unit.kind < Kind.CODE else words}"), 65_535)
        leans = Mark.LEANS if outline.sections and _QUALIFIES.match(words) else 0
        rows.append((unit.start, unit.end, numbers[i], tokens, len(terms), _marks(words, unit) | leans))
        stream += terms
    findings = {
        "periods": [(to_micros(p.start), to_micros(p.end)) for p in find_periods(text, at)] if at else [],
        "wiki": list(dict.fromkeys(map(_wiki_key, _WIKI_LINK.findall(text))))[:MAX_WIKI_LINKS],
        **outline._asdict(),
        PARSED: role == "document",
    }
    return Analysis(
        np.array(rows, UNIT),
        np.array(stream, "<u4"),
        pieces,
        Message(text, units, role in PERSONAL_ROLES, asserted),
        "",
        {name: found for name, found in findings.items() if found},
        np.zeros((0, 0), np.float16),
    )


def read_into(analyses: Sequence[Analysis], encoder: Encoder | None) -> None:
    for analysis, reading in zip(analyses, read([analysis.message for analysis in analyses], encoder), strict=True):
        analysis.type = reading.type
        analysis.units, analysis.findings = with_reading(analysis.units, analysis.findings, reading)


def with_reading(units: Array, findings: dict[str, Any], reading: Reading) -> tuple[Array, dict[str, Any]]:
    """A record's units and findings, with this reading in place of any earlier one."""
    units = units.copy()
    units["marks"] &= 0xFFFF ^ (Mark.DIRECTIVE | Mark.CLAIM)
    units["marks"][[s.unit for s in reading.statements if total(s.kinds, *RULES, "withdrawal", "taste") > 0.6]] |= (
        Mark.DIRECTIVE
    )
    units["marks"][[claim.unit for claim in reading.claims]] |= Mark.CLAIM
    kept = {name: findings[name] for name in ("periods", "wiki", PARSED, *_outline.Outline._fields) if name in findings}
    return units, kept | {name: found for name, found in reading.findings().items() if found}


def _wiki_key(target: str) -> int:
    return key_of(target.rpartition("/")[2].removesuffix(".md"))


def _marks(text: str, unit: Unit) -> int:
    marks = _KINDS[unit.kind] | (Mark.NUMBER if _DIGIT.search(text) else 0)
    if unit.kind >= Kind.CODE:
        return marks
    words = _LETTERS.findall(text.lower())
    for word in words:
        marks |= _WORD_MARKS.get(word) or (Mark.PAST if len(word) > 4 and word.endswith("ed") else 0)
    if words:
        marks |= _OPENING_MARKS.get(words[0], 0)
    if text.rstrip("\"'”’)*").endswith(("?", "？", "؟")):
        marks |= Mark.QUESTION
    if _INNER_CAPITAL.search(text):
        marks |= Mark.NAME
    if (len(words) <= _FILLER_WORDS and is_small_talk(text)) or _LINK_TARGET.match(text):
        marks |= Mark.FILLER
    return marks
