"""Get hold of a reply before the client does, since the client may stop reading at any moment."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command

from biomem.text._cuts import CUT


class Streamed(BaseCallbackHandler):
    """The text that a model call has streamed so far, unless a guardrail hides it from the client."""

    run_inline = True

    def __init__(self) -> None:
        self._pieces: list[str] = []

    def listening(self, config: RunnableConfig) -> RunnableConfig:
        if not isinstance(manager := config.get("callbacks"), BaseCallbackManager):
            return config
        manager = manager.copy()
        manager.add_handler(self)
        return {**config, "callbacks": manager}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, tags: list[str] | None = None, **_: Any) -> None:
        if TAG_NOSTREAM not in (tags or ()):
            self._pieces.append(chunk.text if chunk else token)

    def reply(self) -> AIMessage | None:
        return cut_short("".join(self._pieces))


def cut_short(text: str) -> AIMessage | None:
    """What the client saw of a reply that may have had more to say."""
    return AIMessage(f"{text.rstrip()} {CUT}") if text.strip() else None


class Ending(BaseCallbackHandler):
    """Hands on the messages that a node or a graph ends with, or what it had streamed if it is cancelled."""

    raise_error = True

    def __init__(self, store: Callable[[list[BaseMessage]], object], streamed: Streamed | None = None) -> None:
        self._store, self._streamed = store, streamed

    def on_chain_end(self, outputs: Any, **_: Any) -> None:
        self._store(list(_messages_in(outputs)))

    def on_chain_error(self, error: BaseException, **_: Any) -> None:
        if self._streamed and isinstance(error, asyncio.CancelledError) and (reply := self._streamed.reply()):
            self._store([reply])


def _messages_in(output: object) -> Iterator[BaseMessage]:
    if isinstance(output, BaseMessage):
        yield output
    elif isinstance(output, Command):
        yield from _messages_in(output.update)
    elif isinstance(output, Mapping | list | tuple):
        for each in output.values() if isinstance(output, Mapping) else output:
            yield from _messages_in(each)


def input_tokens(reply: object) -> int:
    """What the model says that it read, with cached tokens, or 0. A provider's own tools add what no prompt held."""
    reply = reply.get("raw") if isinstance(reply, Mapping) else reply
    if not isinstance(reply, AIMessage) or not reply.usage_metadata:
        return 0
    searched = any(block["type"] == "server_tool_call" for block in reply.content_blocks)
    return 0 if searched else reply.usage_metadata["input_tokens"]
