"""Read whose memory, and which conversation, a LangChain run is about."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config

from biomem import _arguments
from biomem._memory import Memory
from biomem.adapters.langchain._graph import Graph
from biomem.adapters.langchain._marks import Marks
from biomem.adapters.langchain._reach import asked_by, in_run
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import User, memory_or_default
from biomem.adapters.shared._reach import Asked, check_reach, checked_libraries, fixed, limited, narrowed, returned
from biomem.adapters.shared._users import Reach, as_name, check_options, resolve_user, signed_in

_HOW = (
    'Give user="alice", or run with config={"configurable": {"user_id": "alice"}}. '
    'With only a "thread_id" there, memory is private to that thread.'
)


class Owner:
    """An adapter's `memory`, `user` and reach. It keeps nothing of a run, so it serves many users at once.

    `heeded` are the parts of its reach that a run may set. With `inherits`, it keeps to the scope, filter and access of
    the `BiomemMiddleware` in whose agent it is called.
    """

    def __init__(
        self,
        memory: Memory | None,
        user: User,
        reach: Reach,
        *,
        may_share: bool = False,
        heeded: Collection[str] = Reach._fields,
        inherits: bool = False,
    ) -> None:
        user = signed_in("user=", user)
        self._user = user if user is None or callable(user) else _arguments.name("user", as_name("user=", user))
        self.memory = memory_or_default(memory)
        self._may_share, self._heeded, self._inherits = may_share, heeded, inherits
        check_options(self.memory, self._user, may_share=may_share)
        self._reach = reach._replace(libraries=checked_libraries(reach.libraries))
        check_reach(self.memory, self._reach)

    def view(self, config: RunnableConfig) -> Memory:
        graph, memory = Graph.of(config), self._whose(config)
        own = returned(self._reach, lambda function: called(function, config))
        asked = [each for each in asked_by(config, graph) if each.option in self._heeded]
        if self._inherits:
            has_scope = Core(memory).scope is not None or self._reach.scope is not None
            own += [each for each in _agents_limits(config) if not (has_scope and each.value == "*")]
        memory = narrowed(memory, self._reach, own, asked)
        if graph and graph.is_resumed and not Marks.of(graph).allows(written_scope(Core(memory))):
            return limited(memory, "access", "read")
        return memory

    def _whose(self, config: RunnableConfig) -> Memory:
        user: Any = self._user
        if callable(user):
            user = signed_in("What user= returned", called(user, config))
        run = in_run(config, "user_id")
        claims = {"user=": user, **run}
        if not Core(self.memory).is_named and all(value is None for value in claims.values()):
            for place, value in run.items():
                signed_in(place, value)
        thread = thread_of(config)
        return resolve_user(
            self.memory, claims, thread=thread, how=_HOW, reach=fixed(self._reach), may_share=self._may_share
        )


def _agents_limits(config: RunnableConfig) -> list[Asked]:
    """Those of the nearest agent that has a `BiomemMiddleware`."""
    config = config if Graph.of(config) else ensure_config()
    graph = Graph.of(config)
    for middleware in graph.middleware() if graph else ():
        if isinstance(owner := getattr(middleware, "_biomem_owner", None), Owner):
            reach = owner._reach._replace(libraries=())
            values = Core(owner.memory).narrowed(fixed(reach))._replace(libraries=None)._asdict()
            limits = [Asked(key, f"The agent's {key}", value) for key, value in values.items() if value is not None]
            return [*limits, *returned(reach, lambda function: called(function, config))]
    return []


def written_scope(core: Core) -> str | None:
    return None if core.scope == "*" else core.scope


def called(function: Callable[..., Any], config: RunnableConfig) -> Any:
    return function(config) if _takes_argument(function) else function()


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


def _takes_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # A built-in, such as a ContextVar's get, has no signature.
        return False
    return False
