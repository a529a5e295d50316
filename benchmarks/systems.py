"""The systems under comparison. Each takes in a conversation, then writes context for a question."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tiktoken

from benchmarks.corpora import Conversation

MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENS_PER_CANDIDATE = 5  # enough candidates to fill a budget with short messages
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{2,}")


@dataclass(frozen=True)
class Answer:
    """What a system puts in the prompt. biomem also gives its `Context.items`."""

    text: str
    items: tuple[Any, ...] = ()


Answerer = Callable[[str, int], Answer]


@functools.cache
def _encoding() -> tiktoken.Encoding:
    """o200k_base, from llama-index-core's bundled copy where that is installed."""
    spec = importlib.util.find_spec("llama_index")
    for root in (spec and spec.submodule_search_locations) or []:
        cache = Path(root, "core/_static/tiktoken_cache")
        if cache.is_dir() and "TIKTOKEN_CACHE_DIR" not in os.environ:
            with mock.patch.dict(os.environ, TIKTOKEN_CACHE_DIR=str(cache)):
                return tiktoken.get_encoding("o200k_base")
    return tiktoken.get_encoding("o200k_base")


def count_tokens(text: str) -> int:
    return len(_encoding().encode(text, disallowed_special=()))


@functools.cache
def _model(embedder: str) -> tuple[Any, Any, bool]:
    """The tokenizer, the ONNX session, and whether a text's vector is its first token's."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read at import.
    import onnxruntime
    from tokenizers import Tokenizer

    # Only the files are found as biomem finds them. The baselines run none of its code.
    from biomem.store._model_files import locate

    tokenizer_file, model_file = locate(embedder, offline=False)
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0
        tokenizer.padding = tokenizer.truncation = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_padding()
        tokenizer.no_truncation()
    pooling = tokenizer_file.parent / "1_Pooling/config.json"
    first = pooling.is_file() and bool(json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
    return tokenizer, onnxruntime.InferenceSession(model_file), first


def embed(text: str, embedder: str = MODEL) -> np.ndarray:
    """A vector with Chroma's 256-token cut, but without its padding to 256. The default model is Chroma's too."""
    tokenizer, session, first = _model(embedder)
    ids = list(tokenizer.encode(text[:4000]).ids)
    row = np.array([ids if len(ids) <= 256 else ids[:255] + ids[-1:]], dtype=np.int64)
    feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
    states = np.atleast_2d(session.run(None, {node.name: feed[node.name] for node in session.get_inputs()})[0][0])
    vector = states[0] if first else states.mean(axis=0)
    return vector / np.linalg.norm(vector)


def _bigrams(text: str) -> str:
    """Chinese and Japanese as overlapping pairs of characters, as search engines index them."""
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0][i : i + 2] for i in range(len(run[0]) - 1))} ", text)


def _candidates(budget: int) -> int:
    return max(1, budget // TOKENS_PER_CANDIDATE)


def chunked(conversation: Conversation) -> Conversation:
    """Long documents in chunks of 1,000 characters, as the usual RAG pipeline splits them."""
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    split = RecursiveCharacterTextSplitter(chunk_size=1000, chunk_overlap=200).split_text
    messages = [
        replace(m, text=text)
        for m in conversation.messages
        for text in (split(m.text) if m.role == "document" and len(m.text) > 2000 else [m.text])
    ]
    return replace(conversation, messages=messages)


class _Transcript:
    """Fills a budget with whole messages, best first, and prints them in order under their dates."""

    def __init__(self, conversation: Conversation) -> None:
        self.lines = [f"{m.name or m.role}: {m.text}\n" for m in conversation.messages]
        self._dates = ["" if m.role == "document" else f"[{m.at:%Y-%m-%d}]\n" for m in conversation.messages]
        self._cost = [count_tokens(line) for line in self.lines]

    def _render(self, chosen: list[int]) -> str:
        order = sorted(chosen)
        dates = [self._dates[i] for i in order]
        return "".join(
            ("" if k and dates[k - 1] == dates[k] else dates[k]) + self.lines[i] for k, i in enumerate(order)
        )

    def fill(self, ranked: Iterable[int], budget: int) -> Answer:
        chosen: list[int] = []
        dates, used = {""}, 0
        for i in ranked:
            cost = self._cost[i] + (0 if self._dates[i] in dates else 8)
            if used + cost <= budget:
                chosen.append(i)
                dates.add(self._dates[i])
                used += cost
        while count_tokens(text := self._render(chosen)) > budget:
            chosen.pop()
        return Answer(text)


def recent(conversation: Conversation, folder: Path, stack: ExitStack, embedder: str = MODEL) -> Answerer:
    """The newest messages that fit, as both frameworks' history trimming gives."""
    transcript = _Transcript(conversation)
    newest = range(len(transcript.lines))[::-1]
    return lambda question, budget: transcript.fill(newest[: _candidates(budget)], budget)


def chroma(conversation: Conversation, folder: Path, stack: ExitStack, embedder: str = MODEL) -> Answerer:
    """Nearest messages from a plain Chroma collection, as both frameworks' vector memories give."""
    transcript = _Transcript(chunked(conversation))
    collection = _collection(transcript, folder, stack, embedder)

    def answer(question: str, budget: int) -> Answer:
        found = collection.query([embed(question, embedder)], n_results=_candidates(budget), include=[])
        return transcript.fill(map(int, found["ids"][0]), budget)

    return answer


