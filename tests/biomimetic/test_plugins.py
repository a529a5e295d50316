"""The caller's own embedder and token counter."""

import pytest

from biomem import SettingsError
from tests.conversations import assistant, least_tokens, user

TOPICS = [("dog", "puppy"), ("car", "vehicle"), ("soup", "broth")]


def vector(text):
    """It knows three pairs of synonyms, and nothing else."""
    known = [5.0 * any(word in text for word in topic) for topic in TOPICS]
    return [*known, *(float(len(text) % 13 == i) for i in range(13))]


def function():
    return lambda texts: [vector(text) for text in texts]


def langchain():
    from langchain_core.embeddings import Embeddings

    class Topics(Embeddings):
        def embed_documents(self, texts):
            return [vector(text) for text in texts]

        def embed_query(self, text):
            return vector(text)

    return Topics()


def llamaindex():
    from llama_index.core.embeddings import MockEmbedding

    class Topics(MockEmbedding):
        def _get_text_embedding(self, text):
            return vector(text)

        def _get_query_embedding(self, query):
            return vector(query)

    return Topics(embed_dim=16)


@pytest.mark.parametrize("make", [function, langchain, llamaindex])
def test_recall_goes_by_the_given_embedder_and_survives_a_restart(open_memory, make):
    with open_memory(embedder=make()) as memory:
        memory.add_messages([user("My dog snores."), user("The car needs oil."), user("We had soup for lunch.")])
    assert open_memory(embedder=make()).recall("vehicle")[0].record.text == "The car needs oil."


def test_with_no_embedder_recall_goes_by_stemmed_words(words):
    words.add_messages([user("My dog snores."), user("The car needs oil.")])
    assert (words.recall("snoring dogs")[0].record.text, words.recall("vehicle")) == ("My dog snores.", [])


@pytest.mark.parametrize("vectors", [None, [], [[1.0], [1.0, 2.0]], "text"])
def test_an_embedder_that_gives_no_vectors_stores_nothing(open_memory, vectors):
    memory = open_memory(embedder=lambda texts: vectors)
    with pytest.raises(SettingsError, match="one vector"):
        memory.add("Hello")
    assert memory.count() == 0


@pytest.mark.parametrize("counter", [len, lambda text: len(text.split()), lambda text: 3 * len(text.encode())])
def test_budgets_are_in_the_given_counter_s_tokens(open_memory, counter):
    with open_memory(embedder="none") as written_with_another:
        written_with_another.add_messages(user(f"Ferry {i} sails to Tórshavn. It has {i} cabins.") for i in range(60))
    memory = open_memory(embedder="none", token_counter=counter)
    chat = [(user, assistant)[i % 2](f"Which ferry has {i} cabins?") for i in range(41)]
    for budget in (counter("word " * 60), counter("word " * 200)):
        context = memory.context("Which ferry sails to Tórshavn?", budget=budget)
        assert 0 < counter(context.text) == context.tokens <= budget
        prompt = memory.assemble(chat, session="s", budget=budget, reserve=10)
        assert least_tokens(prompt.messages, counter) <= prompt.tokens <= budget - 10


def test_a_counter_that_returns_the_tokens_is_told_how_to_count_them(open_memory):
    memory = open_memory(embedder="none", token_counter=str.split)
    with pytest.raises(SettingsError, match=r"len\(tokenizer"):
        memory.assemble([user("Hello there")], session="s")
    assert memory.count() == 0
