"""Find standing instructions, lasting preferences and their withdrawal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from biomem.reading._commands import REPORTED, extends_the_last, is_standing, stops_a_habit
from biomem.reading._english import Rule, either, lexicon, words
from biomem.reading._imperatives import clause_starts, commands
from biomem.reading._scope import DOES, FUTURE, ONE_OFF, OUTPUTS
from biomem.reading._sentences import Sentence
from biomem.reading._topics import DIETS, MANY_VALUED, NOT, matter_of, telling, terms_of, topic_of

# Topics of withdrawals that name no particular rule.
ALL_INSTRUCTIONS = "*instructions"
ALL_PREFERENCES = "*preferences"
EVERYTHING = "*"
# "Forget that last rule". Only the caller knows which was last, so `ends` is false for it.
LATEST = "*latest"
# The topic of a directive that says it replaces another, on no known matter: "sign as Joanna instead".
_INSTEAD = "instead"


@dataclass(frozen=True, slots=True)
class Directive:
    """A sentence that should shape later answers, or that takes such a sentence back."""

    unit: int
    kind: Literal["instruction", "preference", "withdrawal"]
    topic: str
    terms: tuple[str, ...]


# A sentence of a longer message is looked at only if it has one of these.
_TRIGGERS = lexicon("""
    always never ever whenever wherever when if every each any all anytime everytime now forward forwards future
    henceforth hereafter onward onwards default rule rules instruction instructions until unless rest stop quit cease
    more enough longer anymore again back call called address addressed refer speak talk treat assume answers replies
    responses explanations outputs summaries suggestions recommendations prefer preference preferences preferred
    rather like love hate dislike stand fan allergic allergy intolerant eat drink vegetarian vegan pescatarian
    pescetarian keto kosher halal celiac coeliac free forget ignore disregard scratch circumstances permanently
    before after anything everything whatever matter regardless habit pronouns starting effective learn appreciate
    avoid colorblind blind dyslexic cut lose ditch drop point subsequent favor favour next exception
    long nothing per board subsequent unless go conversations chats sessions questions requests messages good
