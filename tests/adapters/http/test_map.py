import importlib.util
import sys

import numpy as np
import pytest

from biomem.adapters.http import create_app

TOPICS = {
    "food": ["I baked sourdough bread", "The bread dough needs more flour", "Knead the dough, then bake the bread"],
    "code": ["The Python test fails", "Fix the Python import error in the test", "A Python error broke the test run"],
}


def draw(client, **body):
    found = client.post("/inspector/map", json=body).raise_for_status().json()
    return found, dict(zip(found["id"], zip(found["x"], found["y"], strict=True), strict=True))


def say(memory, texts, role="user"):
    return [record.id for record in memory.add_messages([{"role": role, "content": text} for text in texts])]


@pytest.mark.parametrize("embedder", [None, "none"])
def test_alike_records_lie_together_and_newcomers_move_nothing(open_memory, start, embedder):
    memory = open_memory(embedder=embedder)
    client = start(create_app(memory, api_key="test-key"))
    assert draw(client)[1] == {}
    ids = {topic: say(memory, [f"{text} ({i})" for i in range(6) for text in texts]) for topic, texts in TOPICS.items()}
    first, before = draw(client)
    (new,) = say(memory, ["Bake the bread dough with rye flour"])
    memory.update(ids["food"][0], metadata={"kept": "in place"})
    memory.forget(gone := ids["code"].pop())
    second, after = draw(client)
    assert second["layout"] == first["layout"]
    assert {**before, new: after[new]} == {**after, gone: before[gone]}
    distance = {topic: np.linalg.norm(np.mean([after[i] for i in ids[topic]], axis=0) - after[new]) for topic in ids}
    assert distance["food"] < distance["code"]
    third, again = draw(client, again=True)
    assert third["layout"] != first["layout"]
    assert again != after


def test_a_map_that_began_with_one_record_still_spreads_out(client, own):
    say(own, ["Hello"])
    draw(client)
    say(own, [text for texts in TOPICS.values() for text in texts])
    points = np.array(list(draw(client)[1].values()))
    assert np.abs(points).max() <= 1
    assert np.ptp(points, axis=0).min() > 0.3


def test_a_large_memory_is_sampled_steadily_and_a_filter_reaches_all_of_it(open_memory, start):
    memory = open_memory(embedder="none")
    client = start(create_app(memory, api_key="test-key"))
    rare = say(memory, [f"Rare reply {i}" for i in range(9)], "assistant")
    say(memory, [f"Parcel {i} went to depot {i % 7}" for i in range(300)])
    found, before = draw(client, limit=50)
    assert (len(before), found["matching"], found["roles"]) == (50, 309, {"user": 300, "assistant": 9})
    (new,) = say(memory, ["One more parcel"])
    after = draw(client, limit=50)[1]
    assert new in after
    assert len(before.items() & after.items()) >= 49
    filtered = draw(client, limit=50, where={"role": "assistant"})[1]
    assert list(filtered) == rare
    assert filtered.items() <= draw(client, limit=50, include=rare)[1].items()


def test_a_umap_that_cannot_be_loaded_gives_way_to_pca(demo, start, tmp_path, monkeypatch):
    (tmp_path / "umap.py").write_text("raise ImportError('Numba needs another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "umap", raising=False)
    client = start(create_app(demo, api_key="test-key"))
    assert draw(client, wait=False)[0]["provisional"]
    with pytest.warns(UserWarning, match="Numba needs another NumPy"):
        assert draw(client)[0]["method"] == "PCA"
    assert not draw(client, wait=False)[0]["provisional"]


# umap-learn is optional, and compiles for minutes. Where it is absent, this takes its place to test our side.
STAND_IN = """
import numpy

class UMAP:
    def __init__(self, **options):
        pass

    def fit_transform(self, vectors):
        left, sizes, _ = numpy.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
        return (left * sizes)[:, :2]
"""


def test_umap_is_used_where_it_is_installed_and_a_newcomer_joins_its_like(client, own, tmp_path, monkeypatch, request):
    if importlib.util.find_spec("umap") is None:
        (tmp_path / "umap.py").write_text(STAND_IN)
        monkeypatch.syspath_prepend(tmp_path)
        request.addfinalizer(lambda: sys.modules.pop("umap", None))
    ids = {topic: say(own, [f"{text} ({i})" for i in range(6) for text in texts]) for topic, texts in TOPICS.items()}
    found, before = draw(client)
    assert found["method"] == "UMAP"
    (new,) = say(own, ["Bake the bread dough with rye flour"])
    after = draw(client)[1]
    assert before.items() < after.items()
    assert min(before, key=lambda old: np.linalg.norm(np.subtract(before[old], after[new]))) in ids["food"]
