"""Read text and JSON from files as people save them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from biomem._errors import InputError

# A terminal's colours and DOS's end-of-file mark would make a short text look binary.
_CONTROLS = bytes.maketrans(b"\x1b\x1a", b"  ")
# A few accents fit several code pages about equally. Western is by far the commonest, and is often taken for Baltic.
_PRIORS: dict[str | None, float] = {"cp1252": 1.1, "cp1257": 0.85, "iso8859-13": 0.85}
# Files that were joined keep their byte-order marks.
_SPACE = re.compile(r"[\s\ufeff]*")


class NotTextError(InputError):
    """The bytes are a picture, an archive or the like."""


def decoded(raw: bytes, name: str) -> str:
    """The text, with plain line ends."""
    import chardet  # Slow to load, and most processes read no file.

    guesses = chardet.detect_all(
        raw.translate(_CONTROLS),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        ignore_threshold=True,
        max_bytes=len(raw) + 1,
        prefer_superset=True,
        compat_names=False,
    )
    encoding = max(guesses, key=lambda guess: guess["confidence"] * _PRIORS.get(guess["encoding"], 1))["encoding"]
    if encoding is None:
        raise NotTextError(f"{name} is not text. Save it as plain text, in UTF-8.")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise InputError(f"{name}, line {line}: this is not {encoding.upper()}. Save the file as UTF-8.") from error
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a\0"))


class Value(NamedTuple):
    """`array` numbers the top-level array that the value is in, from 1, and is 0 outside any."""

    data: Any
    line: int
    array: int


def json_values(text: str, name: str) -> Iterator[Value]:
    """The values of JSON or JSON Lines. A top-level array comes one element at a time, to spare memory."""
    decoder, line, counted = json.JSONDecoder(), 1, 0
    at, arrays, inside = _after_space(text, 0), 0, False
    try:
        while at < len(text) or inside:
            if text.startswith("]" if inside else "[", at):
                inside = not inside
                arrays += inside
                at = _after_space(text, at + 1)
                continue
            line, counted = line + text.count("\n", counted, at), at
            data, end = decoder.raw_decode(text, at)
            at = _after_space(text, end)
            if text.startswith(",", at):
                at = _after_space(text, at + 1)
            elif inside and not text.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
            yield Value(data, line, arrays if inside else 0)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        advice = "The file seems to be cut short; download or copy it again" if cut else "Correct it there"
        fault = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(f"{name}, line {error.lineno}, column {error.colno}: bad JSON ({fault}). {advice}.") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{name}, line {line}: the JSON is nested too deeply, or has too long a number.") from error


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
