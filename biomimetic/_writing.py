"""The write path: a planned change is analysed, committed to the ledger, and then offered to Chroma."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import numpy as np
import sqlalchemy as sa

from biomem._drafts import Draft, new_id
from biomem._engine import View
from biomem._settings import Settings
from biomem._time import from_micros, to_micros
from biomem.prompt._tokens import Counter
from biomem.recall._analysis import Analysis, Mark, analyse
from biomem.recall._surprise import surprises
from biomem.store._embedders import Embedder
from biomem.store._ledger import Transaction, batches
from biomem.store._schema import Form, State, engrams, records, sessions, to_json, versions
from biomem.store._shelf import Shelf

ERASURE = "erasure"
"""The role of a tombstone that dates the erasure of a session or a memory, for what was said but not yet stored."""
_TOMBSTONE = {
    **dict.fromkeys(("name", "at", "source", "title", "type", "importance", "message")),
    **dict.fromkeys(("tags", "triggers", "metadata", "links", "findings")),
    **dict.fromkeys(("units", "terms", "vectors"), b""),
    "state": State.FORGOTTEN.value,
    "text": "",
    "surprise": 0.0,
    "uses": 0,
}


@dataclass
class Change:
    """What one transaction does. Stored records are named by their `seq`."""

    drafts: list[Draft] = field(default_factory=list)
    states: dict[int, State] = field(default_factory=dict)
    forget: list[int] = field(default_factory=list)
    erasures: Sequence[str | None] = ()
    """The sessions that go as a whole, or None for the whole memory."""
    also: Callable[[Transaction], object] | None = None
    ids: list[str | None] = field(default_factory=list)
    """For the caller: the record that each of its inputs is."""

    def __bool__(self) -> bool:
        return bool(self.drafts or self.states or self.forget or self.erasures or self.also)


def commit(view: View, plan: Callable[[Shelf], Change]) -> Change:
    """Carry out `plan` wholly or not at all. It is planned again if another writer got in first."""
    engine = view.engine
    change, planned_at = view.read(lambda shelf: (plan(shelf), (shelf.revision, shelf.stamp)))
    if not change:
        return change
    # The slow work comes before the locks, and a second plan reuses it.
    analyses = Analyses(view)
    analyses.of(change.drafts)

    def write(shelf: Shelf) -> Change:
        with engine.ledger.writing(view.space) as transaction:
            final = change
            if transaction.follows != planned_at:
                shelf.refresh()
                final = plan(shelf)
            _apply(view, shelf, transaction, final, analyses.of(final.drafts))
        rows, vectors = shelf.size, len(shelf.vectors)
        if transaction.erasing:
            engine.scrub()
        shelf.refresh()
        if shelf.size != rows:
            engine.index.feed(shelf, max(len(shelf.vectors) - vectors, 0))
        return final

    return view.read(write)


class Analyses:
    """Analyses and embeds drafts, each distinct one once."""

    def __init__(self, view: View) -> None:
        self._view, self._embedder = view, view.engine.embedder
        self._done: dict[tuple[Any, ...], Analysis] = {}

    def of(self, drafts: Sequence[Draft]) -> list[Analysis]:
        engine = self._view.engine
        if self._embedder is not engine.embedder:  # Another thread has converted the store.
            self._embedder, self._done = engine.embedder, {}
        keys = [(d.text, d.role, d.name, d.title, d.tags, d.triggers, d.at, d.form) for d in drafts]
        fresh = {
            key: analyse_draft(draft, self._view.zone, engine.count)
            for key, draft in dict(zip(keys, drafts, strict=True)).items()
            if key not in self._done
        }
        if fresh:
            embed(self._embedder, list(fresh.values()))
            self._done.update(fresh)
        return [self._done[key] for key in keys]


def analyse_draft(draft: Draft, zone: tzinfo | None, count: Counter) -> Analysis:
    """Without a zone, the dates in the text aren't read."""
    return analyse(
        draft.text,
        role="user" if draft.form == Form.NOTE else draft.role,
        heading=draft.title or draft.name,
        labels=[label for label in (draft.title, *draft.tags, *draft.triggers) if label],
        at=None if draft.at is None or zone is None else from_micros(draft.at).astimezone(zone),
        count=count,
    )


def embed(embedder: Embedder, analyses: Sequence[Analysis]) -> None:
    """Turn their pieces into vectors, in shared batches."""
    vectors = embedder.texts([piece for analysis in analyses for piece in analysis.pieces]).astype("<f2")
    start = 0
    for analysis in analyses:
        analysis.vectors = vectors[start : start + len(analysis.pieces)]
        start += len(analysis.pieces)
        analysis.pieces = []


