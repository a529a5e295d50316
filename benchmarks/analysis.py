"""What does reading a message for its type, instructions and facts add to an `add`, and is it linear?"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any
from unittest import mock

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import Message, load
from biomem import Memory
from biomem.reading._reading import read
from biomem.text._units import split_units

SIZES = (10_000, 100_000, 1_000_000)
_WARM_UP, _REPEATS = 20, 3


def share_of_add(memory: Memory, messages: Sequence[Message]) -> list[object]:
    """Both times come from the same calls, so a busy machine slows both."""
    reading: list[float] = []

    def timed(*args: Any, **options: Any) -> object:
        start = time.perf_counter()
        found = read(*args, **options)
        reading.append(time.perf_counter() - start)
        return found

    adding = []
    with mock.patch("biomem.write._analysis.read", timed):
        for message in messages:
            start = time.perf_counter()
            memory.add(message.text, role=message.role, name=message.name, session=message.session, at=message.at)
            adding.append(time.perf_counter() - start)
    skipped = min(_WARM_UP, len(messages) // 2)
    rules, whole, count = sum(reading[skipped:]), sum(adding[skipped:]), len(messages) - skipped
    return [count, f"{1000 * whole / count:.2f}", f"{1000 * rules / count:.3f}", f"{100 * rules / (whole - rules):.1f}"]


def growth(name: str, sample: str) -> list[object]:
    """Milliseconds at each size, the best of a few, and the largest's time per character against the middle one's."""
    texts = [(sample * (size // len(sample) + 1))[:size] for size in SIZES]
    units, best = [split_units(text) for text in texts], [float("inf")] * len(SIZES)
    for _ in range(_REPEATS):
        for i, text in enumerate(texts):
            start = time.process_time()
            read(text, units[i], role="user")
            best[i] = min(best[i], max(time.process_time() - start, 1e-6))
    return [name, *(f"{1000 * seconds:.1f}" for seconds in best), f"{best[2] / SIZES[2] / (best[1] / SIZES[1]):.2f}"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("analysis", __doc__)
    parser.add_argument("--adds", type=positive, default=500, help="how many messages to add, one at a time")
    args = parser.parse_args(argv)
    with running(args), Memory("store", embedder=args.embedder) as memory:
        messages = [m for c in load(args.data)[: args.limit] for m in c.messages if m.role != "document" and m.text]
        if not messages:
            parser.error(f"{args.data} has no chat messages")
        print(
            table(
                ["Adds", "Mean add, ms", "Of which rules, ms", "Added %"], [share_of_add(memory, messages[: args.adds])]
            )
        )
    shapes = {
        "The data set's messages": "\n".join(message.text for message in messages),
        "Only facts and instructions": " ".join(f"I moved to Oslo in {n}. Never use rule {n}." for n in range(40_000)),
        "One endless sentence": "I think that my brother said that we always, if you like, ",
    }
    header = ["One message of", *(f"{size:,} characters, ms" for size in SIZES), "Cost a character, last / middle"]
    print(f"\n{table(header, [growth(name, sample) for name, sample in shapes.items()])}")


if __name__ == "__main__":
    main()
