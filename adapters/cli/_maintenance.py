"""The commands that look after a whole store, whichever embedder wrote it."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biomem._errors import InputError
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


def rekey(
    context: typer.Context,
    new_key: Annotated[
        bool, typer.Option("--new-key", help="Ask for another key, or read it from standard input.")
    ] = False,
    decrypt: Annotated[bool, typer.Option("--decrypt", help="Make the store readable without a key.")] = False,
    path: options.Store = None,
    user: options.AnyUser = None,
    as_json: options.Json = False,
) -> None:
    """Encrypt the store with BIOMEM_ENCRYPTION_KEY, change its key, or decrypt it. Stop its other users first."""
    from biomem.adapters.shared._stores import as_it_is
    from biomem.admin._admin import maintenance

    if context.args:  # Typer's own error would repeat it.
        raise InputError("A key is never an argument, which others can see. Give --new-key alone, and type it.")
    if new_key and decrypt:
        raise InputError("Give --new-key or --decrypt, not both.")
    settings = located(path)
    if not (new_key or decrypt or settings.encryption_key):
        raise InputError("There is no key. Set BIOMEM_ENCRYPTION_KEY, or give --new-key to type one.")
    with maintenance(as_it_is(settings)) as admin:
        admin.rekey(_asked_key() if new_key else None if decrypt else settings.encryption_key)
    done = "The store is not encrypted. Unset BIOMEM_ENCRYPTION_KEY." if decrypt else "The store is encrypted."
    advice = " Set BIOMEM_ENCRYPTION_KEY to the new key." * new_key
    show(as_json, {"encrypted": not decrypt}, f"{done}{advice} Earlier backups stay as they were.")


def _asked_key() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("New key", hide_input=True, confirmation_prompt=True, err=True))
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The new key is not UTF-8 text. Write random bytes in hexadecimal or Base64.") from None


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
