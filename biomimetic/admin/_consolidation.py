"""Consolidation: each day of an old session gets a gist, and its messages are archived or, if asked, deleted."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import groupby

import numpy as np

from biomem import _arguments
from biomem._errors import InputError
from biomem.knowledge import _gist
from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._gist import BY_LLM
from biomem.knowledge._profile import Profile
from biomem.prompt._transcript import day_name
from biomem.store._index import UNDATED, MemoryIndex, held
from biomem.store._schema import Form, Mark, State
from biomem.store._view import View
from biomem.text._hashes import hashed
from biomem.text._time import from_micros
from biomem.write import _edits, _rereading
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft

Summarizer = Callable[[str], str]
EPISODE_TOKENS = 20_000
"""A longer day gets several gists, so that a summariser can read each one's messages."""
_ID_PREFIX = "gist-"
# Too weak for activation to spread along, since a match on a gist says nothing of any one of its sources.
_SOURCE_WEIGHT = 0.05
_MICROS_A_DAY = 86_400e6


@dataclass(frozen=True, kw_only=True)
class Consolidation:
    """What a run did, or with `dry_run` would do.

    `sessions` are those that changed. `gists` counts the new gists, and `archived` and `deleted` count messages.
    `expired` counts the records that were erased because their time was up.
    """

    sessions: tuple[str, ...]
    gists: int
    archived: int
    deleted: int
    expired: int
    dry_run: bool


@dataclass(frozen=True)
class _Episode:
    """Messages that share a gist. They are named by `seq` and `written`, since rows last only while a lock is held."""

    session: str
    sources: tuple[tuple[int, int], ...]
    gist: int | None = None
    """The `seq` of the gist that they already have."""

    @property
    def gist_id(self) -> str:
        """The same in every run, so that two at once write one gist."""
        return _ID_PREFIX + hashed(self.session, repr(self.sources))


@dataclass
class _Run:
    view: View
    summarizer: Summarizer | None
    delete: bool
    dry_run: bool
    cutoff: float
    tally: Counter[str]

    def old_sessions(self, index: MemoryIndex) -> list[str]:
        return [name for name in index.timelines if self.is_old(index, name)]

    def is_old(self, index: MemoryIndex, session: str) -> bool:
        rows = np.array(index.timelines.get(session, []), np.int64)
        rows = rows[index.rows.live[rows]]
        times = np.where(index.rows.at[rows] == UNDATED, index.rows.stored_at[rows], index.rows.at[rows])
        return bool(len(rows) and times.max() <= self.cutoff)

    def episodes(self, session: str, index: MemoryIndex) -> list[_Episode]:
        """What is left to do in a session."""
        if not self.is_old(index, session):
            return []
        live = [row for row in index.timelines[session] if index.rows.live[row] and not index.rows.hidden[row]]
        found, covered = [], set()
        for gist in _gists(index, session):
            linked = {index.by_seq.get(seq) for seq, _ in index.links.get(gist, ())}
            covered |= linked
            rows = [row for row in live if row in linked] if self.delete and not index.rows.hidden[gist] else []
            if rows and _deletable(index, rows):
                found.append(_Episode(session, _sources(index, rows), int(index.rows.seq[gist])))
        for rows in _days(self.view, index, [row for row in live if row not in covered]):
            spare = _deletable(index, rows)
            # Archived messages have no gist if it was forgotten, or if they were kept for the facts in them.
            lost_gist = index.rows.units[spare].any()
            if (index.rows.state[rows] == State.LIVE).any() or lost_gist or (self.delete and spare):
                found.append(_Episode(session, _sources(index, rows)))
        return found

    def settle(self, episode: _Episode) -> bool:
        """One transaction. The summariser runs before it, with no lock held. Returns whether anything changed."""
        summary, summarizer = None, self.summarizer if episode.gist is None and not self.dry_run else None
        if summarizer is not None and (transcript := self.view.read(partial(self._transcript, episode))):
            summary = _summarise(summarizer, transcript)
        change = self._carry_out(partial(self._plan, episode, summary))
        gists = len(change.drafts) if episode.gist is None else 0
        self.tally.update(gists=gists, archived=len(change.states), deleted=len(change.forget))
        return bool(change)

    def _carry_out(self, plan: Callable[[MemoryIndex], Change]) -> Change:
        return self.view.read(plan) if self.dry_run else commit(self.view, plan)

    def _rows(self, episode: _Episode, index: MemoryIndex) -> list[int]:
        """None of them if anything changed meanwhile: the session resumed, or another run got there first."""
        rows = [index.by_seq[seq] for seq, _ in episode.sources]
        same = index.rows.live[rows].all() and _sources(index, rows) == episode.sources
        if episode.gist is None:
            as_found = held(index, episode.gist_id) is None
        else:
            as_found = index.rows.live[index.by_seq[episode.gist]]
        return rows if same and as_found and self.is_old(index, episode.session) else []

    def _transcript(self, episode: _Episode, index: MemoryIndex) -> str:
        rows = self._rows(episode, index)
        if not index.rows.units[rows].any():
            return ""
        day = _day(self.view, index, rows[0])
        return _gist.transcript(index, rows, f"[{day_name(day) if day else 'undated'}]")

    def _plan(self, episode: _Episode, summary: str | None, index: MemoryIndex) -> Change:
        if not (rows := self._rows(episode, index)):
            return Change()
        going = _deletable(index, rows) if self.delete else []
        staying = set(rows).difference(going)
        gist = self._gist(episode, summary, index, rows, going)
        return Change(
            drafts=[gist] if gist else [],
            states={int(index.rows.seq[r]): State.ARCHIVED for r in staying if index.rows.state[r] == State.LIVE},
            forget=index.rows.seq[going].tolist(),
        )

    def _gist(
        self, episode: _Episode, summary: str | None, index: MemoryIndex, rows: list[int], going: list[int]
    ) -> Draft | None:
        if episode.gist is not None:
            gist = Draft.stored(index, index.by_seq[episode.gist])
        else:
            at, forgotten = int(index.rows.at[rows].max()), index.by_id.get(episode.gist_id)
            gist = Draft(
                id=episode.gist_id,
                seq=None if forgotten is None else int(index.rows.seq[forgotten]),
                text=summary or "",
                role="summary",
                name=BY_LLM if summary else None,
                form=Form.DERIVED,
                session=episode.session,
                at=None if at == UNDATED else at,
                tags=("gist",),
            )
        # A gist is forgotten with any of its sources. One that is all that's left of deleted messages therefore quotes
        # only those, and outlasts the ones that were kept. An LLM's words can't be parted so.
        sources = rows if gist.name == BY_LLM else going or rows
        if gist.name != BY_LLM and not (episode.gist is not None and sources == rows):
            gist.text = _gist.extract(index, sources)
        links = [(seq, _SOURCE_WEIGHT) for seq in index.rows.seq[sorted(set(sources).difference(going))].tolist()]
        # A gist in the archive stands for its originals, and is recalled as they were.
        gist.expires = int(index.rows.expires[sources].min())
        return replace(gist, links=links, state=State.ARCHIVED if going else State.LIVE) if gist.text else None

    def drop_branches(self, session: str) -> bool:
        """Edited and regenerated messages are originals too, though no gist covers them."""

        def plan(index: MemoryIndex) -> Change:
            left = [row for row in index.timelines.get(session, []) if index.rows.state[row] == State.BRANCHED]
            return Change(forget=index.rows.seq[left].tolist() if self.is_old(index, session) else [])

        change = self._carry_out(plan)
        self.tally.update(deleted=len(change.forget))
        return bool(change)


