"""The front door. It checks arguments and passes them on."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from biomem import _arguments
from biomem._asynchronous import twin
from biomem._errors import InputError, SettingsError, StoreError
from biomem._results import Context, Fact, Hit, Instruction, Page, ProfileEntry, Prompt, Record, Synced, Version
from biomem._settings import Settings
from biomem.compose import _answering, _assembly, _feedback
from biomem.compose._background import set_background
from biomem.compose._runtime import Reader, Runtime
from biomem.compose._session import crystallize
from biomem.recall import _lookups
from biomem.store._filters import Filter
from biomem.store._ledger import EVERY_SCOPE, Space
from biomem.store._view import Access, Expires, by_ids
from biomem.text._time import When, instant, zone
from biomem.write import _changes, _edits, _hiding, _profile_edits, _syncing
from biomem.write._commit import commit
from biomem.write._rereading import catch_up

if TYPE_CHECKING:
    from biomem.admin._admin import Admin
    from biomem.admin._consolidation import Consolidation
    from biomem.engrams._engrams import Engrams, Suggestion

Where = Mapping[str, Any] | None
TimeRange = str | tuple[When | None, When | None] | None


class _Default(str):
    """The user of a `Memory` that was given none, as told from one that was given this name."""


_LEFT_OUT = _Default("default")


class Memory:
    """One user's memory in a store. It is safe to share between threads.

    Args:
        path: the store's folder. The default is `BIOMEM_PATH`, or `.biomem`.
        user: whose memory this is. Left out, it is the user "default". None is refused, since a failed login gives it.
        timezone: an IANA name, for the dates in prompts and for times that have no zone.
        embedder: a Hugging Face name or a folder of an ONNX model, "none", a function from a list of texts to their
            vectors, or a LangChain or LlamaIndex embedding.
        token_counter: a function from a text to its tokens, which budgets are then in.
        clock: a function that gives the time now.
        unstored_tools: the names of tools whose results are never stored, beside those in `BIOMEM_UNSTORED_TOOLS`.
        allow_rule: a function from a sentence that sets a rule to whether prompts may have it. Its answers are cached.
        settings: in place of those from the environment and `.env`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        user: str = _LEFT_OUT,
        timezone: str | tzinfo | None = None,
        embedder: Any = None,
        token_counter: Callable[[str], int] | None = None,
        clock: Callable[[], datetime] | None = None,
        unstored_tools: Iterable[str] = (),
        allow_rule: Callable[[str], bool] | None = None,
        settings: Settings | None = None,
    ) -> None:
        if settings is not None and not isinstance(settings, Settings):
            raise SettingsError(f"settings is a {type(settings).__name__}. Give a biomem.Settings.")
        if path is not None and (not isinstance(path, str | os.PathLike) or path == ""):
            raise SettingsError(f"path={path!r} won't work. Give a folder's path.")
        settings = settings or Settings()
        space = self._space("user", user)
        local = zone(settings.timezone if timezone is None else timezone)
        folder = Path(settings.path if path is None else path).expanduser().absolute()
        if path is not None:
            settings.check_names_no_other_store(folder)
        if unstored := _arguments.names("unstored_tools", unstored_tools):
            settings = settings.model_copy(update={"unstored_tools": ",".join((settings.unstored_tools, *unstored))})
        engine = Runtime(
            settings, path=folder, embedder=embedder, token_counter=token_counter, clock=clock, allow_rule=allow_rule
        )
        self._view, self._named, self._owner = Reader(engine, space, local), user is not _LEFT_OUT, True
        self._where: Where = None

    @staticmethod
    def _space(kind: str, name: object) -> Space:
        if name is None:
            raise InputError(f"{kind} is None, as after a failed login. Give a name: all who gave None would share it.")
        return Space(kind, "default" if name is _LEFT_OUT else _arguments.name(kind, name))

    def _as(
        self,
        space: Space,
        libraries: Iterable[str] = (),
        scope: str | None = None,
        where: Where = None,
        access: Access = "full",
    ) -> Self:
        """Another view of this store. It takes only the time zone from this one."""
        if access not in get_args(Access):
            raise InputError(f"access={_arguments.shown(access)} won't work. Use 'full', 'read' or 'none'.")
        if scope is not None and _arguments.name("scope", scope) != EVERY_SCOPE:
            space = space._replace(scope=scope)
        shared = tuple(
            own for name in _arguments.names("libraries", libraries) if (own := Space("library", name)) != space
        )
        other, view = copy.copy(self), self._view
        narrowed = Filter() if where is None else Filter.of(where, None, view.now())
        other._view = Reader(view.engine, space, view.zone, shared, scope == EVERY_SCOPE, narrowed, access)
        other._named, other._owner, other._where = True, False, copy.deepcopy(where and dict(where))
        return other

    def for_user(
        self,
        user: str,
        *,
        scope: str | None = None,
        libraries: Iterable[str] = (),
        where: Where = None,
        access: Access = "full",
        timezone: str | tzinfo | None = None,
    ) -> Self:
        """Another user's memory in this store. A view is cheap.

        Args:
            user: whose it is.
            scope: a project or an agent. What is stored in it is recalled only there, and what is stored outside any
                scope is recalled in all. "*" reads all of the user's scopes, and writes outside any.
            libraries: the names of those that it also reads.
            where: a filter on all that it recalls.
            access: "read" stores nothing, and "none" also recalls nothing of the user's.
            timezone: in place of this memory's.
        """
        other = self._as(self._space("user", user), libraries, scope, where, access)
        other._view = replace(other._view, zone=self._view.zone if timezone is None else zone(timezone))
        return other

    def library(self, name: str) -> Self:
        """A set of documents that users can be given to read."""
        return self._as(self._space("library", name))

    @property
    def settings(self) -> Settings:
        return self._view.engine.settings

    @property
    def admin(self) -> Admin:
        """Maintenance: check, back up, reindex, export and import."""
        from biomem.admin._admin import Admin

        return Admin(self._view)

    @property
    def engrams(self) -> Engrams:
        """What was learned of tools, replies and strategies."""
        from biomem.engrams._engrams import Engrams

        return Engrams(self._view)

    def add(
        self,
        text: str,
        *,
        role: str = "user",
        name: str | None = None,
        session: str = "default",
        at: When | None = None,
        id: str | None = None,  # noqa: A002
        metadata: Mapping[str, Any] | None = None,
        expires: Expires = None,
    ) -> Record:
        """Store a message at the end of a session. Giving an `id` makes a retry safe.

        `expires` is a time, a `timedelta` from now, or "never". The default is `BIOMEM_LIFETIME_DAYS`.
        """
        labels = {"name": name, "at": at, "id": id, "metadata": metadata, "expires": expires}
        return _edits.add(self._view, text, role=role, session=session, **labels)

    def add_messages(
        self, messages: Iterable[Mapping[str, Any]], *, session: str = "default", expires: Expires = None
    ) -> list[Record]:
        """Store OpenAI-style messages, all or none. Each may carry `at`, `session`, `id`, `metadata` and `expires`."""
        ids = _edits.add_messages(self._view, messages, _arguments.name("session", session), expires)
        return by_ids(self._view, ids)

    def add_document(
        self,
        text: str,
        *,
        source: str,
        title: str | None = None,
        at: When | None = None,
        metadata: Mapping[str, Any] | None = None,
        expires: Expires = None,
    ) -> Record:
        """Store a document, in place of the one with its `source`, and its metadata's page, `start_index` and row."""
        draft = _edits.document(self._view, text, source, title, at, metadata)
        return _edits.add_document(self._view, replace(draft, expires=self._view.expiry(expires)))

    def add_documents(
        self,
        documents: Iterable[Any],
        *,
        progress: Callable[[int, int | None], object] | None = None,
        expires: Expires = None,
    ) -> Synced:
        """Store LangChain's documents, or LlamaIndex's documents or nodes, in batches.

        One call holds all of each source that it names: parts that are unchanged are skipped, and those that are gone
        are removed. If `documents` raises or one is malformed, the batches before it stay, and nothing is removed.
        `progress` is called with the parts dealt with and their total, which is None until a generator ends.
        """
        return _syncing.add_documents(self._view, documents, progress, self._view.expiry(expires))

    def remember(
        self,
        text: str,
        *,
        importance: float = 1.0,
        tags: Iterable[str] = (),
        triggers: Iterable[str] = (),
        id: str | None = None,  # noqa: A002
        metadata: Mapping[str, Any] | None = None,
        expires: Expires = None,
    ) -> Record:
        """Store a note that never decays. A question with one of its `triggers` in it always recalls it."""
        note = _edits.note(text, importance, tags, triggers, id, metadata)
        return _edits.put(self._view, replace(note, expires=self._view.expiry(expires)))

    def set_background(
        self, name: str, text_or_loader: str | Callable[[], str] | None, *, kind: Literal["persona", "faq"] = "persona"
    ) -> None:
        """Give contexts a named section, or with None remove it. It lasts while this process has the store open.

        Set on a `Memory` that was given no user, it reaches every user.
        """
        set_background(self._view, not self._named, _arguments.name("name", name), text_or_loader, kind)

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        where: Where = None,
        time_range: TimeRange = None,
        context_window: int = 0,
        now: When | None = None,
    ) -> list[Hit]:
        """The records that bear on `query`, best first, or for an empty query the newest.

        With `context_window`, each is followed by that many messages from before and after it, whose score is 0.
        """
        (view, moment), window = self._view.at(now), _arguments.whole("context_window", context_window)
        narrowed = view.filter(where, time_range, moment)
        return _answering.recall(
            view, _arguments.query(query), _arguments.whole("limit", limit), narrowed, window, moment
        )

    def context(
        self,
        query: str,
        *,
        budget: int | None = None,
        session: str | None = None,
        advance: bool = True,
        where: Where = None,
        time_range: TimeRange = None,
        now: When | None = None,
    ) -> Context:
        """The best text for `query` in `budget` tokens. With a session, its attention moves on a turn."""
        view, moment = self._view.at(now)
        budget = self.settings.context_budget if budget is None else _arguments.whole("budget", budget)
        name = None if session is None else _arguments.name("session", session)
        narrowed = view.filter(where, time_range, moment)
        return _answering.context(view, _arguments.query(query), budget, name, advance, narrowed, moment)

    def assemble(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        session: str,
        budget: int | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        reserve: int = 0,
        advance: bool = True,
        now: When | None = None,
    ) -> Prompt:
        """Store what is new in a conversation, and write its next prompt in `budget - reserve` tokens.

        Raises:
            BudgetError: the system message, the tools and the newest messages can't fit, even shortened.
        """
        limits = _assembly.limits_of(self._view, budget, tools, reserve)
        name, (view, moment) = _arguments.name("session", session), self._view.at(now)
        prompt = _assembly.assemble(view, messages, name, limits, advance=advance, now=moment)
        if not prompt.origins:
            raise InputError("messages is empty. Give the conversation so far, or call context() for recalled text.")
        return prompt

    def get(self, id: str) -> Record | None:  # noqa: A002
        """A record of this memory or its libraries, in full."""
        return _lookups.get(self._view, _arguments.name("id", id))

    def history(self, session: str = "default") -> list[Record]:
        """A session's messages in order, without the branches that it left."""
        return _lookups.history(self._view, _arguments.name("session", session))

    def records(
        self,
        *,
        where: Where = None,
        time_range: TimeRange = None,
        hidden: bool | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> Page:
        """One page of this memory's records, oldest first. `hidden` lists only the hidden ones, or only the others."""
        narrowed = self._view.filter(where, time_range)
        return _lookups.page(self._view, narrowed, hidden, _arguments.whole("limit", limit, 1), after)

    def count(self) -> int:
        """How many messages, documents and notes this memory can recall."""
        return self._view.read_seen(_lookups.count)

    def sessions(self) -> list[str]:
        """The names of this memory's sessions, oldest first."""
        return (self._view.read_seen if self._view.across else self._view.read)(_lookups.sessions)

    def scopes(self) -> list[str]:
        """The scopes in which this user has a record."""
        return [space.scope for space in self._view.engine.ledger.scopes(self._view.space)]

    def users(self) -> list[str]:
        """Every user who has a record in this store."""
        return self._view.engine.ledger.names("user")

    def facts(self, subject: str | None = None, *, at: When | None = None, superseded: bool = False) -> list[Fact]:
        """What is true now, or was `at` a time. The user is the subject "user". `superseded` adds what was replaced."""
        moment = None if at is None else instant(at, self._view.zone)
        about = None if subject is None else _arguments.name("subject", subject)
        catch_up(self._view, facts=True)
        return _lookups.facts(self._view, about, moment, superseded)

    def instructions(self) -> list[Instruction]:
        """The user's standing instructions and preferences that are in force, oldest first."""
        catch_up(self._view)
        return _lookups.instructions(self._view)

    def profile(self, speaker: str | None = None) -> list[ProfileEntry]:
        """What lasts about the user, oldest first. In a group, `speaker` is the name of the one whose it is."""
        catch_up(self._view, facts=True)
        return _lookups.profile(self._view, None if speaker is None else _arguments.name("speaker", speaker))

    def add_to_profile(
        self, text: str, *, kind: str = "identity", pinned: bool = False, speaker: str | None = None
    ) -> ProfileEntry:
        """Give the profile a sentence that the application knows to be true. It is stored as a note."""
        name = None if speaker is None else _arguments.name("speaker", speaker)
        return self._entry(_profile_edits.add(self._view, text, kind, name, pinned=bool(pinned)))

    def update_profile(self, id: str, *, text: str | None = None, pinned: bool | None = None) -> ProfileEntry:  # noqa: A002
        """Pin or unpin an entry, or reword it. A new wording has a new id, and supersedes the old sentence."""
        is_pinned = None if pinned is None else bool(pinned)
        return self._entry(
            _profile_edits.edit(self._view, _arguments.string("id", id, 1000), text=text, pinned=is_pinned)
        )

    def remove_from_profile(self, id: str) -> None:  # noqa: A002
        """Stop adding an entry to prompts unasked. Its message can still be recalled, until you `forget` that."""
        _profile_edits.edit(self._view, _arguments.string("id", id, 1000), pinned=False, removed=True)

    def _entry(self, named: str) -> ProfileEntry:
        if entry := next((entry for entry in self.profile() if named in (entry.id, entry.record.id)), None):
            return entry
        raise StoreError("The edit was stored, but a later statement or another caller has superseded the entry.")

    def versions(self, id: str) -> list[Version]:  # noqa: A002
        """The texts that a record had before, oldest first."""
        return _lookups.earlier_texts(self._view, _arguments.name("id", id))

    def neighbors(self, id: str) -> list[Hit]:  # noqa: A002
        """The records joined to one by links, reply order or likeness, with each join's weight as the score."""
        return _lookups.neighbors(self._view, _arguments.name("id", id))

    def suggest_tools(
        self, query: str, *, tools: Sequence[Mapping[str, Any]] | None = None, limit: int = 5
    ) -> list[Suggestion]:
        """The tools most likely to serve a request, from past uses and from the descriptions in `tools`."""
        return self.engrams.suggest(query, kind="tool", tools=tools, limit=limit)

    def update(
        self,
        id: str,  # noqa: A002
        *,
        text: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        tags: Iterable[str] | None = None,
        expires: Expires = None,
        keep_version: bool = True,
    ) -> Record:
        """Replace a record's text, metadata, tags or expiry. The old text is kept as a version.

        To redact, give `keep_version=False`: the old text is erased, and so are the record's earlier versions.
        """
        return _edits.update(
            self._view, _arguments.name("id", id), text, metadata, tags, expires, keep_version=keep_version
        )

    def hide(self, id: str) -> int:  # noqa: A002
        """Keep a record from recall, with its summaries and the older values that it replaced. Returns how many.

        Nothing is erased: `get`, `history` and `records` still have them.
        """
        return _hiding.hide(self._view, _arguments.name("id", id))

    def unhide(self, id: str) -> int:  # noqa: A002
        """Let a hidden record be recalled again, with all that were hidden together with it. Returns how many."""
        return _hiding.unhide(self._view, _arguments.name("id", id))

    def link(self, id: str, other: str, *, weight: float = 1.0) -> None:  # noqa: A002
        """Join two records, so that recalling either brings up the other. A weight of 0 parts them."""
        ends = _arguments.name("id", id), _arguments.name("other", other)
        strength = _arguments.share("weight", weight)
        commit(self._view.holder(id), lambda index: _changes.link(index, *ends, strength))

    def strengthen(self, id: str) -> None:  # noqa: A002
        """Count a use of a record, which slows its decay."""
        commit(self._view.holder(_arguments.name("id", id)), lambda index: _changes.use(index, id))

    def feedback(self, id: str, *, useful: bool, query: str | None = None) -> None:  # noqa: A002
        """Say that a recalled record was useful or wrong, which moves it up or down for this user.

        With the `query` that recalled it, the user's own weights also take a small step. The query isn't stored.
        Saying the same again changes nothing, and saying the opposite replaces it.
        """
        if not isinstance(useful, bool):
            raise InputError(f"useful={_arguments.shown(useful)} won't work. Give True or False.")
        _feedback.give(
            self._view, _arguments.name("id", id), useful, None if query is None else _arguments.query(query)
        )

    def crystallize(self, session: str = "default") -> Record | None:
        """Write a note of what a session has in mind now, unless that is nothing."""
        note = crystallize(self._view, _arguments.name("session", session))
        return None if note is None else self.get(note)

    def consolidate(
        self, *, dry_run: bool = False, summarizer: Callable[[str], str] | None = None, delete_originals: bool = False
    ) -> Consolidation:
        """Erase what has expired, give each old session a dated gist, and archive its messages, which stay recallable.

        `summarizer` turns a session's transcript into its gist. Without one, the gist quotes the session.
        """
        from biomem.admin._consolidation import consolidate

        return consolidate(self._view, dry_run=dry_run, summarizer=summarizer, delete_originals=delete_originals)

    def forget(self, id: str | None = None, *, where: Where = None, time_range: TimeRange = None) -> int:  # noqa: A002
        """Erase this memory's matching records, with their versions and all that came of them. Returns how many."""
        return _edits.forget(self._view, id, self._view.filter(where, time_range))

    def forget_all(self) -> int:
        """Erase all of this scope, or else of this user in every scope. Returns how many records that was."""
        erased, own, backgrounds = _edits.forget_all(self._view), self._view.space, self._view.engine.backgrounds
        for space in list(backgrounds):
            if space and own in (space, space._replace(scope="")):
                backgrounds.pop(space, None)
        return erased

    def close(self) -> None:
        """Close the store, and so every view of it. On a view, this does nothing."""
        if self._owner:
            self._view.engine.close()

    aadd = twin(add)
    aadd_messages = twin(add_messages)
    aadd_document = twin(add_document)
    aadd_documents = twin(add_documents)
    aremember = twin(remember)
    arecall = twin(recall)
    acontext = twin(context)
    aassemble = twin(assemble)
    aget = twin(get)
    ahistory = twin(history)
    arecords = twin(records)
    ascopes = twin(scopes)
    ahide = twin(hide)
    aunhide = twin(unhide)
    acount = twin(count)
    asessions = twin(sessions)
    ausers = twin(users)
    afacts = twin(facts)
    ainstructions = twin(instructions)
    aprofile = twin(profile)
    aadd_to_profile = twin(add_to_profile)
    aupdate_profile = twin(update_profile)
    aremove_from_profile = twin(remove_from_profile)
    aversions = twin(versions)
    aneighbors = twin(neighbors)
    asuggest_tools = twin(suggest_tools)
    aupdate = twin(update)
    alink = twin(link)
    astrengthen = twin(strengthen)
    afeedback = twin(feedback)
    acrystallize = twin(crystallize)
    aconsolidate = twin(consolidate)
    aforget = twin(forget)
    aforget_all = twin(forget_all)
    aclose = twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __deepcopy__(self, _: object) -> Self:
        """Frameworks copy the objects that hold a memory. The store is shared, not copied."""
        return self

    def __repr__(self) -> str:
        kind, name, scope = self._view.seen
        return f"Memory({self._view.engine.ledger.where!r}, {kind}={name!r}{f', scope={scope!r}' * bool(scope)})"
