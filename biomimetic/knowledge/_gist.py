"""The gist of some messages, in their own sentences: each fact once, then what covers the most of the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from biomem.knowledge._beliefs import Beliefs, Place
from biomem.knowledge._masking import covered_text
from biomem.prompt._transcript import label
from biomem.reading._claims import Claim
from biomem.store._arrays import Array, ranges
from biomem.store._index import MemoryIndex
from biomem.store._schema import Mark
from biomem.text._credentials import marked
from biomem.text._cuts import printable

BY_LLM = "written by an LLM"
"""A summary's `name`, which a prompt shows beside its role."""
SHARE, LEAST_TOKENS, MOST_TOKENS = 0.2, 60, 400
_LINE_TOKENS = 4
_WEIGHED_UNITS = 2000
_PARAPHRASE = 0.6
_FACTORS = {
    Mark.FIRST_PERSON: 1.3,
    Mark.NAME: 1.2,
    Mark.NUMBER: 1.15,
    Mark.TIME: 1.2,
    Mark.PAST: 1.1,
    Mark.SECOND_PERSON: 0.8,
    Mark.QUESTION: 0.7,
    Mark.LEANS: 0.5,
    Mark.HEADING: 0.5,
    Mark.CODE: 0.3,
    Mark.JSON: 0.3,
    Mark.FILLER: 0.01,
}
_ROLE_FACTORS = {"user": 1.0, "assistant": 0.7}
_OTHER_ROLES = 0.3


def speaker(index: MemoryIndex, row: int) -> str:
    """Only a person or the assistant speaks under a name alone, so that nothing else can pass for one."""
    role, name = (index.strings[code] for code in (index.rows.role.item(row), index.rows.name.item(row)))
    if index.labels.get(row, {}).get("metadata", {}).get("origin") == "agent":
        return "agent"
    if not name:
        return role or ""
    return label(name) if role in _ROLE_FACTORS else f"{role} ({label(name)})"


def unit_terms(index: MemoryIndex, unit: int) -> frozenset[int]:
    start = index.unit_first_term.values[unit]
    return frozenset(index.postings.stream.values[start : start + index.units.values["terms"][unit]].tolist())


def extract(index: MemoryIndex, rows: Sequence[int]) -> str:
    """A line for each message that is quoted, in order, with a mark at each cut. Empty if they have no text."""
    units = ranges(index.rows.first_unit[list(rows)], index.rows.units[list(rows)])
    if not len(units):
        return ""
    budget = int(np.clip(SHARE * index.rows.tokens[list(rows)].sum(), LEAST_TOKENS, MOST_TOKENS))
    facts, left_out = _merged_facts(index, rows)
    chosen = _choose(index, units, facts, left_out, budget)
    place = {row: i for i, row in enumerate(rows)}
    chosen.sort(key=lambda unit: (place[index.unit_row.values.item(unit)], unit))
    lines = [_line(index, int(row), list(own)) for row, own in groupby(chosen, key=index.unit_row.values.__getitem__)]
    return "\n".join([f"From {len(rows)} message{'s' * (len(rows) > 1)}:", *lines]) if lines else ""


def _merged_facts(index: MemoryIndex, rows: Sequence[int]) -> tuple[set[int], set[int]]:
    """The units that last gave each fact or rule, and those that only gave one earlier or have been superseded."""
    latest: dict[tuple[object, ...], int] = {}
    places: dict[int, Place] = {}
    for row in rows:
        found, first, who = index.findings.get(row, {}), int(index.rows.first_unit[row]), speaker(index, row)
        claims = map(Claim._make, found.get("facts", ()))
        said = [(c.unit, (c.subject, c.owned, c.predicate, c.object.casefold(), c.ended)) for c in claims]
        marks = index.units.values["marks"][first : first + index.rows.units[row]]
        rules = np.flatnonzero(marks & Mark.DIRECTIVE).tolist()
        for unit, what in [*said, *((unit, unit_terms(index, first + unit)) for unit in rules)]:
            latest[who, what], places[first + unit] = first + unit, (row, unit)
    successors = Beliefs.of(index).successors if places else {}
    standing = {unit for unit in latest.values() if places[unit] not in successors}
    return standing, places.keys() - standing


