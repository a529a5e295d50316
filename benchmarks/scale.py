"""Speed and memory as a store grows, beside plain Chroma with the same embedder in the same run.

The sides of each ratio take turns. Large stores are loaded with precomputed vectors, on both sides.
"""

from __future__ import annotations

import itertools
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import load
from benchmarks.scale_stores import Workload, add_to_chroma, plain_chroma
from benchmarks.scale_timing import BUDGET, HEADER, WARM_UP, Rows, compared, copy_of, in_turns
from benchmarks.scale_users import beside_an_import, sharing, upset
from benchmarks.systems import TOKENS_PER_CANDIDATE, count_tokens
from biomem import Memory
from biomem.store import _chroma

CANDIDATES = BUDGET // TOKENS_PER_CANDIDATE
OPEN_FILES = 1024

COLD_BIOMEM = (
    "import sys, biomem; biomem.Memory(sys.argv[1], embedder=sys.argv[2]).context(sys.argv[3], budget={budget})"
)
COLD_CHROMA = """import sys, chromadb
from biomem.store import _onnx
collection = chromadb.PersistentClient(sys.argv[1]).get_collection("messages", embedding_function=None)
collection.query(_onnx.load(sys.argv[2], offline=False)([sys.argv[3]]), n_results={candidates}, include=[])"""


def settled(memory: Memory) -> str:
    """Bring a store to where it is after a while in use. Returns how it then searches."""
    memory.context("What did we talk about first?")
    memory._view.engine.chroma.catch_up()
    return str(memory.context("What did we talk about last?").explain().search)


def resident_megabytes() -> float:
    """With embedded Chroma's process."""
    own = psutil.Process()
    return sum(process.memory_info().rss for process in (own, *own.children())) / 2**20


def adding(work: Workload, args: Any) -> Rows:
    small, large = args.sizes[0], args.sizes[-1]
    with ExitStack() as stack:
        copies = [stack.enter_context(copy_of(work.store(size))) for size in (small, large)]
        memories = [stack.enter_context(work.open(folder)) for folder in copies]
        collection = stack.enter_context(plain_chroma(stack.enter_context(copy_of(work.chroma_store(small)))))
        for memory in memories:
            settled(memory)

        def plain(number: int) -> None:
            message = work.message(number)
            add_to_chroma(collection, [number], [message], work.embed([message["content"]]))

        sides = [lambda number, memory=memory: memory.add(work.message(number)["content"]) for memory in memories]
        few, many, theirs = in_turns(range(large, large + args.repeats), *sides, plain)
    yield compared(f"`add` at {small:,} messages", few, "embedding and Chroma's add", theirs)
    yield compared(f"`add` at {large:,} messages", many, f"`add` at {small:,}", few)


def bulk(work: Workload, args: Any) -> Rows:
    """Chroma is given the pieces that biomem embedded."""
    said = (m for chat in work.conversations for m in chat.messages)
    messages = [{"role": m.role, "name": m.name, "content": m.text, "session": m.session, "at": m.at} for m in said]
    work.embed(["Load the model first."])
    with tempfile.TemporaryDirectory(dir=work.root) as scratch, work.open(Path(scratch, "biomem")) as memory:
        embedder = memory._view.engine.embedder

        def ours(_: None) -> None:
            memory.add_messages(messages)
            memory._view.engine.chroma.catch_up()

        def plain(_: None) -> None:
            pieces = [piece for call in spy.call_args_list for piece in call.args[0]]
            with plain_chroma(Path(scratch, "chroma")) as collection:
                for start in range(0, len(pieces), 1000):
                    part = [messages[0] | {"content": piece} for piece in pieces[start : start + 1000]]
                    add_to_chroma(collection, range(start, start + len(part)), part, work.embed(pieces[start:][:1000]))

        with mock.patch.object(embedder, "texts", wraps=embedder.texts) as spy:
            times = in_turns([None], ours, plain, warm_up=0)
    tokens = sum(count_tokens(message["content"]) for message in messages)
    yield compared(f"Importing {len(messages):,} messages of {tokens:,} tokens", times[0], "Chroma", times[1])


def asking(work: Workload, args: Any) -> Rows:
    for size, search in [*((size, "auto") for size in args.sizes), (args.sizes[-1], "scan")]:
        with work.open(work.store(size), search=search) as memory, plain_chroma(work.chroma_store(size)) as collection:
            path = settled(memory) if search == "auto" else memory.context("What now?").explain().search
            ours, theirs = in_turns(
                work.questions[: args.repeats],
                lambda question: memory.context(question, budget=BUDGET),
                lambda question: collection.query(work.embed([question]), n_results=CANDIDATES, include=[]),
            )
        yield compared(f"`context` at {size:,} messages ({path})", ours, "embedding and Chroma's query", theirs)


