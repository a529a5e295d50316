"""Refuse a history that a framework kept for one user, and now hands to another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from biomem._errors import InputError
from biomem.history._elsewhere import unheard
from biomem.prompt._echoes import message_digest
from biomem.prompt._messages import Message
from biomem.store._index import MemoryIndex
from biomem.store._schema import State
from biomem.store._view import View
from biomem.write._changes import UNIQUE_ID_CHARS
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft, new_id

_PROBED = 50


def refuse_anothers(view: View, session: str, kept: Sequence[Message], new: Sequence[Message], advice: str) -> None:
    """Raise if the user messages that the framework `kept` from earlier turns are in another user's memory.

    The framework has added the `new` ones to that history by now, so they are barred from the other's memory too.
    """

    def unknown(index: MemoryIndex) -> list[Message]:
        return [kept[i] for i in unheard(session, kept, range(len(kept)), index)[-_PROBED:]]

    if kept and (messages := view.read(unknown)) and (other := _holder(view, session, messages)):
        commit(other, lambda index: _barred(index, session, new))
        raise InputError(f"The history of {session!r} holds another user's messages, so nothing was stored. {advice}")


def _holder(view: View, session: str, messages: Sequence[Message]) -> View | None:
    """Ids outlast `forget_all`. Without them, a history is another's if it has the last thing that they said in it."""
    ids = [given for message in messages if len(given := message.get("id", "")) >= UNIQUE_ID_CHARS]
    digests = {message_digest(message) for message in messages}
    certain, likely = view.engine.ledger.holders(
        ids, session, view.space.name if view.space.kind == "user" else "", _PROBED
    )

    def said_last(index: MemoryIndex) -> bool:
        rows = reversed(index.timelines.get(session, []))
        asked = (row for row in rows if index.strings[index.rows.role[row]] == "user")
        return (row := next(asked, None)) is not None and index.digests[row] in digests

    others = (replace(view, access="full").of(space) for space in certain[:1] or likely)
    return next((other for other in others if bool(certain) or other.read(said_last)), None)


def _barred(index: MemoryIndex, session: str, messages: Sequence[Message]) -> Change:
    """Tombstones, which hold no text and keep a resent message out."""
    end = index.positions[line[-1]] if (line := index.timelines.get(session)) else 0.0
    blank = Draft(text="", role="user", session=session, state=State.FORGOTTEN)
    return Change(
        drafts=[
            replace(blank, id=message.get("id") or new_id(), digest=message_digest(message), position=end + step)
            for step, message in enumerate(messages, 1)
            if message.get("id") not in index.by_id
        ]
    )
