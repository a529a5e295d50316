"""Each line of a context can be read rightly by itself."""

import pytest

from biomem.compose._answering import retrieve
from biomem.compose._request import Wanted
from biomem.store._filters import Filter

SETUP = "## Setup\nRun:\n```sh\n# install it\npip install fern\n```\nThen restart."


@pytest.fixture
def memory(open_memory):
    return open_memory(embedder="none")


def test_records_are_not_cut_to_the_same_line(memory):
    for animal in ("otter", "heron", "badger", "stoat", "weasel", "beaver", "marten", "falcon"):
        memory.add(
            f"The nightly backup failed with a timeout. Some {animal} chewed through an orange cable outside. "
            "Everybody downstairs wandered off early because nothing else could usefully happen until morning.",
            session=animal,
        )
    for budget in (120, 160, 200):
        lines = [item.text for item in memory.context("Why did the nightly backup fail?", budget=budget).items]
        assert len(set(lines)) == len(lines) > 1


def test_an_instruction_inside_a_longer_message_is_sent_once(memory):
    memory.add("My greenhouse has a leaking roof by the north door. Always reply in French. It drips on the seedlings.")
    prompt = memory.assemble([{"role": "user", "content": "Where does my greenhouse leak?"}], session="later")
    assert str(prompt.messages).count("Always reply in French.") == 1
    assert "north door" in prompt.context.text
    assert "standing instructions" in prompt.context.explain().candidates[0].reason


def test_a_librarys_message_does_not_pass_for_the_readers_own(memory):
    memory.library("tickets").add("I live in Rome.")
    reader = memory.for_user("ann", libraries=["tickets"])
    assert "user (from a shared library): I live in Rome." in reader.context("Where do I live?").text


def test_a_superseded_passage_says_what_replaced_it(memory):
    old = "I live in Paris. The bakery downstairs is noisy. Its ovens start at four."
    memory.add(old, at="2024-01-01", session="a")
    memory.add("I moved to Oslo.", at="2024-06-01", session="b")
    [item] = retrieve(memory._view, "noisy bakery", Wanted(100, 1, lambda item: item.text), Filter())
    assert item.text == f"(partly superseded) {old} (later: I moved to Oslo.)"


@pytest.mark.parametrize(
    ("faq", "question", "answer"),
    [
        ("Are dogs allowed?\nYes, on a lead.", "dogs", "Yes, on a lead."),
        ("Q: Are dogs allowed?\nA: Yes.\n\nKeep them from the hens.", "dogs", "Keep them from the hens."),
        (f"# FAQ\n\n## Pets\n\nQ: May I bring a dog?\nA: Gladly.\n\n{SETUP}", "pets", "A: Gladly."),
        (f"## Pets\nGladly.\n\n{SETUP}", "setup", SETUP),
    ],
)
def test_an_faq_entry_is_not_parted_from_its_answer(open_memory, faq, question, answer):
    memory = open_memory()
    memory.set_background("help", faq, kind="faq")
    assert answer in memory.context(f"What about {question}?").items[0].text


@pytest.mark.parametrize("heading", ["# Persona", "Persona:"])
def test_a_persona_never_shrinks_to_its_heading(memory, heading):
    memory.set_background("fern", f"{heading}\nYou are Fern. You like tomatoes. You are brief.")
    assert all("You are Fern." in memory.context("Hello", session="s").text for _ in range(6))


def test_an_explanation_names_dropped_records_after_the_store_is_closed(memory):
    ids = [memory.add(f"The ferry was {i} minutes late.", session=str(i)).id for i in range(6)]
    context = memory.context("Was the ferry late?", budget=50)
    memory.close()
    dropped = set(ids) - {item.record.id for item in context.items}
    assert dropped
    assert all(f"id {record_id}" in str(context.explain()) for record_id in dropped)
