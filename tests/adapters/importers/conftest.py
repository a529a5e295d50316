import json

import pytest


@pytest.fixture
def words(open_memory):
    """A real store that recalls by words alone, since meaning plays no part in reading a file."""
    return open_memory(embedder="none")


@pytest.fixture
def saved(tmp_path):
    """Writes bytes, text or JSON to a file under `files`, and returns its path."""

    def saved(name, contents):
        path = tmp_path / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = contents if isinstance(contents, str | bytes) else json.dumps(contents, indent=1)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return saved
