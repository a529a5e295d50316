"""`BiomemMemoryBlock`: long-term recall for LlamaIndex's stock `Memory`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemoryBlock
from pydantic import PrivateAttr

from biomem import _arguments
from biomem._asynchronous import in_thread
from biomem._errors import InputError
from biomem._memory import Memory
from biomem._results import Context
from biomem.adapters.llamaindex import _rounds
from biomem.adapters.llamaindex._engines import keep_engine_asking
from biomem.adapters.llamaindex._events import report
from biomem.adapters.llamaindex._listeners import is_in_tool
from biomem.adapters.llamaindex._messages import drop_finished_thinking, listed
from biomem.adapters.llamaindex._off_record import is_reply, recordable
from biomem.adapters.llamaindex._owner import Caller, Name, Owner
from biomem.adapters.llamaindex._run import Run, running_call
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import OnError
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._provenance import as_agents
from biomem.adapters.shared._reach import UNNAMED, Access, Filter, Libraries
from biomem.adapters.shared._users import LEFT_OUT, Reach
from biomem.prompt._echoes import message_digest
from biomem.prompt._messages import Message, content_text
from biomem.prompt.window._joins import NO_REPLY
from biomem.text._caches import Recently

# The stock memory says how much to cut in its own tokenizer's tokens, and drops the block if that wasn't enough.
_MARGIN = 0.85
_scopes = Recently[Hashable, tuple[str | None, set[int]]](4096)
"""For each stock memory, its scope and the questions that it held when it was last read."""


class _Recalled(list[ChatMessage]):
    """The block's content, which can be written again in fewer tokens."""

    def __init__(self, context: Context, again: Callable[[int], Context | None], after: list[Message]) -> None:
        super().__init__(_rounds.write([{"role": "user", "content": context.text}, *after], literal=True))
        self.tokens, self.again, self.after = context.tokens, again, after


