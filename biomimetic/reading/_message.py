"""Read stored messages: each one's type, and what its writer's own sentences are and state."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from biomem.reading._claims import Claim, find_claims
from biomem.reading._features import DIMENSIONS, Encoder, Seen, seen
from biomem.reading._heads import Chances, classify, likely, total, version
from biomem.reading._kinds import FACTUAL, NEUTRAL_TYPE, RULES, STATED
from biomem.reading._parts import SHORT_UNITS, Message, Part, is_latin, parts_of
from biomem.reading._whose import LIKELY, SURE, leads_in, opening, own_sentences
from biomem.text._hashes import hashed
from biomem.text._pacing import paced
from biomem.text._units import Kind

__all__ = ["Message", "Reading", "Statement", "read", "reader_name"]
_BATCH = 256
FAINT = 0.03
_HINT, _MAYBE_FOREIGN, _WORTH_KEEPING, _MAYBE_FACT, _SURE_ASPECT = 0.1, 0.15, 0.25, 0.4, 0.55
_IN_PASSING = ("need", "identity", "taste")


class Statement(NamedTuple):
    """One of the writer's own sentences, as it is stored."""

    unit: int
    kinds: Chances
    aspect: str
    """What a rule or a withdrawal is about, if that is clear."""
    areas: Chances
    packed: str
    key: str
    """The same for each copy of the sentence, wherever it stands."""


def unpacked(statements: Sequence[Statement]) -> NDArray[np.float16]:
    """Their vectors, at length 1."""
    packed = np.frombuffer(b"".join([base64.b64decode(each.packed) for each in statements]), np.int8)
    vectors = packed.reshape(-1, DIMENSIONS).astype(np.float32)
    vectors /= np.sqrt(np.vecdot(vectors, vectors)).clip(1)[:, None]
    return vectors.astype(np.float16)


@dataclass(frozen=True)
class Reading:
    type: str
    statements: Sequence[Statement]
    claims: Sequence[Claim]
    opens: str
    """What it leads into, if anything: "paste", "play", "persona" or "resume"."""
    reader: str

    def findings(self) -> dict[str, Any]:
        return {"said": self.statements, "facts": self.claims, "opens": self.opens, "reader": self.reader}


def reader_name(encoder: Encoder | None) -> str:
    return version() + ("" if encoder else " words")


def read(messages: Sequence[Message], encoder: Encoder | None) -> list[Reading]:
    """The parts of all the messages share the encoder's batches."""
    parts = [list(parts_of(message)) for message in paced(messages)]
    texts = [part.text for own in parts for part in own]
    stream = (each for start in range(0, len(texts), _BATCH) for each in seen(texts[start : start + _BATCH], encoder))
    return [
        _reading(message, list(zip(own, islice(stream, len(own)), strict=True)), reader_name(encoder))
        for message, own in paced(zip(messages, parts, strict=True))
    ]


def _reading(message: Message, parts: list[tuple[Part, Seen]], reader: str) -> Reading:
    sentences = {part.unit: sentence for part, sentence in parts if part.role == "sentence"}
    kinds = {unit: classify("kind", sentence) for unit, sentence in sentences.items()}
    for part, lead in parts:
        if part.role == "lead" and leads_in(lead, chances := classify("kind", lead)):
            kinds[part.unit] = dict.fromkeys(chances, 0.0) | {"paste": 1.0, "play": chances["play"]}
    own = kinds if message.asserted else own_sentences(message, sentences, kinds)
    for part, wider in parts if not message.asserted else ():
        if part.role == "whole" and own.keys() == kinds.keys():
            own = _with_whole(own, kinds, classify("kind", wider))
        if part.role == "clause" and part.unit in own and total(own[part.unit], "paste", "play", *RULES) < LIKELY:
            # "I'm coeliac, so what's in soy sauce?" is a question, and tells something in passing.
            chances = classify("kind", wider)
            if total(chances, *_IN_PASSING) > max(SURE, total(own[part.unit], *_IN_PASSING)):
                own[part.unit] = own[part.unit] | {kind: chances[kind] for kind in _IN_PASSING}
    claims = _claims(message, sentences, own)
    if not message.personal:
        return Reading(_type(message, []), [], claims, "", reader if claims else "")
    kept = (unit for unit in own if message.asserted or _is_worth_keeping(own[unit]))
    stated = [_statement(unit, sentences[unit], own[unit]) for unit in kept]
    is_rule = len(message.units) <= SHORT_UNITS and any(total(first.kinds, *RULES) > LIKELY for first in stated[:1])
    kind = "instruction" if is_rule else _type(message, list(sentences.values()))
    return Reading(kind, stated, claims, opening(message, kinds), reader)


