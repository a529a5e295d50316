"""Lists of messages: OpenAI's and its lookalikes, LangChain's dumps and LlamaIndex's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from biomem._errors import InputError
from biomem.adapters.importers._blocks import Content, add, read_content
from biomem.adapters.importers._chats import REASONING, SYSTEM, located, or_fault, plain_keys, stray, tool_call, word
from biomem.adapters.importers._users import user_of
from biomem.admin.imports._report import Chat
from biomem.prompt._messages import read_call

_ROLES = {
    **dict.fromkeys(("user", "human", "you", "me", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "chatgpt", "claude", "bot", "chatbot", "model", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_ROLE_KEYS = ("role", "sender", "from", "speaker", "author", "type")
_CONTENT_KEYS = ("blocks", "content", "parts", "text", "value", "message")
TIME_KEYS = ("at", "timestamp", "createdat", "createtime", "created", "datetime", "date", "time", "ts", "sentat")
_SESSION_KEYS = ("session", "sessionid", "threadid", "conversationid")
_LIST_KEYS = ("messages", "conversations", "conversation", "chathistory", "history", "contents")
_ITEMS = ("function_call", "function_call_output", "reasoning")  # of OpenAI's Responses API


def _first(fields: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "", [])), None)


def _fields(data: dict[str, Any]) -> dict[str, Any]:
    """A message's fields, out of LangChain's two wrappers."""
    fields = plain_keys(data)
    if "lc" in fields and isinstance(fields.get("kwargs"), dict) and isinstance(fields.get("id"), list):
        return {"type": "".join(map(str, fields["id"][-1:])), **plain_keys(fields["kwargs"])}
    if "type" in fields and isinstance(fields.get("data"), dict):
        return {"type": fields["type"], **plain_keys(fields["data"])}
    return fields


def role_named(label: object) -> str | None:
    return _ROLES.get(word(label).removesuffix("chunk").removesuffix("message"))


def _role(fields: dict[str, Any]) -> str | None:
    return role_named(_first(fields, _ROLE_KEYS))


def spoken(speaker: str, text: str) -> dict[str, Any]:
    """A message of a chat between people. Any of them may be the user, so none speaks with the user's authority."""
    if (role := role_named(speaker)) in ("user", "assistant"):
        return {"role": role, "content": text, "name": None if role in ("user", word(speaker)) else speaker}
    return {"role": "user", "content": text, "name": speaker, "metadata": {"origin": "unknown"}}


def _has_content(fields: dict[str, Any]) -> bool:
    return any(key in fields for key in (*_CONTENT_KEYS, "toolcalls", "functioncall", "refusal", "audio"))


def is_message(data: object) -> bool:
    if not isinstance(data, dict):
        return False
    fields = _fields(data)
    return (_has_content(fields) and ("role" in fields or _role(fields) is not None)) or fields.get("type") in _ITEMS


def _is_list(data: object) -> bool:
    return isinstance(data, list) and any(map(is_message, data))


def within(data: object, where: str) -> list[Chat] | None:
    """The conversations in a value that holds lists of messages, or None if it holds none."""
    if isinstance(data, list):
        if _is_list(data):
            return listed([(f"{where}: message {n}", message) for n, message in enumerate(data, 1)])
        places = [f"{where}: conversation {n}" for n in range(1, len(data) + 1)]
        inner = {place: within(item, place) for place, item in zip(places, data, strict=True)}
        found = [chat for place, held in inner.items() for chat in ([stray(place)] if held is None else held)]
        return found if any(inner.values()) else None
    if not isinstance(data, dict):
        return None
    fields = plain_keys(data)
    if isinstance(store := fields.get("store"), dict) and any(map(_is_list, store.values())):  # LlamaIndex's
        keyed = [(key, chat) for key, held in store.items() for chat in within(held, f"{where}: {key}") or ()]
        for key, chat in keyed:
            chat.session = None if key == "chat_history" else key  # The default key is in every such file.
        return [chat for _, chat in keyed]
    for key in (*_LIST_KEYS, "chatstore", "values", "channelvalues"):
        if chats := within(fields.get(key), where):
            if _is_list(fields[key]):
                _label(chats[0], fields)
            for chat in chats:
                chat.user = chat.user or user_of(data)
            return chats
    return [] if fields.get("messages") == [] else None


