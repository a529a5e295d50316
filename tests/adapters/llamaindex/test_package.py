import importlib
import sys

import pytest

from biomem.adapters import llamaindex


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_index.core", None)
    with pytest.raises(ImportError, match=r"pip install '.\[llamaindex\]'"):
        importlib.reload(llamaindex)
