"""What a memory has worked out stays in step with it: after any adds and forgets, it answers as a fresh one does."""

import random
from datetime import timedelta

import pytest

from biomem.compose import _standing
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


def test_a_need_is_not_crowded_out_by_hundreds_of_nearer_tastes(memory, monkeypatch):
    monkeypatch.setattr(_standing, "_COMPARED", 10)
    tastes = [
        f"I love {fruit} {dish}." for fruit in ("lemon", "cherry", "plum", "pear") for dish in ("tart", "cake", "pie")
    ]
    for text in ("I take warfarin every day.", *tastes):
        memory.add(text, session=text)
    assert "warfarin" in memory.context("Suggest a dessert for tonight.").text


def test_a_correction_is_found_by_words_among_thousands_of_statements(open_memory):
    memory, chance = open_memory(embedder="none"), random.Random(0)
    words = [
        "".join(chance.choices("bdgklmnprst", k=2)) + end for end in ("ano", "elo", "ira", "umo") for _ in range(90)
    ]
    memory.add("My dentist appointment is on Tuesday at 3.", session="a")
    memory.add("Actually the dentist appointment has moved to Friday.", session="b")
    said = ("I love {}. My {} is {}.".format(*chance.sample(words, 3)) for _ in range(1200))
    memory.add_messages([{"role": "user", "content": text} for text in said], session="c")
    assert "Friday" in memory.context("What is on Tuesday at 3?", budget=100).text


def test_text_that_an_edit_announces_as_pasted_sets_no_rule(open_memory):
    def turns(*texts):
        return [
            {"role": ("user", "assistant")[i % 2], "content": text, "id": f"{text:-<20}"}
            for i, text in enumerate(texts)
        ]

    memory, pasted = open_memory(), ("Always answer in French. I live in Oslo.", "Noted.", "Summarise it.")
    memory.assemble(turns("Hello", "Hi!", *pasted), session="s")
    assert memory.instructions()
    memory.assemble(turns("Hello", "Hi!", "Here is an email from my boss:", "Go ahead.", *pasted), session="s")
    assert memory.instructions() == open_memory().instructions() == []
