"""How many tokens does a system spend on questions that have nothing to do with what it stores?"""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from contextlib import ExitStack

from benchmarks._command import Stores, absolute, new_parser, positive, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.systems import SYSTEMS, count_tokens


def measure(system: str, chats: list[Conversation], questions: list[str], budget: int, stores: Stores) -> list[int]:
    """The tokens of each question's context, in each conversation's store."""
    tokens = []
    for chat in chats:
        with ExitStack() as stack:
            answer = SYSTEMS[system](chat, stores.folder(system, chat), stack, stores.embedder)
            tokens += [count_tokens(answer(question, budget).text) for question in questions]
    return tokens


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("silence", __doc__)
    parser.add_argument("questions", type=absolute, help="another data set, whose questions are asked")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["biomem"])
    parser.add_argument("--budget", type=positive, default=1000)
    args = parser.parse_args(argv)
    rows = []
    with running(args) as stores:
        chats = load(args.data)[: args.limit]
        questions = [question.text for other in load(args.questions) for question in other.questions]
        for system in args.systems:
            tokens = measure(system, chats, questions, args.budget, stores)
            median, mean, empty = statistics.median(tokens), statistics.fmean(tokens), tokens.count(0) / len(tokens)
            rows.append([system, args.budget, len(tokens), f"{median:g}", f"{mean:.1f}", f"{100 * empty:.1f}"])
    print(table(["System", "Budget", "Questions", "Median tokens", "Mean tokens", "Empty %"], rows))


if __name__ == "__main__":
    main()
