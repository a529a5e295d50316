"""Recognise a request to forget something, and find the words that name it."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from biomem.reading._features import Encoder, seen
from biomem.reading._heads import classify
from biomem.reading._parts import Message, own_text
from biomem.text._units import split_units
from biomem.text._words import FUNCTION_WORDS, vocabulary

# A false request hides a memory, so the head must be fairly sure. A write first rules messages out by words alone.
_POSSIBLE, _SURE, _SURE_BY_WORDS = 0.02, 0.6, 0.8
_MOST_CHARS, _MOST_UNITS = 1200, 8
ASKS = re.compile(
    r"(?i)\b(?:f[or]{1,2}ge?t|forgot|un(?:learn|know|hear|see|save|remember)|rem[emb]{2,5}er|memor|eras|delet|remov"
    r"|wip|scrub|purg|strik|clear|drop|discard|stor(?!y)|sav|keep|kept|record|retain"
    r"|hold|gone|never|pretend|know)\w*"
)
# The head has seen few ordinary messages, so it judges only those with a clause that could be a request.
_REMOVES = r"(?:erase|delete|remove|wipe|scrub|purge|(?<!is )(?<!be )clear(?= \w)|drop|discard|strike|unsave)"
_COULD_ASK = re.compile(
    rf"(?i)\b(?:f[or]{{1,2}}ge?tt?|(?:if|rather|wish|prefer) (?:yo)?u forgot|forgotten|{_REMOVES}|get rid"
    r"|mind (?:forgett|eras|delet|remov|wip|scrubb|purg|clear|dropp|discard)ing|un-?(?:learn|know|see|remember)"
    r"|(?:want|need|like|be|get) [^,]*(?:erased|deleted|removed|wiped|gone)|no (?:record|trace|memory)"
    r"|never (?:told|heard|said|mentioned))\b"
    # "Not knowing my results is hard" and "don't keep asking" ask for no such thing.
    r"|(?:n'?t|\bn(?:ot|ever)(?! \w+ing\b)|(?:mind|u) not|\bstop|no longer) (?:(?:want|need) \w+ )?(?:to |be )?"
    r"(?:remember|keep(?! (?!stor|sav|remem|record|\w+thing)\w+ing\b)|stor|sav|hold|retain|know|record)"
)
# A mere mention of its memory is as often a request to remember, or to look something up.
_FROM_MEMORY = re.compile(
    r"(?i)\b(?:from|(?:out|part) of|off|reset|empty|edit|(?:\w+n't|dont|not|nothing) [^,]*in) (?:yo)?ur (?:\w+ )?"
    r"(?:memory|records?|notes)\b|ur memory [^,]*(?:\bout|n't|\bnot)\b"
)
_LOOKS_UP = re.compile(r"(?i)\b(?:slip|tell|give|show|read|find|recall|fetch|answer|get)\b[^,]* from (?:yo)?ur")
# It also makes too little of a negation, of who is to forget, of a lead such as "Write to Ann:", and of other places.
_NO_REQUEST = re.compile(
    r"(?i)(?:(?<!wa)n'?t|\bnot|\bnever|no need to|hate)(?: ever| have to| need to| \w+ you to| \w+ly| go| and)*"
    rf" (?:forget|lose|{_REMOVES})"
    r"|\b(?:(?:I|(?<!n )(?<!d )we)(?:'ll|'m| can| could| will| would| might| need to| want to)?|(?:let|make|help) me)"
    rf"(?: \w+ly| just| always| still)? (?:forg[eo]t|{_REMOVES}|(?:do|did|ca|could)? ?(?:n'?t|not) (?:remember|know))"
    r"|(?<!it )(?<!great )(?<!good )(?<!better )(?<!best )\bif (?:yo)?u forget"
    r"|(?:^(?:always|sometimes|often)|(?:want|need|told|asked) (?!you |u |it |the )(?:my )?\w+ to) forget"
    r"|\b(?:easy|hard|tends?|used|trying) to\b|\b(?:do|did) (?:yo)?u (?:not|never)\b"
    rf"|\b(?:to|for|say|says|this|into) ?\w*: |{_REMOVES} .* from (?:my|the|this|our) (?!mem|prof|chat|conv|hist|rec)"
)
# The whole message, which leaves the classifier next to nothing to go by.
_BARE = re.compile(r"(?i)(?:(?:actually|oh|wait|sorry|ok|okay|please|pls)\W+)*forget (?:i (?:said|told you) )?that\W*")
_CLAUSES = re.compile(r"(?i)[,;:.!?…()]++(?:\s|$)|\s[-–]+\s|—|\s(?:because|cause|cuz|since|but|so|and then)\s")
_SEVERAL = re.compile(r"(?i)\s(?:and|or)\s")
_WORDS = re.compile(r"[^\W_][\w'’@.-]*")
_OF_ASKING = FUNCTION_WORDS | vocabulary(
    """i'm im i'd id i've ive i'll you'd you've u ur that's thats it's dont didnt shouldnt pls plz kindly thanks
    thank thx lol haha ugh oops strike disregard ignore sure favor favour both ok okay oh hey actually wait
    sorry btw want need like rather prefer mind possible able go get rid take let make act stop told tell
    telling said say mentioned mention shared share gave wrote typed sent heard talked discussed learned bring
    brought everything whatever thing things stuff bit part details detail info information fact situation whole
    trace earlier previously previous last yesterday today ago message messages conversation chat history notes
    profile completely permanently entirely forever anymore longer regarding abt private personal confidential
    sensitive secret"""
)
_OWN = ("my", "our")
_ALL = re.compile(
    r"(?i)\b(?:about|of|on) (?:me|myself)\W*$|(?:every|any)thing (?:i.* told|(?:yo)?u)"
    r"|(?<!from )(?<!of )(?<!in )\b(?:yo)?ur (?:\w+ )?memory"
)
_SITTING, _JUST, _OLD = (re.compile(rf"(?i)\b(?:{words})\b") for words in ("everything", "just|last", "old|former"))


class Forget(NamedTuple):
    """What a message asks to forget: its `subjects`, or with none, what its `reach` says."""

    units: set[int]
    """Those that make the request."""
    subjects: list[str]
    beside: list[str]
    """What its other clauses name. With "forget it", that may be the thing, or only a reason."""
    reach: Literal["last", "sitting", "all"]
    only_older: bool
    """It asks for an old value to go, and so for the current one to stay."""


def may_ask_to_forget(text: str) -> bool:
    """It runs no model."""
    return _chance(_sentences(text), None) >= _POSSIBLE


def forget_request(text: str, encoder: Encoder | None) -> Forget | None:
    if _chance(sentences := _sentences(text), encoder) < (_SURE if encoder else _SURE_BY_WORDS):
        return None
    clauses = [
        (unit, part) for unit, sentence in sentences.items() for part in _CLAUSES.split(sentence) if part.strip()
    ]
    possible = [i for i, (_, clause) in enumerate(clauses) if _could_ask(clause)]
    if not possible:
        return None
    chances = [classify("forget", own)["yes"] for own in seen([clauses[i][1] for i in possible], encoder)]
    asking = [i for i, chance in zip(possible, chances, strict=True) if chance >= min(max(chances), _SURE)]
    # After the first, a part is another thing to forget only if it is the user's: "my address and my phone number".
    parts = [(k, part) for i in asking for k, part in enumerate(_SEVERAL.split(clauses[i][1]))]
    wanted = (part for k, part in parts if not k or len(part.split()) <= 3 or ASKS.search(part))
    subjects = list(filter(None, map(_subject, wanted)))
    beside = [_subject(clause) for i, (_, clause) in enumerate(clauses) if i < asking[-1] and i not in asking]
    asked = " ".join(clauses[i][1] for i in asking)
    reach: Literal["last", "sitting", "all"] = (
        "all" if _ALL.search(asked) else "sitting" if _SITTING.search(asked) else "last"
    )
    only_older = any(_OLD.match(subject.partition(" ")[2]) for subject in subjects)
    return Forget(
        {clauses[i][0] for i in asking},
        [_OLD.sub("", subject, 1) for subject in subjects] if only_older else subjects,
        list(filter(None, beside)),
        "last" if _JUST.search(asked) else reach,
        only_older,
    )


def _sentences(text: str) -> dict[int, str]:
    """The writer's own, of a message that is short and has a word of forgetting."""
    if len(text) > _MOST_CHARS or not ASKS.search(text) or len(units := split_units(text)) > _MOST_UNITS:
        return {}
    return {unit: own.replace("’", "'") for unit, own in own_text(Message(text, units, personal=True)).items()}


def _could_ask(text: str) -> bool:
    could = _COULD_ASK.search(text) or (_FROM_MEMORY.search(text) and not _LOOKS_UP.search(text))
    return bool(could) and not _NO_REQUEST.search(text)


def _chance(sentences: dict[int, str], encoder: Encoder | None) -> float:
    if not any(map(_could_ask, sentences.values())):
        return 0.0
    if _BARE.fullmatch(" ".join(sentences.values())):
        return 1.0
    return classify("forget", seen([" ".join(sentences.values())], encoder)[0])["yes"]


def _subject(clause: str) -> str:
    """A clause without the words that any such request has."""
    words = [word.rstrip(".-").replace("’", "'") for word in _WORDS.findall(clause)]
    named = [i for i, word in enumerate(words) if word.lower() not in _OF_ASKING and not ASKS.fullmatch(word)]
    verb = next((i for i, word in enumerate(words) if ASKS.fullmatch(word) and i < max(named, default=0)), -1)
    if not (named := [i for i in named if i > verb]):
        return ""
    first = named[0] - 1 if named[0] and words[named[0] - 1].lower() in (*_OWN, "i", "i'm", "im") else named[0]
    return " ".join(words[first : named[-1] + 1])
