"""The note that a finished topic leaves. It is forgotten with any record that it quotes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from biomem.knowledge import _masking
from biomem.recall._query import gist_of
from biomem.store._index import MemoryIndex
from biomem.store._schema import Form, Mark, State
from biomem.text._credentials import marked
from biomem.text._hashes import hashed
from biomem.write._drafts import Draft

_SEARCHED_FOR_ASKER = 200
_QUOTED_ITEMS = 4


def note_of(
    index: MemoryIndex,
    session: str,
    items: Sequence[int],
    sources: Sequence[int],
    asked: str,
    now: int,
    *,
    again: bool = False,
) -> Draft | None:
    """A draft of the note, unless it exists or has nothing to quote. It quotes the records' own sentences."""

    def live(seqs: Sequence[int]) -> list[int]:
        rows = [index.by_seq[seq] for seq in seqs if seq in index.by_seq]
        return [
            row
            for row in rows
            if index.rows.live[row] and index.rows.units[row] and index.rows.form[row] != Form.DERIVED
        ]

    quoted, questions, askers = live(items)[:_QUOTED_ITEMS], live(sources), _askers(index, session, asked)
    note_id = hashed("crystal", session, asked, *sorted(index.ids[row] for row in quoted))
    if not quoted or (note_id in index.by_id and not (again and index.rows.live[index.by_id[note_id]])):
        return None
    settled = [
        f"- {c.name or c.role}: {_telling(index, r, _masking.covered_text(c, index.masks))}"
        for r, c in zip(quoted, index.contents(quoted), strict=True)
    ]
    for content in index.contents(askers):
        asked = _masking.quoted(index, content, asked)
    return Draft(
        id=note_id,
        # A question that no record holds could never be forgotten.
        text="\n".join([*([f"Asked: {' '.join(asked.split())}"] if askers else []), "Settled on:", *settled]),
        role="summary",
        form=Form.DERIVED,
        session=session,
        at=now,
        tags=("crystal",),
        links=[(int(index.rows.seq[row]), 1.0) for row in dict.fromkeys([*quoted, *questions, *askers])],
    )


def _askers(index: MemoryIndex, session: str, asked: str) -> list[int]:
    """The recent messages that have the quoted question. An app may store it apart from asking it."""
    said = (
        (index.rows.role == index.codes.get("user", -1))
        & (index.rows.state < State.FORGOTTEN)
        & (index.rows.expires > index.now)
    )
    own = said & (index.rows.session == index.codes.get(session, -1))
    recent = (np.flatnonzero(among)[-_SEARCHED_FOR_ASKER:] for among in (said, own))
    rows = np.union1d(*recent).tolist() if asked else []
    return [row for row, content in zip(rows, index.contents(rows), strict=True) if asked in gist_of(content.text)]


def _telling(index: MemoryIndex, row: int, text: str) -> str:
    first, count = (index.rows.first_unit.item(row), index.rows.units.item(row))
    units = index.units.values[first : first + count]
    unit = units[(units["terms"].clip(0, 12) * (units["marks"] & (Mark.QUESTION | Mark.FILLER) == 0)).argmax()]
    sentence = " ".join(marked(text[unit["start"] : unit["end"]]).split())
    return f"{sentence} …" if count > 1 else sentence
