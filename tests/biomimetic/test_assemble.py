"""The prompts that `assemble` writes, with a real store behind them."""

import copy
import json

import pytest

from biomem.compose._session import load_session
from tests.conversations import TOOLS, assistant, before_pause, call, faults, result, text_of, tool_round, user

SYSTEM = {"role": "system", "content": "You are a travel agent."}


def small_talk(turns):
    pairs = ((user(f"Tell me about castle {i}."), assistant(f"Castle {i} has {i} towers.")) for i in range(turns))
    return [message for pair in pairs for message in pair]


def anthropic_round(call_id, content, name="search"):
    use = {"type": "tool_use", "id": call_id, "name": name, "input": {"q": call_id}}
    thinking = {"type": "thinking", "thinking": "Let me look.", "signature": "c2ln"}
    return [assistant([thinking, use]), user([{"type": "tool_result", "tool_use_id": call_id, "content": content}])]


@pytest.fixture
def traveller(words):
    words.add("Always reply in French.", session="before")
    words.add("My ferry ticket is in the blue folder.", session="before")
    words.add("My hotel is beside the cathedral.", session="before")
    return words


def test_a_conversation_that_fits_with_nothing_to_recall_passes_unchanged(memory):
    memory.add("My sourdough starter needs feeding twice a day.", session="before")
    messages = [SYSTEM, user("Always reply in French. I live in Oslo."), assistant("D'accord."), *small_talk(3)]
    messages += [user("Which castle is near where I live?", name="Ann"), *tool_round("c", "Akershus", query="castle")]
    given = copy.deepcopy(messages)
    for end in (i + 1 for i, message in enumerate(messages) if message["role"] in ("user", "tool")):
        prompt = memory.assemble(messages[:end], session="s", tools=TOOLS)
        assert (prompt.messages, prompt.origins, prompt.context.text) == (given[:end], tuple(range(end)), "")
    assert memory.assemble(messages, session="s", tools=TOOLS, budget=prompt.tokens).messages == messages == given


def test_the_layout(traveller):
    history = small_talk(2)
    prompt = traveller.assemble([SYSTEM, *history, user("Where is my ferry ticket?", id="q")], session="s")
    assert prompt.origins == (0, 1, 2, 3, 4, 5)
    assert [prompt.messages[0], *prompt.messages[2:-1]] == [SYSTEM, *history[1:]]
    assert prompt.messages[1]["content"].endswith(f"Always reply in French.\n</memory>\n\n{history[0]['content']}")
    assert prompt.messages[-1] == user(f"{prompt.context.text}\n\nWhere is my ferry ticket?")
    assert "blue folder" in prompt.context.text
    assert "French" not in prompt.context.text


def test_two_turns_that_recall_different_things_share_their_leading_messages(traveller):
    messages = [SYSTEM, *small_talk(3), user("Where is my ferry ticket?")]
    first = traveller.assemble(messages, session="s")
    second = traveller.assemble([*messages, assistant("Voilà."), user("Where is my hotel?")], session="s")
    assert ("blue folder" in first.context.text, "cathedral" in second.context.text) == (True, True)
    assert second.messages[: len(first.messages) - 1] == first.messages[:-1]


def test_what_left_the_window_is_recalled_and_what_it_shows_is_not(words):
    messages = [user("My passport is in the green drawer."), assistant("Noted."), *small_talk(60)]
    messages += [user("The passport photo is new."), assistant("Good."), user("Where is my passport?")]
    prompt = words.assemble(messages, session="s", budget=400)
    text = "\n".join(map(text_of, prompt.messages))
    assert "green drawer" in prompt.context.text
    assert (text.count("green drawer"), text.count("photo is new"), text.count("Where is my passport?")) == (1, 1, 1)


@pytest.mark.parametrize("make_round", [tool_round, anthropic_round])
def test_a_tool_loop_is_one_turn_and_its_recalled_text_never_changes(traveller, make_round):
    messages = [SYSTEM, *small_talk(2), user("Where is my ferry ticket?", id="q")]
    previous = first = traveller.assemble(messages, session="s", tools=TOOLS)
    assert "blue folder" in first.context.text
    for i in range(5):
        messages += make_round(f"c{i}", f"The ferry ticket office {i} and the hotel are shut.")
        traveller.remember(f"The ferry ticket costs {i} euros.")
        prompt = traveller.assemble(messages, session="s", tools=TOOLS)
        assert prompt.messages == [*previous.messages, *messages[-2:]]
        assert prompt.context == first.context
        previous = prompt
    assert len(load_session(traveller._view, "s").log) == 1


def test_what_is_forgotten_during_a_loop_leaves_the_prompt(traveller):
    messages = [user("Where is my ferry ticket?")]
    [ticket] = [i.record for i in traveller.assemble(messages, session="s").context.items if "blue" in i.text]
    traveller.forget(ticket.id)
    assert "blue" not in json.dumps(traveller.assemble([*messages, *tool_round("c", "Done")], session="s").messages)


