"""How one turn leads to the next: which topic it has, what it settles, and what it leaves behind."""

import pytest

from biomem.admin._statistics import attention

TRAIN = "What was the booking reference for the train to Edinburgh?"
SISTER = "What is my sister allergic to?"


def chat(*texts):
    """The user's messages, each but the last with a reply."""
    pairs = [({"role": "user", "content": t}, {"role": "assistant", "content": "One moment."}) for t in texts]
    return [message for pair in pairs for message in pair][:-1]


def test_a_question_with_its_own_subject_leaves_the_topic(configured):
    memory = configured()
    memory.context(TRAIN, session="s")
    for text in ("Why do cats purr when they sleep?", "What is love?", "Is it raining?", f"And {SISTER.lower()}"):
        assert not memory.context(text, session="s", advance=False).explain().follows_up
    assert "knee" in memory.context("What about my knee?", session="s", advance=False).items[0].record.text
    history = chat(TRAIN, "What about my knee?", "Tell me more.")
    assert "knee" in memory.assemble(history, session="new").context.items[0].record.text


def test_a_turn_can_settle_one_topic_and_open_the_next(configured):
    memory = configured()
    for text in (TRAIN, f"That answers my question. {SISTER}"):
        memory.context(text, session="s")
    assert "sesame" in memory.context("Tell me more.", session="s").text


@pytest.mark.parametrize(("reply", "tension"), [("Thanks, that settles it.", 0), ("Thanks!", 0), ("No thanks.", 0.15)])
def test_thanks_settle_a_question(configured, reply, tension):
    memory = configured(empty=True)
    for text in (TRAIN, reply):
        memory.context(text, session="s")
    assert attention(memory._view, "s").tension == tension


def test_a_question_that_was_answered_and_left_is_no_longer_open(configured):
    memory, questions = configured(empty=True), [TRAIN, SISTER, "Who composed Turandot?", "How do volcanoes form?"]
    for turn in range(len(questions)):
        memory.assemble(chat(*questions[: turn + 1]), session="answered")
        memory.context(questions[turn], session="unanswered")
    state = attention(memory._view, "answered")
    assert (state.tension, [memory.get(i).text for i in state.open_questions]) == (0.15, questions[-1:])
    assert attention(memory._view, "unanswered").tension == 0.6


def test_tension_keeps_the_opening_question_in_the_prompt(configured):
    memory, marked = configured(empty=True), []
    for text in (TRAIN, "Are you sure?", "Why is that?", "Thanks!", "Tell me more."):
        memory.add(text, session="s")
        marked.append(f"user (open question): {TRAIN}" in memory.context(text, session="s").text)
    assert marked == [False, False, True, False, False]


def test_a_note_goes_with_the_question_that_it_quotes(configured):
    memory = configured()
    asked = memory.add(TRAIN, session="elsewhere", role="user")
    for text in (TRAIN, "Tell me more.", "And when was that?", SISTER):
        memory.context(text, session="s")
    [note] = [hit.record for hit in memory.recall("", where={"tags": "crystal"})]
    assert TRAIN in note.text
    memory.forget(asked.id)
    assert memory.get(note.id) is None


def test_a_forgotten_question_that_is_resent_does_not_become_the_topic(configured):
    memory = configured()
    memory.assemble(chat(TRAIN, "Tell me more."), session="s")
    memory.forget(memory.history("s")[0].id)
    prompt = memory.assemble(chat(TRAIN, "Tell me more.", "Go on."), session="s")
    assert not any("KQ7-4418-TW" in item.text for item in prompt.context.items[:10])
