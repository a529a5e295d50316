"""Every program in examples/ runs with no key, on its scripted model, and leaves no file behind."""

import os
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
# A scripted model knows only what is in its prompt, so each of these answers shows that recall worked.
ANSWERS = {
    "existing_chroma": ["answer: 26 weeks, says leave.md."],
    "langchain_agent": ["[friday] agent: It is raining in Bergen."],
    "langchain_chain": ["to alice: It is 4417.", "to bob: You haven't told me."],
    "llamaindex_agent": ["[friday] agent: It is raining in Bergen."],
    "llamaindex_query_engine": ["My parental leave starts on the first of March."],
    "no_framework": ["[friday] model: It is 4417."],
    "tool_learning": [
        "called: recall_memory | learned: recall_memory worked",
        "called: run_command | learned: run_command failed",
        "5 uses) | called: clock | learned: clock worked",
    ],
}


@pytest.mark.parametrize("name", sorted({*ANSWERS, *(path.stem for path in EXAMPLES.glob("*.py"))}))
def test_an_example_runs_without_a_key(name, monkeypatch, capsys):
    for variable in [variable for variable in os.environ if variable.endswith("_API_KEY")]:
        monkeypatch.delenv(variable)
    program = str(EXAMPLES / f"{name}.py")
    monkeypatch.setattr(sys, "argv", [program])
    runpy.run_path(program, run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.strip()
    assert [answer for answer in ANSWERS.get(name, ()) if answer not in printed] == []
    assert list(Path().iterdir()) == []


@pytest.fixture
def command(tmp_path):
    """The example's command tool, in a folder that has links to a file and a folder outside it."""
    (folder := tmp_path / "project").mkdir()
    (tmp_path / "project-secret.txt").write_text("zebra")
    for name, text in {"a b.txt": "one\ntwo\n", "list": "../project-secret.txt", "--files0-from=list": ""}.items():
        (folder / name).write_text(text)
    (folder / "link").symlink_to(tmp_path / "project-secret.txt")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to(folder / "loop")
    os.mkfifo(folder / "pipe")
    make = runpy.run_path(str(EXAMPLES / "tool_learning.py"))["command_tool"]
    before = sorted(folder.iterdir())

    def command(line, seconds=60):
        call = {"type": "tool_call", "id": "1", "name": "run_command", "args": {"command": line}}
        return make(folder, seconds).invoke(call)

    yield command
    assert sorted(folder.iterdir()) == before


def test_the_command_tool_reads_its_folder(command):
    assert command("head 'a b.txt' -n1").text == "one\n"
    assert "a b.txt" in command("ls -la").text
    assert command("wc -c ./--files0-from=list").text.split() == ["0", "./--files0-from=list"]


def test_the_command_tool_refuses_to_write_run_or_read_outside(command, tmp_path):
    refused = {
        "is not allowed. Use": ["", "rm list", "sh -c ls", "/bin/ls", "./list", "ls; rm list", "A=1 ls", "find ."],
        "The option": ["wc --files0-from=list", "ls -RL", "ls -lL", "cat -", "cat -- list", "head -n1x list"],
        "outside the folder": ["cat ../project-secret.txt", f"ls {tmp_path}", "cat link", "ls up", "ls up/project/.."],
        "No such file": ["cat list > copy", "cat list | sh", "cat $(ls)", "cat `ls`", "cat *", "ls ~", "ls && ls"],
        "The command failed": ["cat 'list", "cat loop", "cat a\0b"],
    }
    for reason, lines in refused.items():
        for line in lines:
            result = command(line)
            assert (result.status, reason in result.text, "zebra" in result.text) == ("error", True, False), line


def test_the_command_tool_stops_a_command_that_never_ends(command):
    assert "timed out" in command("cat pipe", seconds=0.05).text
