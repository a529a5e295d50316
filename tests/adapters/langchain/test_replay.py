"""Generated transcripts through a real agent and the providers' own clients, against servers as strict as theirs."""

import json
import random

import anthropic
import openai
import pytest
from langchain_core.messages import HumanMessage, ToolMessage

from benchmarks import replay
from benchmarks._providers import SERVERS, serving
from tests.adapters.langchain.support import calls
from tests.conversations import TOOLS, assistant, call, prose, result, tool_output, user


def transcript(seed):
    """With parallel calls, ids that are used again, and results from empty to huge."""
    rng, messages = random.Random(seed), [{"role": "system", "content": "Be brief."}]
    for turn in range(3):
        messages.append(user(f"Question {turn}: {prose(rng, 2)}"))
        for _ in range(rng.randint(1, 3)):
            ids = [f"call_{n}" for n in range(rng.randint(1, 3))]
            messages.append(assistant(None, tool_calls=[call(i, query=prose(rng, 1)) for i in ids]))
            messages += [result(i, tool_output(rng)) for i in ids]
        messages.append(assistant(prose(rng, 2)))
    return {"messages": messages, "tools": TOOLS}


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize(("options", "status"), [([], 0), (["--without-biomem"], 1)])
def test_no_request_is_refused_or_over_budget(tmp_path, monkeypatch, capsys, server, options, status):
    monkeypatch.setenv("BIOMEM_EMBEDDER", "none")
    runs = [transcript(seed) for seed in range(2)]
    (tmp_path / "runs.json").write_text(json.dumps(runs))
    assert replay.main([str(tmp_path / "runs.json"), "--budgets", "900", "--servers", server, *options]) == status
    header, _, row = ([cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines())
    figures = dict(zip(header, row, strict=True))
    assert int(figures["Requests"]) == sum(m["role"] == "assistant" for run in runs for m in run["messages"])
    assert int(figures["Overflow"]) > 5
    assert (figures["Refused"], figures["Over budget"] != "0") == ("0", bool(status))
    assert all(int(figures[key]) > 5 for key in ("With recall", "With the rule")) != bool(status)


HELLO, FOUND = HumanMessage("Hello"), ToolMessage("Rain.", tool_call_id="call_1")


@pytest.mark.parametrize(
    ("server", "wrong"),
    [
        ("openai", lambda reply: [HELLO, FOUND, HELLO]),
        ("openai", lambda reply: [HELLO, calls("search"), HELLO]),
        ("alternating", lambda reply: [HELLO, HELLO]),
        ("binding", lambda reply: [HumanMessage("Hi"), reply, HELLO]),
        ("open-round", lambda reply: [HELLO, calls("search"), FOUND]),
    ],
)
def test_each_server_refuses_what_its_provider_would(server, wrong):
    with serving(SERVERS[server](), lambda *_: assistant("Hi")) as model:
        reply = model.invoke([HELLO])
        assert model.invoke([HELLO, reply, HELLO]).text == "Hi"
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
            model.invoke(wrong(reply))
