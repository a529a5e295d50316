"""Crystallization: which items stayed active together during one topic."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

_ITEMS = 2
_TURNS = 3
_PEAK = 0.6
_MOST_ITEMS = 12
_MOST_SOURCES = 20


@dataclass(frozen=True, kw_only=True)
class Crystal:
    """A finished topic that deserves a note."""

    items: tuple[int, ...]
    """Up to 12 items that stayed active together, the highest peak first."""
    sources: tuple[int, ...]
    """The keys of the topic's messages in order: the first, and up to 19 of the last."""
    first_turn: int
    last_turn: int
    resolved: bool
    """Whether it was settled, and not just left."""


@dataclass
class Topic:
    """The turns since the last resolution or change of topic."""

    first_turn: int = 1
    sources: list[int] = field(default_factory=list)
    runs: dict[int, tuple[int, float]] = field(default_factory=dict)
    """For each item active now: for how many turns in a row, and its peak pressure."""
    bonded: dict[int, float] = field(default_factory=dict)

    def observe(self, active: Mapping[int, float]) -> None:
        """Count a turn in which these items were active, at these pressures."""
        earlier, self.runs = self.runs, {}
        for key, pressure in active.items():
            turns, peak = earlier.get(key, (0, 0.0))
            self.runs[key] = turns + 1, max(peak, pressure)
        together = {key: peak for key, (turns, peak) in self.runs.items() if turns >= _TURNS and peak > _PEAK}
        if len(together) >= _ITEMS:
            for key, peak in together.items():
                self.bonded[key] = max(peak, self.bonded.get(key, 0.0))
            self.bonded = dict(sorted(self.bonded.items(), key=lambda pair: -pair[1])[:_MOST_ITEMS])

    def add_source(self, key: int | None) -> None:
        if key is not None and key not in self.sources:
            self.sources.append(key)
            # The first says what was asked, and the last ones what was settled.
            del self.sources[1 : -(_MOST_SOURCES - 1)]

    def crystal(self, last_turn: int, *, resolved: bool) -> Crystal | None:
        if len(self.bonded) < _ITEMS:
            return None
        return Crystal(
            items=tuple(self.bonded),
            sources=tuple(self.sources),
            first_turn=self.first_turn,
            last_turn=last_turn,
            resolved=resolved,
        )

    def forget(self, keys: Collection[int]) -> None:
        self.sources = [key for key in self.sources if key not in keys]
        for key in keys:
            self.runs.pop(key, None)
            self.bonded.pop(key, None)

    def state(self) -> dict[str, Any]:
        return {
            "first_turn": self.first_turn,
            "sources": list(self.sources),
            "runs": [[key, *run] for key, run in self.runs.items()],
            "bonded": [list(pair) for pair in self.bonded.items()],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        runs = {key: (turns, peak) for key, turns, peak in state["runs"]}
        return cls(state["first_turn"], list(state["sources"]), runs, dict(state["bonded"]))
