"""A category finds its members, though they are a small part of a message about something else."""

import pytest

MEMBERS = {
    "sports": "The boiler man came late again so I missed tennis and spent the evening on my tax forms.",
    "instrument": "My landlord rang about the rent while I was carrying the violin up the stairs in the rain.",
    "fish": "The train was cancelled, the office was freezing, and somebody took my salmon from the shelf.",
    "furniture": "I looked for my passport all morning and it was under the sofa with the bills.",
}
OTHERS = [
    "I need more hobbies.",
    "I watched the news.",
    "I had a busy weekend.",
    "I bought some things in town.",
    "I tidied the house.",
    "I made dinner.",
    "I listened to a podcast.",
    "I took the bus to work.",
    "I had a glass of water.",
]


def tell(memory, texts):
    return {text: memory.add(text, session=text, at=f"2025-05-{day:02}").id for day, text in enumerate(texts, 1)}


def found(memory, category, **options):
    return [hit.record.text for hit in memory.recall(f"What {category} did I have?", **options)]


@pytest.mark.parametrize("embedder", [None, "none"])
def test_a_category_finds_its_member_first(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    tell(memory, [*MEMBERS.values(), *OTHERS])
    assert {category: found(memory, category)[0] for category in MEMBERS} == MEMBERS


@pytest.mark.parametrize("way", ["hide", "forget", "where"])
def test_a_related_word_does_not_bring_back_what_is_out_of_reach(words, way):
    gone, kept = MEMBERS["furniture"], MEMBERS["furniture"].replace("sofa", "couch")
    ids = tell(words, [gone, kept, MEMBERS["fish"], *OTHERS])
    assert set(found(words, "furniture")[:2]) == {gone, kept}
    if way == "where":
        for text, record_id in ids.items():
            words.update(record_id, metadata={"shared": text != gone})
    else:
        getattr(words, way)(ids[gone])
    texts = found(words, "furniture", where={"shared": True} if way == "where" else None)
    assert texts[0] == kept
    assert gone not in texts


def test_words_are_related_anew_after_all_is_erased(words, open_memory):
    other = open_memory(embedder="none")
    tell(words, [*OTHERS, MEMBERS["fish"]])
    assert found(words, "fish")[0] == found(other, "fish")[0] == MEMBERS["fish"]
    words.forget_all()
    tell(words, [*MEMBERS.values(), *OTHERS])
    for memory in (words, other, open_memory(embedder="none")):
        assert {category: found(memory, category)[0] for category in MEMBERS} == MEMBERS
