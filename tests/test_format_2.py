"""A store and an export of format 2, which every later version must open. Never write the files in format_2/ again.

`python -m tests.test_format_2` wrote them. They hold what format 1 couldn't, and test_format_1.py covers the rest.
"""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from biomem import Memory, Settings, SettingsError
from biomem.adapters.cli import _demo

FILES = Path(__file__).with_name("format_2")
NOW = datetime(2025, 9, 6, 10, tzinfo=UTC)
PASSPHRASE = "format two"
STEPS = "1. Switch the boiler off.\n2. Open the two blue taps.\n3. Close them at 1.5 bar."
MANUAL = f"# Boiler\n\n## Refilling\n\n{STEPS}\n\n## Warranty\n\nParts are covered for five years."
RULE = "Always answer in French."


def write(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Memory(scratch, user="nadia", clock=lambda: NOW) as memory:
        memory.add_messages(_demo.messages("september"))
        memory.add_document(MANUAL, source="boiler.md", metadata={"page": 3})
        memory.add("The parking permit is P-2291.", id="permit", expires=timedelta(days=30))
        memory.hide(memory.add("The spare key is under the blue pot.", id="key").id)
        memory.add_to_profile("I can't swim.", kind="need", pinned=True)
        memory.feedback("permit", useful=True, query="What is the parking permit?")
        memory.for_user("nadia", scope="shop").add(RULE, id="rule")
        memory.context("What is the code for the bike shed?", session="asking")
        memory.admin.export(folder / "export.jsonl")
        memory.admin.backup(folder / "store")
        memory.admin.rekey(PASSPHRASE)
        memory.admin.backup(folder / "encrypted")
    for file in (
        *folder.glob("*/.gitignore"),
        *folder.glob("*/*.lock"),
    ):  # The first would keep it out of the repository.
        file.unlink()


@pytest.fixture(params=["store", "encrypted", "export.jsonl"])
def old(request, open_memory, tmp_path):
    source = FILES / request.param
    if source.is_dir():
        shutil.copytree(source, tmp_path / "old")
    settings = Settings(encryption_key=PASSPHRASE if source.name == "encrypted" else None)
    memory = open_memory("old", user="nadia", clock=lambda: NOW, settings=settings)
    if source.is_file():
        memory.admin.import_(source)
    return memory


def test_everything_is_there_and_is_recalled(old):
    assert [record.text for record in old.history("clinic")][2::2] == [
        "The code for the bike shed is 4417.",
        "sorry, 4471",
    ]
    assert "4471" in old.context("What is the code for the bike shed?").text
    assert "peanuts" in old.context("Give me a recipe for satay noodles.").text
    assert [entry.text for entry in old.profile() if entry.pinned] == ["I can't swim."]

    [item] = old.context("How do I refill the boiler?", where={"source": "boiler.md"}, budget=120).items[:1]
    assert STEPS in item.text
    assert (item.citation.section[-1], item.record.text, item.record.metadata) == ("Refilling", MANUAL, {"page": 3})

    assert old.get("permit").expires == NOW + timedelta(days=30)
    assert "called it useful" in str(old.context("What is the parking permit?").explain())
    assert "P-2291" not in old.context("What is the parking permit?", now=NOW + timedelta(days=31)).text

    assert "blue pot" not in old.context("Where is the spare key?").text
    old.unhide("key")
    assert "blue pot" in old.context("Where is the spare key?").text

    assert RULE in old.for_user("nadia", scope="shop").context("Hello").text
    assert RULE not in old.context("Hello").text
    assert old.admin.check().problems == ()


def test_a_session_goes_on(open_memory, tmp_path):
    shutil.copytree(FILES / "store", tmp_path / "old")
    assert (
        "4471" in open_memory("old", user="nadia", clock=lambda: NOW).context("Say that again?", session="asking").text
    )


def test_the_encrypted_store_needs_its_key(open_memory, tmp_path):
    shutil.copytree(FILES / "encrypted", tmp_path / "old")
    with pytest.raises(SettingsError, match="BIOMEM_ENCRYPTION_KEY"):
        open_memory("old")


def test_an_opened_store_has_the_tables_of_a_new_one(open_memory, tmp_path):
    """This fails if the tables change without a migration."""

    def layout(folder):
        open_memory(folder).close()
        columns = (
            'SELECT t.name, c.name, c.type, c."notnull" FROM sqlite_master t LEFT JOIN pragma_table_info(t.name) c'
        )
        with closing(sqlite3.connect(tmp_path / folder / "ledger.sqlite3")) as database:
            return set(database.execute(columns))

    shutil.copytree(FILES / "store", tmp_path / "old")
    assert layout("old") == layout("new")


if __name__ == "__main__":
    write(FILES)
