"""Find standing instructions, lasting preferences and their withdrawal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from biomem.knowledge._commands import (
    FUTURE,
    ONE_OFF,
    OUTPUTS,
    REPORTED,
    clause_starts,
    commands,
    is_standing,
    stops_a_habit,
)
from biomem.knowledge._english import Rule, lexicon, words
from biomem.knowledge._sentences import Sentence
from biomem.knowledge._topics import DIETS, MANY_VALUED, matter_of, telling, terms_of, topic_of

# Topics of withdrawals that name no particular rule.
ALL_INSTRUCTIONS = "*instructions"
ALL_PREFERENCES = "*preferences"
EVERYTHING = "*"
# "Forget that last rule". Only the caller knows which was last, so `ends` is false for it.
LATEST = "*latest"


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
""")
_RULE = r"(?:rules?|instructions?|preferences?|directives?|guidelines|restrictions?|requests?|requirement)"
_WITHDRAWS = Rule(
    r"(?:(?:you can|you may|can you|could you|let us|feel free to|i want you to) )?(?:please |now |just )?"
    r"(?:(?:forget|ignore|disregard|drop|scrap|cancel|scratch|revoke|withdraw|lift|never ?mind|ditch|undo|clear|reset|"
    r"stop following|i (?:take back|withdraw|revoke|retract)|(?:remove|delete)(?= (?:all )?(?:my|that)))(?: about)? "
    rf"(?:(?:all|any|every|the|that|this|those|my|your|previous|prior|earlier)\b(?: \S+){{0,5}}? {_RULE}\b(?! (?:in|from|on) (?:the|this|my))|"
    r"(?:what|everything|whatever|all|anything|that)(?: that)? i (?:have )?(?:said|told|asked))|"
    r"(?<=you can )(?:stop|quit) \w+ing\b|(?<=you may )stop \w+ing\b|(?<=free to )stop \w+ing\b)|"
    r"(?:you no longer (?:need|have) to|i no longer (?:want|need|prefer|require)|"
    r"(?:you do not (?:need|have) to|(?:there is )?no need (?:to|for)|i do not (?:need|prefer)).{1,100} (?:any ?more|any longer|from now on))\b|"
    r"(?:you can|you may|feel free to|it is (?:ok|okay|fine) to) (?:use|start|include|add|call|mention|suggest|recommend)\b.{1,60} again\b|"
    rf"(?:the|that|my) (?:\S+ ){{0,4}}{_RULE}\b.{{0,60}}(?:no longer appl|does not apply|is (?:cancell?ed|lifted|over|void))|"
    rf"i am (?:no longer (?:an? )?(?:{DIETS}|allergic)|not (?:an? )?(?:{DIETS}|allergic).{{0,30}} any ?more)"
)
_GOES_BACK = Rule(r"(?:(?:you can|let us|can we|can you|could you|we can) )?(?:(?:go|switch|change) back|revert|back) to ")
_RELEASES = Rule(r"you (?:can|may) (?:drop|skip|lose) the ")
_SWEEPING = Rule(r"\b(?:all|every|everything|any|anything|instructions|rules|preferences|directives|guidelines)\b")
_VAGUE = frozenset(terms_of("last prior given far before set standing request start fresh old apply directives"))
_AND_THEN = Rule(r"(?:[,;]| [-–—]| and| but) .*")
_NEGATIVE = Rule(r"\b(?:never|do not|not to|stop|quit|avoid|no|circumstances?|refrain)\b")
_ANY_MORE = Rule(r"\b(?:any ?more|any longer)\b")

_ADVERB = r"(?:(?:really|much|generally|usually|strongly|always|definitely|personally|just|do|also|still|tend to|actually|typically|absolutely|kinda|now) )*"
_PREFERS = Rule(
    rf"\bi {_ADVERB}(?:prefer|favou?r|have always preferred|have a (?:\w+ )?preference for) "
    r"(?!(?:the|this|that|your|option|number|version) (?!\S+ (?:over|to) )(?!you)|it\W*$|not to say)|"
    r"\bmy (?:\w+ )?(?:preference is|preferred (?:\w+ ){1,3}(?:is|are)|pronouns are)\b|"
    rf"\bi am (?:an? |now |also |strictly |strict |fully |mostly |severely |very |highly |deathly )*(?:{DIETS}|allergic to|"
    r"(?:lactose|gluten)[- ]intolerant|(?:gluten|dairy|nut)[- ]free|co?eliac|colou?r[- ]?blind|dyslexic|a visual learner)\b|"
    rf"\bi have (?:an? (?:\w+ ){{1,2}}(?:allergy|intolerance)|co?eliac|(?:been|gone) (?:an? )?{DIETS})|\bi (?:went|became) (?:an? )?{DIETS}|"
    r"\bi (?:do not|can not|never) (?:eat|drink) (?!(?:it|that|this|enough|much|as|the|before|after|at|in|when|until|all|any ?more)\b)\w|"
    rf"\bi (?:only eat|(?:keep|eat) (?:kosher|halal)|(?:follow|am on) an? (?:\S+ ){{1,2}}diet|learn (?:best|better))\b|"
    rf"\bi {_ADVERB}(?:like|love|hate|dislike|appreciate|can not stand|do not like|am not a fan of|would rather|would prefer) "
    rf"(?:(?:it )?when (?:you|{OUTPUTS})|(?:(?!the |these |those |your )\S+ ){{0,3}}{OUTPUTS}|being (?:called|addressed)|"
    r"(?:emojis|jargon|bullet points|small talk|spoilers)\b)"
)
_UNREAL = Rule(r"\b(?:if|whether|unless|suppose|wish|(?:do|did|should|would|why|thinks?|assumes?|assumed|that|said))\W*$")
_OPENS_RULES = Rule(r"\b(?:always|never|rules|preferences|whenever|every (?:answer|reply|response))\b.*:$")


