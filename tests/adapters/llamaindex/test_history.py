"""A session's chat history: editing it, resending it, and keeping it through an outage."""

import random
import sqlite3
from contextlib import closing, contextmanager

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.memory import ChatMemoryBuffer

from biomem import InputError, SettingsError, StoreError
from biomem.adapters.llamaindex import BiomemMemory, memory_tools
from tests.adapters.llamaindex.scripted import (
    ASK_LOCKER,
    LOCKER,
    Model,
    call,
    calls,
    chatter,
    reply,
    result,
    said,
    user,
)


def stored(memory, session="default"):
    return [record.text for record in memory.for_user("alice").history(session)]


@pytest.mark.parametrize(
    "left",
    [None, [], chatter(1), [*chatter(1), user("Something else"), reply("Sure.")]],
    ids=["reset", "emptied", "cut short", "another way"],
)
def test_what_leaves_the_history_stays_out_after_a_restart_and_can_be_recalled(open_memory, left):
    before = open_memory(embedder="none")
    chat = BiomemMemory(memory=before, user="alice")
    chat.put_messages([*chatter(1), user(LOCKER), reply("Noted.")])
    chat.reset() if left is None else chat.set(left)
    before.close()

    chat = BiomemMemory(memory=open_memory(embedder="none"), user="alice")
    assert chat.get_all() == (left or [])
    chat.put(user(ASK_LOCKER))
    *earlier, asked = chat.get()
    assert earlier == (left or [])
    assert LOCKER in asked.content


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_leave_the_history_that_a_plain_list_would_have(quick, seed):
    rng, chat, expected, spoken = random.Random(seed), BiomemMemory(memory=quick, user="alice"), [], []
    for step in range(40):
        turn = [user(f"Question {step}"), reply(f"Answer {step}")]
        match rng.choice(["put", "put", "system", "reset", "head", "tail", "grow", "same"]):
            case "put":
                chat.put_messages(turn)
                expected, spoken = expected + turn, spoken + turn
            case "system":
                expected = [*expected, ChatMessage(role="system", content=f"Rule {step}")]
                chat.put(expected[-1])
            case "reset":
                chat.reset()
                expected = []
            case "head":
                chat.set(expected := expected[: rng.randint(0, len(expected))])
            case "tail":
                chat.set(expected := expected[rng.randint(0, len(expected)) :])
            case "grow":
                chat.set(expected := expected + turn)
                spoken += turn
            case "same":
                chat.set(expected)
        assert chat.get_all() == expected
    assert stored(quick) == said(spoken)


def test_two_conversations_resent_in_turn_lose_and_repeat_nothing(quick):
    engine = SimpleChatEngine.from_defaults(llm=Model().llm, memory=BiomemMemory(memory=quick, user="alice"))
    histories = {"cats": [user("Hi"), reply("Hello!")], "dogs": [user("Hi"), reply("Hello!")]}
    for turn in range(3):
        for topic, history in histories.items():
            engine.chat(f"{topic} {turn}", chat_history=history)
            history += [user(f"{topic} {turn}"), reply("Noted.")]
            assert engine.chat_history == history

    assert stored(quick) == ["Hi", "Hello!", *(t for n in range(3) for k in histories for t in (f"{k} {n}", "Noted."))]


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_regenerated_reply_takes_the_place_of_the_first(quick, earlier):
    model = Model("Lima.", "Quito.", "Quito.")
    engine = SimpleChatEngine.from_defaults(llm=model.llm, memory=BiomemMemory(memory=quick, user="alice"))
    for _ in range(3):
        engine.chat("Name the capital of Ecuador.", chat_history=chatter(earlier))

    expected = [*said(chatter(earlier)), "Name the capital of Ecuador.", "Quito."]
    assert said(engine.chat_history) == stored(quick) == expected
    assert "Lima" not in model.last.text


async def test_a_regenerated_tool_turn_pairs_its_new_call_with_its_new_result(quick):
    def clock() -> str:
        """The time."""
        return "Noon."

    model = Model(calls(call("clock", "first")), "It is noon.", calls(call("clock", "second")), "Midday.")
    agent, chat = FunctionAgent(llm=model.llm, tools=[clock]), BiomemMemory(memory=quick, user="alice")
    for _ in range(2):
        await agent.run("What time is it?", chat_history=chatter(1), memory=chat)

    assert chat.get_all()[2:] == [
        user("What time is it?"),
        calls(call("clock", "second")),
        result("second", "Noon."),
        reply("Midday."),
    ]
    assert len(stored(quick)) == 6


