"""Answers that are spread over many threads, or over a run of short messages."""

import pytest

ROOMS = ["painted the kitchen", "tiled the bathroom", "sanded the bedroom floor", "rewired the hall"]
BUSY_DAY = [
    "fixed the door",
    "hung the shelves",
    "fitted the blinds",
    "replaced the taps",
    "sealed the windows",
    "changed the locks",
    "plastered the ceiling",
    "laid the carpet",
    "mended the radiator",
    "built the wardrobe",
]
BROAD = [
    "Summarize my renovation.",
    "In what order did I do the renovation?",
    "How many jobs have I done for the renovation?",
]


@pytest.mark.parametrize("one_session", [False, True], ids=["sessions", "days of one session"])
def test_a_busy_thread_leaves_room_for_the_others(memory, one_session):
    for month, job in enumerate(ROOMS, 1):
        for text in ("Hello again!", f"For the renovation I {job}."):
            memory.add(text, session="flat" if one_session else job, at=f"2025-{month:02}-10")
    for job in BUSY_DAY:
        memory.add(f"For the renovation I {job}.", session="flat", at="2025-03-20")
    for asked in BROAD:
        text = memory.context(asked, budget=160).text
        assert sum(job in text for job in ROOMS) >= 3, asked
        assert any(job in text for job in BUSY_DAY), asked


def test_the_end_of_a_run_of_messages_still_answers_the_question_before_it(memory):
    talks = {
        "how did the interview go??": ["ugh", "well", "you know", "62k, from september"],
        "what did the garage say?": ["hm", "so", "hang on", "900, and two weeks"],
        "any news from the vet?": ["yep", "one sec", "right", "just a sprain"],
    }
    for day, (question, run) in enumerate(talks.items(), 10):
        said = [("Ana", question), *(("Ben", text) for text in run), ("Ana", "oh wow"), ("Ben", "yeah")]
        for minute, (name, text) in enumerate(said):
            memory.add(text, name=name, session="friends", at=f"2025-03-{day}T10:{minute:02}")
    texts = [hit.record.text for hit in memory.recall("what did the garage tell Ben?", limit=5)]
    assert set(texts) == {"what did the garage say?", *talks["what did the garage say?"]}
