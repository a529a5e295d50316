"""What an import did."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

PRESENT = "already stored"
FORGOTTEN = "forgotten earlier"
EMPTY = "empty"
_EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """`what` is "message", "record", "file" or "folder". `examples` names the first few files or folders."""

    what: str
    reason: str
    count: int
    examples: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ImportReport:
    """`added`, `updated` and `removed` count records. `errors` has a line for each broken file or conversation.

    `instructions` counts the new messages with an instruction that can be recalled, but was not put in force.
    """

    formats: tuple[str, ...]
    added: int
    updated: int
    removed: int
    sessions: int
    instructions: int
    skipped: tuple[Skipped, ...]
    errors: tuple[str, ...]


@dataclass
class Tally:
    """A report in the making."""

    formats: dict[str, None] = field(default_factory=dict)
    added: int = 0
    updated: int = 0
    removed: int = 0
    sessions: set[tuple[str, str]] = field(default_factory=set)
    instructions: int = 0
    errors: list[str] = field(default_factory=list)
    _skipped: Counter[tuple[str, str]] = field(default_factory=Counter)
    _examples: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def skip(self, what: str, reason: str, *, count: int = 1, name: str | None = None) -> None:
        self._skipped[what, reason] += count
        if name and len(examples := self._examples.setdefault((what, reason), [])) < _EXAMPLES:
            examples.append(name)

    def report(self) -> ImportReport:
        return ImportReport(
            formats=tuple(self.formats),
            added=self.added,
            updated=self.updated,
            removed=self.removed,
            sessions=len(self.sessions),
            instructions=self.instructions,
            skipped=tuple(
                Skipped(what=what, reason=reason, count=count, examples=tuple(self._examples.get((what, reason), ())))
                for (what, reason), count in self._skipped.most_common()
                if count
            ),
            errors=tuple(self.errors),
        )
