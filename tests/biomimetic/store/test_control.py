"""Scopes, hiding and expiry on both back ends, and between processes."""

from datetime import timedelta

from tests.biomimetic.store.places import eventually, fill, parcel, path_of, texts


def test_another_process_sees_a_scopes_writes_hiding_and_expiry(place):
    writer, reader = (store.for_user("ann" * 170, scope="ö" * 512) for store in (place.open(), place.open()))
    assert reader.count() == 0
    fill(writer.for_user("ann" * 170), [1])
    fill(writer, [2, 3])
    assert {hit.record.id: hit.record.scope for hit in reader.recall("")} == {"1": None, "2": "ö" * 512, "3": "ö" * 512}
    assert (writer.hide("1"), parcel(1) in texts(reader, parcel(1))) == (1, False)
    assert (reader.unhide("1"), texts(writer, parcel(1))[0]) == (1, parcel(1))
    writer.update("2", expires=timedelta(seconds=1))
    eventually(lambda: reader.get("2") is None)
    reader.admin.purge()
    assert place.execute("SELECT id FROM biomem_records WHERE text <> '' ORDER BY id") == [("1",), ("3",)]
    assert (reader.users(), reader.for_user("ann" * 170).forget_all()) == (["ann" * 170], 2)
    assert reader.admin.check().ok


def test_chroma_returns_nothing_that_is_hidden_or_has_expired(place):
    memory = place.open(search="chroma")
    fill(memory, range(20))
    eventually(lambda: path_of(memory) == "chroma")
    memory.hide("3")
    memory.update("4", expires=timedelta(days=1))
    found = memory.recall(f"{parcel(3)} {parcel(4)}", now="2999-01-01", limit=20)
    assert found
    assert not {"3", "4"} & {hit.record.id for hit in found}
