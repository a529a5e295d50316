"""Signatures, files and providers' own blocks: what they cost, and what is sent when they don't fit."""

import base64
import io
import json
import random
from datetime import timedelta

import pytest
from pypdf import PdfWriter

from biomem import BudgetError, LimitError
from tests.conftest import NOW
from tests.conversations import assistant, blocks, call, result, text_of, tool_round, user

ROWS = " ".join(f"Row {i} is about harbour fees." for i in range(1500))


def encoded(data):
    return base64.b64encode(data).decode()


def pdf(pages):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(200, 200)
    writer.write(file)
    return encoded(file.getvalue())


@pytest.fixture
def words(open_memory):
    return open_memory(embedder="none")


@pytest.fixture
def assemble(words):
    return lambda messages, budget=4000: words.assemble(messages, session="s", budget=budget)


@pytest.mark.parametrize(
    "block",
    [
        lambda seal: {"type": "reasoning", "summary": [], "encrypted_content": seal},
        lambda seal: {"type": "thinking", "thinking": "", "signature": seal},
        lambda seal: {"type": "redacted_thinking", "data": seal},
        lambda seal: {"type": "web_search_tool_result", "content": [{"encrypted_content": seal}]},
    ],
)
def test_a_seal_costs_the_text_inside_it(assemble, block):
    reply = assistant([block(encoded(random.Random(0).randbytes(6000)))], tool_calls=[call("a")])
    prompt = assemble([user("Find it."), reply, result("a", "42")])
    assert prompt.messages[1] == reply
    assert 1500 < prompt.tokens < 1600


@pytest.mark.parametrize(
    "block",
    [
        {"type": "search_result", "source": "s", "title": "t", "content": [{"type": "text", "text": ROWS}]},
        {"type": "json", "json": {"rows": ROWS}},
        {"type": "custom_tool_call_output", "output": ROWS},
    ],
)
def test_text_in_any_result_is_shortened(assemble, block):
    sent = json.dumps(assemble([user("Find it."), *tool_round("a", [block])]).messages[-1])
    assert "Row 0 is" in sent
    assert "the whole result is record" in sent


def test_a_generated_image_keeps_its_turn(assemble):
    drawn = assistant([{"type": "image_generation_call", "id": "ig_1", "result": "QUJD" * 200_000}])
    messages = [user("Draw a cat."), drawn, user("Make it blue.")]
    assert assemble(messages).messages == messages


def test_a_computer_call_keeps_its_screenshot(assemble):
    click = assistant([{"type": "computer_call", "call_id": "c", "action": {"type": "screenshot"}}])
    messages = [user("Open it."), click, result("c", [{"type": "input_image", "image_url": "data:,AAAA"}])]
    assert assemble(messages).messages == messages


@pytest.mark.parametrize(
    "file",
    [
        lambda data, kind: {"type": "file", "base64": data, "mime_type": kind},
        lambda data, kind: {"type": "file", "file": {"file_data": f"data:{kind};base64,{data}"}},
        lambda data, kind: {"type": "document", "source": {"type": "base64", "media_type": kind, "data": data}},
    ],
)
def test_a_file_costs_its_text_or_its_pages(assemble, count, file):
    text, pages = user(["Read.", file(encoded(ROWS.encode()), "text/plain")]), user([file(pdf(10), "application/pdf")])
    assert 0 < assemble([text], 50_000).tokens - count(ROWS) < 30
    assert 23_000 < assemble([pages], 50_000).tokens < 23_030
    assert "the whole message is record" in text_of(assemble([text]).messages[-1])
    with pytest.raises(BudgetError):
        assemble([pages])


def test_a_paste_that_is_cut_names_the_record_that_holds_it_whole(words):
    sent = words.assemble([user(f"Sum this up. {ROWS}")], session="s", budget=500).messages[0]["content"]
    assert words.get(sent.rpartition("is record ")[2].rstrip("]")).text == f"Sum this up. {ROWS}"


def test_thinking_stays_through_a_loop_and_leaves_with_its_turn(assemble):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    messages = [user("Find it.")]
    for name in "ab":
        assemble(messages)
        messages += [assistant([thinking], tool_calls=[call(name)]), result(name, "42")]
    assert assemble(messages).messages == messages
    assert not any(blocks(m, "thinking") for m in assemble([*messages, assistant("42."), user("Thanks.")]).messages)


def test_a_long_pause_is_dated_and_the_date_is_never_stored(words):
    old = [user("My flight is tomorrow.", at=NOW - timedelta(days=21)), assistant("Safe travels.")]
    sent = words.assemble([*old, user("When do I fly?")], session="s").messages
    assert sent[-1]["content"] == (
        "[2025-06-18 Wed 12:00, 21 days after the previous message, of 2025-05-28 Wed 12:00]\n\nWhen do I fly?"
    )
    words.assemble([*sent, assistant("You flew in May.")], session="s")
    assert [record.text for record in words.history("s")][2:] == ["When do I fly?", "You flew in May."]


def test_deep_json_is_over_a_limit(words):
    deep = []
    for _ in range(5000):
        deep = [deep]
    for messages, tools in (([user([{"type": "json", "json": deep}])], None), ([user("Hi")], [{"name": deep}])):
        with pytest.raises(LimitError, match="nested"):
            words.assemble(messages, session="s", tools=tools)
