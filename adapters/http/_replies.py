"""What the API sends. The core's own results go out as they are, under their Python names."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from fastapi.responses import JSONResponse

from biomem import _results
from biomem._results import Explanation, Fact, Hit, Item, ProfileEntry, Record
from biomem.admin._statistics import SessionInfo
from biomem.attention import Mode


class Reply(JSONResponse):
    """ASCII JSON, because stored text may hold lone surrogates, which UTF-8 can't carry."""

    def render(self, content: Any) -> bytes:
        try:
            text = json.dumps(content, default=_plain, allow_nan=False, separators=(",", ":"))
        except ValueError:
            # A message stored from Python may hold NaN or an infinity. JSON has neither, so they go out as null.
            text = json.dumps(json.loads(json.dumps(content, default=_plain), parse_constant=lambda _: None))
        return text.encode()


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return {field.name: getattr(value, field.name) for field in fields(value)}


@dataclass(frozen=True)
class Health:
    status: str
    version: str


@dataclass(frozen=True, kw_only=True)
class Users:
    """The memories that hold a record. `threads` are conversations that named no user."""

    users: list[str]
    threads: list[str]
    libraries: list[str]


@dataclass(frozen=True)
class Sessions:
    sessions: list[SessionInfo]


@dataclass(frozen=True)
class Scopes:
    scopes: list[str]


@dataclass(frozen=True)
class Count:
    """How many records were changed."""

    count: int


@dataclass(frozen=True)
class Profile:
    entries: list[ProfileEntry]


@dataclass(frozen=True)
class Records:
    records: list[Record]


@dataclass(frozen=True, kw_only=True)
class RecordPage:
    """`total` counts the matches on all pages. `cursor` gets the next page, and is null on the last."""

    records: list[Record]
    total: int
    cursor: str | None


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]


@dataclass(frozen=True)
class Facts:
    facts: list[Fact]


@dataclass(frozen=True, kw_only=True)
class Context:
    """Recalled text, ready for a prompt. `explanation` is null unless `explain` was asked for."""

    text: str
    tokens: int
    items: tuple[Item, ...]
    mode: Mode
    explanation: Explanation | None

    @classmethod
    def of(cls, context: _results.Context, *, explain: bool) -> Context:
        why = context.explain() if explain else None
        return cls(text=context.text, tokens=context.tokens, items=context.items, mode=context.mode, explanation=why)


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """`origins` has, for each message, the index of the caller's that it came from, or null if biomem added it."""

    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    tokens: int
    origins: tuple[int | None, ...]
    context: Context
