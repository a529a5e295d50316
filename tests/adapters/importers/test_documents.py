import io
import shutil
import subprocess
import sys
import zipfile

import docx
import pytest
from fpdf import FPDF
from PIL import Image
from pypdf import PdfWriter

from biomem import InputError, LimitError
from biomem.adapters.importers import Skipped, import_path

HTML = """<!doctype html><meta charset=utf-8><title>Café  guide</title><script>track()</script><style>p {}</style>
<nav><a href="/">Home</a></nav><h1>Brewing<a class=headerlink href="#b">¶</a></h1>
<p>Set <a href="#x">max_heat</a> to 10<sup>2</sup>. <img alt="A kettle" src="data:image/png;base64,AAAA">
<ol><li>Grind<li>Pour, as <a href="https://a.test">here</a></ol>
<table><caption>Times</caption><tr><th>Tea<th>Cup<th>Minutes
<tr><td rowspan=2>Green<td>S|M<td>2<tr><td>L<td>3<!-- or | 4 --></table>
<table><tr><td><h2>Code</h2><pre>if hot:
    pour("```")</pre></table><details><summary>More</summary>None.</details>"""
MARKDOWN = """# Brewing

Set max_heat to 10^2^. A kettle

1. Grind
2. Pour, as [here](https://a.test)

Times

| Tea | Cup | Minutes |
| --- | --- | --- |
| Green | S\\|M | 2 |
| Green | L | 3 |

## Code

````
if hot:
    pour("```")
````

More

None."""


def picture():
    Image.new("L", (8, 8)).save(data := io.BytesIO(), "PNG")
    return data


def pdf(*pages):
    """A page with no text has a picture."""
    made = FPDF()
    made.set_font("helvetica")
    for text in pages:
        made.add_page()
        if text:
            made.text(10, 10, text)
        else:
            made.image(picture())
    return bytes(made.output())


def encrypted(password):
    writer = PdfWriter(io.BytesIO(pdf("Secret.")))
    writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(data := io.BytesIO())
    return data.getvalue()


def word():
    made = docx.Document()
    made.add_heading("Leave", 0)
    made.add_heading("Steps", 2)
    for step in ("Ask", "Wait"):
        made.add_paragraph(step, "List Number")
    made.add_picture(picture())
    cells = [cell for row in made.add_table(2, 2).rows for cell in row.cells]
    for cell, text in zip(cells, ("Kind", "Weeks", "Parental", "20"), strict=True):
        cell.text = text
    made.styles.add_style("Code", docx.enum.style.WD_STYLE_TYPE.PARAGRAPH)
    for line in ("if due:", "    ask()"):
        made.add_paragraph(line, "Code")
    made.save(data := io.BytesIO())
    return data.getvalue()


def records(memory):
    return sorted((hit.record for hit in memory.recall("", limit=100)), key=lambda record: record.source)


def test_a_pdf_is_one_document_whose_pages_can_be_counted(words, saved):
    report = import_path(words, saved("Manual.PDF", pdf("", "Descale monthly.", "", "Rinse twice.")))
    (record,) = records(words)
    assert (record.text, record.title) == ("\fDescale monthly.\f\fRinse twice.", "Manual")
    assert (record.metadata["total_pages"], record.metadata["first_line"], record.metadata.get("page")) == (
        4,
        None,
        None,
    )
    (skipped,) = report.skipped
    assert (skipped.what, skipped.examples, skipped.reason[-10:]) == ("page", ("page 1", "page 3"), "Manual.PDF")


def test_a_pdf_over_the_limit_is_split_at_pages(words, saved, monkeypatch):
    path = saved("a.pdf", pdf("Page one.", "Page two.", "Page three."))
    import_path(words, path)
    monkeypatch.setattr("biomem._arguments.MAX_TEXT_CHARS", 19)
    import_path(words, path)
    assert {r.metadata["page"]: r.text for r in records(words)} == {1: "Page one.\fPage two.", 3: "Page three."}


