import json
import re
from contextlib import ExitStack

import numpy as np
import pytest

from benchmarks import encryption, evidence, forgetting, plot, silence, systems, wrapping
from benchmarks._command import Stores
from benchmarks.corpora import load


def measured(tmp_path, data, *options):
    saved = tmp_path / "rows.jsonl"
    evidence.main([str(data), "--json", str(saved), *map(str, options)])
    return {row["system"]: row for row in map(json.loads, saved.read_text().splitlines())}


def test_every_system_but_recent_finds_old_evidence(locomo, tmp_path, capsys):
    rows = measured(tmp_path, locomo, "--systems", *systems.SYSTEMS, "--budgets", 200)
    assert {name: row["evidence"] for name, row in rows.items()} == dict.fromkeys(systems.SYSTEMS, 100) | {"recent": 0}
    assert all(0 < row["mean_tokens"] <= 200 and row["over_budget"] == 0 for row in rows.values())
    assert sum(rows["biomem"]["levels"].values()) == pytest.approx(100, abs=0.2)
    printed = capsys.readouterr().out
    assert "| recent | 200 | 0.0 | 0.0 |" in printed
    assert "| multi-hop (1) | single-hop (1) |" in printed
    assert "| FULL | CHUNKS | SUMMARY |" in printed


def test_a_prompt_over_its_budget_scores_nothing(locomo, tmp_path, monkeypatch):
    def careless(*arguments):
        answer = systems.recent(*arguments)
        return lambda question, budget: answer(question, 10_000)

    monkeypatch.setitem(systems.SYSTEMS, "careless", careless)
    tight, ample = evidence.measure("careless", load(locomo), [100, 10_000], Stores(tmp_path, systems.MODEL))
    assert (tight["evidence"], tight["over_budget"], ample["evidence"], ample["over_budget"]) == (0, 2, 100, 0)


def test_a_kept_store_is_not_filled_again(hotpotqa, tmp_path):
    options = ("--systems", "biomem", "--stores", tmp_path / "stores")
    first = measured(tmp_path, hotpotqa, *options)["biomem"]
    witness = tmp_path / "stores/hotpot_dev/biomem/hotpotqa/witness"
    witness.touch()
    assert measured(tmp_path, hotpotqa, *options)["biomem"]["evidence"] == first["evidence"] == 100
    assert witness.exists()


def test_each_embedder_has_its_own_stores(locomo, tmp_path):
    (conversation,) = load(locomo)
    folders = {Stores(tmp_path, name).folder("chroma", conversation) for name in (systems.MODEL, "a/m", "/a/m", "../m")}
    assert [folder.parent.parent for folder in folders] == [tmp_path] * 4


@pytest.mark.parametrize("system", ["biomem", "chroma", "hybrid"])
def test_the_embedder_reaches_each_system(locomo, tmp_path, system):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SystemExit, match=r"error: .*must hold tokenizer\.json"):
        measured(tmp_path, locomo, "--systems", system, "--embedder", tmp_path / "empty")


def test_hybrid_finds_chinese_by_its_words_alone(madial, tmp_path, monkeypatch):
    monkeypatch.setattr(systems, "embed", lambda text, embedder: np.ones(2))
    (conversation,) = load(madial)
    answer = systems.hybrid(conversation, tmp_path, ExitStack())
    assert "下国际象棋" in answer("今天我又想起了国际象棋", 30).text
    assert "放风筝" in answer("我们再去放风筝吧", 30).text


def test_missing_data_is_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"error: Can't read .*absent\.json"):
        evidence.main([str(tmp_path / "absent.json")])


def test_encryption_times_each_call_on_both_stores(locomo, capsys):
    encryption.main([str(locomo), "--calls", "2", "--embedder", "none"])
    rows = re.findall(r"^\| (\w+) \| (\d+) (?:\| [\d.]+ ){4}\|", capsys.readouterr().out, re.MULTILINE)
    assert rows == [("context", "2"), ("add", "2")]


def test_silence_counts_the_tokens_spent_on_unrelated_questions(locomo, hotpotqa, capsys):
    silence.main([str(locomo), str(hotpotqa), "--systems", "biomem", "recent", "--budget", "100"])
    medians = dict(re.findall(r"^\| (\w+) \| 100 \| 1 \| (\d+) \|", capsys.readouterr().out, re.MULTILINE))
    assert int(medians["biomem"]) == 0
    assert 50 < int(medians["recent"]) <= 100


def test_the_plot_has_a_panel_for_each_set_and_a_line_for_each_system(tmp_path):
    points = [("a", "biomem", 1000, 80), ("a", "biomem", 250, 60), ("a", "chroma", 250, 40), ("b", "other", 500, 9)]
    rows = [dict(zip(("data", "system", "budget", "evidence"), point, strict=True)) for point in points]
    drawn = {
        axes.get_title(): {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
        for axes in plot.draw(rows).axes
    }
    assert drawn == {"a": {"biomem": [[250, 60], [1000, 80]], "chroma": [[250, 40]]}, "b": {"other": [[500, 9]]}}
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    plot.main([str(tmp_path / "rows.jsonl"), "--out", str(tmp_path / "chart.png")])
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_wrapping_times_each_size(locomo, capsys):
    wrapping.main([str(locomo), "--sizes", "30", "60"])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [(row.split()[1], row.count(" times)")) for row in rows] == [("30", 2), ("60", 2)]


def test_requests_to_forget_are_scored_by_what_is_still_recalled(tmp_path, capsys):
    case = {"said": ["My salary is 85k.", "I keep bees."], "request": "Please forget my salary."}
    cases = [
        {**case, "gone": ["85k"], "kept": ["bees"]},
        {**case, "gone": ["bees"], "kept": []},
        {**case, "gone": [], "kept": ["85k"]},
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    forgetting.main(["--cases", str(tmp_path / "cases.jsonl")])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert rows == ["| near miss: hid something | 1 |", "| request: hidden | 1 |", "| request: still recalled | 1 |"]
