"""Results go to stdout. Progress, questions and errors go to stderr."""

from __future__ import annotations

import dataclasses
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from biomem._errors import InputError

# Stored text comes from anywhere, and a terminal would obey these.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str) -> None:
    print(_CONTROL.sub("\ufffd", text.replace("\r\n", "\n")) if sys.stdout.isatty() else text, flush=True)


def tell(text: str) -> None:
    print(_CONTROL.sub("\ufffd", text), file=sys.stderr)


def complain(message: str) -> None:
    tell("biomem: " + " ".join(message.splitlines()))


def show(as_json: bool, data: object, text: str, *, otherwise: str = "") -> None:
    """Print a result. Where there is no text, stdout stays empty and stderr says `otherwise`."""
    if as_json:
        say(json.dumps(data, indent=2, default=_plain))
    elif text:
        say(text)
    elif otherwise:
        tell(otherwise)


def fields_of(result: Any) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in dataclasses.fields(result) if field.name[0] != "_"}


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return fields_of(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Aligned columns, with a row on each line so that grep and cut work. Without rows it is empty."""
    from rich.cells import cell_len

    cells = [[" ".join(str("" if cell is None else cell).split()) for cell in row] for row in rows]
    lines = [header, *cells] if header and cells else cells
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in lines)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def day(at: datetime | None) -> str:
    return at.date().isoformat() if at else "-"


def opening(text: str, chars: int = 80) -> str:
    line = " ".join(text[: 4 * chars].split())
    return line if len(line) <= chars else f"{line[: chars - 1]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        tell("")
    if answer.strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was changed." + ("" if answer else " Give --yes to go ahead without being asked."))


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """A bar, on a terminal only. Call what it gives with the work done and the total."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
