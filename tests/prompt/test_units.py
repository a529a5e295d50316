import json
import random

import pytest

from biomem.text._cuts import join_spans
from biomem.text._units import MAX_CODE_CHARS, MAX_SENTENCE_CHARS, Kind, split_units
from tests.conversations import is_excerpt, tool_output

FRAGMENTS = ["word", " ", "\n", "\n\n", "\r\n", ". ", "。", "```", "\n```\n", "\n~~~\n", "# ", "- ", "1. ", "Dr. "]
FRAGMENTS += ['"', "\\", "{", "}", "[", "]", ",", ";", "def f():", "\t", "\u00a0", "\x1c", "é", "x" * 900]


def pieces(text):
    return [text[start:end] for start, end, _ in split_units(text)]


def generated(seed):
    rng = random.Random(seed)
    return tool_output(rng) if seed % 4 == 0 else "".join(rng.choices(FRAGMENTS, k=rng.randrange(60)))


def test_prose_splits_into_sentences():
    text = 'Dr. Lee paid 3.50 for it, e.g. tea. "Why?" 我不知道。你呢？'
    assert pieces(text) == ["Dr. Lee paid 3.50 for it, e.g. tea.", '"Why?"', "我不知道。", "你呢？"]


def test_markdown_keeps_its_items_and_code_blocks_whole():
    text = "# Plan\n1. Mix it\n- Bake it\n```py\na = 1. \nb = 2\n```\nDone."
    assert pieces(text) == ["# Plan", "1. Mix it", "- Bake it", "```py\na = 1. \nb = 2\n```", "Done."]
    assert [unit.kind for unit in split_units(text)] == [Kind.HEADING, Kind.ITEM, Kind.ITEM, Kind.CODE, Kind.PROSE]


def test_source_splits_into_definitions():
    definitions = ["import os", "def f(x):\n    y = x\n\n    return y", "class A:\n    b = 1"]
    assert pieces("\n\n".join(definitions)) == definitions


def test_json_splits_at_members_and_never_at_a_comma_in_a_short_string():
    assert pieces(json.dumps({"a": 'x, "y", z', "b": [1, 2]})) == ['{"a": "x, \\"y\\", z",', '"b": [1, 2]}']


def test_units_cover_everything_but_white_space_in_order():
    for seed in range(600):
        text = generated(seed)
        position = 0
        for start, end, kind in split_units(text):
            assert position <= start < end <= start + (MAX_CODE_CHARS if kind >= Kind.CODE else MAX_SENTENCE_CHARS)
            assert not text[position:start].strip()
            assert text[start:end] == text[start:end].strip()
            position = end
        assert not text[position:].strip()


@pytest.mark.parametrize("fragment", [" ", "a", ".", ". ", "\n", "[", '"', "```\n", "`", "A. ", "[1,", "{\n"])
def test_repetitive_text_is_covered(fragment):
    """At this size, quadratic time or deep recursion would not finish."""
    text = fragment * 50_000
    assert "".join("".join(pieces(text)).split()) == "".join(text.split())


def test_an_excerpt_marks_each_cut_and_only_cuts():
    text = "One. Two. Three. Four."
    spans = [unit[:2] for unit in split_units(text)]
    assert join_spans(text, spans) == text
    assert join_spans(text, spans[1:3]) == "… Two. Three. …"
    assert join_spans(text, [spans[0], spans[3]]) == "One. … Four."
    assert join_spans(text, []) == "…"


@pytest.mark.parametrize("first", ["first", "~~~"])
def test_a_piece_of_a_code_block_gets_its_own_fences(first):
    text = f"Run:\n```\n{first}\nsecond\nthird\n```\nDone."
    start = text.index("second")
    assert join_spans(text, [(start, start + 6)]) == "… \n```\nsecond\n```\n …"


def test_an_excerpt_holds_the_chosen_units_and_invents_nothing():
    for seed in range(600):
        text, rng = generated(seed), random.Random(seed)
        spans = [unit[:2] for unit in split_units(text) if rng.random() < 0.5]
        short = join_spans(text, spans)
        assert all(text[start:end] in short for start, end in spans)
        assert is_excerpt(short, text)
