import json
import re

import numpy as np
import pytest

from benchmarks import fit, guard, mechanisms, training
from biomem.recall import _model


def test_training_finds_the_signal_that_matters():
    random, examples = np.random.default_rng(0), []
    for _ in range(60):
        signals = random.normal(size=(2, 10))
        examples.append(training.Example(signals, signals[1] == signals[1].min(), np.zeros(10), "set", "0"))
    weights = training.fit(examples, ["noise", "cost"], {"set": 1}, penalty=0.001)
    assert weights["cost"] < -5 * abs(weights["noise"])


def test_fitted_weights_are_written_for_the_shipped_signals(locomo, hotpotqa, tmp_path, capsys):
    fit.main([str(locomo), str(hotpotqa), "--write", str(tmp_path / "weights.json"), "--hold-out", "set"])
    written = json.loads((tmp_path / "weights.json").read_text())
    assert {name: list(model) for name, model in written.items()} == {
        name: list(model) for name, model in _model.fitted().items()
    }
    assert "| locomo10 | set | 1000 | 2 |" in capsys.readouterr().out


def test_the_guard_fails_when_evidence_has_fallen(locomo, tmp_path):
    recorded = tmp_path / "recorded.json"
    arguments = [str(locomo.parent), "--recorded", str(recorded)]
    subset = {"data": locomo.name, "conversations": 1, "evidence": 100}
    recorded.write_text(json.dumps([{**subset, "budget": 200}]))
    guard.main(arguments)
    recorded.write_text(json.dumps([{**subset, "budget": 10}]))
    with pytest.raises(SystemExit, match="more than 2 points below"):
        guard.main(arguments)


def test_a_mechanism_is_measured_on_and_off(locomo, capsys):
    mechanisms.main([str(locomo), "--only", "cache"])
    assert re.search(r"loads of the FAQ in a loop \| (0\.\d|1\.0) \| 5\.0 ", capsys.readouterr().out)
