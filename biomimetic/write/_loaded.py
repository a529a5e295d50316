"""LangChain's documents and LlamaIndex's documents and nodes, read by their attributes, as drafts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise
from typing import Any

from pydantic_core import to_json

from biomem import _arguments
from biomem._errors import InputError, LimitError
from biomem.write._drafts import Draft
from biomem.write._edits import document_of
from biomem.write._parts import PARENT, owner_of

_SOURCE_KEYS = ("source", "file_path", "url", "URL", "file_name", "filename")
# LlamaIndex makes one up each time that it loads a document, so it names nothing.
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# A loader has taken the text out of these, so its lines are not the file's.
_EXTRACTED = re.compile(r"^https?://|\.(?:pdf|docx?|pptx?|xlsx?|od[tps]|rtf|epub|x?html?|ipynb|eml|msg)$", re.I)


def drafts_of(documents: object) -> Iterator[Draft]:
    """A draft of each, as it is read. That of a blank page has no text."""
    if isinstance(documents, str | bytes | Mapping) or _is_document(documents) or not isinstance(documents, Iterable):
        raise InputError(
            f"documents must be a list or a generator of documents, not {type(documents).__name__}. Put them in a list."
        )
    drafts = (_numbered(number, document) for number, document in enumerate(documents))
    seen: set[str | None] = set()
    for draft, following in pairwise(chain(drafts, [None])):
        assert draft is not None
        owner = owner_of(draft.source, draft.metadata)
        if owner and (owner in seen or (following and owner_of(following.source, following.metadata) == owner)):
            draft.metadata["first_line"] = None
        seen.add(owner)
        yield draft


def _is_document(value: object) -> bool:
    return hasattr(value, "page_content") or hasattr(value, "get_content")


def _numbered(number: int, document: Any) -> Draft:
    try:
        return _draft(getattr(document, "node", document))  # A retriever's nodes come wrapped with their scores.
    except (InputError, LimitError) as error:
        raise type(error)(f"Document {number}: {error}") from error


def _draft(document: Any) -> Draft:
    if not _is_document(document):
        raise InputError(
            f"It is a {type(document).__name__}. Give a LangChain Document, or a LlamaIndex Document or node. "
            "For a plain text, call add_document()."
        )
    metadata = _as_json(getattr(document, "metadata", None) or {})
    if hasattr(document, "page_content"):
        text, own_id = document.page_content, getattr(document, "id", None)
    else:
        text, own_id = document.get_content(), document.ref_doc_id or document.node_id
        if (start := getattr(document, "start_char_idx", None)) is not None:
            metadata["start_index"] = start
    if isinstance(text, str) and text.startswith("%PDF-"):
        raise InputError(
            "It holds a PDF file's raw bytes, not its text. Load the file with import_path(), or give your loader a "
            "PDF reader, such as llama-index-readers-file."
        )
    if "total_pages" in metadata and "file_path" in metadata and str(metadata.get("source")).isdecimal():
        metadata.setdefault("page_label", metadata.pop("source"))  # LlamaIndex's PyMuPDFReader puts the page there.
    if "page_number" in metadata and "page" not in metadata:  # Unstructured's name for it.
        metadata.setdefault("page_label", str(metadata["page_number"]))
    source = next((str(metadata[key]) for key in _SOURCE_KEYS if metadata.get(key) not in (None, "")), None)
    if source is None and own_id and _UUID.fullmatch(own_id):
        metadata[PARENT] = own_id
    elif source is None:
        source = own_id or None
    if metadata.keys() & {"start_index", "row", "seq_num"} or _EXTRACTED.search(source or ""):
        metadata["first_line"] = None
    if metadata.get("start_index") == -1:  # LangChain's splitter didn't find the chunk.
        del metadata["start_index"]
    title = metadata.get("title")
    return document_of(text, source, title.strip() if isinstance(title, str) else None, metadata)


def _as_json(metadata: object) -> dict[str, Any]:
    """Loaders put dates, paths and NumPy's numbers there, which the caller never chose."""
    try:
        written = to_json(metadata, inf_nan_mode="null", bytes_mode="base64", fallback=_plain)
    except ValueError as error:
        raise InputError(f"Its metadata can't be stored as JSON ({error}).") from error
    return _arguments.metadata(json.loads(written))


def _plain(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else dict(value) if isinstance(value, Mapping) else str(value)
