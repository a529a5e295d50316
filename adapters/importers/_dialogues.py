"""A chat as plain text: WhatsApp's export, or lines that begin with `User:` and `Assistant:`."""

from __future__ import annotations

import re
from typing import Any

from biomem.adapters.importers import _message_lists
from biomem.adapters.importers._chats import MEDIA, SYSTEM
from biomem.admin.imports._report import Chat

_TITLE_LINES = 3  # More text than this above the first speaker makes the file a note that quotes a chat.
_DIRECTION = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # In what was copied from a terminal.
_MORNING = r"a\.?\s?m\.?|vorm\.|ÖÖ|π\.μ\.|ص|上午|早上|凌晨|清晨|午前|오전|in the morning"
_EVENING = r"p\.?\s?m\.?|nachm\.|ÖS|μ\.μ\.|م|下午|晚上|傍晚|午後|오후|in the (?:afternoon|evening)"
_HALF = f"{_MORNING}|{_EVENING}|中午"
_DATE = r"(?P<date>\d{1,4}[./-]\s?\d\d?[./-]\s?\d{1,4})(?:\.|\sг\.)?"
_CLOCK = rf"(?:(?P<before>{_HALF})\s?)?(?P<clock>\d\d?[:.]\d\d(?:[:.]\d\d)?)(?:\s?(?P<after>{_HALF})|\sч\.)?"
_STAMPS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\s*\[?{_DATE}[,،]?\s+(?:(?:klo|kl\.?|à|às|at|um)\s)?{_CLOCK}(?:\]|\s[-–])\s+",  # iOS and Android
        rf"\s*\[{_CLOCK},\s{_DATE}\]\s+",  # copied from the web app
    )
]
_SAID = re.compile(r"([^:：\"“«]{1,60}?)\s?(?::(?:\s|$)|：)(.*)")
_LEVELS = {"TRACE", "DEBUG", "INFO", "NOTICE", "WARN", "WARNING", "ERROR", "FATAL", "CRITICAL"}
_OMITTED = re.compile(r"<\w+(?: \w+){1,4}>|<(?:媒体|省略|媒體|メディア)\w+>")
_WHEN = r"[\[(](\d[^\])]{3,39})[\])]"
_LABEL = re.compile(rf"[#*_\s]{{0,8}}(?:{_WHEN}\s)?[*_]*(\w+)(?: said)?[*_]*(?:\s{_WHEN})?[*_\s]*[:：](?:\*\*|__)?(.*)")
_CLOCK_ALONE = re.compile(r"[\d:]+(?:\s?[ap]m)?", re.IGNORECASE)
Turn = tuple[int, dict[str, Any]]
"""The number of the line on which a message begins, and its fields. `content` has the rest of that line."""


def read(text: str, name: str) -> Chat | None:
    """None if the text is no chat."""
    lines = _COLOUR.sub("", text).split("\n")
    for form, find in (("WhatsApp chat", _stamped), ("a chat as text", _labelled)):
        turns = find(lines)
        title = [line.strip("# \t") for line in lines[: turns[0][0] if turns else 0] if line.strip()]
        if not turns or len(title) > _TITLE_LINES or any(line.endswith(":") or line == "---" for line in title):
            continue
        ends = [number for number, _ in turns[1:]] + [len(lines)]
        messages, skipped = [], []
        for (number, fields), end in zip(turns, ends, strict=True):
            content = "\n".join([fields["content"], *lines[number + 1 : end]]).strip()
            if reason := fields.get("skip"):
                skipped.append(reason)
            else:
                messages.append((f"{name}, line {number + 1}", {**fields, "content": content}))
        chat = _message_lists.read(messages, form)
        chat.title, chat.skipped = " ".join(title), chat.skipped + skipped
        return chat
    return None


def _stamped(lines: list[str]) -> list[Turn]:
    turns: list[Turn] = []
    speakers = []
    for number, line in enumerate(lines):
        bare = _DIRECTION.sub("", line)
        if not (stamp := _STAMPS[0].match(bare) or _STAMPS[1].match(bare)):
            continue
        if not (said := _SAID.match(bare, stamp.end())):
            turns.append((number, {"content": "", "skip": SYSTEM}))
            continue
        speakers.append(speaker := said[1].strip("~ \u202f\xa0"))
        # iOS begins its own words, such as "image omitted", with this mark. A place or a poll has a colon after it.
        omitted = _OMITTED.fullmatch(said[2].strip()) or (": \u200e" in line and ":" not in said[2])
        fields = _message_lists.spoken(speaker, said[2]) | {"at": _time(stamp), "skip": omitted and MEDIA}
        turns.append((number, fields))
    # A diary and a program's log have such lines too.
    return turns if 2 * len(speakers) >= len(turns) and speakers and not _LEVELS & set(speakers) else []


def _time(stamp: re.Match[str]) -> str:
    """In ASCII digits and 24 hours. The order of day and month is left to be settled for the whole file."""
    date = "".join(str(int(c)) if c.isdecimal() else c for c in stamp["date"] if not c.isspace())
    hour, *rest = map(int, re.split("[:.]", stamp["clock"]))
    if (half := stamp["before"] or stamp["after"]) and half != "中午":
        hour = hour % 12 + (0 if re.fullmatch(_MORNING, half, re.IGNORECASE) else 12)
    elif half and hour == 1:  # "Midday" runs from 11 to 1.
        hour = 13
    return f"{date} " + ":".join(f"{part:02}" for part in (hour, *rest))


def _labelled(lines: list[str]) -> list[Turn]:
    turns: list[Turn] = []
    labels: dict[str, str] = {}
    fenced = False
    for number, line in enumerate(lines):
        found = None if fenced else _LABEL.match(line)
        fenced ^= (line.count("```") + line.startswith("~~~")) % 2 == 1
        role = found and _message_lists.role_named(found[2])
        # Each side keeps one label, so a "Model: X200" or a "System: Linux" inside a message stays in it.
        if not found or not role or role == "tool" or (role == "system" and turns):
            continue
        if labels.setdefault(role, found[2].lower()) == found[2].lower():
            when = found[1] or found[3] or ""
            turns.append(
                (number, {"role": role, "content": found[4], "at": _CLOCK_ALONE.fullmatch(when) is None and when})
            )
    # "User: admin" above "Model: X200" is a form.
    return turns if labels.keys() >= {"user", "assistant"} and (labels["assistant"] != "model" or turns[2:]) else []
