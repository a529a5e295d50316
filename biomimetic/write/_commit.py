"""The write path: a planned change is analysed, committed to the ledger, and then offered to Chroma."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any

import numpy as np

from biomem._settings import Settings
from biomem.store._embedders import Embedder
from biomem.store._index import MemoryIndex
from biomem.store._schema import NEVER, Form, Mark, State, to_json
from biomem.store._tables import Transaction
from biomem.store._view import View
from biomem.text._pacing import paced
from biomem.text._time import from_micros, to_micros
from biomem.text._tokens import Counter
from biomem.write._analysis import PROFILE_TAG, Analysis, analyse, read_into
from biomem.write._drafts import Draft, new_id
from biomem.write._surprise import surprises

ERASURE = "erasure"
"""The role of a tombstone that dates the erasure of a session or a memory, for what was said but not yet stored."""
_FEW_DRAFTS = 64
_TOMBSTONE = {
    **dict.fromkeys(("name", "at", "source", "title", "type", "importance", "message")),
    **dict.fromkeys(("tags", "triggers", "metadata", "links", "findings", "expires", "hidden", "pending")),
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


def commit(view: View, plan: Callable[[MemoryIndex], Change]) -> Change:
    """Carry out `plan` wholly or not at all. It is planned again if another writer got in first."""
    engine = view.engine
    view.require_writable()
    change, planned_at = view.read(lambda index: (plan(index), (index.revision, index.stamp)))
    if not change:
        return change
    # The slow work comes before the locks, and a second plan reuses it.
    analyses = Analyses(view)
    analyses.of(change.drafts)
    # SQLite has one lock for all users' writes, so a large change's surprise is worked out before it too.
    scores = None
    if len(change.drafts) > _FEW_DRAFTS:
        scores = view.read(lambda index: _surprises(view, change, analyses.of(change.drafts), index))

    def write(index: MemoryIndex) -> Change:
        with engine.ledger.writing(view.space) as transaction:
            final = change
            if transaction.follows != planned_at:
                view.refresh(index)
                final = plan(index)
            own = analyses.of(final.drafts)
            known = scores if final is change and scores else _surprises(view, final, own, index)
            _apply(view, index, transaction, final, list(zip(own, known, strict=True)))
        rows = index.size
        if transaction.erasing:
            engine.scrub()
        view.refresh(index)
        if index.size != rows:
            engine.chroma.feed(index)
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
            for key, draft in paced(dict(zip(keys, drafts, strict=True)).items())
            if key not in self._done
        }
        if fresh:
            read_into(list(fresh.values()), engine.encoder())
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
        asserted=is_asserted(draft),
    )


def is_asserted(draft: Draft) -> bool:
    return draft.form == Form.NOTE and PROFILE_TAG in draft.tags


def embed(embedder: Embedder, analyses: Sequence[Analysis]) -> None:
    """Turn their pieces into vectors, in shared batches."""
    vectors = embedder.texts([piece for analysis in analyses for piece in analysis.pieces]).astype("<f2")
    start = 0
    for analysis in analyses:
        analysis.vectors = vectors[start : start + len(analysis.pieces)]
        start += len(analysis.pieces)
        analysis.pieces = []


def stored_expiry(expires: int | None) -> int | None:
    return None if expires == NEVER else expires


def row_of(draft: Draft, analysis: Analysis, surprise: float, now: int) -> dict[str, Any]:
    """A draft's ledger columns, all but those that the transaction stamps."""
    same = ("id", "session", "position", "digest", "role", "name", "at", "source", "title", "text", "message")
    return {
        **{name: getattr(draft, name) for name in (*same, "parent")},
        **{name: to_json(getattr(draft, name)) for name in ("tags", "triggers", "metadata", "links")},
        "state": draft.state.value,
        "form": draft.form.value,
        "stored_at": now,
        "expires": stored_expiry(draft.expires),
        "hidden": to_json(draft.hidden),
        "pending": draft.pending or None,
        "type": analysis.type,
        "surprise": draft.metadata.get("prediction_error", surprise),
        "importance": draft.metadata.get("importance", draft.importance),
        "findings": to_json(analysis.findings),
        "units": analysis.units.tobytes(),
        "terms": analysis.terms.tobytes(),
        "vectors": analysis.vectors.tobytes(),
    }


