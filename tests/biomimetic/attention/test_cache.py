import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from biomem._errors import InputError
from biomem.attention import ContextCache


@pytest.fixture
def load():
    return itertools.count().__next__


@pytest.mark.parametrize(("kind", "ttl"), [("persona", 86400), ("faq", 3600), ("memory", 300)])
def test_each_kind_lives_for_its_time(kind, ttl, load):
    cache = ContextCache(clock=iter([0, ttl - 1, ttl]).__next__)
    assert [cache.get(kind, "k", load) for _ in range(3)] == [0, 0, 1]
    assert (cache.hits, cache.misses) == (1, 2)


def test_a_time_of_zero_is_always_fresh(load):
    cache = ContextCache(faq_ttl=0, clock=lambda: 5)
    assert [cache.get("faq", "k", load) for _ in range(2)] == [0, 1]
    assert len(cache) == 0


def test_a_clock_that_steps_back_does_not_prolong_an_entry(load):
    cache = ContextCache(clock=iter([1e6, 10, 11]).__next__)
    assert [cache.get("memory", "k", load) for _ in range(3)] == [0, 1, 1]


def test_another_version_reloads(load):
    cache = ContextCache()
    assert [cache.get("memory", "k", load, version=version) for version in (1, 1, 2, 2)] == [0, 0, 1, 1]


def test_the_least_recently_used_goes(load):
    cache = ContextCache(max_size=2)
    assert [cache.get("faq", key, load) for key in "abacab"] == [0, 1, 0, 2, 0, 3]


def test_invalidation_by_key_by_kind_and_of_everything(load):
    cache = ContextCache()

    def read():
        return [cache.get(kind, key, load) for kind, key in [("faq", "a"), ("faq", "b"), ("persona", "a")]]

    assert read() == [0, 1, 2]
    cache.invalidate("faq", "a")
    assert read() == [3, 1, 2]
    cache.invalidate("faq")
    assert read() == [4, 5, 2]
    cache.clear()
    assert read() == [6, 7, 8]


@pytest.mark.parametrize(
    "write", [lambda c: c.invalidate("memory", "k"), lambda c: c.invalidate("memory"), ContextCache.clear]
)
def test_a_load_that_a_write_overtakes_is_not_kept(write):
    cache = ContextCache()
    assert cache.get("memory", "k", lambda: write(cache) or "old") == "old"
    assert cache.get("memory", "k", lambda: "new") == "new"


def test_a_failed_load_raises_and_is_tried_again():
    cache = ContextCache()
    with pytest.raises(ZeroDivisionError):
        cache.get("faq", "k", lambda: 1 / 0)
    assert cache.get("faq", "k", lambda: None) is None
    assert cache.get("faq", "k", lambda: "unused") is None


def test_threads_get_their_own_values_and_every_call_is_counted():
    cache = ContextCache(max_size=5)
    keys = [i * i % 17 for i in range(2000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda key: cache.get("memory", key, lambda: key), keys)) == keys
    assert (cache.hits + cache.misses, len(cache)) == (2000, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ContextCache(faq_ttl=-1), "faq_ttl is -1"),
        (lambda: ContextCache(max_size=0), "max_size is 0"),
        (lambda: ContextCache(clock=3), "clock is 3"),
        (lambda: ContextCache().get("facts", 1, list), "'facts' is unknown"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
