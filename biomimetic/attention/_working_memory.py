"""Working memory: what a session has in mind, from turn to turn."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from itertools import islice
from typing import Any, Self, TypeAlias

from biomem._errors import InputError
from biomem.attention._checks import count
from biomem.attention._topic import Crystal, Topic

Links: TypeAlias = Mapping[int, Mapping[int, float] | Iterable[int]]

_GAIN, _MENTION_GAIN, _FLOW = 0.6, 0.9, 0.15
_HOT, _WARM, _GONE = 0.8, 0.2, 0.01
_FADE, _DEEPENING, _DEEPEST_AFTER, _COOLING = 0.85, 1.5, 5, 2
_INHERITED, _INHERITED_ABOVE = 0.6, 0.3
_SUNK, _RESURFACED, _LIGHTHOUSE_TURNS = 0.05, 0.55, 100
_ASKED, _RESOLVED, _MOST_QUESTIONS = 0.15, 0.3, 20
_HISTORY_TURNS, _HISTORY_ITEMS = 50, 8
_FORMAT = 1
# Pressures are whole ten-thousandths, so that a restart changes nothing.
_STEPS = 1e4


class Heat(StrEnum):
    """An item's pressure in words."""

    HOT = "HOT"
    """Above 0.8: shown in full."""
    WARM = "WARM"
    """Above 0.2: shortened."""
    COLD = "COLD"


