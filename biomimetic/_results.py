"""What `Memory` returns."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

from biomem._time import from_micros
from biomem.prompt._levels import Level

if TYPE_CHECKING:
    from biomem._explanation import Explanation
    from biomem.attention import Mode


@dataclass(frozen=True, kw_only=True)
class Record:
    """One stored message, document or note.

    `at` is None when the time is unknown. `message` is the original, with its blocks and tool calls, and None for
    what isn't a message. `session` is None for documents and notes.
    """

    id: str
    text: str
    role: str
    name: str | None = None
    session: str | None = None
    at: datetime | None = None
    source: str | None = None
    title: str | None = None
    type: str | None = None
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    message: dict[str, Any] | None = field(default=None, repr=False, hash=False)


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A record that bears on a query. `score` is from 0 to 1, relative to the best hit."""

    record: Record
    score: float


@dataclass(frozen=True, kw_only=True)
class Item:
    """A record as a context shows it: `text` is the part of it that is in the prompt."""

    record: Record
    level: Level
    text: str
    score: float


@dataclass(frozen=True, kw_only=True)
class Context:
    """Recalled text, ready for a prompt. `items` are best first. It is empty when nothing bears on the question."""

    text: str
    tokens: int
    items: tuple[Item, ...]
    mode: Mode
    _explain: Callable[[], Explanation] = field(repr=False, compare=False)

    def explain(self) -> Explanation:
        """Each candidate's signals, level and cost, and why it was shortened or dropped. It prints as a table."""
        return self._explain()

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """OpenAI-style messages that fit the budget. `tokens` counts the tool schemas too.

    `origins` gives, for each message, the index of the caller's message that it came from, or None if biomem added it.
    `tools` are the schemas to send: all of the caller's, unless `BIOMEM_TOOL_LIMIT` is set.
    """

    messages: list[dict[str, Any]]
    tokens: int
    context: Context
    origins: tuple[int | None, ...]
    tools: tuple[Mapping[str, Any], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Fact:
    """A value over a span of time. `since` and `until` are None where unknown or open. `records` are ids."""

    subject: str
    predicate: str
    object: str
    since: datetime | None
    until: datetime | None
    current: bool
    veracity: float
    confidence: float
    records: tuple[str, ...]
    superseded_by: str | None


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """The user's own sentence. An "instruction" is in every prompt, and a "preference" in those that it bears on."""

    text: str
    kind: str
    record: Record


@dataclass(frozen=True, kw_only=True)
class Version:
    """A text that a record had until `replaced_at`."""

    text: str
    replaced_at: datetime


def record_of(row: Any, local: tzinfo) -> Record:
    """A record from a ledger row. Nothing in it is shared with another, so a caller may change its dicts."""
    if row.message:
        message = json.loads(row.message)
    elif row.form:
        message = None
    else:
        message = {"role": row.role, "content": row.text, **({"name": row.name} if row.name else {})}
    return Record(
        id=row.id,
        text=row.text,
        role=row.role,
        name=row.name,
        session=row.session,
        at=None if row.at is None else from_micros(row.at).astimezone(local),
        source=row.source,
        title=row.title,
        type=row.type,
        tags=tuple(json.loads(row.tags)) if row.tags else (),
        metadata=json.loads(row.metadata) if row.metadata else {},
        message=message,
    )
