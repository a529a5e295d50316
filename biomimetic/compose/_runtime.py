"""What reading needs beside the store: the attention mechanisms, as the settings configure them, and backgrounds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any, Literal, TypeVar

from biomem._settings import Settings
from biomem.attention import (
    ContextCache,
    Decay,
    Gradient,
    Habituation,
    Importance,
    Mode,
    ModeDetector,
    SemanticChunker,
    Spotlight,
)
from biomem.attention._cache import Kind
from biomem.attention._modes import Detection
from biomem.reading._request import Intent, read_request
from biomem.store._arrays import Array
from biomem.store._engine import Engine
from biomem.store._index import MemoryIndex, UnpreparedError
from biomem.store._ledger import Space
from biomem.store._view import View
from biomem.text._caches import Recently, cached_property
from biomem.text._time import instant
from biomem.write._analysis import Analysis

T = TypeVar("T")


class Mechanisms:
    """The attention mechanisms that keep no state of a session's. One that is switched off is None."""

    def __init__(self, settings: Settings, clock: Callable[[], float]) -> None:
        self.settings = s = settings
        self.importance = Importance(
            surprise=s.importance_weight_surprise,
            relevance=s.importance_weight_relevance,
            decay=s.importance_weight_decay,
            habituation=s.importance_weight_habituation,
        )
        self.gradient = Gradient(
            full=s.gradient_threshold_full, chunks=s.gradient_threshold_chunks, summary=s.gradient_threshold_summary
        )
        self.decay = Decay(half_life_hours=s.decay_half_life_hours) if s.memory_decay_enabled else None
        self.cache: ContextCache | None = None
        self.spotlight: Spotlight | None = None
        self.chunker: SemanticChunker | None = None
        self._modes: ModeDetector | None = None
        if s.context_cache_enabled:
            self.cache = ContextCache(
                persona_ttl=s.context_cache_persona_ttl,
                faq_ttl=s.context_cache_faq_ttl,
                memory_ttl=s.context_cache_memory_ttl,
                max_size=s.context_cache_max_size,
                clock=clock,
            )
        if s.attention_spotlight_enabled:
            self.spotlight = Spotlight(
                focus_count=s.spotlight_focus_count,
                token_budget=s.spotlight_token_budget,
                periphery_token_budget=s.periphery_token_budget,
            )
        if s.semantic_chunking_enabled:
            self.chunker = SemanticChunker(similarity_threshold=s.chunk_similarity_threshold, max_size=s.max_chunk_size)
        if s.processing_modes_enabled:
            self._modes = ModeDetector(threshold=s.mode_detection_threshold)

    def cached(self, kind: Kind, key: Hashable, load: Callable[[], T], *, version: object = None) -> T:
        return load() if self.cache is None else self.cache.get(kind, key, load, version=version)

    def detect(self, text: str, intent: Intent) -> Detection:
        if self._modes is None:
            return Detection(mode=Mode.CONVERSATIONAL, confidence=0.0)
        return self._modes._decide(text, intent)

    def history_limit(self, mode: Mode) -> int:
        limit: int = getattr(self.settings, f"{mode.lower()}_history_limit")
        return limit

    def caps(self, budget: int) -> tuple[int, int]:
        """The most tokens for full text, and for shortened text."""
        return self.spotlight.caps(budget) if self.spotlight else (budget, budget)

    def habituation(self, state: Any) -> Habituation | None:
        s = self.settings
        if not s.context_habituation_enabled:
            return None
        return Habituation.from_state(
            state,
            rate=s.habituation_decay_rate,
            threshold=s.habituation_threshold,
            reset_on_change=s.habituation_reset_on_change,
            max_size=512,
        )


@dataclass(eq=False)
class Section:
    """A background: a named text, or the function that loads it."""

    name: str
    source: str | Callable[[], str]
    kind: Literal["persona", "faq"]
    built: tuple[str, MemoryIndex] | None = None
    """The text that was analysed last, and its index."""


class Runtime(Engine):
    """An engine that can write prompts."""

    @cached_property
    def backgrounds(self) -> dict[Space | None, dict[str, Section]]:
        """Each user's sections, and under None those of every user."""
        return {}

    @cached_property
    def analyses(self) -> Recently[Hashable, Analysis]:
        """Of the documents that other retrievers gave lately."""
        return Recently(4096)

    def embedded(self, texts: Sequence[str]) -> Array:
        """For a reader who holds an index's lock, which others would wait for as long as the embedder takes."""
        if (vectors := self._embedded.get(key := hash(tuple(texts)))) is None:
            raise UnpreparedError(lambda: self._embedded.setdefault(key, self.embedder.texts(texts)))
        return vectors

    def intent(self, text: str) -> Intent:
        return read_request(text, self.encoder())

    def _start(self) -> None:
        super()._start()
        self._embedded = Recently[int, Array](256)
        self.mechanisms = Mechanisms(self.settings, lambda: instant(self.clock(), UTC).timestamp())


@dataclass(frozen=True)
class Reader(View):
    """A view of a `Runtime`."""

    engine: Runtime