def _choose(index: MemoryIndex, units: Array, facts: set[int], left_out: set[int], budget: int) -> list[int]:
    """Greedy coverage: a term is worth its rarity in this memory and its spread over these units, and counts once."""
    table = index.units.values[units]
    roles = index.rows.role[index.unit_row.values[units]].tolist()
    factors = np.array([_ROLE_FACTORS.get(index.strings[role] or "", _OTHER_ROLES) for role in roles])
    for mark, factor in _FACTORS.items():
        factors *= np.where(table["marks"] & mark, factor, 1)
    weighed = np.sort(np.argsort(-(factors + np.isin(units, list(facts))), kind="stable")[:_WEIGHED_UNITS]).tolist()
    cost = {int(units[i]): int(table["tokens"][i]) + _LINE_TOKENS for i in weighed if units[i] not in left_out}
    scale = {int(units[i]): factors[i] / (table["tokens"][i] + 2.0 * _LINE_TOKENS) ** 0.7 for i in weighed}
    terms = {unit: unit_terms(index, unit) for unit in cost}
    spread = Counter(term for own in terms.values() for term in own)
    rarity = np.log1p(np.count_nonzero(index.rows.live) / np.maximum(index.postings.frequency.values[list(spread)], 1))
    worth = dict(zip(spread, (rarity * np.sqrt(list(spread.values()))).tolist(), strict=True))
    chosen: list[int] = []
    stated = 0
    while waiting := [unit for unit in cost if cost[unit] <= budget or not chosen]:
        gains = {unit: scale[unit] * sum(worth[term] for term in terms[unit]) for unit in waiting}
        # Facts come first, but leave room for what else happened.
        pool = ([unit for unit in waiting if unit in facts] if stated < budget else None) or waiting
        best = max(pool, key=gains.__getitem__)
        empty = not gains[best] or index.units.values["marks"][best] & Mark.FILLER
        if chosen and best not in facts and empty:
            break
        chosen.append(best)
        stated += cost[best] * (best in facts)
        budget -= cost.pop(best)
        worth.update(dict.fromkeys(terms[best], 0.0))
    return chosen


def _line(index: MemoryIndex, row: int, units: list[int]) -> str:
    text, (first, count) = (
        printable(covered_text(index.contents([row])[0], index.masks)),
        (index.rows.first_unit.item(row), index.rows.units.item(row)),
    )
    parts, expected = [], first
    for unit in units:
        span = index.units.values[unit]
        parts += ["…"] * (unit != expected) + marked(text[span["start"] : span["end"]]).split()
        expected = unit + 1
    return f"- {speaker(index, row)}: {' '.join(parts + ['…'] * (expected != first + count))}"


def transcript(index: MemoryIndex, rows: Sequence[int], heading: str) -> str:
    """The messages in full, for a summariser."""
    said = zip(rows, (marked(covered_text(content, index.masks)) for content in index.contents(rows)), strict=True)
    return "\n".join([heading, *(f"{speaker(index, row)}: {printable(text)}" for row, text in said if text)])


def superseded_in(index: MemoryIndex, gist: int, successors: Mapping[int, Mapping[int, Place]]) -> dict[int, Place]:
    """A summary's units that repeat what has been superseded since it was written, each with what holds now.

    `successors` has the same for the records that say things first-hand.
    """
    sources = {index.by_seq.get(seq, -1) for seq, _ in index.links.get(gist, ())}
    first, count, name = (index.rows.first_unit.item(gist), index.rows.units.item(gist), index.rows.name.item(gist))
    least, found = _PARAPHRASE if index.strings[name] == BY_LLM else 1.0, {}
    for row in sorted(sources & successors.keys()):
        for unit, new in successors[row].items():
            old = unit_terms(index, int(index.rows.first_unit[row]) + unit)
            for own in range(count) if old else ():
                terms = unit_terms(index, first + own)
                added = unit_terms(index, int(index.rows.first_unit[new[0]]) + new[1]) - old
                tells_the_change = new[0] in sources and added & terms
                if len(old & terms) >= least * len(old) and not tells_the_change:
                    found[own] = new
    return found
