"""The `biomem` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import io
import sys

import typer

from biomem.prompt._errors import BiomemError

__all__ = ["main"]

# Typer's own tracebacks can show local variables, which here hold what users said.
_app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@_app.callback()
def _biomem() -> None:
    """Memory for LangChain and LlamaIndex: the right memories inside a token budget."""


@_app.command("demo")
def _demo() -> None:
    """Ask questions of a months-long fictional conversation. Needs no key and no server."""
    from rich.console import Console

    from biomem.adapters._demo import run

    run(Console())


def main() -> None:
    """Run the command line. An error of biomem's own is one line on stderr, and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Stored text may hold characters that a legacy code page lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        _app(prog_name="biomem")
    except BiomemError as error:
        print("biomem:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(1)
