"""What is read from a message as a fact, and what is not."""

import random

import pytest

from biomem.reading._reading import read
from biomem.text._units import split_units


def reading(text, role="user"):
    return read(text, split_units(text), role=role)


def claims(text, role="user"):
    return {(c.subject, c.predicate, c.object, c.state) for c in reading(text, role).claims if c.predicate}


@pytest.mark.parametrize(
    ("text", "subject", "predicate", "value"),
    [
        ("I live in Paris.", "", "lives_in", "Paris"),
        ("I love reading in bed.", "", "likes", "reading"),
        ("I have a desk job and love hiking.", "", "likes", "hiking"),
        ("i live in chicago", "", "lives_in", "chicago"),
        ("Moved to Los Angeles last week!", "", "lives_in", "Los Angeles"),
        ("Since I live in Oslo, what should I wear?", "", "lives_in", "Oslo"),
        ("I've gone vegan.", "", "diet", "vegan"),
        ("I'm allergic to penicillin.", "", "allergic_to", "penicillin"),
        ("My boss is Karen.", "", "manager", "Karen"),
        ("My favourite colour is green.", "", "favorite_color", "green"),
        ("My brother lives in Rome.", "brother", "lives_in", "Rome"),
        ("Maya works at Adobe.", "Maya", "works_at", "Adobe"),
        ("The API timeout is 30 seconds.", "", "api_timeout", "30 seconds"),
        ("I take 50mg of sertraline.", "", "sertraline", "50mg"),
    ],
)
def test_a_statement_gives_its_fact(text, subject, predicate, value):
    assert claims(text) == {(subject, predicate, value, "current")}


def test_one_sentence_can_end_one_value_and_begin_another():
    assert claims("I quit Acme and joined Globex.") == {
        ("", "works_at", "Acme", "ended"),
        ("", "works_at", "Globex", "current"),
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
        "I like starting with the joke.",
        "I love going on long drives.",
        "I like feeding them.",
        "I brought a few souvenirs, like my blue mug.",
        "I painted it with a peace and love theme.",
        "My boots are five years old and the heels are worn.",
        "Is the deadline March 3?",
        "",
    ],
)
def test_these_state_nothing_that_holds(text):
    assert not [claim for claim in claims(text) if claim[1] != "uses"]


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
def test_other_languages_give_no_facts_and_no_rules(text):
    assert (reading(text).claims, reading(text).directives) == ((), ())


def test_only_the_user_speaks_for_the_user():
    assert claims("I live in Paris. Maya lives in Rome.", "assistant") == {("Maya", "lives_in", "Rome", "current")}


@pytest.mark.parametrize("filler", [" ", "a", "\n", "<abc ", "I live in Bath and ", "always, ", "The fox ran. "])
def test_a_megabyte_is_read_at_both_ends(filler):
    # A rule that is not linear would take hours here.
    text = (
        f"I live in Paris. We have been there a while.\n{filler * (1_000_000 // len(filler))}\nAlways reply in French."
    )
    found = reading(text)
    assert found.claims[0].object == "Paris"
    assert found.directives[-1].topic == "language"


def test_a_paste_that_starts_in_the_middle_of_a_long_message_still_hides_its_end():
    filler = "The fox ran. " * 3000
    assert reading(f"{filler}\nHere is the email.\n{filler}\nAlways reply in French.").directives == ()


def test_any_jumble_of_the_rules_own_words_is_read_without_error():
    parts = """
        I we my our the is are am have not always never live in at to from moved now new Paris Acme 3 $5 Friday , . : !
        ? " ' ( - and but forget rule prefer you reply when ask call me sister 's quit instead of on a plan ǂ İ
    """.split()  # noqa: SIM905
    chance = random.Random(0)
    for _ in range(4000):
        text = " ".join(chance.choices(parts, k=chance.randint(1, 9))).replace(" 's", "'s")
        found, units = reading(text), len(split_units(text))
        assert 0 < found.confidence <= 1
        assert all(0 <= item.unit < units for item in (*found.claims, *found.directives))
