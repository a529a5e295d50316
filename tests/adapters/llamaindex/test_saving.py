"""A memory in a `Context` that is reused, saved and restored."""

import copy
import json
import pickle
import shutil

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent

from biomem import InputError, Settings, StoreError
from biomem.adapters.llamaindex import BiomemMemory, _saving
from tests.adapters.llamaindex.scripted import ASK_LOCKER, LOCKER, Model, call, calls, current_user, said, user


@pytest.fixture
def restart():
    """Closes a store, and drops all that a process knows of the memories that it saved."""

    def restart(store):
        store.close()
        _saving._living.clear()

    yield restart
    _saving._close_reopened()


async def saved_after(agent, text, memory):
    context = Context(agent)
    await agent.run(text, ctx=context, memory=memory)
    return json.loads(json.dumps(context.to_dict()))


@pytest.mark.parametrize("named", ["by option", "by view", "by function"])
async def test_a_restored_context_reopens_the_same_store_and_user(open_memory, restart, named):
    store = open_memory(embedder="none", timezone="Pacific/Kiritimati", settings=Settings(context_budget=777))
    store.library("gym").add_document("Every locker code at the gym has four digits.", source="rules.md")
    store.for_user("alice").add(LOCKER, session="old")
    store.for_user("bob").add("My locker code at the gym is 9020.")
    options = {
        "by option": {"memory": store, "user": "alice", "libraries": ["gym"]},
        "by view": {"memory": store.for_user("alice", libraries=["gym"])},
        "by function": {"memory": store, "user": lambda: "alice", "libraries": ["gym"]},
    }[named]
    model = Model()
    agent = AgentWorkflow([FunctionAgent(llm=model.llm)])
    saved = await saved_after(agent, "Hello", BiomemMemory(**options, session="today", budget=900))
    restart(store)
    context = Context.from_dict(agent, saved)
    await agent.run(ASK_LOCKER, ctx=context)
    await agent.run("Thanks", ctx=context)

    *history, asked = said(model.requests[1].messages)
    assert history == ["Hello", "Noted."]
    assert all(text in asked for text in ("4417", "four digits", "[2025-06-19 Thu]"))
    assert "9020" not in asked
    restored = await context.store.get("memory")
    assert (restored.budget, restored._owner.memory().settings.context_budget) == (900, 777)
    assert len(open_memory(embedder="none").for_user("alice").history("today")) == 6


async def test_a_reused_context_keeps_an_embedder_and_a_function_that_cant_be_saved(open_memory, embedder):
    model, store = Model(), open_memory(embedder=embedder)
    agent = FunctionAgent(llm=model.llm)
    context = Context(agent)
    await agent.run("One", ctx=context, memory=BiomemMemory(memory=store, user=lambda: "alice"))
    for text in ("Two", "Three"):
        await agent.run(text, ctx=context)

    assert said(model.last.messages) == ["One", "Noted.", "Two", "Noted.", "Three"]


async def test_after_a_restart_a_store_with_its_own_embedder_is_passed_again(open_memory, embedder, restart):
    model, store = Model(), open_memory(embedder=embedder)
    agent = FunctionAgent(llm=model.llm)
    saved = await saved_after(agent, "One", BiomemMemory(memory=store, user="alice"))
    restart(store)
    with pytest.raises(InputError, match=r"its own embedder=.*Pass the memory again"):
        await agent.run("Two", ctx=Context.from_dict(agent, saved))
    again = BiomemMemory(memory=open_memory(embedder=embedder), user="alice")
    await agent.run("Two", ctx=Context.from_dict(agent, saved), memory=again)

    assert said(model.last.messages) == ["One", "Noted.", "Two"]


def test_a_store_that_is_gone_is_an_error_and_not_a_new_empty_one(quick, restart, tmp_path):
    saved = BiomemMemory(memory=quick, user="alice").to_json()
    restart(quick)
    shutil.rmtree(tmp_path / "quick")
    with pytest.raises(StoreError, match="isn't there"):
        BiomemMemory.from_json(saved).get()


