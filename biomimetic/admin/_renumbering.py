"""A session's attention names records by number, and each store numbers its records in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from biomem.attention import Habituation, WorkingMemory


def renumbered(
    attention: Mapping[str, Any], numbers: Mapping[int, int], fingerprint: Callable[[int, int], int]
) -> dict[str, Any]:
    """The state under new numbers, without the records that have none, such as a library's.

    `fingerprint` takes a record's old number and the version of it that was shown, and gives that version's new mark.
    """
    state = dict(attention)
    if shown := state.get("habituation"):
        Habituation.from_state(shown)  # It refuses a malformed one.
        state["habituation"] = [
            [key, mark, count] if isinstance(key, str) else [numbers[key], fingerprint(key, mark), count]
            for key, mark, count in shown
            if isinstance(key, str) or key in numbers
        ]
    if working := state.get("working"):
        state["working"] = _working(WorkingMemory.from_state(working).state(), numbers)
    return state


def _working(state: dict[str, Any], numbers: Mapping[int, int]) -> dict[str, Any]:
    def table(rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
        # A question that was never stored has a negative key.
        return [[numbers.get(key, key), *rest] for key, *rest in rows if key < 0 or key in numbers]

    def keys(listed: Iterable[int]) -> list[int]:
        return [key for (key,) in table([key] for key in listed)]

    def turn(cells: str) -> str:
        pairs = (cell.split(":") for cell in cells.split())
        return " ".join(f"{key}:{percent}" for key, percent in table((int(key), int(rest)) for key, rest in pairs))

    pressures, topic = table(zip(state["keys"], state["pressures"], strict=True)), state["topic"]
    return {
        **state,
        "keys": [key for key, _ in pressures],
        "pressures": [pressure for _, pressure in pressures],
        **{name: table(state[name]) for name in ("hot_turns", "carried", "resurfaced", "questions")},
        "important": keys(state["important"]),
        "topic": {
            **topic,
            "sources": keys(topic["sources"]),
            "runs": table(topic["runs"]),
            "bonded": table(topic["bonded"]),
        },
        "history": [turn(cells) for cells in state["history"]],
    }
