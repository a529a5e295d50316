"""The window's promises, through `Memory.assemble`, with real recall."""

import random

import pytest

from biomem import BudgetError
from tests.conversations import (
    TOOLS,
    before_pause,
    conversation,
    ends_with_excerpt,
    faults,
    is_question,
    least_tokens,
    text_of,
)


@pytest.fixture
def memory(open_memory):
    return open_memory(embedder="none")


def test_every_assembled_prompt_fits_is_valid_and_holds_the_newest_messages(memory, count):
    recalled = overflowed = 0
    for seed in range(40):
        rng, messages = random.Random(seed), conversation(seed)
        view = memory.for_user(f"user-{seed % 10}")
        view.add(f"I saw {' '.join(text_of(m) for m in messages if is_question(m))[-200:]}", session="before")
        budget, tools = rng.choice([50, 200, 500, 1200, 4000]), rng.choice([None, TOOLS])
        try:
            prompt = view.assemble(messages, session=str(seed), budget=budget, tools=tools)
        except BudgetError as error:
            budget = error.needed
            prompt = view.assemble(messages, session=str(seed), budget=budget, tools=tools)
        assert least_tokens(prompt.messages, count, tools) <= prompt.tokens <= budget
        assert not faults(prompt.messages)
        sent = before_pause(prompt.messages)
        question, asked = (text_of(list(filter(is_question, some))[-1]) for some in (messages, sent))
        assert prompt.context.text in asked
        assert ends_with_excerpt(asked, question)
        if not is_question(messages[-1]):
            assert sent[-1]["role"] == messages[-1]["role"]
            assert sent[-1].get("tool_call_id") == messages[-1].get("tool_call_id")
            assert not is_question(sent[-1])
        recalled += bool(prompt.context.text)
        overflowed += least_tokens(messages, count, tools) > budget
    assert min(recalled, overflowed) >= 10


def test_a_conversation_replayed_call_by_call_is_stored_once_and_whole(memory, count):
    for seed in range(40, 45):
        messages, view = conversation(seed), memory.for_user(f"user-{seed}")
        budget = random.Random(seed).choice([900, 2500])
        for end in [*(i for i, message in enumerate(messages) if message["role"] == "assistant"), len(messages)]:
            prompt = view.assemble(messages[:end], session="s", budget=budget, tools=TOOLS, reserve=50)
            assert least_tokens(prompt.messages, count, TOOLS) <= prompt.tokens <= budget - 50
            assert not faults(prompt.messages)
        said = [message for message in messages if message["role"] not in ("system", "developer")]
        assert [record.message for record in view.history("s")] == said
