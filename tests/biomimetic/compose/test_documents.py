"""A document's excerpts mean what the document means, and say where they are from."""

import random
import re
import textwrap

import pytest

from biomem import Citation, Level, Mode, Settings

PADDING = "\n\n".join(
    f"## {topic.title()}\n\nThe {topic} is looked after by volunteers. They meet on the first Monday of each month."
    for topic in ("orchard", "pond", "bandstand", "aviary", "maze", "boathouse")
)
STEPS = [
    "Switch off the mains at the wall.",
    "Wait until the casing is cool.",
    "Unscrew the four bolts of the lid.",
    "Lift out the impeller and rinse it.",
    "Grease the seal lightly.",
    "Put everything back in the reverse order.",
]
MANUAL = f"""# Pump manual

## Cleaning

To clean the pump:

{chr(10).join(f"{n}. {step}" for n, step in enumerate(STEPS, 1))}

## Liquids

Never pump any of these:

- Petrol, or any other fuel
- Bleach, however much it is diluted
- Water that is hotter than 40 degrees

## Fault codes

| Code | Meaning               | Remedy              |
|------|-----------------------|---------------------|
{chr(10).join(f"| E{n}  | Sensor {n} is unplugged | Plug sensor {n} in    |" for n in range(10, 50))}
| F77  | The rotor is jammed   | Call the dealer     |

## Firmware

To flash new firmware, run:

```sh
pumpctl upload --port /dev/ttyUSB0 image.bin
```

{PADDING}
"""
LIABILITY = (
    "In no event, and under no theory of law, whether the claim is made in contract or otherwise, and whatever notice "
    "may have been given by Dr. Lee or anybody else before Jan. 5, shall the Supplier be liable to the Customer for "
    "spoiled harvests."
)


@pytest.fixture
def shelf(memory):
    shelf = memory.library("manuals")
    shelf.add_document(MANUAL, source="/home/ana/private/pump.md")
    return shelf


def prompts(shelf, question):
    return [shelf.context(question, budget=budget).text for budget in range(60, 420, 12)]


def test_an_item_never_comes_without_its_lead_in_and_heading(shelf):
    shown = [text for text in prompts(shelf, "can it pump bleach") if "Bleach" in text]
    assert shown
    assert all("Never pump any of these:" in text and "Pump manual > Liquids" in text for text in shown)


def test_a_row_never_comes_without_its_header(shelf):
    shown = [text for text in prompts(shelf, "what does F77 mean") if "F77" in text]
    assert shown
    assert all("| Code | Meaning | Remedy |" in text for text in shown)
    assert any("E11" not in text for text in shown)


def test_a_lead_in_never_comes_without_its_code(shelf):
    shown = [text for text in prompts(shelf, "how do I flash new firmware") if "To flash" in text]
    assert shown
    assert all("```sh\npumpctl upload --port /dev/ttyUSB0 image.bin\n```" in text for text in shown)


def test_a_procedure_has_all_its_steps_or_says_that_it_does_not(shelf):
    shown = [text for text in prompts(shelf, "how do I rinse the impeller") if STEPS[3] in text]
    whole = [all(step in text for step in STEPS) for text in shown]
    assert set(whole) == {True, False}
    assert [not ("steps or items are missing" in text) for text in shown] == whole  # noqa: E713


def test_a_long_reply_in_a_chat_gets_the_same_care(memory):
    memory.add(MANUAL, role="assistant")
    bleach = [text for text in prompts(memory, "what did you say about bleach?") if "Bleach" in text]
    rows = [text for text in prompts(memory, "what did you say F77 means?") if "F77" in text]
    assert bleach
    assert all("Never pump any of these:" in text for text in bleach)
    assert rows
    assert all("| Code |" in text for text in rows)


def test_each_section_is_cited_without_its_folder(shelf):
    context = shelf.context("can it pump bleach", budget=300)
    lines = MANUAL.split("\n")
    first, last = (
        lines.index(line) + 1 for line in ("Never pump any of these:", "- Water that is hotter than 40 degrees")
    )
    assert context.items[0].citation == Citation(
        source="pump.md", section=("Pump manual", "Liquids"), location=f"lines {first}-{last}"
    )
    assert context.items[0].level == Level.FULL
    assert f"pump.md (lines {first}-{last}): Pump manual > Liquids\n" in context.text
    assert "ana" not in context.text.replace("manual", "")


@pytest.mark.parametrize(
    ("source", "metadata", "cited"),
    [
        ("C:\\Users\\ana\\terms.pdf", {"page": 2, "total_pages": 9}, "terms.pdf (page 3)"),
        ("~/terms.pdf", {"page": 2, "page_label": "iv"}, "terms.pdf (page iv)"),
        ("file:///home/ana/terms.pdf", {"page": 2}, "terms.pdf (page 2)"),
        ("https://ana:hunter2@example.com/terms?sig=abc", {}, "https://example.com/terms"),
        ("https://example.com/terms?id=7", {}, "https://example.com/terms?id=7"),
        ("legal/terms.txt", {"start_index": 900}, "legal/terms.txt"),
    ],
)
def test_a_citation_names_the_page_and_no_folder_or_login(memory, source, metadata, cited):
    memory.add_document(LIABILITY, source=source, metadata=metadata)
    context = memory.context("Is the supplier liable?")
    assert str(context.items[0].citation) == cited
    assert f"\n{cited}: In no event" in context.text


