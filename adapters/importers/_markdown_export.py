"""A memory's notes, documents and session summaries as a folder of Markdown, joined by wiki-links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import yaml

from biomem._errors import InputError
from biomem._memory import Memory
from biomem._results import Record
from biomem.adapters.shared._core import Core
from biomem.admin._statistics import LinkedRecord

_FOLDERS = {"note": "notes", "document": "documents", "derived": "summaries", "message": "sessions"}
# What file systems or wiki-links don't allow in a name.
_UNSAFE = re.compile(r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*#^\[\]]+')
_RESERVED = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)
_NAME_BYTES, _NAME_WORDS = 120, 8


def export_markdown(memory: Memory, folder: str | os.PathLike[str]) -> list[Path]:
    """Write a page for each note, document and summary, and for each session that one links to. Returns the files.

    Raises:
        InputError: the folder can't be written, or already holds something.
    """
    root = Path(folder).expanduser()
    titles = {session.name: session.title for session in Core(memory).session_list()}
    pages = _Pages(Core(memory).linked_records(), titles)
    written = []
    try:
        if root.exists() and (not root.is_dir() or any(root.iterdir())):
            raise InputError(f"{root} is not an empty folder. Give a new one, so that nothing is overwritten.")
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, text in pages.files():
            written.append(path := root / name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise InputError(f"Can't write in {root}: {error.strerror}. Choose a folder that you can write.") from error
    return written


class _Pages:
    """Names are unique across the folders, since a wiki-link has only the name."""

    def __init__(self, entries: list[LinkedRecord], titles: dict[str, str | None]) -> None:
        self._titles, self._taken = titles, {"index"}
        self._pages: dict[str, list[LinkedRecord]] = {}
        self._targets: dict[str, str] = {}
        sessions: dict[str | None, str] = {}
        for entry in entries:
            record, message = entry.record, entry.form == "message"
            name = (message and sessions.get(record.session)) or self._unique(self._wish(entry))
            self._pages.setdefault(name, []).append(entry)
            self._targets[record.id] = f"{name}#{len(self._pages[name])}. {record.role}" if message else name
            if message:
                sessions[record.session] = name

    def _wish(self, entry: LinkedRecord) -> str:
        record = entry.record
        if record.session is not None:
            session = self._titles.get(record.session) or record.session
            return session if entry.form == "message" or not record.at else f"{record.at.date()} {session}"
        # A note from a file keeps that file's name, which is what other notes' wiki-links say.
        if record.source and record.source == record.metadata.get("file"):
            return PurePosixPath(record.source).stem
        return record.title or record.source or " ".join(record.text.split()[:_NAME_WORDS])

    def _unique(self, wish: str) -> str:
        name = " ".join(_UNSAFE.sub(" ", wish).split()).encode()[:_NAME_BYTES].decode(errors="ignore").strip(". ")
        name = base = f"note {name}".strip() if not name or _RESERVED.match(name) else name
        number = 1
        while name.casefold() in self._taken:
            name = f"{base} {(number := number + 1)}"
        self._taken.add(name.casefold())
        return name

    def files(self) -> Iterator[tuple[str, str]]:
        index = ["# Memory"]
        for form, folder in _FOLDERS.items():
            names = [name for name, entries in self._pages.items() if entries[0].form == form]
            index += [f"## {folder.capitalize()}", "\n".join(f"- [[{name}]]" for name in names)] if names else []
            for name in names:
                entries = self._pages[name]
                yield f"{folder}/{name}.md", self._session(entries) if form == "message" else self._page(entries[0])
        yield "index.md", "\n\n".join(index) + "\n"

    def _page(self, entry: LinkedRecord) -> str:
        record = entry.record
        labels = {"id": record.id, "title": record.title, "source": record.source, "session": record.session}
        links = "\n".join(f"- [[{self._targets[link]}]]" for link in entry.links if link in self._targets)
        body = [record.text.strip(), *(["## Links", links] if links else [])]
        return _with_front_matter({**labels, "tags": list(record.tags)}, record, body)

    def _session(self, entries: list[LinkedRecord]) -> str:
        first = entries[0].record
        body = [f"## {n}. {e.record.role}\n\n{e.record.text.strip()}" for n, e in enumerate(entries, 1)]
        return _with_front_matter(
            {"title": self._titles.get(first.session or ""), "session": first.session}, first, body
        )


def _with_front_matter(labels: dict[str, object], record: Record, body: list[str]) -> str:
    given = {key: value for key, value in {**labels, "date": record.at and record.at.isoformat()}.items() if value}
    return "\n\n".join([f"---\n{yaml.safe_dump(given, allow_unicode=True, sort_keys=False)}---", *body]) + "\n"