def row_of(draft: Draft, analysis: Analysis, surprise: float, now: int) -> dict[str, Any]:
    """A draft's ledger columns, all but those that the transaction stamps."""
    same = ("id", "session", "position", "digest", "role", "name", "at", "source", "title", "text", "message")
    return {
        **{name: getattr(draft, name) for name in (*same, "parent")},
        **{name: to_json(getattr(draft, name)) for name in ("tags", "triggers", "metadata", "links")},
        "state": draft.state.value,
        "form": draft.form.value,
        "stored_at": now,
        "type": analysis.type,
        "surprise": draft.metadata.get("prediction_error", surprise),
        "importance": draft.metadata.get("importance", draft.importance),
        "findings": to_json(analysis.findings),
        "units": analysis.units.tobytes(),
        "terms": analysis.terms.tobytes(),
        "vectors": analysis.vectors.tobytes(),
    }


def _apply(view: View, shelf: Shelf, transaction: Transaction, change: Change, analyses: list[Analysis]) -> None:
    now = to_micros(view.now())
    new, rewritten = [], []
    if change.drafts:
        scores = surprises(shelf, [draft.text for draft in change.drafts], analyses, view.engine.embedder.floor)
        for draft, analysis, surprise in zip(change.drafts, analyses, scores, strict=True):
            if draft.seq is None:
                new.append({**row_of(draft, analysis, surprise, now), "uses": 0})
                continue
            row = shelf.by_seq[draft.seq]
            if shelf["state"][row] != State.FORGOTTEN:
                # Its own earlier text would make it look unsurprising.
                surprise = max(surprise, round(float(shelf["surprise"][row]), 3))
            if (old := shelf.contents([row])[0].text) != draft.text or not draft.keep_version:
                depth = _version_depth(view.engine.settings, draft, analysis) if draft.keep_version and old else 0
                _keep_version(transaction, draft.seq, old, depth, now)
                rewritten.append(draft.seq)
                if old and not depth:
                    transaction.erased()
            transaction.rewrite([draft.seq], row_of(draft, analysis, surprise, now))
    transaction.add(new)
    mark = {**_TOMBSTONE, "form": Form.NOTE.value, "role": ERASURE, "position": 0.0, "digest": 0, "stored_at": now}
    transaction.add([{**mark, "id": new_id(), "session": session} for session in change.erasures])
    for state in set(change.states.values()):
        transaction.mark([seq for seq, wanted in change.states.items() if wanted == state], state=state.value)
    abandoned = [seq for seq, state in change.states.items() if state == State.BRANCHED]
    if sources := [*change.forget, *rewritten, *abandoned]:
        written = {draft.seq for draft in change.drafts}
        derived = [seq for seq in _derived_from(shelf, set(sources)) if seq not in written]
        _erase(transaction, [*change.forget, *derived], rewritten)
    if change.also:
        change.also(transaction)


def _version_depth(settings: Settings, draft: Draft, analysis: Analysis) -> int:
    if draft.role in ("tool", "function"):
        return settings.version_depth_tools
    if draft.form != Form.DOCUMENT:
        return settings.version_depth_conversation
    if (draft.source or "").startswith(("http://", "https://")):
        return settings.version_depth_web
    code = analysis.units["marks"] & Mark.CODE > 0
    return settings.version_depth_code if code.all() else settings.version_depth_documents


def _keep_version(transaction: Transaction, seq: int, text: str, depth: int, now: int) -> None:
    """A depth of 0 also removes the versions kept before, as a redaction must."""
    execute, own = transaction.connection.execute, versions.c.record == seq
    if depth:
        execute(versions.insert().values(record=seq, revision=transaction.revision, replaced_at=now, text=text))
    kept = sa.select(versions.c.revision).where(own).order_by(versions.c.revision.desc()).limit(depth)
    execute(versions.delete().where(own, versions.c.revision.not_in(kept)))


def _derived_from(shelf: Shelf, seqs: set[int]) -> list[int]:
    """The gists and notes that quote any of these records."""
    rows = np.flatnonzero((shelf["form"] == Form.DERIVED) & shelf["live"]).tolist()
    return [int(shelf["seq"][row]) for row in rows if any(seq in seqs for seq, _ in shelf.links.get(row, ()))]


def _erase(transaction: Transaction, forgotten: list[int], rewritten: list[int]) -> None:
    execute, space = transaction.connection.execute, transaction.space
    transaction.rewrite(forgotten, _TOMBSTONE)
    if forgotten:
        transaction.erased()
    for batch in batches(forgotten):
        execute(versions.delete().where(versions.c.record.in_(batch)))
    for batch in batches([*forgotten, *rewritten]):
        execute(engrams.delete().where(engrams.c.space == space, engrams.c.record.in_(batch)))
    if forgotten or rewritten:
        execute(sessions.update().where(sessions.c.space == space, sessions.c.topic.is_not(None)).values(topic=None))


def strengthen(transaction: Transaction, seqs: Sequence[int]) -> None:
    """Count a use of each record, which slows its decay."""
    transaction.mark(seqs, uses=records.c.uses + 1)