def test_a_sentence_that_runs_over_a_page_break_stays_whole(memory):
    wrapped = textwrap.fill(LIABILITY, 60).replace("\n", "\n\f\n", 1)
    memory.add_document(f"Nothing here.\f{PADDING}\n\n{wrapped}\n\n{PADDING}", source="terms.pdf")
    [item] = [item for item in memory.context("Who pays for spoiled harvests?").items if "harvests" in item.text]
    assert " ".join(LIABILITY.split()) in " ".join(item.text.split())
    assert item.citation.location == "pages 2-3"


@pytest.mark.parametrize(
    ("text", "section", "together"),
    [
        (
            "Pump\n====\n\nIt moves water.\n\nWinter\n~~~~~~\n\nDrain it like this::\n\n    pumpctl drain\n\n"
            "    pumpctl halt\n\nSummer\n~~~~~~\n\nKeep it in the shade.\n",
            ("Pump", "Winter"),
            "Drain it like this::\n\n    pumpctl drain\n\n    pumpctl halt",
        ),
        (
            "1 Overview\nThe pump moves water from a well to a tank, and needs\nlittle care in most seasons.\n"
            "1.1 Winter storage\nBefore the first frost you must not forget to open the\nValve and drain the pump.\n"
            "2 Warranty\nThe warranty lasts for two years from the day of purchase.\n",
            ("1 Overview", "1.1 Winter storage"),
            "you must not forget to open the Valve and drain the pump.",
        ),
        (
            "task,season,minutes\n" + "".join(f"oil valve {n},spring,{n}\n" for n in range(200)) + "drain,winter,45\n",
            (),
            "task,season,minutes",
        ),
    ],
    ids=["reStructuredText", "a PDF's text", "CSV"],
)
def test_other_kinds_of_text_have_structure_too(memory, text, section, together):
    memory.add_document(text, source="pump")
    best = memory.context("how do I drain it for winter?", budget=150).items[0]
    assert best.citation.section == section
    assert together in best.text
    assert "drain" in best.text


def test_a_library_is_searched_with_no_gate_and_a_chat_keeps_its_own(memory, shelf):
    reader, loose = memory.for_user("bo", libraries=["manuals"]), "is it ok with gasoline"
    assert "Petrol" in shelf.context(loose, budget=200).text
    assert reader.recall("Who wrote Middlemarch?")[0].record.source.endswith("pump.md")
    assert reader.context("Who wrote Middlemarch?").text == ""
    assert reader.assemble([{"role": "user", "content": "Who wrote Middlemarch?"}], session="s").context.text == ""


def sentence(rng, n):
    words = rng.choices(
        ["the", "Supplier", "shall", "not", "pay,", "Dr. Lee", "(see Art. 4)", "for", "3.5", "goods"], k=30
    )
    return f"Begin{n} {' '.join(words[: rng.randrange(3, 30)])} topic{n % 7} end{n}."


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("role", ["document", "user"])
def test_no_stretch_of_hard_wrapped_text_starts_or_ends_in_mid_sentence(open_memory, role, seed):
    rng, memory, numbers = random.Random(seed), open_memory(embedder="none"), iter(range(1000))
    width, indent = rng.randrange(56, 100), " " * rng.choice([0, 0, 3, 6])
    paragraphs = [" ".join(sentence(rng, next(numbers)) for _ in range(rng.randrange(1, 6))) for _ in range(14)]
    text = "\n\n".join(textwrap.indent(textwrap.fill(paragraph, width), indent) for paragraph in paragraphs)
    text = text.replace("\n", rng.choice(["\n", "\r\n"]))
    memory.add_document(text, source="terms") if role == "document" else memory.add(text)
    for budget in (150, 300, 600):
        items = memory.context(f"What is said of topic{rng.randrange(7)}?", budget=budget).items
        stretches = [stretch.strip() for item in items for stretch in item.text.split("…") if stretch.strip()]
        assert stretches
        assert [s for s in stretches if not re.fullmatch(r"Begin\d+\s.*\send\d+\.", s, re.DOTALL)] == []


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_markup_is_stored_and_fits(open_memory, count, seed):
    rng, memory = random.Random(seed), open_memory(embedder="none")
    parts = [
        "word",
        "Pump it.",
        "# ",
        "## H",
        "\n",
        "\n\n",
        "- ",
        "0. ",
        "1. ",
        "2. ",
        "== ==",
        "```",
        "~~~~",
        "===",
        "| a | b |",
        ":",
    ]
    parts += ["|---|---|", "> ", "    ", "\f", "\r", "(a) ", "::", "TITLE", "a,b", '"', "[x]: a.md", "* box *", "\t"]
    memory.add_document(text := "pump " + "".join(rng.choices(parts, k=300)), source="odd")
    memory.add(text, role="assistant")
    context = memory.context("pump word", budget=200)
    assert count(context.text) <= 200
    assert context.explain().candidates


