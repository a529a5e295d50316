"""A cache whose kinds of context live for different times."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from cachetools import LRUCache

from biomem._errors import InputError
from biomem.attention._checks import count, number

Kind: TypeAlias = Literal["persona", "faq", "memory"]
T = TypeVar("T")


class _Entry(NamedTuple):
    value: Any
    version: object
    loaded_at: float


class ContextCache:
    """Keeps personas, FAQs and recall results, each kind for its own time. Thread-safe.

    Times are in seconds, as `clock` gives them, and 0 means always fresh. Beyond `max_size` entries, the least recently
    used goes. `hits` and `misses` count the calls of `get`.

    Raises:
        InputError: a time is negative, or `max_size` is under 1.
    """

    def __init__(
        self,
        *,
        persona_ttl: float = 86400,
        faq_ttl: float = 3600,
        memory_ttl: float = 300,
        max_size: int = 100,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        given = {"persona": persona_ttl, "faq": faq_ttl, "memory": memory_ttl}
        self._ttl = {kind: number(f"{kind}_ttl", ttl) for kind, ttl in given.items()}
        if not callable(clock):
            raise InputError(f"clock is {clock!r}; use a function that returns seconds, such as time.monotonic.")
        self._clock = clock
        self._entries = LRUCache[tuple[str, Hashable], _Entry](count("max_size", max_size, least=1))
        # The newest load of each key that is under way. Only it may store, and an invalidation withdraws that right.
        self._loading: dict[tuple[str, Hashable], object] = {}
        self._lock = threading.Lock()
        self.hits = 0
        self.misses = 0

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, kind: Kind, key: Hashable, load: Callable[[], T], *, version: object = None) -> T:
        """The cached value, or else what `load()` returns. The value is shared, not copied.

        An entry is stale once its time is up, `version` differs, or the clock is before its loading. `load` runs
        outside the lock, so it may use the cache. If it raises, so does `get`, and nothing is kept.
        """
        ttl, entry_key, now, ticket = self._ttl[self._known(kind)], (kind, key), self._clock(), object()
        with self._lock:
            entry = self._entries.get(entry_key)
            if entry is not None and entry.version == version and 0 <= now - entry.loaded_at < ttl:
                self.hits += 1
                cached: T = entry.value
                return cached
            self.misses += 1
            self._entries.pop(entry_key, None)
            self._loading[entry_key] = ticket
        loaded = None
        try:
            value = load()
            loaded = _Entry(value, version, now) if ttl else None
        finally:
            self._finish(entry_key, ticket, loaded)
        return value

    def invalidate(self, kind: Kind, key: Hashable = None) -> None:
        """Drop one entry, or with no key every entry of the kind. A load under way is not kept either."""
        self._known(kind)
        with self._lock:
            for table in (self._entries, self._loading):
                going = [entry_key for entry_key in table if entry_key[0] == kind] if key is None else [(kind, key)]
                for entry_key in going:
                    table.pop(entry_key, None)

    def clear(self) -> None:
        """Drop every entry. The counts stay."""
        with self._lock:
            self._entries.clear()
            self._loading.clear()

    def _finish(self, entry_key: tuple[str, Hashable], ticket: object, entry: _Entry | None) -> None:
        with self._lock:
            if self._loading.get(entry_key) is not ticket:
                return
            del self._loading[entry_key]
            if entry is not None:
                self._entries[entry_key] = entry

    def _known(self, kind: str) -> str:
        if kind not in self._ttl:
            raise InputError(f"The kind {kind!r} is unknown; use 'persona', 'faq' or 'memory'.")
        return kind
