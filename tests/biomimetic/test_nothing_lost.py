"""Seeded chats with reloads, fixed openings, edits, reused ids, forgets and resends, against a model of the store.

The model is two sets of words: those that must be recallable, and those that must be in no table.
"""

import itertools
import random
import re
import sqlite3
import uuid
from contextlib import closing
from datetime import timedelta

import pytest

from tests.conftest import NOW
from tests.conversations import assistant, tool_round, user

WORD = re.compile(r"word\d+x")
OPENINGS = [
    [],
    [assistant("Hello! How can I help?")],
    [user("2+2?"), assistant("4")],
    [user("2+2?"), assistant("4"), user("3+3?"), assistant("6"), user("4+4?"), assistant("8")],
]
BUTTONS = [("Hi", "Pick a topic."), ("Billing", "Which bill?"), ("The last one", "Go on.")]


class Clock:
    now = NOW

    def __call__(self):
        return self.now


class App:
    """A chat app with one user. Each of its `tabs` is a session's name and a conversation."""

    def __init__(self, memory, clock, seed, ids):
        self.memory, self.clock, self.ids, self.rng = memory, clock, ids, random.Random(seed)
        self.serial = itertools.count(seed * 1000)
        self.opening, self.buttons = self.rng.choice(OPENINGS), BUTTONS[: self.rng.choice([0, 0, 1, 3])]
        self.window = self.rng.choice([0, 0, 0, 6])
        self.kept, self.forgotten, self.tabs = set(), set(), []
        self.reload()

    def words(self, template):
        self.kept.add(word := f"word{next(self.serial)}x")
        return template.format(word)

    def extend(self, *messages):
        for message in messages:
            name = {"counted": str(len(self.line)), "unique": uuid.UUID(int=self.rng.getrandbits(128)).hex}
            self.line.append({**message, "id": name[self.ids]} if self.ids in name else message)

    def send(self):
        self.memory.assemble(self.line[-self.window :], session=self.session)

    def turn(self, question, reply):
        self.extend(user(question))
        self.send()
        if self.rng.random() < 0.15:
            self.extend(*tool_round(f"call{next(self.serial)}", self.words("Found {}.")))
            self.send()
        self.answer(reply)

    def answer(self, reply):
        self.extend(assistant(reply))
        self.send()

    def ask(self):
        question = self.words("My fact is {}.") if self.rng.random() < 0.8 else "Yes"
        self.turn(question, self.words("So it is {}.") if self.rng.random() < 0.5 else "Noted.")

    def reload(self):
        self.session, self.line = self.rng.choice(["chat", "chat", "chat", "other"]), []
        self.tabs.append((self.session, self.line))
        self.extend(*self.opening)
        for button in self.buttons:
            self.turn(*button)
        self.ask()

    def switch_tab(self):
        self.session, self.line = self.rng.choice(self.tabs)
        self.ask()

    def resend_elsewhere(self):
        self.session, self.line = f"copy{next(self.serial)}", list(self.line)
        self.send()

    def rewind(self, keep):
        """What is edited away may be recalled or not, and so may the copies that other tabs have."""
        asked = [i for i, m in enumerate(self.line) if m["role"] == "user" and i >= len(self.opening)]
        cut = self.rng.choice(asked[-3:]) + keep
        self.kept -= set(WORD.findall(str(self.line[cut:])))
        del self.line[cut:]

    def edit(self):
        self.rewind(0)
        self.ask()

    def regenerate(self):
        self.rewind(1)
        self.answer(self.words("Or else {}."))

    def wait(self):
        self.clock.now += timedelta(days=3)

    def forget_one(self):
        if self.kept:
            word = self.rng.choice(sorted(self.kept))
            self.memory.forget(where={"id": [record.id for record in self.records() if word in record.text]})
            self.mark_forgotten({word})

    def forget_all(self):
        self.memory.forget_all()
        self.mark_forgotten(set(self.kept))

    def mark_forgotten(self, words):
        self.kept -= words
        self.forgotten |= words
        self.send()

    def records(self):
        return [hit.record for hit in self.memory.recall("", limit=10_000)]

    def step(self):
        common = [self.ask, self.reload, self.switch_tab] * 3
        rare = [self.send, self.edit, self.regenerate, self.wait, self.resend_elsewhere, self.forget_one]
        self.rng.choice([*common, *rare, *rare, self.forget_all])()


def stored_words(folder):
    with closing(sqlite3.connect(folder / "ledger.sqlite3")) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return set(WORD.findall(str([database.execute(f"SELECT * FROM {table}").fetchall() for table in tables])))


@pytest.mark.parametrize("ids", ["none", "counted", "unique"])
@pytest.mark.parametrize("seed", [*range(8), 24])
def test_nothing_is_lost_and_nothing_forgotten_is_left(open_memory, tmp_path, ids, seed):
    clock = Clock()
    app = App(open_memory(embedder="none", clock=clock), clock, seed, ids)
    for _ in range(16):
        app.step()
        assert app.kept - set(WORD.findall(" ".join(record.text for record in app.records()))) == set()
        assert app.forgotten & stored_words(tmp_path / "store") == set()
    for word in app.kept:
        assert word in app.memory.recall(word)[0].record.text
