import os
import re
from datetime import UTC, datetime

import pytest

from biomem import InputError
from biomem.adapters.importers import export_markdown, import_path
from biomem.adapters.importers._definitions import split_definitions

NOTE = (
    "---\ntitle: Café list\ndate: 25 March 2024\ntags: [food, '#oslo']\nrating: 5\n---\nTry Risø. See [[Harbour|it]].\n"
)
CHAT = [{"role": "user", "content": "I live in Lima."}]


def documents(memory):
    return {hit.record.title: hit.record for hit in memory.recall("", limit=100)}


@pytest.mark.parametrize("raw", [NOTE.encode(), NOTE.replace("\n", "\r\n").encode("utf-16"), NOTE.encode("cp1252")])
def test_front_matter_gives_the_labels_and_wiki_links_give_edges(words, saved, raw):
    saved("places/harbour.MD", "# The old port\n\nBoats leave hourly.")
    import_path(words, saved("cafes.md", raw).parent)
    note = documents(words)["Café list"]
    assert (note.text, note.tags) == ("Try Risø. See [[Harbour|it]].", ("food", "oslo"))
    assert (note.at, note.metadata["properties"]["rating"]) == (datetime(2024, 3, 25, tzinfo=UTC), "5")
    assert [hit.record.title for hit in words.neighbors(note.id)] == ["The old port"]


@pytest.mark.parametrize("text", ["---\na: [\n---\nBody", "---\nJust a rule\n---\nBody", "---\na:\n  b: c\n---\nBody"])
def test_what_is_not_flat_front_matter_stays_in_the_text(words, saved, text):
    import_path(words, saved("odd.md", text))
    assert documents(words)["odd"].text == text


def test_only_the_link_lines_that_repeat_a_wiki_link_are_left_out(words, saved):
    kept = "See [[tea]] and [the shop].\n\n[the shop]: shop.md"
    import_path(
        words, saved("a.md", f'{kept}\n\n[//begin]: # "Generated"\n[tea]: ../tea.md "Tea"\n[//end]: # "Generated"\n')
    )
    assert documents(words)["a"].text == kept


def test_a_second_import_updates_what_changed_and_removes_what_is_gone(words, saved):
    same, changed, gone = (saved(f"notes/{name}.txt", f"The {name} note.") for name in ("same", "changed", "gone"))
    os.utime(same, (1_700_000_000, 1_700_000_000))
    saved("notes/code.py", "def old():\n    pass\n\n\ndef kept():\n    pass\n")
    import_path(words, saved("notes-2/other.txt", "A neighbour.").parent)
    words.add_document("Mine.", source=str(gone.with_name("mine.txt")), title="mine")
    assert import_path(words, same.parent).added == 5
    same.touch()
    changed.write_text("New words.")
    gone.unlink()
    saved("notes/code.py", "def kept():\n    pass\n")
    report = import_path(words, same.parent)
    assert (report.added, report.updated, report.removed) == (0, 2, 2)  # `kept` is on other lines.
    assert documents(words).keys() == {"same", "changed", "kept (code.py)", "other", "mine"}
    assert documents(words)["same"].at.year == 2023
    assert documents(words)["changed"].text == "New words."
    gone.write_text("Back again.")
    assert import_path(words, same.parent).added == 1


def test_a_broken_file_is_reported_keeps_its_old_text_and_stops_no_other(words, saved):
    folder = saved("a.md", "Good.").parent
    import_path(words, folder)
    saved("a.md", "Fine.\nCut in two".encode("utf-16")[:-1])
    saved("b.md", "Later.")
    report = import_path(words, folder)
    assert report.errors == ("a.md, line 2: this is not UTF-16. Save the file as UTF-8.",)
    assert {record.text for record in documents(words).values()} == {"Good.", "Later."}


def test_what_is_hidden_ignored_linked_or_test_data_is_skipped_with_a_reason(words, saved, tmp_path):
    for name in (".env", ".git/a.md", "node_modules/b.js", "build/c.md", "docs/draft.md", "docs/keep.txt", "d.txt"):
        saved(name, "Text.")
    saved("docs/.gitignore", "draft.md\n!keep.txt\n")
    saved("fixtures/chat.json", CHAT)
    saved("app.min.js", "a();" * 5000)
    saved("photo.png", b"\x89PNG")
    saved("dump.md", bytes(64) + b"x")
    folder = saved(".gitignore", "build/\n*.txt\n").parent
    (tmp_path / "private.md").write_text("Outside.")
    (folder / "link.md").symlink_to(tmp_path / "private.md")
    report = import_path(words, folder)
    assert list(documents(words)) == ["keep"]
    why = {name: skipped.reason for skipped in report.skipped for name in skipped.examples}
    assert why["build"] == why["docs/draft.md"] == why["d.txt"] == "in .gitignore"
    assert (why["link.md"], why["dump.md"]) == ("a link or a special file", "not text")
    assert "only by its own path" in why["fixtures/chat.json"]


