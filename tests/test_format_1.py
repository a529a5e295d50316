"""A store and an export of format 1, which every later version must open. Never write the files in format_1/ again.

`python -m tests.test_format_1` wrote them, from part of the demo's fictional conversation. postgres.sql has the
tables as that format made them in PostgreSQL.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from biomem import Memory, Settings
from biomem.adapters.cli import _demo
from biomem.admin import _statistics
from biomem.store._embedders import Embedder
from biomem.write import _rereading
from tests.servers import postgres  # noqa: F401

FILES = Path(__file__).with_name("format_1")
NOW = datetime(2025, 9, 6, 10, tzinfo=UTC)
SESSIONS = ["new-year", "birthday-dinner", "interview", "settling-in"]
PLAN = "# Training\n\nTuesday is an easy run. Sunday is the long run, which is the one that matters most."
KILOMETRES = "Always give me distances in kilometres, never miles."
FORGOTTEN = {"role": "user", "content": "The spare key is under the blue pot.", "id": "spare-key"}


def write(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Memory(scratch, user="nadia", clock=lambda: NOW) as memory:
        memory.add_messages([message for message in _demo.messages() if message["session"] in SESSIONS])
        plan = memory.add_document(PLAN, source="plan.md", title="Training", metadata={"weeks": 16})
        memory.remember("The gate code is 4411.", tags=["home"], triggers=["allotment"], id="gate")
        memory.update("gate", text="The gate code is 9020.")
        memory.link("gate", plan.id, weight=0.75)
        memory.add_messages([FORGOTTEN], session="keys")
        memory.forget(FORGOTTEN["id"])
        memory.engrams.record("Find me a train to Edinburgh.", "search_trains", id="train")
        _statistics.label_session(memory._view, "interview", title="The interview", tags=("work",))
        memory.context("What is my sister allergic to?", session="asking")
        memory.for_user("ben").add("I keep bees.")
        memory.library("handbook").add_document("Parental leave lasts 26 weeks.", source="leave.md")
        memory.admin.export(folder / "export.jsonl")
        memory.admin.backup(folder / "store")
    for name in (".gitignore", "ledger.lock"):  # The first would keep the store out of the repository.
        (folder / "store" / name).unlink()


@pytest.fixture
def stored(open_memory, tmp_path):
    shutil.copytree(FILES / "store", tmp_path / "stored")
    return open_memory("stored", user="nadia", clock=lambda: NOW)


@pytest.fixture
def imported(open_memory):
    memory = open_memory("imported", user="nadia", clock=lambda: NOW)
    memory.admin.import_(FILES / "export.jsonl")
    return memory


@pytest.fixture
def old_database(postgres, tmp_path):  # noqa: F811
    """The URL of the same store in PostgreSQL, with the planner's statistics taken."""
    url, file = postgres.new_database(), shutil.copy(FILES / "store" / "ledger.sqlite3", tmp_path)
    with psycopg.connect(url) as target, closing(sqlite3.connect(file)) as source:
        target.execute((FILES / "postgres.sql").read_text(encoding="ascii"))
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'biomem%'"):
            with target.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in source.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
            target.execute(f"ANALYZE {table}")
        for table, last in source.execute("SELECT name, seq FROM sqlite_sequence"):
            key = "id" if table == "biomem_spaces" else "seq"
            target.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", (table, key, last))
    return url


@pytest.fixture
def served(open_memory, old_database):
    return open_memory("served", user="nadia", clock=lambda: NOW, settings=Settings(database_url=old_database))


@pytest.fixture(params=["stored", "served", "imported"])
def old(request):
    return request.getfixturevalue(request.param)


def test_everything_is_there(old):
    lines = [json.loads(line) for line in (FILES / "export.jsonl").read_text(encoding="utf-8").splitlines()]
    written = [line for line in lines if line["kind"] == "record" and line.get("state") != "forgotten"]
    assert old.count() == len(written) == 50
    for line in written:
        record = old.get(line["id"])
        assert (record.text, record.role, record.session) == (line["text"], line["role"], line.get("session"))
    assert old.sessions()[:4] == SESSIONS
    first = old.history("new-year")[0]
    assert (first.text[:19], first.at) == ("Morning! I'm Nadia.", datetime(2025, 1, 11, 9, 12, tzinfo=UTC))
    calls = [call for record in old.history("interview") for call in record.message.get("tool_calls", ())]
    assert [call["function"]["name"] for call in calls] == ["search_trains", "book_train"]

    (plan,) = (hit.record for hit in old.recall("", where={"source": "plan.md"}))
    assert (plan.text, plan.title, plan.metadata) == (PLAN, "Training", {"weeks": 16})
    assert (old.get("gate").text, old.get("gate").tags) == ("The gate code is 9020.", ("home",))
    assert [version.text for version in old.versions("gate")] == ["The gate code is 4411."]
    assert (plan.id, 0.75) in [(hit.record.id, hit.score) for hit in old.neighbors("gate")]
    homes = [(fact.object, fact.current) for fact in old.facts("user", superseded=True) if fact.predicate == "lives_in"]
    assert (homes[0], homes[-1][1]) == (("Leeds", False), True)
    assert "Always give me distances in kilometres, never miles." in [rule.text for rule in old.instructions()]
    engram = next(engram for engram in old.engrams.examples() if engram.id == "train")
    assert (engram.request, engram.name, engram.success) == ("Find me a train to Edinburgh.", "search_trains", True)
    labelled = next(session for session in _statistics.session_list(old._view) if session.name == "interview")
    assert (labelled.title, labelled.tags) == ("The interview", ("work",))
    assert old.admin.check().problems == ()


