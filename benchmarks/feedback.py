"""After feedback on half of a conversation's questions, how much evidence reaches the prompts of the other half?

The simulated application sees only what was recalled. It calls each recalled piece of evidence useful, and the best
record wrong if that is no evidence. Then the halves change places, on a fresh copy of the store. "Asked
again" is for the questions that had the feedback.
"""

from __future__ import annotations

import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks._command import Stores, new_parser, positive, running, table
from benchmarks.corpora import Conversation, Question, load
from benchmarks.scoring import Scorer
from benchmarks.systems import count_tokens, ingested
from biomem import Memory

# The verdicts that are given, and whether the query goes with them.
ARMS = {
    "none": ((), False),
    "useful": ((True,), False),
    "useful+query": ((True,), True),
    "both": ((True, False), False),
    "both+query": ((True, False), True),
}
TAUGHT_BUDGET = 1000


def teach(memory: Memory, conversation: Conversation, questions: Sequence[Question], arm: str) -> None:
    (verdicts, with_query), texts = ARMS[arm], {message.id: message.text for message in conversation.messages}
    for question in questions if verdicts else ():
        evidence = {texts[name].strip() for name in question.evidence}
        for place, item in enumerate(memory.context(question.text, budget=TAUGHT_BUDGET).items):
            useful = item.record.source in question.evidence or memory.get(item.record.id).text.strip() in evidence
            if useful in verdicts and (useful or not place):
                memory.feedback(item.record.id, useful=useful, query=question.text if with_query else None)


def measure(conversation: Conversation, stores: Stores, arm: str, budgets: Sequence[int]) -> dict[str, list[float]]:
    """Each question's evidence, under the titles of the table's columns."""
    folder, scorer, found = stores.folder("biomem", conversation), Scorer(conversation), defaultdict(list)
    with ExitStack() as stack:
        ingested(conversation, folder, stack, stores.embedder)
    options = {"user": "judge", "embedder": stores.embedder, "clock": lambda: conversation.asked_at}
    for half in (0, 1):
        with (
            tempfile.TemporaryDirectory() as scratch,
            Memory(shutil.copytree(folder, Path(scratch, "store")), **options) as memory,
        ):
            teach(memory, conversation, conversation.questions[half::2], arm)
            columns = [
                *((f"Evidence % at {b}", 1 - half, b) for b in budgets),
                (f"Asked again, at {budgets[0]}", half, budgets[0]),
            ]
            for title, start, budget in columns:
                for question in conversation.questions[start::2]:
                    text = memory.context(question.text, budget=budget).text
                    found[title].append(scorer.score(question, text)[0] if count_tokens(text) <= budget else 0.0)
    return found


def _cell(found: list[float], before: list[float]) -> str:
    """With the change, and the standard error of that over the questions."""
    changes = [100 * (new - old) for new, old in zip(found, before, strict=True)]
    error = statistics.pstdev(changes) / len(changes) ** 0.5
    return f"{100 * statistics.fmean(found):.1f} ({statistics.fmean(changes):+.1f} ± {error:.1f})"


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("feedback", __doc__)
    parser.add_argument("--budgets", nargs="+", type=positive, default=[300, 1000])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--skip", type=positive, metavar="N", help="leave out the first N conversations")
    args = parser.parse_args(argv)
    budgets, found = list(dict.fromkeys(args.budgets)), {}
    with running(args) as stores:
        conversations = [c for c in load(args.data)[args.skip : args.limit] if c.questions]
        if not conversations:
            parser.error("--skip and --limit leave no conversation")
        for arm in dict.fromkeys(["none", *args.arms]):
            results = [measure(conversation, stores, arm, budgets) for conversation in conversations]
            found[arm] = {title: [value for result in results for value in result[title]] for title in results[0]}
    before, count = found["none"], sum(len(conversation.questions) for conversation in conversations)
    rows = [[arm, count, *(_cell(own[title], before[title]) for title in before)] for arm, own in found.items()]
    print(table(["Feedback", "Questions", *before], rows))


if __name__ == "__main__":
    main()
