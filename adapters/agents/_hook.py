"""Claude Code's `UserPromptSubmit` and `Stop` hooks: recall for each prompt, and store both sides of each turn."""

from __future__ import annotations

import json
import mmap
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biomem._errors import InputError
from biomem.adapters.shared import _claude_code
from biomem.prompt._transcript import unfenced
from biomem.text._credentials import masked
from biomem.text._cues import asks_about_own_past, is_question

if TYPE_CHECKING:
    from biomem.adapters.shared._core import Core

# Claude Code replaces longer output with a preview. It counts in UTF-16.
MAX_CHARS = 10_000
# A long prompt is mostly something pasted, and asks its question at one end.
_QUERY_END_CHARS = 2000
_MOST_OLD_RECORDS = 8
_POLITE_COMMAND = re.compile(
    r"\b(?:can|could|would|will) (?:you|we)\b(?! (?:please )?(?:tell|remind|recall|remember))[^?\n]*\??", re.IGNORECASE
)
_TEXTS = {"UserPromptSubmit": "prompt", "Stop": "last_assistant_message"}


def respond(
    raw: bytes, *, path: Path | None, user: str | None, budget: int | None, scope: Callable[[Path], str | None]
) -> str:
    """The context to add for an event, which is often none. `scope` gives that of the project's folder."""
    event = _event(raw)
    if (key := _TEXTS.get(event["hook_event_name"])) is None:
        return ""
    asking, text = key == "prompt", unfenced(event.get(key) or "").strip()
    if asking:
        text = "" if _claude_code.is_command(text) else _claude_code.typed(text)
    if not text:
        return ""
    with _opened(path, user, event.get("cwd"), scope) as core:
        memory, session = core.memory, _claude_code.session_name(event["session_id"])
        text = masked(text) if memory.settings.mask_credentials else text  # The session keeps its last question too.
        recall = partial(_context, core, text, session, budget, event.get("transcript_path"))
        context, role = (recall(), "user") if asking else ("", "assistant")
        relayed = event.get("agent_id") or _claude_code.is_relayed(text, event.get("source"))
        if core.last_said(session) == (role, text):
            return context
        said = memory.add(
            text, role=role, session=session, metadata={"origin": "agent"} if asking and relayed else None
        )
        # A prompt that is hidden has asked to forget something, which may be among what was recalled for it.
        return recall() if context and said.hidden else context


@contextmanager
def _opened(
    path: Path | None, user: str | None, working_folder: str | None, scope: Callable[[Path], str | None]
) -> Iterator[Core]:
    """Starting up is most of the hook's time, so the model loads on another core while this one imports the rest."""
    from biomem.adapters.shared._stores import find_store, load_model, project_folder, settings_for
    from biomem.text._tokens import load_counter

    place = find_store(path, project := project_folder(working_folder))
    with chdir(place.folder), ThreadPoolExecutor(1) as pool:
        # Loading Chroma takes longer than scanning. Whoever opens it next feeds it from the ledger.
        settings = settings_for(place.store, chosen=place.chosen).model_copy(update={"search": "scan"})
        loading = pool.submit(load_model, settings)
        from biomem._memory import Memory
        from biomem.adapters.shared._core import Core

        load_counter(settings.encoding, offline=settings.offline)
        loading.result()
        with Memory(settings=settings) as memory:
            yield Core(memory.for_user(user or Core(memory).name, scope=scope(project)))


def _event(raw: bytes) -> dict[str, Any]:
    advice = "`biomem hook` is for Claude Code to run; `biomem init` shows how."
    try:
        event = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Standard input is not JSON ({error}). {advice}") from error
    if not isinstance(event, dict) or not all(event.get(key) for key in ("hook_event_name", "session_id")):
        raise InputError(f"The event has no hook_event_name or no session_id. {advice}")
    for key in ("hook_event_name", "session_id", "cwd", "transcript_path", *_TEXTS.values()):
        if not isinstance(event.get(key), str | None):
            raise InputError(f"The event's {key} is not a string. {advice}")
    return event


def _context(core: Core, prompt: str, session: str, budget: int | None, transcript: str | None) -> str:
    memory, long = core.memory, len(prompt) > 2 * _QUERY_END_CHARS
    query = f"{prompt[:_QUERY_END_CHARS]}\n{prompt[-_QUERY_END_CHARS:]}" if long else prompt
    # The model still has this session in front of it, until it is compacted.
    filters: list[dict[str, Any]] = [] if _was_compacted(transcript) else [{"session": {"$ne": session}}]
    if core.scope not in (None, "*"):
        filters.append(_of_this_repository(core, query))
    where = {"$and": filters} if filters else None
    budget, now = budget or memory.settings.context_budget, core.now()
    while True:
        preview = memory.context(query, budget=budget, session=session, advance=False, where=where, now=now)
        if (size := len(preview.text.encode("utf-16-le", "replace")) // 2 + len("\n")) < MAX_CHARS:
            break
        budget = int(0.95 * preview.tokens * MAX_CHARS / size)
    memory.context(query, budget=budget, session=session, where=where, now=now)
    return preview.text


def _of_this_repository(core: Core, prompt: str) -> dict[str, Any]:
    """What an older version stored may be of any repository, so it comes only to answer a question."""
    unknown = _claude_code.UNKNOWN_REPOSITORY
    asks = asks_about_own_past(prompt) or is_question(_POLITE_COMMAND.sub("", prompt))
    hits = core.memory.recall(prompt, limit=_MOST_OLD_RECORDS, where={unknown: True}) if asks else []
    return {"$or": [{unknown: {"$ne": True}}, {"id": [hit.record.id for hit in hits]}]}


def _was_compacted(transcript: str | None) -> bool:
    if not transcript or not (path := Path(transcript).expanduser()).is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.rfind(b'"compact_boundary"') >= 0
