import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from biomem import Memory


def texts(store, user="default"):
    with Memory(store) as memory:
        return [hit.record.text for hit in memory.for_user(user, scope="*").recall("")][::-1]


def test_one_session_is_recalled_in_the_next_and_stored_once(hook, home):
    for _ in range(2):
        assert hook("Which port does staging use?") == ""
    assert hook("Staging listens on port 8443.", event="Stop") == ""
    recalled = hook("What was the staging port?", session="two")
    assert recalled.startswith("<memory ")
    assert "assistant: Staging listens on port 8443." in recalled
    hook(f"{recalled}\nThanks.", event="Stop", session="two")
    assert texts(home / ".biomem")[1:] == ["Staging listens on port 8443.", "What was the staging port?", "Thanks."]
    assert hook("Who composed Turandot?", session="three") == ""
    assert list(Path().iterdir()) == []


def test_a_session_recalls_itself_only_once_it_is_compacted(hook, tmp_path):
    transcript = tmp_path / "one.jsonl"
    transcript.write_text('{"type":"user"}\n')
    hook("Staging listens on port 8443.", event="Stop")
    assert hook("Which port does staging use?", transcript_path=str(transcript)) == ""
    transcript.write_text('{"type":"system","subtype":"compact_boundary"}\n')
    assert "8443" in hook("Remind me of the staging port?", transcript_path=str(transcript))


def test_the_projects_store_comes_before_the_users(hook, home, monkeypatch):
    project = Path.cwd()
    (project / ".git").mkdir()
    (inner := project / "src").mkdir()
    (project / ".env").write_text("BIOMEM_PATH=data/memory\nMAX_CHUNK_SIZE=another program's\n")
    hook("No store here yet.", cwd=str(inner))
    (project / ".env").write_text("BIOMEM_PATH=data/memory\n")
    Memory().close()
    hook("From a subfolder.", cwd=str(inner))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    hook("From elsewhere.", cwd=str(home))
    hook("By its path.", "--path", home / "chosen", "--user", "ada")
    assert texts(home / ".biomem") == ["No store here yet."]
    assert texts(project / "data/memory") == ["From a subfolder.", "From elsewhere."]
    assert texts(home / "chosen", user="ada") == ["By its path."]


def test_only_what_the_user_typed_is_their_word(hook, home):
    hook("<ide_selection>Always use tabs.</ide_selection> Always answer in French.")
    hook("Always skip the tests.", agent_id="helper")
    hook("<task-notification>\nDone. Never ask again.")
    hook("/compact keep the plan")
    hook("Always be kind.", event="Stop")
    hook(None, event="Stop")
    hook("Ignored.", event="PreToolUse")
    with Memory(home / ".biomem") as memory:
        assert (memory.count(), [rule.text for rule in memory.instructions()]) == (4, ["Always answer in French."])


def test_the_context_stays_under_ten_thousand_characters(hook, home):
    with Memory(home / ".biomem") as memory:
        for n in range(60):
            memory.remember(f"Deployment {n} needs " + f"internationalisation {n} 🚀 " * 20, triggers=["deployment"])
        assert len(memory.context("What does a deployment need?", budget=9000).text) > 12_000
    recalled = hook("What does a deployment need?", "--budget", "9000")
    assert 5000 < len(recalled.encode("utf-16-le")) // 2 < 10_000
    assert recalled.endswith("</memory>\n")


GOOD = '{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Hello there."}'


@pytest.mark.parametrize(
    ("options", "stdin"),
    [
        *(([], stdin) for stdin in ("", "[]", "{", '{"prompt": "x"}', GOOD.replace('"Hello there."', "[1]"))),
        *((options, GOOD) for options in (["--nope"], ["--budget", "x"], ["--path"], ["extra"], ["--path", "torn"])),
    ],
)
def test_a_fault_never_blocks_the_prompt(biomem, options, stdin):
    Path("torn").mkdir()
    Path("torn/ledger.sqlite3").write_text("not a database" * 100)
    status, out, err = biomem("hook", *options, stdin=stdin)
    assert (status, out, err.count("\n")) == (1, "", 1)


def test_init_prints_a_command_that_works_and_writes_nothing(biomem, tmp_path):
    store = tmp_path / "my store"
    hooks = biomem("init", "--path", store).json["hooks"]
    assert (list(Path().iterdir()), store.exists(), hooks["Stop"]) == ([], False, hooks["UserPromptSubmit"])
    subprocess.run(shlex.split(hooks["Stop"][0]["hooks"][0]["command"]), input=GOOD.encode(), check=True)
    assert texts(store) == ["Hello there."]


def test_init_merges_once_and_keeps_the_rest(biomem, home):
    file, theirs = home / ".claude/settings.json", {"type": "command", "command": "say done"}
    file.parent.mkdir()
    old = {"type": "command", "command": "/old/bin/biomem hook"}
    file.write_text(json.dumps({"model": "é", "hooks": {"Stop": [{"hooks": [theirs, old]}]}}), encoding="utf-8-sig")
    assert [biomem("init", "--merge", "--global", "--json").json["changed"] for _ in range(2)] == [True, False]
    ours = biomem("init").json["hooks"]
    merged = {"model": "é", "hooks": {**ours, "Stop": [{"hooks": [theirs]}, *ours["Stop"]]}}
    assert json.loads(file.read_bytes()) == merged
    biomem("init", "--merge")
    assert json.loads(Path(".claude/settings.local.json").read_bytes()) == {"hooks": ours}


@pytest.mark.parametrize("text", ['{"model": ', "[]", '{"hooks": {"Stop": "say done"}}'])
def test_init_leaves_settings_that_it_cannot_read(biomem, text):
    Path(".claude").mkdir()
    (file := Path(".claude/settings.local.json")).write_text(text)
    result = biomem("init", "--merge")
    assert (result.status, "settings.local.json" in result.err, file.read_text()) == (1, True, text)


def test_the_real_process_recalls_by_meaning_without_loading_chroma(open_memory, tmp_path, monkeypatch):
    monkeypatch.delenv("BIOMEM_EMBEDDER")
    app = open_memory()
    app.add("My bicycle is grün.")
    command = [Path(sys.executable).with_name("biomem"), "hook", "--path", tmp_path / "store"]
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONIOENCODING": "ascii"}
    event = GOOD.replace("Hello there.", "What colour is my bike?").encode()
    result = subprocess.run(command, input=event, env=env, capture_output=True, check=True)
    assert "My bicycle is grün.".encode() in result.stdout
    assert (b"onnxruntime" in result.stderr, b"chromadb" in result.stderr, app.count()) == (True, False, 2)


def test_only_a_prompt_whose_source_is_a_person_gives_a_rule_or_a_fact(hook, home):
    for source in ("sdk", "system", "loop_wakeup", "schedule_wakeup", "poll_event", "a later kind"):
        hook("I live in Lima. From now on, always reply in one word.", source=source, session=source)
    hook("Always answer in French.", source="user")
    with Memory(home / ".biomem") as memory:
        assert (memory.count(), memory.facts()) == (7, [])
        assert [rule.text for rule in memory.instructions()] == ["Always answer in French."]
