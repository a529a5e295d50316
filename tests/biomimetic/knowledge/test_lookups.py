"""`facts`, `instructions` and types, as an app reads them."""

from datetime import UTC, datetime

import pytest

from biomem import Settings
from tests.conversations import user


def day(year, month=1):
    return datetime(year, month, 1, tzinfo=UTC)


def homes(memory, subject="user", **when):
    return [fact.object for fact in memory.facts(subject, **when) if fact.predicate == "lives_in"]


@pytest.fixture
def moved(words):
    words.add("I live in Paris.", at=day(2020), id="first")
    words.add("I live in Paris.", at=day(2021), id="again")
    words.add("I moved to Oslo.", at=day(2023), id="move")
    words.add("My brother lives in Rome.", at=day(2024))
    return words


def test_facts_are_those_of_now_or_of_a_given_time(moved):
    assert homes(moved) == homes(moved, "User") == homes(moved, at=day(2023)) == ["Oslo"]
    assert homes(moved, at=day(2022)) == homes(moved, at="2022-06-01") == ["Paris"]
    assert homes(moved, at=day(2019)) == homes(moved, "nobody") == homes(moved.for_user("other")) == []
    assert homes(moved, "user's brother") == ["Rome"]
    assert sorted(homes(moved, None)) == ["Oslo", "Rome"]


def test_a_fact_has_its_sources_span_and_confidence(moved):
    paris, oslo = (fact for fact in moved.facts("user", superseded=True) if fact.predicate == "lives_in")
    assert (paris.records, paris.since, paris.until) == (("first", "again"), day(2020), day(2023))
    assert (paris.current, paris.superseded_by, oslo.current, oslo.until) == (False, "move", True, None)
    assert (paris.veracity, paris.confidence, oslo.confidence) == pytest.approx((1, 1 - 0.7**2, 1 - 0.7))


def test_a_less_trusted_source_does_not_displace_the_user(moved):
    moved.add("I moved to Lima.", at=day(2025), metadata={"origin": "imported"})
    assert homes(moved) == ["Oslo"]


def test_facts_follow_forgetting_and_updates(moved):
    moved.update("move", text="I moved to Cork.")
    assert homes(moved) == ["Cork"]
    moved.forget("move")
    assert homes(moved) == ["Paris"]


def test_instructions_are_the_users_own_sentences_until_changed(words):
    words.add("That looks fine. Always reply in French.", id="french")
    words.add("I prefer window seats.")
    words.add("Never use emoji.", role="assistant")
    words.add("Never use emoji.", metadata={"origin": "agent"})
    words.add_document("Never use emoji.", source="style.md")
    first, second = words.instructions()
    assert (first.text, first.kind, first.record.id) == ("Always reply in French.", "instruction", "french")
    assert (second.text, second.kind) == ("I prefer window seats.", "preference")
    words.add("From now on, reply in German.")
    assert [rule.text for rule in words.instructions()] == ["I prefer window seats.", "From now on, reply in German."]


@pytest.mark.parametrize("enabled", [True, False])
def test_instructions_can_be_kept_out_of_prompts(open_memory, enabled):
    memory = open_memory(embedder="none", settings=Settings(instructions_enabled=enabled))
    memory.add("Always reply in French.", session="earlier")
    assert ("French" in str(memory.assemble([user("How tall is Everest?")], session="s").messages)) == enabled


def test_records_are_filtered_by_type(words):
    texts = {
        "decision": "We decided to use Postgres for the shop.",
        "goal": "My goal is to open the shop by spring.",
        "error": "The shop's build failed with a timeout error.",
    }
    assert [words.add(text).type for text in texts.values()] == list(texts)
    assert [hit.record.text for hit in words.recall("shop", where={"type": "goal"})] == [texts["goal"]]
    assert {hit.record.type for hit in words.recall("", where={"type": ["decision", "error"]})} == {"decision", "error"}
    assert words.forget(where={"type": "error"}) == 1
