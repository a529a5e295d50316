"""LangChain's documents, for the shared retrieval."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.prompts import BasePromptTemplate, format_document

from biomem._errors import InputError
from biomem._results import Item, Level
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._retrieval import Passage, Retrieval, cited, speaker_of
from biomem.prompt._transcript import day_name

Template = BasePromptTemplate[str] | None


class Documents(Retrieval[Document]):
    def __init__(self, guard: Guard, budget: int, k: int | None, template: Template, *, shorten: bool) -> None:
        super().__init__(guard, budget, k, shorten=shorten)
        self._template = template

    def of_item(self, item: Item, own_id: str) -> Document:
        """A chain prints only the text, and what somebody said means little without who and when."""
        record, text = item.record, item.text
        own: dict[str, Any] = {
            key: getattr(record, key) for key in ("role", "name", "session", "at", "source", "title")
        }
        own["at"] = record.at and record.at.isoformat()
        if record.role != "document":
            text = f"{f'[{day_name(record.at.date())}] ' if record.at else ''}{speaker_of(record)}: {text}"
        # Every key is there for every record, so that one template can print them all.
        known = {key: value for key, value in own.items() if value is not None}
        return Document(text, id=own_id, metadata={**dict.fromkeys(own, ""), **record.metadata, **known, **cited(item)})

    def of_passage(self, passage: Passage) -> Document:
        return Document(passage.text, id=passage.id, metadata=passage.metadata)

    def content(self, document: Document) -> tuple[object, str]:
        if not isinstance(document, Document):
            raise InputError(f"A {type(document).__name__} was given in place of a Document. Give LangChain documents.")
        return document.metadata.get("title"), document.page_content

    def with_text(self, document: Document, text: str) -> Document:
        return document.model_copy(update={"page_content": text})

    def scored(self, document: Document, score: float, level: Level) -> Document:
        metadata = {**document.metadata, "biomem_score": score, "biomem_level": level.name}
        return document.model_copy(update={"metadata": metadata})

    def leading(self, documents: Sequence[Document], budget: int) -> list[Document]:
        return [self.scored(document, 0.0, Level.FULL) for document in super().leading(documents, budget)]

    def printed(self, document: Document) -> str:
        if self._template is None:
            return document.page_content
        try:
            return format_document(document, self._template)
        except ValueError as error:
            missing = sorted(set(self._template.input_variables) - {"page_content", *document.metadata})
            raise InputError(f"document_prompt can't print a document with no {missing} in its metadata.") from error
