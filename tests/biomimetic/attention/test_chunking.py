import numpy as np
import pytest

from biomem._errors import InputError
from biomem.attention import SemanticChunker


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("I like tea.", "i like  tea!"),
        ("I'm allergic to nuts", "By the way, I am really allergic to nuts."),
        ("I don’t eat meat", "As I said, I do not eat meat"),
        ("Can't make it", "cannot make it"),
        ("It's on 3 May.", "It is on 3 May"),
        ("我住在北京。", "我住在北京"),
    ],
)
def test_another_manner_is_a_repeat(a, b):
    assert SemanticChunker.is_repeat(a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("I like tea", "I like coffee"),
        ("I like tea", "I don't like tea"),
        ("I like tea", "I like tea?"),
        ("I like tea", "You like tea"),
        ("I live in Oslo", "I lived in Oslo"),
        ("Ann owes Bo", "Bo owes Ann"),
        ("Meet on Monday", "Meet on Tuesday"),
        ("Fly to Rome", "Fly from Rome"),
        ("It was 5 degrees", "It was -5 degrees"),
        ("Take .5 mg", "Take 5 mg"),
        ("It costs 1.50", "It costs 1,50"),
        ("It costs $5", "It costs €5"),
        ("It is 5 MB", "It is 5 Mb"),
        ("I use C++", "I use C#"),
        ("Take vitamin A", "Take vitamin"),
        ("`x = a`", "`x = A`"),
        ("if (!ready) stop", "if (ready) stop"),
        ("我住在北京", "我住在南京"),
        ("👍", "👎"),
        ("Really.", "Please."),
    ],
)
def test_another_fact_is_not_a_repeat(a, b):
    assert not SemanticChunker.is_repeat(a, b)


def test_similar_items_form_a_group_with_a_topic_and_its_repeats():
    texts = ["The Oslo flight is at 9", "I like tea", "the Oslo flight is at 9!", "My Oslo flight is at 11"]
    vectors = [[2, 0], [0, 1], [1, 0.01], [0.9, 0.3]]
    (group,) = SemanticChunker().group(texts, vectors)
    assert (group.members, group.repeats, group.topic) == ((0, 2, 3), ((0, 2),), "oslo flight 9")
    assert SemanticChunker(similarity_threshold=0.99).group(texts, vectors)[0].members == (0, 2)


def test_the_size_limits_different_items_but_not_repeats():
    texts = [f"Order {n} shipped" for n in (1, 2, 3, 4, 1, 1, 1)]
    groups = SemanticChunker(max_size=2).group(texts, np.ones((7, 3)))
    assert [(g.members, g.repeats) for g in groups] == [((0, 1, 4, 5, 6), ((0, 4, 5, 6),)), ((2, 3), ())]


def test_words_alone():
    texts = ["I like green tea", "Rain again", "I really like green tea.", "Why not?", "why not?", "", "👍"]
    groups = SemanticChunker(similarity_threshold=1).group(texts)
    assert [group.repeats for group in groups] == [((0, 2),), ((3, 4),)]
    assert SemanticChunker().group(["tea", "rain"]) == SemanticChunker().group([]) == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_empty_or_broken_vector_resembles_nothing():
    assert SemanticChunker().group(list("abcd"), [[0, 0], [0, 0], [np.nan, 1], [1, 1]]) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SemanticChunker(similarity_threshold=2), "from 0 to 1"),
        (lambda: SemanticChunker(max_size=0), "max_size is 0"),
        (lambda: SemanticChunker().group("text"), "list of strings"),
        (lambda: SemanticChunker().group(["a", "b"], [[1]]), "one row for each"),
        (lambda: SemanticChunker().group(["a", "b"], [[1], [1, 2]]), "one length"),
        (lambda: SemanticChunker.is_repeat("a", None), "two strings"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
