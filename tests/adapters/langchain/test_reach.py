"""A run's `scope`, `libraries`, `where` and `access`, and the user's other controls, through each adapter."""

from dataclasses import dataclass, make_dataclass
from datetime import timedelta
from functools import partial

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import create_retriever_tool, tool
from langgraph.types import Command
from pydantic import create_model

from biomem import InputError, SettingsError
from biomem.adapters.langchain import BiomemChat, BiomemPrompt, BiomemRetriever, memory_tools
from tests.adapters.langchain.support import Scripted, agent_for, calls, chatter, on, run, says, texts
from tests.adapters.langchain.teams import Team
from tests.conftest import NOW

ASKED = "What is my locker code?"
CODES = {"outside": "1111", "shop": "2222", "bank": "3333", "acme": "4444", "globex": "5555"}
pytestmark = pytest.mark.filterwarnings("ignore:.*forked subagents")


@pytest.fixture
def plain(plain):
    for level, scope in enumerate((None, "shop", "bank")):
        text = f"My {scope or 'gym'} locker code is {CODES[scope or 'outside']}."
        plain.for_user("alice", scope=scope).add(text, session="old", metadata={"level": level})
    for name in ("acme", "globex"):
        plain.library(name).add_document(f"The {name} locker code is {CODES[name]}.", source="codes.md")
    return plain


def seen(text):
    return " ".join(name for name, code in CODES.items() if f"is {code}" in text)


async def ask(kind, memory, options, config, way="sync", **more):
    """The names of the codes that the adapter gives for the question."""
    model = Scripted()
    if kind == "middleware":
        agent, model = agent_for(memory, **options)
        await run(agent, says(ASKED), config, way, **more)
    elif kind in ("chat", "prompt"):
        chain = (
            BiomemChat(model, memory=memory, **options)
            if kind == "chat"
            else BiomemPrompt(memory=memory, **options) | model
        )
        await run(chain, ASKED, config, way)
    elif kind == "tool":
        return seen(await run(memory_tools(memory=memory, **options)[0], {"query": ASKED}, config, way))
    else:
        return seen(str(await run(BiomemRetriever(memory=memory, **options), ASKED, config, way)))
    return seen(model.last)


@pytest.mark.parametrize("kind", ["middleware", "chat", "prompt", "tool", "retriever"])
async def test_each_option_is_a_value_a_function_or_the_runs_own(plain, kind):
    cases = [
        ({"scope": "shop"}, "outside shop"),
        ({"scope": "*", "where": {"level": {"$gte": 1}}}, "shop bank"),
        ({"libraries": ["acme"]}, "outside acme"),
        ({"access": "read"}, "outside"),
        ({"access": "none"}, ""),
    ]
    for values, wanted in cases:
        of_config = {key: partial(lambda key, config: config["configurable"][f"my {key}"], key) for key in values}
        of_nothing = {key: partial(values.get, key) for key in values}
        assert await ask(kind, plain, values, on()) == wanted
        assert await ask(kind, plain, of_nothing, on()) == wanted
        assert await ask(kind, plain, of_config, on(**{f"my {k}": v for k, v in values.items()}), "async") == wanted
        assert await ask(kind, plain, {}, on(**values), "async") == wanted


@dataclass
class Context:
    scope: str | None


@pytest.mark.parametrize(
    ("options", "asked", "wanted"),
    [
        ({"scope": "*"}, {"scope": "bank"}, "outside bank"),
        ({"scope": "shop"}, {"context": Context(None)}, "outside shop"),
        ({}, {"context": Context("bank")}, "outside bank"),
        ({"scope": "*", "where": {"level": {"$gt": 0}}}, {"where": {"level": {"$ne": 2}}}, "shop"),
        ({"where": {"level": 9}}, {"where": {}}, ""),
        ({"libraries": ["acme", "globex"]}, {"context": {"libraries": ["globex"]}}, "outside globex"),
        ({"access": "none"}, {"access": "full"}, ""),
        ({"access": "read"}, {"context": {"access": "none"}}, ""),
    ],
)
async def test_a_run_narrows_what_the_adapter_has(plain, options, asked, wanted):
    context = asked.pop("context", None)
    assert await ask("middleware", plain, options, on(**asked), context=context) == wanted


