"""Recording engrams directly, and what is suggested from them."""

import asyncio
import json
import subprocess
import sys
from datetime import timedelta

import pytest

from biomem import InputError, Settings
from tests.conftest import NOW
from tests.conversations import assistant, tool_round

WEATHER = [
    "Will it rain in Bergen tomorrow?",
    "What is the forecast for the weekend?",
    "How cold will it get tonight?",
    "Is a storm coming on Friday?",
    "Do I need sunscreen this afternoon?",
]
SHARES = [
    "How are Nvidia shares doing?",
    "What did the Nasdaq close at?",
    "Show the dividend of Shell.",
    "Is Tesla stock up or down?",
    "Price of an index fund, please.",
]


def schema(name, description=""):
    return {"type": "function", "function": {"name": name, "description": description}}


def teach(memory, name, requests, **options):
    return [memory.engrams.record(request, name, **options) for request in requests]


def names(suggestions):
    return [suggestion.name for suggestion in suggestions]


def test_a_tool_is_suggested_by_the_meaning_of_the_requests_that_it_served(memory):
    teach(memory, "t1", WEATHER)
    teach(memory, "t2", SHARES)
    best = memory.suggest_tools("Should I bring an umbrella?")[0]
    assert (best.name, best.kind, best.uses, best.success_rate) == ("t1", "tool", 5, 1.0)
    assert 0 < best.score <= 1
    assert names(memory.suggest_tools("Should I invest in equities?", limit=1)) == ["t2"]


def test_without_an_embedder_stemmed_words_decide(words):
    teach(words, "t1", WEATHER)
    teach(words, "t2", SHARES)
    assert names(words.suggest_tools("Is it raining?")) == ["t1"]
    assert names(words.suggest_tools("dividends")) == ["t2"]
    assert words.suggest_tools("Translate a poem") == words.suggest_tools("") == []


def test_examples_count_from_the_fifth(words):
    tools = [schema("t1", "Looks things up"), schema("t2", "Rain gear shop")]
    teach(words, "t1", ["Will it rain?"] * 4)
    assert words.suggest_tools("Will it rain?") == []
    assert names(words.suggest_tools("Will it rain?", tools=tools)) == ["t2"]
    teach(words, "t1", ["Will it rain?"])
    assert names(words.suggest_tools("Will it rain?", tools=tools)) == ["t1", "t2"]


def test_a_new_tool_is_found_by_its_description_and_only_offered_tools_are_named(memory):
    teach(memory, "t1", WEATHER)
    teach(memory, "retired", ["Translate this letter into German."] * 5)
    tools = [schema("t1"), {"name": "t3", "description": "Translates text between languages."}, {"type": "web_search"}]
    found = memory.suggest_tools("Put this letter into German.", tools=tools)
    assert (found[0].name, found[0].uses, found[0].success_rate) == ("t3", 0, None)
    assert "retired" not in names(found)
    assert memory.suggest_tools("Will it rain?", tools=[]) == []


def test_the_words_of_a_tools_name_count(words):
    tools = [schema("sendEmail"), schema("book_flight")]
    assert names(words.suggest_tools("Book me a flight", tools=tools)) == ["book_flight"]
    assert names(words.suggest_tools("An email to Ana", tools=tools)) == ["sendEmail"]


def test_failures_lower_a_pattern_and_one_that_never_worked_is_not_suggested(words):
    teach(words, "flaky", WEATHER)
    teach(words, "flaky", WEATHER, success=False)
    teach(words, "steady", WEATHER * 3)
    teach(words, "broken", WEATHER, success=False)
    steady, flaky = words.suggest_tools("Will it rain?")
    assert (steady.name, flaky.name, flaky.success_rate) == ("steady", "flaky", 0.5)
    assert flaky.score == pytest.approx(0.75 * steady.score)


@pytest.mark.parametrize(("rare", "common"), [("a", "b"), ("b", "a")])
def test_a_near_tie_goes_to_the_rarer_pattern_but_a_closer_match_beats_it(words, rare, common):
    teach(words, common, WEATHER * 3)
    teach(words, rare, WEATHER)
    assert names(words.suggest_tools("Will it rain?")) == [rare, common]
    teach(words, common, ["Will it rain?"] * 3)
    assert names(words.suggest_tools("Will it rain?")) == [common, rare]


