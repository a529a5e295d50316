"""Processing modes: whether a request is analytical, creative or conversational."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike

from biomem._errors import InputError
from biomem._results import Mode
from biomem.attention._checks import Scores, floats, number
from biomem.attention._mode_cues import NAMES, cues
from biomem.text._cues import asks_about_own_past, is_small_talk

HEAD_FILE = "_mode_head.json"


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

    Vectors are taken to come from the default embedder, for which fitted weights are shipped. For any other, give it
    as `embed`: it is called once, on 24 short texts, when the first vector needs it.

    Raises:
        InputError: `threshold` is outside 0..1.
    """

    def __init__(self, *, threshold: float = 0.7, embed: Callable[[Sequence[str]], ArrayLike] | None = None) -> None:
        self._threshold = number("threshold", threshold, most=1)
        if embed is not None and not callable(embed):
            raise InputError(f"embed is {embed!r}; use a function from a list of texts to their vectors.")
        self._embed = embed
        self._head: Scores | None = None

    def detect(self, text: str, vector: ArrayLike | None = None) -> Detection:
        """The mode of `text`, whose embedding is `vector`. With none, or one of zeros, the wording alone decides.

        Small talk, and a question about what was said or done before, are CONVERSATIONAL by rule, with confidence 1.
        """
        if not isinstance(text, str):
            raise InputError(f"text is a {type(text).__name__}; use a string.")
        if is_small_talk(text) or asks_about_own_past(text):
            return Detection(mode=Mode.CONVERSATIONAL, confidence=1.0)
        logits: list[float] = self._logits(np.array([1.0, *cues(text)], np.float64), vector).tolist()
        best = max(logits)
        confidence = 1 / sum(math.exp(logit - best) for logit in logits)
        mode = _MODES[logits.index(best)] if confidence >= self._threshold else Mode.CONVERSATIONAL
        return Detection(mode=mode, confidence=confidence)

    def _logits(self, wording: Scores, vector: ArrayLike | None) -> Scores:
        values = np.zeros(0) if vector is None else floats("vector", vector)
        if values.ndim != 1:
            raise InputError(f"vector has the shape {values.shape}; give the one embedding of the text.")
        length = math.sqrt(values @ values)
        if not 0 < length < math.inf:
            return _shipped()["cues"] @ wording
        head = self._vector_head()
        if len(wording) + len(values) != head.shape[1]:
            raise InputError(
                f"vector has {len(values)} numbers, not {head.shape[1] - len(wording)}. "
                "Give ModeDetector the embedder that made it, as embed=."
            )
        return head @ np.concatenate((wording, values / length))

    def _vector_head(self) -> Scores:
        """A row for each mode: its bias, its weights for the cues, and its weights for the vector."""
        if self._embed is None:
            return _shipped()["default"]
        if self._head is None:
            directions, offsets = centroids(self._embed(list(PROTOTYPES)))
            weights, gain = _shipped()["other"][:, :-1], _shipped()["other"][:, -1:]
            head = np.hstack((weights, gain * directions))
            head[:, 0] += gain[:, 0] * offsets
            self._head = head
        return self._head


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


@cache
def _shipped() -> dict[str, Scores]:
    """The heads that `python -m benchmarks.modes --fit` wrote."""
    stored = json.loads(files("biomem.attention").joinpath(HEAD_FILE).read_bytes())
    return {
        name: np.array([head["bias"], *(head["cues"][cue] for cue in NAMES), *head["vector"]]).T.copy()
        for name, head in stored["heads"].items()
    }
