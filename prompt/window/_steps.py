"""Group messages into steps that stay or go whole, and repair what a provider would reject."""

from __future__ import annotations

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from biomem.prompt._messages import (
    CALL_BLOCKS,
    OWN_KEYS,
    SYSTEM_ROLES,
    Message,
    block_type,
    is_plain,
    message_calls,
    message_tokens,
    read_call,
)
from biomem.text._tokens import Counter

_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")


@dataclass(slots=True)
class Step:
    """A user's message, a reply, or a round: a message with tool calls, and their results."""

    origins: list[int]
    messages: list[Message]
    tokens: int
    shortened: frozenset[int] = frozenset()

    @property
    def is_user(self) -> bool:
        role: str = self.messages[0]["role"]
        return role == "user"


Group = tuple[list[int], list[Message]]


def sendable(message: Message) -> Message:
    """A copy without biomem's own keys."""
    copy = dict(message)
    if len(copy) > 2:
        for key in OWN_KEYS:
            copy.pop(key, None)
    return copy


def costed(group: Group, count: Counter) -> Step:
    origins, messages = group
    return Step(origins, messages, sum([message_tokens(message, count) for message in messages]))


def groups_from_end(messages: Sequence[Message]) -> Iterator[Group]:
    """The messages of each step, newest step first, reading no further back than is asked for.

    A result answers a call of the nearest assistant message before it, so an id that is used again confuses nothing.
    """
    waiting: list[int] = []
    used: set[str] = set()
    for index in range(len(messages) - 1, -1, -1):
        role = messages[index]["role"]
        if role == "assistant":
            yield from reversed(_exchange(messages, index, waiting[::-1], used))
            waiting = []
        elif role == "user" and not waiting and (index == 0 or is_plain(messages[index - 1])):
            yield from _spoken(messages, [index])
        elif role not in SYSTEM_ROLES:
            waiting.append(index)
    yield from _spoken(messages, waiting)


def _spoken(messages: Sequence[Message], indexes: list[int]) -> list[Group]:
    """The users' messages among `indexes`, without the results that answer no call."""
    groups = []
    for index in indexes:
        if messages[index]["role"] == "user":
            message = _filtered(messages[index], lambda block: block_type(block) != "tool_result")
            if message["content"] or isinstance(message["content"], str):
                groups.append(([index], [message]))
    return groups


def _filtered(message: Message, keep: Callable[[Any], bool]) -> Message:
    copy = sendable(message)
    content = copy.get("content")
    if content and not isinstance(content, str):
        blocks = [block for block in content if keep(block)]
        if len(blocks) < len(content):
            copy["content"] = blocks
    return copy


def _exchange(messages: Sequence[Message], index: int, following: list[int], used: set[str]) -> list[Group]:
    """An assistant message with the results of its calls, then whatever the user said before the next one."""
    if not following and is_plain(messages[index]):
        return [([index], [sendable(messages[index])])] if messages[index]["content"] else []
    reply = sendable(messages[index])
    if reply.get("tool_calls") in ([], ()):
        del reply["tool_calls"]  # OpenAI rejects an empty list.
    unanswered = Tally(call.id for call in message_calls(reply))
    origins, results, others = [index], [], []
    for later in following:
        if (result := _answering(messages[later], unanswered)) is not None:
            origins.append(later)
            results.append(result)
        else:
            others.append(later)
    if unanswered.total():
        reply = _without_calls(reply, unanswered)
    spoken = _spoken(messages, others)
    if results:
        return [(origins, _with_unique_ids(reply, results, used)), *spoken]
    return [([index], [reply]), *spoken] if _says_something(reply) else spoken


def _answering(message: Message, unanswered: Tally[str | None]) -> Message | None:
    """The message, if it answers any of the `unanswered` calls. Those are then struck off."""
    before = unanswered.total()

    def answers(call_id: str | None) -> bool:
        if not unanswered[call_id]:
            return False
        unanswered[call_id] -= 1
        return True

    if message["role"] == "user":
        kept = _filtered(message, lambda block: block_type(block) != "tool_result" or answers(block["tool_use_id"]))
        return kept if unanswered.total() < before else None
    if message["role"] == "function":
        return sendable(message) if answers(None) else None
    call_id = message.get("tool_call_id")
    return sendable(message) if call_id is not None and answers(call_id) else None


def _without_calls(reply: Message, unanswered: Tally[str | None]) -> Message:
    answered = Tally(call.id for call in message_calls(reply)) - unanswered

    def keeper() -> Callable[[Any], bool]:
        left = answered.copy()

        def keep(call: Any) -> bool:
            left[read_call(call).id] -= 1
            return left[read_call(call).id] >= 0

        return keep

    keep_block = keeper()
    reply = _filtered(reply, lambda block: block_type(block) not in CALL_BLOCKS or keep_block(block))
    if calls := list(filter(keeper(), reply.pop("tool_calls", None) or ())):
        reply["tool_calls"] = calls
    if unanswered[None]:
        del reply["function_call"]
    return reply


def _says_something(reply: Message) -> bool:
    content = reply.get("content")
    if content and not isinstance(content, str):
        content = [block for block in content if block_type(block) not in _THINKING_BLOCKS]
    return bool(content or reply.get("refusal") or reply.get("audio"))


def _with_unique_ids(reply: Message, results: list[Message], used: set[str]) -> list[Message]:
    """Give each `tool_use` block an id of its own, as Anthropic requires. OpenAI's shape allows reuse, and keeps it."""
    blocks = reply.get("content")
    if not blocks or isinstance(blocks, str) or not (names := _fresh_ids(blocks, used)):
        return [reply, *results]
    reply = {**reply, "content": _renamed(blocks, "id", deepcopy(names))}
    if calls := reply.get("tool_calls"):
        reply["tool_calls"] = _renamed(calls, "id", deepcopy(names))
    return [reply] + [
        {**result, "content": _renamed(result["content"], "tool_use_id", names)}
        if result["role"] == "user"
        else _renamed([result], "tool_call_id", names)[0]
        for result in results
    ]


def _fresh_ids(blocks: Sequence[Any], used: set[str]) -> dict[str, list[str]]:
    """For each id that has to change, the ids that its calls get, in order."""
    names = defaultdict(list)
    for block in blocks:
        if block_type(block) == "tool_use" and "id" in block:
            name, number = block["id"], 1
            while name in used:
                number += 1
                name = f"{block['id']}_{number}"
            used.add(name)
            names[block["id"]].append(name)
    return {old: new for old, new in names.items() if new != [old]}


def _renamed(items: Sequence[Any], key: str, names: dict[str, list[str]]) -> list[Any]:
    return [
        {**item, key: names[item[key]].pop(0)} if isinstance(item, dict) and names.get(item.get(key, "")) else item
        for item in items
    ]
