"""Whose a message's sentences are, and whether its rules last, from the sentences around them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from biomem.reading._features import Seen
from biomem.reading._heads import Chances, classify, total
from biomem.reading._kinds import RULES
from biomem.reading._parts import SHORT_UNITS, Message
from biomem.text._units import Kind

LIKELY, SURE = 0.5, 0.7
# Taking a paste for the user's own word does more harm than missing one sentence.
_MAYBE_PASTE = 0.4
_YOU = re.compile(r"\b(?:your?|u|we)\b", re.IGNORECASE)
_TAKES_PART = re.compile(r"\b(?:i|im|we|us|let['’]?s)\b", re.IGNORECASE)
_LINK = re.compile(r"https?://|www\.")


def leads_in(sentence: Seen, kinds: Chances) -> bool:
    """Whether what follows these words, after a colon or on a new line, is their material and not the writer's word.

    What follows "Plan my dinner" is the writer's, and what follows "Translate this" isn't.
    """
    if total(kinds, "paste", "play") > _MAYBE_PASTE:
        return True
    is_task = total(kinds, "paste", "play", "task") > LIKELY
    return is_task and total(classify("intent", sentence), "advice", "personal") < LIKELY


def own_sentences(message: Message, sentences: dict[int, Seen], kinds: dict[int, Chances]) -> dict[int, Chances]:
    """The sentences that the writer means for themselves. A rule that belongs to a task loses its chance of lasting."""
    own, tasked, listing = {}, False, False
    for unit in _unborrowed(message, sentences, kinds):
        chances, text, is_item = kinds[unit], message.unit_text(unit), message.units[unit].kind == Kind.ITEM
        is_heading = text.endswith(":") and total(chances, *RULES) > SURE
        listing = is_heading or (listing and is_item)
        if listing and is_item:  # The items under "From now on:" are the rules.
            chances = dict.fromkeys(chances, 0.0) | {"standing": 1.0}
        # Amid other talk, or in a question, most of what sounds like a rule isn't one.
        is_doubtful = (len(message.units) > SHORT_UNITS or text.endswith("?")) and total(chances, *RULES) < SURE
        is_doubtful = is_doubtful or (text.endswith("?") and not _YOU.search(text))
        # A link with a task may be a page's "ask your assistant" button, whose text the user never wrote.
        rides = tasked and (chances["rule"] > chances["standing"] or _LINK.search(message.text))
        own[unit] = chances | dict.fromkeys(RULES, 0.0) if is_heading or is_doubtful or rides else chances
        tasked = tasked or total(chances, "task", "scoped", "paste") > LIKELY
    return own


def _unborrowed(message: Message, sentences: dict[int, Seen], kinds: dict[int, Chances]) -> Iterator[int]:
    text, units = message.text, message.units
    first_line = next(
        (u for u in kinds if u + 1 < len(units) and "\n" in text[units[u].end : units[u + 1].start]), None
    )

    def frames(unit: int) -> bool:
        is_lead = unit == first_line and leads_in(sentences[unit], kinds[unit])
        return is_lead or total(kinds[unit], "paste", "play") > LIKELY

    frame = next(filter(frames, kinds), len(units))
    if frame == len(units) - 1 and "\n" in text[: units[frame].start]:
        return  # The text came first, and then what to do with it.
    for unit, chances in kinds.items():
        if unit <= frame:
            yield unit
            continue
        # A paste has no reliable end. Only a lasting rule beside the request itself is still the writer's.
        between = text[units[frame].start : units[unit].start]
        is_beside = "\n" not in between and ":" not in between and kinds[frame]["play"] < LIKELY
        is_guess = total(kinds[frame], "paste", "play") < _MAYBE_PASTE
        if (is_beside and chances["standing"] > LIKELY) or (is_guess and chances["need"] > SURE):
            yield unit


def opening(message: Message, kinds: dict[int, Chances]) -> str:
    """What the message leads into, if anything. A "play" gives the writer a part, and a "persona" only the model."""
    if any(chances["play"] > SURE for chances in kinds.values()) or sum(c["play"] > LIKELY for c in kinds.values()) > 1:
        return "play" if _TAKES_PART.search(message.text) else "persona"
    last = kinds.get(len(message.units) - 1, {}) if len(message.units) < SHORT_UNITS else {}
    if "\n" not in message.text.strip() and ": " not in message.text and last.get("paste", 0) > _MAYBE_PASTE:
        return "paste"
    return "resume" if last.get("resume", 0) > LIKELY else ""
