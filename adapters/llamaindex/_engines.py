"""With no nodes, a context chat engine answers "Empty Response" and never asks the model, whatever memory recalled."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from biomem.adapters.llamaindex._nodes import placeholder

_ENGINES = ("ContextChatEngine.", "CondensePlusContextChatEngine.")
_BUILDER = "_get_response_synthesizer"


def keep_engine_asking() -> None:
    """Make the engine that is calling, if one is, ask its model anyway. Only the stack shows which engine that is."""
    frame = inspect.currentframe()
    while frame and not frame.f_code.co_qualname.startswith(_ENGINES):
        frame = frame.f_back
    if frame and hasattr(engine := frame.f_locals.get("self"), _BUILDER) and _BUILDER not in vars(engine):
        setattr(engine, _BUILDER, partial(_synthesizer, engine))


def _synthesizer(engine: Any, *arguments: Any, **options: Any) -> Any:
    synthesizer = getattr(type(engine), _BUILDER)(engine, *arguments, **options)
    for name in ("synthesize", "asynthesize"):
        setattr(synthesizer, name, partial(_with_a_node, getattr(synthesizer, name)))
    return synthesizer


def _with_a_node(synthesize: Callable[..., Any], query: Any, nodes: list[Any], **options: Any) -> Any:
    return synthesize(query, nodes or [placeholder("No document bears on this.")], **options)