def _label(chat: Chat, fields: dict[str, Any]) -> None:
    session, title, at = _first(fields, _SESSION_KEYS), fields.get("title"), _first(fields, TIME_KEYS)
    chat.session, chat.title = None if session is None else str(session), title if isinstance(title, str) else None
    for _, message in chat.messages:
        at = message["at"] = message["at"] or at


def listed(messages: Iterable[tuple[str, Any]]) -> list[Chat]:
    return or_fault(lambda: [read(messages, "OpenAI-style messages")]) or []


def read(messages: Iterable[tuple[str, Any]], form: str) -> Chat:
    """One conversation, from each message with its place."""
    chat = Chat(format=form)
    for where, data in messages:
        with located(where):
            if not isinstance(data, dict):
                raise InputError(f'{data!r:.40} is not a message. Give one like {{"role": "user", "content": "Hi"}}.')
            fields = _fields(data)
            if "blocks" in fields:
                chat.format = "LlamaIndex messages"
            elif "role" not in fields and word(fields.get("type")).startswith(("human", "ai")):
                chat.format = "LangChain messages"
            start, user = len(chat.messages), user_of(data) or user_of(fields)
            _add(chat, where, _from_item(fields) if fields.get("type") in _ITEMS else fields)
            for _, message in chat.messages[start:]:
                message["user"] = user
    return chat


def _from_item(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["type"] == "function_call":
        call = tool_call(fields.get("callid"), fields["name"], fields.get("arguments"))
        return {**fields, "role": "assistant", "name": None, "toolcalls": [call]}
    if fields["type"] == "function_call_output":
        return {**fields, "role": "tool", "content": fields["output"], "toolcallid": fields.get("callid")}
    return {"role": "assistant", "content": [{"type": "reasoning"}]}


def _add(chat: Chat, where: str, fields: dict[str, Any]) -> None:
    if (role := _role(fields)) is None:
        given = _first(fields, _ROLE_KEYS)
        found = "no role" if given is None else f"the role {given!r:.60}"
        raise InputError(f"The message has {found}. Use user, assistant, tool or system, and put a person in `name`.")
    if not _has_content(fields):
        raise InputError("The message has no content. Put its text in `content`.")
    if role == "system":
        chat.skipped.append(SYSTEM)
        return
    extra = plain_keys(fields.get("additionalkwargs") or {})
    content = read_content(_first(fields, _CONTENT_KEYS))
    _add_calls(content, fields, extra)
    if role == "assistant" and not content.text and fields.get("reasoningcontent"):
        content.lack = REASONING
    metadata = {**(fields.get("metadata") or {}), **({"status": "error"} if fields.get("status") == "error" else {})}
    given, session = fields.get("id"), _first(fields, _SESSION_KEYS)
    head = {
        "role": role,
        "name": fields.get("name"),
        "id": None if given in (None, "") else str(given),
        "at": _time(fields) or _time(extra) or _time(plain_keys(metadata)),
        "session": None if session is None else str(session),
        "metadata": metadata,
        "tool_call_id": fields.get("toolcallid") or extra.get("toolcallid"),
    }
    add(chat, where, head, content)


def _time(fields: dict[str, Any]) -> Any:
    day, hour = fields.get("date"), fields.get("time")
    if isinstance(day, str) and isinstance(hour, str) and ":" not in day and ":" in hour[:3]:
        return f"{day} {hour}"
    return _first(fields, TIME_KEYS)


def _add_calls(content: Content, fields: dict[str, Any], extra: dict[str, Any]) -> None:
    """Frameworks give the same calls in up to three places."""
    old = fields.get("functioncall") or extra.get("functioncall")
    listed = fields.get("toolcalls") or ([] if content.calls else extra.get("toolcalls")) or ([old] if old else [])
    if listed:
        content.calls = [
            tool_call(call["tool_id"], call["tool_name"], call.get("tool_kwargs"))
            if "tool_name" in call
            else tool_call(*read_call(call))
            for call in listed
        ]
