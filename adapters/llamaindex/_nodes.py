"""LlamaIndex's nodes, for the shared retrieval."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llama_index.core.schema import BaseNode, ImageNode, MetadataMode, NodeWithScore, TextNode
from llama_index.core.vector_stores.utils import metadata_dict_to_node

from biomem._errors import InputError
from biomem._results import Item, Level
from biomem.adapters.shared._retrieval import Passage, Retrieval, cited, speaker_of
from biomem.prompt._transcript import day_name

_LEVEL = "biomem_level"


class Nodes(Retrieval[NodeWithScore]):
    def of_item(self, item: Item, own_id: str) -> NodeWithScore:
        """The model sees who said it and when, or where a document is from. The rest is for the application."""
        record = item.record
        said = {"date": record.at and day_name(record.at.date()), "speaker": speaker_of(record)}
        shown = {"citation": str(item.citation)} if item.citation else said
        own = {
            "source": record.source,
            "title": record.title,
            "role": record.role,
            "name": record.name,
            "session": record.session,
            "at": record.at and record.at.isoformat(),
        }
        metadata = {
            **record.metadata,
            **{key: value for key, value in (own | shown).items() if value},
            **cited(item),
            _LEVEL: "",
        }
        hidden = [key for key in metadata if not shown.get(key)]
        excluded = {"excluded_llm_metadata_keys": hidden, "excluded_embed_metadata_keys": hidden}
        return NodeWithScore(node=TextNode(id_=own_id, text=item.text, metadata=metadata, **excluded))

    def of_passage(self, passage: Passage) -> NodeWithScore:
        """LlamaIndex's own Chroma store keeps each node, with its exclusions, in the metadata."""
        if "_node_content" in passage.metadata:
            return NodeWithScore(node=metadata_dict_to_node(passage.metadata, text=passage.text))
        return NodeWithScore(node=TextNode(id_=passage.id, text=passage.text, metadata=passage.metadata))

    def content(self, document: NodeWithScore) -> tuple[object, str]:
        return document.metadata.get("title"), document.get_content(MetadataMode.NONE)

    def with_text(self, document: NodeWithScore, text: str) -> NodeWithScore:
        own: dict[str, Any] = {"metadata": dict(document.metadata)}
        copy = document.node.model_copy(update=own)
        if text != document.get_content(MetadataMode.NONE):
            copy.set_content(text)
        return NodeWithScore(node=copy)

    def scored(self, document: NodeWithScore, score: float, level: Level) -> NodeWithScore:
        if _LEVEL in document.metadata:  # The application's own nodes keep their metadata as it is.
            document.metadata[_LEVEL] = level.name
        return NodeWithScore(node=document.node, score=score)

    def printed(self, document: NodeWithScore) -> str:
        return document.get_content(MetadataMode.LLM)

    def rerank(self, query: str, documents: Sequence[NodeWithScore], budget: int | None = None) -> list[NodeWithScore]:
        """Pictures can't be ranked or shortened, so they stay, after the texts."""
        if odd := [type(node).__name__ for node in documents if not isinstance(node, NodeWithScore)]:
            raise InputError(f"A {odd[0]} was given in place of a NodeWithScore. Give what a retriever returns.")
        pictures = self.leading([found for found in documents if not _is_text(found.node)], self.budget // 2)
        room = self.budget - (self.tokens(pictures) + self.core.count("\n\n") if pictures else 0)
        return [*super().rerank(query, [found for found in documents if _is_text(found.node)], max(room, 0)), *pictures]


def placeholder(text: str) -> NodeWithScore:
    return NodeWithScore(node=TextNode(id_="biomem-nothing-found", text=text), score=0.0)


def _is_text(node: BaseNode) -> bool:
    media = ("image_resource", "audio_resource", "video_resource")
    return not isinstance(node, ImageNode) and not any(getattr(node, name, None) for name in media)
