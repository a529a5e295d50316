"""What an agent stores and recalls, through every way of running one."""

import runpy
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from biomem import InputError, Settings, SettingsError
from biomem.adapters import langchain
from biomem.adapters.langchain import BiomemMiddleware
from biomem.adapters.shared._options import memory_or_default
from tests.adapters.langchain.support import Listener, Scripted, agent_for, calls, chatter, on, says, texts, wire
from tests.conversations import faults

CAT, ASKED = "My cat is called Miso.", "What is my cat called?"


@tool
def weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Rain in {city}."


def test_what_was_said_500_turns_ago_in_another_thread_before_a_restart_reaches_the_model(open_memory):
    first = open_memory()
    agent, model = agent_for(first, user="alice", budget=1000)
    agent.invoke(says("I keep the spare key under the blue flowerpot by the shed."), on("spring"))
    filler = (chatter(30) * 17)[:998]  # A text that repeats is embedded once.
    agent.invoke({"messages": [*filler, ("user", "That was all.")]}, on("spring"))
    assert len(first.for_user("alice").history("spring")) == 1002
    assert model.largest <= 1000
    first.close()

    agent, model = agent_for(open_memory(), user="alice", budget=1000)
    agent.invoke(says("I'm locked out. Where did I hide the extra key?"), on("autumn"))
    assert "[2025-06-18 Wed]\nuser: I keep the spare key under the blue flowerpot by the shed." in model.last
    assert model.largest <= 1000


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream"])
async def test_each_way_of_running_stores_a_tool_loop_once_and_recalls(plain, way):
    plain.add(CAT, session="earlier")
    agent, model = agent_for(plain, calls("weather", city="Oslo"), "It is Miso.", agent_tools=[weather])
    if way == "invoke":
        agent.invoke(says(ASKED), on())
    elif way == "ainvoke":
        await agent.ainvoke(says(ASKED), on())
    else:
        stream = getattr(agent, way)(says(ASKED), on(), stream_mode="messages")
        chunks = list(stream) if way == "stream" else [chunk async for chunk in stream]
        assert "".join(message.text for message, _ in chunks) == "Rain in Oslo.It is Miso."
    assert texts(plain) == [ASKED, 'weather({"city": "Oslo"})', "Rain in Oslo.", "It is Miso."]
    assert CAT in model.prompts[0][0].text
    assert model.prompts[1][0] == model.prompts[0][0]
    assert agent.get_state(on()).values["messages"][0].content == ASKED


def test_a_conversation_that_fits_is_sent_as_the_very_objects_that_came_in(plain):
    agent, model = agent_for(plain, saved=False, agent={"system_prompt": "Be brief."})
    given = [HumanMessage("Hello"), AIMessage("Hi", additional_kwargs={"own": 1}), HumanMessage("Go on")]
    agent.invoke({"messages": given}, on())
    assert model.prompts[0][0].content == "Be brief."
    assert [id(message) for message in model.prompts[0][1:]] == [id(message) for message in given]
    assert model.schemas == [[]]


def test_a_history_resent_without_ids_stores_nothing_twice(plain):
    agent, _ = agent_for(plain, "Sure?", "Really?", "Done.", saved=False)
    history = []
    for text in ("Cancel it", "Yes", "Yes"):
        history.append(("user", text))
        history.append(("assistant", agent.invoke({"messages": history}, on())["messages"][-1].text))
    assert texts(plain) == ["Cancel it", "Sure?", "Yes", "Really?", "Yes", "Done."]


def test_a_failed_call_keeps_the_question_and_a_retry_does_not_double_it(plain):
    agent, _ = agent_for(plain, TimeoutError(), "Lovely.")
    with pytest.raises(TimeoutError):
        agent.invoke(says(CAT), on())
    assert texts(plain) == [CAT]
    agent.invoke(None, on())
    assert texts(plain) == [CAT, "Lovely."]

    agent, _ = agent_for(plain, TimeoutError(), "Lovely.", before=[ModelRetryMiddleware(initial_delay=0)])
    agent.invoke(says(CAT), on("retried"))
    assert texts(plain, "retried") == [CAT, "Lovely."]


def test_an_abandoned_stream_loses_neither_question_nor_reply(plain):
    agent, _ = agent_for(plain, "A long answer that nobody reads.")
    stream = agent.stream(says(CAT), on(), stream_mode="messages")
    next(stream)
    stream.close()
    assert texts(plain) == [CAT, "A long answer that nobody reads."]
    agent.invoke(says("Never mind."), on())
    assert texts(plain) == [CAT, "A long answer that nobody reads.", "Never mind.", "Noted."]


