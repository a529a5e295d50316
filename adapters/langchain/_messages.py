"""LangChain's messages as OpenAI-style dicts, and back. Content is shared, never converted, so blocks stay intact."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from biomem._errors import InputError
from biomem._results import Prompt
from biomem.prompt._messages import Message, check_nesting, message_role, read_call
from biomem.prompt.window._steps import sendable
from biomem.prompt.window._thinking import THINKING_KEYS

_ROLES: dict[type[BaseMessage], str] = {
    HumanMessage: "user",
    AIMessage: "assistant",
    ToolMessage: "tool",
    SystemMessage: "system",
    FunctionMessage: "function",
}
# Providers' clients send these from `additional_kwargs`, so they are counted.
_SENT_EXTRAS = ("function_call", "reasoning_content", "refusal", *THINKING_KEYS)
_SCREENSHOT_EXTRAS = ("type", "acknowledged_safety_checks")


def to_dict(message: BaseMessage) -> Message:
    role, extras = _role(message), message.additional_kwargs
    converted: Message = {"role": role, "content": message.content}
    if message.name:
        converted["name"] = message.name
    if message.id:
        converted["id"] = message.id
    if isinstance(message, AIMessage):
        if calls := _calls(message):
            converted["tool_calls"] = calls
        # Some clients repeat the last of `tool_calls` as a `function_call`.
        converted |= {key: extras[key] for key in _SENT_EXTRAS[bool(calls) :] if extras.get(key)}
    elif isinstance(message, ToolMessage):
        converted["tool_call_id"] = message.tool_call_id
        if message.status == "error":
            converted["metadata"] = {"status": "error"}
        if extras.get("type") == "computer_call_output":
            converted.setdefault("metadata", {})["screenshot"] = {
                k: extras[k] for k in _SCREENSHOT_EXTRAS if k in extras
            }
            if isinstance(message.content, str):  # It is the image's address, and no text.
                converted["content"] = [{"type": "input_image", "image_url": message.content}]
    elif role == "user" and is_agents(message):
        converted["metadata"] = {"origin": "agent"}
    return converted


def is_agents(message: BaseMessage) -> bool:
    """Whether a user message says that an agent or a middleware wrote it."""
    return bool(message.additional_kwargs.get("lc_source")) or message.additional_kwargs.get("origin") == "agent"


def _role(message: BaseMessage) -> str:
    if role := _ROLES.get(type(message)):
        return role
    if isinstance(message, ChatMessage):
        return message_role(message.role)
    for kind, role in _ROLES.items():
        if isinstance(message, kind):
            return role
    raise InputError(f"A {type(message).__name__} can't be sent to a model. Give human, AI, system and tool messages.")


def _calls(message: AIMessage) -> list[dict[str, Any]]:
    if not message.tool_calls and not message.invalid_tool_calls:  # As in most of a resent history.
        return []
    check_nesting([call["args"] for call in message.tool_calls], "A tool call")
    valid = [(c["id"], c["name"], json.dumps(c["args"], ensure_ascii=False, default=str)) for c in message.tool_calls]
    invalid = [(c["id"], c["name"] or "", c["args"] or "") for c in message.invalid_tool_calls if c["id"]]
    return [
        {"id": call_id or "", "type": "function", "function": {"name": name, "arguments": arguments}}
        for call_id, name, arguments in (*valid, *invalid)
    ]


def to_send(prompt: Prompt, given: Sequence[BaseMessage], converted: Sequence[Message]) -> list[BaseMessage]:
    """The prompt's messages: the caller's own objects where they are unchanged, and otherwise copies of them."""
    sent: list[BaseMessage] = []
    for origin, message in zip(prompt.origins, prompt.messages, strict=True):
        if origin is None:
            sent.append((HumanMessage if message["role"] == "user" else AIMessage)(message["content"]))
        elif message == sendable(converted[origin]):
            sent.append(given[origin])
        else:
            sent.append(_changed(given[origin], message))
    return sent


def _changed(original: BaseMessage, message: Message) -> BaseMessage:
    update: dict[str, Any] = {"content": message["content"]}
    if isinstance(original, ToolMessage):
        update["tool_call_id"] = message["tool_call_id"]
    elif isinstance(original, AIMessage):
        # A client falls back on the raw calls, which would bring back those that were left out.
        gone = {"tool_calls", "function_call", *(key for key in THINKING_KEYS if key not in message)}
        extras = {key: value for key, value in original.additional_kwargs.items() if key not in gone}
        extras |= {"function_call": message["function_call"]} if "function_call" in message else {}
        update |= {**_parsed_calls(message), "additional_kwargs": extras}
    return original.model_copy(update=update)


def _parsed_calls(message: Mapping[str, Any]) -> dict[str, Any]:
    valid: list[dict[str, Any]] = []
    invalid: list[dict[str, Any]] = []
    for call in map(read_call, message.get("tool_calls") or ()):
        try:
            arguments = json.loads(call.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if isinstance(arguments, dict):
            valid.append({"type": "tool_call", "id": call.id, "name": call.name, "args": arguments})
        else:
            raw = {"args": call.arguments, "error": "The arguments are not a JSON object."}
            invalid.append({"type": "invalid_tool_call", "id": call.id, "name": call.name, **raw})
    return {"tool_calls": valid, "invalid_tool_calls": invalid}


def from_dict(message: Message) -> BaseMessage:
    """A stored message, as LangChain has it."""
    role = message["role"]
    same: Message = {"content": message.get("content") or "", "id": message.get("id"), "name": message.get("name")}
    if role == "assistant":
        extras = {key: message[key] for key in _SENT_EXTRAS if key in message}
        return AIMessage(**same, **_parsed_calls(message), additional_kwargs=extras)
    if role == "tool":
        metadata = message.get("metadata", {})
        status, extras = "error" if metadata.get("status") == "error" else "success", metadata.get("screenshot", {})
        return ToolMessage(
            **same, tool_call_id=message.get("tool_call_id", ""), status=status, additional_kwargs=extras
        )
    if role == "function":
        return FunctionMessage(**{**same, "name": same["name"] or ""})
    return HumanMessage(**same)
