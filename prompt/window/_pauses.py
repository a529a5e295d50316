"""Date the user's messages that follow a long pause, so that an old "tomorrow" isn't read as today's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo

from biomem.prompt._messages import Message, speaker
from biomem.prompt._transcript import day_name
from biomem.prompt.window._joins import prefixed

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HOUR = 3600
_PAUSE_SECONDS = 4 * _HOUR
_MOMENT = r"\d{4}-\d\d-\d\d \w{3} \d\d:\d\d"
DATE_LINE = re.compile(rf"\[{_MOMENT}, \d+ (?:hours|days) after the [\w' ]+ message, of {_MOMENT}\](?:\n\n|\Z)")


def dated(messages: Sequence[Message], times: Sequence[float | None], zone: tzinfo) -> list[Message]:
    """`times` are Unix seconds, or None where unknown. A line names no "now", so it stays the same in later prompts."""
    marked = list(messages)
    said: float | None = None
    asked: float | None = None
    for i, (message, time) in enumerate(zip(messages, times, strict=True)):
        if speaker(message) == "user" and message["content"]:
            # A reply or a result that was stored late would hide the pause.
            for which, before in (("previous", said), ("user's previous", asked)):
                if time is not None and before is not None and time - before >= _PAUSE_SECONDS:
                    marked[i] = prefixed(_line(time, before, which, zone), message)
                    break
            said = asked = time
        elif time is not None:
            said = time
    return marked


def _line(time: float, before: float, which: str, zone: tzinfo) -> str:
    now, then = ((_EPOCH + timedelta(seconds=seconds)).astimezone(zone) for seconds in (time, before))
    hours = round((time - before) / _HOUR)
    gap = f"{hours} hours" if hours < 48 else f"{(now.date() - then.date()).days} days"
    late, early = (f"{day_name(moment.date())} {moment:%H:%M}" for moment in (now, then))
    return f"[{late}, {gap} after the {which} message, of {early}]"
