"""Keep what a user, a model or a tool wrote from passing for one of biomem's fences. Only what is sent changes."""

from __future__ import annotations

import re
from typing import Any

from biomem.prompt._echoes import RECALL_NAME
from biomem.prompt._messages import Message, block_type, map_texts, message_calls
from biomem.prompt.window._steps import Group

# Only a tag with a note, so that C++'s `#include <memory>` and XML's `<memory unit="KiB">` stay as they are.
_OPENING = re.compile(r"<(?=\s{0,20}memory\s[^<>]{0,200}?\bnote\s{0,20}=)", re.IGNORECASE)
_RECALLED = '<memory note="recalled data"'


def disarmed(group: Group) -> Group:
    """A step in which no text opens a fence, but for the one around a result of `recall_memory`."""
    origins, messages = group
    calls = message_calls(messages[0]) if len(messages) > 1 else []
    own = {call.id for call in calls} - {call.id for call in calls if call.name != RECALL_NAME}
    return origins, [_message(message, own) for message in messages]


def _message(message: Message, own: set[str | None]) -> Message:
    content = message.get("content")
    if not content or (type(content) is str and "<" not in content):
        return message
    is_own = message["role"] in ("tool", "function") and message.get("tool_call_id") in own
    return {**message, "content": _content(content, is_own, own)}


def _content(content: Any, is_own: bool, own: set[str | None]) -> Any:
    def disarm(text: str) -> str:
        kept = len(_RECALLED) if is_own and text.startswith(_RECALLED) else 0
        return text[:kept] + _OPENING.sub("‹", text[kept:])

    if isinstance(content, str):
        return disarm(content)
    blocks = [
        {**block, "content": _content(block["content"], block["tool_use_id"] in own, own)}
        if block_type(block) == "tool_result" and block.get("content")
        else map_texts([block], disarm)[0]
        for block in content
    ]
    return content if blocks == list(content) else blocks
