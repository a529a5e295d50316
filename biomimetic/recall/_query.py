"""A question, as the routes and the ranker read it."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from biomem.reading._features import DIMENSIONS
from biomem.reading._heads import Chances, likely
from biomem.reading._request import Intent
from biomem.store._arrays import Array
from biomem.text._cues import asks_about_past
from biomem.text._cuts import printable
from biomem.text._dates import find_periods
from biomem.text._terms import terms_of
from biomem.text._time import to_micros

# A long message has its question at one end or the other.
EDGE_CHARS = 500
_USUAL_TERMS, _CARRIED_TERMS = 24, 128
# In a longer question, single characters match nearly everything.
_SHORT_CHARS = 30

# What form the answer takes, which the question's own words give away. In other languages they are all off.
_CUES = {
    name: re.compile(pattern)
    for name, pattern in {
        "time": r"\b(?:when (?:did|was|is|will|were|do|does|are|has|had)|how long|(?:what|which) (?:date|day|month|"
        r"year|time)|how many (?:days|weeks|months|years))\b",
        "clock": r"\b(?:what time|time of day|hours?|minutes?|o'clock|this (?:morning|afternoon|evening)|tonight|"
        r"last night|earlier today|how (?:late|early)|\d ?[ap]\.?m)\b|\b\d\d?:\d\d\b",
        "number": r"\bhow (?:many|much|old|often|far)\b|\b(?:total|number of|percent(?:age)?|cost|price)\b",
        "count": r"\bhow many (?!(?:days|weeks|months|years) (?:ago|passed|between|before|after))|\b(?:in )?total\b",
        "order": r"\b(?:in (?:what |which )?order(?! to)|order (?:in which|of events)|"
        r"sequence|chronological(?:ly)?|timeline)\b",
        "assistant": r"\b(?:did|have|had) you\b|\bhow did we\b|"
        r"\byou(?:'ve| have| had)?(?: \w+ly)? (?:\w+ed|said|told|gave|wrote|"
        r"made|sent)\b|\byour (?:\w+ )?(?:answer|advice|suggestions?|recommendations?|reply|list)\b|\bremind me\b",
        "steps": r"\bhow (?:to|(?:do|can|should|would) (?:i|we|you|u))\b|\b(?:steps?|procedure|instructions)\b",
        "self": r"\b(?:i|my|me|we|our)\b",
        "latest": r"\b(?:now|current(?:ly)?|latest|these days|most recent(?:ly)?|still|anymore)\b",
    }.items()
}

# "Back to the itinerary" and "where were we on Lisbon?" name what to go on with. "Back to our chat" doesn't.
_TOPIC = re.compile(
    r"\b(?:the|my|our) (?!(?:last|previous|earlier|other|same|rest|next|chat|conversation|discussion|session|thread|"
    r"topic|subject|thing|point|work|task|project)s?\b)\w"
    r"|\b(?:on|with) (?!(?:it|th\w+|you|me|us|\w+day)\b)\w+\W*$"
)
# With a topic that it hasn't seen, the reader takes such a request for a new task.
_GOES_ON = re.compile(
    r"(?:\b(?:let'?s|(?:can|shall|could) we)|^\W*(?:\w+,? )?(?=back))\s*"
    r"(?:finish|continue|resume|(?:get |go )?back to|keep \w+ing|carry on|go on)\b"
)
_WANTS = {
    "impersonal": ("impersonal",),
    "advice": ("advice", "personal"),
    "lookup": ("lookup", "self", "resume", "recap"),
    "about_self": ("self",),
    "resume": ("resume",),
    "recap": ("recap",),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Query:
    """`sequence` has the terms in order. `vector` is empty without an embedder."""

    text: str
    sequence: tuple[int, ...]
    vector: Array
    periods: tuple[tuple[int, int], ...]
    cues: frozenset[str]
    meaning: Array
    """The reader's vector, to compare with those of the stored statements."""
    areas: Chances
    asks_anew: float
    """The chance that it wants something done, and isn't a question about what was said."""

    @classmethod
    def of(cls, text: str, now: datetime, embed: Callable[[str], Array], intent: Intent) -> Query:
        text = gist_of(text)
        lower = text.lower().replace("’", "'")
        cues = {name for name, pattern in _CUES.items() if pattern.search(lower)}
        cues |= {cue for cue, wants in _WANTS.items() if intent.chance(*wants) >= 0.5} if text else set()
        if intent.broad >= 0.5 and intent.chance("impersonal", "advice", "personal", "remark") < 0.5:
            cues.add("overview")
        names_topic = bool(_TOPIC.search(lower))
        if names_topic and (intent.chance("resume") >= 0.3 or _GOES_ON.search(lower)):
            cues.add("resume")
        if text and intent.chance("resume", "recap") >= 0.8 and not (names_topic and "resume" in cues):
            cues.add("topicless")
        if asks_about_past(text):
            cues |= {"past", "own_past"} if "lookup" in cues and cues & {"self", "assistant"} else {"past"}
        return cls(
            text=text,
            sequence=tuple(terms_of(text, characters=len(text) <= _SHORT_CHARS)),
            vector=embed(text),
            periods=tuple((to_micros(p.start), to_micros(p.end)) for p in find_periods(text, now)),
            cues=frozenset(cues),
            meaning=intent.vector,
            areas=likely(intent.areas),
            asks_anew=round(1 - intent.chance("lookup", "self", "recap"), 2),
        )

    @property
    def terms(self) -> list[int]:
        return list(dict.fromkeys(self.sequence))

    @property
    def lengthiness(self) -> float:
        """0 for a question of a sentence or two, rising to 1 at twice that."""
        return min(max(len(self.sequence) / _USUAL_TERMS - 1, 0.0), 1.0)

    @property
    def broad(self) -> bool:
        """Whether its answer is spread over many messages: a list, a count, a summary or an order of events."""
        return bool(self.cues & {"overview", "count"}) or {"order", "lookup"} <= self.cues

    @property
    def wants_replies(self) -> bool:
        """A summary is of both sides. A count or an order of events is of what the user did."""
        return "assistant" in self.cues or ("overview" in self.cues and not self.cues & {"order", "count"})

    @property
    def key(self) -> tuple[Any, ...]:
        return self.text, self.sequence, self.vector.tobytes(), self.periods, self.cues, self.asks_anew

    def state(self) -> dict[str, Any]:
        """All but the text, ready for JSON."""
        vector, meaning = (
            base64.b64encode(own.astype("<f2").tobytes()).decode() for own in (self.vector, self.meaning)
        )
        read = {"meaning": meaning, "areas": self.areas, "asks_anew": self.asks_anew}
        return {"terms": self.sequence, "vector": vector, "periods": self.periods, "cues": sorted(self.cues), **read}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Query:
        """A state of format 1 has nothing of the reader's."""
        vector, meaning = (
            np.frombuffer(base64.b64decode(state.get(name, "")), "<f2").astype(np.float32)
            for name in ("vector", "meaning")
        )
        return cls(
            text="",
            sequence=tuple(state["terms"]),
            vector=vector,
            periods=tuple((start, end) for start, end in state["periods"]),
            cues=frozenset(state["cues"]),
            meaning=meaning if len(meaning) else np.zeros(DIMENSIONS, np.float32),
            areas=state.get("areas", {}),
            asks_anew=state.get("asks_anew", 0.0),
        )

    def continuing(self, topic: Query, own_share: float) -> Query:
        """This question as a continuation of an earlier one. With no share of its own, it only adds its cues."""
        vector = (1 - own_share) * topic.vector + own_share * self.vector
        return replace(
            topic,
            text=self.text,
            meaning=(1 - own_share) * topic.meaning + own_share * self.meaning,
            sequence=(topic.sequence + self.sequence)[-_CARRIED_TERMS:] if own_share else topic.sequence,
            vector=vector / max(float(np.linalg.norm(vector)), 1e-9),
            periods=self.periods or topic.periods,
            cues=topic.cues | (self.cues & {"time", "number"}),
        )


def gist_of(text: str) -> str:
    """The part of a message that is read as its question."""
    text = text.strip()
    return printable(text if len(text) <= 2 * EDGE_CHARS else f"{text[:EDGE_CHARS]} {text[-EDGE_CHARS:]}")
