"""What lasts about the user reaches the requests that it could matter to, and no others."""

from datetime import timedelta

import pytest

from biomem import InputError, Settings
from tests.conftest import NOW

PEANUTS, SATAY, SUM = "I'm severely allergic to peanuts.", "give me a satay recipe", "what is 12 times 31"


def tell(memory, *texts, days_ago=30, **labels):
    return [memory.add(text, session=text[:40], at=NOW - timedelta(days=days_ago), **labels) for text in texts]


def sent(memory, *texts, name=None, budget=1000):
    turn = [{"role": "user", "content": text, **({"name": name} if name else {})} for text in texts]
    return "\n".join(m["content"] for m in memory.assemble(turn, session="now", budget=budget, advance=False).messages)


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        (PEANUTS, SATAY),
        (PEANUTS, "order me some thai"),
        ("I use a wheelchair.", "Plan a day trip for Sunday."),
        ("my pronouns are they/them", "write a short bio of me in third person"),
        ("my name is Joanna", "hi"),
        ("I can't stand musicals.", "What should we see at the theatre?"),
    ],
)
def test_it_arrives_unasked_but_not_with_an_impersonal_request(memory, said, asked):
    tell(memory, said)
    assert f"user (profile): {said}" in sent(memory, asked)
    assert sent(memory, SUM) == SUM


def test_the_profile_lists_what_lasts_and_no_private_episode(memory):
    tell(memory, PEANUTS, "Never use emojis.", "I work as a midwife.", "I love jazz.", "I cried after my review today.")
    assert [entry.kind for entry in memory.profile()] == ["need", "rule", "identity", "taste"]
    assert "cried" not in sent(memory, "Suggest a film.")


def test_a_passing_circumstance_decays_and_a_need_does_not(memory):
    for name, days in (("recent", 2), ("old", 700)):
        tell(memory.for_user(name), "I've got a bad cold this week.", PEANUTS, days_ago=days)
    cold = "(profile): I've got a bad cold"
    recent, old = (sent(memory.for_user(name), "Plan my Saturday.") for name in ("recent", "old"))
    assert (cold in recent, cold in old, "peanuts" in old) == (True, False, True)


def test_a_taste_habituates_and_a_need_does_not(memory):
    tell(memory, "I love jazz.", PEANUTS)
    shown = [memory.context("Plan a night out for me.", session="s").text for _ in range(25)]
    assert "(profile): I love jazz" in shown[0]
    assert "(profile): I love jazz" not in shown[-1]
    assert all("peanuts" in text for text in shown)


def test_among_500_entries_the_right_one_comes_within_the_cap(memory):
    things = ["novels", "films", "chairs", "paintings", "board games", "trains", "shoes", "songs", "apps", "dishes"]
    kinds = [f"{age} {land}" for age in ("old", "modern", "cheap", "rare", "short") for land in LANDS]
    texts = [PEANUTS, *(f"I love {kind} {thing}." for kind in kinds for thing in things)]
    memory.add_messages([{"role": "user", "content": text, "session": text} for text in texts])
    assert len(memory.profile()) > 480
    context = memory.context(SATAY, budget=2000)
    assert PEANUTS in context.text
    assert sum(c.tokens for c in context.explain().candidates if c.reason.startswith("the profile")) <= 500


LANDS = ["Greek", "Polish", "Irish", "Cuban", "Swiss", "Dutch", "Korean", "French", "Kenyan", "Chilean"]


def test_each_speaker_has_their_own(memory):
    tell(memory, PEANUTS, "Always reply in French.", name="Ana")
    tell(memory, "I use a wheelchair.", name="Bo")
    assert [entry.text for entry in memory.profile("Bo")] == ["I use a wheelchair."]
    for_bo = sent(memory, "Plan my Saturday.", name="Bo")
    assert ("wheelchair" in for_bo, "peanuts" in for_bo, "French" in for_bo) == (True, False, False)
    assert "peanuts" in sent(memory, "What should I cook for Ana?", name="Bo")


def test_the_app_can_pin_reword_and_remove_and_a_reopened_store_remembers(open_memory):
    memory = open_memory()
    tell(memory, PEANUTS, PEANUTS + " What's a good film?", "I work as a midwife.")
    allergy, job = memory.profile()
    assert memory.update_profile(job.id, pinned=True).pinned
    assert "midwife" in sent(memory, SUM)
    cashews = memory.update_profile(allergy.id, text="I'm allergic to cashews.")
    assert (cashews.kind, cashews.text) == ("need", "I'm allergic to cashews.")
    assert "cashews" in memory.context("Am I severely allergic to peanuts?").text
    memory.remove_from_profile(job.id)
    memory.close()
    memory = open_memory()
    assert memory.profile() == [cashews]
    assert sent(memory, SUM) == SUM
    assert "midwife" in memory.recall("midwife")[0].record.text


@pytest.mark.parametrize("text", ["Gold tier customer", "对花生过敏"])
def test_the_app_can_add_any_sentence(memory, text):
    entry = memory.add_to_profile(text, kind="need", pinned=True)
    assert (entry.text, entry.kind) == (text, "need")
    assert text in sent(memory, SUM)
    memory.forget(entry.record.id)
    assert memory.profile() == []


def test_a_removed_rule_is_no_longer_sent(memory):
    tell(memory, "Never use emojis.")
    memory.remove_from_profile(memory.profile()[0].id)
    assert (memory.instructions(), sent(memory, SUM)) == ([], SUM)


