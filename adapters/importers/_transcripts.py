"""Claude Code's transcripts: JSON Lines, with an event on each line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from biomem._decoding import Value
from biomem.adapters._claude_code import is_relayed, session_name, typed
from biomem.adapters.importers._blocks import add, read_content
from biomem.adapters.importers._chats import LEFT, SYSTEM, Chat, kept_branch, located, word
from biomem.adapters.importers._message_lists import is_message

FORMAT = "Claude Code transcript"
_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_TITLES = ("summary", "aiTitle", "customTitle")


def matches(data: dict[str, Any]) -> bool:
    marked = bool(data.keys() & {"sessionId", "leafUuid", "snapshot"}) and not is_message(data)
    return "type" in data and (marked or "parentUuid" in data)


def read(values: Sequence[Value], name: str) -> list[Chat]:
    chats: dict[str, Chat] = {}
    with located(name):
        left = _left({value.data["uuid"]: value.data for value in values if value.data.get("uuid")})
    tools: dict[str, str] = {}
    for event, line, _ in values:
        where = f"{name}, line {line}"
        with located(where):
            if word(event["type"]) not in ("user", "assistant"):
                continue
            session = session_name(event["sessionId"])
            if event.get("isSidechain"):
                session += f":{event.get('agentId') or 'agent'}"
            chat = chats.setdefault(session, Chat(format=FORMAT, session=session))
            if event.get("uuid") in left:
                chat.left.append(event["uuid"])
                chat.skipped.append(LEFT)
            elif any(event.get(flag) for flag in _NOT_SAID):
                chat.skipped.append(SYSTEM)
            else:
                _add(chat, where, event, tools)
    titles = [value.data[key] for key in _TITLES for value in values if isinstance(value.data.get(key), str)]
    if chats and titles:
        next(iter(chats.values())).title = titles[-1]
    return list(chats.values())


def _add(chat: Chat, where: str, event: dict[str, Any], tools: dict[str, str]) -> None:
    content = read_content(event["message"]["content"])
    head = {"role": word(event["type"]), "id": event.get("uuid"), "at": event.get("timestamp")}
    tools |= {call["id"]: call["function"]["name"] for call in content.calls}
    for result in content.results:
        result |= {"name": tools.get(result["tool_call_id"]), "content": typed(result["content"])}
    if head["role"] == "user" and content.text:
        content.texts, content.lack = [typed(content.text)], SYSTEM
        if event.get("isSidechain") or is_relayed(content.text, None):
            head["metadata"] = {"origin": "agent"}
    else:
        content.texts = [content.text.strip()]
    add(chat, where, head, content)


def _left(events: dict[str, dict[str, Any]]) -> set[str]:
    """What followed a prompt that the user rewound. Parallel tool calls fork too, and those forks stay."""
    parents = {key: event.get("parentUuid") or event.get("logicalParentUuid") for key, event in events.items()}
    main = [key for key, event in events.items() if not event.get("isSidechain") and "message" in event]
    kept = set(kept_branch(parents, main[-1] if main else None))
    continued = {parents[key] for key in kept} - {None}
    left: set[str] = set()
    for key, event in events.items():
        forked = key not in kept and parents[key] in continued and not event.get("isSidechain")
        if parents[key] in left or (forked and _is_prompt(event)):
            left.add(key)
    return left


def _is_prompt(event: dict[str, Any]) -> bool:
    return word(event.get("type")) == "user" and not read_content(event["message"]["content"]).results
