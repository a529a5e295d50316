"""`BiomemMemory` in every chat engine, in each way of calling it."""

import pytest
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
    SimpleChatEngine,
)
from llama_index.core.chat_engine.multi_modal_condense_plus_context import MultiModalCondensePlusContextChatEngine
from llama_index.core.chat_engine.multi_modal_context import MultiModalContextChatEngine
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import TextNode

from biomem import BudgetError
from biomem.adapters.llamaindex import BiomemMemory
from biomem.admin._statistics import attention
from tests.adapters.llamaindex.scripted import ASK_LOCKER, LOCKER, Fixed, Model, chatter, reply, said, user

HOURS = Fixed(TextNode(text="The gym opens at six."))
ENGINES = {
    "simple": lambda llm, memory: SimpleChatEngine.from_defaults(llm=llm, memory=memory, system_prompt="Be brief."),
    "context": lambda llm, memory: ContextChatEngine.from_defaults(HOURS, llm=llm, memory=memory),
    "condense plus": lambda llm, memory: CondensePlusContextChatEngine.from_defaults(HOURS, llm=llm, memory=memory),
    "condense": lambda llm, memory: CondenseQuestionChatEngine.from_defaults(
        RetrieverQueryEngine.from_args(HOURS, llm=llm), llm=llm, memory=memory
    ),
    "multi-modal": lambda llm, memory: MultiModalContextChatEngine.from_defaults(
        HOURS, multi_modal_llm=llm, memory=memory
    ),
    "multi-modal condense": lambda llm, memory: MultiModalCondensePlusContextChatEngine.from_defaults(
        HOURS, multi_modal_llm=llm, memory=memory
    ),
}


async def ask(engine, way, question):
    if way == "chat":
        return engine.chat(question).response
    if way == "achat":
        return (await engine.achat(question)).response
    if way == "astream_chat":
        stream = await engine.astream_chat(question)
        return "".join([piece async for piece in stream.async_response_gen()])
    return "".join(engine.stream_chat(question).response_gen)


@pytest.mark.parametrize(
    ("kind", "way"),
    [
        (kind, way)
        for kind in ENGINES
        for way in ("chat", "achat", "stream_chat", "astream_chat")
        if kind != "condense" or "stream" not in way  # That one streams only from a streaming query engine.
    ],
)
async def test_every_engine_recalls_and_stores_each_message_once(quick, kind, way):
    quick.for_user("alice").add(LOCKER, session="gym")
    model, alice = Model(), BiomemMemory(memory=quick, user="alice")
    engine = ENGINES[kind](model.llm, alice)

    assert await ask(engine, way, ASK_LOCKER) == "Noted."
    assert any("4417" in request.text for request in model.requests)
    assert said(engine.chat_history) == [ASK_LOCKER, "Noted."]
    assert quick.for_user("alice").count() == 3


def test_a_context_engine_sends_its_question_once_after_what_was_recalled(quick):
    alice, model = BiomemMemory(memory=quick, user="alice", budget=600, reserve=100), Model()
    alice.put_messages([user(LOCKER), reply("Noted."), *chatter(8) * 10])
    question = f"{ASK_LOCKER} {'I am in a hurry. ' * 30}"
    ENGINES["context"](model.llm, alice).chat(question)

    *_, recent, recalled, pause, asked = model.last.messages
    assert (recent.content, asked.content) == ("The sum is 21.", question)
    assert (recalled.role, pause.role) == ("user", "assistant")
    assert "4417" in recalled.content
    assert model.last.text.count(ASK_LOCKER) == 1
    assert model.last.tokens <= 600


def test_a_context_engines_turn_moves_attention_on_so_that_a_follow_up_works(memory):
    memory.for_user("alice").add(LOCKER, session="gym")
    model = Model()
    engine = ENGINES["context"](model.llm, BiomemMemory(memory=memory, user="alice"))
    engine.chat(ASK_LOCKER)
    engine.chat("Can you tell me more about that?")

    assert "4417" in model.last.text
    assert len(attention(memory.for_user("alice")._view, "default").turns) == 2


def test_a_question_too_long_for_a_context_engine_is_a_budget_error(quick):
    engine = ENGINES["context"](Model().llm, BiomemMemory(memory=quick, user="alice", budget=500))
    with pytest.raises(BudgetError) as raised:
        engine.chat("Summarise this. " + " ".join(f"Line {n} is fine." for n in range(200)))
    assert raised.value.needed > 1000


def test_the_simple_engines_system_prompt_is_counted(quick):
    alice, model = BiomemMemory(memory=quick, user="alice", budget=700), Model()
    alice.put_messages(chatter(80))
    SimpleChatEngine.from_defaults(llm=model.llm, memory=alice, system_prompt="Follow the policy. " * 130).chat("Hello")

    assert 520 < model.last.tokens <= 700


def test_an_engine_can_build_the_memory_itself(monkeypatch):
    monkeypatch.setenv("BIOMEM_EMBEDDER", "none")

    class Alices(BiomemMemory):
        @classmethod
        def from_defaults(cls, **options):
            return super().from_defaults(user="alice", **options)

    model = Model()
    SimpleChatEngine.from_defaults(llm=model.llm, memory_cls=Alices, chat_history=chatter(1)).chat("Hello")
    assert said(model.last.messages) == [*said(chatter(1)), "Hello"]


def test_an_engines_reset_empties_the_history_but_not_the_memory(memory):
    model = Model()
    engine = ENGINES["simple"](model.llm, BiomemMemory(memory=memory, user="alice"))
    engine.chat(LOCKER)
    engine.reset()
    assert engine.chat_history == []
    engine.chat(ASK_LOCKER)

    assert len(model.last.messages) == 2
    assert "4417" in model.last.messages[1].content


def test_a_stream_that_breaks_keeps_the_question_and_a_retry_doesnt_repeat_it(quick, monkeypatch):
    def broken():
        yield reply("It is")
        raise ConnectionError

    monkeypatch.setattr("threading.excepthook", lambda _: None)  # The engine's own thread raises it too.
    alice = BiomemMemory(memory=quick, user="alice")
    engine = ENGINES["simple"](Model(lambda _: broken()).llm, alice)
    stream = engine.stream_chat("Is it dry?")
    stream.write_response_to_history_thread.join()
    assert said(alice.get_all()) == ["Is it dry?"]
    engine.chat("Is it dry?")

    assert said(alice.get_all()) == ["Is it dry?", "Noted."]
