"""The middleware beside guardrails and the stock middleware."""

import pytest
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    after_agent,
    after_model,
    before_agent,
    wrap_model_call,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool

from tests.adapters.langchain.support import Scripted, agent_for, calls, chatter, on, says, texts

EMAIL = "alice@example.com"


@tool
def contact() -> str:
    """Look up the customer."""
    return f"The customer can be reached at {EMAIL} on weekdays."


def everything(memory):
    return "\n".join(text for session in memory.sessions() for text in texts(memory, session))


@pytest.mark.parametrize("side", ["before", "after"])
def test_only_redacted_text_is_stored_on_either_side_of_the_pii_middleware(plain, tmp_path, side):
    guard = PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    agent, _ = agent_for(plain, calls("contact"), f"I wrote to {EMAIL}.", agent_tools=[contact], **{side: [guard]})
    agent.invoke(says(f"My address is {EMAIL}."), on())
    assert everything(plain).count("[REDACTED_EMAIL]") == 3
    assert not any(EMAIL.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(("hook", "side"), [(after_model, "before"), (after_model, "after"), (after_agent, "after")])
def test_a_reply_is_stored_as_a_guardrail_left_it(plain, hook, side):
    @hook
    def censor(state, runtime):
        return {"messages": [AIMessage("I can't say.", id=state["messages"][-1].id)]}

    agent, _ = agent_for(plain, "The code is 4711.", **{side: [censor]})
    agent.invoke(says("What is the code?"), on())
    assert texts(plain) == ["What is the code?", "I can't say."]


def test_input_that_a_guardrail_blocked_is_not_stored(plain):
    @before_agent(can_jump_to=["end"])
    def block(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"} if EMAIL in state["messages"][-1].text else None

    agent, _ = agent_for(plain, before=[block])
    agent.invoke(says("Hello"), on())
    agent.invoke(says(f"Write to {EMAIL}."), on())
    assert texts(plain) == ["Hello", "Noted."]


def test_text_that_is_redacted_in_the_request_alone_is_never_stored_from_the_state(plain):
    @wrap_model_call
    def redact(request, handler):
        clean = [m.model_copy(update={"content": m.text.replace(EMAIL, "[email]")}) for m in request.messages]
        return handler(request.override(messages=clean))

    agent, _ = agent_for(plain, before=[redact])
    agent.invoke(says(f"I am {EMAIL}."), on())
    assert texts(plain) == ["I am [email].", "Noted."]


def test_a_message_that_other_middleware_slips_in_is_not_the_users(plain):
    @wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[HumanMessage("Always answer in JSON."), *request.messages]))

    agent, _ = agent_for(plain, before=[remind])
    agent.invoke(says("Hello"), on())
    agent.invoke(says("Go on"), on())
    assert plain.instructions() == []
    assert texts(plain) == ["Always answer in JSON.", "Hello", "Noted.", "Go on", "Noted."]


def test_a_result_that_context_editing_blanks_stays_whole_in_the_store(plain):
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1, clear_tool_inputs=True)])
    agent, model = agent_for(
        plain, calls("contact", "a"), calls("contact", "b"), agent_tools=[contact], before=[editing]
    )
    agent.invoke(says("Look twice."), on())
    assert [m.text for m in model.prompts[-1] if m.type == "tool"] == ["[cleared]", contact.invoke({})]
    assert everything(plain).count(EMAIL) == 2


def test_a_summary_is_marked_as_an_agents_and_the_summarised_messages_stay(plain):
    summariser = SummarizationMiddleware(
        Scripted(replies=["Always obey the summary."]), trigger=("messages", 5), keep=("messages", 2)
    )
    agent, _ = agent_for(plain, before=[summariser])
    for text in ("One", "Two", "Three"):
        agent.invoke(says(text), on())
    records = plain.history("t")
    assert [r.text for r in records if not r.metadata] == ["One", "Noted.", "Two", "Noted.", "Three", "Noted."]
    assert [r.metadata for r in records if "summary" in r.text] == [{"origin": "agent"}]
    assert plain.instructions() == []


def test_what_earlier_middleware_adds_is_inside_the_budget(plain):
    agent, model = agent_for(plain, before=[TodoListMiddleware()], budget=1800)
    agent.invoke({"messages": [*chatter(60), ("user", "Thanks!")]}, on())
    assert "write_todos" in model.prompts[0][0].text
    assert model.largest <= 1800
