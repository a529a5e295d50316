"""Send signed thinking back only where a provider accepts it.

Anthropic's newer models refuse thinking unless the system message, the tools and every message before it are as they
were when it was written. Its older ones refuse a tool round of the current turn without its thinking. Both accept a
finished turn with none. So finished turns lose theirs, and the current turn keeps its own while each prompt only adds
to the one before. When one can't, a pause and a note end the turn, and the model thinks afresh from there.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from biomem._errors import BudgetError
from biomem.prompt._messages import FOLLOWING, SYSTEM_ROLES, Message, block_type, message_text, speaker
from biomem.prompt.window._joins import CARRY_ON, NO_REPLY
from biomem.prompt.window._squeeze import Ids
from biomem.prompt.window._steps import sendable
from biomem.prompt.window._window import Fitted, Limits, Need, WindowPlan, finish, plan
from biomem.text._caches import Recently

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


_sent = Recently[int, _Sent](_REMEMBERED_PROMPTS)
"""Only hashes. A prompt that isn't here, as after a restart, costs one pause."""


@dataclass(frozen=True, kw_only=True)
class TurnPlan:
    """The ways to send a conversation's thinking."""

    kept: tuple[WindowPlan, Sequence[Message], _Sent] | None
    """With the turn's thinking: the plan, its messages, and the prompt that its last reply answered."""
    dropped: Callable[[], WindowPlan]
    """Without it, or for a turn that has none. This is planned only if it is needed."""
    replies: list[int]
    skipped: int
    place: int


def plan_turn(messages: Sequence[Message], limits: Limits, ids: Ids, *, owner: Hashable, is_new: bool) -> TurnPlan:
    """`owner` keeps apart conversations that read alike.

    `is_new` says that biomem wrote no prompt earlier in this turn, so its replies answered the caller's own messages.
    """
    asked = next((i for i in reversed(range(len(messages))) if speaker(messages[i]) == "user"), 0)
    replies = [i for i in range(asked, len(messages)) if messages[i]["role"] == "assistant"]

    def place(end: int) -> int:
        said = [m for m in messages[max(0, asked - 1) : end] if m["role"] not in SYSTEM_ROLES]
        return hash((owner, len(said), *((m.get("tool_call_id"), message_text(m)) for m in said[:2] + said[2:][-2:])))

    kept, thinks = None, any(has_thinking(messages[i]) for i in replies)
    known = _sent.get(place(replies[-1])) if thinks else None
    if thinks and known is None and is_new:
        known = _Sent(_digest([sendable(m) for m in _from(messages, asked)[: replies[-1]]], limits.tools), 0)
        _remember(place(replies[-1]), known)  # For a retry, which is no longer new.
    if known and known.digest is not None and known.skipped < len(replies):
        given = _from(messages, replies[known.skipped], paused=bool(known.skipped))
        kept = plan(given, limits, ids), given, known
    dropped = cache(lambda: plan(_from(messages, len(messages) if thinks else asked, paused=thinks), limits, ids))
    return TurnPlan(
        kept=kept, dropped=dropped, replies=replies, skipped=len(replies) * thinks, place=place(len(messages))
    )


def finish_turn(turn: TurnPlan, texts: Mapping[Need, str]) -> Fitted | Need:
    """As `finish`, with as much of the thinking as is still valid."""
    if turn.kept:
        planned, given, known = turn.kept
        with suppress(BudgetError):  # It may fit without the thinking.
            if isinstance(fitted := finish(planned, texts), Need):
                return fitted
            last, tools = turn.replies[-1], planned.limits.tools
            at = fitted.origins.index(last) if last in fitted.origins else 0
            if fitted.messages[at] == sendable(given[last]) and _digest(fitted.messages[:at], tools) == known.digest:
                _remember(turn.place, _Sent(_digest(fitted.messages, tools), known.skipped))
                return fitted
    if isinstance(fitted := finish(turn.dropped(), texts), Fitted):
        _remember(turn.place, _Sent(_digest(fitted.messages, turn.dropped().limits.tools), turn.skipped))
    return fitted


def _remember(place: int, sent: _Sent) -> None:
    _sent[place] = sent if _sent.setdefault(place, sent) == sent else _Sent(None, 0)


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
