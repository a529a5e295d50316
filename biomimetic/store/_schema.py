"""The ledger's tables, and its format version."""

from __future__ import annotations

import json
import re
from enum import IntEnum
from typing import Any

import sqlalchemy as sa

FORMAT = 2
NEVER = 2**63 - 1
"""When a record that has no lifetime expires."""

_ESCAPE = "\x1b"
_UNSTORABLE = re.compile("[\0\ud800-\udfff\x1b]")
_ESCAPED = re.compile("\x1b([0-9a-f]{4})")


class State(IntEnum):
    """What became of a record. Only the first two are recalled."""

    LIVE = 0
    ARCHIVED = 1
    BRANCHED = 2  # The conversation was edited or regenerated, and went another way.
    FORGOTTEN = 3  # A tombstone, with no text.


class Form(IntEnum):
    """How a record came in."""

    MESSAGE = 0
    DOCUMENT = 1
    NOTE = 2
    DERIVED = 3  # Written by biomem from the records that it links to, and forgotten with any of them.


class AnyText(sa.TypeDecorator[str]):
    """Text that keeps NULs and lone surrogates, which the databases refuse, each as ESC and its number."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _UNSTORABLE.sub(lambda found: f"{_ESCAPE}{ord(found[0]):04x}", value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value) if value and _ESCAPE in value else value


def to_json(value: Any) -> str | None:
    """JSON columns are ASCII text, and NULL when empty."""
    return json.dumps(value, separators=(",", ":")) if value else None


_Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
tables = sa.MetaData()

meta = sa.Table(
    "biomem_meta",
    tables,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

# One row for each user, library or private thread, and one more for each of its scopes, whose `kind` ends in the
# scope's hash. Every write raises `revision`, which also locks the row.
# A new `id` is random, so that one that a restore has undone never goes to someone else.
spaces = sa.Table(
    "biomem_spaces",
    tables,
    sa.Column("id", _Key, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", AnyText, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("scope", AnyText),
    sa.UniqueConstraint("kind", "name"),
    sa.Index("biomem_spaces_names", "name"),
    sqlite_autoincrement=True,
)

# A random number for each write. A restored ledger counts the same revisions again, and only these tell them apart.
stamps = sa.Table(
    "biomem_stamps",
    tables,
    sa.Column("space", sa.BigInteger, primary_key=True),
    sa.Column("revision", sa.BigInteger, primary_key=True),
    sa.Column("stamp", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Rows are never deleted, so other processes learn of every change by asking for newer revisions.
records = sa.Table(
    "biomem_records",
    tables,
    sa.Column("seq", _Key, primary_key=True),
    sa.Column("space", sa.BigInteger, nullable=False),
    sa.Column("id", AnyText, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),  # of the last change
    sa.Column("written", sa.BigInteger, nullable=False),  # of the last change to more than state, uses or links
    sa.Column("state", sa.SmallInteger, nullable=False),
    sa.Column("form", sa.SmallInteger, nullable=False),
    sa.Column("session", AnyText),
    sa.Column("position", sa.Double, nullable=False),  # orders a session
    sa.Column("parent", AnyText),  # the id of the message before it in the caller's history, if that is known
    sa.Column("digest", sa.BigInteger, nullable=False),  # of the message as it arrived, to know it when resent
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("name", AnyText),
    sa.Column("at", sa.BigInteger),  # NULL when the time is unknown
    sa.Column("stored_at", sa.BigInteger, nullable=False),
    sa.Column("source", AnyText),
    sa.Column("title", AnyText),
    sa.Column("type", sa.Text),
    sa.Column("surprise", sa.Double, nullable=False),
    sa.Column("importance", sa.Double),  # the caller's, if given
    sa.Column("uses", sa.Integer, nullable=False),
    sa.Column("tags", sa.Text),
    sa.Column("triggers", sa.Text),
    sa.Column("metadata", sa.Text),
    sa.Column("links", sa.Text),  # [[seq, weight], ...]
    sa.Column("findings", sa.Text),  # claims, directives, dates and wiki-links read from the text
    sa.Column("units", sa.LargeBinary, nullable=False),
    sa.Column("terms", sa.LargeBinary, nullable=False),
    sa.Column("vectors", sa.LargeBinary, nullable=False),  # float16, one for each piece
    sa.Column("text", AnyText, nullable=False),
    sa.Column("message", sa.Text),  # the original, when it is more than role, name and text
    sa.Column("expires", sa.BigInteger),
    sa.Column("hidden", sa.Text),  # who hid it, and its whole text and message; the columns above have what is left
    sa.Column("pending", sa.Boolean),  # it may ask to forget something, or answer such a request
    sa.UniqueConstraint("space", "id"),
    sa.Index("biomem_records_changes", "space", "revision", "seq"),
    sqlite_autoincrement=True,
)

versions = sa.Table(
    "biomem_versions",
    tables,
    sa.Column("record", sa.BigInteger, primary_key=True),
    sa.Column("revision", sa.BigInteger, primary_key=True),
    sa.Column("replaced_at", sa.BigInteger, nullable=False),
    sa.Column("text", AnyText, nullable=False),
)

sessions = sa.Table(
    "biomem_sessions",
    tables,
    sa.Column("space", sa.BigInteger, primary_key=True),
    sa.Column("name", AnyText, primary_key=True),
    sa.Column("title", AnyText),
    sa.Column("tags", sa.Text),
    sa.Column("attention", sa.Text),  # numbers and hashes, never text
    sa.Column("topic", sa.Text),  # the last question's text, terms and vector; any forget clears it
    sa.Column("recent", sa.Text),  # which records a framework holds as its chat history
)

engrams = sa.Table(
    "biomem_engrams",
    tables,
    sa.Column("seq", _Key, primary_key=True),
    sa.Column("space", sa.BigInteger, nullable=False),
    sa.Column("id", AnyText, nullable=False),
    sa.Column("record", sa.BigInteger),  # the request's record, with which it is forgotten
    sa.Column("session", AnyText),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("pattern", AnyText, nullable=False),
    sa.Column("success", sa.Boolean, nullable=False),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),
    sa.Column("request", AnyText, nullable=False),
    sa.Column("example", sa.Text),
    sa.Column("earlier", sa.Text),  # its versions
    sa.UniqueConstraint("space", "id"),
    sa.Index("biomem_engrams_order", "space", "seq"),
    sqlite_autoincrement=True,
)


class Mark:
    """What a unit holds. The bits are stored."""

    FIRST_PERSON = 1
    SECOND_PERSON = 1 << 1
    NUMBER = 1 << 2
    TIME = 1 << 3
    QUESTION = 1 << 4
    LEANS = 1 << 5  # It opens with a pronoun, so it needs the sentence before it.
    NAME = 1 << 6
    PAST = 1 << 7
    ITEM = 1 << 8
    HEADING = 1 << 9
    CODE = 1 << 10
    JSON = 1 << 11
    DIRECTIVE = 1 << 12
    CLAIM = 1 << 13
    FILLER = 1 << 14
    ANSWER = 1 << 15  # It opens with yes or no.


RECORD_COLUMNS = [column.name for column in records.c]
