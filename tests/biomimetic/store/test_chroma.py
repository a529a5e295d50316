import gc
import itertools
import threading
import time

import pytest

from biomem import Memory, Settings, StoreError
from biomem.store import _chroma, _chroma_embedded, _chroma_sync, _vectors
from tests.biomimetic.store.places import chroma_processes, eventually, fill, hashed_words, parcel, path_of, texts


def collections(memory):
    """Each indexed user's vectors."""
    engine = memory._view.engine
    fed = engine.chroma.catch_up().fed
    numbers = {user: engine.ledger.revision(memory.for_user(user)._view.space)[0] for user in memory.users()}
    return {user: fed[number].vectors for user, number in numbers.items() if number in fed}


def test_chroma_follows_every_kind_of_write_and_recall_sees_each_at_once(place, monkeypatch):
    monkeypatch.setattr(_chroma_sync, "PAGE", 40)
    memory, elsewhere = place.open(search="chroma"), place.open()
    fill(memory, range(100))
    long = memory.add_document(" ".join(map(parcel, range(1000, 2500))), source="long")
    assert path_of(memory, 7) == "chroma"
    before = memory.admin.check()
    assert before.indexed == before.vectors > 140

    elsewhere.add(parcel(500))
    elsewhere.update("3", text=parcel(501))
    elsewhere.forget("4")
    elsewhere.add_document(parcel(502), source=long.source)
    assert [path_of(memory, number) for number in (500, 501, 502)] == ["chroma"] * 3
    assert not {parcel(3), parcel(4)} & {*texts(memory, parcel(3)), *texts(memory, parcel(4))}
    after = memory.admin.check()
    assert (after.problems, after.indexed) == ((), 101)
    narrow = memory.context(parcel(9), where={"id": "9"})
    assert (narrow.explain().search, [item.record.id for item in narrow.items]) == ("exact scan", ["9"])


def test_feeding_that_stops_and_resumes_misses_no_record_that_was_used_meanwhile(served, monkeypatch):
    monkeypatch.setattr(_chroma_sync, "PAGE", 10)
    writer, memory = served.open(), served.open(search="auto")
    fill(writer, range(34))
    fill(memory, [34])
    pages = iter([True, False])
    assert not memory._view.engine.chroma._attempt(lambda: next(pages))
    assert [progress.vectors for progress in memory._view.engine.chroma._sync.fed.values()] == [10]
    writer.strengthen("30")
    writer.forget("2")
    check = served.open(search="auto").admin.check()
    assert (check.problems, check.indexed) == ((), 34)


def test_the_three_search_paths_find_the_same(served, hurried):
    fill(served.open(), range(90))

    def answers(search):
        memory = served.open(search=search)
        return path_of(memory), [texts(memory, f"Where did p{number}x go?")[0] for number in range(0, 90, 9)]

    expected = [parcel(number) for number in range(0, 90, 9)]
    assert answers("scan") == ("exact scan", expected)
    fill(served.open(), range(90, 2000))
    assert [answers("scan"), answers("chroma")] == [("sign-bit scan", expected), ("chroma", expected)]


def test_collections_are_capped_and_half_are_kept_for_large_memories(served, monkeypatch):
    monkeypatch.setattr(_vectors, "EXACT_LIMIT", 30)
    memory = served.open(search="auto", chroma_collections=2)
    for user, size in {"ann": 5, "bo": 20, "cy": 10}.items():
        fill(served.open().for_user(user), range(size))
    assert collections(memory) == {"bo": 20}
    fill(memory.for_user("ann"), range(40))
    assert collections(memory) == {"ann": 40, "bo": 20}
    forced = served.open(search="chroma", chroma_collections=2)
    assert [path_of(forced.for_user(user)) for user in ("ann", "cy")] == ["chroma", "exact scan"]
    assert collections(served.open(search="auto", chroma_collections=1)) == {"ann": 40}


def test_a_short_lived_process_does_not_start_chroma(embedded, monkeypatch):
    monkeypatch.setattr(_chroma, "INTERVAL_SECONDS", 600)
    with embedded.open(search="auto") as memory:
        fill(memory, range(300))
        memory.for_user("small").add(parcel(0))
        assert path_of(memory) == "exact scan"
    assert not (embedded.folder / "chroma").exists()
    assert collections(embedded.open(search="auto")) == {"default": 300, "small": 1}


