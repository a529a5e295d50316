"""Find the clauses of a sentence that tell the listener to do something."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from biomem.reading._english import FUNCTION_WORDS, Rule, either, lexicon
from biomem.reading._scope import ASKED, FUTURE, FUTURE_PHRASE, WHENEVER

# What an assistant can be told to do. Other verbs need more evidence, which keeps off advice: "never trust a cat".
_VERBS = lexicon("""
    plan listen track cheer encourage research spot grade attribute calibrate cross-check link stress surface
    abbreviate acknowledge act add address adhere adopt advise aim alert annotate answer apologise apologize append
    apply ask assume attach avoid back base be begin bold book bother break bring calculate call cap capitalise
    capitalize cc challenge change check choose cite clarify close combine comment commit communicate compare conclude
    confirm consider consult contact convert copy correct count create credit cut default define delete deliver deploy
    describe disclose discuss display divide document double-check draft drop edit email emphasise emphasize end
    ensure err escalate estimate exceed exclude execute explain express factor favor favour filter finish fix flag
    focus follow format frame generate get give go grade greet group guess handle hardcode hedge hide highlight hold
    ignore include indent indicate inform insert install interrupt invent italicize justify keep label lay lead leave
    lecture let limit link lint list log look maintain make mark match mention merge mirror mix modify name note
    notify nudge number offer omit open order organise organize outline output overwrite pad pair paraphrase patronize
    phrase pick place point praise preface prefer prefix prepend present preserve pretend print prioritise prioritize
    proceed produce prompt proofread propose provide push put quiz quote rank rate read rebase recap recommend redact
    refactor refer reference refrain rely remind remove rename render repeat rephrase replace reply report respect
    respond restart restate restrict return reveal review rewrite round run save say schedule score search send
    separate set share shorten show sign simplify skip sort spare speak specify spell split spoil start state stay
    steer stick store structure sugar-coat sugarcoat suggest summarise summarize supply swear switch tag tailor take
    talk teach tell test think tone touch translate treat try type underline update use validate verify wait walk warn
    work wrap write
