"""Names and ids for the conversations and messages that a file gives none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import time
from pathlib import PurePath

from biomem.admin.imports._report import Chat
from biomem.prompt._echoes import message_digest, to_store
from biomem.prompt._messages import Message, check_message, is_blank, message_text
from biomem.store._index import MemoryIndex
from biomem.store._schema import State
from biomem.text._hashes import hashed
from biomem.write._changes import UNIQUE_ID_CHARS

_MARK_CHARS = 6


def identify(index: MemoryIndex, chats: Sequence[tuple[str, Chat]]) -> list[tuple[str, list[str]]]:
    """The session and the messages' ids of each chat, which is given with its file's name.

    Ids follow from what was said so far, so a file that has grown or been renamed adds only what is new. Chats that
    open alike are numbered, and each takes the number of the stored one that it continues, or else the next.
    """
    stored = defaultdict(list)
    for session in index.timelines:
        stored[session.rpartition(":")[2]].append(session)
    numbers: dict[str, int] = defaultdict(int)
    unclaimed: dict[str, list[tuple[str, str]]] = defaultdict(list)
    result = []
    for name, chat in chats:
        messages = [message for _, message in chat.messages]
        first = messages[0]["at"] if messages else None
        # Many conversations open with the same words, so without a time or a name the reply must tell them apart.
        opening = hashed(chat.session or "", *map(_said, messages[: 1 if chat.session or first else 2]))
        while True:
            timed = first is not None and first.time() != time()
            same = (c for c in unclaimed[opening] if _continues(index, c[1], messages[:1] if timed else messages))
            if found := next(same, None):
                unclaimed[opening].remove(found)
                mark, session = found
                break
            numbers[opening] += 1
            mark = hashed(opening, str(numbers[opening]))
            if chat.session or mark[:_MARK_CHARS] not in stored:
                session = chat.session or f"{PurePath(name).stem[:100]}:{mark[:_MARK_CHARS]}"
                break
            unclaimed[opening] += [(mark, session) for session in stored[mark[:_MARK_CHARS]]]
        result.append((session, list(_ids(messages, mark))))
    return result


def _said(message: Message) -> str:
    return hashed(message["role"], message_text(message), str(message["at"]))


def _ids(messages: list[Message], mark: str) -> Iterator[str]:
    marks: dict[str | None, str] = {}
    for message in messages:
        if not message.get("id"):
            own = message.get("session")
            marks[own] = hashed(marks.get(own) or own or mark, _said(message))
        yield message.get("id") or marks[message.get("session")]


def _continues(index: MemoryIndex, session: str, messages: list[Message]) -> bool:
    """Whether one of the two is the start of the other. An import may have left out the tool calls."""
    rows = (
        row
        for row in index.timelines[session]
        if index.rows.state[row] == State.FORGOTTEN or index.labels.get(row, {}).get("metadata", {}).get("imported")
    )
    row = next(rows, None)
    for message in messages:
        if row is None:
            break
        given = {key: value for key, value in message.items() if value or key == "content"}
        forms = [to_store(check_message(form, 0)) for form in (given, {**given, "tool_calls": []})]
        unique = len(index.ids[row]) >= UNIQUE_ID_CHARS and index.ids[row] == message.get("id")
        if unique or index.digests[row] in map(message_digest, forms):
            row = next(rows, None)
        elif message["role"] != "tool" and not is_blank(forms[1]):
            return False
    return True
