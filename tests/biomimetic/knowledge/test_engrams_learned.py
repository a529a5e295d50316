"""Engrams that conversations teach, feedback on them, and the schemas that `tool_limit` sends."""

import json

import pytest

from biomem import InputError, Settings
from tests.conversations import assistant, call, result, tool_round, user

DESCRIPTIONS = {
    "send_email": "Send an email to a contact",
    "get_weather": "The forecast of rain and wind",
    "cancel_order": "Cancel an order and refund it",
    "recall_memory": "Search what was said",
    "find_flights": "Search flights between airports",
}
TOOLS = [{"type": "function", "function": {"name": n, "description": d}} for n, d in DESCRIPTIONS.items()]
TRIP = [
    user("Plan my trip to Bergen.", id="ask"),
    *tool_round("c1", "SK123", "find_flights"),
    *tool_round("c2", "Wet.", "get_weather"),
    assistant("Take SK123 and a coat.", id="reply"),
]


def failed(call_id, name):
    asked, answer = tool_round(call_id, "It broke.", name)
    return [asked, {**answer, "metadata": {"status": "error"}}]


def learned(memory, **which):
    return sorted((engram.kind, engram.name, engram.success) for engram in memory.engrams.examples(**which))


def sent(memory, messages, session="s", **options):
    return [
        tool["function"]["name"] for tool in memory.assemble(messages, session=session, tools=TOOLS, **options).tools
    ]


def exported(memory, tmp_path):
    memory.engrams.export(tmp_path / "tuning.jsonl")
    return [json.loads(line)["messages"] for line in (tmp_path / "tuning.jsonl").read_text().splitlines()]


@pytest.fixture
def trip(words):
    words.assemble([*TRIP, user("Thanks.")], session="s")
    return words


@pytest.fixture
def limited(open_memory):
    return lambda limit, **more: open_memory(embedder="none", settings=Settings(tool_limit=limit, **more))


def test_a_tool_loop_teaches_its_tools_and_its_steps_once(words):
    for messages in (TRIP[:1], TRIP[:3], TRIP[:3], TRIP[:5], *[[*TRIP, user("Thanks.")]] * 2):
        words.assemble(messages, session="s")
    assert learned(words) == [
        ("strategy", "find_flights > get_weather", True),
        ("tool", "find_flights", True),
        ("tool", "get_weather", True),
    ]
    assert {(e.request, e.session) for e in words.engrams.examples()} == {("Plan my trip to Bergen.", "s")}
    assert not any(words.engrams.versions(engram.id) for engram in words.engrams.examples())


def test_five_conversations_make_a_suggestion_by_meaning(memory):
    towns = ("Bergen", "Lima", "Perth", "Cork", "Osaka")
    for n, town in enumerate(towns):
        memory.assemble([user(f"Will it rain in {town}?"), *tool_round("c", "Wet.", "t1")], session=f"a{n}")
        memory.assemble([user(f"Find a hotel in {town}."), *tool_round("c", "Full.", "t2")], session=f"b{n}")
    assert memory.suggest_tools("Do I need an umbrella?")[0].name == "t1"
    assert memory.suggest_tools("I need somewhere to sleep.")[0].name == "t2"


def test_a_tools_status_is_its_success_and_a_detour_is_no_step(words):
    steps = [*failed("c1", "a"), *failed("c2", "b"), *tool_round("c3", "ok", "b"), *tool_round("c4", "ok", "c")]
    words.assemble([user("Do it."), *steps, assistant("Done."), user("Next."), *failed("c5", "d")], session="s")
    assert learned(words) == [
        ("strategy", "b > c", True),
        *[("tool", "a", False), ("tool", "b", True), ("tool", "c", True), ("tool", "d", False)],
    ]


def test_parallel_calls_and_reused_call_ids_go_to_the_right_tools(words):
    both = assistant(None, tool_calls=[call("x", "a"), call("y", "b")])
    messages = [user("Do it."), both, failed("y", "b")[1], result("x", "ok"), *failed("x", "c")]
    words.assemble(messages, session="s")
    assert learned(words) == [("tool", "a", True), ("tool", "b", False), ("tool", "c", False)]


