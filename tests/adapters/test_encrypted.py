"""Both frameworks on an encrypted store."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context

from biomem import Settings, SettingsError
from biomem.adapters.langchain import BiomemMiddleware
from biomem.adapters.llamaindex import BiomemMemory, _saving
from tests.adapters.llamaindex.scripted import ASK_LOCKER, LOCKER, Model
from tests.biomimetic.store.places import files_with

KEY = "correct horse"


@pytest.fixture
def store(open_memory):
    return open_memory(settings=Settings(encryption_key=KEY))


def test_a_langchain_agent_recalls_from_it(store, tmp_path):
    class Prompts(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **_):
            sent.append(str(messages))

    model, sent = GenericFakeChatModel(messages=iter(["Noted.", "Here."])), []
    agent = create_agent(model, [], middleware=[BiomemMiddleware(memory=store, user="alice")])
    for thread, text in (("monday", LOCKER), ("friday", ASK_LOCKER)):
        agent.invoke({"messages": text}, {"configurable": {"thread_id": thread}, "callbacks": [Prompts()]})
    assert LOCKER in sent[-1]
    assert not files_with(tmp_path, b"locker")


async def test_a_saved_llamaindex_context_holds_no_key_and_needs_it_again(store, tmp_path, monkeypatch, request):
    request.addfinalizer(_saving._close_reopened)
    model = Model()
    context = Context(agent := FunctionAgent(llm=model.llm))
    await agent.run(LOCKER, ctx=context, memory=BiomemMemory(memory=store, user="alice"))
    saved = json.dumps(context.to_dict())
    assert KEY not in saved
    store.close()
    _saving._living.clear()  # As in another process.

    with pytest.raises(SettingsError, match="Set BIOMEM_ENCRYPTION_KEY"):
        await agent.run(ASK_LOCKER, ctx=Context.from_dict(agent, json.loads(saved)))
    monkeypatch.setenv("BIOMEM_ENCRYPTION_KEY", KEY)
    await agent.run(ASK_LOCKER, ctx=Context.from_dict(agent, json.loads(saved)))
    assert LOCKER in str(model.last.messages)
    assert not files_with(tmp_path, b"locker")
