"""The type of `memory.admin`, and what its methods return."""

from biomem.admin._admin import Admin, Check, Copy, Purge, Reindex
from biomem.admin._portable import Exported, Restored

__all__ = ["Admin", "Check", "Copy", "Exported", "Purge", "Reindex", "Restored"]
