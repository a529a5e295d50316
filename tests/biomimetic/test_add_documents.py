import zlib
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_text_splitters import RecursiveCharacterTextSplitter
from llama_index.core import Document as LlamaDocument
from llama_index.core import SimpleDirectoryReader
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.schema import NodeWithScore, TextNode

from biomem import InputError, Synced
from biomem.adapters.langchain import BiomemStore

PARAGRAPHS = [f"The {animal} is fed at {hour} o'clock." for hour, animal in enumerate(["otter", "lynx", "heron"], 2)]
PAGE = "<!DOCTYPE html><html><head><title>Zoo</title><style>p {}</style></head><h1>Hours</h1><p>From nine.</html>"


def pages(*texts, source="zoo.pdf"):
    return [Document(text, metadata={"source": source, "page": page}) for page, text in enumerate(texts)]


def chunks(paragraphs, *, offsets):
    splitter = RecursiveCharacterTextSplitter(chunk_size=45, chunk_overlap=0, add_start_index=offsets)
    return splitter.split_documents([Document("\n\n".join(paragraphs), metadata={"source": "zoo.md"})])


def records(memory):
    return [hit.record for hit in memory.recall("", limit=1000)]


def texts(memory):
    return sorted(record.text for record in records(memory))


def counts(result):
    return result.added, result.updated, result.unchanged, result.removed


def test_giving_a_source_again_replaces_skips_and_removes_its_parts(words):
    assert words.add_documents([*pages("One.", "Two.", "Three."), *pages("Other.", source="b.pdf")]).added == 4
    result = words.add_documents(iter(pages("One.", "Second.")))
    assert result == Synced(added=0, updated=1, unchanged=1, removed=1, blank=0, textless=())
    assert texts(words) == ["One.", "Other.", "Second."]
    (second,) = words.recall("", where={"page": 1})
    assert [version.text for version in words.versions(second.record.id)] == ["Two."]


@pytest.mark.parametrize("offsets", [True, False])
def test_a_part_that_only_moved_is_not_embedded_again(open_memory, offsets):
    embedded = []

    def embedder(given):
        embedded.extend(given)
        return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=16) for text in given]

    memory = open_memory(embedder=embedder)
    memory.add_documents(chunks(PARAGRAPHS, offsets=offsets))
    embedded.clear()
    moved = chunks(["Tickets are sold at the north gate.", *PARAGRAPHS], offsets=offsets)
    assert counts(memory.add_documents(moved)) == ((1, 3, 0, 0) if offsets else (1, 0, 3, 0))
    assert embedded == ["Tickets are sold at the north gate."]
    assert {r.text: r.metadata for r in records(memory)} == {
        chunk.page_content: {**chunk.metadata, "first_line": None} for chunk in moved
    }
    assert memory.recall("lynx")[0].record.text == PARAGRAPHS[1]
    assert counts(memory.add_documents(moved)) == (0, 0, 4, 0)
    assert memory.admin.check().ok


def test_parts_with_one_position_or_one_text_are_all_kept(words):
    given = [Document(text, metadata={"source": "a.pdf", "page": 0, "importance": 0.5}) for text in ("A.", "B.", "A.")]
    assert counts(words.add_documents(given)) == (3, 0, 0, 0)
    assert counts(words.add_documents(given)) == (0, 0, 3, 0)
    assert counts(words.add_documents(given[1:])) == (0, 0, 2, 1)
    assert texts(words) == ["A.", "B."]


