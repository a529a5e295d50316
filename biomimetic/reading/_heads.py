"""The trained heads. Each gives the chance of each of its labels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from biomem.reading._features import WORD_STEP, Floats, Seen, blended

WEIGHTS = "weights.npz"
Chances = dict[str, float]


class Head:
    def __init__(self, name: str) -> None:
        self.labels: list[str] = stored(f"{name}.labels").tolist()
        self._states, self._states_bias = stored(f"{name}.states").astype(np.float32), stored(f"{name}.states_bias")
        self._words, self._words_bias = stored(f"{name}.words"), stored(f"{name}.words_bias")

    def logits(self, states: Floats, hashes: Sequence[int]) -> Floats:
        by_words = self._words[hashes].sum(axis=0) * (WORD_STEP * len(hashes) ** -0.5) + self._words_bias
        return blended(states @ self._states + self._states_bias, by_words) if len(states) else np.asarray(by_words)

    def chances(self, states: Floats, hashes: Sequence[int]) -> Chances:
        """The likeliest label first."""
        logits = self.logits(states, hashes)
        odds = np.exp(logits - logits.max())
        return dict(sorted(zip(self.labels, (odds / odds.sum()).tolist(), strict=True), key=lambda pair: -pair[1]))


head = cache(Head)


def classify(name: str, sentence: Seen) -> Chances:
    return head(name).chances(sentence.summary, sentence.hashes)


def likely(chances: Chances, least: float = 0.05) -> Chances:
    """Short enough to store."""
    return {label: round(chance, 2) for label, chance in chances.items() if chance >= least}


def total(chances: Chances, *labels: str) -> float:
    return sum([chances[label] for label in labels if label in chances], 0.0)


@cache
def version() -> str:
    """It changes whenever the heads are trained, so that stores know to read their messages again."""
    return str(stored("version"))


def stored(name: str) -> Floats:
    with files("biomem.reading").joinpath(WEIGHTS).open("rb") as file, np.load(file) as arrays:
        array: Floats = arrays[name]
        return array


def area_table(each: Sequence[Chances]) -> Floats:
    """A row for each, with its chance of each part of life."""
    labels = head("area").labels
    return np.array([[own.get(label, 0.0) for label in labels] for own in each], np.float32).reshape(-1, len(labels))
