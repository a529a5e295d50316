"""The commands that add to a memory or take from it."""

from typing import Annotated

import typer

from biomem import _arguments
from biomem._errors import InputError
from biomem.adapters.cli import _options as options
from biomem.adapters.cli._asking import speaker
from biomem.adapters.cli._options import Common, conditions, core_of, session_named, text_of
from biomem.adapters.cli._output import confirm, counted, day, opening, show, table, tell

Text = Annotated[list[str], typer.Argument(metavar="TEXT", help="Or - to read it from standard input.")]

_NOTE_IMPORTANCE = 0.5
_PREVIEWED = 5


def remember(
    common: Common,
    text: Text,
    importance: Annotated[float, typer.Option(min=0, max=1, metavar="N", help="From 0 to 1.")] = 1.0,
    tags: options.Tags = None,
    triggers: Annotated[
        list[str] | None, typer.Option("--trigger", metavar="WORDS", help="A question with these always recalls it.")
    ] = None,
    expires: options.Expires = None,
) -> None:
    """Store a fact or a standing instruction, which never decays."""
    body = _checked(text)
    with common.opened(create=True) as memory:
        record = memory.remember(
            body, importance=importance, tags=tags or (), triggers=triggers or (), expires=options.expiry(expires)
        )
    show(common.as_json, record, f"Remembered, with the id {record.id}.")


def note(
    common: Common,
    text: Text,
    title: Annotated[
        str | None, typer.Option(metavar="WORDS", help="What [[links]] call it. The default is its first line.")
    ] = None,
    tags: options.Tags = None,
) -> None:
    """Write a titled note, which can have [[wiki-links]]. The same --title again replaces it."""
    body, by_title = _checked(text).strip(), title is not None
    if title is None:
        title = opening(body.partition("\n")[0].lstrip("# "))
    else:
        body = f"# {_arguments.name('title', title)}\n\n{body}"
    with common.opened(create=True) as memory:
        record = core_of(memory).titled_note(
            body, title, by_title=by_title, importance=_NOTE_IMPORTANCE, tags=tags or ()
        )
    show(common.as_json, record, f"Saved the note {title!r}, with the id {record.id}.")


def edit(
    common: Common,
    record_id: options.Id,
    text: Text,
    redact: Annotated[bool, typer.Option("--redact", help="Erase the old text and its earlier versions.")] = False,
    library: options.Library = None,
) -> None:
    """Replace a record's text. The old text is kept as a version, unless you give --redact."""
    with common.opened(library=library) as memory:
        record = memory.update(record_id, text=text_of(text), keep_version=not redact)
        kept = len(memory.versions(record.id))
    show(common.as_json, record, f"Replaced the text of {record.id}, which has {counted(kept, 'earlier version')}.")


def forget(
    common: Common,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="From `biomem search`.")] = None,
    session: Annotated[str | None, typer.Option(metavar="NAME", help="A whole session.")] = None,
    where: options.Where = None,
    time_range: options.TimeRange = None,
    everything: Annotated[bool, typer.Option("--all", help="All of this user's memory, or of one --scope.")] = False,
    yes: options.Yes = False,
    library: options.Library = None,
) -> None:
    """Erase records for good, with all that came of them."""
    if everything == bool(ids or session is not None or where or time_range is not None):
        raise InputError("Say what to forget: ids, --session, --where or --time-range, or else --all by itself.")
    with common.opened(library=library) as memory:
        given = [
            conditions(where),
            ids and {"id": ids},
            session is not None and {"session": session_named(memory, session)},
        ]
        fields = {"$and": list(filter(None, given))} if any(given) else {}
        matching = core_of(memory).matching_ids(core_of(memory).filter(fields, time_range))
        if missing := [record_id for record_id in ids or () if record_id not in matching]:
            raise InputError(f"No record matches the id {missing[0]!r}, so nothing was erased. See `biomem search`.")
        if matching and not yes:
            shown = [record for record_id in matching[:_PREVIEWED] if (record := memory.get(record_id))]
            tell(table((day(record.at), speaker(record), opening(record.text)) for record in shown))
        if matching or everything:
            confirm(f"Erase {counted(len(matching), 'record')} of {core_of(memory).name!r} for good?", yes=yes)
        erased = memory.forget_all() if everything else memory.forget(where=fields, time_range=time_range)
    show(common.as_json, {"forgotten": erased}, f"Forgot {counted(erased, 'record')}.")


def hide(common: Common, record_id: options.Id, library: options.Library = None) -> None:
    """Keep a record from recall, without erasing it."""
    with common.opened(library=library) as memory:
        hidden = memory.hide(record_id)
    show(common.as_json, {"hidden": hidden}, f"Hid {counted(hidden, 'record')}. `biomem unhide` undoes that.")


def unhide(
    common: Common,
    record_id: Annotated[str, typer.Argument(metavar="ID", help="From `biomem records --hidden`.")],
    library: options.Library = None,
) -> None:
    """Let a hidden record be recalled again, with all that were hidden together with it."""
    with common.opened(library=library) as memory:
        shown = memory.unhide(record_id)
    show(common.as_json, {"unhidden": shown}, f"{counted(shown, 'record')} can be recalled again.")


def _checked(text: list[str]) -> str:
    """Before a store is made for it."""
    return _arguments.string("text", text_of(text), _arguments.MAX_TEXT_CHARS)


def crystallize(
    common: Common, session: Annotated[str, typer.Argument(metavar="[SESSION]", help="Its name or title.")] = "default"
) -> None:
    """Write a linked note of what a session has in mind now."""
    with common.opened() as memory:
        record = memory.crystallize(session_named(memory, session))
    idle = "The session has nothing in mind. That comes of questions asked in it, as with `biomem ask --session NAME`."
    show(common.as_json, record, record.text if record else "", otherwise=idle)


def consolidate(
    common: Common,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    delete_originals: Annotated[bool, typer.Option("--delete-originals", help="Keep only the gists.")] = False,
    yes: options.Yes = False,
) -> None:
    """Erase what has expired, and give each old session a dated gist. Its messages stay recallable."""
    with common.opened() as memory:
        asks = delete_originals and not (dry_run or yes)
        if asks and (going := memory.consolidate(dry_run=True, delete_originals=True).deleted):
            confirm(f"Erase {counted(going, 'message')} for good, and keep only their gists?", yes=False)
        done = memory.consolidate(dry_run=dry_run, delete_originals=delete_originals)
    text = (
        f"{'Would consolidate' if dry_run else 'Consolidated'} {counted(len(done.sessions), 'session')}: "
        f"{counted(done.gists, 'gist')}, {counted(done.archived, 'message')} archived, {done.deleted:,} erased."
    ) + f" {counted(done.expired, 'record')} had expired." * bool(done.expired)
    show(common.as_json, done, text)
