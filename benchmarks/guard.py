"""Fail if evidence on a quick subset has fallen more than 2 points below the recorded figure."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import evidence
from benchmarks._command import absolute, running, table
from benchmarks.corpora import load
from benchmarks.systems import MODEL

ALLOWED_FALL = 2.0


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.guard", description=__doc__)
    parser.add_argument("data", type=absolute, help="a folder that holds each recorded set under its name")
    parser.add_argument("--recorded", type=absolute, default=Path(__file__).with_name("guard.json"), metavar="FILE")
    parser.add_argument("--record", action="store_true", help="write today's figures as the recorded ones")
    args = parser.parse_args(argv, argparse.Namespace(embedder=MODEL, stores=None))
    subsets, rows = json.loads(args.recorded.read_text(encoding="utf-8")), []
    for subset in subsets:
        with running(args) as stores:
            conversations = load(args.data / subset["data"])[: subset["conversations"]]
            [row] = evidence.measure("biomem", conversations, [subset["budget"]], stores)
        rows.append([subset["data"], row["questions"], subset["evidence"], row["evidence"]])
        subset["evidence"] = row["evidence"]
    print(table(["Set", "Questions", "Recorded", "Now"], rows))
    if args.record:
        args.recorded.write_text(json.dumps(subsets, indent=2) + "\n", encoding="utf-8")
    elif fallen := [name for name, _, recorded, now in rows if now < recorded - ALLOWED_FALL]:
        sys.exit(f"error: evidence on {' and '.join(fallen)} is more than {ALLOWED_FALL:g} points below its record.")


if __name__ == "__main__":
    main()
