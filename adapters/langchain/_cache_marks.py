"""Tell Anthropic's prompt cache where the part of a prompt ends that the next call will repeat."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableWithFallbacks

from biomem.adapters.langchain._schemas import layers
from biomem.prompt.window._thinking import programmatic_calls

_MARK = "cache_control"
_MOST_MARKS = 4


def is_anthropic(model: object) -> bool:
    """Other providers may refuse the mark, so a model with fallbacks gets none."""
    *outer, inner = layers(model)
    has_fallbacks = any(isinstance(layer, RunnableWithFallbacks) for layer in outer)
    return not has_fallbacks and str(getattr(inner, "_llm_type", "")).startswith("anthropic")


def marked(
    messages: Sequence[BaseMessage], settings: Mapping[str, Any], tools: Sequence[Any] = ()
) -> list[BaseMessage]:
    """A mark on the last message that the next call repeats: a tool loop's result, or the one before this turn.

    It is only ever one, since Anthropic's own caching middleware may add three after us.
    """
    result = list(messages)
    existing = _marks_in([[message.content for message in messages], settings, tools])
    # A longer-lived mark may not follow ours, so then the caller's own plan stands.
    if len(existing) >= _MOST_MARKS or any(isinstance(m, Mapping) and m.get("ttl", "5m") != "5m" for m in existing):
        return result
    end = max((i for i, message in enumerate(messages) if isinstance(message, HumanMessage)), default=0)
    if messages and isinstance(messages[-1], ToolMessage) and not settings.get(_MARK):  # That setting marks the end.
        end = len(messages)
    unmarkable = {call_id for message in messages for call_id in programmatic_calls(message.content)}
    for i in reversed(range(end)):
        if getattr(result[i], "tool_call_id", None) in unmarkable:  # Anthropic forbids it on their results.
            continue
        if (content := _with_mark(result[i].content)) is not None:
            result[i] = result[i].model_copy(update={"content": content})
            break
    return result


def _with_mark(content: str | list[Any]) -> list[Any] | None:
    """Only on text: an empty block or a thinking block can't carry one."""
    blocks: list[Any] = [content] if isinstance(content, str) else list(content)
    for i in reversed(range(len(blocks))):
        block = {"type": "text", "text": blocks[i]} if isinstance(blocks[i], str) else blocks[i]
        if block.get("type") == "text" and block["text"].strip():
            blocks[i] = {_MARK: {"type": "ephemeral"}, **block}
            return blocks
    return None


def _marks_in(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [*([value[_MARK]] if value.get(_MARK) else []), *_marks_in(list(value.values()))]
    return [mark for item in value for mark in _marks_in(item)] if isinstance(value, list | tuple) else []
