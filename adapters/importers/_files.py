"""The files of a folder or a zip archive. An archive is read in memory, and never unpacked."""

from __future__ import annotations

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from biomem._errors import InputError, LimitError
from biomem.admin.imports._report import Tally
from biomem.text._decoding import decoded

MAX_MEMBERS, MAX_DEPTH = 200_000, 4
_GENERATED = ("node_modules", "__pycache__", "__MACOSX", "site-packages", "tool-results")  # The last is Claude Code's.
_HIDDEN, _IGNORED, _LINK = "hidden or generated", "in .gitignore", "a link or a special file"


@dataclass(frozen=True, kw_only=True)
class File:
    """`name` is for messages, and `source` is the absolute path that records keep."""

    name: str
    source: str
    size: int
    modified: datetime | None
    read: Callable[[], bytes]
    within: Unpacking | None = None
    depth: int = 0
    """How many archives it is inside."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.source).suffix.lower().removeprefix(".")


class Allowance:
    """How much may still be read: of one file on disk, or of a whole archive."""

    def __init__(self, megabytes: int) -> None:
        self._megabytes, self.left = megabytes, megabytes * 2**20

    def take(self, size: int, name: str) -> None:
        if size > self.left:
            raise LimitError(f"{name} is over the limit of {self._megabytes:,} MB. Raise it with --max-megabytes.")
        self.left -= size


@dataclass
class Unpacking:
    """The limits that an archive shares with the archives inside it.

    Those are counted apart from the files in them, so that a zip of pictures leaves room for the conversations.
    """

    files: Allowance
    archives: Allowance
    members: int = 0


def on_disk(path: Path, name: str, megabytes: int) -> File:
    def read() -> bytes:
        allowance = Allowance(megabytes)
        try:
            allowance.take(status.st_size, name)
            return path.read_bytes()
        except OSError as error:
            raise InputError(f"Can't read {name}: {error.strerror}.") from error

    status = path.stat()
    modified = datetime.fromtimestamp(status.st_mtime, UTC)
    return File(name=name, source=path.as_posix(), size=status.st_size, modified=modified, read=read)


def in_folder(root: Path, megabytes: int, tally: Tally) -> Iterator[File]:
    """In order of name. Links are not followed, so nothing outside the folder is read."""
    waiting: list[tuple[Path, list[tuple[Path, GitIgnoreSpec]]]] = [(root, [])]
    while waiting:
        folder, ignores = waiting.pop()
        inner = []
        try:
            ignores = [*ignores, *_ignores(folder)]
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
                name = path.relative_to(root).as_posix()
                if reason := _passed_over(entry, ignores):
                    tally.skip("folder" if is_folder else "file", reason, name=name)
                elif is_folder:
                    inner.append((path, ignores))
                else:
                    yield on_disk(path, name, megabytes)
        except OSError as error:
            tally.errors.append(f"Can't read {error.filename}: {error.strerror}.")
        waiting += reversed(inner)


def _ignores(folder: Path) -> Iterator[tuple[Path, GitIgnoreSpec]]:
    if (path := folder / ".gitignore").is_file():
        try:
            yield folder, GitIgnoreSpec.from_lines(decoded(path.read_bytes(), str(path)).split("\n"))
        except ValueError as error:
            raise InputError(f"{path} has a bad pattern ({error}). Correct it.") from error


def _passed_over(entry: os.DirEntry[str], ignores: list[tuple[Path, GitIgnoreSpec]]) -> str | None:
    path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
    if not is_folder and not entry.is_file(follow_symlinks=False):
        return _LINK
    if _is_hidden(entry.name) or (is_folder and (path / "pyvenv.cfg").exists()):
        return _HIDDEN
    for folder, spec in reversed(ignores):  # The nearest file that has a say decides.
        if (ignored := spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include) is not None:
            return _IGNORED if ignored else None
    return None


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _GENERATED  # Word keeps a ~$ file beside one that is open.


@contextmanager
def in_archive(file: File, megabytes: int, local: tzinfo, tally: Tally) -> Iterator[list[File]]:
    """Only what is read counts against the limit, so an export's pictures cost nothing."""
    if file.depth >= MAX_DEPTH:
        raise LimitError(f"{file.name} is inside {MAX_DEPTH} other archives, which is the limit. Unpack it first.")
    try:
        archive = zipfile.ZipFile(io.BytesIO(file.read()) if file.within else file.source)
    except OSError as error:
        raise InputError(f"Can't read {file.name}: {error.strerror}.") from error
    except (InputError, LimitError):
        raise
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{file.name} is a damaged or unfinished zip archive ({error}). Download it again.") from error
    with archive:
        limits = file.within or Unpacking(Allowance(megabytes), Allowance(megabytes))
        limits.members += len(archive.infolist())
        if limits.members > MAX_MEMBERS:
            raise LimitError(f"{file.name} takes the archive over its limit of {MAX_MEMBERS:,} files. Unpack it first.")
        yield list(_members(archive, file, limits, local, tally))


def _members(archive: zipfile.ZipFile, outer: File, limits: Unpacking, local: tzinfo, tally: Tally) -> Iterator[File]:
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        parts = PurePosixPath(member.filename.replace("\\", "/").lstrip("/")).parts
        if member.is_dir() or not parts:
            continue
        name = "/".join((outer.name, *parts))
        if any(map(_is_hidden, parts)):
            tally.skip("file", _HIDDEN, name=name)
            continue
        try:
            modified = datetime(*member.date_time, tzinfo=local)
        except ValueError:
            modified = None  # Some tools write zeros.
        allowance = limits.archives if name.lower().endswith(".zip") else limits.files
        yield File(
            name=name,
            source="/".join((outer.source, *parts)),
            size=member.file_size,
            modified=modified,
            read=partial(_unpacked, archive, member, name, allowance),
            within=limits,
            depth=outer.depth + 1,
        )


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, allowance: Allowance) -> bytes:
    # Python bounds the output of these two methods only.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
        raise InputError(f"{name} is encrypted, or packed in an unusual way. Unpack the archive first.")
    allowance.take(member.file_size, f"{name}, with what was unpacked before it,")
    try:
        with archive.open(member) as stream:
            return stream.read(member.file_size + 1)  # A false size then fails the checksum.
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"{name} is damaged ({error}). Download the archive again.") from error
