"""The application's edits of a profile. A message's own words never change: a new wording is a note."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from biomem import _arguments
from biomem._errors import InputError
from biomem.knowledge._profile import KINDS, Entry, Profile, entry_id
from biomem.knowledge._statements import EVERY_SENTENCE, Statements, metadata_of
from biomem.store._index import MemoryIndex
from biomem.store._schema import to_json
from biomem.store._view import View
from biomem.text._hashes import hashed
from biomem.write import _changes, _edits
from biomem.write._analysis import PROFILE_TAG
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft

MOST_CHARS = 2000


def _note(text: str, kind: str, speaker: str | None, *, pinned: bool) -> Draft:
    if kind not in KINDS:
        raise InputError(f"kind={kind!r:.60} won't work. Use one of {', '.join(KINDS)}.")
    if not any(map(str.isalnum, _arguments.string("text", text, MOST_CHARS))):
        raise InputError("text has no words. Give a sentence, such as 'I am allergic to peanuts.'")
    edits = {"profile": {EVERY_SENTENCE: {"kind": kind, "pinned": pinned}}}
    note = _edits.note(text, 1.0, [PROFILE_TAG], (), hashed("profile", speaker or "", text), edits)
    return replace(note, name=speaker)


def add(view: View, text: str, kind: str, speaker: str | None, *, pinned: bool) -> str:
    """Returns the id of its record."""
    return _edits.put(view, _note(text, kind, speaker, pinned=pinned)).id


def edit(view: View, named: str, *, text: str | None = None, pinned: bool | None = None, removed: bool = False) -> str:
    """Returns the id of the entry, or with `text` that of its new record."""

    def plan(index: MemoryIndex) -> Change:
        entry = next((entry for entry in Profile.of(index).entries if entry_id(index, entry) == named), None)
        if entry is None:
            raise InputError(f"The profile has no entry with the id {named!r}. Take one from memory.profile().")
        is_pinned = entry.pinned if pinned is None else pinned
        if text is None:
            return replace(_marked(index, entry, {"pinned": is_pinned, "removed": removed}), ids=[named])
        note = _note(text, entry.kind, index.strings[entry.said.speaker], pinned=is_pinned)
        note.expires = index.rows.expires.item(entry.said.row)
        change = _changes.put(index, [note], view.micros())
        if note.id != index.ids[entry.said.row]:
            change.also = _marked(index, entry, {"pinned": False, "removed": True, "replaced_by": note.id}).also
        return change

    return commit(view.holder(named.rpartition(":")[0]), plan).ids[0] or ""


def _marked(index: MemoryIndex, entry: Entry, edits: dict[str, Any]) -> Change:
    """Every copy of the sentence is marked, or an older one would take its place."""
    changed: dict[int, dict[str, Any]] = {}
    for said in Statements.of(index).said:
        if (said.speaker, said.statement.key) == (entry.said.speaker, entry.said.statement.key):
            metadata = changed.setdefault(index.rows.seq.item(said.row), dict(metadata_of(index, said.row)))
            before = metadata["profile"] if isinstance(metadata.get("profile"), dict) else {}
            metadata["profile"] = {**before, said.statement.key: {**said.edits, **edits}}
    return _changes.rewriting({seq: {"metadata": to_json(metadata)} for seq, metadata in changed.items()})
