"""A memory's records in two dimensions, for the inspector's map. A new point moves no other."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import itertools
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from biomem.store._arrays import Array, normalised, ranges, starts_of
from biomem.store._filters import Filter
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._ledger import Space
from biomem.store._view import View
from biomem.text._caches import Recently
from biomem.text._time import from_micros

FITTED = 3000
"""A layout is fitted to at most this many records."""
UMAP_LEAST = 30
_KEPT_LAYOUTS = 8
_PIECES, _TERMS, _WORD_DIMENSIONS = 8, 200, 256
_ANCHORS, _SHARPNESS = 5, 30
# numba's default threading layer ends the process if two threads enter it.
_umap_lock = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Map:
    """Each list has an entry for each point. `x` and `y` are within -1 and 1, and `at` is in Unix seconds.

    `day` is in the memory's time zone.
    `matching` counts the records that pass the filter, `total` all of them, and `fitted` those that there were when
    the layout was made. `layout` changes when the points have moved.
    `types` and `roles` count under filters of their own.
    A `provisional` map is PCA's, in place of UMAP's that hasn't been fitted yet.
    """

    method: str
    provisional: bool
    layout: int
    fitted: int
    matching: int
    total: int
    types: dict[str, int]
    roles: dict[str, int]
    id: list[str]
    x: list[float]
    y: list[float]
    type: list[str | None]
    at: list[int | None]
    day: list[str | None]
    surprise: list[float]


class Layout:
    """A projection fitted once, by UMAP or by PCA."""

    def __init__(self, seqs: Array, vectors: Array, *, umap: bool) -> None:
        self.dimensions = vectors.shape[1]
        embedded = _umap(vectors) if umap else None
        self.method = "PCA" if embedded is None else "UMAP"
        if embedded is None:
            self._mean, self._axes = _principal_axes(vectors)
            embedded = (vectors - self._mean) @ self._axes
        else:
            self._anchors, self._positions = vectors, embedded
        low, high = np.percentile(embedded, [1, 99], axis=0)
        # A few records span no range yet. The floor is about the spread that later ones will have on any axis.
        self._centre, self._reach = (low + high) / 2, np.maximum((high - low) / 2, 2 / np.sqrt(self.dimensions))
        self._placed = dict(zip(_keys(seqs, vectors), self._framed(seqs, embedded), strict=True))

    def place(self, seqs: Array, vectors: Array) -> Array:
        """Each record's position. It changes only if the record's vector does."""
        keys = _keys(seqs, vectors)
        if new := [i for i, key in enumerate(keys) if key not in self._placed]:
            found = self._beside(vectors[new]) if self.method == "UMAP" else (vectors[new] - self._mean) @ self._axes
            self._placed.update(zip((keys[i] for i in new), self._framed(seqs[new], found), strict=True))
        return np.array([self._placed[key] for key in keys]).reshape(-1, 2)

    def _beside(self, vectors: Array) -> Array:
        """Among the most alike of the fitted records. UMAP's own `transform` compiles for many seconds at first."""
        parts = []
        for start in range(0, len(vectors), 1000):
            cosines = vectors[start : start + 1000] @ self._anchors.T
            near = np.argpartition(-cosines, _ANCHORS, axis=1)[:, :_ANCHORS]
            weights = np.exp(_SHARPNESS * np.take_along_axis(cosines, near, axis=1))[:, :, None]
            parts.append((self._positions[near] * weights).sum(axis=1) / weights.sum(axis=1))
        return np.concatenate(parts)

    def _framed(self, seqs: Array, positions: Array) -> Array:
        """Outliers are drawn in to the frame's margin, and repeats are nudged apart so that each can be picked."""
        scaled = 0.85 * (positions - self._centre) / self._reach
        inside = scaled.clip(-0.85, 0.85)
        nudge = np.stack([_shuffled(seqs), _shuffled(seqs + 2**40)], axis=1) - 0.5
        framed: Array = inside + 0.14 * np.tanh((scaled - inside) / 0.28) + 0.012 * nudge
        return framed


