"""A sentence as the heads see it: MiniLM's states, and hashes of its words. Train again after any change here."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from biomem.text._caches import cached_property
from biomem.text._terms import terms_of

Floats = NDArray[np.float32]
Encoder = Callable[[Sequence[Sequence[str]]], list[tuple[Floats, Floats]]]
"""For each sentence's words, their mean state and the state of each. The last 384 numbers are the final layer's."""

BUCKETS, DIMENSIONS = 16_384, 384
WORD_STEP = 0.125
"""The words' weights are stored as multiples of this."""
MOST_WORDS = 120
_WORD = re.compile(r"[$€£+]?\w+(?:[-@.:/,&+]\w+)*%?|[^\w\s]")
_DIGITS = re.compile(r"\d+")
_NOTHING = np.zeros(0, np.float32)


@dataclass(frozen=True, eq=False)
class Seen:
    """Without an encoder, the states are empty."""

    text: str
    words: list[str]
    places: list[tuple[int, int]]
    states: Floats
    word_states: Floats

    def _plain(self, i: int) -> str:
        return _DIGITS.sub("0", self.words[i].lower()) if 0 <= i < len(self.words) else "|"

    @cached_property
    def summary(self) -> Floats:
        """The mean state, and what a mean blurs: how the sentence opens and ends, and its strongest features."""
        if not len(words := self.word_states):
            return np.zeros(len(self.states) // 3 * 7, np.float32)
        middle = words[:, DIMENSIONS : 2 * DIMENSIONS].max(axis=0)
        return np.concatenate((self.states, words[0, : 2 * DIMENSIONS], words[-1, :DIMENSIONS], middle))

    @cached_property
    def hashes(self) -> list[int]:
        said = re.sub(r" ['’] ", "", " ".join(map(self._plain, range(len(self.words))))).split()
        pairs = [" ".join(pair) for pair in pairwise(["|", *said, "|"])]
        stems = [f"{word[:5]}-" for word in said if len(word) > 5]
        return _hashed(*said, *pairs, *stems, f"^{said[:2]}", f"#{len(said).bit_length()}")

    def word_hashes(self, i: int) -> list[int]:
        word, (a, b, c, own, d, e) = self.words[i], map(self._plain, range(i - 3, i + 3))
        shape = f"{word[0].isupper()}{any(map(str.isdigit, word))}{'@' in word}{i == 0}"
        around = (f"<{c}", f"<<{b}", f"<{b} {c}", f"<{a} {b} {c}", f"<<{a} {b}", f">{d}", f">{d} {e}", f"{c}<{own}")
        return _hashed(own, f"-{own[-3:]}", shape, f"{shape}<{c}", f"{shape}<{b} {c}", f"^{self._plain(0)}", *around)

    def span_states(self, span: range) -> Floats:
        if not len(self.states):
            return _NOTHING
        mean: Floats = self.word_states[span.start : span.stop].mean(axis=0) + self.states
        return mean

    def span_hashes(self, span: range) -> list[int]:
        near = [f"~{self._plain(i)}" for i in range(span.start - 5, span.stop + 2)]
        return [*self.word_hashes(span.start), *_hashed(*near, f"${self._plain(span.stop - 1)}")]

    def vector(self) -> Floats:
        """Its meaning, at length 1. Without an encoder, vectors are alike only as far as their terms are."""
        vector = self.states[-DIMENSIONS:].copy() if len(self.states) else np.zeros(DIMENSIONS, np.float32)
        for term in () if len(self.states) else set(terms_of(self.text)):
            for shift in (0, 10, 20):
                vector[(term >> shift) % DIMENSIONS] += 1 if term >> (shift + 9) & 1 else -1
        return vector / max(float(np.linalg.norm(vector)), 1e-9)


def seen(texts: Sequence[str], encoder: Encoder | None) -> list[Seen]:
    found = [[*_WORD.finditer(text)] for text in texts]
    # A request stands at one end of a long text.
    found = [own if len(own) <= MOST_WORDS else own[: MOST_WORDS // 2] + own[-MOST_WORDS // 2 :] for own in found]
    words = [[word[0] for word in own] for own in found]
    states = encoder(words) if encoder and texts else [(_NOTHING, _NOTHING)] * len(texts)
    return [
        Seen(text, said, [word.span() for word in own], *pair)
        for text, said, own, pair in zip(texts, words, found, states, strict=True)
    ]


def blended(by_states: Floats, by_words: Floats) -> Floats:
    """The two heads' logits as one. They make different mistakes."""
    return np.asarray(0.8 * by_states + 0.35 * by_words)


def _hashed(*names: str) -> list[int]:
    return sorted({zlib.crc32(name.encode(errors="replace")) % BUCKETS for name in names})
