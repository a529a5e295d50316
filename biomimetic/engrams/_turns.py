"""Learn engrams from a conversation's newest turns: which tools served each request, in which order, and how well."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from biomem._errors import InputError
from biomem.engrams import _rows
from biomem.engrams._rows import FORGOTTEN, MATCHED_CHARS, STEP, Example
from biomem.knowledge._masking import covered_text
from biomem.prompt._messages import Message, block_type, content_text, is_blank, message_calls
from biomem.store._index import MemoryIndex, held, record_of
from biomem.store._schema import State
from biomem.store._view import View
from biomem.text._credentials import marked
from biomem.text._hashes import hashed
from biomem.write._commit import Change, commit

# The turn before the newest may have ended since the last model call.
_NEWEST_TURNS = 2
_MOST_STEPS = 50
_BRIEF_WORDS, _DETAILED_WORDS = 60, 200
_SHAPES = (
    ("code", re.compile(r"^[ \t]{0,8}(?:```|~~~)", re.MULTILINE), 1),
    ("table", re.compile(r"^[ \t]{0,8}\|.*\|[ \t\r]*$", re.MULTILINE), 3),
    ("steps", re.compile(r"^[ \t]{0,8}\d{1,3}[.)] ", re.MULTILINE), 2),
    ("list", re.compile(r"^[ \t]{0,8}[-*+•] ", re.MULTILINE), 2),
)


class Use(NamedTuple):
    """A call that was answered. `result` is the id of the answer's record."""

    tool: str
    worked: bool
    result: str


@dataclass
class Turn:
    """A request and all that followed it. An id is None where a message isn't stored."""

    messages: Sequence[Message]
    ids: Sequence[str | None]
    followed: bool = False
    uses: list[Use] = field(init=False)

    def __post_init__(self) -> None:
        self.uses = []
        called: dict[str | None, str] = {}
        for message, record_id in zip(self.messages, self.ids, strict=True):
            called |= {call.id: call.name for call in message_calls(message)}
            for call_id, worked in _results(message):
                if record_id and call_id in called:
                    self.uses.append(Use(called.pop(call_id), worked, record_id))

    @property
    def last(self) -> str:
        return next((record_id for record_id in reversed(self.ids) if record_id), "")

    @property
    def reply(self) -> str | None:
        """The words that ended the turn, if any did."""
        said = [m for m in self.messages if m["role"] not in ("system", "developer") and not is_blank(m)][-1]
        return content_text(said["content"]) if said["role"] == "assistant" and not message_calls(said) else None

    @property
    def rating_id(self) -> str:
        """That of its reply engram. A regenerated reply is rated afresh."""
        return hashed("reply", self.last)


def _results(message: Message) -> list[tuple[str | None, bool]]:
    """The calls that a message answers, and whether each worked."""
    metadata, content = message.get("metadata") or {}, message.get("content")
    worked = "error" not in (message.get("status"), isinstance(metadata, dict) and metadata.get("status"))
    if message["role"] in ("tool", "function"):
        return [(message.get("tool_call_id"), worked and not message.get("is_error"))]
    if message["role"] != "user" or isinstance(content, str):
        return []
    blocks = [block for block in content or () if block_type(block) == "tool_result"]
    return [(block["tool_use_id"], worked and not block.get("is_error")) for block in blocks]


def is_request(message: Message) -> bool:
    """Anthropic's tool results come with the user's role too."""
    return message["role"] == "user" and not is_blank(message) and not _results(message)


def requests_in(messages: Sequence[Message]) -> Iterator[int]:
    """Their indexes, the newest first."""
    return (i for i in range(len(messages) - 1, -1, -1) if is_request(messages[i]))


def style_of(reply: str | None) -> str:
    """A reply's length and shape, such as "brief list". It holds none of the reply's words."""
    if reply is None:
        return "tool result"
    words = len(reply.split())
    length = "brief" if words <= _BRIEF_WORDS else "medium" if words <= _DETAILED_WORDS else "detailed"
    plain = "question" if length == "brief" and reply.rstrip().endswith(("?", "？")) else "prose"
    return f"{length} {next((name for name, mark, least in _SHAPES if len(mark.findall(reply)) >= least), plain)}"


def learn(view: View, messages: Sequence[Message], ids: Sequence[str | None], session: str) -> None:
    """Bring the engrams of the newest turns up to date. Turns without tools cost no query."""
    if not view.engine.settings.engrams_enabled:
        return
    turns, end = [], len(messages)
    for start in islice(requests_in(messages), _NEWEST_TURNS):
        if ids[start] and any(map(_results, messages[start:end])):
            turns.append(Turn(messages[start:end], ids[start:end], followed=end < len(messages)))
        end = start

    def plan(index: MemoryIndex) -> Change:
        ratings = _rows.stored(view, index.number, [turn.rating_id for turn in turns])
        verdicts = {rating_id: row.success for rating_id, row in ratings.items() if row.kind != FORGOTTEN}
        wanted = [e for t in reversed(turns) for e in _examples(index, t, session, verdicts.get(t.rating_id))]
        return _change(view, index, wanted)

    if turns:
        commit(view, plan)


