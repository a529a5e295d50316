"""Levels of detail, and the excerpts that show them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from biomem.text._units import FENCE

CUT = "…"
_WORD = re.compile(r"\S")
_WRAPPED_CHARS = 35
_PADDING = re.compile(r"( ) +|(?<=[ |:])(---)-+")
_CUT_AMID_LINES = re.compile(rf"\n? ?{CUT} \n|(?<=\|) {CUT} ?")
_UNPRINTABLE = re.compile("[\0\ud800-\udfff]")


def join_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """The given spans of `text`, which are in order, with a mark wherever something was cut."""
    runs: list[tuple[int, int]] = []
    for start, end in spans:
        if runs and not _WORD.search(text, runs[-1][1], start):
            runs[-1] = (runs[-1][0], end)
        else:
            runs.append((start, end))
    if not runs:
        return CUT
    before, after = _WORD.search(text, 0, runs[0][0]), _WORD.search(text, runs[-1][1])
    if len(runs) == 1 and not before and not after:
        return text
    if "```" in text or "~~~" in text:
        fences: list[tuple[int, int, str]] = []
        for fence in FENCE.finditer(text):
            if len(fences) % 2 == 0 or fence[1] == fences[-1][2]:  # Inside a block, the other kind of fence is text.
                fences.append((fence.start(), fence.end(), fence[1]))
        parts = [_fenced(text, start, end, fences) for start, end in runs]
    else:
        parts = [text[start:end] for start, end in runs]
    return (f"{CUT} " * bool(before) + f" {CUT} ".join(parts) + f" {CUT}" * bool(after)).rstrip("\n")


def _fenced(text: str, start: int, end: int, fences: list[tuple[int, int, str]]) -> str:
    """A run with its code fences balanced and on their own lines, so that what follows isn't read as code."""
    part = text[start:end]
    opened = [mark for _, fence_end, mark in fences if fence_end <= start]
    closed = [mark for fence_start, _, mark in fences if fence_start < end]
    if len(opened) % 2:
        part = f"{opened[-1]}\n{part}"
    if len(closed) % 2:
        part = f"{part}\n{closed[-1]}"
    return "\n" * part.startswith(("```", "~~~")) + part + "\n" * part.endswith(("```", "~~~"))


def printable(text: str) -> str:
    """Text of the same length without NULs and lone surrogates, which tokenizers and providers refuse."""
    return text if text.isascii() and "\0" not in text else _UNPRINTABLE.sub("\ufffd", text)


def unpadded(unit: str) -> str:
    """A sentence without its hard wrapping, or a table's row without the padding that lines up its columns."""
    if unit.startswith("|") or "-|" in unit or "- |" in unit:
        return _PADDING.sub(r"\1\2", unit)
    lines = unit.split("\n")
    # A sentence may begin anywhere on its first line.
    parts, lines[0] = lines[:1], lines[0].rjust(_WRAPPED_CHARS * unit.endswith((".", "?", "!", ":", ";")))
    for before, line in pairwise(lines):
        # Only a full line was wrapped. A short one, such as a command, ends where its writer ended it.
        if (
            len(before) >= _WRAPPED_CHARS
            and (unit.endswith((".", "?", "!", ":", ";")) or line.lstrip()[:1].islower())
            and not before.rstrip().endswith(("--", "==", "-+"))
            and not line.startswith(("--", "=="))
        ):
            parts[-1] = parts[-1].rstrip().removesuffix(" *").rstrip()
            parts += [" ", line.lstrip().removeprefix("> ").removeprefix("* ").lstrip()]
        else:
            parts += ["\n", line]
    return "".join(parts)


def join_blocks(text: str, spans: Sequence[tuple[int, int, bool]]) -> str:
    """As `join_spans`, for a document. Each span says whether it is code, and the others lose their padding."""
    text, parts, moved, position, size = text.replace("\f", "\n"), [], [], 0, 0
    for start, end, is_code in spans:
        gap, own = text[position:start], text[start:end] if is_code else unpadded(text[start:end])
        is_new_line = gap.rstrip(" \t").endswith("\n") and not gap.isspace() and not own.startswith(("```", "~~~"))
        parts += [gap, "\n" * is_new_line + own]
        moved.append((size + len(parts[-2]), size := size + len(parts[-2]) + len(parts[-1])))
        position = end
    return _CUT_AMID_LINES.sub(f"\n{CUT}\n", join_spans("".join([*parts, text[position:]]), moved)).strip("\n")
