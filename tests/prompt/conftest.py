import pytest

from biomem.prompt._tokens import CachedCounter, load_counter


@pytest.fixture(scope="session")
def count():
    return CachedCounter(load_counter("o200k_base", offline=False))
