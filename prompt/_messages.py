"""OpenAI-style messages: checking them, reading their text, and counting everything that is sent."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from biomem._errors import InputError, LimitError
from biomem.prompt._attachments import attachment_tokens, is_attachment
from biomem.text._tokens import Counter

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
OWN_KEYS = ("id", "at", "session", "metadata", "expires")
"""biomem's own keys on a message. They are never counted or sent."""

MESSAGE_TOKENS = 4
"""The marks around a message, and its role."""
CALL_TOKENS = 3
"""The marks around a tool call."""
TOOL_TOKENS = 4
"""The marks around a tool's schema."""
REPLY_TOKENS = 3
"""The marks that open the model's reply, once in a prompt."""
MAX_DEPTH = 128
"""The most levels of nesting in a message or a tool's schema."""
FOLLOWING = "biomem_following"
"""While a prompt is written, the key of the messages that biomem will send after this one."""

_BUILT_IN_CALLS = frozenset({"computer_call", "shell_call", "local_shell_call", "apply_patch_call"})
CALL_BLOCKS = frozenset({"tool_use", "tool_call", "function_call", "custom_tool_call", *_BUILT_IN_CALLS})
_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text"})
# The blocks that wrap text, and where.
_WRAPPERS = {"tool_result": "content", "search_result": "content", "custom_tool_call_output": "output"}
_SEALED_KEY = re.compile("signature|encrypted|redacted", re.IGNORECASE)
# Sealed text is base64, with three bytes in four characters, and a token is about four bytes.
_TOKENS_PER_SEALED_CHAR = 3 / 16
_MAX_INTEGER_BITS = 14_000  # Python writes no longer number as text.
_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool", "function")}
_ROLES |= {"human": "user", "ai": "assistant"}
_COUNTED_APART = frozenset({"role", "content", "tool_calls", "function_call", "cache_control", FOLLOWING, *OWN_KEYS})
RESULT_ROLES = ("tool", "function")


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
    plain_keys = 3 if type(checked.get("id")) is str else 2
    if len(checked) != plain_keys or type(checked.get("content")) is not str:
        checked.pop(FOLLOWING, None)
        check_nesting([value for key, value in checked.items() if key != "metadata"], f"Message {position}")
        _check_fields(checked, position)
    return checked


def check_nesting(value: object, what: str) -> None:
    """Refuse what JSON can't be written from, before any code recurses into it."""
    level = [value]
    for _ in range(MAX_DEPTH):
        below: dict[int, object] = {}  # By identity, or a list that holds itself twice would double at each level.
        for item in level:
            if isinstance(item, int) and item.bit_length() > _MAX_INTEGER_BITS:
                raise LimitError(f"{what} holds a number of over 4,000 digits. Give it as a string.")
            for inner in item.values() if isinstance(item, Mapping) else item if isinstance(item, list | tuple) else ():
                if type(inner) is not str:
                    below[id(inner)] = inner
        if not (level := list(below.values())):
            return
    raise LimitError(f"{what} is nested more than {MAX_DEPTH} levels deep. Flatten it, or give that part as a string.")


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
    return isinstance(body, dict) and (isinstance(body.get("name"), str) or block_type(call) in _BUILT_IN_CALLS)


def _check_blocks(content: object, position: int, nested: bool = False) -> None:
    if not isinstance(content, list | tuple):
        raise _fault(position, f"has {_kind(content)} as content. Use a string or a list of content blocks")
    for number, block in enumerate(content):
        if isinstance(block, str):
            continue
        if not isinstance(block, dict):
            raise _fault(position, f"has {_kind(block)} as content block {number}. Use a string or a dict")
        block = unwrapped(block)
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
    if kind == "non_standard" and (inner := str(unwrapped(block).get("type"))) in CALL_BLOCKS:
        return inner
    return "text" if kind in _TEXT_BLOCKS or (not kind and isinstance(block.get("text"), str)) else kind


