"""How long does an uncached `context()` take, beside plain Chroma? Both times include embedding the question."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from benchmarks._command import Stores, new_parser, positive, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.systems import chroma, ingested

WARM_UP = "What did we talk about first?"


def measure(conversation: Conversation, budget: int, stores: Stores) -> dict[str, list[float]]:
    """Each system's milliseconds for each distinct question."""
    with ExitStack() as stack:
        folder = stores.folder("biomem", conversation)
        memory = ingested(conversation, folder, stack, stores.embedder, context_cache_enabled=False)
        baseline = chroma(conversation, stores.folder("chroma", conversation), stack, stores.embedder)
        systems: dict[str, Callable[[str], object]] = {
            "biomem": lambda question: memory.context(question, budget=budget),
            "chroma": lambda question: baseline(question, budget),
        }
        for answer in systems.values():
            answer(WARM_UP)
        times: dict[str, list[float]] = {name: [] for name in systems}
        for i, question in enumerate(dict.fromkeys(q.text for q in conversation.questions)):
            # They take turns to go first, so that a busy machine or a warm processor cache favours neither.
            for name in sorted(systems, reverse=bool(i % 2)):
                start = time.perf_counter()
                systems[name](question)
                times[name].append(1000 * (time.perf_counter() - start))
        return times


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("latency", __doc__)
    parser.add_argument("--budget", type=positive, default=1000)
    args = parser.parse_args(argv)
    with running(args) as stores:
        runs = [measure(conversation, args.budget, stores) for conversation in load(args.data)[: args.limit]]
    times = {name: sorted(ms for run in runs for ms in run[name]) for name in runs[0]}
    medians = {name: statistics.median(values) for name, values in times.items()}
    rows = [[name, len(ms), f"{medians[name]:.1f}", f"{ms[len(ms) * 95 // 100]:.1f}"] for name, ms in times.items()]
    print(table(["System", "Questions", "Median ms", "95th percentile ms"], rows))
    print(f"\nbiomem / chroma, by median: {medians['biomem'] / medians['chroma']:.2f}")


if __name__ == "__main__":
    main()