@pytest.mark.parametrize("make_round", [tool_round, anthropic_round])
def test_a_tool_s_recalled_text_is_sent_and_not_stored(words, make_round):
    words.add("My ferry ticket is in the blue folder.", session="before")
    found = words.context("ferry ticket").text
    messages = [user("Look it up"), *make_round("c", found, name="recall_memory")]
    for _ in range(2):
        assert words.assemble(messages, session="s").messages == messages
    assert [record.text for record in words.history("s")][2:] == [""]
    assert "blue" not in json.dumps([record.message for record in words.history("s")])


def test_recalled_text_that_the_caller_put_in_the_system_message_stays(traveller):
    system = {"role": "system", "content": f"Be brief.\n{traveller.context('hotel').text}"}
    assert traveller.assemble([system, user("Hello")], session="s").messages[0] == system


def test_a_large_image_is_counted_as_one_passed_on_and_not_indexed(words):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "zebra/" * 70_000}}
    message = user([{"type": "text", "text": "What is this?"}, image])
    prompt = words.assemble([message], session="s", budget=1000)
    assert (prompt.messages, words.history("s")[0].message) == ([message], message)
    assert (700 < prompt.tokens < 800, words.recall("zebra")) == (True, [])


def test_arguments_thinking_and_schemas_are_all_counted(words):
    def tokens(*messages, **options):
        return words.assemble([user("Go"), *messages], session="s", advance=False, **options).tokens

    long, plain = "word " * 200, tokens(*tool_round("c", "Done", query=""))
    thinking = [{"type": "thinking", "thinking": long, "signature": "c2ln"}]
    assert tokens(*tool_round("c", "Done", query=long)) >= plain + 200
    assert tokens(assistant(thinking, tool_calls=[call("c", query="")]), result("c", "Done")) >= plain + 200
    assert tokens(*tool_round("c", "Done", query=""), tools=[{"name": "a", "description": long}]) >= plain + 200


def test_a_huge_result_is_shortened_beside_a_small_one_and_can_be_fetched_whole(words):
    rows = json.dumps([{"flight": f"SK{i:04}", "seats": i} for i in range(1500)])
    messages = [user("Find flights"), assistant(None, tool_calls=[call("a"), call("b")])]
    prompt = words.assemble([*messages, result("a", rows), result("b", "Sunny")], session="s", budget=500)
    assert (faults(prompt.messages), prompt.messages[-1], prompt.tokens <= 500) == ([], result("b", "Sunny"), True)
    assert words.get(prompt.messages[-2]["content"].rpartition("record ")[2].rstrip("]")).text == rows


@pytest.mark.parametrize("make_round", [tool_round, anthropic_round])
def test_the_task_stays_however_many_rounds_follow(traveller, make_round):
    messages = [SYSTEM, user("Rebook my ferry ticket, and keep the cabin.")]
    for i in range(120):
        messages += make_round(f"c{i}", f"Sailing {i} is full. " * 12)
        if i % 17 == 0:
            prompt = traveller.assemble(messages, session="s", budget=800)
            assert (faults(prompt.messages), prompt.tokens <= 800) == ([], True)
            assert before_pause(prompt.messages)[-1] == messages[-1]
            assert text_of(prompt.messages[prompt.origins.index(1)]).endswith("and keep the cabin.")


@pytest.mark.parametrize("details", [1, 300])
def test_the_task_outlasts_the_nudges_that_follow_it(words, details):
    task = user(f"Rebook my ferry ticket. {'Mind the luggage rules. ' * details}Keep the cabin.")
    messages = [SYSTEM, *small_talk(2), task]
    for i in range(80):
        messages += tool_round(f"c{i}", f"Sailing {i} is full. " * 12)
        if i % 8 == 7:
            messages += [assistant("I am stuck."), user("Please continue.")]
            prompt = words.assemble(messages, session="s", budget=900)
            assert (faults(prompt.messages), prompt.tokens <= 900) == ([], True)
            shown = prompt.messages[prompt.origins.index(5)]["content"]
            assert ("Rebook my ferry" in shown, "Keep the cabin." in shown) == (True, True)
    assert words.assemble(messages, session="s", budget=50_000).messages == messages


def test_old_messages_are_not_tokenised_again(open_memory):
    counted = []

    def counter(text):
        counted.append(text)
        return len(text.split())

    work = []
    for turns in (50, 500):
        messages = [SYSTEM, *small_talk(turns)]
        with open_memory(str(turns), embedder="none", token_counter=counter) as memory:
            memory.assemble(messages, session="s", budget=300)
        counted.clear()
        restarted = open_memory(str(turns), embedder="none", token_counter=counter)
        restarted.assemble([*messages, user("Thanks!")], session="s", budget=300)
        work.append(len(counted))
        counted.clear()
        restarted.assemble([*messages, user("Thanks!"), assistant("Welcome."), user("Bye!")], session="s", budget=300)
        assert not [text for text in counted if "astle" in text]
    assert max(work) < 70
