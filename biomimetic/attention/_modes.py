"""Processing modes: whether a request is analytical, creative or conversational."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from biomem._errors import InputError
from biomem._results import Mode
from biomem.attention._checks import Scores, floats, number
from biomem.reading._heads import stored
from biomem.reading._request import Intent, read_request
from biomem.text._cues import is_small_talk

# How much the vector counts, and the least chance that the words alone leave a mode.
_GAIN, _FLOOR = 5.0, 0.02


@dataclass(frozen=True, kw_only=True)
class Detection:
    """A request's mode."""

    mode: Mode
    confidence: float
    """The probability of the likeliest mode, up to 1. Under the threshold, `mode` is CONVERSATIONAL whichever it is."""


_MODES = tuple(Mode)
# Eight for each mode, in the order of `Mode`.
PROTOTYPES = (
    "Why does this code raise an error?",
    "Explain how this process works, step by step.",
    "Compare the two approaches and their trade-offs.",
    "The server is slow and keeps crashing. Find the cause.",
    "Calculate the result and prove that it is correct.",
    "What is the difference between these methods?",
    "Analyse the data: is the effect significant?",
    "The machine stopped working. How do I diagnose the fault?",
    "Brainstorm some original ideas for a party.",
    "Write a poem about the ocean.",
    "Design a concept for a new app.",
    "Come up with a catchy name and slogan for my shop.",
    "Invent a character and a plot for a fantasy story.",
    "Imagine a world where anything is possible.",
    "Suggest fun, unusual ways to decorate a room.",
    "Create a playful theme for our campaign.",
    "Hello, how are you doing?",
    "Thanks, talk to you later.",
    "I had a long day at work and I feel tired.",
    "My brother is coming over this weekend.",
    "When did I tell you about my holiday?",
    "Where does Anna live now?",
    "What is your favourite food?",
    "What time is my appointment tomorrow?",
)


class ModeDetector:
    """Tells a request's mode from its English wording and its embedding.

    Vectors are taken to come from the default embedder. For any other, give it as `embed`: it is called once, on 24
    short texts, when the first vector needs it. A `Memory` also has MiniLM's middle layers, and so is right more often.

    Raises:
        InputError: `threshold` is outside 0..1.
    """

    def __init__(self, *, threshold: float = 0.7, embed: Callable[[Sequence[str]], ArrayLike] | None = None) -> None:
        self._threshold = number("threshold", threshold, most=1)
        if embed is not None and not callable(embed):
            raise InputError(f"embed is {embed!r}; use a function from a list of texts to their vectors.")
        self._embed = embed
        self._centroids: tuple[Scores, Scores] | None = None

    def detect(self, text: str, vector: ArrayLike | None = None) -> Detection:
        """The mode of `text`, whose embedding is `vector`. With none, or one of zeros, the wording alone decides.

        Small talk, and a question about what was said or done before, are CONVERSATIONAL by rule, with confidence 1.
        """
        if not isinstance(text, str):
            raise InputError(f"text is a {type(text).__name__}; use a string.")
        intent, values = read_request(text, None), np.zeros(0) if vector is None else floats("vector", vector)
        if values.ndim != 1:
            raise InputError(f"vector has the shape {values.shape}; give the one embedding of the text.")
        if 0 < (length := math.sqrt(values @ values)) < math.inf:
            odds = np.exp(self._logits(values / length)) * [intent.modes[mode] + _FLOOR for mode in _MODES]
            intent = replace(intent, modes=dict(zip(_MODES, (odds / odds.sum()).tolist(), strict=True)))
        return self._decide(text, intent)

    def _decide(self, text: str, intent: Intent) -> Detection:
        """The mode of a request that has been read already."""
        if is_small_talk(text) or intent.chance("lookup", "self", "resume", "recap") > 0.8:
            return Detection(mode=Mode.CONVERSATIONAL, confidence=1.0)
        best = max(_MODES, key=intent.modes.__getitem__)
        confidence = intent.modes[best]
        return Detection(mode=best if confidence >= self._threshold else Mode.CONVERSATIONAL, confidence=confidence)

    def _logits(self, vector: Scores) -> Scores:
        if self._centroids is None:
            self._centroids = centroids(self._embed(list(PROTOTYPES)) if self._embed else stored("mode.prototypes"))
        directions, offsets = self._centroids
        if len(vector) != directions.shape[1]:
            raise InputError(
                f"vector has {len(vector)} numbers, not {directions.shape[1]}. "
                "Give ModeDetector the embedder that made it, as embed=."
            )
        return _GAIN * (directions @ vector + offsets)


def centroids(prototype_vectors: ArrayLike) -> tuple[Scores, Scores]:
    """For each mode, a direction and an offset that score its prototypes 1 on average, and all prototypes 0.

    That scale is the same for every embedder, however narrow its range of cosines.
    """
    vectors = floats("What embed returned", prototype_vectors)
    if vectors.ndim != 2 or len(vectors) != len(PROTOTYPES) or not np.isfinite(vectors).all():
        raise InputError(f"embed must return a row of finite numbers for each of {len(PROTOTYPES)} texts.")
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    middle = vectors.mean(axis=0)
    directions = vectors.reshape(len(_MODES), -1, len(middle)).mean(axis=1) - middle
    directions /= max(np.square(directions).sum(axis=1).mean(), 1e-9)
    return directions, -directions @ middle
