"""What one read is asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from biomem._results import Item
from biomem.compose._background import Background
from biomem.compose._question import Question
from biomem.compose._runtime import Reader
from biomem.knowledge._beliefs import Place
from biomem.store._arrays import Array
from biomem.store._filters import Filter

Render = Callable[[Item], str]
"""How a framework will print an item. That is what counts toward the budget."""


class Wanted(NamedTuple):
    """What a retriever's results must keep to. Each is a field of `Request`."""

    budget: int
    limit: int | None
    render: Render
    shorten: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    """A question, with the limits on its answer. Rows and places are those of the reader's own index."""

    view: Reader
    question: Question
    now: datetime
    budget: int
    limit: int | None = None
    """The most records."""
    where: Filter = field(default_factory=Filter)
    background: Sequence[Background] = ()
    shown: Sequence[int] = ()
    """The rows that the prompt has elsewhere."""
    pinned: Collection[Place] | None = None
    """The standing instructions, if the prompt has those elsewhere."""
    speaker: str | None = None
    """The name of the one who asks, in a group."""
    is_delegated: bool = False
    """An agent asks, on the user's behalf."""
    source: int | None = None
    """The row of the question itself, if it is stored."""
    prior: Array | None = None
    """Another retriever's opinion of each row. Its results pass no gate, and aren't grouped."""
    render: Render | None = None
    """Asks for separate passages, as a retriever gives them, instead of a transcript."""
    is_search: bool = False
    """The application asks for matches, rather than for what a chat should get unasked."""
    shorten: bool = True
