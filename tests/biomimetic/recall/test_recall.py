"""What is recalled, and how it reads, with the real embedder."""

import random
import re

import pytest

from biomem import Settings
from biomem.store import _vectors

FACTS = {
    "My dog is called Biscuit.": "What's my dog's name?",
    "I am allergic to penicillin.": "Which medicine can't I take?",
    "My sister Ingrid teaches the violin.": "What does my sister do?",
    "I drive a green Volvo.": "What car do I have?",
    "The wifi password is heron-42.": "How do I get on the wifi?",
    "My favourite food is mushroom risotto.": "What do I like to eat?",
    "I work as a pharmacist at the county hospital.": "What is my job?",
    "We are going to Lisbon in October.": "Which city will we travel to?",
    "My birthday is on the ninth of March.": "When was I born?",
    "The project uses PostgreSQL 16.": "Which database did we choose?",
}


def chatter(count, seed=0):
    """Turns about nothing that the tests ask for."""
    rng = random.Random(seed)
    things = ["invoice", "spreadsheet", "shelf", "printer", "parcel", "ladder", "kettle", "calendar", "drawer"]
    states = ["sorted", "moved", "checked", "cleaned", "labelled", "counted"]
    return [
        {
            "role": role,
            "content": f"The {rng.choice(things)} in room {i} was {rng.choice(states)}.",
            "session": f"c{i // 10}",
        }
        for i in range(count)
        for role in ("user", "assistant")
    ]


def said(*texts, session="s", at="2025-01-06"):
    return [
        {"role": ("user", "assistant")[i % 2], "content": text, "session": session, "at": at}
        for i, text in enumerate(texts)
    ]


@pytest.fixture
def busy(memory):
    memory.add_messages(chatter(30))
    return memory


@pytest.mark.parametrize("noise", [0, 100])
def test_the_fact_that_is_asked_for_leads(memory, noise):
    memory.add_messages([*({"role": "user", "content": text} for text in FACTS), *chatter(noise)])
    assert {question: [hit.record.text for hit in memory.recall(question, limit=1)] for question in FACTS.values()} == {
        question: [text] for text, question in FACTS.items()
    }


def test_unrelated_facts_stay_out_of_a_small_memorys_context(memory):
    memory.add_messages({"role": "user", "content": text} for text in FACTS)
    assert [item.text for item in memory.context("What is the wifi password?").items] == [
        "The wifi password is heron-42."
    ]


@pytest.mark.parametrize(
    "text", ["Who composed the opera Turandot?", "Explain quantum tunnelling.", "thanks!", "Good morning", "ok"]
)
def test_nothing_is_recalled_when_nothing_bears_on_it(memory, text):
    memory.add_messages([*({"role": "user", "content": text} for text in FACTS), *said("Thanks!", "You're welcome!")])
    context = memory.context(text)
    assert (context.text, context.tokens, context.items, memory.recall(text)) == ("", 0, (), [])


def test_a_correction_leads_and_what_it_replaced_is_marked(busy):
    busy.add("I live in Paris.", at="2024-01-05", session="a")
    busy.add("I live in Paris.", at="2024-03-02", session="b")
    busy.add("I moved to Oslo.", at="2024-09-14", session="c")
    busy.add("My brother lives in Rome.", at="2024-10-01", session="d")
    context = busy.context("Where do I live?")
    assert context.items[0].text == busy.recall("Where do I live?")[0].record.text == "I moved to Oslo."
    assert re.search(r"\[2024-03-02 Sat\]\nuser \(superseded[^)]*\): I live in Paris\.", context.text)
    assert "user: I moved to Oslo." in context.text
    assert "Paris" in busy.context("Where did I live before?").text
    for budget in range(20, 120, 3):
        text = busy.context("Do I live in Paris?", budget=budget).text
        assert "Oslo" in text or "Paris" not in text


def test_a_changed_number_brings_up_both_statements_in_order(busy):
    busy.add("The lighthouse tour takes 40 minutes.", at="2025-01-05", session="a")
    busy.add("They lengthened the lighthouse tour, to 55 minutes.", at="2025-04-05", session="b")
    assert re.findall(r"\d+ minutes", busy.context("How long is the lighthouse tour?").text) == [
        "40 minutes",
        "55 minutes",
    ]


