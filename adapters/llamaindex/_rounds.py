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
from biomem.adapters.shared._core import Core
from biomem.prompt._messages import Message, content_text, read_call

_ACTION = re.compile(r"(Thought: .*?)\nAction: ([^\n]+)\nAction Input: (.*)", re.DOTALL)
_OPENINGS = {"react": "Observation: ", "code": "Result of executing the code given:\n\n"}
_STEP = re.compile(r"\nAction: ([^\n]+)\nAction Input: .*?\nObservation: (.*?)(?=\nThought: |\Z)", re.DOTALL)
_NOT_STORED = "[this result was not stored]"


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
    written, style = [], None
    for message in messages:
        if message["role"] != "tool":
            style = message.get("style")
        elif style:  # The stand-in for a result that wasn't stored has lost these.
            message = {"style": style, "given_role": "user", **message}
        written.append(to_message(_as_text(message), literal=literal))
    return written


def without_copies(messages: Sequence[Message], core: Core) -> list[Message]:
    """The core leaves out an unstored tool's result, but an agent also copies it into a message of its own.

    That is the reply after a `return_direct` tool, and the one message in which ReAct gives a stock memory its steps.
    """
    tools, results, kept = core.settings.unstored_names, set[str](), []
    for message in messages:
        if message["role"] == "tool" and message.get("name") in tools:
            results.add(content_text(message["content"]))
        elif tools and message["role"] == "assistant" and isinstance(text := message["content"], str):
            results |= {step[2] for step in _STEP.finditer(text) if step[1] in tools}
            for result in filter(None, results):
                for form in ("Thought: {0}\nAnswer: {0}", "Observation: {0}"):
                    text = text.replace(form.format(result), form.format(_NOT_STORED))
            message, results = {**message, "content": _NOT_STORED if text and text in results else text}, set()
        kept.append(message)
    return kept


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
