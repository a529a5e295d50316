"""How often is the right tool among those that `suggest_tools` names? The data is MetaTool's."""

from __future__ import annotations

import hashlib
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import DataError, _file, _json
from biomem import Memory

TOP = (1, 5, 10)


class Request(NamedTuple):
    text: str
    tool: str


def load(folder: Path) -> tuple[list[dict[str, Any]], list[Request]]:
    """`tools.json` maps each name to its description, and `queries.json` lists a Query and its Tool."""
    try:
        tools = [
            {"type": "function", "function": {"name": name, "description": description}}
            for name, description in _json(_file(folder, "tools")).items()
        ]
        return tools, [Request(row["Query"], row["Tool"]) for row in _json(_file(folder, "queries"))]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{folder} doesn't hold MetaTool's tools and queries ({error!r}).") from error


def split(requests: list[Request], uses: int, half: str, seed: int) -> tuple[list[Request], list[Request]]:
    """The uses to record, and the other requests of one half. The matcher's weights were chosen on "tuning"."""
    by_tool = defaultdict(list)
    for request in requests:
        by_tool[request.tool].append(request)
    draw = random.Random(seed)
    recorded = [request for own in by_tool.values() for request in draw.sample(own, min(uses, len(own)))]
    seen, parity = {request.text for request in recorded}, int(half != "tuning")
    return recorded, [
        r for r in requests if r.text not in seen and hashlib.sha256(r.text.encode()).digest()[0] % 2 == parity
    ]


def measure(memory: Memory, asked: Sequence[Request], tools: list[dict[str, Any]] | None) -> list[object]:
    places, seconds = [], []
    for request in asked:
        start = time.perf_counter()
        names = [suggestion.name for suggestion in memory.suggest_tools(request.text, tools=tools, limit=max(TOP))]
        seconds.append(time.perf_counter() - start)
        places.append(names.index(request.tool) if request.tool in names else max(TOP))
    shares = [round(100 * statistics.fmean(place < top for place in places), 1) for top in TOP]
    return [len(asked), *shares, round(1000 * statistics.median(seconds), 1)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("tools", __doc__)
    parser.add_argument("--uses", type=positive, default=10, help="recorded for each tool")
    parser.add_argument("--half", choices=("held-out", "tuning"), default="held-out")
    parser.add_argument("--seed", type=int, default=0, help="chooses the recorded uses")
    args = parser.parse_args(argv)
    with running(args), Memory("store", embedder=args.embedder) as memory:
        tools, requests = load(args.data)
        recorded, asked = split(requests, args.uses, args.half, args.seed)
        if not (asked := asked[: args.limit]):
            raise DataError(f"{args.data} has no requests left after {args.uses} uses of each tool. Lower --uses.")
        rows = [["Descriptions alone", *measure(memory, asked, tools)]]
        new = {tool["function"]["name"] for tool in tools[::2]}
        for request in (request for request in recorded if request.tool not in new):
            memory.engrams.record(*request)
        if unused := [request for request in asked if request.tool in new]:
            rows.append(["A new tool, when half of the tools have uses", *measure(memory, unused, tools)])
        for request in (request for request in recorded if request.tool in new):
            memory.engrams.record(*request)
        rows.append([f"{args.uses} uses of each tool", *measure(memory, asked, None)])
        rows.append([f"{args.uses} uses and descriptions", *measure(memory, asked, tools)])
    print(table(["Known", "Requests", *(f"Top {top} %" for top in TOP), "Median ms"], rows))


if __name__ == "__main__":
    main()
