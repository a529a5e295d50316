"""The commands that let other programs use a memory."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from biomem._errors import InputError, SettingsError
from biomem.adapters.cli import _options as options
from biomem.adapters.cli._options import core_of, opened
from biomem.adapters.cli._output import say, show, tell

OwnStore = Annotated[Path | None, options.folder_option("The default is the project's store, or ~/.biomem.")]
Scope = Annotated[str | None, typer.Option("--scope", metavar="NAME", help="In place of the Git repository's scope.")]
NoScope = Annotated[bool, typer.Option("--no-scope", help="Keep no repository apart.")]


def scoping(scope: str | None, no_scope: bool) -> Callable[[Path], str | None]:
    """The function from a project's folder to its scope."""
    from biomem.adapters.shared._claude_code import scope_of

    if scope is not None and (no_scope or not scope.strip()):
        raise InputError("Give --scope with a name, or --no-scope, or neither.")
    return (lambda _: scope) if scope or no_scope else scope_of


@contextmanager
def _extra() -> Iterator[None]:
    """An adapter's `ImportError` says what to install."""
    try:
        yield
    except ImportError as error:
        raise SettingsError(str(error)) from error


def mcp(
    libraries: options.Libraries = None,
    scope: Scope = None,
    no_scope: NoScope = False,
    access: Annotated[Literal["full", "read"], typer.Option(help="With read, it has no tool that writes.")] = "full",
    allow_forget: Annotated[bool, typer.Option("--allow-forget", help="Offer the tool that erases.")] = False,
    path: OwnStore = None,
    user: options.User = None,
) -> None:
    """Serve a memory to an MCP client, over stdio."""
    with _extra():
        from biomem.adapters.agents._mcp import create_server
    from biomem.adapters.shared._stores import find_store, project_folder

    path = path and path.expanduser().absolute()
    place = find_store(path, project := project_folder())
    path, scope = path if place.chosen else None, scoping(scope, no_scope)(project)
    with chdir(place.folder), opened(path, user, create=True, default=place.store, libraries=libraries) as memory:
        view = memory.for_user(core_of(memory).name, scope=scope, libraries=libraries or (), access=access)
        create_server(view, allow_forget=allow_forget).run()


def hook(
    budget: options.Budget = None,
    scope: Scope = None,
    no_scope: NoScope = False,
    path: OwnStore = None,
    user: options.User = None,
) -> None:
    """Be Claude Code's UserPromptSubmit and Stop hook. `biomem init` sets it up."""
    from biomem.adapters.agents._hook import respond

    event = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if context := respond(event, path=path, user=user, budget=budget, scope=scoping(scope, no_scope)):
        sys.stdout.buffer.write(f"{context}\n".encode(errors="replace"))  # As bytes, so that Windows adds no CR.
        sys.stdout.flush()


def init(
    merge: Annotated[bool, typer.Option("--merge", help="Add them to Claude Code's settings file.")] = False,
    everywhere: Annotated[bool, typer.Option("--global", help="For every project, not only this folder.")] = False,
    scope: Scope = None,
    no_scope: NoScope = False,
    path: OwnStore = None,
    user: options.User = None,
    as_json: options.Json = False,
) -> None:
    """Print Claude Code's settings for the hook, or merge them in."""
    from biomem.adapters.agents import _hook_settings
    from biomem.adapters.shared._stores import find_store

    path = path and path.expanduser().absolute()
    chosen = [*(["--path", str(path)] if path else []), *(["--user", user] if user else [])]
    chosen += ["--scope", scope] if scope else ["--no-scope"] * no_scope
    within = f", in the scope {name}" if (name := scoping(scope, no_scope)(Path.cwd())) else ""
    settings, file = _hook_settings.hook_settings(chosen), _hook_settings.settings_file(everywhere=everywhere)
    if merge:
        changed = _hook_settings.merge(file, settings)
        text = f"Added the hooks to {file}." if changed else f"{file} already has the hooks."
        show(as_json, {"file": file, "changed": changed}, text)
    else:
        say(json.dumps(settings, indent=2))
        tell(f"Add this to {file}, or run this command again with --merge.")
    tell(f"Here, the hook will store each prompt and reply in {find_store(path, Path.cwd()).store}{within}.")
    tell(f"For the tools too, run: claude mcp add biomem -- {_hook_settings.command('mcp', *chosen)}")


def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8765,
    path: options.Store = None,
    user: options.User = None,
) -> None:
    """Serve the HTTP API and the inspector page."""
    with _extra():
        from biomem.adapters import http

    with opened(path, user, create=True) as memory:
        http.serve(memory, host=host, port=port)