def test_a_long_generator_of_mixed_sources_is_stored_as_it_comes(words):
    seen, stored_meanwhile = [], []

    def rows():
        for row in range(600):
            yield Document(f"Row {row}.", metadata={"source": f"{row % 2}.csv", "row": row // 2})
        stored_meanwhile.append(words.count())

    assert words.add_documents(rows(), progress=lambda *step: seen.append(step)).added == 600
    assert stored_meanwhile == [512]
    assert (seen[0], seen[-1]) == ((256, None), (600, 600))
    assert counts(words.add_documents(rows())) == (0, 0, 600, 0)
    assert all(record.metadata["first_line"] is None for record in records(words))


def test_a_generator_that_fails_removes_and_overwrites_nothing(words):
    words.add_documents(pages("One.", "Two."))

    def failing():
        yield from pages("Changed.")
        yield from pages(*(f"Page {n}." for n in range(300)), source="b.pdf")
        raise OSError("The disk is gone.")

    with pytest.raises(OSError, match="disk is gone"):
        words.add_documents(failing())
    assert {hit.record.text for hit in words.recall("", where={"source": "zoo.pdf"})} == {"One.", "Two."}


def test_blank_pages_are_counted_and_a_scan_is_named(words, caplog):
    result = words.add_documents([*pages("One.", " \n"), *pages("", "", source="scan.pdf")])
    assert (result.added, result.blank, result.textless) == (1, 3, ("scan.pdf",))
    assert "scan.pdf has no text" in caplog.text


def test_llamaindex_files_and_their_nodes_replace_each_other(words, tmp_path):
    (folder := tmp_path / "zoo").mkdir()
    (folder / "zoo.txt").write_text(whole := "\n\n".join(PARAGRAPHS))
    words.add_documents(SimpleDirectoryReader(folder).load_data())
    assert [(r.text, r.source, "first_line" in r.metadata) for r in records(words)] == [
        (whole, str(folder / "zoo.txt"), False)
    ]
    splitter = TokenTextSplitter(chunk_size=14, chunk_overlap=0, include_metadata=False)
    for expected in ("added", "unchanged"):
        nodes = splitter([LlamaDocument(text=whole)])
        for node in nodes:
            node.metadata["file_path"] = str(folder / "zoo.txt")
        assert getattr(words.add_documents(nodes), expected) == len(nodes) == words.count() > 1
    assert all(whole.startswith(r.text, r.metadata["start_index"]) for r in records(words))


@pytest.mark.parametrize(
    ("document", "source", "kept"),
    [
        (Document("A.", metadata={"source": Path("a.md")}), "a.md", {}),
        (Document("A.", id="faq-1"), "faq-1", {}),
        (Document("A.", metadata={"source": "a.md", "start_index": -1}), "a.md", {"first_line": None}),
        (Document("A.", metadata={"filename": "a.pdf", "page_number": 2}), "a.pdf", {"page_label": "2"}),
        (LlamaDocument(text="A.", id_="faq-1"), "faq-1", {}),
        (LlamaDocument(text="A.", metadata={"url": "https://a.test"}), "https://a.test", {"first_line": None}),
        (LlamaDocument(text="A.", metadata={"file_name": "a.pdf", "page_label": "iv"}), "a.pdf", {"page_label": "iv"}),
        (
            LlamaDocument(text="A.", metadata={"source": "3", "file_path": "a.pdf", "total_pages": 9}),
            "a.pdf",
            {"page_label": "3", "total_pages": 9},
        ),
        (NodeWithScore(node=TextNode(text="A.", start_char_idx=7)), None, {"start_index": 7, "first_line": None}),
    ],
)
def test_the_source_and_the_place_are_found_where_loaders_put_them(words, document, source, kept):
    words.add_documents([document])
    (record,) = records(words)
    assert (record.text, record.source) == ("A.", source)
    assert kept.items() <= record.metadata.items()


def test_documents_with_no_source_are_neither_doubled_nor_taken_for_each_other(words):
    for _ in range(2):
        words.add_documents([Document("A."), LlamaDocument(text="B.")])
        words.add_documents([Document("C.")])
    assert texts(words) == ["A.", "B.", "C."]
    edited = LlamaDocument(text="D.")
    words.add_documents([edited])
    edited.set_content("E.")
    words.add_documents([edited])
    assert texts(words) == ["A.", "B.", "C.", "E."]


def test_metadata_that_is_not_json_is_converted_and_the_callers_is_left_alone(words):
    given = {"source": "a.pdf", "page": np.int64(2), "day": date(2024, 3, 1), "score": float("nan"), 7: {"x"}}
    words.add_documents([document := Document("A.", metadata=dict(given))])
    expected = {"source": "a.pdf", "page": 2, "day": "2024-03-01", "score": None, "7": ["x"], "first_line": None}
    assert records(words)[0].metadata == expected
    assert document.metadata.keys() == given.keys()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (Document("A."), "not Document. Put them in a list"),
        (LlamaDocument(text="A."), "not Document. Put them in a list"),
        ("A.", "not str"),
        ([Document("A."), "B."], "Document 1: It is a str"),
        ([Document("A.", metadata={"importance": "high"})], "Document 0: .*importance"),
    ],
)
def test_what_is_no_document_is_refused_by_its_place(words, given, message):
    with pytest.raises(InputError, match=message):
        words.add_documents(given)
    assert words.count() == 0


async def test_the_async_twin_fills_a_library(words):
    seen = []
    await words.library("zoo").aadd_documents(pages(*PARAGRAPHS), progress=lambda *step: seen.append(step))
    assert words.for_user("ida", libraries=["zoo"]).recall("heron")[0].record.metadata["page"] == 2
    assert set(seen) == {(3, 3)}


