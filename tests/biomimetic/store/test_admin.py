import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from biomem import InputError, Settings, SettingsError, StoreError
from biomem.admin._admin import maintenance
from biomem.store._schema import tables
from tests.biomimetic.store.places import Place, eventually, fill, hashed_words, parcel, path_of, texts
from tests.servers import free_port

CALL = {"id": "c", "type": "function", "function": {"name": "track", "arguments": "{}"}}
TURN = [
    {"role": "user", "content": "Track my parcel, please."},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "At the depot."},
    {"role": "assistant", "content": "It is at the depot."},
    {"role": "user", "content": "Thanks, that worked. When does the depot open?"},
]


def narrower(texts):
    return hashed_words(texts)[:, :48]


def furnish(memory):
    """Something in every table."""
    fill(memory, range(20))
    memory.update("1", text="Text with a NUL \0 in it.")
    memory.forget("2")
    memory.library("handbook").add_document("Depots open at nine.", source="hours.md")
    memory.assemble(TURN, session="chat")


def contents(place):
    def plain(row):
        return [bytes(value) if isinstance(value, memoryview) else value for value in row]

    names = tables.tables.keys() - {"biomem_meta"}
    return {name: sorted(map(plain, place.execute(f"SELECT * FROM {name}")), key=lambda row: row[:2]) for name in names}


def test_a_backup_holds_every_table_and_opens_as_a_store(place, tmp_path):
    furnish(memory := place.open())
    copy = memory.admin.backup(tmp_path / "backup")
    assert (copy.memories, copy.records) == (2, 25)
    with Place(tmp_path / "backup") as backup:
        assert all(contents(place).values())
        assert contents(backup) == contents(place)
        restored = backup.open()
        assert restored.context(parcel(5)).text == memory.context(parcel(5)).text
        restored.add(parcel(99))
        assert (restored.admin.check().problems, restored.count()) == ((), memory.count() + 1)
    (tmp_path / "file").touch()
    for taken in (tmp_path / "backup", tmp_path / "file", "", None):
        with pytest.raises(InputError, match="Give a"):
            memory.admin.backup(taken)


def test_a_backup_during_writes_is_of_one_instant(place, tmp_path):
    memory, stop = place.open(), threading.Event()

    def write():
        while not stop.is_set():
            fill(memory, range(memory.count(), memory.count() + 7))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            eventually(memory.count)
            copies = [memory.admin.backup(tmp_path / str(number)) for number in range(3)]
        finally:
            stop.set()
        writing.result()
    for number, copy in enumerate(copies):
        with Place(tmp_path / str(number)) as backup:
            check = backup.open().admin.check()
        assert (check.problems, check.records, check.records % 7) == ((), copy.records, 0)


def test_an_embedded_store_is_copied_to_the_servers(embedded, served):
    furnish(memory := embedded.open())
    with pytest.raises(StoreError, match="Chroma"):
        memory.admin.copy_to(served.settings["database_url"], chroma_url=f"http://127.0.0.1:{free_port()}")
    copy = memory.admin.copy_to(**served.settings)
    assert (copy.records, copy.where.startswith("postgresql://127.0.0.1")) == (25, True)
    assert contents(served) == contents(embedded)
    moved = served.open(search="chroma")
    assert path_of(moved, 5) == "chroma"
    assert moved.context(parcel(5)).text == memory.context(parcel(5)).text
    moved.for_user("new").assemble(TURN, session="chat")  # Every counter goes on from where it was.
    assert moved.admin.check().problems == ()
    with pytest.raises(InputError, match="already holds"):
        memory.admin.copy_to(**served.settings)
    with pytest.raises(SettingsError, match="postgresql://"):
        memory.admin.copy_to("sqlite:///other")


