"""Tell a file's format from its contents, and turn its conversations into checked drafts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import chain, groupby
from pathlib import PurePath

from biomem import _checks
from biomem._decoding import Value
from biomem._drafts import Draft, from_message, hashed
from biomem.adapters.importers import _chatgpt, _claude, _message_lists, _transcripts
from biomem.adapters.importers._chats import Chat, located
from biomem.adapters.importers._report import EMPTY
from biomem.adapters.importers._times import Times
from biomem.prompt._errors import InputError
from biomem.prompt._messages import Message, check_message, message_text

EXPORTS = (_chatgpt.FORMAT, _claude.FORMAT, _transcripts.FORMAT)
"""The formats that only an app writes, of its user's own conversations."""
TOOLS = "a tool call or result, which --tools imports"
_JSON = re.compile(r'\s*(?:\[\s*)*\{\s*"')


@dataclass(frozen=True)
class Conversation:
    """A chat's messages as drafts, each with an id that the same file always gives."""

    chat: Chat
    drafts: list[Draft]


def looks_like_json(text: str) -> bool:
    return bool(_JSON.match(text))


def read_chats(values: Iterable[Value], name: str) -> list[Chat] | None:
    """None if the JSON is of no known format."""
    remaining = iter(values)
    if (first := next(remaining, None)) is None:
        return []
    values = chain([first], remaining)
    if isinstance(first.data, dict) and _transcripts.matches(first.data):
        return _transcripts.read(list(values), name)
    chats: list[Chat] = []
    stray = None
    for _, group in groupby(values, key=lambda value: value.array):
        loose: list[tuple[str, object]] = []
        for number, (data, line, array) in enumerate(group, 1):
            where = f"{name}, line {line}" + (f", item {number}" if array else "")
            with located(where):
                held = _held(data, where)
            if held is None:
                loose.append((where, data))
            chats += held or ()
        if any(_message_lists.is_message(data) for _, data in loose):
            chats.append(_message_lists.read(loose))
        elif loose:
            stray = stray or loose[0][0]
    if stray and chats:
        raise InputError(f"{stray}: This is neither a message nor a conversation. Correct it or take it out.")
    return None if stray else chats


def _held(data: object, where: str) -> list[Chat] | None:
    for reader in (_chatgpt, _claude):
        if isinstance(data, dict) and reader.matches(data):
            chats: list[Chat] = reader.read(data, where)
            return chats
    return None if _message_lists.is_message(data) else _message_lists.within(data, where)


def conversations(
    chats: list[Chat], name: str, local: tzinfo, *, day_first: bool | None, tools: bool | None
) -> Iterator[Conversation]:
    times = Times(local, day_first, (message.get("at") for chat in chats for _, message in chat.messages))
    openings = Counter[str]()
    for chat in chats:
        for where, message in chat.messages:
            with located(where):
                message["at"] = times.read(message.get("at"))
        with located(name):
            _identify(chat, PurePath(name).stem, openings)
        # The web pages and files that an app's tools read would crowd out what its user saw.
        drafts = list(_drafts(chat, local, tools=chat.format not in EXPORTS if tools is None else tools))
        chat.messages = []
        yield Conversation(chat, drafts)


def _identify(chat: Chat, stem: str, openings: Counter[str]) -> None:
    """Ids follow from what was said so far, so a file that has grown or been renamed adds only what is new."""

    def said(message: Message) -> str:
        return hashed(message["role"], message_text(message), str(message["at"]))

    # Many conversations open with the same words, so without a time or a name the reply must tell them apart.
    telling = 1 if chat.session or any(message["at"] for _, message in chat.messages[:1]) else 2
    opening = hashed(chat.session or "", *(said(message) for _, message in chat.messages[:telling]))
    openings[opening] += 1
    mark = hashed(opening, str(openings[opening]))
    chat.session = _checks.name("session", chat.session or f"{stem[:100]}:{mark[:6]}")
    chat.title = _checks.string("title", chat.title or "", _checks.MAX_SOURCE_CHARS, empty=True).strip() or None
    marks: dict[str | None, str] = {}
    for _, message in chat.messages:
        if not message.get("id"):
            own = message.get("session")
            message["id"] = marks[own] = hashed(marks.get(own) or own or mark, said(message))


def _drafts(chat: Chat, local: tzinfo, *, tools: bool) -> Iterator[Draft]:
    for where, message in chat.messages:
        given = {key: value for key, value in message.items() if value or key == "content"}
        result = given["role"] == "tool" and not given.get("metadata", {}).get("attachment")
        if not tools and (result or (given.pop("tool_calls", None) and not given["content"])):
            chat.skipped.append(TOOLS)
            continue
        with located(where):
            draft = from_message(check_message(given, 0), None, chat.session or "", local)
        if draft.text.strip():
            yield draft
        else:
            chat.skipped.append(EMPTY)
