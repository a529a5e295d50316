"""Read whose memory, and which conversation, a LangChain run is about."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from biomem import _checks
from biomem._memory import Memory
from biomem._whose import as_name, check_options, whose
from biomem.adapters._shared import User, memory_or_default

_HOW = (
    'Give user="alice", or run with config={"configurable": {"user_id": "alice"}}. '
    'With only a "thread_id" there, memory is private to that thread.'
)


class Owner:
    """An adapter's `memory`, `user` and `libraries`. It keeps nothing of a run, so it serves many users at once."""

    def __init__(
        self, memory: Memory | None, user: User, libraries: Iterable[str] = (), *, may_share: bool = False
    ) -> None:
        self._user = user if user is None or callable(user) else _checks.name("user", as_name("user=", user))
        self._takes_config = callable(user) and _takes_argument(user)
        self._libraries = _checks.names("libraries", libraries)
        self.memory = memory_or_default(memory)
        self._may_share = may_share
        check_options(self.memory, self._user, may_share=may_share)

    def view(self, config: RunnableConfig) -> Memory:
        user: Any = self._user
        if callable(user):
            user = user(config) if self._takes_config else user()
        claims = {
            "user=": user,
            "user_id in the config": config.get("configurable", {}).get("user_id"),
            "user_id in the context": _user_in_context(),
        }
        thread = thread_of(config)
        return whose(self.memory, claims, thread=thread, how=_HOW, libraries=self._libraries, may_share=self._may_share)


def thread_of(config: RunnableConfig) -> str | None:
    """`session_id` is what `RunnableWithMessageHistory` called it."""
    configurable = config.get("configurable", {})
    key = next((key for key in ("thread_id", "session_id") if configurable.get(key) is not None), None)
    return None if key is None else _checks.name(key, as_name(key, configurable[key]))


def calling_tool(config: RunnableConfig) -> str | None:
    """Which tool call started this run, if one did. Models reuse call ids, so the task that ran it is named too."""
    metadata = config.get("metadata") or {}
    if (call := metadata.get("lc_tool_call_id")) is None:
        return None
    # The innermost task is the run's own step, which changes from one model call to the next.
    tasks = str(metadata.get("langgraph_checkpoint_ns", "")).split("|")
    return "|".join([*(tasks[:-1] or tasks), call])


def _user_in_context() -> object:
    try:
        runtime = get_runtime()
    except (RuntimeError, KeyError):  # The run is not a graph's.
        return None
    context = getattr(runtime, "context", None)
    return context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None)


def _takes_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # A built-in, such as a ContextVar's get, has no signature.
        return False
    return False