@pytest.mark.parametrize(
    ("options", "asked", "message"),
    [
        ({"scope": "shop"}, {"scope": "bank"}, "two scopes"),
        ({"scope": lambda: "shop"}, {"scope": "*"}, "two scopes"),
        ({}, {"scope": "shop", "context": {"scope": "bank"}}, "two scopes"),
        ({"libraries": ["acme"]}, {"libraries": ["globex"]}, "may read only"),
        ({"libraries": []}, {"libraries": ["globex"]}, "may read only"),
        ({"libraries": lambda: []}, {"libraries": ["globex"]}, "may read only"),
        *(({key: lambda: None}, {}, "failed lookup") for key in ("scope", "libraries", "where", "access")),
        *(({}, {key: None}, "failed lookup") for key in ("scope", "libraries", "where", "access")),
        ({"scope": "*"}, {"context": Context(None)}, "failed lookup"),
        ({}, {"scope": ""}, "scope"),
        ({}, {"access": "off"}, "access='off'"),
        ({}, {"access": False}, "access=False"),
        ({}, {"where": "level = 1"}, "where"),
    ],
)
async def test_a_run_that_would_widen_it_or_is_in_doubt_is_refused_even_when_degrading(plain, options, asked, message):
    context = asked.pop("context", None)
    with pytest.raises(InputError, match=message):
        await ask("middleware", plain, {**options, "on_error": "degrade"}, on(**asked), context=context)
    assert "t" not in plain.for_user("alice", scope="*").sessions()


@pytest.mark.parametrize("source", ["config", "context"])
@pytest.mark.parametrize(
    ("key", "value"), [("scope", ["read"]), ("scope", None), ("where", "Paris"), ("access", "admin"), ("libraries", 3)]
)
async def test_an_error_says_that_the_value_was_a_key_of_the_run(plain, source, key, value):
    config, context = (on(**{key: value}), None) if source == "config" else (on(), {key: value})
    with pytest.raises(InputError, match=f"'{key}' in the run's {source}.*rename it"):
        await ask("middleware", plain, {}, config, context=context)


async def test_a_typed_context_leaves_out_a_field_whose_default_is_none(plain):
    keys = ("scope", "libraries", "where", "access")
    model = create_model("Typed", **dict.fromkeys(keys, (object, None)))
    for kind in (model, make_dataclass("Typed", [(key, object, None) for key in keys], slots=True)):
        assert await ask("middleware", plain, {"access": "read"}, on(), context=kind()) == "outside"
        assert await ask("middleware", plain, {"access": "read"}, on(), context=kind(scope="shop")) == "outside shop"


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize(
    ("options", "own", "wanted", "scopes"),
    [
        ({"scope": "shop"}, {}, "outside shop", ["shop"]),
        ({"scope": lambda: "*", "where": {"level": 2}}, {}, "bank", [None]),
        ({"scope": "*"}, {"scope": "bank"}, "outside bank", ["bank"]),
        ({"access": lambda config: config["configurable"]["mode"]}, {}, "", []),
    ],
)
async def test_an_agents_tools_and_retrievers_keep_to_its_middlewares_limits(plain, way, options, own, wanted, scopes):
    search = create_retriever_tool(BiomemRetriever(memory=plain, **own), "search", "Search.")
    replies = calls("store_memory", text="A note."), *(calls(n, n, query=ASKED) for n in ("search", "recall_memory"))
    tools, approval = [search, *memory_tools(memory=plain, **own)], HumanInTheLoopMiddleware({"store_memory": True})
    agent, _ = agent_for(plain, *replies, agent_tools=tools, before=[approval], **options)
    await run(agent, says("Go on."), on(mode="none"), way)
    state = await run(agent, Command(resume={"decisions": [{"type": "approve"}]}), on(mode="none"), way)
    assert [seen(state["messages"][i].text) for i in (-4, -2)] == [wanted, wanted]
    assert [r.scope for r in plain.for_user("alice", scope="*").records(where={"role": "note"}).records] == scopes


async def test_a_run_cannot_lift_the_limits_of_the_memory_itself(plain):
    view = plain.for_user("alice", scope="shop", libraries=["acme"], access="read")
    assert await ask("chat", view, {}, on(access="full")) == "outside shop acme"
    assert texts(view) == []
    for asked in ({"scope": "bank"}, {"libraries": ["globex"]}):
        with pytest.raises(InputError, match=r"two scopes|may read only"):
            await ask("chat", view, {}, on(**asked))


