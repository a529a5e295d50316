"""Read text and JSON from files as people save them."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from biomem.prompt._errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # It begins with UTF-16's mark, so it comes first.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_BYTES = 4096
# Western text has a few accents among plain letters. Runs of them are another script, or damaged UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
# Files that were joined keep their byte-order marks.
_SPACE = re.compile(r"[\s\ufeff]*")


def decoded(raw: bytes, name: str, *, lenient: bool = False) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with plain line ends. `lenient` replaces what can't be read."""
    encoding = _encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and not _NOT_WESTERN.search(raw):
            text = raw.decode("cp1252", errors="replace")
        elif lenient:
            text = raw.decode(encoding, errors="replace")
        else:
            line = raw[: error.start].decode(encoding, errors="replace").count("\n") + 1
            raise InputError(f"{name}, line {line}: this is not {encoding.upper()}. Save the file as UTF-8.") from error
    # DOS programs end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def _encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    even, odd = raw[:_SAMPLE_BYTES:2], raw[1:_SAMPLE_BYTES:2]
    if abs(even.count(0) - odd.count(0)) > len(even) / 4:
        return "utf-16-be" if even.count(0) > odd.count(0) else "utf-16-le"
    return "utf-8"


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
