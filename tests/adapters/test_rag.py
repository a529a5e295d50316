"""Both frameworks' retrievers, over a library and over the application's own Chroma store."""

from contextlib import closing

import chromadb
import pytest
from langchain_chroma import Chroma
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import MetadataMode, TextNode
from llama_index.vector_stores.chroma import ChromaVectorStore

from biomem import SettingsError
from biomem.adapters import langchain, llamaindex
from tests.biomimetic.compose.test_documents import MANUAL

LEAVE = "Parental leave lasts 26 weeks. " + "The canteen serves soup and sandwiches at noon. " * 12


@pytest.fixture
def shelf(memory):
    memory.library("manuals").add_document(MANUAL, source="/home/ana/pump.md")
    return memory.library("manuals")


@pytest.fixture
def client(tmp_path):
    with closing(chromadb.PersistentClient(tmp_path / "theirs", chromadb.Settings(anonymized_telemetry=False))) as own:
        yield own


def test_each_section_is_a_result_with_its_own_id_and_citation(shelf):
    found = langchain.BiomemRetriever(memory=shelf, k=3).invoke("is it ok with gasoline")
    assert len({document.id for document in found}) == len(found) == 3
    assert {document.metadata["biomem_record"] for document in found} == {found[0].id}
    assert found[0].page_content.startswith("Pump manual > Liquids\nNever pump any of these:")
    assert found[0].metadata["biomem_citation"] == "Pump manual > Liquids (pump.md, lines 16-20)"


def test_the_model_sees_a_nodes_citation_and_not_its_path(shelf):
    best = llamaindex.BiomemRetriever(memory=shelf).retrieve("is it ok with gasoline")[0]
    assert best.metadata["source"] == "/home/ana/pump.md"
    assert "citation: Pump manual > Liquids (pump.md, lines 16-20)" in best.get_content(MetadataMode.LLM)
    assert "/home" not in best.get_content(MetadataMode.LLM)


def test_reranking_without_cutting_gives_whole_texts_or_none(memory):
    theirs = [Document("Permits are renewed in January."), Document(LEAVE)]

    def texts(**options):
        kept = langchain.BiomemCompressor(memory=memory, **options).compress_documents(theirs, "How long is leave?")
        return [document.page_content for document in kept]

    assert texts(budget=500, shorten=False)[0] == LEAVE
    assert set(texts(budget=60, shorten=False)) <= {theirs[0].page_content}
    assert texts(budget=60)[0].startswith("Parental leave lasts 26 weeks.")
    with pytest.raises(SettingsError, match="True or False"):
        llamaindex.BiomemPostprocessor(memory=memory, shorten="no")


def test_a_compressor_embeds_a_document_once(open_memory):
    embedded = []
    memory = open_memory(embedder=lambda texts: embedded.extend(texts) or [[1.0, len(text)] for text in texts])
    compressor = langchain.BiomemCompressor(memory=memory)
    for question in ("How long is leave?", "When is soup served?"):
        assert compressor.compress_documents([Document(LEAVE)], question)
    assert sum("Parental" in text for text in embedded) == 1


def test_langchains_store_is_wrapped_with_its_own_vectors(open_memory, client):
    embedded = []
    memory = open_memory(embedder=lambda texts: embedded.extend(texts) or [[1.0, 0.0]] * len(texts))
    store = Chroma("docs", DeterministicFakeEmbedding(size=16), client=client)
    store.add_texts(["Permits are renewed in January.", LEAVE], ids=["a", "b"])
    found = langchain.BiomemRetriever(memory=memory, collection=store).invoke("How long is parental leave?")
    assert found[0].id == "b"
    assert not any("leave" in text or "Permits" in text for text in embedded)


def test_llamaindexs_index_is_wrapped_and_its_bare_store_needs_the_embedder(memory, client):
    store = ChromaVectorStore(chroma_collection=client.create_collection("docs", embedding_function=None))
    index = VectorStoreIndex.from_vector_store(store, embed_model=MockEmbedding(embed_dim=8))
    index.insert_nodes([TextNode(id_="a", text="Permits are renewed in January."), TextNode(id_="b", text=LEAVE)])
    for options in ({"collection": index}, {"collection": store, "embedder": MockEmbedding(embed_dim=8)}):
        assert llamaindex.BiomemRetriever(memory=memory, **options).retrieve("parental leave")[0].node_id == "b"
    with pytest.raises(SettingsError, match="embedder="):
        llamaindex.BiomemRetriever(memory=memory, collection=store)
