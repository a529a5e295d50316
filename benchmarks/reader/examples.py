"""The training sentences, and the variations that make them look like what people type."""

from __future__ import annotations

import random
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from biomem.reading._forgetting import ASKS

FOLDER = Path(__file__).parent / "sentences"
_MARK = re.compile(r"\{(?:([-@#?])?(?:(\w+):)?)([^{}]+)\}")
_SLOT, _FILLINGS = re.compile(r"<(\w+)>"), 5
_ROLES = {None: "value", "-": "ended", "@": "owner", "#": "name", "?": "topic"}
_STATEMENTS = ("need", "identity", "taste", "habit", "passing", "detail", "episode", "change")
_RULES = ("rule", "standing", "scoped", "withdrawal")
_ASKING = ("question", "task")
_OPENINGS = [
    "btw",
    "Oh, and",
    "Also,",
    "By the way,",
    "ok so",
    "Well,",
    "Honestly,",
    "fyi",
    "Anyway,",
    "So",
    "hey",
    "Just so you know,",
    "Speaking of which,",
    "Hi,",
    "um",
    "Thanks, and",
    "One more thing:",
    "That reminds me,",
    "Speaking of travel,",
    "Speaking of work,",
    "Yes,",
    "Actually,",
    "lol",
    "Right,",
    "Sorry,",
]
_THEN = (". ", ". Also, ", ". Now, ", ". And ", ", then ", ". Anyway, ")
_ENDINGS = ["lol", "btw", "tbh", "haha", "thanks", "ok?", "!!", "...", ":)", "you know", "just saying"]
_OTHER_VALUES = {
    "lives_in": "Harlow|Ouagadougou|St Albans|New Haven|Thessaloniki|Kota Kinabalu|Wagga Wagga|Bielefeld|Ely",
    "country": "France|Brazil|South Korea|the Netherlands|Kenya|California|Scotland|India",
    "works_at": "Brightwater Labs|Kwik Fit|Vandelay Industries|KPMG|Zalando|the BBC|Oakfield School|Twilio",
    "name": "Oluwaseun|Bea|Hamish Grant|Xiu Ying|Thandeka|Giorgos|Rosalind Achebe|Jun",
    "job": "welder|speech therapist|bookkeeper|marine biologist|courier|UX designer|vicar|train driver",
    "allergic_to": "strawberries|gluten|codeine|soy|nickel|cashews|mustard",
    "likes": "opera|Ethiopian food|long walks|science fiction|Formula 1|black coffee",
    "is": "0093|71-B|8:30|next Tuesday|14 June|1,750|€320|TR-55810|maple42|Dr Singh|purple|12|Room 204",
}


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    role: str
    predicate: str | None


@dataclass(frozen=True)
class Example:
    """`family` is shared by a sentence and its variations, so that validation keeps them together."""

    marked: str
    labels: dict[str, str]
    family: int
    varied: bool = False
    text: str = field(init=False)
    spans: list[Span] = field(init=False)

    def __post_init__(self) -> None:
        text, spans, position = "", [], 0
        for mark in _MARK.finditer(self.marked) if "facts" in self.labels else ():
            text += self.marked[position : mark.start()]
            spans.append(Span(len(text), len(text) + len(mark[3]), _ROLES[mark[1]], mark[2]))
            text, position = text + mark[3], mark.end()
        object.__setattr__(self, "text", text + self.marked[position:])
        object.__setattr__(self, "spans", spans)


def written() -> list[Example]:
    """A sentence with a `<slot>` is a pattern, and gives several, each filled at random."""
    found: list[Example] = []
    chance, fills, number = random.Random(0), defaultdict(list), 0
    for file in sorted(FOLDER.glob("*.txt")):
        labels: dict[str, str] = {}
        for line in filter(None, file.read_text("utf-8").splitlines()):
            number += 1
            if line.startswith("## "):
                labels = dict(pair.split("=") for pair in line.split()[1:])
            elif "fills" in labels:
                fills[labels["fills"]].append(line)
            elif any(name in fills for name in _SLOT.findall(line)):
                chance.seed(line)
                filled = (_SLOT.sub(lambda slot: chance.choice(fills[slot[1]]), line) for _ in range(_FILLINGS))
                found += [Example(text[0].upper() + text[1:], labels, number) for text in filled]
            else:
                found.append(Example(line, _thinned(labels, line), number))
    return found


