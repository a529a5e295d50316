"""The entries that make Claude Code run the hook, and their merging into its settings."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from biomem._errors import InputError
from biomem.text._decoding import decoded

EVENTS = ("UserPromptSubmit", "Stop")
TIMEOUT_SECONDS = 30
_OURS = re.compile(r"""(?:^|[\s/\\'"])biomem(?:\.exe)?['"]?\s+hook\b""", re.IGNORECASE)


def command(*arguments: str) -> str:
    """With the program's full path, since an agent doesn't run in our virtual environment."""
    program = shutil.which("biomem", path=Path(sys.executable).parent) or shutil.which("biomem") or "biomem"
    return shlex.join([Path(program).as_posix(), *arguments])


def hook_settings(options: Sequence[str]) -> dict[str, Any]:
    hook = {"type": "command", "command": command("hook", *options), "timeout": TIMEOUT_SECONDS}
    return {"hooks": {event: [{"hooks": [hook]}] for event in EVENTS}}


def settings_file(*, everywhere: bool) -> Path:
    """The project's file is the one that stays out of version control, since the command has this machine's paths."""
    if not everywhere:
        return Path.cwd() / ".claude" / "settings.local.json"
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"


def merge(path: Path, addition: dict[str, Any]) -> bool:
    """Put our hooks in the file, in place of any earlier ones of ours. Returns whether that changed it."""
    path = path.resolve()  # A link into a repository of dotfiles stays a link.
    try:
        before = json.loads((decoded(path.read_bytes(), str(path)) if path.exists() else "").strip() or "{}")
        hooks = dict(before.get("hooks") or {})
        for event, groups in addition["hooks"].items():
            if not all(group in hooks.get(event, ()) for group in groups):
                hooks[event] = [*_without_ours(hooks.get(event) or []), *groups]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: bad JSON ({error.msg}). Correct it, and try again.") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not laid out as Claude Code's settings are. Add the hooks by hand.") from error
    if (after := {**before, "hooks": hooks}) == before:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_text(json.dumps(after, indent=2, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    return True


def _without_ours(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    kept = []
    for group in groups:
        listed = group.get("hooks", [])
        others = [hook for hook in listed if not _OURS.search(hook.get("command", ""))]
        kept += [group] if others == listed else [{**group, "hooks": others}] if others else []
    return kept
