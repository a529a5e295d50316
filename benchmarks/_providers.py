"""Loopback servers that refuse what model providers refuse, and the real LangChain clients that call them."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count as numbers

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

from tests.conversations import blocks, faults, is_question

_THOUGHT = "I should weigh what has been said so far against the rules, and then choose the next step with care."


@contextmanager
def serving(server, answer):
    """Yields a chat model whose requests `server` checks.

    `answer` gets a valid request's messages, with the system message first, and its tools. It gives an OpenAI message.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages, tools = server.read(body), body.get("tools")
            if wrong := faults(messages) + server.faults(messages, tools):
                status, reply = 400, {"error": {"type": "invalid_request_error", "message": "; ".join(wrong)}}
            else:
                status, reply = 200, server.write(answer(messages, tools), messages, tools)
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            """The requests are tallied, not logged."""

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        thread = threading.Thread(target=http.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server.client(f"http://127.0.0.1:{http.server_port}")
        finally:
            http.shutdown()
            thread.join()


class OpenAI:
    """Chat completions. Like the others, it refuses a call without its result, or a result without its call."""

    def client(self, url):
        return ChatOpenAI(model="replay", base_url=url, api_key="unused", max_retries=0, use_responses_api=False)

    def read(self, body):
        return body["messages"]

    def faults(self, messages, tools):
        return []

    def write(self, reply, messages, tools):
        choice = {"index": 0, "message": reply, "finish_reason": "stop"}
        return {"id": "0", "object": "chat.completion", "model": "replay", "choices": [choice]}


class Alternating(OpenAI):
    """As Mistral's chat templates: tool rounds aside, user and assistant take turns, and the user begins."""

    def faults(self, messages, tools):
        roles = [message["role"] for message in messages if message["role"] != "system"]
        may_follow = {None: ("user",), "user": ("assistant",), "assistant": ("user", "tool")}
        may_follow["tool"] = ("tool", "assistant")
        pairs = zip([None, *roles], roles, strict=False)
        return [f"{role} follows {before}" for before, role in pairs if role not in may_follow[before]]


class _Anthropic:
    """Messages. Every reply opens with thinking, whose signature is a hash of all that was sent before it."""

    def __init__(self):
        self._numbers = numbers()

    def client(self, url):
        return ChatAnthropic(model="replay", base_url=url, api_key="unused", max_retries=0, max_tokens=1000)

    def read(self, body):
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return [_spelled_out(message) for message in [*system, *body["messages"]]]

    def write(self, reply, messages, tools):
        content = [{"type": "thinking", "thinking": _THOUGHT, "signature": signatures(messages, tools)[-1]}]
        content += [{"type": "text", "text": reply["content"]}] if reply["content"] else []
        for call in reply.get("tool_calls") or ():
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            content.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        stop = "tool_use" if reply.get("tool_calls") else "end_turn"
        fixed = {"type": "message", "role": "assistant", "model": "replay"}
        usage = {"input_tokens": 0, "output_tokens": 0}
        return {**fixed, "id": f"msg_{next(self._numbers)}", "content": content, "stop_reason": stop, "usage": usage}


class Binding(_Anthropic):
    """Thinking is valid only after the system message, tools and messages that it first followed, and with no gap."""

    def faults(self, messages, tools):
        found, kept = [], ""
        for position, (message, due) in enumerate(zip(messages, signatures(messages, tools), strict=False)):
            thoughts = blocks(message, "thinking")
            found += [f"{position}: bound to another conversation" for block in thoughts if block["signature"] != due]
            kept += ("+" if thoughts else "-") if message["role"] == "assistant" else ""
        return found + (["a gap in the thinking"] if "-" in kept.strip("-") else [])


class OpenRound(_Anthropic):
    """Every reply since the user last spoke must come back with its thinking."""

    def faults(self, messages, tools):
        asked = max((i for i, message in enumerate(messages) if is_question(message)), default=0)
        replies = [(i, message) for i, message in enumerate(messages) if i > asked and message["role"] == "assistant"]
        return [f"{i}: the open round lacks its thinking" for i, message in replies if not blocks(message, "thinking")]


SERVERS = {"openai": OpenAI, "binding": Binding, "open-round": OpenRound, "alternating": Alternating}


def signatures(messages, tools):
    """For each position, and for the end, a hash of the tools and of the messages before it, less their thinking."""
    digest = hashlib.sha256(json.dumps(tools, sort_keys=True).encode())
    found = [digest.hexdigest()]
    for message in map(_spelled_out, messages):
        said = [block for block in message["content"] if block["type"] != "thinking"]
        digest.update(json.dumps([message["role"], said], sort_keys=True).encode())
        found.append(digest.hexdigest())
    return found


def _spelled_out(holder):
    """A message or a block with its text as blocks and no cache marks. Neither changes what the model reads."""
    plain = {key: value for key, value in holder.items() if key != "cache_control"}
    if isinstance(content := plain.get("content"), str):
        plain["content"] = [{"type": "text", "text": content}]
    elif content:
        plain["content"] = [_spelled_out(block) for block in content]
    return plain