def test_the_same_words_said_again_are_another_message(quick):
    chat = BiomemMemory(memory=quick, user="alice")
    for _ in range(2):
        chat.put(user("Yes"))
        chat.put(reply("Done."))
    chat.reset()
    chat.put_messages([user("Yes"), reply("Done.")])

    assert stored(quick) == ["Yes", "Done."] * 3


def test_a_forgotten_message_leaves_the_history_and_resending_doesnt_bring_it_back(quick):
    chat, alice = BiomemMemory(memory=quick, user="alice"), quick.for_user("alice")
    history = [user(LOCKER), reply("Noted."), *chatter(1)]
    chat.set(history)
    alice.forget(alice.history()[0].id)
    assert chat.get_all() == history[1:]
    chat.set([*history, user(ASK_LOCKER)])

    assert not any("4417" in text for text in [*said(chat.get()), *stored(quick)])


def test_what_a_tool_recalled_goes_when_its_source_is_forgotten(quick):
    note = quick.for_user("alice").remember(LOCKER)
    found = memory_tools(memory=quick, user="alice")[0](query="locker code").content
    chat = BiomemMemory(memory=quick, user="alice")
    chat.put_messages([user("Look it up."), calls(call("recall_memory")), result("c1", found)])
    assert "4417" in chat.get()[-1].content
    quick.for_user("alice").forget(note.id)

    assert "4417" not in str(said(chat.get()))


def test_messages_added_or_changed_through_the_core_show_in_the_history(quick):
    chat, alice = BiomemMemory(memory=quick, user="alice"), quick.for_user("alice")
    chat.put(user("Hello"))
    chat.reset()
    record = alice.add("My name is Alys.")
    alice.update(record.id, text="My name is Alice.")

    assert said(chat.get()) == ["My name is Alice."]
    assert [version.text for version in alice.versions(record.id)] == ["My name is Alys."]


def test_changing_a_returned_message_changes_nothing(quick):
    chat, mine = (
        BiomemMemory(memory=quick, user="alice"),
        [user("Hello"), calls(call("find", tags=["a"])), result("c1", "x")],
    )
    chat.put_messages(mine)
    for message in [*chat.get(), *chat.get_all()]:
        message.additional_kwargs["seen"] = True
        getattr(message.blocks[0], "tool_kwargs", {"tags": []})["tags"].append("b")
        message.blocks.clear()

    assert chat.get() == mine == [user("Hello"), calls(call("find", tags=["a"])), result("c1", "x")]


def test_asking_with_an_input_stores_nothing_and_an_empty_memory_gives_nothing(quick):
    chat = BiomemMemory(memory=quick, user="alice")
    assert chat
    assert chat.get() == chat.get(input="Hello") == chat.get_all() == []
    assert quick.users() == []


def test_old_turns_leave_in_blocks_however_long_the_session(quick):
    chat = BiomemMemory(memory=quick, user="alice", budget=600)
    chat.put_messages([*chatter(215), user("Thanks!")])
    heads = []
    for _ in range(30):
        heads.append(chat.get()[0].content)
        chat.put_messages([reply("You are very welcome."), user("Thanks!")])
    assert 2 <= len(set(heads)) <= 4


