import json
from datetime import UTC, datetime

import pytest

from biomem import InputError
from biomem.adapters.importers import import_path

CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Tromsø"}'}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Rain in Tromsø?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "Dry.", "tool_call_id": "c1"},
    {"role": "assistant", "content": "No."},
]
EXPECTED = [
    ("user", "Rain in Tromsø?"),
    ("assistant", 'weather({"city": "Tromsø"})'),
    ("tool", "Dry."),
    ("assistant", "No."),
]
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in MESSAGES)


def stored(memory):
    return [record for session in memory.sessions() for record in memory.history(session)]


def said(memory):
    return [(record.role, record.text) for record in stored(memory)]


@pytest.mark.parametrize(
    "contents",
    [
        MESSAGES,
        {"model": "m", "messages": MESSAGES},
        [MESSAGES],
        LINES.replace('"role"', '"sessionId": "s", "type"'),
        {"conversations": [{"messages": MESSAGES}]},
        *(
            LINES.encode(name)
            for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
        ),
        LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("\n", "\r"),
        LINES.replace("\n", "\n\ufeff"),
        LINES.replace('"user"', '" Human"').replace('"assistant"', '"AI"').replace('"role"', '"Role"'),
        [
            {"role": "user", "content": [{"type": "text", "text": "Rain in Tromsø?"}, {"type": "image", "source": {}}]},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Tromsø"}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Dry."}]},
            {"role": "model", "parts": [{"text": "No."}]},
        ],
        [
            MESSAGES[1],
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "call_id": "c1", **CALL["function"]},
            {"type": "function_call_output", "call_id": "c1", "output": "Dry."},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No."}]},
        ],
    ],
    ids=lambda _: "",
)
def test_the_same_conversation_however_it_was_saved(words, saved, contents):
    import_path(words, saved("chat.log", contents))
    assert said(words) == EXPECTED
    assert {record.at for record in stored(words)} == {None}
    assert stored(words)[2].message["tool_call_id"] == "c1"


def test_langchains_own_dumps(words, saved):
    from langchain_core.load import dumpd
    from langchain_core.messages import convert_to_messages, messages_to_dict

    messages = convert_to_messages(MESSAGES)
    for n, dump in enumerate((messages_to_dict(messages), dumpd(messages), [m.model_dump() for m in messages])):
        user = words.for_user(str(n))
        assert import_path(user, saved("dump.json", dump)).formats == ("LangChain messages",)
        assert said(user) == EXPECTED


def test_llamaindexs_own_dumps(words, saved):
    from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock

    call = ToolCallBlock(tool_call_id="c1", tool_name="weather", tool_kwargs={"city": "Tromsø"})
    messages = [
        ChatMessage(role="user", content="Rain in Tromsø?"),
        ChatMessage(role="assistant", blocks=[call], additional_kwargs={"tool_calls": [CALL]}),
        ChatMessage(role="tool", content="Dry.", additional_kwargs={"tool_call_id": "c1"}),
        ChatMessage(role="assistant", content="No."),
    ]
    dump = [message.model_dump(mode="json") for message in messages]
    store = {"store": {"trip": dump}, "class_name": "SimpleChatStore"}
    for path in (saved("list.json", dump), saved("store.json", store), saved("buffer.json", {"chat_store": store})):
        user = words.for_user(path.name)
        assert import_path(user, path).formats == ("LlamaIndex messages",)
        assert said(user) == EXPECTED
    assert user.sessions() == ["trip"]


def test_a_file_that_is_renamed_or_has_grown_adds_only_what_is_new(words, saved):
    yes = [{"role": "user", "content": "Yes."}, {"role": "assistant", "content": "Sure?"}] * 2
    assert import_path(words, saved("a.json", yes)).added == 4
    assert import_path(words, saved("a (1).json", yes)).added == 0
    assert import_path(words, saved("a.json", [*yes, yes[0]])).added == 1
    assert (len(words.sessions()), words.count()) == (1, 5)


