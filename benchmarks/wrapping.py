"""How long does a retriever over the application's own Chroma collection take, beside that collection's query?"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import chromadb
import numpy as np

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import load
from benchmarks.systems import chunked, embed
from biomem import Memory
from biomem.adapters.langchain import BiomemRetriever

CANDIDATES, _BATCH, _NOISE = 20, 5000, 0.02


def _fill(collection: Any, texts: list[str], vectors: np.ndarray, size: int) -> None:
    """Chunks are repeated to reach the size, each copy with a number and a vector of its own."""
    random = np.random.default_rng(0)
    for start in range(collection.count(), size, _BATCH):
        numbers = np.arange(start, min(start + _BATCH, size))
        moved = vectors[numbers % len(texts)] + random.normal(0, _NOISE, (len(numbers), vectors.shape[1]))
        documents = [f"{texts[n % len(texts)]} ({n})" for n in numbers]
        collection.add(list(map(str, numbers)), moved.astype(np.float32), documents=documents)


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(collection: Any, questions: list[str], embedder: str) -> list[float]:
    """Median milliseconds of the collection's query, the retriever on unseen chunks, and the same question again."""
    times = []
    with Memory("memory") as memory:
        retriever = BiomemRetriever(
            memory=memory, collection=collection, embedder=lambda texts: [embed(texts[0], embedder)], budget=1000
        )
        for question in questions:
            vars(memory._view.engine).pop("analyses", None)
            own = _seconds(lambda q=question: collection.query([embed(q, embedder)], n_results=CANDIDATES))
            times.append([own, *(_seconds(lambda q=question: retriever.invoke(q)) for _ in range(2))])
    return [1000 * statistics.median(column) for column in zip(*times, strict=True)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("wrapping", __doc__)
    parser.add_argument("--sizes", nargs="+", type=positive, default=[1000, 100_000], help="in chunks")
    args, rows = parser.parse_args(argv), []
    with running(args) as stores:
        conversations = load(args.data)[: args.limit]
        texts = [message.text for each in conversations for message in chunked(each).messages]
        questions = [question.text for each in conversations for question in each.questions][:100]
        vectors = np.stack([embed(text, args.embedder) for text in texts])
        for size in args.sizes:
            folder = stores.root / f"wrapping-{size}"
            with closing(chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))) as client:
                collection = client.get_or_create_collection("chunks", embedding_function=None)
                _fill(collection, texts, vectors, size)
                own, *ours = measure(collection, questions, args.embedder)
            rows.append([size, f"{own:.1f}", *(f"{each:.1f} ({each / own:.1f} times)" for each in ours)])
    print(table(["Chunks", "Its own query, ms", "Unseen candidates", "Seen candidates"], rows))


if __name__ == "__main__":
    main()
