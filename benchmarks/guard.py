"""Fail if the score on a quick subset has fallen further below its recorded figure than that subset allows."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import everyday, evidence
from benchmarks._command import absolute, running, table
from benchmarks.corpora import load
from benchmarks.systems import MODEL

ALLOWED_FALL = 2.0
"""In points, for a subset that sets no `allowed_fall`."""


def _measure(subset: dict[str, Any], args: argparse.Namespace) -> tuple[int, float]:
    """The number of questions, and the score."""
    if subset["data"] == "everyday":
        results = everyday.measure(everyday.situations()[: subset["conversations"]])
        return len(results), everyday.percent_passed(results)
    with running(args) as stores:
        conversations = load(args.data / subset["data"])[: subset["conversations"]]
        [row] = evidence.measure("biomem", conversations, [subset["budget"]], stores)
    return row["questions"], row["evidence"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.guard", description=__doc__)
    parser.add_argument(
        "data", nargs="?", type=absolute, help="a folder with each set under its name; without it, only everyday runs"
    )
    parser.add_argument("--recorded", type=absolute, default=Path(__file__).with_name("guard.json"), metavar="FILE")
    parser.add_argument("--record", action="store_true", help="write today's figures as the recorded ones")
    args = parser.parse_args(argv, argparse.Namespace(embedder=MODEL, stores=None))
    subsets, rows, fallen = json.loads(args.recorded.read_text(encoding="utf-8")), [], []
    for subset in subsets:
        name, recorded, allowed = subset["data"], subset["evidence"], subset.get("allowed_fall", ALLOWED_FALL)
        if args.data is None and name != "everyday":
            rows.append([name, "", recorded, allowed, "not run"])
            continue
        questions, now = _measure(subset, args)
        rows.append([name, questions, recorded, allowed, now])
        if round(recorded - now, 1) > allowed:
            fallen.append(f"error: {name} is more than {allowed:g} points below its record.")
        subset["evidence"] = now
    print(table(["Set", "Questions", "Recorded", "Allowed fall", "Now"], rows))
    if args.record:
        args.recorded.write_text(json.dumps(subsets, indent=2) + "\n", encoding="utf-8")
    elif fallen:
        sys.exit("\n".join(fallen))


if __name__ == "__main__":
    main()
