"""What does resending a long history to `assemble` cost, beside `context()` for the same question?"""

from __future__ import annotations

import itertools
import statistics
import tempfile
import time
from collections.abc import Sequence

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import load
from biomem import Memory, Settings

CALLS = (
    "`context`",
    "`assemble`, storing nothing",
    "`add` twice, and `context` with a session",
    "`assemble`, a new turn",
)


def measure(memory: Memory, texts: list[str], questions: list[str], budget: int) -> dict[str, list[float]]:
    """Each call has a user of its own, with the same history, and asks each question once."""
    history = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    views = {name: memory.for_user(name) for name in CALLS}
    for view in views.values():
        view.add_messages(history, session="s")
        view.context("What did we talk about first?")
    times: dict[str, list[float]] = {name: [] for name in CALLS}
    grown = list(history)
    for turn, question in enumerate(questions):
        for k in range(len(CALLS)):
            # They take turns to go first, and their words differ by a number, so that no cache favours one.
            call = (k + turn) % len(CALLS)
            view, asked = views[CALLS[call]], {"role": "user", "content": f"{question} ({call})"}
            reply = {"role": "assistant", "content": f"{texts[turn]} ({call})"}
            start = time.perf_counter()
            if call == 0:
                view.context(asked["content"])
            elif call == 1:
                view.assemble([*history, asked], session="s", budget=budget, advance=False)
            elif call == 2:
                view.add(reply["content"], role="assistant", session="s")
                view.add(asked["content"], session="s")
                view.context(asked["content"], session="s")
            else:
                grown += [reply, asked]
                view.assemble(grown, session="s", budget=budget)
            times[CALLS[call]].append(1000 * (time.perf_counter() - start))
    return times


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("resending", __doc__)
    parser.add_argument("--messages", type=positive, default=1000)
    parser.add_argument("--turns", type=positive, default=60)
    parser.add_argument("--budget", type=positive, default=4000)
    args = parser.parse_args(argv)
    with running(args), tempfile.TemporaryDirectory() as folder:
        conversations = load(args.data)[: args.limit]
        texts = list(itertools.islice((m.text for c in conversations for m in c.messages), args.messages))
        questions = list(dict.fromkeys(q.text for c in conversations for q in c.questions))[
            : min(args.turns, len(texts))
        ]
        with Memory(folder, embedder=args.embedder, settings=Settings(context_cache_enabled=False)) as memory:
            medians = {n: statistics.median(ms) for n, ms in measure(memory, texts, questions, args.budget).items()}
    rows = [[name, f"{ms:.1f}", f"{ms / medians[CALLS[0]]:.2f}"] for name, ms in medians.items()]
    print(table([f"Call, with {len(texts):,} messages", "Median ms", "Times `context`"], rows))


if __name__ == "__main__":
    main()
