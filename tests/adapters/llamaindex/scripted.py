"""A scripted model that checks each request as a provider would, and counts it without biomem's own arithmetic."""

import contextvars
import json
from dataclasses import dataclass

from llama_index.core.base.llms.types import ChatMessage, ImageBlock, TextBlock, ThinkingBlock, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore

from biomem.text._tokens import load_counter

count = load_counter("o200k_base", offline=True)
current_user = contextvars.ContextVar("current_user")

LOCKER = "My locker code at the climbing gym is 4417."
ASK_LOCKER = "What is my locker code at the gym?"


def user(text):
    return ChatMessage(role="user", content=text)


def reply(text):
    return ChatMessage(role="assistant", content=text)


def call(name, call_id="c1", **arguments):
    return ToolCallBlock(tool_call_id=call_id, tool_name=name, tool_kwargs=arguments)


def calls(*blocks):
    return ChatMessage(role="assistant", blocks=list(blocks))


def result(call_id, text):
    return ChatMessage(role="tool", content=text, additional_kwargs={"tool_call_id": call_id})


def chatter(turns):
    """Turns that have nothing to do with any test's question."""
    pairs = ((f"Add {n} and {n + 7}, please.", f"The sum is {2 * n + 7}.") for n in range(turns))
    return [message for asked, answer in pairs for message in (user(asked), reply(answer))]


def as_dicts(messages):
    return [{"role": message.role.value, "content": message.content} for message in messages]


def said(messages):
    return [message.content for message in messages]


def faults(messages):
    found, waiting = [], []
    for message in messages:
        if message.role == "tool" and "tool_call_id" in message.additional_kwargs:
            answered = message.additional_kwargs["tool_call_id"]
            waiting.remove(answered) if answered in waiting else found.append(f"the result {answered} has no call")
            continue
        found += [f"the call {unanswered} has no result" for unanswered in waiting]
        waiting = [block.tool_call_id for block in message.blocks if isinstance(block, ToolCallBlock)]
    return found + [f"the call {unanswered} has no result" for unanswered in waiting]


@dataclass
class Request:
    messages: list
    tools: list = ()

    @property
    def text(self):
        return "\n".join(message.content or "" for message in self.messages)

    @property
    def tool_names(self):
        return [tool.metadata.name for tool in self.tools]

    @property
    def tokens(self):
        """What any provider charges at least."""
        total = sum(count(json.dumps(tool.metadata.to_openai_tool())) for tool in self.tools)
        for message in self.messages:
            total += 3
            for block in message.blocks:
                if isinstance(block, TextBlock):
                    total += count(block.text)
                elif isinstance(block, ThinkingBlock):
                    total += count(block.content)
                elif isinstance(block, ToolCallBlock):
                    total += count(block.tool_name) + count(json.dumps(block.tool_kwargs, ensure_ascii=False))
                elif isinstance(block, ImageBlock):
                    total += 85
        return total


class Model:
    """Gives the replies in turn, and then "Noted.". One may be an exception to raise, or a function of the request."""

    def __init__(self, *replies, then="Noted."):
        self.requests, self._replies, self._then = [], list(replies), then
        self.llm = MockFunctionCallingLLM(response_generator=self._answer, is_chat_model=True)

    @property
    def last(self):
        return self.requests[-1]

    def _answer(self, messages, tools=(), **_):
        request = Request([message.model_copy(deep=True) for message in messages], list(tools or ()))
        self.requests.append(request)
        assert not faults(messages)
        answer = self._replies.pop(0) if self._replies else self._then
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Exception):
            raise answer
        return reply(answer) if isinstance(answer, str) else answer


class Fixed(BaseRetriever):
    """An application's own retriever."""

    def __init__(self, *nodes):
        super().__init__()
        self.nodes = nodes

    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=node, score=1 / (1 + rank)) for rank, node in enumerate(self.nodes)]