def unwrapped(block: Mapping[str, Any]) -> Mapping[str, Any]:
    """LangChain wraps a block for which it has no standard form."""
    inner = block.get("value") if block.get("type") == "non_standard" else None
    return inner if isinstance(inner, dict) else block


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
    call = unwrapped(call)
    return call.get("call_id", call.get("id"))


def read_call(call: Mapping[str, Any]) -> Call:
    """Read an entry of `tool_calls`, a call block or a `function_call`."""
    body = call.get("function") or call.get("custom") or unwrapped(call)
    arguments = next((body[key] for key in ("arguments", "args", "input", "action", "operation") if key in body), None)
    return Call(_call_id(call), body.get("name", body.get("type")), "" if arguments is None else _serialised(arguments))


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


def map_texts(content: Any, change: Callable[[str], str]) -> Any:
    """A copy of content with `change` applied to each text, and to those in search, JSON and other tools' results."""
    if isinstance(content, str):
        return change(content)
    if not isinstance(content, list | tuple):
        return content
    return [_map_block(block, change) for block in content]


def _map_block(block: Any, change: Callable[[str], str]) -> Any:
    if not isinstance(block, dict):
        return change(block) if isinstance(block, str) else block
    if (inner := unwrapped(block)) is not block:
        return {**block, "value": _map_block(inner, change)}
    kind = str(block_type(block) or next(iter(block), ""))  # Bedrock names a block by its only key.
    if (key := "text" if kind == "text" else _WRAPPERS.get(kind)) and block.get(key):
        return {**block, key: map_texts(block[key], change)}
    if kind == "json" and "json" in block and (new := change(text := _serialised(block["json"]))) != text:
        return {"type": "text", "text": new} if "type" in block else {"text": new}  # It is JSON no longer.
    return block


def content_text(content: Any) -> str:
    """The text of a message's content, with that of any tool results in it."""
    if isinstance(content, str):
        return content
    parts: list[str] = []

    def note(text: str) -> str:
        parts.append(text)
        return text

    map_texts(content, note)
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


def redacted(message: Message, text: str) -> Message:
    """As `with_text`. The calls' arguments are part of the old text, so they go unless the new one ends in them."""
    if text.endswith(_calls_text(message)):
        return with_text(message, text)
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": "{}"}}
        for call in message_calls(message)
    ]
    return {**{key: message[key] for key in ("role", "name") if key in message}, "content": text, "tool_calls": calls}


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
            if not content_text([block]):
                blocks.append(block)
                continue
            blocks += [_with_block_text(block, text)] if text else []
        elif text and isinstance(block, str):
            blocks.append(text)
        elif text:
            blocks.append({**block, "text": text} | ({"cache_control": marks[-1]} if marks else {}))
        text = ""
    if text:
        at = next((i for i, block in enumerate(blocks) if block_type(block) in CALL_BLOCKS), len(blocks))
        blocks.insert(at, {"type": "text", "text": text})
    return blocks or ""


def _with_block_text(block: Any, text: str) -> Any:
    """A search result or the like, with `text` in its first text's place and a mark in the others'."""
    texts = iter([text])
    return _map_block(block, lambda _: next(texts, "…"))


def message_tokens(message: Message, count: Counter) -> int:
    """What a message costs: its content, its calls, every other key that is sent, and the marks around them."""
    content = message.get("content")
    if type(content) is str and len(message) == 2:
        return MESSAGE_TOKENS + count(content)
    # Only a provider seals things. In a tool's result, a "signature" is text like any other.
    sealed: set[str] | None = set() if message["role"] == "assistant" else None
    tokens = MESSAGE_TOKENS + _content_tokens(content, count, sealed)
    for call in message_calls(message):
        tokens += CALL_TOKENS + count(call.name) + count(call.arguments) + (count(call.id) if call.id else 0)
    for key, value in message.items():
        if key not in _COUNTED_APART and value:
            tokens += (key == "name") + _value_tokens(value, count, sealed)
    tokens += sum(message_tokens(added, count) for added in message.get(FOLLOWING, ()))
    return tokens + sum(map(_sealed_tokens, sealed or ()))


