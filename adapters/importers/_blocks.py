"""A message's content in any provider's or framework's blocks, as plain OpenAI-style messages."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from biomem._errors import InputError
from biomem.adapters.importers._chats import MEDIA, REASONING, tool_call, word
from biomem.admin.imports._report import EMPTY, Chat
from biomem.prompt._messages import CALL_BLOCKS, Message

_TEXT = ("", "text", "input_text", "output_text", "voice_note")
_THOUGHT = ("thinking", "redacted_thinking", "reasoning")


@dataclass
class Content:
    """`lack` says why there is nothing to store, if that is so."""

    texts: list[str] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    lack: str = EMPTY

    @property
    def text(self) -> str:
        return "\n\n".join(text for text in self.texts if text.strip())


def read_content(content: object) -> Content:
    if isinstance(content, bool):
        raise InputError("The content is true or false. Give a string or a list of blocks.")
    found = Content()
    for block in content if isinstance(content, list) else [] if content is None else [content]:
        if isinstance(block, dict):
            _take(found, block)
        elif block is not None:
            found.texts.append(block if isinstance(block, str) else json.dumps(block, ensure_ascii=False))
    return found


def _take(found: Content, block: dict[str, Any]) -> None:
    kind = word(block.get("type") or block.get("block_type"))
    if kind in _THOUGHT or block.get("thought") is True:
        found.lack = REASONING
    elif kind in CALL_BLOCKS:
        arguments = next((block[key] for key in ("input", "args", "arguments", "tool_kwargs") if key in block), None)
        call_id = block.get("call_id") or block.get("id") or block.get("tool_call_id")
        found.calls.append(tool_call(call_id, block.get("name") or block.get("tool_name"), arguments))
    elif kind == "tool_result":
        result = {"role": "tool", "content": read_content(block.get("content")).text, "name": block.get("name")}
        result |= {"metadata": {"status": "error"}} if block.get("is_error") else {}
        found.results.append({**result, "tool_call_id": block.get("tool_use_id")})
    elif kind in _TEXT and isinstance(block.get("text"), str):
        found.texts.append(block["text"])
    elif not kind and not block.keys() & {"inline_data", "inlineData", "image"}:
        found.texts.append(json.dumps(block, ensure_ascii=False))  # A tool's own JSON.
    else:
        found.lack = MEDIA


def add(chat: Chat, where: str, head: Message, content: Content) -> None:
    """Add a message. Anthropic sends tool results as the user's, and here they become the tool's own messages."""
    own = []
    if content.text or content.calls:
        own = [{**head, "content": content.text, **({"tool_calls": content.calls} if content.calls else {})}]
    elif not content.results:
        chat.skipped.append(content.lack)
    results = [
        {**result, "at": head.get("at"), "session": head.get("session"), "id": head.get("id") and f"{head['id']}:{n}"}
        for n, result in enumerate(content.results, 1)
    ]
    chat.messages += [(where, message) for message in (results + own if head["role"] == "user" else own + results)]
