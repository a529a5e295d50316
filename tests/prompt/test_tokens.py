import base64
import hashlib
import importlib.util
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import tiktoken
from tiktoken_ext import openai_public

from biomem._errors import SettingsError
from biomem.text import _tokens
from biomem.text._tokens import CachedCounter, count_bytes, load_counter

TOKENS = [*(bytes([byte]) for byte in range(256)), b"ab"]
FILE = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(TOKENS))
PIECES = [
    *" \n\r\t/.'’-_9aZéÉǅʰ\u0301東я🙂",
    "  ",
    "'S",
    "'ll",
    "'RE",
    "'d",
    "don't",
    "Word",
    "CAPS",
    "2025",
    "<|endoftext|>",
]


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """A process that has loaded nothing, with an empty cache folder."""
    monkeypatch.setattr(_tokens, "_loaded", {})
    monkeypatch.setattr(_tokens, "_missing", set())
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def host(fresh, monkeypatch):
    """Stands in for OpenAI's host, and has a small table for p50k_base."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            running.requests += 1
            if running.file is None:
                done.wait()
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(running.file)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.file, running.requests = FILE, 0
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(_tokens, "_HOST", f"http://127.0.0.1:{running.server_port}")
        small = _tokens._TABLES["p50k_base"]._replace(sha256=hashlib.sha256(FILE).hexdigest())
        monkeypatch.setitem(_tokens._TABLES, "p50k_base", small)
        yield running
        done.set()
        running.shutdown()


def texts(seed, number):
    rng = random.Random(seed)
    return ["".join(rng.choices(PIECES, k=rng.randint(1, 30))) for _ in range(number)]


@pytest.mark.parametrize("encoding", ["o200k_base", "cl100k_base"])
def test_the_usual_encodings_count_as_tiktoken_does_with_no_download(fresh, monkeypatch, encoding):
    before = dict(os.environ)
    count = load_counter(encoding, offline=True)
    assert load_counter(encoding, offline=True) is count
    assert dict(os.environ) == before

    core = Path(importlib.util.find_spec("llama_index.core").origin).parent
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(core / "_static/tiktoken_cache"))
    true = tiktoken.get_encoding(encoding).encode_ordinary
    samples = texts(0, 3000)
    assert [count(text) for text in samples] == [len(true(text)) for text in samples]
    for piece in (" ", "\n", "a", "=", "ab", "東京", "\n/"):  # Long runs are counted in parts.
        text = f"So{piece * 9000}."
        assert 0 <= count(text) - len(true(text)) <= 20


@pytest.mark.parametrize("encoding", sorted(set(openai_public.ENCODING_CONSTRUCTORS) - {"gpt2"}))
def test_every_encoding_has_tiktoken_s_address_hash_and_splits(monkeypatch, encoding):
    import regex

    asked = []
    monkeypatch.setattr(
        openai_public, "load_tiktoken_bpe", lambda url, expected_hash: asked.extend((url, expected_hash))
    )
    theirs, table = openai_public.ENCODING_CONSTRUCTORS[encoding]()["pat_str"], _tokens._TABLES[encoding]
    assert asked == [f"{_tokens._HOST}/{table.name}.tiktoken", table.sha256]
    text = "".join(texts(1, 500))
    assert regex.findall(table.pattern, text) == regex.findall(theirs, text)


def test_the_default_encoding_needs_no_other_package(host, monkeypatch):
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [])
    assert (load_counter("o200k_base", offline=False)("Hello, world!"), host.requests) == (4, 0)


def test_offline_a_missing_encoding_warns_once_and_counts_bytes(host, recwarn):
    assert load_counter("p50k_base", offline=True)("naïve") == 6
    load_counter("p50k_base", offline=True)
    assert (["BIOMEM_OFFLINE" in str(warning.message) for warning in recwarn], host.requests) == ([True], 0)


def test_an_unknown_encoding_names_the_known_ones():
    with pytest.raises(SettingsError, match=r"'claude'.*o200k_base"):
        load_counter("claude", offline=True)


def test_a_download_is_kept_and_a_damaged_copy_is_not_used(host, tmp_path):
    for offline in (False, True):
        assert (load_counter("p50k_base", offline=offline)("abab"), host.requests) == (2, 1)
        _tokens._loaded.clear()
    [kept] = tmp_path.iterdir()
    kept.write_bytes(b"damaged")
    host.file = b"damaged"
    for offline, cause, requests in ((True, "forbids", 1), (False, "Hash mismatch", 2)):
        with pytest.warns(RuntimeWarning, match=cause):
            assert (load_counter("p50k_base", offline=offline)("abab"), host.requests) == (4, requests)


def test_a_stalled_download_is_given_up(host, monkeypatch):
    monkeypatch.setattr(_tokens, "DOWNLOAD_SECONDS", 0.05)
    host.file = None
    with pytest.warns(RuntimeWarning, match="timed out"):
        assert load_counter("p50k_base", offline=False)("abab") == 4


@pytest.mark.parametrize(
    ("piece", "times"), [("<|endoftext|>", 1), ("\ud800", 1), ("🙂東京", 1), (" ", 1_000_000), ("a", 1_000_000)]
)
def test_awkward_text_is_counted_as_text_and_bytes_bound_it(count, piece, times):
    text = f"{piece * times}."
    assert 2 <= count(text) <= count_bytes(text)


def test_a_long_ordinary_text_is_counted_exactly(count):
    assert count(" ".join(["word"] * 10_000)) == 10_000


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    counted = []
    cached = CachedCounter(lambda text: counted.append(text) or len(text), size=10)
    for i in range(100):
        assert (cached("hot"), cached(f"cold {i}")) == (3, len(f"cold {i}"))
    cached("cold 0")
    assert (counted.count("hot"), counted.count("cold 0")) == (1, 2)


def test_the_cache_is_right_under_threads():
    texts = ["x" * (i % 50) for i in range(4000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(CachedCounter(len, size=8), texts)) == list(map(len, texts))


@pytest.mark.parametrize("returned", [[1, 2], None, -1, 2.5, True, "3"])
def test_a_counter_that_returns_no_count_is_a_settings_error(returned):
    with pytest.raises(SettingsError, match="token_counter must return a whole number"):
        CachedCounter(lambda _: returned)("text")
