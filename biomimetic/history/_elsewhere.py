"""Keep the turns that a conversation had in one scope out of the scope in which it goes on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from biomem.prompt._echoes import message_digest
from biomem.prompt._messages import Message, speaker
from biomem.store._index import MemoryIndex
from biomem.store._view import View
from biomem.write._arrivals import unstored
from biomem.write._changes import is_unique


def unheard(session: str, messages: Sequence[Message], among: Iterable[int], index: MemoryIndex) -> list[int]:
    """The places, `among` these, of the messages that are stored neither by id nor in the session."""
    strange = [i for i in among if messages[i].get("id") not in index.by_id]
    said = {index.digests[row] for row in index.timelines.get(session, ())} if strange else set()
    return [i for i in strange if message_digest(messages[i]) not in said]


def stored_ids(view: View, ids: Sequence[str]) -> set[str]:
    """Those that any part of a memory has, or had. A short one may be another conversation's."""
    return view.read_seen(lambda index: {given for given in ids if given in index.by_id and is_unique(given)})


def without_other_scopes(view: View, messages: list[Message], session: str) -> list[Message]:
    """Each earlier turn whose request another scope has, or had, is flagged to be sent but not stored."""

    def held(index: MemoryIndex) -> set[int]:
        """Many apps number their messages from 1, so an id alone shows nothing."""
        said = {index.digests[row] for row in index.timelines.get(session, ())}
        said.update(index.digests[row] for i in new if (row := index.by_id.get(messages[i].get("id", ""))) is not None)
        return {i for i in new if message_digest(messages[i]) in said}

    asked = [i for i, message in enumerate(messages) if speaker(message) == "user"]
    earlier = asked[:-1] if view.access == "full" else []
    if not earlier or not (new := view.read(partial(unheard, session, messages, earlier))):
        return messages
    others = [part for part in replace(view, across=True).parts() if part.space != view.space]
    theirs = {i for part in others for i in part.read(held)}
    flagged = {i for start, end in pairwise(asked) if start in theirs for i in range(start, end)}
    return [unstored(message) if i in flagged else message for i, message in enumerate(messages)]
