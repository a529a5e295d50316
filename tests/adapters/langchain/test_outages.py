"""`on_error`: the store or the embedder is down, or one message can't be stored."""

from datetime import timedelta

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from biomem import InputError, StoreError
from biomem.adapters.langchain import BiomemChat, BiomemRetriever
from biomem.adapters.shared import _outages
from tests.adapters.langchain.support import Flaky, Listener, Scripted, agent_for, calls, chatter, on, says, texts
from tests.conftest import NOW

CAT = "My cat is called Miso."


@pytest.fixture
def service():
    return Flaky()


@pytest.fixture
def clock():
    return [NOW]


@pytest.fixture
def fragile(open_memory, service, clock):
    return open_memory(user="alice", embedder=service, clock=lambda: clock[0])


def test_by_default_an_outage_is_raised(fragile, service):
    agent, model = agent_for(fragile)
    service.down = True
    with pytest.raises(ConnectionError):
        agent.invoke(says(CAT), on())
    assert model.prompts == []


def test_a_closed_store_gives_the_budgeted_window_and_reports_the_fault(plain, caplog):
    agent, model = agent_for(plain, budget=300, on_error="degrade")
    plain.close()
    listener = Listener()
    agent.invoke({"messages": [*chatter(40), ("user", CAT)]}, {**on(), "callbacks": [listener]})
    assert model.prompts[0][-1].text == CAT
    assert len(model.prompts[0]) > 2
    assert model.largest <= 300
    assert listener.named("biomem_prompt")[0]["degraded"]
    assert {fault["error"] for fault in listener.named("biomem_fault")} == {StoreError.__name__}
    assert "Going on without memory" in caplog.text


@pytest.mark.parametrize("config", [on(), {}], ids=["thread", "stateless"])
def test_missed_messages_are_stored_later_with_their_own_time_though_their_thread_never_returns(
    fragile, service, clock, config
):
    agent, _ = agent_for(fragile, "Hi", "Lovely.", "Three.", on_error="degrade", saved=False)
    history = agent.invoke(says("Hello"), config)["messages"]
    service.down = True
    for text in (CAT, "She is three."):
        history = agent.invoke({"messages": [*history, ("user", text)]}, config)["messages"]
    service.down, clock[0] = False, NOW + timedelta(days=2)
    agent.invoke(says("Something else."), on("other"))
    records = fragile.history(fragile.sessions()[0])
    assert [record.text for record in records] == ["Hello", "Hi", CAT, "Lovely.", "She is three.", "Three."]
    assert {record.at for record in records} == {NOW}
    assert fragile.count() == 8


@pytest.mark.parametrize("forget", [lambda m: m.forget_all(), lambda m: m.forget(where={"session": "t"})])
def test_what_was_missed_before_a_forget_is_not_stored_after_it(fragile, service, clock, forget):
    agent, _ = agent_for(fragile, on_error="degrade", saved=False)
    agent.invoke(says("Hello"), on("t"))
    service.down = True
    agent.invoke(says(CAT), on("t"))
    service.down, clock[0] = False, NOW + timedelta(hours=1)
    forget(fragile)
    clock[0] += timedelta(hours=1)
    agent.invoke(says("Something else."), on("other"))
    assert fragile.sessions() == ["other"]


def test_a_chain_that_keeps_no_history_loses_no_turn_to_an_outage(fragile, service):
    model = Scripted()
    chat = BiomemChat(model, memory=fragile, on_error="degrade")
    for text, service.down in [("One", False), ("Two", True), ("Three", True), ("Four", False)]:
        chat.invoke(text, on())
    assert [m.text for m in model.prompts[2] if m.type == "human"] == ["One", "Two", "Three"]
    assert texts(fragile)[::2] == ["One", "Two", "Three", "Four"]


def test_too_many_missed_conversations_are_reported(fragile, service, monkeypatch):
    monkeypatch.setattr(_outages, "MAX_MISSED", 2)
    chat, listener = BiomemChat(Scripted(), memory=fragile, on_error="degrade"), Listener()
    service.down = True
    for thread in "abc":
        chat.invoke("Hello", {**on(thread), "callbacks": [listener]})
    service.down = False
    chat.invoke("Hello", on("d"))
    assert sum("await the store" in fault["message"] for fault in listener.named("biomem_fault")) == 1
    assert fragile.sessions() == ["b", "c", "d"]


