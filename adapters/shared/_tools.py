"""The tools that a model can be given, as plain functions over one user's view. None takes a user or a scope.

A mistake in the model's arguments is an `InputError`, whose message is meant to be shown to the model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import time
from typing import Any, NamedTuple

from biomem import _arguments
from biomem._errors import BudgetError, InputError
from biomem._memory import Memory
from biomem._results import Record
from biomem.adapters.shared._core import Core
from biomem.knowledge._beliefs import CORRECTS
from biomem.prompt._shorten import shorten
from biomem.prompt._transcript import day_name, fenced, inert, label, opening
from biomem.prompt.window._squeeze import common_length
from biomem.text._hashes import hashed

RECALL_DESCRIPTION = (
    "Search long-term memory: earlier conversations, notes and documents. "
    "Or give an id to read one item in full, such as a shortened tool result."
)
RECALL_ARGUMENTS = {
    "query": "What to look for. Empty lists the newest items. With an id, searches inside that item.",
    "time_range": "Such as 'yesterday', 'last week' or 'March 2024'.",
    "session": "Only this conversation.",
    "speaker": "'user', 'assistant', 'tool', 'note', 'document' or a name.",
    "context_window": "Messages to show before and after each match.",
    "id": "The id of an item or record.",
    "offset": "With an id, the character to continue from.",
}
RECALL_FIELDS: dict[str, tuple[Any, Any]] = {
    **dict.fromkeys(("query", "time_range", "session", "speaker"), (str, "")),
    "context_window": (int, 0),
    "id": (str, ""),
    "offset": (int, 0),
}
"""Each argument's type and default."""
STORE_DESCRIPTION = "Save a lasting note, such as a conclusion. Messages are already saved."
STORE_ARGUMENTS = {"text": "The note, clear without this conversation.", "tags": "Labels for it."}
STORE_FIELDS: dict[str, tuple[Any, Any]] = {"text": (str, ...), "tags": (list[str], [])}

_MATCHES, _MOST_CORRECTIONS = 8, 200
_MAX_SURROUNDING = 10
_LEAST_TEXT_TOKENS = 32
_LEAST_RESULT_TOKENS = 150
_MAX_TOKEN_CHARS = 16
_ROLES = ("user", "assistant", "system", "developer", "tool", "note", "document")
NOTHING = "Nothing in memory matches."


def recall_memory(
    memory: Memory,
    query: str = "",
    *,
    time_range: str | None = None,
    session: str | None = None,
    speaker: str | None = None,
    context_window: int = 0,
    id: str | None = None,  # noqa: A002
    offset: int = 0,
    budget: int | None = None,
) -> str:
    """A fenced transcript with ids, in at most `budget` tokens. Models often send "" for what they leave out."""
    budget = memory.settings.context_budget if budget is None else _arguments.whole("budget", budget, 1)
    around = min(_arguments.whole("context_window", context_window or 0), _MAX_SURROUNDING)
    query = _arguments.query(query or "")
    if id:
        record = _recalled(memory, id)
        if not around and (offset or not query.strip()):
            return _Transcript(memory, budget).page(record, _arguments.whole("offset", offset or 0))
        nearby = memory.recall("", where={"id": id}, context_window=around) if around else []
        return _Transcript(memory, budget).of([record, *(h.record for h in nearby if h.record.id != id)], query)
    where: dict[str, str] = {"session": session} if session else {}
    if speaker and _arguments.name("speaker", speaker):
        where |= {"role": speaker.lower()} if speaker.lower() in _ROLES else {"name": speaker}
    hits = memory.recall(query, limit=_MATCHES, where=where, time_range=time_range or None)
    records: dict[str, Record] = {}
    for record in (hit.record for hit in hits):
        records[record.id] = record
        nearby = memory.recall("", where={"id": record.id}, context_window=around) if around else []
        records |= {hit.record.id: hit.record for hit in nearby if hit.record.text.strip()}
    if not records:
        return NOTHING
    return _Transcript(memory, budget).of(list(records.values()), query, successors=not (where or time_range))


