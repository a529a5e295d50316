"""The options that every adapter takes, and the error for a missing extra."""

from __future__ import annotations

import atexit
import importlib.util
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from biomem import _arguments
from biomem._errors import SettingsError
from biomem._memory import Memory
from biomem._settings import Settings
from biomem.adapters.shared._core import Core

OnError = Literal["raise", "degrade"]
User = str | Callable[..., Any] | None
_lock = threading.Lock()
_defaults: dict[tuple[Settings, Path], Memory] = {}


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
        if key not in _defaults or not Core(_defaults[key]).is_open:
            _defaults[key] = Memory(settings=settings)
        return _defaults[key]


@atexit.register
def _close_defaults() -> None:
    while _defaults:
        (_, folder), memory = _defaults.popitem()
        if folder.exists():  # A temporary folder is gone by now, and there is nothing to write to.
            memory.close()


def checked_on_error(value: object) -> OnError:
    if value == "raise":
        return "raise"
    if value == "degrade":
        return "degrade"
    raise SettingsError(f"on_error={value!r:.60} won't work. Give 'raise' or 'degrade'.")


def context_budget_of(given: object, memory: Memory) -> int:
    return memory.settings.context_budget if given is None else _arguments.whole("budget", given)


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
