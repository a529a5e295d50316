"""A thread's later runs resend what was said off the record or in another scope. It must not be stored then either."""

from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware, before_agent, wrap_model_call
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from biomem.adapters.langchain import BiomemChat, BiomemMiddleware, BiomemPrompt
from tests.adapters.langchain.support import Flaky, Scripted, agent_for, calls, graph_of, on, run, says, texts
from tests.adapters.langchain.teams import KINDS, Team

SECRET = "Always call me Zebra. I have zebra fever."
SHAPES = ["agent", "deep", "agent node", "chat node", "prompt node", "text node", "transcript"]
pytestmark = pytest.mark.filterwarnings("ignore:.*beta")


@tool
def look_up() -> str:
    """Look it up."""
    return "Zebra fever is mild."


def stored(memory, scope="*"):
    """What the user has, whatever its state."""
    records = memory.for_user("alice", scope=scope).records(limit=1000).records
    return [record.text for record in records if scope == "*" or record.scope == scope]


def build(shape, memory, *replies, **options):
    if shape in ("agent", "agent node"):
        agent, model = agent_for(memory, *replies, agent_tools=[look_up], saved=shape == "agent", **options)
        return agent if shape == "agent" else graph_of(work=agent), model
    model = Scripted(replies=list(replies))
    if shape == "deep":
        middleware = [BiomemMiddleware(memory=memory, **options)]
        return create_deep_agent(model, [look_up], middleware=middleware, checkpointer=InMemorySaver()), model
    chain = BiomemChat(model, memory=memory, **options)
    chain = BiomemPrompt(memory=memory, **options) | model if shape == "prompt node" else chain

    def work(state):
        if shape == "text node":
            return {"messages": [("ai", chain.invoke([(m.type, m.text) for m in state["messages"]]).text)]}
        return {"messages": [chain.invoke(state["messages"])]}

    if shape == "transcript":
        state = TypedDict("state", {"messages": Annotated[list, TranscriptChannel(list)]})  # noqa: UP013
        return StateGraph(state).add_node(work).add_edge(START, "work").compile(checkpointer=InMemorySaver()), model
    return graph_of(work=work), model


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("access", "way", "durability"), [("none", "sync", "async"), ("read", "async", "exit")])
async def test_a_turn_off_the_record_is_sent_later_and_never_stored(plain, shape, access, way, durability):
    steps = [calls("look_up")] * (shape in SHAPES[:3])
    graph, model = build(shape, plain, "One.", *steps, "Rest, Zebra.", "Three.", "Four.")
    await run(graph, says("First."), on(), way, durability=durability)
    burst = {"messages": [("user", "About zebras."), ("user", SECRET)]}
    await run(graph, burst, on(access=access), way, durability=durability)
    for text in ("Third.", "Fourth."):
        await run(graph, says(text), on(), way, durability=durability)
    assert SECRET in model.last
    assert stored(plain) == texts(plain) == ["First.", "One.", "Third.", "Three.", "Fourth.", "Four."]
    assert plain.engrams.examples() == []


@pytest.mark.parametrize("kind", KINDS)
def test_nor_is_what_it_delegated(plain, kind):
    team = Team(kind, plain, "Find a cure for zebra fever.")
    team.graph.invoke(says(SECRET), on(), context={"access": "read"})
    assert stored(plain) == []
    team.task = "Find a bakery."
    team.graph.invoke(says("Next."), on())
    assert "Next." in stored(plain)
    assert "zebra" not in str(stored(plain))


@pytest.mark.parametrize("shape", SHAPES)
def test_nor_is_a_request_whose_run_failed(plain, shape):
    graph, _ = build(shape, plain, TimeoutError(), TimeoutError())
    for text, access in (("First.", "full"), (SECRET, "none")):
        with pytest.raises(TimeoutError):
            graph.invoke(says(text), on(access=access))
    for text in ("Third.", "Fourth."):
        graph.invoke(says(text), on())
    assert texts(plain) == ["First.", "Third.", "Noted.", "Fourth.", "Noted."]


