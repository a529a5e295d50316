"""Tell a file's format from its contents, and turn its conversations into checked drafts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from functools import partial
from itertools import chain, groupby

from biomem import _arguments
from biomem._errors import InputError, LimitError
from biomem.adapters.importers import _chatgpt, _claude, _message_lists, _transcripts
from biomem.adapters.importers._chats import located, or_fault, stray
from biomem.adapters.importers._times import Times
from biomem.adapters.importers._users import by_user, user_of
from biomem.adapters.shared._core import Draft, from_message
from biomem.admin.imports._report import EMPTY, Chat, DraftedChat
from biomem.prompt._messages import check_message
from biomem.text._decoding import Value

EXPORTS = (_chatgpt.FORMAT, _claude.FORMAT, _transcripts.FORMAT)
"""The formats that only an app writes, of its user's own conversations."""
TOOLS = "a tool call or result, which --tools imports"
_JSON = re.compile(r'\s*(?:\[\s*)*\{\s*"')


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
    strays: list[Chat] = []
    for _, group in groupby(values, key=lambda value: value.array):
        loose: list[tuple[str, object]] = []
        for number, (data, line, array) in enumerate(group, 1):
            where = f"{name}, line {line}" + (f", item {number}" if array else "")
            if (held := or_fault(partial(_held, data, where))) is None:
                loose.append((where, data))
            chats += held or ()
        if any(_message_lists.is_message(data) for _, data in loose):
            chats += _message_lists.listed(loose)
        else:
            strays += [stray(where) for where, _ in loose]
    return None if strays and not chats else chats + strays


def _held(data: object, where: str) -> list[Chat] | None:
    for reader in (_chatgpt, _claude):
        if isinstance(data, dict) and reader.matches(data):
            with located(where):
                chats: list[Chat] = reader.read(data, where)
            for chat in chats:
                chat.user = user_of(data)
            return chats
    try:
        return None if _message_lists.is_message(data) else _message_lists.within(data, where)
    except RecursionError as error:
        raise InputError(f"{where}: The JSON is nested too deeply.") from error


def conversations(
    chats: list[Chat], name: str, local: tzinfo, *, day_first: bool | None, tools: bool | None
) -> tuple[list[DraftedChat], list[str]]:
    """The sound conversations, and the fault of each other one. If none is sound, the first fault is raised."""
    times = Times(local, day_first, (message.get("at") for chat in chats for _, message in chat.messages))
    found, faults = [], []
    for chat in chain.from_iterable(map(by_user, chats)):
        try:
            if chat.fault:
                raise chat.fault
            _check(chat, name, times)
            # The web pages and files that an app's tools read would crowd out what its user saw.
            drafts = _drafts(chat, local, tools=chat.format not in EXPORTS if tools is None else tools)
            found.append(DraftedChat(name, chat, dict(drafts)))
        except (InputError, LimitError) as error:
            faults.append(error)
    if faults and not found:
        raise faults[0]
    return found, list(map(str, faults))


def _check(chat: Chat, name: str, times: Times) -> None:
    for where, message in chat.messages:
        with located(where):
            message["at"] = times.read(message.get("at"))
    with located(name):
        chat.session = _arguments.name("session", chat.session) if chat.session else None
        chat.title = (
            _arguments.string("title", chat.title or "", _arguments.MAX_SOURCE_CHARS, empty=True).strip() or None
        )


def _drafts(chat: Chat, local: tzinfo, *, tools: bool) -> Iterator[tuple[int, Draft]]:
    for place, (where, message) in enumerate(chat.messages):
        given = {key: value for key, value in message.items() if value or key == "content"}
        result = given["role"] == "tool" and not given.get("metadata", {}).get("attachment")
        if not tools and (result or (given.pop("tool_calls", None) and not given["content"])):
            chat.skipped.append(TOOLS)
            continue
        with located(where):
            draft = from_message(check_message(given, 0), None, "", local)
        if draft.text.strip():
            yield place, draft
        else:
            chat.skipped.append(EMPTY)
