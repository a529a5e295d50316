import json

import pytest

from biomem._errors import InputError
from biomem.prompt._attachments import ATTACHMENT_TOKENS
from biomem.prompt._messages import (
    check_message,
    message_text,
    message_tokens,
    tools_tokens,
    with_text,
)
from tests.conversations import TOOLS, assistant, call, user

WORDS = "word " * 200
BYTES = "QUJD" * 100_000
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BYTES}"}}
THINKING = {"type": "thinking", "thinking": WORDS, "signature": "signed"}


@pytest.mark.parametrize(("given", "role"), [("Human", "user"), ("ai", "assistant"), ("SYSTEM", "system")])
def test_roles_are_normalised_in_a_copy(given, role):
    message = {"role": given, "content": "Hi"}
    assert check_message(message, 0) == {"role": role, "content": "Hi"}
    assert message["role"] == given


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("Hi", "is a value of type str"),
        ({"content": "Hi"}, "has no role"),
        ({"role": "robot", "content": "Hi"}, "has the role 'robot'"),
        ({"role": ["user"], "content": "Hi"}, "has the role"),
        ({"role": "user", "text": "Hi"}, "has no content"),
        (user(None), "has no content"),
        (user(7), "type int as content"),
        (user([7]), "content block 0"),
        (user([{"type": "text"}]), "without text"),
        (user([{"type": "tool_result", "content": "x"}]), "tool_use_id"),
        (user("Hi", name=3), "as its name"),
        (user("Hi", tool_calls=[call("a")]), "Only the assistant"),
        (assistant(None, tool_calls="search"), "tool_calls"),
        (assistant(None, tool_calls=[{"function": {"name": "f"}}]), "without an id or a name"),
        (assistant([{"type": "tool_use", "id": "a"}]), "without an id or a name"),
        (assistant(None, function_call={"arguments": "{}"}), "function_call without a name"),
    ],
)
def test_a_malformed_message_is_named_with_its_fault(message, fault):
    with pytest.raises(InputError, match=f"^Message 3 .*{fault}"):
        check_message(message, 3)


@pytest.mark.parametrize(
    "message",
    [
        assistant(None, tool_calls=[call("a", query=WORDS)]),
        assistant("", tool_calls=[{"id": "a", "name": "f", "args": {"query": WORDS}}]),
        assistant(None, function_call={"name": "f", "arguments": WORDS}),
        assistant([{"type": "tool_use", "id": "a", "name": "f", "input": {"query": WORDS}}]),
        assistant([{"type": "tool_use", "id": "a", "name": "f", "input": {}}], tool_calls=[call("a", query=WORDS)]),
        assistant([THINKING]),
        assistant([{"type": "reasoning", "summary": [{"type": "summary_text", "text": WORDS}]}]),
        assistant("", reasoning_content=WORDS),
        user([{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": WORDS}]}]),
        user([{"type": "document", "source": {"type": "text", "data": WORDS}}]),
        user([{"type": "something_new", "value": WORDS}]),
        user([WORDS]),
        user("", name=WORDS),
    ],
)
def test_everything_that_is_sent_is_counted_once(count, message):
    assert 200 < message_tokens(check_message(message, 0), count) < 240


def test_our_own_keys_are_not_counted(count):
    assert message_tokens(user("Hi", id=WORDS, metadata={"a": WORDS}), count) == message_tokens(user("Hi"), count) == 5


@pytest.mark.parametrize(
    "block",
    [
        IMAGE,
        {"type": "image", "source": {"type": "base64", "data": BYTES}},
        {"type": "input_audio", "input_audio": {"data": BYTES}},
        {"type": "file", "file_id": "file-1"},
        {"image": {"source": {"bytes": BYTES.encode()}}},
    ],
)
def test_an_attachment_is_counted_as_one_and_its_bytes_are_not_indexed(count, block):
    message = check_message(user(["Look", block]), 0)
    assert message_tokens(message, count) == 5 + ATTACHMENT_TOKENS
    assert message_text(message) == "Look"


def test_tool_schemas_are_counted_and_checked(count):
    assert tools_tokens(TOOLS, count) > sum(count(json.dumps(tool)) for tool in TOOLS)
    with pytest.raises(InputError, match="Tool 0 is a value of type builtin"):
        tools_tokens([len], count)
    with pytest.raises(InputError, match="Pass a list"):
        tools_tokens(TOOLS[0], count)


def test_the_stored_text_has_the_calls_and_not_the_thinking():
    message = assistant([THINKING, {"type": "text", "text": "Looking."}], tool_calls=[call("a", city="Oslo")])
    assert message_text(message) == 'Looking.\nsearch({"city": "Oslo"})'
    assert message_text(with_text(message, message_text(message))) == message_text(message)


def test_replacing_text_keeps_other_blocks_and_the_cache_mark():
    marked = {"type": "text", "text": "Two", "cache_control": {"type": "ephemeral"}}
    message = user([{"type": "text", "text": "One"}, IMAGE, marked], name="ann")
    assert with_text(message, "New") == user([marked | {"text": "New"}, IMAGE], name="ann")
    assert message_text(message) == "One\nTwo"
    assert message_text(with_text(user([IMAGE]), "A cat")) == "A cat"
