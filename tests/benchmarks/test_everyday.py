import json
import re
from collections import Counter

import pytest

from benchmarks import everyday, guard

LOCKER = "kind: fact\n3 a user: My gym locker is number 481.\nask 15: Which gym locker is mine?\n"


@pytest.fixture
def cases(tmp_path, monkeypatch):
    """Four situations. The second fails both ways, and the third only among the filler."""
    stamps = "kind: quiet\nask 15: Which postage stamps do I collect?\navoid: lighthouses"
    blocks = [LOCKER + "need: 481", LOCKER + "need: 999", stamps, "kind: other\nask 1: Hello\navoid: 481"]
    (tmp_path / "scenarios.txt").write_text("\n\n".join(blocks))
    (tmp_path / "filler.txt").write_text("I collect postage stamps with lighthouses. | What a fine hobby.\n")
    monkeypatch.setattr(everyday, "CASES", tmp_path)


def rows(printed):
    return re.findall(r"^\| (\w+) \| (\d+) \| ([\d.]+) \|", printed, re.MULTILINE)


def test_every_line_of_the_shipped_situations_is_read():
    situations = everyday.situations()
    assert list(Counter(case.kind for case in situations).values()) == [20] * 13
    for case in situations:
        checks = re.findall(r"^(?:need: .+|avoid: .+|pair: .+ -> .+)$", case.text, re.MULTILINE)
        assert checks
        assert len(case.text.splitlines()) == 1 + len(case.history) + len(case.asks) + len(checks)


@pytest.mark.parametrize(
    ("prompt", "passes"),
    [
        ("GYM\n locker", True),
        ("gym", False),
        ("gym locker, pool", False),
        ("gym locker 418", False),
        ("gym locker 418, 481", True),
        ("gym locker" + " word" * 998, True),
        ("gym locker" + " word" * 1000, False),
    ],
    ids=["any case and spacing", "lacking", "misleading", "stale", "corrected", "full", "over budget"],
)
def test_a_prompt_must_meet_every_check(prompt, passes):
    assert everyday.situation(LOCKER + "need: gym locker\navoid: pool\npair: 418 -> 481").passes(prompt) is passes


def test_a_situation_must_pass_alone_and_among_filler(cases, capsys):
    everyday.main(["--kinds", "fact", "quiet", "--misses"])
    printed = capsys.readouterr().out
    assert rows(printed) == [("fact", "2", "50.0"), ("quiet", "1", "0.0"), ("all", "3", "33.3")]
    misses = re.findall(r"(\w+)\n--- (.*):", printed)
    assert misses == [("999", "sent"), ("999", "sent, among filler"), ("lighthouses", "sent, among filler")]


def test_the_limit_is_for_each_kind(cases, capsys):
    everyday.main(["--limit", "1"])
    printed = capsys.readouterr().out
    assert [row[:2] for row in rows(printed)] == [("fact", "1"), ("quiet", "1"), ("other", "1"), ("all", "3")]
    assert "--- sent" not in printed


def test_without_other_data_the_guard_checks_and_records_only_everyday(cases, tmp_path, capsys):
    recorded = tmp_path / "recorded.json"
    other = {"data": "locomo", "conversations": 2, "budget": 1000, "evidence": 90}

    def run(figure, *options):
        own = {"data": "everyday", "conversations": 2, "allowed_fall": 3, "evidence": figure}
        recorded.write_text(json.dumps([own, other]))
        guard.main(["--recorded", str(recorded), *options])

    run(53)
    assert "| locomo |  | 90 | 2.0 | not run |" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="everyday is more than 3 points below"):
        run(53.1)
    run(100, "--record")
    assert [subset["evidence"] for subset in json.loads(recorded.read_text())] == [50, 90]
