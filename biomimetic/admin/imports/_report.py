"""What an importer hands over, and what an import did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from biomem._errors import InputError, LimitError
from biomem.prompt._messages import Message
from biomem.write._drafts import Draft

PRESENT = "already stored"
FORGOTTEN = "forgotten earlier"
EMPTY = "empty"
_EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """`what` is "message", "record", "page", "file" or "folder". `examples` names a few of the last three."""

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
    scopes: tuple[str, ...] = ()
    """Those that conversations were added to."""


@dataclass
class Tally:
    """A report in the making."""

    formats: dict[str, None] = field(default_factory=dict)
    added: int = 0
    updated: int = 0
    removed: int = 0
    sessions: set[tuple[str, str]] = field(default_factory=set)
    scopes: set[str] = field(default_factory=set)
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
            scopes=tuple(sorted(self.scopes - {""})),
        )


class User(NamedTuple):
    """A user's name, and the column of the log that gave it."""

    column: str
    name: str


@dataclass(kw_only=True)
class Chat:
    """`messages` are OpenAI-style, each with where in the file it is. Their `at` is still as the file wrote it.

    A chat with no `session` is named after its file. `left` has the ids of the messages on other branches.
    """

    format: str
    session: str | None = None
    title: str | None = None
    messages: list[tuple[str, Message]] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """A reason for each message that is not among `messages`."""
    hooked: bool = False
    """The hook may have stored its messages already, under other ids."""
    scope: str | None = None
    """That of the repository that it took place in."""
    user: User | None = None
    fault: InputError | LimitError | None = None
    """Why it couldn't be read. The file's other conversations are still imported."""


@dataclass(frozen=True)
class DraftedChat:
    """A chat of the file `name`, and the drafts of its messages by their places. Storing gives them ids."""

    name: str
    chat: Chat
    placed: dict[int, Draft]

    @property
    def drafts(self) -> Iterable[Draft]:
        return self.placed.values()
