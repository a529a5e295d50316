"""What `Memory` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

_SHOWN_DROPPED = 10
_COLUMNS = ("surprise", "relevance", "decay", "habituation")


class Level(StrEnum):
    """How much of a text is shown."""

    FULL = "FULL"
    """The text, verbatim."""
    CHUNKS = "CHUNKS"
    """The units that bear on the question."""
    SUMMARY = "SUMMARY"
    """Its one most telling sentence or line."""
    DROPPED = "DROPPED"
    """Nothing."""

    def at_least(self, other: Level) -> Level:
        """The more detailed of the two."""
        return min(self, other, key=_DETAIL.__getitem__)


_DETAIL = {level: i for i, level in enumerate(Level)}


class Mode(StrEnum):
    """What kind of context a request needs."""

    ANALYTICAL = "ANALYTICAL"
    """Debugging and explaining."""
    CREATIVE = "CREATIVE"
    """Designing and brainstorming."""
    CONVERSATIONAL = "CONVERSATIONAL"
    """Everything else, with small talk and questions about the past."""


@dataclass(frozen=True, kw_only=True)
class Record:
    """One stored message, document or note.

    `at` is None when the time is unknown. `message` is the original, with its blocks and tool calls, and None for
    what isn't a message. `session` is None for documents and notes. `hidden` says that all or part of it is kept from
    recall.
    """

    id: str
    text: str
    role: str
    name: str | None = None
    session: str | None = None
    at: datetime | None = None
    source: str | None = None
    title: str | None = None
    type: str | None = None
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    message: dict[str, Any] | None = field(default=None, repr=False, hash=False)
    scope: str | None = None
    expires: datetime | None = None
    hidden: bool = False


@dataclass(frozen=True, kw_only=True)
class Page:
    """Some of a memory's records. Give `next` as `after=` for those that follow. It is None on the last page."""

    records: tuple[Record, ...]
    next: str | None


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A record that bears on a query. `score` is from 0 to 1, relative to the best hit."""

    record: Record
    score: float


@dataclass(frozen=True, kw_only=True)
class Citation:
    """Where in a document a text is. `source` has no folder of this machine. It prints as one line."""

    source: str
    section: tuple[str, ...] = ()
    """The title, and the headings under it."""
    location: str = ""
    """Such as "page 3" or "lines 12-20", where that is known."""

    def __str__(self) -> str:
        name = " > ".join(self.section) or self.source
        where = ", ".join(filter(None, [self.source * (self.source != name), self.location]))
        return f"{name} ({where})" if where else name


@dataclass(frozen=True, kw_only=True)
class Item:
    """A record as a context shows it: `text` is the part of it that is in the prompt.

    Each section of a document is an item of its own, with a `citation`.
    """

    record: Record
    level: Level
    text: str
    score: float
    citation: Citation | None = None


@dataclass(frozen=True, kw_only=True)
class Context:
    """Recalled text, ready for a prompt. `items` are best first. It is empty when nothing bears on the question."""

    text: str
    tokens: int
    items: tuple[Item, ...]
    mode: Mode
    _explain: Callable[[], Explanation] = field(repr=False, compare=False)

    def explain(self) -> Explanation:
        """Each candidate's signals, level and cost, and why it was shortened or dropped. It prints as a table."""
        return self._explain()

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """OpenAI-style messages that fit the budget. `tokens` counts the tool schemas too.

    `origins` gives, for each message, the index of the caller's message that it came from, or None if biomem added it.
    `tools` are the schemas to send: all of the caller's, unless `BIOMEM_TOOL_LIMIT` is set.
    """

    messages: list[dict[str, Any]]
    tokens: int
    context: Context
    origins: tuple[int | None, ...]
    tools: tuple[Mapping[str, Any], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Fact:
    """A value over a span of time. `since` and `until` are None where unknown or open. `records` are ids."""

    subject: str
    predicate: str
    object: str
    since: datetime | None
    until: datetime | None
    current: bool
    veracity: float
    confidence: float
    records: tuple[str, ...]
    superseded_by: str | None


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """The user's own sentence. An "instruction" is in every prompt, and a "preference" in those that it bears on."""

    text: str
    kind: str
    record: Record


@dataclass(frozen=True, kw_only=True)
class ProfileEntry:
    """One lasting thing about a user, in their own sentence. In a group, `record.name` says whose it is.

    `kind` is "rule", "need", "identity", "taste", "habit" or "circumstance". A pinned entry is in every prompt.
    """

    id: str
    text: str
    kind: str
    pinned: bool
    record: Record


@dataclass(frozen=True, kw_only=True)
class Synced:
    """What `add_documents` did, in parts. `textless` names the sources that were all `blank`, as a scan is."""

    added: int
    updated: int
    unchanged: int
    removed: int
    blank: int
    textless: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Version:
    """A text that a record had until `replaced_at`."""

    text: str
    replaced_at: datetime


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A record or background entry that was considered.

    `text` is what is shown, or the opening of a dropped one. That is empty once it is forgotten or the store is closed.
    """

    id: str
    text: str
    score: float
    level: Level = Level.DROPPED
    tokens: int = 0
    reason: str = ""
    """Why it was shortened or dropped, or is in despite its score."""
    group: str | None = None
    """The topic of the items that it resembles."""
    signals: dict[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """`candidates` has those that are shown first. `focus` has ids."""

    query: str
    mode: Mode
    confidence: float
    follows_up: bool
    search: str
    """How vectors were searched: "exact scan", "chroma", "sign-bit scan", "words alone", "by time" or "none"."""
    gate: float | None
    """How far the best candidate cleared the bar for bearing on the question. Below 0, nothing is recalled."""
    budget: int
    tokens: int
    focus: tuple[str, ...]
    candidates: tuple[Candidate, ...]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return asdict(self)

    def __str__(self) -> str:
        dropped = [candidate for candidate in self.candidates if candidate.level == Level.DROPPED]
        listed = self.candidates[: len(self.candidates) - len(dropped) + _SHOWN_DROPPED]
        gate = "" if self.gate is None else f", gate {self.gate:+.2f}"
        lines = [
            f"mode {self.mode} ({self.confidence:.2f}), search: {self.search}{gate}, "
            f"{self.tokens} of {self.budget} tokens, * is the focus",
            f"  {'level':<7} score tokens {' '.join(name[:5] for name in _COLUMNS)}  {'text':<48}  why",
        ]
        for c in listed:
            signals = " ".join(f"{c.signals[name]:5.2f}" if name in c.signals else "    -" for name in _COLUMNS)
            text = "".join(filter(str.isprintable, " ".join((c.text or f"id {c.id}")[:200].split())))
            text = text if len(text) <= 48 else f"{text[:47]}…"
            mark = "*" if c.id in self.focus else " "
            lines.append(f"{mark} {c.level:<7} {c.score:5.2f} {c.tokens:6} {signals}  {text:<48}  {c.reason}".rstrip())
        if len(dropped) > _SHOWN_DROPPED:
            lines.append(f"  and {len(dropped) - _SHOWN_DROPPED} more dropped, in .candidates")
        return "\n".join(lines)
