"""The lines of an export, from ledger rows and back. `docs/import-export.md` describes them."""

from __future__ import annotations

import base64
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from enum import IntEnum
from typing import Any, TypeVar

from biomem import _arguments
from biomem._errors import InputError
from biomem.prompt._messages import check_message
from biomem.store._schema import Form, State, to_json
from biomem.store._tables import Row
from biomem.text._hashes import digest_of
from biomem.text._time import from_micros, instant, to_micros
from biomem.write._drafts import Draft, Hidden

Line = dict[str, Any]
E = TypeVar("E", bound=IntEnum)
_BLOBS = ("units", "terms", "vectors")


def written_time(micros: int | None) -> str | None:
    return None if micros is None else from_micros(micros).isoformat()


def parsed(column: str | None) -> Any:
    return json.loads(column) if column else None


def _without_nulls(line: Line) -> Line:
    return {key: value for key, value in line.items() if value is not None}


def _checksum(draft: Draft, index: Mapping[str, Any]) -> str:
    """Of all that the index was made from, and of the index, so that an edited line is analysed again."""
    said = [draft.text, draft.role, draft.name, draft.title, draft.tags, draft.triggers, draft.at, draft.form]
    made = [index.get(name) for name in (*_BLOBS, "findings")]
    return hashlib.blake2b(json.dumps([said, made], sort_keys=True).encode(), digest_size=10).hexdigest()


def record_line(row: Row, number: int, old: Sequence[Row], ids: Mapping[int, str]) -> Line:
    """`old` has its earlier versions, and `ids` every record's id by its `seq`."""
    draft = Draft.of(row)
    index = {name: base64.b64encode(getattr(row, name)).decode() for name in _BLOBS} | {"findings": row.findings}
    line = {
        "kind": "record",
        "number": number,
        "id": row.id,
        "form": draft.form.name.lower(),
        "state": draft.state.name.lower(),
        **{name: getattr(row, name) for name in ("role", "name", "session", "position", "parent")},
        **{name: written_time(getattr(row, name)) for name in ("at", "stored_at", "expires")},
        "hidden": draft.hidden and {**draft.hidden._asdict(), "message": parsed(draft.hidden.message)},
        **{name: getattr(row, name) for name in ("source", "title", "text", "type", "surprise", "importance", "uses")},
        **{name: parsed(getattr(row, name)) for name in ("tags", "triggers", "metadata", "message")},
        "links": [{"id": ids[seq], "weight": weight} for seq, weight in draft.links if seq in ids] or None,
        "versions": [{"text": v.text, "replaced_at": written_time(v.replaced_at)} for v in old] or None,
        # As text, since many JSON tools round a 64-bit number.
        "digest": row.digest.to_bytes(8, "big", signed=True).hex(),
        "index": None if draft.state == State.FORGOTTEN else {**index, "checksum": _checksum(draft, index)},
    }
    return _without_nulls(line)


def session_line(row: Row, attention: Mapping[str, Any] | None) -> Line:
    line = {"kind": "session", "name": row.name, "title": row.title, "attention": attention}
    return _without_nulls(line | {name: parsed(getattr(row, name)) for name in ("tags", "topic", "recent")})


def engram_line(row: Row, ids: Mapping[int, str]) -> Line:
    line = {
        "kind": "engram",
        "id": row.id,
        "type": row.kind,
        "record": ids.get(row.record),
        **{name: getattr(row, name) for name in ("session", "pattern", "success", "request")},
        "at": written_time(row.at),
        "example": parsed(row.example),
        "versions": [{**old, "at": written_time(old["at"])} for old in parsed(row.earlier) or ()] or None,
        "vector": base64.b64encode(row.vector).decode(),
    }
    return _without_nulls(line)


@dataclass(kw_only=True)
class Incoming:
    """A checked record line. `index` has its analysed columns, unless it must be analysed again."""

    id: str
    number: int | None
    draft: Draft
    columns: dict[str, Any]
    index: dict[str, Any] | None
    links: list[tuple[str, float]]
    versions: list[dict[str, Any]]


def read_record(line: Line) -> Incoming:
    draft = _draft(line)
    columns = {
        "stored_at": _time(line, "stored_at"),
        "type": _name(line, "type"),
        "surprise": _share(line, "surprise"),
        "uses": min(_arguments.whole("uses", line.get("uses") or 0), 2**30),
    }
    return Incoming(
        id=_arguments.name("id", line.get("id")),
        number=None if line.get("number") is None else _arguments.whole("number", line["number"]),
        draft=draft,
        columns=_without_nulls(columns),
        index=_index(draft, line.get("index") or {}),
        links=[
            (_arguments.name("A link's id", link["id"]), _arguments.share("weight", link["weight"]))
            for link in line.get("links") or ()
        ],
        versions=[
            {"text": _text(old, "text"), "replaced_at": to_micros(instant(old["replaced_at"], UTC, "replaced_at"))}
            for old in line.get("versions") or ()
        ],
    )


