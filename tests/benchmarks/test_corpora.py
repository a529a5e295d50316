import pytest

from benchmarks.corpora import DataError, load


def test_locomo_keeps_the_answerable_questions_that_have_evidence(locomo):
    (conversation,) = load(locomo)
    assert load(locomo.parent) == [conversation]
    assert [(q.category, q.evidence) for q in conversation.questions] == [
        ("single-hop", ("D1:1",)),
        ("multi-hop", ("D1:2",)),
    ]
    first = conversation.messages[0]
    assert (first.name, f"{first.at:%F %R}") == ("Ana", "2023-05-08 13:56")


def test_longmemeval_is_one_list_or_a_file_for_each_question(write):
    items = [
        {
            "question_id": name,
            "question": "What do I play?",
            "answer": "The oboe",
            "question_type": "single-session-user",
            "question_date": "2023/06/01 (Thu) 10:00",
            "haystack_dates": ["2023/05/20 (Sat) 02:21", "2023/05/01 (Mon) 09:00"],
            "haystack_sessions": [
                [{"role": "user", "content": "I play the oboe.", "has_answer": True}],
                [{"role": "user", "content": "Hello."}],
            ],
        }
        for name in "ab"
    ]
    together = load(write("longmemeval_s", items))
    files = [write(f"split/{item['question_id']}.json.gz", item) for item in items]
    assert load(files[0].parent) == together
    assert [c.id for c in together] == ["a", "b"]
    assert [m.text for m in together[0].messages] == ["Hello.", "I play the oboe."]
    assert together[0].questions[0].evidence == (together[0].messages[1].id,)


@pytest.mark.parametrize("questions", ["probing_questions.json.gz", "probing_questions/probing_questions.json"])
def test_beam_is_a_chats_folder_or_a_folder_of_them(write, questions):
    turn = {"id": 0, "role": "user", "content": "I use Flask. ->-> 1,2", "time_anchor": "March-15-2024"}
    chat = write("100K/7/chat.json", [{"batch_number": 1, "turns": [[turn]]}])
    write("100K/7/topic.json", {"title": "Something else"})
    write(f"100K/7/{questions}", {"recall": [{"question": "Which?", "answer": "Flask", "source_chat_ids": {"a": [0]}}]})
    (conversation,) = load(chat.parent)
    assert load(chat.parent.parent) == [conversation]
    assert [(m.text, f"{m.at:%F}") for m in conversation.messages] == [("I use Flask.", "2024-03-15")]


def test_hotpotqa_is_one_library_with_labelled_sentences(hotpotqa):
    (library,) = load(hotpotqa)
    assert [(m.role, m.name) for m in library.messages] == [("document", "Pompeii"), ("document", "Etna")]
    assert library.questions[0].labelled_sentences == (" Vesuvius buried it.",)


def test_madial_asks_only_what_came_before_the_test_turn(madial):
    (conversation,) = load(madial)
    assert load(madial.parent) == [conversation]
    assert [m.id for m in conversation.messages] == ["2", "1", "0"]
    assert [(q.text, q.evidence) for q in conversation.questions] == [("<小林>:今天我又想起了国际象棋", ("1",))]


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"[1]", b'{"a": 1}', b"\x1f\x8b\x08", b"\xff\xfe"])
def test_a_file_of_another_kind_is_named(tmp_path, content):
    (tmp_path / "odd.json").write_bytes(content)
    with pytest.raises(DataError, match=r"odd\.json.*LoCoMo"):
        load(tmp_path)


def test_a_missing_path_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(DataError, match="Can't read"):
        load(tmp_path / "absent.json")
    with pytest.raises(DataError, match="no question"):
        load(tmp_path)


def test_conversations_that_would_share_a_store_are_refused(locomo):
    locomo.with_name("copy.json").write_bytes(locomo.read_bytes())
    with pytest.raises(DataError, match="2 conversations named 'conv-1'"):
        load(locomo.parent)
