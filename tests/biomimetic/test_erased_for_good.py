"""What a forget must reach, and what must not bring it back."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from tests.conftest import NOW
from tests.conversations import assistant, user

SECRET = "zanzibarquux"
QUESTIONS = [
    f"When is the clinic appointment for my {SECRET} infection?",
    "Where is the clinic appointment?",
    "Which doctor is the clinic appointment with?",
    "What time is the clinic appointment?",
    "What does my bicycle need?",
]


@pytest.fixture
def tables_with_secret(tmp_path):
    def find():
        with closing(sqlite3.connect(tmp_path / "store" / "ledger.sqlite3")) as database:
            tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
            return [t for t in tables if SECRET in str(database.execute(f"SELECT * FROM {t}").fetchall())]

    return find


@pytest.mark.parametrize("stored", ["at once", "at the end", "before other sessions"])
def test_a_note_does_not_outlive_the_question_that_it_quotes(memory, tables_with_secret, stored):
    for text in ("on Monday", "at the harbour", "with doctor Lund", "at nine"):
        memory.add(f"The clinic appointment is {text}.", session="old")
    memory.add("My bicycle needs a new chain.", session="old")
    for question in QUESTIONS:
        if stored == "before other sessions" and question is QUESTIONS[-1]:
            memory.add_messages([user(f"note {i}") for i in range(200)], session="elsewhere")
        memory.context(question, session="s")
        if stored != "at the end":
            memory.add(question, session="s")
    if stored == "at the end":
        memory.add_messages([user(question) for question in QUESTIONS], session="s")
    assert memory.recall("", where={"tags": "crystal"})
    memory.forget(memory.history("s")[0].id)
    assert tables_with_secret() == []


@pytest.mark.parametrize("forget", [lambda m: m.forget_all(), lambda m: m.forget(where={"session": "s"})])
def test_a_first_turn_does_not_undo_a_forget_that_overtakes_it(open_memory, tables_with_secret, forget):
    memory, other = open_memory(), open_memory()
    memory.set_background("voice", lambda: f"You are Fern, number {forget(other)}.")
    memory.assemble([user(f"How do I treat my {SECRET} at home?")], session="s")
    assert (memory.count(), memory.sessions(), tables_with_secret()) == (0, [], [])


def test_an_undated_message_is_forgotten_by_when_it_was_stored(words):
    words.assemble([user("My PIN is 4417."), assistant("Noted."), user("Thanks")], session="s")
    assert words.forget(time_range=(None, NOW - timedelta(days=1))) == 0
    assert words.forget(time_range="today") == 3


def test_a_thread_is_forgotten_with_the_agents_that_it_called(words):
    for session in ("t", "t/worker", "t/worker/helper", "t2", "u/t"):
        words.add("My PIN is 4417.", session=session)
    assert words.forget(where={"session": "t"}) == 3
    assert sorted(words.sessions()) == ["t2", "u/t"]


def test_redacting_a_reply_reaches_the_arguments_of_its_calls(words):
    call = {"id": "c", "type": "function", "function": {"name": "login", "arguments": '{"pin": "4417"}'}}
    [reply] = words.add_messages([{"role": "assistant", "content": "Logging in.", "tool_calls": [call]}])
    redacted = words.update(reply.id, text=reply.text.replace("4417", "XXXX"), keep_version=False)
    assert ("4417" in repr((redacted, redacted.message)), redacted.message["tool_calls"][0]["id"]) == (False, "c")
