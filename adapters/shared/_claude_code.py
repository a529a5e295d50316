"""What the hook and the importer of transcripts must agree on, so that a turn that both see is stored once."""

from __future__ import annotations

import re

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
    return f"claude-code:{session_id}"


def typed(prompt: str) -> str:
    """A prompt without what Claude Code itself put in it."""
    return _NOTICE.sub("", prompt).strip()


def is_command(prompt: str) -> bool:
    return bool(_COMMAND.match(prompt))


def is_relayed(prompt: str, source: object) -> bool:
    """Whether a program, another agent or a schedule sent it. Older versions of Claude Code give no source."""
    return source not in (None, "", *_PERSON) or bool(_RELAYED.match(prompt))
