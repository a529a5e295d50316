"""What the hook, the MCP server and the importer of transcripts must agree on: sessions, scopes and typed words."""

from __future__ import annotations

import os
import re
from pathlib import Path

from biomem.store._repositories import SESSION_PREFIX, UNKNOWN_REPOSITORY, repository_of, scope_name

__all__ = ["UNKNOWN_REPOSITORY", "is_command", "is_relayed", "scope_of", "session_name", "typed"]
_NOTICES = (
    r"system-reminder|user-prompt-submit-hook|local-command-[a-z]+|command-(?:name|message|args)|"
    r"bash-(?:input|stdout|stderr)|ide_[a-z_]+"
)
_NOTICE = re.compile(rf"<({_NOTICES})>.*?(?:</\1>|\Z)|^\[Request interrupted by user[^]\n]*\]", re.DOTALL)
_COMMAND = re.compile(r"/[\w:-]+(?:\s|\Z)")
_RELAYED = re.compile(
    r"<(?:task-notification|teammate-message|agent-message|cross-session-message|scheduled-task|channel)\b"
)
_PERSON = ("user", "human", "typed", "queued", "prompt")


def session_name(session_id: str) -> str:
    return f"{SESSION_PREFIX}{session_id}"


def scope_of(folder: Path, *, was_repository: bool = False) -> str | None:
    """That of the folder's repository, or None outside any. One that `was_repository` has one even if it is gone."""
    repository = repository_of(folder) if folder.is_absolute() else None
    if repository is None and was_repository and not os.access(folder, os.F_OK):
        repository = folder
    return scope_name(repository) if repository else None


def typed(prompt: str) -> str:
    """A prompt without what Claude Code itself put in it."""
    return _NOTICE.sub("", prompt).strip()


def is_command(prompt: str) -> bool:
    return bool(_COMMAND.match(prompt))


def is_relayed(prompt: str, source: object) -> bool:
    """Whether a program, another agent or a schedule sent it. Older versions of Claude Code give no source."""
    return source not in (None, "", *_PERSON) or bool(_RELAYED.match(prompt))
