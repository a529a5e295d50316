"""`BiomemRetriever` and `BiomemCompressor`."""

import copy

import chromadb
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests.integration_tests import RetrieversIntegrationTests

from biomem import InputError, Memory, SettingsError
from biomem.adapters.langchain import BiomemCompressor, BiomemRetriever
from tests.adapters.langchain.support import Listener, count, on

FILLER = " ".join(f"Section {n} describes the usual paperwork and who signs it." for n in range(12))
PAGES = {
    "parking": "Parking permits are renewed in January.",
    "laptops": "Laptops are replaced every third year.",
    "leave": "Parental leave lasts 26 weeks at full pay.",
    "canteen": "The canteen serves soup on Mondays.",
}
DOCUMENTS = [
    Document(f"{FILLER} {fact}", id=name, metadata={"source": f"https://example.com/handbook/{name}", "year": 2020 + n})
    for n, (name, fact) in enumerate(PAGES.items())
]
ASKED, EMBEDDING = "How long is parental leave?", DeterministicFakeEmbedding(size=8)


@pytest.fixture(scope="module")
def handbook(tmp_path_factory):
    """Shared by the tests that only read."""
    with Memory(tmp_path_factory.mktemp("handbook")) as memory:
        for document in DOCUMENTS:
            memory.library("handbook").add_document(PAGES[document.id], source=document.id, metadata={"page": 3})
        for day, pet in enumerate(["My cat Miso eats fish.", "My cat Tofu eats eggs.", "My cat Nori eats rice."], 1):
            memory.for_user("alice").add(pet, at=f"2025-06-0{day}", session=f"day-{day}")
        yield memory


class TestStandardRetriever(RetrieversIntegrationTests):
    @pytest.fixture(autouse=True)
    def _memory(self, handbook):
        self.memory = handbook

    @property
    def retriever_constructor(self):
        return BiomemRetriever

    @property
    def retriever_constructor_params(self):
        return {"memory": self.memory, "user": "alice"}

    @property
    def retriever_query_example(self):
        return "What do my cats eat?"


def test_a_message_comes_with_its_date_and_speaker_and_filters_apply(handbook):
    retriever = BiomemRetriever(memory=handbook, user="alice", where={"session": ["day-1", "day-2"]})
    assert {d.metadata["session"] for d in retriever.invoke("What do my cats eat?")} == {"day-1", "day-2"}
    [found] = retriever.invoke("What do my cats eat?", time_range="2025-06-02")
    assert found.page_content == "[2025-06-02 Mon] user: My cat Tofu eats eggs."
    assert handbook.for_user("alice").get(found.id).text == "My cat Tofu eats eggs."


async def test_the_user_comes_from_the_run_and_libraries_keep_their_sources(handbook):
    retriever = BiomemRetriever(memory=handbook, libraries=["handbook"])
    chain = RunnableLambda(lambda question: retriever.invoke(question))
    assert len(chain.invoke("What do my cats eat?", on(user_id="alice"))) >= 3
    assert "cat" not in str(
        [d.page_content for d in await retriever.ainvoke("What do my cats eat?", on(user_id="bob"))]
    )
    best = retriever.invoke(ASKED, on(user_id="bob"))[0]
    assert (best.page_content, best.metadata["source"], best.metadata["page"]) == (PAGES["leave"], "leave", 3)
    assert BiomemRetriever(memory=handbook.library("handbook")).invoke(ASKED)[0].id == best.id
    with pytest.raises(InputError, match="whose memory"):
        retriever.invoke(ASKED)


@pytest.mark.parametrize("budget", [0, 30, 80, 2000])
@pytest.mark.parametrize("template", ["{page_content}", "From {source} ({year}):\n{page_content}"])
def test_the_compressor_fits_what_the_chain_prints_and_leaves_the_originals_alone(plain, budget, template):
    given = copy.deepcopy(DOCUMENTS)
    kept = BiomemCompressor(memory=plain, budget=budget, document_prompt=template).compress_documents(given, ASKED)
    assert count("\n\n".join(template.format(page_content=d.page_content, **d.metadata) for d in kept)) <= budget
    assert (given, plain.count()) == (DOCUMENTS, 0)
    if budget:
        assert PAGES["leave"] in kept[0].page_content
        assert kept[0].id == "leave"
        assert kept[0].metadata.items() > DOCUMENTS[2].metadata.items()
        assert (kept[0].metadata["biomem_level"] == "FULL") is (budget == 2000)


async def test_the_compressor_takes_nothing_and_empty_documents(plain):
    compressor = BiomemCompressor(memory=plain, k=1)
    assert await compressor.acompress_documents([], ASKED) == []
    assert [d.id for d in await compressor.acompress_documents([Document(""), *DOCUMENTS], ASKED)] == ["leave"]
    with pytest.raises(InputError, match="Document"):
        compressor.compress_documents(["text"], ASKED)
    with pytest.raises(InputError, match="author"):
        BiomemCompressor(memory=plain, document_prompt="{author}: {page_content}").compress_documents(DOCUMENTS, ASKED)


