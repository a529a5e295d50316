import io
import json
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from biomem.adapters.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test reaches the developer's own store or Claude Code settings."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setattr(Path, "home", lambda: folder)
    for name in ("CLAUDE_PROJECT_DIR", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BIOMEM_EMBEDDER", "none")
    return folder


@pytest.fixture
def biomem(capsys, monkeypatch):
    """Runs the command in this process."""

    def biomem(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), encoding="utf-8"))
        return Result(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return biomem


@pytest.fixture
def hook(biomem):
    def hook(text, *options, event="UserPromptSubmit", session="one", **fields):
        key = "prompt" if event == "UserPromptSubmit" else "last_assistant_message"
        given = {"hook_event_name": event, "session_id": session, "cwd": str(Path.cwd()), key: text, **fields}
        result = biomem("hook", *options, stdin=json.dumps(given))
        assert (result.status, result.err) == (0, "")
        return result.out

    return hook
