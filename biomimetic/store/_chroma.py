"""Chroma, fed from the ledger in batches. It holds vectors under numbers, and no text."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from biomem.store._arrays import Array, ranges
from biomem.store._ledger import Ledger
from biomem.store._shelf import Shelf

BATCH = 256
_MAX_BATCH = 5000


class ChromaIndex:
    """A collection for each memory that has a batch of vectors. Only one process at a time opens the folder."""

    def __init__(self, folder: Path, ledger: Ledger, search: str) -> None:
        self._folder, self._search = folder / "chroma", search
        self._holder = FileLock(folder / "chroma.lock", thread_local=False)
        self._lock = threading.Lock()
        self._client: Any = None
        self._collections: dict[int, Any] = {}
        self._fed: dict[int, int] = {}

    def _collection(self, shelf: Shelf) -> Any:
        with self._lock:
            if self._client is None:
                try:
                    self._holder.acquire(timeout=0)
                except Timeout:
                    return None
                import chromadb

                self._client = chromadb.PersistentClient(self._folder, chromadb.Settings(anonymized_telemetry=False))
            if shelf.number not in self._collections:
                collection = self._client.get_or_create_collection(
                    f"space-{shelf.number}", embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
                )
                self._collections[shelf.number] = collection
                self._fed[shelf.number] = (collection.metadata or {}).get("revision", 0)
            return self._collections[shelf.number]

    def feed(self, shelf: Shelf, least: int = BATCH) -> None:
        """Pass on what the shelf has gained and lost, once that is a batch."""
        if self._search == "scan" or not shelf.vectors.dimensions or len(shelf.vectors) < least:
            return
        if (collection := self._collection(shelf)) is None:
            return
        rows = np.flatnonzero(shelf["written"] > self._fed[shelf.number])
        if np.maximum(shelf["pieces"][rows], 1).sum() < least:
            return
        for start in range(0, len(rows) if self._fed[shelf.number] else 0, _MAX_BATCH):
            collection.delete(where={"seq": {"$in": shelf["seq"][rows[start : start + _MAX_BATCH]].tolist()}})
        rows = rows[shelf["state"][rows] <= 2]
        pieces = ranges(shelf["first_piece"][rows], shelf["pieces"][rows])
        for start in range(0, len(pieces), _MAX_BATCH):
            batch = pieces[start : start + _MAX_BATCH]
            owners = shelf.piece_row.values[batch]
            seqs, numbers = shelf["seq"][owners].tolist(), (batch - shelf["first_piece"][owners]).tolist()
            ids = [f"{seq}:{number}" for seq, number in zip(seqs, numbers, strict=True)]
            collection.upsert(ids, shelf.vectors.take(batch), [{"seq": seq} for seq in seqs])
        collection.modify(metadata={"revision": shelf.revision})
        self._fed[shelf.number] = shelf.revision

    def search(self, shelf: Shelf, vector: Array, allowed: Array, count: int) -> Array | None:
        """Rows near the vector, with those not yet fed. None where a scan must do, or does better."""
        if self._search == "scan" or (self._search == "auto" and shelf.vectors.small):
            return None
        if 2 * np.count_nonzero(allowed) < np.count_nonzero(shelf["live"]) or not (found := self._collection(shelf)):
            return None
        self.feed(shelf, BATCH if self._fed[shelf.number] else 1)
        seqs = (int(name.partition(":")[0]) for name in found.query([vector], n_results=count, include=[])["ids"][0])
        rows = np.array([shelf.by_seq[seq] for seq in seqs if seq in shelf.by_seq], np.int64)
        rows = np.concatenate((rows, np.flatnonzero(shelf["written"] > self._fed[shelf.number])))
        nearest: Array = rows[allowed[rows]]
        return nearest

    def close(self, shelves: Sequence[Shelf]) -> None:
        if self._client is None:
            return
        for shelf in shelves:
            if shelf.number in self._collections:
                with shelf.lock:
                    self.feed(shelf, 1)
        self._client.close()
        self._client = None
        self._holder.release()
