"""Each method of `Memory`, and its async twin."""

import asyncio
import copy
import dataclasses
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

import biomem
from biomem import InputError, Memory, StoreError
from tests.conftest import NOW
from tests.conversations import IMAGE, assistant, tool_round, user


def test_the_public_names():
    assert {name for name in biomem.__all__ if getattr(biomem, name)} >= {
        *("Memory", "Settings", "Record", "Hit", "Context", "Item", "Prompt", "Level", "Mode"),
        *("BiomemError", "SettingsError", "BudgetError", "LimitError", "StoreError", "InputError"),
    }


def test_add_returns_the_record_that_get_gives(words):
    record = words.add("Hello", role="AI", name="Bo", session="s", at="2024-03-02T09:30Z", id="a", metadata={"n": (1,)})
    assert dataclasses.asdict(record) | {"type": None} == {
        **{"id": "a", "text": "Hello", "role": "assistant", "name": "Bo", "session": "s", "source": None},
        **{"at": datetime(2024, 3, 2, 9, 30, tzinfo=UTC), "title": None, "type": None, "tags": ()},
        **{"metadata": {"n": [1]}, "message": {"role": "assistant", "content": "Hello", "name": "Bo"}},
        **{"scope": None, "expires": None, "hidden": False},
    }
    assert (words.get("a"), words.get("b")) == (record, None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.text = "Bye"
    record.metadata["n"].append(2)
    assert words.get("a").metadata == {"n": [1]}


def test_a_retry_with_an_id_stores_one_record_and_the_same_words_without_one_store_two(words):
    assert words.add("Yes", id="a") == words.add("Yes", id="a")
    words.add("Yes")
    assert [(r.text, r.session, r.at) for r in words.history("default")] == [("Yes", "default", NOW)] * 2


@pytest.mark.parametrize(
    "text", ["nul \0 byte", "lone \ud800 half", "\x1b[0m", "  padded\r\n", "🙂" * 3000, "…", "%_'\\"]
)
def test_any_text_comes_back_as_it_was_given(words, text):
    record = words.add(text, name=text[:20], session=text[:20], id=text[:20], metadata={text: text})
    assert (words.get(text[:20]).text, record.metadata, words.sessions()) == (text, {text: text}, [text[:20]])
    words.context("", budget=200).text.encode()


@pytest.mark.parametrize("origin", ["JFK", ["JFK"], {"code": "JFK"}])
def test_an_app_may_use_the_metadata_key_origin_for_its_own_ends(words, origin):
    words.add("I live in Oslo.", metadata={"origin": origin})
    assert [fact.object for fact in words.facts()] == ["Oslo"]


def test_add_messages_keeps_blocks_calls_and_each_message_s_own_keys(words):
    messages = [user([{"type": "text", "text": "Look"}, IMAGE]), *tool_round("c", "A heron", query="bird")]
    records = words.add_messages([*messages, assistant("Later", session="t", at=date(2024, 1, 2), id="x")], session="s")
    assert [record.text for record in records] == ["Look", 'search({"query": "bird"})', "A heron", "Later"]
    assert [record.message for record in words.history("s")] == messages
    assert (records[-1].id, records[-1].at.date(), words.sessions()) == ("x", date(2024, 1, 2), ["s", "t"])
    assert words.add_messages([]) == []


def test_add_messages_can_be_retried_when_sessions_number_their_messages_alike(words):
    batch = [user(text, id="1", session=session) for session, text in [("a", "Hi"), ("b", "Hi"), ("c", "Hey")]]
    assert words.add_messages(iter(batch)) == words.add_messages(batch)
    assert [[record.text for record in words.history(session)] for session in "abc"] == [["Hi"], ["Hi"], ["Hey"]]


def test_the_same_source_replaces_a_document(words):
    first = words.add_document("Leave is twenty days.", source="hr.md", title="Leave", metadata={"team": "hr"})
    second = words.add_document("Leave is thirty days.", source="hr.md", title="Leave")
    assert (second.id, second.source, second.title, second.session, words.count()) == (
        first.id,
        "hr.md",
        "Leave",
        None,
        1,
    )
    assert [hit.record.text for hit in words.recall("leave twenty days")] == ["Leave is thirty days."]
    assert [version.text for version in words.versions(first.id)] == ["Leave is twenty days."]


def test_remember_is_safe_to_retry_and_a_trigger_recalls_it(memory):
    for _ in range(2):
        note = memory.remember("Run the migrations first.", tags="ops", triggers=["ship it"])
    assert (note.role, note.tags, memory.count()) == ("note", ("ops",), 1)
    assert "Run the migrations first." in memory.context("Great, can you ship it?").text


def test_update_changes_only_what_is_given(words):
    old = words.add("The gate code is walnut", metadata={"a": 1})
    assert words.update(old.id, tags=["home"]).metadata == {"a": 1}
    new = words.update(old.id, text="The gate code is pecan", metadata={})
    assert (new.tags, new.metadata, new.at, new.message) == (("home",), {}, old.at, user("The gate code is pecan"))
    assert (words.recall("walnut"), words.recall("pecan")[0].record) == ([], new)
    assert [version.text for version in words.versions(old.id)] == [old.text]


def test_update_keeps_a_message_s_picture(words):
    [record] = words.add_messages([user([{"type": "text", "text": "A hawk"}, IMAGE])])
    assert words.update(record.id, text="A kite").message == user([{"type": "text", "text": "A kite"}, IMAGE])


def test_forget_counts_what_it_erased(words):
    for i, session in enumerate("aabbc"):
        words.add(f"Entry {i}", id=str(i), session=session, at=date(2025, 6, 14 + i))
    assert [words.forget("0"), words.forget("0"), words.forget("1", where={"session": "b"})] == [1, 0, 0]
    assert [words.forget(time_range="yesterday"), words.forget(where={"session": ["a", "b"]})] == [1, 2]
    assert (words.get("0"), words.versions("0"), words.sessions(), words.count()) == (None, [], ["c"], 1)
    assert (words.forget_all(), words.forget_all(), words.users(), words.recall("")) == (1, 0, [], [])


def test_only_a_deliberate_add_brings_back_a_forgotten_id(words):
    words.add("Secret", id="a")
    words.forget("a")
    assert words.add_messages([user("Secret", id="a")]) == []
    with pytest.raises(InputError, match="no record"):
        words.update("a", text="Secret")
    assert words.add("Secret", id="a") == words.get("a")


def test_a_link_joins_two_records_until_it_is_parted(words):
    first, second = words.remember("Buy oat milk"), words.remember("Fix the gutter")
    words.link(first.id, second.id, weight=0.7)
    assert [(hit.record, hit.score) for hit in words.neighbors(second.id)] == [(first, 0.7)]
    words.link(second.id, first.id, weight=0)
    assert words.neighbors(first.id) == []


def test_a_background_can_be_set_and_removed(words):
    words.set_background("bot", lambda: "You are Pip, a gardener.")
    assert "You are Pip" in words.for_user("ann").context("Who are you?").text
    words.set_background("bot", None)
    assert words.context("Who are you?").text == ""


def test_reading_changes_nothing(words):
    words.add("The boiler was serviced in May.")
    before = words.context("When was the boiler serviced?", session="s", advance=False).explain()
    for _ in range(3):
        words.recall("boiler")
        words.context("When was the boiler serviced?")
        words.context("When was the boiler serviced?", session="s", advance=False)
        words.assemble([user("When was the boiler serviced?")], session="s", advance=False)
    assert words.context("When was the boiler serviced?", session="s", advance=False).explain() == before
    words.context("When was the boiler serviced?", session="s")
    assert words.context("When was the boiler serviced?", session="s", advance=False).explain() != before
    assert (words.count(), words.sessions()) == (1, ["default"])


def test_closing_a_view_leaves_the_store_open_and_a_closed_store_says_so():
    with Memory(embedder="none") as memory:
        with memory.for_user("ann") as ann:
            ann.add("Hello")
        assert copy.deepcopy(ann).count() == 1
    memory.close()
    for use in (ann.count, memory.users, lambda: ann.add("Hi"), lambda: ann.context("Hello", session="s")):
        with pytest.raises(StoreError, match="closed"):
            use()
    with Memory(".biomem", user="ann", embedder="none") as again:
        assert again.count() == 1


def test_threads_that_send_one_conversation_store_it_once(words):
    messages = [user("A"), assistant("b"), user("C")]
    with ThreadPoolExecutor(6) as pool:
        prompts = list(pool.map(lambda _: words.assemble(messages, session="s").messages, range(12)))
    assert prompts == [messages] * 12
    assert [record.message for record in words.history("s")] == messages


def test_every_method_that_waits_has_a_twin_with_its_signature():
    methods = {name: f for name, f in inspect.getmembers(Memory, inspect.isfunction) if not name.startswith("_")}
    twins = {name[1:]: f for name, f in methods.items() if inspect.iscoroutinefunction(f)}
    assert methods.keys() - twins.keys() - {f"a{name}" for name in twins} == {"for_user", "library", "set_background"}
    assert all(inspect.signature(twin) == inspect.signature(methods[name]) for name, twin in twins.items())


async def test_each_twin_gives_what_its_method_gives(open_memory):
    calls = [
        ("add", ["I live in Oslo. Always reply in French."], {"id": "a"}),
        ("add_messages", [[assistant("Oslo is lovely.", id="b")]], {}),
        ("add_document", ["Oslo has trams."], {"source": "guide"}),
        ("remember", ["Book the ferry."], {"id": "n"}),
        ("update", ["n"], {"text": "Book the ferry to Kiel."}),
        ("link", ["a", "n"], {}),
        ("assemble", [[user("Where do I live?", id="q")]], {"session": "s"}),
        *((name, ["Oslo"], {}) for name in ("recall", "context", "suggest_tools")),
        *((name, ["n"], {}) for name in ("get", "versions", "neighbors", "strengthen", "forget")),
        *((name, ["s"], {}) for name in ("history", "crystallize")),
        *((name, [], {}) for name in ("count", "sessions", "users", "facts", "instructions", "consolidate")),
        ("forget_all", [], {}),
    ]
    plain = open_memory("plain", embedder="none")
    async with open_memory("waiting", embedder="none") as waiting:
        for name, args, options in calls:
            assert await getattr(waiting, f"a{name}")(*args, **options) == getattr(plain, name)(*args, **options), name
        with pytest.raises(InputError):
            await waiting.aadd("")
    with pytest.raises(StoreError):
        await waiting.acount()


async def test_a_heartbeat_keeps_beating_during_ingest_and_recall(open_memory):
    beat = threading.Event()

    def embed(texts):
        beat.clear()
        assert beat.wait(20), "the event loop is blocked"
        return [[1.0, len(text), text.count("e")] for text in texts]

    async def heartbeat():
        while True:
            await asyncio.sleep(0.01)
            beat.set()

    memory, task = open_memory(embedder=embed), asyncio.create_task(heartbeat())
    await memory.aadd_messages([user(f"The ferry number {i} leaves at dawn.") for i in range(20)])
    assert await memory.arecall("ferry")
    assert (await memory.acontext("When does the ferry leave?")).items
    assert (await memory.aassemble([user("Which ferry leaves at dawn?")], session="s")).context.items
    task.cancel()
