"""Recognise a request to forget a named thing, and find the words that name it.

It is a grammar, not one of the reader's heads: the name must be cut out, and a false request costs a memory.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from biomem.reading._parts import Message, own_text
from biomem.text._units import split_units

_MOST_CHARS, _MOST_UNITS, _MOST_WORDS = 1200, 8, 16
_HINT = re.compile(r"forg[eo]t|unlearn|remember|memor|(?:u|to) know|told|said|mention|shared|gave|your ", re.IGNORECASE)
_YOU = r"(?:you|u)"
_LEAD = (
    r"(?:(?:please|pls|plz|ok(?:ay)?|oh|hey|actually|also|and|so|but|wait|hm+|um+|ugh|btw|sorry|now|just|kindly|then"
    rf"|completely|totally|permanently|maybe|go ahead and|do me a favou?r and|(?:can|could|would|will) {_YOU}"
    rf"|i(?: really)?(?: want| need| would like|'?d like|'?m asking) {_YOU} to|{_YOU} (?:can|should|must|need to)"
    rf"|i(?:'?d| would) (?:rather|prefer)(?: it)?(?: if| that)? {_YOU}(?: to)?) )*+"
)
_FORGET = r"(?:forget|(?<=you )forgot|unlearn|unremember)(?: all(?= about))?"
_REMOVE = rf"(?:{_FORGET}|erase|delete|remove|wipe|scrub|purge|clear|drop|discard|strike|take|get rid of)"
_UNREMEMBER = (
    r"(?:(?:do not|don'?t|(?<=you )didn'?t|(?<=you )not|never|no longer) remember|stop remembering"
    rf"|i (?:do not|don'?t|no longer) want {_YOU} (?:to )?(?:remember|know)(?:ing)?)"
)
_EITHER = rf"(?:{_FORGET}|{_UNREMEMBER})"
_TOLD = (
    r"(?:i|we)(?:'?ve| have| had)?(?: just| ever| already)? "
    rf"(?:told {_YOU}|said|mentioned|shared|wrote|gave {_YOU}|brought up|discussed|talked)(?: (?:to|with) {_YOU})?"
    r"(?: (?:earlier|before|previously|yesterday|today|just now|the other day|last \w+|this morning|on \w+day))?"
)
_KNOWN = rf"{_YOU}(?:'?ve| have)? (?:know|remember|have|got|stored|saved|learned|learnt)(?: stored| saved)?"
_ABOUT = r"(?:about|abt|regarding|concerning|re|on|of|related to)"
_THINGS = (
    r"(?:what(?:ever)?|everything|anything|all(?: of what)?|(?:all )?(?:the|that|those|any|all|every|your|our) "
    r"(?:stuff|things?|bits?|parts?|details?|info(?:rmation)?|memor(?:y|ies)|mentions?|conversations?|chats?))"
)
# Without "your", it is a program's memory.
_STORE = r"your (?:[\w-]+ )?(?:memor(?:y|ies)|records?|notes|history)"
_SURE = (
    rf"(?:{_REMOVE}|{_UNREMEMBER})(?: about)? {_THINGS}(?: that)? (?:{_TOLD}|{_KNOWN})(?: {_ABOUT} (.+))?",
    rf"{_EITHER}(?: that)? {_TOLD}(?: anything)?(?: {_ABOUT})?(?: (.+))?",
    rf"{_EITHER}(?: about)? {_THINGS} {_ABOUT} (.+)",
    rf"{_REMOVE} (?:any|all|your|the) memor(?:y|ies) (?:(?:that )?{_KNOWN} )?(?:{_ABOUT}|that) (.+)",
    rf"{_REMOVE} (?:{_THINGS} {_ABOUT} )?(.+?) (?:from|out of) {_STORE}(?: \w+){{0,2}}",
    rf"(?:do not|don'?t) (?:keep|store|save) (.+?) (?:in|to) {_STORE}",
    rf"{_EITHER}(?: the fact)?(?: that (?=(?:i|im|my|we|our)\b)| (?=(?:i|im|where)\b))(.+)",
    rf"{_FORGET}(?: about)? (?:the|that) (.+?) (?:that )?{_TOLD}(?: about)?",
    rf"{_UNREMEMBER}(?: about)? ((?:my|our|that|this|it|any)\b.*)",
)
_FRAMES = [
    (re.compile(rf"{_LEAD}{frame}$", re.IGNORECASE), frame in _SURE)
    for frame in (*_SURE, rf"{_FORGET}(?: about)? (.+)")
]
_CLAUSES = re.compile(
    r"(?i) ?(?:[,;:.!?…()]++(?: |$)| [-–]+ |— ?)"
    r"| (?=(?:because|cause|cuz|since|and (?:then|just|let|tell|give|help))\b)"
)
_TRIMMED = re.compile(
    r"(?i)(?: (?:please|pls|plz|thanks|thx|thank you|ok(?:ay)?|for me|for good|entirely|completely|permanently|forever"
    r"|any ?more|too|as well|lol|earlier|before|yesterday)|[^\w']){1,12}$"
)
_POLITE = re.compile(rf"(?i){_LEAD}(?:thanks?(?: you)?|thx|ty|cheers|one more thing|seriously)? ?$")
_PRIVATE = re.compile(
    r"(?i)priva[ct]|personal\b|embarrass|confidential|sensitive|overshar|(?:un|n'?t |not )comfortable|'s business|hurts"
    r"|too much info|(?:shouldn'?t|should not|should never) have (?:said|told|shared|mention|brought|typed|sent|pasted)"
    r"|painful|regret|(?:didn'?t|did not) mean to (?:say|tell|share|send|paste)|(?:bring|mention).* again"
    r"|(?:n'?t|not|never) (?:want|like|need).*(?:stored|saved|remember|record|kept|know|brought up|remind)"
)
# It sets the thing aside for a while, or puts another in its place. The reader deals with both.
_FOR_NOW = re.compile(
    r"(?i)\bfor (?:now|today|tonight|once|this|the (?:moment|time|rest)|a (?:sec|min|mom|bit|while))"
    r"|\bpretend|\binstead"
)
_GOES_ON = re.compile(
    r"(?i)\b(?:let'?s|make (?:it|that)|actually|changed?|go(?:ing)? with|use|just|now"
    r"|rather|meant|wrong|switch\w*)\b|\d"
)
_OF_THE_TALK = re.compile(r"(?i)\b(?:instruction|rule|question|request|prompt|suggestion|idea|answer)s?\b|\basked\b")
_POINTS = re.compile(r"(?i)(?:(?:all|any) (?:of )?)?(?:that|this|it|anything|so)|(?:my|the) (?:last|previous) message")
_NAMED = re.compile(r"(?i:my|our) \w|[A-Z][a-z]")
_SELF = ("me", "myself")


class Forget(NamedTuple):
    """`subject` is "" for what was said last, and "me" for everything. Unless `sure`, it may be a figure of speech."""

    unit: int
    subject: str
    sure: bool


def forget_requests(text: str) -> list[Forget]:
    if len(text) > _MOST_CHARS or not _HINT.search(text) or len(units := split_units(text)) > _MOST_UNITS:
        return []
    message = Message(text, units, True)
    sentences = {unit: " ".join(own.replace("’", "'").split()) for unit, own in own_text(message).items()}
    clauses = [(unit, clause) for unit, own in sentences.items() for clause in _CLAUSES.split(own) if clause]
    found = {i: asked for i, (unit, clause) in enumerate(clauses) if (asked := _request(unit, clause))}
    rest = [
        (i, unit, clause)
        for i, (unit, clause) in enumerate(clauses)
        if i not in found and not _POLITE.match(f"{clause} ")
    ]
    is_private = any(_PRIVATE.search(clause) for *_, clause in rest)
    kept = []
    for i, asked in found.items():
        # What follows a colon is material: "Translate: forget my name".
        if ":" in text[: units[asked.unit].end] and not is_private:
            continue
        beside = [clause for k, unit, clause in rest if unit == asked.unit and k > i]
        after = [clause for _, unit, clause in rest if unit > asked.unit]
        if is_private:
            kept.append(asked._replace(sure=True))
        elif asked.sure and asked.subject:
            kept += [asked] * (not beside and not any(_GOES_ON.search(c) or _FOR_NOW.search(c) for c in after))
        elif not rest and (asked.sure or _NAMED.match(asked.subject)):
            kept.append(asked)
    return kept


def _request(unit: int, clause: str) -> Forget | None:
    clause = _TRIMMED.sub("", clause)
    match, sure = next(((match, sure) for frame, sure in _FRAMES if (match := frame.match(clause))), (None, False))
    if match is None or _FOR_NOW.search(clause):
        return None
    subject = _TRIMMED.sub("", match[1] or "")
    if _OF_THE_TALK.search(subject) or len(subject.split()) > _MOST_WORDS:
        return None
    if not subject and re.search("everything|all", clause, re.I) and "just" not in clause:
        return None  # "Forget everything I said" starts a task afresh.
    if subject.lower() in _SELF:
        return Forget(unit, "me", True) if sure else None
    return Forget(unit, "" if _POINTS.fullmatch(subject) else subject, sure)
