"""Read whose memory, and which conversation, a LangChain run is about."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from biomem import _arguments
from biomem._memory import Memory
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import User, memory_or_default
from biomem.adapters.shared._users import LEFT_OUT, Reach, as_name, check_options, resolve_user, signed_in

_HOW = (
    'Give user="alice", or run with config={"configurable": {"user_id": "alice"}}. '
    'With only a "thread_id" there, memory is private to that thread.'
)


class Owner:
    """An adapter's `memory`, `user` and `libraries`. It keeps nothing of a run, so it serves many users at once."""

    def __init__(
        self, memory: Memory | None, user: User, libraries: Iterable[str] = (), *, may_share: bool = False
    ) -> None:
        user = signed_in("user=", user)
        self._user = user if user is None or callable(user) else _arguments.name("user", as_name("user=", user))
        self._takes_config = callable(user) and _takes_argument(user)
        self._libraries = _arguments.names("libraries", libraries)
        self.memory = memory_or_default(memory)
        self._may_share = may_share
        check_options(self.memory, self._user, may_share=may_share)

    def view(self, config: RunnableConfig) -> Memory:
        user: Any = self._user
        if callable(user):
            user = signed_in("What user= returned", user(config) if self._takes_config else user())
        run = {
            "user_id in the config": config.get("configurable", {}).get("user_id", LEFT_OUT),
            "user_id in the context": _user_in_context(),
        }
        claims = {"user=": user, **{place: value for place, value in run.items() if value is not LEFT_OUT}}
        if not Core(self.memory).is_named and all(value is None for value in claims.values()):
            for place, value in run.items():
                signed_in(place, value)
        thread = thread_of(config)
        return resolve_user(
            self.memory,
            claims,
            thread=thread,
            how=_HOW,
            reach=Reach(libraries=self._libraries),
            may_share=self._may_share,
        )


def thread_of(config: RunnableConfig) -> str | None:
    """`session_id` is what `RunnableWithMessageHistory` called it."""
    configurable = config.get("configurable", {})
    key = next((key for key in ("thread_id", "session_id") if configurable.get(key) is not None), None)
    return None if key is None else _arguments.name(key, as_name(key, configurable[key]))


def tool_call_of(config: RunnableConfig) -> str | None:
    """The id of the tool call that started this run, if one did."""
    return (config.get("metadata") or {}).get("lc_tool_call_id")


def tasks_of(config: RunnableConfig) -> list[str]:
    """The graph tasks that this run is in, outermost first, each as its node's name, a colon and an id."""
    return str((config.get("metadata") or {}).get("langgraph_checkpoint_ns", "")).split("|")


def _user_in_context() -> object:
    try:
        runtime = get_runtime()
    except (RuntimeError, KeyError):  # The run is not a graph's.
        return LEFT_OUT
    context = getattr(runtime, "context", None)
    return context.get("user_id", LEFT_OUT) if isinstance(context, Mapping) else getattr(context, "user_id", LEFT_OUT)


def _takes_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # A built-in, such as a ContextVar's get, has no signature.
        return False
    return False
