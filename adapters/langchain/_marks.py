"""Marks on a conversation's own messages, which tell a later run what it can't know by itself.

A thread's messages come back with every later run, maybe in another process. By then nothing else shows that a node
wrote one, or that it was said off the record or in another scope.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from biomem.adapters.langchain._earlier_runs import limits_of, note_at_exit, place, recent_limits, was_off_record
from biomem.adapters.langchain._graph import Graph, before_checkpoints, conversations, given_to
from biomem.adapters.langchain._messages import is_agents
from biomem.text._caches import Recently

KEY = "biomem"
"""In `response_metadata`, which no client sends. Its `scopes` are the only ones in which the message may be stored.

`before` says the same of all that came earlier, for when a summary has taken the place of that.
"""
Scopes = list[str | None] | None
"""None for a message that may be stored anywhere."""
# The checkpoints that are read for an unanswered message. In a longer turn, an adapter has had its chance to mark it.
_STEPS = 25
# A thread that began before biomem was added has many requests that no adapter saw, and reading back to each is slow.
_TRACED_TURNS = 10
_traced = Recently[Hashable, bool](65_536)
"""The requests that need no tracing: an adapter saw their run, or their checkpoints have been read."""
_summarised = Recently[Hashable, list[Scopes]](4096)
"""For each summary, the one limit of the runs that it may stand for. A run that fails saves no mark of that."""


def identity(message: BaseMessage) -> Hashable:
    return message.id or id(message)


def _is_request(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) and not is_agents(message)


def _is_summary(message: BaseMessage) -> bool:
    return bool(message.additional_kwargs.get("lc_source") == "summarization")


def _mark_of(message: BaseMessage) -> dict[str, Any]:
    mark: dict[str, Any] = message.response_metadata.get(KEY, {})
    return mark


def _limits(messages: Iterable[BaseMessage]) -> list[Scopes]:
    """Where each may be stored. One with no mark goes with the message before it, unless it starts a turn."""
    limits: list[Scopes] = [None]
    for message in messages:
        limits.append(_mark_of(message).get("scopes", None if _is_request(message) else limits[-1]))
    return limits[1:]


def _common(one: Scopes, other: Scopes) -> Scopes:
    return other if one is None else [scope for scope in one if other is None or scope in other]


def _turn(messages: Sequence[BaseMessage]) -> int:
    """Where the user's newest message is."""
    return next((i for i in reversed(range(len(messages))) if _is_request(messages[i])), 0)


def withheld(
    messages: Sequence[BaseMessage],
    scope: str | None,
    state: Iterable[Sequence[BaseMessage]],
    has_hidden: Callable[[], bool],
) -> list[bool]:
    """Which of a prompt's messages must not be stored in `scope`. They may be copies of those in `state`."""

    def barred(listed: Sequence[BaseMessage]) -> list[bool]:
        if not any(KEY in message.response_metadata for message in listed):
            return [False] * len(listed)
        return [limit is not None and scope not in limit for limit in _limits(listed)]

    lists, turn = [messages, *state], _turn(messages)
    # A template or a node may have copied a message's text or id without its mark.
    kept_out = [m for listed in lists for m, is_barred in zip(listed, barred(listed), strict=True) if is_barred]
    texts, ids = {message.text for message in kept_out}, {message.id for message in kept_out} - {None}
    is_mixed = bool(texts) or any(scope not in _mark_of(message).get("before", [scope]) for message in messages)
    return [
        is_barred
        or (bool(texts) and i < turn and (message.id in ids or (bool(message.text) and message.text in texts)))
        or (_is_summary(message) and (is_mixed or has_hidden()))
        for i, (message, is_barred) in enumerate(zip(messages, barred(messages), strict=True))
    ]


@dataclass
class _State:
    """A running graph's lists of messages."""

    loop: Any
    settled: set[Hashable] = field(default_factory=set)
    """The messages that were there before this run's nodes wrote any."""
    unsaved: set[str] = field(default_factory=set)
    resumed: dict[str, tuple[Hashable, list[str | None]]] = field(default_factory=dict)
    """For each list, the request whose turn this run goes on with, and where that turn may be stored."""


