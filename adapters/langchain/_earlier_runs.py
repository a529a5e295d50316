"""What a thread's checkpoints say of the run that a message came with, for when that run saved no mark on it."""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.pregel._checkpoint import channels_from_checkpoint

_log = logging.getLogger("biomem")
_NOTE = "biomem_marks"
_SUMMARISED_STEPS = 1000
_ASYNC_ONLY = "The checkpointer can't say whether an earlier message was off the record: %r"


def place(key: str, position: int, message: BaseMessage) -> str:
    return f"{key}/{message.id or position}"


def note_at_exit(loop: Any, unsaved: Callable[[], Mapping[str, object]]) -> None:
    """Keep the limits that no checkpoint has, by `place`. They are the write of no task, so no graph applies them."""

    def note() -> None:
        if loop.checkpointer and (limits := unsaved()):
            loop.put_writes(str(uuid.uuid4()), [(_NOTE, limits)])

    loop.stack.callback(note)


def was_off_record(loop: Any) -> bool:
    """Whether any run of the thread had that in its config. The checkpointer finds it without loading the others."""
    return any(_listed(loop, 1, {"access": access}) for access in ("read", "none"))


def recent_limits(loop: Any) -> list[list[str | None] | None]:
    """Those of the thread's latest runs, whose messages a summary may have replaced."""
    return [_limit(loop, metadata) for metadata in _listed(loop, _SUMMARISED_STEPS)]


def _listed(loop: Any, most: int, values: Mapping[str, str] | None = None) -> list[Mapping[str, Any]]:
    """The metadata of the newest checkpoints that have these values."""
    try:
        return [saved.metadata for saved in loop.checkpointer.list(thread_config(loop), filter=values, limit=most)]
    except (NotImplementedError, asyncio.InvalidStateError) as error:
        _log.warning(_ASYNC_ONLY, error)
        return []


def thread_config(loop: Any, **more: str) -> dict[str, Any]:
    own = {name: loop.checkpoint_config["configurable"].get(name) for name in ("thread_id", "checkpoint_ns")}
    return {"configurable": {**own, **more}}


def limits_of(loop: Any, key: str, places: set[str], steps: int | None = None) -> dict[str, list[str | None] | None]:
    """The scopes in which each message may be stored, or None for any. One with no sign of either is left out.

    It reads back to the checkpoint before the oldest of them, or for `steps`.
    """
    noted: dict[str, Any] = {}
    came_with: dict[str, Mapping[str, Any]] = {}
    try:
        for saved, messages in islice(_history(loop, key), steps if places else 0):
            held = places.intersection(place(key, i, message) for i, message in enumerate(messages))
            if not held:
                break
            came_with |= dict.fromkeys(held, saved.metadata)
            for _, channel, limits in saved.pending_writes or ():
                noted = {**limits, **noted} if channel == _NOTE else noted
    except (NotImplementedError, asyncio.InvalidStateError) as error:
        _log.warning(_ASYNC_ONLY, error)
    found = {
        name: limit
        for name, metadata in came_with.items()
        if (limit := _limit(loop, metadata)) is not None or _given(loop, metadata, "access") == "full"
    }
    return found | noted


def _limit(loop: Any, metadata: Mapping[str, Any]) -> list[str | None] | None:
    access, scope = _given(loop, metadata, "access"), _given(loop, metadata, "scope")
    return [] if access in ("read", "none") else None if scope in (None, "*") else [str(scope)]


def _given(loop: Any, metadata: Mapping[str, Any], option: str) -> object:
    """A checkpoint's metadata has its run's `configurable`, but also its `metadata`, which is not for biomem."""
    is_tracing = option in loop.config.get("metadata", {}) and option not in loop.config["configurable"]
    return None if is_tracing else metadata.get(option)


def _history(loop: Any, key: str) -> Iterator[tuple[Any, list[BaseMessage]]]:
    """The checkpoints from before this run, newest first, each with one list's messages."""
    config = thread_config(loop, checkpoint_id=loop.checkpoint_id_saved)
    while loop.checkpointer and config and (saved := loop.checkpointer.get_tuple(config)):
        channel = channels_from_checkpoint(
            {key: loop.specs[key]}, saved.checkpoint, saver=loop.checkpointer, config=saved.config
        )[0][key]
        yield (
            saved,
            [each for each in (channel.get() if channel.is_available() else ()) if isinstance(each, BaseMessage)],
        )
        config = saved.parent_config