class WorkingMemory:
    """The pressure on each item of one session. Items are whole-number keys; no text is kept.

    It tracks the `max_size` items under most pressure, and as many important ones. It is not thread-safe.
    """

    def __init__(self, *, max_size: int = 128) -> None:
        self._max_size = count("max_size", max_size, least=1)
        self._turn = 0
        self._tension = 0.0
        self._pressure: dict[int, float] = {}  # The highest first.
        self._hot_turns: dict[int, int] = {}
        self._carried: dict[int, float] = {}
        self._important: dict[int, None] = {}
        self._resurfaced: dict[int, int] = {}
        self._lit_turn = -1
        self._questions: dict[int, int] = {}  # From a source to the turn that asked.
        self._topic = Topic()
        # A turn is "key:percent key:percent". The state is stored every turn, and strings are far quicker to encode.
        self._history: list[str] = []

    @property
    def turn(self) -> int:
        """How many turns have passed."""
        return self._turn

    @property
    def tension(self) -> float:
        """From 0 to 1: it gains 0.15 with each question, and loses 0.3 on a resolution."""
        return self._tension

    @property
    def open_questions(self) -> tuple[int, ...]:
        """The sources of the last 20 unresolved questions, oldest first."""
        return tuple(self._questions)

    def pressure(self, key: int) -> float:
        """From 0 to 1."""
        return self._pressure.get(key, 0.0)

    def heat(self, key: int) -> Heat:
        """HOT, WARM or COLD, by the item's pressure."""
        pressure = self.pressure(key)
        return Heat.HOT if pressure > _HOT else Heat.WARM if pressure > _WARM else Heat.COLD

    def depth(self, key: int) -> float:
        """The item's basin, from 1 to 2.5. The longer it was hot, the more slowly it fades."""
        return 1 + _DEEPENING * min(self._hot_turns.get(key, 0) / _DEEPEST_AFTER, 1)

    def active(self) -> dict[int, float]:
        """The HOT and WARM items with their pressures, the highest first."""
        return {key: pressure for key, pressure in self._pressure.items() if pressure > _WARM}

    def carried(self) -> dict[int, float]:
        """What counts again in the next turn unless the topic changes: 60% of each activation above 0.3."""
        return dict(self._carried)

    def history(self) -> dict[int, dict[int, float]]:
        """For each of the last 50 turns, by number, the pressures of its top 8 items, to two decimals."""
        return {
            turn: {int(key): int(percent) / 100 for key, percent in (cell.split(":") for cell in row.split())}
            for turn, row in enumerate(self._history, self._turn - len(self._history) + 1)
        }

    def advance(
        self,
        activations: Mapping[int, float],
        *,
        mentioned: Iterable[int] = (),
        links: Links | None = None,
        important: Iterable[int] = (),
        source: int | None = None,
        question: bool = False,
        resolved: bool = False,
        topic_changed: bool = False,
    ) -> Crystal | None:
        """Pass one turn, and return the topic that it ended if that deserves a note.

        Args:
            activations: this turn's own strengths, held to 0..1; what was carried is added here. An item gains 0.6
                times its strength.
            mentioned: items that the turn names directly. They gain 0.9.
            links: for an item, its neighbours, or a mapping of them to weights from 0 to 1. Each neighbour of an
                activated item gains 0.15 of that item's pressure, times the weight.
            important: items that `lighthouse` may bring back, from now on.
            source: the key of this turn's message.
            question: the turn asks something, which stays open until a resolution.
            resolved: the turn settles the topic's questions, or the newest question if the topic has none.
            topic_changed: the turn starts a new topic, and inherits nothing.

        Raises:
            InputError: a key is not a whole number, or a strength not a number. Nothing has changed.
        """
        try:
            strengths, named, marked = _weighted(activations), _keys(mentioned), _keys(important)
            neighbours = {operator.index(key): _weighted(linked) for key, linked in (links or {}).items()}
            source = None if source is None else operator.index(source)
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"Working memory takes whole numbers as keys, and numbers as strengths: {error}"
            ) from error
        self._turn += 1
        crystal = self._end_topic(source, resolved, topic_changed) if resolved or topic_changed else None
        if topic_changed or question or not resolved:
            self._topic.add_source(source)
        if question:
            self._ask(source)
        if not topic_changed:
            for key, strength in self._carried.items():
                strengths[key] = min(strengths.get(key, 0.0) + strength, 1.0)
        strengths |= dict.fromkeys(named, 1.0)
        self._press(strengths, set(named), neighbours)
        kept = {key: pressure for key, pressure in self._pressure.items() if key in strengths}
        self._carried = {
            key: round(_INHERITED * strengths[key], 4) for key in kept if strengths[key] > _INHERITED_ABOVE
        }
        self._topic.observe({key: pressure for key, pressure in kept.items() if pressure > _WARM})
        self._mark(marked)
        self._history = [*self._history[1 - _HISTORY_TURNS :], self._top()]
        return crystal

    def lighthouse(self, fits: Callable[[int], bool] | None = None) -> int | None:
        """Raise one important item that has sunk under 0.05 to 0.55, and return it.

        Call it after `advance`, if the context isn't empty and has budget to spare; `fits` may turn a key down.
        One item resurfaces in a turn, and each at most once in 100 turns.
        """
        if self._lit_turn == self._turn:
            return None
        for key in self._important:
            if self.pressure(key) < _SUNK and key not in self._resurfaced and (fits is None or fits(key)):
                self._resurfaced[key] = self._lit_turn = self._turn
                self._keep(self._pressure | {key: _RESURFACED})
                self._mark([key])  # To the back of the queue, so that each gets its turn.
                if self._history:
                    self._history[-1] = self._top()
                return key
        return None

    def forget(self, keys: Iterable[int]) -> None:
        """Remove every trace of these items or sources."""
        gone = set(keys)
        self._add_tension(-_ASKED * len(gone & self._questions.keys()))
        tables = self._pressure, self._hot_turns, self._carried, self._important, self._resurfaced, self._questions
        for table in tables:
            for key in gone & table.keys():
                del table[key]
        self._topic.forget(gone)
        self._history = [
            " ".join(cell for cell in row.split() if int(cell.partition(":")[0]) not in gone) for row in self._history
        ]

    def state(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        return {
            "format": _FORMAT,
            "turn": self._turn,
            "tension": self._tension,
            "keys": list(self._pressure),
            "pressures": [round(value * _STEPS) for value in self._pressure.values()],
            "hot_turns": _pairs(self._hot_turns),
            "carried": _pairs(self._carried),
            "important": list(self._important),
            "resurfaced": _pairs(self._resurfaced),
            "lit_turn": self._lit_turn,
            "questions": _pairs(self._questions),
            "topic": self._topic.state(),
            "history": list(self._history),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], *, max_size: int = 128) -> Self:
        """The working memory that gave this `state()`."""
        memory = cls(max_size=max_size)
        try:
            if state["format"] != _FORMAT:
                raise ValueError(f"its format is {state['format']!r}, and this version of biomem reads {_FORMAT}")
            memory._turn, memory._lit_turn = int(state["turn"]), int(state["lit_turn"])
            memory._tension = float(state["tension"])
            memory._pressure = {key: n / _STEPS for key, n in zip(state["keys"], state["pressures"], strict=True)}
            memory._hot_turns = dict(state["hot_turns"])
            memory._carried, memory._questions = dict(state["carried"]), dict(state["questions"])
            memory._important, memory._resurfaced = dict.fromkeys(state["important"]), dict(state["resurfaced"])
            memory._topic = Topic.from_state(state["topic"])
            memory._history = list(state["history"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"This is not what WorkingMemory.state() returns: {error!r}") from error
        return memory

    def _end_topic(self, source: int | None, resolved: bool, changed: bool) -> Crystal | None:
        ended, self._topic = self._topic, Topic(first_turn=self._turn)
        if resolved:
            self._add_tension(-_RESOLVED)
            settled = [key for key, turn in self._questions.items() if turn >= ended.first_turn]
            for key in settled or list(self._questions)[-1:]:
                del self._questions[key]
        if not changed:
            ended.add_source(source)
        return ended.crystal(self._turn - 1 if changed else self._turn, resolved=resolved)

    def _ask(self, source: int | None) -> None:
        if source not in self._questions:
            self._add_tension(_ASKED)
        if source is not None:
            self._questions.pop(source, None)
            self._questions[source] = self._turn
            if len(self._questions) > _MOST_QUESTIONS:
                del self._questions[next(iter(self._questions))]

    def _add_tension(self, change: float) -> None:
        self._tension = round(min(max(self._tension + change, 0.0), 1.0), 4)

    def _press(self, strengths: dict[int, float], named: set[int], links: dict[int, dict[int, float]]) -> None:
        """Fade, gain, flow, and then deepen or fill the basins."""
        hot_turns = self._hot_turns
        pressure = {
            key: value * (_FADE ** (1 / self.depth(key)) if key in hot_turns else _FADE)
            for key, value in self._pressure.items()
        }
        for key, strength in strengths.items():
            pressure[key] = min(pressure.get(key, 0.0) + (_MENTION_GAIN if key in named else _GAIN * strength), 1.0)
        # Read before any is added, so that pressure flows one hop, whatever the order of the links.
        flows = [(key, _FLOW * pressure[key]) for key in links if key in strengths]
        for key, flow in flows:
            for other, weight in links[key].items():
                if other != key:
                    pressure[other] = min(pressure.get(other, 0.0) + flow * weight, 1.0)
        self._keep(pressure)
        self._hot_turns = {}
        for key, value in self._pressure.items():
            turns = hot_turns.get(key, 0) + (1 if value > _HOT else -_COOLING)
            if turns > 0:
                self._hot_turns[key] = turns

    def _keep(self, pressure: dict[int, float]) -> None:
        highest = sorted(pressure.items(), key=operator.itemgetter(1), reverse=True)[: self._max_size]
        self._pressure = {key: round(value * _STEPS) / _STEPS for key, value in highest if value >= _GONE}

    def _mark(self, important: list[int]) -> None:
        for key in important:
            self._important.pop(key, None)
            self._important[key] = None
        for key in list(self._important)[: -self._max_size]:
            del self._important[key]
        self._resurfaced = {
            key: turn for key, turn in self._resurfaced.items() if self._turn - turn < _LIGHTHOUSE_TURNS
        }

    def _top(self) -> str:
        return " ".join(f"{key}:{value * 100:.0f}" for key, value in islice(self._pressure.items(), _HISTORY_ITEMS))


def _keys(keys: Iterable[int]) -> list[int]:
    return [operator.index(key) for key in keys]


def _weighted(items: Mapping[int, float] | Iterable[int]) -> dict[int, float]:
    """Plain keys and weights up to 1, without those that are 0, negative or NaN."""
    if isinstance(items, Mapping):
        return {operator.index(key): min(float(weight), 1.0) for key, weight in items.items() if weight > 0}
    return dict.fromkeys(_keys(items), 1.0)


def _pairs(table: Mapping[int, float]) -> list[list[float]]:
    """JSON would turn a mapping's keys into strings."""
    return [[key, value] for key, value in table.items()]
