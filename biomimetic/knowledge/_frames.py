"""The verbs that state a fact about a person, each with what must follow it."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal, NamedTuple

from biomem.knowledge import _objects as read
from biomem.knowledge._english import Rule
from biomem.knowledge._objects import Reader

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


def _add(
    verbs: str,
    link: str,
    predicate: str,
    reader: Reader | None,
    aspect: Aspect = "state",
    *,
    needs: str = "",
) -> None:
    frame = Frame(Rule(link), predicate, reader, aspect, Rule(needs) if needs else None)
    for verb in verbs.split():
        FRAMES[verb].append(frame)


_WORDS = r"(?:[\w'.&-]+,? ){1,4}?"
_ARTICLE = r"(?:an? |the )"
_JOB = r"(?:job|position|role|gig|post|career|internship)"
_HOME = r"(?:house|home|flat|apartment|condo|place)"
_AS = rf"(?:as {_WORDS})?"
_PARTNER = r"(?:wife|husband|partner|girlfriend|boyfriend)"

_add("live lives living lived reside resides residing resided", rf"(?:(?:here|now|alone|back|over|out|up|down|with {_WORDS}) ?)*in ", "lives_in", read.place)
_add("based", r"(?:in|out of) ", "lives_in", read.place)
_add("live lives living lived", r"(?:at|on) ", "address", read.street)
_add(
    "moved relocated emigrated immigrated",
    rf"(?:(?:back|over|out|up|down|here|house|home|permanently|abroad|away|(?:my|our|the) (?:whole )?family|across the \w+|"
    rf"(?:from|of|with) {_WORDS}|last \w+|recently),? ?)*(?:to|into) ",
    "lives_in",
    read.place,
    "start",
)
_add("moved relocated", r"(?:in)?to ", "address", read.street, "start")
_add("moved relocated", r"(?:away |out |here )?(?:from|out of) ", "lives_in", read.place, "end")
_add("settled settling", r"(?:down |in )?(?:in|into) ", "lives_in", read.place, "start")
_add("made completed finished", r"(?:the|my|our) (?:big )?(?:move|relocation) to ", "lives_in", read.place, "start")
_add("call calls", "", "lives_in", read.place, needs=r"\b(?-i:[A-Z])\w+ (?:my )?home\b")
_add("bought rented rent", rf"(?=an? (?:\w+ ){{0,2}}{_HOME} in )", "lives_in", read.place, "start", needs=r"\b(?:moved|live)\b")
_add("left", "", "lives_in", read.place, "end", needs=r"for good|behind|\b(?:moved|live|living|settled)\b")
_add("left swapped traded", rf"{_WORDS}for ", "lives_in", read.place, "start", needs=r"for good|\b(?:moved?|live|home)\b")
_add("grew", r"up in ", "hometown", read.place, "start")
_add("born", r"(?:and raised )?in ", "born_in", read.place, "start")
_add("from", "", "hometown", read.place)

_WORK = "work works working worked employed"
_add(_WORK, rf"(?:(?:now|remotely|full[- ]time|part[- ]time|over) )*(?:(?:as|in) {_WORDS})?(?:at|for|by) ", "works_at", read.organisation)
_add(_WORK, rf"(?:(?:now|remotely|full[- ]time|part[- ]time) )*(?:(?:at|for) {_WORDS})?as {_ARTICLE}?", "job", read.occupation)
_add("teach teaches teaching", rf"(?:{_WORDS})?at ", "works_at", read.organisation)
_GOT = "started began got landed took accepted have has found"
_add(_GOT, rf"(?:an?|my|his|her|the) (?:\w+ ){{0,2}}{_JOB} {_AS}(?:at|with) ", "works_at", read.organisation, "start")
_add(_GOT, rf"(?:an?|my|his|her|the) (?:\w+ ){{0,2}}{_JOB} (?:(?:at|with) {_WORDS})?as {_ARTICLE}?", "job", read.occupation, "start")
_add("started began", rf"(?:work |working )?{_AS}(?:at|for) ", "works_at", read.organisation, "start")
_add("started began joined retrained qualified hired", rf"(?:{_WORDS})?as {_ARTICLE}?", "job", read.occupation, "start")
_add("hired got", rf"(?:hired )?(?<=hired ){_AS}(?:at|by) ", "works_at", read.organisation, "start")
_add("joined", "", "works_at", read.organisation, "start")
_add("switched changed moved", rf"(?:jobs|companies|employers),? (?:from {_WORDS})?to ", "works_at", read.organisation, "start")
_add("switched moved transferred", rf"(?:over )?(?:from {_WORDS})?to ", "works_at", read.organisation, "start", needs=r"\b(?:as an?|new job|employer)\b")
_add("left quit", rf"{_WORDS}(?:for|to join|to work (?:at|for)) (?:a {_JOB} at )?", "works_at", read.organisation, "start")
_add("promoted got", rf"(?:promoted )?(?<=promoted )(?:from {_WORDS})?to {_ARTICLE}?", "job", read.occupation, "start")
_add("became", _ARTICLE, "job", read.occupation, "start")
_add("switched changed left quit", rf"{_WORDS}to (?:become|be|being|work as) {_ARTICLE}", "job", read.occupation, "start")
_add("quit left lost", rf"(?:my|his|her) {_JOB} {_AS}(?:at|with) ", "works_at", read.organisation, "end")
_add("quit left stopped", r"(?:working (?:at|for) )?", "works_at", read.organisation, "end")
_add("resigned retired fired laid let got", r"(?:fired |laid |let )?(?:off |go )?(?<!got )(?:from|by|at) ", "works_at", read.organisation, "end")
for _predicate in ("works_at", "job"):
    _add("quit left lost", r"(?:my|his|her) job\b(?! (?:at|with|in|as|early|to (?:go|pick)))", _predicate, None, "end")
    _add("retired resigned unemployed", r"(?=\W*$|now|last|this|in |yesterday|and )", _predicate, None, "end")
_add("got laid fired", r"(?:laid off|fired|(?<=laid )off|(?<=fired ))(?=\W*$| ?(?:last|this|yesterday|today))", "works_at", None, "end")
_add(BE, rf"{_ARTICLE}(?:\d+-year-old )?|(?=head of|ceo|cto)", "job", read.occupation)
_add(BE, rf"{_ARTICLE}{_WORDS}(?:at|with|for) ", "works_at", read.organisation)
_add("at with", "", "works_at", read.organisation, needs=r"\b(?:jobs?|left|quit|no longer|employer|companies)\b")
_add("study studies studying studied student enrolled", rf"(?:{_WORDS})?at ", "studies_at", read.name)
_add("attend attends go goes", r"(?:to )?", "studies_at", read.name, needs=r"\b(?-i:University|College|School)\b")
_add("transferred", rf"(?:from {_WORDS})?to ", "studies_at", read.name, "start", needs=r"universit|college|school|semester")
_add("majoring major majors", "in ", "major", read.phrase)
_add("graduated", "from ", "graduated_from", read.name, "start")

_add(BE, r"(?:an? (?=\d+-year))?", "age", read.age)
_add("turned", "", "age", read.age, "start")
_add("go goes", "by ", "nickname", read.person)
_add("named called", "", "name", read.person, needs=r"\b(?:am|is) (?:named|called)")
_add("weigh weighs", r"(?:in at )?", "weight", read.quantity)
_add("earn earns make makes making earning", r"(?=(?:about |around )?[$€£]|\d+k)", "salary", read.quantity, needs=r"year|annual|salary|raise|\dk")
_add("pay pays paying", "", "rent", read.quantity, needs=r"\b(?:in|for) rent\b")
_add("wake wakes get", r"up at ", "wakes_at", read.clock)
_add("speak speaks", r"(?:fluent )?", "speaks", read.name)

_add(BE, "", "marital_status", read.status)
_add("got", "", "marital_status", read.status, "start")
_add("married engaged", "to ", "partner", read.person)
_add("dating", "", "partner", read.person)
_add("married", "", "partner", read.person, "start")
_add("started got", r"(?:dating|seeing|(?:married|engaged) to) ", "partner", read.person, "start")
_add("in", r"a relationship with ", "partner", read.person)
_add("broke split divorced", r"(?:up )?(?:with |from )?", "partner", read.person, "end")
_add("broke split", rf"up(?=\W*$| (?:last|in|a|two|yesterday|recently)\b| with my {_PARTNER})", "partner", None, "end")
_add("got divorced single", r"(?:(?:a )?divorced?\b|(?<!got )(?=\W*$|now|again|last))", "partner", None, "end")
_add("report reports reporting", "to ", "manager", read.person)

_add(BE, r"(?:an? )?(?:strict(?:ly)? |fully )?", "diet", read.diet)
_add("went gone became turned switched follow eat", r"(?:to )?(?:an? |being )?(?:fully )?", "diet", read.diet, "start")
_add("stopped quit gave", r"(?:up )?(?:being )?(?:an? )?", "diet", read.diet, "end")
_add("eat eating started", r"(?:eating )?meat (?:again|now)", "diet", None, "end")
_add("allergic", "to ", "allergic_to", read.phrase)
_add("like likes love loves enjoy enjoys adore adores prefer prefers liked loved", r"(?:to (?=\w+\W*$))?", "likes", read.thing)
_add(BE, r"a (?:big |huge )?fan of ", "likes", read.thing)
_add("hate hates dislike dislikes detest loathe hated", "", "dislikes", read.thing)

_add("drive drives driving", r"an? ", "drives", read.vehicle)
_add("traded swapped replaced sold", rf"(?:in )?(?:my|the|our) {_WORDS}(?:for|with|and (?:bought|got)) an? ", "drives", read.vehicle, "start")
_add("bought got leased switched upgraded", r"(?:to )?an? ", "drives", read.vehicle, "start", needs=r"\b(?:replac|sold|traded|switched|upgraded|instead|new car)")
_add("sold totaled totalled scrapped", r"(?:my|the|our) (?:old )?", "drives", read.vehicle, "end")
_add("sold", r"(?:my|our) car\b", "drives", None, "end")
_add("own owns have has adopted bought", r"(?:got )?an? ", "owns", read.belonging)
_add("own owns bought", r"an? ", "owns", read.vehicle)
_add("sold", r"(?:my|our) (?:old )?", "owns", read.belonging, "end")
_add("use uses using", r"(?:an? )?", "uses", read.product)
_add("have has", r"an? ", "uses", read.product, needs=r"iphone|pixel|galaxy|macbook|thinkpad")
_add("switched upgraded migrated", rf"(?:over )?(?:(?:from|my) {_WORDS})?to (?:an? |the )?", "uses", read.product, "start")
_add("switched migrated stopped", r"(?:over |away )?(?:from|using) (?:an? |my )?", "uses", read.product, "end")
_add("bank", r"(?:with|at) ", "bank", read.name)
_add("switched changed", rf"banks (?:from {_WORDS})?to ", "bank", read.name, "start")

MANY = frozenset({"likes", "dislikes", "allergic_to", "owns", "speaks", "uses", "graduated_from"})
