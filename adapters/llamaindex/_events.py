"""What each prompt cost and why, for LlamaIndex's instrumentation."""

from __future__ import annotations

from typing import Any

from llama_index.core.instrumentation.event_handlers import NullEventHandler
from llama_index.core.instrumentation.events import BaseEvent
from llama_index_instrumentation import get_dispatcher
from pydantic import Field

from biomem._results import Context
from biomem.adapters.shared._outages import Guard

_dispatcher = get_dispatcher("biomem")


class BiomemEvent(BaseEvent):
    """Sent for each prompt, memory block and retrieval, and for each fault that wasn't raised."""

    source: str
    """"memory", "block", "retriever", "postprocessor" or "tool"."""
    user: str | None = None
    session: str | None = None
    budget: int | None = None
    tokens: int | None = None
    """All that biomem counted, with an agent's system prompt and tools, and without `reserve`."""
    recalled_tokens: int = 0
    explanation: dict[str, Any] | None = None
    """`Context.explain().to_dict()`."""
    degraded: bool = False
    faults: list[str] = Field(default_factory=list)

    @classmethod
    def class_name(cls) -> str:
        return "BiomemEvent"


def report(source: str, guard: Guard, context: Context | None = None, **figures: Any) -> None:
    """Explaining takes time, so it is done only for a listener."""
    if not _is_heard():
        return
    if context is not None:
        figures |= {"recalled_tokens": context.tokens, "explanation": context.explain().to_dict()}
    faults = [f"{type(fault).__name__}: {fault}" for fault in guard.faults]
    _dispatcher.event(BiomemEvent(source=source, degraded=guard.degraded, faults=faults, **figures))


def _is_heard() -> bool:
    handlers = [*_dispatcher.event_handlers, *_dispatcher.root.event_handlers]
    return any(not isinstance(handler, NullEventHandler) for handler in handlers)
