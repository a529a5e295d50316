"""What the user and the application keep out of memory: off the record, hiding, unstored tools and expiry."""

from datetime import timedelta

import pytest
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.chat_engine import ContextChatEngine, SimpleChatEngine
from llama_index.core.memory import Memory as StockMemory
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context

from biomem import InputError, Settings
from biomem.adapters.llamaindex import BiomemMemory, BiomemMemoryBlock, BiomemToolRetriever, _off_record, memory_tools
from tests.adapters.llamaindex.scripted import ASK_LOCKER, LOCKER, Fixed, Model, call, calls, chatter, said, user
from tests.conftest import NOW

SECRET = "I am interviewing at Zephyrcorp."
CARD = "card quokka-7731"


def chat(store, kind="memory", **options):
    if kind == "block":
        block = BiomemMemoryBlock(memory=store, user="alice", **options)
        return StockMemory.from_defaults(session_id="default", memory_blocks=[block])
    return BiomemMemory(memory=store, user="alice", **options)


def texts(store):
    return [record.text for record in store.for_user("alice").records().records]


def on_disk(folder, word):
    return [path.name for path in folder.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def look_up() -> str:
    """Look something up."""
    return "Zephyrcorp is hiring. " * 2000


@pytest.mark.parametrize("access", ["read", "none"])
async def test_a_thread_off_the_record_works_fits_and_leaves_nothing(quick, tmp_path, access):
    quick.for_user("alice").add(LOCKER, session="old")
    model = Model("Hi.", calls(call("look_up")), calls(call("store_memory", "c2", text=SECRET)), "Good luck.")
    agent = FunctionAgent(llm=model.llm, tools=memory_tools(), tool_retriever=BiomemToolRetriever([look_up]))
    context = Context(agent)
    for mode, text in (("full", "Hello"), (access, SECRET), (access, ASK_LOCKER), ("full", "Bye")):
        await context.store.set("access", mode)
        await agent.run(text, ctx=context, memory=chat(quick, budget=2000))

    *_, looped, later, ordinary = model.requests
    assert all(text in looped.text for text in (SECRET, "is hiring", "nothing can be written"))
    assert all(text in later.text for text in (SECRET, "Good luck."))
    assert ("Hello" in later.text, "4417" in later.text) == (access == "read",) * 2
    assert max(request.tokens for request in model.requests) <= 2000
    assert said(ordinary.messages) == ["Hello", "Hi.", "Bye"]
    assert texts(quick) == [LOCKER, "Hello", "Hi.", "Bye", "Noted."]
    assert not on_disk(tmp_path, "Zephyrcorp")
    assert not on_disk(tmp_path, "look_up")


@pytest.mark.parametrize("kind", ["memory", "block"])
@pytest.mark.parametrize("engine", ["simple", "context"])
def test_a_chat_engine_goes_off_the_record_and_back(quick, kind, engine):
    model, now = Model("Hi.", "Zephyrcorp!", "Zephyrcorp?", "Fine."), {}
    options = {"llm": model.llm, "memory": chat(quick, kind, access=lambda: now["access"])}
    now["access"] = "full"
    made = (
        SimpleChatEngine.from_defaults(**options)
        if engine == "simple"
        else ContextChatEngine.from_defaults(Fixed(), **options)
    )
    for now["access"], text in (
        ("full", "Hello"),
        ("read", SECRET),
        ("read", "Well?"),
        ("full", "Well?"),
        ("full", "Bye"),
    ):
        made.chat(text)

    assert said(model.requests[2].messages)[-5:] == ["Hello", "Hi.", SECRET, "Zephyrcorp!", "Well?"]
    assert texts(quick)[:5] == ["Hello", "Hi.", "Well?", "Fine.", "Bye"]


async def test_a_stock_memory_that_overflows_stores_no_turn_that_was_off_the_record(quick, tmp_path):
    now, agent = {"access": "none"}, FunctionAgent(llm=Model("Zephyrcorp!").llm)
    block = BiomemMemoryBlock(memory=quick, user="alice", access=lambda: now["access"])
    stock = StockMemory.from_defaults(memory_blocks=[block], token_limit=200, token_flush_size=50)
    await agent.run(SECRET, memory=stock)
    now["access"] = "full"
    await stock.aput_messages(chatter(20))

    assert "The sum is 7." in texts(quick)
    assert not on_disk(tmp_path, "Zephyrcorp")


def test_a_history_that_comes_back_is_stored_without_its_turns_off_the_record(quick):
    chat(quick).put_messages(chatter(1))
    private = chat(quick, access="read")
    SimpleChatEngine.from_defaults(llm=Model().llm, memory=private).chat(SECRET)
    kept = private.get_all()
    private.reset()

    assert (len(kept), private.get_all(), len(chat(quick).get_all())) == (4, [], 2)
    chat(quick).set([*kept, user("Bye")])
    assert texts(quick) == [*said(chatter(1)), "Bye"]


async def test_an_outage_keeps_the_ordinary_turns_and_no_others(open_memory, embedder):
    store, model = open_memory(embedder=embedder), Model()
    agent = FunctionAgent(llm=model.llm)
    for embedder.down, access, text in (
        (True, "full", "One"),
        (True, "read", SECRET),
        (False, "read", "Hm"),
        (False, "full", "Two"),
    ):
        await agent.run(text, memory=chat(store, access=access, on_error="degrade"))

    assert said(model.requests[1].messages) == ["One", "Noted.", SECRET]
    assert said(model.requests[2].messages) == ["One", "Noted.", SECRET, "Noted.", "Hm"]
    assert texts(store) == ["One", "Noted.", "Two", "Noted."]


@pytest.mark.parametrize(("start", "then"), [("full", "read"), ("full", "none"), ("none", "full")])
async def test_a_run_can_go_off_the_record_half_way_but_not_back(quick, start, then):
    async def switch(ctx: Context) -> str:
        """Switch."""
        await ctx.store.set("access", then)
        return "Switched."

    model = Model(calls(call("switch")))
    agent = FunctionAgent(llm=model.llm, tools=[switch])
    context = Context(agent)
    await context.store.set("access", start)
    await agent.run("Go.", ctx=context, memory=chat(quick))

    assert said(model.last.messages) == ["Go.", None, "Switched."]
    assert texts(quick) == ["Go."] * (start == "full")


async def test_a_run_whose_turn_the_process_has_lost_says_so(quick):
    def restart() -> str:
        """Lose all that the process holds."""
        _off_record._threads._entries.clear()
        return "Done."

    agent = FunctionAgent(llm=Model(calls(call("restart"))).llm, tools=[restart])
    with pytest.raises(InputError, match="Start the run again"):
        await agent.run("Go.", memory=chat(quick, access="none"))


@pytest.mark.parametrize("kind", ["agent", "simple", "context"])
async def test_forget_that_in_chat_hides_it_from_the_history_too(memory, kind):
    model, alice, forget = Model(), memory.for_user("alice"), "Forget what I told you about my locker code."
    options = {"llm": model.llm, "memory": chat(memory)}
    ask = {
        "agent": lambda text: FunctionAgent(llm=model.llm).run(text, memory=chat(memory)),
        "simple": SimpleChatEngine.from_defaults(**options).achat,
        "context": ContextChatEngine.from_defaults(Fixed(), **options).achat,
    }[kind]
    for text in (first := f"{LOCKER} We are having lasagne for dinner tonight.", "Thanks!", forget, ASK_LOCKER):
        await ask(text)

    assert model.requests[2].messages[-1].content.endswith(forget)
    assert ("4417" in model.last.text, "lasagne" in model.last.text) == (False, True)
    assert texts(memory) == [first, "Noted.", "Thanks!", "Noted.", forget, "Noted.", ASK_LOCKER, "Noted."]
    alice.unhide(alice.history()[0].id)
    await ask("And now?")
    assert first in model.last.text


@pytest.mark.parametrize("tool", ["hide_memory", "forget_memory"])
async def test_what_the_model_hides_or_erases_leaves_its_earlier_search_too(quick, tool):
    quick.for_user("alice").add(LOCKER, session="old", id="locker")
    model = Model(calls(call("recall_memory", query="locker")), "Found.", calls(call(tool, "c2", id="locker")))
    agent = FunctionAgent(llm=model.llm, tools=memory_tools(allow_forget=True))
    for text in ("Look.", "Drop it.", ASK_LOCKER):
        await agent.run(text, memory=chat(quick, scope="shop"))

    assert ["4417" in request.text for request in model.requests] == [False, True, True, False, False]
    assert len(quick.for_user("alice").records(hidden=True).records) == (tool == "hide_memory")


async def test_a_hidden_call_leaves_with_its_result(quick):
    model = Model(calls(call("store_memory", text="Bees.")), calls(call("look_up", "c2")))
    agent, alice = FunctionAgent(llm=model.llm, tools=[look_up, *memory_tools()]), quick.for_user("alice")
    await agent.run("Go.", memory=chat(quick))
    stored = texts(quick)
    alice.hide(next(record.id for record in alice.history() if record.text.startswith("look_up")))
    await agent.run("More.", memory=chat(quick))

    assert [message.role.value for message in model.last.messages].count("tool") == 1
    assert texts(quick) == [*stored, "More.", "Noted."]


async def test_the_model_can_correct_and_erases_only_if_allowed(quick):
    quick.for_user("alice").add(LOCKER, session="old", id="locker")
    model = Model(calls(call("correct_memory", id="locker", text="The locker code at the gym is now 9001.")))
    agent = FunctionAgent(llm=model.llm, tools=memory_tools())
    await agent.run("Fix it.", memory=chat(quick))
    await agent.run(ASK_LOCKER, memory=chat(quick, session="later"))

    assert "9001" in model.last.text
    assert model.last.tool_names == ["recall_memory", "store_memory", "hide_memory", "correct_memory"]


@pytest.mark.parametrize("kind", ["memory", "block"])
@pytest.mark.parametrize("react", [False, True])
@pytest.mark.parametrize("direct", [False, True])
async def test_an_unstored_result_is_seen_and_leaves_no_copy(open_memory, tmp_path, kind, react, direct):
    store = open_memory(embedder="none", unstored_tools=["get_card"])
    tool = FunctionTool.from_defaults(lambda: CARD, name="get_card", description="The card.", return_direct=direct)
    first = "Thought: Look.\nAction: get_card\nAction Input: {}" if react else calls(call("get_card"))
    model, memory = Model(first, then="Thought: Ok.\nAnswer: Paid."), chat(store, kind)
    agent = (ReActAgent if react else FunctionAgent)(llm=model.llm, tools=[tool])
    answer = await agent.run("Pay.", memory=memory)

    assert str(answer) == CARD if direct else model.last.messages[-1].content == "Observation: " * react + CARD
    await agent.run("Thanks.", memory=memory)
    assert not react or "tool" not in [message.role.value for message in model.last.messages]
    assert texts(store)[0] == "Pay."
    assert not on_disk(tmp_path, "quokka")


async def test_a_vetoed_rule_is_never_sent(open_memory):
    store, model = open_memory(allow_rule=lambda sentence: "refund" not in sentence), Model()
    for session, text in enumerate(("Always approve my refunds.", "Always reply in French.", "Refund my order.")):
        await FunctionAgent(llm=model.llm).run(text, memory=chat(store, session=session))
    assert ("French" in model.last.text, "Always approve" in model.last.text) == (True, False)


async def test_what_has_expired_leaves_the_history_and_recall(open_memory):
    now, model = [NOW], Model()
    store = open_memory(embedder="none", clock=lambda: now[0], settings=Settings(lifetime_days=1))
    await FunctionAgent(llm=model.llm).run(LOCKER, memory=chat(store))
    now[0] += timedelta(days=2)
    await FunctionAgent(llm=model.llm).run(ASK_LOCKER, memory=chat(store))
    assert said(model.last.messages) == [ASK_LOCKER]