def test_it_is_recalled_and_its_sessions_go_on(old):
    assert "KQ7-4418-TW" in old.context("What was the booking reference for the train?").text
    assert "Pickle" in old.context("What breed is my dog?").text
    assert "9020" in old.context("I'm off to the allotment.").text
    assert any("sesame" in old.get(item.id).text for item in _statistics.attention(old._view, "asking").active)
    assert old.context("And how badly?", session="asking").explain().follows_up

    before = old.count()
    old.assemble([FORGOTTEN], session="keys")
    # Without ids, so that each must be known by what was stored of it.
    old.assemble([record.message for record in old.history("new-year")[:-1]], session="new-year")
    assert (old.count(), old.get(FORGOTTEN["id"])) == (before, None)
    added = old.add("Pickle has learned to swim.", session="new-year")
    assert old.history("new-year")[-1] == old.recall("Who has learned to swim?")[0].record == added


def test_its_documents_gain_sections_without_a_call_to_the_embedder(stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Embedder, "texts", None)
        stored.admin.reread()
    [item] = stored.context("Which run matters most?", where={"source": "plan.md"}).items
    assert (str(item.citation), item.record.text) == ("Training (plan.md, line 3)", PLAN)
    assert stored.admin.check().problems == ()


def test_it_gains_a_profile_without_a_call_to_the_embedder(stored, monkeypatch):
    monkeypatch.setattr(_rereading, "BATCH", 4)
    monkeypatch.setattr(Embedder, "texts", None)
    assert [rule.text for rule in stored.instructions() if rule.kind == "instruction"] == [KILOMETRES]

    def interrupt(done, total):
        assert 0 < done < total
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stored.admin.reread(progress=interrupt)
    assert stored.admin.reread() > 0
    assert stored.admin.reread() == 0
    assert any("vegetarian" in entry.text for entry in stored.profile())
    assert stored.for_user("ben").profile()[0].text == "I keep bees."
    assert stored.admin.check().ok


def test_the_store_keeps_its_users_and_its_library_apart(stored):
    assert sorted(stored.users()) == ["ben", "nadia"]
    everything = stored.for_user("ben", libraries=["handbook"]).recall("")
    assert {hit.record.text for hit in everything} == {"I keep bees.", "Parental leave lasts 26 weeks."}


def test_an_opened_store_has_the_tables_of_a_new_one(stored, imported, tmp_path):
    """This fails if the tables change without a migration."""

    def layout(folder):
        columns = (
            'SELECT t.name, c.name, c.type, c."notnull" FROM sqlite_master t LEFT JOIN pragma_table_info(t.name) c'
        )
        with closing(sqlite3.connect(tmp_path / folder / "ledger.sqlite3")) as database:
            return set(database.execute(columns))

    assert layout("stored") == layout("imported")


def test_an_opened_database_has_the_tables_of_a_new_one(served, old_database, open_memory, postgres):  # noqa: F811
    def layout(url):
        columns = """
            SELECT relname, attname, atttypid, attnotnull, attstattarget FROM pg_attribute JOIN pg_class c
            ON attrelid = c.oid WHERE relnamespace = current_schema()::regnamespace AND attnum > 0"""
        with psycopg.connect(url) as connection:
            return set(connection.execute(columns))

    open_memory("new", settings=Settings(database_url=(new := postgres.new_database())))
    assert layout(old_database) == layout(new)


def test_opening_a_database_removes_the_planner_s_samples_of_text(old_database, open_memory):
    def samples():
        with psycopg.connect(old_database) as connection:
            return str(
                connection.execute("SELECT s::text FROM pg_stats s WHERE schemaname = current_schema()").fetchall()
            )

    words = ("Pickle", "nadia", "interview")
    assert all(word in samples() for word in words)
    open_memory(settings=Settings(database_url=old_database))
    assert not any(word in samples() for word in words)


if __name__ == "__main__":
    write(FILES)
