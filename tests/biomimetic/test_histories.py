"""Seeded conversations that are resent, trimmed, edited, regenerated, redacted and forgotten."""

import itertools
import random

import pytest

from tests.conversations import assistant, tool_round, user


class App:
    """A chat app. `line` is its conversation as it stands, which the store's history must equal."""

    def __init__(self, memory, seed, ids):
        self.memory, self.rng, self.ids = memory, random.Random(seed), ids
        self.line, self.forgotten, self.gone, self.serial = [], [], [], itertools.count()
        self.window = self.rng.choice([None, None, 8, 12])

    def extend(self, *messages):
        self.line += [{**m, "id": f"message{next(self.serial):012x}"} if self.ids else m for m in messages]

    def words(self, common=None):
        return common if common and self.rng.random() < 0.3 else f"word{next(self.serial)}x"

    def send(self):
        self.memory.assemble(self.line[-(self.window or 0) :], session="s")

    def kept(self):
        return [message for message in self.line if not any(message is other for other in self.forgotten)]

    def ask(self, common="Yes"):
        self.extend(user(self.words(common)))
        self.send()
        self.answer("OK")

    def answer(self, common=None):
        for _ in range(self.rng.choice([0, 0, 0, 1, 2])):
            self.extend(*tool_round("call", self.words("done"), query=self.words()))
            self.send()
        self.extend(assistant(self.words(common)))
        if self.rng.random() < 0.5:
            self.memory.add_messages(self.line[-1:], session="s") if common else self.send()
        self.send()

    def rewind(self, keep):
        """Go back to one of the last questions, but not the first, whose edit looks like a new conversation."""
        asked = [i for i, message in enumerate(self.line) if message["role"] == "user"][1:][-3:]
        if asked:
            cut = self.rng.choice(asked) + keep
            self.gone += self.line[cut:]
            del self.line[cut:]
        return bool(asked)

    def edit(self):
        if self.rewind(0):
            self.ask(None)

    def regenerate(self):
        if self.rewind(1):
            self.send()
            self.extend(assistant(self.words()))
            self.send()

    def redact(self):
        if self.ids and (some := [m for m in self.line[-(self.window or 0) :] if m["content"] and m in self.kept()]):
            message = self.rng.choice(some)
            self.gone.append(dict(message))
            message["content"] = self.words()
            self.send()

    def forget(self):
        history = self.memory.history("s")
        if len(history) == len(self.kept()) and (pairs := list(zip(self.kept(), history, strict=True))[1:]):
            message, record = self.rng.choice(pairs)
            assert self.memory.forget(record.id) == 1
            self.forgotten.append(message)
            self.send()

    def check(self):
        bare = [{key: value for key, value in message.items() if key != "id"} for message in self.kept()]
        stored = [record.message for record in self.memory.history("s")]
        if self.ids:
            assert stored == bare
        else:  # An edit may look like a new chat, and then what it left stays.
            rest = iter(stored)
            assert all(message in rest for message in bare)
            assert len(stored) <= len(bare) + len(self.gone)


@pytest.mark.parametrize("ids", [False, True])
def test_the_stored_history_follows_the_conversation(words, ids):
    for seed in (0, 1, 2, 3, 13, 32, 46, 58, 79):
        app = App(words.for_user(f"user-{seed}"), seed, ids)
        app.ask()
        for _ in range(12):
            app.rng.choice([app.ask, app.ask, app.ask, app.send, app.edit, app.regenerate, app.redact, app.forget])()
            app.check()
        absent = [*app.forgotten, *(app.gone if ids else [])]
        unique = [m["content"] for m in absent if (m["content"] or "").startswith("word")]
        assert not {hit.record.text for hit in app.memory.recall(" ".join(unique), limit=100)} & set(unique)
        assert app.memory.count() == len(app.memory.history("s"))
