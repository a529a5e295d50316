"""A turn's question: what it asks, in which mode, and whether it leans on the turn before."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from biomem.attention import Mode
from biomem.attention._modes import Detection
from biomem.compose._runtime import Runtime
from biomem.prompt._messages import Message, content_text, speaker
from biomem.reading._request import Intent, of_burst, read_request
from biomem.recall._query import Query, gist_of
from biomem.recall._tuning import SAME_TOPIC_COSINE
from biomem.store._arrays import Array
from biomem.text._cues import is_assent, is_follow_up, is_question, is_small_talk, points_back

_SHORT_WORDS, _BURST, _OFFER_CHARS = 10, 6, 300
_LAST_QUESTION = re.compile(r"[^.!?\n]+\?\W*$")
_LEANING, _NEW_SUBJECT = 0.5, 0.7
_NO_MODE = Detection(mode=Mode.CONVERSATIONAL, confidence=0.0)
_CONTINUES = re.compile(r"(?i:(?:and|but|(?:what|how) about)\b)")
_WHOLE_QUESTION = re.compile(r"(?i:(?:and|but),? (?:wh\w+|how|is|are|was|were|do|does|did|can)\b(?! about))")
_NAMES_SOMETHING = re.compile(r"\s(?:[A-Z][a-z]|(?:my|our)\s)")


@dataclass(frozen=True, kw_only=True)
class Question:
    """`query` is what to search for: for a follow-up, mostly the earlier question."""

    text: str
    query: Query
    intent: Intent
    detection: Detection
    idle: bool
    """Small talk, for which nothing is recalled."""
    narrow: bool
    """A remark in conversation, which gets only what bears closely on it."""
    continues: bool
    """It stays on the topic of the turn before."""

    @property
    def mode(self) -> Mode:
        return self.detection.mode

    @property
    def is_about_now(self) -> bool:
        """It wants advice, and doesn't look back."""
        query = self.query
        return "advice" in query.cues and not (query.cues & {"past", "own_past", "lookup", "resume"} or query.broad)

    def as_search(self) -> Question:
        """As a retriever is asked: for the best matches, whatever the manner of asking."""
        return replace(self, detection=_NO_MODE, narrow=False)


def read_question(
    turn: str | Sequence[str], now: datetime, engine: Runtime, topic: Callable[[bool], Query | None] | None = None
) -> Question:
    """A turn is one message or several. `topic` gives the session's last question, and is told if this one needs it."""
    parts = [gist_of(part) for part in ([turn] if isinstance(turn, str) else turn or [""])]
    text, intent = gist_of("\n".join(parts)), of_burst([engine.intent(part) for part in parts])
    query = Query.of(text, now, engine.embed, intent)
    detection, idle = engine.mechanisms.detect(text, intent), bool(text) and is_small_talk(text)
    own_share = _own_share(text) if topic and text and not idle else 1.0
    earlier = topic(own_share < 1) if topic else None
    continues = False
    if earlier is not None and len(earlier.vector) == len(query.vector):
        if own_share < 1:
            query = _continued(query, earlier, own_share)
        continues = own_share < 1 or _alike(query, earlier)
    remark = detection.mode == Mode.CONVERSATIONAL and detection.confidence > 0 and own_share == 1
    narrow = (
        remark and not query.cues & {"past", "overview", "advice", "lookup"} and bool(text) and not is_question(text)
    )
    return Question(
        text=text, query=query, intent=intent, detection=detection, idle=idle, narrow=narrow, continues=continues
    )


def plain_question(text: str, now: datetime, embed: Callable[[str], Array]) -> Question:
    """For ranking what another retriever found, where the words alone say enough of what is wanted."""
    intent = read_request(gist_of(text), None)
    query = Query.of(text, now, embed, intent)
    return Question(
        text=query.text, query=query, intent=intent, detection=_NO_MODE, idle=False, narrow=False, continues=False
    )


def burst_of(messages: Sequence[Message], asking: Sequence[int]) -> list[int]:
    """Of the user's messages, those that the newest one's speaker sent with no other between. They are one question."""
    burst = list(asking[-1:])
    for i in asking[-2 : -_BURST - 1 : -1]:
        if i != burst[0] - 1 or messages[i].get("name") != messages[burst[0]].get("name"):
            break
        burst.insert(0, i)
    return burst


def asked_in(messages: Sequence[Message], burst: Sequence[int]) -> list[str]:
    """The texts of a turn. A bare "yes please" asks for what the reply before it offered."""
    texts = [content_text(messages[i]["content"]) for i in burst]
    if (
        len(burst) == 1
        and burst[0]
        and is_assent(texts[0])
        and speaker(before := messages[burst[0] - 1]) == "assistant"
    ):
        offer = _LAST_QUESTION.search(content_text(before.get("content") or "").rstrip()[-_OFFER_CHARS:])
        return [offer[0].strip()] if offer else texts
    return texts


def last_topic(newest_first: Iterable[str], now: datetime, engine: Runtime) -> Query | None:
    """The newest of a user's earlier messages that has a topic of its own, as the later ones have turned it."""
    turns: list[tuple[str, float]] = []
    for text in map(gist_of, newest_first):
        share = 0.0 if is_small_talk(text) else _own_share(text)
        if share == 1:
            topic = Query.of(text, now, engine.embed, engine.intent(text))
            for later, own in reversed(turns):
                topic = _continued(Query.of(later, now, engine.embed, engine.intent(later)), topic, own)
            return topic
        if share:
            turns.append((text, share))
    return None


def _continued(query: Query, earlier: Query, own_share: float) -> Query:
    # The old subject's words would outvote a new one's. Another date ("And in April?") is no new subject.
    if own_share == _NEW_SUBJECT and not query.periods:
        earlier = replace(earlier, sequence=())
    return query.continuing(earlier, own_share)


def _own_share(text: str) -> float:
    """How much of the topic the text names itself: none in "Tell me more", half in "And what did it cost?"."""
    if is_follow_up(text):
        return 0.0
    if len(text.split()) > _SHORT_WORDS or not is_question(text):
        return 1.0
    continues, points = _CONTINUES.match(text), points_back(text)
    if not _NAMES_SOMETHING.search(text):
        return _LEANING if continues or points else 1.0
    if continues and points:
        return _LEANING
    return _NEW_SUBJECT if continues and not _WHOLE_QUESTION.match(text) else 1.0


def _alike(query: Query, earlier: Query) -> bool:
    if len(query.vector):
        return float(query.vector @ earlier.vector) >= SAME_TOPIC_COSINE
    return 2 * len(set(query.sequence) & set(earlier.sequence)) >= max(len(set(query.sequence)), 1)