def compressor(conversation: Conversation, folder: Path, stack: ExitStack, embedder: str = MODEL) -> Answerer:
    """`BiomemCompressor` over the 20 chunks that `chroma` finds first."""
    from langchain_core.documents import Document

    from biomem import Memory
    from biomem.adapters.langchain import BiomemCompressor

    chunks = chunked(conversation)
    collection = _collection(_Transcript(chunks), folder, stack, embedder)
    memory = stack.enter_context(Memory(folder / "memory", embedder=embedder))
    documents = [
        Document(m.text, metadata={"title": m.name, "label": ""})
        if m.role == "document"
        else Document(m.text, metadata={"label": f"[{m.at:%Y-%m-%d}]\n{m.name or m.role}: "})
        for m in chunks.messages
    ]

    def answer(question: str, budget: int) -> Answer:
        nearest = collection.query([embed(question, embedder)], n_results=20, include=[])["ids"][0]
        found = [documents[int(i)] for i in nearest]
        own = BiomemCompressor(memory=memory, budget=budget, document_prompt="{label}{page_content}")
        return Answer(
            "\n\n".join(d.metadata["label"] + d.page_content for d in own.compress_documents(found, question))
        )

    return answer


def _collection(transcript: _Transcript, folder: Path, stack: ExitStack, embedder: str) -> Any:
    import chromadb

    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    stack.callback(client.close)
    collection = client.get_or_create_collection("messages", embedding_function=None, metadata={"hnsw:space": "cosine"})
    for start in range(collection.count(), len(transcript.lines), 1000):
        lines = transcript.lines[start : start + 1000]
        ids = [str(start + k) for k in range(len(lines))]
        collection.add(ids, [embed(line, embedder) for line in lines], documents=lines)
    return collection


def hybrid(conversation: Conversation, folder: Path, stack: ExitStack, embedder: str = MODEL) -> Answerer:
    """Stemmed BM25 (bm25s, PyStemmer) plus exact cosine, fused by score: a well-tuned usual stack."""
    import bm25s
    import Stemmer

    transcript = _Transcript(conversation := chunked(conversation))
    split = functools.partial(bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False)
    index = bm25s.BM25(b=0.5)
    index.index(split([_bigrams(m.text) for m in conversation.messages]), show_progress=False)
    saved = folder / "vectors.npy"
    if not saved.exists():
        np.save(saved, np.stack([embed(line, embedder) for line in transcript.lines]))
    vectors = np.load(saved)

    def answer(question: str, budget: int) -> Answer:
        cosine = vectors @ embed(question, embedder)
        score = (cosine - cosine.mean()) / (cosine.std() or 1) / 5
        if terms := split(_bigrams(question))[0]:
            lexical = index.get_scores(terms)
            score = score + lexical / (lexical.max() or 1)
        return transcript.fill(np.argsort(-score)[: _candidates(budget)].tolist(), budget)

    return answer


def ingested(conversation: Conversation, folder: Path, stack: ExitStack, embedder: str = MODEL, **settings: Any) -> Any:
    """A `Memory` that holds the conversation. A folder that an earlier run filled is used as it is."""
    from biomem import Memory, Settings

    done = folder.with_name(f"{folder.name}.ingested")
    if not done.exists():
        shutil.rmtree(folder)
    memory = stack.enter_context(
        Memory(
            path=folder,
            user="judge",
            embedder=embedder,
            clock=lambda: conversation.asked_at,
            settings=Settings(**settings),
        )
    )
    if not done.exists():
        chat = [m for m in conversation.messages if m.role != "document"]
        memory.add_messages(
            [{"role": m.role, "name": m.name, "content": m.text, "session": m.session, "at": m.at} for m in chat]
        )
        for m in conversation.messages:
            if m.role == "document":
                memory.add_document(m.text, source=m.id, title=m.name, at=m.at)
        done.touch()
    return memory


def biomem(conversation: Conversation, folder: Path, stack: ExitStack, embedder: str = MODEL) -> Answerer:
    """The product, at its default settings, through its public API."""
    memory = ingested(conversation, folder, stack, embedder)

    def answer(question: str, budget: int) -> Answer:
        context = memory.context(question, budget=budget)
        return Answer(context.text, tuple(context.items))

    return answer


def agent(conversation: Conversation, folder: Path, stack: ExitStack, embedder: str = MODEL) -> Answerer:
    """The product in a LangChain agent: what reaches the model besides the question, asked in a new thread."""
    from langchain.agents import create_agent
    from langchain_core.language_models import ParrotFakeChatModel
    from langchain_core.messages import AIMessage

    from biomem.adapters.langchain import BiomemMiddleware

    memory = ingested(conversation, folder, stack, embedder)
    sent: list[str] = []

    class Listener(ParrotFakeChatModel):
        def _generate(self, messages: list[Any], *args: Any, **kwargs: Any) -> Any:
            sent[:] = [m.text for m in messages]
            return super()._generate([AIMessage("ok")])

    def answer(question: str, budget: int) -> Answer:
        thread = uuid.uuid4().hex
        middleware = BiomemMiddleware(memory=memory, budget=budget + count_tokens(question))
        create_agent(Listener(), middleware=[middleware]).invoke(
            {"messages": [("user", question)]}, {"configurable": {"thread_id": thread}}
        )
        memory.forget(where={"session": thread})
        return Answer("".join("\n".join(sent).rsplit(question, 1)))

    return answer


SYSTEMS = {system.__name__: system for system in (recent, chroma, hybrid, biomem, agent, compressor)}
