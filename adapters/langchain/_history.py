"""The stored turns that come before a new one, for callers that keep no history of their own."""

from __future__ import annotations

from collections.abc import Sequence

from biomem.prompt._echoes import message_digest
from biomem.prompt._messages import SYSTEM_ROLES, Message, message_calls


def is_one_turn(messages: Sequence[Message]) -> bool:
    """Whether no reply comes before the newest user message."""
    asked = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=0)
    return all(message["role"] != "assistant" for message in messages[:asked])


def before(history: Sequence[Message], turn: Sequence[Message]) -> list[Message]:
    """`history` without system messages, and without `turn` itself, which a retry or a tool loop has stored already."""
    said = [message for message in history if message["role"] not in SYSTEM_ROLES]
    if not turn:
        return said
    first = turn[0]
    if "id" in first and (known := [i for i, message in enumerate(said) if message.get("id") == first["id"]]):
        return said[: known[0]]
    digest = message_digest(first)
    for i in reversed(range(len(said))):
        message = said[i]
        if message.get("tool_call_id") == first.get("tool_call_id") and message_digest(message) == digest:
            return said[:i]
        # What was answered is over, and the same words after it are said anew.
        if message["role"] == "assistant" and not (first["role"] == "user" and message_calls(message)):
            break
    return said
