"""The writes that callers ask for, from their arguments to the records that result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biomem import _arguments
from biomem._errors import InputError, StoreError
from biomem._results import Record
from biomem.knowledge._verdicts import verdict_at, verdict_rows
from biomem.prompt._echoes import message_digest, to_store
from biomem.prompt._messages import is_blank, message_role
from biomem.prompt._transcript import unfenced
from biomem.store._arrays import Array
from biomem.store._filters import Clause, Filter
from biomem.store._index import MemoryIndex, held
from biomem.store._schema import Form, State
from biomem.store._view import Expires, View, by_ids
from biomem.text._hashes import hashed
from biomem.text._time import When, instant, to_micros
from biomem.write import _changes, _html
from biomem.write._arrivals import commit_messages
from biomem.write._commit import ERASURE, Change, commit
from biomem.write._drafts import Draft, checked, from_message
from biomem.write._parts import Parts, first_id, ids_from, position_of

Metadata = Mapping[str, Any] | None
NESTED_PREFIX_CHARS = 400


def _text(text: object) -> str:
    own = unfenced(_arguments.string("text", text, _arguments.MAX_TEXT_CHARS))
    if not own.strip():
        raise InputError("text holds only what biomem recalled, which is never stored again. Give the new text.")
    return own


def _written(view: View, record_id: str | None) -> Record:
    if not (records := by_ids(view, [record_id])):
        raise StoreError("The record was stored, but it has already expired, or another caller has forgotten it.")
    return records[0]


def add(view: View, text: str, *, role: str, session: str, **labels: Any) -> Record:
    if isinstance(text, list | Mapping):
        raise InputError(f"text must be a string, not {type(text).__name__}. For messages, call add_messages().")
    message = {"role": message_role(role), "content": _text(text), **{k: v for k, v in labels.items() if v is not None}}
    draft = from_message(message, None, _arguments.name("session", session), view.zone, view.expiry)
    change = commit_messages(view, lambda index: _changes.append(index, [draft], view.micros(), by_name=True))
    return _written(view, change.ids[0])


def add_messages(view: View, messages: object, session: str, expires: Expires) -> list[str | None]:
    """The ids of those that are stored."""
    own = enumerate(map(to_store, checked(messages)))
    drafts = [from_message(message, i, session, view.zone, view.expiry) for i, message in own if not is_blank(message)]
    if until := view.expiry(expires):
        drafts = [replace(draft, expires=draft.expires or until) for draft in drafts]
    return commit_messages(view, lambda index: _changes.append(index, drafts, view.micros())).ids


def document(view: View, text: str, source: str, title: str | None, at: When | None, metadata: Metadata) -> Draft:
    source = _arguments.string("source", source, _arguments.MAX_SOURCE_CHARS)
    draft = document_of(text, source, title, _arguments.metadata(metadata))
    if not draft.text:
        fault = "is an HTML page with no text in it" if text.strip() else "is empty"
        raise InputError(f"text {fault}. Give it some text.")
    return replace(draft, at=None if at is None else to_micros(instant(at, view.zone)))


def document_of(text: str, source: str | None, title: str | None, metadata: dict[str, Any]) -> Draft:
    """A blank one has an empty text. Without a source, the same words are the same document."""
    if isinstance(text, str) and _html.is_page(text):
        text, own_title = _html.as_markdown(_arguments.string("text", text, _arguments.MAX_MESSAGE_CHARS))
        title, metadata = title or own_title, {**metadata, "first_line": None}
    elif metadata.get("start_index") is not None:
        metadata = {"first_line": None, **metadata}
    text = _text(text) if _arguments.string("text", text, _arguments.MAX_TEXT_CHARS, empty=True).strip() else ""
    for what, label in (("source", source), ("title", title)):
        _arguments.string(what, "" if label is None else label, _arguments.MAX_SOURCE_CHARS, empty=True)
    return Draft(
        text=text,
        role="document",
        form=Form.DOCUMENT,
        id=first_id(source, position_of(metadata)) if source else hashed("text", text),
        source=source,
        title=title or None,
        metadata=metadata,
    )


def add_document(view: View, draft: Draft) -> Record:
    """Store a document in place of all that its source has at its position."""
    source, position = draft.source or "", position_of(draft.metadata)

    def plan(index: MemoryIndex) -> Change:
        rows, whole = Parts.of(index).at(source, position), held(index, first_id(source))
        if position:
            name = next((index.ids[row] for row in rows if row != whole), None)
            name = name or next(other for other in ids_from(draft.id or "") if held(index, other) is None)
            # An older store has the last page that it was given under the id of the whole.
            old = None if whole is None else Draft.stored(index, whole)
            if whole is not None and old and (position_of(old.metadata) or old.text == draft.text):
                rows = list({*rows, whole})
        else:
            name = draft.id
        change = _changes.relabelling(index, _changes.put(index, [replace(draft, id=name)], view.micros()))
        change.forget = [index.rows.seq.item(row) for row in rows if index.ids[row] != name]
        return change

    return _written(view, commit(view, plan).ids[0])


def put_documents(view: View, drafts_for: Callable[[MemoryIndex], Sequence[Draft]]) -> tuple[int, int]:
    """Store documents by their ids, all or none. Returns how many were new, and how many had changed."""
    added = written = 0

    def plan(index: MemoryIndex) -> Change:
        nonlocal added, written
        change = _changes.put(index, drafts_for(index), view.micros())
        added, written = sum(held(index, draft.id or "") is None for draft in change.drafts), len(change.drafts)
        return _changes.relabelling(index, change)

    commit(view, plan)
    return added, written - added


def note(
    text: str, importance: float, tags: Iterable[str], triggers: Iterable[str], note_id: str | None, metadata: Metadata
) -> Draft:
    """Without an id, the same words are the same note, so that a retry stores nothing twice."""
    text = _text(text)
    return Draft(
        text=text,
        role="note",
        form=Form.NOTE,
        id=hashed("note", text) if note_id is None else _arguments.name("id", note_id),
        importance=_arguments.share("importance", importance),
        tags=_arguments.names("tags", tags),
        triggers=_arguments.names("triggers", triggers),
        metadata=_arguments.metadata(metadata),
    )


def put(view: View, draft: Draft) -> Record:
    """Store a note, in place of the one with its id."""
    return _written(view, commit(view, lambda index: _changes.put(index, [draft], view.micros())).ids[0])


def update(
    view: View,
    record_id: str,
    text: str | None,
    metadata: Metadata,
    tags: Iterable[str] | None,
    expires: Expires,
    *,
    keep_version: bool,
) -> Record:
    changes = (
        None if text is None else _text(text),
        None if metadata is None else _arguments.metadata(metadata),
        None if tags is None else _arguments.names("tags", tags),
        view.expiry(expires),
    )
    view = view.holder(record_id)
    commit(view, lambda index: _changes.update(index, record_id, *changes, keep_version=keep_version))
    return _written(view, record_id)


def forget(view: View, record_id: str | None, where: Filter) -> int:
    if record_id is None and not where:
        raise InputError("forget needs an id, where= or time_range=. To erase everything, call forget_all().")
    for clause in where.all_clauses():
        if clause.operator == "$in" and None in clause.listed:
            raise InputError(
                f"where[{clause.field!r}] is None, which would erase every record without it. Give a value."
            )
        if clause.operator == "$nin" and not clause.values:
            raise InputError(
                f"where[{clause.field!r}] leaves nothing out, so it would erase every record. Give a value."
            )
    if record_id is not None:
        where = Filter((Clause.among("id", [_arguments.name("id", record_id)]),)) & where
        # Another scope may use the same id for a record of its own.
        if by_ids(holder := view.holder(record_id), [record_id]):
            return _erase(holder, where & view.where)
    return sum(_erase(part, where & view.where) for part in _erasable_parts(view, where))


def matching_ids(view: View, where: Filter) -> list[str]:
    """The records that a `forget` with this filter would erase, apart from those of nested sessions."""

    def work(index: MemoryIndex) -> list[str]:
        rows = _matching(index, where & view.where)
        return [index.ids[row] for row in np.setdiff1d(rows, verdict_rows(index)).astype(int)]

    return [each for part in _erasable_parts(view, where) for each in part.read(work)]


def _erasable_parts(view: View, where: Filter) -> list[View]:
    """An id comes from what was recalled. Any other filter in a scope would erase what other scopes rely on."""
    by_id = any(clause[:2] == ("id", "$in") for clause in where.clauses)
    return view.parts() if by_id or view.across else [view]


def _matching(index: MemoryIndex, where: Filter) -> Array:
    return np.flatnonzero(where.narrow(index, index.rows.state < State.FORGOTTEN, by_storing=True))


def forget_all(view: View) -> int:
    if view.where:
        raise InputError("This view has a filter, and forget_all() would erase more than it shows. Use one without.")
    return sum(_erase(part, Filter(), everything=True) for part in view.owned())


def expired(index: MemoryIndex) -> list[int]:
    return np.flatnonzero((index.rows.expires <= index.now) & (index.rows.state < State.FORGOTTEN)).tolist()


def erase_expired(view: View) -> int:
    """In its own space. Returns how many records that was."""
    return len(commit(view, lambda index: _changes.forget(index, expired(index))).forget)


def forget_if_erased(view: View, session: str | None, said: Sequence[tuple[str | None, When | None]]) -> None:
    """Forget the records, stored late, that were said before their session or the whole memory was erased.

    `said` has each one's id and time. One with no time is older than the rest.
    """
    timed = [(record_id, None if at is None else to_micros(instant(at, view.zone))) for record_id, at in said]

    def covered(index: MemoryIndex) -> list[str]:
        erased, dated = _erased_at(index, session), [at for _, at in timed if at is not None]
        if erased is None or not dated or min(dated) > erased:
            return []
        return [record_id for record_id, at in timed if record_id and (at is None or at <= erased)]

    if ids := view.read_seen(covered):
        _erase(view, Filter((Clause.among("id", ids),)))


def unforgotten(
    view: View, session: str | None, messages: Sequence[Mapping[str, Any]], given_at: When
) -> list[Mapping[str, Any]]:
    """Of messages that wait to be stored, those that no forget has reached. One with no time is older than the rest."""
    times = [m.get("at") and to_micros(instant(m["at"], view.zone)) for m in messages]
    earliest = min(filter(None, times), default=to_micros(instant(given_at, view.zone)))

    def work(index: MemoryIndex) -> list[Mapping[str, Any]]:
        erased, rows = _erased_at(index, session), index.timelines.get(session or "", ())
        gone = {index.digests[row] for row in rows if index.rows.state[row] == State.FORGOTTEN}
        return [
            message
            for message, own, at in zip(messages, checked(messages), times, strict=True)
            if (erased is None or (at or earliest) > erased) and message_digest(own) not in gone
        ]

    return view.read_seen(work)


def _erased_at(index: MemoryIndex, session: str | None) -> int | None:
    """When a session, or the whole memory, was last erased."""
    marks = np.flatnonzero(index.rows.role == index.codes.get(ERASURE, -1)).tolist()
    names = ((row, index.strings[index.rows.session[row]]) for row in marks)
    times = (index.rows.stored_at.item(row) for row, name in names if name is None or _within(session, name))
    return max(times, default=None)


def _within(session: str | None, thread: str) -> bool:
    """An agent that a thread's agent calls has a session under the thread's name."""
    return session is not None and (session == thread or session.startswith(f"{thread[:NESTED_PREFIX_CHARS]}/"))


def _erase(view: View, where: Filter, *, everything: bool = False) -> int:
    by_thread = [clause for clause in where.clauses if clause[:2] == ("session", "$in")]
    whole = len(by_thread) == 1 and where == Filter(tuple(by_thread))
    threads = by_thread[0].listed if whole else []

    def plan(index: MemoryIndex) -> Change:
        def with_nested(clause: Clause) -> Clause:
            nested = (name for name in index.strings if name and any(_within(name, t) for t in clause.listed))
            return Clause.among("session", [*clause.listed, *nested])

        wider = replace(where, clauses=tuple(with_nested(c) if c in by_thread else c for c in where.clauses))
        rows = _matching(index, wider)
        named = wider.clauses[0].listed if whole else ()
        change = _changes.forget(index, rows.tolist(), everything=everything, named=named)
        asked = rows if {"id", "role", "tags"} & set(where.fields) else rows[index.rows.form[rows] != Form.DERIVED]
        asked = np.setdiff1d(asked, verdict_rows(index)).astype(int)
        change.ids = [index.ids[row] for row in asked.tolist() if not index.is_gone(row)]
        change.erasures = [None] if everything else threads
        return change

    erased = commit(view, plan).ids
    for scope in view.owned()[1:] if erased and not everything else ():
        commit(scope, lambda index: _without_verdicts(index, set(erased)))
    return len(erased)


def _without_verdicts(index: MemoryIndex, ids: set[str | None]) -> Change:
    """A scope's verdict on a record outside it has no link, and so wouldn't go with that record."""
    unlinked = {row: verdict_at(index, row) for row in verdict_rows(index) if not index.links.get(row)}
    return _changes.forget(index, [row for row, own in unlinked.items() if own.record in ids and not own.library])


def titled_note(view: View, text: str, title: str, *, by_title: bool, importance: float, tags: Iterable[str]) -> Record:
    """A note that wiki-links can point to. With `by_title`, it replaces the one that has this title."""
    note_id = hashed("title", _arguments.name("title", title).casefold()) if by_title else None
    return put(view, replace(note(text, importance, tags, (), note_id, None), title=title or None))
