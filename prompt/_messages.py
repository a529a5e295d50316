"""OpenAI-style messages: checking them, reading their text, and counting everything that is sent."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from biomem.prompt._errors import InputError
from biomem.prompt._tokens import Counter

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
OWN_KEYS = ("id", "at", "session", "metadata")
"""biomem's own keys on a message. They are never counted or sent."""

MESSAGE_TOKENS = 4
"""The marks around a message, and its role."""
CALL_TOKENS = 3
"""The marks around a tool call."""
TOOL_TOKENS = 4
"""The marks around a tool's schema."""
REPLY_TOKENS = 3
"""The marks that open the model's reply, once in a prompt."""
ATTACHMENT_TOKENS = 765
"""An image, a recording or a file: what OpenAI charges for a square image in high detail."""
SMALL_IMAGE_TOKENS = 85
"""An image with `detail: low`."""

CALL_BLOCKS = frozenset({"tool_use", "tool_call", "function_call"})
_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text"})
_IMAGE_BLOCKS = frozenset({"image", "image_url", "input_image"})
_FILE_BLOCKS = frozenset({"audio", "input_audio", "video", "media", "file", "input_file", "document", "text-plain"})
_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool", "function")}
_ROLES |= {"human": "user", "ai": "assistant"}
_COUNTED_APART = frozenset({"role", "content", "tool_calls", "function_call", "cache_control", *OWN_KEYS})


class Call(NamedTuple):
    """A tool call in any provider's shape. `id` is None for OpenAI's older `function_call`."""

    id: str | None
    name: str
    arguments: str


def check_message(message: object, position: int) -> Message:
    """A shallow copy of `message` with its role normalised, or an `InputError` that names the fault."""
    if type(message) is not dict and not isinstance(message, Mapping):
        raise _fault(position, f'is {_kind(message)}. Pass a dict such as {{"role": "user", "content": "Hello"}}')
    checked = dict(message)
    given = checked.get("role")
    role = (_ROLES.get(given) or _ROLES.get(given.strip().lower())) if isinstance(given, str) else None
    if role is None:
        found = "no role" if given is None else f"the role {given!r:.60}"
        raise _fault(position, f"has {found}. Use system, developer, user, assistant, tool or function")
    checked["role"] = role
    if len(checked) != 2 or type(checked.get("content")) is not str:
        _check_fields(checked, position)
    return checked


def message_role(given: object) -> str:
    """The role that `given` names, in any case or by LangChain's word for it."""
    if not isinstance(given, str) or (role := _ROLES.get(given.strip().lower())) is None:
        raise InputError(f"role={given!r:.60} won't work. Use system, developer, user, assistant, tool or function.")
    return role


def _check_fields(message: Message, position: int) -> None:
    content, calls, old_call = message.get("content"), message.get("tool_calls"), message.get("function_call")
    if content is None:
        spoke = "content" in message or calls or old_call or message.get("refusal") or message.get("audio")
        if message["role"] != "assistant" or not spoke:
            raise _fault(position, "has no content. Give it a string or a list of content blocks")
    elif not isinstance(content, str):
        _check_blocks(content, position)
    for key in ("name", "tool_call_id"):
        if (value := message.get(key)) is not None and not isinstance(value, str):
            raise _fault(position, f"has {_kind(value)} as its {key}. Use a string")
    if not calls and not old_call:
        return
    if message["role"] != "assistant":
        raise _fault(position, f"makes tool calls with the role {message['role']!r}. Only the assistant can")
    if calls and not isinstance(calls, list | tuple):
        raise _fault(position, f"has {_kind(calls)} as its tool_calls. Use a list")
    for number, call in enumerate(calls or ()):
        if not _is_named(call) or not isinstance(call.get("id"), str):
            shape = '{"id": "…", "type": "function", "function": {"name": "…", "arguments": "{}"}}'
            raise _fault(position, f"has a tool call (number {number}) without an id or a name. Use {shape}")
    if old_call and not _is_named(old_call):
        raise _fault(position, 'has a function_call without a name. Use {"name": "…", "arguments": "{}"}')


def _is_named(call: object) -> bool:
    if not isinstance(call, dict):
        return False
    body = call.get("function") or call.get("custom") or call
    return isinstance(body, dict) and isinstance(body.get("name"), str)