def _withdrawal(sentence: Sentence) -> Directive | None:
    for start, weak in clause_starts(sentence.text):
        clause = sentence.text[start:]
        if weak or REPORTED.search(sentence.text, 0, start):
            continue
        if _GOES_BACK.match(clause) or _RELEASES.match(clause):
            if (matter := matter_of(clause)) and matter != "code language":
                return Directive(sentence.unit, "withdrawal", matter, terms_of(clause))
        elif _WITHDRAWS.match(clause) and not ONE_OFF.search(clause.replace("above", "")):
            clause = _AND_THEN.pattern.sub("", clause)
            terms = tuple(term for term in terms_of(clause) if term not in _VAGUE)
            return Directive(sentence.unit, "withdrawal", _withdrawn_topic(clause, terms), terms)
    return None


def _withdrawn_topic(clause: str, terms: tuple[str, ...]) -> str:
    said = set(words(clause))
    if telling(terms):
        matter = matter_of(clause)
        # "Forget the language rule" names a topic; "you can stop replying in French" names one value of it.
        return topic_of(clause, negative=False) if matter not in MANY_VALUED or matter in said else ""
    if not _SWEEPING.search(clause):
        return LATEST if said & {"rule", "instruction", "preference"} else ""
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
    topic = topic_of(rule, negative=bool(_NEGATIVE.search(f"{found[0].opening}{found[0].body[:6]}" if found else text)))
    if not topic and found and (stops_a_habit(found[0]) or _ANY_MORE.search(text)):
        topic = f":not {' '.join(sorted(telling(terms_of(found[0].body))))}"
    return Directive(sentence.unit, "instruction", topic, terms)


def _preference(sentence: Sentence) -> Directive | None:
    text = sentence.text
    found = _PREFERS.search(text)
    if not found or _UNREAL.search(text, max(0, found.start() - 12), found.start()):
        return None
    clause = _AND_THEN.pattern.sub("", text[found.start() :])
    if ONE_OFF.search(clause) or REPORTED.search(text, 0, found.start()) or ONE_OFF.match(text):
        return None
    return Directive(sentence.unit, "preference", topic_of(clause, negative=False), terms_of(text[found.start() :]))


def find_directives(sentences: Sequence[Sentence]) -> tuple[Directive, ...]:
    """The directives among a user's own sentences, at most one for each."""
    alone = sum(sentence.text.count(" ") >= 3 for sentence in sentences) <= 1
    directives, heading = [], False
    for sentence in sentences:
        under_heading = heading and sentence.listed
        if sentence.text.endswith(":"):
            heading = bool(FUTURE.search(sentence.text) or _OPENS_RULES.search(sentence.text))
        else:
            heading = under_heading
        if not (under_heading or (alone and len(sentence.text) < 120)) and _TRIGGERS.isdisjoint(words(sentence.text)):
            continue
        instruction = _instruction(sentence, alone=alone, under_heading=under_heading)
        withdrawal = _withdrawal(sentence)
        # "Forget the French rule and always use German" must leave the new rule standing.
        if withdrawal and not (instruction and _AND_THEN.search(sentence.text) and instruction.terms != withdrawal.terms):
            directives.append(withdrawal)
        elif found := instruction or _preference(sentence):
            directives.append(found)
    return tuple(directives)


def ends(later: Directive, earlier: Directive) -> bool:
    """Whether `later` withdraws, changes or restates `earlier`. In doubt, both stand."""
    if earlier.kind == "withdrawal":
        return False
    if later.topic.startswith("*"):
        return later.topic in (EVERYTHING, f"*{earlier.kind}s")
    if later.topic and later.topic == earlier.topic:
        return True
    new, old = telling(later.terms), telling(earlier.terms)
    if later.kind == "withdrawal":
        return bool(new) and (new <= old or len(new & old) >= max(2, 0.66 * len(new)))
    matter, negated, ruled_out = later.topic.partition(":not ")
    if negated and ruled_out and earlier.topic in (matter, "") and set(ruled_out.split()) <= old:
        return earlier.topic == matter
    return bool(new) and new == old
