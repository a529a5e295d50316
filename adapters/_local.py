"""Find a person's own store, for the programs that another agent starts in a folder of its choosing."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from biomem._environment import read_dotenv
from biomem._settings import Settings
from biomem.store._sqlite import FILE

FOLDER = ".biomem"


class Place(NamedTuple):
    """A store, and the folder whose `.env` goes with it."""

    folder: Path
    store: Path


def is_store(folder: Path) -> bool:
    return (folder / FILE).is_file()


def settings_for(store: Path | None, *, chosen: bool) -> Settings:
    """A folder that was `chosen` with --path is the whole store, whichever servers the environment names."""
    settings = Settings()
    servers = dict.fromkeys(("database_url", "chroma_url")) if chosen else {}
    return settings.model_copy(update={"path": (store or settings.path).expanduser().absolute(), **servers})


def find_store(path: Path | None, start: Path) -> Place:
    """`path`, or else `BIOMEM_PATH`, or else the project's store if it has one, or else the user's.

    A project with no store has no say, since its `.env` may name the database of the app that is being written there.
    """
    if given := path or os.environ.get("BIOMEM_PATH", "").strip():
        store = (start / Path(given).expanduser()).resolve()
        return Place(store.parent if store.parent.is_dir() else start, store)
    folders = [start, *start.parents]
    top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    places = (_place_in(folder) for folder in folders[: top + 1])
    return next((place for place in places if is_store(place.store)), None) or _place_in(Path.home())


def _place_in(folder: Path) -> Place:
    variables = {name.upper(): value for name, value in read_dotenv(folder / ".env").items()}
    return Place(folder, folder / Path((variables.get("BIOMEM_PATH") or "").strip() or FOLDER).expanduser())


def project_folder(reported: str | None = None) -> Path:
    """Claude Code names its project in a variable, since its working folder moves."""
    named = (Path(name) for name in (os.environ.get("CLAUDE_PROJECT_DIR"), reported) if name)
    return next((folder for folder in named if folder.is_dir()), Path.cwd()).absolute()
