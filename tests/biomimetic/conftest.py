import pytest


@pytest.fixture
def words(open_memory):
    """A real store that recalls by words alone, for tests in which meaning plays no part."""
    return open_memory(embedder="none")
