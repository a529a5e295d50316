"""biomem for LangChain and LangGraph."""

from biomem.adapters._shared import require

require("langchain", "langchain")

from biomem.adapters.langchain._middleware import BiomemMiddleware  # noqa: E402
from biomem.adapters.langchain._tools import memory_tools  # noqa: E402

__all__ = ["BiomemMiddleware", "memory_tools"]
