"""Bring Chroma into step with the ledger, a page at a time, so that the work can stop anywhere and go on later."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from biomem._errors import StoreError
from biomem.store import _vectors
from biomem.store._arrays import Array
from biomem.store._collections import BusyError, Collections, log
from biomem.store._index import UNIT
from biomem.store._ledger import Ledger
from biomem.store._schema import records, spaces
from biomem.store._tables import Row, batches

PAGE = 1000
_LAST = 2**53
_COLUMNS = [records.c[name] for name in ("seq", "revision", "written", "units", "vectors")]


class Progress(NamedTuple):
    """Kept in a collection's own metadata, so that it can't outlive what it describes."""

    complete: int = 0
    """Whatever was written up to this revision is in the collection."""
    revision: int = 0
    seq: int = 0
    """With `revision`, the last row that was passed."""
    vectors: int = 0
    latest: int = 0
    stamp: int = 0
    """With `latest`, the space's last write when the collection was fed."""

    def fits(self, ledger: Ledger, space: int) -> bool:
        """False if it knows of writes that a restored ledger doesn't."""
        # Format 1 kept no `latest`.
        return ledger.stamp(space, max(self.latest, self.complete, self.revision)) == self.stamp


def current_label(ledger: Ledger) -> str:
    """Starts the names of the store's collections. It changes when they are to be built anew."""
    return f"biomem-{ledger.mark('store')[:12]}-{ledger.mark('index')[:12]}-"


