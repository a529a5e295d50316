"""Find a person's own store, for the programs that another agent starts in a folder of its choosing."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from biomem._errors import StoreError
from biomem._settings import Settings, read_dotenv
from biomem.store import _onnx
from biomem.store._sqlite import FILE, is_encrypted

FOLDER = ".biomem"
NO_SERVERS = {"database_url": None, "chroma_url": None}


class Place(NamedTuple):
    """A store, and the folder whose `.env` goes with it."""

    folder: Path
    store: Path
    chosen: bool = False
    """--path named a store in a folder, rather than the `.env` of one in a database."""


def is_store(folder: Path) -> bool:
    return (folder / FILE).is_file()


def settings_for(store: Path | None, *, chosen: bool) -> Settings:
    """A folder that was `chosen` with --path is the whole store, whichever servers the environment names."""
    settings = Settings(**NO_SERVERS) if chosen and store and is_store(store.expanduser()) else Settings()
    folder = (store or settings.path).expanduser().absolute()
    if chosen and settings.database_url and not is_store(folder):  # A new store would hide the one that was meant.
        raise StoreError(
            f"There is no store in {folder}, and BIOMEM_DATABASE_URL names a database. "
            "Leave out --path to use the database, or unset the variable to start a store in that folder."
        )
    return settings.model_copy(update={"path": folder, **(NO_SERVERS if chosen else {})})


def as_it_is(settings: Settings) -> Settings:
    """Without the key if the store isn't encrypted yet, for the command that encrypts it."""
    keyed = settings.encryption_key and is_encrypted(settings.path, settings.database_timeout)
    return settings if keyed else settings.model_copy(update={"encryption_key": None})


def find_store(path: Path | None, start: Path) -> Place:
    """`path`, or else `BIOMEM_PATH`, or else the project's store if it has one, or else the user's.

    A project with no store has no say, since its `.env` may name the database of the app that is being written there.
    """
    if given := path or os.environ.get("BIOMEM_PATH", "").strip():
        store = (start / Path(given).expanduser()).resolve()
        served = not is_store(store) and _variables(store.parent).get("BIOMEM_DATABASE_URL")
        return Place(store.parent if store.parent.is_dir() else start, store, chosen=bool(path and not served))
    folders = [start, *start.parents]
    top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    places = (_place_in(folder) for folder in folders[: top + 1])
    return next((place for place in places if is_store(place.store)), None) or _place_in(Path.home())


def _variables(folder: Path) -> dict[str, str]:
    return {name.upper(): (value or "").strip() for name, value in read_dotenv(folder / ".env").items()}


def _place_in(folder: Path) -> Place:
    return Place(folder, folder / Path(_variables(folder).get("BIOMEM_PATH") or FOLDER).expanduser())


def project_folder(reported: str | None = None) -> Path:
    """Claude Code names its project in a variable, since its working folder moves."""
    named = (Path(name) for name in (os.environ.get("CLAUDE_PROJECT_DIR"), reported) if name)
    return next((folder for folder in named if folder.is_dir()), Path.cwd()).absolute()


def load_model(settings: Settings) -> None:
    """Load the embedder's model ahead of opening the store."""
    if settings.embedder.lower() != "none":
        _onnx.load(settings.embedder, offline=settings.offline)
