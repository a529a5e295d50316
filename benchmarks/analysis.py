"""What does the reader add to an `add`? Stores with MiniLM's reader and with the words' reader take turns."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import load
from biomem import Memory, Settings


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("analysis", __doc__)
    parser.add_argument("--adds", type=positive, default=500, help="how many messages to add, one at a time")
    args = parser.parse_args(argv)
    times: dict[str, list[float]] = {"words": [], "auto": []}
    with running(args):
        messages = [m for c in load(args.data)[: args.limit] for m in c.messages if m.role != "document" and m.text]
        if not messages:
            parser.error(f"{args.data} has no chat messages")
        stores = {name: Memory(name, embedder=args.embedder, settings=Settings(reader=name)) for name in times}
        for message in messages[: args.adds]:
            for name, memory in stores.items():
                start = time.perf_counter()
                # The texts differ, so that neither store is served from the model's cache.
                memory.add(f"{message.text} {name}", role=message.role, name=message.name, session=message.session)
                times[name].append(1000 * (time.perf_counter() - start))
        for memory in stores.values():
            memory.close()
    medians = {name: statistics.median(own) for name, own in times.items()}
    print(
        table(
            ["Reader", "Median add, ms", "Ratio"],
            [[n, f"{m:.1f}", f"{m / medians['words']:.2f}"] for n, m in medians.items()],
        )
    )


if __name__ == "__main__":
    main()
