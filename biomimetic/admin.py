"""The type of `memory.admin`, and what its methods return."""

from biomem._admin import Admin, Check, Copy, Purge, Reindex
from biomem._portable import Exported, Restored

__all__ = ["Admin", "Check", "Copy", "Exported", "Purge", "Reindex", "Restored"]