def _check_blocks(content: object, position: int, nested: bool = False) -> None:
    if not isinstance(content, list | tuple):
        raise _fault(position, f"has {_kind(content)} as content. Use a string or a list of content blocks")
    for number, block in enumerate(content):
        if isinstance(block, str):
            continue
        if not isinstance(block, dict):
            raise _fault(position, f"has {_kind(block)} as content block {number}. Use a string or a dict")
        kind = block.get("type", "")
        if not isinstance(kind, str):
            raise _fault(position, f"has {_kind(kind)} as the type of content block {number}. Use a string")
        if kind in _TEXT_BLOCKS and not isinstance(block.get("text"), str):
            raise _fault(position, f'has a text block (number {number}) without text. Give it a string as "text"')
        if kind in CALL_BLOCKS and not (_is_named(block) and isinstance(_call_id(block), str)):
            raise _fault(position, f"has a {kind} block (number {number}) without an id or a name. Give it both")
        if kind == "tool_result":
            if nested or not isinstance(block.get("tool_use_id"), str):
                raise _fault(position, f"has a tool_result block (number {number}) that names no call in tool_use_id")
            if not isinstance(block.get("content"), str | None):
                _check_blocks(block["content"], position, nested=True)


def _fault(position: int, what: str) -> InputError:
    return InputError(f"Message {position} {what}.")


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def block_type(block: object) -> str:
    """A content block's type. A bare string is text, and so is a dict that holds nothing else."""
    if not isinstance(block, dict):
        return "text"
    kind: str = block.get("type", "")
    return "text" if kind in _TEXT_BLOCKS or (not kind and isinstance(block.get("text"), str)) else kind


def is_plain(message: Message) -> bool:
    """Whether it is a user's message or a reply, in text alone."""
    return (
        type(message.get("content")) is str
        and message["role"] in ("user", "assistant")
        and "tool_calls" not in message
        and "function_call" not in message
    )


def speaker(message: Message) -> str:
    """The role, except that Anthropic's shape has the user hand over a tool's result, which isn't the user's word."""
    role: str = message["role"]
    if role != "user" or isinstance(content := message["content"], str):
        return role
    return "tool" if any(block_type(block) == "tool_result" for block in content) else role


def _call_id(call: Mapping[str, Any]) -> Any:
    return call.get("call_id", call.get("id"))


def read_call(call: Mapping[str, Any]) -> Call:
    """Read an entry of `tool_calls`, a call block or a `function_call`."""
    body = call.get("function") or call.get("custom") or call
    arguments = body.get("arguments", body.get("args", body.get("input")))
    return Call(_call_id(call), body["name"], "" if arguments is None else _serialised(arguments))


def message_calls(message: Message) -> list[Call]:
    """The calls that a message makes. LangChain gives a call both in `tool_calls` and as a block: that is one."""
    calls = [read_call(call) for call in message.get("tool_calls") or ()]
    content = message.get("content")
    if content and not isinstance(content, str):
        listed = {call.id for call in calls}
        calls += [read_call(b) for b in content if block_type(b) in CALL_BLOCKS and _call_id(b) not in listed]
    if old_call := message.get("function_call"):
        calls.append(read_call(old_call)._replace(id=None))
    return calls


def content_text(content: Any) -> str:
    """The text of a message's content, with that of any tool results in it."""
    if isinstance(content, str):
        return content
    parts = []
    for block in content or ():
        kind = block_type(block)
        if kind == "text":
            parts.append(block if isinstance(block, str) else block["text"])
        elif kind == "tool_result":
            parts.append(content_text(block.get("content")))
    return "\n".join(filter(None, parts))


def message_text(message: Message, leaving: Sequence[str] = ()) -> str:
    """The text to store and index: text blocks, then calls as `name(arguments)`. No attachments, no thinking."""
    content = message.get("content")
    if type(content) is str and "tool_calls" not in message and "function_call" not in message:
        return content
    return "\n".join(filter(None, [content_text(content), _calls_text(message, leaving)]))


def _calls_text(message: Message, leaving: Sequence[str] = ()) -> str:
    return "\n".join(f"{call.name}({call.arguments})" for call in message_calls(message) if call.name not in leaving)