""")
LEAD = Rule(
    r"(?:(?:and|but|so|also|oh|ok|okay|hey|hi|well|now|then|just|please|kindly|actually|btw|by the way|plus|yes|"
    r"no(?=,)|thanks|thank you|great|again|honestly|seriously|finally|lastly|additionally|however|instead|sorry|"
    rf"anyway|one more thing|for the record|in general|by default|at all times|{FUTURE_PHRASE}|note|rule|reminder|"
    r"important)\b[,:!]? (?:[-–—] )?)*+"
)
# The ways to put a command without an imperative. The verb follows.
_POLITE_FORMS = either(
    r"(?:can|could|would|will) you(?: mind)?|you(?= (?:only|answer|reply|respond|speak|write|call me))",
    r"you (?:should|must|shall|will(?! never)|may(?= not| never| only)|(?:need|have|are|ought) to)",
    r"you do not (?:ever )?(?:need|have) to|your (?:job|role|task)(?: [\w ]{2,30})? is to",
    r"(?:can we|let us) agree(?: that)? you(?: will)?|you can(?= always (?:skip|omit|leave out|assume|drop))",
    r"you are(?= not to| never to| not allowed| forbidden)",
    r"(?:i|we) (?:really |do not (?:ever )?|never |always )?"
    r"(?:want|need|expect|would (?:really )?(?:like|love|prefer|ask|rather)|prefer|(?:have )?(?:told|asked)|am asking|"
    r"ask|insist|request)(?: that| for| it if)? you(?: to| would| could)?",
    r"i would (?:really )?(?:appreciate|love|like|be grateful)(?: it)? if you(?: could| would)?",
    r"it would (?:be \w+|help(?: me)?(?: a lot)?) if you(?: could| would)?|it is important(?: that you| to)",
    r"(?:make|be) sure(?: that)?(?: to| you)|ensure(?: that)? you|remember(?: to|[,:])|do not forget to",
    r"(?:(?:let us )?make it(?: a)?|get in(?:to)? the) (?:habit|rule|point|standard|policy)(?: to| of| that you)",
    r"under no circumstances?(?: should| are| may)?(?: you)?(?: to)?|promise(?: me)?(?: to| you will)",
    r"try(?: to)?(?= not| always| never)|let us|feel free to|do me a favou?r and",
)
_POLITE = Rule(f"{_POLITE_FORMS} ")
_ADVERBS = Rule(
    r"(?:(?:please|just|also|kindly|always|never|ever|only|do not|did not|not allowed to|forbidden to|not to|not|to|"
    r"again|automatically|consistently|simply|first|briefly|clearly|explicitly|try to|make sure to|remember to|"
    r"do(?! (?:it|that|this|so|the same)\b)(?= \w))[,]? )*+"
)
_WORD = re.compile(r"[A-Za-z-]+")
_BREAK = Rule(
    r"[,;:] | [-–—]+ |—|\(| (?=please |from now on|going forward)|^(?:for|in|with|on) (?:\w+ ){1,3}(?=always |"
    r"never )|(?P<weak> (?=and |but |so ))"
)
_UNMARKED = Rule(
    r" (?=(?:always|never|make sure|do not|just|(?:give|show|tell|remind|ask|warn|correct|let) me|include|reply|"
    r"respond|assume|i want you|you should|explain|keep it|add a|use|put the|translate it|cut it|make it|treat|keep|"
    r"start|end) )"
)
# These begin with a listed verb, yet are encouragement, small talk or a request about the past.
_IDIOMS = either(
    r"give (?:up|in|it your)|say (?:never|die|no to)|look (?:back|on|forward|up to)|follow your|put off|back down",
    r"go (?:back|to|on|by|out|there|for|wrong|with your)|let (?:go|anyone|anything|them|it|that|the|your)",
    r"keep (?:going|(?!using|giving|doing th|writing)\w+ing|up|at it|the faith|your (?:head|chin|eyes?))|"
    r"stay (?:true|strong|positive|safe)",
    r"take (?:\w+ ){1,2}for granted|take (?:care|it easy|time|a break)|hold (?:on|back)|work (?:out|for|hard|in)",
    r"get (?:old|tired|enough|to|bored|lost|me|stuck|back|this)|think (?:of|about|positive)|open to|change\W*$",
    r"be (?:yourself|you|there|here|proud|afraid|grateful|thankful|true|the|able|my|happy|ashamed|discouraged|too)",
    r"call me (?:crazy|old|maybe|back|later|when|if|at|on|in|an? |tomorrow|tonight|after|before|any)|make me",
    r"let me know (?:if|when\w*) (?:you (?:need|want|are|have|get|ever|do|go)|i can|there)|tell me (?:more|what to do)",
    r"(?:compare|check|summari[sz]e|list|review|combine|repeat) (?:all )?your (?:answers|replies|responses)",
    r"note to|help|maybe|thank|need|want|underestimate",
)
_IDIOM = Rule(rf"{_IDIOMS}\b")
STOP = Rule(
    r"(?:stop|quit|cease|stopped) (?:with the |\w+ing\b)|no more |enough (?:with|of) |(?:cut|lose|ditch) (?:out )?the "
)
_DO_SO = Rule(r"do (?:it|that|this|so|the same)\b")
_IS_NOUN = Rule(r" (?:is|are|was|were|has|have|will|of|should|must|can|gets|comes|seems)\b")
_TAKES_OBJECT = Rule(r" (?:(?:off|out|up|down|in) )?(?:the|an?|my|me|all|any|your|every|each)\b")
_BEFORE_VERBS = ("always ", "never ", "not ", "please ")
_VERB_ENDING = Rule(r"\w{3}(?:i[sz]e|ify)$|^(?:auto|over|re)(?:correct|explain|format|word|order)$")
_INFLECTED = Rule(
    r"\w*(?:[^e]ed|ing|[^s]s|ly)$|(?:had|seen|knew|got|thought|felt|met|made|took|saw|heard|found|won|lost|done|such|"
    r"been|mind|good|nice|great|happy|glad|fun|ready|time|better|best)$"
)
_TO_THE_ASSISTANT = Rule(r"\b(?:please|thx|for me|you (?:give|write|make|send|show)|your (?:answer|repl|respons)\w*)\b")
# After these the verb may be inflected: "if you always numbered", "would you mind keeping".
_INFLECTS = Rule(r" if you|mind|rather|prefer|habit")
_IRREGULAR = {"kept": "keep", "gave": "give", "wrote": "write", "replied": "reply", "spoke": "speak", "told": "tell"}


class Command(NamedTuple):
    """A clause that commands: what stands before its verb, in lower case, and the text from the verb on."""

    opening: str
    body: str


def clause_starts(text: str) -> Iterator[tuple[int, bool]]:
    """Where each clause begins, past its filler words, and whether only a bare "and", "but" or "so" sets it off."""
    yield LEAD.skip(text), False
    for found in _BREAK.finditer(text):
        yield LEAD.skip(text, found.end()), bool(found["weak"]) and not text.startswith("so ", found.end())


def _command_at(text: str, start: int) -> Command | None:
    position = _ADVERBS.skip(text, start)
    for _ in range(2):
        position = _ADVERBS.skip(text, LEAD.skip(text, _POLITE.skip(text, position)))
    if polite := _POLITE.match(text, start):
        position = max(position, _ADVERBS.skip(text, polite.end()))
    if not (word := _WORD.match(text, position)) or _IS_NOUN.match(text, word.end()) or _IDIOM.match(text, position):
        return None
    command = Command(text[start:position].lower(), text[position:])
    if command.opening == "to ":  # "Just to confirm, ..."
        return None
    return command if _is_verb(word[0].lower(), command, text) else None


def _is_verb(word: str, command: Command, text: str) -> bool:
    opening, body = command
    if word.rpartition("-")[2] in _VERBS or _DO_SO.match(body):
        return True
    if STOP.match(body):
        return word != "stopped" or "you" in opening
    if _INFLECTS.search(opening):
        stem = word.removesuffix("ing").removesuffix("ed")
        return not _VERBS.isdisjoint((stem, f"{stem}e", stem[:-1], _IRREGULAR.get(word, "")))
    if word == "remember":
        return "always" in opening and body.lower().startswith(("remember that i", "remember i"))
    if word in FUNCTION_WORDS or _INFLECTED.match(word):
        return False
    # An unlisted word is a verb if the sentence is plainly a rule, and the word stands where a verb would.
    takes_object = _TAKES_OBJECT.match(body, len(word))
    if FUTURE.search(text) or ASKED.search(text):
        leads = len(opening) + len(body) == len(text) or FUTURE.match(text) or ASKED.match(text)
        return bool((takes_object and leads) or opening.endswith(_BEFORE_VERBS) or _VERB_ENDING.search(word))
    return opening.endswith(_BEFORE_VERBS) and bool(
        "please" in opening or _VERB_ENDING.search(word) or _TO_THE_ASSISTANT.search(body)
    )


def commands(text: str) -> list[Command]:
    """The clauses of a sentence that tell the listener to do something."""
    found: list[Command] = []
    for start, weak in clause_starts(text):
        # "I get up early and always make coffee" commands nothing.
        continues = found and " how to " not in found[-1].body
        if (not weak or continues or _POLITE.match(text, start)) and (command := _command_at(text, start)):
            found.append(command)
    if not found and (condition := WHENEVER.match(text, LEAD.skip(text))) and "," not in text[condition.end() :]:
        unmarked = _UNMARKED.search(text, condition.end())
        if unmarked and not text[: unmarked.start()].endswith((" i", " I", " you", " he", " she", " to", " they")):
            found.extend(filter(None, [_command_at(text, unmarked.end())]))
    return found