async def test_another_retriever_is_reranked_with_its_own_filter(handbook):
    theirs = InMemoryVectorStore.from_documents(DOCUMENTS, EMBEDDING).as_retriever()
    retriever, listener = BiomemRetriever(memory=handbook, retriever=theirs, budget=60), Listener()
    found = await retriever.ainvoke(ASKED, {"callbacks": [listener]})
    assert (found[0].id, PAGES["leave"] in found[0].page_content) == ("leave", True)
    assert [d["id"] for d in listener.named("biomem_retrieval")[0]["documents"]] == [d.id for d in found]
    assert "leave" not in [d.id for d in retriever.invoke(ASKED, filter=lambda d: d.id != "leave")]


class ChromaFunction(chromadb.EmbeddingFunction):
    def __init__(self):
        pass

    def __call__(self, input):  # noqa: A002
        return EMBEDDING.embed_documents(list(input))

    @staticmethod
    def name():
        return "fake"

    def get_config(self):
        return {}

    @staticmethod
    def build_from_config(config):
        return ChromaFunction()


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    client = chromadb.PersistentClient(tmp_path_factory.mktemp("theirs"), chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("handbook", embedding_function=ChromaFunction())
    ids, texts, metadata = zip(*((d.id, d.page_content, d.metadata) for d in DOCUMENTS), strict=True)
    collection.add(list(ids), documents=list(texts), metadatas=list(metadata))
    collection.add(["no text"], embeddings=[[1.0] * 8])
    yield collection
    client.close()


@pytest.mark.parametrize("embedder", [None, EMBEDDING, EMBEDDING.embed_documents, ChromaFunction()])
def test_a_chroma_collection_is_searched_with_its_own_embedder_and_only_read(plain, collection, embedder):
    before = collection.get()
    best = BiomemRetriever(memory=plain, collection=collection, embedder=embedder, budget=60).invoke(ASKED)[0]
    assert (best.id, best.metadata["year"], PAGES["leave"] in best.page_content) == ("leave", 2022, True)
    assert (collection.get(), plain.count()) == (before, 0)


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"year": 2021}, {"laptops"}),
        ({"year": {"$lt": 2021}}, {"parking"}),
        ({"year": [2021, 2023], "source": "https://example.com/handbook/canteen"}, {"canteen"}),
        ({"$or": [{"year": 2020}, {"year": 1999}]}, {"parking"}),
        ({"$document": {"$contains": "soup"}}, {"canteen"}),
        ({"year": []}, set()),
    ],
)
def test_a_collections_filters(plain, collection, where, wanted):
    assert {
        d.id for d in BiomemRetriever(memory=plain, collection=collection).invoke("paperwork", where=where)
    } == wanted
    within = BiomemRetriever(memory=plain, collection=collection, where=lambda: {"year": [2020, 2021]})
    if where != {"year": []}:
        assert {d.id for d in within.invoke("paperwork", where=where)} == wanted - {"canteen"}


@pytest.mark.parametrize(
    "options", [{"embedder": DeterministicFakeEmbedding(size=3)}, {"where": {"year": {"$near": 1}}}]
)
def test_a_query_that_the_collection_refuses_says_what_to_check(plain, collection, options):
    with pytest.raises(InputError, match="Check where="):
        BiomemRetriever(memory=plain, collection=collection, **options).invoke(ASKED)


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"k": -1}, InputError, "k=-1"),
        ({"where": "session"}, InputError, "dict"),
        ({"time_range": "whenever"}, InputError, "time_range"),
        ({"document_prompt": "{source}"}, SettingsError, "page_content"),
        ({"collection": "handbook"}, SettingsError, "get_collection"),
        ({"embedder": EMBEDDING}, SettingsError, "collection="),
        ({"retriever": object()}, SettingsError, "as_retriever"),
        ({"retriever": RunnableLambda(list), "user": "alice"}, SettingsError, "don't filter"),
        ({"retriever": RunnableLambda(list), "where": {"a": 1}}, InputError, "its own filter"),
        ({"top_k": 3}, ValueError, "top_k"),
    ],
)
def test_bad_options_fail_at_construction(plain, options, error, says):
    with pytest.raises(error, match=says):
        BiomemRetriever(memory=plain, **options)


def test_a_filter_under_another_name_is_never_passed_over(plain):
    with pytest.raises(InputError, match="filter="):
        BiomemRetriever(memory=plain).invoke(ASKED, filter={"session": "a"})


def test_a_tools_name_and_an_agents_authorship_are_said_once(plain):
    plain.add("The kiln is hot.", role="tool", name="probe")
    plain.remember("The kiln needs a door.", metadata={"origin": "agent"})
    assert {document.page_content for document in BiomemRetriever(memory=plain).invoke("kiln")} == {
        "[2025-06-18 Wed] tool (probe): The kiln is hot.",
        "[2025-06-18 Wed] note (written by an agent): The kiln needs a door.",
    }


def test_libraries_without_a_user_say_how_to_read_one_alone(handbook):
    with pytest.raises(InputError, match=r"memory=memory\.library"):
        BiomemRetriever(memory=handbook, libraries=["handbook"]).invoke(ASKED)
    assert BiomemRetriever(memory=handbook.library("handbook")).invoke(ASKED)[0].metadata["source"] == "leave"
