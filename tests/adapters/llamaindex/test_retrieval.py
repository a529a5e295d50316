"""`BiomemRetriever` and `BiomemPostprocessor` in real query engines."""

import chromadb
import pytest
from llama_index.core import VectorStoreIndex
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import ImageNode, MetadataMode, NodeWithScore, TextNode
from llama_index.core.vector_stores import ExactMatchFilter, MetadataFilters
from llama_index.core.vector_stores.utils import node_to_metadata_dict

from biomem import InputError, SettingsError
from biomem.adapters.llamaindex import BiomemPostprocessor, BiomemRetriever
from tests.adapters.llamaindex.scripted import ASK_LOCKER, LOCKER, Fixed, Model, count

FILLER = "The office has plants on each floor. Meetings start on the hour. The lift is serviced in May. "
ASK_LEAVE = "How many days of parental leave are there?"


def pages():
    texts = {
        "parking": f"{FILLER * 3}Parking permits cost ten pounds a month.",
        "lunch": f"Lunch is served from noon. {FILLER * 3}",
        "leave": f"{FILLER * 2}Parental leave lasts ninety days. {FILLER * 2}",
    }
    return [
        TextNode(
            id_=name,
            text=text,
            metadata={
                "path": f"handbook/chapters/{name}/index.md",
                "team": "hr" if name == "leave" else "ops",
                "key": "k3y",
            },
            excluded_llm_metadata_keys=["key"],
        )
        for name, text in texts.items()
    ]


def rendered(found):
    return "\n\n".join(each.node.get_content(MetadataMode.LLM) for each in found)


async def test_a_query_engine_answers_from_a_users_memory_and_libraries(memory):
    memory.for_user("alice").add(LOCKER, metadata={"device": "phone-77"})
    memory.for_user("bob").add("My locker code at the gym is 9020.")
    memory.library("gym").add_document(
        "A gym locker code has four digits.", source="rules.md", title="Rules", metadata={"page": 3}
    )
    model, retriever = Model(), BiomemRetriever(memory=memory, user="alice", libraries=["gym"])
    answer = await RetrieverQueryEngine.from_args(retriever, llm=model.llm).aquery(ASK_LOCKER)

    assert f"date: 2025-06-18 Wed\nspeaker: user\n\n{LOCKER}" in model.last.text
    assert "citation: Rules (rules.md, page 3)\n\nA gym locker" in model.last.text
    assert "9020" not in model.last.text
    assert "phone-77" not in model.last.text
    by_role = {found.metadata["role"]: found for found in answer.source_nodes}
    assert (by_role["document"].metadata["page"], by_role["user"].metadata["device"]) == (3, "phone-77")
    assert memory.for_user("alice").get(by_role["user"].node_id).text == LOCKER


def test_k_where_and_time_range_narrow_the_results(quick):
    alice = quick.for_user("alice")
    for day, session in ((2, "a"), (17, "a"), (17, "b")):
        alice.add(f"My locker code is {day}{session}.", at=f"2025-06-{day:02}T10:00:00", session=session)

    def codes(**options):
        return sorted(
            found.text.split()[-1][:-1] for found in BiomemRetriever(memory=alice, **options).retrieve("locker code")
        )

    assert codes(where={"session": "a"}) == ["17a", "2a"]
    assert codes(time_range="yesterday") == ["17a", "17b"]
    assert len(codes(k=1)) == 1


@pytest.mark.parametrize("budget", [0, 30, 60, 150])
def test_rendered_metadata_counts_toward_the_budget(quick, budget):
    for page in pages():
        quick.library("handbook").add_document(page.text, source=page.metadata["path"], title=page.node_id)
    own = BiomemRetriever(memory=quick, user="alice", libraries=["handbook"], budget=budget)
    for retriever in (own, BiomemRetriever(memory=quick, retriever=Fixed(*pages()), budget=budget)):
        text = rendered(retriever.retrieve(ASK_LEAVE))
        assert count(text) <= budget
        assert "ninety days" in text or budget < 60


async def test_an_index_is_reranked_and_shortened_with_its_ids_filters_and_exclusions(memory):
    index = VectorStoreIndex(pages(), embed_model=MockEmbedding(embed_dim=4))
    found = await BiomemRetriever(memory=memory, retriever=index.as_retriever(similarity_top_k=3), budget=60).aretrieve(
        ASK_LEAVE
    )
    assert (found[0].node_id, found[0].metadata) == ("leave", pages()[2].metadata)
    assert "…" in found[0].text
    assert "k3y" not in rendered(found)
    assert index.docstore.get_node("leave").text == pages()[2].text

    filtered = index.as_retriever(filters=MetadataFilters(filters=[ExactMatchFilter(key="team", value="ops")]))
    assert "leave" not in [n.node_id for n in BiomemRetriever(memory=memory, retriever=filtered).retrieve(ASK_LEAVE)]
    assert memory.users() == []