def store_memory(memory: Memory, text: str, *, tags: Iterable[str] | None = None) -> str:
    """Save a model's note. It is not the user's own word, so it can't become a standing instruction."""
    # An id of its own, so that it can't take the place of the user's note with the same words.
    note_id = hashed("agent note", _arguments.string("text", text, _arguments.MAX_TEXT_CHARS))
    record = memory.remember(text, tags=tags or (), id=note_id, metadata={"origin": "agent"})
    return f"Saved with the id {record.id}."


def hide_memory(memory: Memory, id: str) -> str:  # noqa: A002
    memory.hide(_recalled(memory, id).id)
    return f"{id} is hidden, and won't be recalled. It isn't erased, so the application can bring it back."


def correct_memory(memory: Memory, id: str, text: str) -> str:  # noqa: A002
    """The record keeps its own words. The correction is an agent's note, which every prompt shows with it."""
    role = _recalled(memory, id).role
    if role in ("document", "summary") or id not in {r.id for r in memory.records(where={"id": id}).records}:
        raise InputError(f"{id} is no message or note of this memory. Save the correction with store_memory.")
    note_id = hashed("correction", id, _arguments.string("text", text, _arguments.MAX_TEXT_CHARS))
    memory.remember(text, id=note_id, metadata={"origin": "agent", CORRECTS: id})
    return f"Saved with the id {note_id}, as a correction of {id}."


def forget_memory(memory: Memory, id: str) -> str:  # noqa: A002
    if not memory.forget(id):
        raise InputError(f"This memory has no item with the id {id!r:.80}. Search with a query to see ids.")
    return f"Erased {id}."


class Tool(NamedTuple):
    """`arguments` describes each one to the model, and `fields` has its type and default."""

    function: Callable[..., str]
    description: str
    arguments: Mapping[str, str]
    fields: Mapping[str, tuple[Any, Any]]


_ID, _REQUIRED = {"id": "The item's id, from a search."}, (str, ...)
WRITING_TOOLS = {
    "store_memory": Tool(store_memory, STORE_DESCRIPTION, STORE_ARGUMENTS, STORE_FIELDS),
    "hide_memory": Tool(
        hide_memory, "Stop recalling an item, when the user asks you to forget it.", _ID, {"id": _REQUIRED}
    ),
    "correct_memory": Tool(
        correct_memory,
        "Correct an item that is wrong or out of date.",
        {**_ID, "text": "What is true, clear without this conversation."},
        {"id": _REQUIRED, "text": _REQUIRED},
    ),
    "forget_memory": Tool(
        forget_memory, "Erase an item for good. Only when the user asks for that.", _ID, {"id": _REQUIRED}
    ),
}


def writing_tools(allow_forget: bool) -> dict[str, Tool]:
    return {name: tool for name, tool in WRITING_TOOLS.items() if allow_forget or tool.function is not forget_memory}


def _recalled(memory: Memory, record_id: str) -> Record:
    """Unlike `get`, it leaves out what is hidden, and what the view's filter does."""
    if not (hits := memory.recall("", where={"id": _arguments.name("id", record_id)}, limit=1)):
        raise InputError(f"No item has the id {record_id!r:.80}. Search with a query to see ids.")
    return hits[0].record