def test_a_cold_start_scans_and_a_process_that_stays_moves_to_chroma(embedded, hurried):
    fill(embedded.open(), range(150))
    memory = embedded.open(search="auto")
    assert path_of(memory) == "sign-bit scan"
    eventually(lambda: path_of(memory) == "chroma")
    embedded.open().add(parcel(500))
    eventually(lambda: [progress.vectors for progress in memory._view.engine.chroma._sync.fed.values()] == [151])


def test_feeding_leaves_the_interpreter_to_the_application(embedded):
    """Chroma holds the interpreter lock while it writes, so in this process nothing would run during a `put`."""
    memory, beats, during = embedded.open(search="auto"), itertools.count(), []
    fill(embedded.open(), range(1000))
    put = _chroma_embedded.EmbeddedChroma.put

    def watched(*arguments):
        before = next(beats)
        put(*arguments)
        during.append(next(beats) - before)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_chroma_embedded.EmbeddedChroma, "put", watched)
        feeding = threading.Thread(target=memory.admin.check)
        feeding.start()
        while feeding.is_alive():
            next(beats)
            time.sleep(0.001)
    assert max(during) > 20


def test_a_lost_or_damaged_index_is_rebuilt_with_a_warning(embedded, hurried, caplog):
    index = embedded.folder / "chroma"

    def flip_vectors():
        (file,) = index.glob("*/data_level0.bin")
        file.write_bytes(b"\x7f" * file.stat().st_size)

    def ruin_its_database():
        (index / "chroma.sqlite3").write_bytes(b"not a database" * 1000)

    with embedded.open(search="chroma") as memory:
        fill(memory, range(120))
        assert path_of(memory) == "chroma"
    for damage in (flip_vectors, ruin_its_database, lambda: index.rename(index.parent.parent / "lost")):
        caplog.clear()
        damage()
        with embedded.open(search="chroma") as memory:
            eventually(lambda: path_of(memory) == "chroma")
            assert (memory.admin.check().indexed, len(caplog.messages)) == (120, 1)
        assert "nothing is lost" in caplog.text


def test_recall_outlasts_a_crash_of_chroma(embedded, hurried, caplog):
    memory = embedded.open(search="auto")
    fill(memory, range(120))
    eventually(lambda: path_of(memory) == "chroma")
    (process,) = chroma_processes(embedded.folder)
    process.kill()
    assert path_of(memory) == "sign-bit scan"
    memory.add(parcel(500))
    eventually(lambda: path_of(memory, 500) == "chroma")
    assert len(caplog.messages) == 1


def test_where_chroma_can_not_start_memory_works_and_maintenance_says_why(embedded, monkeypatch, caplog):
    monkeypatch.setattr(_chroma_embedded, "_interpreter", lambda: str(embedded.folder / "no-python"))
    memory = embedded.open(search="chroma")
    fill(memory, range(5))
    assert [path_of(memory), path_of(memory)] == ["exact scan"] * 2
    assert len(caplog.messages) == 1
    with pytest.raises(StoreError, match="can't be started"):
        memory.admin.reindex()


def test_a_store_that_is_dropped_unclosed_lets_chroma_go(embedded, hurried):
    memory = Memory(embedded.folder, embedder=hashed_words, token_counter=len, settings=Settings(search="chroma"))
    memory.add(parcel(0))
    assert path_of(memory) == "chroma"
    assert chroma_processes(embedded.folder)
    del memory
    gc.collect()
    eventually(lambda: not chroma_processes(embedded.folder))


def test_a_restored_ledger_does_not_trust_a_newer_index(served, caplog):
    with served.open(search="auto") as memory:
        for number in range(4):
            memory.add(parcel(number))
    served.execute("DELETE FROM biomem_records WHERE revision > 2")
    served.execute("UPDATE biomem_spaces SET revision = 2")
    check = served.open(search="auto").admin.check()
    assert (check.problems, check.indexed) == ((), 2)
    assert "rebuilt" in caplog.text


def test_embedded_chroma_waits_for_a_large_memory_and_then_loses_what_any_forgets(embedded, hurried):
    memory = embedded.open(search="auto")
    fill(memory, range(20))
    assert memory._view.engine.chroma._thread is None
    assert memory.admin.check().indexed == 20
    memory.close()
    (memory := embedded.open(search="auto")).forget("3")
    chroma = memory._view.engine.chroma
    eventually(lambda: chroma._sync and [progress.vectors for progress in chroma._sync.fed.values()] == [19])
