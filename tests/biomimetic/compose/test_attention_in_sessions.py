import json

import pytest

from biomem import InputError, Level, Mode, SettingsError
from biomem.adapters.cli import _demo
from biomem.admin._statistics import attention

TRAIN = "What was the booking reference for the train to Edinburgh?"
SISTER = "What is my sister allergic to?"
PERSONA = "You are Fern. You like heritage tomatoes. You speak briefly. Your lucky number is 41. You avoid chemicals."
DOGS = "Q: May I bring my dog?\nA: Yes, on a short lead. Keep it away from the hens. Clean up after it."
FAQ = f"Q: When do the gates open?\nA: At seven. They close at dusk.\n\n{DOGS}\n\nQ: Are fires allowed?\nA: No."


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize(
    "follow_up", ["Can you tell me more about that?", "And when was that?", "How much did it cost?"]
)
def test_a_follow_up_gets_the_last_questions_records(configured, follow_up):
    memory = configured()
    memory.context(TRAIN, session="s")
    memory.context("Thanks!", session="s")
    assert "Edinburgh" in memory.context(follow_up, session="s").text


def test_a_follow_up_finds_its_topic_in_a_history_never_seen_before(configured):
    history = [user(TRAIN), {"role": "assistant", "content": "One moment."}, user("Tell me more about that.")]
    assert "KQ7-4418-TW" in configured().assemble(history, session="new").context.text


def test_a_new_topic_inherits_nothing(configured):
    memory = configured()
    alone = {item.record.id for item in memory.context(SISTER).items}
    for _ in range(5):
        assert "KQ7-4418-TW" in memory.context(TRAIN, session="s").text
    assert {item.record.id for item in memory.context(SISTER, session="s").items} == alone


def test_a_session_survives_a_restart(configured, open_memory, clock):
    memory = configured()
    memory.set_background("fern", PERSONA)
    for _ in range(4):
        memory.context(TRAIN, session="s")
    before = memory.context("Tell me more.", session="s", advance=False)
    memory.close()
    reopened = open_memory("store-0", clock=clock)
    reopened.set_background("fern", PERSONA)
    assert reopened.context("Tell me more.", session="s").text == before.text
    assert "KQ7-4418-TW" in before.text


def test_a_preview_and_a_context_without_a_session_change_nothing(configured):
    memory = configured()
    memory.context(TRAIN, session="s")
    before = attention(memory._view, "s")
    memory.context(SISTER, session="s", advance=False)
    memory.context(SISTER)
    memory.assemble([user(SISTER)], session="s", advance=False)
    assert attention(memory._view, "s") == before
    assert len(before.turns) == 1


def test_a_tool_loop_is_one_turn(configured):
    memory, history, texts = configured(), [user(TRAIN)], set()
    memory.set_background("fern", PERSONA)
    for i in range(6):
        texts.add(memory.assemble(history, session="s").context.text)
        call = {"id": f"c{i}", "type": "function", "function": {"name": "trains", "arguments": "{}"}}
        history += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{i}", "content": f"Train {i} to Edinburgh is on time."},
        ]
    assert len(texts) == len(attention(memory._view, "s").turns) == 1


def test_pressure_builds_a_basin_and_questions_build_tension(configured):
    memory = configured()
    for _ in range(6):
        best = memory.context(TRAIN, session="s").items[0]
    state = attention(memory._view, "s")
    [held] = [item for item in state.active if item.id == best.record.id]
    assert (held.heat, held.depth, state.tension) == ("HOT", 2.5, 0.9)
    memory.context("Great, that answers it.", session="s")
    assert attention(memory._view, "s").tension == 0.6


def test_a_finished_topic_leaves_a_note_that_goes_with_its_sources(configured):
    memory = configured()
    memory.add(TRAIN, session="s")
    count = memory.count()
    for text in (TRAIN, "Tell me more.", "And when was that?", SISTER):
        memory.context(text, session="s")
    [note] = [hit.record for hit in memory.recall("", where={"tags": "crystal"})]
    assert note.text.startswith(f"Asked: {TRAIN}\n")
    assert memory.count() == count
    memory.forget(memory.neighbors(note.id)[0].record.id)
    assert memory.get(note.id) is None


def test_an_important_record_resurfaces_once_into_spare_room(configured):
    memory = configured()
    memory.remember("The spare key is under the blue flowerpot.")
    assert "flowerpot" in memory.context("Where is the spare key?", session="s").text
    assert not any("flowerpot" in memory.context("Thanks!", session="s").text for _ in range(25))
    assert "flowerpot" in memory.context(SISTER, session="s").text
    assert not any("flowerpot" in memory.context(text, session="s").text for text in [TRAIN, SISTER] * 12)


def test_a_persona_stays_and_an_faq_entry_returns_when_asked_for(configured):
    memory = configured(empty=True)
    memory.set_background("fern", PERSONA)
    memory.set_background("rules", lambda: FAQ, kind="faq")
    texts = [memory.context("Explain why tomatoes split.", session="s").text for _ in range(20)]
    assert FAQ.replace("\n\n", "\n") in texts[0]
    assert all("You are Fern." in text for text in texts)
    assert "Q:" not in texts[-1]
    assert "41" not in texts[-1]
    asked = memory.context("Can my dog come along?", session="s").text
    assert DOGS in asked
    assert "gates" not in asked
    assert "Your lucky number is 41." in memory.context("What is your lucky number?", session="s").text


