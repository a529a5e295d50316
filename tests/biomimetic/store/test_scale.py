"""The scale benchmark runs, at a toy size. Its figures are not tested."""

import json

from benchmarks import scale


def test_the_scale_benchmark_compares_both_sides(tmp_path, capsys):
    turns = [{"speaker": "Ana", "dia_id": f"D1:{n}", "text": f"The number {n} bus was late again."} for n in range(20)]
    questions = [
        {"question": f"Was bus {n} late?", "answer": "Yes", "evidence": [f"D1:{n}"], "category": 4} for n in range(7)
    ]
    conversation = {"session_1_date_time": "1:56 pm on 8 May, 2023", "session_1": turns}
    (tmp_path / "locomo.json").write_text(
        json.dumps([{"sample_id": "a", "conversation": conversation, "qa": questions}])
    )
    scale.main([str(tmp_path / "locomo.json"), "--sizes", "20", "--repeats", "7", "--parts", "context", "bulk"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0].split()[0] for row in rows] == ["`context`", "`context`", "Importing"]
    assert all(float(row[-1]) > 0 for row in rows)
