"""Tell whether what a sentence asks of the assistant outlasts this turn."""

from __future__ import annotations

from biomem.reading._english import QUOTED, Rule
from biomem.reading._imperatives import LEAD, STOP, Command, clause_starts
from biomem.reading._scope import ASKED, CONDITION, DOES, FUTURE, HABIT, ONE_OFF, OUTPUTS, PRODUCTS, WHENEVER
from biomem.reading._topics import LANGUAGES, matter_of

_POINTS = Rule(r"\b(?:this|these|those|that one|it|them|here|the following)\b")
_CHECKS = Rule(r"(?:right|correct|is it|should you|no)\?$")
_TAG = Rule(r"\b(?:ok|okay|yeah|alright|deal|got it|understood)\?$")
_EVER = Rule(r"\b(?:always|n?ever|circumstances?|habit|a rule|are not to|not allowed|forbidden)\b")
# What follows these is the matter of a request, not its scope: "explain how to prevent it in the future".
_EMBEDDED = Rule(
    r"\b(?:how|what|why|whether|which|who|so (?:that|we|i|they)|(?:tips|advice|ideas|ways|information|more) (?:on|"
    r"for|to|about)|(?<=\w) (?:an?|the|some) (?:\w+ ){1,3}that|to (?:prevent|avoid|get|use|help|make))\b[^,;]*"
)
_BY_NATURE = Rule(
    r"(?:call me (?-i:[A-Zǂ])|call me (?:by|sir|boss|captain|\w+\W*$)|(?:address|refer to) me (?:as|by|with)|"
    rf"default to|(?:speak|talk|chat|communicate)(?: (?:to|with) me)?(?: only)? (?:in )?{LANGUAGES}|"
    r"(?:talk|speak) to me (?:like|as)|treat me (?:like|as)|use (?:\w+/\w+|my (?:first|last|full) name)|"
    r"assume (?:that )?i )"
)
_HABITS_OF_STYLE = Rule(
    r"\b(?:emojis?|jargon|disclaimers?|caveats?|apolog\w+|preambles?|fluff|filler|small talk|pleasantries|spoilers?|"
    r"em[- ]dash(?:es)?|exclamation (?:marks|points)|bullet(?:s| points)|markdown|follow-up questions|flatter\w+|"
    r"sugar-?coat\w*|swear\w*|profanity|buzzwords|compliments|lectur\w+|hedg\w+|being an ai|call me|puns|jokes|"
    r"analogies|metaphors|clich[eé]s|slang|(?:rhetorical|clarifying) questions|pep talks|recaps|summaries|warnings|"
    r"hashtags|intros|headers)\b"
)
_OF_CONVERSING = Rule(
    r"(?:bring up|mention|suggest|recommend|lecture|assume|(?:auto)?correct my|(?:ask|remind) me|tell me to|"
    r"(?:start|end|open) (?:with|by)|refer to|talk about|use the (?:word|phrase|term))\b(?!.*\bthe (?!word|phrase|"
    r"term))"
)
_SETTINGS = frozenset({"units", "temperature", "spelling", "timezone", "clock", "dates", "currency", "emoji"})
_REQUIRED = Rule(
    r"(?P<all>(?:all|every|each|any|your)(?: of)?(?: your)? )?(?:the |"
    rf"my )?(?:\w+ ){{0,2}}?{PRODUCTS}(?P<yours> (?:that )?you \w+(?: me| for me)?)?(?: \w+){{0,3}}? (?:should|must|"
    r"needs?(?: to|(?= an? ))|ha(?:s|ve) to|(?:is|are) to)(?P<ever> always| never)?\b"
)
_WANTED = Rule(
    r"(?:remember (?:that )?)?i (?:will )?(?:(?P<ever>always|never|only ever|"
    r"do not ever) )?(?:do not )?(?:only )?(?:want|need|expect|would like|"
    r"would prefer) (?!to (?!see|hear|get|receive|be (?:called|addressed|told|asked|reminded|warned|shown)))"
)
_ASSISTANTS_ACT = Rule(
    rf"\w+ (?:{DOES}|us|add|apologi[sz]|ask|call|say|tell|end|start|putt|repeat|remind|be|assum|offer|mak|open)ing\b"
)
_HAS_SUBJECT = Rule(r"\b(?:i|we|he|she|they|it|there|is|are|was|were|will|would|has|have|what|how|might|could|can)\b")
_YOUR_ROLE = Rule(r"(?:you are (?:my|an?|the|going to|called|(?-i:[A-Z]))|your (?:name|job|role|task) (?:is|will be))")
_NONE_OF = Rule(r"(?:no|zero|without) ")
_ONLY = Rule(r"\bonly\b")
REPORTED = Rule(
    r"\b(?<!\bi )(?<!\byou )(?:says|said|tells|told (?!you|otherwise)|taught|insists|advised|advises|warned|wrote|"
    r"used to (?:say|tell)|(?:keep telling|tell|told|remind) (?:myself|my|them|him|her|people)|note to self|pro ?tip|"
    r"(?:\w+'s|his|her|their) (?:\w+ )?(?:rule|advice|policy)|rule (?:\w+ ){0,2}of (?!thumb)\w+(?=:)|would say|motto|"
    r"mantra|proverb|saying goes|they say|people say|according to)\b|\b(?:is|was) (?:\w+ ){0,3}(?:advice|song|movie|"
    r"film|book|slogan|myth)\b"
)


