"""One very large memory on PostgreSQL and a Chroma server: its speed, and what the approximate searches miss.

BIOMEM_DATABASE_URL and BIOMEM_CHROMA_URL name the servers, which must be for this alone. A run that was stopped goes on
loading where it was. To load quickly, vectors are precomputed, and messages are read by their words alone.
"""

from __future__ import annotations

import functools
import multiprocessing
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import numpy as np

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import load
from benchmarks.scale import resident_megabytes, settled
from benchmarks.scale_stores import CHUNK, Workload
from benchmarks.scale_timing import BUDGET, in_turns
from biomem import Memory, Settings
from biomem.reading import _features, _message
from biomem.recall._nearness import Nearness
from biomem.store._arrays import best
from biomem.store._index import MemoryIndex

NEAREST = 10


def _each_sentence_once() -> AbstractContextManager[Any]:
    """The messages are pairs of a few thousand sentences, and reading those anew would take most of the loading."""
    remembered = functools.lru_cache(100_000)
    one, claims = remembered(lambda text: _features.seen([text], None)[0]), {}
    find_claims = _message.find_claims

    def found(unit: int, sentence: _features.Seen, chances: Any) -> Any:
        if (key := (unit, sentence, *chances.values())) not in claims:
            claims[key] = find_claims(unit, sentence, chances)
        return claims[key]

    return mock.patch.multiple(
        _message, seen=lambda texts, _: list(map(one, texts)), classify=remembered(_message.classify), find_claims=found
    )


def _found(memory: Memory, index: MemoryIndex, vectors: np.ndarray) -> Iterator[tuple[str, str]]:
    """For each approximate search, how many of an exact scan's nearest pieces it scores."""
    blocks = (slice(start, start + CHUNK) for start in range(0, len(index.vectors), CHUNK))
    exact = np.concatenate([vectors @ index.vectors.take(block).T for block in blocks], axis=1)
    for chroma in (memory._view.engine.chroma, None):
        searches = (Nearness(index, vector, index.rows.live, 0, chroma) for vector in vectors)
        found = [
            (near.path, (near.pieces[best(own, NEAREST)] != 0).mean())
            for near, own in zip(searches, exact, strict=True)
        ]
        paths, shares = zip(*found, strict=True)
        yield f"Of the exact {NEAREST} nearest, found by {' and '.join(set(paths))}", f"{100 * np.mean(shares):.1f}%"


def _measured(work: Workload, settings: dict[str, Any], repeats: int) -> list[tuple[str, str]]:
    start, questions = time.perf_counter(), work.questions[:: max(len(work.questions) // repeats, 1)][:repeats]
    with work.open(work.root, **settings) as memory:
        memory.context(questions[0], budget=BUDGET)
        rows = [("A new process's first answer", f"{time.perf_counter() - start:.1f} s")]
        path = settled(memory)
        [times] = in_turns(questions, lambda question: memory.context(question, budget=BUDGET), warm_up=1)
        rows.append((f"`context` ({path}), p50 / p95", "{:.0f} / {:.0f} ms".format(*np.percentile(times, [50, 95]))))
        rows.append(("Resident, without the servers", f"{resident_megabytes():,.0f} MB"))
        return rows + memory._view.read(lambda index: list(_found(memory, index, work.embed(questions))))


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("scale_paths", __doc__)
    parser.add_argument("--messages", type=positive, default=1_000_000)
    parser.add_argument("--repeats", type=positive, default=100)
    args, outside = parser.parse_args(argv), Settings()
    if not (outside.database_url and outside.chroma_url):
        parser.error("set BIOMEM_DATABASE_URL and BIOMEM_CHROMA_URL")
    settings = {name: getattr(outside, name) for name in ("database_url", "chroma_url", "chroma_token")}
    settings |= {"reader": "words", "cache_megabytes": 8192}
    with running(args) as stores:
        conversations = load(args.data)[: args.limit]
        work = Workload(conversations, args.embedder, stores.folder(f"scale-{len(conversations)}", conversations[0]))
        with work.open(work.root, work.quick, **settings) as memory, _each_sentence_once():
            for start in range(memory.count(), args.messages, CHUNK):
                print(f"Loading from {start:,}", file=sys.stderr)
                memory.add_messages(work.precomputed(range(start, min(start + CHUNK, args.messages))))
            memory._view.engine.chroma.catch_up()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows = pool.submit(
                _measured, Workload(conversations, args.embedder, work.root), settings, args.repeats
            ).result()
    print(table([f"With {args.messages:,} messages", "Result"], rows))


if __name__ == "__main__":
    main()
