"""Work out which of a conversation's messages a session has already stored, and where the two part ways."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

# Enough places to try for one message, and few enough that a history of identical messages stays linear.
_TRIES = 16


@dataclass
class Alignment:
    """`matches[i]` is the stored index of incoming message i, or None if it is new."""

    matches: list[int | None]
    abandoned: list[int] = field(default_factory=list)


def align(
    stored: Sequence[int],
    stored_roles: Sequence[object],
    incoming: Sequence[int],
    incoming_roles: Sequence[object],
    anchors: Sequence[int | None],
) -> Alignment:
    """Match two lists of digests in order. `anchors` are the matches that ids have already settled.

    In doubt a message is new: a second copy costs little, and a wrong match loses what was said.
    """
    result = Alignment(list(anchors))
    taken = {index for index in anchors if index is not None}
    done, low = 0, 0
    for i, anchor in [*((i, a) for i, a in enumerate(anchors) if a is not None), (len(incoming), len(stored))]:
        if i > done and anchor > low:
            free = [index for index in range(low, anchor) if index not in taken]
            found = _match([stored[index] for index in free], incoming[done:i], joined=done > 0)
            result.matches[done:i] = [None if k is None else free[k] for k in found]
        done, low = i + 1, max(low, anchor + 1)
    taken = {index for index in result.matches if index is not None}
    done, low = 0, -1
    for i, match in [*((i, m) for i, m in enumerate(result.matches) if m is not None), (len(incoming), len(stored))]:
        if i > done and match > low + 1:
            passed = [index for index in range(low + 1, match) if index not in taken]
            roles = [stored_roles[index] for index in passed]
            if i == len(incoming):
                # Another reply or question where the stored one stood. A different role only shows an omission.
                diverged = low >= 0 and roles[:1] == list(incoming_roles[done : done + 1])
            else:
                diverged = low >= 0 and roles == list(incoming_roles[done:i])
            if diverged:
                result.abandoned += passed
        done, low = i + 1, max(low, match)
    return result


def _match(stored: list[int], incoming: Sequence[int], *, joined: bool) -> list[int | None]:
    """Greedy runs. `joined` says that the message before `incoming` matched the one before `stored`."""
    places: dict[int, list[int]] = {}
    for index, digest in enumerate(stored):
        places.setdefault(digest, []).append(index)
    matches: list[int | None] = [None] * len(incoming)
    i = low = sure = 0
    while i < len(incoming) and low < len(stored):
        starts = [index for index in places.get(incoming[i], ()) if index >= low]
        if not starts:
            i, joined = i + 1, False
            continue
        start, length = _best_run(stored, incoming, i, starts)
        matches[i : i + length] = range(start, start + length)
        opens_both = start == i == 0 and len(incoming) > 1
        if length > 1 or start + length == len(stored) or (joined and start == low) or opens_both:
            sure = i + length
        i, low, joined = i + length, start + length, sure == i + length
    # A lone match with nothing after it to confirm it is the same words said again.
    return [*matches[:sure], *[None] * (len(incoming) - sure)]


def _best_run(stored: list[int], incoming: Sequence[int], i: int, starts: list[int]) -> tuple[int, int]:
    """The longest run, with a head start for one that reaches the end: that is a history continued."""
    aligned = [start for start in starts if start >= len(stored) - (len(incoming) - i)]
    best, merit = (starts[0], 1), 0.0
    for start in dict.fromkeys([*starts[:_TRIES], *aligned[:_TRIES], *starts[-_TRIES:]]):
        length, most = 1, min(len(stored) - start, len(incoming) - i)
        while length < most and stored[start + length] == incoming[i + length]:
            length += 1
        if (worth := length + 1.5 * (start + length == len(stored))) > merit:
            best, merit = (start, length), worth
    return best
