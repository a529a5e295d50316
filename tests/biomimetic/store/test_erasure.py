import random
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from biomem import StoreError
from biomem.store._schema import tables
from tests.biomimetic.store.places import (
    eventually,
    files_with,
    fill,
    forked,
    hashed_words,
    parcel,
    path_of,
    succeed,
    texts,
)

MARKER = "zebraquartz"
SECRET = f"My password is {MARKER} and I live in Paris."


def spread(memory):
    """Get the marker into every place where biomem keeps text. Returns the ids of the records that brought it."""
    call = {"id": "c", "type": "function", "function": {"name": "vault", "arguments": f'{{"word": "{MARKER}"}}'}}
    turn = [
        {"role": "user", "content": SECRET, "metadata": {"hint": MARKER}, "name": MARKER},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": f"stored {MARKER} " * 900},
        {"role": "assistant", "content": f"I will keep {MARKER} safe."},
        {"role": "user", "content": f"Thanks, that worked. Is {MARKER} a good password?"},
    ]
    memory.assemble([{**message, "at": "2020-01-01"} for message in turn], session="chat", budget=50_000)
    note = memory.remember(f"First {MARKER}.", tags=[MARKER], triggers=[MARKER])
    memory.update(note.id, text="Second wording.")
    document = memory.add_document(f"About [[{MARKER}]].", source=f"{MARKER}.md", title=MARKER)
    memory.context(f"What is {MARKER} for?", session="asking")
    assert memory.crystallize("asking")
    assert memory.consolidate().gists
    return [note.id, document.id, *(record.id for record in memory.history("chat"))]


def tables_with_marker(place):
    return {name for name in tables.tables if MARKER in repr(place.execute(f"SELECT * FROM {name}"))}


@pytest.mark.parametrize("everything", [False, True], ids=["forget", "forget_all"])
def test_forgotten_text_is_in_no_table_and_no_file(place, everything):
    memory, other = place.open(), place.open()
    memory.for_user("bystander").add(parcel(1))
    ids = spread(memory)
    assert SECRET in texts(other, SECRET)
    assert tables_with_marker(place) == set(tables.tables) - {"biomem_meta", "biomem_spaces", "biomem_stamps"}
    memory.forget_all() if everything else memory.forget(where={"id": ids})
    assert (texts(other, SECRET), other.facts(), other.get(ids[0]), other.history("chat")) == ([], [], None, [])
    assert MARKER not in other.context("And what about that password?", session="asking", advance=False).text
    assert tables_with_marker(place) == set()
    memory.close()  # The other stays open, so SQLite doesn't remove its log.
    assert files_with(place.folder, MARKER.encode()) == []
    assert texts(other.for_user("bystander"), parcel(1)) == [parcel(1)]


def test_a_process_that_forgets_and_dies_leaves_no_text(embedded):
    memory = embedded.open()
    record = memory.add(SECRET)
    assert files_with(embedded.folder, MARKER.encode())
    succeed(forked(memory.forget, record.id))
    assert files_with(embedded.folder, MARKER.encode()) == []
    assert memory.get(record.id) is None


def test_a_redaction_leaves_no_text(embedded):
    with embedded.open() as memory:
        memory.add(SECRET, id="m")
        memory.add("My password is [removed].", id="m")
    assert files_with(embedded.folder, MARKER.encode()) == []


def test_rows_that_moved_between_pages_leave_no_copy(embedded):
    dice, gone = random.Random(0), set()
    with embedded.open("none") as memory:
        for start in range(0, 600, 60):
            batch = range(start, start + 60)
            memory.add_messages(
                [{"role": "user", "content": f"MARK{n}END {'x' * dice.randrange(600)}", "id": str(n)} for n in batch]
            )
            held = sorted(set(range(start + 60)) - gone)
            for number in dice.sample(held, 15):
                memory.update(str(number), metadata={"pad": "y" * dice.randrange(1500)})
            gone.update(going := dice.sample(held, 35))
            memory.forget(where={"id": [str(number) for number in going]})
    left = {int(number) for number in re.findall(rb"MARK(\d+)END", (embedded.folder / "ledger.sqlite3").read_bytes())}
    assert left
    assert left & gone == set()


def test_a_resent_thread_does_not_bring_back_what_was_forgotten(place):
    thread = [{"role": "user", "content": SECRET}, {"role": "assistant", "content": "Noted."}]
    with place.open() as memory:
        memory.assemble([*thread, {"role": "user", "content": "Good."}], session="chat")
        memory.forget(memory.history("chat")[0].id)
    memory = place.open()
    memory.assemble(
        [*thread, {"role": "user", "content": "Good."}, {"role": "user", "content": "Bye."}], session="chat"
    )
    assert [record.text for record in memory.history("chat")] == ["Noted.", "Good.", "Bye."]
    assert texts(memory, SECRET) == []
    assert tables_with_marker(place) == set()


def test_chroma_gets_no_text_and_a_purge_from_any_process_removes_a_vector_s_bytes(embedded, hurried):
    holder = embedded.open(search="auto")
    fill(holder, range(150))
    record = holder.for_user(MARKER).add(SECRET)
    eventually(lambda: path_of(holder) == "chroma")
    assert holder.admin.check().indexed == 151
    assert files_with(embedded.folder / "chroma", MARKER.encode()) == []
    vector = hashed_words([SECRET])[0]
    half = (vector / np.linalg.norm(vector)).astype("<f2")
    needles = half.tobytes(), half.astype("<f4").tobytes()
    assert all(files_with(embedded.folder, needle) for needle in needles)

    other = embedded.open(search="auto")
    other.for_user(MARKER).forget(record.id)
    other.admin.purge()
    eventually(lambda: "chroma" in (path_of(holder), path_of(other)))  # Either may hold the rebuilt index.
    assert [files_with(embedded.folder, needle) for needle in needles] == [[], []]


def test_a_purge_gives_back_the_space_and_rewrites_postgresql_s_files(place):
    memory = place.open()
    fill(memory, range(400))
    memory.forget(where={"id": [str(number) for number in range(1, 400)]})
    files = "SELECT pg_relation_filepath('biomem_records')"
    before = place.settings and place.execute(files)
    purge = memory.admin.purge()
    assert purge.bytes_after < purge.bytes_before
    assert not before or place.execute(files) != before
    assert texts(memory, parcel(0)) == [parcel(0)]


def test_a_purge_that_must_wait_holds_up_no_reader_and_gives_up_in_time(served):
    memory, impatient = served.open(), served.open(database_timeout=1)
    memory.add(parcel(0))
    with ThreadPoolExecutor(1) as pool, memory._view.engine.ledger.writing(memory._view.space):
        purging = pool.submit(impatient.admin.purge)
        while not purging.done():
            assert impatient.count() == 1
    with pytest.raises(StoreError, match="Purge later"):
        purging.result()


def test_a_new_store_is_private_and_ignored_by_git(embedded):
    memory = embedded.open()
    memory.add(SECRET)
    memory.admin.backup(backup := embedded.folder.parent / "backup")
    for folder in (embedded.folder, backup):
        assert {path.stat().st_mode & 0o077 for path in (folder, *folder.glob("ledger.sqlite3*"))} == {0}
        assert (folder / ".gitignore").read_text() == "*\n"
