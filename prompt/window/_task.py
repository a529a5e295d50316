"""Find the task of a long tool run, which must outlast a later "please continue"."""

from __future__ import annotations

from collections.abc import Sequence

from biomem.prompt._messages import Message, content_text
from biomem.prompt.window._steps import Group, groups_from_end

LONG_RUN_ROUNDS = 6
_MOST_REMARKS = 6


def earlier_task(messages: Sequence[Message]) -> Group | None:
    """The longest of the user's recent messages that a long run followed, unless the newest message is longer.

    Length tells a task from a nudge in any language. Nothing after the newest user message counts, so the answer is
    the same all through a loop.
    """
    task, longest, rounds = None, 0, 0
    said: set[str] = set()
    for group in groups_from_end(messages):
        first, *results = group[1]
        if first["role"] != "user":
            rounds += bool(results)
            continue
        text = content_text(first["content"])
        if not said:
            longest = len(text)
        elif rounds >= LONG_RUN_ROUNDS and len(text) > longest:
            task, longest = group, len(text)
        said.add(text)
        rounds = 0
        if len(said) > _MOST_REMARKS:  # A harness repeats one nudge, so only different messages count.
            break
    return task