def _keys(seqs: Array, vectors: Array) -> list[tuple[int, int]]:
    return [(seq, hash(vector.tobytes())) for seq, vector in zip(seqs.tolist(), vectors, strict=True)]


def _principal_axes(vectors: Array) -> tuple[Array, Array]:
    mean = vectors.mean(axis=0)
    centred, width = (vectors - mean).astype(np.float64), vectors.shape[1]
    # Under three records span no plane. Two faint, fixed directions complete it, so that later ones still spread.
    rows = np.concatenate((centred, 1e-4 * np.random.default_rng(0).standard_normal((2, width))))
    if len(rows) < width:
        axes = np.linalg.svd(rows, full_matrices=False)[2][:2].T
    else:
        axes = np.linalg.eigh(rows.T @ rows)[1][:, :-3:-1]
    # An axis's sign is arbitrary, and would otherwise flip the map from one start to the next.
    return mean, axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])


def _suits_umap(records: int) -> bool:
    return records >= UMAP_LEAST and importlib.util.find_spec("umap") is not None


def _umap(vectors: Array) -> Array | None:
    with _umap_lock:
        try:
            reducer = importlib.import_module("umap").UMAP
        except (ImportError, AttributeError) as error:
            warnings.warn(f"The map uses PCA, as UMAP can't be loaded ({error}). Reinstall umap-learn.", stacklevel=2)
            return None
        # 0.6 warns unless it is told which of its two algorithms to use. This is the one that 0.5 has too.
        pinned = (
            {"compatibility_layout": True} if "compatibility_layout" in inspect.signature(reducer).parameters else {}
        )
        # The vectors have length 1, so distances order them as cosines do, and a zero vector is no special case.
        return np.asarray(reducer(min_dist=0.25, init="pca", random_state=0, n_jobs=1, **pinned).fit_transform(vectors))


def _shuffled(numbers: Array) -> Array:
    """A fixed, evenly spread number from 0 to 1 for each (SplitMix64's finaliser)."""
    mixed = numbers.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    shares: Array = (mixed ^ (mixed >> np.uint64(31))) / 2.0**64
    return shares


