"""Read a message once for its type, its standing instructions and its claims."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from biomem.reading._claims import Claim
from biomem.reading._english import is_english
from biomem.reading._instructions import Directive, find_directives
from biomem.reading._sentences import own_sentences
from biomem.reading._subjects import find_claims, may_name_someone
from biomem.reading._types import NEUTRAL, classify
from biomem.text._units import Kind, Unit

# A message shows its language and its type in its opening, and reading no further keeps long ones cheap.
_OPENING_CHARS = 500


@dataclass(frozen=True, slots=True)
class Reading:
    """What the rules found in one message. `confidence`, from 0 to 1, is that of `type`."""

    type: str
    confidence: float
    directives: tuple[Directive, ...] = ()
    claims: tuple[Claim, ...] = ()


def read(text: str, units: Sequence[Unit], *, role: str) -> Reading:
    """Apply the English rules to `text`, whose units are `units`, in linear time."""
    prose = [unit for unit in units if unit.kind not in (Kind.CODE, Kind.JSON)]
    opening = " ".join(text[start:end] for start, end, _ in prose[:6])[:_OPENING_CHARS]
    if not is_english(opening):
        return Reading(NEUTRAL, 0.1)
    user = role == "user"
    sentences = list(own_sentences(text, units)) if prose and (user or may_name_someone(text)) else []
    directives = find_directives(sentences) if user else ()
    claims = find_claims(sentences, first_person=user)
    code = 1 - sum(end - start for start, end, _ in prose) / max(1, sum(end - start for start, end, _ in units))
    kind, confidence = classify(
        opening or text[:_OPENING_CHARS],
        role=role,
        code_share=code if units else 0.0,
        hints={directive.kind for directive in directives} | {c.predicate for c in claims if c.state == "current"},
    )
    return Reading(kind, confidence, directives, claims)