def _thinned(labels: dict[str, str], line: str) -> dict[str, str]:
    """Some labels are on so many sentences that they would drown the rest, so only a share of those get them."""
    kind, intent, implied = labels.get("kind"), labels.get("intent"), dict(labels)
    number = zlib.crc32(line.encode())
    if kind and number % (4 if kind == "taste" else 12):
        implied.pop("type", None)
    if kind in (*_STATEMENTS, *_RULES, "fix", "other") and not intent and number % 6 == 0:
        implied |= {"intent": "remark", "scope": "pointed"}
    if (intent in ("lookup", "resume", "recap", "self", "foreign") or kind in _STATEMENTS) and number % 8 == 0:
        implied["mode"] = "CONVERSATIONAL"
    if kind and ASKS.search(line):
        implied["forget"] = "no"
    factless = (*_ASKING, *_RULES, "chatter", "resume", "paste", "other", "episode", "habit", "passing")
    if kind in factless and "facts" not in labels and number % 3 == 0:
        implied["facts"] = "none"
    return implied


def varied(examples: list[Example]) -> list[Example]:
    """Each sentence as it might be typed, or run together with another."""
    chance, values, by_kind = random.Random(0), defaultdict(list), defaultdict(list)
    for example in examples:
        by_kind[example.labels.get("kind")].append(example)
        for span in example.spans:
            values[span.predicate or span.role].append(example.text[span.start : span.end])
    for predicate, listed in _OTHER_VALUES.items():
        values[predicate] += listed.split("|") * 3

    def other(*kinds: str) -> str:
        return chance.choice(by_kind[chance.choice(kinds)]).text

    def swapped(mark: re.Match[str]) -> str:
        key = mark[2] or _ROLES[mark[1]]
        return mark[0].removesuffix(mark[3] + "}") + chance.choice(values[key]) + "}"

    found = []
    for example in examples:
        kind, text, made = example.labels.get("kind"), example.marked, []
        chance.seed(text)  # So that new sentences leave the variations of the others as they are.
        made.append((_typed(text, chance), example.labels))
        if example.spans:
            made += [(_typed(_MARK.sub(swapped, text), chance), example.labels) for _ in range(3)]
            if kind == "identity":  # People give several facts in a breath.
                second = chance.choice(
                    [e.marked for e in by_kind["identity"] if e.spans] + [other("other", "habit")] * 40
                )
                made += [(_joined(_MARK.sub(swapped, text), second, chance), example.labels)]
        own = {"kind": kind}
        if kind in ("need", "identity", "taste", "passing") and not example.spans and chance.random() < 0.5:
            made.append((_joined(text, other(*_ASKING), chance), own))
        if kind in ("other", "task", "question", "episode") and chance.random() < 0.4:  # Real sentences run long.
            made.append((_joined(other("other"), text, chance), own))
        if kind in (*_RULES, "change", "other", "chatter", *_ASKING) and not example.spans and chance.random() < 0.3:
            pair = [text, other("other", "chatter", "other")]  # A short message is also read whole.
            made.append((" ".join(chance.sample(pair, 2)), own))
        if kind in ("paste", "play"):
            made += [(f"{text.rstrip('.:?')}: {other('identity', 'rule', 'change', 'need')}", own) for _ in range(2)]
        if kind in _ASKING and "intent" in example.labels and chance.random() < 0.5:
            asked = {head: example.labels[head] for head in ("intent", "scope") if head in example.labels}
            made.append((f"{other('chatter', 'other', 'chatter', 'episode')} {text}", asked))
        if "forget" in example.labels and not kind:  # What stands beside a request doesn't change what it is.
            asked = f"{text.rstrip('.!')}{chance.choice(_THEN)}{other(*_ASKING)}"
            made += [(asked, example.labels), (f"{other('chatter', 'episode')} {text}", example.labels)][
                : 1 + (len(text) % 2)
            ]
        found += [replace(example, marked=marked, labels=labels, varied=True) for marked, labels in made]
    return found


def _joined(first: str, second: str, chance: random.Random) -> str:
    return (
        first.rstrip(".!")
        + chance.choice([", ", ", so ", " - ", " and ", " "])
        + (second if re.match(r"I\b", second) else second[0].lower() + second[1:])
    )


def _typed(text: str, chance: random.Random) -> str:
    if chance.random() < 0.45:
        start = text[0] if re.match(r"I\b", text) else text[0].lower()
        text = f"{chance.choice(_OPENINGS)} {start}{text[1:]}"
    if chance.random() < 0.15:
        text = f"{text.rstrip('.')} {chance.choice(_ENDINGS)}"
    if chance.random() < 0.55:
        text = re.sub(r"'(?!s\b)|,(?!\d)", "", text.lower().rstrip(".?"))
    return text
