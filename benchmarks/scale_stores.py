"""Stores of any size for the scale benchmarks, and plain Chroma collections of the same messages."""

from __future__ import annotations

import itertools
import random
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpora import Conversation
from biomem import Memory, Settings
from biomem.reading._forgetting import _could_ask
from biomem.store import _onnx

START = datetime(2020, 1, 1, tzinfo=UTC)
SESSION_MESSAGES = 50
CHUNK = 5000
ASKED_AT = datetime(2026, 1, 1, tzinfo=UTC)


class Workload:
    """Endless distinct messages, each two of a data set's sentences.

    To load many, both systems are given the sum of the sentences' real vectors. Whatever is timed is really embedded.
    """

    def __init__(self, conversations: list[Conversation], embedder: str, root: Path) -> None:
        self.conversations, self.embedder, self.root = conversations, embedder, root
        said = (s for c in conversations for m in c.messages for s in re.split(r"(?<=[.!?])\s+", m.text))
        self._sentences = sorted({" ".join(sentence.split()) for sentence in said if 20 <= len(sentence) <= 300})
        self.questions = list(dict.fromkeys(q.text for c in conversations for q in c.questions))
        self._precomputed: dict[str, np.ndarray] = {}

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        vectors = _onnx.load(self.embedder, offline=False)(texts)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    @cached_property
    def _vectors(self) -> np.ndarray:
        saved = self.root / f"sentences-{len(self._sentences)}.npy"
        if not saved.exists():
            np.save(saved, self.embed(self._sentences))
        return np.load(saved)

    def _pair(self, number: int) -> list[int]:
        """Not a sentence that could be a request to forget. Said hundreds of times, it would hide part of the store."""
        chance = random.Random(number)
        pairs = (chance.sample(range(len(self._sentences)), 2) for _ in itertools.count())
        return next(pair for pair in pairs if not any(_could_ask(self._sentences[i]) for i in pair))

    def message(self, number: int) -> dict[str, Any]:
        session, turn = divmod(number, SESSION_MESSAGES)
        return {
            "role": ("user", "assistant")[number % 2],
            "content": " ".join(self._sentences[i] for i in self._pair(number)),
            "session": f"day {session}",
            "at": START + timedelta(days=session % 2100, minutes=turn),
        }

    def precomputed(self, numbers: range) -> list[dict[str, Any]]:
        """Messages whose vectors `quick` then knows."""
        messages = [self.message(number) for number in numbers]
        sums = self._vectors[[self._pair(number) for number in numbers]].sum(axis=1)
        self._precomputed = {message["content"]: vector for message, vector in zip(messages, sums, strict=True)}
        return messages

    def quick(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([self._precomputed[t] if t in self._precomputed else self.embed([t])[0] for t in texts])

    def open(self, folder: Path, embedder: Any = None, **settings: Any) -> Memory:
        chosen = Settings(**{"context_cache_enabled": False, **settings})
        return Memory(folder, embedder=embedder or self.embedder, clock=lambda: ASKED_AT, settings=chosen)

    def store(self, size: int, others: int = 0) -> Path:
        """A folder whose default user has `size` messages, beside `others` users who have 30 each."""
        folder = self.root / f"biomem-{size}-{others}"
        if not (done := folder / "done").exists():
            print(f"Loading {folder.name}", file=sys.stderr)
            with self.open(folder, self.quick) as memory:
                for start in range(memory.count(), size, CHUNK):
                    memory.add_messages(self.precomputed(range(start, min(start + CHUNK, size))))
                for user in range(max(len(memory.users()) - 1, 0), others):
                    first = size + 30 * user
                    memory.for_user(f"user {user}").add_messages(self.precomputed(range(first, first + 30)))
                memory.admin.check()  # Waits for Chroma.
            done.touch()
        return folder

    def chroma_store(self, size: int) -> Path:
        folder = self.root / f"chroma-{size}"
        with plain_chroma(folder) as collection:
            for start in range(collection.count(), size, CHUNK):
                print(f"Loading {folder.name} from {start}", file=sys.stderr)
                numbers = range(start, min(start + CHUNK, size))
                messages = self.precomputed(numbers)
                add_to_chroma(collection, numbers, messages, self.quick([m["content"] for m in messages]))
        return folder


@contextmanager
def plain_chroma(folder: Path) -> Iterator[Any]:
    import chromadb

    with chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False)) as client:
        yield client.get_or_create_collection("messages", embedding_function=None, metadata={"hnsw:space": "cosine"})


def add_to_chroma(collection: Any, ids: Sequence[object], messages: list[dict[str, Any]], vectors: np.ndarray) -> None:
    """With what a memory needs to show a message: its text, speaker, session and time."""
    labels = [{"role": m["role"], "session": m["session"], "at": m["at"].timestamp()} for m in messages]
    collection.add([str(i) for i in ids], vectors, labels, [message["content"] for message in messages])
