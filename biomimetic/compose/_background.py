"""Load the backgrounds: each a persona or an FAQ that the app supplies."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from biomem import _arguments
from biomem._errors import InputError, SettingsError
from biomem.compose._question import Question
from biomem.compose._runtime import Reader, Section
from biomem.compose._search import search
from biomem.compose._temporary import temporary_index
from biomem.recall._query import Query
from biomem.recall._ranking import Ranking
from biomem.store._filters import Filter
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form
from biomem.text._pacing import waiting
from biomem.text._units import FENCE
from biomem.write._commit import Analyses
from biomem.write._drafts import Draft

Kind = Literal["persona", "faq"]
_ENTRY = re.compile(r"^(?=[ \t]*(?:[-*] |\d+[.)] )?\**(?:Q|Question)\d*\**[:.)]|#{1,6} )", re.MULTILINE)
_ASKING_LINE = re.compile(r"^(?=[^\n.]{3,200}[?？](?:\s|$))", re.MULTILINE)
_PARAGRAPH = re.compile(r"(?<=\n)[ \t\r]*\n")
_LINE = re.compile(r"\n")
_HEADINGS = re.compile(r"(?:\s*+#{1,6} [^\n]*+)*+\s*+")


@dataclass(frozen=True, eq=False)
class Background:
    """A section, loaded and ranked for one question. Its index has a row for a persona, or for each FAQ entry."""

    section: Section
    index: MemoryIndex
    ranking: Ranking | None


def set_background(view: Reader, shared: bool, name: str, source: str | Callable[[], str] | None, kind: Kind) -> None:
    """A `shared` section reaches every user. A source of None removes it."""
    table, key = view.engine.backgrounds, None if shared else view.space
    sections = {**table.get(key, {})}  # A copy, since other threads may be reading.
    if source is None:
        sections.pop(name, None)
    elif kind not in ("persona", "faq"):
        raise InputError(f"kind={kind!r} won't work. Use 'persona' or 'faq'.")
    else:
        sections[name] = Section(name, source if callable(source) else _checked("A background's text", source), kind)
    table[key] = sections


def load_background(view: Reader, question: Question) -> list[Background]:
    """Loaders run here, so hold none of the store's locks."""
    engine, loaded = view.engine, []
    query = None if question.idle or not question.text else question.query
    everyones, users, own = (
        engine.backgrounds.get(key, {}) for key in (None, view.space._replace(scope=""), view.space)
    )
    for section in (everyones | users | own).values():
        # A loader may read who is signed in, so one user's text never serves another.
        key = (section, view.space if callable(section.source) else None)
        index = engine.mechanisms.cached(section.kind, key, partial(_index_of, view, section))
        loaded.append(Background(section, index, _ranked(view, index, query)))
    return loaded


def _ranked(view: Reader, index: MemoryIndex, query: Query | None) -> Ranking | None:
    return view.read_these([index], lambda _: search(view.engine, index, query, index.size, Filter()).ranking)


def _index_of(view: Reader, section: Section) -> MemoryIndex:
    """The text is analysed again only when it has changed."""
    try:
        with waiting():
            given = section.source() if callable(section.source) else section.source
    except Exception as error:
        raise SettingsError(f"The loader of the background {section.name!r} raised {error!r}.") from error
    text, built = _checked(f"What the loader of {section.name!r} returned", given), section.built
    if built is None or built[0] != text:
        entries = [entry.strip() for entry in (_entries(text) if section.kind == "faq" else [text]) if entry.strip()]
        drafts = [
            Draft(text=entry, role=section.kind, form=Form.DOCUMENT, id=f"{section.name}:{i}", source=section.name)
            for i, entry in enumerate(entries)
        ]
        built = section.built = text, temporary_index(drafts, Analyses(view).of(drafts))
    return built[1]


def _checked(what: str, text: object) -> str:
    return _arguments.string(what, text, _arguments.MAX_TEXT_CHARS, empty=True)


def _entries(text: str) -> list[str]:
    """No cut parts a question from its answer, a heading from what it heads, or a block of code."""
    text = text.strip()
    fences = [fence.start() for fence in FENCE.finditer(text)]

    def cuts(pattern: re.Pattern[str]) -> list[int]:
        return [at.start() for at in pattern.finditer(text) if bisect_left(fences, at.start()) % 2 == 0]

    marked, asking = cuts(_ENTRY), cuts(_ASKING_LINE)
    questions = [at for at in marked if text[at] != "#"]
    found = marked if len(marked) > 1 else asking if len(asking) > 1 else questions or asking
    entries, start = [], 0
    for end in [*(found or cuts(_PARAGRAPH) or marked or cuts(_LINE)), len(text)]:
        if not _HEADINGS.fullmatch(text, start, end) or end == len(text):
            entries.append(text[start:end])
            start = end
    return entries
