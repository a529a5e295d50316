"""Maintenance of a whole store, whichever user's memory it is reached through."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from biomem._asynchronous import twin
from biomem._errors import InputError
from biomem._settings import Settings
from biomem.admin._portable import Exported, Restored, export, restore
from biomem.engrams._rows import request_vectors
from biomem.store import _copying, _integrity
from biomem.store._chroma import ChromaIndex
from biomem.store._conversion import reembed
from biomem.store._embedders import Embedder
from biomem.store._engine import Engine
from biomem.store._ledger import Ledger, Space
from biomem.store._schema import FORMAT, to_json
from biomem.store._sqlite import Sqlite
from biomem.store._tables import Row
from biomem.store._view import View
from biomem.write import _edits, _rereading
from biomem.write._analysis import read_into
from biomem.write._commit import analyse_draft, embed
from biomem.write._drafts import Draft

Place = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Check:
    """What a check found. Each of `problems` names its fix, and `notes` need none."""

    where: str
    format: int
    embedder: str | None
    memories: int
    """Users, libraries and private threads that have a record."""
    records: int
    vectors: int
    indexed: int | None
    """The vectors in Chroma, or None if this process couldn't look."""
    problems: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True, kw_only=True)
class Copy:
    """A backup, or a copy on servers. `where` shows no password."""

    where: str
    memories: int
    records: int


@dataclass(frozen=True, kw_only=True)
class Reindex:
    embedder: str | None
    embedded: int
    """The records that were embedded again: none, unless an embedder was given."""
    indexed: int | None
    """The vectors in Chroma, or None if it is switched off or another process is filling it."""


@dataclass(frozen=True, kw_only=True)
class Purge:
    """The size of the store's folder and of its tables in PostgreSQL."""

    bytes_before: int
    bytes_after: int


