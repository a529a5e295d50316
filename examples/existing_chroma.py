"""Answer from a Chroma collection that you already have, in a token budget. The collection is only read.

python examples/existing_chroma.py                     # a scripted model, which needs no key
python examples/existing_chroma.py openai:gpt-4o-mini  # needs langchain-openai and OPENAI_API_KEY
"""

import re
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import chromadb
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableLambda

from biomem import Memory
from biomem.adapters.langchain import BiomemRetriever

SMALL_PRINT = (
    "This page applies to all offices. It was last reviewed by the works council. Earlier versions are in the archive. "
    "Local law comes first where the two differ. Send corrections to the office manager. Printed copies may be stale."
)
HANDBOOK = {  # A fictional company's.
    "parking.md": f"Parking permits are renewed in January. {SMALL_PRINT}",
    "leave.md": f"{SMALL_PRINT} Parental leave lasts 26 weeks at full pay. Forms are due a month before.",
    "laptops.md": f"Laptops are replaced every third year. {SMALL_PRINT}",
}
QUESTION = "How long is parental leave?"
PRINTED = "From {source}: {page_content}"


def embed(texts: list[str]) -> list[Any]:
    """Stands in for whichever embedder filled your collection."""
    hashes = [[zlib.crc32(word.encode()) % 64 for word in re.findall(r"\w+", text.lower())] for text in texts]
    return [[float(words.count(place)) for place in range(64)] for words in hashes]


def scripted(prompt: str) -> AIMessage:
    """Stands in for a model. It knows only what is in its prompt."""
    found = re.search(r"From (\S+): .*lasts (\d+ weeks)", prompt)
    return AIMessage(f"{found[2]}, says {found[1]}." if found else "The handbook doesn't say.")


def main(folder: Path, model: Runnable[Any, Any]) -> None:
    settings = chromadb.Settings(anonymized_telemetry=False)
    with chromadb.PersistentClient(folder / "yours", settings) as client, Memory(folder / "biomem") as memory:
        collection = client.create_collection("handbook", embedding_function=None)
        texts = list(HANDBOOK.values())
        collection.add(list(HANDBOOK), embed(texts), [{"source": name, "year": 2025} for name in HANDBOOK], texts)

        retriever = BiomemRetriever(
            memory=memory,
            collection=collection,
            embedder=embed,
            where={"year": 2025},
            budget=40,
            document_prompt=PRINTED,
        )
        documents = retriever.invoke(QUESTION)
        context = "\n\n".join(PRINTED.format(page_content=d.page_content, **d.metadata) for d in documents)
        reply = model.invoke(f"{context}\n\nAnswer from the above, and name the source. {QUESTION}")
        print(f"{context}\n\nquestion: {QUESTION}\nanswer: {reply.text}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), init_chat_model(sys.argv[1]) if len(sys.argv) > 1 else RunnableLambda(scripted))