def _surprises(view: View, change: Change, analyses: list[Analysis], index: MemoryIndex) -> list[float]:
    texts = [draft.text for draft in change.drafts]
    return surprises(index, texts, analyses, view.engine.embedder.floor) if texts else []


def _apply(
    view: View, index: MemoryIndex, transaction: Transaction, change: Change, judged: list[tuple[Analysis, float]]
) -> None:
    now = to_micros(view.now())
    new, rewritten, retimed = [], [], []
    for draft, (analysis, surprise) in zip(change.drafts, judged, strict=True):
        draft = replace(draft, expires=_expiry(view, index, draft, now))
        if draft.seq is None:
            new.append({**row_of(draft, analysis, surprise, now), "uses": 0})
            continue
        row = index.by_seq[draft.seq]
        if index.rows.state[row] != State.FORGOTTEN:
            # Its own earlier text would make it look unsurprising.
            surprise = max(surprise, round(float(index.rows.surprise[row]), 3))
        retimed += [draft.seq] * (draft.expires != index.rows.expires.item(row))
        if (old := Draft.of(index.contents([row])[0]).whole().text) != draft.whole().text or not draft.keep_version:
            depth = _version_depth(view.engine.settings, draft, analysis) if draft.keep_version and old else 0
            _keep_version(transaction, draft.seq, old, depth, now)
            rewritten.append(draft.seq)
            if old and not depth:
                transaction.erased()
        kept = {"type": index.strings[index.rows.type[row]]} if draft.hidden else {}
        transaction.rewrite([draft.seq], row_of(draft, analysis, surprise, now) | kept)
    transaction.add(new)
    mark = {**_TOMBSTONE, "form": Form.NOTE.value, "role": ERASURE, "position": 0.0, "digest": 0, "stored_at": now}
    transaction.add([{**mark, "id": new_id(), "session": session} for session in change.erasures])
    for state in set(change.states.values()):
        transaction.mark([seq for seq, wanted in change.states.items() if wanted == state], state=state.value)
    abandoned = [seq for seq, state in change.states.items() if state == State.BRANCHED]
    if sources := [*change.forget, *rewritten, *abandoned, *retimed]:
        written = {draft.seq for draft in change.drafts}
        derived = [seq for seq in _derived_from(index, set(sources)) if seq not in written]
        _erase(transaction, [*change.forget, *derived], rewritten)
    if change.also:
        change.also(transaction)


def _expiry(view: View, index: MemoryIndex, draft: Draft, now: int) -> int:
    """A summary goes when the first of its sources does."""
    if draft.form == Form.DERIVED:
        sources = [index.by_seq[seq] for seq, _ in draft.links if seq in index.by_seq]
        return int(index.rows.expires[sources].min(initial=draft.expires or NEVER))
    return draft.expires or view.default_expiry(now)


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
    if depth:
        transaction.insert(
            "versions", [{"record": seq, "revision": transaction.revision, "replaced_at": now, "text": text}]
        )
    kept = [row.revision for row in transaction.rows("versions", "revision", record=seq)]
    transaction.delete("versions", record=seq, revision=kept[: max(len(kept) - depth, 0)])


def _derived_from(index: MemoryIndex, seqs: set[int]) -> list[int]:
    """The gists and notes that quote any of these records, and the verdicts on them."""
    rows = np.flatnonzero((index.rows.form == Form.DERIVED) & (index.rows.state < State.FORGOTTEN)).tolist()
    return [int(index.rows.seq[row]) for row in rows if any(seq in seqs for seq, _ in index.links.get(row, ()))]


def _erase(transaction: Transaction, forgotten: list[int], rewritten: list[int]) -> None:
    transaction.rewrite(forgotten, _TOMBSTONE)
    transaction.delete("versions", record=forgotten)
    transaction.delete("engrams", record=[*forgotten, *rewritten])
    if forgotten:
        transaction.erased()
    if forgotten or rewritten:
        transaction.clear_topics()