""")
_RULE = r"(?:rules?|instructions?|preferences?|directives?|guidelines|restrictions?|requests?|requirement)"
_YOU_MAY = r"(?:you can|you may|can you|could you|let us|feel free to|i want you to)"
_DISCARD = (
    rf"(?:{_YOU_MAY} )?(?:please |now |just )?(?:forget|ignore|disregard|drop|scrap|cancel|scratch|revoke|withdraw|"
    r"lift|never ?mind|ditch|undo|clear|reset|stop following|i (?:take back|withdraw|revoke|retract)|"
    r"(?:remove|delete)(?= (?:all )?(?:my|that)))(?: about)?"
)
_WITHDRAWS = Rule(
    either(
        rf"{_DISCARD} (?:all|any|every|the|that|this|those|my|your|previous|prior|earlier)\b(?: \S+){{0,5}}? {_RULE}\b"
        r"(?! (?:in|from|on) (?:the|this|my))",
        rf"{_DISCARD} (?:what|everything|whatever|all|anything|that)(?: that)? i (?:have )?(?:said|told|asked)",
        r"(?:you can|you may|feel free to) (?:now )?(?:stop|quit) \w+ing\b",
        r"(?:you no longer (?:need|have) to|i no longer (?:want|need|prefer|require))\b",
        r"(?:you do not (?:need|have) to|(?:there is )?no need (?:to|for)|i do not (?:need|prefer))"
        r".{1,100} (?:any ?more|any longer|from now on)\b",
        r"(?:you can|you may|feel free to|it is (?:ok|okay|fine) to) "
        r"(?:use|start|include|add|call|mention|suggest|recommend)\b.{1,60} again\b",
        rf"(?:the|that|my) (?:\S+ ){{0,4}}{_RULE}\b.{{0,60}}"
        r"(?:no longer appl|does not apply|is (?:cancell?ed|lifted|over|void))",
        r"(?:emojis|bullet points|markdown|jargon|swearing|spoilers) (?:is|are) (?:fine|ok|okay|allowed) (?:now|again)",
        rf"i am (?:no longer (?:an? )?(?:{DIETS}|allergic)|not (?:an? )?(?:{DIETS}|allergic).{{0,30}} any ?more)",
    )
)
_GOES_BACK = Rule(
    rf"(?:(?:{_YOU_MAY}|can we|we can) )?(?:(?:go|switch|change) back|revert|back) to (?:\S+ ){{0,5}}\S+$"
)
_MAY_WITHDRAW = Rule(
    r"\b(?:forget|ignore|disregard|drop|scrap|cancel|scratch|revoke|withdraw|lift|never ?mind|ditch|undo|clear|reset|"
    r"stop|quit|back|retract|remove|delete|longer|any ?more|again|from now on|apply|over|void|revert|skip|lose|"
    r"fine now|ok(?:ay)? now|allowed now)"
)
_RELEASES = Rule(r"you (?:can|may) (?:drop|skip|lose) the ")
_SWEEPING = Rule(r"\b(?:all|every|everything|any|anything|instructions|rules|preferences|directives|guidelines)\b")
_VAGUE = frozenset(
    terms_of("allowed last prior given far before set standing request start fresh old apply directives")
)
_AND_THEN = Rule(r"(?:[,;]| [-–—]| and| but) .*")
_NEGATIVE = Rule(r"\b(?:never|do not|not to|stop|quit|avoid|no|circumstances?|refrain)\b")
_ANY_MORE = Rule(r"\b(?:any ?more|any longer)\b")
_REPLACES = Rule(r"\b(?:instead|now|these days)\W*$")

_I = (
    r"i (?:(?:really|much|generally|usually|strongly|always|definitely|personally|just|do|also|still|tend to|"
    r"actually|typically|absolutely|kinda|now) )*"
)
_PREFERENCES = either(
    # A lasting taste, but not a choice among what was just offered: "I prefer the second".
    rf"{_I}(?:prefer|favou?r|have always preferred|have a (?:\w+ )?preference for) "
    r"(?!(?:the|this|that|your|option|number|version) (?!\S+ (?:over|to) )(?!you)|it\W*$|not to(?: say|\W*$))",
    r"my (?:\w+ )?(?:preference is|preferred (?:\w+ ){1,3}(?:is|are)|pronouns are)\b",
    r"i go by (?-i:[A-Z])",
    # Needs that any answer has to respect.
    rf"i am (?:an? |now |also |strictly |strict |fully |mostly |severely |very |highly |deathly )*(?:{DIETS}|"
    r"allergic to|(?:lactose|gluten)[- ]intolerant|(?:gluten|dairy|nut)[- ]free|co?eliac|colou?r[- ]?blind|dyslexic)\b",
    r"i have (?:an? (?:\w+ ){1,2}(?:allergy|intolerance)|co?eliac)|i learn (?:best|better)|i am a visual learner",
    rf"i (?:have been|have gone|went|became) (?:an? )?{DIETS}",
    r"i (?:only eat|(?:keep|eat) (?:kosher|halal)|(?:follow|am on) an? (?:\S+ ){1,2}diet)\b",
    r"i (?:do not|can not|never) (?:eat|drink) "
    r"(?!(?:breakfast|lunch|dinner|out|alone|it|that|this|enough|much|as|the|before|after|at|in|when|"
    r"until|all|any ?more)\b)\w",
    # A liking counts only if it is about the replies.
    rf"{_I}(?:like|love|hate|dislike|appreciate|can not stand|do not like|am not a fan of|would rather|would prefer) "
    rf"(?:(?:it )?when (?:you (?:{DOES}e?|use|keep|repeat|call|get straight)\b|{OUTPUTS})|being (?:called|addressed)|"
    rf"(?:(?!the |these |those |your )\S+ ){{0,3}}{OUTPUTS}|(?:emojis|jargon|bullet points|small talk|spoilers)\b)",
)
_PREFERS = Rule(rf"\b{_PREFERENCES}")
_UNREAL = Rule(
    r"\b(?:if|whether|unless|suppose|wish|(?:do|did|should|would|why|which|what|sometimes|thinks?|assumes?|assumed|"
    r"that|said))\W*$"
)
_OF_THIS_CHOICE = Rule(r"\b(?:(?:within|at|of|to) (?:that|this|these|those)|instead\W*$|with you|if it is)\b")
_OPENS_RULES = Rule(
    r"\b(?:always|never|(?:ground|standing|house|my) rules|rules for (?:you|our)|preferences|whenever|"
    r"(?:every|all your) (?:answer|repl|response)\w*)\b.*:$"
)


def _withdrawal(sentence: Sentence) -> tuple[Directive, Sentence] | None:
    """A withdrawal, and what the sentence goes on to say: "forget the French rule and always use German"."""
    text = sentence.text
    if not _MAY_WITHDRAW.search(text):
        return None
    for start, weak in clause_starts(text):
        if weak or REPORTED.search(text, 0, start):
            continue
        clause = _AND_THEN.pattern.sub("", text[start:])
        rest = sentence._replace(text=text[start + len(clause) :].lstrip(",; -–—"))
        if _GOES_BACK.match(clause) or _RELEASES.match(clause):
            matter = matter_of(clause)
            if matter and matter != "code language" and not FUTURE.search(text):
                return Directive(sentence.unit, "withdrawal", matter, terms_of(clause)), rest
        elif _WITHDRAWS.match(text, start) and not ONE_OFF.search(text[start:].replace("above", "")):
            terms = tuple(term for term in terms_of(clause) if term not in _VAGUE)
            return Directive(sentence.unit, "withdrawal", _withdrawn_topic(clause, terms), terms), rest
    return None


def _withdrawn_topic(clause: str, terms: tuple[str, ...]) -> str:
    said = set(words(clause))
    if telling(terms):
        matter = matter_of(clause)
        # "Forget the language rule" names a topic; "you can stop replying in French" names one value of it.
        return topic_of(clause, negative=False) if matter not in MANY_VALUED or matter in said else ""
    if not _SWEEPING.search(clause):
        return LATEST if said & {"rule", "instruction", "preference"} else ""
    if "requests" in said:  # "Cancel all my requests" is more often about bookings.
        return ""
    if "preferences" in said:
        return EVERYTHING if said & {"instructions", "rules"} else ALL_PREFERENCES
    return EVERYTHING if "everything" in said else ALL_INSTRUCTIONS


def _instruction(sentence: Sentence, *, alone: bool, under_heading: bool) -> Directive | None:
    text = sentence.text
    found = commands(text)
    if not is_standing(text, found, alone=alone, under_heading=under_heading) or REPORTED.search(text):
        return None
    terms = terms_of(text)
    if not terms:
        return None
    # A reason that comes first ("I am learning, so reply in French") is no part of the rule.
    rule = text[text.rfind(" so ", 0, len(text) - len(found[0].body)) + 1 :] if found else text
    negative = bool(_NEGATIVE.search(f"{found[0].opening}{found[0].body[:6]}" if found else text))
    topic = topic_of(rule, negative=negative) or _replacing(text)
    if not topic and found and (stops_a_habit(found[0]) or _ANY_MORE.search(text)):
        topic = f":not {' '.join(sorted(telling(terms_of(found[0].body))))}"
    return Directive(sentence.unit, "instruction", topic, (NOT, *terms) if negative else terms)


def _replacing(text: str) -> str:
    return _INSTEAD if _REPLACES.search(text) else ""


def _preference(sentence: Sentence) -> Directive | None:
    text = sentence.text
    found = _PREFERS.search(text)
    if not found or _UNREAL.search(text, max(0, found.start() - 12), found.start()):
        return None
    clause = _AND_THEN.pattern.sub("", text[found.start() :])
    if ONE_OFF.search(clause) or _OF_THIS_CHOICE.search(clause) or ONE_OFF.match(text):
        return None
    if REPORTED.search(text, 0, found.start()):
        return None
    return Directive(
        sentence.unit,
        "preference",
        topic_of(clause, negative=False) or _replacing(clause),
        terms_of(text[found.start() :]),
    )


def find_directives(sentences: Sequence[Sentence]) -> tuple[Directive, ...]:
    """The directives among a user's own sentences, in order."""
    alone = sum(sentence.text.count(" ") >= 3 for sentence in sentences) <= 1
    directives, heading = [], False
    for sentence, following in zip_longest(sentences, sentences[1:]):
        under_heading = heading and sentence.listed
        if sentence.text.endswith(":"):
            heading = bool(FUTURE.search(sentence.text) or _OPENS_RULES.search(sentence.text))
        else:
            heading = under_heading
        under_heading = under_heading or bool(following and extends_the_last(following.text))
        if not (under_heading or (alone and len(sentence.text) < 120)) and _TRIGGERS.isdisjoint(words(sentence.text)):
            continue
        rest = sentence
        if withdrawn := _withdrawal(sentence):
            withdrawal, rest = withdrawn
            directives.append(withdrawal)
        if found := _instruction(rest, alone=alone, under_heading=under_heading) or _preference(rest):
            directives.append(found)
    return tuple(directives)


def ends(later: Directive, earlier: Directive) -> bool:
    """Whether `later` withdraws, changes or restates `earlier`. In doubt, both stand."""
    if earlier.kind == "withdrawal":
        return False
    if later.topic.startswith("*"):
        return later.topic in (EVERYTHING, f"*{earlier.kind}s")
    if later.topic not in ("", _INSTEAD) and later.topic == earlier.topic:
        return True
    new, old = telling(later.terms), telling(earlier.terms)
    if later.kind == "withdrawal":
        return bool(new) and (new <= old or len(new & old) >= max(2, 0.66 * len(new)))
    if later.topic == _INSTEAD and later.kind == earlier.kind and new & old and len(new - old) == len(old - new) == 1:
        return True
    matter, negated, ruled_out = later.topic.partition(":not ")
    if negated and ruled_out and set(ruled_out.split()) <= old and earlier.topic == matter:
        return True
    return bool(new) and new == old


def restates(later: Directive, earlier: Directive) -> bool:
    """Whether `later`, which ends `earlier`, only says it again."""
    new, old = ([term for term in d.terms if term == NOT or term in telling(d.terms)] for d in (later, earlier))
    return new == old