def result_budget(memory: Memory, prompt_room: int) -> int:
    """For a prompt of that size. A larger page would be shortened on its way, and the model would skip a part."""
    return max(min(memory.settings.context_budget, prompt_room // 5), _LEAST_RESULT_TOKENS)


class _Transcript:
    def __init__(self, memory: Memory, budget: int) -> None:
        self._memory, self._budget, self._count = memory, budget, Core(memory).count
        self._opening = opening(Core(memory).now(), timed=True)
        self._successors = {
            record: fact.superseded_by
            for fact in memory.facts(superseded=True)
            for record in fact.records
            if fact.superseded_by and fact.superseded_by != record
        }
        notes = memory.recall("", where={CORRECTS: {"$ne": None}}, limit=_MOST_CORRECTIONS)
        self._corrections = {str(hit.record.metadata[CORRECTS]): hit.record for hit in reversed(notes)}

    def page(self, record: Record, offset: int) -> str:
        """As much of one record as fits, from `offset` on, and where to go on."""
        size = len(record.text)
        if offset and offset >= size:
            raise InputError(f"offset={offset} is past the end: the item has {size} characters.")

        def render(end: int) -> str:
            remark = f"characters {offset} to {end} of {size}" if offset or end < size else ""
            remark += f"; continue with offset={end}" if end < size else ""
            return self._render([record], {record.id: (record.text[offset:end], remark)})

        low, high = min(offset + 1, size), min(size, offset + _MAX_TOKEN_CHARS * self._budget)
        if self._count(whole := render(high)) <= self._budget:
            return whole
        if (needed := self._count(render(low))) > self._budget:
            raise BudgetError(needed, self._budget, "One recalled item")
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self._count(render(middle)) <= self._budget else (low, middle - 1)
        line_end = record.text.rfind("\n", (offset + low) // 2, low) + 1
        return render(line_end if line_end > offset and self._count(render(line_end)) <= self._budget else low)

    def of(self, ranked: list[Record], query: str, *, successors: bool = False) -> str:
        """The best records that fit, with the longest cut to one length."""
        if successors:
            ids = [self._successors[r.id] for r in ranked if r.id in self._successors]
            found = {hit.record.id: hit.record for hit in self._memory.recall("", where={"id": ids}, limit=len(ids))}
            newer = (found.get(self._successors.get(r.id, "")) for r in ranked)
            ranked = list({r.id: r for pair in zip(newer, ranked, strict=True) for r in pair if r}.values())
        ranked = list({r.id: r for own in ranked for r in (own, self._corrections.get(own.id)) if r}.values())
        sizes = {record.id: self._count(record.text) for record in ranked}
        while True:
            bare = self._count(self._render(ranked, dict.fromkeys(sizes, ("", "shortened"))))
            room = self._budget - bare
            if len(ranked) == 1 or room >= sum(min(sizes[r.id], _LEAST_TEXT_TOKENS) for r in ranked):
                break
            ranked = ranked[:-1]
        while room > 0:
            cap = common_length([(sizes[record.id], 0) for record in ranked], room)
            texts = {r.id: shorten(r.text, cap, self._count, query=query) for r in ranked}
            shown = {r.id: (texts[r.id], "" if texts[r.id] == r.text else "shortened") for r in ranked}
            if (over := self._count(text := self._render(ranked, shown)) - self._budget) <= 0:
                return text
            room -= max(over, room // 16)
        raise BudgetError(bare + _LEAST_TEXT_TOKENS, self._budget, "One recalled item")

    def _render(self, records: Sequence[Record], shown: Mapping[str, tuple[str, str]]) -> str:
        speakers = [_speaker(record) for record in records]
        lines = []
        for record in self._in_order(records):
            text, remark = shown[record.id]
            successor = self._successors.get(record.id)
            notes = [
                record.name if record.name and _speaker(record) == record.role else "",
                f"id {record.id}",
                f"{record.at:%H:%M}" if record.at and record.at.time() != time() else "",
                f"session {record.session}" if record.session else "",
                "written by an agent" if record.metadata.get("origin") == "agent" else "",
                f"corrects id {record.metadata[CORRECTS]}" if CORRECTS in record.metadata else "",
                f"corrected by id {note.id}" if (note := self._corrections.get(record.id)) else "",
                f"superseded by id {successor}" if successor else "",
                remark,
            ]
            noted = "; ".join(label(note).replace("(", "").replace(")", "") for note in notes if note)
            heading = f"[{day_name(record.at.date()) if record.at else 'undated'}]"
            lines.append((heading, f"{_speaker(record)} ({noted}): {inert(text, speakers)}"))
        return fenced(self._opening, lines)

    def _in_order(self, records: Sequence[Record]) -> list[Record]:
        """By time. Messages that were stored together have one time, and then their session's order decides."""
        places = Core(self._memory).positions([record.id for record in records])
        return sorted(
            records, key=lambda r: (r.at.timestamp() if r.at else float("-inf"), r.session or "", places.get(r.id, 0))
        )


def _speaker(record: Record) -> str:
    """Only a person or the assistant speaks under a name alone, so that nothing else can pass for one."""
    if record.role == "document":
        return label(f"document {record.title or record.source or ''}")
    if record.name and record.role in ("user", "assistant") and not record.name.lower().strip().startswith(_ROLES):
        return label(record.name)
    return record.role