def _content_tokens(content: Any, count: Counter, sealed: set[str] | None) -> int:
    """What content costs, leaving out call blocks, which are counted as calls, and what it adds to `sealed`."""
    if isinstance(content, str):
        return count(content)
    return sum(_block_tokens(block, count, sealed) for block in content or ())


def _block_tokens(block: Any, count: Counter, sealed: set[str] | None) -> int:
    if isinstance(block, str):
        return count(block)
    kind = block_type(block)
    if kind in CALL_BLOCKS:
        return 0
    if kind == "text":
        return count(block["text"])
    if kind == "tool_result":
        return MESSAGE_TOKENS + count(block["tool_use_id"]) + _content_tokens(block.get("content"), count, None)
    if is_attachment(block):
        return attachment_tokens(block, count)
    if kind in ("thinking", "reasoning") and isinstance(block.get(kind), str) and sealed is not None:
        own: set[str] = set()
        _readable(block, count, own, [])
        sealed |= own
        # The seal holds the whole thought, and the text shows all of it, a summary or nothing.
        return max(0, count(block[kind]) - sum(map(_sealed_tokens, own)))
    return _value_tokens(block, count, sealed)


def _value_tokens(value: Any, count: Counter, sealed: set[str] | None) -> int:
    """What anything else costs: its JSON, with the attachments in it at their own price."""
    attachments: list[int] = []
    return count(_serialised(_readable(value, count, sealed, attachments))) + sum(attachments)


def _readable(value: Any, count: Counter, sealed: set[str] | None, attachments: list[int]) -> Any:
    """A copy without signatures and encrypted text, which go to `sealed`, or attachments, whose prices are listed."""
    if isinstance(value, list | tuple):
        return [_readable(inner, count, sealed, attachments) for inner in value]
    if not isinstance(value, dict):
        return value
    if "type" in value and is_attachment(value):
        attachments.append(attachment_tokens(value, count))
        return None
    copy = {}
    for key, inner in value.items():
        if sealed is not None and _SEALED_KEY.search(str(value.get("type") if key == "data" else key)):
            sealed.update(_leaves(inner))
        elif key != "cache_control":
            copy[key] = inner if key == "json" else _readable(inner, count, sealed, attachments)
    return copy


def _leaves(value: Any) -> list[str]:
    if isinstance(value, dict | list | tuple):
        return [leaf for inner in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(inner)]
    return [value.decode("latin-1") if isinstance(value, bytes) else str(value)] if value else []


def _sealed_tokens(text: str) -> int:
    """The provider opens it, and charges for the text inside."""
    return int(len(text) * _TOKENS_PER_SEALED_CHAR)


def tools_tokens(tools: Sequence[Mapping[str, Any]] | None, count: Counter) -> int:
    """What tool schemas cost: each as JSON, and the marks around it."""
    if tools is None:
        return 0
    if isinstance(tools, str | bytes) or not isinstance(tools, Sequence):
        raise InputError(f"tools is {_kind(tools)}. Pass a list of tool schemas, each a dict.")
    for position, tool in enumerate(tools):
        if not isinstance(tool, Mapping):
            raise InputError(f"Tool {position} is {_kind(tool)}. Pass its JSON schema, as a dict.")
    check_nesting(list(tools), "A tool's schema")
    return sum(TOOL_TOKENS + count(_serialised(tool)) for tool in tools)


def _serialised(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=lambda v: dict(v) if isinstance(v, Mapping) else str(v))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"A message or a tool schema holds a value that can't be sent as JSON: {error}.") from error


def is_blank(message: Message) -> bool:
    """Whether a message says nothing and belongs to no tool round."""
    said = message.get("content") or message.get("tool_calls") or message.get("function_call")
    return not said and message["role"] not in RESULT_ROLES
