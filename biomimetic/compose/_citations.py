"""Name a document's source, and the pages or lines that a part of it is on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.text._credentials import masked

_URL = re.compile(r"(?!file:)([a-z][\w+.-]+://)(?:[^/]*@)?([^?]*)(.*)", re.IGNORECASE | re.DOTALL)
_LOCAL = re.compile(r"[/\\~]|\.\.[/\\]|[a-z]:[/\\]|file:", re.IGNORECASE)
_SIGNED = re.compile(r"sig|token|key|secret|credential|password", re.IGNORECASE)
_MOST_RANGES, _MOST_FOLDERS = 6, 2


def source_name(source: str) -> str:
    """A file's folders tell of the user's machine, and a URL's login or signature is a secret."""
    if url := _URL.match(source):
        return masked(url[1] + url[2] + url[3] * (not _SIGNED.search(url[3])))
    return masked(re.split(r"[/\\]", source.rstrip("/\\"))[-1] if _LOCAL.match(source) else source)


class _Sources:
    def __init__(self, _: MemoryIndex) -> None:
        self.seen, self.by_name = 0, defaultdict[str, set[str]](set)


_SOURCES = PerIndex(_Sources)


def distinct_name(index: MemoryIndex, row: int) -> str:
    """A document's source, with as many folders as tell it from the others of its name, as in v2/terms.md."""
    known, source = _SOURCES.of(index, until_erasure=True), index.labels.get(row, {}).get("source", "")
    for other in range(known.seen, index.size):
        if _LOCAL.match(path := index.labels.get(other, {}).get("source", "")) and index.rows.live[other]:
            known.by_name[source_name(path)].add(path)
    known.seen = index.size
    if not _LOCAL.match(source) or len(namesakes := known.by_name[source_name(source)]) < 2:
        return source_name(source)
    own, *others = (re.split(r"[/\\]", path) for path in (source, *(namesakes - {source})))
    unique = (n for n in range(2, _MOST_FOLDERS + 2) if all(other[-n:] != own[-n:] for other in others))
    return "/".join(filter(None, own[-next(unique, 2) :]))


def location(text: str, runs: Sequence[tuple[int, int]], metadata: Mapping[str, Any]) -> str:
    """Where these stretches of a document's text are. A form feed starts a page."""
    page, label, line = metadata.get("page"), metadata.get("page_label"), metadata.get("first_line", 1)
    if (
        isinstance(page, int) and "total_pages" in metadata and "imported" not in metadata
    ):  # LangChain's loaders count from 0.
        page += 1
    if label is None and ("\f" in text or ("total_pages" in metadata and "imported" in metadata)):
        return _counted("page", "\f", text, runs, page if isinstance(page, int) else 1)
    if (given := page if label is None else label) is not None:
        return f"page {given}"
    if "row" in metadata:  # A loader's text of a table's row has lines of its own.
        return ""
    if "imported" in metadata and text.startswith(("```", "~~~")):  # The importer put the fence around it.
        runs = [(max(start, text.find("\n") + 1), min(end, text.rfind("\n"))) for start, end in runs]
    is_whole = "first_line" in metadata or not metadata.keys() & {"start_index", "imported"}
    return _counted("line", "\n", text, runs, line) if is_whole and isinstance(line, int) and "\n" in text else ""


def _counted(name: str, mark: str, text: str, runs: Sequence[tuple[int, int]], number: int) -> str:
    spans, position = list[list[int]](), 0
    for start, end in runs:
        first = number + text.count(mark, position, start)
        number, position = first + text.count(mark, start, end), end
        if spans and (first <= spans[-1][1] + (2 if name == "line" else 1) or len(spans) == _MOST_RANGES):
            spans[-1][1] = number
        else:
            spans.append([first, number])
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
    return listed and f"{name}{'s' * (not listed.isdigit())} {listed}"
