"""Generated transcripts through a real agent and OpenAI's own client, against a server as strict as OpenAI's."""

import json
import random

import openai
import pytest
from langchain_core.messages import HumanMessage, ToolMessage

from benchmarks import replay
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


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--without-biomem"], 1)])
def test_no_request_is_rejected_or_over_budget_though_the_histories_are(tmp_path, monkeypatch, capsys, options, status):
    monkeypatch.setenv("BIOMEM_EMBEDDER", "none")
    runs = [transcript(seed) for seed in range(2)]
    (tmp_path / "runs.json").write_text(json.dumps(runs))
    assert replay.main([str(tmp_path / "runs.json"), "--budgets", "700", *options]) == status
    header, _, row = ([cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines())
    figures = dict(zip(header, row, strict=True))
    assert int(figures["Requests"]) == sum(m["role"] == "assistant" for run in runs for m in run["messages"])
    assert int(figures["History over budget"]) > 5
    assert (figures["Rejected"], figures["Over budget"]) == ("0", figures["History over budget"] if status else "0")


@pytest.mark.parametrize("stray", [ToolMessage("Rain.", tool_call_id="call_1"), calls("search")])
def test_the_server_rejects_a_call_or_a_result_without_the_other(stray):
    with replay.provider(lambda body: assistant("Hi")) as url:
        assert replay.client(url).invoke("Hello").text == "Hi"
        with pytest.raises(openai.BadRequestError):
            replay.client(url).invoke([HumanMessage("Hello"), stray, HumanMessage("Go on")])
