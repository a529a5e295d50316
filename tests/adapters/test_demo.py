import io
import os
import re
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from rich.console import Console

from biomem.adapters.cli import _demo

BIOMEM = Path(sys.executable).with_name("biomem")


def printed():
    console = Console(file=io.StringIO(), width=1000)
    _demo.run(console)
    return console.file.getvalue()


def command(*arguments, folder, **variables):
    return subprocess.run([BIOMEM, *arguments], cwd=folder, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's output, and the folder that was its working folder, its temporary one and the user's store."""
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(tempfile, "tempdir", str(folder))
        patch.setenv("BIOMEM_PATH", str(folder / "mine"))
        return printed(), folder


@pytest.fixture(scope="module")
def answers(demo):
    return dict(zip(_demo.QUESTIONS, re.split("|".join(map(re.escape, _demo.QUESTIONS)), demo[0])[1:], strict=True))


def test_the_conversation_spans_months_and_answers_its_tool_calls():
    history = _demo.messages()
    times = [message["at"] for message in history]
    assert times == sorted(times)
    assert times[0] + timedelta(days=200) < times[-1] < _demo.NOW
    calls = [call["id"] for message in history for call in message.get("tool_calls", ())]
    assert calls == [message["tool_call_id"] for message in history if message["role"] == "tool"] != []


def test_it_says_that_it_is_fictional_and_leaves_no_files(demo):
    output, folder = demo
    assert "fictional" in output
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("question", "evidence"),
    list(
        zip(
            _demo.QUESTIONS,
            [
                "allergic to peanuts",
                "sorry, 4471",
                "burrow counts are next",
                "4. Switch it on",
                "Fellway",
                "nothing is recalled",
            ],
            strict=True,
        )
    ),
)
def test_each_question_gets_its_evidence_within_the_budget(answers, question, evidence):
    assert evidence in answers[question]
    figures = re.search(r"([\d,]+) tokens, against ([\d,]+)", answers[question]).groups()
    tokens, full = (int(figure.replace(",", "")) for figure in figures)
    assert tokens <= _demo.BUDGET < full / 10


def test_each_answer_is_short_and_in_time_order(answers):
    for answer in answers.values():
        days = re.findall(r"^ +(\d{4}-\d\d-\d\d) ", answer, re.MULTILINE)
        assert days == sorted(days)
        assert len(days) <= 7
    assert re.search(r"(?s)4417.*4471", answers["What's the code for the bike shed?"])
    assert re.search(r"(?s)1\. Switch.*2\. Open.*3\. Close.*4\. Switch", "".join(answers.values()))


def test_stored_text_is_not_read_as_markup(monkeypatch):
    text = "I'm allergic to [bold]sesame[/italic] :smile:"
    monkeypatch.setattr(
        _demo, "messages", lambda *_: [{"role": "user", "content": text, "session": "a", "at": _demo.NOW}]
    )
    assert text in printed()


def test_a_wrong_setting_is_one_line_on_stderr(tmp_path):
    result = command("demo", folder=tmp_path, BIOMEM_OFFLINE="perhaps")
    assert result.returncode == 1
    assert re.fullmatch(r"biomem: .*BIOMEM_OFFLINE.*\n", result.stderr)
