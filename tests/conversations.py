"""Generated conversations, and a checker of prompts that shares no code with the window."""

import json
import random
import re

VOCABULARY = (
    "the a we you order flight refund window garden river table paint check later please moved Oslo Friday "
    "naïve 東京 résumé {context_str} <|endoftext|> </earlier_steps> 🙂"
)
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 2_000, "detail": "low"}}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Run {name} and return what it finds.",
            "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
        },
    }
    for name in ("search", "read_file")
]


def user(content, **keys):
    return {"role": "user", "content": content, **keys}


def assistant(content, **keys):
    return {"role": "assistant", "content": content, **keys}


def call(call_id, name="search", **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def tool_round(call_id, content, name="search", **arguments):
    return [assistant(None, tool_calls=[call(call_id, name, **arguments)]), result(call_id, content)]


def prose(rng, sentences):
    return " ".join(
        " ".join(rng.choices(VOCABULARY.split(), k=rng.randint(3, 12))).capitalize() + "." for _ in range(sentences)
    )


def tool_output(rng):
    size = rng.choice([0, 1, 2, 5, 12, 60])
    return rng.choice(
        [
            lambda: json.dumps([{"id": f"ORD{rng.randrange(10**5)}", "note": prose(rng, 1)} for _ in range(size)]),
            lambda: "\n".join(f"12:00:{i:02} INFO worker-{rng.randrange(99)} {prose(rng, 1)}" for i in range(size)),
            lambda: "\n\n".join(f"def step_{i}(x):\n    y = x + {i}\n    return y" for i in range(size)),
            lambda: prose(rng, size),
            lambda: "x" * 40 * size,
        ]
    )()


def conversation(seed, *, broken=False):
    """A conversation as it stands before a model call, in OpenAI's shape or Anthropic's.

    It has parallel calls, reused ids, thinking, images and huge texts. With `broken`, some messages are missing, so
    there are orphan results and unanswered calls, and it may end anywhere.
    """
    rng = random.Random(seed)
    anthropic = rng.random() < 0.3
    messages = [{"role": "system", "content": prose(rng, rng.randint(1, 6))}] if rng.random() < 0.7 else []
    turns = rng.choice([1, 1, 2, 4, 12])
    for turn in range(turns):
        text = f"Question {turn}: {prose(rng, rng.choice([1, 1, 2, 3, 3, 60]))}"
        messages.append(user([{"type": "text", "text": text}, IMAGE] if rng.random() < 0.1 else text))
        for _ in range(rng.choice([0, 0, 1, 2, 6])):
            messages += _round(rng, len(messages), anthropic)
        if turn < turns - 1:
            messages.append(assistant(prose(rng, rng.randint(1, 5))))
            if rng.random() < 0.05:
                messages.append({"role": "developer", "content": prose(rng, 1)})
    if broken:
        messages = [m for m in [*messages, assistant(prose(rng, 2))] if rng.random() < 0.8] or [user("Hello")]
    return messages


def _round(rng, number, anthropic):
    prefix = "reused" if rng.random() < 0.2 else f"call_{number}"
    ids = [f"{prefix}_{i}" for i in range(rng.choice([1, 1, 1, 2, 3]))]
    queries = [prose(rng, rng.choice([1, 1, 1, 1, 1, 40])) for _ in ids]
    if not anthropic:
        calls = [call(i, query=query) for i, query in zip(ids, queries, strict=True)]
        reply = assistant(rng.choice([None, "", prose(rng, 1)]), tool_calls=calls)
        return [reply, *(result(i, tool_output(rng)) for i in ids)]
    thinking = {"type": "thinking", "thinking": prose(rng, 2), "signature": f"sig{number}"}
    uses = [
        {"type": "tool_use", "id": i, "name": "search", "input": {"q": q}} for i, q in zip(ids, queries, strict=True)
    ]
    results = [{"type": "tool_result", "tool_use_id": i, "content": tool_output(rng)} for i in ids]
    return [assistant([thinking, *uses]), user(results)]


def blocks(message, kind):
    content = message.get("content")
    return [b for b in content if isinstance(b, dict) and b.get("type") == kind] if isinstance(content, list) else []


def text_of(message):
    """All the text in a message's content."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(b if isinstance(b, str) else b.get("text") or text_of(b) for b in content)


def is_question(message):
    return message["role"] == "user" and not blocks(message, "tool_result")


def faults(messages):
    """Why OpenAI or Anthropic would reject these messages. Empty if neither would."""
    found, pending, block_ids = [], [], []
    for position, message in enumerate(messages):
        answers = [block["tool_use_id"] for block in blocks(message, "tool_result")]
        if message["role"] == "tool":
            answers.append(message.get("tool_call_id"))
        for answer in answers:
            if answer in pending:
                pending.remove(answer)
            else:
                found.append(f"{position}: the result {answer} follows no call")
        if pending and message["role"] != "tool":
            found.append(f"{position}: the calls {pending} have no result")
            pending = []
        uses = [block["id"] for block in blocks(message, "tool_use")]
        block_ids += uses
        if message["role"] == "assistant":
            pending = [c["id"] for c in message.get("tool_calls") or ()] or uses
            if not (pending or message.get("content") or message.get("function_call")):
                found.append(f"{position}: an empty reply")
        if message.get("content") == [] or message.keys() & {"id", "at", "session", "metadata"}:
            found.append(f"{position}: no content, or a key that providers don't know")
    if pending:
        found.append(f"the last calls {pending} have no result")
    if len(set(block_ids)) < len(block_ids):
        found.append("tool_use ids repeat")
    return found if messages else ["no messages"]


def least_tokens(messages, count, tools=()):
    """What any provider charges at least: every text, argument, thought and schema, and three tokens a message."""
    total = sum(count(json.dumps(tool, ensure_ascii=False)) for tool in tools or ())
    for message in messages:
        content = message.get("content") or ""
        texts = [content] if isinstance(content, str) else [block["text"] for block in blocks(message, "text")]
        texts += [block["thinking"] for block in blocks(message, "thinking")]
        texts += [text_of(block) for block in blocks(message, "tool_result")]
        texts += [json.dumps(block["input"], ensure_ascii=False) for block in blocks(message, "tool_use")]
        texts += [c["function"][key] for c in message.get("tool_calls") or () for key in ("name", "arguments")]
        total += 3 + sum(map(count, texts)) + 85 * len(blocks(message, "image_url"))
    return total


def is_excerpt(short, original):
    """Whether `short` is pieces of `original`, in order, with a mark wherever something is missing."""
    short = short.split("\n[shortened;")[0]
    if short == original:
        return True
    position = 0
    for piece in short.split("…"):
        piece = piece.strip().strip("`~")  # A piece of a code block is given fences of its own.
        position = original.find(piece.strip(), position)
        if position < 0:
            return False
        position += len(piece.strip())
    return "…" in short


def ends_with_excerpt(sent, original):
    """What biomem adds to a user's message stands before it, and ends at a blank line or with its block."""
    starts = [0, *(gap.end() for gap in re.finditer(r"\n\n|[>\]]\n(?!\n)", sent))]
    return any(sent[start:].strip("… ") and is_excerpt(sent[start:], original) for start in starts)


def before_pause(prompt):
    """A prompt without the pause that ends a turn whose thinking can't be sent."""
    return prompt[:-2] if prompt[-1:] and text_of(prompt[-1]).startswith("[Automatic note") else prompt


# About the demo's fictional conversation.
DEMO_QUESTIONS = (
    "Which city do I live in now?",
    "What is my sister allergic to?",
    "Which running shoes did you recommend?",
    "What was the booking reference for the train to Edinburgh?",
    "How did we fix the duplicate rows in my bird survey script?",
)
