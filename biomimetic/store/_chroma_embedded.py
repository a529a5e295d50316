"""Embedded Chroma, reached through the child process that runs it. One such child at a time has a folder open."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from biomem.store import _chroma_host, _forks
from biomem.store._arrays import Array
from biomem.store._chroma_host import CLOSING_SECONDS, LOCK, SEAL, receive, send
from biomem.store._collections import BusyError, ChromaError, Labels, log

# Opening and writing wait for the disk, and nobody's recall waits for them.
WORK_SECONDS = 120.0


def _interpreter() -> str:
    """Under uWSGI or mod_wsgi, `sys.executable` is the web server."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    return str(Path(sys.prefix, "bin", "python3"))


class EmbeddedChroma:
    """Raises `BusyError` if another process holds the folder. An index with another `label` is removed."""

    def __init__(self, store: Path, label: str, timeout: float) -> None:
        self._store, self._timeout = store, timeout
        self._lock = threading.Lock()
        environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("CHROMA_")}
        environment["ORT_DISABLE_TELEMETRY"] = "1"
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path if entry)
        try:
            store.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _forks.postponed():
                with FileLock(store / LOCK, timeout=0):
                    pass
                self._process = subprocess.Popen(
                    [_interpreter(), "-P", _chroma_host.__file__, str(store)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=environment,
                    start_new_session=True,  # Ctrl-C is for the application, which then closes this in order.
                )
                _forks.watch(self)
        except Timeout:
            raise BusyError from None
        except OSError as error:
            raise ChromaError(f"it can't be started: {error}") from error
        try:
            outcome = self._call("open", label)
        except BaseException as error:
            self.close(failed=isinstance(error, ChromaError))
            raise
        if outcome == "busy":
            self.close()
            raise BusyError
        if outcome == "damaged":
            log.warning("Chroma's index in %s is lost or damaged. It is being rebuilt, and nothing is lost.", store)

    def _call(self, method: str, *arguments: Any, wait: bool = True) -> Any:
        if not self._lock.acquire(blocking=wait):
            raise BusyError
        requests, replies = self._process.stdin, self._process.stdout
        seconds = max(self._timeout, WORK_SECONDS) if wait else self._timeout
        try:
            if requests is None or replies is None or requests.closed:
                raise BusyError
            try:
                send(requests, (method, arguments, seconds))
                failure, result = receive(replies)
            except (OSError, EOFError) as error:
                raise ChromaError(f"its process ended, or took more than {seconds:g} s") from error
            except BaseException:
                self._hang_up()  # After Ctrl-C, the next reply would be to this request.
                raise
        finally:
            self._lock.release()
        if failure:
            raise ChromaError(failure)
        return result

    def listing(self) -> dict[str, Labels]:
        if self._process.stdin and self._process.stdin.closed:
            raise ChromaError("a call to it was interrupted")
        return dict(self._call("listing"))

    def create(self, name: str, labels: Labels) -> None:
        self._call("create", name, labels)

    def drop(self, name: str) -> None:
        self._call("drop", name)

    def put(self, name: str, replaced: list[int], ids: list[str], owners: list[int], vectors: Array) -> None:
        self._call("put", name, replaced, ids, owners, vectors)

    def label(self, name: str, labels: Labels) -> None:
        self._call("label", name, labels)

    def count(self, name: str) -> int:
        return int(self._call("count", name))

    def ids(self, name: str, offset: int, limit: int) -> list[str]:
        return list(self._call("ids", name, offset, limit))

    def nearest(self, name: str, vector: Array, count: int, *, wait: bool) -> list[str]:
        return list(self._call("nearest", name, vector, count, wait=wait))

    def rest(self) -> None:
        self._call("rest")

    def _hang_up(self) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe:
                pipe.close()

    def close(self, *, failed: bool = False) -> None:
        """An index that has failed loses its seal, so whoever opens it next builds it anew."""
        if failed:
            self._process.kill()
        with self._lock:
            if self._process.stdin and not self._process.stdin.closed:
                with suppress(OSError):  # It has ended already.
                    send(self._process.stdin, None)
            self._hang_up()
        try:
            self._process.wait(CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if failed:
            with suppress(OSError):  # A folder that can't be written keeps failing, with a warning.
                (self._store / SEAL).unlink()

    def after_fork(self) -> None:
        """The child's copies of the pipes would keep Chroma's process alive after its parent's death."""
        self._lock = threading.Lock()
        self._hang_up()
        self._process.returncode = 0
