"""The `scope`, `libraries`, `where` and `access` that a LangChain run asks for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, ensure_config

from biomem.adapters.langchain._graph import Graph
from biomem.adapters.shared._reach import Asked
from biomem.adapters.shared._users import LEFT_OUT, Reach

_RUNTIME = "__pregel_runtime"


class _Inherited(BaseCallbackHandler):
    """LangGraph drops a run's config and context for a worker with its own thread id, but not its callbacks."""

    run_inline = ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self, asked: list[Asked]) -> None:
        self.asked = asked


def _sources(config: RunnableConfig, key: str) -> dict[str, Any]:
    configurable = config.get("configurable", {})
    # LangChain's config for a tool or a retriever may have replaced the `configurable` that held the runtime.
    runtime = configurable.get(_RUNTIME) or ensure_config().get("configurable", {}).get(_RUNTIME)
    context = getattr(runtime, "context", None)
    in_context = context.get(key, LEFT_OUT) if isinstance(context, Mapping) else getattr(context, key, LEFT_OUT)
    if in_context is None and key in Reach._fields and _defaults_to_none(type(context), key):
        in_context = LEFT_OUT
    found = {"config": configurable.get(key, LEFT_OUT), "context": in_context}
    return {source: value for source, value in found.items() if value is not LEFT_OUT}


def _defaults_to_none(kind: type, key: str) -> bool:
    """A typed context has no other way to leave a field out."""
    fields = getattr(kind, "__pydantic_fields__", None) or getattr(kind, "__dataclass_fields__", {})
    return key in fields and fields[key].default is None


def in_run(config: RunnableConfig, key: str) -> dict[str, Any]:
    """What a run's config and its context say of a key, by place."""
    return {f"{key} in the {source}": value for source, value in _sources(config, key).items()}


def _own(config: RunnableConfig) -> list[Asked]:
    return [
        Asked(key, f"{key} in the {source}", value, source)
        for key in Reach._fields
        for source, value in _sources(config, key).items()
    ]


def asked_by(config: RunnableConfig, graph: Graph | None) -> list[Asked]:
    """What this run asks for, and the runs that it is part of. From here on, the graph's workers inherit it too."""
    outermost = _own(graph.loops[-1].config) if graph else []
    if graph and outermost:
        graph.hand_down(graph.shared.setdefault("inherited", _Inherited(outermost)))
    callbacks = config.get("callbacks")
    handlers: Any = getattr(callbacks, "handlers", callbacks) or ()
    inherited = [each for handler in handlers if isinstance(handler, _Inherited) for each in handler.asked]
    asked: list[Asked] = []
    for each in (*inherited, *outermost, *_own(ensure_config()), *_own(config)):
        asked += [] if each in asked else [each]
    return asked