def _is_worth_keeping(kinds: Chances) -> bool:
    """A faint sign of a withdrawal may be enough, once it is set beside the rule that it is about."""
    return total(kinds, *STATED, "changed") > _WORTH_KEEPING or kinds["withdrawal"] > FAINT


def _with_whole(own: dict[int, Chances], alone: dict[int, Chances], whole: Chances) -> dict[int, Chances]:
    """A rule or a change may be spread over a short message: "New place! 22 Harbour Road"."""
    changed = max(chances["change"] for chances in (whole, *own.values()))
    own = {unit: chances | {"changed": changed} for unit, chances in own.items()}
    is_settled = any(total(c, "task", "scoped") > SURE or total(c, *RULES) > LIKELY for c in alone.values())
    for shared, hint in () if is_settled else ((RULES, _HINT), (("withdrawal",), FAINT)):
        chance, best = max((total(chances, *shared), unit) for unit, chances in own.items())
        if chance > hint:
            own[best] |= {kind: max(own[best][kind], whole[kind]) for kind in shared}
    return own


def _claims(message: Message, sentences: dict[int, Seen], own: dict[int, Chances]) -> list[Claim]:
    found, tasked = [], False
    for unit, chances in own.items():
        if total(chances, *FACTUAL) > _MAYBE_FACT and chances["foreign"] < _MAYBE_FOREIGN:
            claims = find_claims(unit, sentences[unit], chances)
            # What follows a task may be its material, so it displaces nothing.
            found += [c._replace(single=False, news=False) for c in claims if not c.ended] if tasked else claims
        tasked = tasked or total(chances, "task", "paste", "play") > LIKELY
    return [claim for claim in found if message.personal or (claim.subject and not claim.owned and claim.predicate)]


def _statement(unit: int, sentence: Seen, kinds: Chances) -> Statement:
    aspect, vector = "", sentence.vector()
    if total(kinds, *RULES) > _WORTH_KEEPING or kinds["withdrawal"] > _HINT:
        best, chance = next(iter(classify("aspect", sentence).items()))
        aspect = best if chance > _SURE_ASPECT and best != "other" else ""
    packed = np.round(vector * 127 / max(np.abs(vector).max(), 1e-9)).astype(np.int8).tobytes()
    areas, key = likely(classify("area", sentence), 0.15), hashed(*sentence.text.casefold().rstrip(".!").split())[:10]
    return Statement(unit, likely(kinds, FAINT), aspect, areas, base64.b64encode(packed).decode(), key)


def _type(message: Message, sentences: list[Seen]) -> str:
    text, units = message.text, message.units
    if 2 * sum(end - start for start, end, kind in units if kind >= Kind.CODE) > len(text):
        return "artifact"
    first = sentences[:3] or seen([text[:200]], None)
    if not is_latin(first[0].text) or classify("kind", first[0])["foreign"] > LIKELY:
        return NEUTRAL_TYPE
    chances = [classify("type", sentence) for sentence in first]
    # A greeting before the news doesn't decide the type.
    return max(chances[0], key=lambda name: sum(own[name] * (1.01 - own["context"]) for own in chances))
