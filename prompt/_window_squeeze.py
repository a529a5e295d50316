"""Make steps smaller by shortening their longest texts. Attachments and thinking are never touched."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any

from biomem.prompt._messages import CALL_BLOCKS, Message, block_type, message_calls, message_tokens
from biomem.prompt._shorten import shorten
from biomem.prompt._tokens import Counter
from biomem.prompt._window_steps import Step

Handle = Callable[[int], str | None]

HUGE_TOKENS = 300
"""A user's text or a call's argument is left whole up to this size."""
_LEAST_RESULT_TOKENS = 24
_LEAST_PROSE_TOKENS = 64


class _Part(Enum):
    RESULT = auto()
    REPLY = auto()
    REQUEST = auto()


_Change = Callable[[str, _Part], str]


def squeeze(steps: Sequence[Step], room: int, count: Counter, handle: Handle | None, query: str = "") -> list[Step]:
    """`steps` in at most `room` tokens, or else at their smallest, which doesn't depend on `room`.

    All long texts are cut to one length, so a small result beside a huge one stays whole.
    """
    total = sum(step.tokens for step in steps)
    if total <= room:
        return list(steps)
    texts = _Texts(count, handle)
    sizes = [size for step in steps for size in texts.sizes(step)]
    available = room - total + sum(size for size, _ in sizes)
    while True:
        cap = _level(sizes, available)
        smaller = [texts.capped(step, cap, query) for step in steps]
        over = sum(step.tokens for step in smaller) - room
        if over <= 0 or cap == 0:
            return smaller
        available -= max(over, available // 16)  # Escaping an argument as JSON made it dearer than planned.


def least_tokens(step: Step, count: Counter, handle: Handle | None) -> int:
    """About what `step` costs at its smallest, found without shortening it."""
    return step.tokens - sum(max(0, size - least) for size, least in _Texts(count, handle).sizes(step))


def _level(sizes: list[tuple[int, int]], available: int) -> int:
    """The greatest length at which the texts, given as (size, least size), fit together."""
    low, high = 0, max((size for size, _ in sizes), default=0)
    while low < high:
        cap = (low + high + 1) // 2
        if sum(min(size, max(cap, least)) for size, least in sizes) <= available:
            low = cap
        else:
            high = cap - 1
    return low


class _Texts:
    def __init__(self, count: Counter, handle: Handle | None) -> None:
        self._count = count
        self._handle = handle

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
        cut = {origin for origin, old, new in zip(step.origins, step.messages, messages, strict=True) if old != new}
        return Step(step.origins, messages, sum(message_tokens(m, self._count) for m in messages), step.shortened | cut)

    def _mark(self, part: _Part, origin: int) -> str:
        record = self._handle(origin) if self._handle and part is _Part.RESULT else None
        return f"\n[shortened; the whole result is record {record}]" if record else ""

    def _least(self, text: str, part: _Part, origin: int) -> int:
        size = self._count(text)
        if part is _Part.RESULT and size > _LEAST_RESULT_TOKENS:
            return _LEAST_RESULT_TOKENS + self._count(self._mark(part, origin))
        return size if part is _Part.REQUEST and size <= HUGE_TOKENS else _LEAST_PROSE_TOKENS

    def _cut(self, text: str, part: _Part, origin: int, cap: int, query: str) -> str:
        limit = max(cap, self._least(text, part, origin))
        if self._count(text) <= limit:
            return text
        mark = self._mark(part, origin)
        room = limit - (self._count(mark) if mark else 0)
        while True:
            short = shorten(text, room, self._count, query=query if part is _Part.RESULT else "") + mark
            over = self._count(short) - limit
            if over <= 0 or room <= 0:
                return short or text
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
        if isinstance(block, str):
            block = change(block, part)
        elif kind == "text":
            block = {**block, "text": change(block["text"], part)}
        elif kind == "tool_result" and block.get("content"):
            block = {**block, "content": _changed_content(block["content"], _Part.RESULT, change)}
        elif kind in CALL_BLOCKS:
            block = _changed_call(block, change)
        blocks.append(block)
    return blocks


def _joined(blocks: Sequence[Any]) -> Sequence[Any]:
    """A result of many small text blocks as one text, since each block alone may be too short to cut."""
    plain = [b for b in blocks if isinstance(b, str) or (b.keys() == {"type", "text"} and block_type(b) == "text")]
    if len(plain) < max(4, len(blocks)):
        return blocks
    return [{"type": "text", "text": "\n".join(b if isinstance(b, str) else b["text"] for b in plain)}]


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
