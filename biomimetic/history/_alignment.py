"""Work out which of a conversation's messages a session has already stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

# Enough places to try for one message, and few enough that a history of identical messages stays linear.
_TRIES = 16
# A turn adds two messages, so an older place that matches two more than the end does is still a coincidence.
_END_BONUS = 2.25
_OPENING_BONUS = 1

Matches = Sequence[int | None]
"""For each incoming message, its index among the stored ones, or None if it is new."""


def align(stored: Sequence[int], incoming: Sequence[int], anchors: Matches) -> list[int | None]:
    """Match two lists of digests in order. `anchors` are the matches that ids have already settled.

    In doubt a message is new: a second copy costs little, and a wrong match loses what was said.
    """
    matches = list(anchors)
    for new, free in _gaps(anchors, len(stored)):
        digests, sent = [stored[index] for index in free], incoming[new.start : new.stop]
        found = _match(digests, sent, joined=new.start > 0, closed=new.stop < len(incoming))
        matches[new.start : new.stop] = [None if k is None else free[k] for k in found]
    return matches


def _gaps(matches: Matches, size: int) -> Iterator[tuple[range, list[int]]]:
    """Each run of unmatched incoming messages, with the unmatched stored ones between the same neighbours."""
    if None not in matches:
        return
    taken = set(matches)
    done = low = 0
    for i, match in enumerate([*matches, size]):
        if match is None:
            continue
        if i > done and (free := [index for index in range(low, match) if index not in taken]):
            yield range(done, i), free
        done = i + 1
        if match >= low:
            low = match + 1


def _match(stored: list[int], incoming: Sequence[int], *, joined: bool, closed: bool) -> list[int | None]:
    """Greedy runs. `joined` and `closed` say that the messages just before, and just after, are known to match."""
    if len(incoming) >= len(stored) and list(incoming[: len(stored)]) == stored:
        return [*range(len(stored)), *[None] * (len(incoming) - len(stored))]
    places: dict[int, list[int]] = {}
    for index, digest in enumerate(stored):
        places.setdefault(digest, []).append(index)
    matches: list[int | None] = [None] * len(incoming)
    i = low = sure = 0
    while i < len(incoming) and low < len(stored):
        starts = [index for index in places.get(incoming[i], ()) if index >= low]
        if not starts:
            i += 1
            continue
        start, length = _best_run(stored, incoming, i, starts)
        matches[i : i + length] = range(start, start + length)
        in_step = (joined or sure > 0) and start - low == i - _after(matches, i)
        opens_both = start == i == 0 and len(incoming) > 1
        ends = start + length == len(stored) and (i == 0 or closed or i + 1 < len(incoming))
        if length > 1 or opens_both or ends or (in_step and (start == low or start + 1 == len(stored))):
            sure = i + length
        i, low = i + length, start + length
    # A lone match with nothing to confirm it is the same words said again.
    return [*matches[:sure], *[None] * (len(incoming) - sure)]


def _after(matches: Matches, i: int) -> int:
    """Where the unmatched messages before number `i` begin."""
    while i and matches[i - 1] is None:
        i -= 1
    return i


def _best_run(stored: list[int], incoming: Sequence[int], i: int, starts: list[int]) -> tuple[int, int]:
    """The longest run, with a head start for one that reaches the end: that is a history continued."""
    aligned = [start for start in starts if start >= len(stored) - (len(incoming) - i)]
    best, merit = (starts[0], 1), 0.0
    for start in dict.fromkeys([*starts[:_TRIES], *aligned[:_TRIES], *starts[-_TRIES:]]):
        length, most = 1, min(len(stored) - start, len(incoming) - i)
        while length < most and stored[start + length] == incoming[i + length]:
            length += 1
        worth = length + _END_BONUS * (start + length == len(stored)) + _OPENING_BONUS * (start == i == 0)
        if worth > merit:
            best, merit = (start, length), worth
    return best
