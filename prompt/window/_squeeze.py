"""Make steps smaller by shortening their longest texts. Images and thinking are never touched."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any

from biomem.prompt._attachments import file_text, is_file
from biomem.prompt._forgeries import disarmed
from biomem.prompt._messages import (
    CALL_BLOCKS,
    Message,
    block_type,
    content_text,
    map_texts,
    message_calls,
    message_tokens,
)
from biomem.prompt._shorten import shorten
from biomem.prompt.window._steps import Step
from biomem.text._tokens import Counter

Ids = Sequence[str | None]
"""The stored record of each message, where it has one."""

HUGE_TOKENS = 300
"""A user's text or a call's argument is left whole up to this size."""
_LEAST_RESULT_TOKENS = 24
_LEAST_PROSE_TOKENS = 64
_MANY_BLOCKS = 4
_FILE_LEFT_OUT = "[a file is left out here: it is too large for this prompt]"


class _Part(Enum):
    RESULT = auto()
    REPLY = auto()
    REQUEST = auto()


_Change = Callable[[str, _Part], str]


def squeeze(steps: Sequence[Step], room: int, count: Counter, ids: Ids, query: str = "") -> list[Step]:
    """`steps` in at most `room` tokens, or else at their smallest, which doesn't depend on `room`.

    All long texts are cut to one length, so a small result beside a huge one stays whole.
    """
    total = sum(step.tokens for step in steps)
    if total <= room:
        return list(steps)
    texts = _Texts(count, ids)
    sizes = [size for step in steps for size in texts.sizes(step)]
    available = room - total + sum(size for size, _ in sizes)
    while True:
        cap = common_length(sizes, available)
        smaller = [texts.capped(step, cap, query) for step in steps]
        over = sum(step.tokens for step in smaller) - room
        if over <= 0 or cap == 0:
            return smaller
        available -= max(over, available // 16)  # Escaping an argument as JSON made it dearer than planned.


def least_tokens(step: Step, count: Counter, ids: Ids) -> int:
    """About what `step` costs at its smallest, found without shortening it."""
    return step.tokens - sum(max(0, size - least) for size, least in _Texts(count, ids).sizes(step))


def files_as_text(step: Step, count: Counter, *, drop: bool = True) -> Step:
    """The step with each file's text in its place, which can be shortened. With `drop`, any other becomes a notice."""

    def changed(holder: Any) -> Any:
        content = holder.get("content")
        return {**holder, "content": list(map(replaced, content))} if isinstance(content, list | tuple) else holder

    def replaced(block: Any) -> Any:
        if is_file(block) and (text := file_text(block) or (drop and _FILE_LEFT_OUT)):
            return {"type": "text", "text": text}
        return changed(block) if block_type(block) == "tool_result" else block

    _, messages = disarmed((step.origins, list(map(changed, step.messages))))
    return _with_messages(step, messages, count)


def _with_messages(step: Step, messages: list[Message], count: Counter) -> Step:
    cut = {origin for origin, old, new in zip(step.origins, step.messages, messages, strict=True) if old != new}
    return Step(step.origins, messages, sum(message_tokens(m, count) for m in messages), step.shortened | cut)


def common_length(sizes: list[tuple[int, int]], available: int) -> int:
    """The greatest length at which the texts, given as (size, least size), fit together."""
    caps = range(1, max((size for size, _ in sizes), default=0) + 1)
    return bisect_right(caps, available, key=lambda cap: sum(min(size, max(cap, least)) for size, least in sizes))


