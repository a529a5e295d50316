"""Read whose memory, and which conversation, a LangChain run is about."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from biomem import _checks
from biomem._memory import Memory
from biomem._whose import as_name, whose
from biomem.adapters._shared import User, memory_or_default
from biomem.prompt._errors import SettingsError

_HOW = (
    'Give user="alice", or run with config={"configurable": {"user_id": "alice"}}. '
    'With only a "thread_id" there, memory is private to that thread.'
)


class Owner:
    """An adapter's `memory`, `user` and `libraries`. It keeps nothing of a run, so it serves many users at once."""

    def __init__(self, memory: Memory | None, user: User, libraries: Iterable[str] = ()) -> None:
        self._user = user if user is None or callable(user) else _checks.name("user", as_name("user=", user))
        self._takes_config = callable(user) and _takes_argument(user)
        self._libraries = _checks.names("libraries", libraries)
        self.memory = memory_or_default(memory)
        if isinstance(self._user, str):
            whose(self.memory, {"user=": self._user}, thread=None, how=_HOW)  # A disagreement is known by now.

    def personal(self) -> Self:
        """For adapters that store what is said. In a library, every user would recall it."""
        if (space := self.memory._view.space).kind == "library":
            raise SettingsError(f"memory= is a library. Give the store itself, and libraries=[{space.name!r}].")
        return self

    def view(self, config: RunnableConfig) -> Memory:
        user: Any = self._user
        if callable(user):
            user = user(config) if self._takes_config else user()
        claims = {
            "user=": user,
            "user_id in the config": config.get("configurable", {}).get("user_id"),
            "user_id in the context": _user_in_context(),
        }
        return whose(self.memory, claims, thread=thread_of(config), how=_HOW, libraries=self._libraries)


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
