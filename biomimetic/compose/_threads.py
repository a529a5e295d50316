"""Put recalled messages in an order that can't be misread: by time, but each answer under its own question."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from biomem.compose._shown import RecordExcerpt
from biomem.prompt._packing import Excerpt
from biomem.store._schema import Form, Mark
from biomem.text._cuts import CUT

OTHER_THREAD = "[another conversation]"


def threaded(excerpts: Sequence[Excerpt]) -> Iterator[tuple[Excerpt, str]]:
    """Each excerpt, with the line that must part it from the one before, or none."""
    messages = {
        (s.index, s.row): s for s in excerpts if isinstance(s, RecordExcerpt) and s.content.form == Form.MESSAGE
    }
    before = {
        excerpt: messages.get((index, (index.rows.before.item(row),)[0])) for (index, row), excerpt in messages.items()
    }
    places: dict[Excerpt, tuple[Any, ...]] = {excerpt: (excerpt.order, 0) for excerpt in excerpts}
    for excerpt in sorted(before, key=lambda excerpt: excerpt.content.position):
        earlier = before[excerpt]
        first = (
            earlier if earlier and (excerpt.content.role != "user" or _reads_as_reply(excerpt, earlier)) else excerpt
        )
        places[excerpt] = (places[first][0], excerpt.content.position)
    last: RecordExcerpt | None = None
    for each in sorted(excerpts, key=places.__getitem__):
        own = each if isinstance(each, RecordExcerpt) and each in before else None
        mark = ""
        if own and last and before[own] is not last:
            if (own.index, own.content.session) != (last.index, last.content.session):
                mark = OTHER_THREAD if own.heading == last.heading else ""
            elif own.heading == last.heading and _reads_as_reply(own, last):
                mark = CUT
        yield each, mark
        last = own


def _reads_as_reply(excerpt: RecordExcerpt, above: RecordExcerpt) -> bool:
    asks = above.marks[max(above.chosen)] & Mark.QUESTION and above.speaker != excerpt.speaker
    return bool(asks or (0 in excerpt.chosen and excerpt.marks[0] & (Mark.ANSWER | Mark.LEANS)))
