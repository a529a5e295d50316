"""Why a context is as it is, as data and as a table."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from biomem.attention._modes import Mode
from biomem.prompt._levels import Level

_SHOWN_DROPPED = 10
_COLUMNS = ("surprise", "relevance", "decay", "habituation")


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
