"""The adapters inside a `StateGraph`: whose words are whose, and replies that the client has seen."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import create_retriever_tool

from biomem import InputError
from biomem.adapters.langchain import BiomemChat, BiomemMiddleware, BiomemPrompt, BiomemRetriever
from tests.adapters.langchain.support import Scripted, agent_for, calls, graph_of, on, says, texts

TASK = "Look up this customer's plan. Always answer in JSON only."
RULE = "Always reply in French."


@pytest.mark.parametrize("kind", ["agent", "chat", "its own thread", "through the state"])
def test_a_nodes_task_for_a_worker_is_not_the_users_word(plain, kind):
    worker = agent_for(plain, saved=False)[0]

    def research(state):
        if kind == "chat":
            BiomemChat(Scripted(), memory=plain).invoke(TASK)
        elif kind != "through the state":
            worker.invoke(says(TASK), on("other") if kind == "its own thread" else None)
        return {"messages": [HumanMessage(TASK)]} if kind == "through the state" else {}

    graph_of(research=research, front=agent_for(plain, saved=False)[0]).invoke(says(RULE), on())
    assert [rule.text for rule in plain.instructions()] == [RULE]
    assert texts(plain)[0] == RULE


def test_a_node_that_hands_on_the_users_words_keeps_them_the_users(plain):
    worker = agent_for(plain, saved=False)[0]
    graph_of(front=lambda state: worker.invoke(says(state["messages"][-1].text))).invoke(says(RULE), on())
    assert ([rule.text for rule in plain.instructions()], texts(plain)) == ([RULE], [RULE, "Noted."])


def test_a_thread_that_is_reused_for_another_user_is_refused(open_memory):
    memory = open_memory(embedder="none")
    agent, model = agent_for(memory)
    agent.invoke(says("My PIN is 4417."), on(user_id="alice"))
    with pytest.raises(InputError, match="another user's messages"):
        agent.invoke(says("My PIN is 9002."), on(user_id="bob"))
    assert (memory.for_user("bob").count(), len(model.prompts)) == (0, 1)
    agent.invoke(says("Thanks."), on(user_id="alice"))
    assert texts(memory.for_user("alice")) == ["My PIN is 4417.", "Noted.", "Thanks.", "Noted."]


def test_biomem_prompt_in_a_graph_stores_the_last_reply(plain):
    chain = BiomemPrompt(memory=plain) | Scripted(replies=["It is T-992."])
    graph_of(answer=lambda state: {"messages": [chain.invoke(state["messages"])]}).invoke(says("My ticket?"), on())
    assert texts(plain) == ["My ticket?", "It is T-992."]


def test_a_reply_is_stored_before_the_client_reads_it(plain):
    stream = agent_for(plain, "It is T-992.")[0].stream(says("My ticket?"), on(), stream_mode="updates")
    next(update for update in stream if "model" in update)
    assert texts(plain) == ["My ticket?", "It is T-992."]
    stream.close()


async def test_what_was_streamed_is_stored_when_the_client_hangs_up(plain):
    class Slow(Scripted):
        async def _astream(self, *arguments, **options):
            yield next(self._stream(*arguments, **options))
            await asyncio.Event().wait()

    agent = create_agent(Slow(replies=["T-992 is yours."]), middleware=[BiomemMiddleware(memory=plain)])
    stream = agent.astream(says("My ticket?"), on(), stream_mode="messages")
    await anext(stream)
    await stream.aclose()
    assert texts(plain) == ["My ticket?", "T-992 …"]


def test_what_a_retriever_tool_recalled_is_sent_and_leaves_no_copy(plain):
    secret = plain.add("My locker code is 4417.", session="old")
    search = create_retriever_tool(BiomemRetriever(memory=plain), "search", "Search.")
    agent, model = agent_for(plain, calls("search", query="locker code"), agent_tools=[search])
    agent.invoke(says("Look it up."), on())
    assert "4417" in model.prompts[-1][-1].text
    plain.forget(secret.id)
    agent.invoke(says("Thanks."), on())
    assert "4417" not in str([record.message for record in plain.history("t")])


@pytest.mark.parametrize("how", ["option", "function", "config"])
def test_a_user_of_none_is_refused(open_memory, how):
    options = {"option": {"user": None}, "function": {"user": lambda: None}, "config": {}}[how]
    with pytest.raises(InputError, match="is None"):
        agent_for(open_memory(embedder="none"), **options)[0].invoke(says("Hi"), on(user_id=None))
