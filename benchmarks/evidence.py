"""How much labelled evidence does each system get into a token budget, and how fast?"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from typing import Any

from benchmarks._command import Stores, absolute, data_name, new_parser, positive, running, table
from benchmarks.corpora import Conversation, Question, load
from benchmarks.scoring import Scorer
from benchmarks.systems import SYSTEMS, Answerer, count_tokens

Row = dict[str, Any]
LEVELS = ("FULL", "CHUNKS", "SUMMARY")


@dataclass(frozen=True)
class _Trial:
    category: str
    evidence: float
    whole: float
    tokens: int
    seconds: float
    levels: Counter[str]


def _ask(answer: Answerer, scorer: Scorer, question: Question, budget: int) -> _Trial:
    start = time.perf_counter()
    prompt = answer(question.text, budget)
    seconds = time.perf_counter() - start
    tokens = count_tokens(prompt.text)
    evidence, whole = scorer.score(question, prompt.text) if tokens <= budget else (0.0, 0.0)
    levels: Counter[str] = Counter()
    for item in prompt.items:
        levels[item.level.name] += count_tokens(item.text)
    return _Trial(question.category, evidence, whole, tokens, seconds, levels)


def _percent(values: Iterable[float]) -> float:
    return round(100 * statistics.fmean(values), 1)


def summary(trials: list[_Trial], budget: int) -> Row:
    levels = sum((t.levels for t in trials), Counter[str]())
    categories = sorted({t.category for t in trials})
    return {
        "budget": budget,
        "questions": len(trials),
        "evidence": _percent(t.evidence for t in trials),
        "whole": _percent(t.whole for t in trials),
        "mean_tokens": round(statistics.fmean(t.tokens for t in trials)),
        "over_budget": sum(t.tokens > budget for t in trials),
        "median_ms": round(1000 * statistics.median(t.seconds for t in trials), 1),
        "by_category": {c: _percent(t.evidence for t in trials if t.category == c) for c in categories},
        "category_questions": {c: sum(t.category == c for t in trials) for c in categories},
        "levels": {level: round(100 * levels[level] / levels.total(), 1) for level in LEVELS} if levels else {},
    }


def trials(
    system: str, conversations: list[Conversation], budgets: list[int], stores: Stores
) -> tuple[dict[int, list[_Trial]], float]:
    """Each question's result at each budget, and the seconds that loading took. A prompt over its budget scores 0."""
    asked: dict[int, list[_Trial]] = defaultdict(list)
    load_seconds = 0.0
    for conversation in conversations:
        scorer = Scorer(conversation)
        with ExitStack() as stack:
            start = time.perf_counter()
            answer = SYSTEMS[system](conversation, stores.folder(system, conversation), stack, stores.embedder)
            load_seconds += time.perf_counter() - start
            for question, budget in product(conversation.questions, dict.fromkeys(budgets)):
                asked[budget].append(_ask(answer, scorer, question, budget))
    return asked, load_seconds


def measure(system: str, conversations: list[Conversation], budgets: list[int], stores: Stores) -> list[Row]:
    """A row for each budget."""
    asked, load_seconds = trials(system, conversations, budgets, stores)
    return [{"system": system, **summary(done, b), "load_s": round(load_seconds, 1)} for b, done in asked.items()]


def report(rows: list[Row]) -> str:
    """One data set's rows as Markdown tables."""
    rows = sorted(rows, key=lambda row: row["budget"])

    def section(title: str, header: Iterable[str], figures: list[tuple[Row, Iterable[object]]]) -> str:
        lines = [[row["system"], row["budget"], *values] for row, values in figures]
        return f"### {title}\n\n{table(['System', 'Budget', *header], lines)}"

    columns = ("evidence", "whole", "mean_tokens", "over_budget", "median_ms")
    sections = [
        section(
            f"{rows[0]['data']}: {rows[0]['questions']} questions",
            ["Evidence %", "Whole %", "Mean tokens", "Over budget", "Median ms"],
            [(row, [row[column] for column in columns]) for row in rows],
        ),
        section(
            "Evidence % by category",
            [f"{category} ({count})" for category, count in rows[0]["category_questions"].items()],
            [(row, row["by_category"].values()) for row in rows],
        ),
    ]
    if shares := [(row, row["levels"].values()) for row in rows if row["levels"]]:
        sections.append(section("Share of the items' tokens by level, %", LEVELS, shares))
    return "\n\n".join(sections)


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("evidence", __doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["biomem", "chroma", "hybrid"])
    parser.add_argument("--budgets", nargs="+", type=positive, default=[1000], help="only the first is timed uncached")
    parser.add_argument("--json", type=absolute, metavar="FILE", help="also write a JSON line for each table row")
    args = parser.parse_args(argv)
    rows: list[Row] = []
    with running(args) as stores, ExitStack() as stack:
        conversations = load(args.data)[: args.limit]
        # Opened first and written as the run goes, so that neither a bad path nor a failure loses an hour's work.
        saved = args.json and stack.enter_context(args.json.open("w", encoding="utf-8"))
        for system in dict.fromkeys(args.systems):
            print(f"Measuring {system}", file=sys.stderr)
            for row in measure(system, conversations, args.budgets, stores):
                rows.append({"data": data_name(args.data), "embedder": args.embedder, **row})
                if saved:
                    print(json.dumps(rows[-1]), file=saved, flush=True)
    print(report(rows))


if __name__ == "__main__":
    main()
