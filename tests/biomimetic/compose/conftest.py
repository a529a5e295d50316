import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from biomem import Memory, Settings
from biomem.adapters.cli import _demo


class Clock:
    def __init__(self):
        self.now = _demo.NOW

    def __call__(self):
        return self.now

    def pass_(self, **time):
        self.now += timedelta(**time)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def demo_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with Memory(folder, clock=lambda: _demo.NOW, settings=Settings(search="scan")) as memory:
        memory.add_messages(_demo.messages())
    return folder


@pytest.fixture
def configured(open_memory, tmp_path, demo_store, clock):
    """Opens a new store under the given lines of `.env`. Unless `empty`, it holds the demo's conversation."""
    opened = []

    def configured(*lines, empty=False):
        Path(".env").write_text("\n".join(["BIOMEM_SEARCH=scan", *lines]))
        opened.append(f"store-{len(opened)}")
        if not empty:
            shutil.copytree(demo_store, tmp_path / opened[-1])
        return open_memory(opened[-1], clock=clock)

    return configured
