"""Stored records as they are recalled, without credentials or vetoed rules. Any cut starts from `covered_text`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import tzinfo

from biomem._results import Record
from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._statements import Statements
from biomem.store._index import MemoryIndex, record_of
from biomem.store._schema import Form
from biomem.store._tables import Row
from biomem.text._credentials import covered, marked, mask_data, masked
from biomem.text._cuts import CUT, printable


def covered_text(content: Row, masks: bool) -> str:
    """A record's units are spans of this text too. Pass what is cut from it through `marked`."""
    return covered(content.text, is_summary=content.form == Form.DERIVED) if masks else str(content.text)


def recalled(index: MemoryIndex, content: Row, zone: tzinfo) -> Record:
    text, row = covered_text(content, index.masks), index.by_seq[content.seq]
    vetoed = Statements.of(index).vetoed if index.allow_rule else ()
    for unit in sorted((unit for own, unit in vetoed if own == row), reverse=True):
        span = index.units.values[index.rows.first_unit[row] + unit]
        text, content = text[: span["start"]] + CUT + text[span["end"] :], content._replace(message=None)
    text = marked(text) if index.masks else text
    record = record_of(content if text == content.text else content._replace(text=text), zone)
    if not index.masks:
        return record
    mask_data([record.metadata, content.message and record.message])
    if record.source or record.title:
        source, title = (name and masked(name) for name in (record.source, record.title))
        return replace(record, source=source, title=title)
    return record


def quoted(index: MemoryIndex, content: Row, words: str) -> str:
    """Words that were taken from a record, and so may be any part of a credential."""
    if (text := covered_text(content, index.masks)) == content.text:
        return words
    text, places = printable(text), re.finditer(re.escape(words), printable(content.text), re.IGNORECASE)
    return next((marked(own) for at in places if (own := text[slice(*at.span())]) != at[0]), words)


def fact_words(index: MemoryIndex) -> Callable[[str, Iterable[int]], str]:
    """Masks a fact's subject or value, given the keys of its mentions."""
    places = Beliefs.of(index).places
    rows = sorted({row for row, _ in places.values()}) if index.masks else []
    risky = {row: c for row, c in zip(rows, index.contents(rows), strict=True) if covered_text(c, True) != c.text}

    def shown(words: str, keys: Iterable[int]) -> str:
        for row in risky.keys() & (places[key][0] for key in keys):
            words = quoted(index, risky[row], words)
        return words

    return shown
