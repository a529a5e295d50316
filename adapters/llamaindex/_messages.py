"""LlamaIndex's messages as OpenAI-style dicts that JSON can hold, and back again with nothing lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from llama_index.core.base.llms.types import (
    CachePoint,
    ChatMessage,
    CitableBlock,
    ContentBlock,
    DocumentBlock,
    ImageBlock,
    TextBlock,
    ThinkingBlock,
    ToolCallBlock,
)
from llama_index.core.llms.llm import ToolSelection
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from biomem._errors import InputError
from biomem.prompt._attachments import file_tokens
from biomem.prompt._messages import (
    CALL_BLOCKS,
    Message,
    block_type,
    check_nesting,
    content_text,
    message_calls,
    read_call,
)
from biomem.prompt.window._thinking import is_signed
from biomem.text._tokens import count_bytes

_ROLES = {"chatbot": "assistant", "model": "assistant"}
_BYTES = "$bytes"
_BYTES_PER_TOKEN = 3  # Prose has about four, and code three.
_BLOCK: TypeAdapter[Any] = TypeAdapter(ContentBlock)


class LiteralBlock(TextBlock):
    """Text that stays as it is where a chat engine treats the history as a template."""

    @property
    def templatable_attributes(self) -> list[str]:
        return []


def listed(messages: object) -> list[ChatMessage]:
    """The caller's messages, checked."""
    if isinstance(messages, str | Mapping | ChatMessage) or not isinstance(messages, Iterable):
        raise InputError(f"messages is a {type(messages).__name__}. Give a list of ChatMessage.")
    given = list(messages)
    for position, message in enumerate(given):
        if not isinstance(message, ChatMessage):
            raise InputError(
                f'Message {position} is a {type(message).__name__}. Give a ChatMessage(role="user", content="…").'
            )
    return given


def to_dicts(messages: Sequence[ChatMessage]) -> list[Message]:
    """Each tool result is also given the name of its tool."""
    converted, names = [_to_dict(message) for message in messages], dict[str | None, str]()
    for message in converted:
        names |= {call.id: call.name for call in message_calls(message)}
        if message["role"] == "tool" and message.get("tool_call_id") in names:
            message["name"] = names[message["tool_call_id"]]
    return converted


def _to_dict(message: ChatMessage) -> Message:
    given, extras = message.role.value, dict(message.additional_kwargs)
    loose = [getattr(block, key, None) for block in message.blocks for key in ("tool_kwargs", "additional_information")]
    check_nesting([extras, *loose], "A message")
    converted: Message = {"role": _ROLES.get(given, given), **({"given_role": given} if given in _ROLES else {})}
    blocks = [part for block in message.blocks for part in _from_block(block)]
    alone = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
    converted["content"] = blocks[0]["text"] if alone else blocks or ""
    if given == "tool" and isinstance(extras.get("tool_call_id"), str):
        converted["tool_call_id"] = extras.pop("tool_call_id")
    if isinstance(name := extras.get("name"), str) and name.strip():
        converted["name"] = name
    if converted["role"] == "assistant" and (calls := _listed_calls(extras.get("tool_calls"))):
        converted["tool_calls"] = calls
        del extras["tool_calls"]
    extras.pop("images", None)  # LlamaIndex has made blocks of them, and would again.
    return converted | ({"additional_kwargs": _plain(extras)} if extras else {})


def drop_finished_thinking(messages: Sequence[ChatMessage]) -> None:
    """Take signed thinking out of the replies before the newest question, in place. Recalled text has unbound it."""
    asked = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
    for message in messages[:asked]:
        thoughts = [b for b in message.blocks if isinstance(b, ThinkingBlock) and is_signed(next(_from_block(b)))]
        message.blocks = [block for block in message.blocks if block not in thoughts]


