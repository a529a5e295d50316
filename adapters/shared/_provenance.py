"""Tell a person's words from an agent's, and a tool's own result from what it recalled."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping

from pydantic import BaseModel

from biomem.prompt._messages import Message, content_text
from biomem.text._caches import Recently

_DEEPEST = 8
_RUN_WORDS = 4
_WORD = re.compile(r"\w+")

_recalled = Recently[str, set[int]](1024)
"""For each recent tool call that used one of biomem's retrievers, hashes of the runs of words that it was given."""


def texts_in(value: object) -> Iterator[str]:
    """The strings in a graph's or a workflow's input, whatever its shape."""
    level = [value]
    for _ in range(_DEEPEST + 1):
        yield from (each.strip() for each in level if isinstance(each, str))
        level = [inner for each in level if not isinstance(each, str) for inner in _parts(each) if _may_hold(inner)]


def _may_hold(value: object) -> bool:
    """Most of a message's fields are empty, and a resent history has thousands."""
    return value is not None and not (type(value) in (dict, list) and not value)


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, BaseModel):
        return vars(value).values()
    if isinstance(value, Mapping):
        return value.values()
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return [getattr(value, field.name, None) for field in fields]


def is_among(content: object, texts: set[str]) -> bool:
    """Whether a message's content is made of these texts alone."""
    parts = content if isinstance(content, list) else [content]
    return all(text in texts for part in parts if (text := content_text([part]).strip()))


def as_agents(message: Message) -> Message:
    """A user message as an agent's words, which set no standing instruction and no fact about the user."""
    metadata = {**(message.get("metadata") or {}), "origin": "agent"}
    return {**message, "metadata": metadata} if message["role"] == "user" else message


def note_recalled(call_id: str, texts: Iterable[str]) -> None:
    """A tool call has been given these stored texts. It may print them as they are, as JSON or as Python does."""
    lines = [line for text in texts for line in text.splitlines()]
    printed = {tuple(_WORD.findall(form)) for line in lines for form in (line, json.dumps(line), repr(line))}
    runs = {run for words in printed if words for run in _runs(words, min(len(words), _RUN_WORDS))}
    _recalled.setdefault(call_id, set()).update(runs)


def without_recalled(result: Message, call_id: str) -> Message:
    """A tool's result, marked so that its recalled lines are sent but not stored. A copy would outlive a `forget`."""
    if not (runs := _recalled.get(call_id)):
        return result

    def is_own(line: str) -> bool:
        words = tuple(_WORD.findall(line.replace("\\n", " ")))
        return all(runs.isdisjoint(_runs(words, length)) for length in range(1, _RUN_WORDS + 1))

    lines = content_text(result["content"]).splitlines()
    if len(own := list(filter(is_own, lines))) == len(lines):
        return result
    return {**result, "metadata": {**result.get("metadata", {}), "recalled": "\n".join(own).strip()}}


def _runs(words: tuple[str, ...], length: int) -> Iterator[int]:
    return (hash(words[i : i + length]) for i in range(len(words) - length + 1))
