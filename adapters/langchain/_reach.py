"""The `scope`, `libraries`, `where` and `access` that a LangChain run asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, ensure_config

from biomem._errors import InputError
from biomem.adapters.langchain._graph import Graph
from biomem.adapters.shared._users import LEFT_OUT, Reach, as_name

Scope = str | Callable[..., str] | None
Libraries = Iterable[str] | Callable[..., Iterable[str]]
Filter = Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None
Access = str | Callable[..., str] | None
Asked = list[tuple[str, str, Any]]
"""Each value, after its option's name and the place that gave it."""

_RUNTIME = "__pregel_runtime"
_INSTEAD = {
    "scope": "a scope's name",
    "libraries": "a list",
    "where": "a filter, or {}",
    "access": "'full', 'read' or 'none'",
}


class _Inherited(BaseCallbackHandler):
    """LangGraph drops a run's config and context for a worker with its own thread id, but not its callbacks."""

    run_inline = ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self, asked: Asked) -> None:
        self.asked = asked


def in_run(config: RunnableConfig, key: str) -> dict[str, Any]:
    """What a run's config and its context say of a key, by place."""
    configurable = config.get("configurable", {})
    # LangChain's config for a tool or a retriever may have replaced the `configurable` that held the runtime.
    runtime = configurable.get(_RUNTIME) or ensure_config().get("configurable", {}).get(_RUNTIME)
    context = getattr(runtime, "context", None)
    in_context = context.get(key, LEFT_OUT) if isinstance(context, Mapping) else getattr(context, key, LEFT_OUT)
    found = {f"{key} in the config": configurable.get(key, LEFT_OUT), f"{key} in the context": in_context}
    return {place: value for place, value in found.items() if value is not LEFT_OUT}


def _own(config: RunnableConfig) -> Asked:
    return [(key, place, value) for key in Reach._fields for place, value in in_run(config, key).items()]


def asked_by(config: RunnableConfig, graph: Graph | None) -> Asked:
    """What this run asks for, and the runs that it is part of. From here on, the graph's workers inherit it too."""
    outermost = _own(graph.loops[-1].config) if graph else []
    if graph and outermost:
        graph.hand_down(graph.shared.setdefault("inherited", _Inherited(outermost)))
    callbacks = config.get("callbacks")
    handlers: Any = getattr(callbacks, "handlers", callbacks) or ()
    inherited = [each for handler in handlers if isinstance(handler, _Inherited) for each in handler.asked]
    asked: Asked = []
    for each in (*inherited, *outermost, *_own(ensure_config()), *_own(config)):
        asked += [] if each in asked else [each]
    return asked


def checked(asked: Asked, scope: str | None) -> Asked:
    """None is refused, since it would lift the limit that a lookup was meant to set. `scope` is the one so far."""
    has_scope = scope not in (None, "*") or any(key == "scope" and v not in (None, "*") for key, _, v in asked)
    for key, place, value in asked:
        if value is None and not (key == "scope" and has_scope):
            raise InputError(f"{place} is None, as after a failed lookup. Give {_INSTEAD[key]}, or leave it out.")
    return [(key, place, as_name(place, v) if key == "scope" else v) for key, place, v in asked if v is not None]