def test_each_line_may_be_a_conversation_and_two_may_begin_alike(words, saved):
    lines = [
        {"messages": [{"role": "user", "content": "Hi", "id": 1}, {"role": "ai", "content": r, "id": 2}]} for r in "AB"
    ]
    path = saved("tuning.jsonl", "\n".join(map(json.dumps, lines)))
    assert [import_path(words, path).added for _ in range(2)] == [4, 0]
    assert [[record.text for record in words.history(name)] for name in words.sessions()] == [["Hi", "A"], ["Hi", "B"]]


def test_an_interrupted_import_resumes(words, saved):
    path = saved("long.json", [{"role": "user", "content": f"Message {n}."} for n in range(300)])

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_path(words, path, progress=interrupt)
    kept = words.count()
    assert 0 < kept < 300
    assert import_path(words, path).added == 300 - kept
    assert [text for _, text in said(words)] == [f"Message {n}." for n in range(300)]


def dated(*times):
    return [{"role": "user", "content": f"Message {n}.", "createdAt": at} for n, at in enumerate(times)]


def test_every_spelling_of_a_time(open_memory, saved):
    memory = open_memory(embedder="none", timezone="Europe/Oslo")
    spellings = [
        *("2024-03-02T09:30:00Z", "2024-03-02 10:30", "2024/03/02 10:30", "20240302103000", "2024年3月2日 10:30"),
        *(1709371800, 1709371800.0, "1709371800", 1709371800000, 1709371800000000000),
        *("02.03.2024 10:30", "2 March 2024 10:30", "March 2nd, 2024 at 4:30\u202fAM EST"),
        *("Sat, 02 Mar 2024 09:30:00 GMT", "Sat Mar 02 2024 11:30:00 GMT+0200 (Eastern European Standard Time)"),
    ]
    import_path(memory, saved("times.json", dated(*spellings)))
    assert [record.at for record in stored(memory)] == [datetime(2024, 3, 2, 9, 30, tzinfo=UTC)] * len(spellings)


@pytest.mark.parametrize(
    ("others", "day_first", "month"), [(["25/03/2024"], None, 3), (["3/25/24"], None, 2), ([], True, 3), ([], False, 2)]
)
def test_the_order_of_day_and_month_comes_from_the_file_or_the_caller(words, saved, others, day_first, month):
    import_path(words, saved("times.json", dated("02/03/2024", *others)), day_first=day_first)
    assert stored(words)[0].at.month == month


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (dated("2024-01-01", "02/03/2024"), r"line 7, item 2: '02/03/2024' could be .* --day-first"),
        (dated("2024-03-02 09:30 IST"), "line 2, item 1: The time zone 'IST'"),
        (dated("March 2024"), "item 1: 'March 2024' is not a time"),
        (dated(45353), "item 1: 45353 is not a time"),
        (LINES + '{"role": "wizard", "content": "Hi"}', "line 6: The message has the role 'wizard'"),
        (LINES + '{"role": "user", "body": "Hi"}', "line 6: The message has no content"),
        (LINES + '{"role": "user", "content": "Hi", "metadata": 3}', "line 6: A value has the wrong shape"),
        (LINES + '{"role": "user", "content": "H', "line 6, column 29: .* cut short"),
        (LINES.replace('"Dry.",', '"Dry."'), "line 4, column 36: bad JSON"),
        (json.dumps(MESSAGES)[:-1], "line 1, .* cut short"),
        ({"messages": [*MESSAGES, 7]}, "message 6: 7 is not a message"),
        ("[" * 100_000, "nested too deeply"),
        (LINES.encode("utf-16") + b"{", "line 6: this is not UTF-16"),
        ({"name": "a package"}, "is JSON with no conversation in it"),
        (b"%PDF-1.7", "is not text"),
        ("", "is empty"),
    ],
    ids=lambda value: "",
)
def test_a_broken_file_is_named_with_the_place_and_nothing_is_stored(words, saved, contents, message):
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        import_path(words, saved("bad.json", contents))
    assert words.count() == 0


def test_two_undated_files_may_begin_alike(words, saved):
    for reply in "AB":
        chat = [{"role": "user", "content": "Summarise my week"}, {"role": "assistant", "content": reply}]
        assert import_path(words, saved(f"{reply}.json", chat)).added == 2
