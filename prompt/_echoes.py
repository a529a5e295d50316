"""Recognise biomem's own writing in the messages that come back, so that it is never doubled or stored."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from biomem.prompt._messages import (
    Message,
    block_type,
    content_text,
    is_plain,
    map_texts,
    message_text,
    speaker,
)
from biomem.prompt._transcript import CLOSING, unfenced
from biomem.prompt.window._joins import CARRY_ON, NO_REPLY
from biomem.prompt.window._notes import without_notes
from biomem.prompt.window._pauses import DATE_LINE
from biomem.text._cuts import CUT
from biomem.text._hashes import digest_of

RECALL_NAME, STORE_NAME = "recall_memory", "store_memory"
OWN_TOOLS = (RECALL_NAME, STORE_NAME, "hide_memory", "correct_memory", "forget_memory")
_POINTER = re.compile(r"(?:\n|\\n)\[shortened; (?:the whole (?:result|message) is record [^\n]*?|… marks each cut)\]")
# Fewer characters than this could be pieces of any text.
_LEAST_EXCERPT_CHARS = 24


def to_send(message: Message) -> Message:
    """A user's message or a reply without what an earlier prompt put in it.

    The system message is the caller's, and a tool's result is what the model asked for, so both stay as they are.
    A user's message that was all ours is left with no blocks, and the window passes over it.
    """
    content = message.get("content")
    if type(content) is str and "<" not in content and not content.startswith("["):
        return message
    role = speaker(message)
    if role == "user" and content:
        own = _own_words(_unfenced(content))
        return message if own == content else {**message, "content": own or []}
    if role == "assistant" and content == NO_REPLY["content"]:
        return {**message, "content": ""}
    return to_store(message) if role == "assistant" else message


def _own_words(content: Any) -> Any:
    """Without the notes and the date line that stand before them."""
    if isinstance(content, str):
        text = "" if content == CARRY_ON["content"] else without_notes(content)
        return text[line.end() :] if (line := DATE_LINE.match(text)) else text
    if block_type(content[0]) != "text" or (own := _own_words(text := content_text(content[:1]))) == text:
        return content
    return [{"type": "text", "text": own}, *content[1:]] if own else content[1:] and _own_words(content[1:])


def to_store(message: Message) -> Message:
    """A message of any role without recalled text."""
    return {**message, "content": _unfenced(message.get("content"))} if holds_recalled(message) else message


def text_to_recall(message: Message) -> str:
    """A message's text without the calls and results of biomem's own tools, which would match the next search best."""
    if message["role"] in ("tool", "function") and message.get("name") in OWN_TOOLS:
        return ""
    return message_text(message, leaving=OWN_TOOLS)


def holds_recalled(message: Message) -> bool:
    """An adapter marks a tool's result that quotes one of biomem's retrievers, since that has no fence."""
    text, metadata = content_text(message.get("content")), message.get("metadata")
    is_marked = isinstance(metadata, dict) and metadata.get("recalled") not in (None, False)
    return is_marked or (CLOSING in text and unfenced(text) != text)


def _unfenced(content: Any) -> Any:
    if isinstance(content, str):
        return unfenced(content)
    if CLOSING not in content_text(content):
        return content
    blocks: list[Any] = []
    for block in content:
        if block_type(block) == "tool_result" and block.get("content"):
            blocks.append({**block, "content": _unfenced(block["content"])})
        elif block_type(block) != "text" or CLOSING not in (text := content_text([block])):
            blocks += map_texts([block], unfenced)
        elif rest := unfenced(text):
            blocks.append(rest if isinstance(block, str) else {**block, "text": rest})
    return blocks or ""


def names_its_record(text: str) -> bool:
    """Whether it is a text that a prompt shortened."""
    return _POINTER.search(text) is not None


def is_shortened(text: str, whole: str) -> bool:
    """Whether `text` could be `whole` as a prompt showed it: pieces of it in order, with a mark at each cut."""
    short, pointers = _POINTER.subn(CUT, text)
    # A piece of a code block is given fences of its own.
    pieces = [piece.strip().strip("`~").strip() for piece in short.split(CUT)]
    if len(pieces) == 1 or len(short) >= len(whole) or (not pointers and sum(map(len, pieces)) < _LEAST_EXCERPT_CHARS):
        return False
    position = 0
    for piece in pieces:
        if (found := whole.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return True


def message_digest(message: Message) -> int:
    """What tells a resent message from a new one. Two pictures with one caption are different messages."""
    if is_plain(message):  # Most of a resent history is, and all of it comes through here on every call.
        return digest_of(message["role"], message["content"])
    role = speaker(message)
    text = message_text(message if role in ("user", "assistant") else to_store(message))
    if role == "user" and not isinstance(content := message["content"], str):
        text += "".join(_block_mark(block) for block in content if block_type(block) != "text")
    return digest_of(role, text)


def _block_mark(block: Mapping[str, Any]) -> str:
    # A cache mark moves from message to message between turns.
    return repr(sorted((str(key), repr(value)) for key, value in block.items() if key not in ("cache_control", "id")))
