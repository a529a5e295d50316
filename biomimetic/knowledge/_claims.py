"""Find what sentences claim about the speaker, the speaker's people and named people."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from biomem.knowledge._conflicts import State
from biomem.knowledge._english import Rule
from biomem.knowledge._sentences import Sentence


@dataclass(frozen=True, slots=True)
class Claim:
    """One fact as one sentence gives it. An ended claim with an empty object ends whichever value holds."""

    unit: int
    subject: str
    predicate: str
    object: str
    single: bool
    state: State = "current"
    inferred: bool = False
    owned: bool = False


_FACT = Rule(r"(?:I|We|[Mm]y (\w+)) (?:finally )?(lives? in|moved to|works? at) ([A-Z]\w+(?: [A-Z]\w+)*)", cased=True)


def may_name_someone(text: str) -> bool:
    """A cheap test that passes every text with a claim about a named person."""
    return " lives " in text or " works " in text


def find_claims(sentences: Sequence[Sentence], *, first_person: bool) -> tuple[Claim, ...]:
    """The claims in `sentences`."""
    return tuple(
        Claim(s.unit, m[1] or "", "works_at" if "work" in m[2] else "lives_in", m[3], True, owned=bool(m[1]))
        for s in sentences
        if first_person and (m := _FACT.match(s.text))
    )
