"""Import a file, a folder or an archive: decide what each file is, and pass it on."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime
from itertools import chain
from pathlib import Path

from biomem import _checks, _portable
from biomem._decoding import NotTextError, decoded, json_values
from biomem._drafts import Draft
from biomem._memory import Memory
from biomem.adapters.importers import _documents, _files, _formats
from biomem.adapters.importers._chats import located
from biomem.adapters.importers._definitions import LANGUAGES
from biomem.adapters.importers._files import File
from biomem.adapters.importers._histories import Histories, batched
from biomem.adapters.importers._report import EMPTY, FORGOTTEN, PRESENT, ImportReport, Tally
from biomem.prompt._errors import InputError, LimitError

MAX_MEGABYTES = 1024
_JSON = ("json", "jsonl", "ndjson")
_MINIFIED_CHARS = 500  # to a line
_KNOWN = (
    "biomem reads ChatGPT, Claude and Claude Code exports, lists of messages, notes, source files and its own exports"
)


def import_path(
    memory: Memory,
    path: str | os.PathLike[str],
    *,
    keep_instructions: bool = False,
    tools: bool | None = None,
    day_first: bool | None = None,
    max_megabytes: int = MAX_MEGABYTES,
    progress: Callable[[int, int], object] | None = None,
) -> ImportReport:
    """Import a file, a folder or a zip archive. Running it again adds only what is new, and so resumes it.

    Args:
        keep_instructions: put the instructions in imported messages in force, as if they were said here.
        tools: whether to import tool calls and results. By default a list of messages keeps them, and an app's
            export does not.
        day_first: how to read 01/02/2024, where the file's other dates don't show it.
        max_megabytes: the most to read of one file, or to unpack from one archive.
        progress: called with the bytes dealt with so far, and their total.

    Raises:
        InputError: the file is broken, or of no known format, and none of it was stored. A folder's or an archive's
            broken files are in the report's `errors` instead, and its other files are imported.
        LimitError: the file is too large.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise InputError(f"path={path!r:.60} won't work. Give the path of a file or a folder.")
    megabytes, root = _checks.whole("max_megabytes", max_megabytes, 1), Path(path).expanduser().resolve()
    run = _Import(memory, root, keep_instructions, tools, day_first, progress)
    with ExitStack() as stack:
        try:
            if root.is_dir():
                files = list(_files.in_folder(root, megabytes, run.tally))
            elif _is_archive(root):
                archive = stack.enter_context(zipfile.ZipFile(root))
                files = list(_files.in_archive(archive, root, megabytes, memory._view.zone, run.tally))
            else:
                files, run.single = [_files.on_disk(root, os.fspath(path), megabytes)], True
        except OSError as error:
            raise InputError(f"Can't read {path}: {error.strerror}. Give the path of a file or a folder.") from error
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is a damaged or unfinished zip archive ({error}). Download it again.") from error
        run.take(files)
    return run.tally.report()


