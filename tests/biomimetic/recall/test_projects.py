"""Going on with a project gets its latest draft, and what was said of that afterwards."""

from datetime import timedelta

import pytest

from tests.conftest import NOW

FIRST = """Here is your Lisbon itinerary:

- Day 1: Arrive, check in at Hotel Avenida, and walk through the Baixa
- Day 2: Tram 28 to the Alfama and the castle, then a fado dinner
- Day 3: Train to Sintra for the Pena Palace and the Moorish walls
- Day 4: Belem tower, the monastery and custard tarts, then fly home"""
SECOND = FIRST.replace("Hotel Avenida", "Casa Balthazar")
THIRD = SECOND.replace("Train to Sintra for the Pena Palace and the Moorish walls", "Surfing at Carcavelos and lunch")
CHANGE = "oh and my flight moved to 7am so no tarts for me"
SCRIPT = """Here is the script:

```python
import csv, sys

def load(path):
    with open(path, encoding="{}") as file:
        return list(csv.DictReader(file))

print(sum(float(row["amount"]) for row in load(sys.argv[1])))
```"""
GO_ON = "let's finish the itinerary"


def chat(memory, day, *texts):
    messages = [
        {"role": ("user", "assistant")[i % 2], "content": text, "at": f"2025-06-{day:02}"}
        for i, text in enumerate(texts)
    ]
    return {record.text: record.id for record in memory.add_messages(messages, session=f"day {day}")}


def plan(memory):
    """Three drafts in two threads, and then another subject. Returns each text's id."""
    ids = chat(memory, 1, "plan me 4 days in lisbon pls", FIRST, "too pricey, something smaller?", SECOND)
    ids |= chat(memory, 5, "swap day 3 for something by the sea", THIRD, CHANGE, "Noted.")
    return ids | chat(memory, 16, "how do I descale a kettle", "Boil water with vinegar, wait an hour, then rinse.")


@pytest.mark.parametrize("asked", [GO_ON, "ok back to the lisbon thing"])
def test_the_latest_draft_comes_whole_with_the_change_after_it(memory, asked):
    plan(memory)
    text = memory.context(asked, budget=200).text
    assert THIRD in text
    assert CHANGE in text
    assert "Avenida" not in text
    assert "kettle" not in text


def test_a_change_comes_though_it_shares_no_word_with_the_request(memory):
    change = "btw grandma is coming too, in her wheelchair"
    chat(memory, 1, "plan me 4 days in lisbon pls", FIRST, "thanks", "Enjoy!", "great", "Any time.", change)
    assert change in memory.context(GO_ON, budget=600).text


def test_a_new_session_is_sent_the_latest_draft_alone(memory):
    plan(memory)
    prompt = memory.assemble([{"role": "user", "content": GO_ON}], session="today", budget=1000)
    text = prompt.messages[-1]["content"]
    assert THIRD in text
    assert text.count("Day 1") == 1


def test_each_of_two_projects_gets_its_own_latest_draft(memory):
    plan(memory)
    broken, mended = SCRIPT.format("ascii"), SCRIPT.format("utf-8")
    chat(memory, 8, "write a python script that totals my expenses csv", broken, "why does it crash?", mended)
    trip, code = (memory.context(asked, budget=600).text for asked in (GO_ON, "lets get back to the expenses code"))
    assert THIRD in trip
    assert "csv" not in trip
    assert mended in code
    assert "ascii" not in code
    assert "Lisbon" not in code


def test_a_request_to_change_a_draft_gets_the_latest(memory):
    broken, mended = SCRIPT.format("ascii"), SCRIPT.format("utf-8")
    chat(memory, 8, "write a python script that totals my expenses csv", broken, "why does it crash?", mended)
    text = memory.context("add a --month flag to the expenses script", budget=600).text
    assert mended in text
    assert "ascii" not in text


def test_a_question_about_the_past_still_gets_an_earlier_draft(memory):
    plan(memory)
    assert "Avenida" in memory.context("what was the first hotel you suggested for Lisbon?", budget=600).text


