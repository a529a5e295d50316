"""Records and other retrievers' results as LlamaIndex nodes that fit one budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llama_index.core.schema import BaseNode, ImageNode, MetadataMode, NodeWithScore, TextNode
from llama_index.core.vector_stores.utils import metadata_dict_to_node

from biomem._engine import View
from biomem._filters import Filter
from biomem._results import Record
from biomem.adapters._collections import Passage
from biomem.compose import _passages
from biomem.prompt._tokens import Counter
from biomem.prompt._transcript import day_name, label


def recalled(view: View, query: str, where: Filter, *, budget: int, k: int) -> list[NodeWithScore]:
    def render(record: Record, text: str) -> str:
        return _rendered(_of_record(record, text))

    found = []
    for item in _passages.retrieve(view, query, budget=budget, limit=k, where=where, render=render):
        node = _of_record(item.record, item.text, biomem_level=item.level.name)
        found.append(NodeWithScore(node=node, score=item.score))
    return found


def _of_record(record: Record, text: str, **more: str) -> TextNode:
    """The model sees who said it and when, or where a document is from. The rest is for the application."""
    if record.role == "document":
        shown = {"source": record.source, "title": record.title}
    else:
        speaker = f"{record.role} ({label(record.name)})" if record.name else record.role
        by_agent = " (written by an agent)" if record.metadata.get("origin") == "agent" else ""
        shown = {"date": day_name(record.at.date()) if record.at else None, "speaker": speaker + by_agent}
    shown = {key: value for key, value in shown.items() if value}
    own = {"role": record.role, "name": record.name, "session": record.session}
    own["at"] = record.at.isoformat() if record.at else None
    metadata = {**record.metadata, **{key: value for key, value in own.items() if value}, **more, **shown}
    hidden = [key for key in metadata if key not in shown]
    return TextNode(
        id_=record.id,
        text=text,
        metadata=metadata,
        excluded_llm_metadata_keys=hidden,
        excluded_embed_metadata_keys=hidden,
    )


def of_passage(passage: Passage) -> NodeWithScore:
    """LlamaIndex's own Chroma store keeps each node, with its exclusions, in the metadata."""
    if "_node_content" in passage.metadata:
        return NodeWithScore(node=metadata_dict_to_node(passage.metadata, text=passage.text))
    return NodeWithScore(node=TextNode(id_=passage.id, text=passage.text, metadata=passage.metadata))


def placeholder(text: str) -> NodeWithScore:
    return NodeWithScore(node=TextNode(id_="biomem-nothing-found", text=text), score=0.0)


def compressed(
    view: View, query: str, given: Sequence[NodeWithScore], *, budget: int, k: int | None
) -> list[NodeWithScore]:
    """Copies, with their ids and metadata. Pictures can't be ranked or shortened, so they stay, after the texts."""
    count = view.engine.count
    pictures = leading([found for found in given if not _is_text(found.node)], count, budget=budget // 2, k=k)
    budget -= tokens(pictures, count) + count("\n\n") if pictures else 0
    nodes = [found.node for found in given if _is_text(found.node)]

    def shortened(record: Record, text: str) -> BaseNode:
        return _with_text(nodes[int(record.id)], text)

    def render(record: Record, text: str) -> str:
        return _rendered(shortened(record, text))

    passages = [(_title(node), node.get_content(MetadataMode.NONE)) for node in nodes]
    items = _passages.compress(view, query, passages, budget=max(budget, 0), limit=k, render=render)
    return [*(NodeWithScore(node=shortened(item.record, item.text), score=item.score) for item in items), *pictures]


def leading(given: Sequence[NodeWithScore], count: Counter, *, budget: int, k: int | None) -> list[NodeWithScore]:
    """Those that fit whole, in their order."""
    kept: list[NodeWithScore] = []
    for found in given:
        if len(kept) != k and tokens([*kept, found], count) <= budget:
            kept.append(found)
    return kept


def tokens(found: Sequence[NodeWithScore], count: Counter) -> int:
    return count("\n\n".join(_rendered(each.node) for each in found))


def _is_text(node: BaseNode) -> bool:
    media = ("image_resource", "audio_resource", "video_resource")
    return not isinstance(node, ImageNode) and not any(getattr(node, name, None) for name in media)


def _title(node: BaseNode) -> str | None:
    title = node.metadata.get("title")
    return title if isinstance(title, str) and title.strip() else None


def _with_text(node: BaseNode, text: str) -> BaseNode:
    own: dict[str, Any] = {"metadata": dict(node.metadata)}
    copy = node.model_copy(update=own)
    if text != node.get_content(MetadataMode.NONE):
        copy.set_content(text)
    return copy


def _rendered(node: BaseNode) -> str:
    return node.get_content(MetadataMode.LLM)
