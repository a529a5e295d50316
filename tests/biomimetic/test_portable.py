import json
import os

import pytest
import sqlalchemy as sa

from biomem import InputError
from biomem.admin._statistics import attention, label_session, session_list
from biomem.history._chat_history import ChatHistory
from biomem.store import _schema

QUESTIONS = ("Where do I live?", "What is my sister allergic to?", "and when did I say that?", "Which kettle is it?")


def fill(memory):
    """Something in every column of every table."""
    said = [
        ("I live in Paris.", "2024-03-02"),
        ("Always answer in French.", "2024-03-03"),
        ("My sister is allergic to sesame. She told me last week.", "2024-04-01"),
        ("My sister is allergic to cats too.", "2024-04-02"),
        ("We moved to Oslo.", "2024-09-14"),
    ]
    memory.add_messages([{"role": "user", "content": text, "at": at} for text, at in said], session="life")
    memory.add("Odd \0 bytes \ud800 and a \u2028 separator", name="Zoë", session="odd", metadata={"n": [1, None]})
    memory.add("My PIN is 4821.", id="pin")
    memory.forget("pin")
    memory.hide(memory.add("My locker is number 12.", expires="2030-01-01").id)
    note = memory.remember("The kettle is blue.", id="kettle", tags=["home"], triggers=["kettle"])
    memory.update("kettle", text="The kettle is red.")
    memory.update("kettle", text="The kettle is green.")
    memory.link(note.id, memory.add_document("Descale it monthly. See [[Tea]].", source="care.md", title="Care").id)
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    turn = [
        {"role": "user", "content": "Will it rain in Oslo?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "Dry all day.", "tool_call_id": "c1"},
    ]
    for reply in ("It stays dry.", "No rain today."):
        more = [{"role": "assistant", "content": reply}, {"role": "user", "content": "Good. And my sister's allergy?"}]
        memory.assemble([*turn, *more], session="trip")
    memory.engrams.record("Book a train", "trains", id="e", reply="Booked.")
    memory.engrams.record("Book a train", "trains", id="e", success=False)
    ChatHistory(memory._view, "odd").clear()
    for _ in range(4):
        memory.context("What is my sister allergic to?", session="life")
    assert memory.crystallize("life")
    label_session(memory._view, "life", title="Life", tags=("own",))
    return memory


def lines_of(memory, path):
    memory.admin.export(path)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture
def exported(words, tmp_path):
    return lines_of(fill(words), tmp_path / "all.jsonl")


@pytest.fixture
def fresh(open_memory):
    return open_memory("fresh", embedder="none")


def test_another_store_gives_the_same_prompts_turn_after_turn(open_memory, tmp_path):
    source, target = open_memory("a"), open_memory("b")
    # So that a record's number differs between the store, the file and the other store.
    source.for_user("bob").add_messages([{"role": "user", "content": f"Bob's secret {n}."} for n in range(3)])
    target.for_user("eve").add_messages([{"role": "user", "content": f"Eve's secret {n}."} for n in range(7)])
    lines = lines_of(fill(source), tmp_path / "a.jsonl")
    target.admin.import_(tmp_path / "a.jsonl")
    assert "secret" not in json.dumps(lines)
    assert lines_of(target, tmp_path / "b.jsonl") == lines
    assert attention(target._view, "life").active == attention(source._view, "life").active != ()
    assert target.admin.check().ok

    def seen(memory):
        contexts = [memory.context(question, session="life", budget=200) for question in QUESTIONS]
        prompt = memory.assemble([{"role": "user", "content": "Where do I live?"}], session="new", advance=False)
        shown = [(context.text, [(c.score, c.signals) for c in context.explain().candidates]) for context in contexts]
        return shown, prompt.messages, memory.facts(superseded=True), memory.instructions()

    expected = seen(source)
    assert "Oslo" in expected[0][0][0]
    assert seen(target) == expected


def test_every_column_of_every_table_arrives(words, exported, fresh, tmp_path):
    """It fails when the ledger gains a table or a column that the export lacks."""
    fresh.admin.import_(tmp_path / "all.jsonl")

    def column(memory, column):
        with memory._view.engine.ledger.reading() as connection:
            values = connection.execute(sa.select(column)).scalars()
            return sorted(repr(json.loads(v) if isinstance(v, str) and v[:2] in ('{"', "[[") else v) for v in values)

    for table in set(_schema.tables.sorted_tables) - {_schema.meta, _schema.spaces, _schema.stamps}:
        # These count one store's own writes, as does a part of `attention`. An export leaves nothing `pending`.
        for name in set(table.c.keys()) - {"space", "revision", "written", "seq", "attention", "pending"}:
            assert column(fresh, table.c[name]) == column(words, table.c[name]), name
            assert set(column(words, table.c[name])) - {"None"}, f"fill() should use {table.name}.{name}"


def test_versions_and_tombstones_go_on_working(exported, fresh, tmp_path):
    fresh.admin.import_(tmp_path / "all.jsonl")
    fresh.update("kettle", text="The kettle is black.")
    assert [version.text.split()[-1] for version in fresh.versions("kettle")] == ["blue.", "red.", "green."]
    assert fresh.add_messages([{"role": "user", "content": "My PIN is 4821.", "id": "pin"}]) == []
    assert "4821" not in json.dumps(exported)


def test_a_second_import_adds_nothing_and_brings_back_nothing_forgotten(words, exported, tmp_path):
    before = words.count()
    assert words.admin.import_(tmp_path / "all.jsonl").records == 0
    words.forget(where={"session": "life"})
    restored = words.admin.import_(tmp_path / "all.jsonl")
    assert (restored.records, restored.sessions, words.count()) == (0, 0, before - 5)
    assert restored.forgotten >= 5
    assert "sesame" not in json.dumps(lines_of(words, tmp_path / "again.jsonl"))


def test_a_summary_of_a_record_that_was_forgotten_here_stays_out(exported, fresh, tmp_path):
    quoted = next(line for line in exported if line.get("text", "").startswith("My sister is allergic to sesame"))
    fresh.add(quoted["text"], id=quoted["id"], session="life")
    fresh.forget(quoted["id"])
    fresh.admin.import_(tmp_path / "all.jsonl")
    assert "sesame" not in json.dumps(lines_of(fresh, tmp_path / "again.jsonl"))


def test_a_session_of_the_same_name_is_continued(exported, fresh, tmp_path):
    fresh.add_messages([{"role": "user", "content": text} for text in ("One.", "Two.")], session="life")
    fresh.admin.import_(tmp_path / "all.jsonl")
    assert [record.text for record in fresh.history("life")][:3] == ["One.", "Two.", "I live in Paris."]


def test_a_store_with_another_embedder_embeds_it_again(exported, memory_elsewhere, tmp_path):
    memory_elsewhere.admin.import_(tmp_path / "all.jsonl")
    assert "sesame" in memory_elsewhere.context("Which food can't my sibling eat?", session="life").text
    assert [(s.title, s.tags) for s in session_list(memory_elsewhere._view) if s.title] == [("Life", ("own",))]
    assert memory_elsewhere.admin.check().ok


@pytest.fixture
def memory_elsewhere(open_memory):
    return open_memory("elsewhere")


def test_an_edited_or_hand_written_line_is_analysed_again(exported, fresh, tmp_path):
    next(line for line in exported if line.get("id") == "kettle")["text"] = "The samovar is copper."
    exported.insert(1, {"kind": "record", "id": "new", "role": "User", "text": "I work at Fjordline."})
    fresh.admin.import_(write(tmp_path / "edited.jsonl", exported))
    assert fresh.recall("samovar")[0].record.id == "kettle"
    assert "Fjordline" in [fact.object for fact in fresh.facts()]
    assert fresh.admin.check().ok


def test_it_may_be_saved_again_on_windows(words, exported, fresh, tmp_path):
    path = tmp_path / "all.jsonl"
    path.write_bytes(path.read_bytes().decode().replace("\n", "\r\n\r\n").encode("utf-16"))
    fresh.admin.import_(path)
    assert lines_of(fresh, tmp_path / "again.jsonl") == exported


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines.pop(), "cut short"),
        (lambda lines: lines.pop(0), "not a biomem export"),
        (lambda lines: lines[0].update(biomem_export=3), "version 3.*Upgrade"),
        (lambda lines: lines[3].pop("text"), "line 4: the key 'text' is missing"),
        (lambda lines: lines[3].update(at="soon"), "line 4: at='soon'"),
        (lambda lines: lines[3].update(state="asleep"), "line 4: state='asleep'"),
        (lambda lines: lines[3].update(links=[7]), "line 4: a value has the wrong shape"),
        (lambda lines: lines.insert(3, ["x"]), "line 4"),
        (lambda lines: lines.insert(3, {"kind": "session", "name": "s", "attention": {"working": {"a": 1}}}), "line 4"),
        (lambda lines: lines.append({"kind": "end"}), "goes on"),
    ],
)
def test_a_broken_export_is_refused_whole(words, fresh, tmp_path, spoil, message):
    words.add_messages([{"role": "user", "content": f"Number {n}."} for n in range(3)])
    lines = lines_of(words, tmp_path / "all.jsonl")
    spoil(lines)
    with pytest.raises(InputError, match=rf"bad\.jsonl.*{message}"):
        fresh.admin.import_(write(tmp_path / "bad.jsonl", lines))
    assert fresh.count() == 0


def test_the_file_is_private_and_a_wrong_path_is_a_clear_error(words, tmp_path):
    words.admin.export(tmp_path / "mine.jsonl")
    assert os.name == "nt" or (tmp_path / "mine.jsonl").stat().st_mode & 0o077 == 0
    for path, message in ((tmp_path, "is not a file"), (tmp_path / "no" / "x.jsonl", "Can't write")):
        with pytest.raises(InputError, match=message):
            words.admin.export(path)
    with pytest.raises(InputError, match="Can't read"):
        words.admin.import_(tmp_path / "absent.jsonl")


def test_an_export_never_replaces_a_ledger(open_memory, tmp_path):
    memory = open_memory(embedder="none")
    memory.add("The kettle is blue.")
    with pytest.raises(InputError, match="belongs to a store"):
        memory.admin.export(tmp_path / "store" / "ledger.sqlite3")
    assert memory.count() == 1
