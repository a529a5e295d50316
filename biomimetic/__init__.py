"""Memory for LangChain and LlamaIndex: the right memories inside a token budget."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from biomem._errors import BiomemError, BudgetError, InputError, LimitError, SettingsError, StoreError

if TYPE_CHECKING:
    from biomem._memory import Memory
    from biomem._results import (
        Candidate,
        Citation,
        Context,
        Explanation,
        Fact,
        Hit,
        Instruction,
        Item,
        Level,
        Mode,
        Page,
        ProfileEntry,
        Prompt,
        Record,
        Synced,
        Version,
    )
    from biomem._settings import Settings
    from biomem.admin._consolidation import Consolidation
    from biomem.engrams._engrams import Engram, Engrams, Suggestion

__all__ = [
    "BiomemError",
    "BudgetError",
    "Candidate",
    "Citation",
    "Consolidation",
    "Context",
    "Engram",
    "Engrams",
    "Explanation",
    "Fact",
    "Hit",
    "InputError",
    "Instruction",
    "Item",
    "Level",
    "LimitError",
    "Memory",
    "Mode",
    "Page",
    "ProfileEntry",
    "Prompt",
    "Record",
    "Settings",
    "SettingsError",
    "StoreError",
    "Suggestion",
    "Synced",
    "Version",
]

# Each is loaded at its first use, so that `biomem --help` doesn't wait for numpy and SQLAlchemy.
_MODULES = {
    **dict.fromkeys(("Engram", "Engrams", "Suggestion"), "engrams._engrams"),
    "Consolidation": "admin._consolidation",
    "Memory": "_memory",
    "Settings": "_settings",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'biomem' has no attribute {name!r}")
        return getattr(importlib.import_module(f"biomem.{_MODULES.get(name, '_results')}"), name)

    def __dir__() -> list[str]:
        return __all__