class ChromaSync:
    """Gives collections to at most `cap` memories, and feeds them. One thread at a time may use it.

    A `shared` Chroma has feeders in many processes, which take turns.
    """

    def __init__(self, ledger: Ledger, chroma: Collections, label: str, cap: int, *, shared: bool) -> None:
        self.chroma, self.label = chroma, label
        self.fed: dict[int, Progress] = {}
        """By space. It may lag behind the truth, which is safe."""
        self.loaded: set[int] = set()
        """The spaces whose collections have answered a query, and so are quick to ask."""
        self._ledger, self._cap, self._shared = ledger, cap, shared
        self._verified: set[int] = set()

    def name(self, space: int) -> str:
        return f"{self.label}{space}"

    @contextmanager
    def turn(self) -> Iterator[None]:
        if not self._shared:
            yield
            return
        with self._ledger.lease() as ours:
            if not ours:
                raise BusyError
            self._list()
            yield

    def _list(self) -> list[str]:
        """Returns the names of this store's collections from before it was last told to rebuild them."""
        listing, store = self.chroma.listing(), self.label[: self.label.rindex("-", 0, -1) + 1]
        self.fed = {
            int(name.removeprefix(self.label)): Progress(*(int(labels.get(key, 0)) for key in Progress._fields))
            for name, labels in listing.items()
            if name.startswith(self.label)
        }
        return [name for name in listing if name.startswith(store) and not name.startswith(self.label)]

    def sweep(self, wanted: set[int], searched: set[int], proceed: Callable[[], bool]) -> bool:
        """Catch up, and load the `searched` collections, for as long as `proceed` agrees. True if it got that far."""
        with self.turn():
            if current_label(self._ledger) != self.label:
                return False
            for name in self._list():
                self.chroma.drop(name)
            for space in self.fed.keys() - self._revisions(list(self.fed)).keys():  # A restore has undone them.
                self._drop(space)
            for space, progress in self.fed.items():
                if space in wanted - self._verified or not progress.fits(self._ledger, space):
                    self._verify(space)
            self._admit(wanted)
            revisions = self._revisions(list(self.fed))
        behind = [space for space, progress in self.fed.items() if progress.complete != revisions.get(space, 0)]
        finished = all(self._catch_up(space, proceed) for space in sorted(behind, key=lambda n: n not in wanted))
        if behind:
            self.chroma.rest()
        for space in searched & self.fed.keys() - self.loaded if finished and proceed() else ():
            self.chroma.nearest(self.name(space), np.ones(self._ledger.dimensions(), np.float32), 1, wait=True)
            self.loaded.add(space)
        return finished

    def _catch_up(self, space: int, proceed: Callable[[], bool]) -> bool:
        done = False
        while not done and proceed():
            with self.turn():
                if current_label(self._ledger) != self.label:
                    return False
                done = space not in self.fed or self._feed(space)
        return done

    def _revisions(self, numbers: list[int]) -> dict[int, int]:
        with self._ledger.reading() as connection:
            query = sa.select(spaces.c.id, spaces.c.revision)
            return {
                n: r for batch in batches(numbers) for n, r in connection.execute(query.where(spaces.c.id.in_(batch)))
            }

    def every_space(self) -> set[int]:
        with self._ledger.reading() as connection:
            return set(connection.scalars(sa.select(spaces.c.id)))

    def _admit(self, wanted: set[int]) -> None:
        """Give out collections while there is room. Half of it is kept for the memories that are too large to scan."""
        for space in sorted(self.fed, key=lambda space: -self.fed[space].vectors)[self._cap :]:
            self._drop(space)
        sizes = self._sizes(sorted(wanted - self.fed.keys())) if len(self.fed) < self._cap else {}
        for space in sorted(sizes, key=lambda space: -sizes[space]):
            if len(self.fed) < (self._cap if sizes[space] > _vectors.EXACT_LIMIT else self._cap / 2):
                self._create(space)

    def _sizes(self, numbers: list[int]) -> dict[int, int]:
        """The vectors of each of these spaces that has any."""
        width = 2 * self._ledger.dimensions() if numbers else 0
        query = sa.select(records.c.space, sa.func.sum(sa.func.length(records.c.vectors))).group_by(records.c.space)
        with self._ledger.reading(patient=True) as connection:
            return {
                space: int(size) // width
                for batch in batches(numbers if width else [])
                for space, size in connection.execute(query.where(records.c.space.in_(batch)))
                if size
            }

    def _create(self, space: int) -> None:
        self.chroma.create(self.name(space), Progress()._asdict())
        self.fed = {**self.fed, space: Progress()}
        self._verified.add(space)

    def _drop(self, space: int) -> None:
        self.fed = {other: progress for other, progress in self.fed.items() if other != space}
        self.loaded.discard(space)
        self.chroma.drop(self.name(space))

    def _verify(self, space: int) -> None:
        """Start a collection again if it has lost vectors, or knows of writes that a restored ledger doesn't."""
        progress = self.fed[space]
        if not progress.fits(self._ledger, space) or (
            space not in self._verified and self.chroma.count(self.name(space)) < progress.vectors
        ):
            log.warning("Chroma's collection %s doesn't match the ledger. It is being rebuilt.", self.name(space))
            self._drop(space)
            self._create(space)
        self._verified.add(space)

    def _feed(self, space: int) -> bool:
        """One page. Returns whether it was the last."""
        self._verify(space)
        before, name = self.fed[space], self.name(space)
        latest = self._revisions([space]).get(space, 0)
        rows, last = self._page(space, before)
        newest = self._revisions([space]).get(space, 0)
        source = newest, self._ledger.stamp(space, newest) or 0
        changed = [row for row in rows if row.written > before.complete]
        ids, owners, vectors = _stored_vectors(changed)
        # The first call removes the old vectors, which a shorter text wouldn't overwrite.
        for start in range(0, max(len(ids), 1) if changed else 0, PAGE):
            part = slice(start, start + PAGE)
            self.chroma.put(name, [] if start else [row.seq for row in changed], ids[part], owners[part], vectors[part])
        count = self.chroma.count(name) if changed else before.vectors
        if last:
            after = Progress(latest, latest, _LAST, count, *source)
        else:
            after = Progress(before.complete, rows[-1].revision, rows[-1].seq, count, *source)
        self.chroma.label(name, after._asdict())
        self.fed = {**self.fed, space: after}
        return last

    def _page(self, space: int, progress: Progress) -> tuple[list[Row], bool]:
        """The rows that changed next, about `PAGE` vectors of them, and whether they are the last."""
        place = sa.tuple_(records.c.revision, records.c.seq)
        query = sa.select(*_COLUMNS).where(records.c.space == space, place > (progress.revision, progress.seq))
        rows, count = [], 0
        with (
            self._ledger.reading() as connection,
            connection.execute(query.order_by(records.c.revision, records.c.seq).limit(PAGE)) as result,
        ):
            for row in result:
                rows.append(row)
                if (count := count + max(_pieces(row), 1)) >= PAGE:
                    return rows, False
        return rows, True

    def differences(self, space: int) -> int:
        """How many vectors a collection lacks or shouldn't have, among the records that it has been fed."""
        held: set[str] = set()
        with self.turn():
            if (progress := self.fed.get(space)) is None:
                return 0
            while page := self.chroma.ids(self.name(space), len(held), 10 * PAGE):
                held.update(page)
        wanted, later = set[str](), set()
        query = sa.select(records.c.seq, records.c.written, records.c.units).where(records.c.space == space)
        with self._ledger.snapshot() as connection:
            for row in connection.execute(query):
                if row.written > progress.complete:
                    later.add(str(row.seq))
                wanted.update(f"{row.seq}:{number}" for number in range(_pieces(row)))
        return sum(1 for name in held ^ wanted if name.partition(":")[0] not in later)


def _pieces(row: Row) -> int:
    last = row.units[-UNIT.itemsize :]
    return int(np.frombuffer(last, UNIT)["piece"][0]) + 1 if len(last) == UNIT.itemsize else 0


def _stored_vectors(rows: Sequence[Row]) -> tuple[list[str], list[int], Array]:
    pieces = [(row.seq, number) for row in rows if row.vectors for number in range(_pieces(row))]
    try:
        values = np.frombuffer(b"".join(row.vectors for row in rows), "<f2").astype(np.float32)
        vectors = values.reshape(len(pieces), -1) if pieces else values
    except ValueError as error:
        raise StoreError("The ledger has damaged vectors. Run `biomem check`.") from error
    return [f"{seq}:{number}" for seq, number in pieces], [seq for seq, _ in pieces], vectors
