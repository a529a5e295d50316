"""A misspelt name finds what the right one would, and nothing else is corrected."""

import pytest

SAID = [
    ("John", "Catherine finally signed the lease."),
    ("Marta", "Siobhan is leaving the team, she's off to Rotterdam."),
    ("John", "The boiler packed in again."),
    ("Marta", "Philippa lent me her tent."),
    ("John", "Parcel 7713 is late."),
    ("Marta", "My cousin moved to Gambia with Zoë."),
    ("John", "The trial at the gym is over."),
    ("Marta", "The boiler at ours is fine."),
]


def fill(memory):
    memory.add_messages([{"role": "user", "name": name, "content": text, "session": text} for name, text in SAID])
    return memory


def found(memory, question):
    return [item.record.text for item in memory.recall(question)]


def test_a_misspelt_name_finds_what_the_right_one_does(words):
    fill(words)
    for question, wrong, right in [
        ("Who is {}?", "Katherine", "Catherine"),
        ("{}?", "Cathrine", "Catherine"),
        ("who is {}", "siobahn", "siobhan"),
        ("Where is {}'s tent?", "Phillipa", "Philippa"),
        ("Who is in {}?", "Rotterdan", "Rotterdam"),
        ("Who is {}?", "Zöhe", "Zoë"),
        ("what did {} say about the boiler?", "jonh", "john"),
        ("What did {} say about the boiler?", "Jon", "John"),
        ("What did {} say about the boiler?", "Martha", "Marta"),
    ]:
        assert found(words, question.format(wrong)) == found(words, question.format(right)) != [], wrong


def test_other_words_names_and_ids_are_left_alone(words):
    fill(words)
    for asked in ["7731", "the trail", "a broiler", "Zambia", "Katherine Hepburn", "katherine@example.org", "Malta"]:
        assert found(words, f"What about {asked}?") == [], asked


def test_a_name_that_is_in_use_is_not_corrected(words):
    fill(words).add("Katherine sold her flat.", session="later")
    assert found(words, "Who is Katherine?") == ["Katherine sold her flat."]


def test_a_slip_that_was_asked_before_is_still_corrected(words):
    fill(words).add("Who is Katherine?", session="later")
    assert SAID[0][1] in found(words, "Who is Katherine?")


@pytest.mark.parametrize("asked", ["Who is Katherine?", "Who's off to Roterdam?"])
def test_the_gate_opens_though_the_embedder_misreads_the_name(memory, asked):
    assert found(fill(memory), asked)[0] in (SAID[0][1], SAID[1][1])