def test_a_standing_instruction_outlasts_500_turns(memory):
    memory.add("Always reply in French.", session="first")
    memory.add_messages(chatter(250) * 2)
    asked = [{"role": "system", "content": "Be helpful."}, {"role": "user", "content": "What is the capital of Peru?"}]
    system, question = memory.assemble(asked, session="later").messages
    assert (system, question["role"]) == (asked[0], "user")
    assert question["content"].endswith("Always reply in French.\n</memory>\n\nWhat is the capital of Peru?")
    assert "user (standing instruction): Always reply in French." in memory.context("Thanks!").text


def test_instructions_keep_to_their_share_and_the_closest_win(open_memory):
    memory = open_memory()
    subjects = ["recipes", "train times", "poems", "tax", "gardening", "chess", "weather", "history", "films", "wine"]
    for subject in subjects:
        memory.add(f"Whenever I ask about {subject}, always name your source.", session=subject)
    asked = [{"role": "user", "content": "Teach me a chess opening."}]
    standing = memory.assemble(asked, session="s", budget=300, advance=False).messages[0]["content"]
    first = standing.partition("</memory>")[0]
    assert "chess" in first
    assert 1 < first.count("Whenever") < 5
    assert standing.count("Whenever") == len(subjects)  # The rest take the room that recall left.
    off = open_memory(settings=Settings(instructions_enabled=False))
    assert off.context("Thanks!").text == ""
    more = open_memory(settings=Settings(instructions_share=0.9))
    assert more.context("Thanks!", budget=300).text.count("Whenever") == len(subjects)


def test_a_preference_comes_along_with_a_request_for_advice(busy):
    busy.add("I'm vegetarian, and I can't stand spicy food.", session="a")
    assert "vegetarian" in busy.context("Can you suggest a restaurant for tonight?").text


@pytest.mark.parametrize("embedder", [None, "none"])
@pytest.mark.parametrize(
    ("text", "word"),
    [("我上个月在北京买了一辆自行车", "北京"), ("昨日は京都でお寺を見ました", "京都"), ("เมื่อวานฉันไปตลาดน้ำ", "ตลาด")],
)
def test_a_word_is_found_in_a_script_without_spaces(open_memory, embedder, text, word):
    memory = open_memory(embedder=embedder)
    memory.add_messages([*chatter(10), *said("今天天气很好", "猫が好きです", "ฉันชอบกินข้าว"), *said(text, session="x")])
    assert memory.recall(word)[0].record.text == text


def test_an_answer_comes_with_its_question_and_no_filler(busy):
    busy.add_messages(
        said("Hello", "Did the landlord ever repair your balcony door?", "Yes, on Friday.", "Keep me updated!")
    )
    text = busy.context("Was the balcony door repaired?").text
    assert "assistant: Did the landlord ever repair your balcony door?\nuser: Yes, on Friday." in text
    assert "Keep me updated" not in text


def test_a_pronoun_comes_with_what_it_points_to(busy):
    padding = "The morning was grey and the bus was slow as usual, with a long queue at every single stop. " * 4
    busy.add(f"{padding}Marguerite rang at noon. She has passed her glider licence exam. {padding}", session="a")
    [item, *_] = busy.context("Who passed the glider licence exam?", budget=70).items
    assert "… Marguerite rang at noon. She has passed her glider licence exam. …" in item.text


def test_what_the_assistant_said_is_found(busy):
    advice = "Go for the Nordvik Trail 3. Its wide toe box suits long distances."
    busy.add_messages(said("I need running shoes for muddy paths.", advice, "I ran in my old shoes today.", "Nice."))
    assert "Nordvik Trail 3" in busy.context("Which running shoes did you recommend?", budget=80).text


def test_a_named_speaker_counts_but_is_no_filter(memory):
    for name, text in (("Ada", "I took up rowing this spring."), ("Bo", "I took up archery this spring.")):
        memory.add(text, name=name, session=name)
    memory.add("Ada broke an oar last week.", name="Bo", session="later")
    assert "archery" in memory.recall("What did Bo take up?")[0].record.text
    assert "oar" in memory.context("What did Ada break?").text


