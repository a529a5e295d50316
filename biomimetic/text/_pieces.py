"""Group a text's units into pieces that fit an embedder's window, so that the end of a long text can be found."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from biomem.text._units import Unit

# UTF-8 bytes track a model's tokens across scripts better than characters do. This is about 200 tokens.
PIECE_BYTES = 900


def group(text: str, units: Sequence[Unit]) -> list[int]:
    """The number of each unit's piece. Pieces are near one size, so that none is a stray last sentence."""
    sizes = [len(text[start:end].encode()) + 1 for start, end, _ in units]
    total = sum(sizes)
    share = total / math.ceil(total / PIECE_BYTES) if total else 1
    numbers: list[int] = []
    before, place, piece = 0, -1, -1
    for size in sizes:
        if (middle := int((before + size / 2) / share)) != place:
            place, piece = middle, piece + 1
        numbers.append(piece)
        before += size
    return numbers


def texts(text: str, units: Sequence[Unit], labels: Mapping[int, str]) -> list[str]:
    """What is embedded for each piece: its text, after a speaker or headings. `labels` has each piece's first unit."""
    spans = ((labels[first], units[first].start, units[end - 1].end) for first, end in pairwise([*labels, len(units)]))
    return [f"{label}: " * bool(label) + " ".join(text[start:end].split()) for label, start, end in spans]
