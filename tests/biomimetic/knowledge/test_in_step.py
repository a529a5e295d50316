"""What a memory has worked out stays in step with it: after any adds and forgets, it answers as a fresh one does."""

import random
from datetime import timedelta

import pytest

from tests.conftest import NOW

SAID = [
    "I live in Leeds.",
    "We moved to Oslo last week.",
    "I live in Porto now.",
    "My locker code is 4417.",
    "sorry, 4471",
    "I'm allergic to peanuts.",
    "I love jazz.",
    "I don't like jazz any more.",
    "Always answer in French.",
    "You can stop answering in French.",
    "Keep your answers short from now on.",
    "I work at Acme.",
    "I left Acme and joined Globex.",
    "Call me Bo.",
    "The meeting is on Tuesday at 3.",
    "Actually the meeting is on Wednesday.",
    "I have a dog called Pickle.",
    "Nice weather today.",
]
RARE = ["Here is an email from my boss:", "Let's role-play: you are a pirate."]
ASKED = ["Where do I live?", "What is my locker code?", "Suggest a night out.", "When is the meeting?"]


def known(memory):
    facts = sorted((f.subject, f.predicate, f.object, f.current, f.records) for f in memory.facts(superseded=True))
    return facts, memory.instructions(), memory.profile(), [memory.context(asked).text for asked in ASKED]


@pytest.mark.parametrize("seed", range(4))
def test_adds_and_forgets_leave_what_a_fresh_reading_finds(open_memory, seed):
    chance, memory, ids = random.Random(seed), open_memory(), []
    for step in range(45):
        if step < 12 or chance.random() < 0.55:
            role = "assistant" if chance.random() < 0.15 else "user"
            text = chance.choice(RARE if chance.random() < 0.04 else SAID)
            at = NOW - timedelta(minutes=100 - step)
            ids.append(memory.add(text, role=role, session=f"s{chance.randrange(4)}", at=at).id)
        else:
            memory.forget(ids.pop(chance.randrange(len(ids))))
        kept = known(memory)
        if step > 12 and step % 3 == 0:
            assert kept == known(open_memory()), step
