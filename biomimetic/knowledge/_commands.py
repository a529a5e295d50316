"""Tell whether a sentence gives the assistant a command, and whether the command outlasts this turn."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from biomem.knowledge._english import QUOTED, Rule, lexicon
from biomem.knowledge._topics import LANGUAGES, matter_of

# What an assistant can be told to do. Leaving the rest out keeps off advice: "never trust a cat", "always wear a hat".
_VERBS = lexicon("""
    abbreviate acknowledge act add address adhere adopt advise aim alert annotate answer apologise apologize append
    apply ask assume attach avoid back base be begin bold book break bring calculate call capitalise capitalize cap
    cc challenge change check choose cite clarify close comment commit communicate compare conclude confirm consider
    consult contact convert copy correct count create credit cut default define delete deliver deploy describe
    disclose discuss display divide document double-check draft drop edit email emphasise emphasize end ensure err
    escalate estimate exceed exclude execute explain express factor favor favour filter finish fix flag focus follow
    format frame generate get give go greet group guess handle hedge hide highlight hold ignore include indent
    indicate inform insert invent italicize justify keep label lay lead leave lecture let limit link list log look
    maintain make mark match mention merge mirror modify name note notify number offer omit open order organise
    organize outline output overwrite pad pair paraphrase phrase pick place point preface prefer prefix prepend
    present preserve print prioritise prioritize produce prompt proofread propose provide push put quiz quote rank
    rate read recap recommend redact refer reference refrain remind remove rename render repeat rephrase replace
    reply report respect respond restate restrict return reveal review rewrite round run save say schedule search
    send separate set share shorten show sign simplify skip sort speak specify spell split spoil start state stay
    steer stick store structure suggest sugarcoat sugar-coat summarise summarize supply swear switch tag tailor take
    talk teach tell test think tone touch translate treat try type underline update use validate verify wait walk
    warn work wrap write
