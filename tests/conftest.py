"""Keep every test apart from the developer's settings and files. The model caches stay where they are."""

import gc
import os
from datetime import UTC, datetime

import pytest

from biomem import Memory
from biomem._settings import _Mechanisms
from biomem.text._tokens import CachedCounter, load_counter

NOW = datetime(2025, 6, 18, 12, tzinfo=UTC)  # A Wednesday.


def pytest_collection_finish():
    """The frameworks' modules are very many objects, which every full collection would otherwise walk again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings(tmp_path_factory):
    """For the whole run, so that fixtures of a wider scope than one test are kept apart too."""
    bare = {name.upper() for name in _Mechanisms.model_fields}
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith("BIOMEM_") or name.upper() in bare:
                patch.delenv(name)
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(autouse=True)
def _empty_working_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture
def open_memory(tmp_path):
    """Opens a `Memory` on this test's store, with the clock at `NOW`, and closes it after the test."""
    opened = []

    def open_memory(folder="store", **options):
        opened.append(Memory(tmp_path / folder, **{"clock": lambda: NOW, **options}))
        return opened[-1]

    yield open_memory
    for memory in opened:
        memory.close()


@pytest.fixture
def memory(open_memory):
    """A real store, with the real embedder."""
    return open_memory()


@pytest.fixture(scope="session")
def count():
    """The default token counter."""
    return CachedCounter(load_counter("o200k_base", offline=False))
