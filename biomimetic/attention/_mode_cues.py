"""The wording of a request, as numbers for the mode detector. Refit it after any change here."""

from __future__ import annotations

import re

from biomem.text._words import edges, vocabulary

_WORD = re.compile(r"[a-z]+(?:'[a-z]+)?")
_GROUPS = {
    "fault": """bug bugs buggy debug debugging error errors exception traceback crash crashes crashing fail fails
        failing failure broken breaks wrong fix leak leaks leaking segfault deadlock timeout hangs freezes slow
        regression flaky throws throwing troubleshoot diagnose intermittently unexpected incorrect mismatch warning
        denied refused undefined null nan won't doesn't isn't keeps drops""",
    "analyse": """explain explanation analyse analyze analysis compare comparison contrast evaluate assess calculate
        compute derive prove proof solve estimate interpret verify audit review critique optimise optimize refactor
        clarify understand trace investigate determine identify quantify convert implement check walk breakdown""",
    "reasoning": """difference differences differ distinction versus vs cause causes caused causing mechanism tradeoff
        tradeoffs trade pros cons implications factors complexity probability significant assumptions flaw valid
        reasoning logic formula equation evidence efficient affect affects effect impact risks root steps step rate
        ratio theorem statistically relationship between""",
    "technical": """code function query sql database api server python java javascript typescript rust regex algorithm
        variable loop thread compiler compile git docker kubernetes cpu latency index array logs tests config cache
        http json css script deploy dataset data spreadsheet network pointer async endpoint""",
    "invent": """brainstorm brainstorming invent imagine reimagine envision ideate dream spitball riff devise compose
        craft pitch pretend sketch design redesign create generate propose draft rethink storyboard worldbuilding""",
    "ideas": """ideas concept concepts names inspiration possibilities alternatives options ways theme themes angles
        directions prompts suggest suggestions titles variations""",
    "work": """poem story haiku limerick sonnet lyrics song slogan slogans tagline taglines logo plot character
        characters villain backstory novel fable jingle riddle puns monologue dialogue toast mascot campaign premise
        metaphor captions palette scene fantasy fiction brand costume verse tale""",
    "novelty": """creative original unusual quirky playful catchy wild fresh fun funny whimsical unique weird bold vivid
        imaginative memorable inventive surprising witty clever unconventional themed inspired""",
    "social": """hi hello hey thanks thank cheers bye goodbye morning night lol haha ok okay sorry wow ugh yes yeah nice
        great lovely glad happy feeling tired love miss favourite favorite""",
    "when": "today tonight yesterday tomorrow weekend ago last earlier finally recently just again remember remind",
    "past": "did was were had said told mentioned went got",
    "self": "i i'm i've i'll my",
    "you": "you your you're yourself",
    "why": "why",
    "could": "could might would some few",
}
_OPENINGS = {
    "opens_why": "why",
    "opens_fact": "who when where which",
    "opens_self": "i i'm i've my we we're it's that's that just",
    "opens_make": "write make give come think help let's build tell turn describe rewrite plan name develop outline",
}
_PHRASES = {
    "how_does": ("how does", "how do ", "how is ", "how can i", "how come", "how exactly", "what does this"),
    "come_up": ("come up with", "think of", "think up", "make up", "what if", "how might", "how could", "what could"),
    "go_through": ("break down", "figure out", "work out", "me through", "going on", "even though", "but only"),
}
_CODE = re.compile(r"[`{}=^]|\w\(|\w_\w|[a-z]Error|->")
_NUMBER = re.compile(r"\d+")
_NAME = re.compile(r" (?:did|does|has|is|was|would|do) [A-Z][a-z]")

NAMES = (*_GROUPS, *_OPENINGS, *_PHRASES, "code", "numbers", "about_someone", "question_mark", "short", "long")
_COLUMN = {name: i for i, name in enumerate(NAMES)}
_GROUP_OF = {word: _COLUMN[name] for name, listed in _GROUPS.items() for word in vocabulary(listed)}
_OPENING_OF = {word: _COLUMN[name] for name, listed in _OPENINGS.items() for word in vocabulary(listed)}


def cues(text: str) -> list[float]:
    """A value for each of `NAMES`: 0 if the cue is absent, 1 if present, and up to 2 for several of its words."""
    text = edges(text)
    lower = text.lower().replace("’", "'")
    said = _WORD.findall(lower)
    values = [0.0] * (len(_GROUPS) + len(_OPENINGS))
    for word in _GROUP_OF.keys() & said:
        column = _GROUP_OF[word]
        values[column] += 1 - values[column] / 2
    if said and said[0] in _OPENING_OF:
        values[_OPENING_OF[said[0]]] = 1
    values += [any(map(lower.__contains__, phrases)) for phrases in _PHRASES.values()]
    values += [bool(_CODE.search(text)), len(_NUMBER.findall(text)) > 1, bool(_NAME.search(text))]
    return [*values, "?" in text, len(said) < 5, len(said) > 9]
