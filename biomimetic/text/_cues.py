"""What an English user turn is doing, from its wording. Text in another language gives no cue but a question mark."""

from __future__ import annotations

import re

from biomem.text._words import FUNCTION_WORDS, edges, vocabulary, words

# A longer turn has something of its own to say.
_SHORT = 160

_SOCIAL = re.compile(
    r"(?:(?:many )?(?:thanks?|thx|ty|cheers)(?: you)?(?: (?:so|very) much| a (?:lot|ton|million)| again| anyway)?"
    r"(?: for (?:that|this|everything|helping|(?:all )?(?:the|your) (?:help|time|info|tips?|advice)))?"
    r"|(?:good ?)?(?:morning|afternoon|evening|night)|(?:hi+|hello+|hey+|hiya|howdy|yo)(?: there| again| all)?"
    r"|how (?:are (?:you|things)|is it going|have you been|is your day)(?: doing| going)?(?: today)?|what is up"
    r"|(?:good)?bye|(?:see|talk to|catch) (?:you|ya)(?: later| soon| tomorrow)?|take care|(?:nice|good) to meet you"
    r"|have a (?:good|nice|great|lovely) (?:day|one|night|evening|weekend)|you (?:are welcome|too|are the best)"
    r"|(?:(?:that|this|it) )?(?:(?:is|was|sounds|looks|all|i am) )?(?:(?:very|so|really) )?"
    r"(?:good|great|fine|cool|nice|perfect|awesome|excellent|brilliant|wonderful|helpful|interesting|amazing)"
    r"|(?:(?:that|this|it) )?(?:makes sense|helps|helped|works|worked|(?:fixed|solved|did|settles|answers) it)"
    r"|that is all(?: for now)?"
    r"|no (?:problem|worries)|never ?mind|(?:i )?(?:got|get|appreciate) it|much appreciated|i (?:see|understand|agree)"
    r"|will do|of course|fair enough|well done|all right|ok(?:ay)?|kk?|alright|sure|yes|yeah|yep|yup|no|nope|nah|right"
    r"|understood|noted|agreed|exactly|sorry|please|wow|oh|ah|hm+|lol|(?:ha|he){2,}h?|oops)(?= |$)"
)
_THANKS = re.compile(r"(?<!no )\b(?:thanks?|thx|ty|cheers|appreciated?)\b(?!(?: you)? anyway)")
_YES = re.compile(r"\b(?:yes|yeah|yep|yup|sure|ok|okay|alright|please|of course|sounds)\b")
# Words that ask for more of something without saying of what.
_GENERIC = vocabulary(
    """tell say said explain elaborate expand clarify describe continue go going keep give show share repeat rephrase
    summarize summarise remind know remember recall mean meant think happen happened next further detail details
    detailed example examples info information thing things stuff bit little lot exactly specifically specific exact
    long far often old come like want love hear need get make try part point way reason first second third last former
    latter previous earlier later afterwards rest deeper depth simpler shorter longer briefly sure ok okay oh ah well
    hmm wait sorry thanks thank yes yeah great cool nice interesting right actually maybe let carry provide context
    take took"""
)
_PERSONS = vocabulary("he she him her his hers they them their theirs")
_POINTERS = _PERSONS | vocabulary("it its that this those these there then")
_ONWARD = vocabulary(
    "more else next further another again continue elaborate example examples detail details mean rest other"
)
_SPEAKERS = vocabulary("i my mine myself we our us you your yourself")
_INTRODUCES = vocabulary("a an my our your any some")
_NOT_POINTING = re.compile(
    r"\bthis (?:morning|afternoon|evening|week|weekend|month|year|spring|summer|autumn|fall|winter)\b"
    r"|\b(?:is|are|was|were) there\b(?! *$)|\bthere (?:is|are|was|were)\b|\b(?:time|day|date|year) is it\b"
    r"|\bit (?:is )?(?:going to )?(?:rain|snow)\w*|\bit (?:is )?(?:possible|ok|okay|safe|normal|true|worth|take) (?=\w)"
)
_DEFINITION = re.compile(r"what (?:is|are) (?:an? )?\w+")
_THIRD_PERSON = re.compile(r"\b(?:it|its|they|them|their|he|him|his|she|her|those|that one|that$|there$)\b")
_OWNED = vocabulary("its their his")
_NEW_CLAUSE = vocabulary("when if because while after before until unless once and or but so since")
_NAME_OR_NUMBER = re.compile(r"(?<=[\w,] )(?!I\b|OK\b)[A-Z]|\d\d|[`/_@]")

