"""Send signed thinking back only where a provider accepts it.

Anthropic's newer models refuse thinking unless the system message, the tools and every message before it are as they
were when it was written. Its older ones refuse a tool round of the current turn without its thinking. Both accept a
finished turn with none. So finished turns lose theirs, and the current turn keeps its own while each prompt only adds
to the one before. When one can't, a pause and a note end the turn, and the model thinks afresh from there.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from biomem.prompt._errors import BudgetError
from biomem.prompt._messages import FOLLOWING, SYSTEM_ROLES, Message, block_type, message_text, speaker
from biomem.prompt._window import Fitted
from biomem.prompt._window_joins import CARRY_ON, NO_REPLY
from biomem.prompt._window_steps import sendable

THINKING_KEYS = ("thinking_blocks", "reasoning_details")
"""Where LiteLLM and OpenRouter keep thinking, beside the content."""
_THINKING_BLOCKS = ("thinking", "reasoning", "reasoning_content", "reasoning.text", "reasoningContent")
_REMEMBERED_PROMPTS = 16_384

Tools = Sequence[Mapping[str, Any]] | None


class _Sent(NamedTuple):
    digest: int | None
    """None if different prompts were written for one place in a conversation, since either may have been sent."""
    skipped: int
    """How many of the turn's replies came before its last pause."""


_lock = threading.Lock()
_sent: OrderedDict[int, _Sent] = OrderedDict()
"""Only hashes. A prompt that isn't here, as after a restart, costs one pause."""


def fit_with_thinking(
    messages: Sequence[Message],
    tools: Tools,
    fit: Callable[[Sequence[Message]], Fitted],
    *,
    owner: Hashable,
    is_new: bool,
) -> Fitted:
    """What `fit` makes of the messages, with as much of their thinking as is still valid.

    `owner` keeps apart conversations that read alike. `is_new` says that biomem wrote no prompt earlier in this turn,
    so the turn's replies answered the caller's own messages and these tools.
    """
    asked = next((i for i in reversed(range(len(messages))) if speaker(messages[i]) == "user"), 0)
    replies = [i for i in range(asked, len(messages)) if messages[i]["role"] == "assistant"]

    def place(end: int) -> int:
        said = [m for m in messages[max(0, asked - 1) : end] if m["role"] not in SYSTEM_ROLES]
        return hash((owner, len(said), *((m.get("tool_call_id"), message_text(m)) for m in said[:2] + said[2:][-2:])))

    def resumed() -> tuple[Fitted, int] | None:
        last = replies[-1]
        known = _sent.get(place(last))
        if known is None and is_new:
            known = _Sent(_digest([sendable(m) for m in _from(messages, asked)[:last]], tools), 0)
            _remember(place(last), known)  # For a retry, which is no longer new.
        if known is None or known.digest is None or known.skipped >= len(replies):
            return None
        given = _from(messages, replies[known.skipped], paused=bool(known.skipped))
        try:
            fitted = fit(given)
        except BudgetError:  # It may fit without the thinking.
            return None
        at = fitted.origins.index(last) if last in fitted.origins else 0
        is_whole = fitted.messages[at] == sendable(given[last])
        return (fitted, known.skipped) if is_whole and _digest(fitted.messages[:at], tools) == known.digest else None

    if not any(has_thinking(messages[i]) for i in replies):
        fitted, skipped = fit(_from(messages, asked)), 0
    else:
        fitted, skipped = resumed() or (fit(_from(messages, len(messages), paused=True)), len(replies))
    _remember(place(len(messages)), _Sent(_digest(fitted.messages, tools), skipped))
    return fitted


def _remember(place: int, sent: _Sent) -> None:
    with _lock:
        _sent[place] = sent if _sent.pop(place, sent) == sent else _Sent(None, 0)
        if len(_sent) > _REMEMBERED_PROMPTS:
            _sent.popitem(last=False)


def _from(messages: Sequence[Message], start: int, *, paused: bool = False) -> list[Message]:
    """The messages with no signed thinking before `start`. With `paused`, a tool round there ends its turn."""
    kept = list(messages)
    stripped = False
    for i, message in enumerate(messages[: start + 1]):
        if message["role"] == "assistant":
            if i < start and has_thinking(message):
                kept[i], stripped = without_thinking(message), True
        elif speaker(message) == "user":
            # Anthropic reads results and the user's next words as one message, so that round would still be open.
            if stripped and speaker(messages[i - 1]) == "tool":
                kept[i - 1] = {**kept[i - 1], FOLLOWING: [NO_REPLY]}
            stripped = False
    before = [i for i in range(start) if messages[i]["role"] not in SYSTEM_ROLES] if paused else []
    reply = next((messages[i] for i in reversed(before) if messages[i]["role"] == "assistant"), None)
    # Code that the model is running waits for its result, and no other message may come between.
    if reply and speaker(messages[before[-1]]) == "tool" and not programmatic_calls(reply.get("content")):
        kept[before[-1]] = {**kept[before[-1]], FOLLOWING: [NO_REPLY, CARRY_ON]}
    return kept


def programmatic_calls(content: Any) -> set[str]:
    """The ids of the calls that Anthropic's code execution made, and not the model itself."""
    calls = [b for b in content if isinstance(b, dict)] if isinstance(content, list | tuple) else []
    callers = [(call.get("id"), call.get("caller") or _inner(call, "extras").get("caller")) for call in calls]
    return {str(call_id) for call_id, by in callers if isinstance(by, dict) and by.get("type", "direct") != "direct"}


def _inner(block: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    inner = block.get(key)
    return inner if isinstance(inner, dict) else {}


def is_signed(block: Any) -> bool:
    """Whether it is thinking with Anthropic's signature, in any client's shape. OpenAI's is bound to nothing."""
    if not isinstance(block, dict):
        return False
    kind = block_type(block) or next(iter(block), "")
    if kind == "non_standard":
        return is_signed(block.get("value"))
    is_redacted = kind == "redacted_thinking" or str(block.get("format")).startswith("anthropic")
    return is_redacted or (kind in _THINKING_BLOCKS and _has_signature(block))


def _has_signature(value: Mapping[str, Any]) -> bool:
    signed = any(value.get(key) for key in ("signature", "redactedContent", "redacted_content"))
    return signed or any(_has_signature(inner) for inner in value.values() if isinstance(inner, dict))


def has_thinking(reply: Message) -> bool:
    lists = [reply.get(key) for key in ("content", *THINKING_KEYS)]
    return any(is_signed(block) for blocks in lists if isinstance(blocks, list | tuple) for block in blocks)


def without_thinking(reply: Message) -> Message:
    copy = {key: value for key, value in reply.items() if key not in THINKING_KEYS}
    if isinstance(content := reply.get("content"), list | tuple):
        copy["content"] = [block for block in content if not is_signed(block)] or ""
    return copy


def _digest(messages: Sequence[Message], tools: Tools) -> int:
    return hash(repr([_unmarked(part) for part in (*(tools or ()), *messages)]))


def _unmarked(part: Any) -> Any:
    """Cache marks move from call to call, which the provider allows."""
    if not isinstance(part, Mapping):
        return part
    plain = {key: value for key, value in part.items() if key != "cache_control"}
    if isinstance(content := plain.get("content"), list | tuple):
        blocks = [_unmarked(block) for block in content]
        is_text = len(blocks) == 1 and isinstance(blocks[0], dict) and blocks[0].keys() == {"type", "text"}
        plain["content"] = blocks[0]["text"] if is_text else blocks
    return plain
