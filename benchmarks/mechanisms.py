"""Each attention mechanism, on and off, on the work that it is for.

The persona, the FAQ, the remarks, the repeats and the circumstances are model-written. The questions are a data set's.
"""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import fmean
from timeit import timeit
from typing import Any

from benchmarks._command import Stores, absolute, data_name, new_parser, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.scoring import Scorer
from benchmarks.systems import ingested
from biomem import Memory, Settings

CASES = Path(__file__).parent / "cases"
FOLLOW_UP = "Can you tell me more about that?"
PERSONA, FAQ = ((CASES / f"{name}.txt").read_text("utf-8") for name in ("persona", "faq"))
FAQ_QUESTIONS = (
    "When do the gates close in winter?",
    "What's the yearly fee for half a plot?",
    "Is it OK to come with my dog?",
    "Am I allowed to put up a greenhouse?",
    "Where do I leave the car?",
)
CHATTER = (
    "Thanks!",
    "Good morning",
    "Explain why tomatoes split.",
    "Brainstorm names for a seed swap.",
    "Okay, great.",
)
REMARKS = (
    "I had a lovely walk this morning.",
    "Work has been so busy lately.",
    "My family came over for dinner.",
    "I'm thinking about art a lot these days.",
    "That was a great trip.",
)
REPEATS = {
    "The nightly backup of the {} database failed: disk full.": "Which backups failed?",
    "Reminder: the invoice for the {} job is still unpaid.": "Which invoices are unpaid?",
    "The {} sensor went offline again.": "Which sensors went offline?",
}
ROUTINES = (
    "I walked the dog for {} minutes.",
    "I just sold {} loaves at the stall.",
    "Today I answered {} support tickets.",
    "I checked the pump, and it read {} litres.",
)
NEWS = ("I found a burst pipe in the cellar.", "I just went to my brother's wedding.", "Today I signed a new lease.")
NAMES = ("harbour", "orchard", "library", "bakery", "stables", "foundry", "chapel", "quarry")
NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
SWITCHES = {
    "surprise": "importance_weight_surprise",
    "decay": "memory_decay_enabled",
    "habituation": "context_habituation_enabled",
    "working memory": "working_memory_enabled",
    "spotlight": "attention_spotlight_enabled",
    "modes": "processing_modes_enabled",
    "chunking": "semantic_chunking_enabled",
    "cache": "context_cache_enabled",
}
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


