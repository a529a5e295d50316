"""Every kind of message comes back from the store as it went in."""

import io

import pytest
from llama_index.core.base.llms.types import (
    AudioBlock,
    CacheControl,
    CachePoint,
    ChatMessage,
    CitableBlock,
    CitationBlock,
    DocumentBlock,
    ImageBlock,
    TextBlock,
    ThinkingBlock,
    VideoBlock,
)
from llama_index.core.llms.llm import ToolSelection

from biomem.adapters.llamaindex import BiomemMemory
from tests.adapters.llamaindex.scripted import call, calls, reply, result, user

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
OPENAI_CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}


def asking(*blocks):
    return ChatMessage(role="user", blocks=list(blocks))


def listing(*listed, blocks=()):
    return ChatMessage(role="assistant", blocks=list(blocks), additional_kwargs={"tool_calls": list(listed)})


def citable(text):
    block = CitableBlock(
        title="Hours", source="hours.md", content=[TextBlock(text=text), TextBlock(text="Not Sundays.")]
    )
    return ChatMessage(role="tool", blocks=[block], additional_kwargs={"tool_call_id": "c1"})


CONVERSATIONS = {
    "media": [
        asking(
            TextBlock(text="Compare"),
            ImageBlock(image=PNG, detail="low"),
            ImageBlock(url="https://example.com/a.png"),
            AudioBlock(audio=b"\x00\x01\xff", format="wav"),
            VideoBlock(url="https://example.com/a.mp4"),
            DocumentBlock(data=b"%PDF-1.4\xff", title="Lease"),
            TextBlock(text="these."),
        )
    ],
    "cache mark": [asking(TextBlock(text="Hi"), CachePoint(cache_control=CacheControl(type="ephemeral", ttl="1h")))],
    "thinking": [
        user("Hi"),
        calls(ThinkingBlock(additional_information={"data": b"\xff\x00"}), TextBlock(text="One moment."), call("find")),
        result("c1", ""),
    ],
    "citations": [
        user("Hi"),
        calls(call("find")),
        citable("Open at six."),
        calls(
            TextBlock(text="At six."),
            CitationBlock(
                cited_content=TextBlock(text="six"), source="s", title="t", additional_location_info={"a": 1}
            ),
        ),
    ],
    "listed call": [user("Hi"), listing(OPENAI_CALL), result("c1", "Found.")],
    "call in both places": [user("Hi"), listing(OPENAI_CALL, blocks=[call("find", q=1)]), result("c1", "Found.")],
    "selection": [user("Hi"), listing(ToolSelection(tool_id="c1", tool_name="f", tool_kwargs={})), result("c1", "Ok.")],
    "call with no id": [user("Hi"), calls(call("find", None)), result("find", "Found.")],
    "listed with no id": [user("Hi"), listing({"function": {"name": "find", "arguments": {}}}), result("find", "Ok.")],
    "other roles and keys": [
        ChatMessage(role="developer", content="Be brief."),
        ChatMessage(role="user", content="Hi \0 \ud83d", additional_kwargs={"name": "Al", "id": 3, "metadata": "x"}),
        ChatMessage(role="model", content="Hello", additional_kwargs={"signature": b"\x80", "tool_calls": []}),
    ],
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_message_passes_through_the_store_and_the_prompt_unchanged(quick, name):
    chat, messages = BiomemMemory(memory=quick, user="alice"), CONVERSATIONS[name]
    for message in messages:
        chat.put(message)
    assert chat.get_all() == messages
    assert chat.get() == messages

    count = quick.for_user("alice").count()
    chat.set(messages)
    assert quick.for_user("alice").count() == count


def test_a_citable_result_is_indexed_and_can_be_shortened(quick):
    chat = BiomemMemory(memory=quick, user="alice", budget=300)
    chat.put_messages(
        [user("Hi"), calls(call("find")), citable(" ".join(f"Room {n} opens at six." for n in range(300)))]
    )

    [block] = chat.get()[-1].blocks
    assert block.source == "hours.md"
    assert "shortened" in block.content[0].text
    assert "Room 150 opens" in quick.for_user("alice").history()[-1].text


def test_an_open_file_is_stored_as_its_bytes(quick):
    chat = BiomemMemory(memory=quick, user="alice")
    chat.put(asking(ImageBlock(image=io.BytesIO(PNG))))
    assert chat.get()[0].blocks[0].resolve_image().read() == PNG


def test_a_picture_whose_file_is_gone_doesnt_block_the_session(quick, tmp_path):
    (path := tmp_path / "cat.png").write_bytes(PNG)
    chat = BiomemMemory(memory=quick, user="alice")
    chat.put_messages([asking(ImageBlock(path=path)), reply("A cat.")])
    assert chat.get()[0].blocks[0].path == path
    path.unlink()
    assert chat.get()[0].content == "[image: its file is gone]"


def test_a_session_that_was_stored_in_openais_shape_can_be_continued(quick):
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    quick.for_user("alice").add_messages(
        [
            {"role": "user", "content": [{"type": "text", "text": "Look"}, picture]},
            {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]},
            {"role": "tool", "content": "Found.", "tool_call_id": "c1"},
        ]
    )
    asked, called, answered = BiomemMemory(memory=quick, user="alice").get()

    assert asked == asking(TextBlock(text="Look"), ImageBlock(url="https://example.com/a.png"))
    assert [(block.tool_call_id, block.tool_name, block.tool_kwargs) for block in called.blocks] == [
        ("c1", "find", '{"q": 1}')
    ]
    assert answered == result("c1", "Found.")
