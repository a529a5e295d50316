"""Replay tool-using transcripts through a real agent and the real clients, against strict loopback servers.

    python -m benchmarks.replay FILE [--budgets 2500 4000] [--servers NAME ...] [--limit N] [--without-biomem]

FILE is as for `benchmarks.tool_runs`. The server gives each recorded reply in turn, and the tools each recorded result.
Each transcript's user has a standing instruction, and an earlier session to recall from. The exit status is 1 if a
request is refused, over budget or lacks the newest messages, or if the store doesn't hold each message once, in full.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from itertools import takewhile

import anthropic
import openai
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

import biomem
from benchmarks._command import absolute, positive, table
from benchmarks._providers import SERVERS, serving
from benchmarks.tool_runs import count, holds_newest, load, overflow, rendered, share
from biomem.adapters.langchain import BiomemMiddleware
from tests.conversations import blocks, least_tokens, text_of

FAILURES = {"Refused": "refused", "Over budget": "over", "Lacks the newest": "lacking", "Stored wrongly": "misstored"}
_RULE = "Always answer in British English."
_ENDING = {"role": "assistant", "content": "The recording ends here."}


class Recording:
    """Plays the model's and the tools' parts of one transcript, and tallies the requests."""

    def __init__(self, messages, budget):
        self.messages, self.budget, self.tally = _with_unique_ids(messages), budget, Counter()
        self.position = 0
        self._results = {}
        self._previous = []

    def answer(self, prompt, tools):
        said, text = self.messages[: self.position], "".join(rendered(prompt))
        self.tally.update(requests=1, over=least_tokens(prompt, count, tools) > self.budget)
        self.tally.update(recalled='<memory note="recalled' in text, ruled=_RULE in text)
        if self.position == len(self.messages) or self.messages[self.position]["role"] != "assistant":
            return _ENDING
        self.tally.update(lacking=not holds_newest(prompt, said))
        if said[-1]["role"] == "tool":
            self.tally.update(rounds=1, thinking=bool(blocks(prompt[-2], "thinking")))
        reply = self.messages[self.position]
        if least_tokens(said, count, tools) > self.budget:
            self.tally += overflow(prompt, self._previous, said, reply)
        self._previous = prompt
        results = list(takewhile(lambda message: message["role"] == "tool", self.messages[self.position + 1 :]))
        self._results = {result["tool_call_id"]: text_of(result) for result in results}
        self.position += 1 + len(results)
        return {"role": "assistant", "content": reply["content"], "tool_calls": reply.get("tool_calls")}

    def tools(self, schemas):
        """Those of the transcript, or where it has no schemas, one that takes anything for each name that it calls."""

        def run(run_config: RunnableConfig, **_):
            return self._results.get(run_config["metadata"]["lc_tool_call_id"], "The recording has no result.")

        called = {call["function"]["name"] for message in self.messages for call in message.get("tool_calls") or ()}
        functions = {name: {} for name in sorted(called)} | {
            s["function"]["name"]: s["function"] for s in schemas or ()
        }
        return [
            StructuredTool(
                name=name,
                description=function.get("description", ""),
                args_schema=function.get("parameters") or {"type": "object", "properties": {}},
                func=run,
            )
            for name, function in functions.items()
        ]


def _with_unique_ids(messages):
    """A provider never gives two calls one id, though a recording may."""
    renamed, turn = [], 0
    for position, message in enumerate(messages):
        if calls := message.get("tool_calls"):
            turn = position
            message = {**message, "tool_calls": [{**call, "id": f"{call['id']}_{turn}"} for call in calls]}
        elif message["role"] == "tool":
            message = {**message, "tool_call_id": f"{message['tool_call_id']}_{turn}"}
        renamed.append(message)
    return renamed


def play(recording, schemas, model, memory):
    """Run an agent through the transcript's user messages. Without `memory` it has no middleware."""
    messages, config = recording.messages, {"configurable": {"thread_id": "replay"}}
    system = text_of(messages[0]) if messages[0]["role"] == "system" else None
    middleware = [BiomemMiddleware(memory=memory, budget=recording.budget)] if memory else []
    agent = create_agent(
        model, recording.tools(schemas), system_prompt=system, middleware=middleware, checkpointer=InMemorySaver()
    )
    if memory:
        request = next(text_of(message) for message in messages if message["role"] == "user")
        memory.add(_RULE, session="earlier", at="2024-03-02")
        memory.add(f"Last time I wrote: {' '.join(request.split()[:40])}", session="earlier", at="2024-03-02")
    saved = []
    while recording.position < len(messages):
        message = messages[recording.position]
        recording.position += 1
        if message["role"] == "user":
            try:
                saved = agent.invoke({"messages": [("user", message["content"])]}, config)["messages"]
            except (openai.BadRequestError, anthropic.BadRequestError) as error:
                print(f"refused: {error}", file=sys.stderr)
                recording.tally.update(requests=1, refused=1)
                return
    if memory:
        stored = [(record.id, text_of(record.message).strip()) for record in memory.history("replay")]
        said = [m for m in saved if m.content or m.type == "tool" or getattr(m, "tool_calls", None)]
        wanted = [(message.id, message.text.strip()) for message in said]
        recording.tally.update(misstored=stored != wanted)


def measure(runs, budget, server, *, with_biomem=True):
    """The tally over all transcripts, each a user of its own."""
    recordings = []
    with (
        tempfile.TemporaryDirectory() as folder,
        biomem.Memory(folder) as memory,
        serving(SERVERS[server](), lambda *request: recordings[-1].answer(*request)) as model,
    ):
        for number, (messages, schemas) in enumerate(runs):
            recordings.append(Recording(messages, budget))
            play(recordings[-1], schemas, model, memory.for_user(f"user-{number}") if with_biomem else None)
    return sum((recording.tally for recording in recordings), Counter())


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=absolute)
    parser.add_argument("--budgets", type=positive, nargs="+", default=[2500, 4000])
    parser.add_argument("--servers", choices=SERVERS, nargs="+", default=["binding", "open-round", "alternating"])
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N transcripts")
    parser.add_argument("--without-biomem", action="store_true", help="the same agent with no middleware")
    options = parser.parse_args(arguments)
    try:
        runs = load(options.file)[: options.limit]
        results = {
            (budget, server): measure(runs, budget, server, with_biomem=not options.without_biomem)
            for budget in options.budgets
            for server in options.servers
        }
    except (OSError, json.JSONDecodeError, biomem.BiomemError) as error:
        sys.exit(f"error: {error}")
    counts = {"Requests": "requests", "With recall": "recalled", "With the rule": "ruled", "Overflow": "overflows"}
    counts |= FAILURES
    shares = {"Ids kept": ("kept", "taken"), "Prefix tokens shared": ("shared", "tokens")}
    shares["Rounds with their thinking"] = ("thinking", "rounds")
    rows = [
        [
            server,
            *(f"{n:,}" for n in (budget, *(tally[key] for key in counts.values()))),
            *(share(tally, *keys) for keys in shares.values()),
        ]
        for (budget, server), tally in results.items()
    ]
    print(table(["Server", "Budget", *counts, *shares], rows))
    return int(any(tally[name] for tally in results.values() for name in FAILURES.values()))


if __name__ == "__main__":
    sys.exit(main())
