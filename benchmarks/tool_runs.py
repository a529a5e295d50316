"""Replay every model call of tool-using transcripts, and compare biomem's prompts with LangChain's `trim_messages`.

    python -m benchmarks.tool_runs FILE [--budgets 2500 4000] [--one-user]

FILE is JSON, gzipped or not: a list of transcripts, each a list of OpenAI messages or an object with `messages` and
`tools`. The exit status is 1 if any of biomem's prompts is over budget, invalid, or lacks the newest messages.
"""

import argparse
import gzip
import json
import re
import sys
import tempfile
from collections import Counter

from langchain_core.messages import convert_to_messages, trim_messages

import biomem
from benchmarks._command import absolute, positive, running
from benchmarks.corpora import DataError
from biomem.prompt._messages import REPLY_TOKENS, message_tokens, tools_tokens
from biomem.text._tokens import CachedCounter, load_counter
from tests.conversations import (
    before_pause,
    blocks,
    ends_with_excerpt,
    faults,
    is_excerpt,
    is_question,
    least_tokens,
    text_of,
)

count = CachedCounter(load_counter("o200k_base", offline=False))


def load(path):
    data = path.read_bytes()
    try:
        runs = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
        return [(run, None) if isinstance(run, list) else (run["messages"], run.get("tools")) for run in runs]
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{path} is not a JSON list of transcripts ({error!r}).") from error


def trimmed(messages, tools, budget):
    """The newest messages that fit. It may start anywhere, even on an orphan result, which keeps the most."""
    converted = convert_to_messages(
        [{**m, "content": m["content"] or "", "id": str(i)} for i, m in enumerate(messages)]
    )
    kept = trim_messages(
        converted,
        max_tokens=max(0, budget - REPLY_TOKENS - tools_tokens(tools, count)),
        token_counter=lambda some: sum(message_tokens(messages[int(m.id)], count) for m in some),
        include_system=True,
    )
    return [messages[int(m.id)] for m in kept]


def rendered(messages):
    """The prompt as a model reads it, in OpenAI's shape or Anthropic's, leaving out the system message."""

    def read(message):
        calls = [(c["function"]["name"], c["function"]["arguments"]) for c in message.get("tool_calls") or ()]
        calls += [(use["name"], json.dumps(use["input"])) for use in blocks(message, "tool_use")]
        thoughts = "".join(f"<thinking>{block['thinking']}" for block in blocks(message, "thinking"))
        said = text_of(message).strip()
        return f"<{message['role']}>{thoughts}{said}" + "".join(f"<call>{name}{given}" for name, given in calls)

    return [read(message) for message in messages if message["role"] != "system"]


def shared_start(ours, other):
    pairs = enumerate(zip(ours, other, strict=False))
    return ours[: next((i for i, (a, b) in pairs if a != b), len(other))]


def codes(value):
    """The ids and codes in a call's arguments: strings with no space that hold a digit or are in capitals."""
    if isinstance(value, dict | list):
        return {code for item in (value.values() if isinstance(value, dict) else value) for code in codes(item)}
    is_code = isinstance(value, str) and re.fullmatch(r"\S{3,}", value) and (value.isupper() or re.search(r"\d", value))
    return {value} if is_code else set()


def holds_newest(prompt, messages):
    """Whether it has the newest user message, and ends with the newest result, or with that and a pause."""
    prompt = before_pause(prompt)
    question = text_of(next(m for m in reversed(messages) if m["role"] == "user"))
    spoken = (text_of(m) for m in reversed(prompt) if is_question(m))
    asked = next((text for text in spoken if not text.startswith("[Automatic note")), "")
    if not ends_with_excerpt(asked, question):
        return False
    last, result = messages[-1], [prompt[-1], *blocks(prompt[-1], "tool_result")][-1]
    return last["role"] != "tool" or (
        result.get("tool_call_id", result.get("tool_use_id")) == last["tool_call_id"]
        and is_excerpt(text_of(result), text_of(last))
    )


def holds_task(prompt, messages):
    """Whether the conversation's first request is still one of the user's messages, shortened or not."""
    task = next(m for m in messages if m["role"] == "user")
    return any(holds_newest([m], [task]) for m in prompt if m["role"] == "user")


def overflow(prompt, previous, sent, reply):
    """The tally of one call whose history, `sent`, is over the budget. `previous` is the prompt of the call before."""
    parts, before = rendered(prompt), rendered(previous)
    text, earlier = "".join(parts), "".join(rendered(sent))
    arguments = [json.loads(c["function"]["arguments"]) for c in reply.get("tool_calls") or ()]
    taken = [code for code in codes(arguments) if code in earlier]
    return Counter(
        overflows=1,
        task=holds_task(prompt, sent),
        taken=len(taken),
        kept=sum(code in text for code in taken),
        tokens=count(text),
        shared=count(shared_start(text, "".join(before))),
        whole=count("".join(shared_start(parts, before))),
    )


def replay(messages, tools, budget, assemble):
    tally, previous = Counter(), []
    for position, reply in enumerate(messages):
        if reply["role"] != "assistant":
            continue
        sent = messages[:position]
        prompt = assemble(sent)
        tally["calls"] += 1
        tally["over"] += least_tokens(prompt, count, tools) > budget
        tally["invalid"] += bool(faults(prompt))
        tally["lacking"] += not holds_newest(prompt, sent)
        if REPLY_TOKENS + tools_tokens(tools, count) + sum(message_tokens(m, count) for m in sent) > budget:
            tally += overflow(prompt, previous, sent, reply)
        previous = prompt
    return tally


def measure(runs, budget, one_user):
    ours, theirs = Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder, biomem.Memory(path=folder) as memory:
        for number, (messages, tools) in enumerate(runs):
            view = memory if one_user else memory.for_user(f"user-{number}")

            def assemble(sent, view=view, tools=tools, session=f"run-{number}"):
                return view.assemble(sent, session=session, budget=budget, tools=tools).messages

            ours += replay(messages, tools, budget, assemble)
            theirs += replay(messages, tools, budget, lambda sent, tools=tools: trimmed(sent, tools, budget))
    return ours, theirs


def share(tally, part, total):
    return f"{tally[part]:,} ({tally[part] / tally[total]:.1%})" if tally[total] else "none"


def row(budget, name, tally):
    cells = [f"{budget:,}", name, f"{tally['overflows']:,} of {tally['calls']:,}"]
    cells += [str(tally[key]) for key in ("over", "invalid", "lacking")]
    shares = [("task", "overflows"), ("kept", "taken"), ("shared", "tokens"), ("whole", "tokens")]
    cells += [share(tally, *keys) for keys in shares]
    return f"| {' | '.join(cells)} |"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="FILE", type=absolute)
    parser.add_argument("--budgets", type=positive, nargs="+", default=[2500, 4000])
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N transcripts")
    parser.add_argument("--one-user", action="store_true", help="let each transcript recall from those before it")
    parser.set_defaults(stores=None, embedder=None)
    options = parser.parse_args(argv)
    with running(options):
        return report(load(options.data)[: options.limit], options)


def report(runs, options):
    failures = 0
    print(
        "| Budget | Prompt | Calls that overflow | Over budget | Invalid | Lacks the newest | First request kept "
        "| Ids kept | Prefix tokens shared | In whole messages |\n" + "|---" * 10 + "|"
    )
    for budget in options.budgets:
        ours, theirs = measure(runs, budget, options.one_user)
        print(row(budget, "biomem", ours), row(budget, "`trim_messages`", theirs), sep="\n", flush=True)
        failures += ours["over"] + ours["invalid"] + ours["lacking"]
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
