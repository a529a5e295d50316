"""Claude Code's transcripts: JSON Lines, with an event on each line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from biomem.adapters.importers._blocks import add, read_content
from biomem.adapters.importers._chats import LEFT, SYSTEM, kept_branch, located, word
from biomem.adapters.importers._message_lists import is_message
from biomem.adapters.shared._claude_code import is_relayed, scope_of, session_name, typed
from biomem.admin.imports._report import Chat
from biomem.text._decoding import Value

FORMAT = "Claude Code transcript"
_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_TITLES = ("summary", "aiTitle", "customTitle")


def matches(data: dict[str, Any]) -> bool:
    marked = bool(data.keys() & {"sessionId", "leafUuid", "snapshot"}) and not is_message(data)
    return "type" in data and (marked or "parentUuid" in data)


def read(values: Sequence[Value], name: str) -> list[Chat]:
    chats: dict[str, Chat] = {}
    with located(name):
        values = [value._replace(data=_unqueued(value.data)) for value in values if isinstance(value.data, dict)]
        left = _left({value.data["uuid"]: value.data for value in values if value.data.get("uuid")})
    tools: dict[str, str] = {}
    for event, line, _ in values:
        where = f"{name}, line {line}"
        with located(where):
            if word(event.get("type")) not in ("user", "assistant"):
                continue
            session = session_name(event["sessionId"])
            if event.get("isSidechain"):
                session += f":{event.get('agentId') or 'agent'}"
            chat = chats.setdefault(session, Chat(format=FORMAT, hooked=True, session=session))
            if event.get("uuid") in left:
                chat.left.append(event["uuid"])
                chat.skipped.append(LEFT)
            elif any(event.get(flag) for flag in _NOT_SAID):
                chat.skipped.append(SYSTEM)
            else:
                _add(chat, where, event, tools)
    titles = [value.data[key] for key in _TITLES for value in values if isinstance(value.data.get(key), str)]
    # The hook goes by the folder that the session began in.
    if start := next((value.data for value in values if value.data.get("cwd")), None):
        with located(name):
            scope = scope_of(Path(start["cwd"]), was_repository=start.get("gitBranch") != "")
        for chat in chats.values():
            chat.scope = scope
    if chats and titles:
        next(iter(chats.values())).title = titles[-1]
    return list(chats.values())


def _unqueued(event: dict[str, Any]) -> dict[str, Any]:
    """What is typed during a turn is written as an attachment."""
    attached = event.get("attachment")
    if not isinstance(attached, dict) or attached.get("type") != "queued_command":
        return event
    return {**attached, **event, "type": "user", "message": {"content": attached.get("prompt")}}


def _is_relayed(event: dict[str, Any], text: str) -> bool:
    origin = event.get("origin")
    kind = origin.get("kind") if isinstance(origin, dict) else origin
    source = kind or event.get("promptSource") or event.get("source") or event.get("commandMode")
    return bool(event.get("isSidechain")) or is_relayed(text, source)


def _add(chat: Chat, where: str, event: dict[str, Any], tools: dict[str, str]) -> None:
    content = read_content(event["message"]["content"])
    head = {"role": word(event["type"]), "id": event.get("uuid"), "at": event.get("timestamp")}
    tools |= {call["id"]: call["function"]["name"] for call in content.calls}
    for result in content.results:
        result |= {"name": tools.get(result["tool_call_id"]), "content": typed(result["content"])}
    if head["role"] == "user" and content.text:
        content.texts, content.lack = [typed(content.text)], SYSTEM
        if _is_relayed(event, content.text):
            head["metadata"] = {"origin": "agent"}
    else:
        content.texts = [content.text.strip()]
    add(chat, where, head, content)


def _left(events: dict[str, dict[str, Any]]) -> set[str]:
    """What followed a prompt that the user took back for another. Tool calls and shell commands fork too, and stay."""
    parents = {key: event.get("parentUuid") or event.get("logicalParentUuid") for key, event in events.items()}
    prompts = [key for key, event in events.items() if _is_typed(event)]
    kept = set(kept_branch(parents, prompts[-1] if prompts else None))
    after: dict[str | None, str | None] = {}  # The last message up to each event, since not every event is one.
    for key, event in events.items():
        after[key] = key if "message" in event else after.get(parents[key], parents[key])
    follows = {key: after.get(parents[key], parents[key]) for key in prompts}
    replaced = {follows[key] for key in prompts if key in kept} - {None}
    left: set[str] = set()
    for key in events:
        if parents[key] in left or (key not in kept and follows.get(key) in replaced):
            left.add(key)
    return left


def _is_typed(event: dict[str, Any]) -> bool:
    if word(event.get("type")) != "user" or any(event.get(key) for key in (*_NOT_SAID, "attachment")):
        return False
    content = read_content(event["message"]["content"])
    return bool(typed(content.text)) and not content.results and not _is_relayed(event, content.text)
