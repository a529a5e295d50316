"""biomem for LangChain and LangGraph."""

from biomem.adapters.shared._options import require

require("langchain", "langchain")

from biomem.adapters.langchain._middleware import BiomemMiddleware  # noqa: E402
from biomem.adapters.langchain._retrieval import BiomemCompressor, BiomemRetriever  # noqa: E402
from biomem.adapters.langchain._runnables import BiomemChat, BiomemPrompt  # noqa: E402
from biomem.adapters.langchain._store import BiomemStore  # noqa: E402
from biomem.adapters.langchain._tools import memory_tools  # noqa: E402

__all__ = [
    "BiomemChat",
    "BiomemCompressor",
    "BiomemMiddleware",
    "BiomemPrompt",
    "BiomemRetriever",
    "BiomemStore",
    "memory_tools",
]