class _Texts:
    def __init__(self, count: Counter, ids: Ids) -> None:
        self._count = count
        self._ids = ids

    def sizes(self, step: Step) -> list[tuple[int, int]]:
        found = []
        for origin, message in zip(step.origins, step.messages, strict=True):

            def note(text: str, part: _Part, origin: int = origin) -> str:
                found.append((self._count(text), self._least(text, part, origin)))
                return text

            _changed(message, note)
        return found

    def capped(self, step: Step, cap: int, query: str) -> Step:
        # The arguments say what the agent was looking for.
        query = " ".join([query, *(call.arguments for call in message_calls(step.messages[0]))])
        messages = [
            _changed(message, partial(self._cut, origin=origin, cap=cap, query=query))
            for origin, message in zip(step.origins, step.messages, strict=True)
        ]
        return _with_messages(step, messages, self._count)

    def _mark(self, part: _Part, origin: int) -> str:
        if not (record := self._ids[origin] if self._ids else None):
            return "\n[shortened; … marks each cut]"
        return f"\n[shortened; the whole {'result' if part is _Part.RESULT else 'message'} is record {record}]"

    def _least(self, text: str, part: _Part, origin: int) -> int:
        size = self._count(text)
        least = _LEAST_RESULT_TOKENS if part is _Part.RESULT else _LEAST_PROSE_TOKENS
        if size <= (HUGE_TOKENS if part is _Part.REQUEST else least):
            return size
        return least + self._count(self._mark(part, origin))

    def _cut(self, text: str, part: _Part, origin: int, cap: int, query: str) -> str:
        limit = max(cap, self._least(text, part, origin))
        if self._count(text) <= limit:
            return text
        mark = self._mark(part, origin)
        room = limit - self._count(mark)
        while True:
            short = shorten(text, room, self._count, query=query if part is _Part.RESULT else "") + mark
            over = self._count(short) - limit
            if over <= 0 or room <= 0:
                return short
            room -= over


def _changed(message: Message, change: _Change) -> Message:
    """A copy with `change` applied to every text that may be shortened."""
    part = {"user": _Part.REQUEST, "assistant": _Part.REPLY}.get(message["role"], _Part.RESULT)
    copy = dict(message)
    if message.get("content"):
        copy["content"] = _changed_content(message["content"], part, change)
    if calls := message.get("tool_calls"):
        copy["tool_calls"] = [_changed_call(call, change) for call in calls]
    if call := message.get("function_call"):
        copy["function_call"] = _changed_call(call, change)
    return copy


def _changed_content(content: Any, part: _Part, change: _Change) -> Any:
    if isinstance(content, str):
        return change(content, part)
    blocks = []
    for block in _joined(content) if part is _Part.RESULT else content:
        kind = block_type(block)
        if kind == "search_result" and isinstance(block.get("content"), list):
            block = {**block, "content": _joined(block["content"])}
        if kind == "tool_result" and block.get("content"):
            block = {**block, "content": _changed_content(block["content"], _Part.RESULT, change)}
        elif kind in CALL_BLOCKS:
            block = _changed_call(block, change)
        else:
            [block] = map_texts([block], lambda text: change(text, part))
        blocks.append(block)
    return blocks


def _joined(blocks: Sequence[Any]) -> Sequence[Any]:
    """A result's many small blocks as one text, since each block alone may be too short to cut."""
    texts = [_as_text(block) for block in blocks]
    if sum(map(bool, texts)) < _MANY_BLOCKS:
        return blocks
    others = [block for block, text in zip(blocks, texts, strict=True) if not text]
    return [{"type": "text", "text": "\n".join(filter(None, texts))}, *others]


def _as_text(block: Any) -> str:
    if block_type(block) == "search_result":
        return "\n".join([*(str(block[key]) for key in ("title", "source") if key in block), content_text([block])])
    is_plain = isinstance(block, str) or block.keys() <= {"type", "text", "json", "id"}
    return content_text([block]) if is_plain else ""


def _changed_call(call: dict[str, Any], change: _Change) -> dict[str, Any]:
    """A call whose arguments keep their shape, and stay JSON: only the strings in them change."""
    for wrapper in ("function", "custom"):
        if call.get(wrapper):
            return {**call, wrapper: _changed_call(call[wrapper], change)}
    key = next((key for key in ("arguments", "args", "input") if key in call), None)
    if key is None:
        return call
    arguments = call[key]
    if not isinstance(arguments, str):
        return {**call, key: _changed_value(arguments, change)}
    try:
        parsed = json.loads(arguments)
        changed = _changed_value(parsed, change)
    except (ValueError, RecursionError):
        return {**call, key: change(arguments, _Part.REQUEST)}
    return call if changed == parsed else {**call, key: json.dumps(changed, ensure_ascii=False)}


def _changed_value(value: Any, change: _Change) -> Any:
    if isinstance(value, dict):
        return {key: _changed_value(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed_value(item, change) for item in value]
    return change(value, _Part.REQUEST) if isinstance(value, str) else value
