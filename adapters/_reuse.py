"""Refuse a history that a framework kept for one user, and now hands to another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from biomem._drafts import Draft, message_digest, new_id
from biomem._engine import View
from biomem._writing import Change, commit
from biomem.prompt._errors import InputError
from biomem.prompt._messages import Message
from biomem.store._ledger import Space
from biomem.store._schema import State, records, sessions, spaces
from biomem.store._shelf import Shelf

_PROBED = 50
_UNIQUE_ID_CHARS = 16


def refuse_anothers(view: View, session: str, kept: Sequence[Message], new: Sequence[Message], advice: str) -> None:
    """Raise if the user messages that the framework `kept` from earlier turns are in another user's memory.

    The framework has added the `new` ones to that history by now, so they are barred from the other's memory too.
    """

    def unknown(shelf: Shelf) -> list[Message]:
        strange = [message for message in kept if message.get("id") not in shelf.by_id]
        own = {shelf.digests[row] for row in shelf.timelines.get(session, ())} if strange else set()
        return [message for message in strange if message_digest(message) not in own][-_PROBED:]

    if kept and (messages := view.read(unknown)) and (other := _holder(view, session, messages)):
        commit(other, lambda shelf: _barred(shelf, session, new))
        raise InputError(f"The history of {session!r} holds another user's messages, so nothing was stored. {advice}")


def _holder(view: View, session: str, messages: Sequence[Message]) -> View | None:
    """Ids outlast `forget_all`. Without them, a history is another's if it has the last thing that they said in it."""
    ids = [given for message in messages if len(given := message.get("id", "")) >= _UNIQUE_ID_CHARS]
    digests = {message_digest(message) for message in messages}
    users = sa.select(spaces.c.name).where(spaces.c.kind == "user")
    if view.space.kind == "user":
        users = users.where(spaces.c.name != view.space.name)
    by_id = users.where(sa.exists().where(records.c.space == spaces.c.id, records.c.id.in_(ids)))
    by_name = users.where(sa.exists().where(sessions.c.space == spaces.c.id, sessions.c.name == session))
    with view.engine.ledger.reading() as connection:
        certain = connection.execute(by_id.limit(1)).scalar()
        names = [certain] if certain else list(connection.execute(by_name.limit(_PROBED)).scalars())

    def said_last(shelf: Shelf) -> bool:
        rows = reversed(shelf.timelines.get(session, []))
        asked = (row for row in rows if shelf.strings[shelf["role"][row]] == "user")
        return (row := next(asked, None)) is not None and shelf.digests[row] in digests

    others = (replace(view, space=Space("user", name), libraries=()) for name in names)
    return next((other for other in others if certain or other.read(said_last)), None)


def _barred(shelf: Shelf, session: str, messages: Sequence[Message]) -> Change:
    """Tombstones, which hold no text and keep a resent message out."""
    end = shelf.positions[line[-1]] if (line := shelf.timelines.get(session)) else 0.0
    blank = Draft(text="", role="user", session=session, state=State.FORGOTTEN)
    return Change(
        drafts=[
            replace(blank, id=message.get("id") or new_id(), digest=message_digest(message), position=end + step)
            for step, message in enumerate(messages, 1)
            if message.get("id") not in shelf.by_id
        ]
    )
