"""Successful engrams as conversations in OpenAI's chat format, for fine-tuning."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import partial

from biomem.engrams._turns import is_request, message_at
from biomem.prompt._messages import Message, block_type, content_text, message_calls
from biomem.store._index import MemoryIndex
from biomem.store._tables import Row
from biomem.store._view import View


def conversations(view: View, kinds: Sequence[str]) -> Iterator[list[Message]]:
    """One for each turn that has a successful engram, oldest first."""
    listed = view.engine.ledger.rows(view.number(), "engrams", "record request example", kind=list(kinds), success=True)
    rows = [row for row in listed if row.example is not None]
    done: set[int] = set()
    for row in rows:
        if row.record is None:
            messages = [{"role": "user", "content": row.request}, *json.loads(row.example)["messages"]]
        elif row.record not in done and (messages := view.read(partial(_turn, view, row))):
            done.add(row.record)
        else:
            continue
        if chat := chat_format(messages):
            yield chat


def _turn(view: View, engram: Row, index: MemoryIndex) -> list[Message]:
    """Nothing, if a part of it was forgotten, hidden or has expired, or the conversation has left it."""
    first, settled = index.by_seq.get(engram.record), index.by_id.get(json.loads(engram.example)["settled_by"])
    if first is None or settled is None or not index.rows.live[[first, settled]].all() or index.rows.hidden[first]:
        return []
    timeline = index.timelines.get(index.strings[index.rows.session[first]] or "", [])
    messages = [message_at(view, index, first)]
    for row in timeline[timeline.index(first) + 1 :] if first in timeline else ():
        if index.is_gone(row) or index.rows.hidden[row]:
            return messages if index.strings[index.rows.role[row]] == "user" else []
        if index.rows.live[row]:
            if is_request(message := message_at(view, index, row)):
                break
            messages.append(message)
    return messages


def chat_format(messages: list[Message]) -> list[Message]:
    """Text and calls in one provider's shape, up to the assistant's last message."""
    chat: list[Message] = []
    for place, message in enumerate(messages):
        role, content = message["role"], message.get("content")
        results = [] if isinstance(content, str) else [b for b in content or () if block_type(b) == "tool_result"]
        if role in ("tool", "function"):
            older = next((c["id"] for m in reversed(chat) for c in m.get("tool_calls", ())), "")
            chat.append(_result(message.get("tool_call_id") or older, content))
        elif results:
            chat += [_result(block["tool_use_id"], block.get("content")) for block in results]
        elif calls := message_calls(message):
            made = [
                {
                    "id": call.id or f"call_{place}",
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments or "{}"},
                }
                for call in calls
            ]
            chat.append({"role": role, "content": content_text(content) or None, "tool_calls": made})
        elif text := content_text(content):
            chat.append({"role": role, "content": text})
    while chat and chat[-1]["role"] != "assistant":
        chat.pop()
    return _without_unanswered(chat)


def _without_unanswered(chat: list[Message]) -> list[Message]:
    """Providers refuse a call that has no result, unless it is the last thing said."""
    kept, answered = chat[-1:], set()
    for message in reversed(chat[:-1]):
        if message["role"] == "tool":
            answered.add(message["tool_call_id"])
        elif calls := message.pop("tool_calls", None):
            if calls := [call for call in calls if call["id"] in answered]:
                message["tool_calls"] = calls
            answered = set()
        if message["content"] is not None or "tool_calls" in message:
            kept.append(message)
    return kept[::-1]


def _result(call_id: str, content: object) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": content_text(content)}
