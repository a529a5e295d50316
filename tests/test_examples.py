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
