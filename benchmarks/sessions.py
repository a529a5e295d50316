"""What the attention mechanisms do over a session: follow-ups, changes of topic, background, and an ablation.

The persona and the FAQ are fictional. The questions and their evidence are the data set's.
"""

from __future__ import annotations

import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks._command import Stores, new_parser, positive, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.scoring import Scorer
from benchmarks.systems import ingested
from biomem import Memory, Settings

ALONE_BUDGET = 1000
FOLLOW_UP = "Can you tell me more about that?"
PERSONA, FAQ = ((Path(__file__).parent / "cases" / f"{name}.txt").read_text("utf-8") for name in ("persona", "faq"))
FAQ_QUESTIONS = {
    "When do the gates close in winter?": 0,
    "What's the yearly fee for half a plot?": 1,
    "Is it OK to come with my dog?": 3,
    "Am I allowed to put up a greenhouse?": 8,
    "Where do I leave the car?": 9,
}
CHATTER = (
    "Thanks!",
    "Good morning",
    "Explain why tomatoes split.",
    "Brainstorm names for a seed swap.",
    "Okay, great.",
)
SWITCHES = {
    "cache": "context_cache_enabled",
    "habituation": "context_habituation_enabled",
    "spotlight": "attention_spotlight_enabled",
    "modes": "processing_modes_enabled",
    "decay": "memory_decay_enabled",
    "chunking": "semantic_chunking_enabled",
    "working memory": "working_memory_enabled",
}
ALL_OFF = dict.fromkeys(SWITCHES.values(), False)
Figures = dict[str, list[float]]


@contextmanager
def copied(conversation: Conversation, stores: Stores, **settings: Any) -> Iterator[Memory]:
    """A session changes its store, so each run has a copy."""
    folder = stores.folder("biomem", conversation)
    with ExitStack() as stack:
        ingested(conversation, folder, stack, stores.embedder)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(folder, scratch, dirs_exist_ok=True)
        options = {"user": "judge", "embedder": stores.embedder, "clock": lambda: conversation.asked_at}
        with Memory(scratch, settings=Settings(**settings), **options) as memory:
            yield memory


def continuity(conversations: list[Conversation], stores: Stores, budget: int) -> str:
    got: Figures = defaultdict(list)
    for conversation in conversations:
        scorer = Scorer(conversation)
        with copied(conversation, stores, context_budget=budget) as memory:
            for i, question in enumerate(conversation.questions):
                asked = [{"role": "user", "content": question.text}]
                again = [
                    *asked,
                    {"role": "assistant", "content": "Let me look."},
                    {"role": "user", "content": FOLLOW_UP},
                ]
                contexts = {
                    "alone": memory.context(question.text),
                    "one session": memory.context(question.text, session="all"),
                    "context": memory.context(question.text, session=f"c{i}"),
                    "context again": memory.context(FOLLOW_UP, session=f"c{i}"),
                    "assemble": memory.assemble(asked, session=f"a{i}").context,
                    "assemble again": memory.assemble(again, session=f"a{i}").context,
                }
                memory.forget(where={"session": f"a{i}"})
                for name, context in contexts.items():
                    got[name].append(scorer.score(question, context.text)[0])
                if i % 10 == 0 and got["alone"][-1] == 1:
                    repeated = [memory.context(question.text, session=f"r{i}").text for _ in range(10)]
                    got["ten times"].append(all(scorer.score(question, text)[0] == 1 for text in repeated))

    def kept(way: str) -> str:
        return f"{100 * sum(map(min, got[way], got[f'{way} again'])) / sum(got[way]):.1f}%"

    rows = [
        ("Evidence that a follow-up keeps, through `context`", kept("context")),
        ("Evidence that a follow-up keeps, through `assemble`", kept("assemble")),
        ("Evidence, each question alone", _percent(got["alone"])),
        ("Evidence, all questions in one session", _percent(got["one session"])),
        ("Questions with all evidence ten times running", f"{sum(got['ten times'])} of {len(got['ten times'])}"),
    ]
    return table(["Measure", "Result"], rows)


def fifty_turns(conversation: Conversation, memory: Memory, got: Figures) -> None:
    """Ten turns, five times over: six questions, a follow-up, a question for the FAQ, and two other remarks."""
    memory.set_background("Fern", PERSONA)
    memory.set_background("Garden rules", FAQ, kind="faq")
    scorer, entries = Scorer(conversation), FAQ.strip().split("\n\n")
    questions = conversation.questions[:: max(1, len(conversation.questions) // 30)]

    def ask(text: str) -> str:
        start = time.perf_counter()
        context = memory.context(text, session="long")
        got["seconds"].append(time.perf_counter() - start)
        got["tokens"].append(context.tokens)
        got["persona"].append(PERSONA.partition(".")[0] in context.text)
        return context.text

    for i, (text, entry) in enumerate(FAQ_QUESTIONS.items()):
        asked = questions[6 * i : 6 * i + 6]
        got["evidence"] += [scorer.score(question, ask(question.text))[0] for question in asked]
        got["follow-up"] += [scorer.score(question, ask(FOLLOW_UP))[0] for question in asked[-1:]]
        ask(CHATTER[i])
        got["faq"].append(entries[entry] in ask(text))
        ask(CHATTER[i - 2])


def ablation(conversations: list[Conversation], stores: Stores, budget: int) -> str:
    variants: dict[str, dict[str, Any]] = {
        "All on": {},
        **{f"No {name}": {switch: False} for name, switch in SWITCHES.items()},
        "All off": ALL_OFF,
        "`BIOMEM_RANKING=importance`": {"ranking": "importance"},
    }
    figures: dict[str, Figures] = {name: defaultdict(list) for name in variants}
    for conversation in conversations:
        scorer = Scorer(conversation)
        for name, settings in variants.items():
            with copied(conversation, stores, context_budget=budget, **settings) as memory:
                for question in conversation.questions:
                    text = memory.context(question.text, budget=ALONE_BUDGET).text
                    figures[name]["alone"].append(scorer.score(question, text)[0])
            with copied(conversation, stores, context_budget=budget, **settings) as memory:
                fifty_turns(conversation, memory, figures[name])
    header = [
        f"Evidence alone, at {ALONE_BUDGET:,}",
        "In session",
        "Follow-ups",
        "Persona",
        "FAQ",
        "Tokens",
        "Median ms",
    ]
    rows = [
        [
            name,
            *(_percent(got[column]) for column in ("alone", "evidence", "follow-up", "persona", "faq")),
            round(statistics.fmean(got["tokens"])),
            round(1000 * statistics.median(got["seconds"]), 1),
        ]
        for name, got in figures.items()
    ]
    return table(["Mechanisms", *header], rows)


def _percent(values: list[float]) -> float:
    return round(100 * statistics.fmean(values), 1)


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("sessions", __doc__)
    parser.add_argument("--only", choices=("continuity", "ablation"))
    parser.add_argument("--budget", type=positive, default=4000, help="for the 50 turns")
    args = parser.parse_args(argv)
    with running(args) as stores:
        conversations = load(args.data)[: args.limit]
        if args.only != "ablation":
            print(continuity(conversations, stores, ALONE_BUDGET), end="\n\n", flush=True)
        if args.only != "continuity":
            print(ablation(conversations, stores, args.budget))


if __name__ == "__main__":
    main()
