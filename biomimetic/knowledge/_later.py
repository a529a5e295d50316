"""The later word on a statement: its fix, change, denial or withdrawal.

A link marks nothing as superseded. A prompt shows both sentences with their dates, so a wrong one costs only a line.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from biomem.knowledge._statements import Place, Said, Statements, earlier_rows, same_speaker
from biomem.reading._features import DIMENSIONS
from biomem.reading._kinds import FACTUAL, RULES
from biomem.store._arrays import Array, Growing
from biomem.store._index import IndexState, MemoryIndex, PerIndex
from biomem.store._schema import Mark

MAYBE_FIX, MAYBE_CHANGE, LIKELY_CHANGE = 0.25, 0.15, 0.5
FIXED_MESSAGES = 3
"""A fix may be of any of its speaker's last few messages."""
# A change is about the few earlier statements that it is most like, however little that is.
LEAST_COSINE, DOUBTFUL_COSINE, NEAREST, NEAR_THE_BEST = 0.08, 0.22, 3, 0.15
# With no sign of a change, a later statement must be about the very same thing.
RESTATED_COSINE, RESTATED_RULE_COSINE = 0.55, 0.8
# Among many like it, such as the lines of a log, a statement is replaced only by one that surely tells of a change.
SERIES, SURE_CHANGE = 4, 0.7
_TIED_COSINE = 0.2
_VALUED = ("need", "identity", "detail", "change", "fix", *RULES)
_BARE_TERMS, _MOST_EACH, _SHORT_TOKENS, _LONG_TOKENS = 2, 2, 24, 40