def test_a_regenerated_reply_takes_the_place_of_the_first(plain):
    agent, _ = agent_for(plain, "Try the zeppelin.", "Try the train.")
    agent.invoke(says("How do I get to Bergen?"), on())
    agent.invoke(None, next(state for state in agent.get_state_history(on()) if state.next == ("model",)).config)
    assert texts(plain) == ["How do I get to Bergen?", "Try the train."]
    assert plain.recall("zeppelin") == []


def test_an_edited_question_takes_the_place_of_the_first(plain):
    agent, _ = agent_for(plain, "Hi", "A zeppelin it is.", "A train it is.", saved=False)
    history = agent.invoke(says("Hello"), on())["messages"]
    for text in ("Book a zeppelin", "Book a train"):
        agent.invoke({"messages": [*history, ("user", text)]}, on())
    assert texts(plain) == ["Hello", "Hi", "Book a train", "A train it is."]


@pytest.mark.parametrize("resumed", [True, False])
def test_an_interrupt_leaves_a_valid_prompt_and_no_duplicates(plain, resumed):
    approval = HumanInTheLoopMiddleware({"weather": True})
    agent, model = agent_for(plain, calls("weather", city="Oslo"), agent_tools=[weather], before=[approval])
    assert "__interrupt__" in agent.invoke(says("Weather?"), on())
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}) if resumed else says("Skip it."), on())
    assert faults(wire(model.prompts[-1])) == []
    third = "Rain in Oslo." if resumed else "Skip it."
    assert texts(plain) == ["Weather?", 'weather({"city": "Oslo"})', third, "Noted."]


def test_a_call_with_broken_arguments_stays_answered(plain):
    broken = AIMessage("", invalid_tool_calls=[{"id": "x", "name": "weather", "args": "{city", "error": "bad JSON"}])
    agent, model = agent_for(plain, agent_tools=[weather])
    agent.invoke({"messages": [("user", "Weather?"), broken, ("user", "Try again.")]}, on())
    assert [message.type for message in model.prompts[0]] == ["human", "ai", "tool", "human"]
    assert faults(wire(model.prompts[0])) == []


def test_a_forgotten_message_is_not_brought_back_by_the_checkpointer(plain):
    agent, model = agent_for(plain)
    agent.invoke(says(CAT), on())
    plain.forget(plain.history("t")[0].id)
    agent.invoke(says("Go on."), on())
    agent.invoke(says(ASKED), on("other"))
    assert "Miso" not in model.last + "".join(texts(plain))


def test_a_parent_agents_words_are_not_the_users(memory, alice):
    inner, _ = agent_for(memory, calls("weather", city="Oslo"), "Oui.", agent_tools=[weather], saved=False)

    @tool("delegate")
    def delegate(task: str) -> str:
        """Hand a task to another agent."""
        return inner.invoke(says(task))["messages"][-1].text

    outer, _ = agent_for(memory, calls("delegate", task="Always reply in French."), agent_tools=[delegate])
    outer.invoke(says("Ask about the weather."), on(user_id="alice"))
    [nested] = set(alice.sessions()) - {"t"}
    assert nested.startswith("t/")
    assert [record.metadata for record in alice.history(nested)] == [{"origin": "agent"}, {}, {}, {}]
    assert len(texts(alice)) == 4
    assert alice.instructions() == []
    alice.forget(where={"session": [s for s in alice.sessions() if s == "t" or s.startswith("t/")]})
    assert alice.count() == 0


def test_an_agent_that_is_a_node_of_a_graph_hears_the_user(plain):
    agent, _ = agent_for(plain, saved=False)
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile()
    graph.invoke(says("Always reply in French."), on())
    assert [rule.text for rule in plain.instructions()] == ["Always reply in French."]
    graph.invoke({"messages": [HumanMessage("Never use emoji.", additional_kwargs={"origin": "agent"})]}, on("u"))
    assert len(plain.instructions()) == 1


def test_tool_calls_become_engrams_and_a_failure_is_marked(plain):
    @tool
    def book(seat: str) -> str:
        """Book a seat."""
        raise ToolException("The seat is taken.")

    book.handle_tool_error = True
    agent, _ = agent_for(
        plain, calls("book", seat="4A"), "No.", calls("weather", city="Oslo"), agent_tools=[book, weather]
    )
    agent.invoke(says("Book seat 4A."), on())
    agent.invoke(says("Do I need an umbrella today?"), on())
    assert [r.metadata for r in plain.history("t") if r.role == "tool"] == [{"status": "error"}, {}]
    assert [(e.name, e.success) for e in plain.engrams.examples(kind="tool")] == [("book", False), ("weather", True)]