@pytest.mark.parametrize(("old", "recent"), [("a", "b"), ("b", "a")])
def test_a_tie_between_equally_common_patterns_goes_to_the_more_recent(open_memory, old, recent):
    teach(open_memory(embedder="none", clock=lambda: NOW - timedelta(days=3)), old, WEATHER)
    memory = open_memory(embedder="none")
    teach(memory, recent, WEATHER)
    assert names(memory.suggest_tools("Will it rain?")) == [recent, old]


def test_each_kind_is_suggested_apart(words):
    teach(words, "forecast", WEATHER)
    teach(words, "one line", WEATHER, kind="reply")
    teach(words, ["locate", "forecast"], WEATHER, kind="strategy")
    found = {kind: names(words.engrams.suggest("rain", kind=kind)) for kind in ("tool", "reply", "strategy")}
    assert found == {"tool": ["forecast"], "reply": ["one line"], "strategy": ["locate > forecast"]}
    assert [engram.request for engram in words.engrams.examples(kind="reply")] == WEATHER


def test_users_have_their_own_engrams(words):
    ana, ben = words.for_user("ana"), words.for_user("ben")
    first = teach(ana, "forecast", WEATHER)[0]
    assert ben.suggest_tools("rain") == ben.engrams.examples() == []
    assert not ben.engrams.forget(first.id)
    ben.forget_all()
    assert names(ana.suggest_tools("rain")) == ["forecast"]


