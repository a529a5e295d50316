"""What does a new turn through LangChain's middleware cost with a long resent history, beside another commit's?

Each side is a process of its own, with a scripted model, and they take turns.
"""

from __future__ import annotations

import itertools
import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import load
from benchmarks.scale_timing import HEADER, compared, in_turns

ROOT = Path(__file__).parent.parent
AGENT = """import itertools, json, sys
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from biomem import Memory
from biomem.adapters.langchain import BiomemMiddleware

texts = json.loads(input())
history = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
model = GenericFakeChatModel(messages=(f"{text} ({i})" for i, text in enumerate(itertools.cycle(texts))))
with Memory(sys.argv[1]) as memory:
    agent = create_agent(model, [], middleware=[BiomemMiddleware(memory=memory, user="u", budget=int(sys.argv[2]))])
    for line in sys.stdin:
        asked = {"role": "user", "content": json.loads(line)}
        history = agent.invoke({"messages": [*history, asked]}, {"configurable": {"thread_id": "t"}})["messages"]
        print(flush=True)"""


def checked_out(commit: str) -> Path:
    """A folder from which `biomem` imports as it was at that commit."""
    folder, archive = Path("other").resolve(), Path("other.tar").resolve()
    subprocess.run(["git", "archive", "-o", archive, "--end-of-options", commit], cwd=ROOT, check=True)
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    (folder / "biomimetic").rename(folder / "biomem")
    for name in ("prompt", "adapters"):
        shutil.move(folder / name, folder / "biomem")
    return folder


def agent(stack: ExitStack, store: str, texts: list[str], budget: int, **environment: str) -> Callable[[str], None]:
    command, pipe = [sys.executable, "-c", AGENT, store, str(budget)], subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | environment)
    stack.enter_context(process)
    print(json.dumps(texts), file=process.stdin, flush=True)

    def turn(question: str) -> None:
        print(json.dumps(question), file=process.stdin, flush=True)
        if not process.stdout.readline():
            sys.exit("error: the agent's process ended early.")

    return turn


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("resending", __doc__)
    parser.add_argument("--against", default="HEAD", metavar="COMMIT")
    parser.add_argument("--messages", type=positive, default=1000)
    parser.add_argument("--turns", type=positive, default=60)
    parser.add_argument("--budget", type=positive, default=4000)
    args = parser.parse_args(argv)
    with running(args), ExitStack() as stack:
        conversations = load(args.data)[: args.limit]
        texts = list(itertools.islice((m.text for c in conversations for m in c.messages), args.messages))
        questions = list(dict.fromkeys(q.text for c in conversations for q in c.questions))[: args.turns]
        ours = agent(stack, "ours", texts, args.budget)
        theirs = agent(stack, "theirs", texts, args.budget, PYTHONPATH=str(checked_out(args.against)))
        times = in_turns(questions, ours, theirs, warm_up=min(3, len(questions) - 1))
    print(table(HEADER, [compared(f"A turn with {len(texts):,} resent messages", times[0], args.against, times[1])]))


if __name__ == "__main__":
    main()
