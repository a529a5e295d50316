"""What every adapter needs: the default `Memory`, a missing extra's error, and what `on_error` means."""

from __future__ import annotations

import atexit
import importlib.util
import logging
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from biomem import _checks, _edits
from biomem._engine import Engine, View
from biomem._memory import Memory
from biomem._results import Prompt
from biomem._settings import Settings
from biomem.adapters._threadless import placed
from biomem.compose import _assembly
from biomem.prompt._errors import BudgetError, InputError, LimitError, SettingsError, StoreError

OnError = Literal["raise", "degrade"]
User = str | Callable[..., Any] | None
Messages = Sequence[Mapping[str, Any]]
T = TypeVar("T")

MAX_MISSED = 1000
"""How many conversations of one store wait in the process for an outage to end."""

_log = logging.getLogger("biomem")
_lock = threading.Lock()
_defaults: dict[tuple[Settings, Path], Memory] = {}
_missed: weakref.WeakKeyDictionary[Engine, list[tuple[Any, str | None, Messages]]] = weakref.WeakKeyDictionary()


def require(module: str, extra: str) -> None:
    """Raise an `ImportError` with the install command unless `module` is installed."""
    try:
        found = importlib.util.find_spec(module) is not None
    except (ModuleNotFoundError, ValueError):
        found = False
    if not found:
        raise ImportError(
            f"This part of biomem needs {module}, which isn't installed. "
            f"In biomem's checkout, run: pip install '.[{extra}]'",
            name=module,
        )


def memory_or_default(memory: Memory | None) -> Memory:
    """`memory`, or else the one that the environment and `.env` describe, which the whole process shares."""
    if memory is not None:
        if not isinstance(memory, Memory):
            raise SettingsError(f"memory is a {type(memory).__name__}. Give a biomem.Memory, or leave it out.")
        return memory
    settings = Settings()
    key = (settings, settings.path.expanduser().absolute())
    with _lock:
        if key not in _defaults or _defaults[key]._view.engine.ledger.closed:
            _defaults[key] = Memory(settings=settings)
        return _defaults[key]


@atexit.register
def _close_defaults() -> None:
    while _defaults:
        (_, folder), memory = _defaults.popitem()
        if folder.exists():  # A temporary folder is gone by now, and there is nothing to write to.
            memory.close()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _missed.clear()  # The parent will store them.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def checked_on_error(value: object) -> OnError:
    if value == "raise":
        return "raise"
    if value == "degrade":
        return "degrade"
    raise SettingsError(f"on_error={value!r:.60} won't work. Give 'raise' or 'degrade'.")


class Guard:
    """One call's work on a view, under `on_error`. Each fault that isn't raised is logged, and kept in `faults`.

    A message that can't be stored is such a fault in both modes: it would come back with every later turn.
    A session of None is found from the messages themselves.
    """

    def __init__(self, view: View, on_error: OnError) -> None:
        self._view, self._on_error = view, on_error
        self.faults: list[Exception] = []
        self.degraded = False

    def attempt(self, work: Callable[[], T], fallback: Callable[[], T]) -> T:
        """`work()`, or in an outage `fallback()`. The caller's own mistakes are always raised."""
        try:
            return work()
        except (BudgetError, InputError, LimitError):
            raise
        except Exception as error:  # An embedder, a loader or a database driver may raise anything.
            if self._on_error == "raise":
                raise
            _log.warning("Going on without memory: %s: %s", type(error).__name__, error, exc_info=error)
            self.faults.append(error)
            self.degraded = True
        return fallback()

    def assemble(
        self, messages: Messages, session: str | None, limits: _assembly.Limits, *, advance: bool = True
    ) -> Prompt:
        """The prompt. In an outage it is the recent window, and the messages are stored by a later call."""
        view = self._view

        def work() -> Prompt:
            if advance:
                self._catch_up()
            with placed(view, messages, session) as (known, name):
                return _assembly.assemble(view, known, name, limits, advance=advance, on_unstorable=self._unstorable)

        def window() -> Prompt:
            prompt = _assembly.window_alone(view, messages, session, limits)
            if advance:
                self._miss(messages, session)
            return prompt

        return self.attempt(work, window)

    def store(self, messages: Messages, session: str | None) -> list[str | None]:
        """Store what is new in a conversation. In an outage a later call does, and no message has an id yet."""

        def work() -> list[str | None]:
            self._catch_up()
            return self._store(messages, session)

        def later() -> list[str | None]:
            self._miss(messages, session)
            return [None] * len(messages)

        return self.attempt(work, later)

    def history(self, session: str, load: Callable[[], Messages]) -> Messages:
        """What `load` reads of a session. In an outage, the conversation that waits to be stored there, if any."""

        def work() -> Messages:
            self._catch_up()
            return load()

        def waiting() -> Messages:
            with _lock:
                own = [e[2] for e in _missed.get(self._view.engine, ()) if e[:2] == (self._view.space, session)]
            return own[-1] if own else []

        return self.attempt(work, waiting)

    def _store(self, messages: Messages, session: str | None) -> list[str | None]:
        with placed(self._view, messages, session) as (known, name):
            return _assembly.store(self._view, known, name, self._unstorable)

    def _unstorable(self, error: Exception) -> None:
        _log.warning("A message was sent, but not stored: %s", error)
        self.faults.append(error)

    def _miss(self, messages: Messages, session: str | None) -> None:
        """Keep a conversation for later, with the time of its newest turn."""
        view, now = self._view, self._view.now()
        turn = max((i for i, message in enumerate(messages) if message.get("role") == "user"), default=0)
        dated = [{"at": now, **message} if i >= turn else dict(message) for i, message in enumerate(messages)]
        with _lock:
            waiting = _missed.setdefault(view.engine, [])
            for entry in reversed(waiting):
                if entry[:2] == (view.space, session):
                    if _continues(dated, entry[2]):
                        for new, old in zip(dated, entry[2], strict=False):
                            new.update({"at": old["at"]} if "at" in old else {})
                        waiting.remove(entry)
                    break
            waiting.append((view.space, session, dated))
            dropped = waiting.pop(0) if len(waiting) > MAX_MISSED else None
        if dropped:
            lost = f"Over {MAX_MISSED} conversations await the store. The oldest is stored only if it is sent again."
            _log.error(lost)
            self.faults.append(StoreError(lost))

    def _catch_up(self) -> None:
        """Store what this memory missed, oldest first. Storing one twice does no harm, so no lock is held."""
        view = self._view
        if not (waiting := _missed.get(view.engine)):
            return
        with _lock:
            own = [entry for entry in waiting if entry[0] == view.space]
        for entry in own:
            try:
                ids = self._store(entry[2], entry[1])
                _edits.forget_if_erased(view, entry[1], [(i, m.get("at")) for i, m in zip(ids, entry[2], strict=True)])
            except (InputError, LimitError) as error:
                self._unstorable(error)
            with _lock:
                waiting[:] = [other for other in waiting if other is not entry]


def _continues(messages: Messages, earlier: Messages) -> bool:
    return len(messages) >= len(earlier) and all(
        {**new, "at": None} == {**old, "at": None} for new, old in zip(messages, earlier, strict=False)
    )


def context_budget_of(given: object, memory: Memory) -> int:
    return memory.settings.context_budget if given is None else _checks.whole("budget", given)