def test_the_postprocessor_fits_a_query_engines_nodes_and_leaves_the_originals(memory, events):
    model, own = Model(), Fixed(*pages())
    processors = [BiomemPostprocessor(memory=memory, budget=60)]
    answer = RetrieverQueryEngine.from_args(own, llm=model.llm, node_postprocessors=processors).query(ASK_LEAVE)

    assert "ninety days" in model.last.text
    assert rendered(answer.source_nodes) in model.last.text
    assert [(event.source, event.tokens) for event in events] == [
        ("postprocessor", count(rendered(answer.source_nodes)))
    ]
    assert events[0].tokens <= 60
    assert list(own.nodes) == pages()


def test_the_postprocessor_keeps_pictures_and_something_for_an_unrelated_question(quick):
    picture = NodeWithScore(node=ImageNode(image_url="https://example.com/map.png"), score=0.5)
    given = [picture, NodeWithScore(node=TextNode(text="")), *Fixed(*pages()).retrieve("")]
    kept = BiomemPostprocessor(memory=quick, k=2).postprocess_nodes(given, query_str="Who painted Guernica?")

    assert kept[-1] is picture
    assert kept[0].text
    assert len(kept) <= 3
    with pytest.raises(InputError, match="query_str"):
        BiomemPostprocessor(memory=quick).postprocess_nodes(given)


@pytest.mark.parametrize("written_by", ["llamaindex", "chroma"])
def test_an_existing_collection_is_only_read(quick, embedder, tmp_path, written_by):
    nodes, client = pages(), chromadb.PersistentClient(tmp_path / "theirs")
    collection = client.create_collection("handbook", embedding_function=None)
    collection.add(
        ids=[node.node_id for node in nodes],
        documents=[node.text for node in nodes],
        embeddings=embedder([node.text for node in nodes]),
        metadatas=[
            node_to_metadata_dict(node, remove_text=True, flat_metadata=True)
            if written_by == "llamaindex"
            else node.metadata
            for node in nodes
        ],
    )
    before, options = collection.get(), {"memory": quick, "collection": collection, "embedder": embedder}
    found = BiomemRetriever(**options, budget=70).retrieve(ASK_LEAVE)

    assert (found[0].node_id, found[0].metadata) == ("leave", nodes[2].metadata)
    assert "ninety days" in found[0].text
    assert count(rendered(found)) <= 70
    assert ("k3y" in rendered(found)) == (written_by == "chroma")
    assert {n.metadata["team"] for n in BiomemRetriever(**options, where={"team": "ops"}).retrieve(ASK_LEAVE)} == {
        "ops"
    }
    assert collection.get() == before
    client.close()


def test_with_nothing_found_if_empty_keeps_a_query_engine_answering(quick):
    retriever = BiomemRetriever(memory=quick, user="alice", if_empty="Nothing is on record.")
    assert RetrieverQueryEngine.from_args(retriever, llm=Model("Hi!").llm).query("Hi").response == "Hi!"


def test_in_an_outage_your_own_nodes_pass_in_their_order_within_the_budget(open_memory, embedder, events):
    store = open_memory(embedder=embedder)
    store.for_user("alice").add(LOCKER)
    embedder.down = True
    found = BiomemRetriever(memory=store, retriever=Fixed(*pages()), budget=200, on_error="degrade").retrieve(ASK_LEAVE)

    assert [each.node for each in found] == pages()[:2]
    assert BiomemRetriever(memory=store, user="alice", on_error="degrade").retrieve(ASK_LOCKER) == []
    assert [event.degraded for event in events] == [True, True]
    with pytest.raises(ConnectionError):
        BiomemRetriever(memory=store, user="alice").retrieve(ASK_LOCKER)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"retriever": Fixed(), "collection": object()}, SettingsError, "not both"),
        ({"retriever": "index"}, SettingsError, "as_retriever"),
        ({"collection": "handbook"}, SettingsError, "get_collection"),
        ({"embedder": len}, SettingsError, "for collection="),
        ({"retriever": Fixed(), "user": "alice"}, SettingsError, "don't filter"),
        ({"retriever": Fixed(), "where": {"team": "hr"}}, SettingsError, "doesn't filter"),
        ({"time_range": "when it suits"}, InputError, "when it suits"),
        ({"k": -1}, InputError, "k=-1"),
    ],
)
def test_a_wrong_option_names_its_fix(quick, options, error, words):
    with pytest.raises(error, match=words):
        BiomemRetriever(memory=quick, **options)


def test_a_retriever_with_no_user_never_reads_the_default_users_memory(quick):
    quick.add(LOCKER)
    with pytest.raises(InputError, match="whose memory"):
        BiomemRetriever(memory=quick).retrieve(ASK_LOCKER)