def rate(view: View, session: str, success: bool, style: str | None) -> list[str]:
    """Apply the app's verdict to a session's last answered turn. Returns the ids of that turn's engrams."""

    def plan(index: MemoryIndex) -> Change:
        turns = _stored_turns(view, index, session)
        turn = next((t for t in turns if any(message["role"] == "assistant" for message in t.messages)), None)
        if turn is None or not turn.ids[0]:
            raise InputError(
                f"The session {session!r} has no answered request to rate. Store the reply first, and give the "
                "session and the user that it was stored under."
            )
        return _change(view, index, _examples(index, turn, session, success, style or style_of(turn.reply)))

    return [engram_id for engram_id in commit(view, plan).ids if engram_id]


def _stored_turns(view: View, index: MemoryIndex, session: str) -> Iterator[Turn]:
    """The newest first."""
    messages: list[Message] = []
    ids: list[str | None] = []
    for row in reversed(index.timelines.get(session, [])):
        if index.rows.live[row]:
            messages.append(message_at(view, index, row))
            ids.append(index.ids[row])
        elif index.rows.state[row] == State.FORGOTTEN and index.strings[index.rows.role[row]] == "user":
            # What answered a forgotten request must not be taken for the answer to the one before it.
            messages.append({"role": "user", "content": "…"})
            ids.append(None)
        if messages and is_request(messages[-1]):
            yield Turn(messages[::-1], ids[::-1])
            messages, ids = [], []


def message_at(view: View, index: MemoryIndex, row: int) -> Message:
    record = record_of(index.contents([row])[0], view.zone, whole=True)
    return {**(record.message or {"role": record.role, "content": record.text}), "metadata": record.metadata}


def _examples(
    index: MemoryIndex, turn: Turn, session: str, verdict: bool | None, style: str | None = None
) -> list[Example]:
    row = held(index, turn.ids[0] or "")
    if row is None or not index.rows.units[row]:
        return []
    # The stored words count, since an update may have changed them from those that the caller still sends.
    request = marked(covered_text(index.contents([row])[0], index.masks))[:MATCHED_CHARS]
    asked, seq = index.ids[row], int(index.rows.seq[row])

    def example(engram_id: str, kind: str, pattern: str, success: bool, settled_by: str) -> Example:
        return Example(
            id=engram_id,
            kind=kind,
            pattern=pattern,
            success=success,
            request=request,
            example={"settled_by": settled_by},
            session=session,
            record=seq,
        )

    found = []
    for tool in dict.fromkeys(use.tool for use in turn.uses):
        use = max((use for use in turn.uses if use.tool == tool), key=lambda use: use.worked)
        worked = use.worked and verdict is not False
        found.append(example(hashed("tool", asked, tool), "tool", tool, worked, use.result))
    # A call that failed and was got round is no step of the way.
    steps = [tool for tool, _ in groupby(use.tool for use in turn.uses if use.worked or use is turn.uses[-1])]
    if 1 < len(steps) <= _MOST_STEPS and (verdict is not None or turn.followed or turn.reply is not None):
        solved = turn.uses[-1].worked if verdict is None else verdict
        found.append(example(hashed("strategy", asked), "strategy", STEP.join(steps), solved, turn.last))
    if style is not None:
        found.append(example(turn.rating_id, "reply", style, bool(verdict), turn.last))
    return found


def _change(view: View, index: MemoryIndex, wanted: list[Example]) -> Change:
    known = _rows.stored(view, index.number, [example.id for example in wanted])
    # A new rating is the app's own act, so it may take the place of one that was forgotten.
    wanted = [e for e in wanted if e.id not in known or known[e.id].kind != FORGOTTEN or e.kind == "reply"]
    fresh = [(e, _vector(index, index.by_seq[e.record or 0])) for e in wanted if not e.is_stored_as(known.get(e.id))]
    return Change(
        also=(lambda transaction: _rows.write(view, transaction, fresh)) if fresh else None,
        ids=[example.id for example in wanted],
    )


def _vector(index: MemoryIndex, row: int) -> bytes:
    """The request was embedded when it was stored."""
    first, pieces = index.rows.first_piece.item(row), index.rows.pieces.item(row)
    total = index.vectors.take(slice(first, first + pieces)).sum(axis=0)
    return bytes((total / max(float(np.linalg.norm(total)), 1e-12)).astype("<f2").tobytes())
