"""The options that commands share, and the opening of the store that they name."""

from __future__ import annotations

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biomem._errors import InputError, StoreError
from biomem.adapters.cli._output import tell

if TYPE_CHECKING:
    from biomem import Memory, Settings
    from biomem.adapters.shared._core import Core

_SIGNS = {"=": "$in", "!=": "$nin", ">=": "$gte", "<=": "$lte", ">": "$gt", "<": "$lt"}
_CONDITION = re.compile(r"(.+?) ?(!=|>=|<=|=|>|<)(.*)", re.DOTALL)
_TEXT_FIELDS = ("id", "session", "role", "name", "type", "source", "title", "tags")
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}


def _given(value: str) -> str:
    """An unset shell variable must not select the default."""
    if not value.strip():
        raise typer.BadParameter("it is empty")
    return value


def folder_option(about: str) -> Any:
    return typer.Option("--path", metavar="FOLDER", help=about, parser=lambda value: Path(_given(value)))


Store = Annotated[Path | None, folder_option("The store. The default is BIOMEM_PATH, or .biomem.")]
User = Annotated[
    str | None, typer.Option("--user", metavar="NAME", help="Whose memory. The default is 'default'.", parser=_given)
]
Scope = Annotated[
    str,
    typer.Option(
        "--scope", metavar="NAME", help="A project or agent. '*' reads all, and writes outside any.", parser=_given
    ),
]
Expires = Annotated[
    str | None, typer.Option(metavar="WHEN", help="A date, a time from now such as 30d or 12h, or never.")
]
AnyUser = Annotated[str | None, typer.Option("--user", metavar="NAME", help="Has no effect on this command.")]
Library = Annotated[str | None, typer.Option("--library", metavar="NAME", help="A library, in place of a user.")]
Libraries = Annotated[list[str] | None, typer.Option("--library", metavar="NAME", help="Also read this library.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="From `biomem search`.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]
Budget = Annotated[
    int | None, typer.Option(min=1, metavar="TOKENS", help="The most tokens. The default is BIOMEM_CONTEXT_BUDGET.")
]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="A label. Repeat it for more.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD=VALUE", help="Such as role=user, tags!=work, 'age>=10', or a JSON filter. Repeat it for more."
    ),
]
TimeRange = Annotated[str | None, typer.Option(metavar="WORDS", help="Such as 'last week' or 'March 2024'.")]


@dataclass(frozen=True, kw_only=True)
class Common:
    """The last options of each command that works on one memory. It takes them together, as its first parameter."""

    path: Store = None
    user: User = None
    scope: Scope = "*"
    as_json: Json = False

    def opened(
        self, *, create: bool = False, library: str | None = None, libraries: list[str] | None = None
    ) -> AbstractContextManager[Memory]:
        return opened(self.path, self.user, self.scope, create=create, library=library, libraries=libraries)


def for_typer(command: Callable[..., None]) -> Callable[..., None]:
    """The command with a parameter for each field of its `Common`, since Typer has no groups of options."""
    first, *own = inspect.signature(command).parameters.values()
    if first.annotation is not Common:
        return command
    shared = inspect.signature(Common, eval_str=True).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        common = Common(**{name: given.pop(name) for name in shared})
        command(common, **given)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return run


def core_of(memory: Memory) -> Core:
    from biomem.adapters.shared._core import Core

    return Core(memory)


def located(path: Path | None, *, create: bool = False, default: Path | None = None) -> Settings:
    """The settings of the store to open. Only a command that adds something may make a store, and it says so."""
    from biomem.adapters.shared._stores import FOLDER, is_store, settings_for

    settings = settings_for(path or default, chosen=path is not None)
    if settings.database_url or is_store(folder := settings.path):
        return settings
    if not create:
        above = (parent / FOLDER for parent in (folder, *folder.parents, Path.home()))
        other = next((store for store in above if is_store(store)), None)
        advice = f"There is one in {other}; give it with --path." if other else "Give --path, or `biomem import PATH`."
        raise StoreError(f"There is no store in {folder}. {advice}")
    if not folder.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    tell(f"Starting a new store in {folder}.")
    return settings


@contextmanager
def opened(
    path: Path | None,
    user: str | None,
    scope: str | None = None,
    *,
    create: bool = False,
    default: Path | None = None,
    library: str | None = None,
    libraries: list[str] | None = None,
) -> Iterator[Memory]:
    from biomem import Memory

    if library is not None and (user is not None or scope not in (None, "*")):
        raise InputError("A library belongs to no user or scope. Give --user or --library, not both.")
    with Memory(settings=located(path, create=create, default=default)) as store:
        memory = store if user is None else store.for_user(user)
        known = core_of(memory).names("library") if libraries else []
        if unknown := [name for name in libraries or () if name not in known]:
            raise InputError(f"There is no library named {unknown[0]!r}. `biomem users` lists them.")
        if library is not None:
            yield memory.library(library)
        elif libraries or scope:
            yield memory.for_user(core_of(memory).name, scope=scope, libraries=libraries or ())
        else:
            yield memory


def conditions(where: list[str] | None) -> dict[str, Any]:
    """A field that is given twice with = may have either value. `3` matches both the number and the text."""
    fields: dict[str, Any] = {}
    for condition in where or ():
        if condition.lstrip().startswith("{"):
            try:
                fields.setdefault("$and", []).append(json.loads(condition))
            except (ValueError, RecursionError) as error:
                raise InputError(f"--where {condition:.80} is not JSON ({error}).") from error
            continue
        if not (parts := _CONDITION.fullmatch(condition)):
            raise InputError(f"--where {condition} won't work. Write FIELD=VALUE, as in role=user or 'age>=10'.")
        field, sign, *values = parts.groups()
        if field not in _TEXT_FIELDS:
            with suppress(ValueError, RecursionError):  # Most values are only text.
                values += [parsed] if isinstance(parsed := json.loads(values[0]), int | float) else []
        own = fields.setdefault(field, {})
        own[_SIGNS[sign]] = [*own.get(_SIGNS[sign], ()), *values] if sign in ("=", "!=") else values[-1]
    return fields


def expiry(given: str | None) -> timedelta | str | None:
    lifetime = re.fullmatch(r"(\d{1,6}) ?(h|hours?|d|days?|w|weeks?)", given or "")
    return timedelta(hours=int(lifetime[1]) * _HOURS[lifetime[2][0]]) if lifetime else given


def text_of(words: list[str]) -> str:
    """The words of an argument that needs no quotes, or for `-`, standard input."""
    from biomem.text._decoding import decoded

    return decoded(sys.stdin.buffer.read(), "Standard input").strip() if words == ["-"] else " ".join(words)


def session_named(memory: Memory, given: str) -> str:
    """Imported sessions have long names, so a title or the start of a name will do."""
    listed = core_of(memory).session_list()
    found = (
        [s.name for s in listed if s.name == given]
        or [s.name for s in listed if s.title and s.title.casefold() == given.casefold()]
        or [s.name for s in listed if given and s.name.startswith(given)]
    )
    if len(found) != 1:
        fault = f"{len(found)} sessions match" if found else "No session matches"
        raise InputError(f"{fault} {given!r}. `biomem sessions` lists their names.")
    return found[0]
