"""Tell an assertion from a question, a supposition, a plan, a report or a passing visit."""

from __future__ import annotations

from enum import Enum, auto

from biomem.reading._english import Rule


class Mood(Enum):
    """How firmly a clause is asserted."""

    ASSERTED = auto()
    HEDGED = auto()
    UNREAL = auto()


# Anywhere earlier in the sentence, these put what follows in doubt or in another's mouth.
_SUPPOSED = Rule(
    r"\b(?:if|unless|whether|suppos\w+|imagin\w+|pretend\w*|ass?um\w+|hypothetical\w*|wish\w*|dream\w*|in case|"
    r"let us say|^say|what about|(?<!\bi )(?:says?|said|thinks|thought|believes?|claims?|claimed|wrote|writes|asked)|"
    r"told (?!you)|(?:people|they|you) think|rumou?r|not true|lied?|joked?|character|story|novel|game|fiction\w*|"
    r"example|sentence|translate|someday|one day|by (?:then|the time)|ideally|in (?:an ideal|a perfect|another)|"
    r"minecraft|sims|on paper)\b"
)
_NOT_A_CONDITION = Rule(r"\b(?:if (?:it|that|this) (?:helps|matters)|in case (?:it|that|you)|long story)\b")
# Only these may stand right before an asserted clause, so "should I", "until I" and "I doubt I" are all left out.
_OPENS_CLAUSE = Rule(
    r"(?:^|[,;:(!–—…]|\.\.|\s-|[^\w\s\"']|\b(?:and|but|so|since|because|as|although|though|also|well|yes|yeah|yep|oh|"
    r"ok|okay|actually|now|currently|nowadays|these days|anyway|btw|by the way|fyi|recently|finally|today|yesterday|"
    r"then|plus|hi|hey|honestly|personally|originally|ago|guess what|update|(?:last|this) \w+|"
    r"(?:in|on|since|as of|after|following) (?:\w+ )?\w+|(?:now|given|considering|note|remember|know|mention|"
    r"mentioned|mind|news is|share|say|announce|you)(?: that)?))\s*$"
)
_HEDGE = Rule(
    r"\b(?:i (?:think|guess|believe|suppose|heard|reckon)(?: that)?|maybe|perhaps|probably|apparently|pretty sure),? $"
)
_GIVEN = Rule(r"\b(?:since|because|as|given|considering|that|mention|know),? $")
_ASKING = Rule(
    r"(?:\w+, )?(?:what|where|when|why|how|who|which|do|does|did|is|are|am|was|should|would|could|can|will|have)\b"
)
_THEN_ASKS = Rule(
    r"(?:[,;:–—]| -| so| and| but) ?(?:so |and |but )?(?:what|where|when|why|how|who|which|do|does|is|are|should|"
    r"would|could|can|will|any|got)\b"
)
_RETRACTED = Rule(
    r"\b(?:just kidding|jk|only joking|in my (?:dreams?|head|mind)|i wish|not really|said no one|as if)\b"
)


def mood(text: str, start: int, *, presupposed: bool = False) -> Mood:
    """The mood of the clause whose subject is at `start`. A presupposed phrase may stand anywhere in its clause."""
    before = text[:start]
    near = before[-40:]
    hedged = bool(_HEDGE.search(near))
    if _RETRACTED.search(text, start) or _SUPPOSED.search(
        _NOT_A_CONDITION.pattern.sub("", _HEDGE.pattern.sub("", before))
    ):
        return Mood.UNREAL
    if not (presupposed or hedged or _OPENS_CLAUSE.search(near)):
        return Mood.UNREAL
    if not presupposed and not _GIVEN.search(near):
        asked = text.rstrip("!").endswith("?") or (_ASKING.match(text) and "," not in before)
        if asked and not _THEN_ASKS.search(text, start):
            return Mood.UNREAL
    return Mood.HEDGED if hedged else Mood.ASSERTED


_UNDECIDED = Rule(
    r"\?|\b(?:would|might|(?-i:may)|could|should|can|must|(?<!it )(?-i:will)|going to|wants?|wanted|"
    r"plan(?:s|ning|ned)? (?:to|on)|think\w*|consider\w+|hop(?:e|es|ed|ing)|about to|tempted|almost|nearly|tried|"
    r"trying|offered|proposed|suggested|threaten\w*|needs? to|ha(?:s|ve) to|maybe|perhaps|probably|possibly|talk of|"
    r"when|once (?:i|we|the)|used to (?!be)|let us|please (?:change|move|make|set|update)|next (?:year|month)|"
    r"someday|eventually)\b"
)


def is_doubtful(text: str) -> bool:
    """Whether anything in a sentence makes it less than a plain report. Stricter than `mood`, which reads a clause."""
    return bool(_UNDECIDED.search(text) or _SUPPOSED.search(text) or _RETRACTED.search(text))


_CLAUSE = r"(?:(?! and | but | so | because )[^,;–—]){0,50}?\b"
_ELSEWHERE = Rule(
    rf"{_CLAUSE}(?:if|unless|in (?:my|the|this|a|our) (?:\w+ )?(?:dreams?|game|story|novel|simulation|campaign|play)|"
    r"in (?:minecraft|spirit|theory)|on paper|at heart|someday)\b"
)
_FOR_A_WHILE = Rule(
    rf"{_CLAUSE}(?:temporarily|just (?:for|this)|only (?:for|this)|for (?:the|a|an|this|one|two|three|a few|"
    r"a couple of|\d+) (?:long )?(?:summer|winter|weekends?|weeks?|days?|nights?|months?|semester|holidays?|"
    r"conference|afternoon|hours?|trip|visit|wedding|while)|(?:at|around) (?:\d\d?|five|six|noon)\b|"
    r"(?:on|for) (?:vacation|holiday|business|a trip)|while|until|next (?:week|month|year|\w+day)|tomorrow|soon|"
    r"starting (?:in|next|on)|in (?:a|two|three|a few|\d+) (?:days?|weeks?|months?|years?))\b"
)
_TODAY = Rule(
    rf"{_CLAUSE}(?:today|tonight|this (?:morning|afternoon|evening|week|weekend)|yesterday|sometimes|occasionally)\b"
)
_LONG_AGO = Rule(
    r"\b(?:in (?:19|20)\d\d|years ago|decades? ago|when i was|as a (?:kid|child|teen\w*|student)|back (?:then|when)|"
    r"after (?:college|university|school)|in my (?:twenties|thirties|youth)|at (?:age|the age)|once)\b"
)
_STILL = Rule(r"\b(?:ever since|still|never left|now)\b")


def is_passing(tail: str, *, dated: bool = False, lasting: bool = False) -> bool:
    """Whether the words after an object make it brief, future or imaginary.

    `dated`: "today" tells when it began. `lasting`: "for two weeks" tells how long it has held.
    """
    return bool(
        _ELSEWHERE.match(tail) or (not lasting and _FOR_A_WHILE.match(tail)) or (not dated and _TODAY.match(tail))
    )


def is_long_ago(text: str) -> bool:
    """Whether a change is told as history, so that another may have followed it."""
    return bool(_LONG_AGO.search(text)) and not _STILL.search(text)