def _draft(line: Line) -> Draft:
    form, state = _member(Form, line, "form"), _member(State, line, "state")
    role = _arguments.name("role", line["role"])
    text, position = "" if state == State.FORGOTTEN else _text(line, "text"), line.get("position") or 0
    if isinstance(position, bool) or not isinstance(position, int | float) or not math.isfinite(position):
        raise InputError(f"position={position!r:.60} won't work. Give a number.")
    if (message := line.get("message")) is not None:
        check_message(message, 0)
    digest = bytes.fromhex(line["digest"]) if line.get("digest") else None
    return Draft(
        text=text,
        role=role.strip().lower(),
        form=form,
        state=state,
        id=line.get("id"),
        name=_name(line, "name"),
        session=_name(line, "session") or ("default" if form == Form.MESSAGE else None),
        position=position,
        parent=_name(line, "parent"),
        at=_time(line, "at"),
        source=None if line.get("source") is None else _text(line, "source"),
        title=None if line.get("title") is None else _text(line, "title"),
        tags=_arguments.names("tags", line.get("tags") or ()),
        triggers=_arguments.names("triggers", line.get("triggers") or ()),
        metadata=_arguments.metadata(line.get("metadata")),
        importance=_share(line, "importance"),
        expires=_time(line, "expires"),
        hidden=_hidden(line["hidden"]) if line.get("hidden") else None,
        message=None if message is None else json.dumps(message, separators=(",", ":")),
        digest=digest_of(role, text) if digest is None else int.from_bytes(digest[:8], "big", signed=True),
    )


def _hidden(given: Line) -> Hidden:
    message = given.get("message") and to_json(check_message(given["message"], 0))
    return Hidden(_arguments.name("by", given["by"]), _text(given, "text"), message or None)


def _index(draft: Draft, index: Mapping[str, Any]) -> dict[str, Any] | None:
    if draft.state == State.FORGOTTEN:
        return dict.fromkeys(_BLOBS, b"") | {"findings": None}
    if index.get("checksum") != _checksum(draft, index):
        return None
    return {name: base64.b64decode(index[name]) for name in _BLOBS} | {"findings": index.get("findings")}


def read_session(line: Line) -> Line:
    """The ledger's columns, with JSON still unwritten."""
    for name in ("attention", "topic", "recent"):
        if not isinstance(line.get(name), dict | None):
            raise InputError(f"{name} must be an object.")
    return {
        "name": _arguments.name("name", line.get("name")),
        "title": None if line.get("title") is None else _text(line, "title"),
        "tags": _arguments.names("tags", line.get("tags") or ()),
        **{name: line.get(name) for name in ("attention", "topic", "recent")},
    }


def read_engram(line: Line) -> Line:
    """The ledger's columns, with the record still named by its id."""
    if not isinstance(line["success"], bool):
        raise InputError(f"success={line['success']!r:.60} won't work. Give true or false.")
    return {
        "id": _text(line, "id"),
        "kind": _arguments.name("type", line.get("type")),
        **{name: _name(line, name) for name in ("record", "session")},
        **{name: _text(line, name) for name in ("pattern", "request")},
        "success": line["success"],
        "at": to_micros(instant(line["at"], UTC)),
        "example": to_json(line.get("example")),
        "earlier": to_json([{**old, "at": _time(old, "at")} for old in line.get("versions") or ()]),
        "vector": base64.b64decode(line.get("vector") or ""),
    }


def _member(members: type[E], line: Line, key: str) -> E:
    word = str(line.get(key) or members(0).name).strip().upper()
    if word not in members.__members__:
        raise InputError(f"{key}={line[key]!r:.60} won't work. Use one of {', '.join(members.__members__).lower()}.")
    return members[word]


def _text(line: Line, key: str) -> str:
    return _arguments.string(key, line[key], _arguments.MAX_TEXT_CHARS, empty=True)


def _name(line: Line, key: str) -> str | None:
    return None if line.get(key) is None else _arguments.name(key, line[key])


def _share(line: Line, key: str) -> float | None:
    return None if line.get(key) is None else _arguments.share(key, line[key])


def _time(line: Line, key: str) -> int | None:
    return None if line.get(key) is None else to_micros(instant(line[key], UTC, key))