_OUTPUT = Rule(rf"(?:my |your )?{OUTPUTS}\b")
_PRODUCT = Rule(rf"\b{PRODUCTS}\b|^(?:to )?(?:see|hear|get|receive|be)\b")
_ALL_YOU_DO = Rule(
    rf"\b(?:(?:all|any|every) \w+|anything|everything|whatever|nothing) (?:that )?you (?:{DOES}e?|make|use|say)\b"
)
_DEMANDS = Rule(
    r"\b(?:must|should|needs?|ha(?:s|ve) to|(?:is|are) (?:mandatory|required|a must|to be)|i (?:want|expect))\b"
)
_DEFINES = Rule(r"\b(?:it|that|this) means\b")
_STANDARD = Rule(
    r"\byour (?:default|usual|standard) (?:\w+ ){1,4}(?:should|must|is to|will) be\b|"
    r"\b(?:how|the (?:way|format|style|tone|length)) i (?:always )?(?:want|like) "
    r"(?:all|every|.{0,30}(?:from now on|going forward|every time|in (?:the )?future))"
)
_NOT_AGAIN = Rule(
    r"(?:bring up|mention|suggest|recommend|call me|ask me|use|say|tell me|give me|do that)\b.* again\W*$"
)
_REFERS = Rule(
    r"(?:and |yes,? )?(?:i mean|(?:that|this|same) (?:goes|applies|is a|one is)|always\W*$|ever\W*$|"
    r"every (?:single )?time\W*$|not just|(?:from now on|going forward|permanently)\W*(?:please\W*)?$|"
    r"(?:remember|keep) (?:that|this|it))"
)
_GENERAL = Rule(r"\b(?:always|ever|in general|every|everything|all|permanent\w*|standing)\b")
_BANNED = Rule(r"\b(?:is|are) (?:now )?(?:banned|forbidden|off[- ]limits|not allowed)\b")
_OF_OUR_TALK = Rule(r"\b(?:word|phrase|topic|(?:our|these|your) (?:conversations|chats|replies|answers|responses))\b")
_DECLARES = Rule(
    r"(?:(?:ok|okay|so|also|a|one|here is a),? )*(?:standing|permanent|new|ground|house|ongoing) "
    r"(?:rule|instruction|request|order|preference)(?: for you)?: (?!i |we )"
)


def stops_a_habit(command: Command) -> bool:
    """Whether this is "stop apologising" or "no more emojis", rather than "stop the server"."""
    body = command.body
    return bool(STOP.match(body) and (_ASSISTANTS_ACT.match(body) or _HABITS_OF_STYLE.search(body) or matter_of(body)))


def _lasts(command: Command, text: str, alone: bool) -> bool:
    opening, body = command
    if opening == "can you " and body.startswith("speak") and " me" not in body:
        return False
    if _EVER.search(opening) or _BY_NATURE.match(body) or stops_a_habit(command):
        return not _CHECKS.search(text)
    scope = text[: len(text) - len(body)] + _EMBEDDED.pattern.sub("", body)
    asks = text.endswith("?") and not _TAG.search(text)
    if FUTURE.search(scope):
        return not asks or "you" in opening or "we" in opening
    if STOP.match(body):
        return "permanently" in body
    if HABIT.search(scope) or ("not" in opening and _NOT_AGAIN.match(body)):
        return True
    if occasion := WHENEVER.search(scope) or (not asks and ASKED.search(text)):
        fronted = occasion.start() < len(text) - len(body) and not occasion[0].lower().startswith("if")
        return not asks or ((fronted or "ever" in occasion[0]) and not _POINTS.search(body))
    if not alone or asks or _POINTS.search(body):
        return False
    conditional = text.count(" ") < 25 and CONDITION.search(scope) and not body.lower().startswith("remind")
    return bool(conditional) or _is_setting(command)


