"""Compare two values of one predicate."""

from __future__ import annotations

from enum import Enum, auto

from biomem.knowledge._english import FUNCTION_WORDS, words


class Relation(Enum):
    """How one value stands to another."""

    SAME = auto()
    NARROWER = auto()
    COMPATIBLE = auto()
    DIFFERENT = auto()


def relation(predicate: str, first: str, second: str) -> Relation:
    """How `first` stands to `second`."""
    a, b = (set(words(value)) - FUNCTION_WORDS for value in (first, second))
    if a == b:
        return Relation.SAME
    return Relation.NARROWER if a > b else Relation.COMPATIBLE if a < b else Relation.DIFFERENT