def _from_block(block: Any) -> Iterator[dict[str, Any]]:
    """What the model reads goes where biomem counts it. The rest goes under "block"."""
    if isinstance(block, TextBlock):
        yield {"type": "text", "text": block.text}
    elif isinstance(block, ToolCallBlock):
        call = {"type": "tool_call", "id": block.tool_call_id, "name": block.tool_name}
        # Where a provider gives calls no id, LlamaIndex pairs a result with its call by the tool's name.
        unnumbered = {"id": block.tool_name, "given": "no id"} if block.tool_call_id is None else {}
        yield {**call, "args": _plain(block.tool_kwargs), **unnumbered}
    elif isinstance(block, CitableBlock):
        yield {"type": "citable", "title": block.title, "source": block.source}
        yield from ({**part, "citable": True} for inner in block.content for part in _from_block(inner))
    elif isinstance(block, CachePoint):
        yield {"type": "cache", "cache_control": _plain(block.cache_control)}
    elif isinstance(block, ThinkingBlock):
        yield {"type": "thinking", "thinking": block.content or "", "block": _plain(block)}
    elif isinstance(block, DocumentBlock) and not block.data and block.path and Path(block.path).is_file():
        # The file is not stored, so only its price goes with the message.
        tokens = file_tokens(Path(block.path).read_bytes(), lambda text: count_bytes(text) // _BYTES_PER_TOKEN)
        yield {"type": "document", "tokens": tokens, "block": _plain(block)}
    else:
        detail = {"detail": block.detail} if isinstance(block, ImageBlock) and block.detail else {}
        yield {"type": block.block_type, **detail, "block": _plain(block)}


def _listed_calls(calls: object) -> list[dict[str, Any]]:
    """The calls that an integration keeps in `additional_kwargs`. "given" says how to give each back."""
    found = []
    for call in calls if isinstance(calls, list | tuple) else ():
        if isinstance(call, ToolSelection):
            found.append({"id": call.tool_id, "name": call.tool_name, "args": _plain(call.tool_kwargs)})
            found[-1]["given"] = "selection"
            continue
        plain = _plain(call)
        body = (plain.get("function") or plain) if isinstance(plain, dict) else None
        if not isinstance(body, dict) or not isinstance(body.get("name"), str):
            return []
        numbered = isinstance(plain.get("id"), str)
        found.append({**plain, "given": "dict"} if numbered else {**plain, "given": "no id"})
        found[-1]["id"] = plain["id"] if numbered else plain.get("toolUseId") or body["name"]
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _plain(value.model_dump())
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, bytes):
        return {_BYTES: value.decode("latin-1")}
    return value if isinstance(value, str) else to_jsonable_python(value, fallback=str)


def _restored(value: Any) -> Any:
    """A deep copy, with its bytes."""
    if isinstance(value, dict):
        if value.keys() == {_BYTES}:
            return value[_BYTES].encode("latin-1")
        return {key: _restored(inner) for key, inner in value.items()}
    return [_restored(inner) for inner in value] if isinstance(value, list) else value


def to_message(message: Message, *, literal: bool = False) -> ChatMessage:
    """A new message. The dict may also be one that another adapter, or `Memory.add`, stored."""
    content, extras = message.get("content") or "", _restored(message.get("additional_kwargs", {}))
    text = LiteralBlock if literal else TextBlock
    blocks: list[Any] = []
    for part in [content] if isinstance(content, str) else content:
        if (block := _to_block(part, text)) is None:
            continue
        inside = isinstance(part, dict) and part.get("citable") and blocks and isinstance(blocks[-1], CitableBlock)
        (blocks[-1].content if inside else blocks).append(block)
    calls = message.get("tool_calls") or ()
    if calls and not content:
        blocks = []
    shown = {block.tool_call_id for block in blocks if isinstance(block, ToolCallBlock)}
    blocks += [_call_block(call) for call in calls if "given" not in call and call["id"] not in shown]
    if own := [_listed_call(call) for call in calls if "given" in call]:
        extras["tool_calls"] = own
    if "tool_call_id" in message:
        extras["tool_call_id"] = message["tool_call_id"]
    return ChatMessage(role=message.get("given_role", message["role"]), blocks=blocks, additional_kwargs=extras)


def _to_block(part: Any, text: type[TextBlock]) -> Any:
    kind = block_type(part)
    if kind in ("text", "tool_result"):
        return text(text=content_text([part]))
    if kind in CALL_BLOCKS:
        return _call_block(part)
    if kind == "citable":
        return CitableBlock(title=part["title"], source=part["source"], content=[])
    if kind == "cache":
        return CachePoint(cache_control=part["cache_control"])
    if kind == "image_url":
        image = part["image_url"] if isinstance(part["image_url"], dict) else {"url": part["image_url"]}
        return ImageBlock(url=image.get("url"), detail=image.get("detail"))
    if "block" not in part:  # Another framework's, which no LlamaIndex model could be sent.
        return (
            None
            if kind in ("thinking", "redacted_thinking", "reasoning")
            else text(text=content_text([part]) or f"[{kind}]")
        )
    try:
        return _BLOCK.validate_python(_restored(part["block"]))
    except ValidationError:
        if not part["block"].get("path"):
            raise
        return text(text=f"[{kind}: its file is gone]")


def _call_block(call: Mapping[str, Any]) -> ToolCallBlock:
    read = read_call(call)
    arguments = _restored(call["args"]) if isinstance(call.get("args"), dict) else read.arguments
    call_id = None if call.get("given") == "no id" else read.id
    return ToolCallBlock(tool_call_id=call_id, tool_name=read.name, tool_kwargs=arguments)


def _listed_call(call: Mapping[str, Any]) -> Any:
    if call["given"] == "selection":
        return ToolSelection(tool_id=call["id"], tool_name=call["name"], tool_kwargs=_restored(call["args"]))
    ours = ("given", "id") if call["given"] == "no id" else ("given",)
    return _restored({key: value for key, value in call.items() if key not in ours})
