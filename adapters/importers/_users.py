"""Whose each message of a log is, so that two people never share a memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from biomem.adapters.importers._chats import plain
from biomem.admin.imports._report import Chat, User

_KEYS = (
    *("userid", "useruuid", "uid", "enduserid", "enduser", "customerid", "memberid", "patientid"),
    *("username", "useremail", "user", "customer", "email", "accountid", "accountuuid", "account", "ownerid", "owner"),
    *("senderid", "authorid"),
)
_HOLDERS = ("metadata", "additionalkwargs", "config", "configurable", "context")
_DEPTH = 3


def user_of(data: Mapping[str, Any], depth: int = _DEPTH) -> User | None:
    """The user that a message or a conversation names, itself or in its metadata."""
    columns = {plain(column): column for column in data}
    for column in (columns[key] for key in _KEYS if key in columns):
        value = data[column]
        if isinstance(value, dict):
            value = next((value[key] for key in ("id", "uuid", "email", "username", "name") if key in value), None)
        if isinstance(value, str | int | float) and (name := str(value).strip()):
            return User(column, name)
    holders = (data[columns[key]] for key in _HOLDERS if key in columns and depth)
    return next(filter(None, (user_of(holder, depth - 1) for holder in holders if isinstance(holder, dict))), None)


def by_user(chat: Chat) -> Iterator[Chat]:
    """A chat for each user. A reply that names nobody, or only the bot, goes with its session's last user."""
    named = [(message, message.pop("user", None)) for _, message in chat.messages]
    asking = [(message.get("session"), user) for message, user in named if user and message["role"] == "user"]
    people, latest = {user.name for _, user in asking}, dict(reversed(asking))
    parts: dict[str | None, Chat] = {}
    for entry, (message, user) in zip(chat.messages, named, strict=True):
        session = message.get("session")
        if user and (user.name in people or not (session in latest or chat.user)):
            latest[session] = user
        owner = latest.get(session) or chat.user
        if (name := owner and owner.name) not in parts:
            parts[name] = replace(chat, user=owner, messages=[], skipped=[] if parts else chat.skipped)
        parts[name].messages.append(entry)
    yield from parts.values() or [chat]
