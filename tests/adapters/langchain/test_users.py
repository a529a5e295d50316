"""Whose memory a run uses, with and without a thread, and that the event loop goes on meanwhile."""

import asyncio
import contextvars
import threading
import uuid
from dataclasses import dataclass

import pytest
from langchain_core.documents import Document

from biomem import InputError, SettingsError
from biomem.adapters.langchain import (
    BiomemChat,
    BiomemCompressor,
    BiomemMiddleware,
    BiomemPrompt,
    BiomemRetriever,
    BiomemStore,
    memory_tools,
)
from tests.adapters.langchain.support import Flaky, Scripted, agent_for, calls, on, says, texts

ASKED = "What is my locker code?"


@pytest.fixture
def shared(open_memory):
    return open_memory(embedder="none")


def echo(prompt):
    return "Seen: " + " ".join(message.text.replace("<", "").replace("\n", " ") for message in prompt)


async def test_one_agent_serves_one_user_then_another_then_both_at_once(shared):
    agent, _ = agent_for(shared, *[echo] * 18, saved=False)
    codes = {"alice": "4711", "bob": "9034"}
    for user, code in codes.items():
        agent.invoke(says(f"My locker code is {code}."), on(user_id=user))
    users = [*codes] * 8
    runs = await asyncio.gather(*(agent.ainvoke(says(ASKED), on(f"t{n // 2}", user_id=u)) for n, u in enumerate(users)))
    for user, run in zip(users, runs, strict=True):
        assert [code for code in codes.values() if code in run["messages"][-1].text] == [codes[user]]


def test_names_that_look_alike_are_separate_users(shared):
    agent, model = agent_for(shared, saved=False)
    users = ["john-doe", "john_doe", "John", "john", "j%", "../x"]
    for n, user in enumerate(users):
        agent.invoke(says(f"My locker code is 770{n}."), on(user_id=user))
    for n, user in enumerate(users):
        agent.invoke(says(ASKED), on("later", user_id=user))
        assert [k for k in range(6) if f"770{k}" in model.last] == [n]


@dataclass
class Context:
    user_id: object


current = contextvars.ContextVar("current")


@pytest.mark.parametrize(
    ("options", "run", "user"),
    [
        ({"user": "alice"}, {}, "alice"),
        ({"user": current.get}, {}, "carol"),
        ({"user": lambda config: f"{config['configurable']['org']}/al"}, {"config": on(org="acme")}, "acme/al"),
        ({}, {"config": on(user_id=7)}, "7"),
        ({}, {"context": {"user_id": "dan"}}, "dan"),
        ({"user": "1" * 32}, {"context": Context("1" * 32)}, "1" * 32),
        ({}, {"context": Context(uuid.UUID(int=1))}, str(uuid.UUID(int=1))),
    ],
)
async def test_each_way_to_name_a_user(shared, options, run, user):
    current.set("carol")
    agent, _ = agent_for(shared, **options)
    await agent.ainvoke(says("Hello"), **{"config": on(), **run})
    assert shared.users() == [user]
    assert texts(shared.for_user(user)) == ["Hello", "Noted."]


@pytest.mark.parametrize(
    ("options", "run", "message"),
    [
        ({"user": "alice"}, {"config": on(user_id="bob")}, "two users"),
        ({}, {"config": on(user_id="bob"), "context": {"user_id": "alice"}}, "two users"),
        ({}, {}, "user_id"),
        ({}, {"config": on(user_id=["bob"])}, "Give a string"),
    ],
)
def test_a_doubt_about_the_user_is_an_error_even_when_degrading(shared, options, run, message):
    agent, model = agent_for(shared, saved=False, on_error="degrade", **options)
    with pytest.raises(InputError, match=message):
        agent.invoke(says("Hello"), **run)
    assert (model.prompts, shared.users()) == ([], [])


@pytest.mark.parametrize("adapter", [BiomemMiddleware, BiomemPrompt, memory_tools])
def test_conversations_are_never_pooled_in_a_library(shared, adapter):
    with pytest.raises(SettingsError, match=r"libraries=\['handbook'\]"):
        adapter(memory=shared.library("handbook"))


def test_with_no_user_memory_is_private_to_the_thread(shared):
    agent, model = agent_for(shared, saved=False)
    agent.invoke(says("My locker code is 4711."), on("alice"))
    for config, known in [(on("other"), False), (on("x", user_id="alice"), False), (on("alice"), True)]:
        agent.invoke(says(ASKED), config)
        assert ("4711" in model.last) is known
    assert shared.count() == 0


def conversations(memory):
    return sorted(texts(memory, session) for session in memory.sessions())


