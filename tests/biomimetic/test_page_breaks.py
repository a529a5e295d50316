"""Most loaders give a PDF by the page, wherever its steps happen to break."""

import pytest
from langchain_core.documents import Document

from biomem.adapters.langchain import BiomemRetriever

MISSING = "some numbered steps or items are missing"
DESCALE = [
    "1. Switch the machine off and let it cool.",
    "2. Empty the tank and remove the filter cartridge.",
    "3. Pour in 100 ml of the solution.",
    "4. Hold both buttons for five seconds.",
    "5. Rinse twice with fresh water.",
]
BEFORE = "Cleaning\nWipe the housing with a damp cloth.\nDescaling the boiler\nDo it every three months. To descale:"
AFTER = "Warranty\nThe warranty lasts two years. Keep your receipt."


def load(memory, *breaks, margins=False, key="page"):
    starts, ends = (0, *breaks), (*breaks, None)
    texts = ["\n".join([BEFORE, *DESCALE, AFTER][start:end]) for start, end in zip(starts, ends, strict=True)]
    texts = [f"Brewer 300\n{text}\nPage {i + 1}" if margins else text for i, text in enumerate(texts)]
    pages = [Document(text, metadata={"source": "brewer.pdf", key: i}) for i, text in enumerate(texts)]
    notes = [Document(f"Plot {i} of the garden has beans.", metadata={"source": f"plot {i}"}) for i in range(20)]
    memory.add_documents([*pages, *notes])


@pytest.mark.parametrize("breaks", [(1,), (2,), (4,), (5,), (2, 3, 5)])
@pytest.mark.parametrize(("margins", "key"), [(False, "page"), (True, "page_label")])
def test_steps_come_whole_or_say_that_some_are_missing(memory, breaks, margins, key):
    load(memory, *breaks, margins=margins, key=key)
    text = memory.context("How do I descale the boiler?", budget=500).text
    assert [line for line in DESCALE if line in text] == sorted(DESCALE, key=text.index)
    assert MISSING not in text
    for question in ("How do I descale the boiler?", "Which buttons do I hold?"):
        for budget in range(60, 200, 15):
            text = memory.context(question, budget=budget).text
            assert MISSING in text or len({line[:20] in text for line in DESCALE}) == 1


def test_a_retriever_keeps_to_its_limit_and_its_filter(open_memory):
    load(memory := open_memory(user="alice"), 4)

    def found(**options):
        return [d.page_content for d in BiomemRetriever(memory=memory, **options).invoke("How do I descale it?")]

    first, second = found(k=2)
    assert (DESCALE[0] in first, DESCALE[4] in second, MISSING in first + second) == (True, True, False)
    for text in ("\n".join(found(k=1)), "\n".join(found(where={"page": 0}))):
        assert (DESCALE[0] in text, DESCALE[4] in text, MISSING in text) == (True, False, True)


def test_a_new_list_on_the_next_page_is_no_part_of_it(memory):
    texts = ["\n".join([BEFORE, *DESCALE]), "1. Lever out the old gasket.\n2. Press the new one in."]
    memory.add_documents([Document(text, metadata={"source": "b.pdf", "page": i}) for i, text in enumerate(texts)])
    text = memory.context("How do I descale the boiler?", where={"page": 0}).text
    assert DESCALE[4] in text
    assert MISSING not in text


@pytest.mark.parametrize(
    "between",
    [
        "\n1) Use only citric acid.\nPage 1\f",
        "\n   1. Open the lid.\n   2. Use the funnel.\f",
        "\f2. Care and cleaning\n",
        "\f\f",
        "\fFigure 3: the tank\f",
    ],
)
@pytest.mark.parametrize("number", ["{}. ", "STEP {}: ", "({}) "])
def test_footnotes_figures_and_other_numbering_part_nothing(memory, between, number):
    steps = [number.format(step[0]) + step[3:] for step in DESCALE]
    texts = ("\n".join([BEFORE, *steps[:3]]) + between + "\n".join(steps[3:])).split("\f")
    memory.add_documents([Document(text, metadata={"source": "b.pdf", "page": i}) for i, text in enumerate(texts)])
    memory.add_documents([Document(f"Plot {i} has beans.", metadata={"source": f"plot {i}"}) for i in range(20)])
    text = memory.context("How do I descale the boiler?", budget=500).text
    assert all(step[3:] in text for step in DESCALE)


def test_a_contracts_other_clauses_take_no_results_place(open_memory):
    memory, topics = open_memory(user="alice"), ["delivery", "warranty", "liability", "insurance", "notices", "audit"]
    clauses = ["Invoices are payable within 45 days.", *(f"The supplier keeps records of {own}." for own in topics)]
    pages = [Document(f"{i + 1}. {text}", metadata={"source": "c.pdf", "page": i}) for i, text in enumerate(clauses)]
    amendment = "From March, invoices are payable within 30 days."
    memory.add_documents([*pages, Document(amendment, metadata={"source": "mail"})])
    found = BiomemRetriever(memory=memory, k=2).invoke("When are invoices payable?")
    assert amendment in [document.page_content for document in found]
