"""Notes, tables, PDFs, web pages and source files as documents."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import yaml

from biomem.adapters.importers import _tables
from biomem.adapters.importers._chats import plain_keys
from biomem.adapters.importers._conversion import volumes
from biomem.adapters.importers._definitions import LANGUAGES, split_definitions
from biomem.adapters.importers._files import File
from biomem.adapters.importers._times import Times
from biomem.adapters.shared._core import Core, Draft, as_markdown

PROSE = ("md", "markdown", "mdx", "mdown", "txt", "text", "rst", "org", "adoc")
HTML = ("html", "htm", "xhtml")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.{0,20000}?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"\s*(?:#[ \t]+([^\n]{1,200})|([^\n]{1,200})\n={3,}[ \t]*)(?:\n|\Z)")
_TAG_BREAK = re.compile(r"\s*[,;]\s*|\s+(?=#)")
_LINK_LINE = re.compile(r"""\[//(?:begin|end)\]: #.*|\[([^]]+)\]: <?[^:>]+?\.md(?:#[^\s>]*)?>?(?: ["'].*)?""")
_NO_DAY = re.compile(r"(?:[^\W\d]+\W{1,2}|\d\d?[-/.])?\d{4}|\d{4}[-/.]\d\d?")
_DATE_KEYS = ("date", "created", "createdat")
# Properties that say what a note is about. They open its text, where they are searched and shown.
_SUMMARIES = ("subtitle", "description", "summary", "abstract", "excerpt")
_TERMS = ("aliases", "alias", "keywords", "categories", "category", "author", "authors")


def drafts_of(core: Core, file: File, text: str, day_first: bool | None) -> list[Draft]:
    """One for a note, and one for each definition of a source file. `at` is set only where the file states it."""
    if file.suffix in _tables.SUFFIXES:
        return [_whole(core, file, text, None, first_line=1)]
    if file.suffix not in LANGUAGES:
        return [_note(core, file, text, Times(core.zone, day_first))]
    drafts, seen, name = [], Counter[str](), PurePosixPath(file.source).name
    end = lines_above = 0
    for part in split_definitions(text):
        start = text.index(part.text, end)
        lines_above += text.count("\n", end, start)
        labels = _labels(file, first_line=lines_above)  # The fence stands for the line above.
        end, lines_above = start + len(part.text), lines_above + part.text.count("\n")
        seen[part.name] += 1
        anchor = part.name + (f"-{seen[part.name]}" if seen[part.name] > 1 else "")
        # In a fence, a short definition is known for code too, and is shown whole or not at all.
        fence = "~~~" if "```" in part.text else "```"
        body = f"{fence}{LANGUAGES[file.suffix]}\n{part.text}\n{fence}"
        source, title = (f"{file.source}#{anchor}", f"{part.name} ({name})") if anchor else (file.source, name)
        drafts.append(core.document_draft(body, source, title, None, labels))
    return drafts


def of_html(core: Core, file: File, html: str) -> list[Draft]:
    """One, or none if the page has no text."""
    text, title = as_markdown(html)
    return [_whole(core, file, text, title or _heading(text), first_line=None)] if text else []


def of_pdf(core: Core, file: File, pages: list[str]) -> list[Draft]:
    """One, unless it is over the limit."""
    parts = list(volumes(pages))
    return [
        _whole(core, file, text, None, first_line=None, total_pages=len(pages), **({"page": page} if parts[1:] else {}))
        for page, text in parts
        if text.strip()
    ]


def _labels(file: File, **more: int | None) -> dict[str, Any]:
    return {"imported": True, "file": file.source, **more}


def _whole(core: Core, file: File, text: str, title: str | None, **more: int | None) -> Draft:
    return core.document_draft(text, file.source, title or PurePosixPath(file.source).stem, None, _labels(file, **more))


def _heading(text: str) -> str | None:
    found = _TITLE.match(text)
    return (found[1] or found[2]).rstrip("# \t") if found else None


def _note(core: Core, file: File, text: str, times: Times) -> Draft:
    properties, body = _front_matter(text)
    known = plain_keys(properties)
    titles = known.get("title"), _heading(body), PurePosixPath(file.source).stem
    title = next((title.strip() for title in titles if isinstance(title, str) and title.strip()), None)
    written = next((known[key] for key in _DATE_KEYS if isinstance(known.get(key), str)), "")
    # A template has a placeholder here, such as {{date}}, and some notes give only a month or a year.
    dated = any(map(str.isdigit, written)) and not set(written) & set("{$<") and not _NO_DAY.fullmatch(written.strip())
    at = times.read(written) if dated else None
    tags = known.get("tags") or []
    tags = [tag.strip("# ") for tag in (_TAG_BREAK.split(tags) if isinstance(tags, str) else tags)]
    about = {key: known[key] for key in (*_SUMMARIES, *_TERMS) if known.get(key) and body != text}
    about = {key: value.strip() if isinstance(value, str) else ", ".join(value) for key, value in about.items()}
    parts = [value if key in _SUMMARIES else f"{key}: {value}" for key, value in about.items() if value not in body]
    kept = _without_link_list(body)
    whole = "\n\n".join([*parts, kept]) if kept else text.strip()
    above = text.removesuffix((body if kept else text).lstrip())
    labels = _labels(file, first_line=None if kept and parts else above.count("\n") + 1)
    metadata = {**labels, "properties": properties} if properties else labels
    draft = core.document_draft(whole, file.source, title, at, metadata)
    return replace(draft, tags=tuple(dict.fromkeys(filter(None, tags))))


def _without_link_list(text: str) -> str:
    """Foam ends a note with a list that repeats its wiki-links for other viewers. No reader sees it."""
    lines = text.strip().split("\n")
    while lines and (not (last := lines[-1].strip()) or _repeats_a_link(last, text)):
        lines.pop()
    return "\n".join(lines)


def _repeats_a_link(line: str, text: str) -> bool:
    found = _LINK_LINE.fullmatch(line[:500])
    return bool(found and (found[1] is None or f"[[{found[1]}" in text))


def _front_matter(text: str) -> tuple[dict[str, Any], str]:
    """The properties, and the text after them. What isn't flat YAML stays in the text, so that nothing is lost."""
    if not (found := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        properties = yaml.load(found[1], yaml.BaseLoader)  # It gives only strings, lists and dicts.
    except (yaml.YAMLError, RecursionError):
        return {}, text
    if not isinstance(properties, dict):
        return {}, text
    flat = {
        key: value
        for key, value in properties.items()
        if isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))
    }
    return flat, text[found.end() :] if len(flat) == len(properties) else text