def test_a_date_in_the_question_finds_what_was_said_then_or_of_then(memory):
    for month, dish in enumerate(["goulash", "paella", "ramen", "borscht", "tagine"], 1):
        memory.add(f"I cooked {dish}.", at=f"2025-0{month}-10", session=dish)
    memory.add("I cooked laksa last month.", at="2025-01-20", session="laksa")
    assert "ramen" in memory.recall("What did I cook in March 2025?")[0].record.text
    assert "laksa" in memory.recall("What did I cook in December 2024?")[0].record.text


def test_a_list_gets_breadth(busy):
    for i in range(25):
        busy.add(f"I visited Vienna again, and the Vienna trip was lovely, day {i}.", session=f"v{i}")
    for city in ("Kraków", "Porto", "Tallinn"):
        busy.add(f"I visited {city} for a weekend.", session=city)
    text = busy.context("List all the cities that I visited.", budget=200).text
    assert [city for city in ("Vienna", "Kraków", "Porto", "Tallinn") if city not in text] == []


def test_titles_wiki_links_and_links_carry_activation(busy):
    busy.add_document("A 1931 novel by Odile Varnay. See [[reading-list]].", source="a.md", title="The Salt Meridian")
    busy.add_document("She grew up in Quimper.", source="b.md", title="Odile Varnay")
    busy.add_document("Borrow from the mobile van on Tuesdays.", source="notes/reading-list.md")
    text = busy.context("Where is the author of The Salt Meridian from?").text
    assert "Quimper" in text
    assert "mobile van" in text
    locker, code = busy.add("My gym locker is by the stairs.", session="a"), busy.add("Try 7-7-19.", session="b")
    assert "7-7-19" not in busy.context("Where is my gym locker?").text
    busy.link(locker.id, code.id)
    assert "7-7-19" in busy.context("Where is my gym locker?").text


def test_a_trigger_always_recalls_its_note(busy):
    busy.remember("Ask Noor first.", triggers=["deploy"])
    assert busy.recall("Can we deploy the invoice spreadsheet?")[0].record.text == "Ask Noor first."


def test_gibberish_is_less_surprising_than_news(busy):
    busy.add("The invoice qwrtzx jjjkkl xzcvbn 0x7f3a9c mnbvcx lkjhgf.", session="a")
    busy.add("The invoice was eaten by a neighbour's goat.", session="b")
    surprise = {c.text[12:15]: c.signals["surprise"] for c in busy.context("the invoice").explain().candidates}
    assert surprise["qwr"] < surprise["was"]


@pytest.mark.parametrize(("search", "path"), [("scan", "sign-bit scan"), ("chroma", "chroma")])
def test_a_large_memorys_paths_find_the_same(open_memory, monkeypatch, search, path):
    monkeypatch.setattr(_vectors, "EXACT_LIMIT", 50)
    memory = open_memory(settings=Settings(search=search))
    memory.add_messages([*({"role": "user", "content": text} for text in FACTS), *chatter(200)])
    for text, question in FACTS.items():
        context = memory.context(question, budget=200)
        assert (context.items[0].text, context.explain().search) == (text, path)


def test_a_sentence_that_matches_by_meaning_alone_is_the_one_shown(busy):
    padding = " ".join(f"The committee reviewed item {i} of the quarterly agenda." for i in range(60))
    busy.add(f"{padding} Last night my puppy chewed through the sofa cushions.", session="a")
    assert "puppy chewed" in busy.context("Which dog ruined furniture?", budget=100).text


def test_a_question_asked_many_times_still_finds_its_answer_by_words(open_memory):
    memory = open_memory(embedder="none")
    memory.add("The spare key is under the flowerpot.", session="a")
    memory.add_messages({"role": "user", "content": f"Where is the spare key, try {i}?"} for i in range(30))
    assert "flowerpot" in memory.context("Where is the spare key, try 99?").text


def test_the_users_own_fact_leads_another_persons(busy):
    busy.add("I live in Paris.", session="a")
    busy.add("My brother lives in Rome.", session="b")
    busy.add("Ha, I'd believe that of a Tuesday.", session="c")
    assert "Paris" in busy.recall("Where do I live?")[0].record.text
    assert "Rome" in busy.recall("Where does my brother live?")[0].record.text
    assert "Paris" in busy.recall("What do you know about me?")[0].record.text
