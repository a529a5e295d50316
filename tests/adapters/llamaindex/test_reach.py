"""Scopes, libraries and filters for each run, and what inherits them."""

import json
from contextvars import ContextVar

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.memory import Memory as StockMemory
from llama_index.core.tools import RetrieverTool
from llama_index.core.workflow import Context, StartEvent, StopEvent, Workflow, step

from biomem import InputError, SettingsError
from biomem.adapters.llamaindex import BiomemMemory, BiomemMemoryBlock, BiomemRetriever, _saving, memory_tools
from tests.adapters.llamaindex.scripted import Fixed, Model, call, calls, said

ASK = "What is the door code?"
CODES = {"1111": (None, 2020), "2222": ("shop", 2024), "3333": ("bank", 2024)}
project = ContextVar("project")


@pytest.fixture
def store(quick):
    for code, (scope, year) in CODES.items():
        quick.for_user("alice", scope=scope).remember(f"The door code is {code}.", metadata={"year": year})
    for name, code in (("staff", "4444"), ("board", "5555")):
        quick.library(name).add_document(f"The door code is {code}.", source=name, metadata={"year": 2024})
    return quick


def codes(text):
    return [code for code in (*CODES, "4444", "5555") if f"is {code}" in text]


async def context_with(workflow, **keys):
    context = Context(workflow)
    for key, value in keys.items():
        await context.store.set(key, value)
    return context


async def seen(memory, **keys):
    model = Model()
    agent = FunctionAgent(llm=model.llm)
    await agent.run(ASK, ctx=await context_with(agent, **keys), memory=memory)
    return codes(model.last.text)


def chat(kind, store, **options):
    if kind == "block":
        return StockMemory.from_defaults(memory_blocks=[BiomemMemoryBlock(memory=store, user="alice", **options)])
    return BiomemMemory(memory=store, user="alice", **options)


@pytest.mark.parametrize("kind", ["memory", "block"])
@pytest.mark.parametrize("way", ["value", "function", "key"])
async def test_a_run_takes_its_scope_libraries_and_filter(store, kind, way):
    reach = {"scope": "shop", "libraries": ["staff"], "where": {"year": {"$gte": 2022}}}
    options = {"value": reach, "function": {key: lambda v=value: v for key, value in reach.items()}, "key": {}}[way]

    assert await seen(chat(kind, store, **options), **(reach if way == "key" else {})) == ["2222", "4444"]
    assert {r.scope for r in store.for_user("alice", scope="*").records(where={"role": "user"}).records} == {"shop"}


async def test_a_run_narrows_and_never_widens(store):
    def fixed(**options):
        return chat("memory", store, **options)

    assert await seen(fixed(scope="*"), scope="bank") == ["1111", "3333"]
    assert await seen(fixed(scope="shop"), scope=None) == ["1111", "2222"]
    assert await seen(fixed(scope="shop", where={"year": 2020}), where={"year": {"$in": [2020, 2024]}}) == ["1111"]
    assert await seen(fixed(libraries=["staff", "board"], session="two"), libraries=["board"]) == ["1111", "5555"]
    assert await seen(fixed(access="none"), access="full") == []
    for keys, error in (
        ({"scope": "bank"}, "two scopes"),
        ({"scope": "*"}, "two scopes"),
        ({"libraries": ["board"]}, "only"),
    ):
        with pytest.raises(InputError, match=error):
            await seen(fixed(scope="shop", libraries=["staff"]), **keys)


async def test_only_a_memory_that_was_given_no_libraries_lets_a_run_name_them(store):
    def saved(**options):
        return BiomemMemory.from_dict(json.loads(json.dumps(chat("memory", store, **options).to_dict())))

    assert "4444" in await seen(saved(), libraries=["staff"])
    for memory in (saved(libraries=[]), chat("memory", store, libraries=()), chat("block", store, libraries=[])):
        with pytest.raises(InputError, match=r"may read only.*ctx\.store.*rename it"):
            await seen(memory, libraries=["staff"])


async def test_a_history_from_another_scope_is_not_stored_again(quick):
    agent, shop = FunctionAgent(llm=Model().llm), chat("memory", quick, scope="shop")
    for text in ("Ship to Elm St.", "By Friday."):
        await agent.run(text, memory=shop)
    await agent.run("Hello there.", chat_history=shop.get_all(), memory=chat("memory", quick))
    assert [record.text for record in quick.for_user("alice").records().records] == ["Hello there.", "Noted."]


@pytest.mark.parametrize("option", ["scope", "libraries", "where", "access"])
async def test_a_failed_lookup_or_a_wrong_value_stores_nothing(quick, option):
    with pytest.raises(InputError, match=f"What {option}= returned is None"):
        await seen(chat("memory", quick, **{option: lambda: None}))
    with pytest.raises(InputError, match=f"{option} in the Context is None"):
        await seen(chat("memory", quick), **{option: None})
    with pytest.raises(InputError, match=option):
        await seen(chat("memory", quick), **{option: 1.5})
    with pytest.raises(InputError, match=option):
        chat("memory", quick, **{option: 1.5})
    with pytest.raises(SettingsError, match="needs arguments"):
        chat("memory", quick, **{option: lambda request: request})
    assert quick.users() == []


