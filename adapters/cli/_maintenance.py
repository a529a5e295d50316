"""The commands that look after a whole store, whichever embedder wrote it."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biomem.adapters.cli import _options as options
from biomem.adapters.cli._options import located, text_of
from biomem.adapters.cli._output import complain, confirm, counted, fields_of, progress, show, table

if TYPE_CHECKING:
    from biomem.admin._admin import Admin

_MASK = "********"


def _admin(path: Path | None) -> "AbstractContextManager[Admin]":
    from biomem.admin._admin import maintenance

    return maintenance(located(path))


def check(path: options.Store = None, user: options.AnyUser = None, as_json: options.Json = False) -> None:
    """Look for damage in the store. The exit status is 1 if there is any."""
    with _admin(path) as admin:
        found = admin.check()
    figures = [(name, value) for name, value in fields_of(found).items() if isinstance(value, int | str)]
    remarks = [*(("note", note) for note in found.notes), *(("problem", problem) for problem in found.problems)]
    show(as_json, {"ok": found.ok, **fields_of(found)}, table([*figures, *remarks]) + "\nNo problems." * found.ok)
    if not found.ok:
        complain(f"The store has {counted(len(found.problems), 'problem')}.")
        raise typer.Exit(1)


def backup(
    destination: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty one.")],
    path: options.Store = None,
    user: options.AnyUser = None,
    as_json: options.Json = False,
) -> None:
    """Copy the whole store as it is at one instant. The copy is a store, which --path opens."""
    with _admin(path) as admin:
        copy = admin.backup(destination)
    show(as_json, copy, f"Copied {counted(copy.records, 'record')} to {copy.where}.")


def reindex(
    embedder: Annotated[
        str | None, typer.Option(metavar="NAME", help="First embed everything again with this model, or 'none'.")
    ] = None,
    yes: options.Yes = False,
    path: options.Store = None,
    user: options.AnyUser = None,
    as_json: options.Json = False,
) -> None:
    """Build Chroma's index anew, or change the embedder."""
    with _admin(path) as admin:
        if embedder is not None:
            confirm(f"Replace every user's vectors, so that the store opens only with {embedder!r}?", yes=yes)
        with progress("Reindexing") as advance:
            done = admin.reindex(embedder, progress=advance)
    lines = ["Chroma is not in use here." if done.indexed is None else f"Indexed {counted(done.indexed, 'vector')}."]
    if embedder is not None:
        lines.append(f"Embedded {counted(done.embedded, 'record')}. Set BIOMEM_EMBEDDER={embedder} to use the store.")
    show(as_json, done, "\n".join(lines))


def reread(path: options.Store = None, user: options.AnyUser = None, as_json: options.Json = False) -> None:
    """After an upgrade, read the old messages for the profile at once, instead of a few with each question."""
    with _admin(path) as admin, progress("Reading") as advance:
        count = admin.reread(progress=advance)
    show(as_json, {"read": count}, f"Read {counted(count, 'message')}.")


def purge(path: options.Store = None, user: options.AnyUser = None, as_json: options.Json = False) -> None:
    """Clear the store's files of all that was forgotten. Nothing else is removed."""
    with _admin(path) as admin:
        done = admin.purge()
    show(as_json, done, f"The store took {done.bytes_before / 1e6:,.1f} MB, and takes {done.bytes_after / 1e6:,.1f}.")


def copy_to(
    database_url: Annotated[
        str, typer.Argument(metavar="DATABASE_URL", help="Or - to read it from standard input, out of sight.")
    ],
    chroma_url: Annotated[str | None, typer.Option(metavar="URL", help="A Chroma server to fill.")] = None,
    chroma_token: Annotated[
        str | None, typer.Option(metavar="TOKEN", envvar="BIOMEM_CHROMA_TOKEN", help="That server's token.")
    ] = None,
    path: options.Store = None,
    user: options.AnyUser = None,
    as_json: options.Json = False,
) -> None:
    """Copy the whole store to PostgreSQL. The database must hold none yet."""
    with _admin(path) as admin:
        copy = admin.copy_to(text_of([database_url]), chroma_url=chroma_url, chroma_token=chroma_token)
    show(as_json, copy, f"Copied {counted(copy.records, 'record')} to {copy.where}. Set BIOMEM_DATABASE_URL to use it.")


def config(path: options.Store = None, user: options.AnyUser = None, as_json: options.Json = False) -> None:
    """Show each setting, its value and where it came from. Secrets are masked."""
    from pydantic import SecretStr

    from biomem._settings import Settings, origins
    from biomem.adapters.shared._stores import NO_SERVERS

    chosen = {} if path is None else {"path": path, **NO_SERVERS}
    found = origins() | dict.fromkeys(chosen, "--path")
    data = {
        name: {"value": _MASK if isinstance(value, SecretStr) else value, "origin": found.get(name, "default")}
        for name, value in Settings(**chosen)
    }
    rows = (
        (f"BIOMEM_{name.upper()}", str(value).lower() if isinstance(value := s["value"], bool) else value, s["origin"])
        for name, s in data.items()
    )
    show(as_json, data, table(rows, ("setting", "value", "from")))
