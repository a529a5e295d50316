"""ChatGPT's `conversations.json`: a tree of messages for each conversation."""

from __future__ import annotations

import re
from typing import Any

from biomem.adapters.importers._chats import LEFT, MEDIA, REASONING, SYSTEM, kept_branch, located, tool_call, word
from biomem.admin.imports._report import EMPTY, Chat
from biomem.text._hashes import hashed

FORMAT = "ChatGPT export"
_CUSTOM = "chatgpt:custom-instructions"
# The app draws these private-use characters as citations and widgets. An entity's name is part of the sentence.
_ENTITY = re.compile('\ue200(?:entity|product_entity)\ue202\\["[^"]*",\\s*"([^"]*)"[^\ue200\ue201]*\ue201')
_MARKUP = re.compile(" ?\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[^【】†]{0,20}†(?:source|L\\d[^【】]{0,20})】")
_WEB_LINK = re.compile("【\\d+†([^【】†]*)(?:†[^【】]*)?】")


def matches(data: dict[str, Any]) -> bool:
    return isinstance(data.get("mapping"), dict)


def read(data: dict[str, Any], where: str) -> list[Chat]:
    """The branch that the user kept, and apart from it the account's custom instructions."""
    nodes = {key: node.get("message") for key, node in data["mapping"].items()}
    parents = {key: node.get("parent") for key, node in data["mapping"].items()}
    leaf = data.get("current_node")
    if leaf not in nodes:
        inner = set(parents.values())
        leaf = next((key for key in reversed(nodes) if key not in inner), None)
    branch = kept_branch(parents, leaf)
    name = data.get("conversation_id") or data.get("id") or hashed(*branch[:2])
    chat, custom = Chat(format=FORMAT, session=f"chatgpt:{name}", title=data.get("title")), Chat(format=FORMAT)
    kept = set(branch)
    chat.left = [key for key, message in nodes.items() if message and key not in kept]
    chat.skipped = [LEFT] * len(chat.left)
    at, call = data.get("create_time"), None
    for key in branch:
        if not (message := nodes[key]):
            continue
        with located(f"message {key}"):
            at = message.get("create_time") or at
            own = (message.get("metadata") or {}).get("user_context_message_data") or {}
            if texts := [text for text in own.values() if isinstance(text, str) and text.strip()]:
                said = [{"role": "user", "content": t, "id": hashed(_CUSTOM, t), "at": at} for t in texts]
                custom.messages += [(where, instruction) for instruction in said]
            elif isinstance(found := _message(message, key, call), str):
                chat.skipped.append(found)
            else:
                chat.messages.append((f"{where}: message {key}", {**found, "id": key, "at": at}))
                call = key if "tool_calls" in found else call if found["role"] == "tool" else None
    custom.session, custom.title = _CUSTOM, "Custom instructions"
    return [custom, chat] if custom.messages else [chat]


def _message(message: dict[str, Any], key: str, call: str | None) -> dict[str, Any] | str:
    """A message, or why there is none."""
    role, content = word(message["author"]["role"]), message.get("content") or {}
    metadata, recipient = message.get("metadata") or {}, message.get("recipient") or "all"
    if content.get("content_type") in ("thoughts", "reasoning_recap") or "finished_text" in metadata:
        return REASONING
    if role == "system" or metadata.get("is_visually_hidden_from_conversation"):
        return SYSTEM
    parts = content.get("parts") or [content.get(key) for key in ("title", "text", "result")]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]  # A recording has its transcript.
    text = "\n".join(text for text in texts if isinstance(text, str) and text.strip())
    if not text:
        return MEDIA if any(isinstance(part, dict) for part in parts) else EMPTY
    if role == "assistant" and recipient != "all":
        return {"role": role, "content": None, "tool_calls": [tool_call(key, recipient, text)]}
    if role != "user":
        text = _WEB_LINK.sub(r"\1", _MARKUP.sub("", _ENTITY.sub(r"\1", text)))
    if role == "tool":
        return {"role": role, "content": text, "name": message["author"].get("name"), "tool_call_id": call}
    return {"role": role, "content": text}
