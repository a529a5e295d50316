"""The docs' Python runs, their links lead somewhere, and their settings are the code's."""

import ast
import asyncio
import contextvars
import inspect
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from llama_index.core.instrumentation import get_dispatcher
from markdown_it import MarkdownIt

from biomem import Memory, Mode, Settings
from biomem._settings import _Mechanisms, origins
from tests.adapters.langchain.support import Scripted
from tests.adapters.llamaindex.scripted import Model

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language):
    """Each block's source, padded so that a traceback gives the page's own line numbers."""
    fences = (token for token in tokens(page) if token.type == "fence" and token.info.strip() == language)
    return ["\n" * (fence.map[0] + 1) + fence.content for fence in fences]


def compiled(source, page):
    return compile(source, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def run(page, names):
    """Only a block that awaits gets an event loop, as in a reader's own program."""
    context = contextvars.copy_context()
    with asyncio.Runner() as runner:
        for source in blocks(page, "python"):
            if inspect.iscoroutine(waiting := context.run(eval, compiled(source, page), names)):
                runner.run(waiting, context=context)


@pytest.fixture
def names(monkeypatch):
    """What a page may take for granted. The stores that it opens are closed after it, and its listeners removed."""
    dispatcher, opening = get_dispatcher("biomem"), Memory.__init__
    monkeypatch.setattr(dispatcher, "event_handlers", list(dispatcher.event_handlers))
    with ExitStack() as stack:

        def opened(memory, *arguments, **options):
            opening(memory, *arguments, **options)
            stack.callback(memory.close)

        monkeypatch.setattr(Memory, "__init__", opened)
        yield {"__name__": "__main__", "model": Scripted(), "llm": Model().llm, "tools": []}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_page_s_python_runs(page, names):
    run(page, names)


def test_python_that_needs_a_server_or_a_key_at_least_parses():
    for page in PAGES:
        for source in blocks(page, "py"):
            compiled(source, page)


def anchors(page):
    """As GitHub makes them."""
    parsed, seen = tokens(page), Counter()
    for heading in (parsed[i + 1] for i, token in enumerate(parsed) if token.type == "heading_open"):
        text = "".join(part.content for part in heading.children)
        slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def broken_links(page):
    for part in (part for token in tokens(page) for part in token.children or ()):
        link = part.attrs.get("href") or part.attrs.get("src")
        if link and not (url := urlsplit(link)).scheme:
            target = page.parent / unquote(url.path) if url.path else page
            wants_heading = url.fragment and target.suffix == ".md"
            if not target.exists() or (wants_heading and unquote(url.fragment) not in anchors(target)):
                yield link


def test_every_link_leads_somewhere():
    broken = [f"{page.name}: {link}" for page in PAGES for link in broken_links(page)]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_a_faulty_page_would_be_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `add` call\n[a](#the-add-call) [b](page.md#gone) ![c](gone.png)\n"
        "```python\nimport asyncio\n```\n```python\nassert await asyncio.sleep(0), 'awaited'\n```\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "gone.png"]
    with pytest.raises(AssertionError, match="awaited"):
        run(page, {})


def variable(name):
    return f"BIOMEM_{name.upper()}"


def assert_all_defaults(pairs):
    """Each setting once, with a value that reads back from `.env` as its default."""
    assert sorted(name for name, _ in pairs) == sorted(map(variable, Settings.model_fields))
    defaults = Settings().model_dump()
    Path(".env").write_text("".join(f"{name}={value}\n" for name, value in pairs))
    assert Settings().model_dump() == defaults
    assert set(origins()) == {name for name, value in defaults.items() if value not in (None, "")}


def test_the_settings_page_has_every_setting_with_its_default():
    general, mechanisms = (ROOT / "docs/settings.md").read_text(encoding="utf-8").split("\n## Mechanisms\n")
    row = re.compile(r"^\| `(BIOMEM_\w+)` \|(?: `(.*?)`)? \| \S.* \|$", re.MULTILINE)
    assert_all_defaults(row.findall(general + mechanisms))
    assert {name for name, _ in row.findall(mechanisms)} == set(map(variable, _Mechanisms.model_fields))


def test_the_example_env_has_every_setting_commented_out_at_its_default():
    text = (ROOT / ".env.example").read_text(encoding="utf-8")
    assert [line for line in text.splitlines() if line and not line.startswith("#")] == []
    assert_all_defaults(re.findall(r"^# (BIOMEM_\w+)=(.*)$", text, re.MULTILINE))


def source_files():
    return [file for folder in ("adapters", "biomimetic", "prompt") for file in (ROOT / folder).rglob("*.py")]


def test_no_page_or_message_names_a_setting_that_does_not_exist():
    named = {
        (file.name, name)
        for file in (*PAGES, *source_files())
        for name in re.findall(r"\bBIOMEM_[A-Z_]*[A-Z]\b", file.read_text(encoding="utf-8"))
    }
    known = {*map(variable, Settings.model_fields), "BIOMEM_NAME"}  # The last stands for any.
    assert {(file, name) for file, name in named if name not in known} == set()


def test_the_source_reads_every_setting():
    source = "".join(file.read_text(encoding="utf-8") for file in source_files() if file.name != "_settings.py")
    read = set(re.findall(r"(?:settings|\bs)\.(\w+)", source))
    if 'settings, f"{mode.lower()}_history_limit"' in source:
        read |= {f"{mode.lower()}_history_limit" for mode in Mode}
    assert set(Settings.model_fields) - read == set()