""")
OUTPUTS = r"(?:answers|repl(?:ies)|responses|explanations|outputs|summaries|suggestions|recommendations)"
_PRODUCTS = (
    rf"(?:{OUTPUTS}|answer|reply|response|output|messages?|code|snippets?|examples?|dates|times|prices|amounts|units|"
    r"measurements|temperatures|distances|numbers|citations|sources|recipes?|e-?mails|drafts?|translations?|lists|"
    r"tables|comments|headings|scripts?|quer(?:y|ies)|summary|explanation|functions?|reports|anything|everything)"
)
_FUTURE = (
    r"(?:from (?:now|here|today|this (?:point|moment|day|message))(?: on(?:wards?)?(?: out| in)?| forwards?| onwards?)|"
    r"from now(?=,)|(?:going|moving) forwards?|in (?:the )?future(?! of| tense)|hence(?:forth|forward)|hereafter|"
    r"(?:starting|as of|effective) (?:now|today|immediately)|for (?:all |any )?(?:the )?(?:future|subsequent) \w+|"
    r"(?:in|for|across) (?:all|every|any) (?:of )?(?:our |your )?(?:future )?(?:conversations?|chats?|sessions?)|"
    r"for the (?:rest|remainder) of (?:this|our|the) (?:conversation|chat|session|time|project)|"
    r"(?:until|unless) (?:i (?:\w+ ){0,2}(?:say|tell|ask|specify|request|state)|further notice|told|asked)|"
    r"as a (?:general |standing )?(?:rule|default|policy)|(?:standing|permanent|new|ground|house|general) "
    r"(?:rules?|instructions?|orders?|requests?)|not just (?:this time|now|today|this once))"
)
FUTURE = Rule(rf"\b{_FUTURE}")
_HABIT = Rule(
    r"\b(?:by default|at all times|no matter (?:what|which|how)|without exception|no exceptions|permanently|"
    r"regardless of|under (?:no|any) circumstances?|(?:every|each) (?:single )?time(?=$|\W\W?| please)|"
    r"(?:always|ever|ever again|any ?more|in general)(?:,? please)?\W*$|(?:whenever|wherever) (?:possible|relevant)|"
    rf"(?:your|all|any)(?: of)?(?: your)?(?: future)? {OUTPUTS}|(?:keep|make|format|limit|end|start|begin) {OUTPUTS}|"
    r"(?:every|each)(?: single| one of your| of your)? (?:answer|repl[yi]|response|message|conversation|session)|"
    rf"(?:all|any|every) (?:\w+ )?{_PRODUCTS} (?:that )?(?:you|i (?:send|paste|share|give|ask))|"
    r"(?:anything|everything|whatever) (?:that )?(?:you (?:write|say|send|produce|draft)|i (?:send|write|type|paste))|"
    r"all (?:dates|times|prices|amounts|measurements|temperatures|distances|code|my (?:questions|messages))\b|"
    r"(?:with|to) me,? (?:only|exclusively)|next time (?:i ask|you))"
)
_ASKS = (
    r"(?:ask|say|send|paste|share|give you|mention|request|type|write|tell you|show you|upload|bring up|talk about|"
    r"discuss|provide|submit|refer to|use the|message|start a|end a|make an? (?:\w+ )?(?:mistake|error|typo)|"
    r"get something wrong|am (?:wrong|asking)|misspell|forget to|want (?:an?|code|help)|need (?:an?|code|help)|inquire)"
)
_DOES = (
    r"(?:writ|giv|answer|repl[yi]|respond|explain|suggest|recommend|cit|quot|mention|generat|show|list|summari[sz]|"
    r"translat|review|provid|draft|discuss|shar|refer|edit|present|describ|compar|creat|produc|introduc|talk|help|"
    r"includ|output|send|propos|report|format|calculat|address)"
)
_WHENEVER = Rule(
    r"\b(?:(?:whenever|(?:every|each|any) ?(?:single )?time)(?: that)? (?:i|we|there|something|an?|my|"
    r"you(?! (?:can|get|want|like|feel|need|have|are (?:ready|free|able|done))))|"
    rf"(?:when|if|before|after) (?:i|we) (?:ever )?{_ASKS}|(?:when|before|after) you (?:are )?(?:{_DOES}(?:e|ing)?|use|make|run|change)|"
    rf"(?:when(?:ever)?|before) (?:{_DOES}ing|asked)|(?:if|when) (?:you are |you )?(?:ever|unsure|not (?:sure|certain)|uncertain|do not know|in doubt)|"
    r"(?:if|when) (?:a|my) (?:question|request|message|prompt)s? |"
    rf"for (?:any|every|all) (?:\w+ ){{0,2}}(?:questions?|requests?|{_PRODUCTS}))\b"
)
ONE_OFF = Rule(
    r"\b(?:this (?:time|once|one)|for now|just (?:once|now|here)|today|tonight|right now|for (?:a|the) (?:moment|second)|"
    r"(?:for|in|on|with) (?:this|that|these|the following|the next|your next)(?! (?:conversation|chat|format|style|way))|"
    r"tomorrow|this (?:week|weekend|morning|evening)|above|below)\b"
)
_POINTS = Rule(r"\b(?:this|these|those|that one|it|them|here|the following)\b")
LEAD = Rule(
    r"(?:(?:and|but|so|also|oh|ok|okay|hey|hi|well|now|then|just|please|kindly|actually|btw|by the way|plus|yes|no(?=,)|"
    r"thanks|thank you|great|again|honestly|seriously|finally|lastly|additionally|however|instead|sorry|anyway|"
    rf"one more thing|for the record|in general|by default|at all times|{_FUTURE}|note|rule|reminder|important)"
    r"\b[,:!]? (?:[-–—] )?)*+"
)
_POLITE = Rule(
    r"(?:(?:can|could|would|will) you(?: mind)?|you (?:should|must|shall|will|may(?= not| never| only)|"
    r"(?:need|have|are|ought) to|are(?= not to| never to| not allowed| forbidden))|"
    r"(?:i|we) (?:really |do not (?:ever )?|never |always )?(?:want|need|expect|would (?:really )?(?:like|love|prefer)|prefer|"
    r"(?:have )?(?:told|asked)|am asking|would ask|would rather|ask|insist|request)(?: that| for| it if)? you(?: to| would| could)?|"
    r"(?:i would (?:really )?(?:appreciate|love|like|be grateful)(?: it)?|it would (?:be \w+|help(?: me| a lot)?)) if you(?: could| would)?|"
    r"(?:make|be) sure(?: that)?(?: to| you)|ensure(?: that)? you|remember(?: to|[,:])|do not forget to|try(?: to)?(?= not| always| never)|"
    r"(?:make it a|get in(?:to)? the) (?:habit|rule|point)(?: to| of)|promise(?: me)?(?: to| you will)|it is important(?: that you| to)|"
    r"under no circumstances?(?: should| are| may)?(?: you)?(?: to)?|let us|feel free to|do me a favou?r and) "
)
_ADVERBS = Rule(
    r"(?:(?:please|just|also|kindly|always|never|ever|only|do not|not allowed to|forbidden to|not to|not|to|again|"
    r"automatically|consistently|simply|first|briefly|clearly|explicitly|try to|make sure to|remember to|do(?= \w))[,]? )*+"
)
_WORD = re.compile(r"[A-Za-z-]+")
_BREAK = Rule(r"[,;:] | [-–—]+ |—|\(| (?=please |from now on|going forward)|(?P<weak> (?=and |but |so ))")
_UNMARKED = Rule(
    r" (?=(?:always|never|make sure|do not|just|(?:give|show|tell|remind|ask|warn|correct|let) me|include|reply|"
    r"respond|assume|i want you|you should|explain|keep it|add a|use|put the|translate it) )"
)
_IDIOM = Rule(
    r"(?:give (?:up|in|it your)|say (?:never|die|no to)|look (?:back|on|forward|up to)|go (?:back|to|there|for|wrong|with your)|"
    r"let (?:go|anyone|anything|them|it|that|the|your)|keep (?:going|\w+ing|up|at it|the faith|your (?:head|chin|eyes?))|"
    r"stay (?:true|strong|positive|safe)|take (?:\w+ ){1,2}for granted|take (?:care|it easy|time|a break)|follow your|put off|"
    r"get (?:old|tired|enough|to|bored|lost|me|stuck)|hold (?:on|back)|work(?:s)? (?:out|for|hard)|back down|make me|"
    r"call me (?:crazy|old|maybe|back|later|when|if|at|on|in|an? |tomorrow|tonight|after|before|any)|change\W*$|"
    r"let me know (?:if|when\w*) (?:you (?:need|want|are|have|get|ever|do|go)|i can|there)|think (?:of|about|positive)|"
    r"be (?:yourself|you|there|here|proud|afraid|grateful|thankful|true|the|able|my|happy|ashamed|too)|open to)\b"
)
_BY_NATURE = Rule(
    r"(?:call me (?-i:[A-Zǂ])|call me (?:by|sir|boss|captain|\w+\W*$)|(?:address|refer to) me (?:as|by|with)|default to|"
    rf"(?:speak|talk|chat|communicate)(?: (?:to|with) me)?(?: only)? (?:in )?{LANGUAGES}|(?:talk|speak) to me (?:like|as)|"
    r"treat me (?:like|as)|use (?:\w+/\w+|my (?:first|last|full) name)|assume (?:that )?i )"
)
_HABITS_OF_STYLE = Rule(
    r"\b(?:emojis?|jargon|disclaimers?|caveats?|apolog\w+|preambles?|fluff|filler|small talk|pleasantries|spoilers?|"
    r"em[- ]dash(?:es)?|exclamation (?:marks|points)|bullet(?:s| points)|markdown|follow-up questions|flatter\w+|"
    r"sugar-?coat\w*|swear\w*|profanity|buzzwords|compliments|lectur\w+|hedg\w+|being an ai|call me)\b"
)
_SETTINGS = frozenset({"units", "temperature", "spelling", "timezone", "clock", "dates", "currency", "emoji"})
_REQUIRED = Rule(
    rf"(?P<all>(?:all|every|each|any|your)(?: of)?(?: your)? )?(?:the |my )?(?:\w+ ){{0,2}}?{_PRODUCTS}(?P<yours> (?:that )?you \w+(?: me| for me)?)?"
    r"(?: \w+){0,3}? (?:should|must|needs? to|ha(?:s|ve) to|(?:is|are) to)(?P<ever> always| never)?\b"
)
_WANTED = Rule(
    r"i (?:(?P<ever>always|never|only ever|do not ever) )?(?:do not )?(?:only )?(?:want|need|expect|would like|would prefer) "
    r"(?!to (?!see|hear|get|receive|be (?:called|addressed|told|asked|reminded|warned|shown)))"
)
_STOP = Rule(r"(?:stop|quit|cease) (?:with the |\w+ing\b)|no more |enough (?:with|of) |(?:cut|lose|ditch) (?:out )?the ")
_ASSISTANTS_ACT = Rule(
    rf"\w+ (?:{_DOES}|us|add|apologi[sz]|ask|call|say|tell|end|start|putt|repeat|remind|be|assum|offer|mak|open)ing\b"
)
_HAS_SUBJECT = Rule(r"\b(?:i|we|he|she|they|it|there|is|are|was|were|will|would|has|have|what|how|might|could|can)\b")
_YOUR_ROLE = Rule(r"(?:you are (?:my|an?|the|going to|called|(?-i:[A-Z]))|your (?:name|job|role|task) (?:is|will be))")
_NONE_OF = Rule(r"(?:no|zero|without) ")
_ONLY = Rule(r"\bonly\b")
REPORTED = Rule(
    r"\b(?<!\bi )(?<!\byou )(?:says|said|tells|told (?!you|otherwise)|taught|insists|advised|advises|warned|wrote|"
    r"used to say|would say|motto|mantra|proverb|saying goes|they say|people say|according to)\b|"
    r"\b(?:is|was) (?:\w+ ){0,3}(?:advice|song|movie|film|book|slogan|myth)\b"
)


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
    if not (word := _WORD.match(text, position)):
        return None
    verb, opening, body = word[0].lower(), text[start:position].lower(), text[position:]
    forms = {verb}
    if " if you" in opening or "mind" in opening or "rather" in opening or "habit" in opening:
        stem = verb.removesuffix("ing").removesuffix("ed")
        forms |= {stem, f"{stem}e", {"kept": "keep", "gave": "give", "wrote": "write", "replied": "reply"}.get(verb, "")}
    if verb == "remember" and "always" in opening and body.lower().startswith(("remember that i", "remember i")):
        return Command(opening, body)
    if (forms & _VERBS or _STOP.match(body)) and not _IDIOM.match(body) and not _IS_NOUN.match(text, word.end()):
        return Command(opening, body)
    return None


_IS_NOUN = Rule(r" (?:is|are|was|were|has|have|will|of|should|must|can|gets|comes|seems)\b")


def commands(text: str) -> list[Command]:
    """The clauses of a sentence that tell the listener to do something."""
    found: list[Command] = []
    for start, weak in clause_starts(text):
        # "I get up early and always make coffee" commands nothing.
        if (not weak or found or _POLITE.match(text, start)) and (command := _command_at(text, start)):
            found.append(command)
    if not found and (condition := _WHENEVER.match(text, LEAD.skip(text))) and "," not in text[condition.end() :]:
        unmarked = _UNMARKED.search(text, condition.end())
        if unmarked and not text[: unmarked.start()].endswith((" i", " I", " you", " he", " she", " to", " they")):
            found.extend(filter(None, [_command_at(text, unmarked.end())]))
    return found


def stops_a_habit(command: Command) -> bool:
    """Whether this is "stop apologising" or "no more emojis", rather than "stop the server"."""
    body = command.body
    return bool(_STOP.match(body) and (_ASSISTANTS_ACT.match(body) or _HABITS_OF_STYLE.search(body) or matter_of(body)))


def _lasts(command: Command, text: str, alone: bool) -> bool:
    opening, body = command
    if _STOP.match(body):
        return stops_a_habit(command)
    if any(mark in opening for mark in ("always", "ever", "circumstance", "habit", "a rule")):
        return True
    if _BY_NATURE.match(body) or _HABIT.search(text):
        return True
    if _WHENEVER.search(text) and not (opening.startswith(("can", "could")) and _POINTS.search(body)):
        return not text.endswith("?") or "when" in text.lower()[: len(text) // 2] or "whenever" in text
    # A bare "no emojis" or "use metric" beside a task belongs to that task. Said alone, it can only mean from now on.
    if not alone or _POINTS.search(body):
        return False
    if "not" in opening or body.lower().startswith(("avoid", "skip", "drop", "leave out", "refrain")):
        return bool(_HABITS_OF_STYLE.search(body))
    if "only" in opening or _ONLY.search(body):
        return matter_of(body) in {*_SETTINGS, "language", "diet"}
    return body.lower().startswith(("use", "stick")) and matter_of(body) in _SETTINGS


def _is_rule_without_command(text: str, future: bool, alone: bool) -> bool:
    """ "Answers must be short", "I want every reply in French", "Metric only from now on"."""
    for start, _ in clause_starts(text):
        if required := _REQUIRED.match(text, start):
            general = required["all"] and (required["yours"] or _HABIT.search(text))
            if future or general or required["ever"] or _WHENEVER.search(text) or _OUTPUT.match(text, start):
                return True
        if wanted := _WANTED.match(text, start):
            rest = text[wanted.end() :]
            about_replies = _PRODUCT.search(rest) or _HABITS_OF_STYLE.search(rest) or matter_of(rest)
            if about_replies and (future or wanted["ever"] or _HABIT.search(text) or _OUTPUT.match(rest)):
                return True
            if _ASKED.search(text) or rest.startswith(("to be called", "to be addressed")):
                return True
        if future and _YOUR_ROLE.match(text, start):
            return True
    rest = FUTURE.pattern.sub("", text)
    if _HAS_SUBJECT.search(_WHENEVER.pattern.sub("", rest)) or text.endswith("?") or text.startswith(QUOTED):
        return False
    if alone and _NONE_OF.match(text, LEAD.skip(text)) and _HABITS_OF_STYLE.search(text):
        return True
    lasting = future or _HABIT.search(text) or (alone and _ONLY.search(text))
    return bool(lasting and (matter_of(rest) or _HABITS_OF_STYLE.search(rest) or (future and "please" in rest)))


_OUTPUT = Rule(rf"(?:my |your )?{OUTPUTS}\b")
_PRODUCT = Rule(rf"\b{_PRODUCTS}\b")
_ASKED = Rule(r"\b(?:when(?:ever)?|(?:every|each|any) ?time) (?:i ask|you (?:give|write|answer|reply|suggest))")


def is_standing(text: str, found: list[Command], *, alone: bool, under_heading: bool) -> bool:
    """Whether a sentence with the commands `found` is a standing instruction.

    `alone`: the message asks for nothing else. `under_heading`: it is an item of a list of rules.
    """
    future = bool(FUTURE.search(text))
    if found and (future or under_heading):
        return not text.endswith("?") or any("you" in c.opening or "we" in c.opening for c in found)
    if not future and ONE_OFF.search(text) and not any("ever" in c.opening or "always" in c.opening for c in found):
        return False
    if under_heading and _NONE_OF.match(text):
        return True
    return any(_lasts(command, text, alone) for command in found) or _is_rule_without_command(text, future, alone)