def test_moving_from_the_stock_buffer(quick):
    old = ChatMemoryBuffer.from_defaults(chat_history=chatter(3), token_limit=3000)
    for _ in range(2):
        new = BiomemMemory.from_defaults(
            chat_history=old.get_all(), token_limit=3000, chat_store_key="support", memory=quick, user="alice"
        )

    assert (new.budget, new.get_all()) == (3000, old.get_all())
    assert [record.at for record in quick.for_user("alice").history("support")] == [None] * 6
    assert BiomemMemory.from_defaults(llm=Model().llm, memory=quick).budget == 2925


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": 0}, InputError, "budget=0"),
        ({"reserve": "a lot"}, InputError, "whole number"),
        ({"on_error": "ignore"}, SettingsError, "'degrade'"),
        ({"origin": "robot"}, SettingsError, "'agent'"),
        ({"user": ""}, InputError, "user is empty"),
        ({"user": ["alice"]}, InputError, "Give a string"),
        ({"user": lambda runtime: "alice"}, SettingsError, "no arguments"),
        ({"memory": ".biomem"}, SettingsError, "biomem.Memory"),
        ({"token_limit": 10, "budget": 20}, SettingsError, "same option"),
        ({"tokenizer_fn": str.split}, SettingsError, "token_counter"),
    ],
)
def test_a_wrong_option_names_its_fix(quick, options, error, words):
    with pytest.raises(error, match=words):
        BiomemMemory.from_defaults(**{"memory": quick, **options})


def test_a_malformed_message_stores_nothing(quick):
    chat = BiomemMemory(memory=quick, user="alice")
    with pytest.raises(InputError, match="Message 1 is a dict"):
        chat.put_messages([user("Hello"), {"role": "assistant", "content": "Hi"}])
    with pytest.raises(InputError, match="list of ChatMessage"):
        chat.set(user("Hello"))
    assert quick.users() == []


def test_a_message_too_large_to_store_doesnt_block_its_session(quick, events):
    model = Model()
    engine = SimpleChatEngine.from_defaults(llm=model.llm, memory=BiomemMemory(memory=quick, user="alice"))
    engine.chat("Read this. " + "Filler text. " * 400_000 + "The end.")
    engine.chat("Thanks")

    assert model.last.messages[0].content.startswith("Read this.")
    assert "The end.\n[the rest was too large to store]" in model.last.messages[0].content
    assert "LimitError" in events[0].faults[0]


@contextmanager
def embedder_down(embedder, _):
    embedder.down = True
    yield
    embedder.down = False


@contextmanager
def ledger_down(_, folder):
    with closing(sqlite3.connect(folder / "ledger.sqlite3")) as database:
        database.execute("ALTER TABLE biomem_spaces RENAME TO away")
        yield
        database.execute("ALTER TABLE away RENAME TO biomem_spaces")


@pytest.mark.parametrize("outage", [embedder_down, ledger_down])
async def test_an_outage_sends_the_recent_turns_and_what_was_missed_is_stored_later(
    open_memory, embedder, tmp_path, events, outage
):
    def clock() -> str:
        """The time."""
        return "Noon."

    store, model = open_memory(embedder=embedder), Model("Hello.", calls(call("clock")), "It is noon.")
    agent = FunctionAgent(llm=model.llm, tools=[clock])

    def chat(session="default"):
        return BiomemMemory(memory=store, user="alice", session=session, budget=400, on_error="degrade")

    chat().put_messages(chatter(40))
    await agent.run("Hi", memory=chat())
    with outage(embedder, tmp_path / "store"):
        await agent.run("What time is it?", memory=chat())
        assert said(model.last.messages[-5:]) == ["Hi", "Hello.", "What time is it?", None, "Noon."]
        assert model.last.tokens <= 400
        assert events[-1].degraded
        assert events[-1].faults
    await agent.run("Bye", memory=chat("another"))

    assert stored(store)[80:] == ["Hi", "Hello.", "What time is it?", "clock({})", "Noon.", "It is noon."]
    assert not events[-1].degraded


def test_a_reset_during_an_outage_holds_afterwards(open_memory, embedder, tmp_path):
    chat = BiomemMemory(memory=(store := open_memory(embedder=embedder)), user="alice", on_error="degrade")
    chat.put_messages(chatter(1))
    with ledger_down(embedder, tmp_path / "store"):
        chat.reset()
        chat.put(user("Hello"))
        assert said(chat.get_all()) == ["Hello"]

    assert said(chat.get_all()) == ["Hello"]
    assert len(stored(store)) == 3


def test_by_default_an_outage_is_raised_and_never_looks_like_an_empty_memory(quick, tmp_path):
    chat = BiomemMemory(memory=quick, user="alice")
    chat.put(user("Hello"))
    with ledger_down(None, tmp_path / "quick"), pytest.raises(StoreError):
        chat.get()
