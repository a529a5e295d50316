import pytest

from benchmarks.corpora import load
from benchmarks.scoring import Scorer

KEY = "I adopted a greyhound called Biscuit."
REST = "He sleeps on the sofa all day."


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (f"[2023-05-08 Mon]\nAna: {KEY} {REST}", (1, 1)),
        (f"[2023-05-08]\nAna (superseded): {KEY} …", (1, 0)),
        (f"[2023-05-08]\nAna: … {REST}", (0, 0)),
        (f"[2023-05-08]\nBen: {KEY} {REST}", (0, 0)),
        (f"[2023-05-09]\nAna: {KEY} {REST}", (0, 0)),
        (f"Ana: {KEY} {REST}", (0, 0)),
        ("", (0, 0)),
    ],
)
def test_the_key_sentence_counts_only_under_its_date_and_speaker(locomo, prompt, expected):
    (conversation,) = load(locomo)
    assert Scorer(conversation).score(conversation.questions[0], prompt) == expected


def test_a_document_counts_by_its_labelled_sentence(hotpotqa):
    (library,) = load(hotpotqa)
    scorer, (question,) = Scorer(library), library.questions
    assert scorer.score(question, "Pompeii: … Vesuvius buried it.") == (1, 0)
    assert scorer.score(question, "Pompeii: Pompeii was a Roman town. …") == (0, 0)