def _unsaved(state: _State) -> dict[str, Scopes]:
    return {
        place(key, i, message): _mark_of(message)["scopes"]
        for key, messages in conversations(state.loop)
        for i, message in enumerate(messages)
        if key in state.unsaved and _is_request(message) and "scopes" in _mark_of(message)
    }


class Marks:
    """Marks what one run adds. All the adapters in a graph's run share one."""

    def __init__(self, graph: Graph | None) -> None:
        self._graph = graph
        self._scopes: set[str | None] | None = None
        """Those in which an adapter stores this run. None until one has joined."""
        self._earlier: dict[Hashable, bool] = {}
        self._before: Scopes = None
        self._states: list[_State] = []
        self._restored: dict[Hashable, list[str | None]] = {}
        """The limits of requests whose own run saved no mark."""

    @classmethod
    def of(cls, graph: Graph | None, *, is_agent: bool = False) -> Marks:
        """`is_agent` says that the caller is a middleware, whose own graph's input may have been reworded."""
        if graph is None:
            return cls(None)
        with graph.shared["lock"]:
            marks: Marks = graph.shared.setdefault("marks", cls(graph))
            for loop in reversed(graph.loops):
                if all(state.loop is not loop for state in marks._states):
                    is_outermost = loop is graph.loops[-1]
                    marks._watch(graph, loop, is_trusted=not is_outermost or (is_agent and len(graph.loops) == 1))
        return marks

    def allows(self, scope: str | None) -> bool:
        """False while a run finishes an interrupted turn that began off the record, or in another scope."""
        return not any(
            scope not in limit and request == identity(messages[_turn(messages)])
            for state in self._states
            for key, (request, limit) in state.resumed.items()
            if (messages := dict(conversations(state.loop)).get(key))
        )

    def trace(self, thread: str, unstored: Callable[[list[BaseMessage]], list[BaseMessage]]) -> None:
        """Find the limits of earlier requests that no adapter has seen, as when a guardrail's node answered them."""
        outer: set[Hashable] = set()
        for loop in (state.loop for state in self._states if state.loop.checkpointer):
            for key, messages in conversations(loop):
                named = {
                    (id(loop.checkpointer), thread, place(key, i, m), hash(str(m.content))): m
                    for i, m in enumerate(messages)
                    if isinstance(m, HumanMessage) and identity(m) not in outer
                }
                for name in (name for name, m in named.items() if _is_summary(m)):
                    if (limits := _summarised.get(name)) is None:
                        limits = _summarised[name] = [reduce(_common, recent_limits(loop), None)]
                    self._before = _common(self._before, limits[0])
                new = {n: m for n, m in named.items() if _is_request(m) and not _mark_of(m) and not _traced.get(n)}
                earlier: list[BaseMessage] = [m for m in new.values() if self._earlier.get(identity(m))]
                if len(unseen := earlier and unstored(earlier)) > _TRACED_TURNS and not was_off_record(loop):
                    unseen = unseen[-_TRACED_TURNS:]
                wanted = set(map(identity, unseen))
                found = limits_of(loop, key, {name[2] for name, m in new.items() if identity(m) in wanted})
                for name, message in new.items():
                    if (limit := found.get(name[2])) is None:
                        _traced[name] = True
                    else:
                        self._restored[identity(message)], self._before = limit, _common(self._before, limit)
                outer.update(map(identity, messages))

    def join(self, scopes: Iterable[str | None], messages: Sequence[BaseMessage]) -> None:
        """An adapter is about to send `messages`, and stores this run in `scopes`."""
        with self._graph.shared["lock"] if self._graph else nullcontext():
            self._scopes = {*(self._scopes or ()), *scopes}
            for state in self._states:
                self._mark(state)
            if not self._graph:
                self._sort(messages, _turn(messages))
            self.add(messages[_turn(messages) :])

    def add(self, messages: Iterable[BaseMessage]) -> bool:
        """Mark those that are this run's. Returns whether a request's mark changed. An ordinary run leaves none."""
        if self._scopes is None:
            return False
        mark: dict[str, Any] = {} if self._before is None else {"before": self._before}
        mark |= {} if self._scopes == {None} else {"scopes": sorted(self._scopes, key=str)}
        changed = False
        for message in messages:
            is_own = not isinstance(message, SystemMessage) and not self._earlier.setdefault(identity(message), False)
            if is_own and _mark_of(message) != mark:
                rest = {key: value for key, value in message.response_metadata.items() if key != KEY}
                message.response_metadata = rest | ({KEY: mark} if mark else {})
                changed = changed or _is_request(message)
        return changed

    def _sort(self, messages: Sequence[BaseMessage], start: int, *, is_resumed: bool = False) -> None:
        """This run's messages are from `start` on. One that has a mark keeps it, unless it is being asked anew."""
        for i, message in enumerate(messages):
            is_asked = i == len(messages) - 1 and _is_request(message) and not is_resumed
            mark = {} if is_asked else _mark_of(message)
            if self._earlier.setdefault(identity(message), i < start or bool(mark)):
                self._before = _common(self._before, _common(mark.get("scopes"), mark.get("before")))

    def _watch(self, graph: Graph, loop: Any, *, is_trusted: bool) -> None:
        state = _State(loop)
        for key, messages in conversations(loop):
            newest = reversed(range(0 if is_trusted else len(messages)))
            heard = next((i for i in newest if _is_request(messages[i]) and graph.is_users(messages[i])), None)
            state.settled.update(map(identity, messages[:heard]))
            self._sign(state, key, messages)
            given = given_to(loop, key)
            start, goes_on = max(_turn(messages) - len(given[1:]), 0), graph.is_resumed or not given
            self._recover(loop, key, messages, start, is_resumed=goes_on)
            self._restore(state, key, messages)
            limit = _limits(messages)[-1] if graph.is_resumed else None
            if limit is not None and self._earlier.get(identity(messages[-1]), True):
                state.resumed[key] = identity(messages[_turn(messages)]), limit
            self._sort(messages, start, is_resumed=goes_on)
        self._states.append(state)
        before_checkpoints(loop, partial(self._mark, state), state.unsaved)
        note_at_exit(loop, partial(_unsaved, state))

    def _recover(self, loop: Any, key: str, messages: Sequence[BaseMessage], start: int, *, is_resumed: bool) -> None:
        """A run that failed, or stopped before any adapter, saved no mark. Find the limits of what it was given."""
        end = min(start + is_resumed, len(messages))
        waiting = takewhile(lambda i: _is_request(messages[i]), reversed(range(end)))
        unmarked = {
            place(key, i, message): message
            for i in waiting
            if not _mark_of(message := messages[i]) and message.name not in loop.nodes
            if identity(message) not in self._earlier
        }
        if not unmarked:
            return
        found = limits_of(loop, key, set(unmarked), _STEPS * len(unmarked))
        # With no sign of its own, it may go where all the thread's other turns may, which is mostly anywhere.
        marked = (_mark_of(message).get(part) for message in messages for part in ("scopes", "before"))
        usual = None if is_resumed else reduce(_common, marked, None)
        for name, message in unmarked.items():
            if (limit := found.get(name, usual)) is not None:
                self._restored[identity(message)] = limit

    def _restore(self, state: _State, key: str, messages: Sequence[BaseMessage]) -> None:
        """A subgraph has its own copy of a message, which later takes the place of its parent's."""
        for message in messages if self._restored else ():
            if identity(message) in self._restored and not _mark_of(message):
                mark = {"scopes": self._restored[identity(message)]}
                message.response_metadata = {**message.response_metadata, KEY: mark}
                state.unsaved.add(key)

    def _sign(self, state: _State, key: str, messages: Sequence[BaseMessage]) -> None:
        """Say which user messages a node or a tool wrote."""
        for message in messages:
            is_open = identity(message) not in state.settled and "origin" not in message.additional_kwargs
            if is_open and _is_request(message) and self._graph and not self._graph.is_users(message):
                message.additional_kwargs = {**message.additional_kwargs, "origin": "agent"}
                state.unsaved.add(key)

    def _mark(self, state: _State) -> None:
        for key, messages in conversations(state.loop):
            self._sign(state, key, messages)
            self._restore(state, key, messages)
            if self.add(messages):
                state.unsaved.add(key)
