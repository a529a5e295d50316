"""The only record with a rare literal leads, whatever its neighbours borrow from it."""

import random

import pytest

from biomem.compose._answering import compress, retrieve
from biomem.compose._request import Wanted
from biomem.store._filters import Filter


def plain(item):
    return item.text


@pytest.mark.parametrize(
    ("record", "literal"),
    [
        ("Parcel p{n}x went to depot d{n}x.", "p{n}x"),
        ("Invoice INV-2024-{n:04} was sent to the customer.", "INV-2024-{n:04}"),
        ("Parcel {n} went to depot {other}.", "parcel {n}"),
        ("Shelf A-{n}-{other} was restocked.", "A-{n}-{other}"),
        ("A reminder went to kim{n}@example.org.", "kim{n}@example.org"),
    ],
)
def test_the_record_with_the_literal_leads(memory, record, literal):
    numbers = random.Random(1).sample(range(51), 51)
    texts = {literal.format(n=n, other=50 - n): record.format(n=n, other=50 - n) for n in numbers}
    memory.add_messages([{"role": "user", "content": text} for text in texts.values()])
    assert [memory.recall(asked)[0].record.text for asked in texts] == list(texts.values())
    for asked, text in list(texts.items())[::5]:
        assert memory.context(f"any news on {asked}??").items[0].record.text == text
        assert retrieve(memory._view, asked, Wanted(200, 1, plain), Filter())[0].text == text


def test_it_leads_though_another_retriever_put_it_last(memory):
    passages = [(None, f"Parcel p{n}x went to depot d{n}x.") for n in range(30)]
    [item] = compress(memory._view, "Where did parcel p29x go?", passages, Wanted(200, 1, plain))
    assert item.record.id == "29"


def test_an_id_is_found_in_a_message_about_something_else(memory):
    memory.add_messages([{"role": "user", "content": f"Parcel p{n}x went to depot d{n}x."} for n in range(51)])
    asked = "My grandmother keeps phoning, worried sick about her birthday cardigan and the weather, she mumbled p38x"
    assert memory.recall(asked)[0].record.text == "Parcel p38x went to depot d38x."


def test_a_correction_still_leads_what_it_replaced(memory):
    memory.add("I work at Studio54x.", at="2024-01-01", session="a")
    memory.add("I work at Globex now.", at="2025-01-01", session="b")
    assert memory.recall("Do I work at Studio54x?")[0].record.text == "I work at Globex now."
