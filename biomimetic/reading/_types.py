"""The 13 types of memory, assigned by weighted cue phrases, and the decay tier of each."""

from __future__ import annotations

import re
from collections.abc import Set
from functools import cache
from itertools import product
from typing import Literal

from biomem.reading._english import spelled_out
from biomem.reading._type_cues import CUES, SHAPES

Tier = Literal["working", "episodic", "semantic", "procedural"]

_TIERS: dict[str, Tier | None] = {
    "fact": "semantic",
    "preference": "semantic",
    "decision": "semantic",
    "commitment": "episodic",
    "goal": "semantic",
    "event": "episodic",
    "instruction": "procedural",
    "relationship": "semantic",
    "context": "working",
    "learning": "procedural",
    "observation": None,
    "error": "episodic",
    "artifact": "semantic",
}
TYPES = tuple(_TIERS)
# For text that the rules cannot read. It has no tier, so such text decays at the default rate.
NEUTRAL = "observation"

_HINTS = {"instruction": ("instruction", 6.0), "withdrawal": ("instruction", 6.0), "preference": ("preference", 3.0)}
_HINTS |= dict.fromkeys(("partner", "manager"), ("relationship", 1.5))
_HINTS |= dict.fromkeys(("lives_in", "works_at", "job", "age", "name", "drives", "phone", "email"), ("fact", 1.0))
_TOKEN, _NUMBER, _STOP = re.compile(r"[a-z]+|[#^?]"), re.compile(r"\d+"), re.compile(r"[.!:;] ")


def tier_of(type: str) -> Tier | None:  # noqa: A002
    """The decay tier of a type, or None for the default rate."""
    return _TIERS.get(type)


@cache
def _phrases() -> dict[str, dict[str, float]]:
    """Each cue's weight for each type. The beginnings of cues are keys too, so that a scan knows when to stop."""
    table: dict[str, dict[str, float]] = {}
    for kind, weighted in CUES.items():
        for weight, cues in weighted.items():
            for cue in cues.split(","):
                for tokens in product(*(slot.split("/") for slot in re.sub(r"/\s+", "/", cue).split())):
                    for length in range(1, len(tokens)):
                        table.setdefault(" ".join(tokens[:length]), {})
                    table.setdefault(" ".join(tokens), {})[kind] = weight
    return table


def _cues_in(text: str) -> list[dict[str, float]]:
    table, found = _phrases(), {}
    tokens = ["^", *_TOKEN.findall(_STOP.sub(" ^ ", _NUMBER.sub(" # ", text.lower()))), "^"]
    for start, phrase in enumerate(tokens):
        end = start + 1
        while (weights := table.get(phrase)) is not None:
            found[phrase] = weights
            if end == len(tokens):
                break
            phrase, end = f"{phrase} {tokens[end]}", end + 1
    return list(found.values())


def classify(opening: str, *, role: str, code_share: float, hints: Set[str]) -> tuple[str, float]:
    """The type of a message and a confidence, from its opening and from what the other rules found (`hints`)."""
    text = spelled_out(opening)
    scores = dict.fromkeys(TYPES, 0.0)
    for weights in _cues_in(text):
        for kind, weight in weights.items():
            scores[kind] += weight
    for kind, weight, shape in SHAPES:
        if shape.search(text):
            scores[kind] += weight
    for hint in sorted(hints & _HINTS.keys()):
        scores[_HINTS[hint][0]] += _HINTS[hint][1]
    scores["artifact"] += 5 * code_share
    # With no cue, a question or a few words are of the moment, and any other statement is a fact.
    passing = (role == "user" and text.endswith("?")) or text.count(" ") < 3
    scores["context" if passing else "fact"] += 1.2
    best, second = sorted(TYPES, key=lambda kind: -scores[kind])[:2]
    margin = scores[best] - scores[second]
    return best, round(min(0.95, 0.2 + 0.05 * scores[best] + 0.08 * margin), 2)
