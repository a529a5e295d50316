import pytest


@pytest.fixture
def alice(memory):
    return memory.for_user("alice")


@pytest.fixture
def plain(open_memory):
    """Alice's memory with no embedder, for tests in which meaning doesn't matter."""
    return open_memory("plain", embedder="none", user="alice")
