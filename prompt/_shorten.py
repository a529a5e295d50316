"""Shorten one long text by its structure, using only its own pieces and a mark for each cut."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from biomem.text._caches import Recently
from biomem.text._cuts import CUT, join_spans
from biomem.text._identifiers import find_identifiers
from biomem.text._tokens import Counter
from biomem.text._units import Kind, Unit, split_units

_TERM = re.compile(r"[぀-鿿]{2}|[^\W぀-鿿]{3,}")
_TROUBLE = re.compile(r"(?:Error|Exception)(?::|$)|\b(?:error|ERROR|FAIL|FATAL|fatal|failed|panic|Traceback|CRITICAL)")
_FINER = {Kind.CODE: re.compile(r"\S[^\n]*"), Kind.JSON: re.compile(r'(?=\S)(?:"(?:[^"\\]|\\.)*+"|[^,])*+,?')}
_MAX_MISSES = 8
_CACHE_SIZE = 256

_choices = Recently[tuple[int, ...], list[tuple[int, int]]](_CACHE_SIZE)


def shorten(text: str, max_tokens: int, count: Counter, *, query: str = "") -> str:
    """`text` in at most `max_tokens`.

    It keeps both ends, then what matches `query`, lines that report errors and units with identifiers, and gives
    the rest of the room to the head and the tail.
    """
    if count(text) <= max_tokens:
        return text
    chosen = list(_best_spans(text, max_tokens, count, query))
    while chosen:
        short = join_spans(text, sorted(chosen))
        tokens = count(short)
        if tokens <= max_tokens:
            return short
        del chosen[min(len(chosen) - 1, len(chosen) * max_tokens // tokens) :]
    return _opening(text.lstrip(), max_tokens, count)


def _best_spans(text: str, max_tokens: int, count: Counter, query: str) -> list[tuple[int, int]]:
    """An old result is shortened alike on every call, so the choice is remembered: by hashes, holding no text."""
    key = (hash(text), len(text), hash(query), max_tokens, id(count), count(text))
    spans = _choices.get(key)
    if spans is None:
        units = list(_units(text, max(60, max_tokens // 2)))
        chosen = _choose(text, units, max_tokens, count, query) if units else []
        spans = _choices[key] = [(units[i].start, units[i].end) for i in chosen]
    return spans


def _units(text: str, max_chars: int) -> Iterator[Unit]:
    """Units, with code broken into lines and JSON into single members where they are large for the room."""
    for unit in split_units(text):
        if unit.end - unit.start > max_chars and (finer := _FINER.get(unit.kind)):
            yield from (Unit(*part.span(), unit.kind) for part in finer.finditer(text, unit.start, unit.end))
        else:
            yield unit


def _choose(text: str, units: list[Unit], max_tokens: int, count: Counter, query: str) -> list[int]:
    """The units to keep, the most needed first."""
    chosen: dict[int, None] = {}
    spent = count(CUT)
    mark = count(f" {CUT}")

    def take(candidates: Iterable[int], share: float) -> None:
        nonlocal spent
        misses = 0
        for i in candidates:
            if i in chosen or not 0 <= i < len(units):
                continue
            # With the space before it, which in code is indentation and costs tokens.
            cost = count(text[units[i - 1].end if i else units[i].start : units[i].end])
            cost += mark * (1 - (i - 1 in chosen) - (i + 1 in chosen))
            if spent + cost <= share * max_tokens:
                chosen[i] = None
                spent += cost
            elif (misses := misses + 1) > _MAX_MISSES:
                return

    last = len(units) - 1
    matches = _matching(text, units, query)
    take([0, last], 0.4)
    take(matches[:1], 1.0)
    take(matches, 0.4)
    take((i + step for i in matches[:3] for step in (1, -1, 2, 3)), 0.45)
    take(_from_both_ends([i for i, unit in enumerate(units) if _TROUBLE.search(text, unit.start, unit.end)]), 0.55)
    # Data is mostly wanted for its ids. A log or a listing has one on every line, and its ends say more.
    is_data = units[0].kind is Kind.JSON
    take(_with_new_identifiers(text, units), 0.85 if is_data else 0.65)
    take(range(len(units)) if is_data else _from_both_ends(list(range(len(units)))), 1.0)
    return list(chosen)


def _from_both_ends(items: list[int]) -> Iterator[int]:
    half = (len(items) + 1) // 2
    return (i for pair in zip_longest(items[:half], reversed(items[half:])) for i in pair if i is not None)


def _matching(text: str, units: list[Unit], query: str) -> list[int]:
    """Units that share words with the query, by how rare those words are in this text."""
    wanted = set(_TERM.findall(query.casefold()))
    if not wanted:
        return []
    holders: dict[str, list[int]] = defaultdict(list)
    for i, unit in enumerate(units):
        for term in sorted(wanted.intersection(_TERM.findall(text[unit.start : unit.end].casefold()))):
            holders[term].append(i)
    scores: dict[int, float] = defaultdict(float)
    for found in holders.values():
        if len(found) <= max(2, len(units) // 20):
            for i in found:
                scores[i] += 1 / len(found)
    return sorted(scores, key=lambda i: (-scores[i], i))


def _with_new_identifiers(text: str, units: list[Unit]) -> list[int]:
    """The unit that first mentions each identifier, codes first."""
    starts = [unit.start for unit in units]
    first: dict[str, tuple[bool, int]] = {}
    for found in find_identifiers(text):
        first.setdefault(text[found.start : found.end], (not found.is_code, bisect_right(starts, found.start) - 1))
    return [i for _, i in sorted(set(first.values()))]


def _opening(text: str, max_tokens: int, count: Counter) -> str:
    """As much of the start as fits, for when not even one unit does."""
    best = CUT if count(CUT) <= max_tokens else ""
    low, high = 1, min(len(text), 16 * max_tokens)
    while low <= high:
        middle = (low + high) // 2
        space = text.rfind(" ", middle // 2, middle + 1)
        short = f"{text[: space if space > 0 else middle].rstrip()} {CUT}"
        if count(short) <= max_tokens:
            best, low = short, middle + 1
        else:
            high = middle - 1
    return best