class BiomemMemoryBlock(BaseMemoryBlock[list[ChatMessage]]):
    """Stores each message of a stock `Memory`, and adds what bears on the question as a message before its history.

    `budget` is for the recalled text, and its default is `BIOMEM_CONTEXT_BUDGET`. The default `session` is the stock
    memory's `session_id`. With the default `priority`, the text shrinks to keep that memory's `token_limit`. The other
    options are `BiomemMemory`'s.
    """

    budget: int
    _owner: Owner = PrivateAttr()

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: Name = LEFT_OUT,
        session: Name = None,
        budget: int | None = None,
        scope: Name = None,
        libraries: Libraries = UNNAMED,
        where: Filter = None,
        access: Access = None,
        on_error: OnError = "raise",
        name: str = "biomem",
        priority: int = 1,
    ) -> None:
        owner = Owner.of(memory, user, session, Reach(scope, libraries, where, access), on_error)
        budget = owner.memory().settings.context_budget if budget is None else _arguments.whole("budget", budget)
        super().__init__(name=name, priority=priority, budget=budget)  # type: ignore[call-arg]
        self._owner = owner

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> list[ChatMessage]:
        # The stock memory puts a message only when it overflows, so most are first seen here.
        keep_engine_asking()
        core, caller = await self._enter(stock := block_kwargs.get("session_id"))
        given, run = _asked_once(await _read(messages or [])), await Run.current()
        drop_finished_thinking(messages or [])  # These are copies, made for this one prompt.
        in_loop = bool(run and await run.finished_rounds())
        own = _own(core, stock or caller.session, given, is_current=True)
        return await in_thread(self._recall, core, caller, own, in_loop)

    async def aput(
        self, messages: list[ChatMessage], from_short_term_memory: bool = False, session_id: str | None = None
    ) -> None:
        """Unlike the base class's, it leaves the messages as they are."""
        if self.accept_short_term_memory or not from_short_term_memory:
            core, caller = await self._enter(session_id)
            own = _own(core, session_id or caller.session, await _read(messages), is_current=False)
            await in_thread(self._store, core, caller, own)

    async def _aput(self, messages: list[ChatMessage]) -> None:
        await self.aput(messages)

    async def atruncate(self, content: list[ChatMessage], tokens_to_truncate: int) -> list[ChatMessage] | None:
        if not isinstance(content, _Recalled) or (room := int(_MARGIN * (content.tokens - tokens_to_truncate))) <= 0:
            return None
        smaller = await in_thread(content.again, room)
        return _Recalled(smaller, content.again, content.after) if smaller and smaller.text else None

    async def _enter(self, session_id: str | None) -> tuple[Core, Caller]:
        """In an agent's memory, it notes its limits for that agent's tools."""
        run = None if running_call() else await Run.current()
        caller = await self._owner.acaller(thread=session_id, own_agent=run is None)
        core = Core(await in_thread(self._owner.view, caller))
        blocks = getattr(caller.agent_memory, "memory_blocks", ())
        if run and next((block for block in blocks if isinstance(block, BiomemMemoryBlock)), None) is self:
            await replace(caller.notes, reach=core.reach).save(run.context)
        return core, caller

    def _store(self, core: Core, caller: Caller, messages: list[Message]) -> None:
        guard = Guard(core, self._owner.on_error)
        guard.write("store", messages, caller.session)
        if guard.faults:
            report("block", guard, user=guard.core.user, session=caller.session)

    def _recall(self, core: Core, caller: Caller, messages: list[Message], in_loop: bool) -> list[ChatMessage]:
        guard = Guard(core, self._owner.on_error)
        ids = guard.write("store", messages, caller.session)

        def write(budget: int, advance: bool = False) -> Context | None:
            if guard.degraded or not any(message["role"] == "user" for message in messages):
                return None
            return guard.attempt(
                lambda: guard.core.context_beside(
                    messages, ids, caller.session, budget, advance=advance, in_loop=in_loop
                ),
                lambda: None,
            )

        context = write(self.budget, advance=True)
        if guard.faults or (messages and not is_reply(messages[-1])):
            figures = {"user": guard.core.user, "session": caller.session, "budget": self.budget}
            report("block", guard, context, tokens=context.tokens if context else 0, **figures)
        if not (context and context.text):
            return []
        # The stock memory puts this before the history, and some models refuse two user messages in a row.
        return _Recalled(context, write, [NO_REPLY] if messages[0]["role"] == "user" else [])

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> BiomemMemoryBlock:
        """The store is shared, not copied."""
        return self.__copy__()


def _own(core: Core, stock: str, messages: list[Message], *, is_current: bool) -> list[Message]:
    """What may be stored of a stock memory's history. It sends that itself, so it can serve only one scope."""
    key, asked = (core.location, core.kind, core.name, stock), [m for m in messages if m["role"] == "user"]
    scope, before = _scopes.get(key) or (None, set())
    if scope != core.scope and not before.isdisjoint(map(message_digest, asked[:-1] if is_current else asked)):
        # The stock memory has kept the new question, which must stay out of the first scope.
        recordable(Core(core.other(core.kind, core.name, Reach(access="none"))), stock, messages, is_current=is_current)
        raise InputError(
            f"This stock Memory holds the turns of the scope {scope!r}, and would send them in {core.scope!r}. "
            "Give each scope its own Memory and Context."
        )
    if is_current:
        _scopes[key] = core.scope, set(map(message_digest, asked))
    return _rounds.without_copies(recordable(core, stock, messages, is_current=is_current), core)


async def _read(messages: list[ChatMessage]) -> list[Message]:
    given, run = listed(messages), await Run.current()
    read = await run.read(given) if run else _rounds.read(given)
    return list(map(as_agents, read)) if is_in_tool() else read


def _asked_once(messages: list[Message]) -> list[Message]:
    """The stock memory adds its `input` at the end, though an agent has already put that question."""
    if len(messages) < 2 or messages[-1]["role"] != "user":
        return messages
    earlier = next((message for message in reversed(messages[:-1]) if message["role"] == "user"), None)
    repeats = earlier and content_text(earlier["content"]) == content_text(messages[-1]["content"])
    return messages[:-1] if repeats and not is_reply(messages[-2]) else messages
