"""Find the sentences that are the writer's own: not code, quotations, pasted documents or make-believe."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from biomem.reading._english import QUOTED, Rule, spelled_out
from biomem.text._units import Kind, Unit


class Sentence(NamedTuple):
    """One unit's text, spelled out, with each quotation fused into one word."""

    unit: int
    text: str
    listed: bool


# Every branch stops at the next mark of its kind, at a bound, or takes the rest of the text, so scanning is linear.
_QUOTATION = Rule(
    r"""(?s)(?=["“„«`'‘<])(?:```.*?(?:```|\Z)|\"\"\".*?(?:\"\"\"|\Z)|`[^`\n]++`|(?<!\w)"[^"]*+(?:"|\Z)|"""
    r"""[“„][^“”„]*+(?:[”“]|\Z)|«[^«»]*+»|<([a-z_]{3,20})(?: [^<>\n]{0,200})?>.*?(?:</\1>|\Z)|"""
    r"""(?<![\w'])['‘](?=[a-z])(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,400}+['’](?!\w))"""
)
_SPACE = re.compile(r"\s")
_BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)]) ")
_DOCUMENT = (
    r"(?:e-?mails?|letter|memo|texts?|documents?|docs?|article|passage|paragraph|sentences?|phrase|excerpt|snippet|"
    r"transcript|messages?|notes|post|review|essay|story|poem|lyrics|script|prompt|readme|page|file|draft|bio|"
    r"resume|cv|policy|manual|handbook|guide|ticket|comment|thread|tweet|quote|content|output|log|dialogue|contract)"
)
_REWORK = (
    r"(?:translate|summari[sz]e|proofread|rewrite|rephrase|paraphrase|edit|correct|fix|check|review|classify|"
    r"analy[sz]e|improve|polish|shorten|continue|complete|read|critique|repeat|type|print)"
)
_INTRODUCES = Rule(
    rf"\b(?:{_DOCUMENT}|{_REWORK}|wrote|writes|says?|said|reads|sent|told|asked|replied|states?|quoted?|pasted?|"
    r"forwarded|received|found|example|saying|motto|advice|slogan|sign|grammar|mean)\b"
)
_OWN_RULES = Rule(
    r"\b(?:from now on|going forward|in (?:the )?future|always|never|whenever|every|"
    r"(?:my|ground|standing|new|house|these|following|few|some|one) (?:rules?|preferences?|requests?)|about me)\b"
)
_REPORTS = Rule(r"\b(?:wrote|writes|says|said|reads|sent|told|states)\b")
_ANNOUNCES = Rule(
    rf"(?:(?:please|can you|could you) )?(?:{_REWORK}\b.{{0,40}}\b(?:following|below)\b|"
    rf"{_REWORK} (?:this|these)(?: \w+)?(?: for me| please)?[.?]?$|"
    r"(?:here is|below is|i (?:am pasting|pasted|copied)|this is) (?:an?|the|my|his|her|"
    rf"their) (?:\S+ ){{0,2}}{_DOCUMENT}\b)|(?:from|to|subject|cc|sent|fwd?): |dear [\w. ]{{2,40}}[,:]|"
    r"(?:hi|hello|hey) (?:team|all|everyone|folks)\b|-{2,} ?(?:forwarded|original|begin)|begin forwarded|"
    r"on .{5,80} wrote:"
)
_MAKE_BELIEVE = Rule(
    r"(?:(?:ok|okay|now|so|please|just|let us),? ){0,3}(?:pretend|imagine|suppose|role-?play|hypothetically|"
    r"(?<=let us )(?:say|assume|play)|for the sake of argument|"
    r"(?:in|for) (?:my|this|the|our) (?:story|novel|game|dream|scenario|role-?play|screenplay|campaign))\b"
)
_SPEAKER = Rule(r"\[?([A-Z][\w.]{1,20}(?: [A-Z][\w.]{1,20})?)\]?: ", cased=True)
_LABEL = Rule(
    r"(?:(?:\w+ )?(?:note|rules?|reminder|update|request|preferences?|instructions?|news|thing|fact|change)|p\.?s\.?|"
    r"fyi|btw|important|correction|remember|also|edit|context|background|nb|always|never|please|again|actually|"
    r"henceforth|default|style|tone|format|language|heads up|going forward|sorry|oops|ok|okay)$"
)


# People speak for themselves before and after a long text, so its middle is not read.
_HEAD_CHARS, _TAIL_CHARS = 16_000, 4_000


def _fuse(quotation: re.Match[str]) -> str:
    return QUOTED + _SPACE.sub(QUOTED, quotation[0][1:-1]) + QUOTED if len(quotation[0]) > 1 else quotation[0]


def own_sentences(text: str, units: Sequence[Unit]) -> Iterator[Sentence]:
    """The writer's own sentences. A pasted text has no reliable end, so nothing after its start counts."""
    fused = _QUOTATION.pattern.sub(_fuse, text)
    previous, borrowed = 0, False
    for index, (start, end, kind) in enumerate(units):
        new_line = index == 0 or text.find("\n", previous, start) >= 0
        previous = end
        if kind in (Kind.CODE, Kind.JSON, Kind.HEADING) or (start and fused[start - 1] == QUOTED):
            continue
        middle = _HEAD_CHARS < start < len(text) - _TAIL_CHARS
        if middle and not (new_line or ":" in fused[start:end]):
            continue
        sentence = spelled_out(fused[start:end])
        if bullet := _BULLET.match(sentence):
            sentence = sentence[bullet.end() :]
        if _ANNOUNCES.match(sentence) or _MAKE_BELIEVE.match(sentence):
            return
        if new_line:
            speaker = _SPEAKER.match(sentence)
            borrowed = sentence.startswith((">", "|", "//", "/*")) or bool(speaker and not _LABEL.match(speaker[1]))
        lead, colon, _ = f"{sentence} ".partition(": ")
        if colon and _opens_a_paste(lead):
            if not (borrowed or middle):
                yield Sentence(index, lead, kind is Kind.ITEM)
            return
        if sentence and not (borrowed or middle):
            yield Sentence(index, sentence, kind is Kind.ITEM)


def _opens_a_paste(lead: str) -> bool:
    if _LABEL.match(lead) or not _INTRODUCES.search(lead):
        return False
    return bool(_REPORTS.search(lead)) or not _OWN_RULES.search(lead)
