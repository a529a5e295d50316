"""Each prompt's figures, and each fault, as a custom event for LangChain's callbacks and `astream_events`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackHandler,
    BaseCallbackHandler,
    BaseCallbackManager,
    adispatch_custom_event,
    dispatch_custom_event,
)
from langchain_core.documents import Document
from langchain_core.runnables import RunnableConfig

from biomem._results import Prompt
from biomem.adapters.shared._outages import Guard
from biomem.text._tokens import Counter

Event = tuple[str, Mapping[str, Any]]
_DEAF = (BaseCallbackHandler.on_custom_event, AsyncCallbackHandler.on_custom_event)


def is_heard(config: RunnableConfig) -> bool:
    """An explanation takes time to write, so it is written only for a handler that takes custom events."""
    manager = config.get("callbacks")
    if not isinstance(manager, BaseCallbackManager) or manager.parent_run_id is None:
        return False
    return any(getattr(type(handler), "on_custom_event", None) not in _DEAF for handler in manager.handlers)


def prompt_event(prompt: Prompt, guard: Guard, *, budget: int, extra_tokens: int, given: int) -> Event:
    return "biomem_prompt", {
        "tokens": prompt.tokens + extra_tokens,
        "budget": budget,
        "recalled_tokens": prompt.context.tokens,
        "messages_given": given,
        "messages_sent": len(prompt.messages),
        "degraded": guard.degraded,
        "explanation": prompt.context.explain().to_dict(),
    }


def fault_events(guard: Guard) -> list[Event]:
    """Those that haven't been reported yet."""
    faults, guard.faults = guard.faults, []
    return [("biomem_fault", {"error": type(fault).__name__, "message": str(fault)}) for fault in faults]


def retrieval_event(documents: Sequence[Document], count: Counter, budget: int) -> Event:
    listed = [
        {
            "id": document.id,
            "score": document.metadata["biomem_score"],
            "level": document.metadata["biomem_level"],
            "tokens": count(document.page_content),
        }
        for document in documents
    ]
    return "biomem_retrieval", {"budget": budget, "documents": listed}


def send(events: list[Event], config: RunnableConfig) -> None:
    for name, data in events if is_heard(config) else ():
        dispatch_custom_event(name, data, config=config)


async def asend(events: list[Event], config: RunnableConfig) -> None:
    for name, data in events if is_heard(config) else ():
        await adispatch_custom_event(name, data, config=config)