@pytest.mark.parametrize("way", ["hide", "forget", "expire", "where"])
@pytest.mark.parametrize(
    ("gone", "trace", "draft"), [(THIRD, "Carcavelos", SECOND), (CHANGE, "7am", THIRD)], ids=["draft", "change"]
)
def test_a_project_does_not_bring_back_what_is_out_of_reach(open_memory, way, gone, trace, draft):
    now = [NOW]
    memory = open_memory(clock=lambda: now[0])
    ids, where = plan(memory), None
    assert trace in memory.context(GO_ON, budget=600).text
    if way == "expire":
        memory.update(ids[gone], expires=timedelta(hours=1))
        now[0] += timedelta(hours=2)
    elif way == "where":
        for text, record_id in ids.items():
            memory.update(record_id, metadata={"shared": text != gone})
        where = {"shared": True}
    else:
        getattr(memory, way)(ids[gone])
    text = memory.context(GO_ON, budget=600, where=where).text
    assert trace not in text
    assert draft in text
    assert text.count("Day 1") == 1


def test_a_revision_in_a_scope_is_the_latest_only_there(memory):
    scoped = memory.for_user("default", scope="surfing")
    chat(memory, 1, "plan me 4 days in lisbon pls", FIRST, "too pricey, something smaller?", SECOND)
    chat(scoped, 5, "swap day 3 for something by the sea", THIRD)
    assert THIRD in scoped.context(GO_ON, budget=600).text
    text = memory.context(GO_ON, budget=600).text
    assert SECOND in text
    assert text.count("Day 1") == 1


@pytest.mark.parametrize("asked", ["let's finish the Lisbon itinerary", "back to the lisbon trip plan"])
def test_no_replaced_draft_of_an_earlier_thread_comes_along(memory, asked):
    plan(memory)
    text = memory.context(asked, budget=1000).text
    assert THIRD in text
    assert text.count("Day 1") == 1


def test_a_project_is_found_by_words_alone(open_memory):
    plan(memory := open_memory(embedder="none"))
    assert THIRD in memory.context(GO_ON, budget=300).text


@pytest.mark.parametrize("asked", ["what is in Priya's workout plan?", "let's finish the workout plan for Priya"])
def test_another_plan_in_the_same_layout_is_no_revision(memory, asked):
    layout = "Workout plan for {0}:\n\n" + "".join(
        f"- {day}: squats, bench press and rows, 3 sets of {{1}} reps\n" for day in ("Monday", "Wednesday", "Friday")
    )
    chat(memory, 1, "make a workout plan for my client Priya", hers := layout.format("Priya", 8).strip())
    chat(memory, 5, "make a workout plan for my client Tom", layout.format("Tom", 15))
    assert hers in memory.context(asked, budget=300).text


def test_the_first_version_comes_when_it_is_asked_for_or_gone_back_to(memory):
    chat(memory, 1, "plan me 4 days in lisbon pls", FIRST, "too pricey, something smaller?", SECOND)
    assert "Avenida" in memory.context("show me the first version of the Lisbon itinerary").text
    assert "Avenida" not in memory.context(GO_ON).text
    chat(memory, 1, "no, go back to the first version", "Okay.")
    assert "Avenida" in memory.context(GO_ON).text


def test_what_was_said_days_later_is_no_part_of_the_project(memory):
    texts = ["plan me 4 days in lisbon pls", FIRST, "too pricey, something smaller?", SECOND]
    memory.add_messages(
        [{"role": ("user", "assistant")[i % 2], "content": t, "at": "2025-06-01"} for i, t in enumerate(texts)]
    )
    for text in ("what a day", "my brother owes me 4000 euros"):
        memory.add(text, at="2025-06-09")
    assert "brother" not in memory.context("which hotel is in the Lisbon itinerary?").text


def test_a_bug_report_is_no_standing_instruction(memory):
    chat(
        memory, 8, "write a python script that totals my expenses csv", SCRIPT.format("ascii"), "it crashes on umlauts"
    )
    assert memory.instructions() == []


def test_a_recalled_call_brings_its_result(memory):
    call = {"id": "1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    memory.add_messages(
        [
            {"role": "user", "content": "where's my parcel"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": '{"carrier": "DHL", "eta": "2025-06-20"}'},
        ]
    )
    assert "DHL" in memory.context("who is delivering my package?").text


@pytest.mark.parametrize("asked", ["Where were we with the trip?", "where were we on lisbon"])
def test_a_named_thread_with_no_draft_is_picked_up(memory, asked):
    chat(memory, 1, "help me plan 3 days in lisbon in april", "Sintra or Cascais?", "sintra", "Next we pick a hotel.")
    chat(memory, 16, "how do i reverse a list in python", "Use reversed().")
    text = memory.context(asked).text
    assert "hotel" in text
    assert "python" not in text
