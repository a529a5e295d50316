"""Import a file, a folder or an archive: decide what each file is, and pass it on."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path, PurePosixPath

from biomem import _arguments
from biomem._errors import InputError, LimitError
from biomem._memory import Memory
from biomem.adapters.importers import _conversion, _dialogues, _documents, _files, _formats, _moves, _tables
from biomem.adapters.importers._chats import located
from biomem.adapters.importers._definitions import LANGUAGES
from biomem.adapters.importers._files import File
from biomem.adapters.shared._core import Core, Draft, batched
from biomem.admin import _portable
from biomem.admin.imports._report import EMPTY, FORGOTTEN, PRESENT, Chat, DraftedChat, ImportReport, Tally
from biomem.text._decoding import NotTextError, decoded, json_values

MAX_MEGABYTES = 1024
_JSON = ("json", "jsonl", "ndjson")
_CONVERTED = {"pdf": "PDFs", "docx": "Word files", **dict.fromkeys(_documents.HTML, "web pages")}
_SUFFIXES = {"zip", *_JSON, *_CONVERTED, *_tables.SUFFIXES, *_documents.PROSE, *LANGUAGES}
_EXPORT = re.compile(r"/conversations(?:-\d+)?\.json$")  # ChatGPT repeats it all in chat.html.
_MINIFIED_CHARS = 500  # to a line
_KNOWN = "biomem reads chat exports, chats as JSON, CSV or text, notes, PDF, HTML, DOCX, code and its own exports"


def import_path(
    memory: Memory,
    path: str | os.PathLike[str],
    *,
    keep_instructions: bool = False,
    tools: bool | None = None,
    day_first: bool | None = None,
    split_users: bool = False,
    by_repository: bool = True,
    max_megabytes: int = MAX_MEGABYTES,
    progress: Callable[[int, int], object] | None = None,
) -> ImportReport:
    """Import a file, a folder or a zip archive. Running it again adds only what is new, and so resumes it.

    Args:
        keep_instructions: put the instructions in imported messages in force, as if they were said here.
        tools: whether to import tool calls and results. By default a list of messages keeps them, and an app's
            export does not.
        day_first: how to read 01/02/2024, where the file's other dates don't show it.
        split_users: put each user of a log in the memory of that name. Otherwise several users are refused.
        by_repository: put each of Claude Code's transcripts in its repository's scope, unless `memory` has a scope.
        max_megabytes: the most to read of one file, or to unpack from one archive.
        progress: called with the bytes dealt with so far, and their total.

    Raises:
        InputError: the file is broken, or of no known format, and none of it was stored. A broken file or
            conversation among sound ones is in the report's `errors` instead, and the others are imported.
        LimitError: the file is too large.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise InputError(f"path={path!r:.60} won't work. Give the path of a file or a folder.")
    megabytes, root = _arguments.whole("max_megabytes", max_megabytes, 1), Path(path).expanduser().resolve()
    run = _Import(memory, root, megabytes, keep_instructions, tools, day_first, split_users, by_repository, progress)
    try:
        if root.is_dir():
            files = list(_files.in_folder(root, megabytes, run.tally))
        else:
            run.single = not _is_archive(root)
            files = [_files.on_disk(root, os.fspath(path) if run.single else root.name, megabytes)]
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Give the path of a file or a folder.") from error
    run.take(files)
    return run.tally.report()