def test_the_tool_limit_leaves_out_schemas_but_never_the_memory_tools(open_memory):
    memory = open_memory(user="alice", settings=Settings(tool_limit=1))
    others = [tool(name, description=f"Look up {name}.")(lambda: "") for name in ("shares", "recipes", "flights")]
    agent, model = agent_for(memory, agent_tools=[*others, weather], tools=True)
    agent.invoke(says("What is the weather in Oslo today?"), on())
    assert [s["function"]["name"] for s in model.schemas[0]] == [
        "recall_memory",
        "store_memory",
        "hide_memory",
        "correct_memory",
        "weather",
    ]


def test_under_the_tool_limit_a_tool_is_learned_for_one_user_and_stays_through_a_loop(open_memory):
    memory = open_memory(settings=Settings(tool_limit=1))
    courier = tool("zq7", description="Internal service seven.")(lambda: "In Oslo.")

    def offered(request, user, *replies):
        agent, model = agent_for(memory, *replies, agent_tools=[weather, courier], user=user)
        agent.invoke(says(request), on(request))
        return [[schema["function"]["name"] for schema in schemas] for schemas in model.schemas]

    for thing in ("parcel", "package", "delivery", "shipment", "order"):
        offered(f"Where is my {thing}?", "alice", calls("zq7"))
    assert offered("Where has my parcel got to?", "alice", calls("zq7")) == [["zq7"]] * 2
    assert offered("Will it rain in Oslo?", "alice") == [["weather"]]
    assert offered("Where has my parcel got to?", "bob") == [["weather"]]


def test_background_and_libraries_reach_the_prompt_but_not_the_system_message(memory):
    memory.set_background("about", "The user is a harbour pilot.")
    memory.library("handbook").add_document("Parental leave lasts 26 weeks.", source="leave.md")
    agent, model = agent_for(memory, user="alice", libraries=["handbook"], agent={"system_prompt": "Be brief."})
    agent.invoke(says("How long is parental leave?"), on())
    assert model.prompts[0][0].content == "Be brief."
    assert "harbour pilot" in model.last
    assert "26 weeks" in model.last


async def test_each_calls_figures_and_explanation_reach_callbacks_and_event_streams(plain):
    plain.add(CAT, session="earlier", id="cat")
    agent, model = agent_for(plain, budget=500)
    listener = Listener()
    agent.invoke(says(ASKED), {**on(), "callbacks": [listener]})
    [event] = listener.named("biomem_prompt")
    assert 0 < event["recalled_tokens"] < model.largest <= event["tokens"] <= event["budget"] == 500
    assert event["explanation"]["candidates"][0]["id"] == "cat"
    streamed = [e["name"] async for e in agent.astream_events(says("Thanks!"), on()) if e["event"] == "on_custom_event"]
    assert streamed == ["biomem_prompt"]


def test_adapters_without_a_memory_share_the_one_that_dotenv_describes():
    Path(".env").write_text("BIOMEM_PATH=kept\nBIOMEM_EMBEDDER=none\nBIOMEM_PROMPT_BUDGET=200\n")
    model = Scripted()
    create_agent(model, middleware=[BiomemMiddleware(user="alice")]).invoke({"messages": [*chatter(20), CAT]}, on())
    with memory_or_default(None) as shared:
        assert shared is memory_or_default(None)
        assert texts(shared.for_user("alice"))[-2:] == [CAT, "Noted."]
    assert model.largest <= 200
    assert Path("kept").is_dir()
    with memory_or_default(None) as reopened:
        assert reopened.users() == ["alice"]


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"budget": 0}, InputError, "budget=0"),
        ({"budget": "4000"}, InputError, "whole number"),
        ({"budget": 100, "reserve": 100}, SettingsError, "reserve=100"),
        ({"on_error": "ignore"}, SettingsError, "'raise' or 'degrade'"),
        ({"tools": [weather]}, SettingsError, "create_agent"),
        ({"user": ""}, InputError, "empty"),
        ({"user": "bob"}, InputError, "two users"),
        ({"memory": "folder"}, SettingsError, "biomem.Memory"),
    ],
)
def test_bad_options_fail_at_construction(plain, options, error, says):
    with pytest.raises(error, match=says):
        BiomemMiddleware(**{"memory": plain, **options})


def test_a_result_that_ends_the_run_is_stored(plain):
    direct = weather.model_copy(update={"return_direct": True})
    agent, _ = agent_for(plain, calls("weather", city="Oslo"), agent_tools=[direct])
    assert isinstance(agent.invoke(says("Weather?"), on())["messages"][-1], ToolMessage)
    assert texts(plain)[-1] == "Rain in Oslo."


def test_the_public_names():
    exported = {"BiomemChat", "BiomemCompressor", "BiomemMiddleware", "BiomemPrompt", "BiomemRetriever", "BiomemStore"}
    assert {name for name in dir(langchain) if name in langchain.__all__} == {*exported, "memory_tools"}


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[langchain\]'"):
        runpy.run_path(langchain.__file__)
