"""Find the few records that hold what a question spells out: an id, a name, a number or a quotation."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.recall._query import Query
from biomem.recall._routes import Routes
from biomem.store._arrays import Array
from biomem.text._identifiers import find_identifiers
from biomem.text._terms import terms_of

# A literal that more records hold is a topic, and the ranker's to judge.
MOST_HOLDERS = 3
# A question with more than this is a pasted log or listing.
_MOST_LITERALS = 8
_YEAR_OR_DATE = re.compile(r"(?:19|20)\d\d(?:[-/.]\d\d?){0,2}$|\d\d?[-/.]\d\d?[-/.]\d{2,4}$")
_UNMISTAKABLE = re.compile(r"[@/]|\d{5}|\d\D|\D\d")
_SPELT_OUT = re.compile(
    r"""["“`]([^"”`\n]{2,80})["”`]"""  # A quotation.
    r"|(?<=[\w,] )([A-Z][\w-]+)"  # A name.
    r"|\b((?:[^\W\d]{1,40} #?)?\d+[a-z]{0,3})\b"  # A number, with what it numbers: "room 12".
    r"|^(\S+)$"  # A search for one word.
)


def holders(routes: Routes, *, gate_open: bool) -> Iterator[Array]:
    """For each rare literal in the question, which candidates hold it.

    An id counts wherever it stands. A name or a number may be there by chance, so it counts only past the gate, in a
    record that covers as much of the question as any does.
    """
    coverage = routes.words.coverage
    for literal, is_id in _literals(routes.query):
        rows = _holding(routes, literal)
        if rows and (is_id or (gate_open and np.isclose(coverage[rows].max(), coverage[routes.rows].max()))):
            yield np.isin(routes.rows, rows)


def _literals(query: Query) -> list[tuple[str, bool]]:
    """Each literal, and whether it is an id. A date is left to the time route."""
    text = query.text
    written = [text[found.start : found.end] for found in find_identifiers(text)]
    found = {word: bool(_UNMISTAKABLE.search(word)) for word in written if not _YEAR_OR_DATE.match(word)}
    if not query.periods:
        for match in _SPELT_OUT.finditer(text):
            found.setdefault(match[match.lastindex or 0], False)
    return list(found.items()) if len(found) <= _MOST_LITERALS else []


def _holding(routes: Routes, literal: str) -> list[int]:
    """The rows that have its terms side by side, if they are few. A corrected sentence gives way to its correction."""
    index, postings = routes.index, routes.index.postings
    numbers = postings.numbers(terms_of(literal))
    if not len(numbers) or not (frequencies := postings.frequencies(numbers)).all():
        return []
    rarest, stream = int(frequencies.argmin()), postings.stream.values
    _, places = postings.find(numbers[rarest : rarest + 1])
    runs = (places[:, None].astype(np.int64) - rarest + np.arange(len(numbers))).clip(0, len(stream) - 1)
    units = postings.unit.values[places[(stream[runs] == numbers).all(axis=1)]]
    rows = index.unit_row.values[units]
    kept = routes.allowed[rows] & ~np.isin(rows, routes.echoes)
    if len(np.unique(rows[kept])) > MOST_HOLDERS:
        return []
    successors = {} if "past" in routes.query.cues else Beliefs.of(index).successors
    held = zip(rows[kept].tolist(), (units - index.rows.first_unit[rows])[kept].tolist(), strict=True)
    return sorted({successors.get(place, place)[0] for place in held})
