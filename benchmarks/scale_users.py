"""The parts of `benchmarks.scale` in which one user's work, or one odd record, could slow other calls."""

from __future__ import annotations

import asyncio
import itertools
import random
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.scale_stores import Workload
from benchmarks.scale_timing import BUDGET, Rows, Times, compared, copy_of, in_turns
from biomem import Memory

READERS = 8
EMBEDDER_SECONDS = 0.2
COLUMN_CHARS = 500_000


async def _asked(memory: Memory, questions: Any, until: asyncio.Future[Any], pause: float) -> Times:
    times = []
    while not until.done():
        start = time.perf_counter()
        await memory.acontext(next(questions), budget=BUDGET)
        times.append(1000 * (time.perf_counter() - start))
        await asyncio.sleep(pause)
    return sorted(times)


def beside_an_import(work: Workload, args: Any) -> Rows:
    """The importer's own readers each ask once in 5 seconds, so that they pile up whenever they have to wait."""
    questions = itertools.cycle(work.questions)

    async def run(memory: Memory) -> tuple[Times, Times]:
        await memory.acontext(next(questions))
        alone = await _asked(memory, questions, asyncio.ensure_future(asyncio.sleep(args.repeats / 8)), 0.1)
        other, messages = memory.for_user("importer"), [work.message(number) for number in range(args.imported)]
        adding = asyncio.ensure_future(other.aadd_messages(messages))

        async def own_reader(number: int) -> None:
            await asyncio.wait([adding], timeout=5 * number / READERS)
            await _asked(other, questions, adding, 5)

        beside, *_ = await asyncio.gather(_asked(memory, questions, adding, 0.1), *map(own_reader, range(READERS)))
        await adding
        return beside, alone

    with copy_of(work.store(args.sizes[0])) as folder, work.open(folder) as memory:
        beside, alone = asyncio.run(run(memory))
    label = f"`acontext` while another user adds {args.imported:,} messages"
    yield compared(f"{label}, by p95", beside, "that user alone", alone, percentile=95)
    yield compared("The same, by the slowest call", beside, "that user alone", alone, percentile=100)


def sharing(work: Workload, args: Any) -> Rows:
    """Each question is near a long note but shares no word with it, so that the note's sentences are embedded too."""
    note, is_slow = " ".join(f"{work.message(number)['content']}" for number in range(5)), False
    near = work.embed([note])[0]

    def remote(texts: Sequence[str]) -> np.ndarray:
        time.sleep(EMBEDDER_SECONDS * is_slow)
        return np.array(
            [near if "zq" in text else vector for text, vector in zip(texts, work.embed(texts), strict=True)]
        )

    with tempfile.TemporaryDirectory(dir=work.root) as scratch, work.open(Path(scratch), remote) as memory:

        def ask_all(turn: int, *, shared: bool) -> None:
            def ask(user: int) -> None:
                own = memory.for_user(f"{user} {shared} {turn}", libraries=[f"shared {turn}"] * shared)
                own.context(f"What is zq{user}x{turn}{shared}?", budget=BUDGET)

            with ThreadPoolExecutor(READERS) as pool:
                list(pool.map(ask, range(READERS)))

        for turn in range(5):
            memory.library(f"shared {turn}").add(f"Shared {turn}. {note}")
            for user in range(READERS):
                memory.for_user(f"{user} False {turn}").add(f"Own {user} {turn}. {note}")
        is_slow = True
        sides = (lambda turn, shared=shared: ask_all(turn, shared=shared) for shared in (True, False))
        together, apart = in_turns(range(5), *sides, warm_up=1)
    yield compared(f"{READERS} users who share a library, with a slow embedder", together, "ones who don't", apart)


def upset(work: Workload, args: Any) -> Rows:
    size = args.sizes[len(args.sizes) // 2]
    with (
        copy_of(work.store(size)) as one,
        copy_of(work.store(size)) as two,
        work.open(one) as usual,
        work.open(two) as memory,
    ):
        sides = [lambda question, own=own: own.context(question, budget=BUDGET) for own in (memory, usual)]
        said = [record.id for name in memory.sessions() for record in memory.history(name) if record.role == "user"]
        doomed = iter(random.Random(0).sample(said, min(args.repeats, len(said))))
        questions = work.questions[: min(args.repeats, len(said))]
        after, before = in_turns(questions, *sides, before=lambda: memory.forget(next(doomed)))
        yield compared(f"`context` after a `forget`, at {size:,} messages", after, "a usual one", before)
        numbers = random.Random(0)
        memory.add("".join(f"{numbers.randrange(10, 100)}\n" for _ in range(COLUMN_CHARS // 3)), role="tool")
        after, before = in_turns([f"So: {question}" for question in questions], *sides)
        yield compared("`context` beside a 500 KB column of numbers", after, "a usual one", before)
        after, before = in_turns([f"Was there a {10 + i} or a 99?" for i in range(len(questions[:30]))], *sides)
        yield compared("The same, when the question asks for those numbers", after, "a usual one", before)
