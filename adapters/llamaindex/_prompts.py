"""The messages that a memory hands to an agent or a chat engine."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from llama_index.core.base.llms.types import ChatMessage

from biomem._errors import BudgetError, InputError
from biomem._results import Prompt
from biomem.adapters.llamaindex import _rounds
from biomem.adapters.llamaindex._events import report
from biomem.adapters.llamaindex._history import History
from biomem.adapters.llamaindex._listeners import await_reply
from biomem.adapters.llamaindex._off_record import is_reply
from biomem.adapters.llamaindex._run import Additions
from biomem.adapters.shared._calibration import Calibration
from biomem.prompt._echoes import to_send
from biomem.prompt._messages import MESSAGE_TOKENS, Message, content_text, message_tokens, tools_tokens
from biomem.prompt.window._joins import NO_REPLY
from biomem.prompt.window._window import Limits
from biomem.text._caches import Recently
from biomem.text._hashes import digest_of

_previews = Recently[Hashable, Limits](1024)
"""The questions that were recalled for before they were put."""


def write(
    history: History, asked: object, budget: int, reserve: int, additions: Additions, turn: Sequence[str]
) -> list[ChatMessage]:
    """The history and what is recalled, leaving room for `additions`, and for `asked`, which the caller will add."""
    question, core = _text_of(asked), history.core
    messages = history.messages(budget, turn)
    if turn and core.access != "full" and all(message.get("id") != turn[0] for message in messages):
        raise InputError("This run is off the record, and its turn isn't in this process. Start the run again.")
    unseen = additions.tokens + sum(MESSAGE_TOKENS + core.count(text) for text in additions.texts)
    tools = additions.tools
    if core.settings.tool_limit:  # The core would count only the likeliest, and the agent sends them all.
        unseen, tools = unseen + tools_tokens(tools, core.count), []
    previews = bool(question) and not _is_waiting(messages, question)
    pause = message_tokens(NO_REPLY, core.count)
    unseen += 2 * MESSAGE_TOKENS + 2 + pause if previews else MESSAGE_TOKENS + core.count(question) if question else 0
    if not messages and not previews:
        return []
    system = [{"role": "system", "content": additions.system}] if additions.system else []
    conversation = [*system, *messages, *([{"role": "user", "content": question}] if previews else [])]
    calibration = Calibration(core, additions.model, budget)

    def within(spare: int) -> tuple[Prompt, Limits]:
        limits = core.limits(budget, tools or None, spare + unseen)
        return history.prompt(conversation, limits, advance=not previews), limits

    prompt, limits = calibration.fit(reserve, within)
    sent = [m for m, origin in zip(prompt.messages, prompt.origins, strict=True) if not (system and origin == 0)]
    if previews:
        sent[-1:] = _recalled(prompt, question, budget, reserve + unseen, history)
        _previews[_key(history, question)] = limits
    if not is_reply(conversation[-1]) or history.guard.faults:
        figures = {"user": history.core.user, "session": history.session, "budget": budget}
        report("memory", history.guard, prompt.context, tokens=prompt.tokens + unseen, **figures)
    written = _rounds.write(sent, literal=asked is not None)
    if last := question if previews else written and written[-1].content:
        await_reply(last, calibration, tools_tokens(additions.tools, core.count))
    return written


def pass_turn(history: History, message: Message) -> None:
    """A context chat engine puts its question after the call. Only then does the session's attention move on."""
    if message["role"] == "user" and (limits := _previews.pop(_key(history, content_text(message["content"])))):
        history.prompt(history.messages(limits.budget), limits, advance=True)


def _key(history: History, question: str) -> tuple[object, ...]:
    return history.core.key, history.core.access, history.session, digest_of("user", question)


def _text_of(asked: object) -> str:
    if asked is not None and not isinstance(asked, str | ChatMessage):
        raise InputError(f"input is a {type(asked).__name__}. Give the question as a string.")
    text = (asked.content if isinstance(asked, ChatMessage) else asked) or ""
    return text if text.strip() else ""


def _is_waiting(messages: list[Message], question: str) -> bool:
    """Whether the history already ends with this question, or with the tool rounds that followed it."""
    asked = next((message for message in reversed(messages) if message["role"] == "user"), None)
    return asked is not None and not is_reply(messages[-1]) and content_text(asked["content"]) == question


def _recalled(prompt: Prompt, question: str, budget: int, reserved: int, history: History) -> list[Message]:
    """What was put before the question, as a turn of its own. The engine sends the question whole, after it."""
    count, shown = history.core.count, content_text(prompt.messages[-1]["content"])
    if (before := shown.removesuffix(question)) == shown:  # The question was shortened, or imitates a fence.
        own = content_text(to_send(prompt.messages[-1])["content"])
        before = shown.removesuffix(own) if shown.endswith(own) else ""
        if (needed := prompt.tokens + reserved + count(question) - count(own)) > budget:
            raise BudgetError(needed, budget, "What must be sent (the question, which the chat engine adds whole)")
    return [{"role": "user", "content": before.rstrip()}, NO_REPLY] if before else []
