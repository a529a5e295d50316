"""A chat as CSV: a header, and then a message or an exchange in each row."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from biomem._errors import InputError
from biomem.adapters.importers import _message_lists
from biomem.adapters.importers._chats import plain
from biomem.admin.imports._report import Chat

SUFFIXES = ("csv", "tsv")
_HEADER_LINES = 20  # A title may stand above the header.
_CONTENTS = ("content", "text", "message", "body", "messagetext", "messagecontent", "utterance")
_SPEAKERS = ("role", "sender", "speaker", "sendername", "from", "author", "type", "name", "username", "user")
_EXCHANGES = (
    *(("user", "assistant"), ("user", "bot"), ("human", "ai"), ("prompt", "response")),
    *(("usermessage", reply) for reply in ("assistantmessage", "assistantresponse", "botresponse", "airesponse")),
)
_NESTED = ("metadata", "additionalkwargs", "toolcalls")
Row = dict[str, Any]


def read(text: str, name: str) -> Chat | None:
    """None if the text is no such table."""
    lines = text.split("\n", _HEADER_LINES)
    for above, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in ",;\t|":
            header = [cell.strip() for cell in next(csv.reader([line[:5000]], delimiter=delimiter), [])]
            columns = {plain(column): column for column in header}
            content = next((columns[key] for key in _CONTENTS if key in columns), None)
            pair = next(([columns[key] for key in keys] for keys in _EXCHANGES if columns.keys() >= set(keys)), None)
            if pair or (content and columns.keys() & set(_SPEAKERS)):
                rows = list(_rows("\n".join(lines[above + 1 :]), header, delimiter, name, above + 1))
                messages = _exchanges(rows, pair) if pair else _messages(rows, columns, str(content))
                return _message_lists.read(messages, "a chat as CSV") if messages else None
    return None


def _rows(text: str, header: list[str], delimiter: str, name: str, offset: int) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    # Without `strict`, a quote that is left open would take in the rest of the file.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{name}, line {offset + 1}"
    try:
        for cells in ([cell.strip() for cell in cells] for cells in reader):
            if any(cells[len(header) :]):
                raise InputError(f"{where}: There are more cells than columns. Quote a text that has {delimiter!r}.")
            if any(cells) and cells != header:
                yield where, {column: _value(column, cell) for column, cell in zip(header, cells, strict=False)}
            where = f"{name}, line {offset + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{where}: bad CSV ({error}). Close each quote, and double one inside a text.") from error


def _value(column: str, cell: str) -> object:
    if plain(column) in _NESTED and cell:
        with suppress(ValueError):  # Left as text, it is refused with the message's line.
            return json.loads(cell)
    return cell


def _exchanges(rows: list[tuple[str, Row]], pair: list[str]) -> list[tuple[str, Row]]:
    return [
        (where, {**_without(row, *pair, "id"), "role": role, "content": row.get(column, "")})
        for where, row in rows
        for role, column in zip(("user", "assistant"), pair, strict=True)
    ]


def _messages(rows: list[tuple[str, Row]], columns: dict[str, str], content: str) -> list[tuple[str, Row]]:
    speakers = [columns[key] for key in _SPEAKERS if key in columns]
    for column in speakers:
        roles = [_message_lists.role_named(row.get(column)) for _, row in rows]
        # A `sender` that holds both "Me" and "Ida" names people, but in `role` an odd value is a fault.
        if any(roles) and (all(roles) or plain(column) == "role"):
            return [
                (where, {**_without(row, column, content), "role": row.get(column), "content": row.get(content, "")})
                for where, row in rows
            ]
    # Names beside texts may be quotations or reviews. Those have no `sender`, and seldom a time.
    dated = columns.keys() & set(_message_lists.TIME_KEYS)
    people = [c for c in speakers if plain(c) not in ("role", "type") and (dated or plain(c) in ("sender", "speaker"))]
    return [
        (where, _without(row, *speakers, content) | _message_lists.spoken(row.get(column, ""), row.get(content, "")))
        for column in people[:1]
        for where, row in rows
    ]


def _without(row: Row, *columns: str) -> Row:
    return {column: value for column, value in row.items() if column not in columns}
