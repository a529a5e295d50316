"""`memory.engrams`: what one memory has learned of tools, replies and strategies."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args

from biomem import _arguments
from biomem._asynchronous import twin
from biomem._errors import InputError
from biomem.engrams import _rows, _tools, _turns
from biomem.engrams._export import chat_format, conversations
from biomem.engrams._ranking import Suggestion
from biomem.engrams._rows import FORGOTTEN, STEP, Example
from biomem.prompt._echoes import to_store
from biomem.prompt._transcript import unfenced
from biomem.store._index import MemoryIndex
from biomem.store._tables import Row
from biomem.store._view import View
from biomem.text._credentials import mask_data, masked
from biomem.text._time import from_micros
from biomem.write._commit import Change, commit
from biomem.write._drafts import checked, new_id

__all__ = ["Engram", "Engrams", "Suggestion"]

Kind = Literal["tool", "reply", "strategy"]
KINDS: tuple[str, ...] = get_args(Kind)


@dataclass(frozen=True, kw_only=True)
class Engram:
    """One example: a request, what served it, and whether that worked.

    `name` is a tool's, a style of reply, or a strategy's steps joined by " > ". `at` is when it was recorded.
    """

    id: str
    kind: str
    name: str
    request: str
    success: bool
    session: str | None
    at: datetime


class Engrams:
    """Get it from `memory.engrams`. Tools and strategies are also learned from every conversation that is assembled."""

    def __init__(self, view: View) -> None:
        self._view = view

    def record(
        self,
        request: str,
        name: str | Sequence[str],
        *,
        kind: Kind = "tool",
        success: bool = True,
        reply: str | Iterable[Mapping[str, Any]] | None = None,
        session: str | None = None,
        id: str | None = None,  # noqa: A002
    ) -> Engram:
        """Record that `name` served a request, or failed to.

        Args:
            request: what the user asked.
            name: the tool, the style of reply, or the list of a strategy's steps.
            kind: which of the three that is.
            success: whether it worked.
            reply: the assistant's text, or the OpenAI-style messages that followed the request, for `export`.
            session: a session to be forgotten with.
            id: makes a retry safe. Other content under a known id replaces it, and keeps a version.
        """
        view = self._view
        example = Example(
            id=new_id() if id is None else _arguments.name("id", id),
            kind=_kind(kind),
            pattern=_pattern(name, kind),
            success=_flag("success", success),
            request=_request(request),
            example={} if reply is None else {"messages": _reply(reply)},
            session=None if session is None else _arguments.name("session", session),
        )
        [vector] = _rows.request_vectors(view.engine.embedder, [example.request])

        def plan(index: MemoryIndex) -> Change:
            if example.is_stored_as(_rows.stored(view, index.number, [example.id]).get(example.id)):
                return Change()
            return Change(also=lambda transaction: _rows.write(view, transaction, [(example, vector)]))

        commit(view, plan)
        row = self._row(example.id)
        return self._engram(row) if row else self._engram(example, view.micros())

    def feedback(self, success: bool, *, session: str = "default", style: str | None = None) -> list[Engram]:
        """Report how a session's last answered turn was received. Returns that turn's engrams.

        It records a reply engram, under `style` or else the reply's length and shape, and settles whether the turn's
        tools and strategy served. A later report on the same turn replaces this one.
        """
        label = None if style is None else _arguments.name("style", style)
        ids = _turns.rate(self._view, _arguments.name("session", session), _flag("success", success), label)
        rows = _rows.stored(self._view, self._view.number(), ids)
        return [self._engram(rows[engram_id]) for engram_id in ids if engram_id in rows]

    def suggest(
        self, query: str, *, kind: Kind = "tool", tools: Sequence[Mapping[str, Any]] | None = None, limit: int = 5
    ) -> list[Suggestion]:
        """The patterns most likely to serve a request, best first. A pattern's examples count once it has 5.

        With `tools`, a list of OpenAI-style schemas, only those are suggested, and their descriptions count too.
        """
        view, wanted, most = self._view, _kind(kind), _arguments.whole("limit", limit)
        if tools is not None and wanted != "tool":
            raise InputError(f"tools= has no bearing on kind={kind!r}. Leave it out, or use kind='tool'.")
        request = _arguments.query(query)
        described = {} if tools is None else _tools.describe(view.engine, tools)
        if not request.strip() or (tools is not None and not described):
            return []
        text, now = _tools.request_text(view, request), view.micros()
        return view.read_seen(lambda index: _tools.ranker(view, index, wanted, described).rank(text, most, now))

    def examples(self, *, kind: Kind | None = None, session: str | None = None) -> list[Engram]:
        """The recorded engrams, oldest first."""
        where = {"kind": list(_kinds(kind))}
        if session is not None:
            where["session"] = [_arguments.name("session", session)]

        def listed(index: MemoryIndex) -> list[Row]:
            columns, ledger = "seq id kind pattern request success session at record", self._view.engine.ledger
            rows = (row for number in index.numbers for row in ledger.rows(number, "engrams", columns, **where))
            return sorted((row for row in rows if not _rows.is_withheld(index, row)), key=lambda row: row.seq)

        return list(map(self._engram, self._view.read_seen(listed)))

    def versions(self, id: str) -> list[Engram]:  # noqa: A002
        """What an engram was before it was recorded again or rated, oldest first."""
        if (row := self._row(_arguments.name("id", id))) is None:
            return []
        now = self._engram(row)
        return [
            replace(
                now,
                name=old.pop("pattern"),
                at=self._local(old.pop("at")),
                request=self._shown(old.pop("request")),
                **old,
            )
            for old in json.loads(row.earlier or "[]")
        ]

    def forget(self, id: str) -> bool:  # noqa: A002
        """Erase an engram and its versions. Returns whether there was one."""
        engram_id = _arguments.name("id", id)

        def plan(_: MemoryIndex) -> Change:
            if (row := self._row(engram_id)) is None:
                return Change()
            return Change(also=lambda transaction: _rows.erase(transaction, row))

        return bool(commit(self._view, plan))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        kind: Kind | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> int:
        """Write each successful turn as a line of chat-format JSONL, for fine-tuning. Returns how many.

        `tools` are put on every line. An engram that was recorded without its `reply` is left out.
        """
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"path={path!r} won't work. Give a file's path.")
        extra = {} if tools is None else {"tools": _tools.as_json(tools)}
        chats = list(conversations(self._view, _kinds(kind)))
        chats = mask_data(chats) if self._view.engine.settings.mask_credentials else chats
        lines = [json.dumps({"messages": chat, **extra}) + "\n" for chat in chats]
        try:
            with Path(path).expanduser().open("w", encoding="ascii") as file:
                file.writelines(lines)
        except OSError as error:
            raise InputError(
                f"Can't write {path}: {error.strerror}. Give a file in a folder that you can write."
            ) from error
        return len(lines)

    def _row(self, engram_id: str) -> Row | None:
        row = _rows.stored(self._view, self._view.number(), [engram_id]).get(engram_id)
        return None if row is None or row.kind == FORGOTTEN else row

    def _shown(self, request: str) -> str:
        return masked(request) if self._view.engine.settings.mask_credentials else request

    def _local(self, micros: int) -> datetime:
        return from_micros(micros).astimezone(self._view.zone)

    def _engram(self, row: Row, at: int | None = None) -> Engram:
        same = {name: getattr(row, name) for name in ("id", "kind", "success", "session")}
        same["request"] = self._shown(row.request)
        return Engram(name=row.pattern, at=self._local(row.at if at is None else at), **same)

    arecord = twin(record)
    afeedback = twin(feedback)
    asuggest = twin(suggest)
    aexamples = twin(examples)
    aversions = twin(versions)
    aforget = twin(forget)
    aexport = twin(export)


def _kind(kind: object) -> str:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"kind={kind!r} won't work. Use 'tool', 'reply' or 'strategy'.")
    return kind


def _kinds(kind: object) -> tuple[str, ...]:
    return KINDS if kind is None else (_kind(kind),)


def _flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{what}={value!r:.60} won't work. Give True or False.")
    return value


def _request(request: object) -> str:
    own = unfenced(_arguments.string("request", request, _arguments.MAX_QUERY_CHARS))
    if not own.strip():
        raise InputError("request holds only what biomem recalled, which is never stored again. Give the user's words.")
    return own


def _pattern(name: object, kind: str) -> str:
    if kind != "strategy" or isinstance(name, str):
        return _arguments.name("name", name)
    if not isinstance(name, Sequence) or not name:
        raise InputError(f"name={name!r:.60} won't work for a strategy. Give the list of its steps.")
    _arguments.within("name", len(name), _arguments.MAX_TAGS, "steps")
    return STEP.join(_arguments.name("Each step", step) for step in name)


def _reply(reply: object) -> list[dict[str, Any]]:
    given = checked([{"role": "assistant", "content": reply}] if isinstance(reply, str) else reply)
    messages = chat_format([to_store(message) for message in given])
    if not messages:
        raise InputError("reply has nothing from the assistant. Give its text, or its messages, or leave reply out.")
    _arguments.within("reply", len(json.dumps(messages)), _arguments.MAX_MESSAGE_CHARS)
    return messages
