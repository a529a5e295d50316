"""The profile: what lasts about each speaker, in their own sentences.

Only the application's edits are stored: in the record's `metadata["profile"]`, under the sentence's key.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._rules import is_rule
from biomem.knowledge._statements import Follower, Said, Statements
from biomem.reading._features import DIMENSIONS
from biomem.store._arrays import Array, Growing
from biomem.store._index import MemoryIndex

KINDS = ("rule", "need", "identity", "taste", "habit", "circumstance")
# A missed need costs more than a wrong one, so it takes less to count as one.
LIKELY_NEED, LIKELY = 0.3, 0.4
# In a longer message, fewer of the sentences are about their writer. A run-on sentence is mostly a request of its day.
_SHORT_UNITS, _IN_LONGER, _RUN_ON_TOKENS, _IN_RUN_ON = 2, 0.2, 28, 0.4
_READ_AS = {"identity": ("identity",), "taste": ("taste",), "habit": ("habit",), "circumstance": ("passing", "change")}
_PERSONAL = ("need", *(kind for kinds in _READ_AS.values() for kind in kinds))
_NAMING = ("name", "nickname", "pronouns")
Key = tuple[int, str]


@dataclass(frozen=True, eq=False)
class Entry:
    said: Said
    kind: str
    chance: float
    pinned: bool
    naming: bool
    """It says what to call the speaker."""


class Profile(Follower):
    """The entries in force. Of the copies of a sentence, the last one stands, unless another is pinned."""

    def __init__(self, index: MemoryIndex, statements: Statements) -> None:
        super().__init__(index, statements)
        self._copies: dict[Key, list[Entry]] = {}
        self._foremost: dict[Key, None] = {}
        """Those that are pinned, or say what to call the speaker."""
        self._keys: list[Key] = []
        self._table = Growing([("number", int), ("is_need", bool)])
        self._vectors = Growing(np.float32, DIMENSIONS)

    def _take(self, rows: list[int]) -> None:
        stated = (said for row in rows for said in self._statements.by_row.get(row, ()))
        new = list[Entry]()
        for entry in filter(None, (_entry(self._index, said) for said in stated)):
            if (key := _key(entry.said)) not in self._copies:
                new.append(entry)
            self._copies.setdefault(key, []).append(entry)
            if entry.pinned or entry.naming:
                self._foremost[key] = None
        self._keys += [_key(entry.said) for entry in new]
        self._table.extend([(entry.said.number, entry.kind == "need") for entry in new])
        self._vectors.extend(self._statements.vectors_of(entry.said for entry in new))

    def _drop(self, rows: list[int]) -> bool:
        return True  # What is in force is looked up each time.

    @property
    def entries(self) -> list[Entry]:
        """Oldest first."""
        rules = self._rules()
        return sorted(self._in_force({**rules, **self._copies}, rules), key=lambda entry: entry.said.when)

    def foremost(self) -> list[Entry]:
        """The rules, and whatever is pinned or says what to call the speaker."""
        rules = self._rules()
        return list(self._in_force({**rules, **self._foremost}, rules))

    def nearest(self, vector: Array, areas: Array) -> list[Iterator[Entry]]:
        """The other entries by their likeness to a request: the needs, and the rest."""
        table, rules = self._table.values, self._rules()
        fit = np.vecdot(self._vectors.values, vector) + self._statements.areas.values[table["number"]] @ areas
        order = np.argsort(-fit)
        kinds = (map(self._keys.__getitem__, order[table["is_need"][order] == need].tolist()) for need in (True, False))
        return [
            self._in_force((k for k in keys if k not in rules and k not in self._foremost), rules) for keys in kinds
        ]

    def _rules(self) -> dict[Key, list[Entry]]:
        rules: dict[Key, list[Entry]] = {}
        for rule in Beliefs.of(self._index).rules:
            entry = Entry(rule, "rule", rule.chance("rule", "standing"), bool(rule.edits.get("pinned")), False)
            rules.setdefault(_key(rule), []).append(entry)
        return rules

    def _in_force(self, keys: Iterable[Key], rules: dict[Key, list[Entry]]) -> Iterator[Entry]:
        index = self._index
        superseded, live = Beliefs.of(index).successors, index.rows.live
        for key in keys:
            own = [
                e for e in self._copies.get(key, ()) if live[e.said.row] and not (e.pinned and is_rule(index, e.said))
            ]
            own = [e for e in (*own, *rules.get(key, ())) if e.pinned or e.said.place not in superseded]
            if len(own) > 1:
                own.sort(key=lambda entry: entry.said.when)
                own = [entry for entry in own if entry.pinned][:1] or own[-1:]
            yield from own


def _key(said: Said) -> Key:
    return said.speaker, said.statement.key


def entry_id(index: MemoryIndex, entry: Entry) -> str:
    return f"{index.ids[entry.said.row]}:{entry.said.statement.key}"


def _entry(index: MemoryIndex, said: Said) -> Entry | None:
    if said.edits.get("removed"):
        return None
    if said.chance(*_PERSONAL) < LIKELY_NEED and not said.edits:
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
