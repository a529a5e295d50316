"""The verbs that state a fact about a person, each with what must follow it."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import Literal, NamedTuple

from biomem.reading import _objects as read
from biomem.reading._english import Rule
from biomem.reading._objects import Reader

# state: holds now, or held, as the tense says. start and end: an event that began or ended it.
Aspect = Literal["state", "start", "end"]


class Frame(NamedTuple):
    """One way to state a predicate. Without a reader the object is empty: "I quit my job"."""

    link: Rule
    predicate: str
    reader: Reader | None
    aspect: Aspect
    needs: Rule | None


FRAMES: defaultdict[str, list[Frame]] = defaultdict(list)
# The key of frames that follow "am", "is" or "was" directly.
BE = "be"


_USUAL_READER: dict[str, Reader] = {
    **dict.fromkeys(("lives_in", "hometown", "born_in"), read.place),
    **dict.fromkeys(("partner", "manager", "name", "nickname"), read.person),
    **dict.fromkeys(("studies_at", "graduated_from", "speaks", "bank"), read.name),
    **dict.fromkeys(("weight", "salary", "rent"), read.quantity),
    **dict.fromkeys(("likes", "dislikes"), read.taste),
    **{"works_at": read.organisation, "job": read.occupation, "address": read.street, "age": read.age},
    **{"drives": read.vehicle, "uses": read.product, "diet": read.diet, "marital_status": read.status},
}


def _add(aspect: Aspect, verbs: str, link: str, predicate: str, reader: Reader | None = None, needs: str = "") -> None:
    """`link` stands between the verb and its object. `needs` must be found somewhere in the sentence."""
    frame = Frame(Rule(link), predicate, reader or _USUAL_READER[predicate], aspect, Rule(needs) if needs else None)
    for verb in verbs.split():
        FRAMES[verb].append(frame)


def _ends_any(verbs: str, link: str, predicate: str) -> None:
    for verb in verbs.split():
        FRAMES[verb].append(Frame(Rule(link), predicate, None, "end", None))


_holds, _starts, _ends = partial(_add, "state"), partial(_add, "start"), partial(_add, "end")

_WORDS = r"(?:[\w'.&-]+,? ){1,4}?"
_ARTICLE = r"(?:an? |the )"
_JOB = r"(?:job|position|role|gig|post|career|internship)"
_HOME = r"(?:house|home|flat|apartment|condo|place)"
_AS = rf"(?:as {_WORDS})?"
_AT_WORK = (
    r"\b(?:work\w*|job|role|as an?|left|quit|(?:last|this) (?:week|month)|monday|today|yesterday|ago|just|recently)\b"
)
_PARTNER = r"(?:wife|husband|partner|girlfriend|boyfriend)"

# Home
_holds(
    "live lives living lived reside resides residing resided",
    rf"(?:(?:here|now|alone|back|over|out|up|down|with {_WORDS}) ?)*in ",
    "lives_in",
)
_holds("based", r"(?:in|out of) ", "lives_in")
_holds("live lives living lived", r"(?:at|on) ", "address")
_starts(
    "moved relocated emigrated immigrated",
    r"(?:(?:back|over|out|up|down|here|house|home|permanently|abroad|away|(?:my|our|the) (?:whole )?family|"
    rf"across the \w+|(?:from|of|with) {_WORDS}|last \w+|recently),? ?)*(?:to|into) ",
    "lives_in",
)
_starts("moved relocated", r"(?:in)?to ", "address")
_ends("moved relocated", r"(?:away |out |here )?(?:from|out of) ", "lives_in")
_starts("settled settling", r"(?:down |in )?(?:in|into) ", "lives_in")
_starts("made completed finished", r"(?:the|my|our) (?:big )?(?:move|relocation) to ", "lives_in")
_holds("call calls", "", "lives_in", needs=r"\b(?-i:[A-Z])\w+ (?:my )?home\b")
_starts("bought rented rent", rf"(?=an? (?:\w+ ){{0,2}}{_HOME} in )", "lives_in", needs=r"\b(?:moved|live)\b")
_holds("rent rents renting", rf"(?=an? (?:\w+ ){{0,2}}{_HOME} in )", "lives_in", read.listed_place)
_holds("in", "", "lives_in", read.listed_place, needs=r"\b(?:permanently|for good|(?:used to|no longer) live|moved)\b")
_ends("left", "", "lives_in", needs=r"for good|behind|\b(?:moved|live|living|settled)\b")
_starts("left swapped traded", rf"{_WORDS}for ", "lives_in", needs=r"for good|\b(?:moved?|live|home)\b")
_starts("grew", r"up in ", "hometown")
_starts("born", r"(?:and raised )?in ", "born_in")
_holds("from", "", "hometown")
_holds("live lives living", "", "household", read.household)
_starts("moved", "in ", "household", read.household)

# Work and study
_WORK = "work works working worked employed"
_holds(
    _WORK, rf"(?:(?:now|remotely|full[- ]time|part[- ]time|over) )*(?:(?:as|in) {_WORDS})?(?:at|for|by) ", "works_at"
)
_holds(_WORK, rf"(?:(?:now|remotely|full[- ]time|part[- ]time) )*(?:(?:at|for) {_WORDS})?as {_ARTICLE}?", "job")
_holds("teach teaches teaching", rf"(?:{_WORDS})?at ", "works_at")
_GOT = "started began got landed took accepted have has found"
_starts(_GOT, rf"(?:an?|my|his|her|the) (?:\w+ ){{0,2}}{_JOB} {_AS}(?:at|with) ", "works_at")
_starts(_GOT, rf"(?:an?|my|his|her|the) (?:\w+ ){{0,2}}{_JOB} (?:(?:at|with) {_WORDS})?as {_ARTICLE}?", "job")
_starts("started began", rf"(?:work |working )?{_AS}(?:at|for) ", "works_at", needs=_AT_WORK)
_starts("accepted took signed", r"(?:an?|the) (?:job )?offer (?:from|at|with) ", "works_at", needs=r"\bstarted\b")
_starts("started began joined retrained qualified hired", rf"(?:{_WORDS})?as {_ARTICLE}?", "job")
_starts("hired got", rf"(?:hired )?(?<=hired ){_AS}(?:at|by) ", "works_at")
_starts("joined", "", "works_at")
_starts("switched changed moved", rf"(?:jobs|companies|employers),? (?:from {_WORDS})?to ", "works_at")
_starts(
    "switched moved transferred",
    rf"(?:over )?(?:from {_WORDS})?to ",
    "works_at",
    needs=r"\b(?:as an?|job|employer|role|salary)\b",
)
_starts("left quit", rf"{_WORDS}(?:for|to join|to work (?:at|for)) (?:a {_JOB} at )?", "works_at")
_starts("promoted got", rf"(?:promoted )?(?<=promoted )(?:from {_WORDS})?to {_ARTICLE}?", "job")
_starts("became become", _ARTICLE, "job")
_starts("switched changed left quit", rf"{_WORDS}to (?:become|be|being|work as) {_ARTICLE}", "job")
_ends("quit left lost", rf"(?:my|his|her) {_JOB} {_AS}(?:at|with) ", "works_at")
_ends("quit left stopped", r"(?:working (?:at|for) )?", "works_at")
_ends("resigned retired fired laid let got", r"(?:fired |laid |let )?(?:off |go )?(?<!got )(?:from|by|at) ", "works_at")
for _predicate in ("works_at", "job"):
    _ends_any("quit left lost", r"(?:my|his|her) job\b(?! (?:at|with|in|as|early|to (?:go|pick)))", _predicate)
    _ends_any("retired resigned unemployed", r"(?=\W*$|now|last|this|in |yesterday|and |from \w+ing\b)", _predicate)
_ends_any(
    "got laid fired",
    r"(?:laid off|fired|(?<=laid )off|(?<=fired ))(?=\W*$| ?(?:last|this|yesterday|today))",
    "works_at",
)
_holds(BE, rf"{_ARTICLE}(?:\d+-year-old )?|(?=head of|ceo|cto)", "job")
_holds(BE, rf"{_ARTICLE}{_WORDS}(?:at|with|for) ", "works_at")
_holds("at with", "", "works_at", needs=r"\b(?:jobs?|left|quit|no longer|employer|companies|these days|now)\b")
_holds("on in work works", r"(?:on |in )?the ", "team", read.team)
_starts("moved switched transferred", rf"(?:over )?(?:from {_WORDS})?to the ", "team", read.team)
_holds("study studies studying studied student enrolled", rf"(?:{_WORDS})?at ", "studies_at")
_holds(
    "attend attends go goes",
    r"(?:to )?",
    "studies_at",
    needs=r"\b(?-i:University|College|School|Primary|Elementary|High|Academy)\b",
)
_starts(
    "transferred",
    rf"(?:from {_WORDS})?to ",
    "studies_at",
    needs=r"universit|college|school|semester|\b(?:son|daughter)\b",
)
_holds("majoring major majors", "in ", "major", read.phrase)
_holds("study studies studying", "", "major", read.subject)
_starts("switched changed", rf"(?:majors )?(?:from {_WORDS})?to ", "major", read.subject, needs=r"major|degree")
_starts("graduated", "from ", "graduated_from")

# Particulars
_holds(BE, r"(?:an? (?=\d+-year))?", "age")
_starts("turned", "", "age")
_holds("go goes", "by ", "nickname")
_holds("named called", "", "name", needs=r"\b(?:am|is) (?:named|called)")
_holds("weigh weighs", r"(?:in at )?", "weight")
_holds("down up", "to ", "weight", needs=r"\bto \d+ ?(?:kg|kilos|lbs|pounds)(?: now| these days)?\W*$")
_holds("on in", r"(?:the )?", "timezone", read.zone)
_holds(
    "earn earns make makes making earning",
    r"(?=(?:about |around )?[$€£]|\d+k)",
    "salary",
    needs=r"year|annual|salary|raise|\dk",
)
_holds("pay pays paying", "", "rent", needs=r"\b(?:in|for) rent\b")
_holds("wake wakes get", r"up at (?!.*\b(?:on|weekends?|or)\b)", "wakes_at", read.clock)
_holds("speak speaks", r"(?:fluent )?", "speaks")

# People
_holds(BE, "", "marital_status")
_starts("got", "", "marital_status")
_holds("married engaged", "to ", "partner")
_holds("dating", r"(?:an? \w+ (?:called|named) )?", "partner")
_holds("seeing", r"(?:an? \w+|someone) (?:called|named) ", "partner")
_starts("married", "", "partner")
_starts("started got", r"(?:dating|seeing|(?:married|engaged) to) ", "partner")
_holds("in", r"a relationship with ", "partner")
_ends("broke split divorced", r"(?:up )?(?:with |from )?", "partner")
_ends_any("broke split", rf"up(?=\W*$| (?:last|in|a|two|yesterday|recently)\b| with my {_PARTNER})", "partner")
_ends_any("got divorced single", r"(?:(?:a )?divorced?\b|(?<!got )(?=\W*$|now|again|last))", "partner")
_holds("report reports reporting", "to ", "manager")

# Food and tastes
_holds(BE, r"(?:an? )?(?:strict(?:ly)? |fully )?", "diet")
_starts(
    "went gone become became turned switched follow eat", r"(?:to )?(?:an? |being )?(?:fully |completely )?", "diet"
)
_ends("stopped quit gave", r"(?:up )?(?:being )?(?:an? )?", "diet")
_ends_any("eat eating started", r"(?:eating )?meat (?:again|now)", "diet")
_holds("allergic", "to ", "allergic_to", read.phrase)
_holds("like likes love loves enjoy enjoys adore adores prefer prefers liked loved", r"(?:to (?=\w+\W*$))?", "likes")
_holds(BE, r"a (?:big |huge )?fan of ", "likes")
_holds("hate hates dislike dislikes detest loathe hated", "", "dislikes")

# Things
_holds("drive drives driving", r"an? ", "drives")
_starts(
    "traded swapped replaced sold", rf"(?:in )?(?:my|the|our) {_WORDS}(?:for|with|and (?:bought|got)) an? ", "drives"
)
_starts(
    "bought got leased switched upgraded",
    r"(?:to )?an? ",
    "drives",
    needs=r"\b(?:replac|sold|traded|switched|upgraded|instead|new car)",
)
_ends("sold totaled totalled scrapped", r"(?:my|the|our) (?:old )?", "drives")
_ends_any("sold", r"(?:my|our) car\b", "drives")
_holds("own owns have has adopted bought", r"(?:got )?an? ", "owns", read.belonging)
_holds("own owns bought", r"an? ", "owns", read.vehicle)
_ends("sold", r"(?:my|our) (?:old )?", "owns", read.belonging)
_holds("use uses using", r"(?:an? )?", "uses")
_holds("have has", r"an? ", "uses", needs=r"iphone|pixel|galaxy|macbook|thinkpad")
_starts("switched upgraded migrated", rf"(?:over )?(?:(?:from|my) {_WORDS})?to (?:an? |the )?", "uses")
_ends("switched migrated stopped", r"(?:over |away )?(?:from|using) (?:an? |my )?", "uses")
_holds("bank", r"(?:with|at) ", "bank")
_starts("switched changed", rf"banks (?:from {_WORDS})?to ", "bank")

MANY = frozenset({"likes", "dislikes", "allergic_to", "owns", "speaks", "uses", "graduated_from"})
