"""What biomem asks of Chroma, whether it is embedded or a server."""

from __future__ import annotations

import logging
from typing import Protocol

from biomem.store._arrays import Array

log = logging.getLogger("biomem")
Labels = dict[str, int]


class ChromaError(Exception):
    """Chroma failed. Recall goes on without it."""


class BusyError(Exception):
    """Another process holds Chroma, or is feeding it."""


class Collections(Protocol):
    """Collections are named, and a vector's id is its record's `seq`, a colon, and the number of its piece."""

    def listing(self) -> dict[str, Labels]: ...

    def create(self, name: str, labels: Labels) -> None: ...

    def drop(self, name: str) -> None: ...

    def put(self, name: str, replaced: list[int], ids: list[str], owners: list[int], vectors: Array) -> None:
        """Remove the vectors of the `replaced` records, then add these."""

    def label(self, name: str, labels: Labels) -> None: ...

    def count(self, name: str) -> int: ...

    def ids(self, name: str, offset: int, limit: int) -> list[str]: ...

    def nearest(self, name: str, vector: Array, count: int, *, wait: bool) -> list[str]:
        """Raises `BusyError` rather than queue behind other work, unless `wait` is set."""

    def rest(self) -> None:
        """Nothing more is coming for now."""

    def close(self, *, failed: bool = False) -> None: ...