def _is_archive(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save its contents to a file first.")
    with path.open("rb") as file:
        archive = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    if archive and path.suffix.lower() in (".xlsx", ".pptx", ".odt", ".epub"):
        raise InputError(f"{path.name} is not plain text. Save it as Markdown or text first.")
    return archive and path.suffix.lower() != ".docx"


@dataclass
class _Import:
    memory: Memory
    root: Path
    megabytes: int
    keep_instructions: bool
    tools: bool | None
    day_first: bool | None
    split_users: bool
    by_repository: bool
    progress: Callable[[int, int], object] | None
    single: bool = False
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self._core, self._done, self._total = Core(self.memory), 0.0, 0
        self._listed: set[str] = set()
        self._parts: dict[str, set[str | None]] = {}
        """The ids of the documents that each file gave, if it could be read. An archive gives none itself."""
        self._owned: list[DraftedChat] = []
        """Those that name a user. They wait until it is known whether any file names another."""

    def take(self, files: list[File]) -> None:
        self._store_documents(self._documents(files, set()))
        self._store_owned()
        self.tally.removed = self._core.remove_documents(self._gone)
        if moved := _moves.moved_files(self._core, PurePosixPath(self.root.as_posix()), self.tally):
            self.tally.removed += self._core.remove_documents(lambda source, _: source in moved)
        self._advance(self._total)

    def _gone(self, source: str, record_id: str) -> bool:
        if not f"{source}/".startswith(f"{self.root.as_posix().rstrip('/')}/"):
            return False
        if source in self._listed:
            return source in self._parts and record_id not in self._parts[source]
        archive = next((str(up) for up in PurePosixPath(source).parents if str(up) in self._listed), None)
        return archive in self._parts if archive else _moves.is_missing(source)

    def _advance(self, size: float) -> None:
        self._done = min(self._done + size, self._total)
        if self.progress:
            self.progress(int(self._done), self._total)

    def _documents(self, files: list[File], around: set[str]) -> Iterator[tuple[Draft, datetime | None]]:
        """The drafts of the files that are documents. Conversations are stored on the way.

        `around` has the suffixes of the files beside the archives that these are in.
        """
        wanted, top = [], self.root.as_posix()
        exports = {PurePosixPath(f.source).with_name("chat.html").as_posix() for f in files if _EXPORT.search(f.source)}
        for file in files:
            self._listed.add(file.source)
            if file.source in exports:
                self.tally.skip("file", "a copy of the conversations beside it", name=file.name)
            elif file.source == top or file.suffix in _SUFFIXES:
                wanted.append(file)
            else:
                self.tally.skip("file", "not a chat, a document or source code", name=file.name)
        self._total += sum(file.size for file in wanted)
        self._advance(0)
        around = around | {file.suffix for file in wanted if file.source != top}
        for file in wanted:
            try:
                if not self.single and (file.source == top or file.suffix == "zip"):
                    with _files.in_archive(file, self.megabytes, self._core.zone, self.tally) as members:
                        self._parts[file.source], self._total = set(), self._total - file.size
                        yield from self._documents(members, around)
                else:
                    yield from ((draft, file.modified) for draft in self._read(file, around))
            except (InputError, LimitError) as error:
                if file.source == top:
                    raise
                self.tally.errors.append(str(error))

    def _read(self, file: File, around: set[str]) -> list[Draft]:
        try:
            if file.suffix in _CONVERTED:
                return self._convert(file)
            text = decoded(file.read(), file.name)
        except NotTextError:
            return self._pass_over(file, "not text")
        if not text.strip():
            self._parts[file.source] = set()
            return self._pass_over(file, EMPTY)
        if file.suffix in _JSON or (self.single and _formats.looks_like_json(text)):
            self._read_json(file, text, bool(around & {*_documents.PROSE, *LANGUAGES}))
            return []
        # Beside code, a chat is a prompt or test data, and its "user" is not this user.
        if not around & LANGUAGES.keys() and file.suffix not in LANGUAGES and (chat := self._chat_in(file, text)):
            self._take_chats(file, [chat])
            self._parts[file.source] = set()
            return []
        if not self.single and file.suffix in LANGUAGES and len(text) > _MINIFIED_CHARS * (text.count("\n") + 10):
            return self._pass_over(file, "minified code")
        with located(file.name):
            drafts = _documents.drafts_of(self._core, file, text, self.day_first)
        kind = "source files" if file.suffix in LANGUAGES else "tables" if file.suffix in _tables.SUFFIXES else "notes"
        return self._noted(file, drafts, kind)

    def _convert(self, file: File) -> list[Draft]:
        raw = file.read()
        if file.suffix == "pdf":
            pages = _conversion.pdf_pages(raw, file.name)
            if not any(pages):
                raise InputError(f"{file.name} has no text. If it is a scan, run OCR on it first.")
            for number in (number for number, page in enumerate(pages, 1) if not page):
                self.tally.skip("page", f"blank or scanned, in {file.name}", name=f"page {number}")
            with located(file.name):
                drafts = _documents.of_pdf(self._core, file, pages)
        else:
            is_word = file.suffix == "docx"
            html = _conversion.docx_html(raw, file.name, self.megabytes) if is_word else decoded(raw, file.name)
            with located(file.name):
                drafts = _documents.of_html(self._core, file, html)
        if not drafts:
            self._parts[file.source] = set()
            return self._pass_over(file, "without text")
        return self._noted(file, drafts, _CONVERTED[file.suffix])

    def _noted(self, file: File, drafts: list[Draft], kind: str) -> list[Draft]:
        self._parts[file.source] = {draft.id for draft in drafts}
        self.tally.formats[kind] = None
        return drafts

    def _chat_in(self, file: File, text: str) -> Chat | None:
        # A note may have a table in it.
        table = None if file.suffix in _documents.PROSE and file.suffix != "txt" else _tables.read(text, file.name)
        return table or _dialogues.read(text, file.name)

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
            restored = self._core.restore(chain([first], values), file.name)
            self.tally.formats["biomem export"] = None
            self.tally.added += restored.records
            self.tally.skip("record", PRESENT, count=restored.present)
            self.tally.skip("record", FORGOTTEN, count=restored.forgotten)
            return
        chats = _formats.read_chats(chain([first] if first else [], values), file.name)
        if chats is None or (among_documents and not any(chat.format in _formats.EXPORTS for chat in chats)):
            self._pass_over(file, "JSON with no conversation in it")
        elif not chats:
            self._pass_over(file, EMPTY)
        else:
            self._take_chats(file, chats)

    def _take_chats(self, file: File, chats: list[Chat]) -> None:
        zone = self._core.zone
        found, faults = _formats.conversations(chats, file.name, zone, day_first=self.day_first, tools=self.tools)
        self.tally.errors += faults
        if any(conversation.chat.user for conversation in found):
            self._owned += found
        elif found and found[0].chat.scope and self.by_repository and self._core.user and self._core.scope is None:
            self._store_chats(self.memory.for_user(self._core.user, scope=found[0].chat.scope), found, file.size)
        else:
            self._store_chats(self.memory, found, file.size)

    def _store_owned(self) -> None:
        users = {c.chat.user.name: (c.name, c.chat.user.column) for c in self._owned if c.chat.user}
        if len(users) > 1 and not self.split_users:
            (first, _), (second, (name, column)) = list(users.items())[:2]
            fault = (
                f"{name}: The column {column!r} names {len(users):,} users, such as {first!r:.40} and {second!r:.40}, "
                "so their messages were not imported. Give --split-users to put each in a memory of that name."
            )
            if self.single:
                raise InputError(fault)
            self.tally.errors.append(fault)
            return
        groups: dict[tuple[str, str | None], list[DraftedChat]] = {}
        for conversation in self._owned:
            user = conversation.chat.user
            if self.split_users and user is None:
                for where, _ in conversation.chat.messages[:1]:
                    self.tally.errors.append(f"{where}: This conversation names no user, so it was left out.")
            else:
                key = conversation.name, user.name if user and self.split_users else None
                groups.setdefault(key, []).append(conversation)
        size = (self._total - self._done) / max(len(groups), 1)
        for (_, owner), found in groups.items():
            memory = self.memory if owner is None else self.memory.for_user(owner, scope=self._core.scope)
            self._store_chats(memory, found, size)

    def _store_chats(self, memory: Memory, found: list[DraftedChat], size: float) -> None:
        scale = size / max(sum(len(draft.text) for c in found for draft in c.drafts), 1)
        Core(memory).chat_import(self.tally, self.keep_instructions, lambda n: self._advance(n * scale)).store(found)

    def _store_documents(self, drafts: Iterator[tuple[Draft, datetime | None]]) -> None:
        for batch in batched(drafts, lambda entry: len(entry[0].text)):
            added, updated = self._core.store_documents(batch)
            self.tally.added += added
            self.tally.updated += updated
            self.tally.skip("record", PRESENT, count=len(batch) - added - updated)
            self._advance(sum(len(draft.text) for draft, _ in batch))
