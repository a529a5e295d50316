"""Caches that threads may share, and that outlast a fork."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

K = TypeVar("K")
V = TypeVar("V")
_all: weakref.WeakSet[Recently[object, object]] = weakref.WeakSet()


class Recently(Generic[K, V]):
    """The `size` entries that were used last. cachetools' own caches take no lock."""

    def __init__(self, size: int) -> None:
        self._entries, self._lock = LRUCache[K, V](size), threading.RLock()
        _all.add(self)  # type: ignore[arg-type]

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._entries.get(key)

    def pop(self, key: K) -> V | None:
        with self._lock:
            return self._entries.pop(key, None)

    def setdefault(self, key: K, value: V) -> V:
        with self._lock:
            return self._entries.setdefault(key, value)

    def __setitem__(self, key: K, value: V) -> None:
        with self._lock:
            self._entries[key] = value


class cached_property(Generic[V]):  # noqa: N801
    """As functools' own. In Python 3.11 that holds one lock for all instances, which a forked child never gets back."""

    def __init__(self, compute: Callable[[Any], V]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _: type | None = None) -> V:
        if instance is None:
            raise AttributeError(self._compute.__name__)
        value: V = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


def _after_fork() -> None:
    """Another thread may have been in the middle of a change, and would hold its lock for ever."""
    for each in _all:
        each._entries, each._lock = LRUCache(each._entries.maxsize), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
