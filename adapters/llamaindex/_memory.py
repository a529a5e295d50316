"""`BiomemMemory`: LlamaIndex's chat memory, written by biomem."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemory
from pydantic import PrivateAttr

from biomem import _arguments
from biomem._asynchronous import in_thread
from biomem._errors import BudgetError, InputError, SettingsError
from biomem._memory import Memory
from biomem.adapters.llamaindex import _prompts, _rounds, _saving
from biomem.adapters.llamaindex._engines import keep_engine_asking
from biomem.adapters.llamaindex._events import report
from biomem.adapters.llamaindex._history import History
from biomem.adapters.llamaindex._listeners import is_in_tool
from biomem.adapters.llamaindex._messages import listed
from biomem.adapters.llamaindex._off_record import is_reply
from biomem.adapters.llamaindex._owner import Caller, Name, Owner
from biomem.adapters.llamaindex._run import Additions, Notes, Run
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import OnError
from biomem.adapters.shared._outages import Edit
from biomem.adapters.shared._provenance import as_agents
from biomem.adapters.shared._reach import UNNAMED, Access, Filter, Libraries
from biomem.adapters.shared._users import LEFT_OUT, Reach
from biomem.prompt._messages import MESSAGE_TOKENS, Message

_STOCK_OPTIONS = {"token_limit": "budget", "session_id": "session", "chat_store_key": "session"}
_WINDOW_SHARE = 0.75  # Of the model's window, as ChatMemoryBuffer takes.


class BiomemMemory(BaseMemory):
    """Long-term memory and a token budget for any LlamaIndex agent or chat engine.

    Args:
        memory: the store. The default is the one that the environment and `.env` describe.
        user: whose memory this is: a name, or a function of no arguments that is asked on each call.
        session: the conversation, likewise. The default is "default". With no user, memory is private to it.
        budget: the most tokens in a prompt. The default is `BIOMEM_PROMPT_BUDGET`. An agent's system prompt, tools and
            tool rounds are counted in it.
        reserve: tokens to leave free for what biomem can't see, such as a context chat engine's documents.
        scope: the project or agent within the user's memory.
        libraries: the shared libraries to recall from too.
        where: a filter on all that is recalled.
        access: "read" stores nothing, and "none" also recalls nothing of the user's. Those turns stay in the process.
            Each of these four may be a function too, and a key of its name in the `Context`'s store narrows it.
        on_error: with "degrade", an outage sends the recent turns alone, and what was missed is stored later.
        origin: "agent" when another agent writes this one's requests, which are then not the user's own word.
            Inside another agent's tool, that goes without saying.
    """

    budget: int
    reserve: int
    origin: Literal["user", "agent"]
    _owner: Owner = PrivateAttr()
    _key: str = PrivateAttr()

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: Name = LEFT_OUT,
        session: Name = None,
        budget: int | None = None,
        reserve: int = 0,
        scope: Name = None,
        libraries: Libraries = UNNAMED,
        where: Filter = None,
        access: Access = None,
        on_error: OnError = "raise",
        origin: Literal["user", "agent"] = "user",
    ) -> None:
        if origin not in ("user", "agent"):
            raise SettingsError(f"origin={origin!r:.60} won't work. Give 'user' or 'agent'.")
        reserve, budget = (
            _arguments.whole("reserve", reserve),
            budget if budget is None else _arguments.whole("budget", budget, 1),
        )
        owner = Owner.of(memory, user, session, Reach(scope, libraries, where, access), on_error)
        self._start(owner, budget or owner.memory().settings.prompt_budget, reserve, origin, uuid.uuid4().hex)

    def _start(self, owner: Owner, budget: int, reserve: int, origin: str, key: str) -> None:
        super().__init__(budget=budget, reserve=reserve, origin=origin)  # type: ignore[call-arg]
        self._owner, self._key = owner, key

    @classmethod
    def class_name(cls) -> str:
        return "BiomemMemory"

    @classmethod
    def from_defaults(cls, chat_history: Sequence[ChatMessage] | None = None, llm: Any = None, **options: Any) -> Self:
        """As the constructor. It also takes the stock memories' `token_limit`, `session_id` and `chat_store_key`."""
        for theirs, ours in _STOCK_OPTIONS.items():
            if (value := options.pop(theirs, None)) is not None and options.setdefault(ours, value) != value:
                raise SettingsError(f"{theirs}= and {ours}= are the same option. Give one.")
        for theirs, advice in (("chat_store", "Memory(path)"), ("tokenizer_fn", "Memory(token_counter=…)")):
            if options.pop(theirs, None) is not None:
                raise SettingsError(f"BiomemMemory takes no {theirs}=. Give memory={advice}.")
        if llm is not None and options.get("budget") is None:
            options["budget"] = int(_WINDOW_SHARE * llm.metadata.context_window)
        made = cls(**options)
        if chat_history:
            made.set(list(chat_history))
        return made

    def tokenizer_fn(self, text: str) -> Sequence[int]:
        """As long as `text` has tokens. `SimpleChatEngine` tells only a memory that has this of its system prompt."""
        return range(Core(self._owner.memory()).count(text))

    def get(self, input: str | ChatMessage | None = None, **kwargs: Any) -> list[ChatMessage]:  # noqa: A002
        """The prompt's messages. An `input` that hasn't been put is recalled for, and left room for, but not added."""
        keep_engine_asking()
        return self._get(self._history(), input, _engine_additions(kwargs))

    async def aget(self, input: str | ChatMessage | None = None, **kwargs: Any) -> list[ChatMessage]:  # noqa: A002
        run, history = await self._enter()
        if run is None:
            keep_engine_asking()
            return await in_thread(self._get, history, input, _engine_additions(kwargs))
        if rounds := await run.finished_rounds():
            await self._aedit(run, history, "append", rounds)
            await run.forget_rounds()
        notes, additions = await Notes.of(run.context), await run.additions()
        try:
            return await in_thread(self._get, history, None, additions, notes.turn)
        except BudgetError:
            if not await run.is_over():
                raise
        # No prompt comes of this, so an answer too large for one, by its thinking say, must not fail the run.
        return await in_thread(self._get_all, history)

    def get_all(self) -> list[ChatMessage]:
        """The session's chat history in full, with nothing recalled."""
        return self._get_all(self._history())

    async def aget_all(self) -> list[ChatMessage]:
        return await in_thread(self._get_all, (await self._enter())[1])

    def put(self, message: ChatMessage) -> None:
        self.put_messages([message])

    async def aput(self, message: ChatMessage) -> None:
        [message], (run, history) = listed([message]), await self._enter()
        await self._aedit(run, history, "append", await run.parted(message) if run else [message])

    def put_messages(self, messages: list[ChatMessage]) -> None:
        self._edit(self._history(), "append", _rounds.read(listed(messages)))

    async def aput_messages(self, messages: list[ChatMessage]) -> None:
        await self._aedit(*await self._enter(), "append", listed(messages))

    def set(self, messages: list[ChatMessage]) -> None:
        """Make these the session's chat history. What is new is stored, and what is left out can still be recalled."""
        self._edit(self._history(), "replace", _rounds.read(listed(messages)))

    async def aset(self, messages: list[ChatMessage]) -> None:
        await self._aedit(*await self._enter(), "replace", listed(messages))

    def reset(self) -> None:
        """Empty the session's chat history. All of it can still be recalled."""
        self._edit(self._history(), "clear", [])

    async def areset(self) -> None:
        await self._aedit(*await self._enter(), "clear", [])

    def _history(self) -> History:
        return _history_of(self._owner, self._owner.caller())

    def _get(
        self, history: History, asked: object, additions: Additions, turn: Sequence[str] = ()
    ) -> list[ChatMessage]:
        return _prompts.write(history, asked, self.budget, self.reserve, additions, turn)

    def _get_all(self, history: History) -> list[ChatMessage]:
        messages = history.messages()
        _report_faults(history)
        return _rounds.write(messages)

    def _edit(self, history: History, edit: Edit, messages: list[Message], turn: Sequence[str] = ()) -> list[str]:
        if self.origin == "agent" or is_in_tool():
            messages = list(map(as_agents, messages))
        ids = history.edit(edit, _rounds.without_copies(messages, history.core))
        if edit == "append" and messages:
            _prompts.pass_turn(history, messages[0])
            if is_reply(messages[-1]):
                history.learn([*turn, *ids] if turn else ())
        _report_faults(history)
        return ids

    async def _aedit(self, run: Run | None, history: History, edit: Edit, messages: list[ChatMessage]) -> None:
        if run is None:
            await in_thread(lambda: self._edit(history, edit, _rounds.read(messages)))
        elif messages or edit != "append":
            notes = await Notes.of(run.context)
            turn = () if run.is_starting else notes.turn
            ids = await in_thread(self._edit, history, edit, await run.read(messages), turn)
            # A turn whose ids aren't all known follows the session's history instead.
            whole = ids and edit == "append" and (turn or run.is_starting)
            await replace(notes, turn=(*turn, *ids) if whole else ()).save(run.context)

    async def _enter(self) -> tuple[Run | None, History]:
        """The run of the agent whose memory this is, if the call comes from one, and the history that it is about."""
        run = await Run.current()
        held = run and await run.context.store.get("memory", default=None)
        if run is None or not isinstance(held, BiomemMemory) or held._key != self._key:
            return None, await in_thread(_history_of, self._owner, await self._owner.acaller(joins=False))
        if run.is_starting:
            await self._begin(run)
        notes = await Notes.of(run.context)
        found = {"user": notes.user, "session": notes.session}
        if lost := {k: v for k, v in found.items() if v and isinstance(getattr(self._owner, k), _saving.Lost)}:
            self._owner = replace(self._owner, **lost)  # type: ignore[arg-type]
        # A run keeps the reach that it started with, so no part of a turn that began off the record is stored.
        started = None if run.is_starting else notes.reach
        if started and not started.libraries and self._owner.reach.libraries is UNNAMED:
            started = started._replace(libraries=UNNAMED)
        owner = replace(self._owner, reach=started) if started else self._owner
        caller = await owner.acaller(joins=False, own_agent=False)
        history = await in_thread(_history_of, owner, caller)
        core = history.core
        if started is None:
            await replace(notes, user=core.user, session=caller.thread, reach=core.reach).save(run.context)
        elif started.scope != core.scope:
            raise InputError(f"This run began in the scope {started.scope!r}. Set a scope before a run, not during it.")
        elif started.access != core.access:
            turn = await in_thread(history.take_over, started, notes.turn)
            await replace(notes, turn=tuple(turn), reach=started._replace(access=core.access)).save(run.context)
        return run, history

    async def _begin(self, run: Run) -> None:
        """A reused `Context` ignores a new `memory=`, and keeps the unanswered call of a run that was cut short."""
        given = run.event.get("memory", default=None)
        if isinstance(given, BiomemMemory) and (given._key != self._key or given._owner is not self._owner):
            # This raises if the Context has served another user.
            await in_thread(given._owner.view, await given._owner.acaller(joins=False, own_agent=False))
            self._start(given._owner, given.budget, given.reserve, given.origin, given._key)
            await run.context.store.set("memory", self)
        await run.forget_rounds()
        await run.context.store.set("current_tool_calls", [])

    def to_dict(self, **_: Any) -> dict[str, Any]:
        """Where the store is and whose memory this is. The messages stay in the store."""
        own = {"budget": self.budget, "reserve": self.reserve, "origin": self.origin, "key": self._key}
        return {"class_name": self.class_name(), **own, **_saving.save(self._owner)}

    @classmethod
    def from_dict(cls, data: dict[str, Any], **kwargs: Any) -> Self:
        made = cls.__new__(cls)
        made.__setstate__({**data, **kwargs})
        return made

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            self._start(_saving.load(state), state["budget"], state["reserve"], state["origin"], state["key"])
        except KeyError as error:
            raise InputError(
                f"This isn't a saved BiomemMemory: it has no {error}. Give what to_dict() gave."
            ) from error

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """The store is shared, not copied."""
        return self.__copy__()


def _history_of(owner: Owner, caller: Caller) -> History:
    return History(Core(owner.view(caller)), caller.session, owner.on_error)


def _engine_additions(options: dict[str, Any]) -> Additions:
    tokens = _arguments.whole("initial_token_count", options.get("initial_token_count", 0))
    return Additions(tokens=tokens and tokens + MESSAGE_TOKENS)


def _report_faults(history: History) -> None:
    if history.guard.faults:
        report("memory", history.guard, user=history.core.user, session=history.session)
