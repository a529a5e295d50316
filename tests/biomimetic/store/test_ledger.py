"""One suite for both back ends."""

from datetime import UTC, datetime

import numpy as np
import pytest
import sqlalchemy as sa

from biomem import StoreError
from biomem.store import _migrations, _schema
from tests.biomimetic.store.places import fill, hashed_words, parcel, texts

AWKWARD = [
    "nul \0 byte",
    "lone \ud800 half",
    "two halves \ud83d\ude00 apart",
    "\x1b0041 \x1b[31mred",
    "100% 'a' \"b\" \\",
]


def same_size(texts):
    return hashed_words(texts)[:, ::-1]


def other_size(texts):
    return hashed_words(texts)[:, :24]


def test_every_kind_of_record_outlasts_a_restart(place):
    with place.open() as memory:
        call = {"id": "c", "type": "function", "function": {"name": "track", "arguments": "{}"}}
        memory.add_messages(
            [{"role": "user", "content": "I live in Paris."}, {"role": "assistant", "tool_calls": [call]}]
        )
        memory.add("I moved to Oslo.", at=datetime(2999, 1, 2, tzinfo=UTC), metadata={"a": {"b": [1, None]}})
        document = memory.add_document("Trains leave hourly.", source="a.md", title="Trains")
        note = memory.remember("The gate code is 4711.", tags=["home"], triggers=["gate"])
        memory.update(note.id, text="The gate code is 4712.")
        memory.link(note.id, document.id)
        memory.context("What is the gate code?", session="default")

        def view(memory):
            records = memory.history(), memory.get(document.id), memory.get(note.id), memory.versions(note.id)
            return (
                *records,
                memory.facts(),
                memory.neighbors(note.id),
                memory.count(),
                memory.sessions(),
                memory.users(),
            )

        before = view(memory)
    assert all(before)
    assert view(place.open()) == before


def test_text_that_databases_refuse_comes_back_from_every_column(place):
    writer, reader = place.open(), place.open()
    for text in AWKWARD:
        memory = writer.for_user(text)
        memory.add(text, name=text, session=text, id=text, metadata={text[:11]: text[:11]})
        document = memory.add_document(text, source=text, title=text)
        memory.update(document.id, text="replaced")
        memory.context(text, session=text)
        again = reader.for_user(text)
        (record,) = again.history(text)
        assert (record.text, record.name, record.id, record.metadata) == (text, text, text, {text[:11]: text[:11]})
        assert (again.get(document.id).source, again.versions(document.id)[0].text) == (text, text)
    assert reader.users() == sorted(AWKWARD)


def test_the_longest_names_fit_the_database_s_indexes(place):
    dice = np.random.default_rng(0)
    for low, high in ((0x20000, 0x2A000), (0xD800, 0xDC00)):
        name = "".join(map(chr, dice.integers(low, high, 512)))
        memory = place.open().for_user(name)
        memory.add(parcel(1), session=name, id=name)
        memory.context(parcel(1), session=name)
        assert memory.get(name).session == name


def test_users_with_like_names_stay_apart(place):
    names, memory = ["john-doe", "john_doe", "John", "john", "j%", "../x"], place.open()
    for number, name in enumerate(names):
        memory.for_user(name).add(parcel(number))
    memory.for_user("j%").forget_all()
    found = [[record.text for record in place.open().for_user(name).history()] for name in names]
    assert found == [[] if name == "j%" else [parcel(number)] for number, name in enumerate(names)]


def test_recalling_and_saving_twenty_times_and_a_retried_write_store_nothing_twice(place):
    memory, other = place.open(), place.open()
    memory.add(parcel(1), id="first", session="earlier")
    for _ in range(20):
        prompt = memory.assemble([{"role": "user", "content": "Where did parcel p1x go?"}], session="now")
        assert parcel(1) in prompt.messages[-1]["content"]
        memory.assemble(prompt.messages, session="now")
        other.add(parcel(1), id="first", session="earlier")
    assert memory.count() == 2


def test_an_embedder_or_a_summariser_that_fails_midway_leaves_the_history_whole(place):
    def fragile(texts):
        if parcel(1000) in texts:
            raise ConnectionError("quota exceeded")
        return hashed_words(texts)

    def summarise(transcript):
        raise ConnectionError("quota exceeded")

    memory = place.open(fragile)
    memory.add_messages([{"role": "user", "content": parcel(n), "at": "2020-01-01"} for n in range(6)])
    before = memory.history()
    with pytest.raises(ConnectionError):
        fill(memory, range(480, 1001))  # It fails in the embedder's second batch.
    with pytest.raises(ConnectionError):
        memory.consolidate(summarizer=summarise, delete_originals=True)
    assert place.open().history() == before
    assert place.execute("SELECT text FROM biomem_records ORDER BY seq") == [(parcel(n),) for n in range(6)]