def _is_setting(command: Command) -> bool:
    """A bare "no emojis" or "use metric" beside a task belongs to that task. Said alone, it means from now on."""
    opening, body = command
    if body.lower().startswith(("steer", "avoid", "skip", "use")) and body.rstrip(".!").endswith(" with me"):
        return True
    if "not" in opening or body.lower().startswith(("avoid", "skip", "drop", "leave out", "refrain", "steer clear")):
        return bool(_HABITS_OF_STYLE.search(body) or _OF_CONVERSING.match(body))
    if "only" in opening or _ONLY.search(body):
        return body.count(" ") < 6 and matter_of(body) in {*_SETTINGS, "language", "diet"}
    return body.lower().startswith(("use", "stick")) and matter_of(body) in _SETTINGS - {"emoji"}


def _is_requirement(text: str, start: int, future: bool) -> bool:
    """Rules such as "answers must be short" and "I want every reply in French"."""
    if (required := _REQUIRED.match(text, start)) and not _ALL_YOU_DO.match(text, start):
        general = required["all"] and (required["yours"] or HABIT.search(text))
        return bool(future or general or required["ever"] or ASKED.search(text) or _OUTPUT.match(text, start))
    if _DEMANDS.search(text, start) and _ALL_YOU_DO.search(text, start):
        return True
    if wanted := _WANTED.match(text, start):
        rest = _EMBEDDED.pattern.sub("", text[wanted.end() :])
        about_replies = _PRODUCT.search(rest) or _HABITS_OF_STYLE.search(rest) or matter_of(rest)
        lasting = wanted["ever"] or FUTURE.search(text[:start] + rest) or HABIT.search(rest) or _OUTPUT.match(rest)
        return bool(
            (about_replies and lasting) or ASKED.search(text) or rest.startswith(("to be called", "to be addressed"))
        )
    return future and bool(_YOUR_ROLE.match(text, start))


def _is_terse_rule(text: str, future: bool, alone: bool) -> bool:
    """Rules with no verb: "metric only from now on", "no emojis"."""
    rest = FUTURE.pattern.sub("", text)
    if future and _NONE_OF.match(text, LEAD.skip(text)) and _HABITS_OF_STYLE.search(text):
        return True
    if _HAS_SUBJECT.search(WHENEVER.pattern.sub("", rest)) or text.startswith(QUOTED) or rest.count(" ") > 10:
        return False
    if alone and _NONE_OF.match(text, LEAD.skip(text)) and _HABITS_OF_STYLE.search(text):
        return True
    lasting = future or HABIT.search(text) or (alone and _ONLY.search(text))
    return bool(lasting and (matter_of(rest) or _HABITS_OF_STYLE.search(rest) or (future and "please" in rest)))


def extends_the_last(text: str) -> bool:
    """Whether a sentence only says that the request beside it is meant to last: "I mean in general"."""
    return text.count(" ") < 12 and bool(_REFERS.match(text) and (FUTURE.search(text) or _GENERAL.search(text)))


def is_standing(text: str, found: list[Command], *, alone: bool, under_heading: bool) -> bool:
    """Whether a sentence with the commands `found` is a standing instruction.

    `alone`: the message asks for nothing else. `under_heading`: it is an item of a list of rules.
    """
    if under_heading and (found or _NONE_OF.match(text)):
        return True
    future = bool(FUTURE.search(text))
    if not future and ONE_OFF.search(text) and not any(_EVER.search(command.opening) for command in found):
        return False
    if any(_lasts(command, text, alone) for command in found):
        return True
    if text.endswith("?"):
        return False
    if _STANDARD.search(text):
        return True
    if _DEFINES.search(text) and ASKED.match(text):  # "When I type /s it means summarise".
        return True
    if _DECLARES.match(text) or (
        _BANNED.search(text) and _OF_OUR_TALK.search(text) and (future or HABIT.search(text) or " our " in text)
    ):
        return True
    return any(_is_requirement(text, start, future) for start, _ in clause_starts(text)) or (
        not found and _is_terse_rule(text, future, alone)
    )
