"""Chats as CSV or text, logs of several users, archives in archives, and exports with a broken part."""

import io
import json
import zipfile

import pytest

from biomem import InputError
from biomem.adapters.importers import import_path
from tests.conversations import assistant, user

CHAT = [user("I moved to Oslo."), assistant("Noted.")]


def said(memory):
    records = [record for session in memory.sessions() for record in memory.history(session)]
    return [(r.name or r.role, r.text, r.at and f"{r.at:%m-%d %H:%M}") for r in records]


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "text", "speakers"),
    [
        ("a.csv", 'role,content,at\nuser,"Hi, I\nmoved.",2024-03-22T21:30\nbot,Noted.,2024-03-22T21:31', None),
        (
            "a.csv",
            'Chat\n\nTime;Sender;Text\n22.03.2024 21:30;Me;"Hi, I\nmoved."\n22.03.2024 21:31;Ida;Noted.',
            "user Ida",
        ),
        (
            "a.txt",
            "\x1b[32m[2024-03-22 21:30] User:\x1b[0m Hi, I\nmoved.\n\n[2024-03-22 21:31] Assistant: Noted.",
            None,
        ),
        ("a.txt", "3/22/24, 9:30\u202fPM - Ola: Hi, I\nmoved.\n3/22/24, 9:31\u202fPM - Ida: Noted.", "Ola Ida"),
        ("a.txt", "[22.03.24, 21:30:05] Ola: Hi, I\nmoved.\n[22.03.24, 21:31:00] Ida: Noted.", "Ola Ida"),
    ],
)
def test_a_chat_as_csv_or_text_gives_messages_with_speakers_and_times(words, saved, name, text, speakers):
    assert [import_path(words, saved(name, text)).added for _ in range(2)] == [2, 0]
    first, second = (speakers or "user assistant").split()
    assert said(words) == [(first, "Hi, I\nmoved.", "03-22 21:30"), (second, "Noted.", "03-22 21:31")]


@pytest.mark.parametrize(
    "text", ["User: admin\nModel: X200", "2024-03-22 21:30 - ERROR: disk full", "name,price\nkettle,20"]
)
def test_a_form_a_log_or_a_table_stays_a_document(words, saved, text):
    import_path(words, saved("a.txt", text))
    assert [hit.record.role for hit in words.recall("")] == ["document"]


def test_a_log_of_several_users_is_refused_or_split(words, saved):
    rows = [{**user("I live in Oslo."), "user_id": "ann"}, assistant("Hi."), {**user("I live in Lima."), "user_id": 7}]
    log = saved("log.jsonl", "\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match="'user_id' names 2 users"):
        import_path(words, log)
    assert words.users() == []
    import_path(words, log, split_users=True)
    texts = {name: [text for _, text, _ in said(words.for_user(name))] for name in words.users()}
    assert texts == {"ann": ["I live in Oslo.", "Hi."], "7": ["I live in Lima."]}


def test_two_files_of_a_folder_are_not_merged_into_one_person(words, saved):
    for name in ("ann", "bob"):
        folder = saved(f"{name}.json", {"user_id": name, "messages": CHAT}).parent
    assert "'user_id' names 2 users" in import_path(words, folder).errors[0]
    assert words.users() == []


@pytest.mark.parametrize("in_folder", [False, True])
def test_archives_inside_archives_are_read(words, saved, in_folder):
    file = saved("export.zip", zipped(part_zip=zipped(chat_json=json.dumps(CHAT))))
    assert import_path(words, file.parent if in_folder else file).added == 2


def test_archives_are_read_only_so_deep_and_so_large(words, saved):
    data = zipped(chat_json=json.dumps(CHAT))
    for _ in range(4):
        data = zipped(part_zip=data)
    assert "inside 4 other archives" in import_path(words, saved("deep.zip", data)).errors[0]
    large = zipped(a_zip=zipped(a_md="word " * 150_000), b_zip=zipped(b_md="word " * 150_000))
    assert "b.zip" in import_path(words, saved("large.zip", large), max_megabytes=1).errors[0]


def test_an_entry_that_is_no_conversation_is_reported_and_the_rest_imported(words, saved):
    report = import_path(words, saved("export.json", [{"messages": CHAT}, {"version": 2}]))
    assert (report.added, len(report.errors), "item 2" in report.errors[0]) == (2, 1, True)


def test_two_undated_chats_that_open_alike_stay_apart(words, saved):
    for name, text in (("a.json", "I keep bees."), ("b.json", "I keep goats.")):
        import_path(words, saved(name, [*CHAT, user(text)]))
    assert [len(words.history(session)) for session in words.sessions()] == [3, 3]


def test_a_closing_shell_command_is_no_rewind_and_what_was_typed_mid_turn_is_kept(words, saved):
    def event(uuid, parent, text, role="user", **more):
        head = {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "s"}
        return {**head, "message": {"role": role, "content": text}, **more}

    queued = {"type": "queued_command", "prompt": "Use tabs."}
    events = [
        event("c", None, "Caveat: local commands follow.", isMeta=True),
        event("u", "c", "Tidy the parser."),
        {"type": "attachment", "uuid": "q", "parentUuid": "u", "sessionId": "s", "attachment": queued},
        event("a", "q", "Tidied.", "assistant"),
        event("b", "c", "<bash-input>ls</bash-input>"),
    ]
    import_path(words, saved("s.jsonl", "\n".join(map(json.dumps, events))))
    assert [text for _, text, _ in said(words)] == ["Tidy the parser.", "Use tabs.", "Tidied."]


def test_a_notes_description_is_searched(words, saved):
    import_path(words, saved("a.md", "---\ndescription: How to descale the kettle\n---\nUse vinegar."))
    assert "vinegar" in words.recall("descale")[0].record.text
