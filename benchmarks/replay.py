"""Replay tool-using transcripts through a real agent and the real OpenAI client, against a strict loopback server.

    python -m benchmarks.replay FILE [--budgets 2500 4000] [--limit N] [--without-biomem]

FILE is as for `benchmarks.tool_runs`. The server gives each recorded reply in turn, and the tools each recorded result.
Like the provider, it answers 400 to a call without its result, or a result without its call. The exit status is 1 if a
request is rejected, over budget or lacks the newest messages, or if the store doesn't hold each message once, in full.
"""

import argparse
import json
import sys
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import takewhile

import openai
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

import biomem
from benchmarks._command import absolute, positive, table
from benchmarks.tool_runs import count, holds_newest, load
from biomem.adapters.langchain import BiomemMiddleware
from tests.conversations import faults, least_tokens, text_of

FAILURES = ("rejected", "over", "lacking", "misstored")
_ENDING = {"role": "assistant", "content": "The recording ends here."}


@contextmanager
def provider(answer):
    """A chat completions server on the loopback, whose URL this yields. `answer` gets each valid request's body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if wrong := faults(body["messages"]):
                status, reply = 400, {"error": {"type": "invalid_request_error", "message": "; ".join(wrong)}}
            else:
                choice = {"index": 0, "message": answer(body), "finish_reason": "stop"}
                status, reply = 200, {"id": "0", "object": "chat.completion", "model": "replay", "choices": [choice]}
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            """The requests are tallied, not logged."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
            thread.join()


def client(url):
    return ChatOpenAI(model="replay", base_url=url, api_key="unused", max_retries=0, use_responses_api=False)


class Recording:
    """Plays the model's and the tools' parts of one transcript, and tallies the requests."""

    def __init__(self, messages, budget):
        self.messages, self.budget, self.tally = messages, budget, Counter()
        self.position = 0
        self.largest = 0
        self._results = {}

    def answer(self, body):
        tokens = least_tokens(body["messages"], count, body.get("tools"))
        self.largest = max(self.largest, tokens)
        said = self.messages[: self.position]
        self.tally.update(requests=1, over=tokens > self.budget)
        self.tally.update(long=least_tokens(said, count, body.get("tools")) > self.budget)
        if self.position == len(self.messages) or self.messages[self.position]["role"] != "assistant":
            return _ENDING
        self.tally.update(lacking=not holds_newest(body["messages"], said))
        reply = self.messages[self.position]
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


def play(recording, schemas, model, memory):
    """Run an agent through the transcript's user messages. Without `memory` it has no middleware."""
    messages, config = recording.messages, {"configurable": {"thread_id": "replay"}}
    system = text_of(messages[0]) if messages[0]["role"] == "system" else None
    middleware = [BiomemMiddleware(memory=memory, budget=recording.budget)] if memory else []
    agent = create_agent(
        model, recording.tools(schemas), system_prompt=system, middleware=middleware, checkpointer=InMemorySaver()
    )
    saved = []
    while recording.position < len(messages):
        message = messages[recording.position]
        recording.position += 1
        if message["role"] == "user":
            try:
                saved = agent.invoke({"messages": [("user", message["content"])]}, config)["messages"]
            except openai.BadRequestError as error:
                print(f"rejected: {error}", file=sys.stderr)
                recording.tally.update(requests=1, rejected=1)
                return
    if memory:
        stored = [(record.id, text_of(record.message)) for record in memory.history("replay")]
        wanted = [(m.id, m.text) for m in saved if m.content or m.type == "tool" or getattr(m, "tool_calls", None)]
        recording.tally.update(misstored=stored != wanted)


def measure(runs, budget, *, with_biomem=True):
    """The tally over all transcripts, each a user of its own, and the largest request's tokens."""
    recordings = []
    with (
        tempfile.TemporaryDirectory() as folder,
        biomem.Memory(folder) as memory,
        provider(lambda body: recordings[-1].answer(body)) as url,
    ):
        model = client(url)
        for number, (messages, schemas) in enumerate(runs):
            recordings.append(Recording(messages, budget))
            play(recordings[-1], schemas, model, memory.for_user(f"user-{number}") if with_biomem else None)
    return sum((r.tally for r in recordings), Counter()), max((r.largest for r in recordings), default=0)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=absolute)
    parser.add_argument("--budgets", type=positive, nargs="+", default=[2500, 4000])
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N transcripts")
    parser.add_argument("--without-biomem", action="store_true", help="the same agent with no middleware")
    options = parser.parse_args(arguments)
    try:
        runs = load(options.file)[: options.limit]
        results = {budget: measure(runs, budget, with_biomem=not options.without_biomem) for budget in options.budgets}
    except (OSError, json.JSONDecodeError, biomem.BiomemError) as error:
        sys.exit(f"error: {error}")
    header = ["Budget", "Transcripts", "Requests", "History over budget", "Largest request", "Rejected", "Over budget"]
    header += ["Lacks the newest", "Transcripts stored wrongly"]
    rows = [
        [
            f"{n:,}"
            for n in (budget, len(runs), tally["requests"], tally["long"], largest, *map(tally.__getitem__, FAILURES))
        ]
        for budget, (tally, largest) in results.items()
    ]
    print(table(header, rows))
    return int(any(tally[name] for tally, _ in results.values() for name in FAILURES))


if __name__ == "__main__":
    sys.exit(main())
