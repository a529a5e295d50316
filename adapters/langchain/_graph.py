"""The LangGraph run from which an adapter is being called.

LangGraph tells a node neither what the outermost graph was given, nor when the node ends or the state is saved. So
those are read from the task and the loop behind its config. `Graph.of` is the only way to them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain.agents import middleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels.transcript import TranscriptChannel
from langgraph.constants import START
from langgraph.types import Command, Overwrite

from biomem.adapters.langchain._earlier_runs import thread_config
from biomem.adapters.langchain._messages import is_agents
from biomem.adapters.shared._provenance import is_among, texts_in
from biomem.text._caches import cached_property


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

    def middleware(self) -> Iterator[object]:
        """That of the running agents, innermost first, if it has an `after_agent` hook."""
        for loop in self.loops:
            for name, node in loop.nodes.items():
                if name.endswith(".after_agent"):
                    yield getattr(getattr(node.bound, "func", None), "__self__", None)

    def when_node_ends(self, handler: BaseCallbackHandler) -> None:
        """It gets the node's output before the client does."""
        self.task.config["callbacks"].add_handler(handler, inherit=False)

    def when_graph_ends(self, handler: BaseCallbackHandler) -> None:
        """It gets the graph's output."""
        self.loops[0].manager.handlers.append(handler)

    def hand_down(self, handler: BaseCallbackHandler) -> None:
        """It is among the callbacks of all that this node, and the later ones of each graph, go on to run."""
        for manager in (self.task.config["callbacks"], *(loop.manager for loop in self.loops)):
            if handler not in manager.inheritable_handlers:
                manager.handlers.append(handler)
                manager.inheritable_handlers.append(handler)

    @property
    def is_resumed(self) -> bool:
        """Whether the run goes on from its checkpoint, as it also does when it is given only empty lists."""
        if isinstance(given := self.loops[-1].input, Mapping):
            return all(isinstance(value, list) and not value for value in given.values())
        return given is None or isinstance(given, Command)

    @property
    def shared(self) -> dict[str, Any]:
        """A place that all of this run's adapters see, and that ends with it."""
        kept: dict[str, Any] = vars(self.loops[-1]).setdefault("_biomem", {"lock": threading.RLock()})
        return kept

    @cached_property
    def _given(self) -> set[str]:
        return set(texts_in(self.loops[-1].input))

    def _histories(self, given: set[str]) -> Iterator[tuple[str, list[HumanMessage], int | None]]:
        """Each list of messages in the outermost state: its key, its user messages, and the newest that was given."""
        for key, messages in conversations(self.loops[-1]):
            said = [message for message in messages if isinstance(message, HumanMessage)]
            yield key, said, next((i for i in reversed(range(len(said))) if _is_in(said[i], given)), None)

    def _interrupted_input(self) -> object:
        """What the run that a `Command` resumes was given, if the checkpointer can say."""
        loop = self.loops[-1]
        if not (isinstance(loop.input, Command) and loop.checkpointer):
            return None
        try:
            found = list(loop.checkpointer.list(thread_config(loop), filter={"source": "input"}, limit=1))
        except NotImplementedError:  # It is async only.
            return None
        return found[0].checkpoint["channel_values"].get(START) if found else None

    @property
    def heard(self) -> set[str]:
        """The ids and texts that came from outside the graph.

        A user message that follows the input's own, or is in a list that the input didn't add to, is a node's.
        """
        if "heard" not in self.shared:
            loop, given = self.loops[-1], self._given.union(texts_in(self._interrupted_input()))
            heard = set(given)
            for key, said, newest in self._histories(given):
                if newest is not None or not isinstance(loop.input, Mapping) or key in loop.input:
                    theirs = said if newest is None else said[: newest + 1]
                    unsigned = (m for m in theirs if not is_agents(m) and m.name not in loop.nodes)
                    heard.update(texts_in([(message.id, message.content) for message in unsigned]))
            self.shared["heard"] = heard
        found: set[str] = self.shared["heard"]
        return found

    def is_users(self, message: BaseMessage) -> bool:
        """Whether a user message came from outside the graph, rather than from one of its nodes."""
        return not self.is_detached and _is_in(message, self.heard)

    def is_handed_on(self) -> bool:
        """Whether an agent was given the user's messages and no others. Its middleware may have reworded them since."""
        messages = convert_to_messages(given_to(self.loops[0], "messages"))
        said = [message for message in messages if isinstance(message, HumanMessage)]
        return bool(said) and all(map(self.is_users, said))

    def checkpointed(self) -> tuple[list[HumanMessage], list[HumanMessage]]:
        """The user messages that the checkpointer kept from earlier runs, and this run's own."""
        kept: list[HumanMessage] = []
        new: list[HumanMessage] = []
        for _, said, newest in self._histories(self._given) if self.loops[-1].checkpointer else ():
            start = len(said) if newest is None else newest
            kept += [message for message in said[:start] if message.id not in self._given]
            new += said[start:]
        return kept, new


def _is_in(message: BaseMessage, texts: set[str]) -> bool:
    return message.id in texts or is_among(message.content, texts)


def conversations(loop: Any) -> Iterator[tuple[str, list[BaseMessage]]]:
    """Each list of messages in a running graph's state, with its key."""
    for key, channel in list(loop.channels.items()):
        is_list = channel.is_available() and isinstance(value := channel.get(), list)
        if is_list and (messages := [each for each in value if isinstance(each, BaseMessage)]):
            yield key, messages


def given_to(loop: Any, key: str) -> list[Any]:
    """What a running graph's input had for one of its lists."""
    given = loop.input.get(key) if isinstance(loop.input, Mapping) else getattr(loop.input, key, None)
    given = given.value if isinstance(given, Overwrite) else given
    return given if isinstance(given, list) else [given] if given else []


def before_checkpoints(loop: Any, edit: Callable[[], None], changed: set[str]) -> None:
    """`edit` changes messages in place. `changed` has the keys of the lists in which a change awaits saving."""
    save = loop._put_checkpoint

    def edit_and_save(metadata: object) -> None:
        edit()
        for key in changed.intersection(loop.updated_channels or ()):
            changed.remove(key)
            # These two otherwise keep only what was written to them, as it was then.
            if isinstance(channel := loop.channels[key], TranscriptChannel):
                channel.update([channel.get()])
            elif key in loop._delta_channel_names:
                loop._delta_channels_forced_snapshot.add(key)
        save(metadata)

    loop._put_checkpoint = edit_and_save
