"""Hashes that stores keep: of names, for ids, and of what a message says."""

from __future__ import annotations

import hashlib
import json


def hashed(*parts: str) -> str:
    """An id that the same parts always give, and that doesn't show them."""
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=10).hexdigest()


def digest_of(role: str, text: str) -> int:
    data = f"{role}\0{text}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "big", signed=True)
