"""The later word on a statement: its fix, change, denial or withdrawal.

A link marks nothing as superseded. A prompt shows both sentences with their dates, so a wrong one costs only a line.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from biomem.knowledge._statements import EXACT_STATEMENTS, Follower, Place, Said, Statements, earlier_rows, same_speaker
from biomem.reading._features import DIMENSIONS
from biomem.reading._kinds import FACTUAL, RULES
from biomem.store._arrays import Array, Growing
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import Mark
from biomem.store._vectors import VectorTable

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
_CHANCES = [("of_rule", "f4"), ("change", "f4"), ("valued", "f4")]
# These bound the work.
_SHORTLIST, _AROUND, _FEW, _MOST_KEPT = 96, 128, 32, 4096


class LaterWords(Follower):
    """Links from each statement to the later ones. They are worked out when they are first asked for."""

    def __init__(self, index: MemoryIndex, statements: Statements) -> None:
        super().__init__(index, statements)
        self._fixing: dict[int, dict[int, list[Place]]] = defaultdict(dict)
        """For each session, the messages that may be fixes, with their sentences that say so."""
        self._fixes: dict[int, list[Place]] = defaultdict(list)
        self._vectors = VectorTable(DIMENSIONS, EXACT_STATEMENTS)
        """Like `_table`, it has only the statements that could change or restate another."""
        self._table = Growing([*statements.table.values.dtype.descr, *_CHANCES, ("number", int)])
        self._bars: dict[int, float] = {}
        self._changes: dict[Said, list[Place]] = {}

    def on(self, place: Place) -> list[Place]:
        """The sentences that directly follow up on this one."""
        row, unit = place
        found = [fix for fix in self._fixes.get(row, ()) if fix[0] != row or fix[1] > unit]
        for said in self._statements.by_row.get(row, ()):
            if said.statement.unit == unit:
                if said not in self._changes:
                    self._changes[said] = self._changes_to(said)
                found += self._changes[said]
        return found

    def is_fixed(self, row: int) -> bool:
        return row in self._fixes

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

    def _take(self, rows: list[int]) -> None:
        new = [said for row in rows for said in self._statements.by_row.get(row, ())]
        chances = {said: self._chances(said) for said in new}
        if kept := [said for said, (_, change, valued) in chances.items() if change >= MAYBE_CHANGE or valued > 0.5]:
            table = self._statements.table.values
            self._table.extend([(*table[said.number].item(), *chances[said], said.number) for said in kept])
            self._vectors.extend(self._statements.vectors_of(kept))
        for row in rows:
            self._take_fixes(row)
        if new and (self._bars or self._changes):
            before = self._statements.table.values["at"][: new[0].number]
            if before.max(initial=UNDATED) > min(said.when[0] for said in new):
                self._bars, self._changes = {}, {}
            self._unsettle(new, [said.number for said in new if chances[said][1] >= MAYBE_CHANGE])

    def _unsettle(self, changed: list[Said], changes: list[int]) -> None:
        """Keep only the links that can't be altered by statements that came or went, or by the bars of `changes`."""
        if len(changed) + len(changes) > _FEW or len(self._changes) > _MOST_KEPT:
            self._changes = {}
            return
        table, known = self._statements.vectors, list(self._changes)
        vectors = self._statements.vectors_of(known)
        for number, least in [*((s.number, RESTATED_COSINE) for s in changed), *((n, self._bar(n)) for n in changes)]:
            for i in np.flatnonzero(np.vecdot(vectors, table.take(np.array([number]))) >= least - 1e-4).tolist():
                self._changes.pop(known[i], None)

    def _drop(self, rows: list[int]) -> bool:
        columns, statements = self._index.rows, self._statements
        sessions, numbers = set(columns.session[rows].tolist()), np.isin(statements.table.values["row"], rows)
        gone = [statements.numbered[number] for number in np.flatnonzero(numbers)[: _FEW + 1].tolist()]
        barred, bars = np.array(list(self._bars), int), np.array(list(self._bars.values()))
        cosines = statements.vectors.take(barred) @ statements.vectors_of(gone).T
        moved = barred[(cosines.max(axis=1, initial=-1) >= bars) | (len(gone) > _FEW)].tolist()
        for number in moved:
            del self._bars[number]
        self._changes = {said: own for said, own in self._changes.items() if all(columns.live[row] for row, _ in own)}
        self._unsettle(gone, moved)
        for row in [row for row in self._fixes if columns.session.item(row) in sessions]:
            del self._fixes[row]
        for session in sessions:
            for row, fixes in self._fixing.pop(session, {}).items():
                if columns.live[row]:
                    self._link(row, fixes)
        return True

    def _chances(self, said: Said) -> tuple[float, float, float]:
        tokens, change = self._index.rows.tokens.item(said.row), said.chance("change", "withdrawal", "fix")
        if change < LIKELY_CHANGE and tokens > _LONG_TOKENS:
            change = 0.0
        of_rule = change if tokens <= _SHORT_TOKENS else float(said.chance("withdrawal") > 0.5)
        return of_rule, max(change, said.chance("changed")), said.chance(*_VALUED)

    def _take_fixes(self, row: int) -> None:
        rows = self._index.rows
        # Amid much else, a faint sign of a fix or a change is seldom one.
        is_long = rows.tokens.item(row) > _LONG_TOKENS
        kinds, least = (("fix",), LIKELY_CHANGE) if is_long else (("fix", "withdrawal"), MAYBE_FIX)
        fixes = [said.place for said in self._statements.by_row.get(row, ()) if said.chance(*kinds) >= least]
        # A few words with a number, after a number, may be a fix in any language.
        if fixes or (rows.terms[row] <= _BARE_TERMS and rows.marks[row] & (Mark.NUMBER | Mark.QUESTION) == Mark.NUMBER):
            self._link(row, fixes)

    def _link(self, row: int, fixes: list[Place]) -> None:
        self._fixing[self._index.rows.session.item(row)][row] = fixes
        self._fixes[row] += fixes
        for earlier in self._fixed_by(row, is_worded=bool(fixes)):
            self._fixes[earlier] += fixes or [(row, 0)]

    def _fixed_by(self, row: int, *, is_worded: bool) -> Iterator[int]:
        """The messages that a fix may be of. One that names nothing is of the last thing that its speaker stated."""
        index, by_row, passed = self._index, self._statements.by_row, 0
        needs_tie, own = not is_worded, self._statements.vectors_of(by_row.get(row, ()))
        for earlier in earlier_rows(index, row):
            is_own = same_speaker(index, row, earlier)
            is_numeric = index.rows.marks[earlier] & index.rows.marks[row] & Mark.NUMBER
            is_tied = is_numeric or (self._statements.vectors_of(by_row.get(earlier, ())) @ own.T >= _TIED_COSINE).any()
            is_other_person = not is_own and index.rows.role[earlier] == index.rows.role[row]
            if is_tied or not (needs_tie or is_other_person):
                yield earlier
            needs_tie |= bool(is_numeric or (is_own and by_row.get(earlier)))
            if (passed := passed + is_own) == (FIXED_MESSAGES if is_worded else 2):
                return

    def _changes_to(self, said: Said) -> list[Place]:
        statements, vector = self._statements, self._statements.vectors_of([said])[0]
        own = self._table.values["speaker"] == said.speaker if len(statements.speakers) > 1 else None
        near, cosines = self._vectors.near(vector, own, _SHORTLIST)
        table, cosines = self._table.values[near[cosines >= LEAST_COSINE]], cosines[cosines >= LEAST_COSINE]
        order = statements.order(said, table)
        alike = (cosines >= RESTATED_COSINE) & (order != 0)
        is_rule, is_valued = said.chance(*RULES) > 0.5, said.chance(*_VALUED) > 0.5
        # What is linked to a rule is in every prompt, so it must be a withdrawal or a short message.
        restated = (cosines >= (RESTATED_RULE_COSINE if is_rule else RESTATED_COSINE)) & (table["valued"] > 0.5)
        change = table["of_rule" if is_rule else "change"]
        # The less sure that one is a change, or that the other can change, the more alike they must be.
        doubts = (said.chance(*FACTUAL, *RULES) < 0.4) + (said.chance(*_VALUED, "passing") < 0.4)
        least = np.where(change >= LIKELY_CHANGE, LEAST_COSINE, DOUBTFUL_COSINE) + DOUBTFUL_COSINE * doubts
        changing = (change >= MAYBE_CHANGE) & (cosines >= least)
        if not ((order > 0) & (changing | (restated & is_valued))).any():
            return []
        if in_series := len({*table["number"][alike].tolist(), *self._alike_around(said, vector)}) >= SERIES:
            changing &= change >= SURE_CHANGE
        if np.count_nonzero(changing & alike) >= SERIES:
            changing &= ~alike
        later = np.flatnonzero((order > 0) & (changing | (restated & (is_valued and not in_series))))
        nearest, numbers = later[np.argsort(-cosines[later])[: 4 * NEAREST]].tolist(), table["number"]
        found = (i for i in nearest if (alike[i] and not in_series) or cosines[i] >= self._bar(numbers.item(i)))
        kept = [i for k, i in enumerate(islice(found, _MOST_EACH)) if not k or cosines[i] >= 2 * DOUBTFUL_COSINE]
        return [statements.numbered[numbers[i]].place for i in kept]

    def _alike_around(self, said: Said, vector: Array) -> list[int]:
        """The lines of a log may be in no table here, but they come close together."""
        statements, start = self._statements, max(said.number - _AROUND, 0)
        around = slice(start, said.number + _AROUND)
        alike = np.flatnonzero(np.vecdot(statements.vectors.take(around), vector) >= RESTATED_COSINE) + start
        return list(alike[statements.order(said, statements.table.values[alike]) != 0].tolist())

    def _bar(self, change: int) -> float:
        """How like a change an earlier statement must be, to be among those that it is about."""
        if change not in self._bars:
            cosines = self._statements.nearest_before(self._statements.numbered[change], NEAREST)[1]
            self._bars[change] = max(cosines[-1], cosines[0] - NEAR_THE_BEST) - 1e-4 if len(cosines) else 1.0
        return self._bars[change]
