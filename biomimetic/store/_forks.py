"""Keep `os.fork` away from what a child must not inherit: open SQLite connections, held locks and half-made pipes."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

WAIT_SECONDS = 30.0


class Forkable(Protocol):
    def after_fork(self) -> None:
        """Runs in the child, which has none of the parent's other threads."""


_watchers: weakref.WeakSet[Forkable] = weakref.WeakSet()
_condition = threading.Condition()
_depths: dict[int, int] = {}
_forking = False


def watch(watcher: Forkable) -> None:
    """While it lives, call its `after_fork`, and its `before_fork` if it has one."""
    with _condition:
        _watchers.add(watcher)


@contextmanager
def postponed() -> Iterator[None]:
    """A fork on another thread waits for this block to end, for `WAIT_SECONDS` at most."""
    thread = threading.get_ident()
    with _condition:
        while _forking and thread not in _depths:
            _condition.wait()
        _depths[thread] = _depths.get(thread, 0) + 1
    try:
        yield
    finally:
        with _condition:
            if (depth := _depths.pop(thread, 1) - 1) > 0:
                _depths[thread] = depth
            if _forking:
                _condition.notify_all()


def _before() -> None:
    global _forking
    _condition.acquire()
    _condition.wait_for(lambda: not _forking)
    _forking = True
    _condition.wait_for(lambda: _depths.keys() <= {threading.get_ident()}, WAIT_SECONDS)
    for watcher in list(_watchers):
        if prepare := getattr(watcher, "before_fork", None):
            prepare()


def _in_parent() -> None:
    global _forking
    _forking = False
    _condition.notify_all()
    _condition.release()


def _in_child() -> None:
    global _condition, _forking
    _condition, _forking = threading.Condition(), False
    _depths.clear()
    for watcher in list(_watchers):
        watcher.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