def test_anthropics_shape_is_learned_and_exported_in_openais(words, tmp_path):
    messages = [
        user([{"type": "text", "text": "Will it rain?"}]),
        assistant([{"type": "tool_use", "id": "u1", "name": "radar", "input": {}}]),
        user([{"type": "tool_result", "tool_use_id": "u1", "content": "down", "is_error": True}]),
        assistant([{"type": "tool_use", "id": "u2", "name": "forecast", "input": {"day": 1}}]),
        user([{"type": "tool_result", "tool_use_id": "u2", "content": "Wet."}]),
        assistant("Yes."),
    ]
    words.assemble([*messages, user("Thanks.")], session="s")
    assert learned(words) == [("tool", "forecast", True), ("tool", "radar", False)]
    rounds = [*tool_round("u1", "down", "radar"), *tool_round("u2", "Wet.", "forecast", day=1)]
    assert exported(words, tmp_path) == [[user("Will it rain?"), *rounds, assistant("Yes.")]]


def test_nothing_is_learned_from_a_preview_from_plain_talk_or_when_switched_off(words, limited):
    words.assemble(TRIP[:5], session="preview", advance=False)
    words.assemble([user("Name a colour."), assistant("Teal."), user("Another.")], session="talk")
    limited(0, engrams_enabled=False).assemble(TRIP[:5], session="off")
    assert learned(words) == []


def test_feedback_rates_the_last_answered_turn_and_outlasts_a_resend(trip):
    rated = trip.engrams.feedback(False, session="s")
    trip.assemble([*TRIP, user("Thanks.")], session="s")
    assert sorted(e.kind for e in rated) == ["reply", "strategy", "tool", "tool"]
    assert [success for _, _, success in learned(trip)] == [False] * 4
    trip.engrams.feedback(True, session="s", style="curt")
    assert [success for _, _, success in learned(trip)] == [True] * 4
    assert learned(trip, kind="reply") == [("reply", "curt", True)]
    assert [version.success for version in trip.engrams.versions(rated[0].id)] == [True, False]


def test_praise_does_not_make_a_failed_call_a_success(words):
    words.add_messages([user("Will it rain?"), *failed("c", "radar"), assistant("The radar is down, sorry.")])
    words.engrams.feedback(True)
    assert learned(words) == [("reply", "brief prose", True), ("tool", "radar", False)]


@pytest.mark.parametrize(
    ("reply", "style"),
    [
        ("Which file do you mean?", "brief question"),
        ("Try:\n```python\nprint(1)\n```", "brief code"),
        ("1. Open it.\n2. Close it.", "brief steps"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "brief table"),
        ("- one more point\n" * 20, "medium list"),
        ("It depends on many things. " * 50, "detailed prose"),
    ],
)
def test_a_rated_reply_is_known_by_its_length_and_shape(words, reply, style):
    words.add_messages([user("How do I do it?"), assistant(reply)])
    assert [engram.name for engram in words.engrams.feedback(True)] == [style]


def test_a_regenerated_reply_is_rated_and_exported_apart(words, tmp_path):
    ask = user("Name a colour.")
    for reply, liked in (("Blue, I guess.", True), ("Teal.", False)):
        words.assemble([ask, assistant(reply), user("Hm.")], session="s")
        words.engrams.feedback(liked, session="s")
    assert learned(words) == [("reply", "brief prose", False), ("reply", "brief prose", True)]
    assert exported(words, tmp_path) == []


def test_a_turn_is_exported_once_and_not_after_part_of_it_is_forgotten(trip, tmp_path):
    plain = [{key: value for key, value in message.items() if key != "id"} for message in TRIP]
    assert exported(trip, tmp_path) == [plain]
    trip.forget("reply")
    assert exported(trip, tmp_path) == []
    trip.close()
    assert not any(b"a coat" in file.read_bytes() for file in (tmp_path / "store").rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "forget",
    [
        lambda m: m.forget("ask"),
        lambda m: m.forget(where={"session": "s"}),
        lambda m: m.forget_all(),
        lambda m: [m.engrams.forget(engram.id) for engram in m.engrams.examples()],
    ],
    ids=["its request", "its session", "everything", "itself"],
)
def test_a_forgotten_engram_is_not_learned_again_from_a_resend(trip, forget):
    forget(trip)
    trip.assemble([*TRIP, user("Thanks.")], session="s")
    assert learned(trip) == []


