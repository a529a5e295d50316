"""Read whose memory, and which conversation, a LangChain run is about."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from typing import Any

from langchain_core.runnables import RunnableConfig

from biomem import _arguments
from biomem._errors import InputError
from biomem._memory import Memory
from biomem.adapters.langchain._graph import Graph
from biomem.adapters.langchain._marks import Marks
from biomem.adapters.langchain._reach import asked_by, checked, in_run
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import User, memory_or_default
from biomem.adapters.shared._users import Reach, as_name, check_options, resolve_user, signed_in

_HOW = (
    'Give user="alice", or run with config={"configurable": {"user_id": "alice"}}. '
    'With only a "thread_id" there, memory is private to that thread.'
)


class Owner:
    """An adapter's `memory`, `user` and reach. It keeps nothing of a run, so it serves many users at once.

    `heeded` are the parts of its reach that a run may set.
    """

    def __init__(
        self,
        memory: Memory | None,
        user: User,
        reach: Reach,
        *,
        may_share: bool = False,
        heeded: Collection[str] = Reach._fields,
    ) -> None:
        user = signed_in("user=", user)
        self._user = user if user is None or callable(user) else _arguments.name("user", as_name("user=", user))
        self.memory = memory_or_default(memory)
        self._may_share, self._heeded = may_share, heeded
        check_options(self.memory, self._user, may_share=may_share)
        self._functions = {key: value for key, value in reach._asdict().items() if callable(value)}
        fixed = Reach(**{key: value for key, value in reach._asdict().items() if not callable(value)})
        self._fixed = fixed._replace(libraries=_arguments.names("libraries", fixed.libraries))
        self._has_libraries = reach.libraries != () or bool(Core(self.memory).libraries)
        # A wrong value is refused now, and not at the first run.
        Core(self.memory).other("thread", "check", Core(self.memory).narrowed(self._fixed))

    def view(self, config: RunnableConfig) -> Memory:
        graph = Graph.of(config)
        core = Core(self._whose(config))
        own = [(key, f"What {key}= returned", called(function, config)) for key, function in self._functions.items()]
        for key, _, value in checked(own, core.scope):
            core = _narrowed(core, key, value)
        has_libraries = self._has_libraries
        asked = [each for each in asked_by(config, graph) if each[0] in self._heeded]
        for key, place, value in checked(asked, core.scope):
            if key == "libraries":
                core, has_libraries = _choosing(core, place, value, among_own=has_libraries), True
            else:
                core = _narrowed(core, key, value)
        if graph and graph.is_resumed and not Marks.of(graph).allows(written_scope(core)):
            core = _narrowed(core, "access", "read")
        return core.memory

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
        return resolve_user(self.memory, claims, thread=thread, how=_HOW, reach=self._fixed, may_share=self._may_share)


def _choosing(core: Core, place: str, libraries: Any, *, among_own: bool) -> Core:
    names = _arguments.names("libraries", libraries)
    if among_own and (others := [name for name in names if name not in core.libraries]):
        raise InputError(
            f"{place} has {others[0]!r}, but this call may read only {core.libraries}. "
            "A run can choose among an adapter's libraries, or name its own if the adapter has none."
        )
    return Core(core.other(core.kind, core.name, core.reach._replace(libraries=names)))


def _narrowed(core: Core, key: str, value: Any) -> Core:
    return Core(resolve_user(core.memory, {}, thread=None, how="", reach=Reach(**{key: value}), may_share=True))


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
