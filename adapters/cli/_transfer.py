"""The commands that bring a history in and take a memory out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biomem._errors import InputError
from biomem.adapters.cli import _options as options
from biomem.adapters.cli._agents import NoScope, Scope, scoping
from biomem.adapters.cli._options import Common, core_of, opened
from biomem.adapters.cli._output import complain, confirm, counted, fields_of, progress, show

if TYPE_CHECKING:
    from biomem.adapters.importers import ImportReport


def import_(
    source: Annotated[Path, typer.Argument(metavar="PATH", help="A file, a folder or a zip archive.")],
    keep_instructions: Annotated[
        bool, typer.Option("--keep-instructions", help="Put the instructions in old messages in force.")
    ] = False,
    tools: Annotated[
        bool | None,
        typer.Option("--tools/--no-tools", help="Import tool calls and results. By default, only from message lists."),
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.", show_default=False)
    ] = None,
    split_users: Annotated[
        bool, typer.Option("--split-users", help="Put each user of a log in the memory of that name.")
    ] = False,
    scope: Scope = None,
    no_scope: NoScope = False,
    max_megabytes: Annotated[int, typer.Option(min=1, metavar="N", help="Of one file, or one archive.")] = 1024,
    library: options.Library = None,
    path: options.Store = None,
    user: options.User = None,
    as_json: options.Json = False,
) -> None:
    """Import a chat history, notes, PDF, HTML or DOCX files, or an export.

    The format is told from the contents. Running it again adds only what is new, and so resumes it.
    """
    if not source.expanduser().exists():
        raise InputError(f"There is no file or folder {source}.")
    if split_users and (user or library):
        raise InputError("With --split-users, the log says whose memory. Leave out --user and --library.")
    scoping(scope, no_scope)
    from biomem.adapters.importers import import_path
    from biomem.admin.imports._report import FORGOTTEN, PRESENT

    with opened(path, user, scope, create=True, library=library) as memory:
        try:
            with progress("Importing") as advance:
                report = import_path(
                    memory,
                    source,
                    keep_instructions=keep_instructions,
                    tools=tools,
                    day_first=day_first,
                    split_users=split_users,
                    by_repository=not no_scope,
                    max_megabytes=max_megabytes,
                    progress=advance,
                )
        except KeyboardInterrupt:
            complain("Interrupted. What was stored is kept, and the same command goes on from there.")
            raise
    show(as_json, report, _described(report))
    for error in report.errors:
        complain(error)
    found = report.added or report.updated or any(skip.reason in (PRESENT, FORGOTTEN) for skip in report.skipped)
    if not (found or report.removed or report.errors):
        complain(f"Found nothing to import in {source}.")
    if report.errors or not (found or report.removed):
        raise typer.Exit(1)


def _described(report: "ImportReport") -> str:
    read = [f"Read {', '.join(report.formats)}."] if report.formats else []
    within = f" in {counted(report.sessions, 'session')}" if report.sessions else ""
    lines = [
        *read,
        f"Added {counted(report.added, 'record')}{within}, updated {report.updated:,}, removed {report.removed:,}.",
    ]
    if report.scopes:
        lines.append(f"Scopes: {', '.join(report.scopes)}.")
    for skip in report.skipped:
        examples = ", ".join([*skip.examples, *(["…"] if skip.count > len(skip.examples) else [])])
        lines.append(f"Skipped {counted(skip.count, skip.what)}: {skip.reason}{f' ({examples})' * bool(skip.examples)}")
    if report.instructions:
        lines.append(
            f"The instructions in {counted(report.instructions, 'message')} can be recalled, but are not in force. "
            "`biomem remember` puts one in force."
        )
    return "\n".join(lines)


def export(
    common: Common,
    destination: Annotated[Path, typer.Argument(metavar="FILE", help="With --markdown, a new folder.")],
    markdown: Annotated[bool, typer.Option("--markdown", help="Notes and summaries as linked pages.")] = False,
    yes: options.Yes = False,
    library: options.Library = None,
) -> None:
    """Write all of a user's memory, or one --scope, to one JSON Lines file."""
    with common.opened(library=library) as memory:
        if not core_of(memory).revision():
            raise InputError(f"{core_of(memory).name!r} has nothing stored. `biomem users` lists those who have.")
        if markdown:
            from biomem.adapters.importers import export_markdown

            pages = export_markdown(memory, destination)
            show(common.as_json, {"files": pages}, f"Wrote {counted(len(pages), 'page')} in {destination}.")
            return
        if destination.expanduser().is_file():
            confirm(f"Replace {destination}?", yes=yes)
        done = memory.admin.export(destination)
    text = f"Wrote {counted(done.records, 'record')} to {destination}."
    show(common.as_json, {"file": destination, **fields_of(done)}, text)
