"""Read a request: what it wants, how widely, in which mode, and about which part of life.

impersonal  Anybody would get the same answer.
advice      A suggestion, a plan or an action, which should suit this user.
personal    A text in the user's name or about them.
lookup      Something that was said before.
self        What is known of the user.
resume      To go on with the last conversation.
recap       What happened in some period.
greeting, remark, foreign
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biomem.reading._features import Encoder, Floats, seen
from biomem.reading._heads import Chances, classify, total

_IDLE = ("greeting", "remark")


@dataclass(frozen=True, eq=False)
class Intent:
    wants: Chances
    broad: float
    """The chance that its answer is spread over many messages."""
    modes: Chances
    areas: Chances
    vector: Floats
    """To compare with a `Statement`'s."""

    def chance(self, *wants: str) -> float:
        return total(self.wants, *wants)


def read_request(text: str, encoder: Encoder | None) -> Intent:
    [sentence] = seen([text], encoder)
    wants, scope, modes, areas = (classify(name, sentence) for name in ("intent", "scope", "mode", "area"))
    return Intent(wants, scope["broad"], modes, areas, sentence.vector())


def of_burst(intents: Sequence[Intent]) -> Intent:
    """Several messages as one request. Those that ask for something outweigh the remarks among them."""
    if len(intents) == 1:
        return intents[0]
    weights = np.array([(1.001 - intent.chance(*_IDLE)) ** 2 for intent in intents])
    weights /= weights.sum()
    lead = intents[int(weights.argmax())]
    wants = {name: float(weights @ [intent.wants[name] for intent in intents]) for name in lead.wants}
    vector = (weights @ [intent.vector for intent in intents]).astype(np.float32)
    return Intent(wants, lead.broad, lead.modes, lead.areas, vector / max(float(np.linalg.norm(vector)), 1e-9))
