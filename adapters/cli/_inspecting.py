"""The commands that show what a memory holds."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from biomem import _arguments
from biomem._errors import InputError
from biomem.adapters.cli import _options as options
from biomem.adapters.cli._asking import speaker
from biomem.adapters.cli._options import Common, core_of, opened, session_named
from biomem.adapters.cli._output import counted, day, fields_of, opening, show, table

if TYPE_CHECKING:
    from biomem import Memory

_SESSIONS_SHOWN, _BASINS_SHOWN = 3, 5


def status(
    common: Common,
    session: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose attention to show. The default is the latest three.")
    ] = None,
) -> None:
    """Show the counts, the cache, basins and tension."""
    with common.opened() as memory:
        core, settings = core_of(memory), memory.settings
        figures, store = core.statistics(), core.description()["ledger"]
        names = _attending(memory) if session is None else [session_named(memory, session)]
        minds = [_mind(memory, name) for name in names]
    lives = {kind: getattr(settings, f"context_cache_{kind}_ttl") for kind in ("persona", "faq", "memory")}
    cache = f"up to {settings.context_cache_max_size} entries in each process; lasts "
    cache += ", ".join(f"{seconds:g} s for {kind}" for kind, seconds in lives.items())
    counts = ("records", "messages", "documents", "notes", "summaries", "sessions", "tokens")
    rows = [
        *(("store", store), ("user", core.name), ("embedder", figures.embedder)),
        *((name, f"{getattr(figures, name):,}") for name in counts),
        ("cache", cache if settings.context_cache_enabled else "off"),
        *([] if minds else [("attention", "no basins and no tension: no session has asked a question yet")]),
    ]
    data = {
        "store": store,
        "user": core.name,
        **{name: getattr(figures, name) for name in ("embedder", *counts)},
        "cache": {"enabled": settings.context_cache_enabled, "max_size": settings.context_cache_max_size, "ttl": lives},
        "attention": minds,
    }
    show(common.as_json, data, "\n\n".join([table(rows), *map(_described, minds)]))


def _attending(memory: "Memory") -> list[str]:
    """The latest sessions that have had a turn. One that has only asked has no time, and counts as the latest."""
    core = core_of(memory)
    attended = set(core.attended_sessions())
    listed = sorted(core.session_list(), key=lambda s: s.last.timestamp() if s.last else float("inf"))
    return [session.name for session in reversed(listed) if session.name in attended][:_SESSIONS_SHOWN]


def _mind(memory: "Memory", session: str) -> dict[str, Any]:
    state = core_of(memory).attention(session)
    records = ((active, memory.get(active.id)) for active in state.active)
    return {
        "session": session,
        "turns": state.turns[-1].number if state.turns else 0,
        "tension": state.tension,
        "open_questions": state.open_questions,
        "basins": [{**fields_of(active), "text": opening(record.text)} for active, record in records if record],
    }


def _described(mind: dict[str, Any]) -> str:
    head = f"Session {mind['session']}: {counted(mind['turns'], 'turn')}, tension {mind['tension']:.2f}"
    rows = [(b["heat"], f"{b['pressure']:.2f}", f"{b['depth']:.1f}", b["text"]) for b in mind["basins"][:_BASINS_SHOWN]]
    return f"{head}\n{table(rows, ('heat', 'pressure', 'basin depth', 'text'))}".rstrip()


def sessions(
    common: Common,
    session: Annotated[
        str | None, typer.Argument(metavar="[SESSION]", help="One to read or label: its name, its start, or its title.")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="WORDS", help="Name the session.")] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Tag the session. Without one, list those tagged.")
    ] = None,
    untags: Annotated[list[str] | None, typer.Option("--untag", metavar="TAG", help="Take a tag off.")] = None,
) -> None:
    """List the sessions, or read, name or tag one."""
    if session is None and (title is not None or untags):
        raise InputError("Say which session, as in `biomem sessions NAME --title WORDS`.")
    with common.opened() as memory:
        name = None if session is None else session_named(memory, session)
        if name is not None and title is None and not tags and not untags:
            records = memory.history(name)
            text = "\n\n".join(f"[{day(record.at)}] {speaker(record)}: {record.text}" for record in records)
            show(common.as_json, records, text, otherwise="The session has no messages.")
            return
        if name is not None:
            old = next(s.tags for s in core_of(memory).session_list() if s.name == name)
            kept = _arguments.names("tags", [tag for tag in (*old, *(tags or ())) if tag not in (untags or ())])
            core_of(memory).label_session(name, title=title, tags=kept)
        listed = [
            s for s in core_of(memory).session_list() if (s.name == name if name else set(tags or ()) <= {*s.tags})
        ]
    rows = ((s.name, day(s.first), day(s.last), s.messages, s.title, ", ".join(s.tags)) for s in listed)
    text = table(rows, ("session", "first", "last", "messages", "title", "tags"))
    show(common.as_json, listed, text, otherwise="There are no such sessions." if tags else "There are no sessions.")


def facts(
    common: Common,
    subject: Annotated[str | None, typer.Argument(metavar="[SUBJECT]", help="The user is 'user'.")] = None,
    at: Annotated[str | None, typer.Option(metavar="DATE", help="What was true then.")] = None,
    superseded: Annotated[bool, typer.Option("--superseded", help="Also what has been replaced.")] = False,
) -> None:
    """List the facts that were read from what is stored."""
    with common.opened() as memory:
        found = memory.facts(subject, at=at, superseded=superseded)
    rows = ((f.subject, f.predicate, f.object, day(f.since), day(f.until), f"{f.confidence:.2f}") for f in found)
    text = table(rows, ("subject", "predicate", "object", "since", "until", "confidence"))
    show(common.as_json, found, text, otherwise="No such facts are known.")


def instructions(common: Common) -> None:
    """List the standing instructions and preferences."""
    with common.opened() as memory:
        found = memory.instructions()
    text = table(((day(i.record.at), i.kind, i.record.id, i.text) for i in found), ("since", "kind", "id", "text"))
    show(common.as_json, found, text, otherwise="No instructions are in force.")


def profile(common: Common) -> None:
    """List what lasts about the user: rules, needs, identity, tastes, habits and circumstances."""
    with common.opened() as memory:
        found = memory.profile()
    rows = ((day(e.record.at), e.kind + " (pinned)" * e.pinned, e.record.name or "user", e.text) for e in found)
    show(common.as_json, found, table(rows, ("since", "kind", "who", "text")), otherwise="The profile is empty.")


def records(
    common: Common,
    where: options.Where = None,
    time_range: options.TimeRange = None,
    hidden: Annotated[bool, typer.Option("--hidden", help="Only those that are kept from recall.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most records.")] = 100,
    after: Annotated[str | None, typer.Option(metavar="NEXT", help="Where the last page ended.")] = None,
) -> None:
    """List the records, oldest first, a page at a time."""
    with common.opened() as memory:
        fields = options.conditions(where)
        page = memory.records(where=fields, time_range=time_range, hidden=hidden or None, limit=limit, after=after)
    rows = ((r.id, day(r.at), r.scope, speaker(r) + " (hidden)" * r.hidden, opening(r.text)) for r in page.records)
    text = table(rows, ("id", "date", "scope", "who", "text")) + f"\nMore follow: --after {page.next}" * bool(page.next)
    show(common.as_json, page, text, otherwise="There are no such records.")


def scopes(path: options.Store = None, user: options.User = None, as_json: options.Json = False) -> None:
    """List the projects and agents in which the user has records."""
    with opened(path, user) as memory:
        found = memory.scopes()
    show(as_json, found, table((scope,) for scope in found), otherwise="The user has no scopes.")


def users(path: options.Store = None, user: options.AnyUser = None, as_json: options.Json = False) -> None:
    """List the store's users and libraries."""
    with opened(path, None) as memory:
        people, libraries = memory.users(), core_of(memory).names("library")
    text = table([*(("user", name) for name in people), *(("library", name) for name in libraries)])
    show(as_json, {"users": people, "libraries": libraries}, text, otherwise="The store is empty.")
