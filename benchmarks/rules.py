"""Score the reader on cases that it wasn't trained on: `python -m benchmarks.rules`.

The cases are model-written and model-labelled. Never add them, or rewordings of them, to the training sentences.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks._command import absolute, table
from biomem import Memory
from biomem.adapters.langchain import BiomemRetriever
from biomem.reading._kinds import TIERS as TYPES

CASES = Path(__file__).parent / "cases"
EARLIER = datetime(2024, 3, 1, tzinfo=UTC)
LATER = EARLIER + timedelta(days=90)

Case = dict[str, Any]


def macro_f1(labels: Sequence[str], found: Sequence[str]) -> float:
    """The mean over the 13 types of each one's F1. A type that is never right counts as 0."""
    right = Counter(label for label, guess in zip(labels, found, strict=True) if label == guess)
    totals = Counter(labels) + Counter(found)
    return sum(2 * right[kind] / totals[kind] for kind in TYPES if right[kind]) / len(TYPES)


def type_of(memory: Memory, case: Case) -> str:
    return memory.add(case["text"]).type


def stands(memory: Memory, case: Case) -> bool:
    """Whether the message leaves anything standing. A near miss that is taken for a preference is wrong too."""
    memory.add(case["text"])
    return bool(memory.instructions())


def supersedes(memory: Memory, case: Case) -> bool:
    """Whether a fact that held after the earlier message no longer holds after the later one."""
    memory.add(case["earlier"], at=EARLIER)
    before = {(fact.subject, fact.predicate, fact.object) for fact in memory.facts()}
    memory.add(case["later"], at=LATER)
    return bool(before - {(fact.subject, fact.predicate, fact.object) for fact in memory.facts()})


def arrives(memory: Memory, case: Case) -> bool:
    """Whether a prompt that recalls the earlier message, among 49 other statements, also shows the later one."""
    others = [other for other in case["others"] if other != case["earlier"]]
    memory.add_messages([{"role": "user", "content": text, "session": text, "at": EARLIER} for text in others])
    memory.add(case["earlier"], session="earlier", at=EARLIER)
    later = memory.add(case["later"], session="later", at=LATER)
    # With one result, only the link from the earlier message can bring the later one.
    [found] = BiomemRetriever(memory=memory, k=1).invoke(case["earlier"])
    return found.id == later.id or case["later"] in found.page_content


def score(memory: Memory, folder: Path) -> tuple[list[tuple[str, str]], list[Case]]:
    """The rows of the table, and the cases that came out wrong. Each case has a user of its own."""
    misses: list[Case] = []

    def run(name: str, field: str, judge: Callable[[Memory, Case], Any]) -> list[tuple[Any, Any]]:
        lines = (folder / f"{name}.jsonl").read_text("utf-8").splitlines()
        cases = [json.loads(line) for line in lines if line.strip()]
        others = {"others": [case["earlier"] for case in cases if case.get("supersedes")]}
        users = (memory.for_user(f"{judge.__name__}-{number}") for number in range(len(cases)))
        found = [judge(user, case | others) for user, case in zip(users, cases, strict=True)]
        misses.extend({**case, "found": got} for case, got in zip(cases, found, strict=True) if got != case[field])
        return [(case[field], got) for case, got in zip(cases, found, strict=True)]

    labels, guesses = zip(*run("types", "label", type_of), strict=True)
    rules = Counter(run("instructions", "standing", stands))
    changes = Counter(run("supersession", "supersedes", supersedes))
    arrived = Counter(run("supersession", "supersedes", arrives))

    def caught(counts: Counter[tuple[bool, bool]], truth: bool) -> str:
        return f"{counts[truth, True]} of {counts[truth, True] + counts[truth, False]}"

    rows = [
        (f"Types, macro-F1 on {len(labels)} sentences", f"{macro_f1(labels, guesses):.2f}"),
        ("Standing instructions caught", caught(rules, True)),
        ("Near misses taken for instructions", caught(rules, False)),
        ("Changes that come with the old statement", caught(arrived, True)),
        ("Changes that mark it superseded", caught(changes, True)),
        ("Near misses that mark it superseded", caught(changes, False)),
    ]
    return rows, misses


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.rules", description=__doc__)
    parser.add_argument("--cases", type=absolute, default=CASES, metavar="DIR", help="a folder with the three files")
    parser.add_argument("--misses", action="store_true", help="also print each case that came out wrong")
    parser.add_argument("--embedder", help="with none, the reader goes by words alone")
    args = parser.parse_args(argv)
    for name in ("types", "instructions", "supersession"):
        if not (args.cases / f"{name}.jsonl").is_file():
            sys.exit(f"error: {args.cases} has no {name}.jsonl. See {CASES} for the three files and their fields.")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), mock.patch.dict(os.environ):
        # A server or a stray .env would put the cases into someone's real store.
        for name in ("BIOMEM_DATABASE_URL", "BIOMEM_CHROMA_URL"):
            os.environ.pop(name, None)
        with Memory(path=scratch, embedder=args.embedder) as memory:
            rows, misses = score(memory, args.cases)
    print(table(("Measure", "Result"), rows))
    for case in misses if args.misses else ():
        print(json.dumps(case, ensure_ascii=False))


if __name__ == "__main__":
    main()