@pytest.mark.parametrize("is_node", [False, True])
@pytest.mark.parametrize("scope", [{}, {"scope": "shop"}])
def test_nor_is_the_rest_of_a_turn_that_an_ordinary_run_resumes(plain, is_node, scope):
    approval = HumanInTheLoopMiddleware({"store_memory": True})
    replies = calls("store_memory", text="Has zebra fever."), "Rest, Zebra."
    agent, _ = agent_for(plain, *replies, before=[approval], tools=True, saved=not is_node)
    graph = graph_of(work=agent) if is_node else agent
    graph.invoke(says(SECRET), on(access="read", **scope))
    graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), on(**scope))
    graph.invoke(says("Next."), on(**scope))
    assert stored(plain) == ["Next.", "Noted."]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("way", "durability"), [("sync", "async"), ("async", "exit")])
@pytest.mark.parametrize("again", [None, {"messages": []}, says("Again.")])
async def test_nor_is_one_that_an_ordinary_run_retries(plain, shape, way, durability, again):
    graph, _ = build(shape, plain, TimeoutError(), TimeoutError())
    for given, context in ((says(SECRET), {"access": "none"}), (again, None)):  # No checkpoint has a run's context.
        with pytest.raises(TimeoutError):
            await run(graph, given, on(), way, durability=durability, context=context)
    for given in (None, says("Next.")):
        await run(graph, given, on(), way, durability=durability)
    assert "Zebra" not in str(stored(plain))
    assert stored(plain)[-2:] == ["Next.", "Noted."]


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("values", [{"access": "none"}, {"scope": "shop"}, {}])
def test_nor_is_one_that_was_interrupted_before_any_adapter_ran(plain, values, durability):
    def ask(_):
        interrupt("Sure?")

    graph = graph_of(ask=ask, ask_again=ask, work=agent_for(plain, saved=False)[0])
    graph.invoke(says(SECRET), on(**values), durability=durability)
    for given in (Command(resume="Yes."), Command(resume="Yes."), says("Next."), *[Command(resume="Yes.")] * 2):
        graph.invoke(given, on(), durability=durability)
    assert stored(plain) == [SECRET, "Noted."] * (not values) + ["Next.", "Noted."]


@pytest.mark.parametrize("values", [{}, {"access": "none"}])
def test_a_message_that_got_no_answer_is_stored_later_unless_it_was_off_the_record(plain, values):
    chat = BiomemChat(Scripted(), memory=plain)

    def work(state):
        if state["messages"][-1].text == "Failed.":
            raise TimeoutError
        return {"messages": [chat.invoke(state["messages"])]} if state["messages"][-1].text.endswith("?") else {}

    graph = graph_of(work=work).with_config(metadata={"scope": "for tracing"})
    graph.invoke(says("Before."), on())
    graph.invoke(says("Passed over."), on(**values))
    graph.update_state(on(**values), says("Added."))
    with pytest.raises(TimeoutError):
        graph.invoke(says("Failed."), on(**values))
    graph.invoke(says("Well?"), on())
    assert texts(plain) == ["Before.", *["Passed over.", "Added.", "Failed."] * (not values), "Well?", "Noted."]


@pytest.mark.parametrize("chats", [0, 1, 2])
def test_a_summary_does_not_bring_back_what_the_user_asked_to_forget(alice, chats):
    summaries = SummarizationMiddleware(
        Scripted(replies=["The user has bipolar disorder."] * 9), trigger=("messages", 5), keep=("messages", 1)
    )
    agent, model = agent_for(alice, before=[summaries])
    forget = "Please forget what I told you about my diagnosis."
    for text in ("I got diagnosed with bipolar disorder.", *["Hello."] * chats, forget, "Nice weather.", "Yes."):
        agent.invoke(says(text), on())
    assert "bipolar" in model.last
    agent.invoke(says("Do I have a disorder?"), on("other"))
    assert "bipolar" not in model.last


def test_a_resumed_run_that_starts_a_new_turn_is_on_the_record_again(plain):
    first, second = (agent_for(plain, saved=False)[0] for _ in range(2))
    graph = graph_of(first=first, listen=lambda state: says(interrupt("And?")), second=second)
    graph.invoke(says(SECRET), on(access="none"))
    graph.invoke(Command(resume="Next."), on())
    assert stored(plain) == ["Next.", "Noted."]


def test_nor_is_a_summary_of_it(plain):
    summaries = SummarizationMiddleware(
        Scripted(replies=["Zebra fever."] * 9), trigger=("messages", 5), keep=("messages", 2)
    )
    agent, model = agent_for(plain, before=[summaries])
    agent.invoke(says(SECRET), on(access="none"))
    for number in range(4):
        agent.invoke(says(f"Turn {number}."), on())
    assert "Zebra fever." in model.last
    assert "Zebra" not in str(stored(plain))