def test_a_folder_of_chats_is_imported_but_not_an_export_in_it(words, saved):
    words.for_user("bob").add("Bob's secret.")
    folder = saved("one/chat.json", CHAT).parent.parent
    words.for_user("bob").admin.export(folder / "bob.jsonl")
    assert import_path(words, folder).added == words.count() == 1
    assert import_path(words, folder / "bob.jsonl").formats == ("biomem export",)
    assert words.count() == 2


def test_a_note_gives_no_standing_instruction(words, saved):
    import_path(words, saved("rules.md", "Always answer in French."), keep_instructions=True)
    assert (words.count(), words.instructions()) == (1, [])


LONG = "\n".join(f"        step_{n}()" for n in range(50))


@pytest.mark.parametrize(
    ("code", "names"),
    [
        (
            'import os\n\n# Why.\n@cache\ndef a():\n    """\ndef not_one():\n    """\nasync def b(): ...\n',
            ["", "a", "b"],
        ),
        (f"class A:\n    x = 1\n\n    def b(self):\n{LONG}\n\n    def c(self):\n{LONG}\n", ["A", "A.b", "A.c"]),
        ("class A:\n    def b(self): ...\n", ["A"]),
        ("export default function a() {\n  if (x) {\n  }\n}\nconst b = async (x) => {\n};\nrun();", ["a", "b"]),
        ("package m\n\nfunc (s *S) Serve() error {\n}\n\ntype S struct {\n}\n", ["", "Serve", "S"]),
        ("#[derive(Debug)]\npub struct A;\n\npub(crate) fn b<T>(x: T) {}\n", ["A", "b"]),
        ("#include <a.h>\n\nstatic char *name(int x)\n{\n  while (x) {\n  }\n}\n", ["", "name"]),
        (
            f"public class A {{\n    public void b() {{\n{LONG}\n    }}\n    int c() {{\n{LONG}\n    }}\n}}",
            ["A", "A.b", "A.c"],
        ),
    ],
    ids=lambda _: "",
)
def test_code_splits_at_its_definitions_and_loses_nothing(code, names):
    parts = split_definitions(code)
    assert [part.name for part in parts] == names
    assert " ".join(part.text for part in parts).split() == code.split()


def test_a_definition_is_recalled_whole_with_its_comment(words, saved):
    wanted = "# Gulls count double.\n@cache\ndef tally_seabirds(rows):\n    total = sum(rows)\n    return total"
    import_path(words, saved("survey.py", f"def load():\n    pass\n\n\n{wanted}\n"))
    assert [item.text for item in words.context("tally_seabirds").items] == [f"```python\n{wanted}\n```"]


def test_markdown_pages_link_to_pages_that_exist(words, saved, tmp_path):
    saved("harbour.md", "# The old port\n\nBoats leave hourly.")
    import_path(words, saved("cafes.md", NOTE.replace("Harbour", "harbour")).parent)
    words.link(words.remember("../CON: a/b?").id, words.remember("../con: A/B?").id)
    for text in ("My sister is allergic to sesame.", "My sister is allergic to cats."):
        words.add(text, session="../family")
    words.context("What is my sister allergic to?", session="../family")
    words.crystallize("../family")
    out = tmp_path / "out"
    files = export_markdown(words, out)
    assert sorted(files) == sorted(out.rglob("*.md"))
    assert sorted(path.parent.name for path in files) == [
        *["documents"] * 2,
        *["notes"] * 2,
        "out",
        "sessions",
        "summaries",
    ]
    pages = {path.stem: path.read_text(encoding="utf-8") for path in files}
    links = [link for text in pages.values() for link in re.findall(r"\[\[([^]|#]+)(?:#([^]]+))?", text)]
    assert all(name in pages and (not heading or f"## {heading}\n" in pages[name]) for name, heading in links)
    assert ("family", "1. user") in links
    other = words.for_user("other")
    import_path(other, out)
    assert (documents(other)["Café list"].at, documents(other)["Café list"].tags) == (
        documents(words)["Café list"].at,
        ("food", "oslo"),
    )
    with pytest.raises(InputError, match="not an empty folder"):
        export_markdown(words, out)


@pytest.mark.parametrize("date", ["March 2024", "2024", "2024-03"])
def test_a_note_dated_without_a_day_is_kept(words, saved, date):
    assert import_path(words, saved("note.md", f"---\ndate: {date}\n---\nPrune the pear tree.")).added == 1


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Mieszkam w Łodzi, a moja siostra ma pszczoły.", "cp1250"),
        ("Bydlím v Plzni, u řeky.", "cp1250"),
        ("Я живу в Казани.", "cp1251"),
        ("I live in Tromsø, and it’s wet.", "cp1252"),
        ("Aš gyvenu Šiauliuose, o mano sesuo augina bites kaime, prie ežero. Ačiū už žinutę.", "cp1257"),
        ("İstanbul'da yaşıyorum.", "cp1254"),
        ("田中さんは東京に住んでいます。", "cp932"),
        ("The build is \x1b[31mred\x1b[0m.", "ascii"),
        ("Plain words.\n" * 16_000 + "And a café.", "utf-8"),
    ],
    ids=lambda value: value[:8],
)
def test_a_note_is_read_in_its_own_encoding(words, saved, text, encoding):
    import_path(words, saved("note.txt", text.encode(encoding)))
    assert documents(words)["note"].text == text