def in_fifty_turns(conversations: list[Conversation], stores: Stores, **settings: Any) -> Figures:
    """Ten turns, five times over: six questions, a follow-up, a question for the FAQ, and two other remarks."""
    got: Figures = defaultdict(list)
    for conversation in conversations:
        scorer, questions = Scorer(conversation), conversation.questions[:: max(1, len(conversation.questions) // 30)]
        with copied(conversation, stores, context_budget=4000, **settings) as memory:
            memory.set_background("Fern", PERSONA)
            memory.set_background("Garden rules", FAQ, kind="faq")
            for i, text in enumerate(FAQ_QUESTIONS):
                asked = questions[6 * i : 6 * i + 6]
                turns = [*(question.text for question in asked), FOLLOW_UP, CHATTER[i], text, CHATTER[i - 2]]
                contexts = [memory.context(turn, session="long") for turn in turns]
                found = [100 * scorer.score(q, c.text)[0] for q, c in zip(asked + asked[-1:], contexts, strict=False)]
                got["tokens"] += [context.tokens for context in contexts]
                got["evidence %"] += found[:-1]
                got["follow-ups' evidence %"] += found[-1:]
    return got


def in_questions(conversations: list[Conversation], stores: Stores, budget: int, **settings: Any) -> Figures:
    got: Figures = defaultdict(list)
    for conversation in conversations:
        scorer = Scorer(conversation)
        with copied(conversation, stores, context_budget=budget, **settings) as memory:
            for question in conversation.questions:
                evidence, whole = scorer.score(question, memory.context(question.text).text)[:2]
                got["evidence %"].append(100 * evidence)
                if conversation.messages[0].role != "document":
                    got["whole %"].append(100 * whole)
    return got


def in_modes(conversations: list[Conversation], stores: Stores, **settings: Any) -> Figures:
    got: Figures = defaultdict(list)
    for conversation in conversations:
        with copied(conversation, stores, **settings) as memory:
            got["tokens for a remark"] += [memory.context(text).tokens for text in REMARKS]
            for name in sorted({message.name or "me" for message in conversation.messages}):
                context = memory.context(f"Brainstorm some wild ideas for a birthday surprise for {name}.")
                got["records for a brainstorm"].append(len(context.items))
    return got


def in_tool_loops(conversations: list[Conversation], stores: Stores, **settings: Any) -> Figures:
    """Each question is followed by five tool calls, and then asked twice as a search."""
    got: Figures = defaultdict(list)
    loads: list[None] = []
    with copied(conversations[0], stores, **settings) as memory:
        memory.set_background("Garden rules", lambda: loads.append(None) or FAQ, kind="faq")
        for i, question in enumerate(conversations[0].questions[:30]):
            messages: list[dict[str, Any]] = [{"role": "user", "content": question.text}]
            for step in range(5):
                memory.assemble(messages, session=f"loop {i}")
                call = {"id": str(step), "type": "function", "function": {"name": "clock", "arguments": "{}"}}
                messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
                messages.append({"role": "tool", "content": f"12:0{step}", "tool_call_id": str(step)})
            got["loads of the FAQ in a loop"].append(len(loads))
            first, again = (timeit(partial(memory.recall, f"{question.text} Say when."), number=1) for _ in range(2))
            got["time of a repeated search, % of the first"].append(100 * again / first)
            loads.clear()
    return got


def in_circumstances(stores: Stores, **settings: Any) -> Figures:
    got: Figures = defaultdict(list)
    with _empty(stores, settings) as store:
        for i, line in enumerate((CASES / "circumstances.txt").read_text("utf-8").splitlines()):
            said, word, request = line.split("|")
            for name, days in (("sent two days later %", 2), ("sent half a year later %", 183)):
                memory = store.for_user(f"{i} {days}")
                memory.add(said, session="then", at=NOW - timedelta(days=days))
                got[name].append(100 * (word in memory.context(request).text))
    return got


def in_repeats(stores: Stores, **settings: Any) -> Figures:
    """Two things are reported on each of 20 days, and six others once."""
    got: Figures = defaultdict(list)
    with _empty(stores, settings) as store:
        for i, (report, question) in enumerate(REPEATS.items()):
            memory = store.for_user(str(i))
            for day, name in enumerate([*NAMES[2:], *NAMES[:2] * 20]):
                memory.add(report.format(name), session=str(day), at=NOW - timedelta(days=50 - day))
            context = memory.context(question, budget=300)
            got["different things shown, of 8"].append(sum(name in context.text for name in NAMES))
            got["tokens"].append(context.tokens)
    return got


def in_routine(stores: Stores, **settings: Any) -> Figures:
    """A week of one to four kinds of routine report, among which three things happen."""
    got: Figures = defaultdict(list)
    with _empty(stores, settings) as store:
        for kinds in range(1, len(ROUTINES) + 1):
            memory = store.for_user(str(kinds))
            texts = [ROUTINES[number % kinds].format(10 + 7 * number % 50) for number in range(40)]
            texts[10:31:10] = NEWS
            for number, text in enumerate(texts):
                memory.add(text, session=str(number), at=NOW - timedelta(days=7, hours=-4 * number))
            context = memory.context("What happened last week?", budget=200)
            got["news shown, of 3"].append(sum(text in context.text for text in NEWS))
            shown = {re.sub(r"\d", "", item.text) for item in context.items}
            got["different things shown %"].append(100 * len(shown) / (kinds + len(NEWS)))
    return got


def _empty(stores: Stores, settings: dict[str, Any]) -> Memory:
    folder = tempfile.mkdtemp(dir=".")
    return Memory(folder, embedder=stores.embedder, clock=lambda: NOW, settings=Settings(**settings))


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("mechanisms", __doc__)
    parser.add_argument("--manual", type=absolute, metavar="SET", help="a set of documents with questions")
    parser.add_argument("--only", nargs="+", choices=SWITCHES, default=list(SWITCHES))
    args = parser.parse_args(argv)
    with running(args) as stores:
        chats = load(args.data)[: args.limit], stores
        session = "50 turns", partial(in_fifty_turns, *chats)
        questions = "Questions at 300", partial(in_questions, *chats, 300)
        repeats = "Repeats at 300", partial(in_repeats, stores)
        work: dict[str, list[tuple[str, Callable[..., Figures]]]] = {
            "surprise": [("A routine week at 200", partial(in_routine, stores)), questions],
            "decay": [("Passing circumstances", partial(in_circumstances, stores))],
            "habituation": [session],
            "working memory": [session],
            "spotlight": [questions],
            "modes": [("Other requests", partial(in_modes, *chats))],
            "chunking": [repeats],
            "cache": [("Tool loops", partial(in_tool_loops, *chats))],
        }
        if args.manual:
            manual = load(args.manual), Stores(stores.root.with_name(data_name(args.manual)), args.embedder)
            for name in ("spotlight", "modes"):
                work[name].append(("A manual at 500", partial(in_questions, *manual, 500)))
        rows = []
        for name in args.only:
            for label, measure in work[name]:
                on, off = measure(), measure(**{SWITCHES[name]: 0})
                rows += [(name, f"{label}: {k}", *(round(fmean(got[k]), 1) for got in (on, off))) for k in on]
    print(table(["Mechanism", "Measure", "On", "Off"], rows))


if __name__ == "__main__":
    main()