def _among_users(work: Workload, args: Any) -> list[list[str]]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    size, question = args.sizes[0], work.questions[0]
    with work.open(work.store(size, args.users - 1)) as crowded:
        settled(crowded)
        sizes = []
        for _ in range(2):
            for user in crowded.users():
                crowded.for_user(user).context(question, budget=BUDGET)
            sizes.append(resident_megabytes())
        files = sum(process.num_fds() for process in (psutil.Process(), *psutil.Process().children()))
        with work.open(work.store(size)) as alone:
            settled(alone)
            sides = [lambda asked, memory=memory: memory.context(asked, budget=BUDGET) for memory in (crowded, alone)]
            among, apart = in_turns(work.questions[: args.repeats], *sides)
    return [
        compared(f"`context` for one user among {args.users:,}", among, "that user alone", apart),
        [f"Resident after serving each of them twice, with {files} open files", *_growth(sizes, "after once")],
    ]


def _growth(sizes: Sequence[float], earlier: str) -> list[str]:
    return [f"{sizes[1]:.0f} MB", earlier, f"{sizes[0]:.0f} MB", f"{sizes[1] / sizes[0]:.2f}"]


def _over_turns(work: Workload, args: Any) -> list[list[str]]:
    size, sizes = args.sizes[-1], []
    with copy_of(work.store(size)) as folder, work.open(folder, context_cache_enabled=True) as memory:
        settled(memory)
        numbers = itertools.count(size)
        for turns in (args.turns // 100, args.turns):
            for number in itertools.islice(numbers, turns):
                message = work.message(number)
                memory.add(message["content"], session=message["session"])
                memory.context(work.questions[number % len(work.questions)], session=message["session"], budget=BUDGET)
            sizes.append(resident_megabytes())
    return [[f"Resident at {size:,} messages and {args.turns:,} more turns", *_growth(sizes, "before those turns")]]


def _with_one_record(work: Workload) -> list[float]:
    with tempfile.TemporaryDirectory(dir=work.root) as scratch, work.open(Path(scratch)) as memory:
        memory.add("I live in Oslo.")
        memory.context("Where do I live?")
        first = resident_megabytes()
        time.sleep(1.5 * _chroma.INTERVAL_SECONDS)
        return [first, resident_megabytes()]


def smallest(work: Workload, args: Any) -> Rows:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        sizes = pool.submit(_with_one_record, Workload([], work.embedder, work.root)).result()
    yield ["Resident with one record, after a while", *_growth(sizes, "after the first answer")]


def apart(part: Callable[[Workload, Any], list[list[str]]]) -> Callable[[Workload, Any], Rows]:
    """In a new process, whose memory holds nothing else."""

    def run(work: Workload, args: Any) -> Rows:
        for size, others in ((args.sizes[0], 0), (args.sizes[0], args.users - 1), (args.sizes[-1], 0)):
            work.store(size, others)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(part, Workload(work.conversations, work.embedder, work.root), args).result()

    return run


def starting(work: Workload, args: Any) -> Rows:
    size = args.sizes[-1]
    programs = {
        work.store(size): COLD_BIOMEM.format(budget=BUDGET),
        work.chroma_store(size): COLD_CHROMA.format(candidates=CANDIDATES),
    }
    sides = [
        lambda asked, f=folder, p=program: subprocess.run(
            [sys.executable, "-c", p, f, work.embedder, asked], check=True
        )
        for folder, program in programs.items()
    ]
    ours, theirs = in_turns(work.questions[: max(args.repeats // 30, 1)], *sides, warm_up=0)
    yield compared(f"A new process's first answer at {size:,} messages", ours, "Chroma", theirs)
    stored = [sum(path.stat().st_size for path in folder.rglob("*")) / size for folder in programs]
    yield [
        "Bytes on disk for a message",
        f"{stored[0]:,.0f}",
        "Chroma",
        f"{stored[1]:,.0f}",
        f"{stored[0] / stored[1]:.2f}",
    ]


PARTS = {
    "add": adding,
    "bulk": bulk,
    "context": asking,
    "import": beside_an_import,
    "library": sharing,
    "upset": upset,
    "users": apart(_among_users),
    "memory": apart(_over_turns),
    "smallest": smallest,
    "start": starting,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("scale", __doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sizes", nargs="+", type=positive, default=[1000, 10_000, 100_000], help="smallest first")
    parser.add_argument("--users", type=positive, default=2000)
    parser.add_argument("--imported", type=positive, default=20_000)
    parser.add_argument("--turns", type=positive, default=10_000)
    parser.add_argument("--repeats", type=positive, default=100)
    args = parser.parse_args(argv)
    with running(args) as stores:
        conversations = load(args.data)[: args.limit]
        root = stores.folder(f"scale-{len(conversations)}", conversations[0])
        work = Workload(conversations, args.embedder, root)
        if min(args.repeats, len(work.questions)) <= WARM_UP:
            parser.error(f"the first {WARM_UP} questions only warm up, so more are needed")
        print(table(HEADER, []))
        for part in args.parts:
            for row in PARTS[part](work, args):
                print(table(HEADER, [row]).splitlines()[-1], flush=True)  # A run is long, so each row shows at once.


if __name__ == "__main__":
    main()