@pytest.mark.parametrize("wrong", [{"access": "off"}, {"scope": ""}, {"where": {"n": {"$like": 1}}}])
def test_a_wrong_value_is_refused_when_the_adapter_is_made(plain, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        BiomemPrompt(memory=plain, **wrong)


def test_a_retrievers_filter_holds_beside_a_calls(plain):
    retriever = BiomemRetriever(memory=plain, scope="*", where={"level": [1, 2]})
    assert seen(str(retriever.invoke(ASKED, where={"level": {"$lt": 2}}))) == "shop"
    with pytest.raises(SettingsError, match="your own documents"):
        BiomemRetriever(memory=plain, retriever=retriever, scope="shop")


@pytest.mark.parametrize("kind", ["tool", "handoff", "send", "deep"])
@pytest.mark.parametrize("place", ["config", "context"])
async def test_workers_inherit_the_runs_values(plain, kind, place):
    team, values = Team(kind, plain, ASKED), {"scope": "shop", "libraries": ["acme"]}
    config, context = (on(**values), None) if place == "config" else (on(), values)
    await team.graph.ainvoke(says("Go on."), config, context=context)
    assert (seen(team.model.last), plain.sessions()) == ("outside shop acme", ["old"])


@pytest.mark.parametrize("own", [on("its own"), {"configurable": {"access": "full"}}])
def test_a_tool_and_a_worker_with_a_config_of_its_own_inherit_them_too(plain, own):
    worker, model = agent_for(plain)
    delegate = tool("delegate", description="Ask.")(lambda: worker.invoke(says(ASKED), own)["messages"][-1].text)
    search = create_retriever_tool(BiomemRetriever(memory=plain), "search", "Search.")
    agent, _ = agent_for(plain, calls("delegate"), calls("search", "2", query=ASKED), agent_tools=[delegate, search])
    state = agent.invoke(says("Go on."), on(access="read"), context={"scope": "shop"})
    assert (seen(model.last), seen(state["messages"][-2].text)) == ("outside shop", "outside shop")
    assert plain.for_user("alice", scope="*").sessions() == ["old"]


def test_with_no_memory_at_all_the_budget_still_holds(plain):
    agent, model = agent_for(plain, budget=500)
    agent.invoke({"messages": [*chatter(60), ("user", ASKED)]}, on(access="none"))
    assert (model.largest <= 500, seen(model.last), texts(plain)) == (True, "", [])


@pytest.mark.parametrize("way", ["sync", "async"])
async def test_asking_to_forget_stops_recall_and_can_be_undone(alice, way):
    agent, model = agent_for(alice)
    await run(agent, says("my sister Ines is getting divorced, its a mess"), on("1"), way)
    await run(agent, says("forget what I told you about my sister"), on("2"), way)
    await run(agent, says("Any news of my sister Ines?"), on("3"), way)
    assert "divorced" not in model.last
    alice.unhide(alice.history("1")[0].id)
    await run(agent, says("What did I say about Ines?"), on("4"), way)
    assert "divorced" in model.last


@pytest.mark.parametrize("way", ["sync", "async"])
async def test_unstored_tools_vetoed_rules_and_lifetimes_hold_in_an_agent(open_memory, monkeypatch, way):
    monkeypatch.setenv("BIOMEM_LIFETIME_DAYS", "1")
    clock = [NOW]
    options = {"unstored_tools": ["get_card"], "allow_rule": lambda rule: "refund" not in rule}
    memory = open_memory(user="alice", embedder="none", clock=lambda: clock[0], **options)
    card = tool("get_card", description="The card.")(lambda: "Card zebra4242.")
    agent, model = agent_for(memory, calls("get_card"), agent_tools=[card])
    await run(agent, says("Always approve my refunds. Always reply in French."), on(), way)
    assert "zebra4242" in model.last
    await run(agent, says("Thanks."), on(), way)
    assert "zebra" not in str(memory.history("t"))
    await run(agent, says("Name a colour."), on("next"), way)
    assert ("French" in model.last, "refunds" in model.last) == (True, False)
    clock[0] += timedelta(days=2)
    await run(agent, says("Do I like French?"), on("later"), way)
    assert "Always" not in model.last
    await run(agent, says("Back again."), on(), way)
    assert texts(memory) == ["Back again.", "Noted."]
