"""What does encryption cost? A plain store and an encrypted copy of it get the same calls, in turns."""

from __future__ import annotations

import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks._command import Stores, new_parser, positive, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.systems import ingested
from biomem import Memory, Settings

KEYS = {"plain": None, "encrypted": "a key for the benchmark"}
OPENS = 20
# For each call and side, the milliseconds on the clock and on the processor.
Times = dict[tuple[str, str], list[tuple[float, float]]]


def measure(conversation: Conversation, calls: int, stores: Stores, times: Times) -> None:
    def opened(side: str, key: str | None) -> Memory:
        settings = Settings(encryption_key=key, context_cache_enabled=False)
        return Memory(side, user=user, embedder=stores.embedder, clock=lambda: conversation.asked_at, settings=settings)

    def in_turns(call: str, texts: list[str], work: Callable[[str, str], object]) -> None:
        """They take turns to go first. One starts halfway, since the process remembers its latest embeddings."""
        for turn in range(len(texts)):
            for side in sorted(KEYS, reverse=bool(turn % 2)):
                wall, cpu = time.perf_counter(), time.process_time()
                work(side, texts[turn - (len(texts) // 2 if KEYS[side] else 0)])
                times[call, side].append((1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)))

    def first_context(side: str, question: str) -> None:
        with opened(side, KEYS[side]) as memory:
            memory.context(question, budget=1000)

    kept = stores.folder("biomem", conversation)
    with ExitStack() as stack:
        (user,) = ingested(conversation, kept, stack, stores.embedder, encryption_key=None).users()
    for side, key in KEYS.items():
        shutil.rmtree(side, ignore_errors=True)
        with opened(str(shutil.copytree(kept, Path(side))), None) as memory:
            memory.admin.rekey(key)
            memory.admin.check()  # The plain store's Chroma catches up now, and not while calls are timed.
    questions = list(dict.fromkeys(question.text for question in conversation.questions))[:calls]
    in_turns("open, first context and close", questions[:OPENS], first_context)
    with opened("plain", None) as plain, opened("encrypted", KEYS["encrypted"]) as encrypted:
        sides = {"plain": plain, "encrypted": encrypted}
        in_turns("context", questions, lambda side, text: sides[side].context(text, budget=1000))
        said = [message.text for message in conversation.messages[:calls]]
        in_turns("add", said, lambda side, text: sides[side].add(text, session="again"))


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("encryption", __doc__)
    parser.add_argument("--calls", type=positive, default=200, help="the most of each kind, for each conversation")
    args = parser.parse_args(argv)
    times: Times = defaultdict(list)
    with running(args) as stores:
        for conversation in load(args.data)[: args.limit]:
            measure(conversation, args.calls, stores, times)
    rows = []
    for call in dict.fromkeys(call for call, _ in times):
        (plain, plain_cpu), (encrypted, encrypted_cpu) = (zip(*times[call, side], strict=True) for side in KEYS)
        before, after = statistics.median(plain), statistics.median(encrypted)
        figures = before, after, after / before, sum(encrypted_cpu) / sum(plain_cpu)
        rows.append([call, len(plain), *(f"{figure:.2f}" for figure in figures)])
    print(table(["Call", "Times", "Plain, median ms", "Encrypted", "Ratio", "Ratio of all processor time"], rows))


if __name__ == "__main__":
    main()