def with_text(message: Message, text: str) -> Message:
    """A copy of `message` that says `text`. Its calls, and its blocks that aren't text, are kept."""
    if (calls := _calls_text(message)) and (text == calls or text.endswith(f"\n{calls}")):
        text = text[: -len(calls) - 1] if text != calls else ""  # `message_text` will add them again.
    return {**message, "content": with_content_text(message.get("content"), text)}


def with_content_text(content: Any, text: str) -> Any:
    """Content whose first text is `text` and whose other texts are gone."""
    if content is None or isinstance(content, str):
        return text
    blocks: list[Any] = []
    marks = [b["cache_control"] for b in content if isinstance(b, dict) and "cache_control" in b and "text" in b]
    for block in content:
        kind = block_type(block)
        if kind == "tool_result":
            blocks.append({**block, "content": with_content_text(block.get("content"), text)})
        elif kind != "text":
            blocks.append(block)
            continue
        elif text and isinstance(block, str):
            blocks.append(text)
        elif text:
            blocks.append({**block, "text": text} | ({"cache_control": marks[-1]} if marks else {}))
        text = ""
    if text:
        at = next((i for i, block in enumerate(blocks) if block_type(block) in CALL_BLOCKS), len(blocks))
        blocks.insert(at, {"type": "text", "text": text})
    return blocks or ""


def message_tokens(message: Message, count: Counter) -> int:
    """What a message costs: its content, its calls, every other key that is sent, and the marks around them."""
    content = message.get("content")
    if type(content) is str and len(message) == 2:
        return MESSAGE_TOKENS + count(content)
    tokens = MESSAGE_TOKENS + content_tokens(content, count)
    for call in message_calls(message):
        tokens += CALL_TOKENS + count(call.name) + count(call.arguments) + (count(call.id) if call.id else 0)
    for key, value in message.items():
        if key not in _COUNTED_APART and value:
            tokens += (key == "name") + count(_serialised(value))
    return tokens


def content_tokens(content: Any, count: Counter) -> int:
    """What content costs, leaving out call blocks, which are counted as calls."""
    if isinstance(content, str):
        return count(content)
    return sum(_block_tokens(block, count) for block in content or ())


def _block_tokens(block: Any, count: Counter) -> int:
    if isinstance(block, str):
        return count(block)
    kind = block_type(block) or next(iter(block), "")  # Bedrock names a block by its only key.
    if kind in CALL_BLOCKS and "type" in block:
        return 0
    if kind == "text" and isinstance(block["text"], str):
        return count(block["text"])
    if kind == "tool_result" and "type" in block:
        return MESSAGE_TOKENS + count(block["tool_use_id"]) + content_tokens(block.get("content"), count)
    if kind in _IMAGE_BLOCKS:
        image = block["image_url"] if isinstance(block.get("image_url"), dict) else block
        return SMALL_IMAGE_TOKENS if image.get("detail") == "low" else ATTACHMENT_TOKENS
    if kind in _FILE_BLOCKS and not _is_readable(block):
        return ATTACHMENT_TOKENS
    if kind in ("thinking", "reasoning") and isinstance(block.get(kind), str):
        return count(block[kind])  # The signature is checked by the provider, not read by the model.
    return count(_serialised({key: value for key, value in block.items() if key != "cache_control"}))


def _is_readable(block: Mapping[str, Any]) -> bool:
    """Whether a file block holds its file as plain text."""
    source = block.get("source")
    return "text" in block or (isinstance(source, dict) and source.get("type") in ("text", "content"))


def tools_tokens(tools: Sequence[Mapping[str, Any]] | None, count: Counter) -> int:
    """What tool schemas cost: each as JSON, and the marks around it."""
    if tools is None:
        return 0
    if isinstance(tools, str | bytes) or not isinstance(tools, Sequence):
        raise InputError(f"tools is {_kind(tools)}. Pass a list of tool schemas, each a dict.")
    for position, tool in enumerate(tools):
        if not isinstance(tool, Mapping):
            raise InputError(f"Tool {position} is {_kind(tool)}. Pass its JSON schema, as a dict.")
    return sum(TOOL_TOKENS + count(_serialised(tool)) for tool in tools)


def _serialised(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=lambda v: dict(v) if isinstance(v, Mapping) else str(v))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"A message or a tool schema holds a value that can't be sent as JSON: {error}.") from error