@pytest.mark.parametrize("given", ["memory", "block", "key"])
@pytest.mark.parametrize("tool", ["recall_memory", "retriever", "sync", "agent"])
async def test_tools_retrievers_and_nested_agents_inherit_the_run(store, given, tool):
    retriever, inner = BiomemRetriever(memory=store, user="alice"), Model(then=lambda request: request.text)

    def sync(query: str) -> str:
        """Search."""
        return str([node.text for node in retriever.retrieve(query)])

    async def agent(query: str) -> str:
        """Ask."""
        return str(await FunctionAgent(llm=inner.llm).run(query, memory=chat("memory", store, session="inner")))

    tools = [
        sync,
        agent,
        RetrieverTool.from_defaults(retriever, name="retriever"),
        *memory_tools(memory=store, user="alice"),
    ]
    reach, model = {"scope": "shop", "where": {"year": {"$ne": 2020}}}, Model(calls(call(tool, query=ASK)))
    outer = FunctionAgent(llm=model.llm, tools=tools)
    context = await context_with(outer, **(reach if given == "key" else {}))
    await outer.run("Go on.", ctx=context, memory=chat(given, store, **({} if given == "key" else reach)))

    assert codes(model.last.messages[-1].content) == ["2222"]
    assert store.for_user("alice").count() == 1


async def test_an_agent_inherits_from_the_workflow_that_runs_it(store):
    class Outer(Workflow):
        @step
        async def ask(self, event: StartEvent) -> StopEvent:
            return StopEvent(await seen(chat("memory", store)))

    outer = Outer()
    assert await outer.run(ctx=await context_with(outer, scope="bank")) == ["1111", "3333"]
    assert await seen(chat("memory", store)) == ["1111"]


@pytest.mark.parametrize("way", ["key", "memory"])
async def test_a_context_reused_in_another_scope_carries_no_turn(quick, way):
    model = Model()
    agent = FunctionAgent(llm=model.llm)
    context = Context(agent)
    for scope, text in (("shop", "One"), ("bank", "Two"), ("shop", "Three")):
        if way == "key":
            await context.store.set("scope", scope)
        await agent.run(text, ctx=context, memory=chat("memory", quick, scope=None if way == "key" else scope))

    assert [said(request.messages) for request in model.requests[1:]] == [["Two"], ["One", "Noted.", "Three"]]
    assert [record.text for record in quick.for_user("alice", scope="bank").history()] == ["Two", "Noted."]


async def test_a_run_cant_move_to_another_scope_half_way(quick):
    async def move(ctx: Context) -> str:
        """Move."""
        await ctx.store.set("scope", "bank")
        return "Moved."

    with pytest.raises(InputError, match="before a run"):
        await FunctionAgent(llm=Model(calls(call("move"))).llm, tools=[move]).run("Go.", memory=chat("memory", quick))


async def test_a_stock_memory_is_refused_in_another_scope(quick):
    agent, stock = FunctionAgent(llm=Model().llm), chat("block", quick)
    context = await context_with(agent, scope="shop")
    await agent.run("One", ctx=context, memory=stock)
    await context.store.set("scope", "bank")
    with pytest.raises(InputError, match="its own Memory"):
        await agent.run("Two", ctx=context, memory=stock)
    await context.store.set("scope", "shop")
    await agent.run("Three", ctx=context, memory=stock)
    stored = quick.for_user("alice", scope="*").records(where={"role": "user"}).records
    assert [(record.scope, record.text) for record in stored] == [("shop", "One"), ("shop", "Three")]


def test_one_chat_engine_serves_each_scope_apart(store):
    model = Model()
    engine = SimpleChatEngine.from_defaults(llm=model.llm, memory=chat("memory", store, scope=project.get))
    for scope in ("shop", "bank"):
        project.set(scope)
        engine.chat(ASK)
    assert [codes(request.text) for request in model.requests] == [["1111", "2222"], ["1111", "3333"]]
    assert len(model.last.messages) == 1


@pytest.mark.parametrize("way", ["options", "view"])
async def test_saving_keeps_the_scope_filter_and_access(store, way):
    reach = {"scope": "shop", "where": {"year": {2023, 2024}}, "access": "read"}
    made = chat("memory", store, **reach) if way == "options" else BiomemMemory(memory=store.for_user("alice", **reach))
    saved = json.loads(json.dumps(made.to_dict()))
    _saving._living.clear()

    assert await seen(BiomemMemory.from_dict(saved)) == ["2222"]
    assert store.for_user("alice", scope="shop").history() == []
    _saving._close_reopened()


async def test_a_function_that_was_lost_never_lifts_its_limit(store):
    saved = chat("memory", store, access=lambda: "none").to_dict()
    assert await seen(BiomemMemory.from_dict(saved)) == []
    del _saving._living[saved["token"]]
    with pytest.raises(InputError, match="a function as access="):
        await seen(BiomemMemory.from_dict(saved))


def test_a_retriever_takes_operators_and_refuses_what_cant_limit_it(store):
    where = {"$or": [{"year": {"$lt": 2021}}, {"source": {"$in": ["board"]}}]}
    retriever = BiomemRetriever(
        memory=store, user="alice", scope="*", libraries=["staff", "board"], where=lambda: where
    )

    assert codes(str([node.text for node in retriever.retrieve(ASK)])) == ["1111", "5555"]
    for option in ({"scope": "shop"}, {"access": "none"}, {"where": lambda: where}):
        with pytest.raises(SettingsError, match="your own"):
            BiomemRetriever(memory=store, retriever=Fixed(), **option)
