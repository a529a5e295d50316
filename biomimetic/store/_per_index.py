"""State that other modules work out from an index, and keep for as long as it is loaded."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from biomem.store._index import MemoryIndex

T = TypeVar("T")


class PerIndex(Generic[T]):
    """A module's own state for each index, made anew when that reloads. It must not keep the index alive."""

    def __init__(self, make: Callable[[MemoryIndex], T]) -> None:
        self._make = make
        self._states: weakref.WeakKeyDictionary[MemoryIndex, tuple[object, T]] = weakref.WeakKeyDictionary()

    def of(self, index: MemoryIndex, *, until_erasure: bool = False) -> T:
        """Hold the index's lock. With `until_erasure` it is also made anew once any record stops being recallable."""
        stamp, known = index.erasures if until_erasure else index.loads, self._states.get(index)
        if known is None or known[0] != stamp:
            known = self._states[index] = stamp, self._make(index)
        return known[1]


class IndexState:
    """A base for `PerIndex` states that go on using their index."""

    def __init__(self, index: MemoryIndex) -> None:
        self._reference = weakref.ref(index)

    @property
    def _index(self) -> MemoryIndex:
        index = self._reference()
        assert index is not None
        return index