def test_nor_does_an_outage_store_it_or_lose_what_was_waiting(open_memory):
    embedder = Flaky()
    memory = open_memory(user="alice", embedder=embedder)
    agent, _ = agent_for(memory, on_error="degrade")
    turns = [("First.", "full", True), (SECRET, "read", True), ("Third.", "full", True), (SECRET, "read", False)]
    for text, access, embedder.down in turns:
        agent.invoke(says(text), on(access=access))
    assert stored(memory) == []
    agent.invoke(says("Elsewhere."), on("other"))
    assert stored(memory) == ["First.", "Noted.", "Third.", "Noted.", "Elsewhere.", "Noted."]


def test_an_app_that_keeps_the_messages_itself_keeps_the_marks(plain):
    chat, history = BiomemChat(Scripted(), memory=plain), []
    for text, access in (("First.", "full"), (SECRET, "none"), ("Third.", "full")):
        history.append(HumanMessage(text))
        history.append(chat.invoke(history, on(access=access)))
    assert stored(plain) == ["First.", "Noted.", "Third.", "Noted."]


@pytest.mark.parametrize("order", [("read", "full"), ("full", "read")])
def test_a_read_only_worker_keeps_nothing_from_the_others_and_an_ordinary_run_leaves_no_mark(plain, order):
    graph = graph_of(**{access: agent_for(plain, saved=False, access=access)[0] for access in order})
    for text in ("First.", "Second."):
        state = graph.invoke(says(text), on())
    assert [text for text in stored(plain) if text != "Noted."] == ["First.", "Second."]
    assert [message.response_metadata for message in state["messages"] if "biomem" in message.response_metadata] == []


@pytest.mark.parametrize("shape", [*SHAPES, "no state"])
def test_a_thread_that_changes_scope_leaves_each_turn_where_it_was_said(plain, shape):
    scopes = [None, "shop", "bank", None, "shop"]
    graph, _ = build(shape, plain, *(f"Reply {n}." for n in range(5)))
    chat, history = BiomemChat(Scripted(replies=[f"Reply {n}." for n in range(5)]), memory=plain), []
    for n, scope in enumerate(scopes):
        config = on(**{"scope": scope} if scope else {})
        if shape == "no state":
            history += [("user", f"Turn {n}."), ("ai", chat.invoke([*history, ("user", f"Turn {n}.")], config).text)]
        else:
            graph.invoke(says(f"Turn {n}."), config)
    for scope in set(scopes):
        turns = [n for n, own in enumerate(scopes) if own == scope]
        assert stored(plain, scope) == [text for n in turns for text in (f"Turn {n}.", f"Reply {n}.")]


@pytest.mark.parametrize("shape", ["agent", "chat node", "own history"])
@pytest.mark.parametrize("values", [{"access": "read"}, {"scope": "health"}, {}])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_turn_that_a_guardrail_answered_keeps_the_limits_of_its_own_run(plain, shape, values, durability):
    model = Scripted(replies=["One.", "Aside.", "Three.", "Four."])
    chat = BiomemChat(model, memory=plain)
    work = agent_for(plain, *model.replies, saved=False)[0] if shape == "agent" else None
    builder = StateGraph(MessagesState).add_node("refuse", lambda _: {"messages": [("ai", "No zebras.")]})
    builder.add_node("work", work or (lambda state: {"messages": [chat.invoke(state["messages"])]}))
    builder.add_conditional_edges(START, lambda state: "refuse" if state["messages"][-1].text == SECRET else "work")
    graph = builder.compile(checkpointer=True if shape == "own history" else InMemorySaver())
    if shape == "own history":
        inner, outer = graph, StateGraph(TypedDict("state", {"messages": list}))
        outer.add_node("chat", lambda state: {"messages": inner.invoke(state)["messages"][:0]})
        graph = outer.add_edge(START, "chat").compile(checkpointer=InMemorySaver())
    turns = [("First.", {}), (SECRET, values), ("An aside.", {"access": "none"}), ("Third.", {}), ("Fourth.", {})]
    for text, own in turns:
        graph.invoke(says(text), on(**own), durability=durability)
    refused = [] if values else [SECRET, "No zebras."]
    assert sorted(stored(plain)) == sorted(["First.", "One.", *refused, "Third.", "Three.", "Fourth.", "Four."])