def consolidate(
    view: View, *, dry_run: bool = False, summarizer: Summarizer | None = None, delete_originals: bool = False
) -> Consolidation:
    """An error from the summariser ends the run. What was done before it stands, and the next run does the rest."""
    for name, flag in (("dry_run", dry_run), ("delete_originals", delete_originals)):
        if not isinstance(flag, bool):
            raise InputError(f"{name}={flag!r:.60} won't work. Give True or False.")
    if summarizer is not None and (not callable(summarizer) or inspect.iscoroutinefunction(summarizer)):
        raise InputError(f"summarizer={summarizer!r:.60} won't work. Give a plain function from a text to its summary.")
    cutoff = view.micros() - view.engine.settings.consolidation_age_days * _MICROS_A_DAY
    tally, changed = Counter[str](), list[str]()
    for part in view.owned():
        tally["expired"] += len(part.read(_edits.expired)) if dry_run else _edits.erase_expired(part)
        if delete_originals:  # An unread message may state something that must be kept.
            list(_rereading.batches(part))
        run = _Run(part, summarizer, delete_originals, dry_run, cutoff, tally)
        for session in part.read(run.old_sessions):
            done = [delete_originals and run.drop_branches(session)]
            done += [run.settle(episode) for episode in part.read(partial(run.episodes, session))]
            changed += [session] * any(done)
    counts = {name: tally[name] for name in ("gists", "archived", "deleted", "expired")}
    return Consolidation(sessions=tuple(changed), dry_run=dry_run, **counts)


def _summarise(summarizer: Summarizer, transcript: str) -> str:
    summary: object = summarizer(transcript)
    if not isinstance(summary, str) or not summary.strip():
        raise InputError(
            f"The summarizer returned {summary!r:.60}. It must return the summary as a string, such as a reply's text."
        )
    return _arguments.string("The summary", summary.strip(), _arguments.MAX_TEXT_CHARS)


def _sources(index: MemoryIndex, rows: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple((index.rows.seq.item(row), index.rows.written.item(row)) for row in rows)


def _gists(index: MemoryIndex, session: str) -> list[int]:
    """A session's crystals are derived records too."""
    own = (index.rows.form == Form.DERIVED) & index.rows.live & (index.rows.session == index.codes[session])
    return [row for row in np.flatnonzero(own).tolist() if index.ids[row].startswith(_ID_PREFIX)]


def _deletable(index: MemoryIndex, rows: Sequence[int]) -> list[int]:
    """Facts, rules and the profile are worked out from the messages that state, change or withdraw them."""
    beliefs, stating = Beliefs.of(index), Mark.CLAIM | Mark.DIRECTIVE
    places = [*(entry.said.place for entry in Profile.of(index).entries), *beliefs.places.values()]
    kept = {row for place in places for row, _ in (place, *beliefs.later_words(place[0], place[1:]))}
    # Their gist expires with the first of them, so it can't stand for one that lasts much longer.
    last = min(index.rows.expires[rows].tolist(), default=0) + _MICROS_A_DAY
    return [
        row
        for row in rows
        if row not in kept and not index.rows.marks[row] & stating and index.rows.expires[row] <= last
    ]


def _day(view: View, index: MemoryIndex, row: int) -> date | None:
    at = int(index.rows.at[row])
    return None if at == UNDATED else from_micros(at).astimezone(view.zone).date()


def _days(view: View, index: MemoryIndex, rows: list[int]) -> Iterator[list[int]]:
    """A gist has one date, under which "yesterday" in any of its sentences must still be true."""
    for _, day in groupby(rows, key=partial(_day, view, index)):
        part, tokens = list[int](), 0
        for row in day:
            tokens += (own := int(index.rows.tokens[row]))
            if part and tokens > EPISODE_TOKENS:
                yield part
                part, tokens = [], own
            part.append(row)
        yield part
