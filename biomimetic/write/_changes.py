"""Plans for the changes that callers ask for: append, replace, update and forget."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from typing import Any

from biomem._errors import InputError
from biomem.knowledge._masking import recalled
from biomem.knowledge._statements import EVERY_SENTENCE, Statements, edits_of, metadata_of, opens
from biomem.prompt._messages import message_text, redacted, with_text
from biomem.store._index import MemoryIndex, required
from biomem.store._schema import Form, State, to_json
from biomem.store._tables import Transaction
from biomem.text._hashes import hashed
from biomem.write._commit import Change, stored_expiry
from biomem.write._drafts import Draft, new_id

UNIQUE_ID_CHARS = 16
_COUNTED = re.compile(r"[\W_]\d{1,4}$")
_MASK = re.compile(r"\[[\w :.-]{1,40}\]|<[\w :.-]{1,40}>|[*█•X#x]{3,}")


def locate(index: MemoryIndex, given: str, session: str | None, digest: int) -> tuple[str, int | None]:
    """The id under which a message is stored, and its row if it is there.

    Many apps number each session's messages from 1, so an id that another session has used gets a new one. Only a long
    id with the same words is the same message, as in a forked thread.
    """
    row = index.by_id.get(given)
    if row is None or _is_copy(given, index.digests[row], digest):
        return given, row
    if index.rows.session[row] == index.codes.get(session, -1) and index.rows.form[row] == Form.MESSAGE:
        return given, row
    scoped = hashed(session or "", given)
    return scoped, index.by_id.get(scoped)


def _is_copy(given: str, stored_digest: int, digest: int) -> bool:
    return stored_digest == digest and len(given) >= UNIQUE_ID_CHARS


def is_unique(given: str) -> bool:
    """Whether an id names one message for ever. A short or counted one may start again in the next chat."""
    return len(given) >= UNIQUE_ID_CHARS and not _COUNTED.search(given)


def reused(given: str, session: str | None, digest: int) -> str:
    """The id of a message whose own id the session has used for other words. A resend gets the same one."""
    return hashed(session or "", given, str(digest))


def masks(text: str, index: MemoryIndex, row: int) -> bool:
    """Whether `text` is a record's own, with parts of it masked."""
    first, *rest = _MASK.split(text)
    if not rest or not (old := Draft.stored(index, row).whole().text).startswith(first):
        return False
    place = len(first)
    for piece in rest[:-1]:
        if (place := old.find(piece, place)) < 0:
            return False
        place += len(piece)
    return bool(old.endswith(rest[-1], place))


def redaction(index: MemoryIndex, row: int, draft: Draft) -> Draft:
    """The stored message with new words, in its old place. No version is kept."""
    old = Draft.stored(index, row)
    return replace(
        old.saying(draft.text, draft.message),
        **{name: getattr(draft, name) for name in ("role", "name", "digest")},
        at=old.at if draft.at is None else draft.at,
        metadata=_with_edits(draft.metadata or None, old),
        state=State.LIVE,
        expires=draft.expires or old.expires,
        keep_version=old.whole().text == draft.text,  # The history shows what `update` wrote.
    )


def _with_edits(metadata: dict[str, Any] | None, old: Draft) -> dict[str, Any]:
    """New metadata keeps the profile's edits, or an entry that was removed would come back."""
    if metadata is None:
        return old.metadata
    return {"profile": old.metadata["profile"], **metadata} if "profile" in old.metadata else metadata