class LaterWords(IndexState):
    """Get one from `LaterWords.of`, while holding the index's lock."""

    def __init__(self, index: MemoryIndex) -> None:
        super().__init__(index)
        self._statements = Statements.of(index)
        self._rows = 0
        self._fixes: dict[int, list[Place]] = defaultdict(list)
        self._numbers: dict[Said, int] = {}
        self._vectors = Growing(np.float32, DIMENSIONS)
        self._table = Growing(
            [("speaker", int), ("at", int), ("seq", int), ("of_rule", "f4"), ("change", "f4"), ("valued", "f4")]
        )
        self._bars: dict[int, float] = {}
        self._changes: dict[Said, list[Place]] = {}

    @classmethod
    def of(cls, index: MemoryIndex) -> LaterWords:
        statements, known = Statements.of(index), _LATER.of(index, until_erasure=True)
        for row in statements.rows[known._rows :]:
            known._take(row)
        known._rows = len(statements.rows)
        return known

    def on(self, place: Place) -> list[Place]:
        """The sentences that directly follow up on this one."""
        row, unit = place
        found = [fix for fix in self._fixes.get(row, ()) if fix[0] != row or fix[1] > unit]
        for said in self._statements.by_row.get(row, ()):
            if said.statement.unit == unit:
                if said not in self._changes:
                    self._changes[said] = self._changes_to(self._numbers[said])
                found += self._changes[said]
        return found

    def fixed_by(self, places: set[Place]) -> Iterator[Place]:
        """For each of these that is a fix, the last of its speaker's own messages that it may be of."""
        index = self._index
        for fix in places.intersection(fix for fixes in self._fixes.values() for fix in fixes):
            stated = [said for said in self._statements.by_row.get(fix[0], ()) if said.place == fix]
            rows = [row for row, fixes in self._fixes.items() if fix in fixes and row != fix[0]]
            own = [row for row in rows if same_speaker(index, row, fix[0])]
            if own and all(said.chance("fix") >= LIKELY_CHANGE for said in stated):
                row = max(own, key=index.rows.seq.item)
                yield from ((row, unit) for unit in range(index.rows.units[row]))

    def _take(self, row: int) -> None:
        index, own = self._index, self._statements.by_row.get(row, [])
        # Amid much else, a faint sign of a fix or a change is seldom one.
        is_long = index.rows.tokens[row] > _LONG_TOKENS
        kinds, least = (("fix",), LIKELY_CHANGE) if is_long else (("fix", "withdrawal"), MAYBE_FIX)
        fixes = [said.place for said in own if said.chance(*kinds) >= least]
        # A few words with a number, after a number, may be a fix in any language.
        is_bare = (
            index.rows.terms[row] <= _BARE_TERMS
            and index.rows.marks[row] & (Mark.NUMBER | Mark.QUESTION) == Mark.NUMBER
        )
        if fixes or is_bare:
            self._fixes[row] += fixes
            for earlier in self._fixed_by(row, is_worded=bool(fixes)):
                self._fixes[earlier] += fixes or [(row, 0)]
        for said in own:
            own_change = said.chance("change", "withdrawal", "fix")
            if own_change < LIKELY_CHANGE and is_long:
                own_change = 0.0
            of_rule = own_change if index.rows.tokens[row] <= _SHORT_TOKENS else float(said.chance("withdrawal") > 0.5)
            change = of_rule, max(own_change, said.chance("changed"))
            self._table.extend([(said.speaker, *said.when[:2], *change, said.chance(*_VALUED))])
            self._vectors.extend([said.vector])
            self._numbers[said] = len(self._numbers)
        if own:
            self._changes = {}

    def _fixed_by(self, row: int, *, is_worded: bool) -> Iterator[int]:
        """The messages that a fix may be of. One that names nothing is of the last thing that its speaker stated."""
        index, by_row, passed = self._index, self._statements.by_row, 0
        needs_tie = not is_worded
        for earlier in earlier_rows(index, row):
            is_own = same_speaker(index, row, earlier)
            is_numeric = index.rows.marks[earlier] & index.rows.marks[row] & Mark.NUMBER
            pairs = product(by_row.get(row, ()), by_row.get(earlier, ()))
            is_tied = is_numeric or any(float(new.vector @ old.vector) >= _TIED_COSINE for new, old in pairs)
            is_other_person = not is_own and index.rows.role[earlier] == index.rows.role[row]
            if is_tied or not (needs_tie or is_other_person):
                yield earlier
            needs_tie |= bool(is_numeric or (is_own and by_row.get(earlier)))
            if (passed := passed + is_own) == (FIXED_MESSAGES if is_worded else 2):
                return

    def _after(self, number: int) -> Array:
        """For each statement, 1 if its speaker said it after this one, -1 if before, and otherwise 0."""
        table, own = self._table.values, self._table.values[number]
        order = np.where(
            table["at"] == own["at"], np.sign(table["seq"] - own["seq"]), np.where(table["at"] > own["at"], 1, -1)
        )
        return np.where(table["speaker"] == own["speaker"], order, 0)

    def _changes_to(self, number: int) -> list[Place]:
        table, order = self._table.values, self._after(number)
        cosines = self._vectors.values @ self._vectors.values[number]
        alike = (cosines >= RESTATED_COSINE) & (order != 0)
        in_series = np.count_nonzero(alike) >= SERIES
        said = self._statements.said[number]
        restated = alike & (table["valued"] > 0.5) & (table["valued"][number] > 0.5) & (not in_series)
        # What is linked to a rule is in every prompt, so it must be a withdrawal or a short message.
        if is_rule := said.chance(*RULES) > 0.5:
            restated &= cosines >= RESTATED_RULE_COSINE
        change = table["of_rule" if is_rule else "change"]
        # The less sure that one is a change, or that the other can change, the more alike they must be.
        least = np.where(change >= LIKELY_CHANGE, LEAST_COSINE, DOUBTFUL_COSINE)
        least = least + DOUBTFUL_COSINE * (
            (said.chance(*FACTUAL, *RULES) < 0.4) + (said.chance(*_VALUED, "passing") < 0.4)
        )
        changing = (change >= (SURE_CHANGE if in_series else MAYBE_CHANGE)) & (cosines >= least)
        if np.count_nonzero(changing & alike) >= SERIES:
            changing &= ~alike
        later = np.flatnonzero((order > 0) & (restated | changing))
        nearest = later[np.argsort(-cosines[later])[: 4 * NEAREST]].tolist()
        found = (other for other in nearest if (alike[other] and not in_series) or cosines[other] >= self._bar(other))
        kept = [
            other for i, other in enumerate(islice(found, _MOST_EACH)) if not i or cosines[other] >= 2 * DOUBTFUL_COSINE
        ]
        return [self._statements.said[other].place for other in kept]

    def _bar(self, change: int) -> float:
        """How like a change an earlier statement must be, to be among those that it is about."""
        if change not in self._bars:
            cosines = np.sort((self._vectors.values @ self._vectors.values[change])[self._after(change) < 0])
            self._bars[change] = max(cosines[-NEAREST:][0], cosines[-1] - NEAR_THE_BEST) - 1e-4
        return self._bars[change]


_LATER = PerIndex(LaterWords)