def test_add_document_replaces_by_source_page_and_offset(words):
    places = [{"page": 0}, {"page": 1}, {"page": 1, "start_index": 40}, {"page_label": "iv"}, {}]
    for edition in ("Old", "New"):
        for number, place in enumerate(places):
            words.add_document(f"{edition} {number}.", source="a.pdf", metadata=place)
    assert texts(words) == [f"New {number}." for number in range(5)]


def test_add_document_finds_a_page_that_has_moved(words):
    words.add_documents(pages("One.", "Two."))
    words.add_documents(pages("", "One.", "Two."))
    words.add_document("Cover.", source="zoo.pdf", metadata={"page": 0})
    words.add_document("First.", source="zoo.pdf", metadata={"page": 1})
    assert {r.metadata["page"]: r.text for r in records(words)} == {0: "Cover.", 1: "First.", 2: "Two."}


@pytest.mark.parametrize("metadata", [{"page": 1}, {}])
@pytest.mark.parametrize("at_once", [True, False])
def test_a_page_under_the_id_of_the_whole_does_not_linger(words, metadata, at_once):
    old = words.update(words.add_document("Two.", source="zoo.pdf").id, metadata=metadata)
    assert old.id == "6a75acb7f8b1f85343c5"
    if at_once:
        words.add_documents(pages("One.", "Two."))
    else:
        for page in pages("One.", "Two."):
            words.add_document(page.page_content, source="zoo.pdf", metadata=page.metadata)
    assert (texts(words), words.get(old.id)) == (["One.", "Two."], None)


def test_a_store_item_is_no_part_of_the_source_that_its_address_spells(words):
    store, words = BiomemStore(memory=words, user="ida"), words.for_user("ida")
    store.put(("docs",), "a.md", {"text": "Mine."})
    words.add_document("A.", source="docs/a.md")
    words.add_documents(pages("B.", source="docs/a.md"))
    assert store.get(("docs",), "a.md").value == {"text": "Mine."}


def test_a_whole_html_page_is_stored_as_markdown(words):
    words.add_document(PAGE, source="a")
    words.add_documents([Document(f"<!-- saved -->\n{PAGE}", metadata={"source": "b"})])
    found = [(record.text, record.title, record.metadata["first_line"]) for record in records(words)]
    assert found == [("# Hours\n\nFrom nine.", "Zoo", None)] * 2
    assert words.add_document("<p>A fragment.</p>", source="c").text == "<p>A fragment.</p>"
    with pytest.raises(InputError, match="HTML page with no text"):
        words.add_document("<html><script>start()</script></html>", source="d")


def test_a_loop_over_a_tables_rows_keeps_them_all(words):
    for row, text in [(0, "name: otter"), (1, "name: lynx"), (0, "name: stoat")]:
        words.add_document(text, source="zoo.csv", metadata={"row": row})
    assert sorted(record.text for record in records(words)) == ["name: lynx", "name: stoat"]


def test_a_pdf_s_raw_bytes_are_refused(open_memory):
    memory = open_memory(embedder="none")
    with pytest.raises(InputError, match=r"Document 0: .*raw bytes"):
        memory.add_documents([Document("%PDF-1.3\n3 0 obj\n<</Type /Page>>", metadata={"source": "manual.pdf"})])
    assert memory.count() == 0


def test_a_page_break_reaches_the_model_as_a_new_line(open_memory):
    memory = open_memory(embedder="none")
    memory.add_document(
        "Steps\n\n1. Switch it off.\n2. Place a jug under the wand.\f3. Hold the button.", source="m.pdf"
    )
    assert "wand.\n3. Hold" in memory.context("steps jug").text


def test_a_plain_table_keeps_its_heading_and_its_rows(open_memory):
    memory = open_memory(embedder="none")
    rows = [
        f"E0{n} The {part} sensor has failed Call the service line"
        for n, part in enumerate(("water", "steam", "lid"), 2)
    ]
    before = "3 Descaling\nDescale the machine every two months, or sooner where the water is very hard.\n"
    memory.add_document(before + "4 Error codes\nCode Meaning Action\n" + "\n".join(rows), source="m.pdf")
    item = memory.context("What does E03 mean?").items[0]
    assert item.citation.section[-1] == "4 Error codes"
    assert rows[1] in item.text.splitlines()


def test_a_search_of_a_misspelt_library_warns(open_memory, caplog):
    memory = open_memory(embedder="none")
    memory.library("handbook").add_document("Leave lasts 26 weeks.", source="leave.md")
    assert memory.library("handbok").recall("leave") == []
    assert "Did you mean 'handbook'?" in caplog.text