@pytest.mark.parametrize("budget", [100, 500, 5000])
def test_a_large_profile_fits_any_budget(configured, budget):
    memory = configured()
    memory.set_background("fern", " ".join(f"Fern's rule number {i} is about weeding." for i in range(200)))
    context = memory.context(TRAIN, budget=budget)
    assert context.tokens <= budget
    assert "rule number 0" in context.text
    assert budget == 100 or "KQ7-4418-TW" in context.text


def test_a_users_own_background_reaches_nobody_else(memory):
    memory.set_background("app", "You are Fern.")
    memory.for_user("ann").set_background("profile", "Ann keeps bees.")
    assert "bees" in memory.for_user("ann").context("Hello").text
    assert [item.text for item in memory.for_user("bo").context("Hello").items] == ["You are Fern."]
    memory.set_background("app", None)
    assert memory.for_user("bo").context("Hello").text == ""


def test_a_bad_background_is_named(memory):
    with pytest.raises(InputError, match="'persona' or 'faq'"):
        memory.set_background("b", "text", kind="profile")
    memory.set_background("prices", lambda: 1 / 0)
    with pytest.raises(SettingsError, match=r"'prices' raised ZeroDivisionError"):
        memory.context("Hello")
    memory.set_background("prices", lambda: None)
    with pytest.raises(InputError, match=r"'prices' returned must be a string"):
        memory.context("Hello")


def test_a_write_by_another_process_ends_a_cached_ranking(open_memory):
    reader, writer = open_memory(), open_memory()
    writer.add("The ferry leaves from pier 4.")
    assert "pier 4" in reader.context("Which pier?").text
    record = writer.add("The pier is closed for repairs.")
    assert "repairs" in reader.context("Which pier?").text
    writer.forget(record.id)
    assert "repairs" not in reader.context("Which pier?").text


def test_modes_trade_breadth_for_detail(configured):
    def shown(text, *lines):
        context = configured("BIOMEM_INSTRUCTIONS_ENABLED=false", *lines).context(text)
        return context.mode, len(context.items), sum(len(item.text) for item in context.items) / len(context.items)

    for text, mode, sign in (
        ("Explain step by step why the totals in my bird survey script are wrong.", Mode.ANALYTICAL, 1),
        ("Brainstorm playful themes for a party after my marathon.", Mode.CREATIVE, -1),
    ):
        on, off = shown(text), shown(text, "PROCESSING_MODES_ENABLED=false")
        assert on[0] == mode
        assert sign * (on[1] - off[1]) <= 0 < sign * (on[2] - off[2])


def test_odd_times_keep_every_signal_in_range(configured, clock):
    memory = configured(empty=True)
    memory.add("The ferry leaves from pier 4.", at="2999-01-01T10:00")
    memory.add("The ferry was late again.", at="0200-01-01")
    for days in (0, -9000, 20_000):
        clock.pass_(days=days)
        candidates = memory.context("When does the ferry leave?", session="s").explain().candidates
        names = ("importance", "surprise", "relevance", "decay", "habituation")
        assert all(0 <= value <= 1 for c in candidates for value in (c.score, *map(c.signals.get, names)))
        assert len(candidates) == 2


def test_decay_spares_notes_and_direct_matches_and_slows_with_use(configured, clock):
    memory = configured(empty=True)
    old, used = (memory.add(f"The boiler code is {code}.", session=code) for code in ("8841", "5512"))
    memory.update(old.id, metadata={"importance": 0.5})
    memory.update(used.id, metadata={"importance": 0.5})
    note = memory.remember("The boiler was serviced in May.")
    memory.strengthen(used.id)
    clock.pass_(days=30)
    decay = {c.id: c.signals["decay"] for c in memory.context("boiler").explain().candidates}
    assert decay[old.id] < decay[used.id] < decay[note.id] == 1
    clock.pass_(days=9000)
    assert "8841" in memory.context("What is the boiler code?").text


def test_an_explanation_accounts_for_every_candidate(configured):
    context = configured().context(TRAIN, budget=200)
    explanation = context.explain()
    shown = {c.id: c.level for c in explanation.candidates if c.level != Level.DROPPED}
    assert shown == {item.record.id: item.level for item in context.items}
    assert len(explanation.candidates) == len(_demo.messages())
    assert all(c.reason for c in explanation.candidates if c.level != Level.FULL)
    assert any("budget" in c.reason for c in explanation.candidates)
    assert json.loads(json.dumps(explanation.to_dict()))["search"] == "exact scan"
    assert str(explanation).startswith("mode CONVERSATIONAL")
    assert str(explanation).count("\n* ") == len(explanation.focus) > 0


def test_a_forget_during_a_turn_is_not_undone_when_the_turn_is_saved(configured, tmp_path):
    memory = configured()
    memory.assemble([user("Was the Edinburgh train booked under Zyxwv?")], session="s")
    memory.set_background("fern", lambda: f"You are Fern, and {memory.forget(where={'session': 's'})} went.")
    memory.context("Tell me more about that.", session="s")
    memory.close()
    assert [file for file in (tmp_path / "store-0").iterdir() if file.is_file() and b"Zyxwv" in file.read_bytes()] == []


def test_weak_matches_habituate_away_and_the_answer_stays(configured):
    memory = configured()
    contexts = [memory.context(text, session="s") for text in [TRAIN, SISTER] * 6]
    first, last = contexts[0], contexts[-2]
    assert len(last.items) < len(first.items)
    assert "KQ7-4418-TW" in last.text
    assert any(c.reason.startswith("habituation") for c in last.explain().candidates)
