"""Claude Code's `UserPromptSubmit` and `Stop` hooks: recall for each prompt, and store both sides of each turn."""

from __future__ import annotations

import json
import mmap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biomem._errors import InputError
from biomem.adapters.shared import _claude_code
from biomem.prompt._transcript import unfenced
from biomem.text._credentials import masked

if TYPE_CHECKING:
    from biomem.adapters.shared._core import Core

# Claude Code replaces longer output with a preview. It counts in UTF-16.
MAX_CHARS = 10_000
# A long prompt is mostly something pasted, and asks its question at one end.
_QUERY_END_CHARS = 2000
_TEXTS = {"UserPromptSubmit": "prompt", "Stop": "last_assistant_message"}


def respond(raw: bytes, *, path: Path | None, user: str | None, budget: int | None) -> str:
    """The context to add for an event, which is often none."""
    event = _event(raw)
    if (key := _TEXTS.get(event["hook_event_name"])) is None:
        return ""
    asking, text = key == "prompt", unfenced(event.get(key) or "").strip()
    if asking:
        text = "" if _claude_code.is_command(text) else _claude_code.typed(text)
    if not text:
        return ""
    with _opened(path, user, event.get("cwd")) as core:
        memory, session = core.memory, _claude_code.session_name(event["session_id"])
        text = masked(text) if memory.settings.mask_credentials else text  # The session keeps its last question too.
        context = _context(core, text, session, budget, event.get("transcript_path")) if asking else ""
        role = "user" if asking else "assistant"
        relayed = event.get("agent_id") or _claude_code.is_relayed(text, event.get("source"))
        if core.last_said(session) != (role, text):
            memory.add(text, role=role, session=session, metadata={"origin": "agent"} if asking and relayed else None)
        return context


@contextmanager
def _opened(path: Path | None, user: str | None, working_folder: str | None) -> Iterator[Core]:
    """Starting up is most of the hook's time, so the model loads on another core while this one imports the rest."""
    from biomem.adapters.shared._stores import find_store, load_model, project_folder, settings_for
    from biomem.text._tokens import load_counter

    place = find_store(path, project_folder(working_folder))
    with chdir(place.folder), ThreadPoolExecutor(1) as pool:
        # Loading Chroma takes longer than scanning. Whoever opens it next feeds it from the ledger.
        settings = settings_for(place.store, chosen=place.chosen).model_copy(update={"search": "scan"})
        loading = pool.submit(load_model, settings)
        from biomem._memory import Memory
        from biomem.adapters.shared._core import Core

        load_counter(settings.encoding, offline=settings.offline)
        loading.result()
        with Memory(settings=settings) as memory:
            yield Core(memory if user is None else memory.for_user(user))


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
    others = [None, *(name for name in memory.sessions() if name != session)]
    where = None if _was_compacted(transcript) else {"session": others}
    budget, now = budget or memory.settings.context_budget, core.now()
    while True:
        preview = memory.context(query, budget=budget, session=session, advance=False, where=where, now=now)
        if (size := len(preview.text.encode("utf-16-le", "replace")) // 2 + len("\n")) < MAX_CHARS:
            break
        budget = int(0.95 * preview.tokens * MAX_CHARS / size)
    memory.context(query, budget=budget, session=session, where=where, now=now)
    return preview.text


def _was_compacted(transcript: str | None) -> bool:
    if not transcript or not (path := Path(transcript).expanduser()).is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.rfind(b'"compact_boundary"') >= 0
