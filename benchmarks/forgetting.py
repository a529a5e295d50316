"""Score requests to forget, and their near misses: `python -m benchmarks.forgetting`.

The cases are model-written and model-labelled.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks._command import absolute, table
from biomem import Memory

CASES = Path(__file__).parent / "cases" / "forgetting.jsonl"


def outcome(memory: Memory, case: dict[str, Any]) -> str:
    for text in [*case["said"], case["request"]]:
        memory.add(text)
    if not case["gone"]:
        return "near miss: hid something" if memory.records(hidden=True).records else "near miss: hid nothing"
    left = "\n".join(hit.record.text for hit in memory.recall("", limit=100))
    if any(words in left for words in case["gone"]):
        return "request: still recalled"
    return "request: hidden" if all(words in left for words in case["kept"]) else "request: hidden, with more"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=absolute, default=CASES)
    parser.add_argument("--misses", action="store_true", help="Print the cases that came out wrong.")
    options, tally = parser.parse_args(arguments), Counter[str]()
    with tempfile.TemporaryDirectory() as folder, Memory(folder) as store:
        for number, line in enumerate(options.cases.read_text(encoding="utf-8").splitlines()):
            memory = store.for_user(str(number))
            tally[found := outcome(memory, json.loads(line))] += 1
            if options.misses and not found.endswith(("nothing", "hidden")):
                print(found, line, [hit.record.text for hit in memory.recall("")], sep="\n  ")
    print(table(("Outcome", "Cases"), sorted(tally.items())))
    return 0


if __name__ == "__main__":
    sys.exit(main())
