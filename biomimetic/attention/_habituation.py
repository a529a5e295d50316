"""Habituation: what is shown again unchanged weighs less each time."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from biomem._errors import InputError
from biomem.attention._checks import Scores, count, number

Key: TypeAlias = str | int


class Habituation:
    """Counts the showings of each key. An item weighs `rate ^ earlier showings`.

    A fingerprint stands for an item's content: a version number, or the text itself, of which only a digest is kept.
    With `reset_on_change`, a new fingerprint restores the full weight. Beyond `max_size` keys, the one shown longest
    ago is forgotten. One instance serves one session, and is not thread-safe.

    Raises:
        InputError: `rate` or `threshold` is outside 0..1.
    """

    def __init__(
        self, *, rate: float = 0.8, threshold: float = 0.1, reset_on_change: bool = True, max_size: int = 256
    ) -> None:
        self._rate = number("rate", rate, most=1)
        self._threshold = number("threshold", threshold, most=1)
        self._reset_on_change = reset_on_change
        self._max_size = count("max_size", max_size, least=1)
        self._shown: dict[Key, tuple[Key, int]] = {}

    def weight(self, key: Key, fingerprint: Key = 0, *, floor: float = 0) -> float:
        """The weight of the next showing, from `floor` to 1."""
        return max(self._rate ** self._showings(key, fingerprint), number("floor", floor, most=1) if floor else 0.0)

    def weights(self, keys: Sequence[Key], fingerprints: Sequence[Key] | None = None, *, floor: float = 0) -> Scores:
        """`weight` for many keys at once."""
        if fingerprints is not None and len(fingerprints) != len(keys):
            raise InputError(f"There are {len(keys)} keys and {len(fingerprints)} fingerprints; give one for each key.")
        result, least = np.ones(len(keys)), number("floor", floor, most=1)
        for i, key in enumerate(keys):
            if key in self._shown:
                result[i] = self.weight(key, 0 if fingerprints is None else fingerprints[i], floor=least)
        return result

    def skipped(self, key: Key, fingerprint: Key = 0) -> bool:
        """Whether the weight has fallen under the threshold."""
        return self.weight(key, fingerprint) < self._threshold

    def show(self, key: Key, fingerprint: Key = 0) -> None:
        """Count one showing."""
        entry = _digest(fingerprint), self._showings(key, fingerprint) + 1
        self._put(key, entry)

    def forget(self, keys: Iterable[Key]) -> None:
        """Restore these keys to their full weight, and keep no trace of them."""
        for key in [keys] if isinstance(keys, str) else keys:
            self._shown.pop(key, None)

    def state(self) -> list[list[Key]]:
        """Keys, digests and counts, ready for JSON."""
        return [[key, *entry] for key, entry in self._shown.items()]

    @classmethod
    def from_state(cls, state: Iterable[Sequence[Any]], **options: Any) -> Self:
        """The counts that `state()` gave, under the constructor's `options`."""
        restored = cls(**options)
        try:
            for key, digest, showings in state:
                restored._put(key, (digest, max(0, int(showings))))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"This is not what Habituation.state() returns: {error}") from error
        return restored

    def _put(self, key: Key, entry: tuple[Key, int]) -> None:
        key = key if isinstance(key, str) else _whole("key", key)
        self._shown.pop(key, None)
        self._shown[key] = entry
        if len(self._shown) > self._max_size:
            del self._shown[next(iter(self._shown))]

    def _showings(self, key: Key, fingerprint: Key) -> int:
        entry = self._shown.get(key)
        if entry is None or (self._reset_on_change and entry[0] != _digest(fingerprint)):
            return 0
        return entry[1]


def _digest(fingerprint: Key) -> Key:
    if isinstance(fingerprint, str):
        return hashlib.blake2b(fingerprint.encode(errors="surrogatepass"), digest_size=8).hexdigest()
    return _whole("fingerprint", fingerprint)


def _whole(name: str, value: object) -> int:
    if isinstance(value, int | np.integer):
        return int(value)
    raise InputError(f"The {name} is a {type(value).__name__}; use a string or a whole number.")
