import pytest

from biomem import Settings
from tests.conftest import NOW
from tests.conversations import user


def updating(role):
    def write(memory, n):
        text = f"Draft number {n}."
        return memory.update("r", text=text) if n else memory.add(text, role=role, id="r")

    return write


# Each kind's setting, its default, and how its nth text is written.
KINDS = {
    "message": ("conversation", 10, updating("user")),
    "note": ("conversation", 10, lambda m, n: m.remember(f"Draft number {n}.", id="r")),
    "code": ("code", 3, lambda m, n: m.add_document(f"import os\nx = {n}\ny = 2\nz = 3\n", source="a.py")),
    "document": ("documents", 1, lambda m, n: m.add_document(f"Draft number {n}.", source="a.md")),
    "tool result": ("tools", 0, updating("tool")),
    "web page": ("web", 0, lambda m, n: m.add_document(f"Draft number {n}.", source="https://example.com/a")),
}


@pytest.mark.parametrize("depth", [None, 0, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_keeps_its_newest_texts_to_its_depth(open_memory, kind, depth):
    setting, default, write = KINDS[kind]
    settings = Settings() if depth is None else Settings(**{f"version_depth_{setting}": depth})
    memory, kept = open_memory(embedder="none", settings=settings), default if depth is None else depth
    *earlier, latest = [write(memory, n) for n in range(kept + 3)]
    versions = memory.versions(latest.id)
    assert [(v.text, v.replaced_at) for v in versions] == [(record.text, NOW) for record in earlier[2:]]


def test_only_a_change_of_text_makes_a_version_and_a_version_is_not_recalled(words):
    words.add("The gate code is walrus.", id="r")
    words.update("r", text="The gate code is walrus.", tags=["home"])
    assert words.versions("r") == words.versions("unknown") == []
    words.update("r", text="The gate code is heron.")
    assert [version.text for version in words.versions("r")] == ["The gate code is walrus."]
    assert words.recall("walrus") == words.for_user("other").versions("r") == []


def test_a_redaction_keeps_no_version_and_removes_the_earlier_ones(words):
    words.assemble([user("My card is 4111.", id="r")], session="s")
    words.update("r", text="My card is 4111, I think.")
    words.assemble([user("My card is [redacted].", id="r")], session="s")
    assert words.versions("r") == []


def test_forgetting_a_record_takes_its_versions_and_all_that_came_of_it(open_memory, tmp_path):
    memory = open_memory(embedder="none", settings=Settings(consolidation_age_days=0))
    memory.add("I live in Zqxton.", id="r", session="s")
    memory.update("r", text="I live in Zqxville. Always call me Zqx.")
    memory.add("Noted.", role="assistant", session="s")
    memory.engrams.feedback(True, session="s")
    memory.context("Where do I live?", session="other")
    memory.crystallize("other")
    memory.consolidate()

    def derived():
        summaries = memory.recall("", where={"role": "summary"})
        return list(map(len, (memory.versions("r"), memory.instructions(), memory.engrams.examples(), summaries)))

    assert derived() == [1, 1, 1, 2]
    assert memory.facts()
    assert memory.forget("r") == 1
    assert (derived(), memory.facts()) == ([0, 0, 0, 0], [])
    memory.close()
    assert not any(b"zqx" in file.read_bytes().lower() for file in (tmp_path / "store").rglob("*") if file.is_file())


@pytest.mark.parametrize("again", [{"text": "My PIN is [redacted]."}, {}])
def test_a_redaction_erases_the_old_text_and_every_version(open_memory, again):
    memory = open_memory(embedder="none")
    record = memory.add("My PIN is 4417.")
    memory.update(record.id, text="My PIN is 4471." if again else "My PIN is [redacted].")
    memory.update(record.id, **again, keep_version=False)
    assert (memory.get(record.id).text, memory.versions(record.id)) == ("My PIN is [redacted].", [])