_START = r"(?:^|[.!?:;,\n] ?)(?:(?:and|but|so|ok|okay|also|hey|please|now) ){0,3}"
_AUXILIARY = r"(?:am|is|are|was|were|do|does|did|can|could|will|would|should|shall|has|have|had)(?:n'?t)?"
_QUESTION_MARK = re.compile(r"[？؟¿]|(?<! )\?(?![\w.=])|\w \?$")
_QUESTION = re.compile(
    rf"{_START}(?:(?:what|when|where|who|why|how)(?:'s| {_AUXILIARY}| about| come)\b"
    rf"|how (?:to|many|much|long|often|old|far)\b|(?:what|which|whose) (?!(?:a|an|i|we|you)\b)\w+ {_AUXILIARY}\b"
    r"|(?:tell|remind|show) me\b|explain\b|any ideas?\b|i (?:wonder|was wondering|(?:want|need|would like) to know)\b)"
    r"|(?:^|[.!?\n] )(?:(?:and|but|so) )?"
    rf"(?:{_AUXILIARY} (?:i|you|we|he|she|they)|(?:is|are|was|does) (?:it|the|this|that|there|my))\b"
    r"|^(?:why|when|where|who|how)$"
)
_RESOLUTION = re.compile(
    r"\b(?:(?:that|this|it|which|you)(?: has| have|'s|'ve)? (?:\w+ly |just )?"
    r"(?:fixed|solved|resolved|sorted|settles|settled|answers|answered|clears|cleared|did (?:it|the trick|the job))"
    r"|(?:works|working|passes|passing|pass|clear|understand|fixed|solved) (?:\w+ )?now|now it (?:works|passes|runs)"
    r"|work(?:s|ed) (?:great|perfectly|like a charm)|figured it out|got it working|all set|makes sense"
    r"|(?:exactly|just) what i (?:needed|wanted|was looking for)|(?:let's|i'll|we'll) go with)\b"
    # These settle a matter only at the end of a clause: "it works by hashing" and "the price is fixed at 5" don't.
    r"|(?:\b(?:that|this|it) (?:\w+ly )?(?:works|worked|helps|helped)"
    r"|\b(?:problem|issue|bug|mystery|all|is|it's|that's|now) (?:fixed|solved|resolved|sorted|settled)"
    r"|^(?:(?:ok|okay|great|thanks|ah|yes)\W+){0,3}(?:fixed|solved|resolved|sorted|got it|perfect)(?: it)?)"
    r"(?: a lot| for me)?(?= ?[^\w ]| thank|$)"
)
_DOUBT = re.compile(
    r"n't\b|\b(?:not|never|nothing|none|neither|no longer|if|unless|whether|until|once|hope|hopefully|wish|thought"
    r"|maybe|almost|partly|partially|only|how|why|before|yesterday|used to)\b"
)
_OBJECTION = re.compile(r"\b(?:but|however|except|though|although|still|yet)\b")
_SENTENCE = re.compile(r"[^.!?\n]+[.!?]?")

_SAID = (
    r"(?:said|told|mentioned|asked|suggested|recommended|discussed|talked|decided|agreed|gave|shared|covered|chose"
    r"|picked|settled|spoke|came up with|went over|promised|proposed)"
)
_OWN_PAST = re.compile(
    r"\b(?:(?:what|when|where|who|which|why|how)(?: \w+){0,4} (?:did|had|was|were) (?:i|we|you)\b(?! \w+ wrong)"
    r"|(?:did|have|had|didn't|haven't) (?:i|we) "
    r"(?:ever|already|tell|told|say|said|mention|ask|talk|discuss|decide|agree)"
    r"|(?:do|did|can) you (?:still )?(?:remember|recall)|remind me (?:what|when|where|who|which|why|how|of|about)\b"
    rf"|(?:what|which|who|where|when|recap|summari[sz]e)(?: \w+){{0,6}} (?:i|we|you)(?:'ve| have| had)? {_SAID}\b"
    r"|what (?:have|has) (?:i|we)\b|what do you (?:know|remember) about (?:me|my)\b|the last time (?:i|we)\b"
    r"|(?:recap|summari[sz]e|summary of) our (?:\w+ )?(?:conversation|chat|discussion|talk|session))"
)
_ANY_PAST = re.compile(
    rf"\b(?:did|didn't|was|were|had|happened|ago|yesterday|earlier|previously|before|used to|so far|ever|{_SAID}"
    r"|last (?:time|night|week|weekend|month|year|spring|summer|autumn|fall|winter|\w+day)"
    r"|(?:has|have)(?: \w+){1,3} (?:\w\w+ed|been|done|made|seen|read|gone|taken|written|bought|met|won))\b"
)


