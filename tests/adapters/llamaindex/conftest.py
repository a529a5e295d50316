import zlib

import pytest
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler

from biomem.adapters.llamaindex import BiomemEvent


@pytest.fixture
def quick(open_memory):
    """A real store that goes by words alone, for tests in which meaning plays no part."""
    return open_memory("quick", embedder="none")


@pytest.fixture
def events():
    heard = []

    class Listener(BaseEventHandler):
        def handle(self, event, **_):
            if isinstance(event, BiomemEvent):
                heard.append(event)

    dispatcher, listener = get_dispatcher(), Listener()
    dispatcher.add_event_handler(listener)
    yield heard
    dispatcher.event_handlers.remove(listener)


class RemoteEmbedder:
    """Counts words into buckets, and can be down."""

    down = False

    def __call__(self, texts):
        if self.down:
            raise ConnectionError("the embedding service is down")
        vectors = [[0.0] * 256 for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.lower().split():
                vector[zlib.crc32(word.strip(".,?!").encode()) % 256] += 1
        return vectors


@pytest.fixture
def embedder():
    return RemoteEmbedder()
