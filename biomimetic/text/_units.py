"""Split text into the units that may be kept or cut whole: sentences, list items, code blocks, JSON members."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice, zip_longest
from typing import NamedTuple

from sentencex import get_sentence_boundaries

# A contract's sentence can fill half a page. Text with no stop at all is no sentence, and is parted sooner.
MAX_SENTENCE_CHARS, MAX_RUN_CHARS = 3000, 700
MAX_CODE_CHARS = 1200
MAX_MEMBER_CHARS = 240


class Kind(IntEnum):
    """What a unit is. The numbers are stored."""

    PROSE = 0
    ITEM = 1
    HEADING = 2
    CODE = 3
    JSON = 4


class Unit(NamedTuple):
    """The span `text[start:end]`, with no space at either end."""

    start: int
    end: int
    kind: Kind


FENCE = re.compile(r"^[ \t]{0,8}(```|~~~)[^\n`]*$", re.MULTILINE)
_LINE = re.compile(r"[^\n]+")
# In a long text, a column of numbers goes by stretches, or each number would cost as much as a sentence.
_LINES, _LONG_CHARS = re.compile(r"(?:[-+\d.,:;/%$€£eE \t\r]{1,40}+\n){16,100}|[^\n]+"), 20_000
_MARKER = re.compile(r"\s{0,16}(?:(#{1,6})|[-*+•|>]|\d{1,3}(?:\.\d{1,2}){0,3}[.)])\s")
_STOP = re.compile(r"[.!?…।؟][\"'”’)\]*_]{0,3}(?=\s)|[。！？][”’」』）]?")
_ENDED = re.compile(r"[.!?…।؟。！？:;][\"'”’)\]*_」』）]{0,3}$")
_BEFORE_ITEM = re.compile(r"(?:[.!?:;][\"”)*_]{0,3}|[;,] (?:and|or)|\*\*)$")
_IN_BRACKETS = re.compile(r"\(\w[^()]*\Z")
# The stops that may be no end: in chat those after what looks like an abbreviation, and otherwise all but a URL's.
_CHAT_DOUBT = re.compile(r"(?<![\w/])(?:[A-Z][a-z]{0,4}|(?:[a-z]\.)+[a-z]|vs|approx)\.\Z")
_FORMAL_DOUBT = re.compile(r"(?<!\w/\w).\Z")
_WRAPPED = re.compile(r"^[^\n]{39,130}[^\W\d_],? ?\r?\n[ \t>]*[a-z]", re.MULTILINE)
# A line of a log, a form or a table with no frame.
_RECORD = re.compile(r"\s*(?:\[?\d{2,4}[-/:]\d\d|[A-Z][\w ]{0,24}: \S)|.* \| ")
_FULL_LINE_CHARS, _PARAGRAPH_CHARS = 40, 20_000
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{},]')
_CODE_LINE = re.compile(
    r"^[ \t]{0,40}(?:(?:async )?def \w+\(|class \w+[(:{ ]|import [\w{*]|from [\w.]+ import |return\b|#include|"
    r"(?:pub )?fn \w|func [\w(]|function\b|(?:export|const|let|var) \w|[\w.]{1,60} = \S)|[{}][ \t\r]?$|"
    r"^(?!.*\b[a-z]+ [a-z]+,? [a-z]+,? [a-z]+\b).{0,300};[ \t\r]?$",  # A contract's lines end in semicolons too.
    re.MULTILINE,
)
_TOP_LEVEL = re.compile(r"\n\r?\n(?=[^\s})\]])")


def split_units(text: str) -> list[Unit]:
    """Cover all of `text` but its white space with units, in order, in linear time."""
    if _is_json(text):
        return _trimmed(text, _json_members(text))
    return _trimmed(text, _definitions(text) if is_source(text) else _markdown(text))


def block_units(text: str, start: int, end: int, kind: Kind | None) -> list[Unit]:
    """The units of one block of a document. A table's row has no kind, and is not split at its sentences."""
    if kind is None or kind in (Kind.HEADING, Kind.CODE):
        limit = MAX_CODE_CHARS if kind == Kind.CODE else MAX_SENTENCE_CHARS
        return _trimmed(text, _bounded(text, start, end, kind or Kind.ITEM, limit))
    lines = _unwrapped(text, start, end, in_block=True)
    return _trimmed(text, (unit for line in lines for unit in _sentences(text, *line, kind, is_formal=True)))