def turn(agent, history, text):
    """One stateless call, by an app that keeps only roles and texts."""
    history.append(("user", text))
    history.append(("assistant", agent.invoke({"messages": history})["messages"][-1].text))


def test_without_a_thread_interleaved_conversations_that_start_alike_are_each_stored_once(plain):
    agent, _ = agent_for(plain, saved=False)
    first, second = [], []
    for history, text in [(first, "Hi"), (second, "Hi"), (first, "A1"), (second, "B1"), (first, "A2"), (second, "B2")]:
        turn(agent, history, text)
    assert conversations(plain) == [[text for _, text in history] for history in (first, second)]


def test_without_a_thread_a_sliding_window_stays_one_conversation(plain):
    agent, _ = agent_for(plain, saved=False)
    history = []
    for text in ("One", "Two", "Yes", "Yes", "Five"):
        window = history[-2:]
        turn(agent, window, text)
        history += window[-2:]
    assert conversations(plain) == [[text for _, text in history]]


@pytest.mark.parametrize("with_ids", [True, False])
def test_without_a_thread_forks_share_their_start_and_hide_nothing(plain, with_ids):
    agent, _ = agent_for(plain, saved=False)
    start = agent.invoke(says("Plan a trip"))["messages"]
    start = start if with_ids else [(message.type, message.text) for message in start]
    agent.batch([{"messages": [*start, ("user", f"To {city}")]} for city in ("Oslo", "Rome", "Lima")])
    agent.invoke({"messages": [*start, ("user", "To Oslo")]})
    said = [text for conversation in conversations(plain) for text in conversation if text != "Noted."]
    assert sorted(set(said)) == ["Plan a trip", "To Lima", "To Oslo", "To Rome"]
    assert [said.count(text) for text in ("Plan a trip", "To Lima", "To Rome")] == [1, 1, 1]


def test_without_a_thread_a_retry_is_stored_once_and_the_same_words_later_are_said_anew(plain):
    agent, _ = agent_for(plain, TimeoutError(), saved=False)
    with pytest.raises(TimeoutError):
        agent.invoke(says("I live in Paris."))
    for text in ("I live in Paris.", "I moved to Oslo.", "I live in Paris."):
        agent.invoke(says(text))
    assert [conversation[0] for conversation in conversations(plain)] == ["I live in Paris."] * 2 + ["I moved to Oslo."]
    assert plain.count() == 6


def test_without_a_thread_a_tool_loop_is_one_conversation_and_the_forgotten_stays_so(plain):
    agent, _ = agent_for(plain, calls("store_memory", text="A note."), saved=False, tools=True)
    history = []
    turn(agent, history, "My locker code is 4711.")
    assert [len(conversation) for conversation in conversations(plain)] == [4]
    plain.forget(plain.recall("locker code")[0].record.id)
    turn(agent, history, "Go on.")
    assert plain.recall("locker code") == []


class Waiting(Flaky):
    """Each call waits for the next beat, which never comes if the call is on the loop's own thread."""

    beat = None
    waits = 0

    def __call__(self, texts):
        if self.beat:
            self.beat.clear()
            assert self.beat.wait(20), "the heartbeat stopped"
            self.waits += 1
        return super().__call__(texts)


@pytest.mark.parametrize("part", ["middleware", "prompt", "chat", "stream", "retriever", "compressor", "store", "tool"])
async def test_a_heartbeat_goes_on_during_ingest_and_recall(open_memory, part):
    embedder = Waiting()
    memory = open_memory(user="alice", embedder=embedder)
    memory.add("My locker code is 4711.")
    work = {
        "middleware": lambda: agent_for(memory)[0].ainvoke(says(ASKED), on()),
        "prompt": lambda: BiomemPrompt(memory=memory).ainvoke(ASKED),
        "chat": lambda: BiomemChat(Scripted(), memory=memory).ainvoke(ASKED),
        "stream": lambda: drain(BiomemChat(Scripted(), memory=memory).astream(ASKED)),
        "retriever": lambda: BiomemRetriever(memory=memory).ainvoke(ASKED),
        "compressor": lambda: BiomemCompressor(memory=memory).acompress_documents([Document("A code.")], ASKED),
        "store": lambda: BiomemStore(memory=memory).aput(("notes",), "k", {"text": "A code."}),
        "tool": lambda: memory_tools(memory=memory)[0].ainvoke({"query": ASKED}),
    }[part]
    embedder.beat = threading.Event()
    task = asyncio.ensure_future(work())
    while not task.done():
        await asyncio.sleep(0.01)
        embedder.beat.set()
    await task
    assert embedder.waits > 0


async def drain(stream):
    return [chunk async for chunk in stream]