def append(index: MemoryIndex, drafts: Sequence[Draft], now: int | None, *, by_name: bool = False) -> Change:
    """Messages go to the end of their sessions, dated `now` if they have no time.

    A known id with the same words changes nothing, and a forgotten message stays forgotten. Other words replace the
    record if its id is unique or they mask it, and otherwise are a new message. With `by_name`, the caller means
    that very record: it is replaced, or stored again.
    """
    change, planned = Change(), dict[str, Draft]()
    ends: dict[str, tuple[float, str | None]] = {}
    for draft in drafts:
        record_id, row = locate(index, draft.id, draft.session, draft.digest) if draft.id else (new_id(), None)
        twin = planned.get(record_id)
        if twin and twin.session != draft.session:
            if _is_copy(record_id, twin.digest, draft.digest):
                change.ids.append(record_id)
                continue
            record_id = hashed(draft.session or "", record_id)
            twin, row = planned.get(record_id), index.by_id.get(record_id)
        if draft.id and not by_name and _is_another(index, row, twin, draft):
            record_id = reused(draft.id, draft.session, draft.digest)
            twin, row = planned.get(record_id), index.by_id.get(record_id)
        forgotten = row is not None and index.is_gone(row)
        change.ids.append(None if forgotten and not by_name else record_id)
        if row is not None and not forgotten:
            if index.digests[row] != draft.digest:
                planned[record_id] = redaction(index, row, draft)
        elif by_name or not forgotten:
            session = draft.session or ""
            if session not in ends:
                line = index.timelines.get(session)
                ends[session] = (index.positions[line[-1]], index.ids[line[-1]]) if line else (0.0, None)
            end, last = ends[session]
            ends[session] = ends[session] if twin else (end + 1, record_id)
            planned[record_id] = replace(
                draft,
                id=record_id,
                at=now if draft.at is None else draft.at,
                position=twin.position if twin else end + 1,
                # A reply answers what it follows, but a question may belong to another chat.
                parent=twin.parent if twin else None if draft.role == "user" or last == record_id else last,
                seq=None if row is None else int(index.rows.seq[row]),
            )
    change.drafts = list(planned.values())
    return change


def _is_another(index: MemoryIndex, row: int | None, twin: Draft | None, draft: Draft) -> bool:
    """Whether the draft only shares its id with a stored message, or with an earlier one of its batch."""
    unique = is_unique(draft.id or "")
    if row is None:
        return twin is not None and twin.digest != draft.digest and not unique
    if index.digests[row] == draft.digest:
        return False
    return bool(index.is_gone(row)) or not (unique or masks(draft.text, index, row))


def put(index: MemoryIndex, drafts: Sequence[Draft], now: int) -> Change:
    """Documents and notes. Each takes the place of the record with its id, unless they are the same."""
    change = Change(ids=[draft.id for draft in drafts])
    for draft in {draft.id: draft for draft in drafts}.values():
        row = index.by_id.get(draft.id or "")
        old = None if row is None else Draft.stored(index, row)
        if old is None or index.is_gone(row):
            change.drafts.append(replace(draft, seq=old.seq if old else None, at=now if draft.at is None else draft.at))
            continue
        if old.form != draft.form:
            raise InputError(f"The id {draft.id!r} belongs to a {old.form.name.lower()}. Choose another.")
        same = old.whole().text == draft.text
        new = replace(draft, seq=old.seq, at=(old.at if same else now) if draft.at is None else draft.at)
        new.links, new.importance = draft.links or old.links, draft.metadata.get("importance", draft.importance)
        new.tags, new.expires = draft.tags or old.tags, draft.expires or (old.expires if same else None)
        if same and old.form == Form.DOCUMENT:  # Loading a folder again must not undo a `hide`.
            new.text, new.hidden = old.text, old.hidden
        if new != old:
            change.drafts.append(replace(new, keep_version=True))
    return change


def rewriting(columns: dict[int, dict[str, Any]]) -> Change:
    """New values for some columns of stored records, by their `seq`. Nothing is analysed again."""

    def write(transaction: Transaction) -> None:
        for seq, values in columns.items():
            transaction.rewrite([seq], values)

    return Change(also=write if columns else None)


def relabelling(index: MemoryIndex, change: Change) -> Change:
    """The same change, in which a record that only gets new metadata or a new expiry keeps its analysis and vectors."""
    drafts, labels = [], {}
    for draft in change.drafts:
        if draft.seq and draft.expires and _is_relabelled(draft, Draft.stored(index, index.by_seq[draft.seq])):
            labels[draft.seq] = {"metadata": to_json(draft.metadata), "expires": stored_expiry(draft.expires)}
        else:
            drafts.append(draft)
    return replace(change, drafts=drafts, also=rewriting(labels).also)


def _is_relabelled(draft: Draft, old: Draft) -> bool:
    same_surprise = old.metadata.get("prediction_error") == draft.metadata.get("prediction_error")
    return same_surprise and replace(draft, metadata=old.metadata, expires=old.expires, keep_version=False) == old


