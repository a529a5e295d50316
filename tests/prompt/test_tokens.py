import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from biomem.prompt import _tokens
from biomem.prompt._errors import SettingsError
from biomem.prompt._tokens import CachedCounter, count_bytes, load_counter

FILE = b"YQ== 0\n"
SHA256 = hashlib.sha256(FILE).hexdigest()


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """A process that has loaded nothing, with an empty cache folder."""
    monkeypatch.setattr(_tokens, "_loaded", {})
    monkeypatch.setattr(_tokens, "_missing", set())
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/stalled":
                done.wait()
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(FILE)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}"
        done.set()
        running.shutdown()


def test_the_bundled_encoding_loads_offline_once_and_leaves_the_environment_alone(fresh):
    before = dict(os.environ)
    count = load_counter("cl100k_base", offline=True)
    assert count("Hello, world!") == 4
    assert load_counter("cl100k_base", offline=True) is count
    assert dict(os.environ) == before


def test_a_missing_encoding_warns_once_and_counts_bytes(fresh, recwarn):
    assert load_counter("p50k_base", offline=True)("naïve") == 6
    load_counter("p50k_base", offline=True)
    assert ["BIOMEM_OFFLINE" in str(warning.message) for warning in recwarn] == [True]


def test_an_unknown_encoding_names_the_known_ones():
    with pytest.raises(SettingsError, match=r"'claude'.*o200k_base"):
        load_counter("claude", offline=True)


def test_a_download_is_kept_and_a_damaged_copy_is_not_used(fresh, server, tmp_path):
    assert _tokens._read(f"{server}/file", SHA256, offline=False) == FILE
    assert _tokens._read(f"{server}/file", SHA256, offline=True) == FILE
    [kept] = tmp_path.iterdir()
    kept.write_bytes(b"damaged")
    with pytest.raises(_tokens._UnavailableError, match="forbids"):
        _tokens._read(f"{server}/file", SHA256, offline=True)
    with pytest.raises(_tokens._UnavailableError, match="damaged"):
        _tokens._read(f"{server}/file", "0" * 64, offline=False)


def test_a_stalled_download_is_given_up(fresh, server, monkeypatch):
    monkeypatch.setattr(_tokens, "DOWNLOAD_SECONDS", 0.05)
    with pytest.raises(_tokens._UnavailableError, match="timed out"):
        _tokens._read(f"{server}/stalled", SHA256, offline=False)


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
