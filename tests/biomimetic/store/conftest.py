import pytest

from biomem.store import _chroma, _vectors
from tests.biomimetic.store.places import Place
from tests.servers import chroma_server, pgbouncer, postgres  # noqa: F401


@pytest.fixture
def embedded(tmp_path):
    """SQLite and embedded Chroma."""
    with Place(tmp_path / "store") as place:
        yield place


@pytest.fixture
def served(tmp_path, postgres, chroma_server):  # noqa: F811
    """PostgreSQL and a Chroma server."""
    with Place(tmp_path / "served", database_url=postgres.new_database(), chroma_url=chroma_server.url) as place:
        yield place


@pytest.fixture(params=["embedded", "served"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def hurried(monkeypatch):
    """The background work comes round in moments, and a memory is large from 100 vectors."""
    monkeypatch.setattr(_chroma, "INTERVAL_SECONDS", 0.1)
    monkeypatch.setattr(_chroma, "_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(_vectors, "EXACT_LIMIT", 100)
