"""Tell an edited or regenerated turn from a new chat that opens as an old one did.

Both part from the stored conversation in the same way. Hiding a chat loses what was said, while keeping an edited
question costs a line, so a question is hidden only on evidence that the two histories are one conversation.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from biomem.prompt._messages import RESULT_ROLES, Message, message_calls, speaker
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._schema import State

Rows = Sequence[int | None]


def asked(index: MemoryIndex, row: int) -> bool:
    """Whether a record was once the user's newest question. An app's example turns never were, and have no date."""
    return bool(index.rows.role[row] == index.codes.get("user", -1) and index.rows.at[row] != UNDATED)


def lineage(index: MemoryIndex, row: int | None, most: int) -> list[int]:
    """The history that led to a message, or its last `most` messages."""
    line: list[int] = []
    while row is not None and len(line) < most:
        line.append(row)
        row = index.by_id.get(index.parents[row] or "")
    return line[::-1]


def abandoned(
    index: MemoryIndex, timeline: list[int], messages: Sequence[Message], rows: Rows, sure: set[int]
) -> list[int]:
    """The records whose place the `messages` have taken. One that was merely left out is not among them.

    `rows` has each message's record, or None if it is new. Those in `sure` were known by a unique id.
    """
    is_branched = index.rows.state == State.BRANCHED
    joins = [row is None or is_branched.item(row) for row in rows]
    forks = {k: row for k, row in enumerate(rows[:-1], 1) if row is not None and joins[k] and not joins[k - 1]}
    if set(forks.values()) <= set(timeline[-1:]):
        return []
    children = defaultdict(list)
    for row in timeline:
        children[index.parents[row]].append(row)
    sent, left = {row for row in rows if row is not None}, list[int]()
    heard = Counter(index.digests[row] for row in timeline if asked(index, row))
    # Words that the session has heard twice may open every chat.
    shared = [row for row in sent if asked(index, row) and (row in sure or heard[index.digests[row]] == 1)]
    for k, child in ((k, row) for k, fork in forks.items() for row in children[index.ids[fork]] if row not in sent):
        branch, rejoins = _descendants(index, children, child, sent)
        end = next((i for i in range(k, len(rows)) if not joins[i]), len(rows))
        old, new = _stored_kinds(index, branch), [_kind(message) for message in messages[k:end]]
        # In the middle, a summary may stand for many messages, so only a like-for-like swap is an edit.
        if not branch or not (old == new if rejoins else _takes_over(old, new[0])):
            continue
        # Questions that were stored together may have been sent together, as examples.
        turns = set(index.rows.written[shared].tolist()) - set(index.rows.written[branch].tolist())
        if "user" not in old or sure.intersection(shared) or len(turns) > old.count("user"):
            left += branch
    return left


def _descendants(
    index: MemoryIndex, children: dict[str | None, list[int]], first: int, sent: set[int]
) -> tuple[list[int], bool]:
    """`first` and what followed it but wasn't sent again, in order, and whether something that was sent follows."""
    left: dict[int, bool] = {}
    pending, rejoins = [(first, False)], False
    while pending:
        row, parent_left = pending.pop()
        state = index.rows.state[row]
        # A tombstone no longer shows whether its branch was left, but its parent does.
        left[row] = state == State.BRANCHED or (state == State.FORGOTTEN and parent_left)
        later = children[index.ids[row]]
        rejoins = rejoins or not sent.isdisjoint(later)
        pending += [(child, left[row]) for child in later if child not in sent and child not in left]
    return sorted((row for row in left if not left[row]), key=index.positions.__getitem__), rejoins


def _takes_over(old: Sequence[str], kind: str) -> bool:
    """Whether a message of this kind stands where another question, reply or call did.

    Many apps keep only the questions and replies, so a reply in the place of a tool round shows no more than that.
    """
    if kind == "assistant":
        return next((said for said in old if said not in ("call", "tool")), None) == kind
    return old[0] == kind or (old[0], kind) == ("assistant", "call")


def _kind(message: Message) -> str:
    role = speaker(message)
    return "tool" if role in RESULT_ROLES else "call" if message_calls(message) else role


def _stored_kinds(index: MemoryIndex, rows: list[int]) -> list[str]:
    roles = ["tool" if (role := index.strings[code]) in RESULT_ROLES else role or "" for code in index.rows.role[rows]]
    after = [*roles[1:], None]
    return ["call" if pair == ("assistant", "tool") else pair[0] for pair in zip(roles, after, strict=False)]
