"""Questions that name no topic, a turn of several messages, and the gate."""

import pytest

OLDER = [
    "How do tides work?",
    "What should I talk about at the party?",
    "Who wrote Emma?",
    "Was last time's cake too dry?",
]


@pytest.fixture
def chatted(memory):
    for day, text in enumerate(OLDER, 1):
        memory.add(text, session=text, at=f"2025-05-0{day}")
    memory.add("I had my wisdom tooth out yesterday.", session="tooth", at="2025-06-10")
    talk = [
        "im thinking about getting a cat",
        "Kitten or adult?",
        "adult, from a shelter",
        "Shall we list what to buy?",
    ]
    messages = [{"role": ("user", "assistant")[i % 2], "content": t, "at": "2025-06-16"} for i, t in enumerate(talk)]
    memory.add_messages(messages, session="cat")
    return memory


@pytest.mark.parametrize(
    "asked", ["Where were we?", "what did we talk about last time?", "ok lets carry on from before"]
)
def test_resuming_gets_the_last_thread_with_what_was_left_open(chatted, asked):
    chatted.add("hi", session="now")
    chatted.add(asked, session="now")
    text = chatted.context(asked).text
    assert "getting a cat" in text
    assert "Shall we list what to buy?" in text
    assert "tides" not in text


@pytest.mark.parametrize("asked", ["summarise last week", "Summarise last week.", "What happened on 9 June?"])
def test_a_period_with_no_topic_gets_what_happened_then(chatted, asked):
    text = chatted.context(asked).text
    assert "wisdom tooth" in text
    assert "Emma" not in text


def test_a_turn_of_several_messages_is_one_question(chatted):
    chatted.add("my locker code is 4417", session="gym", at="2025-03-01")
    turn = [{"role": "user", "content": text} for text in ("whats my locker code", "im at the gym", "so cold out")]
    assert "4417" in chatted.assemble(turn, session="now").context.text


@pytest.mark.parametrize("size", [1, 2000])
def test_a_direct_question_finds_its_paraphrase_and_an_impersonal_one_nothing(memory, size):
    topics = ["the shed roof", "a sourdough starter", "a bike chain", "the guitar lesson", "a leaking tap"]
    memory.add_messages([{"role": "user", "content": f"I spent {n} minutes on {topics[n % 5]}."} for n in range(size)])
    told = memory.add("The spare set is under the blue flowerpot by the porch.", session="keys")
    assert memory.recall("Where did I hide the extra house keys?")[0].record.id == told.id
    assert memory.recall("How do I sort a list?") == []
