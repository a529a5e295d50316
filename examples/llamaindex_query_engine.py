"""A LlamaIndex query engine that answers from a shared library and a user's own memory, in a token budget.

python examples/llamaindex_query_engine.py              # a scripted model, which needs no key
python examples/llamaindex_query_engine.py gpt-4o-mini  # needs llama-index-llms-openai and OPENAI_API_KEY
"""

import re
import sys
import tempfile
from collections.abc import Sequence

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.llms import LLM
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.query_engine import RetrieverQueryEngine

from biomem import Memory
from biomem.adapters.llamaindex import BiomemRetriever

# A fictional company's handbook.
HANDBOOK = {
    "leave.md": "Ask for leave in the staff portal. Parental leave lasts ninety days at full pay. "
    "Holiday is twenty-five days a year. Sick days need no note in the first week.",
    "travel.md": "Book trains rather than flights for trips under six hours. Keep every receipt.",
    "office.md": "The office opens at eight. Lunch is served from noon. Bicycles go in the basement.",
}


def scripted(messages: Sequence[ChatMessage], **_: object) -> ChatMessage:
    """Stands in for a model. It quotes the sentences of its prompt that mention the topic."""
    quoted = re.findall(r"[A-Z][^.?\n]*arental leave[^.?\n]*\.", messages[-1].content or "")
    return ChatMessage(role="assistant", content=" ".join(quoted) or "I don't know.")


def load_model(name: str | None) -> LLM:
    if name is None:
        return MockFunctionCallingLLM(response_generator=scripted, is_chat_model=True)
    try:
        from llama_index.llms.openai import OpenAI
    except ImportError:
        sys.exit("A real model needs its client: pip install llama-index-llms-openai")
    return OpenAI(model=name)


def main(store: Memory, llm: LLM) -> None:
    for source, text in HANDBOOK.items():
        store.library("handbook").add_document(text, source=source)
    store.for_user("alice").add("My parental leave starts on the first of March.")

    retriever = BiomemRetriever(memory=store, user="alice", libraries=["handbook"], budget=200)
    answer = RetrieverQueryEngine.from_args(retriever, llm=llm).query("When is my parental leave, and how long is it?")
    print(answer)
    for found in answer.source_nodes:
        print(f"  {found.score:.2f} {found.metadata.get('source', 'alice')}: {found.text}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Memory(folder) as opened:
        main(opened, load_model(sys.argv[1] if len(sys.argv) > 1 else None))
