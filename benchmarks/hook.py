"""How long does Claude Code wait for `biomem hook`, beside a fresh Python process that asks plain Chroma?"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks._command import Stores, new_parser, positive, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.systems import chroma, ingested
from biomem.store._model_files import locate

# It is given the model's files, so it doesn't even pay for finding them.
PLAIN_CHROMA = """
import json, sys
import chromadb, numpy, onnxruntime, tokenizers
folder, tokenizer_file, model_file = sys.argv[1:]
tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file)
if hasattr(tokenizer, "compile"):
    tokenizer.padding = None
    tokenizer = tokenizer.compile()
else:
    tokenizer.no_padding()
ids = numpy.array([tokenizer.encode(json.load(sys.stdin)["prompt"]).ids], numpy.int64)
feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
session = onnxruntime.InferenceSession(model_file)
vector = session.run(None, {node.name: feed[node.name] for node in session.get_inputs()})[0][0].mean(axis=0)
client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
found = client.get_collection("messages", embedding_function=None).query([vector], n_results=10)
print(json.dumps(found["documents"][0]))
"""


def commands(conversation: Conversation, stores: Stores) -> dict[str, list[str]]:
    kept, plain = stores.folder("biomem", conversation), stores.folder("chroma", conversation)
    with ExitStack() as stack:
        (user,) = ingested(conversation, kept, stack, stores.embedder).users()
        chroma(conversation, plain, stack, stores.embedder)
    # The hook stores each prompt, so it gets a copy.
    copy = shutil.copytree(kept, Path("hook-store").absolute())
    files = map(str, locate(stores.embedder, offline=False))
    return {
        "biomem hook": [str(Path(sys.executable).with_name("biomem")), "hook", "--path", str(copy), "--user", user],
        "plain Chroma": [sys.executable, "-c", PLAIN_CHROMA, str(plain), *files],
    }


def measure(conversation: Conversation, runs: int, stores: Stores) -> dict[str, list[float]]:
    """Each side's seconds from start to exit. The first run warms the caches, and isn't counted."""
    sides = commands(conversation, stores)
    env = os.environ | {"BIOMEM_EMBEDDER": stores.embedder, "ORT_DISABLE_TELEMETRY": "1"}
    # Both sides get compiled modules, as pip installs them, however this environment was made.
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path("bytecode").absolute())}
    times: dict[str, list[float]] = {name: [] for name in sides}
    answered = set()
    for i in range(runs + 1):
        question = conversation.questions[i % len(conversation.questions)].text
        event = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "benchmark", "prompt": question})
        # They take turns to go first, so that a busy machine favours neither.
        for name in sorted(sides, reverse=bool(i % 2)):
            start = time.perf_counter()
            output = subprocess.run(sides[name], input=event.encode(), stdout=subprocess.PIPE, env=env, check=True)
            times[name] += [time.perf_counter() - start] if i else []
            answered |= {name} if output.stdout else set()
    if silent := sides.keys() - answered:
        sys.exit(f"error: {silent.pop()} recalled nothing, so its time says nothing")
    return times


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("hook", __doc__)
    parser.add_argument("--runs", type=positive, default=20, help="questions to ask of the first conversation")
    args = parser.parse_args(argv)
    with running(args) as stores:
        conversation = load(args.data)[0]
        times = measure(conversation, args.runs, stores)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    rows = [[name, len(s), f"{medians[name]:.2f}", f"{min(s):.2f}", f"{max(s):.2f}"] for name, s in times.items()]
    print(table(["Process", "Runs", "Median s", "Fastest s", "Slowest s"], rows))
    ratio = medians["biomem hook"] / medians["plain Chroma"]
    print(f"\n{len(conversation.messages):,} messages. biomem hook / plain Chroma, by median: {ratio:.2f}")


if __name__ == "__main__":
    main()
