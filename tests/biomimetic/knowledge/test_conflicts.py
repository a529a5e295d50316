"""What was true when, given everything that was said."""

import random
import sys
from datetime import UTC, datetime, timedelta

import pytest

from biomem.knowledge._conflicts import Mention, Timeline
from biomem.reading._claims import Claim

START = datetime(2024, 1, 1, tzinfo=UTC)


def resolve(statements):
    return Timeline(statements).resolved()


def day(number):
    return START + timedelta(days=number)


def say(memory, *texts):
    return [memory.add(text, at=day(10 * number)) for number, text in enumerate(texts)]


def held(memory, **options):
    return {(fact.subject, fact.predicate, fact.object) for fact in memory.facts(**options)}


def statement(key, value, source="stated", *, dated=True):
    return Mention(key, "user", claim("lives_in", value, single=True), key if dated else None, key, source)


def claim(predicate, value, *, single):
    return Claim(0, "", False, predicate, value, False, single, False, False)


def current(statements):
    return [span.object for span in resolve(statements) if span.current]


def test_a_move_wins_however_often_the_old_home_was_said(memory):
    *_, move, _ = say(memory, "I live in Paris.", "I live in Paris.", "I moved to Oslo.", "My brother lives in Rome.")
    assert held(memory) == {("user", "lives_in", "Oslo"), ("user's brother", "lives_in", "Rome")}
    assert held(memory, at=day(15)) == {("user", "lives_in", "Paris")}
    paris = memory.facts(subject="user", superseded=True)[0]
    assert (paris.since, paris.until, paris.superseded_by) == (day(0), day(20), move.id)
    assert paris.confidence == pytest.approx(1 - 0.7**2)


def test_every_earlier_home_is_marked_and_the_present_one_shown(memory):
    say(memory, "I live in Paris.", "I moved to Oslo.", "I moved to Rome.")
    lines = [line for line in memory.context("Did I live in Paris or Oslo?").text.splitlines() if "user" in line]
    assert [line for line in lines if "superseded" not in line and line.startswith("user")] == [
        "user: I moved to Rome."
    ]
    assert "user (superseded): I live in Paris." in lines


def test_a_terse_fix_takes_over_the_fact(memory):
    memory.add_messages([{"role": "user", "content": text} for text in ("my locker code is 4417", "sorry 4471")])
    assert held(memory) == {("user", "locker_code", "4471")}


def test_a_town_does_not_contradict_its_country(memory):
    say(memory, "I live in Norway.", "I live in Oslo.")
    assert held(memory) == {("user", "lives_in", "Norway"), ("user", "lives_in", "Oslo")}


def test_a_correction_that_fits_two_facts_changes_neither(memory):
    say(
        memory,
        "The API timeout is 30 seconds.",
        "The login timeout is 5 seconds.",
        "They bumped the timeout up a bit, to 60s.",
    )
    assert held(memory) >= {("user", "api_timeout", "30 seconds"), ("user", "login_timeout", "5 seconds")}


def test_speakers_keep_their_own_facts(memory):
    memory.add("I live in Paris. The standup is at 9.", name="Ana", at=day(0))
    memory.add("I moved to Oslo. They pushed standup to 10.", name="Bo", at=day(1))
    assert held(memory, subject="Ana") == {("Ana", "lives_in", "Paris"), ("Ana", "standup", "9")}


def test_a_parent_agent_does_not_speak_for_the_user(memory):
    say(memory, "I live in Paris. The standup is at 9.")
    memory.add("I moved to Oslo. They pushed standup to 10.", at=day(5), metadata={"origin": "agent"})
    assert held(memory) == {("user", "lives_in", "Paris"), ("user", "standup", "9")}


def test_forgetting_a_correction_restores_what_it_corrected(memory):
    _, move = say(memory, "I live in Paris.", "I moved to Oslo.")
    assert held(memory) == {("user", "lives_in", "Oslo")}
    memory.forget(move.id)
    assert held(memory) == {("user", "lives_in", "Paris")}


def test_facts_read_after_each_add_match_those_of_a_reopened_store(open_memory):
    memory, chance = open_memory(embedder="none"), random.Random(0)
    texts = [f"I moved to {city}." for city in ("Paris", "Oslo", "Rome")]
    texts += ["I no longer live in Oslo.", "Standup is at 9.", "They pushed standup to 10.", "I also work at Acme."]
    for _ in range(40):
        record = memory.add(chance.choice(texts), at=day(chance.randrange(300)))
        if chance.random() < 0.2:
            memory.update(record.id, text=chance.choice(texts))
        facts = memory.facts(superseded=True)
    memory.close()
    assert open_memory(embedder="none").facts(superseded=True) == facts
    assert any(fact.superseded_by for fact in facts)


def test_a_less_trusted_source_wins_only_by_higher_confidence():
    said = [statement(0, "Paris"), statement(1, "Oslo", "tool")]
    assert current(said) == ["Paris"]
    assert resolve(said)[1].superseded_by == 0
    assert current([*said, statement(2, "Oslo", "tool")]) == ["Paris"]  # 0.255 against 0.3
    assert current([*said, statement(2, "Oslo", "tool"), statement(3, "Oslo", "tool")]) == ["Oslo"]


def test_an_undated_statement_supersedes_nothing():
    assert current([statement(0, "Paris"), statement(1, "Oslo", dated=False)]) == ["Paris"]


def test_the_order_of_arrival_does_not_matter():
    chance = random.Random(1)
    said = [statement(key, chance.choice(["Paris", "Oslo", "Rome"])) for key in range(30)]
    assert resolve(chance.sample(said, len(said))) == resolve(said)
    assert current(said) == [said[-1].claim.object]


def test_the_work_on_many_values_grows_linearly():
    def calls(count):
        likes = [Mention(k, "user", claim("likes", f"thing{k}x", single=False), k, k, "stated") for k in range(count)]
        made = []
        sys.setprofile(
            lambda frame, event, _: event == "call" and frame.f_code.co_name == "_relation" and made.append(1)
        )
        try:
            assert len(current(likes)) == count
        finally:
            sys.setprofile(None)
        return len(made)

    assert 0 < calls(400) < 2.2 * calls(200)