def test_a_function_that_was_lost_never_falls_back_to_another_user(quick, restart):
    saved = BiomemMemory(memory=quick, user=lambda: "alice", session="today").to_dict()
    restart(quick)
    with pytest.raises(InputError, match="a function as user="):
        BiomemMemory.from_dict(saved).get()
    with pytest.raises(InputError, match="isn't a saved BiomemMemory"):
        BiomemMemory.from_dict({"token_limit": 3000})


async def test_one_users_context_is_refused_for_another(quick):
    model = Model()
    agent = FunctionAgent(llm=model.llm)
    current_user.set("alice")
    saved = await saved_after(agent, LOCKER, BiomemMemory(memory=quick, user=current_user.get))
    with pytest.raises(InputError, match="two users"):
        await agent.run("Hi", ctx=Context.from_dict(agent, saved), memory=BiomemMemory(memory=quick, user="bob"))
    current_user.set("bob")
    with pytest.raises(InputError, match="two users"):
        await agent.run("Hi", ctx=Context.from_dict(agent, saved))

    assert len(model.requests) == 1
    assert quick.for_user("alice").count() == 2


async def test_a_reused_context_takes_a_new_memory_of_the_same_user(quick):
    model = Model()
    agent = FunctionAgent(llm=model.llm)
    context = Context(agent)
    for session in ("first", "second"):
        await agent.run("Hello", ctx=context, memory=BiomemMemory(memory=quick, user="alice", session=session))

    assert said(model.last.messages) == ["Hello"]
    assert quick.for_user("alice").sessions() == ["first", "second"]


async def test_taking_a_new_memory_leaves_the_object_that_the_context_was_given_as_it_was(quick):
    agent, alices = FunctionAgent(llm=Model().llm), BiomemMemory(memory=quick, user="alice")
    context = Context(agent)
    await context.store.set("memory", alices)
    await agent.run(LOCKER, ctx=context, memory=BiomemMemory(memory=quick, user="bob"))

    assert alices.get_all() == []
    assert quick.users() == ["bob"]


async def test_the_user_can_be_named_in_the_context(quick):
    agent = FunctionAgent(llm=Model().llm)
    context = Context(agent)
    await context.store.set("user_id", 42)
    await agent.run("Hello", ctx=context, memory=BiomemMemory(memory=quick))
    assert quick.users() == ["42"]


async def test_a_run_that_waits_for_a_person_resumes_after_a_restart_with_no_duplicate(quick, open_memory, restart):
    async def confirm(ctx: Context) -> str:
        """Ask the person."""
        answer = await ctx.wait_for_event(HumanResponseEvent, waiter_id="ok", waiter_event=InputRequiredEvent())
        return answer.response

    def clock() -> str:
        """The time."""
        return "Noon."

    model = Model(calls(call("clock")), calls(call("confirm", "c2")), "Booked.")
    agent = FunctionAgent(llm=model.llm, tools=[clock, confirm])
    handler = agent.run("Book it.", memory=BiomemMemory(memory=quick, user="alice", access=lambda: "full"))
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            break
    saved = json.loads(json.dumps(handler.ctx.to_dict()))
    await handler.cancel_run()
    restart(quick)
    handler = agent.run(ctx=Context.from_dict(agent, saved))
    handler.ctx.send_event(HumanResponseEvent(response="Go ahead."))
    await handler

    texts = [record.text for record in open_memory("quick", embedder="none").for_user("alice").history()]
    assert texts == ["Book it.", "clock({})", "Noon.", "confirm({})", "Go ahead.", "Booked."]
    assert len(model.last.messages) == 5


def test_a_saved_memory_holds_no_message_or_secret_and_copies_share_the_store(open_memory):
    store = open_memory(embedder="none", settings=Settings(chroma_token="s3cret"))
    chat = BiomemMemory(memory=store, user="alice")
    chat.put(user(LOCKER))

    assert "4417" not in chat.to_json()
    assert "s3cret" not in chat.to_json()
    for twin in (pickle.loads(pickle.dumps(chat)), copy.deepcopy(chat), chat):
        assert said(twin.get()) == [LOCKER]
