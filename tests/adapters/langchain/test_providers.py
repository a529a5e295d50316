"""Models that count in other tokens, and clients that keep the history on the provider's side."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI

from biomem.adapters.langchain import BiomemChat, BiomemPrompt
from tests.adapters.langchain.support import Scripted, agent_for, chatter, count, on, wire
from tests.conversations import least_tokens


@pytest.mark.parametrize("kind", ["agent", "chat"])
@pytest.mark.parametrize("ratio", [1, 1.45])
def test_the_budget_tightens_to_the_count_that_replies_report(plain, kind, ratio):
    read = []

    def reply(messages):
        read.append(int(ratio * least_tokens(wire(messages), count)))
        return AIMessage("Yes.", usage_metadata={"input_tokens": read[-1], "output_tokens": 1, "total_tokens": 1})

    agent = agent_for(plain, *[reply] * 12, budget=1000, saved=False)[0]
    chat = BiomemChat(Scripted(replies=[reply] * 12), memory=plain, budget=1000)
    for turns in range(60, 72):
        messages = chatter(turns)[:-1]
        agent.invoke({"messages": messages}, on()) if kind == "agent" else chat.invoke(messages, on())
    assert 800 < max(read[1:]) <= 1000


def test_a_rule_is_sent_though_the_client_chains_responses(plain):
    plain.add("Always reply in French.", session="other")
    messages = [HumanMessage("Hi"), AIMessage("Hi.", response_metadata={"id": "resp_1"}), HumanMessage("Name a fruit.")]
    client = ChatOpenAI(model="gpt-5", api_key="unused", use_previous_response_id=True)
    assert "French" in json.dumps(client._get_request_payload(BiomemPrompt(memory=plain).invoke(messages, on())))
