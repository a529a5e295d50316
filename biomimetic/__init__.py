"""Memory for LangChain and LlamaIndex: the right memories inside a token budget."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from biomem.prompt._errors import BiomemError, BudgetError, InputError, LimitError, SettingsError, StoreError

if TYPE_CHECKING:
    from biomem._explanation import Candidate, Explanation
    from biomem._memory import Memory
    from biomem._results import Context, Fact, Hit, Instruction, Item, Prompt, Record, Version
    from biomem._settings import Settings
    from biomem.attention._modes import Mode
    from biomem.knowledge._consolidation import Consolidation
    from biomem.knowledge._engrams import Engram, Engrams, Suggestion
    from biomem.prompt._levels import Level

__all__ = [
    "BiomemError",
    "BudgetError",
    "Candidate",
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
    "Prompt",
    "Record",
    "Settings",
    "SettingsError",
    "StoreError",
    "Suggestion",
    "Version",
]

# Each is loaded at its first use, so that `biomem --help` doesn't wait for numpy and SQLAlchemy.
_MODULES = {
    **dict.fromkeys(("Candidate", "Explanation"), "_explanation"),
    **dict.fromkeys(("Context", "Fact", "Hit", "Instruction", "Item", "Prompt", "Record", "Version"), "_results"),
    **dict.fromkeys(("Engram", "Engrams", "Suggestion"), "knowledge._engrams"),
    "Consolidation": "knowledge._consolidation",
    "Level": "prompt._levels",
    "Memory": "_memory",
    "Mode": "attention._modes",
    "Settings": "_settings",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'biomem' has no attribute {name!r}")
        return getattr(importlib.import_module(f"biomem.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
