"""Whose memory a call is about, and how far it reaches."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from typing import Any, Literal, Self, TypeVar

from biomem._arguments import shown
from biomem._errors import InputError, StoreError
from biomem._results import Record
from biomem.store._engine import Engine
from biomem.store._filters import Filter
from biomem.store._index import MemoryIndex, StaleError, UnpreparedError, held, record_of
from biomem.store._ledger import EVERY_SCOPE, Space
from biomem.store._schema import NEVER
from biomem.store._scoped import ScopedIndex
from biomem.text._time import When, from_micros, instant, to_micros

T = TypeVar("T")
Access = Literal["full", "read", "none"]
Expires = When | timedelta | None
_STALE_TRIES = 20


@dataclass(frozen=True)
class View:
    """`space` is where it writes. A scope also reads what its user has outside any."""

    engine: Engine
    space: Space
    zone: tzinfo
    libraries: tuple[Space, ...] = ()
    across: bool = False
    """It reads all of its user's scopes."""
    where: Filter = field(default_factory=Filter)
    """What everything that it recalls must match."""
    access: Access = "full"
    ahead: int = 0
    """A time that a call takes for now. What has expired by then is left out too."""

    @property
    def seen(self) -> Space:
        return self.space._replace(scope=EVERY_SCOPE) if self.across else self.space

    @property
    def is_blank(self) -> bool:
        """Whether it has no memory at all. A library is nobody's memory, so it is still read."""
        return self.access == "none" and self.space.kind != "library"

    def require_writable(self) -> None:
        if self.access != "full":
            raise InputError(f"This memory has access={self.access!r}, so nothing can be written to it.")

    def parts(self) -> list[Self]:
        """A view of each space that this one reads, its own first. Libraries aren't among them."""
        return [self.of(space) for space in self.engine.ledger.reach(self.seen)]

    def owned(self) -> list[Self]:
        """The spaces that go with this memory when it is erased or exported: a scope, or a user with all theirs."""
        return [self] if self.space.scope else replace(self, across=True).parts()

    def of(self, space: Space) -> Self:
        return replace(self, space=space, libraries=(), across=False)

    def holder(self, record_id: str) -> Self:
        """The part that has a record, or else this view."""
        if not self.seen.scope:
            return self
        found = [part for part in self.parts() if part.read(lambda index: held(index, record_id)) is not None]
        if len(found) > 1 and self.across:
            scopes = " and ".join(repr(part.space.scope or None) for part in found[:2])
            raise InputError(f"The scopes {scopes} each have a record with the id {record_id!r}. Choose a scope.")
        return found[0] if found else self

    def now(self, given: When | None = None) -> datetime:
        moment = (
            instant(self.engine.clock(), self.zone, "clock()") if given is None else instant(given, self.zone, "now")
        )
        return moment.astimezone(self.zone)

    def at(self, given: When | None) -> tuple[Self, datetime]:
        """The view for a call with `now=`, and that time."""
        moment = self.now(given)
        return self if given is None else replace(self, ahead=to_micros(moment)), moment

    def filter(self, where: Mapping[str, Any] | None, time_range: object, now: datetime | None = None) -> Filter:
        narrowed = Filter.of(where, time_range, now or self.now())
        # It would be a key of the metadata, so that "all but this scope" would match every record.
        if self.seen.scope and "scope" in narrowed.fields:
            raise InputError("where can't match a scope. Give scope= beside the user, or write 'metadata.scope'.")
        return narrowed

    def expiry(self, given: Expires, *, past: bool = False) -> int | None:
        """`expires=` in microseconds. It may be `past` in a history that is sent again."""
        if given is None or given == "never":
            return None if given is None else NEVER
        if isinstance(given, timedelta):
            if not timedelta() < given <= timedelta(days=365_000):
                raise InputError(f"expires={shown(given)} won't work. Give a positive time, of 1,000 years at most.")
            return to_micros(self.now() + given)
        # It is far likelier to be meant as a number of days or seconds than as a time in 1970.
        if isinstance(given, int | float) and given < 10**9:
            raise InputError(f"expires={shown(given)} won't work. Give a timedelta, a time, or 'never'.")
        if (moment := to_micros(instant(given, self.zone, "expires"))) <= self.micros() and not past:
            raise InputError(f"expires={shown(given)} has passed already. Give a later time, or call forget().")
        return moment

    def default_expiry(self, now: int) -> int:
        """A library's documents are the application's, and last until it removes them."""
        days = 0 if self.space.kind == "library" else self.engine.settings.lifetime_days
        return now + round(days * 86_400e6) if days else NEVER

    def number(self) -> int:
        """This memory's number in the ledger, or 0 if nothing was ever written to it."""
        return 0 if self.is_blank else self.engine.ledger.revision(self.space)[0]

    def local(self, micros: int | None) -> datetime | None:
        return None if micros is None else from_micros(micros).astimezone(self.zone)

    def micros(self) -> int:
        return to_micros(self.now())

    def read(self, work: Callable[[MemoryIndex], T]) -> T:
        """Run `work` on its own space's index, fresh and locked. It may run again if another process interferes."""
        return self.read_these([self._index(self.space, MemoryIndex)], lambda indexes: work(indexes[0]))

    def read_seen(self, work: Callable[[MemoryIndex], T]) -> T:
        """As `read`, on one index of all its parts."""
        return self.read_these([self._seen_index()], lambda indexes: work(indexes[0]))

    def read_all(self, work: Callable[[list[MemoryIndex]], T]) -> T:
        """As `read_seen`, with the libraries' indexes after that one."""

        def checked(indexes: list[MemoryIndex]) -> T:
            for index in indexes:
                if index.space.kind == "library" and not index.rows.live.any():
                    self.engine.warn_of_empty(index.space.name)
            return work(indexes)

        return self.read_these([self._seen_index(), *map(self.engine.index, self.libraries)], checked)

    def refresh(self, index: MemoryIndex) -> None:
        index.refresh()
        if index.has_lifetimes:
            index.expire(max(self.micros(), self.ahead))

    def _seen_index(self) -> MemoryIndex:
        return self._index(self.seen, ScopedIndex if self.seen.scope else MemoryIndex)

    def _index(self, space: Space, kind: type[MemoryIndex]) -> MemoryIndex:
        return MemoryIndex(space, None) if self.is_blank else self.engine.index(space, kind)

    def read_these(self, indexes: list[MemoryIndex], work: Callable[[list[MemoryIndex]], T]) -> T:
        reach = {self.space, self.seen, self.seen._replace(scope=""), *self.libraries}
        for _ in range(_STALE_TRIES + len(indexes)):  # Each index may need preparing once.
            try:
                with ExitStack() as stack:
                    # One order of locking for all, so that two readers can't wait on each other.
                    for index in sorted(indexes, key=lambda index: index.space):
                        stack.enter_context(index.lock)
                    stack.callback(self.engine.account, indexes, reach)
                    for index in indexes:
                        self.refresh(index)
                    return work(indexes)
            except StaleError:
                continue
            except UnpreparedError as wanted:
                prepare = wanted.prepare
            prepare()
        raise StoreError("Other processes kept changing the records that this call was reading. Try again.")


def by_ids(view: View, ids: list[str | None]) -> list[Record]:
    """Its own space's records with these ids, without those that are forgotten."""
    return view.read(lambda s: records_of(view, s, [row for i in ids if i and (row := held(s, i)) is not None]))


def records_of(view: View, index: MemoryIndex, rows: list[int], *, whole: bool = True) -> list[Record]:
    """As they were stored. What is recalled must not be `whole`, or it would have what is hidden."""
    return [record_of(content, view.zone, whole=whole) for content in index.contents(rows)]
