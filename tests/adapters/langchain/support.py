"""A scripted chat model that keeps what it was sent, and short ways to run an agent on it."""

import json
from typing import Any

from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai.chat_models.base import _convert_message_to_dict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from biomem.adapters.langchain import BiomemMiddleware
from biomem.text._tokens import load_counter
from tests.conversations import least_tokens

count = load_counter("o200k_base", offline=False)


class Scripted(BaseChatModel):
    """Gives each of `replies` in turn, then "Noted.". A reply may be an error to raise, or a function of the prompt."""

    replies: list[Any] = []  # noqa: RUF012
    prompts: list[Any] = []  # noqa: RUF012
    schemas: list[Any] = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

    def _reply(self, messages, tools):
        self.prompts.append(messages)
        self.schemas.append(tools or [])
        reply = self.replies.pop(0) if self.replies else "Noted."
        if isinstance(reply, Exception):
            raise reply
        reply = reply(messages) if callable(reply) else reply
        return AIMessage(reply) if isinstance(reply, str) else reply

    def _generate(self, messages, stop=None, run_manager=None, tools=None, **_):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, tools))])

    def _stream(self, messages, stop=None, run_manager=None, tools=None, **_):
        reply = self._reply(messages, tools)
        for i, word in enumerate(reply.text.split(" ")):
            yield ChatGenerationChunk(message=AIMessageChunk(" " * bool(i) + word))
        for i, call in enumerate(reply.tool_calls):
            chunk = {"id": call["id"], "name": call["name"], "args": json.dumps(call["args"]), "index": i}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[chunk]))

    @property
    def last(self):
        """The text of the last prompt."""
        return "\n".join(message.text for message in self.prompts[-1])

    @property
    def largest(self):
        """The tokens of the largest prompt, counted apart from biomem."""
        return max(least_tokens(wire(p), count, s) for p, s in zip(self.prompts, self.schemas, strict=True))


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.events = []

    def on_custom_event(self, name, data, **_):
        self.events.append((name, data))

    def named(self, name):
        return [data for event, data in self.events if event == name]


class Flaky:
    """An embedder behind a service that can go down."""

    down = False

    def __call__(self, texts):
        if self.down:
            raise ConnectionError("the embedding service is down")
        return [[1.0 + text.count(letter) for letter in "etaoinshr"] for text in texts]


def wire(messages):
    """As OpenAI's client sends them."""
    return [_convert_message_to_dict(message) for message in messages]


def calls(name, call_id="call_1", /, **arguments):
    return AIMessage("", tool_calls=[{"id": call_id, "name": name, "args": arguments}])


def agent_for(memory, *replies, agent_tools=(), before=(), after=(), saved=True, agent=None, **options):
    model = Scripted(replies=list(replies))
    middleware = [*before, BiomemMiddleware(memory=memory, **options), *after]
    saver = InMemorySaver() if saved else None
    return create_agent(model, agent_tools, middleware=middleware, checkpointer=saver, **agent or {}), model


def graph_of(**nodes):
    builder = StateGraph(MessagesState).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))
    return builder.compile(checkpointer=InMemorySaver())


async def run(runnable, given, config, way="sync", **options):
    if way == "sync":
        return runnable.invoke(given, config, **options)
    return await runnable.ainvoke(given, config, **options)


def on(thread="t", **more):
    return {"configurable": {"thread_id": thread, **more}}


def says(text):
    return {"messages": [("user", text)]}


def texts(memory, session="t"):
    return [record.text for record in memory.history(session)]


def chatter(turns, start=0):
    topics = (
        "the ferry timetable",
        "sourdough starters",
        "bicycle gears",
        "tax forms",
        "chess openings",
        "house plants",
    )
    return [
        message
        for n in range(start, start + turns)
        for message in (
            ("user", f"Question {n} is about {topics[n % 6]} and what to try next."),
            ("assistant", f"Answer {n}: with {topics[n % 6]}, go one step at a time."),
        )
    ]
