"""Split text into the units that may be kept or cut whole: sentences, list items, code blocks, JSON members."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

MAX_SENTENCE_CHARS = 700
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
_MARKER = re.compile(r"\s{0,16}(?:(#{1,6})|[-*+•|>]|\d{1,3}[.)])\s")
_STOP = re.compile(r"[.!?…।؟][\"'”’)\]*_]{0,3}(?=\s)|[。！？][”’」』）]?")
_ABBREVIATION = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|No|Fig|approx|e\.g|i\.e|[A-HJ-Z]))\.$")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{},]')
_CODE_LINE = re.compile(
    r"^[ \t]{0,40}(?:(?:async )?def \w+\(|class \w+[(:{ ]|import [\w{*]|from [\w.]+ import |return\b|#include|"
    r"(?:pub )?fn \w|func [\w(]|function\b|(?:export|const|let|var) \w|[\w.]{1,60} = \S)|[{};][ \t\r]?$",
    re.MULTILINE,
)
_TOP_LEVEL = re.compile(r"\n\r?\n(?=[^\s})\]])")


def split_units(text: str) -> list[Unit]:
    """Cover all of `text` but its white space with units, in order, in linear time."""
    if _is_json(text):
        spans = _json_members(text)
    elif "```" not in text and _is_source(text):
        spans = _definitions(text)
    else:
        spans = _markdown(text)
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


def _is_source(text: str) -> bool:
    sample = text[:20_000]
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
    for line in _LINE.finditer(text, first, last):
        start, end = line.span()
        marker = _MARKER.match(text, start, end)
        kind = Kind.PROSE if marker is None else Kind.HEADING if marker[1] else Kind.ITEM
        for stop in _STOP.finditer(text, marker.end() if marker else start, end):
            if stop[0] == "." and _ABBREVIATION.search(text, max(start, stop.end() - 8), stop.end()):
                continue
            yield from _bounded(text, start, stop.end(), kind, MAX_SENTENCE_CHARS)
            start = stop.end()
        yield from _bounded(text, start, end, kind, MAX_SENTENCE_CHARS)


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
            yield from _bounded(text, start, end, Kind.JSON, MAX_SENTENCE_CHARS)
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
