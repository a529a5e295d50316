"""In everyday situations, does the prompt hold what the model must know, and nothing that would mislead it?

A situation passes only if it does so both for a new user and among unrelated chats.
The situations are model-written and model-labelled.
"""

from __future__ import annotations

import argparse
import functools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks._command import positive, running, table
from benchmarks.systems import MODEL, count_tokens
from biomem import Memory
from biomem.store._onnx import OnnxModel

CASES = Path(__file__).parent / "cases" / "everyday"
DAY_0 = datetime(2026, 3, 2, tzinfo=UTC)
BUDGET = 1000


@dataclass(frozen=True)
class Situation:
    text: str
    kind: str
    history: list[dict[str, Any]]
    asks: list[str]
    asked_at: datetime

    def passes(self, prompt: str) -> bool:
        def has(part: str) -> bool:
            return " ".join(part.lower().split()) in " ".join(prompt.lower().split())

        checks = re.findall(r"^(need|avoid|pair): (.*?)(?: -> (.*))?$", self.text, re.MULTILINE)
        met = (has(a) if check == "need" else not has(a) or (check == "pair" and has(b)) for check, a, b in checks)
        return all(met) and count_tokens(prompt) <= BUDGET


@dataclass(frozen=True)
class Result:
    situation: Situation
    alone: str
    crowded: str

    @property
    def passed(self) -> bool:
        return self.situation.passes(self.alone) and self.situation.passes(self.crowded)

    @property
    def tokens_added(self) -> int:
        return count_tokens(self.crowded) - count_tokens("\n".join(self.situation.asks))


def _message(day: int, hour: int, second: int, session: str, role: str, text: str) -> dict[str, Any]:
    at = DAY_0 + timedelta(days=day, hours=hour, seconds=second)
    return {"role": role, "content": text.strip().replace("\\n", "\n"), "session": session, "at": at}


def situation(block: str) -> Situation:
    said = re.findall(r"^(\d+) (\w+) (user|assistant): (.*)$", block, re.MULTILINE)
    asks = re.findall(r"^ask (\d+): (.*)$", block, re.MULTILINE)
    history = [_message(int(day), 12, 20 * i, *rest) for i, (day, *rest) in enumerate(said)]
    asked_at = DAY_0 + timedelta(days=int(asks[0][0]), hours=18)
    return Situation(block, block.split()[1], history, [text.replace("\\n", "\n") for _, text in asks], asked_at)


def situations() -> list[Situation]:
    return [situation(block) for block in re.split(r"\n\s*\n", (CASES / "scenarios.txt").read_text("utf-8").strip())]


def _filler(until: datetime) -> list[dict[str, Any]]:
    """Unrelated chats of two exchanges each, from 88 days before the request until three days before it."""
    exchanges = [line.split("|", 1) for line in (CASES / "filler.txt").read_text("utf-8").splitlines() if line]
    first = (until - DAY_0).days - 88
    return [
        _message(first + 85 * (i // 2 * 2) // len(exchanges), 8, 40 * i + k, f"filler{i // 2}", role, text)
        for i, exchange in enumerate(exchanges)
        for k, (role, text) in enumerate(zip(("user", "assistant"), exchange, strict=True))
    ]


@contextmanager
def _each_text_once() -> Iterator[None]:
    """Keep the model's outputs, since running it on the same filler for every user would take most of the time.

    Passing a caching function as `embedder` won't do: the reader runs the model too, and not through that function.
    """
    embed, read = functools.cache(OnnxModel.__call__), functools.cache(OnnxModel.states)

    def vectors(model: OnnxModel, texts: Sequence[str], *args: Any, **kwargs: Any) -> Any:
        return np.array([embed(model, (text,), *args, **kwargs)[0] for text in texts])

    def states(model: OnnxModel, sentences: Sequence[Sequence[str]]) -> Any:
        return [read(model, (tuple(words),))[0] for words in sentences]

    with mock.patch.multiple(OnnxModel, __call__=vectors, states=states):
        yield


def _prompt(memory: Memory, history: list[dict[str, Any]], asks: list[str]) -> str:
    memory.add_messages(sorted(history, key=lambda message: message["at"]))
    sent = memory.assemble([{"role": "user", "content": text} for text in asks], session="asked", budget=BUDGET)
    contents = [message["content"] for message in sent.messages]
    return "\n".join(c if isinstance(c, str) else "\n".join(block.get("text", "") for block in c) for c in contents)


def measure(chosen: Iterable[Situation]) -> list[Result]:
    results, now = [], DAY_0
    scratch = running(argparse.Namespace(data=CASES, embedder=MODEL, stores=None))
    with scratch, _each_text_once(), Memory("store", clock=lambda: now) as store:
        for number, case in enumerate(chosen):
            now = case.asked_at
            alone = _prompt(store.for_user(f"{number}-alone"), case.history, case.asks)
            crowded = _prompt(store.for_user(f"{number}-crowded"), case.history + _filler(now), case.asks)
            results.append(Result(case, alone, crowded))
    return results


def percent_passed(results: list[Result]) -> float:
    return round(100 * statistics.fmean(result.passed for result in results), 1)


def report(results: list[Result]) -> str:
    kinds = dict.fromkeys(result.situation.kind for result in results)
    groups = {kind: [result for result in results if result.situation.kind == kind] for kind in kinds}
    rows = [
        [name, len(group), percent_passed(group), round(statistics.fmean(result.tokens_added for result in group))]
        for name, group in (groups | {"all": results}).items()
    ]
    return table(["Kind", "Situations", "Passed %", "Mean tokens added"], rows)


def main(argv: Sequence[str] | None = None) -> None:
    every = situations()
    kinds = list(dict.fromkeys(case.kind for case in every))
    parser = argparse.ArgumentParser("python -m benchmarks.everyday", description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds, metavar="KIND", help=", ".join(kinds))
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N situations of each kind")
    parser.add_argument("--misses", action="store_true", help="print each failing prompt")
    args = parser.parse_args(argv)
    by_kind = [[case for case in every if case.kind == kind] for kind in kinds if kind in args.kinds]
    results = measure(case for cases in by_kind for case in cases[: args.limit])
    for result in results if args.misses else []:
        for label, prompt in (("sent", result.alone), ("sent, among filler", result.crowded)):
            if not result.situation.passes(prompt):
                print(f"{result.situation.text}\n--- {label}:\n{prompt}\n")
    print(report(results))


if __name__ == "__main__":
    main()
