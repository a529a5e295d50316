"""`BiomemPrompt` and `BiomemChat` in chains."""

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from pydantic import BaseModel

from biomem import InputError, Settings, SettingsError
from biomem.adapters.langchain import BiomemChat, BiomemPrompt
from tests.adapters.langchain.support import Listener, Scripted, calls, chatter, on, texts, wire
from tests.conversations import faults

CAT, ASKED = "My cat is called Miso.", "What is my cat called?"
TEMPLATE = ChatPromptTemplate([("system", "Be brief."), ("user", "{question}")])


@tool(description="Today's weather in a city. " * 20)
def weather(city: str) -> str:
    return f"Rain in {city}."


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
async def test_the_prompt_step_recalls_and_counts_the_tools(plain, way):
    plain.add(CAT, session="earlier")
    model, listener = Scripted(), Listener()
    chain = BiomemPrompt(memory=plain, budget=500, tools=[weather]) | model.bind_tools([weather])
    reply = getattr(chain, way)([*chatter(40), ("user", ASKED)], {**on(), "callbacks": [listener]})
    assert (await reply if way == "ainvoke" else reply).text == "Noted."
    assert CAT in model.last
    assert model.largest <= listener.named("biomem_prompt")[0]["tokens"] <= 500
    assert len(texts(plain)) == 81


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream"])
async def test_the_chat_step_keeps_the_history_for_a_chain_that_sends_one_turn(plain, way):
    model = Scripted(replies=["A fine name.", "It is Miso."])
    chain = TEMPLATE | BiomemChat(model, memory=plain) | StrOutputParser()
    for question in (CAT, ASKED):
        result = getattr(chain, way)({"question": question}, {"configurable": {"session_id": "t"}})
        if way == "ainvoke":
            result = await result
        pieces = [piece async for piece in result] if way == "astream" else list(result)
    assert "".join(pieces) == "It is Miso."
    assert len(pieces) > 1
    assert [message.text for message in model.prompts[1]] == ["Be brief.", CAT, "A fine name.", ASKED]
    assert texts(plain) == [CAT, "A fine name.", ASKED, "It is Miso."]


def test_a_long_stored_history_is_loaded_after_a_restart_within_the_budget(open_memory):
    with open_memory(user="alice", embedder="none") as memory:
        memory.add_messages(
            [{"role": role, "content": text} for role, text in [("user", CAT), *chatter(200)]], session="t"
        )
    memory, model = open_memory(user="alice", embedder="none"), Scripted()
    BiomemChat(model, memory=memory, budget=300).invoke(ASKED, on())
    assert CAT in model.last
    assert "Answer 199" in model.last
    assert model.largest <= 300
    assert memory.count() == 403


def test_a_caller_that_keeps_the_history_gets_it_once(plain):
    model, history = Scripted(), []
    chat = BiomemChat(model, memory=plain)
    for text in ("Yes", "Yes", "Yes"):
        history.append(HumanMessage(text))
        history.append(chat.invoke(history, on()))
    assert [message.text for message in model.prompts[-1]] == texts(plain)[:-1] == ["Yes", "Noted."] * 2 + ["Yes"]


def test_a_retry_is_stored_once_and_the_same_words_after_a_reply_twice(plain):
    model = Scripted(replies=["Hi", TimeoutError(), "Sure?", "Done."])
    chat = BiomemChat(model, memory=plain)
    chat.invoke("Hello", on())
    chat.with_retry(wait_exponential_jitter=False).invoke("Yes", on())
    chat.invoke("Yes", on())
    assert texts(plain) == ["Hello", "Hi", "Yes", "Sure?", "Yes", "Done."]
    assert [message.text for message in model.prompts[2]] == ["Hello", "Hi", "Yes"]


def test_an_abandoned_stream_stores_the_question_and_what_was_read(plain):
    stream = BiomemChat(Scripted(replies=["One two three"]), memory=plain).stream(CAT, on())
    assert next(stream).text == "One"
    stream.close()
    assert texts(plain) == [CAT, "One …"]


@pytest.mark.parametrize("resend", [True, False], ids=["whole turn", "result alone"])
def test_a_tool_loop_by_hand(plain, resend):
    model = Scripted(replies=["Hi", calls("weather", city="Oslo"), calls("weather", "call_2", city="Oslo"), "Rain."])
    chat = BiomemChat(model, memory=plain, budget=400).bind_tools([weather])
    chat.invoke("Hello", on())
    turn = [("user", "Weather?")]
    while (reply := chat.invoke(turn, on())).tool_calls:
        result = ToolMessage("Rain in Oslo.", tool_call_id=reply.tool_calls[0]["id"])
        turn = [*turn, reply, result] if resend else [result]
    round_ = ['weather({"city": "Oslo"})', "Rain in Oslo."]
    assert texts(plain) == ["Hello", "Hi", "Weather?", *round_, *round_, "Rain."]
    assert [message.type for message in model.prompts[-1]] == ["human", "ai", "human", "ai", "tool", "ai", "tool"]
    assert faults(wire(model.prompts[-1])) == []


def test_bound_tools_are_counted_and_limited(open_memory):
    memory, model = open_memory(user="alice", settings=Settings(tool_limit=1)), Scripted()
    shares = tool("shares", description="Look up share prices.")(lambda: "")
    chat = BiomemChat(model.bind_tools([shares, weather]).with_retry(), memory=memory, budget=400)
    chat.invoke([*chatter(12), ("user", "What is the weather in Oslo?")], on())
    assert [schema["function"]["name"] for schema in model.schemas[0]] == ["weather"]
    assert model.largest <= 400


@pytest.mark.parametrize("include_raw", [False, True])
def test_structured_output_is_counted_and_stored_as_json(plain, include_raw):
    class Pet(BaseModel):
        __doc__ = "A pet that the user has. " * 20
        name: str

    model = Scripted(replies=[calls("Pet", name="Miso")])
    chat = BiomemChat(model, memory=plain, budget=400).with_structured_output(Pet, include_raw=include_raw)
    reply = chat.invoke([*chatter(30), ("user", CAT)], on())
    assert (reply["parsed"] if include_raw else reply) == Pet(name="Miso")
    assert texts(plain)[-1] == '{"name":"Miso"}'
    assert model.schemas[0]
    assert model.largest <= 400


@pytest.mark.parametrize("value", [{"question": "Hi"}, 7, [7], [("wizard", "Hi")]])
def test_input_that_is_no_conversation_is_refused(plain, value):
    with pytest.raises(InputError, match="Give a string, a list of messages"):
        BiomemChat(Scripted(), memory=plain).invoke(value, on())
    assert plain.count() == 0


def test_bad_options_fail_at_construction(plain):
    with pytest.raises(SettingsError, match="init_chat_model"):
        BiomemChat("openai:gpt-5", memory=plain)
    with pytest.raises(SettingsError, match="list of tools"):
        BiomemPrompt(memory=plain, tools=True)
