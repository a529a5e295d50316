import numpy as np
import pytest

from biomem._errors import InputError
from biomem.attention import Mode, ModeDetector
from biomem.store._onnx import load

CLEAR = {
    "Explain why this query fails with a timeout error": Mode.ANALYTICAL,
    "Brainstorm some quirky slogans for a bike shop": Mode.CREATIVE,
    "I'm so glad my aunt is coming tomorrow": Mode.CONVERSATIONAL,
}


@pytest.fixture(scope="module")
def embed():
    return load("Xenova/all-MiniLM-L6-v2", offline=False)


@pytest.mark.parametrize(("text", "mode"), CLEAR.items())
def test_a_clear_request_is_told_with_or_without_a_vector(text, mode, embed):
    for vector in (embed([text])[0], None, np.zeros(384), np.full(384, np.nan)):
        found = ModeDetector().detect(text, vector)
        assert found.mode is mode
        assert 0.7 <= found.confidence <= 1


def test_the_embedding_decides_where_the_wording_gives_no_cue(embed):
    vectors = embed(["Debug the failing database connection error", "Invent a whimsical fairy tale"])
    found = [ModeDetector(threshold=0).detect("Do the second one", vector).mode for vector in vectors]
    assert found == [Mode.ANALYTICAL, Mode.CREATIVE]


def test_under_the_threshold_it_is_conversational():
    text = "Why does this query return duplicates?"
    confidence = ModeDetector().detect(text).confidence
    assert ModeDetector(threshold=confidence).detect(text).mode is Mode.ANALYTICAL
    assert ModeDetector(threshold=(1 + confidence) / 2).detect(text).mode is Mode.CONVERSATIONAL


@pytest.mark.parametrize(
    "text",
    ["When did I fix the SQL error?", "What poem ideas did you suggest?", "Summarise what we discussed", "ok", ""],
)
def test_the_past_and_small_talk_are_conversational(text, embed):
    assert ModeDetector(threshold=0).detect(text, embed([text])[0]).mode is Mode.CONVERSATIONAL


def test_another_embedder_is_asked_once_and_only_when_needed(embed):
    calls = []

    def other(texts):
        calls.append(len(texts))
        return np.pad(embed(texts)[:, ::-1], ((0, 0), (0, 16)))

    vectors = other(list(CLEAR))
    detector = ModeDetector(embed=other)
    detector.detect("Explain recursion")
    assert calls == [3]
    assert [detector.detect(*pair).mode for pair in zip(CLEAR, vectors, strict=True)] == list(CLEAR.values())
    assert detector.detect("Here is the thing for the afternoon", vectors[1]).mode is Mode.CREATIVE
    assert calls == [3, 24]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ModeDetector(threshold=70), "threshold is 70"),
        (lambda: ModeDetector(embed="model"), "embed is 'model'"),
        (lambda: ModeDetector().detect(None), "use a string"),
        (lambda: ModeDetector().detect("Explain tides", np.ones(768)), "768 numbers, not 384"),
        (lambda: ModeDetector().detect("Explain tides", np.ones((1, 384))), "the one embedding"),
        (lambda: ModeDetector(embed=lambda texts: [[1]]).detect("Explain tides", [1]), "each of 24 texts"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
