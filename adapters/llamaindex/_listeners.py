"""What only LlamaIndex's instrumentation tells: which tools and workflows are running, and what a model read."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from llama_index.core.base.llms.types import ChatMessage, ChatResponse
from llama_index.core.instrumentation.event_handlers import NullEventHandler
from llama_index.core.instrumentation.events.llm import LLMChatEndEvent
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.tools import BaseTool
from llama_index.core.workflow import Context
from llama_index_instrumentation import get_dispatcher

from biomem.adapters.llamaindex._messages import to_dicts
from biomem.adapters.llamaindex._run import step_context
from biomem.adapters.shared._calibration import Calibration
from biomem.prompt._messages import message_tokens
from biomem.text._caches import Recently

# Anthropic and Bedrock report cached tokens apart. The others include them.
_INPUT_COUNTS = (
    *("prompt_tokens", "prompt_token_count"),
    *("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    *("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
)

_running_tools: ContextVar[tuple[str, ...]] = ContextVar("biomem_running_tools", default=())
_contexts: ContextVar[tuple[Context[Any], ...]] = ContextVar("biomem_contexts", default=())
_open = Recently[int, tuple[Calibration, int]](1024)
"""By the hash of its last text, each prompt that awaits a reply, with the tokens of its tools."""


def is_in_tool() -> bool:
    """Whether the caller is an agent's tool. What it asks of another agent is then not the user's word."""
    return bool(_running_tools.get())


def enclosing_contexts() -> tuple[Context[Any], ...]:
    """The running step's context, after those of the steps that started its workflow."""
    known, own = _contexts.get(), step_context()
    return known if own is None or own in known else (*known, own)


def await_reply(last_text: str, calibration: Calibration, tool_tokens: int) -> None:
    _open[hash(last_text)] = calibration, tool_tokens


class _Spans(NullSpanHandler):
    def span_enter(self, id_: str, bound_args: Any, instance: Any = None, *_: Any, **__: Any) -> None:
        _contexts.set(enclosing_contexts())  # Each step is a span in a task of its own, so this ends with it.
        if isinstance(instance, BaseTool):
            _running_tools.set((*_running_tools.get(), id_))

    def span_exit(self, id_: str, *_: Any, **__: Any) -> None:
        if id_ in (running := _running_tools.get()):
            _running_tools.set(running[: running.index(id_)])

    span_drop = span_exit


class _Usage(NullEventHandler):
    def handle(self, event: Any, **_: Any) -> None:
        if isinstance(event, LLMChatEndEvent) and event.response and event.messages:
            _observe(event.messages, event.response)


def _observe(messages: list[ChatMessage], response: ChatResponse) -> None:
    if not (waiting := _open.pop(hash(messages[-1].content or ""))):
        return
    holders = (_fields(response.raw), response.message.additional_kwargs)
    usage = next((found for held in holders for key in ("usage", "usage_metadata") if (found := held.get(key))), None)
    if reported := sum(_fields(usage).get(name) or 0 for name in _INPUT_COUNTS):
        calibration, tools = waiting
        # The messages as they were sent, since an engine adds its documents after biomem.
        calibration.observe(tools + sum(message_tokens(m, calibration.count) for m in to_dicts(messages)), reported)


def _fields(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


get_dispatcher().add_span_handler(_Spans())
get_dispatcher().add_event_handler(_Usage())
