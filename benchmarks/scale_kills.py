"""Kill a writer at seeded moments, and check that the store holds exactly what was acknowledged.

The store is a temporary folder, or with --servers the empty database and the Chroma server that the environment names.
"""

from __future__ import annotations

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from biomem import Memory, Settings

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
KINDS = ("add", "batch", "update", "forget", "consolidate")
State = dict[str, str]


class Step(NamedTuple):
    kind: str
    texts: dict[str, str | None]
    """What each id should hold afterwards."""

    def applied(self, state: State) -> State:
        return {name: text for name, text in {**state, **self.texts}.items() if text is not None}


def hashed_words(texts: Sequence[str]) -> np.ndarray:
    """A quick embedder, so that the kills land in the store's work and not in a model's."""
    vectors = np.full((len(texts), 64), 1e-3, np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in text.lower().split():
            vector += np.random.default_rng(zlib.crc32(word.encode())).standard_normal(64)
    return vectors


def _open(folder: Path, settings: Settings, search: str) -> Memory:
    settings = Settings(**{**dict(settings), "search": search})
    return Memory(folder, embedder=hashed_words, token_counter=len, settings=settings)


def _next_step(dice: random.Random, state: State) -> Step:
    kind = dice.choice(KINDS) if state else "add"
    if kind in ("update", "forget"):
        names = [dice.choice(sorted(state))] if kind == "update" else dice.sample(sorted(state), min(len(state), 8))
    else:
        names = [f"{dice.getrandbits(48):x}" for _ in range({"add": 1, "batch": 12}.get(kind, 0))]
    text = "The parcel {} went to depot {} by the early train."
    return Step(kind, {n: None if kind == "forget" else text.format(n, dice.getrandbits(20)) for n in names})


def _take(memory: Memory, step: Step) -> None:
    first = next(iter(step.texts), "")
    if step.kind == "forget":
        memory.forget(where={"id": list(step.texts)})
    elif step.kind == "update":
        memory.update(first, text=step.texts[first])
    elif step.kind == "consolidate":
        memory.consolidate()
    else:
        messages = [{"role": "user", "content": text, "id": name, "at": LONG_AGO} for name, text in step.texts.items()]
        memory.add_messages(messages, session=first)


def _write(folder: Path, settings: Settings, state: State, seed: str, with_chroma: bool, pipe: Connection) -> None:
    """Announces each step. The next announcement acknowledges it."""
    dice = random.Random(seed)
    if not with_chroma:
        pipe.send(Step("open", {}))
    memory = _open(folder, settings, "chroma" if with_chroma else "scan")
    if with_chroma:
        memory.recall("Where did the parcel go?")
    while True:
        if with_chroma:
            pipe.send(Step("feed", {}))
            memory.admin.check()
        pipe.send(step := _next_step(dice, state))
        _take(memory, step)
        state = step.applied(state)


def _kill_once(folder: Path, settings: Settings, state: State, seed: str, with_chroma: bool) -> list[Step]:
    """The steps that were begun."""
    dice, context = random.Random(f"moment {seed}"), multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_write, args=(folder, settings, state, seed, with_chroma, writer))
    child.start()
    writer.close()
    steps = []
    try:
        steps = [reader.recv() for _ in range(dice.randint(1, 12))]
        time.sleep(dice.uniform(0, 0.03))
    finally:
        doomed = psutil.Process(child.pid).children() if dice.random() < 0.5 else []  # Embedded Chroma, too.
        child.kill()
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        child.join()
    with reader, suppress(EOFError):
        while True:
            steps.append(reader.recv())
    if child.exitcode != -9:
        raise AssertionError(f"the writer of round {seed} failed by itself")
    return steps


def _stored(memory: Memory) -> State:
    return {record.id: record.text for session in memory.sessions() for record in memory.history(session)}


def run(folder: Path, settings: Settings, kills: int, seed: int = 0, chroma_every: int = 5) -> Counter[str]:
    """How many kills fell in each kind of step. Raises `AssertionError` at the first loss."""
    state: State = {}
    tally: Counter[str] = Counter()
    for number in range(1, kills + 1):
        *acknowledged, last = _kill_once(folder, settings, state, f"{seed} {number}", number % chroma_every == 0)
        for step in acknowledged:
            state = step.applied(state)
        with _open(folder, settings, "scan") as memory:
            found, problems = _stored(memory), memory.admin.check().problems
        if problems or found not in (state, last.applied(state)):
            raise AssertionError(f"kill {number}, during {last.kind}: {problems or found.items() ^ state.items()}")
        state = found
        tally[last.kind] += 1
    with _open(folder, settings, "chroma") as memory:
        memory.consolidate()
        check = memory.admin.check()
        lost = [
            name for name, text in list(state.items())[-20:] if name not in {h.record.id for h in memory.recall(text)}
        ]
    if not check.ok or check.indexed != check.vectors or lost:
        raise AssertionError(f"after the last kill: {check}; not recalled: {lost}")
    return tally


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale_kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--servers", action="store_true")
    args = parser.parse_args(argv)
    settings = Settings() if args.servers else Settings(database_url=None, chroma_url=None)
    with tempfile.TemporaryDirectory() as scratch:
        with _open(Path(scratch, "probe"), settings, "scan") as memory:
            if memory.users():
                sys.exit("error: that database holds memories. Give an empty one.")
        tally = run(Path(scratch, "store"), settings, args.kills, args.seed)
    print(f"{tally.total()} kills lost nothing. They fell during: {dict(tally.most_common())}")


if __name__ == "__main__":
    main()