def is_small_talk(text: str) -> bool:
    """Whether there is nothing to recall for: only greetings, thanks and acknowledgements, or no words at all."""
    if len(text) > _SHORT:
        return False
    spelled = _plain(text).replace("'s ", " is ").replace("'re ", " are ").replace("'m ", " am ")
    rest = " ".join(words(spelled))
    while rest and (phrase := _SOCIAL.match(rest)):
        rest = rest[phrase.end() + 1 :]
    return not rest


def is_follow_up(text: str) -> bool:
    """Whether the turn leans on the one before, and names no topic of its own."""
    if len(text) > _SHORT or (_NAME_OR_NUMBER.search(text) and not text.isupper()):
        return False
    said = words(text)
    content = [i for i, word in enumerate(said) if word not in FUNCTION_WORDS and word not in _GENERIC]
    if len(content) > 2 or is_small_talk(text):
        return False
    pointers = _POINTERS.intersection(_NOT_POINTING.sub(" ", " ".join(said)).split())
    if not content:
        if _DEFINITION.fullmatch(" ".join(said)) and said[-1] in _GENERIC - _ONWARD:  # "What is love?"
            return False
        # "What do you know about me?" and "Who am I?" are about the speakers, not about the last turn.
        about_speakers = not _SPEAKERS.isdisjoint(said) or said[-2:] == ["about", "me"]
        return bool(pointers) or not about_speakers or not _ONWARD.isdisjoint(said) or said[-1] in ("sure", "explain")
    if not pointers or any(i and said[i - 1] in _INTRODUCES for i in content):
        return False
    # One word is what is asked about the thing pointed at. After a person, two may be.
    return len(content) == 1 or not _PERSONS.isdisjoint(said[: content[0]])


def points_back(text: str) -> bool:
    """Whether a pronoun stands for something outside the turn. In "Why do cats purr when they sleep?" it doesn't."""
    plain = _NOT_POINTING.sub(" ", " ".join(words(text)))
    if not (pronoun := _THIRD_PERSON.search(plain)):
        return False
    before = plain[: pronoun.start()].split()
    content = [i for i, word in enumerate(before) if word not in FUNCTION_WORDS and word not in _GENERIC]
    return len(content) < 2 or (pronoun[0] not in _OWNED and _NEW_CLAUSE.isdisjoint(before[content[0] :]))


def is_thanks(text: str) -> bool:
    """Whether the turn only thanks. "No thanks" and "thanks anyway" don't."""
    return is_small_talk(text) and bool(_THANKS.search(" ".join(words(text))))


def is_assent(text: str) -> bool:
    """Whether the turn only says yes."""
    return is_small_talk(text) and bool(_YES.search(" ".join(words(text)))) and "no" not in words(text)


def is_question(text: str) -> bool:
    """Whether the turn asks for an answer, with or without a question mark. "How are you?" does not."""
    prose = _plain(_without_code(text))
    return bool(_QUESTION_MARK.search(prose) or _QUESTION.search(prose)) and not is_small_talk(text)


def is_resolution(text: str) -> bool:
    """Whether the turn says that the matter is settled. For thanks alone, see `is_thanks`."""
    prose = _plain(_without_code(text))
    if not _RESOLUTION.search(prose):
        return False
    for sentence in _SENTENCE.finditer(prose):
        said = sentence[0].strip()
        if _RESOLUTION.search(said) and not said.endswith("?") and not _DOUBT.search(said):
            return not _OBJECTION.search(prose, sentence.start())
    return False


def asks_about_own_past(text: str) -> bool:
    """Whether the turn asks what the user or the assistant said or did before."""
    return bool(_OWN_PAST.search(_plain(text)))


def asks_about_past(text: str) -> bool:
    """Whether the turn asks about anything earlier, whoever it happened to."""
    return asks_about_own_past(text) or (bool(_ANY_PAST.search(_plain(text))) and is_question(text))


def _without_code(text: str) -> str:
    if "`" not in text:
        return text
    return " code ".join(" code ".join(text.split("```")[::2]).split("`")[::2])


def _plain(text: str) -> str:
    return edges(text).strip().lower().replace("’", "'")
