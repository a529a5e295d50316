"""Memory for any chain."""

from __future__ import annotations

import asyncio
import copy
import json
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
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

from biomem._memory import Memory
from biomem.adapters._shared import OnError, User
from biomem.adapters.langchain._cache_marks import is_anthropic, marked
from biomem.adapters.langchain._events import Event, asend, send
from biomem.adapters.langchain._history import before, is_one_turn, stored_history
from biomem.adapters.langchain._messages import from_dict, to_dict, to_send
from biomem.adapters.langchain._schemas import bound_options, format_schemas, is_forced, tool_schema
from biomem.adapters.langchain._writer import Run, Writer
from biomem.prompt._errors import InputError, SettingsError
from biomem.prompt._messages import SYSTEM_ROLES, Message


class BiomemPrompt(Runnable[LanguageModelInput, list[BaseMessage]]):
    """Takes a whole conversation, stores what is new in it, and gives the messages to send within a token budget.

    It never sees the reply, which is stored when it comes back with the next turn. `tools` are those bound to the
    model, to be counted. The other options are `BiomemMiddleware`'s.
    """

    def __init__(
        self,
        *,
        memory: Memory | None = None,
        user: User = None,
        budget: int | None = None,
        reserve: int = 0,
        libraries: Iterable[str] = (),
        on_error: OnError = "raise",
        tools: Sequence[Any] = (),
    ) -> None:
        if not isinstance(tools, list | tuple):
            raise SettingsError("tools= is the list of tools that are bound to the model, so that they are counted.")
        self._writer = Writer(memory, user, budget, reserve, libraries, on_error)
        self._tools = [tool_schema(tool) for tool in tools]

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
            messages, events = await asyncio.to_thread(self._write, value, config)
            await asend(events, config)
            return messages

        return await self._acall_with_config(_by_name(work), input, config)

    def _write(self, value: object, config: RunnableConfig) -> tuple[list[BaseMessage], list[Event]]:
        run, given = self._writer.run(config), _messages(value)
        converted = run.convert(given)
        prompt, events = self._writer.prompt(run, converted, fixed=self._tools)
        return to_send(prompt, given, converted), events


@dataclass(frozen=True, kw_only=True)
class _Call:
    run: Run
    conversation: list[Message]
    sent: list[BaseMessage]
    options: dict[str, Any]
    events: list[Event]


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
        user: User = None,
        budget: int | None = None,
        reserve: int = 0,
        libraries: Iterable[str] = (),
        on_error: OnError = "raise",
        cache_marks: bool = True,
    ) -> None:
        if not isinstance(model, Runnable):
            raise SettingsError(f"model is a {type(model).__name__}. Give a chat model, such as init_chat_model(name).")
        self._model: Any = model
        self._writer = Writer(memory, user, budget, reserve, libraries, on_error)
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
            send(call.events, config)
            reply = self._model.invoke(call.sent, config, **call.options)
            send(self._record(call, reply), config)
            return reply

        return self._call_with_config(_by_name(work), input, config)

    async def ainvoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        async def work(value: LanguageModelInput, config: RunnableConfig) -> Any:
            call = await asyncio.to_thread(self._prepare, value, config, kwargs)
            await asend(call.events, config)
            reply = await self._model.ainvoke(call.sent, config, **call.options)
            await asend(await asyncio.to_thread(self._record, call, reply), config)
            return reply

        return await self._acall_with_config(_by_name(work), input, config)

    def stream(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:  # noqa: A002
        """A reply is stored once it is complete. If the stream is abandoned, only the question is."""

        def work(values: Iterator[LanguageModelInput], config: RunnableConfig) -> Iterator[Any]:
            call, reply = self._prepare(next(values), config, kwargs), None
            send(call.events, config)
            for chunk in self._model.stream(call.sent, config, **call.options):
                reply = _joined(reply, chunk)
                yield chunk
            send(self._record(call, reply), config)

        yield from self._transform_stream_with_config(iter([input]), _by_name(work), config)

    async def astream(
        self,
        input: LanguageModelInput,  # noqa: A002
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[Any]:
        async def once() -> AsyncIterator[LanguageModelInput]:
            yield input

        async def work(values: AsyncIterator[LanguageModelInput], config: RunnableConfig) -> AsyncIterator[Any]:
            call, reply = await asyncio.to_thread(self._prepare, await anext(values), config, kwargs), None
            await asend(call.events, config)
            async for chunk in self._model.astream(call.sent, config, **call.options):
                reply = _joined(reply, chunk)
                yield chunk
            await asend(await asyncio.to_thread(self._record, call, reply), config)

        async for chunk in self._atransform_stream_with_config(once(), _by_name(work), config):
            yield chunk

    def _prepare(self, value: object, config: RunnableConfig, options: dict[str, Any]) -> _Call:
        run, given = self._writer.run(config), _messages(value)
        converted = run.convert(given)
        if (session := run.session) is not None and is_one_turn(converted):
            start = len(list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, converted)))
            stored = run.guard.history(session, lambda: stored_history(run.view, session, self._writer.budget))
            history = before([dict(message) for message in stored], converted[start:])
            converted[start:start], given[start:start] = history, map(from_dict, history)
        bound = {**bound_options(self._model), **options}
        tools = list(bound.get("tools") or ())
        schemas, formats = [tool_schema(tool) for tool in tools], format_schemas(bound.get("response_format"))
        if is_forced(bound.get("tool_choice")):
            prompt, events = self._writer.prompt(run, converted, fixed=schemas + formats)
        else:
            prompt, events = self._writer.prompt(run, converted, schemas, formats)
            if len(kept := [t for t, s in zip(tools, schemas, strict=True) if s in prompt.tools]) < len(tools):
                options = {**options, "tools": kept}
        sent = to_send(prompt, given, converted)
        if self._cache_marks and is_anthropic(self._model):
            sent = marked(sent, bound)
        return _Call(run=run, conversation=converted, sent=sent, options=options, events=events)

    def _record(self, call: _Call, reply: object) -> list[Event]:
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


def _as_message(reply: object) -> BaseMessage:
    if isinstance(reply, Mapping) and isinstance(reply.get("raw"), BaseMessage):
        reply = reply["raw"] if reply.get("parsed") is None else reply["parsed"]
    if isinstance(reply, BaseMessage):
        return reply
    if isinstance(reply, BaseModel):
        return AIMessage(reply.model_dump_json())
    return AIMessage(str(reply) if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False, default=str))
