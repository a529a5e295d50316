"""The shortcuts that large memories take give what the plain way gives."""

import numpy as np
import pytest

from biomem.store import _vectors
from biomem.store._arrays import best


@pytest.mark.parametrize("size", [0, 5, 300, 20_011])
def test_best_is_a_stable_sort_s_start(size):
    dice = np.random.default_rng(size)
    for scores in (dice.normal(size=size), dice.integers(0, 4, size), np.arange(size), np.arange(size) % 524 == 0):
        for count in (0, 1, 6, 400):
            wanted = np.argsort(-scores.astype(float), kind="stable")[:count]
            assert best(scores.astype(float), count).tolist() == wanted.tolist()


def test_a_large_table_gives_back_its_vectors_and_shortlists_by_agreeing_signs(monkeypatch):
    monkeypatch.setattr(_vectors, "EXACT_LIMIT", 50)
    dice = np.random.default_rng(0)
    vectors = (dice.normal(size=(200, 100)) * dice.choice([0, 1e-6, 0.1], (200, 100))).astype(np.float16)
    table = _vectors.VectorTable(100)
    for start in range(0, 200, 40):
        table.extend(vectors[start : start + 40])
    assert not table.small
    assert np.array_equal(table.take(np.arange(200)), vectors.astype(np.float32))
    query, allowed = dice.normal(size=100).astype(np.float32), np.arange(200) % 3 > 0
    order = np.argsort(((vectors > 0) != (query > 0)).sum(axis=1), kind="stable")
    assert table.shortlist(query, None, 20).tolist() == order[:20].tolist()
    assert table.shortlist(query, allowed, 20).tolist() == order[allowed[order]][:20].tolist()
