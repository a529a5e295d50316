"""Tool rounds that ReAct and CodeAct agents write as plain text, with the tool's result in the user's role.

They are stored as calls and results, so that a result is never taken for the user's word, stays with its call, and can
be shortened. They go back to the model as the text that they were.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Sequence

from llama_index.core.base.llms.types import ChatMessage

from biomem.adapters.llamaindex._messages import to_dicts, to_message
from biomem.prompt._messages import Message, content_text, read_call

_ACTION = re.compile(r"(Thought: .*?)\nAction: ([^\n]+)\nAction Input: (.*)", re.DOTALL)
_OPENINGS = {"react": "Observation: ", "code": "Result of executing the code given:\n\n"}


def read(messages: Sequence[ChatMessage]) -> list[Message]:
    """The messages as dicts."""
    converted = to_dicts(messages)
    for i in range(1, len(converted)):
        if pair := _round(converted[i - 1], converted[i]):
            converted[i - 1 : i + 1] = pair
    return converted


def _round(reply: Message, result: Message) -> tuple[Message, Message] | None:
    said, text = content_text(reply["content"]), result["content"]
    if reply["role"] != "assistant" or result["role"] not in ("user", "tool") or "tool_call_id" in result:
        return None
    if not isinstance(text, str):
        return None
    if text.startswith(_OPENINGS["react"]) and said == reply["content"] and (action := _ACTION.fullmatch(said)):
        style, (content, name, arguments) = "react", action.groups()
    elif text.startswith(_OPENINGS["code"]) and "<execute>" in said:
        style, content, name, arguments = "code", reply["content"], "execute", ""
    else:
        return None
    # The id is counted but never sent, which pays for the words that `write` adds.
    call = {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(said))), "type": "function"}
    call_message = {**reply, "content": content, "style": style}
    call_message["tool_calls"] = [{**call, "function": {"name": name, "arguments": arguments}}]
    answer = {"role": "tool", "content": text.removeprefix(_OPENINGS[style]), "tool_call_id": call["id"], "name": name}
    return call_message, {**answer, "style": style, "given_role": result["role"]}


def write(messages: Sequence[Message], *, literal: bool = False) -> list[ChatMessage]:
    """The dicts as new messages."""
    return [to_message(_as_text(message), literal=literal) for message in messages]


def _as_text(message: Message) -> Message:
    if (style := message.get("style")) not in _OPENINGS:
        return message
    plain = {key: value for key, value in message.items() if key not in ("tool_calls", "tool_call_id")}
    if message["role"] == "tool":
        return {**plain, "content": _OPENINGS[style] + content_text(message["content"])}
    if style == "react" and message.get("tool_calls"):
        call = read_call(message["tool_calls"][0])
        plain["content"] = f"{content_text(message['content'])}\nAction: {call.name}\nAction Input: {call.arguments}"
    return plain