def sample(index: MemoryIndex, allowed: Array, limit: int, include: Sequence[str] = ()) -> Array:
    """At most `limit` rows, oldest first: those named, the newest fifth, and a fixed draw of the rest."""
    rows = np.flatnonzero(allowed)
    rows = rows[np.argsort(index.rows.seq[rows])]
    if len(rows) <= limit:
        return rows
    rank = _shuffled(index.rows.seq[rows])
    rank[-max(limit // 5, 1) :] = -1
    rank[np.isin(rows, index.rows_with(include))] = -2
    chosen: Array = rows[np.sort(np.argpartition(rank, limit)[:limit])]
    return chosen


def _vectors(index: MemoryIndex, rows: Array) -> Array:
    """One of length 1 for each record: the mean of its pieces', or with no embedder, its hashed words."""
    if index.vectors.dimensions:
        counts = np.minimum(index.rows.pieces[rows], _PIECES)
        vectors, held = np.zeros((len(rows), max(index.vectors.dimensions, 2)), np.float32), counts > 0
        pieces = index.vectors.take(ranges(index.rows.first_piece[rows], counts))
        if held.any():
            vectors[held, : pieces.shape[1]] = np.add.reduceat(pieces, starts_of(counts)[held])
    else:
        counts, postings = np.minimum(index.rows.terms[rows], _TERMS), index.postings
        terms = postings.hashes.values[postings.stream.values[ranges(index.rows.first_term[rows], counts)]]
        vectors = np.zeros((len(rows), _WORD_DIMENSIONS), np.float32)
        vectors[np.arange(len(rows)).repeat(counts), terms % _WORD_DIMENSIONS] = 1
    return normalised(vectors)


def _counts(index: MemoryIndex, column: str, where: Filter) -> dict[str, int]:
    """A value that the filter leaves out counts 0, so that it can still be chosen or unchosen."""
    codes = getattr(index.rows, column)
    every = np.bincount(codes[index.shown])
    counts = np.bincount(codes[where.narrow(index, index.shown)], minlength=len(every))
    order = np.argsort(-every, kind="stable").tolist()
    return {name: int(counts[code]) for code in order if every[code] and (name := index.strings[code])}


class _Kept:
    """One memory's layout. Its lock is held through a fit; the index's never is, so that writes go on."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.layout: Layout | None = None
        self.number = self.fitted = 0


class Maps:
    """The layouts of the memories that were looked at last. They live in this process, and nothing is stored."""

    def __init__(self) -> None:
        self._kept = Recently[tuple[Space, bool], _Kept](_KEPT_LAYOUTS)
        """By memory, and by whether the layout is provisional."""
        self._numbers = itertools.count(1)

    def draw(
        self,
        view: View,
        where: Filter,
        *,
        counted: Mapping[str, Filter],
        limit: int,
        include: Sequence[str] = (),
        again: bool = False,
        wait: bool = True,
    ) -> Map:
        """A sample of the records that pass `where`. The layout is of all records, so a filter moves nothing.

        `counted` has the filters under which each "type" and each "role" is counted.
        UMAP compiles for a minute or two on first use. Unless `wait` is set, a provisional map is drawn meanwhile.
        """

        def basis(index: MemoryIndex) -> tuple[Array, Array, int]:
            rows = sample(index, index.shown, FITTED)
            return index.rows.seq[rows], _vectors(index, rows), int(index.shown.sum())

        def points(index: MemoryIndex) -> tuple[Array, Array, Map]:
            allowed = where.narrow(index, index.shown)
            rows = sample(index, allowed, limit, include)
            unplaced = _unplaced(index, rows, int(allowed.sum()), counted, view.zone)
            return index.rows.seq[rows], _vectors(index, rows), unplaced

        seqs, vectors, found = view.read_seen(points)
        if not len(seqs):
            return found
        kept = self._kept.setdefault((view.seen, False), _Kept())
        if provisional := not wait and kept.layout is None and _suits_umap(found.total):
            kept = self._kept.setdefault((view.seen, True), _Kept())
        with kept.lock:
            if again or kept.layout is None or kept.layout.dimensions != vectors.shape[1]:
                *fitted, total = view.read_seen(basis)
                # Another caller may have forgotten everything between the two reads.
                kept.layout = Layout(
                    *(fitted if total else (seqs, vectors)), umap=not provisional and _suits_umap(total)
                )
                kept.number, kept.fitted = next(self._numbers), total
            x, y = kept.layout.place(seqs, vectors).round(4).T.tolist()
            placed = replace(found, x=x, y=y, provisional=provisional)
            return replace(placed, method=kept.layout.method, layout=kept.number, fitted=kept.fitted)


def _unplaced(index: MemoryIndex, rows: Array, matching: int, counted: Mapping[str, Filter], zone: tzinfo) -> Map:
    times = index.rows.at[rows].tolist()
    return Map(
        method="none",
        provisional=False,
        layout=0,
        fitted=0,
        matching=matching,
        total=int(index.shown.sum()),
        types=_counts(index, "type", counted["type"]),
        roles=_counts(index, "role", counted["role"]),
        id=[index.ids[row] for row in rows.tolist()],
        x=[],
        y=[],
        type=[index.strings[code] for code in index.rows.type[rows].tolist()],
        at=[None if at == UNDATED else at // 1_000_000 for at in times],
        day=[None if at == UNDATED else from_micros(at).astimezone(zone).date().isoformat() for at in times],
        surprise=index.rows.surprise[rows].astype(np.float64).round(3).tolist(),
    )
