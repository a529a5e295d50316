"""Drafts: what the caller gave, checked and in one shape, before it is analysed and stored."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, NamedTuple, TypeVar

from biomem import _arguments
from biomem._errors import InputError, LimitError
from biomem.prompt._echoes import message_digest, text_to_recall, to_send, to_store
from biomem.prompt._messages import OWN_KEYS, Message, check_message, speaker
from biomem.store._index import MemoryIndex
from biomem.store._schema import NEVER, Form, State
from biomem.store._tables import Row
from biomem.text._time import instant, to_micros

T = TypeVar("T")
Expiry = Callable[[Any], int | None]
BATCH_RECORDS, BATCH_CHARS = 256, 30_000


class Hidden(NamedTuple):
    """What a hidden record was. Those that were hidden together have the same `by`."""

    by: str
    text: str
    message: str | None


@dataclass(slots=True, kw_only=True)
class Draft:
    """A record to write. With `seq` it takes the place of that stored record."""

    text: str
    role: str
    form: Form = Form.MESSAGE
    id: str | None = None
    name: str | None = None
    session: str | None = None
    at: int | None = None
    source: str | None = None
    title: str | None = None
    tags: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    importance: float | None = None
    message: str | None = None
    links: list[tuple[int, float]] = field(default_factory=list)
    state: State = State.LIVE
    digest: int = 0
    position: float = 0.0
    parent: str | None = None
    seq: int | None = None
    keep_version: bool = False
    expires: int | None = None
    """None gives it the default lifetime."""
    hidden: Hidden | None = None
    pending: bool = False

    @classmethod
    def of(cls, row: Row) -> Draft:
        """A stored record, to be written again with changes."""
        same = ("text", "role", "id", "name", "session", "at", "source", "title", "importance", "message")
        return cls(
            **{name: getattr(row, name) for name in (*same, "digest", "position", "parent", "seq")},
            form=Form(row.form),
            state=State(row.state),
            tags=tuple(json.loads(row.tags or "[]")),
            triggers=tuple(json.loads(row.triggers or "[]")),
            metadata=json.loads(row.metadata or "{}"),
            links=json.loads(row.links or "[]"),
            expires=NEVER if row.expires is None else row.expires,
            hidden=Hidden(*json.loads(row.hidden)) if row.hidden else None,
            pending=bool(row.pending),
        )

    @classmethod
    def stored(cls, index: MemoryIndex, row: int) -> Draft:
        return cls.of(index.contents([row])[0])

    def saying(self, text: str, message: str | None) -> Draft:
        """With new words. If any of the old ones were hidden, all the new ones are."""
        if self.hidden and (text, message) != self.hidden[1:]:
            return replace(self, text="", message=None, hidden=Hidden(self.hidden.by, text, message))
        return self if self.hidden else replace(self, text=text, message=message)

    def whole(self) -> Draft:
        """With nothing hidden."""
        return replace(self, text=self.hidden.text, message=self.hidden.message, hidden=None) if self.hidden else self


def batched(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Batches of a few seconds' work."""
    batch, chars = list[T](), 0
    for item in items:
        batch.append(item)
        chars += size(item)
        if len(batch) >= BATCH_RECORDS or chars >= BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch


def spread(drafts: list[Draft], low: float, high: float) -> None:
    """Give them even positions between two of their session's."""
    for step, draft in enumerate(drafts, 1):
        draft.position = low + (high - low) * step / (len(drafts) + 1)


def new_id() -> str:
    return secrets.token_hex(8)


def checked(messages: object) -> list[Message]:
    """Checked copies of the caller's messages, without what an earlier prompt put in them."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InputError(f"messages must be a list of dicts, not {type(messages).__name__}. Put one message in a list.")
    listed = _arguments.listed("messages", messages, _arguments.MAX_BATCH)
    return [to_send(check_message(message, i)) for i, message in enumerate(listed)]


def from_message(
    message: Message, position: int | None, session: str, local: tzinfo, expiry: Expiry | None = None
) -> Draft:
    """A draft of a checked message. Its `at` is None unless the message has one."""
    whole, message = message, to_store(message)
    try:
        metadata = _arguments.metadata(message.get("metadata"))
        if message["role"] == "tool" and isinstance(rest := metadata.get("recalled"), str):
            # It quotes stored records. The digest stays that of the whole, so that a resend doesn't store them.
            message, metadata = {**message, "content": rest}, {**metadata, "recalled": True}
        text = _arguments.string("Its text", text_to_recall(message), _arguments.MAX_TEXT_CHARS, empty=True)
        name, at, given, own = (message.get(key) for key in ("name", "at", "id", "session"))
        original = {key: value for key, value in message.items() if key not in OWN_KEYS and (key != "name" or value)}
        plain = original.keys() <= {"role", "content", "name"} and original.get("content") == text
        return Draft(
            text=text,
            role=speaker(message),
            id=None if given is None else _arguments.name("id", given),
            name=None if name in (None, "") else _arguments.name("name", name),
            session=session if own is None else _arguments.name("session", own),
            at=None if at is None else to_micros(instant(at, local)),
            expires=expiry(message.get("expires")) if expiry else None,
            metadata=metadata,
            message=None if plain else _serialised(original),
            digest=message_digest(whole),
        )
    except (InputError, LimitError) as error:
        if position is None:
            raise
        raise type(error)(f"Message {position}: {error}") from error


def _serialised(message: Message) -> str:
    try:
        text = json.dumps(message, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"It can't be stored as JSON ({error}). Give bytes as base64 text.") from error
    if len(text) > _arguments.MAX_MESSAGE_CHARS:  # Escapes make it up to twelve times its true size.
        unescaped = json.dumps(message, separators=(",", ":"), ensure_ascii=False)
        _arguments.within("It", len(unescaped), _arguments.MAX_MESSAGE_CHARS)
    return text
