"""The LangGraph run from which an adapter is being called.

LangGraph tells a node neither what the outermost graph was given nor when the node ends, so both are read from the
task and the loop behind its config. `Graph.of` is the only way to them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain.agents import middleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig

from biomem.adapters.shared._provenance import is_among, texts_in


@dataclass(frozen=True)
class Graph:
    task: Any
    loops: list[Any]
    """The running graphs, from the node's own to the outermost."""

    @classmethod
    def of(cls, config: RunnableConfig) -> Graph | None:
        """None outside a node."""
        calls = []
        while call := config.get("configurable", {}).get("__pregel_call"):
            calls.append(call)
            config = call.keywords["schedule_task"].__self__.config
        return cls(calls[0].args[0](), [call.keywords["schedule_task"].__self__ for call in calls]) if calls else None

    @property
    def is_detached(self) -> bool:
        """Whether a node started the outermost graph with a thread id of its own, which hides the node's graph."""
        return "langgraph_node" in self.loops[-1].config.get("metadata", {})

    def has_guardrail(self, own: str) -> bool:
        """Whether an agent has a hook that may yet change its reply. LangChain's own middleware has done so by then."""
        hooks = (name.rpartition(".") for name in self.loops[0].nodes)
        owners = {owner.partition("[")[0] for owner, _, hook in hooks if hook in ("after_model", "after_agent")}
        return bool(owners - {own, *middleware.__all__})

    def has_later_hook(self, own: str) -> bool:
        """Whether another `after_agent` hook runs after that of `own`. They run in the reverse of their order."""
        first: str = next(name for name in self.loops[0].nodes if name.endswith(".after_agent"))
        return first != f"{own}.after_agent"

    def when_node_ends(self, handler: BaseCallbackHandler) -> None:
        """It gets the node's output before the client does."""
        self.task.config["callbacks"].add_handler(handler, inherit=False)

    def when_graph_ends(self, handler: BaseCallbackHandler) -> None:
        """It gets the graph's output."""
        self.loops[0].manager.handlers.append(handler)

    @cached_property
    def _given(self) -> set[str]:
        return set(texts_in(self.loops[-1].input))

    def _histories(self) -> Iterator[tuple[str, list[HumanMessage], int | None]]:
        """Each list of messages in the outermost state: its key, its user messages, and the newest that was given."""
        for key, channel in self.loops[-1].channels.items():
            if channel.is_available() and isinstance(value := channel.get(), list):
                said = [message for message in value if isinstance(message, HumanMessage)]
                yield key, said, next((i for i in reversed(range(len(said))) if self._was_given(said[i])), None)

    def _was_given(self, message: BaseMessage) -> bool:
        return message.id in self._given or is_among(message.content, self._given)

    @cached_property
    def _heard(self) -> set[str]:
        """A user message that follows the input's own, or is in a list that the input didn't add to, is a node's."""
        given, heard = self.loops[-1].input, set(self._given)
        for key, said, newest in self._histories():
            if newest is not None or not isinstance(given, Mapping) or key in given:
                theirs = said if newest is None else said[: newest + 1]
                heard.update(texts_in([(message.id, message.content) for message in theirs]))
        return heard

    def is_users(self, message: BaseMessage) -> bool:
        """Whether a user message came from outside the graph, rather than from one of its nodes."""
        return not self.is_detached and (message.id in self._heard or is_among(message.content, self._heard))

    def is_handed_on(self) -> bool:
        """Whether an agent was given the user's messages and no others. Its middleware may have reworded them since."""
        given = self.loops[0].input.get("messages") if isinstance(self.loops[0].input, Mapping) else None
        messages = convert_to_messages(given if isinstance(given, list) else [given] if given else [])
        said = [message for message in messages if isinstance(message, HumanMessage)]
        return bool(said) and all(map(self.is_users, said))

    def checkpointed(self) -> tuple[list[HumanMessage], list[HumanMessage]]:
        """The user messages that the checkpointer kept from earlier runs, and this run's own."""
        kept: list[HumanMessage] = []
        new: list[HumanMessage] = []
        for _, said, newest in self._histories() if self.loops[-1].checkpointer else ():
            start = len(said) if newest is None else newest
            kept += [message for message in said[:start] if message.id not in self._given]
            new += said[start:]
        return kept, new
