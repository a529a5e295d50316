"""Put recalled messages in an order that can't be misread: by time, but each answer under its own question."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from biomem.compose._slots import RecordSlot
from biomem.prompt._levels import CUT
from biomem.prompt._packing import Slot
from biomem.recall._analysis import Mark
from biomem.store._schema import Form

OTHER_THREAD = "[another conversation]"


def threaded(slots: Sequence[Slot]) -> Iterator[tuple[Slot, str]]:
    """Each slot, with the line that must part it from the one before, or none."""
    messages = {(s.shelf, s.row): s for s in slots if isinstance(s, RecordSlot) and s.content.form == Form.MESSAGE}
    before = {slot: messages.get((shelf, shelf.cells(row, "before")[0])) for (shelf, row), slot in messages.items()}
    places: dict[Slot, tuple[Any, ...]] = {slot: (slot.order, 0) for slot in slots}
    for slot in sorted(before, key=lambda slot: slot.content.position):
        earlier = before[slot]
        first = earlier if earlier and (slot.content.role != "user" or _reads_as_reply(slot, earlier)) else slot
        places[slot] = (places[first][0], slot.content.position)
    last: RecordSlot | None = None
    for each in sorted(slots, key=places.__getitem__):
        own = each if isinstance(each, RecordSlot) and each in before else None
        mark = ""
        if own and last and before[own] is not last:
            if (own.shelf, own.content.session) != (last.shelf, last.content.session):
                mark = OTHER_THREAD if own.heading == last.heading else ""
            elif own.heading == last.heading and _reads_as_reply(own, last):
                mark = CUT
        yield each, mark
        last = own


def _reads_as_reply(slot: RecordSlot, above: RecordSlot) -> bool:
    asks = above.marks[max(above.chosen)] & Mark.QUESTION and above.speaker != slot.speaker
    return bool(asks or (0 in slot.chosen and slot.marks[0] & (Mark.ANSWER | Mark.LEANS)))