class Admin:
    """Maintenance. Other threads may go on using the store meanwhile, and so may other processes, except in `rekey`."""

    def __init__(self, view: View) -> None:
        self._view, self._engine = view, view.engine

    def check(self) -> Check:
        """Read the whole ledger for damage, and compare Chroma with it."""
        ledger = self._engine.ledger
        found, index = _integrity.examine(ledger), self._engine.chroma.examine()
        return Check(
            where=ledger.where,
            format=FORMAT,
            embedder=Embedder.recorded(ledger),
            memories=len(found.memories),
            records=found.records,
            vectors=found.vectors,
            indexed=index.vectors,
            problems=(*found.problems, *index.problems),
            notes=tuple(index.notes),
        )

    def backup(self, destination: Place) -> Copy:
        """Write the store as it is at one instant to a new or empty folder, which `Memory(destination)` opens."""
        folder = _path("destination", destination)
        memories, records = _copying.to_folder(self._engine.ledger, folder)
        return Copy(where=str(folder), memories=memories, records=records)

    def copy_to(self, database_url: str, *, chroma_url: str | None = None, chroma_token: str | None = None) -> Copy:
        """Copy the store to a PostgreSQL database that holds none yet, and fill a Chroma server from it."""
        if not database_url:
            raise InputError("database_url is empty. Give one like postgresql://user:password@host/database.")
        if self._engine.ledger.key:
            raise InputError(
                "The store is encrypted, and its copy in PostgreSQL would not be. Turn on the server's own storage "
                "encryption, decrypt the store or a backup with `biomem rekey --decrypt`, and copy that."
            )
        servers = {"database_url": database_url, "chroma_url": chroma_url, "chroma_token": chroma_token}
        settings = Settings(**{**dict(self._engine.settings), **servers, "search": "auto"})
        with (
            closing(Ledger(self._engine.path, settings)) as target,
            closing(ChromaIndex(self._engine.path, target, settings)) as index,
        ):
            if chroma_url:
                index.catch_up()  # A wrong address or token should fail before the copy, not after.
            memories, records = _copying.to_ledger(self._engine.ledger, target)
            if chroma_url:
                index.rebuild()
            return Copy(where=target.where, memories=memories, records=records)

    def reindex(self, embedder: Any = None, *, progress: Callable[[int, int], object] | None = None) -> Reindex:
        """Build Chroma's index anew. With an `embedder`, first embed everything with it, wholly or not at all.

        This `Memory` then uses that embedder, and other processes get a `StoreError` until they open the store with
        it. `progress` is called with the records embedded so far and their total.
        """
        engine, embedded = self._engine, 0
        if embedder is not None:
            new = Embedder(embedder, offline=engine.settings.offline)
            converters = partial(_record_columns, engine, new), partial(_engram_columns, new)
            embedded = reembed(engine, new, converters, progress)
        return Reindex(embedder=Embedder.recorded(engine.ledger), embedded=embedded, indexed=engine.chroma.rebuild())

    def reread(self, *, progress: Callable[[int, int], object] | None = None) -> int:
        """Read again every message and document that an older version read, and return how many. It calls no embedder.

        It can be stopped and run again. `progress` is called with the messages read so far and their total.
        """
        views = [View(self._engine, space, UTC) for space in self._engine.ledger.all_spaces()]
        done, total = 0, sum(map(_rereading.unread_count, views))
        for count in (count for view in views for count in _rereading.batches(view)):
            done += count
            if progress:
                progress(done, total)
        return done

    def purge(self) -> Purge:
        """Erase what has expired. Then rewrite the ledger and Chroma's index, so that no erased byte is left."""
        before = self._engine.ledger.size()
        for space in self._engine.ledger.all_spaces(expired_by=self._view.micros()):
            _edits.erase_expired(View(self._engine, space, UTC))
        self._engine.ledger.compact()
        self._engine.chroma.rebuild()
        return Purge(bytes_before=before, bytes_after=self._engine.ledger.size())

    def rekey(self, key: str | SecretStr | None) -> None:
        """Encrypt the store with this key, in place of any that it has, or decrypt it with None: wholly or not at all.

        This `Memory` goes on with the new key. Earlier backups keep theirs.

        Raises:
            StoreError: another process or `Memory` has the store open. Nothing was changed.
        """
        engine, ledger = self._engine, self._engine.ledger
        secret = Settings(**{**dict(engine.settings), "encryption_key": key}).encryption_key
        with ledger.guarded():
            if isinstance(ledger.database, Sqlite) and secret != ledger.key:
                with engine.chroma.stopped():
                    ledger.database.rekey(secret, engine.chroma.remove)
        engine.settings = engine.settings.model_copy(update={"encryption_key": secret})

    def export(self, path: Place) -> Exported:
        """Write this scope, or else this user with every scope, to a portable file."""
        return export(self._view, _path("path", path))

    def import_(self, path: Place) -> Restored:
        """Read a file that `export` wrote into this memory."""
        return restore(self._view, _path("path", path))

    acheck = twin(check)
    abackup = twin(backup)
    acopy_to = twin(copy_to)
    areindex = twin(reindex)
    areread = twin(reread)
    apurge = twin(purge)
    arekey = twin(rekey)
    aexport = twin(export)
    aimport_ = twin(import_)


@contextmanager
def maintenance(settings: Settings) -> Iterator[Admin]:
    """A store's `Admin` whatever embedder wrote it, for every call but `export` and `import_`."""
    folder = _path("path", settings.path)
    engine = Engine(settings, path=folder, embedder="none", token_counter=None, clock=None, any_embedder=True)
    with closing(engine):
        yield Admin(View(engine, Space("user", "default"), UTC))


def _path(what: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise InputError(f"{what}={value!r} won't work. Give a path.")
    return Path(value).expanduser().absolute()


def _record_columns(engine: Engine, embedder: Embedder, rows: Sequence[Row]) -> list[dict[str, Any]]:
    analyses = [analyse_draft(Draft.of(row), None, engine.count) for row in rows]
    read_into(analyses, engine.encoder(embedder))
    embed(embedder, analyses)
    for row, analysis in zip(rows, analyses, strict=True):
        # The dates were read in the writer's time zone, which isn't known here.
        if periods := json.loads(row.findings or "{}").get("periods"):
            analysis.findings["periods"] = periods
    return [
        {
            "findings": to_json(a.findings),
            **{name: getattr(a, name).tobytes() for name in ("units", "terms", "vectors")},
        }
        for a in analyses
    ]


def _engram_columns(embedder: Embedder, rows: Sequence[Row]) -> list[dict[str, Any]]:
    return [{"vector": vector} for vector in request_vectors(embedder, (row.request for row in rows))]