@pytest.mark.parametrize("on_error", ["raise", "degrade"])
def test_one_unstorable_message_never_blocks_a_thread(plain, on_error):
    blocks = [{"type": "text", "text": "Look."}, {"type": "image", "data": b"raw bytes"}]
    agent, model = agent_for(plain, "Seen.", on_error=on_error)
    listener = Listener()
    agent.invoke(says(blocks), {**on(), "callbacks": [listener]})
    agent.invoke(says(CAT), on())
    assert model.prompts[1][0].content == blocks
    assert texts(plain) == ["Seen.", CAT, "Noted."]
    assert "base64" in listener.named("biomem_fault")[0]["message"]


def test_in_an_outage_the_tool_says_so_and_the_retriever_finds_nothing(fragile, service):
    fragile.add(CAT)
    agent, model = agent_for(fragile, calls("recall_memory", query="cat"), tools=True, on_error="degrade")
    service.down = True
    agent.invoke(says("What is my cat called?"), on())
    assert (model.prompts[1][-1].status, "can't be reached" in model.last) == ("error", True)
    assert BiomemRetriever(memory=fragile, on_error="degrade").invoke("my cat") == []
    with pytest.raises(ConnectionError):
        BiomemRetriever(memory=fragile).invoke("my cat")


def test_in_an_outage_your_own_documents_come_in_their_order_as_many_as_fit(fragile, service):
    own = RunnableLambda(
        lambda _: [Document(text, id=text[:3]) for text in ("One.", "Too long. " * 50, "Two.", "Six.")]
    )
    service.down = True
    found = BiomemRetriever(memory=fragile, retriever=own, k=2, budget=20, on_error="degrade").invoke("Which?")
    assert [(document.id, document.metadata["biomem_level"]) for document in found] == [
        ("One", "FULL"),
        ("Two", "FULL"),
    ]


def test_a_thread_whose_messages_still_wait_is_refused_to_another_user(open_memory, service):
    memory = open_memory(embedder=service)
    agent, _ = agent_for(memory, on_error="degrade")
    service.down = True
    agent.invoke(says(CAT), on(user_id="ann"))
    for service.down in (True, False):
        with pytest.raises(InputError, match="another user's"):
            agent.invoke(says("Hello there"), on(user_id="bob"))
    assert memory.for_user("bob").count() == 0
    assert CAT in [record.text for record in memory.for_user("ann").history("t")]


def test_a_text_that_the_embedder_always_refuses_holds_up_nothing_else(open_memory, service, caplog):
    def picky(batch):
        if any("BLOB" in text for text in batch):
            raise ValueError("400: refused")
        return [[1.0, len(text), text.count("e")] for text in batch]

    memory = open_memory(user="alice", embedder=picky)
    agent, _ = agent_for(memory, on_error="degrade")
    for number, text in enumerate(["A BLOB.", "One.", "Two.", CAT]):
        agent.invoke(says(text), on(f"t{number}"))
    assert [memory.history(f"t{number}")[0].text for number in (1, 2, 3)] == ["One.", "Two.", CAT]
    assert "not stored whole: 400" in caplog.text


@pytest.mark.parametrize("everything", [True, False])
def test_what_is_forgotten_during_an_outage_is_not_sent(fragile, service, clock, everything):
    model = Scripted()
    chat = BiomemChat(model, memory=fragile, on_error="degrade")
    chat.invoke(CAT, on())
    service.down = True
    chat.invoke("I like figs.", on())
    fragile.forget_all() if everything else fragile.forget(fragile.history("t")[0].id)
    clock[0] += timedelta(minutes=1)
    chat.invoke("And plums.", on())
    assert "Miso" not in str(model.prompts[-1])


def test_missed_messages_outlast_their_memory_and_reach_a_retriever(open_memory, service):
    with open_memory(user="alice", embedder=service) as memory:
        memory.add("Hello.")
        service.down = True
        agent_for(memory, on_error="degrade")[0].invoke(says(CAT), on())
    service.down = False
    found = BiomemRetriever(memory=open_memory(user="alice", embedder=service)).invoke("cat called Miso")
    assert CAT in found[0].page_content
