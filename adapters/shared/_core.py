"""The one interface between the adapters and the core. No other adapter module sees a view, an index or the ledger."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from datetime import timedelta, timezone
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from biomem import _arguments
from biomem._errors import InputError
from biomem._memory import Memory, Where
from biomem.admin import _items, _portable, _sources, _statistics
from biomem.admin._projection import Map, Maps
from biomem.admin.imports import _chats, _documents
from biomem.compose import _answering, _assembly
from biomem.compose._runtime import Reader
from biomem.engrams._tools import likeliest
from biomem.history import _chat_history, _elsewhere, _ownership
from biomem.history._chat_history import ChatHistory
from biomem.recall import _lookups
from biomem.store._filters import Filter
from biomem.store._ledger import EVERY_SCOPE
from biomem.store._view import View, by_ids
from biomem.text._time import zone
from biomem.text._tokens import Counter
from biomem.write import _edits
from biomem.write._arrivals import unstored
from biomem.write._drafts import Draft, batched, checked, from_message, new_id
from biomem.write._html import as_markdown

__all__ = [
    "ChatHistory",
    "Core",
    "Draft",
    "Filter",
    "Reach",
    "as_markdown",
    "batched",
    "checked",
    "from_message",
    "new_id",
    "unstored",
]
P = ParamSpec("P")
R = TypeVar("R")


def _on_view(function: Callable[Concatenate[Reader, P], R]) -> Callable[Concatenate[Core, P], R]:
    """A function of the core as a method. Its own docstring says what it does."""

    def method(core: Core, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return function(core._view, *args, **kwargs)

    return method


class Reach(NamedTuple):
    """What a view takes beside its user. The core checks the values."""

    scope: Any = None
    libraries: Any = ()
    where: Any = None
    access: Any = None


class Core:
    """What an adapter may ask of one `Memory`, beyond its public methods. It is cheap to make."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self._view, engine = memory, memory._view, memory._view.engine
        self.settings, self.zone = engine.settings, self._view.zone
        self.kind, self.name, scope = self._view.seen
        """Whose memory it is: that of a "user", a "thread" or a "library"."""
        self.scope, self.where, self.access = scope or None, memory._where, self._view.access
        self.user = self.name if self.kind == "user" else None
        self.is_named = memory._named
        """False for the default user of a `Memory` that was given none."""
        self.libraries = [space.name for space in self._view.libraries]
        self.engine: object = engine
        """The same for all memories of one open store, and fit for a weak key."""
        self.location = engine.ledger.where
        """The same for every `Memory` that is ever opened on this store."""
        self.key: Hashable = self.location, self._view.space

    # Conversations.
    limits = _on_view(_assembly.limits_of)
    assemble = _on_view(_assembly.assemble)
    window_alone = _on_view(_assembly.window_alone)
    store = _on_view(_assembly.store)
    context_beside = _on_view(_answering.context_beside)
    chat_history = _on_view(ChatHistory)
    stored_history = _on_view(_chat_history.stored_history)
    without_other_scopes = _on_view(_elsewhere.without_other_scopes)
    stored_ids = _on_view(_elsewhere.stored_ids)
    refuse_anothers = _on_view(_ownership.refuse_anothers)
    forget_if_erased = _on_view(_edits.forget_if_erased)
    unforgotten = _on_view(_edits.unforgotten)
    likeliest_tools = _on_view(likeliest)
    # Retrievers, and LangGraph's store.
    retrieve = _on_view(_answering.retrieve)
    compress = _on_view(_answering.compress)
    get_item = _on_view(_items.get_item)
    find_items = _on_view(_items.find_items)
    put_items = _on_view(_items.put_items)
    refresh_items = _on_view(_items.refresh_items)
    # Looking inside.
    now = _on_view(View.now)
    own_records = _on_view(by_ids)
    last_said = _on_view(_lookups.last_said)
    positions = _on_view(_lookups.positions)
    statistics = _on_view(_statistics.statistics)
    session_list = _on_view(_statistics.session_list)
    label_session = _on_view(_statistics.label_session)
    attended_sessions = _on_view(_statistics.attended_sessions)
    attention = _on_view(_statistics.attention)
    page = _on_view(_statistics.page)
    glimpses = _on_view(_statistics.glimpses)
    sources = _on_view(_sources.sources)
    matching_ids = _on_view(_edits.matching_ids)
    linked_records = _on_view(_statistics.linked_records)
    # Notes and imports.
    titled_note = _on_view(_edits.titled_note)
    document_draft = _on_view(_edits.document)
    chat_import = _on_view(_chats.ChatImport)
    store_documents = _on_view(_documents.store_documents)
    imported_files = _on_view(_documents.imported_files)
    remove_documents = _on_view(_documents.remove_documents)
    restore = _on_view(_portable.restore_values)

    @property
    def count(self) -> Counter:
        return self._view.engine.count

    def filter(self, where: Where, time_range: object) -> Filter:
        return self._view.filter(where, time_range)

    def draw(self, maps: Maps, where: Filter, **options: Any) -> Map:
        return maps.draw(self._view, where, **options)

    def holds(self, record_id: str) -> bool:
        """Whether a record is within this memory's reach, and no library's."""
        return any(by_ids(part, [record_id]) for part in self._view.parts())

    def probe(self) -> None:
        """Raise unless the embedder takes a text."""
        self._view.engine.embedder.texts(["Hello."])

    def revision(self) -> int:
        """A number that every write to this memory raises, from 0."""
        return sum(self._view.engine.ledger.revision(part.space)[1] for part in self._view.parts())

    def names(self, kind: str) -> list[str]:
        """The store's users, threads or libraries."""
        return self._view.engine.ledger.names(kind)

    @property
    def is_open(self) -> bool:
        return not self._view.engine.ledger.closed

    def other(self, kind: str, name: object, reach: Reach | None = None) -> Memory:
        """Another memory of this store."""
        scope, libraries, where, given = reach or Reach()
        access: Any = "full" if given is None else given
        return self.memory._as(self.memory._space(kind, name), libraries, scope, where, access)

    def with_reach(self, reach: Reach) -> Memory:
        """This same memory, with `reach` in place of its own."""
        return self.other(self.kind, self.name, reach)

    @property
    def reach(self) -> Reach:
        return Reach(self.scope, self.libraries, self.where, self.access)

    def narrowed(self, reach: Reach) -> Reach:
        """This memory's own reach with one run's, which may add libraries but can lift no limit."""
        if reach.scope is not None and self.scope not in (None, EVERY_SCOPE, reach.scope):
            raise InputError(f"This call names two scopes: {self.scope!r} and {reach.scope!r:.80}. Give one.")
        both = [where for where in (self.where, reach.where) if where is not None and where != {}]
        is_wider = reach.access in (None, "full") or (reach.access, self.access) == ("read", "none")
        return Reach(
            scope=self.scope if reach.scope is None else reach.scope,
            libraries=[*self.libraries, *_arguments.names("libraries", reach.libraries or ())],
            where={"$and": both} if len(both) > 1 else next(iter(both), None),
            access=self.access if is_wider else reach.access,
        )

    def description(self) -> dict[str, Any]:
        """Where the store is and whose memory this is, as JSON. `objects` names the options that JSON can't hold."""
        engine = self._view.engine
        given = {"embedder": not engine.embedder._named, "token_counter": engine._token_counter is not None}
        return {
            "path": str(engine.path),
            "ledger": engine.ledger.where,
            "embedder": engine.embedder.name,
            "timezone": getattr(self.zone, "key", None) or (self.now().utcoffset() or timedelta()).total_seconds(),
            "space": [self.kind, self.name] if self.is_named else None,
            **self.reach._asdict(),
            "objects": [option for option, was_given in given.items() if was_given],
        }

    def described(self, saved: Mapping[str, Any]) -> Memory:
        """The memory of this store that a `description` names."""
        kind, name = saved["space"] or (self.kind, self.name)
        memory = self.other(kind, name, self.narrowed(Reach(*(saved.get(key) for key in Reach._fields))))
        local = zone(given) if isinstance(given := saved["timezone"], str) else timezone(timedelta(seconds=given))
        memory._view, memory._named = replace(memory._view, zone=local), saved["space"] is not None
        return memory