def update(
    index: MemoryIndex,
    record_id: str,
    text: str | None,
    metadata: dict[str, Any] | None,
    tags: tuple[str, ...] | None,
    expires: int | None,
    *,
    keep_version: bool,
) -> Change:
    """The digest stays, so a history that still has the old words doesn't undo the update."""
    old = Draft.of(content := index.contents([required(index, record_id)])[0])
    if keep_version and index.masks:  # What comes back just as it was recalled is no change.
        seen = recalled(index, content, UTC)
        text = None if text == seen.text != old.text else text
        metadata = metadata and {
            key: old.metadata[key] if value == seen.metadata.get(key, ...) != old.metadata[key] else value
            for key, value in metadata.items()
        }
    new = replace(old, metadata=_with_edits(metadata, old), tags=old.tags if tags is None else tags)
    new.expires = expires or old.expires
    if text is not None and (original := old.whole().message):
        message = (with_text if keep_version else redacted)(json.loads(original), text)
        new = new.saying(message_text(message), json.dumps(message))
    elif text is not None:
        new = new.saying(text, None)
    return Change(drafts=[] if new == old and keep_version else [replace(new, keep_version=keep_version)])


def link(index: MemoryIndex, first: str, second: str, weight: float) -> Change:
    """A summary's links name its sources, so they are never changed."""
    rows = required(index, first), required(index, second)
    if rows[0] == rows[1]:
        raise InputError(f"A record can't be linked to itself ({first!r}).")
    seqs = index.rows.seq[list(rows)].tolist()

    def write(transaction: Transaction) -> None:
        for row, seq, other in zip(rows, seqs, reversed(seqs), strict=True):
            if index.rows.form[row] != Form.DERIVED:
                links = {other: weight, **{k: w for k, w in index.links.get(row, []) if k != other}}
                transaction.mark([seq], links=to_json([(k, w) for k, w in links.items() if w]))

    return Change(also=write)


def use(index: MemoryIndex, record_id: str) -> Change:
    seq = int(index.rows.seq[required(index, record_id)])
    return Change(also=lambda transaction: transaction.strengthen([seq]))


def forget(index: MemoryIndex, rows: Sequence[int], *, everything: bool = False, named: Sequence[str] = ()) -> Change:
    """A session that loses its last message, or is `named` as a whole, also loses its name, attention and engrams."""
    rows = with_rewordings(index, rows)
    going, orphans = set(rows), _orphans(index, rows)
    touched = {index.strings[index.rows.session[row]] or "" for row in rows if index.rows.form[row] == Form.MESSAGE}
    state = index.rows.state
    emptied = [
        s for s in touched if all(row in going or state.item(row) == State.FORGOTTEN for row in index.timelines[s])
    ]
    emptied += named if index.revision else ()
    clears = (everything and index.revision) or emptied

    def write(transaction: Transaction) -> None:
        if clears:
            transaction.erased()
            transaction.delete("sessions", **({} if everything else {"name": emptied}))
            transaction.delete("engrams", **({} if everything else {"session": emptied}))
        for seq, metadata in orphans.items():
            transaction.rewrite([seq], {"metadata": to_json(metadata)})

    return Change(forget=[int(index.rows.seq[row]) for row in rows], also=write if clears or orphans else None)


def with_rewordings(index: MemoryIndex, rows: Sequence[int]) -> list[int]:
    """A profile entry's new wording says what its message said, so it goes too."""
    found, known = list(rows), set(rows)
    for row in found:
        for edits in edits_of(index, row).values():
            note = index.by_id.get(str(edits.get("replaced_by")))
            if note is not None and note not in known and index.rows.state[note] != State.FORGOTTEN:
                found.append(note)
                known.add(note)
    return found


def _orphans(index: MemoryIndex, rows: Sequence[int]) -> dict[int, dict[str, Any]]:
    """New metadata for what was pasted or played, where the message that said so is going."""
    if not any(opens(index, row) in ("paste", "play", "persona") for row in rows):
        return {}
    going, edits = set(rows), {"profile": {EVERY_SENTENCE: {"borrowed": True}}}
    left = (row for row, opener in Statements.of(index).borrowed.items() if opener in going and row not in going)
    return {index.rows.seq.item(row): metadata_of(index, row) | edits for row in left}
