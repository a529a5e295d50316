"""Which standing instructions are in force. A rule ends only when a later sentence surely ends it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np

from biomem.knowledge._statements import Place, Said, Statements, earlier_rows, metadata_of, same_speaker, terms_at
from biomem.reading._kinds import RULES
from biomem.store._index import MemoryIndex
from biomem.store._schema import Mark
from biomem.text._terms import terms_of

Terms = tuple[int, ...]
SURE_RULE, SURE_IN_ANSWER, SURE_AMID_WORK = 0.5, 0.75, 0.88
_LONG_REPLY_TOKENS, _LONG_UNITS = 60, 3
SURE_WITHDRAWAL, MAYBE_WITHDRAWAL = 0.6, 0.03
# How well a withdrawal must match a rule, and by how much better than any other, to end it.
_MATCH, _MARGIN, _SAME_WORD, _SAME_ASPECT = 0.55, 0.1, 0.25, 0.3
# A message that withdraws a rule is usually short, and about nothing else.
_LIKELY_WITHDRAWAL, _SHORT_TOKENS, _SHORT_UNITS = 0.5, 30, 2
_UNRELATED, _AMID_TALK = 0.1, 0.25
# Showing a sentence in vain costs a line, and missing a withdrawal makes every answer wrong.
_COST_OF_A_MISS, _MOST_DOUBTS = 4, 2
_COMPARED = 200
# A rule of one of these aspects replaces the earlier ones of the other.
_OPPOSED = {aspect: aspect for aspect in ("language", "address", "spelling")}
for _pair in (("short", "long"), ("metric", "imperial"), ("formal", "casual")):
    _OPPOSED |= {_pair[0]: _pair[1], _pair[1]: _pair[0]}
# Two rules that differ only in these words are about the same thing.
_FRAMING = frozenset(
    terms_of("always never ever now going forward future please stop use using answer reply give keep want anymore")
)
_RULE_WORDS = frozenset(terms_of("rule instruction"))
_LASTING = frozenset(terms_of("always never ever every whenever forward future onward henceforth default anymore"))
_NOW = terms_of("now")[0]


def is_for_its_task(index: MemoryIndex, said: Said) -> bool:
    """Whether a rule stands beside a long reply, with no sign that it lasts. Most such are for that work."""
    rows, (row, unit) = index.rows, said.place
    marks = index.units.values["marks"][rows.first_unit[row] :]
    lead = next((own for own in range(unit, -1, -1) if not marks[own] & Mark.ITEM), unit)
    own, leading = terms_at(index, said.place), terms_at(index, (row, lead))
    # "From now on" opens a sentence, and "do it now" ends one.
    if said.statement.aspect or _LASTING.intersection(own + leading) or _NOW in leading[:2]:
        return False
    beside = (other for other in (rows.before[row], rows.after[row]) if other >= 0)
    return any(rows.tokens[other] > _LONG_REPLY_TOKENS for other in beside)


def is_rule(index: MemoryIndex, said: Said) -> bool:
    """An imported instruction was given to another assistant."""
    binding = metadata_of(index, said.row).get("standing") is not False
    # In a group, most of what sounds like a rule is said to another person.
    before = index.rows.before.item(said.row)
    to_person = (
        before >= 0 and index.rows.role[before] == index.rows.role[said.row] and index.rows.name[before] != said.speaker
    )
    # In the answer to a question, most of it is talk.
    answers = before >= 0 and not same_speaker(index, said.row, before) and _ends_in_question(index, before)
    # After code or a long reply, most of it is about that reply, and in a long message, about its task.
    is_work = index.rows.tokens[before] > _LONG_REPLY_TOKENS or index.rows.marks[before] & Mark.CODE
    revises = before >= 0 and not same_speaker(index, said.row, before) and is_work
    in_group_or_task = to_person or revises or index.rows.units[said.row] > _LONG_UNITS
    least = SURE_AMID_WORK if in_group_or_task else SURE_IN_ANSWER if answers else SURE_RULE
    return binding and said.chance(*RULES) >= least


def _ends_in_question(index: MemoryIndex, row: int) -> bool:
    last = index.rows.first_unit[row] + index.rows.units[row] - 1
    return bool(index.rows.units[row] and index.units.values["marks"][last] & Mark.QUESTION)


class Rules:
    """Worked out from the rules and withdrawals of one memory."""

    def __init__(self, index: MemoryIndex, statements: Statements, said: Iterable[Said]) -> None:
        self._statements = statements
        self.ended_by: dict[Place, Place] = {}
        self._doubts: dict[Place, list[tuple[float, Place]]] = defaultdict(list)
        self._standing: dict[int, dict[Said, Terms]] = defaultdict(dict)
        self._by_aspect: dict[tuple[int, str], dict[Said, None]] = defaultdict(dict)
        self._places: set[Place] = set()
        for each in sorted(said, key=lambda each: each.when):
            self.add(index, each)

    @property
    def standing(self) -> list[Said]:
        """Oldest first."""
        return sorted((rule for own in self._standing.values() for rule in own), key=lambda rule: rule.when)

    def doubts(self, place: Place) -> list[Place]:
        """The sentences likeliest to have withdrawn a rule. A prompt shows them with it."""
        return [doubt for _, doubt in self._doubts.get(place, ())]

    def holds(self, place: Place) -> bool:
        return place in self._places and place not in self.ended_by

    def add(self, index: MemoryIndex, new: Said) -> None:
        """Give it sentences in the order in which they were said."""
        own = self._standing[new.speaker]
        terms = tuple(term for term in terms_at(index, new.place) if term not in _FRAMING)
        compared = list(islice(reversed(own), None if new.statement.aspect == "all" else _COMPARED))
        opposed = _OPPOSED.get(new.statement.aspect)
        for aspect in filter(None, (new.statement.aspect, opposed)):
            compared += islice(reversed(self._by_aspect[new.speaker, aspect]), _COMPARED)
        earlier = {rule: own[rule] for rule in compared if rule.row != new.row and not rule.edits.get("pinned")}
        if is_rule(index, new):
            ended = [
                rule for rule, its in earlier.items() if (its and its == terms) or rule.statement.aspect == opposed
            ]
            if not new.edits.get("removed"):  # What it replaced stays replaced.
                own[new], self._by_aspect[new.speaker, new.statement.aspect][new] = terms, None
                self._places.add(new.place)
        else:
            ended = self._withdrawn(index, new, set(terms), earlier) if earlier else []
        for rule in ended:
            del own[rule], self._by_aspect[rule.speaker, rule.statement.aspect][rule]
            if rule.statement.key != new.statement.key:  # Saying a rule again supersedes nothing.
                self.ended_by[rule.place] = new.place

    def _withdrawn(self, index: MemoryIndex, new: Said, terms: set[int], earlier: dict[Said, Terms]) -> list[Said]:
        rules, aspect, sure = list(earlier), new.statement.aspect, new.chance("withdrawal") >= SURE_WITHDRAWAL
        if sure and aspect == "all":
            return rules
        just_before = set(islice(earlier_rows(index, new.row), 2))
        # "Forget that" may be about anything, unless it follows a rule or names one.
        if sure and aspect == "last" and (rules[0].row in just_before or terms & _RULE_WORDS):
            return rules[:1]
        match = np.vecdot(self._statements.vectors_of(rules), self._statements.vectors_of([new]))
        match += [_SAME_WORD * bool(terms.intersection(its)) for its in earlier.values()]
        match += [_SAME_ASPECT * (bool(aspect) and rule.statement.aspect == aspect) for rule in rules]
        best, *others = np.argsort(-match, kind="stable").tolist()
        if sure and match[best] >= max([_MATCH, *(match[others[:1]] + _MARGIN)]):
            return [rules[best]]
        odds = _COST_OF_A_MISS * new.chance("withdrawal")
        chance = odds / (odds + 1 - new.chance("withdrawal"))
        if chance < _LIKELY_WITHDRAWAL and index.rows.tokens[new.row] > _SHORT_TOKENS:
            return []
        # The less sure it is a withdrawal, the better it must match.
        least = max(_MATCH - chance, match[best] - _MARGIN, _UNRELATED)
        if index.rows.units[new.row] > _SHORT_UNITS:
            least = max(least, _AMID_TALK)
        elif sure:
            least = min(least, match[best])
        for i in [best, *others[:1]]:
            if match[i] >= least:
                doubts = self._doubts[rules[i].place]
                doubts[:] = sorted([*doubts, (match[i] + chance, new.place)])[-_MOST_DOUBTS:]
        return []
