"""Thin the scored candidates: drop what the prompt has elsewhere, show a repeat once, and keep to a limit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo

import numpy as np

from biomem._results import Level
from biomem.compose._excerpts import Excerpts, section_of
from biomem.compose._request import Request
from biomem.compose._scoring import Scored
from biomem.knowledge._masking import covered_text
from biomem.recall._timing import sittings_of
from biomem.recall._tuning import GROUP_KEEPS, THREAD_TURNS
from biomem.store._arrays import Array
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import Mark
from biomem.text._credentials import marked
from biomem.text._time import from_micros

_GROUPED = 48
_LISTED_DATES = 4


def without_shown(scored: Scored, request: Request) -> Scored:
    """Drop the copies of messages that the prompt shows, and the records that are nothing but pinned instructions."""
    own, pinned = scored.results[0].index, request.pinned or ()
    digests = {own.digests[row] for row in request.shown} - {0}
    instructing = {row for row, _ in pinned if all((row, unit) in pinned for unit in range(own.rows.units[row]))}
    rows = enumerate(scored.rows if digests or pinned else ())
    shown = (i for i, row in rows if scored.indexes[i] is own and (own.digests[row] in digests or row in instructing))
    return scored.without(dict.fromkeys(shown, "the prompt already has it"))


def limited(scored: Scored, limit: int | None) -> Scored:
    """The passages of one section are one result."""
    if limit is None:
        return scored
    results = {i: (scored.indexes[i], scored.rows[i], section_of(*scored.place(i))) for i in scored.best_first()}
    kept = set(list(dict.fromkeys(results.values()))[:limit])
    return scored.without({i: "over the limit" for i, result in results.items() if result not in kept})


def grouped(scored: Scored, request: Request) -> Scored:
    """Show a repeat once, and let the members of a group take turns with other points."""
    mechanisms, start = request.view.engine.mechanisms, 0
    if mechanisms.chunker is None or request.prior is not None:
        return scored
    groups, threshold = dict[int, str](), mechanisms.settings.chunk_similarity_threshold - 1e-3
    for index, ranking in scored.ranked:
        vectors, value = ranking.vectors[:_GROUPED], scored.value.copy()
        near = np.arange(len(vectors))
        if vectors.size:
            cosines = np.vecdot(vectors[:, None], vectors)
            near = np.flatnonzero((cosines >= threshold).sum(axis=1) > 1)
        if scored.broad:
            value[start : start + len(ranking.rows)] /= 1 + THREAD_TURNS * _place_in_thread(index, ranking.rows)
        scored, kept = (
            replace(scored, value=value),
            [k for k in near.tolist() if scored.caps[start + k] != Level.DROPPED and ranking.pieces[k] < 0],
        )
        contents = index.contents(ranking.rows[kept].tolist()) if len(kept) > 1 else []
        texts = [marked(covered_text(content, index.masks)) for content in contents]
        for group in mechanisms.chunker.group(texts, vectors[kept] if vectors.size else None) if texts else ():
            for same in group.repeats:
                for copies in _by_speaker(scored, [start + kept[k] for k in same], request):
                    scored = _collapsed(scored, copies, request.view.zone)
            members, value = [start + kept[k] for k in group.members], scored.value.copy()
            groups |= dict.fromkeys(members, group.topic)
            for place, i in enumerate(i for i in members if scored.caps[i] != Level.DROPPED):
                value[i] *= GROUP_KEEPS[request.question.mode] ** place
            scored = replace(scored, value=value)
        start += len(ranking.rows)
    return replace(scored, groups=groups)


def _place_in_thread(index: MemoryIndex, rows: Array) -> Array:
    """For each of these rows, how many before it are of its session and day."""
    seen, places = Counter[int](), []
    for sitting, session in zip(sittings_of(index)[rows].tolist(), index.rows.session[rows].tolist(), strict=True):
        places.append(seen[sitting])
        seen[sitting] += bool(session)
    return np.array(places)


def _by_speaker(scored: Scored, same: Sequence[int], request: Request) -> Iterator[list[int]]:
    """Each set of repeats that would be shown alike, with the latest of them added at the end."""
    excerpts, alike = Excerpts.of(scored.results, request), dict[tuple[str, ...], list[int]]()
    shown = {i: excerpts.get(scored.indexes[i], scored.rows[i]) for i in same}
    for i, excerpt in shown.items():
        # "Yes" answers another question each time.
        if not excerpt.marks[0] & Mark.ANSWER and excerpt.index.rows.terms[excerpt.row] > 1:
            alike.setdefault((excerpt.speaker, *excerpt.remarks), []).append(i)
    return ([*copies, max(copies, key=lambda i: shown[i].order)] for copies in alike.values() if len(copies) > 1)


def _collapsed(scored: Scored, copies: Sequence[int], zone: tzinfo) -> Scored:
    """The last of `copies` stands for them all, with the standing of the first, which is the best."""
    best, latest, index = copies[0], copies[-1], scored.indexes[copies[0]]
    value, score, caps = scored.value.copy(), scored.score.copy(), list(scored.caps)
    value[latest], score[latest], caps[latest] = value[best], score[best], caps[best]
    rows = _identical(scored, index, [scored.rows[i] for i in copies])
    times = sorted(at for at in index.rows.at[sorted(rows)].tolist() if at != UNDATED)
    days = list(dict.fromkeys(f"{from_micros(at).astimezone(zone):%Y-%m-%d}" for at in times))
    listed = ", ".join(days) if len(days) <= _LISTED_DATES else f"{days[0]} to {days[-1]}"
    remarks = {**scored.remarks, latest: f"said {len(rows)} times{', ' * bool(days)}{listed}"}
    others = (i for i, row in enumerate(scored.rows) if row in rows and scored.indexes[i] is index and i != latest)
    repeats = dict.fromkeys(others, f"it repeats {index.ids[scored.rows[latest]]}")
    return replace(scored, value=value, score=score, caps=caps, remarks=remarks).without(repeats)


def _identical(scored: Scored, index: MemoryIndex, rows: list[int]) -> set[int]:
    """These rows, and that of every identical message, which the routes don't all propose."""
    allowed = next(result.allowed for result in scored.results if result.index is index)
    alike = (
        allowed & np.isin(index.rows.tokens, index.rows.tokens[rows]) & (index.rows.name == index.rows.name[rows[0]])
    )
    digests = {index.digests[row] for row in rows} - {0}
    return {*rows, *(row for row in np.flatnonzero(alike).tolist() if index.digests[row] in digests)}