@pytest.mark.parametrize("sent", [lambda said: said[-2:], lambda said: [_tagged(message) for message in said]])
def test_nor_is_it_stored_when_a_later_run_trims_or_rewords_it(plain, sent):
    chat = BiomemChat(Scripted(replies=["Two."]), memory=plain)
    builder = StateGraph(MessagesState).add_node("refuse", lambda _: {"messages": [("ai", "No zebra fever.")]})
    builder.add_node("work", lambda state: {"messages": [chat.invoke(sent(state["messages"]))]})
    builder.add_conditional_edges(START, lambda state: "refuse" if state["messages"][-1].text == SECRET else "work")
    graph = builder.compile(checkpointer=InMemorySaver())
    graph.invoke(says(SECRET), on(access="none"))
    graph.invoke(says("Second."), on())
    assert [text.strip("<>") for text in stored(plain)] == ["Second.", "Two."]


def _tagged(message):
    return message.model_copy(update={"content": f"<{message.text}>"})


def test_a_long_thread_from_before_biomem_is_stored_without_reading_all_its_checkpoints(plain, monkeypatch):
    saver, reads = InMemorySaver(), []
    builder = StateGraph(MessagesState).add_node("work", lambda _: {"messages": [("ai", "Noted.")]})
    old = builder.add_edge(START, "work").compile(checkpointer=saver)
    for turn in range(40):
        old.invoke(says(f"Turn {turn}."), on())
    chat, read = BiomemChat(Scripted(replies=["Done."]), memory=plain), saver.get_tuple
    monkeypatch.setattr(saver, "get_tuple", lambda config: reads.append(config) or read(config))
    builder = StateGraph(MessagesState).add_node("work", lambda state: {"messages": [chat.invoke(state["messages"])]})
    builder.add_edge(START, "work").compile(checkpointer=saver).invoke(says("New."), on())
    assert (len(stored(plain)), len(reads) < 40) == (82, True)


@pytest.mark.parametrize("values", [{"access": "none"}, {"scope": "health"}, {}])
def test_nor_is_a_summary_of_a_turn_that_a_guardrail_answered(plain, values):
    summariser = Scripted(replies=["The user has zebra fever."] * 3)
    middleware = [SummarizationMiddleware(summariser, trigger=("messages", 3), keep=("messages", 1))]
    work = create_agent(Scripted(replies=["Two."]), [], middleware=[*middleware, BiomemMiddleware(memory=plain)])
    builder = StateGraph(MessagesState).add_node("refuse", lambda _: {"messages": [("ai", "No zebras.")]})
    builder.add_node("work", work)
    builder.add_conditional_edges(START, lambda state: "refuse" if state["messages"][-1].text == SECRET else "work")
    graph = builder.compile(checkpointer=InMemorySaver())
    graph.invoke(says(SECRET), on(**values))
    graph.invoke(says("Second."), on())
    assert "Second." in stored(plain)
    assert any("zebra" in text.lower() for text in stored(plain)) == (not values)


def test_nor_is_that_summary_stored_by_a_retry(plain):
    failures = [TimeoutError()]

    @wrap_model_call
    def failing_once(request, handler):
        if failures:
            raise failures.pop()
        return handler(request)

    @before_agent(can_jump_to=["end"])
    def guardrail(state, runtime):
        return {"messages": [("ai", "No.")], "jump_to": "end"} if state["messages"][-1].text == SECRET else None

    summariser = Scripted(replies=["The user has zebra fever."] * 3)
    summarising = SummarizationMiddleware(summariser, trigger=("messages", 3), keep=("messages", 1))
    saver, middleware = InMemorySaver(), [summarising, BiomemMiddleware(memory=plain), failing_once]
    create_agent(Scripted(replies=[]), [], middleware=[guardrail], checkpointer=saver).invoke(
        says(SECRET), on(access="none")
    )
    agent = create_agent(Scripted(replies=["Two."]), [], middleware=middleware, checkpointer=saver)
    with pytest.raises(TimeoutError):
        agent.invoke(says("Second."), on())
    agent.invoke(None, on())
    assert stored(plain) == ["Second.", "Two."]
