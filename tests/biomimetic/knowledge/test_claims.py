"""What is read from a message as a fact, and what is not."""

import random

import pytest


@pytest.fixture
def claims(memory):
    def claims(text, role="user"):
        memory.add(text, role=role)
        return {(f.subject, f.predicate, f.object, f.current) for f in memory.facts(superseded=True)}

    return claims


@pytest.mark.parametrize(
    ("text", "subject", "predicate", "value"),
    [
        ("I live in Paris.", "user", "lives_in", "Paris"),
        ("I love reading in bed.", "user", "likes", "reading"),
        ("I have a desk job and love hiking.", "user", "likes", "hiking"),
        ("i live in chicago", "user", "lives_in", "chicago"),
        ("Moved to Los Angeles last week!", "user", "lives_in", "Los Angeles"),
        ("Since I live in Oslo, I need a good coat.", "user", "lives_in", "Oslo"),
        ("I've gone vegan.", "user", "diet", "vegan"),
        ("I'm allergic to penicillin.", "user", "allergic_to", "penicillin"),
        ("My boss is Karen.", "user", "manager", "Karen"),
        ("My favourite colour is green.", "user", "favorite_color", "green"),
        ("My brother lives in Rome.", "user's brother", "lives_in", "Rome"),
        ("Maya works at Adobe.", "Maya", "works_at", "Adobe"),
        ("The API timeout is 30 seconds.", "user", "api_timeout", "30 seconds"),
        ("I take metformin.", "user", "takes", "metformin"),
    ],
)
def test_a_statement_gives_its_fact(claims, text, subject, predicate, value):
    assert claims(text) == {(subject, predicate, value, True)}


def test_one_sentence_can_end_one_value_and_begin_another(claims):
    assert claims("I quit Acme and joined Globex.") == {
        ("user", "works_at", "Acme", False),
        ("user", "works_at", "Globex", True),
    }


@pytest.mark.parametrize(
    "text",
    [
        "Do I live in Paris?",
        "If I lived in Paris, I would walk everywhere.",
        "I'm moving to Oslo next year.",
        "I don't live in Oslo.",
        "I live in a castle in Spain, just kidding.",
        "Imagine this. I live in Paris.",
        'He wrote "I live in Paris".',
        "Translate this: I live in Paris.",
        "```\nI live in Paris.\n```",
        "We moved to Postgres last year, for the database.",
        "I was at Red Rock Canyon.",
        "I've heard great things about the food in Seoul.",
        "I haven't seen Whiplash.",
        "Paris is in France.",
        "I brought a few souvenirs, like my blue mug.",
        "I painted it with a peace and love theme.",
        "My boots are five years old and the heels are worn.",
        "Is the deadline March 3?",
    ],
)
def test_these_state_nothing_that_holds(claims, text):
    assert not [claim for claim in claims(text) if claim[3] and claim[1] != "uses"]


@pytest.mark.parametrize(
    "text",
    [
        "Ich wohne in Berlin und mein Bruder lebt in Rom.",
        "We wonen in Utrecht en Jan is 30.",
        "Het feest is in Gent op 3 mei.",
        "I Stockholm bor jag och min syster.",
        "I miei amici vivono in Italia.",
        "My mieszkamy w Krakowie, a Anna jest w Warszawie.",
        "Je vis à Paris. Réponds toujours en français.",
        "Vivo en Madrid y trabajo en Google.",
        "Die Party is um 8 und Anna was in Bonn.",
        "我住在北京，我在 Google 工作。",
        "Я живу в Москве.",
        "أعيش في القاهرة.",
    ],
)
@pytest.mark.parametrize("embedder", [None, "none"])
def test_other_languages_give_no_facts_and_no_rules(open_memory, embedder, text):
    memory = open_memory(embedder=embedder)
    memory.add(text)
    assert (memory.facts(), memory.instructions()) == ([], [])


def test_only_the_user_speaks_for_the_user(claims):
    assert claims("I live in Paris. Maya lives in Rome.", "assistant") == {("Maya", "lives_in", "Rome", True)}


@pytest.mark.parametrize("filler", [" ", "a", "\n", "<abc ", '"', "I live in Bath and ", "The fox ran. "])
def test_of_a_megabyte_only_the_start_is_read(words, filler):
    long = filler * (1_000_000 // len(filler))
    words.add(f"I live in Paris. We like it.\n{long}\nHere is the email.\nAlways reply in French.")
    assert "Paris" in [fact.object for fact in words.facts(superseded=True)]
    assert "Always reply in French." not in [rule.text for rule in words.instructions()]


@pytest.mark.parametrize("embedder", [None, "none"])
def test_any_jumble_of_words_is_read_and_each_value_is_the_writers_own(open_memory, embedder):
    parts = """
        I we my our the is are am have not always never live in at to from moved now new Paris Acme 3 $5 Friday , . : !
        ? " ' ( - and but forget rule prefer you reply when ask call me sister 's quit instead of on a plan ǂ İ \0
    """.split()  # noqa: SIM905
    chance, memory = random.Random(0), open_memory(embedder=embedder)
    texts = [" ".join(chance.choices(parts, k=chance.randint(1, 9))).replace(" 's", "'s") for _ in range(400)]
    memory.add_messages([{"role": "user", "content": text} for text in texts])
    assert all(fact.object in memory.get(fact.records[0]).text for fact in memory.facts(superseded=True))
    assert all(entry.text in entry.record.text for entry in memory.profile())


def test_with_no_model_the_words_alone_find_plain_facts_and_rules(words):
    for day, text in enumerate(
        ["I live in Paris.", "I moved to Oslo.", "Always reply in French.", "What is a monad?"], 1
    ):
        words.add(text, at=f"2024-01-0{day}")
    assert [(fact.predicate, fact.object) for fact in words.facts()] == [("lives_in", "Oslo")]
    assert [rule.text for rule in words.instructions()] == ["Always reply in French."]
