"""Keep user and assistant taking turns where a prompt adds messages or leaves some out. Some chat templates insist."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from biomem.prompt._messages import FOLLOWING, SYSTEM_ROLES, Message, speaker

Placed = tuple[int | None, Message]
"""A message, after the index of the caller's that it came from, or None if it was added."""

NO_REPLY: Message = {"role": "assistant", "content": "[pause]"}
CARRY_ON: Message = {"role": "user", "content": "[Automatic note, not from the user: carry on from where you were.]"}


def prefixed(before: Any, message: Message) -> Message:
    """The message with other content before its own."""
    content = message["content"]
    if isinstance(before, str) and isinstance(content, str):
        return {**message, "content": f"{before}\n\n{content}"}
    return {**message, "content": [*_blocks(before), *_blocks(content)]}


def _blocks(content: Any) -> Sequence[Any]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content


def joined(first: Message, second: Message) -> Message:
    """Two user messages as one. It has the second's name, so the first says whose it was."""
    if (name := first.get("name")) and name != second.get("name"):
        first = prefixed(f"[{name}]", first)
        second = prefixed(f"[{second.get('name') or 'user'}]", second)
    return prefixed(first["content"], second)


def alternating(placed: Iterable[Placed]) -> list[Placed]:
    """Mend each place where messages meet that weren't neighbours. The caller's own neighbours stay as they are."""
    mended: list[Placed] = []
    for origin, message in placed:
        if FOLLOWING in message:
            message = dict(message)
        following = message.pop(FOLLOWING, ())
        last, before = mended[-1] if mended else (None, None)
        if before and before["role"] not in SYSTEM_ROLES and (last is None or origin != last + 1):
            roles = speaker(before), speaker(message)
            if roles == ("user", "user"):
                message = joined(mended.pop()[1], message)
            elif roles == ("assistant", "assistant"):
                mended.append((None, dict(CARRY_ON)))
            elif roles in (("tool", "user"), ("function", "user")):
                mended.append((None, dict(NO_REPLY)))
        mended += [(origin, message), *((None, dict(added)) for added in following)]
    return mended
