"""Memory for any chain."""

from __future__ import annotations

import asyncio
import copy
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any, Self

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    BaseMessageChunk,
    HumanMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import AddableDict, Runnable, RunnableConfig
from pydantic import BaseModel

from biomem._asynchronous import in_thread
from biomem._errors import InputError, SettingsError
from biomem._memory import Memory
from biomem.adapters.langchain._cache_marks import is_anthropic, marked
from biomem.adapters.langchain._events import Event, asend, send
from biomem.adapters.langchain._graph import Graph
from biomem.adapters.langchain._history import before, is_one_turn
from biomem.adapters.langchain._messages import from_dict, to_dict, to_send
from biomem.adapters.langchain._replies import Ending, Streamed, cut_short
from biomem.adapters.langchain._schemas import bound_options, format_schemas, is_forced, tool_schema
from biomem.adapters.langchain._writer import Run, Writer, Written, unchained
from biomem.adapters.shared._options import OnError, User
from biomem.adapters.shared._reach import UNNAMED, Access, Filter, Libraries, Scope
from biomem.adapters.shared._users import LEFT_OUT, Reach
from biomem.prompt._echoes import message_digest
from biomem.prompt._messages import SYSTEM_ROLES, Message
from biomem.text._caches import Recently


class BiomemPrompt(Runnable[LanguageModelInput, list[BaseMessage]]):
    """Takes a whole conversation, stores what is new in it, and gives the messages to send within a token budget.

    In a graph, the reply is stored when a node returns it. Elsewhere, when it comes back with the next turn.
    `tools` are those bound to the model, to be counted. The other options are `BiomemMiddleware`'s.
    """

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: User = LEFT_OUT,
        budget: int | None = None,
        reserve: int = 0,
        scope: Scope = None,
        libraries: Libraries = UNNAMED,
        where: Filter = None,
        access: Access = None,
        on_error: OnError = "raise",
        tools: Sequence[Any] = (),
    ) -> None:
        if not isinstance(tools, list | tuple):
            raise SettingsError("tools= is the list of tools that are bound to the model, so that they are counted.")
        self._writer = Writer(memory, user, Reach(scope, libraries, where, access), budget, reserve, on_error)
        self._tools = [tool_schema(tool) for tool in tools]
        self._open = Recently[tuple[object, ...], Callable[[object], None]](1024)

    def invoke(
        self,
        input: LanguageModelInput,  # noqa: A002
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> list[BaseMessage]:
        def work(value: LanguageModelInput, config: RunnableConfig) -> list[BaseMessage]:
            messages, events = self._write(value, config)
            send(events, config)
            return messages

        return self._call_with_config(_by_name(work), input, config)

    async def ainvoke(
        self,
        input: LanguageModelInput,  # noqa: A002
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> list[BaseMessage]:
        async def work(value: LanguageModelInput, config: RunnableConfig) -> list[BaseMessage]:
            messages, events = await in_thread(self._write, value, config)
            await asend(events, config)
            return messages

        return await self._acall_with_config(_by_name(work), input, config)

    def _write(self, value: object, config: RunnableConfig) -> tuple[list[BaseMessage], list[Event]]:
        given = _messages(value)
        run = self._writer.run(config, given)
        converted = run.convert(given)
        replied = max((i for i, message in enumerate(given) if isinstance(message, AIMessage)), default=0)
        if replied and (answered := self._open.pop(_key(run, converted[:replied]))):
            answered(given[replied])
        written = self._writer.prompt(run, None, converted, fixed=self._tools)
        self._open[_key(run, converted)] = written.answered
        if run.graph:
            self._await_reply(run, run.graph, given, converted)
        return unchained(to_send(written.prompt, given, converted)), written.events

    def _await_reply(self, run: Run, graph: Graph, given: list[BaseMessage], converted: list[Message]) -> None:
        """The model is called in this node, or in the next, as after a `pre_model_hook`."""
        known, done = {(message.id, message.text) for message in given}, False

        def store(messages: list[BaseMessage]) -> None:
            nonlocal done
            new = [m for m in messages if isinstance(m, AIMessage) and (m.id, m.text) not in known]
            if new and not done:
                done = True
                self._writer.store(run, [*converted, to_dict(new[0])])

        graph.when_node_ends(Ending(store))
        graph.when_graph_ends(Ending(lambda messages: store(_after(messages, given[-1:]))))


def _key(run: Run, messages: Sequence[Message]) -> tuple[object, ...]:
    return run.core.key, run.session, len(messages), *map(message_digest, messages[-1:])


def _after(messages: list[BaseMessage], last: list[BaseMessage]) -> list[BaseMessage]:
    """The message that follows the one in `last`."""
    return [after for message, after in pairwise(messages) if [message] == last][-1:]


@dataclass(frozen=True, kw_only=True)
class _Call:
    run: Run
    conversation: list[Message]
    sent: list[BaseMessage]
    options: dict[str, Any]
    written: Written


class BiomemChat(Runnable[LanguageModelInput, Any]):
    """A chat model with memory: it writes the prompt within a token budget, calls the model, and stores the reply.

    Give it the new turn alone, and it loads the thread's history. Or give it the whole conversation. Tools and a
    response format that are bound to `model` are counted. The options are `BiomemMiddleware`'s.
    """

    def __init__(
        self,
        model: Runnable[LanguageModelInput, Any],
        *,
        memory: Memory | None = None,
        user: User = LEFT_OUT,
        budget: int | None = None,
        reserve: int = 0,
        scope: Scope = None,
        libraries: Libraries = UNNAMED,
        where: Filter = None,
        access: Access = None,
        on_error: OnError = "raise",
        cache_marks: bool = True,
    ) -> None:
        if not isinstance(model, Runnable):
            raise SettingsError(f"model is a {type(model).__name__}. Give a chat model, such as init_chat_model(name).")
        self._model: Any = model
        self._writer = Writer(memory, user, Reach(scope, libraries, where, access), budget, reserve, on_error)
        self._cache_marks = cache_marks

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        """The same memory around `model.bind_tools(...)`."""
        return self._around(self._model.bind_tools(tools, **kwargs))

    def with_structured_output(self, schema: Any, **kwargs: Any) -> Self:
        """The same memory around `model.with_structured_output(...)`. The reply is stored as JSON."""
        return self._around(self._model.with_structured_output(schema, **kwargs))

    def _around(self, model: Any) -> Self:
        other = copy.copy(self)
        other._model = model
        return other

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        def work(value: LanguageModelInput, config: RunnableConfig) -> Any:
            call = self._prepare(value, config, kwargs)
            send(call.written.events, config)
            reply = self._model.invoke(call.sent, config, **call.options)
            send(self._record(call, reply), config)
            return reply

        return self._call_with_config(_by_name(work), input, config)

    async def ainvoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        async def work(value: LanguageModelInput, config: RunnableConfig) -> Any:
            call = await in_thread(self._prepare, value, config, kwargs)
            await asend(call.written.events, config)
            streamed = Streamed()
            try:
                reply = await self._model.ainvoke(call.sent, streamed.listening(config), **call.options)
            except asyncio.CancelledError:  # The client of a graph has stopped reading.
                await in_thread(self._record, call, streamed.reply())
                raise
            await asend(await in_thread(self._record, call, reply), config)
            return reply

        return await self._acall_with_config(_by_name(work), input, config)

    def stream(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:  # noqa: A002
        """If the stream is closed early, the part that was read is stored."""
        call: _Call | None = None
        reply: Any = None

        def work(values: Iterator[LanguageModelInput], config: RunnableConfig) -> Iterator[Any]:
            nonlocal call, reply
            call = self._prepare(next(values), config, kwargs)
            send(call.written.events, config)
            for chunk in self._model.stream(call.sent, config, **call.options):
                reply = _joined(reply, chunk)
                yield chunk
            whole, reply = reply, None
            send(self._record(call, whole), config)

        try:
            yield from self._transform_stream_with_config(iter([input]), _by_name(work), config)
        except GeneratorExit:
            if call:
                self._record(call, _so_far(reply))
            raise

    async def astream(
        self,
        input: LanguageModelInput,  # noqa: A002
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[Any]:
        async def once() -> AsyncIterator[LanguageModelInput]:
            yield input

        call: _Call | None = None
        reply: Any = None

        async def work(values: AsyncIterator[LanguageModelInput], config: RunnableConfig) -> AsyncIterator[Any]:
            nonlocal call, reply
            call = await in_thread(self._prepare, await anext(values), config, kwargs)
            await asend(call.written.events, config)
            async for chunk in self._model.astream(call.sent, config, **call.options):
                reply = _joined(reply, chunk)
                yield chunk
            whole, reply = reply, None
            await asend(await in_thread(self._record, call, whole), config)

        try:
            async for chunk in self._atransform_stream_with_config(once(), _by_name(work), config):
                yield chunk
        except (GeneratorExit, asyncio.CancelledError):
            if call:
                await in_thread(self._record, call, _so_far(reply))
            raise

    def _prepare(self, value: object, config: RunnableConfig, options: dict[str, Any]) -> _Call:
        given = _messages(value)
        run = self._writer.run(config, given)
        converted = run.convert(given)
        if (session := run.session) is not None and is_one_turn(converted):
            start = len(list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, converted)))
            stored = run.guard.history(session, self._writer.budget)
            history = before([dict(message) for message in stored], converted[start:])
            converted[start:start], given[start:start] = history, map(from_dict, history)
        bound = {**bound_options(self._model), **options}
        tools = list(bound.get("tools") or ())
        schemas, formats = [tool_schema(tool) for tool in tools], format_schemas(bound.get("response_format"))
        if is_forced(bound.get("tool_choice")):
            written = self._writer.prompt(run, self._model, converted, fixed=schemas + formats)
        else:
            written = self._writer.prompt(run, self._model, converted, schemas, formats)
            if len(kept := [t for t, s in zip(tools, schemas, strict=True) if s in written.prompt.tools]) < len(tools):
                options = {**options, "tools": kept}
        sent = unchained(to_send(written.prompt, given, converted))
        if self._cache_marks and is_anthropic(self._model):
            sent = marked(sent, bound)
        return _Call(run=run, conversation=converted, sent=sent, options=options, written=written)

    def _record(self, call: _Call, reply: object) -> list[Event]:
        call.written.answered(reply)
        call.run.marks.add([reply] if isinstance(reply, BaseMessage) else [])
        return [] if reply is None else self._writer.store(call.run, [*call.conversation, to_dict(_as_message(reply))])


def _by_name(work: Callable[..., Any]) -> Callable[..., Any]:
    """LangChain passes `config` by its name, though its annotations ask for a run manager before it."""
    return work


def _messages(value: object) -> list[BaseMessage]:
    if isinstance(value, PromptValue):
        return list(value.to_messages())
    if isinstance(value, str):
        return [HumanMessage(value)]
    if isinstance(value, BaseMessage):
        return [value]
    advice = "Give a string, a list of messages, or what a prompt template makes."
    if not isinstance(value, Sequence) or isinstance(value, bytes):
        raise InputError(f"The input is a {type(value).__name__}. {advice}")
    try:
        return convert_to_messages(value)
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"The input holds what isn't a message ({str(error).splitlines()[0]}). {advice}") from error


def _joined(reply: Any, chunk: Any) -> Any:
    """Messages and text stream in pieces. Structured output streams as ever more complete wholes."""
    return reply + chunk if reply is not None and isinstance(chunk, BaseMessageChunk | str | AddableDict) else chunk


def _so_far(reply: object) -> object:
    """A reply whose stream was closed: whole if its last piece had come, and otherwise its text with a mark."""
    if reply is None or getattr(reply, "chunk_position", None) == "last":
        return reply
    return cut_short(_as_message(reply).text)


def _as_message(reply: object) -> BaseMessage:
    if isinstance(reply, Mapping) and isinstance(reply.get("raw"), BaseMessage):
        reply = reply["raw"] if reply.get("parsed") is None else reply["parsed"]
    if isinstance(reply, BaseMessage):
        return reply
    if isinstance(reply, BaseModel):
        return AIMessage(reply.model_dump_json())
    return AIMessage(str(reply) if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False, default=str))
