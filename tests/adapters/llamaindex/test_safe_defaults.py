"""What would be lost, leaked or over budget if the adapters took LlamaIndex at its word."""

from datetime import timedelta

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine, ContextChatEngine, SimpleChatEngine
from llama_index.core.memory import Memory as StockMemory
from llama_index.core.tools import RetrieverTool

from biomem import InputError
from biomem.adapters.llamaindex import BiomemMemory, BiomemMemoryBlock, BiomemRetriever, _run
from tests.adapters.langchain.support import Flaky
from tests.adapters.llamaindex.scripted import ASK_LOCKER, LOCKER, Fixed, Model, call, calls, chatter, reply, user
from tests.adapters.llamaindex.test_chat_engines import ask
from tests.conftest import NOW


@pytest.mark.parametrize("engine", [ContextChatEngine, CondensePlusContextChatEngine])
@pytest.mark.parametrize("way", ["chat", "achat", "stream_chat", "astream_chat"])
async def test_with_no_matching_document_the_model_is_asked(quick, engine, way):
    quick.for_user("alice").add(LOCKER, session="gym")
    model = Model()
    chat = engine.from_defaults(Fixed(), llm=model.llm, memory=BiomemMemory(memory=quick, user="alice"))
    assert await ask(chat, way, ASK_LOCKER) == "Noted."
    assert "4417" in model.last.text


@pytest.mark.parametrize("ours", ["retriever", "block"])
def test_the_model_is_asked_with_the_stock_memory_too(quick, ours):
    blocks = [BiomemMemoryBlock(memory=quick, user="alice")] if ours == "block" else []
    retriever = Fixed() if blocks else BiomemRetriever(memory=quick, user="alice")
    memory = StockMemory.from_defaults(memory_blocks=blocks)
    answer = ContextChatEngine.from_defaults(retriever, llm=Model("Hi!").llm, memory=memory).chat("Hi")
    assert (answer.response, answer.source_nodes) == ("Hi!", [])


async def test_what_a_tool_asks_of_another_agent_is_not_the_users_word(quick):
    inner = BiomemMemory(memory=quick, user="alice", session="inner")

    async def delegate() -> str:
        """Ask a colleague."""
        return str(await FunctionAgent(llm=Model().llm).run("Always answer in JSON only.", memory=inner))

    agent = FunctionAgent(llm=Model(calls(call("delegate"))).llm, tools=[delegate])
    for text in ("Always reply in French.", "Never use emojis."):
        await agent.run(text, memory=BiomemMemory(memory=quick, user="alice"))
    alice = quick.for_user("alice")
    assert len(alice.history("inner")) == 2
    assert {rule.text for rule in alice.instructions()} == {"Always reply in French.", "Never use emojis."}


async def test_what_a_retriever_tool_recalled_is_sent_and_leaves_no_copy(quick):
    alice, model = quick.for_user("alice"), Model(calls(call("search", input="locker code")))
    secret = alice.add(LOCKER, session="gym")
    tool = RetrieverTool.from_defaults(BiomemRetriever(memory=alice), name="search", description="Search.")
    await FunctionAgent(llm=model.llm, tools=[tool]).run("Look it up.", memory=BiomemMemory(memory=alice))
    assert "4417" in model.last.messages[-1].content
    alice.forget(secret.id)
    assert "4417" not in str([record.message for record in alice.history()])


@pytest.mark.parametrize("given", [None, lambda: None])
def test_a_user_of_none_is_refused(quick, given):
    with pytest.raises(InputError, match="is None"):
        BiomemMemory(memory=quick, user=given, session="chat").put(user("Hi"))


@pytest.mark.parametrize("kind", ["agent", "engine"])
async def test_the_budget_tightens_to_the_count_that_replies_report(quick, kind):
    read = []

    def answer(request):
        read.append(int(1.45 * request.tokens))
        message = reply("Yes.")
        message.additional_kwargs["usage"] = {"input_tokens": 10, "cache_read_input_tokens": read[-1] - 10}
        return message

    llm, memory = Model(then=answer).llm, BiomemMemory(memory=quick, user="alice", budget=1000)
    memory.put_messages(chatter(100))
    for number in range(16):
        text = f"Can you add {number} and 1000, please?"
        if kind == "agent":
            await FunctionAgent(llm=llm, streaming=False).run(text, memory=memory)
        else:
            SimpleChatEngine.from_defaults(llm=llm, memory=memory).chat(text)
    assert 750 < max(read[1:]) <= 1000


def test_what_was_missed_before_a_forget_is_not_stored_after_it(open_memory, embedder):
    now = [NOW]
    alice = open_memory(embedder=embedder, user="alice", clock=lambda: now[0])
    chat = BiomemMemory(memory=alice, on_error="degrade")
    chat.put(user("Hello"))
    embedder.down = True
    chat.put(user(LOCKER))
    embedder.down, now[0] = False, NOW + timedelta(hours=1)
    alice.forget_all()
    now[0] += timedelta(hours=1)
    chat.put(user("Hello again"))
    assert [record.text for record in alice.history()] == ["Hello again"]


async def test_an_agent_stops_with_the_cause_if_llamaindex_has_moved_what_the_budget_needs(quick, monkeypatch):
    monkeypatch.setattr(_run, "_STEP_STATE", "workflows.runtime.moved")
    model = Model()
    with pytest.raises(Exception, match="can't find the running step"):
        await FunctionAgent(llm=model.llm).run("Hello", memory=BiomemMemory(memory=quick, user="alice"))
    assert not model.requests


def test_a_history_that_was_set_during_an_outage_stays_forgotten(open_memory):
    service = Flaky()
    memory = open_memory(user="alice", embedder=service)
    memory.add("Hello.")
    service.down = True
    BiomemMemory(memory=memory, session="t", on_error="degrade").set([user(LOCKER), reply("Noted.")])
    memory.forget_all()
    service.down = False
    assert BiomemMemory(memory=memory, session="t").get_all() == []
    assert memory.count() == 0
