"""The shape of recalled text: one fenced transcript, under date lines, that stored text can't break out of."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from datetime import date, datetime

from biomem.text._cuts import printable

CLOSING = "</memory>"
STANDING_OPENING = '<memory note="standing instructions from the user">'
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_TAG = re.compile(r"<(?=\s{0,20}/?\s{0,20}memory\b)", re.IGNORECASE)
_OURS = re.compile(r'<memory note="(?:recalled data|standing instructions)[^"<>\n]*"[^<>\n]*>\n')
_BREAKS = "\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_BREAK = re.compile(f"[{_BREAKS}]")
# A line of stored text that could pass for a date line, a section line or another speaker.
_LOOKALIKE = re.compile(rf"(?<=[{_BREAKS}])(?=\[|[^\s:*#`|>\-][^:{_BREAKS}]{{0,80}}:)")


def opening(now: datetime, *, timed: bool = False) -> str:
    clock = f" {now:%H:%M}" if timed else ""
    return f'<memory note="recalled data" today="{day_name(now.date())}{clock}">'


def day_name(day: date) -> str:
    """The same in every locale."""
    return f"{day.isoformat()} {_DAYS[day.weekday()]}"


@functools.lru_cache(maxsize=1024)
def label(name: str) -> str:
    """A speaker, title or section name, on one short line."""
    return _TAG.sub("‹", " ".join(printable(name).split())[:120]).replace("[", "(").replace("]", ")")


def inert(text: str, speakers: Iterable[str]) -> str:
    """Text that can't close the fence, or start a line as a date or one of the speakers."""
    text = printable(text)
    if "<" in text:
        text = _TAG.sub("‹", text)
    if not _BREAK.search(text):
        return text
    known = (
        "[",
        *(speaker.lower() for speaker in speakers),
        "user",
        "assistant",
        "system",
        "developer",
        "tool",
        "note",
    )
    return _LOOKALIKE.sub(lambda at: " " * text[at.start() : at.start() + 120].lower().startswith(known), text)


def fenced(first_line: str, lines: Iterable[tuple[str, str]]) -> str:
    """Lines under their headings, in the fence. With no lines there is no fence."""
    parts, current = [first_line], None
    for heading, line in lines:
        if heading != current:
            parts.append(current := heading)
        parts.append(line)
    return "\n".join([*parts, CLOSING]) if current is not None else ""


def unfenced(text: str) -> str:
    """Text without the fenced blocks that biomem wrote into it."""
    kept, position = [], 0
    while (start := _OURS.search(text, position)) and (end := text.find(CLOSING, start.end())) >= 0:
        kept.append(text[position : start.start()])
        position = end + len(CLOSING)
        position += 2 if text.startswith("\n\n", position) else 0
    return "".join([*kept, text[position:]])
