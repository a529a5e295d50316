"""The `biomem` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence

import typer

from biomem._errors import BiomemError
from biomem.adapters.cli import _agents, _asking, _editing, _inspecting, _maintenance, _transfer
from biomem.adapters.cli._options import for_typer
from biomem.adapters.cli._output import complain, say

__all__ = ["main"]

_COMMANDS: tuple[Callable[..., None], ...] = (
    _asking.demo,
    _transfer.import_,
    _asking.ask,
    _asking.search,
    _asking.get,
    _editing.remember,
    _editing.note,
    _editing.edit,
    _editing.hide,
    _editing.unhide,
    _editing.forget,
    _inspecting.status,
    _inspecting.sessions,
    _inspecting.facts,
    _inspecting.instructions,
    _inspecting.profile,
    _inspecting.records,
    _inspecting.scopes,
    _inspecting.users,
    _editing.crystallize,
    _editing.consolidate,
    _transfer.export,
    _maintenance.check,
    _maintenance.backup,
    _maintenance.reindex,
    _maintenance.reread,
    _maintenance.purge,
    _maintenance.rekey,
    _maintenance.copy_to,
    _maintenance.config,
    _agents.mcp,
    _agents.hook,
    _agents.init,
    _agents.serve,
)
_INTERRUPTED = 130


def _biomem() -> None:
    """Memory for LangChain and LlamaIndex: the right memories inside a token budget.

    Start with `biomem import PATH`, and then `biomem ask QUESTION`.
    """


def _app(arguments: list[str]) -> typer.Typer:
    # Typer's own tracebacks can show local variables, which here hold what users said.
    app = typer.Typer(
        callback=_biomem,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    named = {command.__name__.strip("_").replace("_", "-"): command for command in _COMMANDS}
    # Building a command takes time, so the others are left out.
    for name in [name for name in arguments[:1] if name in named] or named:
        app.command(name, context_settings={"allow_extra_args": name == "rekey"})(for_typer(named[name]))
    return app


def _run(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        from importlib.metadata import version

        say(f"biomem {version('biomem')}")
        return 0
    return _app(arguments)(arguments or ["--help"], prog_name="biomem", standalone_mode=False) or 0


def _command_first(arguments: list[str]) -> list[str]:
    """`--path`, `--user` and `--scope` may come before the command too, as in a shell alias."""
    at = 0
    while at < len(arguments) and arguments[at].partition("=")[0] in ("--path", "--user", "--scope"):
        at += 1 if "=" in arguments[at] else 2
    return [*arguments[at : at + 1], *arguments[:at], *arguments[at + 1 :]]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An error is one line on stderr.

    The status is never 2, not even for a wrong option, because Claude Code drops a prompt whose hook exits with 2.
    """
    given = _command_first(list(sys.argv[1:] if arguments is None else arguments))
    if arguments is not None or given[:1] != ["hook"]:
        return _reported(given)
    # A person waits for this process at every prompt, and collecting garbage and unloading modules take much of
    # its time. The hook has closed its store and flushed its output by the time it returns.
    gc.disable()
    status = _reported(given)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _reported(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # On Windows a pipe or a file would get the system's code page, which lacks most scripts.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        try:
            return _run(arguments)
        except BiomemError as error:
            complain(str(error))
        except typer.TyperException as error:
            command = getattr(getattr(error, "ctx", None), "command_path", "biomem")
            complain(f"{error.format_message().rstrip('.')}. See `{command} --help`.".replace("?.", "?"))
        except OSError as error:
            complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except (typer.Abort, KeyboardInterrupt):
            return _INTERRUPTED
    return 1
