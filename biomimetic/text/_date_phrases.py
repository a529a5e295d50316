"""The date phrases of English, Chinese and Japanese: a pattern for each, and the span that it means.

Patterns run on lower-cased text. Every repetition is bounded, so a match takes constant time.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from biomem.text._calendar import Calendar, Span, part

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen".split()  # noqa: SIM905
_AMOUNTS = {word: (n, n) for n, word in enumerate(_NUMBERS, 1)} | {
    **{"a": (1, 1), "an": (1, 1), "eighteen": (18, 18), "twenty": (20, 20), "thirty": (30, 30)},
    **{"couple": (2, 3), "few": (2, 5), "several": (3, 7)},
}
_WHICH = {"past": "last", "previous": "last", "coming": "next", "upcoming": "next"}
_OFFSETS = {"last": -1, "this": 0, "next": 1}
_PARTS = {"beginning": "early", "start": "early", "middle": "mid", "end": "late"}
_CJK_WORDS = {
    word: (unit, offset)
    for unit, offset, words in (
        ("day", -2, "前天 一昨日 おととい"),
        ("day", -1, "昨天 昨日 昨晚 昨夜"),
        ("day", 0, "今天 今日 今晚 今夜 今朝"),
        ("day", 1, "明天 明日 明晚"),
        ("day", 2, "后天 後天 明後日"),
        ("week", -2, "上上周 上上週 先々週"),
        ("week", -1, "上周 上週 上星期 上个星期 上個星期 先週"),
        ("week", 0, "这周 這週 本周 本週 这星期 这个星期 今週"),
        ("week", 1, "下周 下週 下星期 下个星期 下個星期 来週"),
        ("weekend", -1, "上周末 上週末 上个周末 先週末"),
        ("weekend", 0, "这周末 本周末 这个周末 今週末"),
        ("weekend", 1, "下周末 下週末 下个周末 来週末"),
        ("month", -1, "上个月 上個月 上月 先月"),
        ("month", 0, "这个月 這個月 本月 今月"),
        ("month", 1, "下个月 下個月 下月 来月"),
        ("year", -2, "前年 一昨年"),
        ("year", -1, "去年 昨年"),
        ("year", 0, "今年"),
        ("year", 1, "明年 来年"),
    )
    for word in words.split()
}
_CJK_UNITS = {"天": "day", "日": "day", "周": "week", "週": "week", "期": "week", "月": "month", "年": "year"}
_CJK_DIGITS = "一二三四五六七八九"

MONTH = "|".join([*_MONTHS, "sept", *(name[:3] for name in _MONTHS)])
_M = rf"(?P<month>{MONTH})\b"
_D = r"(?P<day>\d\d?)(?P<ordinal>st|nd|rd|th)?"
_TO_DAY = r"(?:(?: ?[-–] ?| to | and | through | until )(?:the )?(?P<last>\d\d?)(?:st|nd|rd|th)?)?"
_ENDS = r"(?![\w%]|[.,:/]\d)"
_YEAR = rf"(?P<year>(?:1[5-9]|2[01])\d\d){_ENDS}"
_DIGITS_END = r"(?![\w%/]|[.,:]\d|-[a-z]|-\d{1,9}\b(?![./]\d))"
_OF_YEAR = rf"(?:\.?,? (?:of )?(?:{_YEAR}|(?P<shift>last|this|next) year\b))?"
_W = r"(?:this )?(?P<which>last|past|previous|this|next|coming|upcoming)"
_COUNT = rf"(?:a )?(?P<count>\d{{1,3}}|{'|'.join(_AMOUNTS)})(?: of)?"
_UNIT = r"(?P<unit>minute|hour|day|night|weekend|week|fortnight|month|quarter|year|decade)s?\b"
_PART = (
    r"(?:(?:the )?(?P<part>early|earlier|mid|late|later|(?:beginning|start|middle|end)(?= of)"
    r"|(?:first|second|third|fourth|last|final) (?:weekend|week|half|day)(?= of| in))(?: of| in)?[ -])?"
)
_N = r"[0-9０-９]{1,2}|[二三]?十[一二三四五六七八九]?|[一二三四五六七八九两]"

# Every phrase holds one of these, so text without them is passed over quickly.
ANCHOR_WORDS = frozenset(
    [*MONTH.split("|"), *_WEEKDAYS, *_SEASONS, "yesterday", "today", "tonight", "tomorrow", "ago"]
    + [unit + s for unit in re.findall(r"[a-z]{3,}", _UNIT)[1:] for s in ("", "s")]
    + ["morning", "afternoon", "evening"]
)
CJK_ANCHORS = "天日周週期月年晚夜朝と"

_LEAD = re.compile(r"\b(in|during|since|until|till|throughout|through|before|after|from|by|of|for|on|over) (the )?$")
_STRONG = ("in", "during", "since", "until", "till", "throughout")
# What may follow a date, but neither the verb "may" nor a quantity.
_CLOSER = re.compile(
    r"\s*(?:$|[^\w\s])|\s(?:and|but|or|so|when|with|at|in|on|to|for|because|i|we|he|she|they|you|it|my|our|was|is|did)\b"
)
_MEASURE = re.compile(
    r" ?(?:[$€£%]|(?:dollar|euro|pound|usd|eur|word|token|character|char|byte|bit|[kmg]b|px|pixel|line|row|step|piece"
    r"|time|item|mile|km|meter|metre|feet|ms|second|minute|hour|day|week|year|people|user|calorie|iteration)s?\b)"
)
_QUANTITY = re.compile(r"\b(?:port|price|cost|version|budget|size|value|number|limit|range|pay|paid)s?\b[^.!?]*$")
_NUMBERED = re.compile(r"\b(?:version|ver|v|build|section|chapter|clause|no|number)[.:]? $")
_VERSIONED = re.compile(r"\b(?:versions?|(?:up|down)grad\w+|ratios?|scores?)\b(?!.* on $)")
_DAY_NAMED = re.compile(rf"\b(?:{'|'.join(_WEEKDAYS)}|date|dated|deadline|due|born)(?:[,:]| is| was)? $")
_GOES_ON = re.compile(r"[?!,]")
# How far from now a year of two digits may lie ahead, or either way if it could be a version's last part.
_SHORT_YEAR_REACH = 10


@dataclass(frozen=True)
class Phrase:
    """One match. `sure` says that a date is expected here, so words with other meanings need no further cue."""

    match: re.Match[str]
    original: str
    calendar: Calendar
    sure: bool

    def __getitem__(self, name: str) -> str:
        return (self.match[name] or "") if name in self.match.re.groupindex else ""

    @property
    def before(self) -> str:
        return self.match.string[max(0, self.match.start() - 32) : self.match.start()]

    @property
    def lead(self) -> str:
        """The preposition in front, if any."""
        found = _LEAD.search(self.before)
        return found[1] if found else ""

    @property
    def which(self) -> str | None:
        return _WHICH.get(self["which"], self["which"]) or None

    def followed_by(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self.match.string[self.match.end() : self.match.end() + 16]))

    def is_verb(self) -> bool:
        """Whether this "may" or "march" is more likely the verb."""
        if self.sure or self["month"] not in ("may", "march") or self["year"] or self["shift"]:
            return False
        written = self.original[self.match.start("month") : self.match.end("month")]
        return not written.istitle() and not self.followed_by(_CLOSER)

    def in_year(self, make: Callable[[int], Span]) -> Span:
        """The span in the year that is written, or else in the one that is meant; then the part that is named."""
        whole = make if not self["part"] else lambda year: self.narrowed(make(year))
        if self["year"]:
            return whole(int(self["year"]))
        if self["shift"]:
            return replace(whole(self.calendar.now.year + _OFFSETS[self["shift"]]), relative=True)
        return self.narrowed(self.calendar.yearly(make, self.which)) if self.which else self.calendar.yearly(whole)

    def narrowed(self, span: Span) -> Span:
        name = self["part"]
        return span if name in ("", "earlier", "later") else part(span, _PARTS.get(name, name))


def _month_number(name: str) -> int:
    return [month[:3] for month in _MONTHS].index(name[:3]) + 1


def _amount(word: str) -> tuple[int, int]:
    return _AMOUNTS.get(word) or (int(word), int(word))


def _iso(p: Phrase) -> Span | None:
    if p["day"]:
        return p.calendar.day(int(p["year"]), int(p["month"]), int(p["day"]))
    return p.calendar.months(int(p["year"]), int(p["month"])) if p.sure or p.lead in _STRONG else None


def _digits(p: Phrase) -> Span | None:
    if not _looks_dated(p):
        return None
    day, month = (int(p["b"]), int(p["a"])) if p.calendar.month_first else (int(p["a"]), int(p["b"]))
    if len(p["year"]) != 2:
        return p.in_year(lambda year: p.calendar.day(year, month, day))
    latest = p.calendar.now.year + _SHORT_YEAR_REACH
    return p.calendar.day(latest - (latest - int(p["year"])) % 100, month, day)


def _looks_dated(p: Phrase) -> bool:
    """The less of a date is written, the more must speak for it against a version, a price, a time or a fraction."""
    if _NUMBERED.search(p.before):
        return False
    if len(p["year"]) == 4:
        return True
    if p.followed_by(_MEASURE) or _VERSIONED.search(p.before):
        return False
    led = p.lead in ("on", "since", "until", "till") or bool(_DAY_NAMED.search(p.before))
    if p["year"]:
        near = (int(p["year"]) - p.calendar.now.year + _SHORT_YEAR_REACH) % 100 <= 2 * _SHORT_YEAR_REACH
        return p["s"] == "/" or (near and (p.sure or led or bool(p.lead) or len(p.match[0]) == len("17.03.25")))
    if p["s"] == "/":
        return led and p.followed_by(_CLOSER) and p.match[0] != "24/7"
    if p.sure or p.followed_by(_GOES_ON):  # Then its last dot is no full stop.
        return True
    return led and (p.lead in ("on", "") or len(p["b"]) == 1)  # "Until 10.12." may be a time.


def _day(p: Phrase) -> Span | None:
    month_first = p.match.start("month") < p.match.start("day")
    if p.is_verb() and not (p.lead == "on" or (month_first and p["ordinal"])):
        return None
    if month_first and not (p["year"] or p["ordinal"]) and p.followed_by(_MEASURE):
        return None
    last = max(int(p["last"] or 0), int(p["day"]))
    return p.in_year(lambda year: p.calendar.day(year, _month_number(p["month"]), int(p["day"]), last))


def _month(p: Phrase) -> Span | None:
    name = p["month"]
    if not (p.sure or p["year"] or p["shift"]):
        also_a_word = name in ("march", "april", "may", "june", "august") or name not in _MONTHS
        if also_a_word and not (p["which"] or p["part"] or p.lead in _STRONG or _weakly_led(p)):
            return None
        if p.is_verb() and not (name == "march" and p.lead in _STRONG and not p.before.endswith("the ")):
            return None
        if p.match.string.startswith(("'s", "’s"), p.match.end()) and also_a_word:
            return None
    return p.in_year(lambda year: p.calendar.months(year, _month_number(name)))


def _weakly_led(p: Phrase) -> bool:
    """A month is meant in "before May", but "a letter from April" may be from a person."""
    return p["month"] in _MONTHS and p.lead in ("before", "after", "through") and not p.before.endswith("the ")


def _season(p: Phrase) -> Span | None:
    if not (p.sure or p["year"] or p["shift"]):
        following = p.original[p.match.end() : p.match.end() + 3]
        if not (p["which"] or p["part"] or p.lead in (*_STRONG, "over")) or re.match(r" [A-Z][a-z]| of", following):
            return None  # a name such as Spring Boot, or "the fall of Rome"
    return p.in_year(lambda year: p.calendar.months(year, _SEASONS[p["season"]], 3))


def _quarter(p: Phrase) -> Span:
    return p.calendar.months(int(p["year"]), 3 * int(p["quarter"]) - 2, 3)


def _year(p: Phrase) -> Span | None:
    if not p.sure:
        led = p["part"] or p.lead in _STRONG or (p.lead in ("before", "after", "from") and p.followed_by(_CLOSER))
        if not (led or p.before.endswith("the year ")) or is_quantity(p.match.string, *p.match.span()):
            return None
    return p.narrowed(p.calendar.months(int(p["year"]), 1, 12))


def is_quantity(text: str, start: int, end: int) -> bool:
    """Whether the number at `start:end` of lower-cased text counts something, as in "in 2000 words"."""
    before = text[max(0, start - 32) : start]
    counted = _QUANTITY.search(before) and not before.endswith(("in ", "during ", "since "))
    return text[start].isdigit() and text[end - 4 : end].isdigit() and bool(counted or _MEASURE.match(text, end))


def _named_day(p: Phrase) -> Span:
    offset = {"yesterday": -1, "tomorrow": 1}.get(p["name"], 0)
    return p.calendar.unit("day", offset * (2 if p["beyond"] else 1))


def _last_night(p: Phrase) -> Span | None:
    today = p.calendar.today
    return None if _is_ordinal(p) else Span(today - timedelta(hours=6), today + timedelta(hours=6), relative=True)


def _is_ordinal(p: Phrase) -> bool:
    """Phrases like "our last night" and "the next Friday" count from some other time than now."""
    return p["which"] != "this" and bool(re.search(r"\b(?:the|my|our|your|his|their) $", p.before))


def _rolling(p: Phrase) -> Span | None:
    if not p["count"] and not (p.sure or p.lead or p["which"] in ("past", "coming")):
        return None  # "the next day", in a story
    count = _amount(p["count"] or ("few" if p.match[0].endswith("s") else "one"))[1]
    return p.calendar.rolling(p["unit"], count if p.which == "next" else -count)


def _unit(p: Phrase) -> Span | None:
    if _is_ordinal(p) and not p.match.string.startswith(("'s", "’s"), p.match.end()):
        return None
    if p["unit"] == "weekend":
        return p.calendar.weekend(p.which)
    if p["which"] == "past":
        return p.calendar.rolling(p["unit"], -1)
    return p.narrowed(p.calendar.unit(p["unit"], _OFFSETS[p.which or "this"]))


def _weekday(p: Phrase) -> Span | None:
    day = _WEEKDAYS.index(p["weekday"])
    if p["shift"]:
        start = p.calendar.unit("week", _OFFSETS[p["shift"]]).start + timedelta(days=day)
        return Span(start, start + timedelta(days=1), relative=True)
    if p["which"]:
        return None if _is_ordinal(p) else p.calendar.weekday(day, p.which)
    named = p.sure or (p.lead in ("on", "since", "until", "till", "by") and not p.before.endswith("the "))
    return p.calendar.weekday(day, None) if named else None


def _ago(p: Phrase) -> Span:
    low, high = _amount(p["count"])
    return p.calendar.around(p["unit"], -high, -low)


def _ahead(p: Phrase) -> Span | None:
    # "I read it in two days" is a duration, and so nearly always is "in ten minutes".
    if not p.sure and p["from"] == "" and (p.calendar.tense < 0 or p["unit"] in ("minute", "hour", "night")):
        return None
    return p.calendar.around(p["unit"], *_amount(p["count"]))


def _cjk_number(text: str) -> int:
    if text.isdigit():
        return int(text)
    tens, ten, ones = text.replace("两", "二").rpartition("十")
    return (10 * (_CJK_DIGITS.index(tens) + 1) if ten else 0) + (_CJK_DIGITS.index(ones) + 1 if ones else 0)


def _cjk_date(p: Phrase) -> Span:
    def make(year: int) -> Span:
        if not p["month"]:
            return p.calendar.months(year, 1, 12)
        month = _cjk_number(p["month"])
        return p.calendar.day(year, month, _cjk_number(p["day"])) if p["day"] else p.calendar.months(year, month)

    if p["word"]:
        return replace(make(p.calendar.now.year + _CJK_WORDS[p["word"]][1]), relative=True)
    return p.in_year(make)


def _cjk_word(p: Phrase) -> Span:
    unit, offset = _CJK_WORDS[p["word"]]
    span = p.calendar.unit(unit, offset)
    if unit == "week" and p["weekday"]:
        name = p["weekday"]
        day = "月火水木金土日".index(name[-2]) if "曜" in name else min("一二三四五六日天".index(name), 6)
        return Span(span.start + timedelta(days=day), span.start + timedelta(days=day + 1), relative=True)
    return span


def _cjk_ago(p: Phrase) -> Span:
    count = _cjk_number(p["count"]) * (-1 if p["side"] == "前" else 1)
    return p.calendar.around(_CJK_UNITS[p["unit"]], count, count)


Rule = tuple[re.Pattern[str], Callable[[Phrase], Span | None]]


def _compiled(*rules: tuple[str, Callable[[Phrase], Span | None]]) -> list[Rule]:
    return [(re.compile(pattern.replace(" ", r"\s"), re.ASCII), meaning) for pattern, meaning in rules]


_CJK_MONTH = rf"(?P<month>{_N}) ?月(?: ?(?P<day>{_N}) ?[日号號])?"
_CJK_WORD = "|".join(sorted(_CJK_WORDS, key=len, reverse=True))
_A_WEEKDAY = rf"(?:(?:{'|'.join(_WEEKDAYS)}),? )?"

# The first rule that gives a span wins, so longer forms come first.
RULES = _compiled(
    (r"(?P<year>\d{4})(?P<s>[-/])(?P<month>\d\d?)(?P=s)(?P<day>\d\d?)(?:t[\d:.]{2,15}z?)?(?![\w/]|[-.]\d)", _iso),
    (r"(?P<year>\d{4})-(?P<month>\d\d)(?![\w/]|[-.]\d)", _iso),
    (rf"(?P<a>\d\d?)(?P<s>[-/.])(?P<b>\d\d?)(?P=s)(?P<year>(?:1[5-9]|2[01])?\d\d){_DIGITS_END}", _digits),
    (rf"(?P<a>\d\d?)(?P<s>/)(?P<b>\d\d?){_DIGITS_END}", _digits),
    (r"(?P<a>\d\d?)\.(?P<b>\d\d?)\.(?![\w.*])", _digits),
    (rf"{_A_WEEKDAY}(?:the )?{_D}{_TO_DAY} (?:of )?{_M}{_OF_YEAR}", _day),
    (rf"{_A_WEEKDAY}{_M}\.? (?:the )?{_D}{_TO_DAY}{_ENDS}(?! (?:{MONTH})\b){_OF_YEAR}", _day),
    (rf"{_A_WEEKDAY}{_M}\.? (?:the )?{_D}{_ENDS}{_OF_YEAR}", _day),
    (rf"{_PART}(?:{_W} )?{_M}{_OF_YEAR}", _month),
    (rf"{_PART}(?:the )?(?:{_W} )?(?P<season>{'|'.join(_SEASONS)})\b{_OF_YEAR}", _season),
    (rf"q(?P<quarter>[1-4]) (?:of )?{_YEAR}", _quarter),
    (rf"{_PART}{_YEAR}", _year),
    (r"(?P<beyond>(?:the )?day (?:before|after) )?(?P<name>yesterday|tomorrow)\b", _named_day),
    (r"(?:today|tonight|this (?:morning|afternoon|evening))\b(?!\()", _named_day),
    (r"last night\b(?! of\b)", _last_night),
    (rf"(?:the )?(?P<which>last|past|previous|next|coming) {_COUNT} {_UNIT}(?! of\b)", _rolling),
    (rf"the (?P<which>last|past|next|coming) (?!weekend|night|minute){_UNIT}(?! of\b)", _rolling),
    (rf"{_PART}{_W} (?P<unit>weekend|week|month|quarter|year)\b(?! of\b)", _unit),
    (r"(?:over|during|at) the (?P<unit>weekend)\b(?! of\b)", _unit),
    (rf"(?:{_W} )?(?P<weekday>{'|'.join(_WEEKDAYS)})\b(?: (?:of )?(?P<shift>last|this|next) week\b)?", _weekday),
    (rf"{_COUNT} {_UNIT} (?:ago|back)\b", _ago),
    (rf"(?:in )?{_COUNT} {_UNIT} (?P<from>from (?:now|today))\b", _ahead),
    (rf"in (?:about )?{_COUNT} {_UNIT}", _ahead),
)
CJK_RULES = _compiled(
    (rf"(?P<year>[12１２][0-9０-９]{{3}}) ?年(?: ?{_CJK_MONTH})?", _cjk_date),
    (rf"(?P<word>去年|昨年|今年|明年|来年|前年)[的の]?{_CJK_MONTH}", _cjk_date),
    (rf"(?P<count>{_N}) ?[个個ヶかカ]?星?(?P<unit>[天日周週期月年])間?[以之]?(?P<side>[前后後])", _cjk_ago),
    (_CJK_MONTH, _cjk_date),
    (rf"(?P<word>{_CJK_WORD})(?P<weekday>の?[月火水木金土日]曜|[一二三四五六日天](?![起直些共样定]))?", _cjk_word),
)
