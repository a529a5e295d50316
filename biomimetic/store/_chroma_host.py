"""The program that runs embedded Chroma, as a child of the process that holds it.

Chroma keeps Python's interpreter lock while it writes, hangs after a fork, and can crash on a damaged file. Here none
of that reaches the application. This file runs as a script, and ends when its input does.
"""

from __future__ import annotations

import faulthandler
import json
import os
import pickle
import shutil
import signal
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

FOLDER, LOCK, SEAL = "chroma", "chroma.lock", "chroma.seal"
CLOSING_SECONDS = 60
_OWN_DATABASE = "chroma.sqlite3"


def send(stream: IO[bytes], message: object) -> None:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    data = memoryview(len(body).to_bytes(8) + body)
    while data:
        data = data[stream.write(data) :]


def receive(stream: IO[bytes]) -> Any:
    """Only a parent and its own child share these pipes, so pickle is safe."""
    return pickle.loads(_read(stream, int.from_bytes(_read(stream, 8))))


def _read(stream: IO[bytes], size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (part := stream.read(min(size - len(data), 2**20))):
            raise EOFError
        data += part
    return data


def read_seal(store: Path) -> dict[str, Any]:
    """The index's `label` and the checksums of its `files`, as of its last rest. Empty if there is no whole seal."""
    with suppress(OSError, ValueError):
        if isinstance(seal := json.loads((store / SEAL).read_bytes()), dict):
            return seal
    return {}


class Host:
    def __init__(self, store: Path) -> None:
        self._store, self._folder = store, store / FOLDER
        self._lock = FileLock(store / LOCK)
        self._client: Any = None
        self._label = ""
        self._handles: dict[str, Any] = {}
        self._checksums: dict[Path, tuple[tuple[int, int], int]] = {}

    def open(self, label: str) -> str:
        """Says "busy", "ready", or "damaged" if the files weren't as they were left, and so were removed."""
        try:
            self._lock.acquire(timeout=0.2)  # Others take it for a moment, to see whether it is free.
        except Timeout:
            return "busy"
        seal, self._label = read_seal(self._store), label
        damaged = seal.get("label") == label and seal.get("files") != self._files()
        if (damaged or seal.get("label") != label) and self._folder.exists():
            shutil.rmtree(self._folder)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        os.chdir(self._folder)  # Chroma reads the working folder's .env.
        from chromadb import PersistentClient
        from chromadb.config import Settings

        self._client = PersistentClient(self._folder, Settings(anonymized_telemetry=False))
        self.rest()
        return "damaged" if damaged else "ready"

    def _files(self) -> dict[str, int]:
        """Chroma doesn't check its vector files, and answers wrongly from damaged ones. SQLite checks its own."""
        found = {_OWN_DATABASE: int((self._folder / _OWN_DATABASE).is_file())}
        for path in self._folder.glob("*/*"):
            status = path.stat()
            stamp = status.st_size, status.st_mtime_ns
            if path not in self._checksums or self._checksums[path][0] != stamp:
                checksum = 0
                with path.open("rb") as file:
                    while block := file.read(2**20):
                        checksum = zlib.crc32(block, checksum)
                self._checksums[path] = stamp, checksum
            found[path.relative_to(self._folder).as_posix()] = self._checksums[path][1]
        return found

    def rest(self) -> None:
        draft = self._store / f"{SEAL}.new"
        draft.write_text(json.dumps({"label": self._label, "files": self._files()}), encoding="ascii")
        draft.replace(self._store / SEAL)

    def listing(self) -> dict[str, dict[str, int]]:
        self._handles = {collection.name: collection for collection in self._client.list_collections()}
        return {name: dict(collection.metadata or {}) for name, collection in self._handles.items()}

    def create(self, name: str, labels: dict[str, int]) -> None:
        self._handles[name] = self._client.create_collection(
            name, metadata=labels, embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
        )

    def drop(self, name: str) -> None:
        self._client.delete_collection(name)

    def put(self, name: str, replaced: list[int], ids: list[str], owners: list[int], vectors: Any) -> None:
        if replaced:
            self._handles[name].delete(where={"seq": {"$in": replaced}})
        if ids:
            self._handles[name].upsert(ids, vectors, [{"seq": seq} for seq in owners])

    def label(self, name: str, labels: dict[str, int]) -> None:
        self._handles[name].modify(metadata=labels)

    def count(self, name: str) -> Any:
        return self._handles[name].count()

    def ids(self, name: str, offset: int, limit: int) -> Any:
        return self._handles[name].get(offset=offset, limit=limit, include=[])["ids"]

    def nearest(self, name: str, vector: Any, count: int) -> Any:
        return self._handles[name].query([vector], n_results=count, include=[])["ids"][0]

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self.rest()


def main(store: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(0, "rb", buffering=0), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    host = Host(store)
    with suppress(EOFError, BrokenPipeError):
        while request := receive(requests):
            method, arguments, seconds = request
            # This timer needs no interpreter lock, so it ends a hung Chroma too.
            faulthandler.dump_traceback_later(seconds, exit=True)
            try:
                result = getattr(host, method)(*arguments)
            except BaseException as error:  # A Rust panic is no Exception.
                send(replies, (f"{type(error).__name__}: {error}", None))
                raise
            faulthandler.cancel_dump_traceback_later()
            send(replies, (None, result))
    faulthandler.dump_traceback_later(CLOSING_SECONDS, exit=True)
    host.close()
    os._exit(0)  # Unloading Chroma's modules would only keep the parent waiting.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
