"""Records and other retrievers' documents as LangChain documents that fit one budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.prompts import BasePromptTemplate, format_document

from biomem._engine import View
from biomem._filters import Filter
from biomem._results import Record
from biomem.compose import _passages
from biomem.prompt._errors import InputError
from biomem.prompt._levels import Level
from biomem.prompt._transcript import day_name, label

Template = BasePromptTemplate[str] | None


def recalled(view: View, query: str, where: Filter, *, budget: int, k: int, template: Template) -> list[Document]:
    def render(record: Record, text: str) -> str:
        return _rendered(_of_record(record, text), template)

    items = _passages.retrieve(view, query, budget=budget, limit=k, where=where, render=render)
    return [_scored(_of_record(item.record, item.text), item.score, item.level) for item in items]


def compressed(
    view: View, query: str, documents: Sequence[Document], *, budget: int, k: int | None, template: Template
) -> list[Document]:
    """Copies, with their ids and metadata."""
    if odd := [type(document).__name__ for document in documents if not isinstance(document, Document)]:
        raise InputError(f"A {odd[0]} was given in place of a Document. Give LangChain documents.")

    def shortened(record: Record, text: str) -> Document:
        return documents[int(record.id)].model_copy(update={"page_content": text})

    def render(record: Record, text: str) -> str:
        return _rendered(shortened(record, text), template)

    passages = [(_title(document), document.page_content) for document in documents]
    items = _passages.compress(view, query, passages, budget=budget, limit=k, render=render)
    return [_scored(shortened(item.record, item.text), item.score, item.level) for item in items]


def leading(view: View, documents: Sequence[Document], *, budget: int, k: int, template: Template) -> list[Document]:
    """Those that fit whole, in their order, for when they can't be reranked."""
    kept: list[Document] = []
    for document in documents:
        printed = "\n\n".join(_rendered(each, template) for each in (*kept, document))
        if len(kept) < k and view.engine.count(printed) <= budget:
            kept.append(document)
    return [_scored(document, 0.0, Level.FULL) for document in kept]


def _title(document: Document) -> str | None:
    title = document.metadata.get("title")
    return title if isinstance(title, str) and title.strip() else None


def _of_record(record: Record, text: str) -> Document:
    """A chain prints only the text, and what somebody said means little without who and when."""
    own: dict[str, Any] = {
        "role": record.role,
        "name": record.name,
        "session": record.session,
        "at": record.at and record.at.isoformat(),
        "source": record.source,
        "title": record.title,
    }
    if record.role != "document":
        day = f"[{day_name(record.at.date())}] " if record.at else ""
        speaker = f"{record.role} ({label(record.name)})" if record.name else record.role
        by_agent = " (written by an agent)" if record.metadata.get("origin") == "agent" else ""
        text = f"{day}{speaker}{by_agent}: {text}"
    # Every key is there for every record, so that one template can print them all.
    missing = {key: "" for key, value in own.items() if value is None}
    known = {key: value for key, value in own.items() if value is not None}
    return Document(text, id=record.id, metadata={**missing, **record.metadata, **known})


def _scored(document: Document, score: float, level: Level) -> Document:
    metadata = {**document.metadata, "biomem_score": score, "biomem_level": level.name}
    return document.model_copy(update={"metadata": metadata})


def _rendered(document: Document, template: Template) -> str:
    if template is None:
        return document.page_content
    try:
        return format_document(document, template)
    except ValueError as error:
        missing = sorted(set(template.input_variables) - {"page_content", *document.metadata})
        raise InputError(f"document_prompt can't print a document that has no {missing} in its metadata.") from error