@pytest.mark.parametrize(
    ("name", "raw", "message"),
    [
        ("scan.pdf", pdf("", ""), "scan.pdf has no text. If it is a scan"),
        ("locked.pdf", encrypted("secret"), "locked.pdf is encrypted"),
        ("cut.pdf", pdf("A.")[:200], "cut.pdf is damaged"),
        ("empty.pdf", b"", "empty.pdf is damaged"),
        ("cut.docx", word()[:2000], "cut.docx is damaged"),
        ("zip.docx", b"PK\x05\x06" + bytes(18), "zip.docx is damaged"),
        ("deep.html", "<div>" * 2000 + "Deep.", "deep.html: The HTML is nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_a_file_that_gives_no_text_is_named_and_stops_no_other(words, saved, name, raw, message):
    with pytest.raises(InputError, match=message):
        import_path(words, saved(name, raw))
    report = import_path(words, saved("open.pdf", encrypted("")).parent)
    assert [error.startswith(message) for error in report.errors] == [True]
    assert [record.text for record in records(words)] == ["Secret."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_html_becomes_markdown(words, saved, encoding):
    import_path(words, saved("guide.htm", HTML.encode(encoding)))
    assert [(r.text, r.title, r.metadata["first_line"]) for r in records(words)] == [(MARKDOWN, "Café guide", None)]


def test_docx_becomes_markdown(words, saved):
    saved("~$leave.docx", b"Word's lock")
    report = import_path(words, saved("leave.docx", word()).parent)
    (record,) = records(words)
    assert record.text.split("\n\n") == [
        "# Leave",
        "## Steps",
        "1. Ask\n2. Wait",
        "| Kind | Weeks |\n| --- | --- |\n| Parental | 20 |",
        "```\nif due:\n    ask()\n```",
    ]
    assert (record.title, record.metadata["first_line"], report.errors) == ("Leave", None, ())


def test_docx_is_held_to_the_limit_when_unpacked(words, saved):
    with zipfile.ZipFile(path := saved("big.docx", word()), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2**21))
    with pytest.raises(LimitError, match="unpacked, is over the limit of 1 MB"):
        import_path(words, path, max_megabytes=1)


def test_docx_without_the_extra_names_it(saved):
    script = "import sys; sys.modules['mammoth'] = None; from biomem.adapters.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "import", saved("a.docx", word())]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "pip install '.[documents]'" in result.stderr) == (1, True)


def test_an_archive_gives_its_documents_but_not_chatgpts_copy_of_its_chats(words, saved):
    with zipfile.ZipFile(path := saved("export.zip", b""), "w") as archive:
        archive.writestr("conversations.json", '[{"role": "user", "content": "I live in Lima."}]')
        archive.writestr("chat.html", "<html><p>I live in Lima.")
        archive.writestr("app.html", "<html><script>start()</script>")
        archive.writestr("upload.pdf", pdf("A lease."))
        archive.writestr("leave.docx", word())
    report = import_path(words, path)
    assert (report.added, report.errors) == (3, ())
    assert Skipped(what="file", reason="without text", count=1, examples=("export.zip/app.html",)) in report.skipped


def test_a_table_in_a_folder_is_stored_as_it_is(words, saved):
    text = "\ntea\tminutes\tnote\ngreen\t2\t\n"
    import_path(words, saved("times.tsv", text).parent)
    assert [(r.text, r.title, r.metadata["first_line"]) for r in records(words)] == [(text, "times", 1)]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Body.\n", 1),
        ("\r\n\r\nBody.\r\n", 3),
        ("---\ntitle: Body.\n---\n\nBody.\n", 5),
        ("\n---\ntitle: Only this\n---\n", 2),
        ("---\nsummary: Put first.\n---\nBody.", None),
    ],
)
def test_a_note_knows_its_first_line(words, saved, text, line):
    import_path(words, saved("a.md", text))
    assert records(words)[0].metadata["first_line"] == line


def test_a_definition_knows_its_lines_after_they_move(words, saved):
    code = "import os\n\n\n# Why.\ndef a():\n    pass\n\n\ndef a():\n    pass\n"
    for text, lines in ((code, [0, 3, 8]), (f"\n\n{code}", [2, 5, 10])):
        import_path(words, saved("a.py", text))
        assert [record.metadata["first_line"] for record in records(words)] == lines


@pytest.fixture
def notes(words, saved):
    """An imported folder, `disk/notes`."""
    for name in ("a.md", "b.md", "inner/c.md", "edited.md", "deleted.md"):
        path = saved(f"disk/notes/{name}", f"The note {name}.")
    import_path(words, path.parent)
    return path.parent


@pytest.mark.parametrize(("moved_to", "imported"), [("disk/renamed", "disk/renamed"), ("disk/old/notes", "disk/old")])
def test_a_moved_folder_leaves_no_stale_copies(words, notes, moved_to, imported):
    top = notes.parent.parent
    (top / moved_to).parent.mkdir(exist_ok=True)
    new = notes.rename(top / moved_to)
    (new / "edited.md").write_text("New words.")
    (new / "deleted.md").unlink()
    assert import_path(words, top / imported).removed == 5
    assert [r.source for r in records(words)] == [f"{new}/{n}" for n in ("a.md", "b.md", "edited.md", "inner/c.md")]


def test_a_moved_file_leaves_no_stale_copy(words, notes, tmp_path):
    report = import_path(words, (notes / "a.md").rename(tmp_path / "a.md"))
    assert (report.added, report.removed, words.count()) == (1, 1, 5)


def test_a_copy_or_a_folder_with_one_file_in_common_removes_nothing(words, notes, saved, tmp_path):
    copy = shutil.copytree(notes, tmp_path / "copy")
    assert import_path(words, copy).removed == 0
    shutil.rmtree(notes)
    shutil.rmtree(copy)
    other = saved("other/a.md", "The note a.md.")
    assert (import_path(words, other.parent).removed, import_path(words, other).removed, words.count()) == (0, 0, 11)


def test_what_only_an_unmounted_disk_has_is_kept_and_reported(words, notes, tmp_path):
    copy = notes.rename(tmp_path / "copy")  # An empty mount point is left.
    (copy / "deleted.md").unlink()
    report = import_path(words, copy)
    assert [record.source for record in records(words) if "/disk/" in record.source] == [f"{notes}/deleted.md"]
    assert [(s.examples, "may be unmounted" in s.reason) for s in report.skipped] == [(("deleted.md",), True)]
    notes.mkdir()
    assert import_path(words, notes).removed == 1


def test_a_pdfs_running_header_and_footer_stay_out_of_its_sentences(memory, tmp_path):
    document = FPDF()
    document.set_font("Helvetica")
    for number, (first, last) in enumerate(
        [("Terms.", "We may not"), ("keep it.", "Pets are"), ("welcome.", "Bye.")], 1
    ):
        document.add_page()
        document.multi_cell(0, 10, f"Acme Lettings\n{first}\n{last}\nPage {number} of 3")
    document.output(tmp_path / "terms.pdf")
    import_path(memory, tmp_path / "terms.pdf")
    assert memory.recall("")[0].record.text == "Acme Lettings\nTerms.\nWe may not\fkeep it.\nPets are\fwelcome.\nBye."