def is_wrapped_in(before: str, line: str, after: str, *, in_list: bool) -> bool:
    """Whether a line that starts as a list's item does is only the middle of a hard-wrapped sentence."""
    if len(before) < _FULL_LINE_CHARS or before.startswith(("#", "|")):
        return False
    is_bracketed = before.rfind("(") > before.rfind(")") and ")" in line
    return is_bracketed or not (in_list or before.isupper() or _MARKER.match(after) or _BEFORE_ITEM.search(before[-8:]))


def is_data(text: str) -> bool:
    return _is_json(text) or is_source(text)


def _trimmed(text: str, spans: Iterator[Unit]) -> list[Unit]:
    units = []
    for start, end, kind in spans:
        piece = text[start:end]
        if stripped := piece.strip():
            start += len(piece) - len(piece.lstrip())
            units.append(Unit(start, start + len(stripped), kind))
    return units


def _is_json(text: str) -> bool:
    if text.lstrip()[:1] not in ("{", "["):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def is_source(text: str) -> bool:
    sample = "" if "```" in text or "::\n" in text else text[:20_000]
    lines = len(_LINE.findall(sample))
    return lines >= 4 and len(_CODE_LINE.findall(sample)) >= max(3, 0.25 * lines)


def _bounded(text: str, start: int, end: int, kind: Kind, limit: int) -> Iterator[Unit]:
    """Break an overlong span at the strongest boundary in the second half of each stretch."""
    while end - start > limit:
        cut = start + limit
        for boundary in ("\n\n", "\n", "\\n", "; ", ", ", "，", " "):
            if (found := text.rfind(boundary, start + limit // 2, start + limit)) >= 0:
                cut = found + len(boundary)
                break
        yield Unit(start, cut, kind)
        start = cut
    yield Unit(start, end, kind)


def _markdown(text: str) -> Iterator[Unit]:
    position, opening = 0, None
    for fence in FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif fence[1] == opening[1]:
            yield from _prose(text, position, opening.start())
            yield from _bounded(text, opening.start(), fence.end(), Kind.CODE, MAX_CODE_CHARS)
            position, opening = fence.end(), None
    yield from _prose(text, position, len(text))


def _prose(text: str, first: int, last: int) -> Iterator[Unit]:
    """In a message a new line is a new thought, unless the text is hard-wrapped."""
    is_wrapped = len(list(islice(_WRAPPED.finditer(text, first, last), 2))) == 2 and _STOP.search(text, first, last)
    lines = (line.span() for line in (_LINES if last - first > _LONG_CHARS else _LINE).finditer(text, first, last))
    for start, end in _unwrapped(text, first, last, in_block=False) if is_wrapped else lines:
        marker = _MARKER.match(text, start, end)
        kind = Kind.PROSE if marker is None else Kind.HEADING if marker[1] else Kind.ITEM
        yield from _sentences(text, start, end, kind, is_formal=bool(is_wrapped))


def _unwrapped(text: str, first: int, last: int, *, in_block: bool) -> Iterator[tuple[int, int]]:
    """Lines, with those joined that only the page's width has parted."""
    start, end, before, in_list = first, first, "", False
    lines = [found for found in _LINE.finditer(text, first, last) if found[0].strip()]
    for found, after in zip_longest(lines, lines[1:]):
        line = found[0].strip()
        is_full, goes_on = (
            len(before) >= _FULL_LINE_CHARS,
            line.lstrip("> *" if line.endswith(" *") else "> ")[:1].islower(),
        )
        is_soft = goes_on or ((is_full or before.endswith(",")) and not (_RECORD.match(line) and _RECORD.match(before)))
        if not in_block:
            above = before * (text.count("\n", end, found.start()) < 2)
            is_item = bool(_MARKER.match(line.lstrip("> ")))
            is_item = is_item and not is_wrapped_in(above, line, after[0] if after else "", in_list=in_list)
            in_list = is_item or (in_list and bool(above))
            is_soft = is_soft and is_full and bool(above) and not is_item and not before.startswith(("#", "|"))
        if before and not is_soft and (_ENDED.search(before[-4:]) or not in_block or not _is_open(text, found, last)):
            yield start, end
            start = found.start()
        end, before = found.end(), line
    yield start, end


def _is_open(text: str, line: re.Match[str], last: int) -> bool:
    """Whether a sentence ends on this line or the next, and so may have begun on a short line before."""
    ahead = text[line.start() : min(line.end() + 2 * _FULL_LINE_CHARS, last)]
    return not _RECORD.match(line[0]) and bool(_STOP.search(f"{ahead} "))


def _sentences(text: str, first: int, last: int, kind: Kind, *, is_formal: bool) -> Iterator[Unit]:
    """The library tells a full stop from an abbreviation's. In chat, a sentence may start in lower case."""
    doubt = _FORMAL_DOUBT if is_formal else _CHAT_DOUBT
    for start, end, _ in _bounded(text, first, last, kind, _PARAGRAPH_CHARS):
        marker = _MARKER.match(text, start, end)
        opening, ends = start, None
        for stop in _STOP.finditer(text, marker.end() if marker else start, end):
            if stop[0] == "." and _IN_BRACKETS.search(text, max(start, stop.start() - 80), stop.start()):
                continue
            if doubt.search(text, max(start, stop.end() - 12), stop.start() + 1):
                ends = _sentence_ends(text, opening, end) if ends is None else ends
                if ends.isdisjoint(range(stop.start() + 1, stop.end() + 1)):
                    continue
            yield from _bounded(text, start, stop.end(), kind, MAX_SENTENCE_CHARS)
            start = stop.end()
        is_sentence = _ENDED.search(text[start:end].rstrip()[-4:])
        yield from _bounded(text, start, end, kind, MAX_SENTENCE_CHARS if is_sentence else MAX_RUN_CHARS)


def _sentence_ends(text: str, start: int, end: int) -> set[int]:
    line = re.sub(r"[\s\ud800-\udfff]", " ", text[start:end])
    return {start + s["start_index"] + len(s["text"].rstrip()) for s in get_sentence_boundaries("en", line)}


def _definitions(text: str) -> Iterator[Unit]:
    start = 0
    for end in [*(gap.end() for gap in _TOP_LEVEL.finditer(text)), len(text)]:
        yield from _bounded(text, start, end, Kind.CODE, MAX_CODE_CHARS)
        start = end


def _json_members(text: str) -> Iterator[Unit]:
    """Cut at the outermost commas, and go deeper only into members that are still long."""
    commas, depth = [], 0
    for token in _JSON_TOKEN.finditer(text):
        mark = text[token.start()]
        if mark == ",":
            commas.append((min(depth, 12), token.end()))
        depth += (mark in "[{") - (mark in "]}")

    def split(start: int, end: int, inside: list[tuple[int, int]], whole: bool) -> Iterator[Unit]:
        if not inside or (whole and end - start <= MAX_MEMBER_CHARS):
            yield from _bounded(text, start, end, Kind.JSON, MAX_RUN_CHARS)
            return
        outermost = min(level for level, _ in inside)
        deeper: list[tuple[int, int]] = []
        for level, at in [*inside, (outermost, end)]:
            if level > outermost:
                deeper.append((level, at))
            else:
                yield from split(start, at, deeper, whole=True)
                start, deeper = at, []

    return split(0, len(text), commas, whole=False)
