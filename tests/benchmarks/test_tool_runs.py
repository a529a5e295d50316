import pytest

from benchmarks import resending, tool_runs
from tests.conversations import assistant, tool_round, user


def test_an_id_from_a_step_that_left_is_kept_by_biomem_and_lost_by_trimming(write, capsys, monkeypatch):
    monkeypatch.setenv("BIOMEM_EMBEDDER", "none")
    run = [user("Cancel my booking."), *tool_round("a", '{"booking": "ZX81QL"}')]
    for i in range(5):
        run += tool_round(f"b{i}", "No rule applies to this fare. " * 20)
    run += [*tool_round("c", "Cancelled", booking="ZX81QL"), assistant("Done.")]
    assert tool_runs.main([str(write("runs.json", [run])), "--budgets", "600"]) == 0
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines())
    assert [row[header.index("Ids kept")] for row in rows] == ["1 (100.0%)", "0 (0.0%)"]
    assert [row[header.index("First request kept")][-7:] for row in rows] == ["100.0%)", " (0.0%)"]


def test_a_file_that_holds_no_transcripts_is_named(write):
    with pytest.raises(SystemExit, match=r"runs\.json is not a JSON list"):
        tool_runs.main([str(write("runs.json", {"a": 1}))])


def test_resending_times_both_sides(locomo, capsys, monkeypatch):
    monkeypatch.setenv("BIOMEM_EMBEDDER", "none")
    monkeypatch.setattr(resending, "checked_out", lambda commit: "absent")  # An export of the project has no history.
    resending.main([str(locomo)])
    row = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert row[0] == "A turn with 22 resent messages"
    assert float(row[-1]) > 0
