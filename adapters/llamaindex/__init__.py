"""biomem for LlamaIndex: memory for agents and chat engines, retrieval for query engines, and agent tools."""

from biomem.adapters.shared._options import require

require("llama_index.core", "llamaindex")

from biomem.adapters.llamaindex._block import BiomemMemoryBlock  # noqa: E402
from biomem.adapters.llamaindex._events import BiomemEvent  # noqa: E402
from biomem.adapters.llamaindex._memory import BiomemMemory  # noqa: E402
from biomem.adapters.llamaindex._retrieval import BiomemPostprocessor, BiomemRetriever  # noqa: E402
from biomem.adapters.llamaindex._tools import BiomemToolRetriever, memory_tools  # noqa: E402

__all__ = [
    "BiomemEvent",
    "BiomemMemory",
    "BiomemMemoryBlock",
    "BiomemPostprocessor",
    "BiomemRetriever",
    "BiomemToolRetriever",
    "memory_tools",
]