def test_the_answer_to_a_forgotten_request_is_not_credited_to_an_earlier_one(words):
    words.add_messages([user("Name a colour."), assistant("Teal."), *TRIP])
    words.forget("ask")
    with pytest.raises(InputError, match="no answered request"):
        words.engrams.feedback(True)


def test_an_updated_request_is_learned_in_its_new_words(trip):
    trip.update("ask", text="Plan my trip.")
    trip.assemble([*TRIP, user("Thanks.")], session="s")
    assert {engram.request for engram in trip.engrams.examples()} == {"Plan my trip."}


def test_every_schema_is_sent_by_default(words):
    assert sent(words, [user("Will it rain?")]) == list(DESCRIPTIONS)


def test_a_limit_sends_and_counts_only_the_likeliest_and_our_own_in_order(limited):
    memory, messages = limited(2), [user("Any flights, if there is no wind?")]
    assert sent(memory, messages) == ["get_weather", "recall_memory", "find_flights"]
    prompt = memory.assemble(messages, session="s", tools=TOOLS)
    assert prompt.tokens == limited(0).assemble(messages, session="s", tools=prompt.tools).tokens
    assert memory.assemble(messages, session="s", tools=TOOLS, budget=prompt.tokens).tools == prompt.tools


def test_a_limit_is_filled_when_nothing_matches_and_keeps_a_nameless_tool(limited):
    tools = [*TOOLS, {"type": "web_search"}]
    prompt = limited(1).assemble([user("Compose a sonnet.")], session="s", tools=tools)
    assert prompt.tools == (tools[0], tools[3], tools[5])


def test_uses_decide_which_schemas_are_sent_unless_engrams_are_off(limited):
    for _ in range(5):
        limited(1).engrams.record("Is it umbrella time?", "get_weather")
    assert sent(limited(1), [user("Umbrella?")], "on") == ["get_weather", "recall_memory"]
    assert sent(limited(1, engrams_enabled=False), [user("Umbrella?")], "off") == ["send_email", "recall_memory"]


def test_the_set_holds_through_a_loop_and_a_called_tool_joins_it(limited):
    memory, messages = limited(1), [user("Will it rain on my picnic?")]
    first = sent(memory, messages)
    for _ in range(5):
        memory.engrams.record("Will it rain on my picnic?", "send_email")
    messages += tool_round("c1", "Wet.", "get_weather")
    assert sent(memory, messages) == first == ["get_weather", "recall_memory"]
    messages += tool_round("c2", "None.", "find_flights")
    assert sent(memory, messages) == [*first, "find_flights"]
    assert sent(memory, [*messages, assistant("Yes."), messages[0]]) == ["send_email", "recall_memory"]


def test_another_worker_that_takes_over_a_loop_ignores_what_the_loop_taught(limited):
    memory, messages = limited(1), [user("Will it rain on my picnic?")]
    for _ in range(4):
        memory.engrams.record("Will it rain on my picnic?", "send_email")
    messages += tool_round("c1", "Sent.", "send_email")
    assert sent(memory, messages) == sent(limited(1), messages) == ["send_email", "get_weather", "recall_memory"]


@pytest.mark.parametrize("answer", ["Yes, please.", "It is number 7731."])
def test_an_answer_gets_the_tools_of_the_exchange_before_it(limited, answer):
    messages = [user("I want a refund."), assistant("Shall I go ahead, and with which one?"), user(answer)]
    assert sent(limited(1), messages) == ["cancel_order", "recall_memory"]


def test_a_new_request_beats_the_exchange_before_it(limited):
    messages = [user("I want a refund."), assistant("Done. Anything else?"), user("What is the rain forecast?")]
    assert sent(limited(1), messages) == ["get_weather", "recall_memory"]
