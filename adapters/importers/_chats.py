"""A conversation as a format's reader gives it, and the pieces that the readers share."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from biomem._errors import InputError, LimitError
from biomem.admin.imports._report import Chat

SYSTEM = "a system prompt or notice"
REASONING = "the model's reasoning"
MEDIA = "only an image, a recording or a file"
LEFT = "on a branch that was left"
_UNSPACED = re.compile(r"[\s_.-]")


def or_fault(read: Callable[[], list[Chat] | None]) -> list[Chat] | None:
    """What `read` gives, or one chat with its fault."""
    try:
        return read()
    except (InputError, LimitError) as error:
        return [Chat(format="", fault=error)]


def stray(where: str) -> Chat:
    return Chat(format="", fault=InputError(f"{where}: This is no conversation, so it was left out."))


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put the place in any fault of the data that is being read. Files have any shape, so those are many."""
    try:
        yield
    except (InputError, LimitError) as error:
        raise type(error)(f"{where}: {str(error).replace('Message 0 ', 'The message ')}") from error
    except KeyError as error:
        raise InputError(f"{where}: The key {error} is missing.") from error
    except (TypeError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(f"{where}: A value has the wrong shape ({error}).") from error


def plain(key: str) -> str:
    """`createdAt`, `Created At` and `created_at` all as `createdat`."""
    return _UNSPACED.sub("", key.lower())


def plain_keys(data: Mapping[str, Any]) -> dict[str, Any]:
    return {plain(key): value for key, value in data.items()}


def word(value: object) -> str:
    """A role or a type, in whichever case it was written."""
    return value.strip().lower() if isinstance(value, str) else ""


def tool_call(call_id: object, name: object, arguments: object) -> dict[str, Any]:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return {"id": str(call_id or "call"), "type": "function", "function": {"name": name, "arguments": written}}


def kept_branch(parents: Mapping[str, str | None], leaf: str | None) -> list[str]:
    """The ids from the root down to `leaf`."""
    branch: dict[str, None] = {}
    while leaf is not None and leaf in parents:
        if leaf in branch:
            raise InputError(f"The message {leaf!r:.60} is its own ancestor. Export the conversation again.")
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))
