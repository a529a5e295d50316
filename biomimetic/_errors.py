"""The library's errors. They live in the lowest layer so that every layer can raise them."""

from __future__ import annotations


class BiomemError(Exception):
    """The base of every error that biomem raises on purpose."""


class InputError(BiomemError, ValueError):
    """An argument or a message is malformed. Nothing was stored."""


class SettingsError(BiomemError, ValueError):
    """A setting is wrong, or names something that can't be loaded."""


class LimitError(BiomemError, ValueError):
    """An input is larger than biomem accepts. Nothing was stored."""


class StoreError(BiomemError):
    """The store can't be opened, read or written."""


class BudgetError(BiomemError):
    """What must be sent doesn't fit: it takes `needed` tokens, and the budget is `budget`."""

    def __init__(self, needed: int, budget: int, what: str = "What must be sent") -> None:
        super().__init__(needed, budget, what)
        self.needed = needed
        self.budget = budget

    def __str__(self) -> str:
        return (
            f"{self.args[2]} needs {self.needed} tokens, but the budget is {self.budget}. "
            f"Raise the budget to {self.needed} or more, or send less."
        )