def test_reindex_converts_everything_to_a_new_embedder_while_others_write(place):
    memory, other, seen = place.open(search="chroma" if place.settings else "scan"), place.open(), []
    furnish(memory)
    late = []

    def meanwhile(done, total):
        seen.append((done, total))
        other.update("3", text=parcel(300))
        other.forget("4")

    def embed(texts):
        if parcel(300) in texts and not late:  # During the last pass before the lock is taken.
            late.append(other.add(parcel(301)))
        return narrower(texts)

    result = memory.admin.reindex(embed, progress=meanwhile)
    assert (result.embedded, result.indexed, seen) == (25, 25 if place.settings else None, [(25, 25)])
    assert [path_of(memory, number) for number in (0, 300, 301)] == ["chroma" if place.settings else "exact scan"] * 3
    ((vector,),) = place.execute("SELECT vector FROM biomem_engrams")
    (wanted,) = narrower([TURN[0]["content"]])
    assert np.frombuffer(vector, "<f2") == pytest.approx(wanted / np.linalg.norm(wanted), abs=1e-3)
    assert parcel(0) in memory.context(parcel(0), session="chat").text  # The last question had an old vector.
    assert (memory.admin.check().problems, len(memory.versions("1")), memory.get("4")) == ((), 1, None)
    for attempt in (other.count, lambda: other.for_user("new").add(parcel(1)), place.open):
        with pytest.raises(StoreError, match="embedder"):
            attempt()
    assert texts(place.open(narrower), "p300x")[0] == parcel(300)


def test_a_conversion_that_fails_changes_nothing(place):
    def fragile(texts):
        if parcel(299) in texts:
            raise ConnectionError("quota exceeded")
        return narrower(texts)

    fill(memory := place.open(), range(300))
    before = contents(place)
    with pytest.raises(ConnectionError):
        memory.admin.reindex(fragile)
    assert contents(place) == before
    assert texts(memory, "p7x")[0] == texts(place.open(), "p7x")[0] == parcel(7)


def test_a_store_is_maintained_without_its_embedder_and_gains_or_loses_vectors(embedded):
    with embedded.open() as memory:
        furnish(memory)
    for embedder, vectors in (("none", 0), (narrower, 25)):
        with maintenance(Settings(search="scan", path=embedded.folder)) as admin:
            admin.reindex(embedder)
            assert (admin.check().problems, admin.check().vectors) == ((), vectors)
        with embedded.open(embedder) as memory:
            assert texts(memory, "p7x")[0] == parcel(7)
        assert embedded.execute("SELECT length(vector) FROM biomem_engrams") == [(96 if vectors else 0,)]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("UPDATE biomem_records SET vectors = substr(vectors, 3) WHERE id = '5'", "'5', have damaged vectors"),
        ("UPDATE biomem_records SET terms = substr(terms, 5) WHERE id = '5'", "'5', have a damaged word index"),
        ("UPDATE biomem_records SET metadata = '{' WHERE id = '5'", "aren't JSON"),
        ("UPDATE biomem_records SET text = 'left' WHERE id = '2'", "still have content"),
        ("UPDATE biomem_spaces SET revision = 1", "newer than their memory"),
        ("UPDATE biomem_versions SET record = 999", "outlived their record"),
    ],
)
def test_check_finds_damage(embedded, damage, problem):
    with embedded.open() as memory:
        furnish(memory)
    embedded.execute(damage)
    memory = embedded.open()
    check = memory.admin.check()
    assert not check.ok
    assert problem in check.problems[0]
    if "reindex" in check.problems[0]:
        with pytest.raises(StoreError, match="biomem check"):
            memory.recall("p5x")
        memory.admin.reindex(hashed_words)
        assert (memory.admin.check().ok, texts(memory, "p5x")[0]) == (True, parcel(5))


def test_check_finds_a_ruined_page(embedded):
    with embedded.open() as memory:
        fill(memory, range(200))
    file = embedded.folder / "ledger.sqlite3"
    data = bytearray(file.read_bytes())
    page = data.index(parcel(100).encode()) // 4096 * 4096
    data[page : page + 4096] = b"\xff" * 4096
    file.write_bytes(data)
    memory = embedded.open()
    assert "backup" in memory.admin.check().problems[0]
    with pytest.raises(StoreError, match="backup"):
        memory.count()


async def test_check_finds_what_chroma_should_not_hold_and_reindex_replaces_its_collections(served):
    fill(memory := served.open(search="auto"), range(5))
    sync = memory._view.engine.chroma.catch_up()
    sync.chroma.put(sync.name(*sync.fed), [2], ["77:0"], [77], hashed_words(["stray"]))
    assert "in 2 vector(s). Run reindex" in (await memory.admin.acheck()).problems[0]
    assert (await memory.admin.areindex()).indexed == 5
    assert memory.admin.check().ok
    assert sync.name(1) not in memory._view.engine.chroma.catch_up().chroma.listing()
