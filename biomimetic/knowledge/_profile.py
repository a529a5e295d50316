"""The profile: what lasts about each speaker, in their own sentences.

Only the application's edits are stored: in the record's `metadata["profile"]`, under the sentence's key.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._rules import is_rule
from biomem.knowledge._statements import Said, Statements
from biomem.reading._features import DIMENSIONS
from biomem.store._arrays import Array
from biomem.store._index import MemoryIndex, PerIndex

KINDS = ("rule", "need", "identity", "taste", "habit", "circumstance")
# A missed need costs more than a wrong one, so it takes less to count as one.
LIKELY_NEED, LIKELY = 0.3, 0.4
# In a longer message, fewer of the sentences are about their writer. A run-on sentence is mostly a request of its day.
_SHORT_UNITS, _IN_LONGER, _RUN_ON_TOKENS, _IN_RUN_ON = 2, 0.2, 28, 0.4
_READ_AS = {"identity": ("identity",), "taste": ("taste",), "habit": ("habit",), "circumstance": ("passing", "change")}
_NAMING = ("name", "nickname", "pronouns")


@dataclass(frozen=True, eq=False)
class Entry:
    said: Said
    kind: str
    chance: float
    pinned: bool
    naming: bool
    """It says what to call the speaker."""


@dataclass(frozen=True, eq=False)
class Profile:
    """The entries in force, oldest first, and each one's vector."""

    entries: list[Entry]
    vectors: Array

    @classmethod
    def of(cls, index: MemoryIndex) -> Profile:
        """Hold the index's lock."""
        state, said = _STATES.of(index, until_erasure=True), Statements.of(index).said
        if state.profile is None or state.seen < len(said):
            state.entries += filter(None, (_entry(index, each) for each in said[state.seen :]))
            state.seen, state.profile = len(said), _in_force(index, state.entries)
        return state.profile


class _State:
    def __init__(self, _: MemoryIndex) -> None:
        self.seen, self.entries = 0, list[Entry]()
        self.profile: Profile | None = None


_STATES = PerIndex(_State)


def entry_id(index: MemoryIndex, entry: Entry) -> str:
    return f"{index.ids[entry.said.row]}:{entry.said.statement.key}"


def _entry(index: MemoryIndex, said: Said) -> Entry | None:
    if said.edits.get("removed") or (said.edits.get("pinned") and is_rule(index, said)):
        return None
    chances = {kind: said.chance(*kinds) for kind, kinds in _READ_AS.items()}
    kind, chance = max(chances, key=chances.__getitem__), sum(chances.values()) + said.chance("need")
    tokens = index.units.values["tokens"][index.rows.first_unit[said.row] + said.statement.unit]
    doubt = max(_IN_LONGER * (index.rows.units[said.row] > _SHORT_UNITS), _IN_RUN_ON * (tokens > _RUN_ON_TOKENS))
    if said.chance("need") >= LIKELY_NEED + doubt:
        kind = "need"
    elif chance < LIKELY + doubt and not said.edits.get("pinned"):
        return None
    claims = (fields for fields in index.findings[said.row].get("facts", ()) if fields[0] == said.statement.unit)
    naming = any(not subject and predicate in _NAMING for _, subject, _, predicate, *_ in claims)
    return Entry(
        said, kind, said.chance(kind) if kind == "need" else min(chance, 1.0), bool(said.edits.get("pinned")), naming
    )


def _in_force(index: MemoryIndex, entries: list[Entry]) -> Profile:
    beliefs = Beliefs.of(index)
    rules = [
        Entry(rule, "rule", rule.chance("rule", "standing"), bool(rule.edits.get("pinned")), False)
        for rule in beliefs.rules
    ]
    latest: dict[tuple[int, str], Entry] = {}
    for entry in sorted([*entries, *rules], key=lambda entry: entry.said.when):
        if entry.pinned or entry.said.place not in beliefs.successors:
            again = latest.pop(key := (entry.said.speaker, entry.said.statement.key), None)
            latest[key] = again if again and again.pinned else entry
    kept = list(latest.values())
    return Profile(kept, np.array([entry.said.vector for entry in kept], np.float32).reshape(-1, DIMENSIONS))
