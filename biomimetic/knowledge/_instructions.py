"""Find standing instructions, lasting preferences and their withdrawal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from biomem.knowledge._english import FUNCTION_WORDS, Rule, stems, words
from biomem.knowledge._sentences import Sentence


@dataclass(frozen=True, slots=True)
class Directive:
    """A sentence that should shape later answers, or that takes such a sentence back."""

    unit: int
    kind: Literal["instruction", "preference", "withdrawal"]
    topic: str
    terms: tuple[str, ...]


_STANDING = Rule(r"(?:please )?(?:always|never|from now on)\b")


def find_directives(sentences: Sequence[Sentence]) -> tuple[Directive, ...]:
    """The directives among a user's own sentences."""
    return tuple(
        Directive(
            s.unit, "instruction", "", tuple(stems([w for w in words(s.text[m.end() :]) if w not in FUNCTION_WORDS]))
        )
        for s in sentences
        if (m := _STANDING.match(s.text))
    )


def ends(later: Directive, earlier: Directive) -> bool:
    """Whether `later` withdraws, changes or restates `earlier`."""
    return set(later.terms) == set(earlier.terms)
