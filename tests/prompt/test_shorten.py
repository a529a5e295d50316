import json
import random

import pytest

from biomem.prompt._shorten import shorten
from biomem.text._identifiers import find_identifiers
from biomem.text._tokens import count_bytes
from tests.conversations import is_excerpt, tool_output


def test_text_that_fits_is_untouched(count):
    assert shorten("  Short.\n", 10, count) == "  Short.\n"


def test_a_log_keeps_its_head_its_tail_and_its_error(count):
    lines = [f"step {i} passed" for i in range(3000)]
    lines[1700] = "KeyError: 'colour'"
    short = shorten("\n".join(lines), 120, count)
    assert short.startswith("step 0 passed\nstep 1 passed\n")
    assert short.endswith("step 2998 passed\nstep 2999 passed")
    assert "… KeyError: 'colour' …" in short


def test_json_keeps_its_ids_before_its_descriptions(count):
    rows = [{"about": "A plain item that needs many words to describe. " * 6, "sku": f"SKU{i}X"} for i in range(20)]
    short = shorten(json.dumps(rows), 300, count)
    assert all(f'"sku": "SKU{i}X"' in short for i in range(20))


def test_code_keeps_the_definition_that_was_asked_for(count):
    functions = [f"def step_{i}(x):\n    y = x + {i}\n    return y" for i in range(300)]
    assert functions[170] in shorten("\n\n".join(functions), 200, count, query="What does step_170 return?")


@pytest.mark.parametrize(
    ("filler", "wanted", "query"),
    [("The day was long. ", "The spare key is under the pot.", "spare key?"), ("今天很长。", "钥匙在花盆下。", "钥匙")],
)
def test_prose_keeps_the_sentence_that_was_asked_for(count, filler, wanted, query):
    assert wanted in shorten(f"{filler * 200}{wanted} {filler * 200}", 60, count, query=query)


def test_a_text_with_no_structure_keeps_its_start(count):
    short = shorten("qzj" * 100_000, 20, count)
    assert short.startswith("qzjqzj")
    assert short.endswith(" …")


def test_every_result_fits_and_is_made_of_the_originals_pieces(count):
    for seed in range(300):
        rng = random.Random(seed)
        text, limit, counter = tool_output(rng), rng.choice([3, 10, 40, 200]), rng.choice([count, count_bytes])
        short = shorten(text, limit, counter, query="refund Oslo")
        assert counter(short) <= limit
        assert is_excerpt(short, text)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Order #4411 for ann_lee_77, code QXZTRP.", ["#4411", "ann_lee_77", "QXZTRP"]),
        (
            "Mail ann@example.com by 2024-05-01 about /srv/app/main.py",
            ["ann@example.com", "2024-05-01", "/srv/app/main.py"],
        ),
        ('{"line1": "x", "card_90210": {"balance": -2580}}', ["card_90210", "-2580"]),
        ('"first\\nAB12"', ["AB12"]),
        ("NOTE: DON'T go on the 21st, it is NOT VERY far, and/or 12 km.", []),
    ],
)
def test_identifiers(text, found):
    assert [text[one.start : one.end] for one in find_identifiers(text)] == found
