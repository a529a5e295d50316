"""Against a model on loopback that knows only what is in its prompt."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks import answers, systems


def completion(model, prompt):
    if model == "reader":
        wanted = "Biscuit" if "greyhound" in prompt.rpartition("Question:")[2] else "Cremona"
        return f"<think>Biscuit or Cremona?</think>{wanted if wanted in prompt else 'I do not know.'}"
    gold, given = re.search(r"Gold answer: (.*)\nAnswer to grade: (.*)", prompt).groups()
    return "It depends." if model == "waffler" else "**Correct**" if gold in given else "WRONG."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body["model"]))
        reply = {"choices": [{"message": {"content": completion(body["model"], body["messages"][0]["content"])}}]}
        status, text = (self.server.script and self.server.script.pop(0)) or (200, json.dumps(reply))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Its `script` has a status and a body for each next request, or None for the model's own reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script = [], []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_MODEL", "reader")
        monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(answers, "PAUSES", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(server, locomo, tmp_path):
    def run(*options):
        usual = ["--grader", "grader", "--systems", "recent", "--workers", "1", "--json", str(tmp_path / "out.jsonl")]
        answers.main([str(locomo), *usual, *options])
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    return run


def test_the_model_is_right_only_where_the_system_recalled_the_answer(run, server, capsys):
    trials = run("--systems", "biomem", "recent", "--budgets", "200", "--workers", "3")
    assert [t["answer"] for t in trials] == ["Biscuit", "Cremona", "I do not know.", "I do not know."]
    printed = capsys.readouterr().out
    assert "2 questions, answered by reader, graded by grader" in printed
    assert re.search(r"\| biomem \| 200 \| 100.0 \| 0 \| 100.0 \| \d+ \| 100.0 \| 100.0 \|", printed)
    assert "| recent | 200 | 0.0 | 0 | 0.0 |" in printed
    sent = [("/v1/chat/completions", "Bearer made-up-key", model) for model in ("grader", "reader") for _ in range(4)]
    assert sorted(server.requests) == sent


def test_an_answer_without_a_verdict_is_counted_and_earns_nothing(run, capsys):
    assert [t["correct"] for t in run("--grader", "waffler")] == [None, None]
    assert "| recent | 1000 | 0.0 | 2 | 100.0 |" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [("CORRECT", True), ("Incorrect.", False), ("Not correct", None), ("Correct answer: Rome", None), ("", None)],
)
def test_a_verdict_is_never_guessed(reply, verdict):
    assert answers.read_verdict(reply) is verdict


def test_a_prompt_over_its_budget_is_wrong_and_costs_no_request(run, server, monkeypatch):
    monkeypatch.setitem(systems.SYSTEMS, "careless", lambda *_: lambda *_: systems.Answer("Biscuit Cremona " * 50))
    assert [t["correct"] for t in run("--systems", "careless", "--budgets", "20")] == [False, False]
    assert server.requests == []


def test_a_sample_is_the_same_for_each_run_and_needs_no_key(run, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    (trial,) = run("--questions", "1")
    assert run("--questions", "1") == [trial]
    assert {key for _, key, _ in server.requests} == {None}


def test_a_busy_server_is_asked_again(run, server):
    server.script = [(429, "Slow down"), (503, "")]
    assert [t["correct"] for t in run()] == [True, True]


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ([(401, "Bad key made-up-key")], r"status 401: Bad key <key>\). Check .*OPENAI_API_KEY"),
        ([(500, "")] * 3, "status 500"),
        ([(200, "<html>")], "not a chat completion"),
    ],
)
def test_a_failure_is_one_clear_line_and_keeps_the_answers_so_far(run, server, tmp_path, script, advice):
    server.script = [None, None, *script]
    with pytest.raises(SystemExit, match=advice):
        run()
    assert json.loads((tmp_path / "out.jsonl").read_text())["correct"] is True


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("OPENAI_BASE_URL", "", "give --base-url and --model"),
        ("OPENAI_BASE_URL", "/v1", "give an address such as"),
        ("OPENAI_API_KEY", "two words", "won't fit in a header"),
    ],
)
def test_a_missing_or_bad_option_is_named(run, monkeypatch, capsys, name, value, advice):
    monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        run()
    assert advice in capsys.readouterr().err