def _is_archive(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save its contents to a file first.")
    with path.open("rb") as file:
        archive = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    if archive and path.suffix.lower() in (".docx", ".xlsx", ".pptx", ".odt", ".epub"):
        raise InputError(f"{path.name} is not plain text. Save it as Markdown or text first.")
    return archive


class _Import:
    def __init__(
        self,
        memory: Memory,
        root: Path,
        keep_instructions: bool,
        tools: bool | None,
        day_first: bool | None,
        progress: Callable[[int, int], object] | None,
    ) -> None:
        self.tally, self.single = Tally(), False
        self._view, self._root, self._progress = memory._view, root, progress
        self._keep_instructions, self._tools, self._day_first = keep_instructions, tools, day_first
        self._done, self._total = 0.0, 0
        self._parts: dict[str, set[str | None]] = {}
        """The ids that each file gave, if it was read as a document."""

    def take(self, files: list[File]) -> None:
        wanted = []
        for file in files:
            if self.single or file.suffix in (*_JSON, *_documents.PROSE, *LANGUAGES):
                wanted.append(file)
            else:
                self.tally.skip("file", "not a note, source code or JSON", name=file.name)
        self._total = sum(file.size for file in wanted)
        self._advance(0)
        self._store_documents(self._documents(wanted))
        listed = {file.source for file in files}

        def gone(source: str, record_id: str) -> bool:
            if source in self._parts:
                return record_id not in self._parts[source]
            return source not in listed and (self._root.is_file() or _is_missing(source))

        self.tally.removed = _documents.remove(self._view, self._root.as_posix(), gone)
        self._advance(self._total)

    def _advance(self, size: float) -> None:
        self._done = min(self._done + size, self._total)
        if self._progress:
            self._progress(int(self._done), self._total)

    def _documents(self, files: list[File]) -> Iterator[tuple[Draft, datetime | None]]:
        """The drafts of the files that are documents. Conversations are stored on the way."""
        among_documents = any(file.suffix not in _JSON for file in files)
        for file in files:
            try:
                drafts = self._read(file, among_documents)
            except (InputError, LimitError) as error:
                if self.single:
                    raise
                self.tally.errors.append(str(error))
            else:
                yield from ((draft, file.modified) for draft in drafts)

    def _read(self, file: File, among_documents: bool) -> list[Draft]:
        try:
            text = decoded(file.read(), file.name)
        except NotTextError:
            return self._pass_over(file, "not text")
        if not text.strip():
            self._parts[file.source] = set()
            return self._pass_over(file, EMPTY)
        if file.suffix in _JSON or (self.single and _formats.looks_like_json(text)):
            self._read_json(file, text, among_documents and not self.single)
            return []
        if not self.single and file.suffix in LANGUAGES and len(text) > _MINIFIED_CHARS * (text.count("\n") + 10):
            return self._pass_over(file, "minified code")
        with located(file.name):
            drafts = _documents.drafts_of(self._view, file, text, self._day_first)
        self._parts[file.source] = {draft.id for draft in drafts}
        self.tally.formats["source files" if file.suffix in LANGUAGES else "notes"] = None
        return drafts

    def _pass_over(self, file: File, reason: str) -> list[Draft]:
        if self.single:
            raise InputError(f"{file.name} is {reason}. {'Export or copy it again' if reason == EMPTY else _KNOWN}.")
        self.tally.skip("file", reason, name=file.name)
        self._advance(file.size)
        return []

    def _read_json(self, file: File, text: str, among_documents: bool) -> None:
        values = json_values(text, file.name)
        # Among notes or code, JSON is settings or test data, and its "user" is not this user.
        if among_documents and not any(f'"{key}"' in text for key in ("mapping", "chat_messages", "sessionId")):
            self._pass_over(file, "JSON among notes or code, which is imported only by its own path")
            return
        first = next(values, None)
        if first and _portable.is_header(first.data):
            if not self.single:
                self._pass_over(file, "a biomem export, which is imported only by its own path")
                return
            restored = _portable.restore_values(self._view, chain([first], values), file.name)
            self.tally.formats["biomem export"] = None
            self.tally.added += restored.records
            self.tally.skip("record", PRESENT, count=restored.present)
            self.tally.skip("record", FORGOTTEN, count=restored.forgotten)
            return
        chats = _formats.read_chats(chain([first] if first else [], values), file.name)
        if chats is None or (among_documents and any(chat.format not in _formats.EXPORTS for chat in chats)):
            self._pass_over(file, "JSON with no conversation in it")
        elif not chats:
            self._pass_over(file, EMPTY)
        else:
            zone = self._view.zone
            found = list(_formats.conversations(chats, file.name, zone, day_first=self._day_first, tools=self._tools))
            scale = file.size / max(sum(len(draft.text) for c in found for draft in c.drafts), 1)
            Histories(self._view, self.tally, self._keep_instructions, lambda n: self._advance(n * scale)).store(found)

    def _store_documents(self, drafts: Iterator[tuple[Draft, datetime | None]]) -> None:
        for batch in batched(drafts, lambda entry: len(entry[0].text)):
            added, written = _documents.store(self._view, batch)
            self.tally.added += added
            self.tally.updated += written - added
            self.tally.skip("record", PRESENT, count=len(batch) - written)
            self._advance(sum(len(draft.text) for draft, _ in batch))


def _is_missing(source: str) -> bool:
    """A file that can't be looked at is not gone, and nor is one inside an archive in the folder."""
    try:
        os.lstat(source)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