CLAUSE = "The parties shall act in good faith on this matter, and shall each bear their own costs of doing so. " * 6
EXCLUDED = "".join(f"\n\n{what} damage to the property, however it was caused;" for what in ["Frost", "Smoke"] * 9)
LOADS = "".join(f"p{n},{n}\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "asked", "together"),
    [
        (
            "The plan:\n\n0. Back up first.\n1. Stop the server.\n2. Upgrade it.",
            "upgrade",
            ["0. Back up", "2. Upgrade"],
        ),
        ("# Tool\n\nThen clean up:\n\n    cd build\n    rm -rf *\n", "clean up", ["cd build\n    rm -rf *"]),
        (f"We will not pay for:{EXCLUDED}\n\nVermin damage.\n\n{CLAUSE}", "vermin", ["will not pay for:", "Vermin"]),
        (f"part,Maximum load in kg when wall mounted\n{LOADS}", "p150", ["wall mounted", "\np150,150"]),
        (
            "==== ====\npart load\n==== ====\n" + LOADS.replace(",", "  ") + "==== ====",
            "p150",
            ["part load", "\np150  150"],
        ),
        (
            "| Part | Load | |\n|-|-|-|\n| | Min | Max |\n" + "".join(f"| p{n} | 1 | {n} |\n" for n in range(200)),
            "p150",
            ["| Part | Load |", "| Min | Max |", "| p150 |"],
        ),
    ],
    ids=[
        "a list from 0",
        "indented code",
        "a list with no marks",
        "a wordy header",
        "a ruled table",
        "two header rows",
    ],
)
def test_what_belongs_together_comes_together(memory, text, asked, together):
    memory.add_document(text, source="notes")
    shown = memory.context(asked, budget=170).text
    assert [part for part in together if part not in shown] == []


@pytest.mark.parametrize("gap", [" ", "\n\n"])
def test_a_contracts_clause_comes_under_its_own_title(memory, gap):
    titles = ["Scope", "Fees", "Notices", "Additional Terms", "Audits", "Assignment", "Waiver"]
    clauses = [f"{n}. {title}.{gap}{CLAUSE}" for n, title in enumerate(titles, 1)]
    memory.add_document("\n\n".join([*clauses, f"8. Limits of Liability.{gap}{LIABILITY}"]), source="terms")
    best = memory.context("Who pays for spoiled harvests?", budget=250).items[0].text
    assert best.startswith("8. Limits of Liability.")
    assert LIABILITY in best


def test_files_of_one_name_are_told_apart(memory):
    for version, days in (("v1", 30), ("v2", 14)):
        memory.add_document(f"Refunds are given for {days} days.", source=f"/srv/docs/{version}/terms.md")
    assert {item.citation.source for item in memory.context("refunds").items} == {"v1/terms.md", "v2/terms.md"}


@pytest.mark.parametrize("marks", [["      (a)", "      (b)", "      (c)"], ["4.", "5.", "6."]])
def test_a_list_with_no_blank_line_above_it_keeps_its_lead_in(memory, marks):
    items = [f"{mark} {CLAUSE[:400]}" for mark in marks[:2]] + [f"{marks[2]} Damage by vermin."]
    memory.add_document("\n".join([CLAUSE.strip(), "We will not pay for:", *items]), source="terms.pdf")
    shown = memory.context("vermin", budget=110).text
    assert "Damage by vermin." in shown
    assert "We will not pay for:" in shown


def test_a_creative_request_gets_more_sections_in_less_detail(open_memory):
    sections = "".join(f"## Garden {n}\n\nParties in garden {n} are fun. {CLAUSE[:400]}\n\n" for n in range(20))
    open_memory().add_document(sections, source="gardens.md")
    asked = "Brainstorm some fun ideas for a garden party"
    creative = open_memory().context(asked, budget=800)
    plain = open_memory(settings=Settings(processing_modes_enabled=False)).context(asked, budget=800)
    assert creative.mode == Mode.CREATIVE
    assert len(creative.items) > len(plain.items)


def test_a_clause_at_the_top_of_a_page_is_not_part_of_the_one_before(memory):
    memory.add_document(
        f"1. Scope. {CLAUSE}\n2. Fees. {CLAUSE.strip()}\f3. Pests. Vermin is not covered.", source="t.pdf"
    )
    shown = memory.context("vermin", budget=90).text
    assert "3. Pests. Vermin is not covered." in shown
    assert "2. Fees." not in shown
