"""`BiomemMemoryBlock` in the stock `Memory`."""

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import Memory as StockMemory

from biomem.adapters.llamaindex import BiomemMemoryBlock
from tests.adapters.llamaindex.scripted import ASK_LOCKER, LOCKER, Model, call, calls, chatter, count, said, user


def stock(store, session, token_limit=30_000, **options):
    block = BiomemMemoryBlock(memory=store, **{k: v for k, v in {"user": "alice", **options}.items() if v})
    return StockMemory.from_defaults(session_id=session, token_limit=token_limit, memory_blocks=[block])


def clock() -> str:
    """The time."""
    raise TimeoutError("the clock has stopped")


async def test_a_short_conversation_that_never_overflows_is_recalled_in_the_next(memory, events):
    model = Model("Noted.", calls(call("clock")))
    agent = FunctionAgent(llm=model.llm, tools=[clock], system_prompt="Be brief.")
    await agent.run(LOCKER, memory=stock(memory, "monday"))
    await agent.run(ASK_LOCKER, memory=stock(memory, "tuesday"))

    for request in model.requests[1:]:
        system, recalled, pause, asked = request.messages[:4]
        assert (system.content, recalled.role, pause.role, asked.content) == (
            "Be brief.",
            "user",
            "assistant",
            ASK_LOCKER,
        )
        assert "4417" in recalled.content
        assert ASK_LOCKER not in recalled.content
    alice = memory.for_user("alice")
    assert [record.role for record in alice.history("tuesday")] == ["user", "assistant", "tool", "assistant"]
    assert [(e.name, e.success) for e in alice.engrams.examples(kind="tool")] == [("clock", False)]
    assert [(event.source, event.recalled_tokens > 0) for event in events] == [("block", False), *[("block", True)] * 2]


async def test_what_overflows_is_stored_once_and_in_order(quick):
    chat, messages = stock(quick, "long", token_limit=150), chatter(15)
    for position, message in enumerate(messages):
        await chat.aput(message)
        if position % 6 == 0:
            await chat.aget()
    await chat.aget()

    assert [record.message for record in quick.for_user("alice").history("long")] == [
        {"role": message.role.value, "content": message.content} for message in messages
    ]


async def test_what_the_history_shows_is_not_recalled(quick):
    chat = stock(quick, "today")
    await chat.aput_messages([user(LOCKER), *chatter(1)[1:], user(ASK_LOCKER)])
    assert said(await chat.aget()) == [LOCKER, "The sum is 7.", ASK_LOCKER]


async def test_the_block_shrinks_to_the_stock_memorys_limit(quick):
    for n in range(40):
        quick.for_user("alice").add(f"The locker code for gym number {n} is {1000 + 37 * n}.", session=str(n))
    sizes = []
    for limit in (30_000, 120):
        [recalled, *_] = await asked(stock(quick, f"limit {limit}", token_limit=limit))
        sizes.append(count(recalled.content) + count(ASK_LOCKER))

    assert sizes[1] <= 120 < sizes[0]


async def asked(chat):
    await chat.aput(user(ASK_LOCKER))
    return await chat.aget()


async def test_with_no_user_each_stock_session_is_private(quick):
    first = stock(quick, "one", user=None)
    await first.aput(user(LOCKER))
    await first.aget()

    assert "4417" in (await asked(stock(quick, "one", user=None)))[0].content
    assert said(await asked(stock(quick, "two", user=None))) == [ASK_LOCKER]


async def test_an_outage_leaves_the_stock_history_and_stores_it_later(open_memory, embedder):
    chat = stock(store := open_memory(embedder=embedder), "today", on_error="degrade")
    embedder.down = True
    assert said(await asked(chat)) == [ASK_LOCKER]
    embedder.down = False
    await chat.aget()

    assert [record.text for record in store.for_user("alice").history("today")] == [ASK_LOCKER]