def test_another_process_is_seen_to_record_and_to_forget(words, tmp_path):
    teach(words, "prices", SHARES)
    assert names(words.suggest_tools("rain or dividend")) == ["prices"]
    script = f"""
from biomem import Memory
with Memory({str(tmp_path / "store")!r}, embedder="none") as memory:
    memory.engrams.forget(memory.engrams.examples()[0].id)
    for request in {WEATHER!r}:
        memory.engrams.record(request, "forecast")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert names(words.suggest_tools("rain or dividend")) == ["forecast"]


@pytest.mark.parametrize("depth", [0, 2, 5])
def test_recording_under_a_known_id_keeps_versions_to_the_set_depth(open_memory, depth):
    engrams = open_memory(embedder="none", settings=Settings(version_depth_engrams=depth)).engrams
    for n in range(8):
        for _retry in range(2):
            engrams.record(f"request {n}", f"tool{n}", success=n % 2 == 0, id="e")
    assert [(e.id, e.name) for e in engrams.examples()] == [("e", "tool7")]
    kept = [(v.request, v.name, v.success) for v in engrams.versions("e")]
    assert kept == [(f"request {n}", f"tool{n}", n % 2 == 0) for n in range(7 - depth, 7)]
    assert engrams.versions("unknown") == []


@pytest.mark.parametrize(
    "forget",
    [lambda m: m.engrams.forget("e"), lambda m: m.forget(where={"session": "s"}), lambda m: m.forget_all()],
    ids=["by id", "with its session", "with everything"],
)
def test_a_forgotten_engram_leaves_no_text_on_disk(words, tmp_path, forget):
    words.engrams.record("zqxfirst", "tool", session="s", id="e")
    words.engrams.record("zqxsecond", "tool", reply="zqxreply", session="s", id="e")
    forget(words)
    assert words.engrams.examples() == words.engrams.versions("e") == []
    words.close()
    assert not any(b"zqx" in file.read_bytes() for file in (tmp_path / "store").rglob("*") if file.is_file())


def test_engrams_and_their_versions_move_with_an_export(words, open_memory, tmp_path):
    teach(words, "forecast", WEATHER)
    teach(words, "prices", SHARES[:2], id="e")
    words.admin.export(tmp_path / "all.jsonl")
    other = open_memory("other")
    other.admin.import_(tmp_path / "all.jsonl")
    assert names(other.suggest_tools("Should I bring an umbrella?")) == ["forecast"]
    assert [version.request for version in other.engrams.versions("e")] == SHARES[:1]


def test_engrams_follow_a_change_of_embedder(words):
    tools = [schema("t1"), schema("t2", "Share prices")]
    teach(words, "t1", WEATHER)
    assert words.suggest_tools("Should I bring an umbrella?", tools=tools) == []
    words.admin.reindex("Xenova/all-MiniLM-L6-v2")
    assert names(words.suggest_tools("Should I bring an umbrella?", tools=tools))[0] == "t1"


def test_export_writes_the_successes_that_have_a_reply(words, tmp_path):
    steps = [*tool_round("c1", "Wet.", "forecast", town="Bergen"), assistant("Yes, all day.")]
    words.engrams.record(WEATHER[0], "forecast", reply=steps)
    words.engrams.record("Say hi \ud83d 東京", "brief", kind="reply", reply="Hi.")
    words.engrams.record(WEATHER[1], "forecast")
    words.engrams.record(WEATHER[2], "forecast", reply="No idea.", success=False)
    path = tmp_path / "tuning.jsonl"
    assert words.engrams.export(path) == 2
    assert [json.loads(line) for line in path.read_text().splitlines()] == [
        {"messages": [{"role": "user", "content": WEATHER[0]}, *steps]},
        {"messages": [{"role": "user", "content": "Say hi \ud83d 東京"}, assistant("Hi.")]},
    ]
    assert words.engrams.export(path, kind="tool", tools=[schema("forecast")]) == 1
    assert json.loads(path.read_text())["tools"] == [schema("forecast")]


def test_export_leaves_out_a_call_that_was_never_answered(words, tmp_path):
    answered = tool_round("c2", "Wet.", "forecast")
    words.engrams.record("Rain?", "forecast", reply=[tool_round("c1", "", "radar")[0], *answered, assistant("Yes.")])
    words.engrams.export(tmp_path / "tuning.jsonl")
    assert json.loads((tmp_path / "tuning.jsonl").read_text())["messages"][1:] == [*answered, assistant("Yes.")]


@pytest.mark.parametrize(
    ("act", "says"),
    [
        (lambda e: e.record(" ", "t"), "request is empty"),
        (lambda e: e.record("r", ["a", "b"]), "name must be a string"),
        (lambda e: e.record("r", [], kind="strategy"), "list of its steps"),
        (lambda e: e.record("r", "t", kind="tools"), "Use 'tool', 'reply' or 'strategy'"),
        (lambda e: e.record("r", "t", success="no"), "True or False"),
        (lambda e: e.record("r", "t", reply=[{"role": "user", "content": "x"}]), "nothing from the assistant"),
        (lambda e: e.suggest(None), "query must be a string"),
        (lambda e: e.suggest("r", limit=-1), "whole number"),
        (lambda e: e.suggest("r", tools=schema("t")), "list of tool schemas"),
        (lambda e: e.suggest("r", tools=[print]), "Tool 0"),
        (lambda e: e.suggest("r", kind="reply", tools=[]), "no bearing"),
        (lambda e: e.feedback(True, session="empty"), "no answered request"),
        (lambda e: e.export("no/such/folder.jsonl"), "Can't write"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(words, act, says):
    with pytest.raises(InputError, match=says):
        act(words.engrams)
    assert words.engrams.examples() == []


async def test_the_async_twins(words, tmp_path):
    engrams = words.engrams
    await asyncio.gather(*(engrams.arecord(request, "forecast", reply="Wet.") for request in WEATHER))
    assert names(await engrams.asuggest("rain")) == names(await words.asuggest_tools("rain")) == ["forecast"]
    await words.aadd_messages([{"role": "user", "content": "Name a colour."}, assistant("Teal.")])
    await engrams.afeedback(False)
    (rated,) = await engrams.afeedback(True)
    assert [version.success for version in await engrams.aversions(rated.id)] == [False]
    assert await engrams.aexport(tmp_path / "tuning.jsonl") == 6
    assert await engrams.aforget(rated.id)
    assert len(await engrams.aexamples()) == 5