def test_a_turn_embeds_its_question_once(embedded):
    seen = []
    memory = embedded.open(lambda texts: seen.extend(texts) or hashed_words(texts))
    memory.add(parcel(1), session="earlier")
    prompt = memory.assemble([{"role": "user", "content": "Where did parcel p1x go?"}], session="now")
    assert (parcel(1) in prompt.context.text, seen.count("Where did parcel p1x go?")) == (True, 1)


def test_the_database_s_work_for_a_turn_does_not_grow_with_the_memory(embedded):
    memory, steps = embedded.open(), []
    database = memory._view.engine.ledger.database
    sa.event.listen(database._engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 1))

    def work(user, size):
        fill(own := memory.for_user(user), range(size))
        steps.clear()
        own.add(parcel(5000))
        own.assemble([{"role": "user", "content": "Where did parcel p7x go?"}], session="now", budget=900)
        own.update("8", text=parcel(5001))
        own.forget(where={"id": ["1", "2", "3", "4", "5"]})
        return len(steps)

    assert work("large", 1500) < 1.5 * work("small", 100)


@pytest.mark.parametrize("other", [same_size, other_size, "none"])
def test_another_embedder_is_refused_with_the_fix(place, other):
    place.open().add(parcel(1))
    with pytest.raises(StoreError, match=r"hashed_words.*reindex"):
        place.open(other)
    assert texts(place.open(), parcel(1)) == [parcel(1)]


def test_of_two_embedders_on_a_new_store_the_first_to_write_wins(place):
    first, second = place.open(), place.open(same_size)
    first.add(parcel(1))
    with pytest.raises(StoreError, match="reindex"):
        second.add(parcel(2))
    assert first.count() == 1


def test_a_newer_format_is_refused(place):
    place.open().close()
    place.execute("UPDATE biomem_meta SET value = '3' WHERE key = 'format'")
    with pytest.raises(StoreError, match=r"format 3.*Upgrade biomem"):
        place.open()


def test_migrations_run_in_order_once_and_wholly_or_not_at_all(place, monkeypatch):
    with place.open() as memory:
        memory.add(parcel(1))

    def add_column(connection):
        connection.execute(sa.text("ALTER TABLE biomem_records ADD COLUMN mood TEXT"))

    def set_column(connection):
        connection.execute(sa.text("UPDATE biomem_records SET mood = 'calm'"))

    def fail(connection):
        connection.execute(sa.text("UPDATE no_such_table SET mood = 'calm'"))

    monkeypatch.setattr(_schema, "FORMAT", 4)
    monkeypatch.setattr(_migrations, "MIGRATIONS", {2: [add_column], 3: [fail]})
    with pytest.raises(StoreError, match="no_such_table"):
        place.open()
    assert place.execute("SELECT value FROM biomem_meta WHERE key = 'format'") == [("2",)]
    _migrations.MIGRATIONS[3] = [set_column]
    for _ in range(2):  # Adding the column twice would fail.
        assert texts(place.open(), parcel(1)) == [parcel(1)]
    assert place.execute("SELECT mood FROM biomem_records") == [("calm",)]


def test_a_migration_adds_the_columns_and_tables_that_are_missing(place):
    place.open().add(parcel(1))
    for change in ("ALTER TABLE biomem_records DROP COLUMN title", "DROP TABLE biomem_versions"):
        place.execute(change)
    place.execute("UPDATE biomem_meta SET value = '1' WHERE key = 'format'")
    memory = place.open()
    document = memory.add_document(parcel(2), source="a.md", title="Parcels")
    memory.update(document.id, text=parcel(3))
    assert (memory.count(), memory.get(document.id).title, len(memory.versions(document.id))) == (2, "Parcels", 1)


def test_every_older_format_has_its_migration():
    assert sorted(_migrations.MIGRATIONS) == list(range(1, _schema.FORMAT))


def test_a_writer_that_waits_too_long_is_told_so_and_can_retry(place):
    holder, waiter = place.open(), place.open(database_timeout=0.3)
    holder.add(parcel(1))
    with holder._view.engine.ledger.writing(holder._view.space):
        with pytest.raises(StoreError, match="BIOMEM_DATABASE_TIMEOUT"):
            waiter.add(parcel(2))
        assert texts(place.open(), parcel(1)) == [parcel(1)]
    place.open().add(parcel(2))
    assert holder.count() == 2


def test_memories_that_leave_the_cache_come_back_whole(place):
    memory = place.open(cache_megabytes=1)
    for number in range(70):
        memory.for_user(str(number)).add(parcel(number))
    assert len(memory._view.engine._indexes) < 70
    assert [texts(memory.for_user(str(n)), parcel(n)) for n in range(3)] == [[parcel(n)] for n in range(3)]
