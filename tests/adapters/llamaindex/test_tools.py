"""The memory tools and the tool retriever, in real agents."""

import asyncio
import re
from pathlib import Path

import pytest
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.tools import FunctionTool

from biomem import InputError, SettingsError
from biomem.adapters.llamaindex import BiomemMemory, BiomemToolRetriever, memory_tools
from tests.adapters.llamaindex.scripted import LOCKER, Model, call, calls

JOBS = {
    "forecast": "Get the weather forecast for a city.",
    "convert": "Convert money between currencies.",
    "book_table": "Reserve a table at a restaurant.",
    "translate": "Translate text to another language.",
    "zq7": "Internal service seven.",
    "play": "Play a song or an album.",
}


def toolbox():
    return [FunctionTool.from_defaults(lambda: "Done.", name=name, description=job) for name, job in JOBS.items()]


async def last_result(chat, tool_call, **options):
    model = Model(calls(tool_call))
    await FunctionAgent(llm=model.llm, tools=memory_tools(**options)).run("Go on.", memory=chat)
    return model.last.messages[-1].content


async def test_the_tools_use_the_agents_store_user_and_libraries(quick):
    quick.for_user("bob").add("My locker code is 9020.")
    quick.library("gym").add_document("A locker code has four digits.", source="rules.md")
    await last_result(BiomemMemory(memory=quick, user="alice"), call("store_memory", text="Her locker code is 4417."))
    alice = BiomemMemory(memory=quick, user="alice", session="later", libraries=["gym"])
    found = await last_result(alice, call("recall_memory", query="locker code", session=None))

    assert ("4417" in found, "four digits" in found, "9020" in found) == (True, True, False)
    assert not await asyncio.to_thread(Path(".biomem").exists)


async def test_the_tools_follow_a_private_session(quick):
    await last_result(BiomemMemory(memory=quick, session="one"), call("store_memory", text=LOCKER))
    recall = call("recall_memory", query="locker code")

    assert "4417" in await last_result(BiomemMemory(memory=quick, session="one"), recall)
    assert "4417" not in await last_result(BiomemMemory(memory=quick, session="two"), recall)


async def test_the_model_cant_choose_the_user(quick):
    quick.for_user("bob").add("My locker code is 9020.")
    alice = BiomemMemory(memory=quick, user="alice")

    assert "The arguments are query," in await last_result(alice, call("recall_memory", query="locker", user="bob"))
    assert "two users" in await last_result(alice, call("recall_memory", query="locker"), user="bob")
    assert not any("9020" in record.text for record in quick.for_user("alice").history())


async def test_react_sees_what_it_recalled_and_that_is_not_stored_again(quick):
    quick.for_user("alice").add(LOCKER, session="old")
    model = Model(
        'Thought: Look.\nAction: recall_memory\nAction Input: {"query": "locker"}', "Thought: Ok.\nAnswer: Ok."
    )
    await ReActAgent(llm=model.llm, tools=memory_tools()).run("Go on.", memory=BiomemMemory(memory=quick, user="alice"))

    assert "4417" in model.last.messages[-1].content
    assert not any("4417" in record.text for record in quick.for_user("alice").history())


def test_the_tools_work_alone_and_explain_a_mistake(quick):
    recall, store = memory_tools(memory=quick, user="alice", allow_edit=False)
    store(LOCKER, tags=["gym"])

    assert "4417" in recall("locker").content
    with pytest.raises(InputError, match="context_window"):
        recall(context_window="many")
    with pytest.raises(InputError, match="whose memory"):
        memory_tools(memory=quick)[0]("locker")


async def test_an_outage_tells_the_model_no_details(open_memory, embedder):
    store = open_memory(embedder=embedder)
    store.for_user("alice").add(LOCKER)
    embedder.down = True
    told = await last_result(None, call("recall_memory", query="gym"), memory=store, user="alice", on_error="degrade")
    assert told == "Memory can't be reached just now. Go on without it."


async def test_an_agent_is_sent_the_likeliest_tools_and_can_run_any(memory):
    model = Model(calls(call("play")))
    agent = FunctionAgent(llm=model.llm, tool_retriever=BiomemToolRetriever([*toolbox(), *memory_tools()], k=2))
    await agent.run("Will it rain in Oslo tomorrow?", memory=BiomemMemory(memory=memory, user="alice"))

    first, second = (request.tool_names for request in model.requests)
    assert first == second
    assert first[2:] == [tool.metadata.name for tool in memory_tools()]
    assert model.requests[1].messages[-1].content == "Done."
    assert "forecast" in first


async def test_a_follow_up_keeps_the_tools_of_the_request_before_it(memory):
    model = Model("For which evening?")
    agent = FunctionAgent(llm=model.llm, tool_retriever=BiomemToolRetriever(toolbox(), k=1))
    for request in ("Reserve us dinner at a restaurant.", "Yes, please."):
        await agent.run(request, memory=BiomemMemory(memory=memory, user="alice"))

    assert [request.tool_names for request in model.requests] == [["book_table"]] * 2


async def test_a_tool_is_learned_from_the_requests_that_it_served(memory):
    retriever = BiomemToolRetriever(toolbox(), k=1, memory=memory, user="alice")

    def chosen(chooser=retriever):
        return [tool.metadata.name for tool in chooser.retrieve("Where has my parcel got to?")]

    assert chosen() != ["zq7"]
    for thing in ("parcel", "package", "delivery", "shipment", "order"):
        agent = FunctionAgent(llm=Model(calls(call("zq7"))).llm, tools=toolbox())
        await agent.run(f"Where is my {thing}?", memory=BiomemMemory(memory=memory, user="alice", session=thing))

    assert chosen() == ["zq7"]
    assert chosen(BiomemToolRetriever(toolbox(), k=1, memory=memory, user="bob")) != ["zq7"]


def test_an_outage_sends_every_tool(open_memory, embedder):
    retriever = BiomemToolRetriever(toolbox(), k=1, memory=open_memory(embedder=embedder), user="a", on_error="degrade")
    embedder.down = True
    assert [tool.metadata.name for tool in retriever.retrieve("Will it rain?")] == list(JOBS)


def test_tools_must_be_a_list_with_distinct_names():
    with pytest.raises(SettingsError, match="same name"):
        BiomemToolRetriever(toolbox() * 2)
    with pytest.raises(SettingsError, match="list of"):
        BiomemToolRetriever(toolbox()[0])


async def test_a_page_of_a_long_item_reaches_the_model_whole_in_a_small_budget(quick):
    log = "\n".join(f"worker {n} finished job {n * 7}" for n in range(400))
    quick.for_user("alice").add(log, role="tool", id="log", session="old")
    page = await last_result(BiomemMemory(memory=quick, user="alice", budget=1200), call("recall_memory", id="log"))
    assert log[: int(re.search(r"continue with offset=(\d+)", page)[1])] in page


async def test_the_tools_own_calls_and_results_are_never_recalled(quick):
    await last_result(BiomemMemory(memory=quick, user="alice"), call("recall_memory", query="zeppelin"))
    assert quick.for_user("alice").recall("zeppelin, or nothing in memory that matches") == []
