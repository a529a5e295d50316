"""How much labelled evidence reaches the prompt before consolidation, after it, and once the originals are deleted?"""

from __future__ import annotations

import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks._command import Stores, new_parser, positive, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.scoring import Scorer
from benchmarks.systems import count_tokens, ingested
from biomem import Memory, Settings

STAGES = {"As stored": None, "Consolidated": False, "Originals deleted": True}


class Stage(NamedTuple):
    messages: int
    gists: int
    tokens: int
    evidence: dict[int, list[float]]


def _stage(memory: Memory, conversation: Conversation, budgets: Sequence[int]) -> Stage:
    scorer, evidence = Scorer(conversation), defaultdict(list)
    for question in conversation.questions:
        for budget in budgets:
            text = memory.context(question.text, budget=budget).text
            evidence[budget].append(scorer.score(question, text)[0] if count_tokens(text) <= budget else 0.0)
    messages = [record for session in memory.sessions() for record in memory.history(session)]
    gists = [hit.record for hit in memory.recall("", where={"tags": "gist"}, limit=len(conversation.messages))]
    return Stage(len(messages), len(gists), sum(count_tokens(record.text) for record in messages + gists), evidence)


def measure(conversation: Conversation, stores: Stores, budgets: Sequence[int]) -> list[Stage]:
    """On a copy of the store, with every session counted as old."""
    folder, stages = stores.folder("biomem", conversation), []
    with ExitStack() as stack:
        ingested(conversation, folder, stack, stores.embedder)
    with tempfile.TemporaryDirectory() as scratch:
        copy, settings = shutil.copytree(folder, Path(scratch, "store")), Settings(consolidation_age_days=0)
        options = {"user": "judge", "embedder": stores.embedder, "clock": lambda: conversation.asked_at}
        with Memory(copy, settings=settings, **options) as memory:
            for delete in STAGES.values():
                if delete is not None:
                    memory.consolidate(delete_originals=delete)
                stages.append(_stage(memory, conversation, budgets))
    return stages


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("consolidation", __doc__)
    parser.add_argument("--budgets", nargs="+", type=positive, default=[1000])
    args = parser.parse_args(argv)
    budgets = list(dict.fromkeys(args.budgets))
    with running(args) as stores:
        results = [measure(conversation, stores, budgets) for conversation in load(args.data)[: args.limit]]
    rows = [
        [
            name,
            *(sum(getattr(stage, count) for stage in stages) for count in ("messages", "gists", "tokens")),
            *(round(100 * statistics.fmean(e for stage in stages for e in stage.evidence[b]), 1) for b in budgets),
        ]
        for name, stages in zip(STAGES, zip(*results, strict=True), strict=True)
    ]
    print(table(["Store", "Messages", "Gists", "Tokens stored", *(f"Evidence % at {b}" for b in budgets)], rows))


if __name__ == "__main__":
    main()