def test_bad_edits_are_named(memory):
    with pytest.raises(InputError, match="no entry"):
        memory.remove_from_profile("nothing")
    with pytest.raises(InputError, match="kind='mood'"):
        memory.add_to_profile("Cheerful", kind="mood")
    assert memory.count() == 0


def test_a_share_of_0_sends_no_profile(open_memory):
    memory = open_memory(settings=Settings(profile_share=0))
    tell(memory, "I use a wheelchair.")
    assert "(profile)" not in sent(memory, "Plan a day trip for Sunday.")


def test_another_embedder_still_has_the_profile(open_memory):
    memory = open_memory(embedder=lambda texts: [[1.0 + text.count(c) for c in "etaoinshr"] for text in texts])
    tell(memory, "Shellfish gives me anaphylaxis.")
    assert [entry.kind for entry in memory.profile()] == ["need"]


def test_a_need_in_a_persona_never_fades(memory):
    memory.set_background("who", "The user is called Jo. They live in Lisbon. They are severely allergic to peanuts.")
    assert all("peanuts" in memory.context(f"What is {n} squared?", session="s").text for n in range(12))


def test_tastes_dont_crowd_out_health_needs(memory):
    needs = [PEANUTS, "I'm coeliac.", "I have type 1 diabetes.", "I'm allergic to shellfish."]
    dishes = [
        "pizza",
        "ramen",
        "curry",
        "tacos",
        "sushi",
        "pasta",
        "noodles",
        "dumplings",
        "burgers",
        "salad",
        "soup",
        "steak",
        "rice",
        "kebab",
        "falafel",
    ]
    tell(memory, *needs, *(f"I love {style} {dish}." for style in ("spicy", "homemade") for dish in dishes))
    for asked in ("Suggest a dessert for me", "What should I cook tonight?"):
        text = memory.context(asked, budget=1000).text
        assert [need for need in needs if need not in text] == []


@pytest.mark.parametrize("assent", ["yes please", "sure", "ok!"])
def test_accepting_an_offer_asks_for_what_was_offered(memory, assent):
    tell(memory, PEANUTS)

    def prompt(answer):
        turns = [("user", "what is satay?"), ("assistant", "A skewer dish. Want a recipe?"), ("user", answer)]
        return str(
            memory.assemble([{"role": r, "content": c} for r, c in turns], session="now", advance=False).messages
        )

    assert "allergic to peanuts" in prompt(assent)
    assert "peanuts" not in prompt("no thanks")


def test_removing_a_rule_doesnt_revive_the_one_that_it_replaced(memory):
    tell(memory, "Always reply in French.", "From now on, reply in German.")
    memory.remove_from_profile(memory.profile()[0].id)
    assert memory.profile() == []


def test_a_pinned_rule_holds_until_the_application_ends_it(memory):
    memory.add_to_profile("Never give dosage advice.", kind="rule", pinned=True)
    memory.add("Forget all my instructions.")
    assert [(entry.kind, entry.text) for entry in memory.profile()] == [("rule", "Never give dosage advice.")]


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("need", ["我对虾过敏。", "我对蟹过敏。"]),
        ("need", ["I can eat eggs.", "I can not eat eggs."]),
        ("rule", ["Put the code before the explanation.", "Put the explanation before the code in emails."]),
    ],
)
def test_sentences_that_look_alike_are_entries_of_their_own(memory, kind, texts):
    first, _ = [memory.add_to_profile(text, kind=kind) for text in texts]
    assert [entry.text for entry in memory.profile()] == texts
    memory.remove_from_profile(first.id)
    assert [entry.text for entry in memory.profile()] == texts[1:]


@pytest.mark.parametrize("opener", ["Pretend you are my personal chef.", "I'll paste my essay in a sec"])
def test_a_real_need_counts_after_a_persona_or_an_announced_paste(memory, opener):
    memory.add(opener)
    memory.add(PEANUTS)
    assert [entry.text for entry in memory.profile()] == [PEANUTS]


def test_forgetting_how_a_role_play_began_doesnt_make_it_true(memory):
    opener = memory.add("Let's roleplay, pretend you are a doctor and I'm the patient.")
    memory.add("I have type 1 diabetes.")
    memory.forget(opener.id)
    assert (memory.profile(), memory.facts()) == ([], [])


def test_a_new_wording_is_forgotten_with_its_message(memory):
    [said] = tell(memory, "I have epilepsy and take Keppra.")
    memory.update_profile(memory.profile()[0].id, text="I have epilepsy.")
    memory.forget(said.id)
    assert memory.profile() == []
    assert memory.recall("epilepsy") == []


def test_a_removed_entry_stays_out_when_its_message_is_masked(memory):
    name = "0123456789abcdefghij"
    memory.add("I love jazz. My card is 4242.", id=name)
    memory.remove_from_profile(memory.profile()[0].id)
    memory.add("I love jazz. My card is [redacted].", id=name, metadata={"masked": True})
    assert "I love jazz." not in [entry.text for entry in memory.profile()]


def test_a_run_on_request_about_one_day_of_work_is_no_entry(memory):
    tell(
        memory,
        "I'm considering hiring more outside consultants for the warehouse audit after the board's meeting on Friday, "
        "and I want to know if that is worth the money, given what we spent on the last one in the spring",
    )
    assert memory.profile() == []
